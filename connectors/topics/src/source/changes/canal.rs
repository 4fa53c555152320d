//! Canal's flat messages.

use graphferry_model::Type;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Declared, Description, Op, Rows, invalid, object, overlaid, text, truncated};
use crate::Message;
use crate::source::tables::Named;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    database: Option<String>,
    table: Option<String>,
    is_ddl: Option<bool>,
    pk_names: Option<Vec<String>>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    /// For each row of an update, the columns that changed.
    #[serde(borrow)]
    old: Option<&'a RawValue>,
    #[serde(borrow)]
    mysql_type: Option<&'a RawValue>,
}

pub fn canal(message: Message<'_>) -> Result<Rows<'_>, String> {
    let Some(value) = message.value else { return Ok(Rows::default()) };
    let event: Event = object(text(value)?)?;
    let table = event.table.unwrap_or_default();
    let op = match event.kind.ok_or("the message is no event of Canal: it has no `type`")?.as_str() {
        "INSERT" | "UPDATE" | "INIT" => Op::Upsert,
        "DELETE" => Op::Delete,
        "TRUNCATE" => return Err(truncated(&table)),
        "QUERY" | "GTID" | "MHEARTBEAT" | "TIDB_WATERMARK" => return Ok(Rows::default()),
        _ if event.is_ddl == Some(true) => return Ok(Rows::default()),
        other => return Err(format!("`{other}` is no type of Canal's events")),
    };
    let (rows, old) = (list(event.data.ok_or("the event has no `data`")?)?, event.old.map(list).transpose()?);
    let mut images = Vec::new();
    for (index, row) in rows.into_iter().enumerate() {
        let changed = old.as_ref().and_then(|old| old.get(index)).filter(|old| old.get() != "null");
        if let Some(changed) = changed.filter(|_| op == Op::Upsert) {
            images.push((Some(Op::Before), overlaid(row, changed)?));
        }
        images.push((Some(op), row.get().into()));
    }
    Ok(Rows {
        named: Named { table, within: event.database.into_iter().collect() },
        images,
        description: Description::Flat { types: event.mysql_type, primary_key: event.pk_names.unwrap_or_default() },
    })
}

/// Some writers leave out the array around one row.
fn list(rows: &RawValue) -> Result<Vec<&RawValue>, String> {
    if rows.get().starts_with('{') { Ok(vec![rows]) } else { serde_json::from_str(rows.get()).map_err(invalid) }
}

/// The columns of `mysqlType`. Canal writes every value as a string.
pub fn columns(types: &str) -> Result<Vec<Declared>, String> {
    let types: IndexMap<String, String> = serde_json::from_str(types).map_err(invalid)?;
    Ok(types.into_iter().map(|(name, native)| (name, ty(&native.to_ascii_lowercase()), None)).collect())
}

fn ty(native: &str) -> Type {
    match native.split(['(', ' ']).next().unwrap_or_default() {
        "bigint" if native.contains("unsigned") => Type::Decimal(20, 0),
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" | "year" => Type::Int64,
        "float" | "double" => Type::Float64,
        "decimal" => native.split_inclusive(')').next().and_then(|sized| sized.parse().ok()).unwrap_or(Type::Text),
        "date" => Type::Date,
        "datetime" | "timestamp" => Type::DateTime,
        _ => Type::Text,
    }
}
