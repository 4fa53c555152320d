//! The properties of an element as storaged keeps them: the version of its schema, a bit for each
//! property that can be null, a slot for each property, the strings, and the time of writing.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::schema::{Kind, Property};
use crate::wire::{Date, Geography, Time, Value};

/// The bytes of the time of writing. It is the same for all rows, so it is added only after they are sorted.
const TIME_BYTES: usize = 8;

/// Where a label's properties are in a row.
pub struct Layout {
    /// A row in which nothing is set yet.
    blank: Vec<u8>,
    header_bytes: usize,
    slots: Vec<Slot>,
    /// The properties whose slot holds an offset and a length.
    strings: Vec<usize>,
}

struct Slot {
    kind: Kind,
    bytes: Range<usize>,
    /// The byte and the mask that mark a null. The mask is zero if it cannot be one.
    null: (usize, u8),
}

fn slot_bytes(kind: Kind) -> usize {
    match kind {
        Kind::Bool | Kind::Int8 => 1,
        Kind::Int16 => 2,
        Kind::Int32 | Kind::Float | Kind::Date => 4,
        Kind::Time => 7,
        Kind::Int64 | Kind::Double | Kind::Timestamp | Kind::String | Kind::Geography(_) => 8,
        Kind::DateTime => 11,
        Kind::Duration => 16,
        Kind::FixedString(width) => width.into(),
    }
}

impl Layout {
    pub fn new(properties: &[Property], version: i64) -> Self {
        // Past one byte, the server takes a further one already for the last number that fits.
        let version_bytes = match version {
            0 => 0,
            1..=0xff => 1,
            _ => (version + 1).ilog2() as usize / 8 + 1,
        };
        let mut blank = vec![0x08 | version_bytes as u8];
        blank.extend_from_slice(&version.to_le_bytes()[..version_bytes]);
        let header_bytes = blank.len();
        let mut end = header_bytes + properties.iter().filter(|property| property.nullable).count().div_ceil(8);
        let (mut slots, mut strings, mut bit) = (Vec::new(), Vec::new(), 0);
        for &Property { kind, nullable, .. } in properties {
            strings.extend(matches!(kind, Kind::String | Kind::Geography(_)).then_some(slots.len()));
            let null = if nullable { (header_bytes + bit / 8, 0x80 >> (bit % 8)) } else { (0, 0) };
            slots.push(Slot { kind, bytes: end..end + slot_bytes(kind), null });
            (end, bit) = (end + slot_bytes(kind), bit + usize::from(nullable));
        }
        blank.resize(end, 0);
        Self { blank, header_bytes, slots, strings }
    }

    /// Starts a row, of which each property must then be [`set`](Self::set) once.
    #[inline]
    pub fn start(&self, row: &mut Vec<u8>) {
        row.clone_from(&self.blank);
    }

    /// `None` if the property cannot hold a value of this type.
    #[inline]
    pub fn set(&self, property: usize, value: &Value, row: &mut Vec<u8>) -> Option<()> {
        let Slot { kind, bytes, null } = &self.slots[property];
        let slot = &mut row[bytes.start..];
        match (value, kind) {
            (Value::Null, _) if null.1 != 0 => row[null.0] |= null.1,
            (&Value::Bool(truth), Kind::Bool) => put(slot, [truth.into()]),
            (&Value::Int(number), Kind::Int8) => put(slot, i8::try_from(number).ok()?.to_le_bytes()),
            (&Value::Int(number), Kind::Int16) => put(slot, i16::try_from(number).ok()?.to_le_bytes()),
            (&Value::Int(number), Kind::Int32) => put(slot, i32::try_from(number).ok()?.to_le_bytes()),
            (Value::Int(number), Kind::Int64 | Kind::Timestamp) => put(slot, number.to_le_bytes()),
            (&Value::Float(number), Kind::Float) => put(slot, (number as f32).to_le_bytes()),
            (Value::Float(number), Kind::Double) => put(slot, number.to_le_bytes()),
            (Value::Bytes(text), Kind::FixedString(_)) => {
                slot[..bytes.len()].get_mut(..text.len())?.copy_from_slice(text)
            }
            (Value::Bytes(text), Kind::String) => append(bytes.start, row, |row| row.extend_from_slice(text))?,
            (Value::Geography(shape), Kind::Geography(_)) => append(bytes.start, row, |row| write_wkb(shape, row))?,
            (Value::Date(date), Kind::Date) => put_date(slot, date),
            (Value::Time(time), Kind::Time) => put_time(slot, time),
            (Value::DateTime(date, time), Kind::DateTime) => {
                put_date(slot, date);
                put_time(&mut slot[4..], time);
            }
            (Value::Duration(duration), Kind::Duration) => {
                put(slot, duration.seconds.to_le_bytes());
                put(&mut slot[8..], duration.micros.to_le_bytes());
                put(&mut slot[12..], duration.months.to_le_bytes());
            }
            _ => return None,
        }
        Some(())
    }

