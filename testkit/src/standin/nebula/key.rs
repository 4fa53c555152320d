//! The bytes of stored keys, and the partition of an id.

use super::catalog::{Index, Kind, Of, Space};
use super::fault::Code;
use super::row::before_nul;
use super::time::{Date, Time};
use super::value::{Props, Value, named};

/// MurmurHash64A, with the server's seed.
pub fn hash(bytes: &[u8]) -> u64 {
    const M: u64 = 0xc6a4_a793_5bd1_e995;
    let mix = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks::<8>();
    let mut hash = 0xc70f_6907 ^ (bytes.len() as u64).wrapping_mul(M);
    for word in words {
        hash = (hash ^ mix(u64::from_le_bytes(*word).wrapping_mul(M)).wrapping_mul(M)).wrapping_mul(M);
    }
    if !tail.is_empty() {
        hash = (hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))).wrapping_mul(M);
    }
    mix(mix(hash).wrapping_mul(M))
}

/// What every key of tags or of edges in a partition starts with.
pub fn prefix(of: Of, part: u32) -> Vec<u8> {
    (part << 8 | of.pick(1, 2)).to_le_bytes().to_vec()
}

/// What every entry of an index in a partition starts with.
pub fn index_prefix(index: &Index, part: u32) -> Vec<u8> {
    [(part << 8 | 3).to_le_bytes(), index.id.to_le_bytes()].concat()
}

fn sortable(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

/// One tag of a vertex, or one half of an edge. An integer id is its 8 bytes.
#[derive(Debug, Clone)]
pub struct Key {
    pub part: u32,
    pub from: Vec<u8>,
    /// Negative for the half that the target keeps.
    pub label: i32,
    /// The rank and the other end.
    pub edge: Option<(i64, Vec<u8>)>,
}

impl Space {
    pub fn part(&self, id: &[u8]) -> u32 {
        let number = id.try_into().map_or_else(|_| hash(before_nul(id)), u64::from_le_bytes);
        (number % u64::from(self.partitions)) as u32 + 1
    }

    /// The bytes of an id, if it has the space's type.
    pub fn id_bytes(&self, id: &Value) -> Option<Vec<u8>> {
        match (self.vid, id) {
            (Kind::Int64, Value::Int(id)) => Some(id.to_le_bytes().to_vec()),
            (Kind::Fixed(_), Value::Text(id)) => Some(id.clone()),
            _ => None,
        }
    }

    pub fn unpadded<'a>(&self, id: &'a [u8]) -> &'a [u8] {
        if self.vid == Kind::Int64 { id } else { before_nul(id) }
    }

    pub fn id_value(&self, id: &[u8]) -> Value {
        match (self.vid, id.try_into()) {
            (Kind::Int64, Ok(bytes)) => Value::Int(i64::from_le_bytes(bytes)),
            _ => Value::Text(before_nul(id).to_vec()),
        }
    }

    pub fn tag_key(&self, id: &[u8], label: i32) -> Key {
        Key { part: self.part(id), from: id.to_vec(), label, edge: None }
    }

    /// Both halves of an edge, the forward one first.
    pub fn edge_keys(&self, from: &[u8], label: i32, rank: i64, to: &[u8]) -> [Key; 2] {
        let half = |from, label, to: &[u8]| Key { edge: Some((rank, to.to_vec())), ..self.tag_key(from, label) };
        [half(from, label, to), half(to, -label, from)]
    }

    pub fn push_id(&self, id: &[u8], out: &mut Vec<u8>) -> Result<(), Code> {
        let padding = self.vid.width().checked_sub(id.len()).ok_or(Code::InvalidVid)?;
        out.extend_from_slice(id);
        out.resize(out.len() + padding, 0);
        Ok(())
    }
}

impl Key {
    pub fn of(&self) -> Of {
        if self.edge.is_some() { Of::Edge } else { Of::Tag }
    }

