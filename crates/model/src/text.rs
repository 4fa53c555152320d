//! The one text form of each value, which [`crate::cast::exact`] reads back.

use arrow::array::{ArrayRef, StringArray};
use serde_json::Value;

use crate::Type;

/// The text of each value. Lists, maps and structs are JSON; bytes are Base64; times are ISO 8601.
pub fn to_text(array: &ArrayRef, ty: &Type) -> StringArray {
    todo!("{array:?} {ty}")
}

/// One value as JSON, for rejects and messages. [`from_json`] gives its text form back.
pub fn to_json(array: &ArrayRef, ty: &Type, row: usize) -> Value {
    todo!("{array:?} {ty} {row}")
}

/// The text form of a value of type `ty` that [`to_json`] wrote or a user edited; `None` for null.
pub fn from_json(value: &Value, ty: &Type) -> Option<String> {
    todo!("{value} {ty}")
}
