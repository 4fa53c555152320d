//! Maxwell's events.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Description, Op, Rows, members, object, overlaid, text, truncated};
use crate::Message;
use crate::source::tables::Named;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    database: Option<String>,
    table: Option<String>,
    primary_key_columns: Option<Vec<String>>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    /// The columns that an update changed.
    #[serde(borrow)]
    old: Option<&'a RawValue>,
}

pub fn maxwell(message: Message<'_>) -> Result<Rows<'_>, String> {
    let Some(value) = message.value else { return Ok(Rows::default()) };
    let event: Event = object(text(value)?)?;
    let table = event.table.unwrap_or_default();
    let kind = event.kind.ok_or("the message is no event of Maxwell: it has no `type`")?;
    let op = match kind.to_ascii_lowercase().as_str() {
        "insert" | "update" | "bootstrap-insert" => Op::Upsert,
        "delete" => Op::Delete,
        "truncate" => return Err(truncated(&table)),
        other if ["bootstrap-", "database-", "table-"].iter().any(|start| other.starts_with(start)) => {
            return Ok(Rows::default());
        }
        _ => return Err(format!("`{kind}` is no type of Maxwell's events")),
    };
    let row = event.data.ok_or("the event has no `data`")?;
    let before = event.old.filter(|_| op == Op::Upsert).map(|old| overlaid(row, old)).transpose()?;
    let primary_key = event.primary_key_columns.or_else(|| key_columns(message.key?)).unwrap_or_default();
    Ok(Rows {
        named: Named { table, within: event.database.into_iter().collect() },
        images: before.map(|row| (Some(Op::Before), row)).into_iter().chain([(Some(op), row.get().into())]).collect(),
        description: Description::Flat { types: None, primary_key },
    })
}

/// The columns in a key such as `{"database":"shop","table":"items","pk.id":7}`.
fn key_columns(key: &[u8]) -> Option<Vec<String>> {
    Some(members(text(key).ok()?).ok()?.keys().filter_map(|name| name.strip_prefix("pk.")).map(Into::into).collect())
}