    pub fn encode(&self, space: &Space) -> Result<Vec<u8>, Code> {
        let mut out = prefix(self.of(), self.part);
        space.push_id(&self.from, &mut out)?;
        out.extend_from_slice(&self.label.to_le_bytes());
        if let Some((rank, to)) = &self.edge {
            out.extend_from_slice(&sortable(*rank));
            space.push_id(to, &mut out)?;
            out.push(1);
        }
        Ok(out)
    }

    /// Reads the key of a tag or an edge. Its ids stay padded.
    pub fn decode(space: &Space, bytes: &[u8]) -> Option<Self> {
        let (head, rest) = bytes.split_first_chunk()?;
        let (from, rest) = rest.split_at_checked(space.vid.width())?;
        let (label, rest) = rest.split_first_chunk()?;
        let edge = match (head[0], rest.split_first_chunk()) {
            (1, _) if rest.is_empty() => None,
            (2, Some((rank, [to @ .., 1]))) if to.len() == from.len() => {
                Some((i64::from_be_bytes(*rank) ^ i64::MIN, to.to_vec()))
            }
            _ => return None,
        };
        Some(Self {
            part: u32::from_le_bytes(*head) >> 8,
            from: from.to_vec(),
            label: i32::from_le_bytes(*label),
            edge,
        })
    }

    /// Its entry in an index.
    pub fn index_key(&self, space: &Space, index: &Index, props: &Props) -> Result<Vec<u8>, Code> {
        let (mut out, mut nulls) = (index_prefix(index, self.part), 0_u16);
        for (at, field) in index.fields.iter().enumerate() {
            let value = named(props, &field.name).unwrap_or(&Value::Empty);
            nulls |= if let Value::Null(_) = value { 0x8000 >> at } else { 0 };
            out.extend(index_field(field.kind, value));
        }
        if index.fields.iter().any(|field| field.nullable) {
            out.extend(nulls.to_le_bytes());
        }
        space.push_id(&self.from, &mut out)?;
        if let Some((rank, to)) = &self.edge {
            out.extend(sortable(*rank));
            space.push_id(to, &mut out)?;
        }
        Ok(out)
    }

    /// The element that an index entry ends with.
    pub fn indexed(space: &Space, of: Of, label: i32, part: u32, entry: &[u8]) -> Option<Self> {
        let width = space.vid.width();
        let (from, rest) = entry.get(entry.len().checked_sub(of.pick(width, 2 * width + 8))?..)?.split_at(width);
        let edge = rest.split_first_chunk().map(|(rank, to)| (i64::from_be_bytes(*rank) ^ i64::MIN, to.to_vec()));
        Some(Self { part, from: from.to_vec(), label, edge })
    }
}

/// A value as bytes that sort. A shape has no S2 cell here, so it is laid down as a null is.
pub fn index_field(kind: Kind, value: &Value) -> Vec<u8> {
    let date = |date: &Date| [&date.year.to_be_bytes()[..], &[date.month, date.day]].concat();
    let time = |time: &Time| [&[time.hour, time.minute, time.second][..], &time.micros.to_be_bytes()].concat();
    match value {
        Value::Bool(value) => vec![u8::from(*value)],
        Value::Int(value) => sortable(*value).to_vec(),
        Value::Float(value) if *value >= 0.0 => (value.to_bits() | 1 << 63).to_be_bytes().to_vec(),
        Value::Float(value) if *value < 0.0 => (!value.to_bits()).to_be_bytes().to_vec(),
        Value::Text(bytes) => bytes.iter().copied().chain(std::iter::repeat(0)).take(kind.width()).collect(),
        Value::Date(value) => date(value),
        Value::Time(value) => time(value),
        Value::DateTime(day, clock) => [date(day), time(clock)].concat(),
        _ if matches!(kind, Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Float) => vec![0xff; 8],
        _ => vec![0xff; kind.width()],
    }
}
