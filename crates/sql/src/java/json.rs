//! One value of a JSON text. Numbers stay as they are written.

use std::collections::HashMap;
use std::sync::LazyLock;

use arrow::array::{ArrayRef, StringArray};
use datafusion::common::{Result, exec_datafusion_err};
use regex::Regex;
use serde_json::value::RawValue;

use super::Call;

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
