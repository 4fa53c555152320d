//! The events of Oracle GoldenGate's JSON formatter.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Description, Op, Rows, members, object, overlaid, text, truncated};
use crate::Message;
use crate::source::tables::Named;

#[derive(Deserialize)]
struct Event<'a> {
    op_type: Option<String>,
    /// `[CATALOG.]SCHEMA.TABLE`
    table: Option<String>,
    primary_keys: Option<Vec<String>>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
}

pub fn ogg(message: Message<'_>) -> Result<Rows<'_>, String> {
    let Some(value) = message.value.filter(|value| !value.is_empty()) else { return Ok(Rows::default()) };
    let event: Event = object(text(value)?)?;
    let mut within: Vec<String> = event.table.unwrap_or_default().split('.').map(Into::into).collect();
    let table = within.pop().unwrap_or_default();
    let before = event.before.filter(|before| !members(before.get()).is_ok_and(|row| row.is_empty()));
    let kind = event.op_type.ok_or("the message is no event of GoldenGate: it has no `op_type`")?;
    let images = match (kind.trim(), before, event.after) {
        ("I", _, Some(after)) => vec![(Op::Upsert, after.get().into())],
        // The new row can lack the columns that did not change.
        ("U", Some(before), Some(after)) => {
            vec![(Op::Before, before.get().into()), (Op::Upsert, overlaid(before, after)?)]
        }
        ("D", Some(before), _) => vec![(Op::Delete, before.get().into())],
        ("I" | "U", _, None) => return Err("the event has no `after`".to_owned()),
        ("U" | "D", ..) => {
            return Err("the event has no `before`; have GoldenGate log all of a row's columns".to_owned());
        }
        ("T", ..) => return Err(truncated(&table)),
        (other, ..) => return Err(format!("`{other}` is no `op_type` of GoldenGate's events")),
    };
    Ok(Rows {
        named: Named { table, within },
        images: images.into_iter().map(|(op, row)| (Some(op), row)).collect(),
        description: Description::Flat { types: None, primary_key: event.primary_keys.unwrap_or_default() },
    })
}
