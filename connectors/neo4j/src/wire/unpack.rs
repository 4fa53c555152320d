//! Reading PackStream in place. `None` means that the bytes are not what was expected.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::pack::tag;
use crate::values::Special;

/// The deepest value that is made JSON.
const MAX_DEPTH: usize = 100;

/// A value, or the header of one that has parts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Item<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Special(Special<'a>),
    List(usize),
    Map(usize),
    Structure(u8, usize),
}

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Unpack<'a>(pub &'a [u8]);

impl<'a> Unpack<'a> {
    #[inline]
    pub fn item(&mut self) -> Option<Item<'a>> {
        match self.plain_item()? {
            Item::Structure(tag, fields) => self.special(tag, fields),
            item => Some(item),
        }
    }

    pub fn int(&mut self) -> Option<i64> {
        if let Item::Int(value) = self.plain_item()? { Some(value) } else { None }
    }

    pub fn text(&mut self) -> Option<&'a str> {
        if let Item::Text(text) = self.plain_item()? { Some(text) } else { None }
    }

    pub fn list(&mut self) -> Option<usize> {
        if let Item::List(items) = self.plain_item()? { Some(items) } else { None }
    }

    pub fn map(&mut self) -> Option<usize> {
        if let Item::Map(entries) = self.plain_item()? { Some(entries) } else { None }
    }

    pub fn ints(&mut self) -> Option<Vec<i64>> {
        (0..self.list()?).map(|_| self.int()).collect()
    }

    /// The bytes of the next value, with all its parts.
    pub fn raw(&mut self) -> Option<&'a [u8]> {
        let (start, mut due) = (self.0, 1_usize);
        while due > 0 {
            due += match self.plain_item()? {
                Item::List(parts) | Item::Structure(_, parts) => parts,
                Item::Map(entries) => 2 * entries,
                _ => 0,
            };
            due -= 1;
        }
        Some(&start[..start.len() - self.0.len()])
    }

    /// The next value as JSON. What that has no type for is in its text form.
    pub fn json(&mut self) -> Option<Value> {
        self.nested_json(MAX_DEPTH)
    }

    fn nested_json(&mut self, depth: usize) -> Option<Value> {
        let depth = depth.checked_sub(1)?;
        let parts = |this: &mut Self, count| (0..count).map(|_| this.nested_json(depth)).collect::<Option<Vec<_>>>();
        Some(match self.item()? {
            Item::Null => Value::Null,
            Item::Bool(value) => value.into(),
            Item::Int(value) => value.into(),
            Item::Float(value) if value.is_finite() => value.into(),
            Item::Float(value) => value.to_string().replace("inf", "Infinity").into(),
            Item::Text(text) => text.into(),
            Item::Bytes(bytes) => BASE64_STANDARD.encode(bytes).into(),
            Item::Special(special) => special.to_string().into(),
            Item::List(items) => parts(self, items)?.into(),
            Item::Map(entries) => {
                let entries = (0..entries).map(|_| Some((self.text()?.to_owned(), self.nested_json(depth)?)));
                entries.collect::<Option<Map<_, _>>>()?.into()
            }
            Item::Structure(tag, fields) => match (tag, parts(self, fields)?.as_slice()) {
                (tag::NODE, [id, labels, properties, ..]) => {
                    json!({"id": id, "labels": labels, "properties": properties})
                }
                (tag::RELATIONSHIP, [id, from, to, label, properties, ..]) => {
                    json!({"id": id, "type": label, "from": from, "to": to, "properties": properties})
                }
                (tag::UNBOUND_RELATIONSHIP, [id, label, properties, ..]) => {
                    json!({"id": id, "type": label, "properties": properties})
                }
                (tag::PATH, [nodes, relationships, indices]) => {
                    json!({"nodes": nodes, "relationships": relationships, "indices": indices})
                }
                _ => return None,
            },
        })
    }

    fn special(&mut self, tag: u8, fields: usize) -> Option<Item<'a>> {
        Some(Item::Special(match (tag, fields) {
            (tag::DATE, 1) => Special::Date(self.int()?),
            (tag::LOCAL_TIME, 1) => Special::Time(self.int()?, None),
            (tag::TIME, 2) => Special::Time(self.int()?, Some(self.int()?)),
            (tag::LOCAL_DATETIME, 2) => Special::DateTime(self.int()?, self.int()?, None),
            (tag::DATETIME, 3) => Special::DateTime(self.int()?, self.int()?, Some(self.int()?)),
            (tag::DATETIME_IN_ZONE, 3) => match (self.int()?, self.int()?, self.text()?) {
                (seconds, nanos, "UTC" | "Z") => Special::DateTime(seconds, nanos, Some(0)),
                (seconds, nanos, zone) => Special::InZone(seconds, nanos, zone),
            },
            (tag::DURATION, 4) => Special::Duration([self.int()?, self.int()?, self.int()?, self.int()?]),
            (tag::POINT, 3) => Special::Point(self.int()?, self.float()?, self.float()?, None),
            (tag::POINT_3D, 4) => Special::Point(self.int()?, self.float()?, self.float()?, Some(self.float()?)),
            _ => return Some(Item::Structure(tag, fields)),
        }))
    }

    fn float(&mut self) -> Option<f64> {
        if let Item::Float(value) = self.plain_item()? { Some(value) } else { None }
    }

    #[inline]
    fn plain_item(&mut self) -> Option<Item<'a>> {
        let marker = self.take(1)?[0];
        let tiny = usize::from(marker & 0x0f);
        Some(match marker {
            ..0x80 | 0xf0.. => Item::Int((marker as i8).into()),
            0x80..0x90 => Item::Text(str::from_utf8(self.take(tiny)?).ok()?),
            0x90..0xa0 => Item::List(tiny),
            0xa0..0xb0 => Item::Map(tiny),
            0xb0..0xc0 => Item::Structure(self.take(1)?[0], tiny),
            0xc0 => Item::Null,
            0xc1 => Item::Float(f64::from_bits(self.unsigned(8)?)),
            0xc2 | 0xc3 => Item::Bool(marker == 0xc3),
            0xc8..=0xcb => {
                let width = 1 << (marker & 3);
                let unused = 64 - 8 * width;
                Item::Int((self.unsigned(width)? << unused) as i64 >> unused)
            }
            0xcc..=0xce => Item::Bytes(self.size(marker).and_then(|size| self.take(size))?),
            0xd0..=0xd2 => Item::Text(str::from_utf8(self.size(marker).and_then(|size| self.take(size))?).ok()?),
            0xd4..=0xd6 => Item::List(self.size(marker)?),
            0xd8..=0xda => Item::Map(self.size(marker)?),
            _ => return None,
        })
    }

    /// A number of bytes or parts, of which each takes at least one of the bytes that are left.
    fn size(&mut self, marker: u8) -> Option<usize> {
        Some(self.unsigned(1 << (marker & 3))? as usize).filter(|size| *size <= self.0.len())
    }

    fn unsigned(&mut self, width: usize) -> Option<u64> {
        Some(self.take(width)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    #[inline]
    fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }
}

