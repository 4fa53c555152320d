//! Short keys that sort as storaged keeps the elements.

use arrow::array::BinaryArray;
use arrow::buffer::OffsetBuffer;
use graphferry_connector::Order;
use graphferry_model::Role;

use super::{Elements, Vid};

impl Elements<'_> {
    /// For all rows, bytes that sort by partition and then as storaged keeps them; `second` for the reversed edges.
    pub fn order(&self, apart: bool) -> Order {
        let edges = self.label.role == Role::Edges;
        Order { keys: self.sort_keys(false), second: edges.then(|| self.sort_keys(true)), apart: apart && edges }
    }

    fn sort_keys(&self, reversed: bool) -> BinaryArray {
        let (partitions, edges) = (self.space.partitions, self.label.role == Role::Edges);
        let mut bytes = Vec::with_capacity(self.len * if edges { 18 } else { 9 });
        let mut offsets = Vec::with_capacity(self.len + 1);
        let mut nameless = self.nameless.iter().peekable();
        offsets.push(0);
        for row in 0..self.len {
            let key = if reversed { self.key(row).reversed() } else { self.key(row) };
            // No element is in partition 0, so a bad id is never taken for a good one.
            let partition = if nameless.next_if_eq(&&row).is_some() { 0 } else { key.from.partition(partitions) };
            match u8::try_from(partitions) {
                Ok(_) => bytes.push(partition as u8),
                Err(_) => bytes.extend_from_slice(&partition.to_be_bytes()),
            }
            push_id(key.from, &mut bytes);
            if edges {
                push_rank(key.rank, &mut bytes);
                push_id(key.to, &mut bytes);
            }
            offsets.push(i32::try_from(bytes.len()).expect("a batch is far smaller than 2 GiB"));
        }
        // A window is full by the memory that it holds.
        bytes.shrink_to_fit();
        BinaryArray::new(OffsetBuffer::new(offsets.into()), bytes.into(), None)
    }
}

/// An id has no NUL, so one NUL sorts as all of its padding would.
#[inline]
fn push_id(id: Vid, out: &mut Vec<u8>) {
    match id {
        Vid::Int(id) => out.extend_from_slice(&id.to_le_bytes()),
        Vid::Text(id) => {
            out.extend_from_slice(id);
            out.push(0);
        }
    }
}

/// A byte for the sign and the length, then only the bytes that matter: none for 0 and -1.
#[inline]
fn push_rank(rank: i64, out: &mut Vec<u8>) {
    let magnitude = if rank < 0 { !rank } else { rank };
    let length = 8 - magnitude.leading_zeros() as u8 / 8;
    out.push(if rank < 0 { 0x7f - length } else { 0x80 + length });
    if length > 0 {
        out.extend_from_slice(&rank.to_be_bytes()[8 - usize::from(length)..]);
    }
}
