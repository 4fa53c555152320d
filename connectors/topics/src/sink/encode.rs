//! Rows as the keys and values of messages.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use graphferry_connector::{Load, Op, Options};
use graphferry_model::{Column, EdgeKey, Error, Mode, Result, Role, Table, Type, column, text};
use serde_json::{Value, json};

use crate::format::Format;
use crate::schema::{self, Schema};

/// How messages are written.
#[derive(Clone)]
pub struct Style {
    format: Format,
    schema: Option<Arc<dyn Schema>>,
    /// The columns of the key, where the user chose them.
    key: Option<Vec<String>>,
    delimiter: String,
    quotes: bool,
    null: String,
    /// Tables that share a topic must be told apart again.
    table_names: bool,
}

impl Style {
    pub fn take(options: &mut Options, base_dir: &Path) -> Result<Self> {
        let format: Format = options.take("format")?.unwrap_or_default();
        if format == Format::Connect {
            return Err(Error::usage("the format `connect` is only read").help("write `json`"));
        }
        let names = |list: String| list.split(',').filter(|_| list != "none").map(|name| name.trim().into()).collect();
        let key = options.take("key")?.map(names);
        let schema = schema::take(format, options, base_dir)?;
        let table_names = options.take("table_names")?.unwrap_or(true);
        let (delimiter, null) = Default::default();
        let mut style = Self { format, schema, key, delimiter, quotes: true, null, table_names };
        let Some(usual) = format.delimiter() else { return Ok(style) };
        style.delimiter = match options.take::<String>("delimiter")?.as_deref().unwrap_or(usual) {
            "tab" | r"\t" => "\t".to_owned(),
            text if text.is_empty() || text.contains(['"', '\r', '\n']) => {
                return Err(Error::usage("option `delimiter` cannot be empty, or hold a quote or a line break"));
            }
            text => text.to_owned(),
        };
        style.quotes = match options.take::<String>("quote")?.as_deref() {
            None | Some("\"") => true,
            Some("none") => false,
            Some(_) => return Err(Error::usage("option `quote` must be `\"` or `none`")),
        };
        style.null = options.take("null")?.unwrap_or_default();
        Ok(style)
    }

    /// Whether the plain rows of these tables, which go to one topic, get a `~label`. Fails if no reader could part them.
    pub fn needs_labels(&self, tables: &[&Table]) -> Result<bool> {
        let [first, .., last] = tables else { return Ok(false) };
        if !self.table_names || self.format.has_changes() {
            return Ok(false);
        }
        let names = |table: &Table| table.columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
        let is_lost = |table: &&Table| {
            table.role == Role::Rows && table.column(column::LABEL).is_none()
                || self.format.delimiter().is_some() && names(table) != names(first)
        };
        if self.format != Format::Json && tables.iter().any(is_lost) {
            let (first, last) = (&first.name, &last.name);
            return Err(Error::usage(format!(
                "`{first}` and `{last}` would share a topic, in a format that cannot part them"
            ))
            .help("put {label} in the topic's name, write `json`, or mix them with `table_names=false`"));
        }
        Ok(true)
    }
}

/// Encodes the rows of one load.
pub struct Encoder {
    style: Style,
    /// The load's.
    pub table: Table,
    /// What a value holds.
    columns: Vec<Column>,
    /// The field of each of those, if there is a schema.
    fields: Vec<Column>,
    key: Vec<Column>,
    /// Some of its rows are deletes, and some are not.
    pub mixes_ops: bool,
}

/// The texts of some rows, each column after its name as a key of JSON.
pub struct Texts<'a> {
    style: &'a Style,
    values: Vec<(String, StringArray)>,
    keys: Vec<(String, StringArray)>,
    /// What comes before and after the row of a change event.
    envelope: (String, String),
}

