//! Writes a window to a live store: retries, finds bad rows by halving, and settles lost answers.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, UInt64Array};
use arrow::compute::take_record_batch;
use graphferry_connector::{Batch, Fate, Half, Op, WriteError, Written};
use graphferry_model::{Error, Mode, Result, Role, RowError, column};

use super::Loader;
use super::flow_control::Pacer;
use super::lanes::in_lanes;
use super::window::{Part, Sweep, Window};
use crate::env::Backoff;
use crate::flow::DELETE;
use crate::state::RowSet;
use graphferry_sort::bytes_of;

/// A store that says that it is busy is alive, so it gets this many times the usual patience.
const BUSY_PATIENCE: u32 = 10;
/// After this many lost answers in a row, the batch itself may be what the store chokes on.
const TRIES_BEFORE_HALVING: u32 = 3;

/// Rows of a part, by their places in the order of a sweep, and what to do with them.
#[derive(Clone, Copy)]
struct Rows<'a> {
    part: &'a Part,
    sweep: &'a Sweep,
    op: Op,
    places: &'a [usize],
    /// How long to keep trying a store that fails.
    patience: Duration,
}

impl Rows<'_> {
    /// The number in the window of the row at a place.
    fn number(&self, place: usize) -> Option<usize> {
        let before = if self.sweep.half == Half::Second { self.sweep.order.len() } else { 0 };
        Some(self.part.first_row? + before + place)
    }

    /// Their numbers in the window.
    fn numbers(&self) -> Vec<Range<usize>> {
        let runs = self.places.chunk_by(|a, b| a + 1 == *b);
        runs.filter_map(|run| self.number(run[0]).map(|first| first..first + run.len())).collect()
    }
}

impl Loader<'_, '_> {
    /// Writes the rows of a window that are not `done`, reading back those that were `in_flight`.
    pub(super) fn write_direct(&self, window: &Window, done: &RowSet, in_flight: &RowSet) -> Result<()> {
        // Plain tables go one by one, since a row can need one of an earlier table to be there.
        for round in window.parts.chunk_by(|a, b| a.round == b.round && self.traits.graph) {
            let sweep = |index, turns, patience| self.sweep(round, index, turns, patience, done, in_flight);
            // A vertex that changes its label must get the new one first. With none, it would lose its edges.
            let early = usize::from(self.traits.multi_label && round.iter().any(|part| self.deletes_vertices(part)));
            if early > 0 {
                sweep(0, 0..early, self.env.retry_for())?;
            }
            let first = sweep(0, early..usize::MAX, self.env.retry_for());
            // A run that stops leaves no row half written, unless the store is what fails.
            let patience = if first.is_ok() { self.env.retry_for() } else { Duration::ZERO };
            first.and(sweep(1, 0..usize::MAX, patience))?;
        }
        Ok(())
    }

    fn deletes_vertices(&self, part: &Part) -> bool {
        let load = &self.plan.loads[part.load];
        load.deletes && load.table.role == Role::Vertices
    }