#[cfg(test)]
mod tests {
    use super::super::packed;
    use super::*;

    #[test]
    fn values_of_every_width_read_back() {
        let numbers = (0..63).flat_map(|bits| [1_i64 << bits, (1 << bits) - 1, -(1 << bits), -(1 << bits) - 1]);
        let sizes = [0, 15, 16, 255, 256, 65_535, 65_536];
        let value = json!({
            "numbers": numbers.chain([i64::MIN, i64::MAX]).collect::<Value>(),
            "texts": sizes.map(|size| "x".repeat(size)),
            "lists": sizes.map(|size| vec![true; size]),
            "others": [null, false, -0.5],
        });
        let bytes = packed(&value);
        assert_eq!(Unpack(&bytes).json(), Some(value));
        assert_eq!(Unpack(&bytes).raw(), Some(&bytes[..]));
        assert_eq!(packed(&json!([-17, 128, "é"])), [0x93, 0xc8, 0xef, 0xc9, 0, 0x80, 0x82, 0xc3, 0xa9]);
    }

    #[test]
    fn damaged_bytes_are_refused() {
        let bytes = packed(&json!({"a": [1000, "text", 0.5]}));
        assert!((0..bytes.len()).all(|end| Unpack(&bytes[..end]).json().is_none()));
        assert_eq!(Unpack(&[0x91; 100_000]).json(), None);
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let noise: Vec<u8> = (0..24).map(|_| rng.u8(..)).collect();
            assert!(Unpack(&noise).json().is_none() || Unpack(&noise).raw().is_some());
        }
    }

    #[test]
    fn damaged_times_points_and_nodes_are_refused() {
        let long = b"\xcb\0\0\0\0\0\0\0\x07".as_slice();
        let structure = |tag: u8, longs: u8, last: &[u8]| {
            let fields = longs + u8::from(!last.is_empty());
            [&[0xb0 + fields, tag][..], &long.repeat(longs.into()), last].concat()
        };
        let samples = [
            structure(tag::DATE, 1, b""),
            structure(tag::TIME, 2, b""),
            structure(tag::DATETIME, 3, b""),
            structure(tag::DATETIME_IN_ZONE, 2, b"\x8aAsia/Tokyo"),
            structure(tag::DURATION, 4, b""),
            structure(tag::NODE, 2, &packed(&json!({"a": [1000, "text", 0.5]}))),
            [&[0xb3, tag::POINT][..], long, &packed(&json!(0.5)).repeat(2)].concat(),
        ];
        graphferry_damage::survives(&samples, 20_000, |bytes| {
            if let Some(Item::Special(special)) = Unpack(bytes).item() {
                special.ticks();
            }
            Unpack(bytes).raw().is_some() & Unpack(bytes).json().is_some()
        });
    }
}
