//! The bytes of a stored row.

use super::catalog::{Column, Kind, Label};
use super::fault::Code;
use super::geography::Geography;
use super::time::{Date, Time, now_micros};
use super::value::{BAD_DATA, NULL, Name, Props, Value};

pub const LAST_TIMESTAMP: i64 = 9_223_372_036;

/// Where each column is: the offset of its slot, and its byte and bit among the null flags. Then where slots end.
fn layout(columns: &[Column], header: usize) -> (Vec<(usize, usize, u8)>, usize) {
    let mut end = header + columns.iter().filter(|column| column.nullable).count().div_ceil(8);
    let (mut places, mut flag) = (Vec::with_capacity(columns.len()), 0);
    for column in columns {
        places.push((end, header + flag / 8, if column.nullable { 0x80 >> (flag % 8) } else { 0 }));
        end += column.kind.width();
        flag += usize::from(column.nullable);
    }
    (places, end)
}

/// A row of the latest version. No names mean all columns. Strings are laid down in the order given.
pub fn encode(label: &Label, names: &[Name], values: &[Value]) -> Result<Vec<u8>, Code> {
    let columns = &label.schema().columns;
    let mut row = match label.versions.len() - 1 {
        0 => vec![8],
        version @ ..256 => vec![9, version as u8],
        version => vec![10, version as u8, (version >> 8) as u8],
    };
    let (places, end) = layout(columns, row.len());
    row.resize(end, 0);
    let mut put = |index: usize, value: &Value| {
        let (slot, byte, bit) = places[index];
        if let Value::Null(_) = value {
            row[byte] |= bit;
            return if bit == 0 { Err(Code::NotNullable) } else { Ok(()) };
        }
        let mut bytes = convert(columns[index].kind, value)?;
        if let Kind::String | Kind::Geography(_) = columns[index].kind {
            let pointer = (row.len() as u64 | (bytes.len() as u64) << 32).to_le_bytes();
            row.extend_from_slice(&std::mem::replace(&mut bytes, pointer.to_vec()));
        }
        row[slot..slot + bytes.len()].copy_from_slice(&bytes);
        row[byte] &= !bit;
        Ok(())
    };
    let mut given = vec![false; columns.len()];
    for (at, value) in values.iter().enumerate().take(if names.is_empty() { usize::MAX } else { names.len() }) {
        let index = match names.get(at) {
            Some(name) => columns.iter().position(|column| column.name == *name),
            None => (at < columns.len()).then_some(at),
        };
        let index = index.ok_or(label.of.pick(Code::NoTagProperty, Code::NoEdgeProperty))?;
        put(index, value)?;
        given[index] = true;
    }
    for (index, column) in columns.iter().enumerate().filter(|(index, _)| !given[*index]) {
        put(index, &column.fallback().ok_or(Code::Unset)?)?;
    }
    row.extend_from_slice(&now_micros().to_le_bytes());
    Ok(row)
}

/// A value as a column stores it, with the server's silent rounding and cutting.
pub fn convert(kind: Kind, value: &Value) -> Result<Vec<u8>, Code> {
    let date = |date: &Date| [&date.year.to_le_bytes()[..], &[date.month, date.day]].concat();
    let time = |time: &Time| [&[time.hour, time.minute, time.second][..], &time.micros.to_le_bytes()].concat();
    Ok(match (kind, value) {
        (Kind::Bool, Value::Bool(value)) => vec![u8::from(*value)],
        (Kind::Bool, Value::Int(value)) => vec![u8::from(*value != 0)],
        (Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64, _) => {
            let most = i64::MAX >> (64 - 8 * kind.width());
            let number = match *value {
                Value::Bool(value) => value.into(),
                Value::Int(value) if (!most..=most).contains(&value) => value,
                Value::Float(value) if value.is_nan() => i64::MIN,
                Value::Float(value) if (!most as f64..=most as f64).contains(&value) => value.round() as i64,
                Value::Int(_) | Value::Float(_) => return Err(Code::OutOfRange),
                _ => return Err(Code::WrongType),
            };
            number.to_le_bytes()[..kind.width()].to_vec()
        }
        (Kind::Timestamp, Value::Int(value @ 0..=LAST_TIMESTAMP)) => value.to_le_bytes().to_vec(),
        (Kind::Timestamp, Value::Int(_)) => return Err(Code::OutOfRange),
        (Kind::Float, Value::Float(value)) if value.abs() > f32::MAX.into() => return Err(Code::OutOfRange),
        (Kind::Float, Value::Float(value)) => (*value as f32).to_le_bytes().to_vec(),
        (Kind::Float, Value::Int(value)) => (*value as f32).to_le_bytes().to_vec(),
        (Kind::Double, Value::Float(value)) => value.to_le_bytes().to_vec(),
        (Kind::Double, Value::Int(value)) => (*value as f64).to_le_bytes().to_vec(),
        (Kind::String, Value::Text(bytes)) => bytes.clone(),
        (Kind::Fixed(width), Value::Text(bytes)) => before_nul(cut(bytes, width.into())).to_vec(),
        (Kind::Date, Value::Date(value)) => date(value),
        (Kind::Time, Value::Time(value)) => time(value),
        (Kind::DateTime, Value::DateTime(day, clock)) => [date(day), time(clock)].concat(),
        (Kind::Duration, Value::Duration(seconds, micros, months)) => {
            [&seconds.to_le_bytes()[..], &micros.to_le_bytes(), &months.to_le_bytes()].concat()
        }
        (Kind::Geography(shape), Value::Geography(value)) if shape == 0 || shape == value.shape => value.to_wkb(),
        _ => return Err(Code::WrongType),
    })
}

