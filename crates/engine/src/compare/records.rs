//! A small record of each row, sorted so that the rows of one element meet.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use graphferry_model::{Result, Role};
use graphferry_sort::{Spool, SpoolBatch};
use parking_lot::Mutex;

use crate::env::Env;
use crate::flow::Flows;
use crate::hash::Hash;
use crate::rows::Piece;

/// The records are sorted in parts, which can be compared at once. The second half has the edges.
pub const PARTS: usize = 8;

/// An element's hash, cut to the high bytes that it is known by.
pub type Key = Hash;
/// How many those are.
pub const KEY_BYTES: usize = 12;

/// The key of an element's hash.
#[inline]
pub fn key_of(element: Hash) -> Key {
    element & !Key::from(u32::MAX)
}

/// A key as it is stored.
#[inline]
pub fn key_to_bytes(key: Key) -> [u8; KEY_BYTES] {
    array(&key.to_be_bytes())
}

/// The key at the start of some bytes.
#[inline]
pub fn key_from_bytes(bytes: &[u8]) -> Key {
    Key::from(u64::from_be_bytes(array(bytes))) << 64 | Key::from(u32::from_be_bytes(array(&bytes[8..]))) << 32
}

// A record sorts by element, then by its kind, then by its place in the input.
const KIND: usize = KEY_BYTES;
const SEQUENCE: Range<usize> = KIND + 1..KIND + 9;
const FLOW: Range<usize> = KIND + 9..KIND + 13;
/// Tells apart the rows that one has unfolded into.
const ITEM: Range<usize> = KIND + 13..KIND + 17;
/// Larger runs leave the cache while they are sorted, and gain little in the merge.
const MAX_RUN_BYTES: usize = 24 << 20;

/// The part that an element is in.
fn part_of(role: Role, key: Key) -> usize {
    usize::from(role == Role::Edges) * (PARTS / 2) + (key >> 120) as usize * (PARTS / 2) / 256
}

/// What a record says about its element.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The source gives it these values.
    Given,
    /// The source deletes it.
    Deleted,
    /// The source has it, but cannot say what it must be: its row was rejected, for one.
    Spared,
    /// The target has it.
    Found,
}

/// Where a row is in its side.
#[derive(Debug, Clone, Copy, Default)]
pub struct Place {
    /// Its flow.
    pub flow: usize,
    /// Its number among the rows that were read.
    pub sequence: u64,
}

impl Place {
    /// The place of a row of a piece.
    pub fn of(piece: &Piece, row: usize) -> Self {
        Self { flow: piece.flow, sequence: piece.raw.sequence + u64::from(piece.raw_rows[row]) }
    }
}

/// One row of an element.
pub struct Record {
    /// What it says.
    pub kind: Kind,
    /// Where it is.
    pub place: Place,
    payload: Range<usize>,
}

/// The records of one element: those of the source in input order, then those of the target.
#[derive(Default)]
pub struct Group {
    /// The element.
    pub key: Key,
    /// The number of its label.
    pub label: usize,
    /// Its records.
    pub records: Vec<Record>,
    payloads: Vec<u8>,
}

impl Group {
    /// What was stored with one of its records.
    pub fn payload(&self, record: &Record) -> &[u8] {
        &self.payloads[record.payload.clone()]
    }

    /// Whether it has a record of this kind.
    pub fn has(&self, kind: Kind) -> bool {
        self.records.iter().any(|record| record.kind == kind)
    }

    /// Whether it must be sent even if it is unchanged. A row is sent with all that it unfolds into, so the row of
    /// another element could otherwise overwrite this one with values that a later row has overruled.
    pub fn is_entangled(&self, flows: &Flows) -> bool {
        let mut rows = self.given();
        self.records.len() > 1
            && rows.clone().any(|row| !flows.all[row.place.flow].mapping.unfold.is_empty())
            && rows.next().is_some_and(|first| rows.any(|row| self.payload(row) != self.payload(first)))
    }

    /// The rows that the source gives after its last delete.
    pub fn given(&self) -> impl DoubleEndedIterator<Item = &Record> + Clone {
        let start = self.records.iter().rposition(|record| record.kind == Kind::Deleted).unwrap_or(0);
        self.records[start..].iter().filter(|record| record.kind == Kind::Given)
    }
}

