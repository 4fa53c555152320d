//! The text of numbers, bytes and times.

use std::io::Write;
use std::iter::repeat_n;

use arrow::array::{ArrayRef, ArrowPrimitiveType, AsArray, StringArray, downcast_integer};
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float32Type, Float64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::build;
use crate::calendar::{self, Clock, NANOS_PER_SECOND, SECONDS_PER_DAY};
use crate::cast::raw_ticks;

pub fn to_text(array: &ArrayRef) -> StringArray {
    macro_rules! integers {
        ($t:ty) => {
            each::<$t>(array, push_integer)
        };
    }
    downcast_integer! {
        array.data_type() => (integers),
        DataType::Float32 => each::<Float32Type>(array, push_float),
        DataType::Float64 => each::<Float64Type>(array, push_float),
        DataType::Decimal128(_, scale) => {
            each::<Decimal128Type>(array, |out, value| push_decimal(out, itoa::Buffer::new().format(value), *scale))
        }
        DataType::Decimal256(_, scale) => {
            each::<Decimal256Type>(array, |out, value| push_decimal(out, &value.to_string(), *scale))
        }
        DataType::Boolean => {
            let flags = array.as_boolean();
            build(flags, |out, row| out.extend(if flags.value(row) { "true" } else { "false" }.as_bytes()))
        }
        DataType::Binary => {
            let (values, mut text) = (array.as_binary::<i32>(), String::new());
            build(values, |out, row| {
                text.clear();
                BASE64_STANDARD.encode_string(values.value(row), &mut text);
                out.extend(text.as_bytes());
            })
        }
        other => match calendar::ticks(other) {
            Some((clock, tick)) => temporal(array, clock, tick),
            None => as_arrow_shows(array),
        }
    }
}

fn each<T: ArrowPrimitiveType>(array: &ArrayRef, push: impl Fn(&mut Vec<u8>, T::Native)) -> StringArray {
    let values = array.as_primitive::<T>().values();
    build(array, |out, row| push(out, values[row]))
}

fn as_arrow_shows(array: &ArrayRef) -> StringArray {
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new());
    build(array, |out, row| {
        let written = match &formatter {
            Ok(formatter) => write!(out, "{}", formatter.value(row)),
            Err(_) => write!(out, "{:?}", array.slice(row, 1)),
        };
        written.expect("writing to memory cannot fail");
    })
}

fn push_integer(out: &mut Vec<u8>, value: impl itoa::Integer) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

fn push_float(out: &mut Vec<u8>, value: impl ryu::Float) {
    let mut buffer = ryu::Buffer::new();
    out.extend_from_slice(match buffer.format(value).as_bytes() {
        b"inf" => b"Infinity",
        b"-inf" => b"-Infinity",
        text => text,
    });
}

fn push_decimal(out: &mut Vec<u8>, unscaled: &str, scale: i8) {
    let digits = unscaled.trim_start_matches('-').as_bytes();
    let places = usize::from(scale.unsigned_abs());
    if scale <= 0 {
        out.extend(unscaled.as_bytes());
        return out.extend(repeat_n(b'0', if digits == b"0" { 0 } else { places }));
    }
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(places));
    out.extend(unscaled.starts_with('-').then_some(b'-'));
    out.extend(if whole.is_empty() { b"0" } else { whole });
    out.push(b'.');
    out.extend(repeat_n(b'0', places - fraction.len()));
    out.extend(fraction);
}

fn temporal(array: &ArrayRef, clock: Clock, tick: i64) -> StringArray {
    let ticks = raw_ticks(array);
    if *array.data_type() == DataType::Date32 {
        return build(array, |out, row| push_date(out, ticks.value(row)));
    }
    let zoned = matches!(array.data_type(), DataType::Timestamp(_, Some(_)));
    let per_second = NANOS_PER_SECOND / tick;
    build(array, |out, row| {
        let value = ticks.value(row);
        if clock == Clock::Epoch {
            let seconds = value.div_euclid(per_second);
            push_date(out, seconds.div_euclid(SECONDS_PER_DAY));
            out.push(b'T');
            push_time(out, seconds.rem_euclid(SECONDS_PER_DAY).unsigned_abs());
            push_fraction(out, value.rem_euclid(per_second) * tick);
            return out.extend(zoned.then_some(b'Z'));
        }
        let (seconds, nanos) = ((value / per_second).unsigned_abs(), (value % per_second).abs() * tick);
        out.extend((value < 0).then_some(b'-'));
        if clock == Clock::Midnight {
            push_time(out, seconds);
            push_fraction(out, nanos);
        } else {
            out.extend(b"PT");
            push_integer(out, seconds);
            push_fraction(out, nanos);
            out.push(b'S');
        }
    })
}

/// Appends at least `WIDTH` digits.
fn push_padded<const WIDTH: usize>(out: &mut Vec<u8>, value: u64) {
    let mut digits = [b'0'; WIDTH];
    let mut rest = value;
    for digit in digits.iter_mut().rev() {
        *digit += (rest % 10) as u8;
        rest /= 10;
    }
    if rest > 0 {
        push_integer(out, rest);
    }
    out.extend_from_slice(&digits);
}

fn push_date(out: &mut Vec<u8>, days: i64) {
    let (year, month, day) = calendar::date(days);
    if !(0..=9999).contains(&year) {
        out.push(if year < 0 { b'-' } else { b'+' });
    }
    push_padded::<4>(out, year.unsigned_abs());
    for part in [month, day] {
        out.push(b'-');
        push_padded::<2>(out, part.unsigned_abs());
    }
}

fn push_time(out: &mut Vec<u8>, seconds: u64) {
    push_padded::<2>(out, seconds / 3600);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        push_padded::<2>(out, part);
    }
}

/// Appends as many groups of three digits as it takes.
fn push_fraction(out: &mut Vec<u8>, nanos: i64) {
    if nanos != 0 {
        out.push(b'.');
        push_padded::<9>(out, nanos.unsigned_abs());
        while out.ends_with(b"000") {
            out.truncate(out.len() - 3);
        }
    }
}
