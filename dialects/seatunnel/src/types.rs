//! SeaTunnel's types, and ours.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields};
use graphferry_dialect::hocon::{self, Flavour};
use graphferry_dialect::json;
use graphferry_job::tree::{MAX_DEPTH, Node, Value};
use graphferry_job::{Defines, JobFile};
use graphferry_model::{Error, Result, Type};

/// A type as a job declares it.
#[derive(Debug, Clone, PartialEq)]
pub enum Declared {
    Plain(Type),
    /// It has no values. We keep it as text.
    Null,
    Array(Box<Declared>),
    Map(Box<Declared>, Box<Declared>),
    Row(Vec<(String, Declared)>),
}

/// A type's first name is the one that is printed.
const NAMES: &[(&str, Type)] = &[
    ("string", Type::Text),
    ("boolean", Type::Bool),
    ("tinyint", Type::Int8),
    ("smallint", Type::Int16),
    ("int", Type::Int32),
    ("bigint", Type::Int64),
    ("float", Type::Float32),
    ("double", Type::Float64),
    ("bytes", Type::Bytes),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::DateTime),
    ("timestamp_tz", Type::Timestamp),
    ("byte", Type::Int8),
    ("short", Type::Int16),
    ("long", Type::Int64),
    ("binary_vector", Type::Bytes),
    ("float16_vector", Type::Bytes),
    ("bfloat16_vector", Type::Bytes),
];

impl Declared {
    /// Reads a type's name, or the block of a row.
    pub fn read(node: &Node) -> Result<Self> {
        Self::of(node, 0).map_err(|error| node.at.mark(error))
    }

    fn of(node: &Node, depth: usize) -> Result<Self> {
        match &node.value {
            Value::Text { text, .. } => Self::named(text.trim(), depth),
            Value::Map(fields) if !fields.is_empty() => {
                let fields = fields.iter().map(|field| Ok((field.key.clone(), Self::of(&field.node, depth + 1)?)));
                fields.collect::<Result<_>>().map(Self::Row)
            }
            _ => Err(Error::usage("this is not a type").help("write a name such as `string`, or fields in braces")),
        }
    }

    fn named(name: &str, depth: usize) -> Result<Self> {
        if depth > MAX_DEPTH / 2 {
            return Err(Error::usage(format!("a type can be nested at most {} deep", MAX_DEPTH / 2)));
        }
        let inner = |name: &str| Self::named(name.trim(), depth + 1).map(Box::new);
        if name.starts_with('{') {
            let row = hocon::parse(&JobFile::new("", name), Flavour::SeaTunnel(&Defines::new()), &|_| None);
            return Self::of(&row.map_err(|error| Error { place: None, ..error })?.0, depth);
        }
        let generic = name.strip_suffix('>').and_then(|name| name.split_once('<'));
        let generic = generic.map(|(outer, inside)| (outer.trim().to_lowercase(), inside));
        let word = name.to_lowercase().replace(' ', "");
        match (generic.as_ref().map(|(outer, inside)| (outer.as_str(), *inside)), word.as_str()) {
            (Some(("array", item)), _) => Ok(Self::Array(inner(item)?)),
            (Some(("map", pair)), _) => {
                let mut open = 0;
                let (key, value) = (pair.split_once(|c| {
                    open += i32::from("(<{".contains(c)) - i32::from(")>}".contains(c));
                    c == ',' && open == 0
                }))
                .ok_or_else(|| Error::usage("a map needs two types").help("write \"map<string, int>\""))?;
                Ok(Self::Map(inner(key)?, inner(value)?))
            }
            (_, "null") => Ok(Self::Null),
            (_, "float_vector") => Self::named("array<float>", depth),
            (_, "sparse_float_vector") => Self::named("map<int,float>", depth),
            (_, word) if word.starts_with("decimal(") => word.parse().map(Self::Plain).map_err(|_| {
                Error::usage(format!("`{name}` is no decimal that fits")).help("a decimal can have up to 38 digits")
            }),
            (_, word) => NAMES.iter().find(|it| it.0 == word).map(|it| Self::Plain(it.1.clone())).ok_or_else(|| {
                let others = ["decimal(10,2)", "array<string>", "map<string,int>"];
                Error::unknown("type", name, others.into_iter().chain(NAMES.iter().map(|(known, _)| *known)))
            }),
        }
    }

