//! Messages that are more than one plain record: change events, tombstones, and elements of a graph.
//!
//! Each becomes JSON records, with `~op` where it says what to do.

mod canal;
mod debezium;
mod maxwell;
mod ogg;

use std::borrow::Cow;
use std::sync::LazyLock;

use graphferry_files::records::Syntax;
use graphferry_model::{Type, column, parse};
use indexmap::IndexMap;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub use self::canal::canal;
pub use self::debezium::{connect, debezium};
pub use self::maxwell::maxwell;
pub use self::ogg::ogg;
use super::tables::{Known, Named};
use crate::Message;
use crate::logical::Logical;

/// What a record does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Op {
    Upsert,
    Delete,
    /// It is the row that the next record replaces. The engine deletes what only the old one maps to.
    Before,
}

/// The records of one message.
#[derive(Default)]
pub struct Rows<'a> {
    pub named: Named,
    /// JSON objects.
    pub images: Vec<(Option<Op>, Cow<'a, str>)>,
    pub description: Description<'a>,
}

/// What a change event says of its table.
#[derive(Default)]
pub enum Description<'a> {
    #[default]
    Nothing,
    /// The schema of one plain row.
    Connect(&'a RawValue),
    Debezium {
        schema: Option<&'a RawValue>,
        key: Option<&'a [u8]>,
    },
    Flat {
        /// Canal's.
        types: Option<&'a RawValue>,
        primary_key: Vec<String>,
    },
}

/// A column, the type that an event states for it, and how its values are encoded.
type Declared = (String, Type, Option<Logical>);

/// The last description of a table, which most events repeat.
#[derive(Default)]
pub struct Stated {
    text: String,
    encoded: Vec<(String, Logical)>,
}

impl Description<'_> {
    pub fn apply(self, known: &mut Known, syntax: &Syntax) -> Result<(), String> {
        type ReadColumns = fn(&str) -> Result<Vec<Declared>, String>;
        known.has_changes |= matches!(self, Self::Debezium { .. } | Self::Flat { .. });
        let (text, read): (_, ReadColumns) = match self {
            Self::Nothing => return Ok(()),
            Self::Connect(schema) => (Some(schema), debezium::row_columns),
            Self::Debezium { schema, key } => {
                if known.primary_key.is_empty() {
                    known.primary_key = key.and_then(debezium::key_columns).unwrap_or_default();
                }
                (schema, debezium::columns)
            }
            Self::Flat { types, primary_key } => {
                if known.primary_key.is_empty() {
                    known.primary_key = primary_key;
                }
                (types, canal::columns)
            }
        };
        let text = text.map_or("", RawValue::get);
        if text != known.stated.text {
            let mut columns = if text.is_empty() { Vec::new() } else { read(text)? };
            columns.retain(|(name, ..)| !syntax.leaves_out(name));
            columns.iter().for_each(|(name, ty, _)| syntax.declare(&mut known.layout, name, ty.clone()));
            let encoded = columns.into_iter().filter_map(|(name, _, logical)| Some((name, logical?))).collect();
            known.stated = Stated { text: text.to_owned(), encoded };
        }
        Ok(())
    }
}

impl Stated {
    /// A record with the text forms of its encoded values.
    pub fn plain<'a>(&self, record: Cow<'a, str>) -> Result<Cow<'a, str>, String> {
        if self.encoded.is_empty() {
            return Ok(record);
        }
        let mut members = members(&record)?;
        let mut decoded = Vec::new();
        for (name, logical) in &self.encoded {
            if let Some(value) = members.get(name).filter(|value| value.get() != "null") {
                let text =
                    logical.text(value.get()).ok_or_else(|| format!("`{name}` cannot be {value} by its schema"))?;
                decoded.push((name, serde_json::value::to_raw_value(&text).map_err(invalid)?));
            }
        }
        members.extend(decoded.iter().map(|(name, value)| ((*name).clone(), &**value)));
        serde_json::to_string(&members).map(Cow::Owned).map_err(invalid)
    }
}

