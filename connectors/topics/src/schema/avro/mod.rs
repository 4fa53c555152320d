//! Avro's binary encoding of one record, and its schemas.

mod read;
mod write;

use std::collections::HashMap;

use graphferry_model::Type;
use serde_json::Value;

use super::{Schema, list_of};

/// A record can hold itself, and a message must not exhaust the stack.
const MAX_DEPTH: usize = 64;

/// The types of a schema, which refer to each other by index. The first is the message's.
pub struct Avro {
    nodes: Vec<Node>,
}

enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// With its length, if that is fixed.
    Bytes(Option<usize>),
    Decimal {
        size: Option<usize>,
        precision: u8,
        scale: i8,
    },
    Date,
    /// With its ticks to a second.
    Time(i64),
    Moment {
        rate: i64,
        is_zoned: bool,
    },
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Union(Vec<usize>),
    Record(Vec<(String, usize)>),
}

impl Avro {
    pub fn new(text: &str) -> Result<Self, String> {
        let json: Value = serde_json::from_str(text).map_err(|cause| format!("is not JSON: {cause}"))?;
        let mut schema = Self { nodes: Vec::new() };
        schema.add(&json, "", &mut HashMap::new())?;
        if matches!(schema.nodes[0], Node::Record(_)) { Ok(schema) } else { Err("must be a record".to_owned()) }
    }

    /// Adds a type within a namespace. `named` has the indexes of those with a name, by their full names.
    fn add(&mut self, json: &Value, space: &str, named: &mut HashMap<String, usize>) -> Result<usize, String> {
        let full = |space: &str, name: &str| match space.is_empty() || name.contains('.') {
            true => name.to_owned(),
            false => format!("{space}.{name}"),
        };
        let kind = json.get("type").unwrap_or(json);
        if kind.is_object() {
            return self.add(kind, space, named);
        }
        if let Some(known) = kind.as_str().and_then(|name| named.get(&full(space, name)).or(named.get(name))) {
            return Ok(*known);
        }
        let index = self.nodes.len();
        self.nodes.push(Node::Null);
        let name =
            json["name"].as_str().filter(|_| matches!(kind.as_str(), Some("record" | "error" | "enum" | "fixed")));
        let own = name.map(|name| full(json["namespace"].as_str().unwrap_or(space), name));
        let space = own.as_deref().map_or(space, |own| own.rsplit_once('.').map_or("", |(space, _)| space));
        named.extend(own.clone().map(|own| (own, index)));
        let lacks = |key: &str| format!("has a {kind} without its `{key}`");
        let list = |key: &str| json[key].as_array().ok_or_else(|| lacks(key));
        let text = |value: &Value, key: &str| value.as_str().map(str::to_owned).ok_or_else(|| lacks(key));
        let mut add = |json: &Value| self.add(json, space, named);
        let node = match (kind, kind.as_str().unwrap_or_default()) {
            (Value::Array(branches), _) => Node::Union(branches.iter().map(add).collect::<Result<_, _>>()?),
            (_, "record" | "error") => {
                let field = |field: &Value| Ok((text(&field["name"], "name")?, add(&field["type"])?));
                Node::Record(list("fields")?.iter().map(field).collect::<Result<_, String>>()?)
            }
            (_, "enum") => Node::Enum(list("symbols")?.iter().map(|it| text(it, "symbols")).collect::<Result<_, _>>()?),
            (_, "array") => Node::Array(add(json.get("items").ok_or_else(|| lacks("items"))?)?),
            (_, "map") => Node::Map(add(json.get("values").ok_or_else(|| lacks("values"))?)?),
            (_, "fixed") => bytes(json, Some(json["size"].as_u64().ok_or_else(|| lacks("size"))? as usize))?,
            (_, "bytes") => bytes(json, None)?,
            (_, name) => scalar(name, json["logicalType"].as_str().unwrap_or_default())
                .ok_or_else(|| format!("has the unknown type {kind}"))?,
        };
        self.nodes[index] = node;
        Ok(index)
    }

    fn ty(&self, node: usize) -> Type {
        match &self.nodes[node] {
            Node::Boolean => Type::Bool,
            Node::Int => Type::Int32,
            Node::Long => Type::Int64,
            Node::Float => Type::Float32,
            Node::Double => Type::Float64,
            Node::Null | Node::String | Node::Enum(_) | Node::Decimal { precision: 39.., .. } => Type::Text,
            Node::Bytes(_) => Type::Bytes,
            Node::Decimal { precision, scale, .. } => Type::Decimal(*precision, *scale),
            Node::Date => Type::Date,
            Node::Time(_) => Type::Time,
            Node::Moment { is_zoned: true, .. } => Type::Timestamp,
            Node::Moment { .. } => Type::DateTime,
            Node::Array(item) => list_of(self.ty(*item)),
            Node::Union(branches) => match self.without_null(branches).collect::<Vec<_>>()[..] {
                [only] => self.ty(only),
                _ => Type::Json,
            },
            Node::Map(_) | Node::Record(_) => Type::Json,
        }
    }

    fn without_null(&self, branches: &[usize]) -> impl Iterator<Item = usize> {
        branches.iter().copied().filter(|branch| !matches!(self.nodes[*branch], Node::Null))
    }
}

fn bytes(json: &Value, size: Option<usize>) -> Result<Node, String> {
    if json["logicalType"] != "decimal" {
        return Ok(Node::Bytes(size));
    }
    match (json["precision"].as_u64(), json["scale"].as_u64().unwrap_or(0)) {
        (Some(precision @ 1..=76), scale) if scale <= precision => {
            Ok(Node::Decimal { size, precision: precision as u8, scale: scale as i8 })
        }
        _ => Err("has a decimal that needs a `precision` from 1 to 76, and no greater `scale`".to_owned()),
    }
}

/// A logical type that is unknown, or on the wrong type, has no effect, as the specification says.
fn scalar(name: &str, logical: &str) -> Option<Node> {
    let rate =
        |unit| ["millis", "micros", "nanos"].iter().zip(1..).find(|it| *it.0 == unit).map(|it| 1000_i64.pow(it.1));
    let (kind, rate) = logical.rsplit_once('-').map_or((logical, None), |(kind, unit)| (kind, rate(unit)));
    Some(match (name, kind, rate) {
        ("int", "date", None) => Node::Date,
        ("int", "time", Some(rate @ 1000)) | ("long", "time", Some(rate @ 1_000_000)) => Node::Time(rate),
        ("long", "timestamp" | "local-timestamp", Some(rate)) => Node::Moment { rate, is_zoned: kind == "timestamp" },
        ("null", ..) => Node::Null,
        ("boolean", ..) => Node::Boolean,
        ("int", ..) => Node::Int,
        ("long", ..) => Node::Long,
        ("float", ..) => Node::Float,
        ("double", ..) => Node::Double,
        ("string", ..) => Node::String,
        _ => return None,
    })
}

impl Schema for Avro {
    fn fields(&self) -> Vec<(String, Type)> {
        let Node::Record(fields) = &self.nodes[0] else { return Vec::new() };
        fields.iter().map(|(name, node)| (name.clone(), self.ty(*node))).collect()
    }

    fn decode(&self, message: &[u8]) -> Result<String, String> {
        read::message(self, message).map_err(|why| format!("the message does not fit the Avro schema: {why}"))
    }

    fn encode(&self, json: &str, message: &mut Vec<u8>) -> Result<(), String> {
        self.write(0, json, 0, message)
    }
}
