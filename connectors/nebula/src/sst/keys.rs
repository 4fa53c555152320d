//! The keys under which storaged keeps vertices and edges.
//!
//! They are sorted in a short form that has the same order: no partition, no padding, one byte for rank 0.

use serde::{Deserialize, Serialize};

use crate::schema::VidType;
use crate::values::{Key, Vid};

/// What a key stands for. This is its first byte, so the families of one partition are far apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Family {
    Tag = 1,
    Edge = 2,
    /// A vertex as such, which only some servers keep.
    Vertex = 7,
}

/// The keys of one family in one partition. No other keys lie between them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Section {
    pub family: Family,
    pub part: u32,
}

impl Section {
    /// Edges first, since the longest work should start first.
    pub fn all(partitions: u32) -> impl Iterator<Item = Self> {
        let families = [Family::Edge, Family::Tag, Family::Vertex].into_iter();
        families.flat_map(move |family| (1..=partitions).map(move |part| Self { family, part }))
    }

    /// Its place in [`all`](Self::all).
    #[inline]
    pub fn number(self, partitions: u32) -> usize {
        let family = match self.family {
            Family::Edge => 0,
            Family::Tag => 1,
            Family::Vertex => 2,
        };
        (family * partitions + self.part - 1) as usize
    }

    #[inline]
    pub fn prefix(self) -> [u8; 4] {
        (self.part << 8 | self.family as u32).to_le_bytes()
    }
}

const ZERO_RANK: u8 = 1;
const SIGN: u64 = 1 << 63;
/// Ends the key of an edge, where 0 would make it a lock.
const EDGE_END: u8 = 1;

/// Sets `out` to the short key of an element of the tag or edge type `id`.
#[inline]
pub fn shorten(family: Family, key: Key, id: i32, out: &mut Vec<u8>) {
    let vid = |vid, out: &mut Vec<u8>| match vid {
        Vid::Int(number) => out.extend_from_slice(&number.to_le_bytes()),
        Vid::Text(text) => {
            out.extend_from_slice(text);
            out.push(0);
        }
    };
    out.clear();
    vid(key.from, out);
    if family != Family::Vertex {
        out.extend_from_slice(&id.to_le_bytes());
    }
    if family == Family::Edge {
        out.push(ZERO_RANK.wrapping_add_signed(key.rank.signum() as i8));
        if key.rank != 0 {
            out.extend_from_slice(&(key.rank as u64 ^ SIGN).to_be_bytes());
        }
        vid(key.to, out);
    }
}

/// Sets `out` to the stored key that a short one stands for.
#[inline]
pub fn expand(section: Section, ids: VidType, mut short: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let vid = |short: &mut &[u8], out: &mut Vec<u8>| {
        match ids {
            VidType::Int => out.extend_from_slice(take::<8>(short)?),
            VidType::Text(width) => {
                let text = short.split_off(..=memchr::memchr(0, short)?)?;
                let end = out.len() + usize::from(width);
                out.extend_from_slice(text);
                out.resize(end, 0);
            }
        }
        Some(())
    };
    out.clear();
    out.extend_from_slice(&section.prefix());
    vid(&mut short, out)?;
    if section.family != Family::Vertex {
        out.extend_from_slice(take::<4>(&mut short)?);
    }
    if section.family == Family::Edge {
        let is_zero = *short.split_off_first()? == ZERO_RANK;
        out.extend_from_slice(&if is_zero { SIGN.to_be_bytes() } else { *take(&mut short)? });
        vid(&mut short, out)?;
        out.push(EDGE_END);
    }
    short.is_empty().then_some(())
}

/// The element and the tag or edge type of a stored key, if it is a key of this section.
#[inline]
pub fn parse<'a>(section: Section, ids: VidType, mut stored: &'a [u8]) -> Option<(Key<'a>, i32)> {
    let vid = |stored: &mut &'a [u8]| match ids {
        VidType::Int => Some(Vid::Int(i64::from_le_bytes(*take(stored)?))),
        VidType::Text(width) => {
            let padded = stored.split_off(..usize::from(width))?;
            Some(Vid::Text(&padded[..memchr::memchr(0, padded).unwrap_or(padded.len())]))
        }
    };
    stored = stored.strip_prefix(&section.prefix())?;
    let from = vid(&mut stored)?;
    let mut key = Key { from, to: from, rank: 0 };
    let id = if section.family == Family::Vertex { 0 } else { i32::from_le_bytes(*take(&mut stored)?) };
    if section.family == Family::Edge {
        key.rank = (u64::from_be_bytes(*take(&mut stored)?) ^ SIGN) as i64;
        key.to = vid(&mut stored)?;
        stored = stored.strip_prefix(&[EDGE_END])?;
    }
    stored.is_empty().then_some((key, id))
}

#[inline]
fn take<'a, const N: usize>(bytes: &mut &'a [u8]) -> Option<&'a [u8; N]> {
    let taken;
    (taken, *bytes) = bytes.split_first_chunk()?;
    Some(taken)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_keys_sort_as_stored_ones_and_read_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let texts = ["", "a", "a\u{1}", "ab", "abc", "b", "é"].map(|text| Vid::Text(text.as_bytes()));
        let numbers = [i64::MIN, -1, 0, 1, 255, 256, i64::MAX];
        for (ids, vids) in [(VidType::Text(3), texts), (VidType::Int, numbers.map(Vid::Int))] {
            let section = Section { family: Family::Edge, part: 300 };
            let mut pairs = vec![(Vec::new(), Vec::new()); 2000];
            for (short, stored) in &mut pairs {
                let [from, to, rank] = [(); 3].map(|()| random.usize(..7));
                let (key, id) = (Key { from: vids[from], to: vids[to], rank: numbers[rank] }, random.i32(-2..3) * 128);
                shorten(section.family, key, id, short);
                expand(section, ids, short, stored).unwrap();
                assert_eq!(parse(section, ids, stored), Some((key, id)));
                assert_eq!(parse(Section { part: 44, ..section }, ids, stored), None);
            }
            pairs.sort();
            pairs.dedup();
            assert!(pairs.is_sorted_by(|a, b| a.0 < b.0 && a.1 < b.1));
        }
    }
}
