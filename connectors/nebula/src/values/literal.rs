//! Names and values as nGQL.

use super::geography;
use crate::wire::{Date, Time, Value};

/// The most bytes that one byte of a string becomes.
pub const LONGEST_ESCAPE: usize = br"\u0000".len();

/// A name in backticks.
pub fn name(name: &str) -> String {
    let mut out = String::with_capacity(name.len() + 2);
    out.push('`');
    for letter in name.chars() {
        match letter {
            '\n' => out.push_str(r"\n"),
            '\0' => out.push_str(r"\u0000"),
            '\\' | '`' | '.' => out.extend(['\\', letter]),
            _ => out.push(letter),
        }
    }
    out.push('`');
    out
}

/// Appends nGQL that gives exactly this value. What nGQL cannot write, such as a path, is `NULL`.
pub fn literal(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Empty | Value::Null | Value::BadNull(_) | Value::Other => out.extend_from_slice(b"NULL"),
        Value::Bool(flag) => out.extend_from_slice(if *flag { b"true" } else { b"false" }),
        Value::Int(number) => integer(*number, out),
        Value::Float(number) => double(*number, out),
        Value::Bytes(bytes) => string(bytes, out),
        Value::Date(day) => call(b"date", out, |out| date(*day, out)),
        Value::Time(clock) => call(b"time", out, |out| time(*clock, out)),
        Value::DateTime(day, clock) => call(b"datetime", out, |out| {
            date(*day, out);
            out.push(b'T');
            time(*clock, out);
        }),
        Value::Duration(duration) => {
            out.extend_from_slice(b"duration({months:");
            integer(duration.months.into(), out);
            out.extend_from_slice(b",seconds:");
            integer(duration.seconds, out);
            out.extend_from_slice(b",microseconds:");
            integer(duration.micros.into(), out);
            out.extend_from_slice(b"})");
        }
        Value::Geography(shape) => call(b"ST_GeogFromText", out, |out| geography::print(shape, out)),
        Value::List(items) => {
            out.push(b'[');
            for (at, item) in items.iter().enumerate() {
                out.extend((at > 0).then_some(b','));
                literal(item, out);
            }
            out.push(b']');
        }
    }
}

#[inline]
pub fn integer(number: i64, out: &mut Vec<u8>) {
    if number == i64::MIN {
        // The parser refuses its digits where an id belongs.
        call(b"toInteger", out, |out| digits(number, out));
    } else {
        digits(number, out);
    }
}

/// Escapes only what the scanner cannot take raw, since it garbles most other escapes.
pub fn string(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    // With no early exit, this is compiled to vector instructions.
    if bytes.iter().fold(false, |found, byte| found | matches!(byte, b'"' | b'\\' | b'\n' | 0)) {
        for byte in bytes {
            match byte {
                b'\n' => out.extend_from_slice(br"\n"),
                0 => out.extend_from_slice(br"\u0000"),
                b'"' | b'\\' => out.extend_from_slice(&[b'\\', *byte]),
                _ => out.push(*byte),
            }
        }
    } else {
        out.extend_from_slice(bytes);
    }
    out.push(b'"');
}

#[inline]
pub fn digits(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Appends a dot and six digits, unless there are no microseconds.
pub fn fraction(micros: u32, out: &mut Vec<u8>) {
    if micros != 0 {
        out.push(b'.');
        for part in [micros / 10_000, micros / 100, micros] {
            out.extend_from_slice(&pair((part % 100) as u8));
        }
    }
}

/// Ryu always writes a dot or an exponent, so the number is never read as an integer.
fn double(number: f64, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(number).as_bytes();
    if number.is_finite() {
        out.extend_from_slice(text);
    } else {
        call(b"toFloat", out, |out| out.extend_from_slice(text));
    }
}

/// Appends the call of a function on text that needs no escapes.
#[inline]
fn call(function: &[u8], out: &mut Vec<u8>, text: impl FnOnce(&mut Vec<u8>)) {
    out.extend_from_slice(function);
    out.extend_from_slice(b"(\"");
    text(out);
    out.extend_from_slice(b"\")");
}

fn date(date: Date, out: &mut Vec<u8>) {
    let ([m0, m1], [d0, d1]) = (pair(date.month), pair(date.day));
    digits(date.year, out);
    out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1]);
}

/// Without the offset, graphd would read it in its own time zone.
fn time(time: Time, out: &mut Vec<u8>) {
    let ([h0, h1], [m0, m1], [s0, s1]) = (pair(time.hour), pair(time.minute), pair(time.second));
    out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
    fraction(time.micros, out);
    out.extend_from_slice(b"+00:00");
}

fn pair(number: u8) -> [u8; 2] {
    [b'0' + number / 10, b'0' + number % 10]
}
