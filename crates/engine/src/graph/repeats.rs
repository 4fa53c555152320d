//! Finds the rows that are the same element, by sorting a small record of each.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::compute::filter;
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
    /// The first records, and the bytes of room for more. If that is all of them, most need no sorting.
    held: Mutex<Option<(Vec<BinaryArray>, usize)>>,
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
        let held = Mutex::new(Some((Vec::new(), budget / 2)));
        Self { sorter: Sorter::new(budget, &env.dir), labels: Mutex::default(), held }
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
        let records = BinaryArray::new(offsets, bytes.into(), None);
        let size = records.get_array_memory_size();
        let mut held = self.held.lock();
        if let Some((held, room)) = held.as_mut().filter(|(_, room)| *room >= size) {
            *room -= size;
            held.push(records);
            return Ok(());
        }
        let earlier = held.take().unwrap_or_default().0;
        drop(held);
        earlier.into_iter().chain([records]).try_for_each(|records| self.sort(Arc::new(records)))
    }

    fn sort(&self, records: ArrayRef) -> Result<()> {
        self.sorter.push(RecordBatch::try_from_iter([("record", records)])?)
    }

    /// Visits the rows of the input: all of them, or only those whose element came before.
    pub fn visit(self, env: &Env, all: bool, mut visit: impl FnMut(Occurrence) -> Result<()>) -> Result<()> {
        let held = self.held.lock().take().unwrap_or_default().0;
        let sieve = (!all).then(|| Sieve::of(&held));
        for records in held {
            let kept = sieve
                .as_ref()
                .map(|sieve| filter(&records, &BooleanArray::from_unary(&records, |record| sieve.may_repeat(record))));
            self.sort(kept.transpose()?.unwrap_or_else(|| Arc::new(records)))?;
        }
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

/// Two bits for each range of elements: it has a record, and it has more than one.
struct Sieve(Vec<u8>);

impl Sieve {
    fn of(all: &[BinaryArray]) -> Self {
        // Eight ranges for each record let one in eight through needlessly.
        let mut sieve = Self(vec![0; 2 * all.iter().map(Array::len).sum::<usize>()]);
        for record in all.iter().flatten().flatten() {
            let (byte, once) = sieve.place(record);
            sieve.0[byte] |= once | (sieve.0[byte] & once) << 1;
        }
        sieve
    }

    fn may_repeat(&self, record: &[u8]) -> bool {
        let (byte, once) = self.place(record);
        self.0[byte] & once << 1 != 0
    }

    fn place(&self, record: &[u8]) -> (usize, u8) {
        let hash = u64::from_le_bytes(std::array::from_fn(|index| record[index]));
        (((u128::from(hash) * self.0.len() as u128) >> 64) as usize, 1 << (hash % 4 * 2))
    }
}
