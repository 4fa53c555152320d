//! One side of a comparison: its rows as they were read, any of which can be marked and fetched again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use graphferry_connector::BadRow;
use graphferry_model::Result;
use parking_lot::Mutex;

use super::stash::{Slot, Stash};
use super::{Excerpt, Place};
use crate::census::SHOWN_REJECTS;
use crate::env::Env;
use crate::flow::Flows;
use crate::input::Inputs;
use crate::load::in_lanes;
use crate::read::{Pass, Position};
use crate::rows::{Name, Piece, Raw, SetAside};
use crate::{Activity, Counts, Progress};

/// What a row is wanted for.
#[derive(Clone, Copy)]
pub enum Mark {
    /// To be sent to the target.
    Send,
    /// To be shown to the user.
    Show,
}

/// The rows of one event, as one flow got them.
struct Lot {
    /// The number of the first.
    sequence: u64,
    slot: Slot,
    /// For each mark, a bit for each row.
    marks: [Vec<AtomicU64>; 2],
}

impl Lot {
    fn mark(&self, mark: Mark, row: usize) {
        self.marks[mark as usize][row / 64].fetch_or(1 << (row % 64), Ordering::Relaxed);
    }

    fn marked(&self, mark: Mark) -> Vec<u32> {
        let mut rows = Vec::new();
        for (word, first) in self.marks[mark as usize].iter().zip((0..).step_by(64)) {
            let mut bits = word.load(Ordering::Relaxed);
            while bits != 0 {
                rows.push(first + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        rows
    }
}

/// A side that has been read. Its rejected rows are marked to be sent, so that a run accounts for them.
pub struct Side<'a> {
    env: &'a Env<'a>,
    inputs: &'a Inputs,
    /// Its flows.
    pub flows: &'a Flows,
    stash: Arc<Stash>,
    /// By flow, in input order.
    lots: Vec<Vec<Lot>>,
    /// By flow, the rows that could not be read.
    unread: Vec<Vec<Slot>>,
    /// The labels that it has rows of.
    pub labels: BTreeSet<Name>,
    /// By label, how many rows the job left out, and how many were rejected.
    pub aside: BTreeMap<Name, Counts>,
    /// The first few rejects.
    pub first_rejects: Vec<String>,
}

impl<'a> Side<'a> {
    /// Reads all rows, and hands them to `work` on the reading threads. `done` counts those of all sides.
    pub fn read(
        env: &'a Env<'a>,
        inputs: &'a Inputs,
        flows: &'a Flows,
        done: &AtomicU64,
        work: impl Fn(Vec<Piece>, &mut SetAside) -> Result<()> + Sync,
    ) -> Result<Self> {
        let stash = Stash::new(&env.dir)?;
        let keep = |pieces: Vec<Piece>, aside: &mut SetAside| {
            let lots = put_lots(&stash, &pieces, aside)?;
            let labels: Vec<Name> = pieces.iter().map(|piece| piece.name.clone()).collect();
            work(pieces, aside)?;
            let mut unread: BTreeMap<usize, Vec<BadRow>> = BTreeMap::new();
            for reject in &aside.rejects {
                match reject.place() {
                    Some((raw, row)) => lots[&(reject.flow, raw.sequence)].mark(Mark::Send, row),
                    None => unread.entry(reject.flow).or_default().push(reject.as_bad_row()),
                }
            }
            let put = |(flow, bad): (usize, Vec<BadRow>)| {
                let none = RecordBatch::new_empty(flows.wanted[&flows.all[flow].source].schema());
                Ok((flow, stash.put_made_up("", &none, &bad)?))
            };
            Ok((lots, labels, unread.into_iter().map(put).collect::<Result<Vec<_>>>()?))
        };
        let mut side = Self {
            env,
            inputs,
            flows,
            stash: stash.clone(),
            lots: flows.all.iter().map(|_| Vec::new()).collect(),
            unread: vec![Vec::new(); flows.all.len()],
            labels: BTreeSet::new(),
            aside: BTreeMap::new(),
            first_rejects: Vec::new(),
        };
        Pass::new(env, inputs, flows, |_| true).run(Position::default(), keep, |item| {
            let (lots, labels, unread) = item.value;
            side.labels.extend(labels);
            lots.into_iter().for_each(|((flow, _), lot)| side.lots[flow].push(lot));
            unread.into_iter().for_each(|(flow, slot)| side.unread[flow].push(slot));
            side.count(item.aside);
            let done = done.fetch_add(item.rows, Ordering::Relaxed) + item.rows;
            let counts = Counts::default();
            env.host.monitor.progress(Progress { activity: Activity::Checking, done, total: None, counts });
            Ok(())
        })?;
        side.lots.iter_mut().for_each(|lots| lots.sort_by_key(|lot| lot.sequence));
        Ok(side)
    }

    fn count(&mut self, aside: SetAside) {
        for (name, rows) in aside.filtered {
            *self.aside.entry(name).or_default() += Counts::filtered(rows);
        }
        for reject in aside.rejects {
            self.first_rejects.extend((self.first_rejects.len() < SHOWN_REJECTS).then(|| reject.summary()));
            *self.aside.entry(reject.name).or_default() += Counts::rejected(1);
        }
    }

    /// Marks a row.
    pub fn mark(&self, mark: Mark, Place { flow, sequence }: Place) {
        let lots = &self.lots[flow];
        let lot = &lots[lots.partition_point(|lot| lot.sequence <= sequence) - 1];
        lot.mark(mark, (sequence - lot.sequence) as usize);
    }

    /// Maps again the rows that have a mark, or all rows, on several threads. They keep their places.
    pub fn revisit(&self, mark: Option<Mark>, visit: impl Fn(Piece) -> Result<()> + Sync) -> Result<()> {
        self.each_lot(|flow, lot| {
            let marked = mark.map(|mark| lot.marked(mark));
            if marked.as_ref().is_some_and(Vec::is_empty) {
                return Ok(());
            }
            let chunk = self.stash.get(&lot.slot)?;
            let raw = Arc::new(Raw { rows: chunk.rows, origins: chunk.origins, sequence: lot.sequence });
            let flow = &self.flows.all[flow];
            let mut piece = Piece::new(flow.index, flow.name(), &raw);
            if let Some(marked) = marked {
                piece = piece.take(marked)?;
            }
            flow.map(piece, &[], &mut SetAside::default())?
                .into_iter()
                .filter(|piece| piece.len() > 0)
                .try_for_each(&visit)
        })
    }

    fn each_lot(&self, work: impl Fn(usize, &Lot) -> Result<()> + Sync) -> Result<()> {
        let lots = self.lots.iter().enumerate().flat_map(|(flow, lots)| lots.iter().map(move |lot| (flow, lot)));
        in_lanes(self.env.threads(), lots.map(Ok), |(flow, lot)| self.env.check_stop().and_then(|()| work(flow, lot)))
    }

    /// The rows that are marked to be sent.
    pub fn excerpt(&self) -> Result<Excerpt> {
        let taken = Mutex::new(BTreeMap::new());
        self.each_lot(|flow, lot| {
            let slot = match lot.marked(Mark::Send) {
                marked if marked.is_empty() => return Ok(()),
                marked if marked.len() == lot.slot.rows => lot.slot.clone(),
                marked => {
                    let chunk = self.stash.get(&lot.slot)?;
                    let origins = chunk.origins.take(&marked);
                    self.stash.put(&take_record_batch(&chunk.rows, &UInt32Array::from(marked))?, &origins, &[])?
                }
            };
            taken.lock().insert((flow, lot.sequence), slot);
            Ok(())
        })?;
        let mut slots = self.unread.clone();
        taken.into_inner().into_iter().for_each(|((flow, _), slot)| slots[flow].push(slot));
        Ok(Excerpt::of(self.inputs, self.flows, &self.stash, slots))
    }
}

/// Stashes the rows of an event, and gives their lots by flow and first number. Flows of one table share a slot.
fn put_lots(stash: &Stash, pieces: &[Piece], aside: &SetAside) -> Result<BTreeMap<(usize, u64), Lot>> {
    let mapped = pieces.iter().filter(|piece| piece.len() > 0).map(|piece| (piece.flow, &piece.raw));
    let rejected = aside.rejects.iter().filter_map(|reject| Some((reject.flow, reject.place()?.0)));
    let (mut lots, mut slots) = (BTreeMap::new(), HashMap::new());
    for (flow, raw) in mapped.chain(rejected) {
        let Raw { rows, origins, sequence } = &**raw;
        if lots.contains_key(&(flow, *sequence)) {
            continue;
        }
        let slot = slots.remove(&Arc::as_ptr(raw)).map_or_else(|| stash.put(rows, origins, &[]), Ok)?;
        slots.insert(Arc::as_ptr(raw), slot.clone());
        let bits = || (0..rows.num_rows().div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        lots.insert((flow, *sequence), Lot { sequence: *sequence, slot, marks: [bits(), bits()] });
    }
    Ok(lots)
}