impl Encoder {
    /// Vertices and edges always get their `~label`, and plain rows if they are `labelled`.
    pub fn new(style: &Style, load: &Load, labelled: bool) -> Result<Self> {
        let (table, mut columns) = (&load.table, load.table.columns.clone());
        // A schema or a list of columns has no place for it.
        if table.lacks_scope() && style.schema.is_none() && style.format.delimiter().is_none() {
            columns.insert(0, Column::new(column::SCOPE, Type::Text));
        }
        if (labelled || table.role != Role::Rows) && table.column(column::LABEL).is_none() {
            columns.insert(0, Column::new(column::LABEL, Type::Text));
        }
        if style.format.has_changes() {
            columns.retain(|column| column.name != column::OP);
        } else if load.mode == Mode::Delete && table.column(column::OP).is_none() {
            columns.push(Column::new(column::OP, Type::Text));
        }
        let find = |name: &String| {
            let unknown = || Error::unknown("column", name, columns.iter().map(|column| &column.name));
            let found = columns.iter().find(|column| column.name == *name).cloned();
            found.ok_or_else(|| unknown().context(format_args!("in the key of `{}`", table.name)))
        };
        let key = style.key.clone().unwrap_or_else(|| identity(table)).iter().map(find).collect::<Result<_>>()?;
        let fields = style.schema.as_deref().map_or(Ok(Vec::new()), |it| schema::fields_of(it, &columns))?;
        Ok(Self { style: style.clone(), table: table.clone(), columns, fields, key, mixes_ops: load.deletes })
    }

    /// The type that a column must have.
    pub fn ty(&self, column: &Column) -> Type {
        let field = self.columns.iter().zip(&self.fields).find(|(own, _)| own.name == column.name);
        field.map_or(column, |(_, field)| field).ty.clone()
    }

    fn values(&self, column: &Column, rows: &RecordBatch, op: Op) -> Option<ArrayRef> {
        let repeated = |text: &str| Some(Arc::new(StringArray::new_repeated(text, rows.num_rows())) as ArrayRef);
        match (rows.column_by_name(&column.name), column.name.as_str()) {
            (_, column::OP) => repeated(if op == Op::Delete { "delete" } else { "upsert" }),
            (None, column::LABEL) => repeated(self.table.label()),
            (None, column::SCOPE) => repeated(column::PER_LABEL),
            // A field cannot be left out of delimited text.
            (None, _) if self.style.format.delimiter().is_some() => {
                Some(arrow::array::new_null_array(&column.ty.arrow(), rows.num_rows()))
            }
            (values, _) => values.cloned(),
        }
    }

    fn named(&self, columns: &[Column], rows: &RecordBatch, op: Op, as_json: bool) -> Vec<(String, StringArray)> {
        let to_text = if as_json { text::to_json_text } else { text::to_text };
        let named =
            |column: &Column| Some((member(&column.name), to_text(&self.values(column, rows, op)?, &column.ty)));
        columns.iter().filter_map(named).collect()
    }

