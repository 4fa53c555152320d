//! A stretch of the input, held in memory so that it can be written in the target's best order.

use std::collections::BTreeMap;

use arrow::array::{Array, BinaryArray};
use graphferry_connector::Cursor;
use xxhash_rust::xxh3::Xxh3;

use crate::read::Position;
use crate::rows::{Piece, SetAside, bytes_of};
use crate::sort::{self, RowRef};

/// Rows in the form that their load takes.
pub struct Ready {
    /// The index of their load.
    pub load: usize,
    /// The rows.
    pub piece: Piece,
    /// What to sort them by.
    pub keys: Option<BinaryArray>,
}

/// The rows between two positions of the input.
#[derive(Default)]
pub struct Window {
    /// The rows for the target.
    pub parts: Vec<Part>,
    /// The other rows.
    pub aside: SetAside,
    /// How many rows were read for it.
    pub rows_read: u64,
    /// The memory that it holds.
    pub bytes: usize,
    /// Where it ends.
    pub position: Position,
    /// The last cursor of each split that it has rows of.
    pub cursors: BTreeMap<usize, Cursor>,
    /// Identifies its rows and their order.
    pub fingerprint: u64,
}

/// Rows of one load that have the same columns.
#[derive(Default)]
pub struct Part {
    /// The index of their load.
    pub load: usize,
    /// Parts are written round by round. Stubs have the first to themselves, and no other has a load twice.
    pub round: usize,
    /// The rows, in input order.
    pub pieces: Vec<Piece>,
    /// The bytes of their values.
    pub bytes: usize,
    /// The number in the window of its first row. Stubs have none, since they are not counted.
    pub first_row: Option<usize>,
    /// The rows in the order of writing, for a direct sink.
    pub order: Vec<RowRef>,
    /// For each row in that order, whether it is the same element as the one before.
    pub repeats: Vec<bool>,
    keys: Vec<BinaryArray>,
}

impl Window {
    /// Adds what one event of the source gave: `rows` rows that took `bytes` as read.
    pub fn add(&mut self, ready: Vec<Ready>, aside: SetAside, rows: u64, bytes: usize) {
        self.rows_read += rows;
        self.bytes +=
            bytes + aside.rejects.iter().map(|reject| size_of_val(reject) + reject.reason.len()).sum::<usize>();
        self.aside.append(aside);
        for Ready { load, piece, keys } in ready {
            let sorting =
                keys.as_ref().map_or(0, |keys| keys.get_array_memory_size() + keys.len() * size_of::<RowRef>());
            self.bytes += piece.own_bytes() + sorting;
            let last = self.parts.iter().rposition(|part| part.load == load && (part.round == 0) == piece.stubs);
            let index = last
                .filter(|&last| self.parts[last].pieces[0].rows.schema_ref() == piece.rows.schema_ref())
                .unwrap_or_else(|| {
                    let round = if piece.stubs { 0 } else { last.map_or(1, |last| self.parts[last].round + 1) };
                    self.parts.push(Part { load, round, ..Part::default() });
                    self.parts.len() - 1
                });
            let part = &mut self.parts[index];
            part.bytes += bytes_of(&piece.rows);
            part.keys.extend(keys);
            part.pieces.push(piece);
        }
    }

    /// The finished window, with its rows in the order of writing if that is not the input's.
    pub fn sealed(mut self, sorted: bool) -> Self {
        self.parts.sort_by_key(|part| part.round);
        let mut fingerprint = Xxh3::new();
        let mut rows = 0;
        for part in &mut self.parts {
            if sorted {
                part.sort();
            }
            if part.round > 0 {
                part.first_row = Some(rows);
                rows += part.len();
                fingerprint.update(&[part.load, part.len()].map(|number| (number as u64).to_le_bytes()).concat());
                part.pieces.iter().for_each(|piece| fingerprint.update(&piece.raw.sequence.to_le_bytes()));
                for order in part.order.chunks(4096) {
                    let bytes: Vec<[u8; 8]> = order
                        .iter()
                        .map(|&(piece, row)| (u64::from(piece) << 32 | u64::from(row)).to_le_bytes())
                        .collect();
                    fingerprint.update(bytes.as_flattened());
                }
            }
        }
        self.fingerprint = fingerprint.digest();
        self
    }

    /// How many counted rows it has for the target.
    pub fn rows(&self) -> usize {
        self.parts.iter().filter(|part| part.round > 0).map(Part::len).sum()
    }
}

impl Part {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.pieces.iter().map(Piece::len).sum()
    }

    fn sort(&mut self) {
        let keys = std::mem::take(&mut self.keys);
        if keys.is_empty() {
            let pieces = self.pieces.iter().zip(0..);
            self.order =
                pieces.flat_map(|(piece, index)| (0..piece.len() as u32).map(move |row| (index, row))).collect();
            self.repeats = vec![false; self.order.len()];
            return;
        }
        (self.order, self.repeats) = sort::order_with_repeats(&keys.iter().collect::<Vec<_>>());
    }
}
