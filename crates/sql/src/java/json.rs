//! Parts of a JSON text. Numbers stay as they are written.

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use indexmap::IndexMap;
use regex::Regex;
use serde_json::value::RawValue;

use super::Call;
use super::nested::named_type;

/// The first step of a path. Group 1 is an index, and any other a key.
static STEP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?:\[([0-9]+)\]|\.([^.\[*]+)|\['([^']*)'\]|\["([^"]*)"\])"#).expect("the pattern is valid")
});

/// A string, or the space between two tokens.
static SPACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|\s+"#).expect("the pattern is valid"));

/// Null if the text is no JSON, or has nothing there.
pub fn get(call: &Call) -> Result<ArrayRef> {
    call.each::<StringArray, _>(|row| {
        let path = call.text(1, row);
        let wrong = || exec_datafusion_err!("`{path}` is not `$` with steps such as `.key`, `['key']` and `[0]`");
        let mut rest = path.strip_prefix('$').ok_or_else(wrong)?;
        let mut value = serde_json::from_str::<&RawValue>(call.text(0, row)).ok().map(RawValue::get);
        while !rest.is_empty() {
            let step = STEP.captures(rest).ok_or_else(wrong)?;
            let (whole, [name]) = step.extract();
            value = value.and_then(|json| child(json, name, step.get(1).is_some())).map(RawValue::get);
            rest = &rest[whole.len()..];
        }
        let compact = |json: &str| SPACE.replace_all(json, "$1").into_owned();
        Ok(value.and_then(|json| serde_json::from_str(json).unwrap_or_else(|_| Some(compact(json)))))
    })
}

fn child<'a>(json: &'a str, name: &str, is_index: bool) -> Option<&'a RawValue> {
    if is_index {
        serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(name.parse::<usize>().ok()?).copied()
    } else {
        serde_json::from_str::<HashMap<String, &RawValue>>(json).ok()?.remove(name)
    }
}

/// The text without the keys that the structs of a type lack. What does not fit the type stays, for a cast to reject.
pub fn declared(call: &Call) -> Result<ArrayRef> {
    let ty = named_type(call)?;
    call.each::<StringArray, _>(|row| Ok(Some(pruned(call.text(0, row), &ty))))
}

fn pruned(json: &str, ty: &DataType) -> String {
    let object = |type_of: &dyn Fn(&str) -> Option<DataType>| {
        let members: IndexMap<String, &RawValue> = serde_json::from_str(json).ok()?;
        let member = |(key, value): (String, &RawValue)| {
            let value = pruned(value.get(), &type_of(&key)?);
            Some(format!("{}:{value}", serde_json::Value::from(key)))
        };
        Some(format!("{{{}}}", members.into_iter().filter_map(member).collect::<Vec<_>>().join(",")))
    };
    let kept = match ty {
        DataType::Struct(fields) => object(&|key| Some(fields.find(key)?.1.data_type().clone())),
        DataType::Map(entry, _) if let DataType::Struct(pair) = entry.data_type() => {
            object(&|_| Some(pair.get(1)?.data_type().clone()))
        }
        DataType::List(item) => serde_json::from_str::<Vec<&RawValue>>(json).ok().map(|items| {
            format!("[{}]", items.iter().map(|it| pruned(it.get(), item.data_type())).collect::<Vec<_>>().join(","))
        }),
        _ => None,
    };
    kept.unwrap_or_else(|| json.to_owned())
}
