//! Hashes of ids and rows.
//!
//! A value hashes the same whichever type carries it (`5`, `5.0` and `"5"`; a date and its midnight),
//! because tomorrow's file may infer another type than today's. Row hashes end up in stored edge
//! keys, so **nothing here may ever change**.

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType,
};
use graphferry_model::{Type, parse, text};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128, xxh3_128_with_seed};

use crate::rows::only_text;

/// Wide enough that two of ten billion keys collide in fewer than one run in a billion, even when
/// cut to the 96 bits that the key index keeps.
pub type Hash = u128;

/// The hash of a null.
pub const NULL: Hash = 0;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The hash of each value.
pub fn values(array: &ArrayRef) -> Vec<Hash> {
    fn each<T: ArrowPrimitiveType>(array: &ArrayRef, hash: impl Fn(T::Native) -> Hash) -> Vec<Hash> {
        array.as_primitive::<T>().iter().map(|value| value.map_or(NULL, &hash)).collect()
    }
    match (array.data_type(), Type::of(array.data_type())) {
        (DataType::Int8, _) => each::<Int8Type>(array, |value| integer(value.into())),
        (DataType::Int16, _) => each::<Int16Type>(array, |value| integer(value.into())),
        (DataType::Int32, _) => each::<Int32Type>(array, |value| integer(value.into())),
        (DataType::Int64, _) => each::<Int64Type>(array, integer),
        (DataType::Float64, _) => each::<Float64Type>(array, double),
        (DataType::Date32, _) => {
            each::<Date32Type>(array, |days| instant(i64::from(days).wrapping_mul(MICROS_PER_DAY)))
        }
        (_, Type::DateTime | Type::Timestamp) => each::<TimestampMicrosecondType>(array, instant),
        (DataType::Utf8, _) if let Some(only) = only_text(array) => vec![string(only); array.len()],
        (DataType::Utf8, _) => array.as_string::<i32>().iter().map(|value| value.map_or(NULL, string)).collect(),
        (DataType::Float32, ty) => {
            let number = |text: &str| parse::double(text.as_bytes()).map_or(NULL, double);
            text::to_text(array, &ty).iter().map(|value| value.map_or(NULL, number)).collect()
        }
        (_, ty) => text::to_text(array, &ty).iter().map(|value| value.map_or(NULL, string)).collect(),
    }
}

/// The hash of a pair, in which order matters.
pub fn pair(first: Hash, second: Hash) -> Hash {
    let mut bytes = [0; 32];
    bytes[..16].copy_from_slice(&first.to_le_bytes());
    bytes[16..].copy_from_slice(&second.to_le_bytes());
    xxh3_128(&bytes)
}

/// For each row, the hash of the named columns in order. The batch has at least one of them.
pub fn columns(rows: &RecordBatch, names: &[&str]) -> Vec<Hash> {
    let each = names.iter().filter_map(|name| rows.column_by_name(name)).map(values);
    each.reduce(|so_far, next| so_far.into_iter().zip(next).map(|(a, b)| pair(a, b)).collect()).unwrap_or_default()
}

/// For each row, a hash of the columns that `include` accepts. It depends neither on their order nor on those that are null.
pub fn contents(rows: &RecordBatch, include: impl Fn(&str) -> bool) -> Vec<u64> {
    let mut sums = vec![0_u64; rows.num_rows()];
    for (field, array) in rows.schema().fields().iter().zip(rows.columns()).filter(|(field, _)| include(field.name())) {
        add_column(&mut sums, field.name(), &values(array));
    }
    sums.iter().map(|sum| xxh3_64(&sum.to_le_bytes())).collect()
}

/// Adds to the sum of each row its value in a column, unless that is null.
pub fn add_column(sums: &mut [u64], name: &str, values: &[Hash]) {
    let name = u128::from(xxh3_64(name.as_bytes()));
    for (sum, value) in sums.iter_mut().zip(values).filter(|(_, value)| **value != NULL) {
        *sum = sum.wrapping_add(xxh3_64(&(value ^ name).to_le_bytes()));
    }
}

/// The number that `text` is the one spelling of: not `007`, `+7` or `7.0`.
pub fn canonical_integer(text: &str) -> Option<i64> {
    match text.as_bytes() {
        [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] => text.parse().ok(),
        _ => None,
    }
}

/// The hash of a text.
pub fn string(text: &str) -> Hash {
    canonical_integer(text).map_or_else(|| xxh3_128(text.as_bytes()), integer)
}

fn integer(value: i64) -> Hash {
    xxh3_128_with_seed(&value.to_le_bytes(), 1)
}

fn double(value: f64) -> Hash {
    let whole = value as i64;
    if (whole as f64).to_bits() == value.to_bits() {
        integer(whole)
    } else {
        xxh3_128_with_seed(&value.to_le_bytes(), 2)
    }
}

fn instant(micros: i64) -> Hash {
    xxh3_128_with_seed(&micros.to_le_bytes(), 3)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Date32Array, Float64Array, Int32Array, Int64Array, StringArray, TimestampMicrosecondArray};

    use super::*;

    fn one(array: impl Array + 'static) -> Hash {
        values(&(Arc::new(array) as ArrayRef))[0]
    }

    #[test]
    fn a_value_hashes_alike_in_every_type() {
        let five = one(Int64Array::from(vec![5]));
        assert_eq!(one(Int32Array::from(vec![5])), five);
        assert_eq!(one(Float64Array::from(vec![5.0])), five);
        assert_eq!(one(StringArray::from(vec!["5"])), five);
        assert_ne!(one(StringArray::from(vec!["05"])), five);
        assert_eq!(one(Date32Array::from(vec![1])), one(TimestampMicrosecondArray::from(vec![MICROS_PER_DAY])));
    }

    #[test]
    fn row_hashes_ignore_order_and_nulls_and_never_change() {
        let weight: ArrayRef = Arc::new(Float64Array::from(vec![0.5]));
        let note: ArrayRef = Arc::new(StringArray::from(vec!["x"]));
        let null: ArrayRef = Arc::new(Int64Array::from(vec![None]));
        let a = RecordBatch::try_from_iter([("weight", weight.clone()), ("note", note.clone())]).unwrap();
        let b = RecordBatch::try_from_iter([("note", note), ("later", null), ("weight", weight)]).unwrap();
        assert_eq!(contents(&a, |_| true), contents(&b, |_| true));
        assert_eq!(contents(&a, |_| true), [6_298_146_290_540_131_232]);
    }
}
