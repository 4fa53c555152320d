//! Writes a window to a live store: retries, finds bad rows by halving, and settles lost answers.

use std::ops::Range;
use std::time::Instant;

use arrow::array::{AsArray, UInt64Array};
use arrow::compute::take_record_batch;
use graphferry_connector::{Batch, Fate, Op, WriteError, Written};
use graphferry_model::{Error, Mode, Result, RowError, column};

use super::Loader;
use super::lanes::in_lanes;
use super::window::{Part, Window};
use crate::env::Backoff;
use crate::flow::DELETE;
use graphferry_sort::bytes_of;
use crate::state::RowSet;

/// A store that says that it is busy is alive, so it gets this many times the usual patience.
const BUSY_PATIENCE: u32 = 10;
/// After this many lost answers in a row, the batch itself may be what the store chokes on.
const TRIES_BEFORE_HALVING: u32 = 3;

/// Rows of a part, by their places in its order, and what to do with them.
#[derive(Clone, Copy)]
struct Rows<'a> {
    part: &'a Part,
    op: Op,
    places: &'a [usize],
}

impl Rows<'_> {
    /// Their numbers in the window.
    fn numbers(&self) -> Vec<Range<usize>> {
        let runs = self.places.chunk_by(|a, b| a + 1 == *b);
        self.part
            .first_row
            .map(|first| runs.map(|run| first + run[0]..first + run[0] + run.len()).collect())
            .unwrap_or_default()
    }
}

