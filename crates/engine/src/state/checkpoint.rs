//! How far a run has come. Saved as one whole, so that cursors, counts and rejects always agree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use graphferry_connector::Cursor;
use graphferry_model::Link;
use serde::{Deserialize, Serialize};

use crate::read::Position;
use crate::rows::Name;
use crate::{Counts, Reasons, TableReport};

/// Where a resume goes on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The phase under way.
    pub phase: usize,
    /// The rows that the phases before it read.
    pub read_before: u64,
    /// What comes next in it.
    pub stage: Stage,
    /// How far the step under way has read, up to the last window that was written whole.
    pub position: Position,
    /// The account up to there.
    pub account: Account,
    /// The window after that, if it is partly written.
    pub window: Option<Partial>,
    /// For each load, how many batches are staged.
    pub staged: Vec<u64>,
    /// For the files that the tasks of a cluster have built, in place of such batches.
    #[serde(default)]
    pub receipts: Vec<String>,
    /// The loads that turned out to alter nothing.
    pub unchanged: Vec<usize>,
    /// The labels that the edges of each load have turned out to join, where no survey has said so.
    #[serde(default)]
    pub links: BTreeSet<(usize, Link)>,
    /// The run has followed a stream.
    #[serde(default)]
    pub is_stream: bool,
    /// For each input that is a stream, the place that was last acknowledged.
    #[serde(default)]
    pub streams: BTreeMap<usize, Cursor>,
    /// What the commits so far have left for the user to do.
    #[serde(default)]
    pub notes: Vec<String>,
    /// See [`Report::mappings`](crate::Report::mappings).
    #[serde(default)]
    pub mappings: BTreeMap<String, u64>,
    /// The time spent so far.
    pub seconds: f64,
    /// The writes sent again so far.
    pub retries: u64,
    /// See [`Report::bytes`](crate::Report::bytes).
    #[serde(default)]
    pub bytes: u64,
}

/// What comes next in a phase.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// This statement of `before`, or the plan if there are no more.
    Before(usize),
    /// The schema.
    Prepare,
    /// This step of the load.
    Load(usize),
    /// Merging staged rows with stored ones.
    Merge,
    /// Publishing, or building indexes.
    Commit,
    /// This statement of `after`.
    After(usize),
    /// Nothing: the run has finished.
    Finished,
}

impl Default for Stage {
    fn default() -> Self {
        Self::Before(0)
    }
}

/// What has become of the rows so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Account {
    /// The counts, in the order of the report.
    pub tables: Vec<TableReport>,
    /// The length of the rejects file.
    pub rejects_bytes: u64,
    /// The first few rejects.
    pub first_rejects: Vec<String>,
    /// The rejects, by reason.
    #[serde(default)]
    pub reasons: Reasons,
    /// The index in `tables` of each name that has been counted since loading.
    #[serde(skip)]
    index: BTreeMap<Name, usize>,
}

impl Account {
    /// Adds to the counts of a table.
    pub fn add(&mut self, name: &Name, counts: Counts) {
        let index = *self.index.entry(name.clone()).or_insert_with(|| {
            self.tables.iter().position(|table| table.kind == name.role && table.name == *name.label).unwrap_or_else(
                || {
                    self.tables.push(TableReport {
                        name: name.label.to_string(),
                        kind: name.role,
                        counts: Counts::default(),
                    });
                    self.tables.len() - 1
                },
            )
        });
        self.tables[index].counts += counts;
    }

    /// The counts of all tables together.
    pub fn total(&self) -> Counts {
        let mut total = Counts::default();
        self.tables.iter().for_each(|table| total += table.counts);
        total
    }
}

/// A window that is partly written. A resume reads it again, and if it is the same, skips what is done.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Partial {
    /// How many rows were read for it.
    pub rows_read: u64,
    /// Identifies its rows and their order.
    pub fingerprint: u64,
    /// The rows that are accounted for, by their place in that order.
    pub done: RowSet,
    /// The rows that were sent, are not safe to repeat, and have no answer.
    pub in_flight: RowSet,
    /// The rows whose first half is written, where a target takes the halves apart.
    #[serde(default)]
    pub halved: RowSet,
    /// The account, with the rows that are done.
    pub account: Account,
}

/// A set of row numbers, kept as the end of each run by its start.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RowSet(BTreeMap<usize, usize>);

impl RowSet {
    /// Whether it holds no row.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds a row.
    pub fn contains(&self, row: usize) -> bool {
        self.0.range(..=row).next_back().is_some_and(|(_, &end)| row < end)
    }

    /// Its runs of rows, in order.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().map(|(&start, &end)| start..end)
    }

    /// Adds rows.
    pub fn insert(&mut self, rows: Range<usize>) {
        self.remove(rows.clone());
        let start = self
            .0
            .range(..rows.start)
            .next_back()
            .filter(|(_, end)| **end == rows.start)
            .map_or(rows.start, |(&start, _)| start);
        let end = self.0.remove(&rows.end).unwrap_or(rows.end);
        self.0.insert(start, end);
    }

    /// Removes rows.
    pub fn remove(&mut self, rows: Range<usize>) {
        while let Some((&start, &end)) = self.0.range(..rows.end).next_back().filter(|(_, end)| **end > rows.start) {
            self.0.remove(&start);
            let rests = [(start, rows.start), (rows.end, end)];
            self.0.extend(rests.into_iter().filter(|(start, end)| start < end));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_row_set_agrees_with_a_bitmap() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut set, mut model) = (RowSet::default(), [false; 60]);
        for _ in 0..2000 {
            let start = random.usize(..50);
            let (rows, add) = (start..start + random.usize(1..10), random.bool());
            model[rows.clone()].fill(add);
            if add {
                set.insert(rows)
            } else {
                set.remove(rows)
            }
            assert!((0..60).all(|row| set.contains(row) == model[row]));
            assert_eq!(set.0.len(), model.chunk_by(|a, b| a == b).filter(|run| run[0]).count());
        }
    }
}