    pub fn texts(&self, rows: &RecordBatch, op: Op) -> Texts<'_> {
        let (format, table, now) =
            (self.style.format, json!(self.table.label()), chrono::Utc::now().timestamp_millis());
        let envelope = match (format, op) {
            (Format::Debezium, _) => {
                let (start, code) = if op == Op::Delete {
                    (r#""after":null,"before""#, 'd')
                } else {
                    (r#""before":null,"after""#, 'c')
                };
                (format!("{{{start}:"), format!(r#","op":"{code}","source":{{"table":{table}}},"ts_ms":{now}}}"#))
            }
            (Format::Canal, _) => {
                let kind = if op == Op::Delete { "DELETE" } else { "INSERT" };
                let key = json!(identity(&self.table));
                let rest = format!(r#"],"type":"{kind}","table":{table},"pkNames":{key},"isDdl":false,"ts":{now}}}"#);
                (r#"{"data":["#.to_owned(), rest)
            }
            (Format::Maxwell, _) => {
                let (kind, key) = (if op == Op::Delete { "delete" } else { "insert" }, json!(identity(&self.table)));
                let start = format!(r#"{{"table":{table},"type":"{kind}","ts":{},"data":"#, now / 1000);
                (start, format!(r#","primary_key_columns":{key}}}"#))
            }
            (Format::Ogg, _) => {
                let (code, image) = if op == Op::Delete { ('D', "before") } else { ('I', "after") };
                let (time, key) = (chrono::Utc::now().format("%F %T%.6f"), json!(identity(&self.table)));
                let head = format!(r#""table":{table},"op_type":"{code}","op_ts":"{time}","primary_keys":{key}"#);
                (format!(r#"{{{head},"{image}":"#), "}".to_owned())
            }
            _ => Default::default(),
        };
        let mut values = self.named(&self.columns, rows, op, format.delimiter().is_none());
        for (column, field) in self.columns.iter().zip(&self.fields).filter(|(column, field)| column.name != field.name)
        {
            let own = values.iter_mut().filter(|(name, _)| *name == member(&column.name));
            own.for_each(|(name, _)| *name = member(&field.name));
        }
        let keys = self.named(&self.key, rows, op, self.key.len() > 1 || format == Format::Debezium);
        Texts { style: &self.style, values, keys, envelope }
    }

    /// For each row, bytes that it shares with all rows that it must not overtake.
    pub fn identities(&self, rows: &RecordBatch) -> impl Iterator<Item = Vec<u8>> {
        let keys = self.named(&self.key, rows, Op::Write, true);
        (0..rows.num_rows()).map(move |row| {
            let mut bytes = Vec::new();
            object(&keys, row, &mut bytes);
            bytes
        })
    }
}

/// The columns that tell the rows of a table apart.
fn identity(table: &Table) -> Vec<String> {
    let own = match (&table.key, table.role) {
        _ if table.column(column::ID).is_some() => vec![column::ID],
        (Some(EdgeKey::Columns(names)), Role::Edges) if table.column(column::KEY).is_none() => {
            [column::FROM, column::TO].into_iter().chain(names.iter().map(String::as_str)).collect()
        }
        _ if table.column(column::FROM).is_some() => vec![column::FROM, column::TO, column::KEY],
        _ => table.primary_key.iter().map(String::as_str).collect(),
    };
    own.into_iter().filter(|name| table.column(name).is_some()).map(str::to_owned).collect()
}

/// What comes before a value in JSON.
fn member(name: &str) -> String {
    format!("{}:", Value::from(name))
}

fn object(columns: &[(String, StringArray)], row: usize, out: &mut Vec<u8>) {
    out.push(b'{');
    for (index, (name, texts)) in columns.iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(if texts.is_valid(row) { texts.value(row).as_bytes() } else { b"null" });
    }
    out.push(b'}');
}

impl Texts<'_> {
    /// A row's key, which is kept in `out`: the text of one column, or an object of several.
    pub fn key<'a>(&self, row: usize, out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        out.clear();
        match self.keys.as_slice() {
            [] => return None,
            [(_, only)] if self.style.format != Format::Debezium => {
                out.extend_from_slice(only.is_valid(row).then(|| only.value(row))?.as_bytes());
            }
            several => object(several, row, out),
        }
        Some(out)
    }

    /// Puts a row's value in `out`.
    pub fn value(&self, row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        out.clear();
        let Style { format, schema, delimiter, quotes, null, .. } = self.style;
        if let Some(schema) = schema {
            let mut json = Vec::with_capacity(out.capacity());
            object(&self.values, row, &mut json);
            return schema.encode(&String::from_utf8_lossy(&json), out);
        }
        if format.delimiter().is_none() {
            out.extend_from_slice(self.envelope.0.as_bytes());
            object(&self.values, row, out);
            out.extend_from_slice(self.envelope.1.as_bytes());
            return Ok(());
        }
        for (index, (name, texts)) in self.values.iter().enumerate() {
            out.extend_from_slice(if index > 0 { delimiter.as_bytes() } else { b"" });
            let Some(value) = texts.is_valid(row).then(|| texts.value(row)) else {
                out.extend_from_slice(null.as_bytes());
                continue;
            };
            let misleads = |mark: char| delimiter.contains(mark) || matches!(mark, '"' | '\r' | '\n');
            if *quotes && (value.is_empty() || value == null || value.trim() != value || value.contains(misleads)) {
                write!(out, "\"{}\"", value.replace('"', "\"\"")).map_err(|cause| cause.to_string())?;
            } else if value.contains(delimiter.as_str()) {
                return Err(format!("{name} `{value}` holds the delimiter, and `quote` is `none`"));
            } else {
                out.extend_from_slice(value.as_bytes());
            }
        }
        Ok(())
    }
}
