//! Debezium's change events in JSON, with or without their schemas, and the plain rows of Kafka Connect.

use std::collections::HashMap;

use graphferry_model::Type;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Declared, Description, Op, Rows, invalid, members, object, text, truncated};
use crate::Message;
use crate::logical::Logical;
use crate::source::tables::Named;

/// What stands for a large value that did not change, as text and as the start of its Base64.
const UNAVAILABLE: [&str; 2] = ["\"__debezium_unavailable_value\"", "\"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1Z"];

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow)]
    schema: Option<&'a RawValue>,
    #[serde(borrow)]
    payload: Option<Box<Event<'a>>>,
    op: Option<String>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    source: Option<Origin>,
    ddl: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Origin {
    db: Option<String>,
    schema: Option<String>,
    table: Option<String>,
}

pub fn debezium(message: Message<'_>) -> Result<Rows<'_>, String> {
    // A tombstone follows each delete, only for the sake of compaction.
    let Some(value) = message.value else { return Ok(Rows::default()) };
    let mut outer: Event = object(text(value)?)?;
    let schema = outer.schema;
    let event = outer.payload.take().map_or(outer, |payload| *payload);
    let Origin { db, schema: namespace, table } = event.source.unwrap_or_default();
    let table = table.unwrap_or_default();
    let images = match (event.op.as_deref(), event.before, event.after) {
        (Some("u"), Some(before), Some(after)) => vec![(Op::Before, before), (Op::Upsert, after)],
        (Some("c" | "r" | "u"), _, Some(after)) => vec![(Op::Upsert, after)],
        (Some("d"), Some(before), _) => vec![(Op::Delete, before)],
        (Some("c" | "r" | "u"), ..) => return Err("the event has no `after`".to_owned()),
        (Some("d"), ..) => return Err("the event deletes a row, but has no `before`".to_owned()),
        (Some("t"), ..) => return Err(truncated(&table)),
        (Some("m"), ..) => Vec::new(),
        (Some(other), ..) => return Err(format!("`{other}` is no `op` of Debezium's events")),
        (None, ..) if event.ddl.is_some() => Vec::new(),
        (None, ..) => return Err("the message is no event of Debezium: it has no `op`".to_owned()),
    };
    let lacks_value = |row: &RawValue| UNAVAILABLE.iter().any(|mark| row.get().contains(mark));
    if images.iter().any(|(op, row)| *op == Op::Upsert && lacks_value(row)) {
        return Err("the event lacks a large value that did not change; set REPLICA IDENTITY FULL on its table".into());
    }
    Ok(Rows {
        named: Named { table, within: db.into_iter().chain(namespace).collect() },
        images: images.into_iter().map(|(op, row)| (Some(op), row.get().into())).collect(),
        description: Description::Debezium { schema, key: message.key },
    })
}

pub fn connect(message: Message<'_>) -> Result<Rows<'_>, String> {
    let outer: IndexMap<String, &RawValue> = object(text(message.value.ok_or("the message has no value")?)?)?;
    let (schema, row) =
        outer.get("schema").zip(outer.get("payload")).ok_or("the message lacks `schema` or `payload`")?;
    Ok(Rows { images: vec![(None, row.get().into())], description: Description::Connect(schema), ..Rows::default() })
}

/// The columns in a message's key.
pub fn key_columns(key: &[u8]) -> Option<Vec<String>> {
    let outer = members(text(key).ok()?).ok()?;
    let payload = outer.get("payload").filter(|_| outer.contains_key("schema")).map(|payload| payload.get());
    let own = payload.map_or(Ok(outer), members).ok()?;
    Some(own.into_keys().filter(|name| !name.starts_with("__dbz__")).collect())
}

/// A schema of Kafka Connect.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    #[serde(rename = "type")]
    kind: String,
    name: Option<String>,
    field: String,
    fields: Vec<Schema>,
    parameters: HashMap<String, Value>,
}

/// The columns that an event's schema gives a scalar type.
pub fn columns(schema: &str) -> Result<Vec<Declared>, String> {
    let envelope: Schema = serde_json::from_str(schema).map_err(invalid)?;
    Ok(envelope.fields.into_iter().find(|part| part.field == "after").unwrap_or_default().columns())
}

/// The same, for the schema of a row.
pub fn row_columns(schema: &str) -> Result<Vec<Declared>, String> {
    serde_json::from_str(schema).map(Schema::columns).map_err(invalid)
}

impl Schema {
    fn columns(self) -> Vec<Declared> {
        self.fields.into_iter().filter_map(|one| one.ty().map(|(ty, logical)| (one.field, ty, logical))).collect()
    }

    fn ty(&self) -> Option<(Type, Option<Logical>)> {
        const MILLIS: i64 = 1000;
        const MICROS: i64 = 1000 * MILLIS;
        const NANOS: i64 = 1000 * MICROS;
        let name = self.name.as_deref().unwrap_or_default();
        let prefixes = ["io.debezium.time.", "io.debezium.data.", "org.apache.kafka.connect.data."];
        let parameter = |name: &str| self.parameters.get(name)?.as_str()?.parse::<i16>().ok();
        Some(match prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or_default() {
            "Date" => (Type::Date, Some(Logical::Days)),
            "Time" => (Type::Time, Some(Logical::Time(MILLIS))),
            "MicroTime" => (Type::Time, Some(Logical::Time(MICROS))),
            "NanoTime" => (Type::Time, Some(Logical::Time(NANOS))),
            "Timestamp" => (Type::DateTime, Some(Logical::DateTime(MILLIS))),
            "MicroTimestamp" => (Type::DateTime, Some(Logical::DateTime(MICROS))),
            "NanoTimestamp" => (Type::DateTime, Some(Logical::DateTime(NANOS))),
            "ZonedTimestamp" => (Type::Timestamp, None),
            "Uuid" => (Type::Uuid, None),
            "VariableScaleDecimal" => (Type::Text, Some(Logical::Scaled)),
            "Decimal" => {
                let (precision, scale) = (parameter("connect.decimal.precision").unwrap_or(38), parameter("scale")?);
                (format!("decimal({precision},{scale})").parse().unwrap_or(Type::Text), Some(Logical::Decimal(scale)))
            }
            _ => {
                let ty = match self.kind.as_str() {
                    "int8" | "int16" | "int32" | "int64" | "boolean" | "float" | "double" | "string" | "bytes" => {
                        self.kind.parse().ok()?
                    }
                    "float32" => Type::Float32,
                    "float64" => Type::Float64,
                    _ => return None,
                };
                (ty, None)
            }
        })
    }
}
