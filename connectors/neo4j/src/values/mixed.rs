//! Values of several types under one property, as JSON. No property is a map, so `{"TYPE": "TEXT"}` can stand for a
//! value that JSON has no type for.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::Native;
use super::special::pack_point;
use crate::wire::{Item, Pack, Unpack};

/// The types whose text the server reads.
const TIMES: [Native; 6] = [
    Native::Date,
    Native::LocalTime,
    Native::ZonedTime,
    Native::LocalDatetime,
    Native::ZonedDatetime,
    Native::Duration,
];

/// The JSON of a packed value.
pub fn to_json(value: &[u8]) -> Option<Value> {
    let single = |value: &[u8]| {
        let json = Unpack(value).json()?;
        let name = match Unpack(value).item()? {
            Item::Special(special) => special.native().name(),
            Item::Bytes(_) => "binary",
            Item::Float(number) if !number.is_finite() => "double",
            _ => return Some(json),
        };
        Some(json!({name: json}))
    };
    let mut rest = Unpack(value);
    match rest.list() {
        Some(items) => (0..items).map(|_| single(rest.raw()?)).collect(),
        None => single(value),
    }
}

/// Appends what [`expression`] reads: whether the value is a list, and its items. Each is a map of one entry.
pub fn pack(value: &Value, out: &mut Vec<u8>) -> Option<()> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    // The server stores such a list as floats.
    if items.iter().any(Value::is_f64) && items.iter().any(Value::is_i64) {
        return None;
    }
    out.list(2);
    out.bool(value.is_array());
    out.list(items.len());
    items.iter().try_for_each(|item| pack_item(item, out))
}

fn pack_item(item: &Value, out: &mut Vec<u8>) -> Option<()> {
    let (name, text) = match item.as_object() {
        Some(entries) => {
            let (name, text) = entries.iter().next().filter(|_| entries.len() == 1)?;
            (Some(name.as_str()), text.as_str()?)
        }
        None => (None, ""),
    };
    let time = name.filter(|name| TIMES.iter().any(|time| time.name() == *name));
    out.map(1);
    out.text(time.unwrap_or("value"));
    match name {
        None => out.json(item),
        Some("point") => pack_point(text, out)?,
        Some("binary") => out.bytes(&BASE64_STANDARD.decode(text).ok()?),
        Some("double") => out.float(text.parse().ok()?),
        Some(_) => out.text(time.and(Some(text))?),
    }
    Some(())
}

/// The Cypher of the value that was packed as `parameter`.
pub fn expression(parameter: &str) -> String {
    let times: Vec<_> = TIMES.iter().filter_map(|time| time.parsing(&format!("item.{}", time.name()))).collect();
    let items = format!("[item IN {parameter}[1] | coalesce(item.value, {})]", times.join(", "));
    format!("CASE WHEN {parameter}[0] THEN {items} ELSE head({items}) END")
}