/// The records of one comparison, on disk until it is dropped.
pub struct Records {
    spool: Spool,
    dir: PathBuf,
    run_bytes: usize,
    merge_bytes: usize,
}

/// Adds records, from several threads.
pub struct Writer<'a> {
    records: &'a Records,
    /// The runs that no thread is adding to.
    idle: Mutex<Vec<SpoolBatch<'a>>>,
    runs: AtomicU64,
}

impl Records {
    /// No records yet.
    pub fn new(env: &Env) -> Result<Self> {
        let dir = env.dir.join(format!("records-{:x}", fastrand::u64(..)));
        let spare = env.spare_memory(0);
        // Both sides of a comparison are read at once.
        let run_bytes = (spare / 3 / (2 * env.threads())).min(MAX_RUN_BYTES);
        Ok(Self { spool: Spool::open(&dir, &[])?, dir, run_bytes, merge_bytes: spare / 4 / env.threads() })
    }

    /// Lets `fill` add the records.
    pub fn fill<T>(&self, fill: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let writer = Writer { records: self, idle: Mutex::default(), runs: AtomicU64::new(0) };
        let outcome = fill(&writer)?;
        writer.idle.into_inner().into_iter().try_for_each(SpoolBatch::finish)?;
        Ok(outcome)
    }

    /// Visits the elements of a part, in the order of their keys.
    pub fn groups(&self, env: &Env, part: usize, mut visit: impl FnMut(&Group) -> Result<()>) -> Result<()> {
        let mut group = Group::default();
        self.spool.merge(part, self.merge_bytes, |key, value| {
            if key_from_bytes(key) != group.key && !group.records.is_empty() {
                env.check_stop()?;
                visit(&group)?;
                group.records.clear();
                group.payloads.clear();
            }
            group.key = key_from_bytes(key);
            group.label = u16::from_be_bytes(array(value)).into();
            let start = group.payloads.len();
            group.payloads.extend_from_slice(&value[3..]);
            let (flow, sequence) = (u32::from_be_bytes(array(&key[FLOW])), u64::from_be_bytes(array(&key[SEQUENCE])));
            group.records.push(Record {
                kind: [Kind::Given, Kind::Deleted, Kind::Spared, Kind::Found][usize::from(value[2])],
                place: Place { flow: flow as usize, sequence },
                payload: start..group.payloads.len(),
            });
            Ok(())
        })?;
        if group.records.is_empty() { Ok(()) } else { visit(&group) }
    }
}

#[inline]
fn array<const N: usize>(bytes: &[u8]) -> [u8; N] {
    *bytes.first_chunk().expect("a record has all of its fields")
}

impl Drop for Records {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.dir);
    }
}

impl Writer<'_> {
    /// Adds a record for each row of a piece, given the hash of its element. `describe` appends a row's payload.
    pub fn add(
        &self,
        piece: &Piece,
        (role, label): (Role, usize),
        elements: &[Hash],
        mut describe: impl FnMut(usize, &mut Vec<u8>) -> Kind,
    ) -> Result<()> {
        let Records { spool, run_bytes, .. } = self.records;
        let idle = self.idle.lock().pop();
        let mut run = idle.unwrap_or_else(|| spool.batch(0, self.runs.fetch_add(1, Ordering::Relaxed), *run_bytes));
        let (mut key, mut value) = ([0; ITEM.end], [(label as u16).to_be_bytes().as_slice(), &[0]].concat());
        key[FLOW].copy_from_slice(&(piece.flow as u32).to_be_bytes());
        for (row, &element) in elements.iter().enumerate() {
            value.truncate(3);
            let kind = describe(row, &mut value);
            value[2] = kind as u8;
            key[..KIND].copy_from_slice(&key_to_bytes(element));
            key[KIND] = if matches!(kind, Kind::Given | Kind::Deleted) { 0 } else { kind as u8 };
            key[SEQUENCE].copy_from_slice(&Place::of(piece, row).sequence.to_be_bytes());
            key[ITEM].copy_from_slice(&(row as u32).to_be_bytes());
            run.push(part_of(role, element), &key, &value)?;
        }
        self.idle.lock().push(run);
        Ok(())
    }
}
