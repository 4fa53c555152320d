//! The formats of messages.

use arrow::datatypes::{DataType, Field as ArrowField};
use graphferry_dialect::Block;
use graphferry_job::Endpoint;
use graphferry_model::{Result, Type};
use serde_json::{Value, json};

use crate::schema::SchemaColumn;
use crate::types::Declared;

/// SeaTunnel's name of each format, and ours.
const FORMATS: [(&str, &str); 9] = [
    ("json", "json"),
    ("text", "csv"),
    ("avro", "avro"),
    ("protobuf", "protobuf"),
    ("canal_json", "canal"),
    ("debezium_json", "debezium"),
    ("maxwell_json", "maxwell"),
    ("ogg_json", "ogg"),
    ("compatible_kafka_connect_json", "connect"),
];

pub fn format(block: Block) -> Result<&'static str> {
    let name = block.text("format")?.unwrap_or("json");
    match FORMATS.iter().find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)) {
        Some((_, ours)) => Ok(ours),
        None => {
            let help = format!("use {}", FORMATS.map(|(theirs, _)| theirs).join(", "));
            block.refuse("format", format!("graphferry has no format `{name}` for messages"), help)
        }
    }
}

pub fn has_changes(format: &str) -> bool {
    ["canal", "debezium", "maxwell", "ogg"].contains(&format)
}

/// The endpoint with the schema of binary messages that hold these fields. `declared` tells which have the type `null`.
pub fn with_schema<'a>(
    endpoint: Endpoint,
    block: Block,
    fields: impl Iterator<Item = (&'a String, Type)>,
    declared: &[SchemaColumn],
) -> Result<Endpoint> {
    if format(block)? == "protobuf" {
        let endpoint = endpoint.with("schema", block.need("protobuf_schema", Block::text)?);
        return Ok(endpoint.with("message", block.need("protobuf_message_name", Block::text)?));
    }
    let field = |(name, ty): (&String, Type)| {
        let is_null = ty == Type::Text && declared.iter().any(|it| it.name == *name && it.ty == Declared::Null);
        json!({"name": name, "type": if is_null { json!("null") } else { avro(&ty, name) }})
    };
    let own = || json!({"type": "record", "name": "SeaTunnelRecord", "fields": Value::from_iter(fields.map(field))});
    Ok(endpoint.with("schema", block.text("avro_schema")?.map_or_else(|| own().to_string(), str::to_owned)))
}

/// The type that SeaTunnel writes, which has no room for a null. A record is named by its `path`.
fn avro(ty: &Type, path: &str) -> Value {
    let logical = |stored: &str, meaning: &str| json!({"type": stored, "logicalType": meaning});
    match ty {
        Type::Bool => json!("boolean"),
        Type::Int8 | Type::Int16 | Type::Int32 => json!("int"),
        Type::Int64 => json!("long"),
        Type::Float32 => json!("float"),
        Type::Float64 => json!("double"),
        Type::Bytes => json!("bytes"),
        Type::Decimal(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Date => logical("int", "date"),
        Type::Time => logical("long", "time-micros"),
        Type::DateTime | Type::Arrow(DataType::Timestamp(_, None)) => logical("long", "local-timestamp-millis"),
        Type::Timestamp | Type::Arrow(DataType::Timestamp(..)) => logical("long", "timestamp-millis"),
        Type::List(item) | Type::Set(item) => json!({"type": "array", "items": avro(item, path)}),
        Type::Arrow(DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => {
            json!({"type": "map", "values": avro(&Type::of_field(&pair[1]), path)})
        }
        Type::Arrow(DataType::Struct(fields)) => {
            let field = |it: &ArrowField| json!({"name": it.name(), "type": avro(&Type::of_field(it), &format!("{path}.{}", it.name()))});
            json!({"type": "record", "name": path, "fields": Value::from_iter(fields.iter().map(|it| field(it)))})
        }
        _ => json!("string"),
    }
}

/// SeaTunnel names a row after its message's type, and looks for its field under that name in lower case.
pub fn protobuf_field(column: &SchemaColumn) -> Result<String> {
    fn has_capitals(fields: &[(String, Declared)]) -> bool {
        let is_named_so = |name: &str, own| name.contains(char::is_uppercase) || has_capitals(own);
        fields.iter().any(|(name, ty)| matches!(ty, Declared::Row(own) if is_named_so(name, own)))
    }
    match &column.ty {
        Declared::Row(fields) if has_capitals(fields) => {
            column.at.refuse("a row inside this one is named after its type", "name it after its field, in lower case")
        }
        Declared::Row(_) => Ok(column.name.to_lowercase()),
        _ => Ok(column.name.clone()),
    }
}
