//! Values as Java prints them, and codes for text.

use std::fmt::LowerExp;

use arrow::array::{ArrayRef, AsArray, Int32Array, Int64Array, StringArray};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::common::{Result, exec_err};
use graphferry_model::Type;
use graphferry_model::text::to_text;

use super::Call;

pub fn as_java_prints(values: &ArrayRef) -> StringArray {
    let ours = || to_text(values, &Type::of(values.data_type()));
    match values.data_type() {
        DataType::Float32 => values.as_primitive::<Float32Type>().iter().map(|value| value.map(float)).collect(),
        DataType::Float64 => values.as_primitive::<Float64Type>().iter().map(|value| value.map(float)).collect(),
        DataType::Time64(_) | DataType::Timestamp(..) => {
            ours().iter().map(|text| text.map(without_zero_seconds)).collect()
        }
        _ => ours(),
    }
}

fn float<Float: LowerExp + ToString + Into<f64> + Copy>(value: Float) -> String {
    let with_point = |digits: &str| if digits.contains('.') { digits.to_owned() } else { format!("{digits}.0") };
    let size = value.into().abs();
    if size == 0.0 || (1e-3..1e7).contains(&size) {
        return with_point(&value.to_string());
    }
    let text = format!("{value:e}");
    text.split_once('e')
        .map_or_else(|| text.replace("inf", "Infinity"), |(digits, power)| format!("{}E{power}", with_point(digits)))
}

fn without_zero_seconds(text: &str) -> String {
    let (clock, zone) = text.strip_suffix('Z').map_or((text, ""), |clock| (clock, "Z"));
    [clock.strip_suffix(":00").unwrap_or(clock), zone].concat()
}

/// Two digits for a byte, and four for a character.
pub fn hex(call: &Call) -> Result<ArrayRef> {
    if let Some(bytes) = call.arguments[0].as_binary_opt::<i32>() {
        let digits = |row| bytes.value(row).iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        return call.each::<StringArray, _>(|row| Ok(Some(digits(row))));
    }
    let texts = as_java_prints(&call.arguments[0]);
    let digits = |row| texts.value(row).encode_utf16().map(|unit| format!("{unit:04x}")).collect::<String>();
    call.each::<StringArray, _>(|row| Ok(Some(digits(row))))
}

pub fn unhex(call: &Call) -> Result<ArrayRef> {
    call.each::<StringArray, _>(|row| {
        let digits = call.text(0, row);
        let units = (0..digits.len()).step_by(4).map(|at| u16::from_str_radix(digits.get(at..at + 4)?, 16).ok());
        match units.collect::<Option<Vec<u16>>>().and_then(|units| String::from_utf16(&units).ok()) {
            None => exec_err!("`{digits}` is not four hexadecimal digits for each character"),
            text => Ok(text),
        }
    })
}

/// Where a part starts, counting from 1, or 0. From a negative position the search runs backwards.
pub fn index(call: &Call) -> Result<ArrayRef> {
    call.each::<Int32Array, _>(|row| {
        let (text, part, from) = (call.text(0, row), call.text(1, row), call.long(2, row));
        let starts = (1..).zip(text.char_indices().map(|(at, _)| at).chain([text.len()]));
        let mut found = starts.filter(|(_, at)| text[*at..].starts_with(part)).map(|(position, _)| position);
        let position = if from < 0 {
            let last = text.chars().count() as i64 + from + 1;
            found.take_while(|position| i64::from(*position) <= last).last()
        } else {
            found.find(|position| i64::from(*position) >= from)
        };
        Ok(Some(position.unwrap_or(0)))
    })
}

/// The low half of MurmurHash3's 128 bits.
pub fn murmur64(call: &Call) -> Result<ArrayRef> {
    call.each::<Int64Array, _>(|row| Ok(Some(murmur3::murmur3_x64_128(&mut call.text(0, row).as_bytes(), 0)? as i64)))
}

pub fn soundex(call: &Call) -> Result<ArrayRef> {
    const SOUNDS: [&str; 6] = ["BFPV", "CGJKQSXZ", "DT", "L", "MN", "R"];
    let sound = |letter: char| ('1'..).zip(SOUNDS).find(|(_, letters)| letters.contains(letter)).map(|found| found.0);
    call.each::<StringArray, _>(|row| {
        let mut letters = call.text(0, row).chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_uppercase());
        let first = letters.next();
        let mut sounds = vec![first.and_then(sound)];
        sounds.extend(letters.filter(|letter| !matches!(letter, 'H' | 'W')).map(sound));
        sounds.dedup();
        let code = first.into_iter().chain(sounds.into_iter().skip(1).flatten()).chain(std::iter::repeat('0'));
        Ok(Some(code.take(4).collect::<String>()))
    })
}
