//! Merges sorted runs into one.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use arrow::array::{Array, AsArray, BinaryArray, RecordBatch};
use graphferry_model::Result;

use super::{Batches, Prefix, gather, prefix};

/// The rows of several sorted runs, in order.
pub struct Merge {
    heap: BinaryHeap<Head>,
}

/// The next row of a run. Small, because the heap moves it about.
struct Head {
    prefix: Prefix,
    run: Box<Run>,
}

struct Run {
    rest: Batches<'static>,
    batch: RecordBatch,
    keys: BinaryArray,
    row: usize,
    /// The index of `batch` among those that the next output is gathered from, once it is there.
    slot: Option<u32>,
}

impl Head {
    fn start(mut rest: Batches<'static>) -> Result<Option<Self>> {
        Ok(rest.next().transpose()?.map(|batch| {
            let keys = batch.column(0).as_binary().clone();
            Self { prefix: prefix(keys.value(0)), run: Box::new(Run { rest, batch, keys, row: 0, slot: None }) }
        }))
    }

    fn key(&self) -> &[u8] {
        self.run.keys.value(self.run.row)
    }
}

impl Merge {
    /// Merges runs, none of which gives an empty batch.
    pub fn new(runs: Vec<Batches<'static>>) -> Result<Self> {
        let heap = runs.into_iter().filter_map(|run| Head::start(run).transpose()).collect::<Result<_>>()?;
        Ok(Self { heap })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        // About as large as one batch of a run, so that merging merged runs needs no more memory.
        let Some(wanted) = self.heap.iter().map(|head| head.run.keys.len()).max() else { return Ok(None) };
        let mut sources = Vec::new();
        let mut rows = Vec::with_capacity(wanted);
        while rows.len() < wanted {
            let Some(mut head) = self.heap.peek_mut() else { break };
            let run = &mut *head.run;
            let slot = *run.slot.get_or_insert_with(|| {
                sources.push(run.batch.clone());
                sources.len() as u32 - 1
            });
            rows.push((slot, run.row as u32));
            if run.row + 1 < run.keys.len() {
                run.row += 1;
                head.prefix = prefix(head.key());
            } else {
                let rest = PeekMut::pop(head).run.rest;
                self.heap.extend(Head::start(rest)?);
            }
        }
        let mut heads = std::mem::take(&mut self.heap).into_vec();
        heads.iter_mut().for_each(|head| head.run.slot = None);
        self.heap = heads.into();
        gather(&sources.iter().collect::<Vec<_>>(), rows).map(Some)
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}

/// Reversed, because the heap gives its greatest first.
impl Ord for Head {
    fn cmp(&self, other: &Self) -> Ordering {
        other.prefix.cmp(&self.prefix).then_with(|| other.key().cmp(self.key()))
    }
}

impl PartialOrd for Head {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Head {}