    /// Writes some `turns` of the first or the second sweep of those parts that have one; see [`Self::by_op`].
    fn sweep(
        &self,
        parts: &[Part],
        index: usize,
        turns: Range<usize>,
        patience: Duration,
        done: &RowSet,
        in_flight: &RowSet,
    ) -> Result<()> {
        let sweeps = parts.iter().filter_map(|part| {
            let sweep = part.sweeps.get(index)?;
            let halved = (sweep.half == Half::Second).then(|| part.halved(self.ledger.lock().halved())).flatten();
            Some((Rows { part, sweep, op: Op::Write, places: &[], patience }, halved))
        });
        let sweeps: Vec<_> = sweeps.collect();
        // A stream writes many small windows, and would spend its time on starting threads.
        let batches = sweeps.iter().map(|(all, _)| all.sweep.order.len().div_ceil(self.batch_rows(*all)));
        let lanes = self.limiter.max_lanes.min(batches.sum());
        let units =
            sweeps.iter().flat_map(|(all, halved)| self.units(*all).map(move |places| Ok((*all, halved, places))));
        in_lanes(lanes, units, |(all, halved, places)| {
            let is_in = |set: &RowSet, place: usize| all.number(place).is_some_and(|number| set.contains(number));
            let is_due = |place: &usize| {
                let (piece, row) = all.sweep.order[*place];
                !is_in(done, *place) && halved.as_ref().is_none_or(|halved| halved[piece as usize][row as usize])
            };
            for (op, mut places) in self.by_op(all, places.collect()).into_iter().take(turns.end).skip(turns.start) {
                places.retain(is_due);
                let was_sent = |place: &usize| !self.plan.methods[all.part.load].repeatable && is_in(in_flight, *place);
                for same in places.chunk_by(|a, b| was_sent(a) == was_sent(b)) {
                    for places in same.chunks(self.batch_rows(all)) {
                        let rows = Rows { op, places, ..all };
                        if was_sent(&places[0]) { self.settle(rows, Backoff::default())? } else { self.send(rows)? }
                    }
                }
            }
            Ok(())
        })
    }

    fn batch_rows(&self, Rows { part, sweep, .. }: Rows) -> usize {
        let row_bytes = part.bytes.div_ceil(sweep.order.len()).max(1);
        self.limiter.rows().min(self.traits.max_bytes / row_bytes).min(Pacer::burst(self.env, row_bytes)).max(1)
    }

