//! Merges sorted runs into one.

use arrow::array::{Array, AsArray, BinaryArray, RecordBatch};
use graphferry_model::Result;

use super::tournament::Tournament;
use super::{Batches, gather};

/// The rows of several sorted runs, in order.
pub struct Merge {
    /// `None` for a run that is at its end.
    runs: Vec<Option<Run>>,
    tournament: Tournament,
}

struct Run {
    rest: Batches<'static>,
    batch: RecordBatch,
    keys: BinaryArray,
    row: usize,
    /// The index of `batch` among those that the next output is gathered from, once it is there.
    slot: Option<u32>,
}

impl Run {
    fn start(mut rest: Batches<'static>) -> Result<Option<Self>> {
        Ok(rest.next().transpose()?.map(|batch| {
            let keys = batch.column(0).as_binary().clone();
            Self { rest, batch, keys, row: 0, slot: None }
        }))
    }

    fn key(&self) -> &[u8] {
        self.keys.value(self.row)
    }
}

impl Merge {
    /// Merges runs, none of which gives an empty batch.
    pub fn new(runs: Vec<Batches<'static>>) -> Result<Self> {
        let runs: Vec<_> = runs.into_iter().map(Run::start).collect::<Result<_>>()?;
        let tournament = Tournament::new(runs.len(), |run| runs[run].as_ref().map(Run::key));
        Ok(Self { runs, tournament })
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        // About as large as one batch of a run, so that merging merged runs needs no more memory.
        let Some(wanted) = self.runs.iter().flatten().map(|run| run.keys.len()).max() else { return Ok(None) };
        let mut sources = Vec::new();
        let mut rows = Vec::with_capacity(wanted);
        while rows.len() < wanted
            && let Some(winner) = self.tournament.winner()
            && let Some(run) = &mut self.runs[winner]
        {
            let slot = *run.slot.get_or_insert_with(|| {
                sources.push(run.batch.clone());
                sources.len() as u32 - 1
            });
            rows.push((slot, run.row as u32));
            run.row += 1;
            if run.row == run.keys.len()
                && let Some(run) = self.runs[winner].take()
            {
                self.runs[winner] = Run::start(run.rest)?;
            }
            self.tournament.replay(|run| self.runs[run].as_ref().map(Run::key));
        }
        self.runs.iter_mut().flatten().for_each(|run| run.slot = None);
        gather(&sources.iter().collect::<Vec<_>>(), rows).map(Some)
    }
}

impl Iterator for Merge {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
