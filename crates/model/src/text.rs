//! The one text form of each value, which [`crate::cast::exact`] reads back.

mod nested;
mod scalar;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use serde_json::Value;

use crate::{Type, cast};

/// The text of each value. Lists, maps and structs are JSON; bytes are Base64; times are ISO 8601.
pub fn to_text(array: &ArrayRef, ty: &Type) -> StringArray {
    let array = cast::unpack(array);
    match (array.data_type(), cast::canonical(ty)) {
        (DataType::Utf8, _) => array.as_string().clone(),
        (DataType::Null, _) => StringArray::new_null(array.len()),
        (DataType::List(_), Type::List(item) | Type::Set(item)) => nested::lists(array.as_list(), &item),
        (DataType::Struct(_), _) => nested::structs(array.as_struct()),
        (DataType::Map(..), _) => nested::maps(array.as_map()),
        _ => scalar::to_text(&array),
    }
}

/// The JSON text of each value: its text form, in quotes unless that is JSON already.
pub fn to_json_text(array: &ArrayRef, ty: &Type) -> StringArray {
    let texts = to_text(array, ty);
    match cast::canonical(ty) {
        Type::Float32 | Type::Float64 => build(&texts, |out, row| match texts.value(row) {
            word @ ("NaN" | "Infinity" | "-Infinity") => push_quoted(out, word),
            number => out.extend(number.as_bytes()),
        }),
        ty if is_json(&ty) => texts,
        _ => build(&texts, |out, row| push_quoted(out, texts.value(row))),
    }
}

/// One value as JSON, for rejects and messages. [`from_json`] gives its text form back.
pub fn to_json(array: &ArrayRef, ty: &Type, row: usize) -> Value {
    let texts = to_text(&array.slice(row, 1), ty);
    let Some(text) = texts.iter().next().flatten() else { return Value::Null };
    // What a JSON value would change, such as a long decimal, goes in a string. So does a JSON
    // string or null, which could not be told from a text form or a missing value.
    let survives = |value: &Value| match value {
        Value::Null | Value::String(_) => false,
        Value::Number(_) if matches!(ty, Type::Float32 | Type::Float64) => true,
        _ => serde_json::to_string(value).is_ok_and(|json| json == text),
    };
    let bare = is_json(&cast::canonical(ty)) && !matches!(ty, Type::Decimal(..));
    bare.then(|| serde_json::from_str(text).ok()).flatten().filter(survives).unwrap_or_else(|| text.into())
}

/// The text form of a value of type `ty` that [`to_json`] wrote or a user edited; `None` for null.
pub fn from_json(value: &Value, ty: &Type) -> Option<String> {
    match (value, ty) {
        (Value::Null, _) => None,
        (Value::String(text), _) => Some(text.clone()),
        // JSON spells exponents in its own way.
        (Value::Number(number), Type::Float32 | Type::Float64) if number.is_f64() => {
            Some(number.to_string().replace("e+", "e"))
        }
        _ => Some(value.to_string()),
    }
}

/// Whether the text form of a type is JSON as it stands, apart from `NaN` and the infinities.
fn is_json(ty: &Type) -> bool {
    let data_type = ty.arrow();
    matches!(ty, Type::Bool | Type::Json | Type::List(_) | Type::Set(_))
        || matches!(data_type, DataType::Struct(_) | DataType::Map(..))
        || data_type.is_numeric()
}

fn push_quoted(out: &mut Vec<u8>, text: &str) {
    serde_json::to_writer(out, text).expect("writing to memory cannot fail");
}

/// The text that `write` appends for each row of `array` that is not null.
fn build(array: &dyn Array, mut write: impl FnMut(&mut Vec<u8>, usize)) -> StringArray {
    let nulls = array.logical_nulls();
    let mut bytes = Vec::with_capacity(array.len() * 12);
    let mut offsets = Vec::with_capacity(array.len() + 1);
    offsets.push(0);
    for row in 0..array.len() {
        if nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)) {
            write(&mut bytes, row);
        }
        offsets.push(i32::try_from(bytes.len()).expect("a batch is far smaller than 2 GiB"));
    }
    StringArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)
}
