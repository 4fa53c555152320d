//! From the text form to any type.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, PrimitiveArray, StringArray};
use arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    UInt64Type,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde::de::IgnoredAny;

use super::{arrow_cast, nested, temporal};
use crate::calendar::{self, Clock};
use crate::{Type, parse};

/// `to` is canonical.
pub fn from_text(texts: &StringArray, to: &Type) -> ArrayRef {
    match to {
        Type::Text => Arc::new(texts.clone()),
        Type::Uuid => Arc::new(each(texts, uuid).collect::<StringArray>()),
        Type::Json => {
            let valid = texts.iter().map(|text| text.filter(|text| serde_json::from_str::<IgnoredAny>(text).is_ok()));
            Arc::new(valid.collect::<StringArray>())
        }
        Type::Bytes => {
            Arc::new(each(texts, |text| STANDARD_PAD_INDIFFERENT.decode(text).ok()).collect::<BinaryArray>())
        }
        Type::Bool => Arc::new(each(texts, boolean).collect::<BooleanArray>()),
        Type::Int8 => primitives::<Int8Type>(texts, to, integer),
        Type::Int16 => primitives::<Int16Type>(texts, to, integer),
        Type::Int32 => primitives::<Int32Type>(texts, to, integer),
        Type::Int64 => primitives::<Int64Type>(texts, to, integer),
        Type::Arrow(DataType::UInt64) => primitives::<UInt64Type>(texts, to, integer),
        Type::Float32 => primitives::<Float32Type>(texts, to, float),
        Type::Float64 => primitives::<Float64Type>(texts, to, float),
        Type::Decimal(precision, scale) => {
            primitives::<Decimal128Type>(texts, to, |text| parse::decimal(text, *precision, *scale))
        }
        Type::Arrow(DataType::Decimal256(precision, scale)) => {
            primitives::<Decimal256Type>(texts, to, |text| parse::decimal(text, *precision, *scale))
        }
        Type::List(item) | Type::Set(item) => nested::lists(texts, item),
        Type::Arrow(DataType::Struct(fields)) => nested::structs(texts, fields),
        Type::Arrow(DataType::Map(entries, sorted)) => nested::maps(texts, entries, *sorted),
        Type::Date | Type::Time | Type::DateTime | Type::Timestamp | Type::Arrow(_) => {
            let wanted = to.arrow();
            match calendar::ticks(&wanted) {
                Some((clock, tick)) => times(texts, &wanted, clock, tick),
                None => arrow_cast(&(Arc::new(texts.clone()) as ArrayRef), &wanted),
            }
        }
    }
}

fn each<T>(texts: &StringArray, read: impl Fn(&[u8]) -> Option<T>) -> impl Iterator<Item = Option<T>> {
    texts.iter().map(move |text| read(text?.as_bytes().trim_ascii()))
}

fn primitives<T: ArrowPrimitiveType>(
    texts: &StringArray,
    to: &Type,
    read: impl Fn(&[u8]) -> Option<T::Native>,
) -> ArrayRef {
    Arc::new(each(texts, read).collect::<PrimitiveArray<T>>().with_data_type(to.arrow()))
}

fn boolean(text: &[u8]) -> Option<bool> {
    let is_any = |words: [&str; 4]| words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
    parse::boolean(text)
        .or_else(|| is_any(["1", "t", "y", "yes"]).then_some(true))
        .or_else(|| is_any(["0", "f", "n", "no"]).then_some(false))
}

/// Refuses an exponent: `1.23457E+15` is what a spreadsheet leaves of a long number.
fn integer<N: TryFrom<i128>>(text: &[u8]) -> Option<N> {
    let has_exponent = || text.iter().any(u8::is_ascii_alphabetic);
    let value =
        parse::integer(text).map(i128::from).or_else(|| parse::decimal(text, 38, 0).filter(|_| !has_exponent()));
    value?.try_into().ok()
}

/// The nearest float, unless the number is out of range, or is written as a whole one and would change.
fn float<F: lexical_core::FromLexical + Into<f64> + Display>(text: &[u8]) -> Option<F> {
    const EVERY_INTEGER_FITS: f64 = (1 << f32::MANTISSA_DIGITS) as f64;
    let value: F = lexical_core::parse(text).ok()?;
    let size = value.into().abs();
    if size == 0.0 || size.is_infinite() {
        let mut mantissa = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
        return (!mantissa.any(|byte| matches!(byte, b'1'..=b'9'))).then_some(value);
    }
    if size < EVERY_INTEGER_FITS || !text[1..].iter().all(u8::is_ascii_digit) {
        return Some(value);
    }
    let digits = str::from_utf8(text).ok()?.trim_start_matches(['+', '-', '0']);
    let is_written = |form: String| form.trim_start_matches('-') == digits;
    (parse::integer(digits.as_bytes()).is_some_and(|whole| i128::from(whole) == size as i128)
        || is_written(value.to_string())
        || is_written(format!("{value:.0}")))
    .then_some(value)
}

/// Takes 32 hexadecimal digits, with or without the usual hyphens and braces.
fn uuid(text: &[u8]) -> Option<String> {
    const HYPHENS: [usize; 4] = [8, 13, 18, 23];
    let text = text.strip_prefix(b"{").and_then(|text| text.strip_suffix(b"}")).unwrap_or(text);
    let hyphenated = text.len() == 36 && HYPHENS.iter().all(|at| text[*at] == b'-');
    if !(hyphenated || text.len() == 32) {
        return None;
    }
    let mut uuid = String::with_capacity(36);
    for digit in text.iter().filter(|byte| byte.is_ascii_hexdigit()) {
        if HYPHENS.contains(&uuid.len()) {
            uuid.push('-');
        }
        uuid.push(digit.to_ascii_lowercase().into());
    }
    (uuid.len() == 36).then_some(uuid)
}

fn times(texts: &StringArray, wanted: &DataType, clock: Clock, tick: i64) -> ArrayRef {
    let takes_zone = !matches!(wanted, DataType::Timestamp(_, None));
    let nanos = |text: &[u8]| match clock {
        Clock::Epoch => parse::moment_nanos(text).filter(|(_, zoned)| takes_zone || !zoned).map(|(nanos, _)| nanos),
        Clock::Midnight => parse::time_nanos(text).map(i128::from),
        Clock::Elapsed => {
            let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
            parse::decimal::<i128>(text.strip_prefix(b"PT")?.strip_suffix(b"S")?, 38, 9).map(|nanos| sign * nanos)
        }
    };
    let ticks = each(texts, |text| {
        let nanos = nanos(text)?;
        let ticks = i64::try_from(nanos / i128::from(tick)).ok()?;
        (i128::from(ticks) * i128::from(tick) == nanos).then_some(ticks)
    });
    temporal::from_ticks(&ticks.collect(), wanted)
}