    /// Cuts a sweep into stretches of about a batch. The rows of one element stay in one stretch, and
    /// so in one lane and in order. They come in turn from a stripe for each of the sink's streams.
    fn units<'p>(&'p self, all: Rows<'p>) -> impl Iterator<Item = Range<usize>> {
        let repeats = &all.sweep.repeats;
        let boundary = |place: usize| place + repeats[place..].iter().take_while(|repeats| **repeats).count();
        let most = self.sink.streams(all.part.load, all.sweep.half).min(self.limiter.max_lanes);
        let count = (repeats.len() / self.batch_rows(all)).clamp(1, most);
        let start = |stripe: usize| boundary(repeats.len() * stripe / count);
        let mut stripes: VecDeque<_> = (0..count).map(|stripe| start(stripe)..start(stripe + 1)).collect();
        std::iter::from_fn(move || {
            let stripe = stripes.pop_front()?;
            let end = boundary((stripe.start + self.batch_rows(all)).min(stripe.end));
            stripes.extend((end < stripe.end).then_some(end..stripe.end));
            Some(stripe.start..end)
        })
    }

    /// Groups rows by operation, as few times as keeps the rows of each element in order.
    fn by_op(&self, Rows { part, sweep, .. }: Rows, places: Vec<usize>) -> Vec<(Op, Vec<usize>)> {
        let all_delete = self.plan.loads[part.load].mode == Mode::Delete;
        let Some(ops) = part.pieces[0].rows.schema_ref().index_of(column::OP).ok().filter(|_| !all_delete) else {
            return vec![(if all_delete { Op::Delete } else { Op::Write }, places)];
        };
        // Writes and deletes take turns, starting with writes.
        let mut turns: Vec<(Op, Vec<usize>)> = Vec::new();
        let mut turn = 0;
        for place in places {
            let (piece, row) = sweep.order[place];
            let deletes = part.pieces[piece as usize].rows.column(ops).as_string::<i32>().value(row as usize) == DELETE;
            turn = if sweep.repeats[place] { turn } else { 0 };
            turn += usize::from(deletes != (turn % 2 == 1));
            while turns.len() <= turn {
                turns.push((if turns.len().is_multiple_of(2) { Op::Write } else { Op::Delete }, Vec::new()));
            }
            turns[turn].1.push(place);
        }
        turns
    }

    fn batch(&self, Rows { part, sweep, op, places, .. }: Rows) -> Result<Batch> {
        let mut rows = part.gather(places.iter().map(|&place| sweep.order[place]))?;
        if let Some(ops) = rows.schema_ref().index_of(column::OP).ok().filter(|_| self.traits.graph) {
            rows.remove_column(ops);
        }
        if self.sink.wants_marks(part.load) {
            rows = part.marked(&rows, places.iter().map(|&place| sweep.order[place]))?;
        }
        Ok(Batch { load: part.load, number: 0, op, half: sweep.half, rows: vec![rows] })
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
        self.ledger.lock().checkpoint.bytes += bytes as u64;
        let mut lost_answers = 0;
        loop {
            let permit = self.limiter.acquire();
            if batch.half != Half::Second {
                self.env.check_stop()?;
            }
            if !repeatable {
                self.ledger.lock().sending(&rows.numbers())?;
            }
            (self.fence)()?;
            let started = Instant::now();
            let failure = match self.sink.write(&batch) {
                Ok(written) => {
                    permit.succeeded((rows.part.pieces[0].name.role, batch.half), count, started.elapsed());
                    self.env.host.monitor.answered(started.elapsed(), !written.rejected.is_empty());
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
                    self.env.host.monitor.answered(started.elapsed(), true);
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
            let left = if lost_answers == 0 { self.account_taken(rows, &batch)? } else { None };
            self.env.sleep_until(Instant::now() + wait.unwrap_or_default())?;
            backoff.wait(self.env, rows.patience * patience, Error::transient(reason))?;
            if let Some(left) = left {
                drop(batch);
                // The store makes progress, so the rest gets its full patience.
                return if left.is_empty() { Ok(()) } else { self.send(Rows { places: &left, ..rows }) };
            }
            if lost_answers > 0 && !repeatable {
                return self.settle(rows, backoff);
            }
            if lost_answers == TRIES_BEFORE_HALVING && count > 1 {
                return self.halve(rows);
            }
        }
    }

    /// Counts the rows that the store took of a batch that failed, if it took any, and gives the places of the others.
    fn account_taken(&self, rows: Rows, batch: &Batch) -> Result<Option<Vec<usize>>> {
        let places: Vec<usize> = self.sink.taken(batch).into_iter().map(|row| rows.places[row]).collect();
        if places.is_empty() {
            return Ok(None);
        }
        let taken = Rows { places: &places, ..rows };
        self.account(taken, &self.batch(taken)?, Written::default(), false)?;
        Ok(Some(rows.places.iter().copied().filter(|place| places.binary_search(place).is_err()).collect()))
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
        let Rows { part, sweep, places, .. } = rows;
        let name = &part.pieces[0].name;
        if let Some((graph, ids)) = self.graph.zip(written.assigned) {
            graph.assign(&graph.vertex_keys(&name.label, &batch.rows[0]), &ids)?;
        }
        if part.first_row.is_none() {
            return self.check_stubs(part, &written.rejected);
        }
        if let Some(refusal) = written.rejected.first().filter(|_| sweep.half == Half::Second) {
            let message = format!("the target took one half of a row of `{}` and refuses the other", name.label);
            return Err(Error::failed(&refusal.reason).context(message));
        }
        if !written.rejected.is_empty() {
            let refused: UInt64Array = written.rejected.iter().map(|error| error.row as u64).collect();
            self.doubt(name, &take_record_batch(&batch.rows[0], &refused)?)?;
        }
        let reject = |error: &RowError| {
            let (piece, row) = sweep.order[places[error.row]];
            part.pieces[piece as usize].rejection(RowError { row: row as usize, ..error.clone() })
        };
        let (rejects, numbers) = (written.rejected.iter().map(reject).collect::<Vec<_>>(), rows.numbers());
        let mut ledger = self.ledger.lock();
        if sweep.half == Half::First {
            numbers.iter().for_each(|numbers| ledger.halved().insert(numbers.clone()));
            let refused = written.rejected.iter().filter_map(|error| rows.number(places[error.row]));
            refused.for_each(|number| ledger.halved().remove(number..number + 1));
        }
        ledger.answered(name, &numbers, sweep.half, &rejects, unknown)?;
        if ledger.is_due() { ledger.save() } else { Ok(()) }
    }
}