impl Loader<'_, '_> {
    /// Writes the rows of a window that are not `done`, reading back those that were `in_flight`.
    pub(super) fn write_direct(&self, window: &Window, done: &RowSet, in_flight: &RowSet) -> Result<()> {
        for round in window.parts.chunk_by(|a, b| a.round == b.round) {
            let lanes = self.limiter.max_lanes.min(round.iter().map(|part| part.order.len()).sum());
            let units = round.iter().flat_map(|part| self.units(part)).map(|unit| self.env.check_stop().map(|()| unit));
            in_lanes(lanes, units, |(part, places)| {
                let is_in =
                    |set: &RowSet, place: usize| part.first_row.is_some_and(|first| set.contains(first + place));
                let left = places.filter(|&place| !is_in(done, place)).collect();
                for (op, places) in self.by_op(part, left) {
                    let was_sent = |place: &usize| !self.plan.methods[part.load].repeatable && is_in(in_flight, *place);
                    for same in places.chunk_by(|a, b| was_sent(a) == was_sent(b)) {
                        for places in same.chunks(self.batch_rows(part)) {
                            let rows = Rows { part, op, places };
                            if was_sent(&places[0]) { self.settle(rows, Backoff::default())? } else { self.send(rows)? }
                        }
                    }
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn batch_rows(&self, part: &Part) -> usize {
        let row_bytes = part.bytes.div_ceil(part.order.len()).max(1);
        self.limiter.rows().min(self.traits.max_bytes / row_bytes).min(self.pacer.burst(row_bytes)).max(1)
    }

    /// Cuts a part into stretches of about a batch. The rows of one element stay in one stretch, and
    /// so in one lane and in order.
    fn units<'p>(&'p self, part: &'p Part) -> impl Iterator<Item = (&'p Part, Range<usize>)> {
        let mut start = 0;
        std::iter::from_fn(move || {
            let end = (start + self.batch_rows(part)).min(part.order.len());
            let end = end + part.repeats[end..].iter().take_while(|repeats| **repeats).count();
            (start < end).then(|| (part, std::mem::replace(&mut start, end)..end))
        })
    }

    /// Groups rows by operation, as few times as keeps the rows of each element in order.
    fn by_op(&self, part: &Part, places: Vec<usize>) -> Vec<(Op, Vec<usize>)> {
        let all_delete = self.plan.loads[part.load].mode == Mode::Delete;
        let Some(ops) = part.pieces[0].rows.schema_ref().index_of(column::OP).ok().filter(|_| !all_delete) else {
            return vec![(if all_delete { Op::Delete } else { Op::Write }, places)];
        };
        // Writes and deletes take turns, starting with writes.
        let mut turns: Vec<(Op, Vec<usize>)> = Vec::new();
        let mut turn = 0;
        for place in places {
            let (piece, row) = part.order[place];
            let deletes = part.pieces[piece as usize].rows.column(ops).as_string::<i32>().value(row as usize) == DELETE;
            turn = if part.repeats[place] { turn } else { 0 };
            turn += usize::from(deletes != (turn % 2 == 1));
            while turns.len() <= turn {
                turns.push((if turns.len().is_multiple_of(2) { Op::Write } else { Op::Delete }, Vec::new()));
            }
            turns[turn].1.push(place);
        }
        turns
    }

    fn batch(&self, Rows { part, op, places }: Rows) -> Result<Batch> {
        let mut rows = part.gather(places)?;
        if let Some(ops) = rows.schema_ref().index_of(column::OP).ok().filter(|_| self.traits.graph) {
            rows.remove_column(ops);
        }
        Ok(Batch { load: part.load, number: 0, op, half: Default::default(), rows: vec![rows] })
    }

    fn send(&self, rows: Rows) -> Result<()> {
        self.send_patiently(rows, Backoff::default())
    }

    fn send_patiently(&self, rows: Rows, mut backoff: Backoff) -> Result<()> {
        let batch = self.batch(rows)?;
        let (count, bytes) = (rows.places.len(), bytes_of(&batch.rows[0]));
        if count > 1 && bytes > 2 * self.traits.max_bytes {
            return self.halve(rows);
        }
        let repeatable = self.plan.methods[rows.part.load].repeatable || rows.part.first_row.is_none();
        self.pacer.pace(self.env, count, bytes)?;
        let mut lost_answers = 0;
        loop {
            let permit = self.limiter.acquire();
            self.env.check_stop()?;
            if !repeatable {
                self.ledger.lock().sending(&rows.numbers())?;
            }
            let started = Instant::now();
            let failure = match self.sink.write(&batch) {
                Ok(written) => {
                    permit.succeeded(count, started.elapsed());
                    return self.account(rows, &batch, written, false);
                }
                Err(failure) => failure,
            };
            if !matches!(failure, WriteError::Unknown(_) | WriteError::Fatal(_)) {
                self.ledger.lock().not_sent(&rows.numbers());
            }
            let (reason, patience, wait) = match failure {
                WriteError::Fatal(error) => return Err(error),
                WriteError::BadRows(reason) | WriteError::TooLarge(reason) if count == 1 => {
                    drop(permit);
                    return self.account(
                        rows,
                        &batch,
                        Written { rejected: vec![RowError::new(0, reason)], assigned: None },
                        false,
                    );
                }
                WriteError::BadRows(_) | WriteError::TooLarge(_) => {
                    if matches!(failure, WriteError::TooLarge(_)) {
                        self.limiter.too_large(count);
                    }
                    drop(permit);
                    return self.halve(rows);
                }
                WriteError::Busy { reason, wait } => (reason, BUSY_PATIENCE, wait),
                WriteError::Retry(reason) => {
                    lost_answers = 0;
                    (reason, 1, None)
                }
                WriteError::Unknown(reason) => {
                    lost_answers += 1;
                    (reason, 1, None)
                }
            };
            permit.pushed_back();
            self.ledger.lock().retried();
            self.env.sleep_until(Instant::now() + wait.unwrap_or_default())?;
            backoff.wait(self.env, self.env.retry_for() * patience, Error::transient(reason))?;
            if lost_answers > 0 && !repeatable {
                return self.settle(rows, backoff);
            }
            if lost_answers == TRIES_BEFORE_HALVING && count > 1 {
                return self.halve(rows);
            }
        }
    }

    fn halve(&self, rows: Rows) -> Result<()> {
        rows.places.chunks(rows.places.len().div_ceil(2)).try_for_each(|places| self.send(Rows { places, ..rows }))
    }

    /// Reads back rows whose answer was lost, and sends again those that did not arrive.
    fn settle(&self, rows: Rows, backoff: Backoff) -> Result<()> {
        let batch = self.batch(rows)?;
        let fates = self.env.retry(|| self.sink.settle(&batch))?;
        let those = |fate: Fate| -> Vec<usize> {
            rows.places.iter().zip(&fates).filter(|(_, own)| **own == fate).map(|(&place, _)| place).collect()
        };
        for fate in [Fate::Written, Fate::Unknown] {
            let places = &those(fate);
            if !places.is_empty() {
                let reason = "the answer to this write was lost, and it is not safe to repeat; the target may or may not hold it";
                let rejected =
                    (0..places.len()).filter(|_| fate == Fate::Unknown).map(|row| RowError::new(row, reason)).collect();
                let rows = Rows { places, ..rows };
                self.account(rows, &self.batch(rows)?, Written { rejected, assigned: None }, true)?;
            }
        }
        let missing = Rows { places: &those(Fate::Missing), ..rows };
        self.ledger.lock().not_sent(&missing.numbers());
        if missing.places.is_empty() { Ok(()) } else { self.send_patiently(missing, backoff) }
    }

    fn account(&self, rows: Rows, batch: &Batch, written: Written, unknown: bool) -> Result<()> {
        let Rows { part, places, .. } = rows;
        let name = &part.pieces[0].name;
        if let Some((graph, ids)) = self.graph.zip(written.assigned) {
            graph.assign(&graph.vertex_keys(&name.label, &batch.rows[0]), &ids)?;
        }
        if part.first_row.is_none() {
            // Under `insert`, a stub that is refused is one that an earlier window made.
            let refusal = written.rejected.first().filter(|_| self.plan.loads[part.load].mode != Mode::Insert);
            return refusal.map_or(Ok(()), |refusal| {
                let error =
                    Error::failed(format!("the target refuses a stub vertex of `{}`: {}", name.label, refusal.reason));
                Err(error.help("add the missing vertices, or choose `--dangling reject`"))
            });
        }
        if !written.rejected.is_empty() {
            let refused: UInt64Array = written.rejected.iter().map(|error| error.row as u64).collect();
            self.doubt(name, &take_record_batch(&batch.rows[0], &refused)?)?;
        }
        let reject = |error: RowError| {
            let (piece, row) = part.order[places[error.row]];
            part.pieces[piece as usize].rejection(RowError { row: row as usize, ..error })
        };
        let rejects: Vec<_> = written.rejected.into_iter().map(reject).collect();
        let mut ledger = self.ledger.lock();
        ledger.answered(name, &rows.numbers(), &rejects, unknown)?;
        if ledger.is_due() { ledger.save() } else { Ok(()) }
    }
}
