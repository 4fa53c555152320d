//! Vertex ids, their partitions, and ranks.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::Int64Type;
use graphferry_model::{RowError, Type, cast, parse};
use xxhash_rust::xxh3::xxh3_64;

use super::cells::{as_bytes, refuse_nulls, refuse_unless_fixed};
use super::{literal, shown};
use crate::schema::VidType;

/// A vertex id as the space stores it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Vid<'a> {
    Int(i64),
    Text(&'a [u8]),
}

impl Vid<'_> {
    /// Its partition, from 1.
    #[inline]
    pub fn partition(self, partitions: u32) -> u32 {
        let number = match self {
            Self::Int(id) => id,
            // The server takes any eight bytes for a number.
            Self::Text(id) => id.try_into().map_or_else(|_| hash(id), i64::from_le_bytes),
        };
        (number.cast_unsigned() % u64::from(partitions)) as u32 + 1
    }

    /// Appends it as nGQL.
    #[inline]
    pub fn literal(self, out: &mut Vec<u8>) {
        match self {
            Self::Int(id) => literal::integer(id, out),
            Self::Text(id) => literal::string(id, out),
        }
    }
}

/// Which element a row is. A vertex has its id at both ends, and rank 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub from: Vid<'a>,
    pub to: Vid<'a>,
    pub rank: i64,
}

impl Key<'_> {
    /// The same edge, as its target vertex keeps it.
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, rank: self.rank }
    }
}

/// A column of vertex ids.
#[derive(Clone)]
pub enum Ids {
    Int(ScalarBuffer<i64>),
    Text(BinaryArray),
}

impl Ids {
    pub fn new(array: &ArrayRef, ty: &Type, vid: VidType, hashed: bool, errors: &mut Vec<RowError>) -> Self {
        refuse_nulls(array, "an id cannot be null", errors);
        match vid {
            VidType::Text(width) => {
                let ids = as_bytes(array, ty);
                refuse_unless_fixed(&ids, width, "the space's ids hold", errors);
                Self::Text(ids)
            }
            VidType::Int if hashed => Self::Int(each(&as_bytes(array, ty), |_, id| hash(id))),
            VidType::Int if ty.is_integer() => Self::Int(longs(array, ty)),
            VidType::Int => Self::Int(each(&as_bytes(array, ty), |row, id| {
                plain_integer(id).unwrap_or_else(|| {
                    let reason = format!("the space's ids are INT64, and {} is not one in plain digits", shown(id));
                    errors.push(RowError::new(row, reason));
                    // This keeps the rejected rows apart when they are sorted.
                    hash(id)
                })
            })),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Vid<'_> {
        match self {
            Self::Int(ids) => Vid::Int(ids[row]),
            Self::Text(ids) => Vid::Text(ids.value(row)),
        }
    }
}

/// The ranks that a `~key` or `~id` gives. They are stored, so the hash can never change.
pub fn ranks(array: &ArrayRef, ty: &Type, errors: &mut Vec<RowError>) -> ScalarBuffer<i64> {
    refuse_nulls(array, "an edge's key cannot be null", errors);
    let ranks = if ty.is_integer() {
        longs(array, ty)
    } else {
        each(&as_bytes(array, ty), |_, key| xxh3_64(key).cast_signed())
    };
    if ranks.contains(&i64::MIN) {
        let rows = (0..ranks.len()).filter(|row| ranks[*row] == i64::MIN);
        errors.extend(rows.map(|row| RowError::new(row, format!("nGQL cannot write the rank `{}`", i64::MIN))));
    }
    ranks
}

/// The server's `hash()` of a string, which is MurmurHash64A.
pub fn hash(bytes: &[u8]) -> i64 {
    murmur2::murmur64a(bytes, 0xc70f_6907).cast_signed()
}

/// The number that is spelled just so: `007` and `+7` are other ids than 7.
fn plain_integer(text: &[u8]) -> Option<i64> {
    matches!(text, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]).then(|| parse::integer(text))?
}

fn longs(array: &ArrayRef, ty: &Type) -> ScalarBuffer<i64> {
    cast::exact(array, ty, &Type::Int64).array.as_primitive::<Int64Type>().values().clone()
}

fn each(texts: &BinaryArray, mut number: impl FnMut(usize, &[u8]) -> i64) -> ScalarBuffer<i64> {
    (0..texts.len()).map(|row| number(row, texts.value(row))).collect()
}
