//! The type that each column is stored in, and the values that it cannot hold.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::nullif;
use chrono::{NaiveTime, Timelike};
use graphferry_model::{Result, Role, Type};

use crate::vendor::Vendor;
use crate::wire::{Token, Value};

/// The type that a property is written as. A vertex holds a list as several values of the property.
pub fn stored(vendor: &Vendor, role: Role, ty: &Type) -> Type {
    let has = |cardinality| role == Role::Vertices && vendor.cardinalities.contains(&cardinality);
    match ty {
        Type::List(item) if has(Token::List) => Type::List(scalar(vendor, item).into()),
        Type::Set(item) if has(Token::Set) || has(Token::List) => Type::Set(scalar(vendor, item).into()),
        _ => scalar(vendor, ty),
    }
}

/// The rows with a null for each list that leaves its property without values.
pub fn without_empty_lists(vendor: &Vendor, role: Role, rows: &RecordBatch) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let is_spread = matches!(stored(vendor, role, &Type::of_field(field)), Type::List(_) | Type::Set(_));
        columns.push(match array.as_list_opt::<i32>().filter(|_| is_spread) {
            Some(lists) => nullif(array, &lists.offsets().lengths().map(|items| Some(items == 0)).collect())?,
            None => array.clone(),
        });
    }
    Ok(RecordBatch::try_new(rows.schema(), columns)?)
}

fn scalar(vendor: &Vendor, ty: &Type) -> Type {
    match ty {
        Type::Bool | Type::Int32 | Type::Int64 | Type::Float32 | Type::Float64 => ty.clone(),
        _ if vendor.types.contains(ty) => ty.clone(),
        Type::Int8 | Type::Int16 => Type::Int32,
        _ => Type::Text,
    }
}

/// The widest type of the same kind.
pub fn widest(ty: &Type) -> Type {
    match ty {
        Type::Float32 => Type::Float64,
        _ if ty.is_integer() => Type::Int64,
        _ => ty.clone(),
    }
}

/// The type of a list's items, or else the type itself.
pub fn item(ty: &Type) -> &Type {
    match ty {
        Type::List(item) | Type::Set(item) => item,
        _ => ty,
    }
}

/// A cell as it is sent. Every kind of time becomes Java's `Date`, the only one that all clients can read.
pub fn sent(value: Value) -> Value {
    match value {
        Value::LocalDate(date) => Value::Date(date.and_time(NaiveTime::MIN).and_utc().timestamp_millis()),
        Value::LocalDateTime(time) if time.nanosecond() % 1_000_000 == 0 => {
            Value::Date(time.and_utc().timestamp_millis())
        }
        _ => value,
    }
}

/// Why the server cannot hold a value that is about to be sent.
pub fn fault(vendor: &Vendor, value: Value) -> Option<String> {
    let name = vendor.name;
    match value {
        Value::Null => Some("a list with a null in it cannot be the values of a property".to_owned()),
        Value::LocalDateTime(_) | Value::Instant(_) => {
            Some(format!("`{value}` is finer than the milliseconds of a date; declare the column a string to keep it"))
        }
        Value::Unsupported(what) => Some(format!("{name} cannot hold {what}")),
        Value::Text(text) if !vendor.nul && text.contains('\0') => Some(format!("{name} cannot hold a NUL character")),
        Value::Float(number) if vendor.plain_numbers && !number.is_finite() => {
            Some(format!("{name} cannot hold {value}"))
        }
        Value::Double(number) if vendor.plain_numbers && !number.is_finite() => {
            Some(format!("{name} cannot hold {value}"))
        }
        _ => None,
    }
}