    pub fn has_rows(&self) -> bool {
        match self {
            Self::Plain(_) | Self::Null => false,
            Self::Array(item) | Self::Map(_, item) => item.has_rows(),
            Self::Row(_) => true,
        }
    }

    pub fn native(&self) -> Type {
        match self {
            Self::Plain(ty) => ty.clone(),
            Self::Null => Type::Text,
            Self::Array(item) => Type::List(Box::new(item.native())),
            Self::Map(key, value) => Type::map(&key.native(), &value.native()),
            Self::Row(fields) => {
                let fields = fields.iter().map(|(name, ty)| ty.native().field(name));
                Type::Arrow(DataType::Struct(fields.collect::<Fields>()))
            }
        }
    }
}

/// Our type as a job would declare it.
pub fn spell(ty: &Type) -> String {
    let of = |field: &Field| spell(&Type::of_field(field));
    match ty {
        Type::Uuid | Type::Json => "string".to_owned(),
        Type::List(item) | Type::Set(item) => format!("array<{}>", spell(item)),
        Type::Arrow(DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => {
            format!("map<{},{}>", of(&pair[0]), of(&pair[1]))
        }
        Type::Arrow(DataType::Struct(fields)) => {
            let fields: Vec<_> = fields.iter().map(|field| format!("{}={}", field.name(), of(field))).collect();
            format!("{{{}}}", fields.join(","))
        }
        Type::Arrow(DataType::Timestamp(_, zone)) => {
            spell(if zone.is_some() { &Type::Timestamp } else { &Type::DateTime })
        }
        _ => NAMES.iter().find(|(_, known)| known == ty).map_or_else(|| ty.to_string(), |(name, _)| (*name).to_owned()),
    }
}

/// A value of a job as JSON that converts to `ty`. A job can give a row as a list.
pub fn value(node: &Node, ty: &DataType) -> String {
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let object = |entries: Vec<(&String, String)>| {
        let entries: Vec<_> = entries.iter().map(|(key, value)| format!("{}:{value}", quoted(key))).collect();
        format!("{{{}}}", entries.join(","))
    };
    let now = |form| quoted(&chrono::Local::now().format(form).to_string());
    match (&node.value, ty) {
        (Value::List(items), DataType::List(item)) => {
            format!("[{}]", items.iter().map(|it| value(it, item.data_type())).collect::<Vec<_>>().join(","))
        }
        (Value::List(items), DataType::Struct(fields)) if items.len() <= fields.len() => {
            object(fields.iter().zip(items).map(|(field, it)| (field.name(), value(it, field.data_type()))).collect())
        }
        (Value::Map(_), DataType::Struct(fields)) => {
            let entry = |field: &Arc<Field>| Some(value(&node.get(field.name())?.node, field.data_type()));
            object(fields.iter().filter_map(|field| Some((field.name(), entry(field)?))).collect())
        }
        (Value::Map(entries), DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => {
            object(entries.iter().map(|it| (&it.key, value(&it.node, pair[1].data_type()))).collect())
        }
        (Value::Text { text, .. }, DataType::Date32) if text == "CURRENT_DATE" => now("%F"),
        (Value::Text { text, .. }, DataType::Time64(_)) if text == "CURRENT_TIME" => now("%T%.3f"),
        (Value::Text { text, .. }, DataType::Timestamp(_, zone)) if text == "CURRENT_TIMESTAMP" => {
            now(if zone.is_some() { "%FT%T%.3f%:z" } else { "%FT%T%.3f" })
        }
        _ => json::print(node),
    }
}