    /// A stored row without its time, if storaged can read it: a string that lies outside its row would end storaged.
    #[inline]
    pub fn check<'a>(&self, stored: &'a [u8]) -> Option<&'a [u8]> {
        let row = stored.get(..stored.len().checked_sub(TIME_BYTES)?).filter(|row| row.len() >= self.blank.len())?;
        let mut end = self.blank.len();
        for &property in self.strings.iter().filter(|&&property| !self.is_null(property, row)) {
            end += self.string(property, row)?.len();
        }
        (end == row.len() && row.iter().zip(&self.blank[..self.header_bytes]).all(|(a, b)| a == b)).then_some(row)
    }

    /// The value of an `int64` or `timestamp` property.
    pub fn number(&self, property: usize, row: &[u8]) -> Option<i64> {
        let bytes = row[self.slots[property].bytes.clone()].try_into().ok()?;
        (!self.is_null(property, row)).then(|| i64::from_le_bytes(bytes))
    }

    /// A hash of the values, whatever the order of the strings.
    pub fn digest(&self, row: &[u8]) -> u64 {
        self.slots.iter().enumerate().fold(0, |digest, (property, slot)| {
            let bytes =
                if self.strings.contains(&property) { self.string(property, row) } else { row.get(slot.bytes.clone()) };
            xxh3_64_with_seed(bytes.unwrap_or_default(), digest ^ u64::from(self.is_null(property, row)))
        })
    }

    #[inline]
    fn is_null(&self, property: usize, row: &[u8]) -> bool {
        let (byte, mask) = self.slots[property].null;
        row[byte] & mask != 0
    }

    #[inline]
    fn string<'a>(&self, property: usize, row: &'a [u8]) -> Option<&'a [u8]> {
        let slot = u64::from_le_bytes(*row[self.slots[property].bytes.start..].first_chunk()?);
        let (start, length) = (slot as u32 as usize, (slot >> 32) as usize);
        row.get(start..start + length).filter(|_| start >= self.blank.len())
    }
}

#[inline]
fn put<const N: usize>(slot: &mut [u8], bytes: [u8; N]) {
    slot[..N].copy_from_slice(&bytes);
}

#[inline]
fn put_date(slot: &mut [u8], date: &Date) {
    let [low, high] = date.year.to_le_bytes();
    put(slot, [low, high, date.month, date.day]);
}

#[inline]
fn put_time(slot: &mut [u8], time: &Time) {
    let [a, b, c, d] = time.micros.to_le_bytes();
    put(slot, [time.hour, time.minute, time.second, a, b, c, d]);
}

/// Appends a string, and notes its offset and length in the slot at `slot`.
#[inline]
fn append(slot: usize, row: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Option<()> {
    let start = row.len() as u64;
    write(row);
    let end = i32::try_from(row.len()).ok()? as u64;
    put(&mut row[slot..], (start | (end - start) << 32).to_le_bytes());
    Some(())
}

/// Well-known binary, little-endian.
fn write_wkb(shape: &Geography, out: &mut Vec<u8>) {
    let count = |count: usize, out: &mut Vec<u8>| out.extend_from_slice(&(count as u32).to_le_bytes());
    let numbers = |numbers: &[f64], out: &mut Vec<u8>| out.extend(numbers.iter().flat_map(|x| x.to_le_bytes()));
    let line = |points: &[[f64; 2]], out: &mut Vec<u8>| {
        count(points.len(), out);
        numbers(points.as_flattened(), out);
    };
    out.push(1);
    match shape {
        Geography::Point(point) => {
            count(1, out);
            numbers(point, out);
        }
        Geography::Line(points) => {
            count(2, out);
            line(points, out);
        }
        Geography::Polygon(rings) => {
            count(3, out);
            count(rings.len(), out);
            rings.iter().for_each(|ring| line(ring, out));
        }
    }
}