/// Appends a record.
pub fn write(op: Option<Op>, record: &str, bytes: &mut Vec<u8>) {
    let (Some(op), Some(rest)) = (op, record.trim_start().strip_prefix('{')) else {
        return bytes.extend_from_slice(record.as_bytes());
    };
    bytes.extend_from_slice(match op {
        Op::Upsert => br#"{"~op":"upsert""#,
        Op::Delete => br#"{"~op":"delete""#,
        Op::Before => br#"{"~op":"before""#,
    });
    bytes.extend((!rest.trim_start().starts_with('}')).then_some(b','));
    bytes.extend_from_slice(rest.as_bytes());
}

fn invalid(cause: serde_json::Error) -> String {
    format!("invalid JSON: {cause}")
}

fn text(bytes: &[u8]) -> Result<&str, String> {
    std::str::from_utf8(bytes).map_err(|_| "the text is not valid UTF-8".to_owned())
}

fn members(object: &str) -> Result<IndexMap<String, &RawValue>, String> {
    serde_json::from_str(object).map_err(invalid)
}

/// A row with some of its values from another.
fn overlaid<'a>(row: &RawValue, other: &RawValue) -> Result<Cow<'a, str>, String> {
    let mut values = members(row.get())?;
    values.extend(members(other.get())?);
    serde_json::to_string(&values).map(Cow::Owned).map_err(invalid)
}

fn truncated(table: &str) -> String {
    format!("`{table}` was truncated, which a stream cannot repeat; load it anew")
}

/// Serde would also read a struct from an array.
fn object<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, String> {
    if !text.trim_start().starts_with('{') {
        return Err("a message must be a JSON object".to_owned());
    }
    serde_json::from_str(text).map_err(invalid)
}

/// A JSON message whose key stands for `column`. One without a value deletes.
pub fn keyed<'a>(message: Message<'a>, column: &str) -> Result<Rows<'a>, String> {
    let key = || {
        let key = text(message.key.ok_or_else(|| format!("the message has neither `{column}` nor a key"))?)?;
        let member = || Some(members(key).ok()?.get(column)?.get().to_owned());
        let is_number = parse::integer(key.as_bytes()).is_some_and(|number| number.to_string() == key);
        let is_json = is_number || serde_json::from_str::<String>(key).is_ok();
        let json = member().unwrap_or_else(|| if is_json { key.to_owned() } else { Value::from(key).to_string() });
        RawValue::from_string(json).map_err(invalid)
    };
    let value = message.value.map_or(Ok("{}"), text)?;
    let mut members: IndexMap<String, &RawValue> = object(value)?;
    let op = if message.value.is_none() { Op::Delete } else { Op::Upsert };
    let op = (!members.contains_key(column::OP)).then_some(op);
    if members.get(column).is_some_and(|own| own.get() != "null") {
        return Ok(Rows { images: vec![(op, value.into())], ..Rows::default() });
    }
    let key = key()?;
    members.insert(column.to_owned(), &key);
    Ok(Rows { images: vec![(op, serde_json::to_string(&members).map_err(invalid)?.into())], ..Rows::default() })
}

/// An element of a graph, if the message names its label.
pub fn labelled(value: &[u8]) -> Option<Rows<'_>> {
    static LABEL: LazyLock<Finder> = LazyLock::new(|| Finder::new(br#""~label""#));
    #[derive(Deserialize)]
    struct Element<'a> {
        #[serde(rename = "~label")]
        label: String,
        #[serde(rename = "~from", borrow)]
        from: Option<&'a RawValue>,
    }
    LABEL.find(value)?;
    let value = text(value).ok()?;
    let Element { label, from } = object(value).ok()?;
    let named = Named { table: label, within: from.map(|_| "edges".to_owned()).into_iter().collect() };
    Some(Rows { named, images: vec![(None, value.into())], ..Rows::default() })
}
