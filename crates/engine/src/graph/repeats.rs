//! Finds the rows that are the same element, by sorting a small record of each.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use graphferry_model::Result;
use indexmap::IndexSet;
use parking_lot::Mutex;

use super::row_key;
use crate::env::Env;
use crate::hash::Hash;
use crate::rows::{Name, Piece};
use graphferry_sort::Sorter;

// A record sorts by element, then by values, then by its place in the input.
const ELEMENT: std::ops::Range<usize> = 0..16;
const LABEL: std::ops::Range<usize> = 12..16;
const VALUES: std::ops::Range<usize> = 16..24;
const SEQUENCE: std::ops::Range<usize> = 24..32;
const FLOW: std::ops::Range<usize> = 32..35;
const DELETES: usize = 35;
const RECORD_BYTES: usize = 36;

/// The records of a pass.
pub struct Records {
    sorter: Sorter,
    labels: Mutex<IndexSet<Name>>,
}

/// One row, among those of its element.
pub struct Occurrence<'a> {
    /// Its label.
    pub name: &'a Name,
    /// Its flow.
    pub flow: usize,
    /// The key of its place in the input.
    pub row: Hash,
    /// It is a delete.
    pub deletes: bool,
    /// The target holds the element.
    pub stored: bool,
    /// How many rows of the element were met before it, a stored one included.
    pub earlier: u64,
    /// How many of those have its values.
    pub identical: u32,
}

impl Records {
    /// No records yet.
    pub fn new(env: &Env, budget: usize) -> Self {
        Self { sorter: Sorter::new(budget, &env.dir), labels: Mutex::default() }
    }

    /// Adds rows of the input, given the hash of each one's element and, if they matter, of its values.
    pub fn add(&self, piece: &Piece, elements: &[Hash], values: Option<&[u64]>, deletes: &[bool]) -> Result<()> {
        self.push(&piece.name, elements, |row, record| {
            record[VALUES].copy_from_slice(&values.map_or(0, |values| values[row]).to_be_bytes());
            record[SEQUENCE].copy_from_slice(&(piece.sequence(row) + 1).to_be_bytes());
            record[FLOW].copy_from_slice(&(piece.flow as u32).to_be_bytes()[1..]);
            record[DELETES] = deletes[row].into();
        })
    }

    /// Adds elements that the target holds. Their sequence number is zero, so they come first.
    pub fn add_stored(&self, name: &Name, elements: &[Hash]) -> Result<()> {
        self.push(name, elements, |_, _| {})
    }

    fn push(&self, name: &Name, elements: &[Hash], fill: impl Fn(usize, &mut [u8])) -> Result<()> {
        let (label, _) = self.labels.lock().insert_full(name.clone());
        let mut bytes = vec![0; elements.len() * RECORD_BYTES];
        for (row, (record, element)) in bytes.chunks_exact_mut(RECORD_BYTES).zip(elements).enumerate() {
            record[ELEMENT].copy_from_slice(&element.to_be_bytes());
            record[LABEL].copy_from_slice(&(label as u32).to_be_bytes());
            fill(row, record);
        }
        let offsets = OffsetBuffer::from_repeated_length(RECORD_BYTES, elements.len());
        let records: ArrayRef = Arc::new(BinaryArray::new(offsets, bytes.into(), None));
        self.sorter.push(RecordBatch::try_from_iter([("record", records)])?)
    }

    /// Visits the rows of the input: all of them, or only those whose element came before.
    pub fn visit(self, env: &Env, all: bool, mut visit: impl FnMut(Occurrence) -> Result<()>) -> Result<()> {
        let labels = self.labels.into_inner();
        let mut last = [u8::MAX; RECORD_BYTES];
        let (mut stored, mut earlier, mut identical) = (false, 0, 0);
        for batch in self.sorter.finish()? {
            env.check_stop()?;
            for record in batch?.column(0).as_binary::<i32>().iter().flatten() {
                let number = |range: std::ops::Range<usize>| {
                    record[range].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
                };
                let sequence = number(SEQUENCE).checked_sub(1);
                if record[ELEMENT] == last[ELEMENT] {
                    earlier += 1;
                    identical = if record[VALUES] == last[VALUES] { identical + 1 } else { 0 };
                } else {
                    (stored, earlier, identical) = (sequence.is_none(), 0, 0);
                }
                last.copy_from_slice(record);
                if let Some(sequence) = sequence.filter(|_| all || earlier > 0) {
                    let (name, flow) = (&labels[number(LABEL) as usize], number(FLOW) as usize);
                    let deletes = record[DELETES] != 0;
                    visit(Occurrence {
                        name,
                        flow,
                        row: row_key(flow, sequence),
                        deletes,
                        stored,
                        earlier,
                        identical,
                    })?;
                }
            }
        }
        Ok(())
    }
}
