//! Functions that read text as NebulaGraph does.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{ColumnarValue, ScalarUDF, Volatility, create_udf};

/// `nebula_hash` and `nebula_literal`.
pub fn functions() -> [Arc<ScalarUDF>; 2] {
    [of_text("nebula_hash", DataType::Int64, hashes), of_text("nebula_literal", DataType::Utf8, literals)]
}

fn of_text(name: &str, result: DataType, apply: fn(&StringArray) -> ArrayRef) -> Arc<ScalarUDF> {
    let call = move |operands: &[ColumnarValue]| {
        Ok(ColumnarValue::Array(apply(ColumnarValue::values_to_arrays(operands)?[0].as_string())))
    };
    Arc::new(create_udf(name, vec![DataType::Utf8], result, Volatility::Immutable, Arc::new(call)))
}

fn hash(text: &str) -> i64 {
    murmur2::murmur64a(text.as_bytes(), 0xc70f_6907).cast_signed()
}

fn hashes(texts: &StringArray) -> ArrayRef {
    Arc::new(Int64Array::from_unary(texts, hash))
}

fn literals(texts: &StringArray) -> ArrayRef {
    // Each special spelling has one of these letters. Most columns have none, and need no copy.
    let is_telling = |byte: &u8| matches!(byte | 0x20, b'n' | b'x' | b'h');
    if !texts.value_data().iter().fold(false, |found, byte| found | is_telling(byte)) {
        return Arc::new(texts.clone());
    }
    Arc::new(texts.iter().map(|text| literal(text?)).collect::<StringArray>())
}

fn literal(text: &str) -> Option<Cow<'_, str>> {
    let word = text.trim_ascii();
    let number = hexadecimal(word).or_else(|| hashed(word).map(i128::from));
    (!word.eq_ignore_ascii_case("null")).then(|| number.map_or(text.into(), |number| number.to_string().into()))
}

fn hexadecimal(word: &str) -> Option<i128> {
    let (sign, rest) = word.strip_prefix('-').map_or((1, word.trim_start_matches('+')), |rest| (-1, rest));
    let digits = rest.strip_prefix("0x").or(rest.strip_prefix("0X")).filter(|digits| !digits.starts_with('+'))?;
    Some(sign * i128::from(u64::from_str_radix(digits, 16).ok()?))
}

fn hashed(word: &str) -> Option<i64> {
    let key = word.strip_prefix("hash(\"")?.strip_suffix("\")")?;
    (!key.contains(['"', '\\'])).then(|| hash(key))
}
