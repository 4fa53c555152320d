//! Nested values as SeaTunnel prints them, and as its text files hold them.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use base64::prelude::{BASE64_STANDARD, Engine};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use graphferry_dates::{Pattern, Zone};
use graphferry_model::Type;
use graphferry_model::cast::used_items;
use serde_json::Value;

use super::Call;
use super::text::as_java_prints;
use crate::error::wrap;

/// What separates the parts at each depth.
const SEPARATORS: [&str; 7] = ["\u{2}", "\u{3}", "\u{4}", "\u{5}", "\u{6}", "\u{7}", "\u{8}"];

pub fn listed(call: &Call) -> Result<ArrayRef> {
    Ok(Arc::new(in_brackets(&call.arguments[0])))
}

fn in_brackets(values: &ArrayRef) -> StringArray {
    let bracket = |parts: Vec<Option<&str>>| {
        format!("[{}]", parts.into_iter().map(|part| part.unwrap_or("null")).collect::<Vec<_>>().join(", "))
    };
    let rows = (0..values.len()).map(|row| values.is_valid(row).then_some(row));
    match values.data_type() {
        DataType::Binary => {
            let signed = |bytes: &[u8]| format!("{:?}", bytes.iter().map(|byte| *byte as i8).collect::<Vec<_>>());
            values.as_binary::<i32>().iter().map(|bytes| bytes.map(signed)).collect()
        }
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            let (ends, items) = used_items(lists.offsets(), lists.values());
            let items = in_brackets(&items);
            rows.map(|row| {
                row.map(|row| bracket((ends[row]..ends[row + 1]).map(|at| get(&items, at as usize)).collect()))
            })
            .collect()
        }
        DataType::Struct(_) => {
            let fields: Vec<_> = values.as_struct().columns().iter().map(in_brackets).collect();
            rows.map(|row| row.map(|row| bracket(fields.iter().map(|field| get(field, row)).collect()))).collect()
        }
        _ => as_java_prints(values),
    }
}

fn get(texts: &StringArray, row: usize) -> Option<&str> {
    texts.is_valid(row).then(|| texts.value(row))
}

fn separator(depth: usize) -> Result<&'static str> {
    SEPARATORS.get(depth).copied().ok_or_else(|| exec_datafusion_err!("the value is nested too deep for a text file"))
}

pub fn separated_text(call: &Call) -> Result<ArrayRef> {
    if call.arguments[0].is_empty() {
        return Ok(Arc::new(StringArray::new_null(0)));
    }
    let pattern = |argument| call.text(argument, 0).parse().map_err(wrap);
    Ok(Arc::new(separated(&call.arguments[0], &[pattern(1)?, pattern(2)?, pattern(3)?], 0)?))
}

fn separated(values: &ArrayRef, patterns: &[Pattern; 3], depth: usize) -> Result<StringArray> {
    let each = |text: &dyn Fn(usize) -> Result<String>| {
        (0..values.len())
            .map(|row| values.is_valid(row).then(|| text(row)).transpose())
            .collect::<Result<StringArray>>()
    };
    let inner = |parts: &ArrayRef| separated(parts, patterns, depth + 1);
    let dated = |index: usize| patterns[index].write_all(values, Zone::default()).map_err(wrap);
    match values.data_type() {
        DataType::Date32 => dated(0),
        DataType::Time64(_) => dated(1),
        DataType::Timestamp(..) => dated(2),
        DataType::Binary => each(&|row| match str::from_utf8(values.as_binary::<i32>().value(row)) {
            Ok(text) => Ok(text.to_owned()),
            Err(_) => exec_err!("these bytes are not UTF-8, so a text file cannot hold them"),
        }),
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            let (ends, items) = used_items(lists.offsets(), lists.values());
            let items = inner(&items)?;
            each(&|row| join((ends[row]..ends[row + 1]).map(|at| get(&items, at as usize)), depth))
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            let (ends, keys) = used_items(maps.offsets(), maps.keys());
            let (keys, items) = (inner(&keys)?, inner(&used_items(maps.offsets(), maps.values()).1)?);
            let entry = |at: usize| {
                let key = join([get(&keys, at)].into_iter(), depth + 1)?;
                Ok([&key, separator(depth + 1)?, get(&items, at).unwrap_or_default()].concat())
            };
            each(&|row| {
                let entries = (ends[row]..ends[row + 1]).map(|at| entry(at as usize)).collect::<Result<Vec<_>>>()?;
                join(entries.iter().map(|entry| Some(entry.as_str())), depth)
            })
        }
        DataType::Struct(_) => {
            let fields = values.as_struct().columns().iter().map(inner).collect::<Result<Vec<_>>>()?;
            each(&|row| join(fields.iter().map(|field| get(field, row)), depth))
        }
        _ => Ok(as_java_prints(values)),
    }
}

fn join<'a>(parts: impl Iterator<Item = Option<&'a str>>, depth: usize) -> Result<String> {
    let (parts, separator): (Vec<_>, _) = (parts.map(Option::unwrap_or_default).collect(), separator(depth)?);
    if parts.iter().any(|part| part.contains(separator)) {
        return exec_err!("a part of the value holds the separator {separator:?}");
    }
    Ok(parts.join(separator))
}

/// The type that a call's second argument names.
pub fn named_type(call: &Call) -> Result<DataType> {
    let name = call.arguments[1].as_string::<i32>().iter().next().flatten().unwrap_or("string");
    Ok(name.parse::<Type>().map_err(wrap)?.arrow())
}

pub fn separated_json(call: &Call) -> Result<ArrayRef> {
    let ty = named_type(call)?;
    call.each::<StringArray, _>(|row| {
        let json = json(call.text(0, row), &ty, 0)?;
        Ok((!json.is_null()).then(|| json.to_string()))
    })
}

fn json(text: &str, ty: &DataType, depth: usize) -> Result<Value> {
    Ok(match ty {
        _ if text.is_empty() => Value::Null,
        DataType::Binary => BASE64_STANDARD.encode(text).into(),
        DataType::List(item) => {
            text.split(separator(depth)?).map(|part| json(part, item.data_type(), depth + 1)).collect::<Result<_>>()?
        }
        DataType::Map(entry, _) => {
            let DataType::Struct(pair) = entry.data_type() else { return exec_err!("a map has keys and values") };
            let between = separator(depth + 1)?;
            let entries = text.split(separator(depth)?).map(|entry| {
                let (key, value) = entry.split_once(between).unwrap_or((entry, ""));
                Ok((key, json(value, pair[1].data_type(), depth + 1)?))
            });
            entries.collect::<Result<_>>()?
        }
        DataType::Struct(fields) => {
            let parts = fields.iter().zip(text.split(separator(depth)?));
            parts
                .map(|(field, part)| Ok((field.name(), json(part, field.data_type(), depth + 1)?)))
                .collect::<Result<_>>()?
        }
        _ => text.into(),
    })
}