/// The whole characters that fit, going by their first bytes.
pub fn cut(bytes: &[u8], width: usize) -> &[u8] {
    if bytes.len() <= width {
        return bytes;
    }
    let ends = std::iter::successors(Some(0), |&at| Some(at + bytes.get(at)?.leading_ones().clamp(1, 6) as usize));
    &bytes[..ends.take_while(|&end| end <= width).last().unwrap_or(0)]
}

pub fn before_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// Why a row cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// The server passes over it.
    UnknownVersion,
    /// The server reads outside the row, and may die.
    OutOfBounds,
}

/// A row of any version, as the columns of the latest.
pub fn decode(label: &Label, row: &[u8]) -> Result<Props, Unreadable> {
    let (version, header) = match *row {
        [8, ..] => (0, 1),
        [9, low, ..] => (usize::from(low), 2),
        [10, low, high, ..] => (usize::from(u16::from_le_bytes([low, high])), 3),
        _ => return Err(Unreadable::UnknownVersion),
    };
    let stored = &label.versions.get(version).ok_or(Unreadable::UnknownVersion)?.columns;
    let (places, end) = layout(stored, header);
    if row.len() < end + 8 {
        return Err(Unreadable::OutOfBounds);
    }
    let latest = version + 1 == label.versions.len();
    let value = |(at, column): (usize, &Column)| {
        let value = match if latest { Some(at) } else { stored.iter().position(|old| old.name == column.name) } {
            None => column.fallback().unwrap_or(NULL),
            Some(at) if row[places[at].1] & places[at].2 != 0 => NULL,
            Some(at) => read(stored[at].kind, row, places[at].0).ok_or(Unreadable::OutOfBounds)?,
        };
        Ok((column.name.clone(), value))
    };
    label.schema().columns.iter().enumerate().map(value).collect()
}

fn read(kind: Kind, row: &[u8], slot: usize) -> Option<Value> {
    let int = |at: usize, width: usize| {
        let mut bytes = [0; 8];
        bytes[8 - width..].copy_from_slice(&row[at..at + width]);
        i64::from_le_bytes(bytes) >> (64 - 8 * width)
    };
    let date = || Date { year: int(slot, 2) as i16, month: row[slot + 2], day: row[slot + 3] };
    let time =
        |at: usize| Time { hour: row[at], minute: row[at + 1], second: row[at + 2], micros: int(at + 3, 4) as i32 };
    let pointed = || row.get(int(slot, 4) as usize..)?.get(..int(slot + 4, 4) as usize);
    Some(match kind {
        Kind::Bool => Value::Bool(row[slot] != 0),
        Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Timestamp => Value::Int(int(slot, kind.width())),
        Kind::Float => Value::Float(f32::from_bits(int(slot, 4) as u32).into()),
        Kind::Double => Value::Float(f64::from_bits(int(slot, 8) as u64)),
        Kind::String => Value::Text(pointed()?.to_vec()),
        Kind::Fixed(width) => Value::Text(before_nul(&row[slot..slot + usize::from(width)]).to_vec()),
        Kind::Date => Value::Date(date()),
        Kind::Time => Value::Time(time(slot)),
        Kind::DateTime => Value::DateTime(date(), time(slot + 4)),
        Kind::Duration => Value::Duration(int(slot, 8), int(slot + 8, 4) as i32, int(slot + 12, 4) as i32),
        Kind::Geography(_) => {
            Geography::from_wkb(pointed()?).and_then(Geography::checked).map_or(BAD_DATA, Value::Geography)
        }
    })
}
