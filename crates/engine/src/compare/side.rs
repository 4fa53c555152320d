//! One side of a comparison: its rows as they were read, which can be marked and fetched again.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take_record_batch;
use graphferry_connector::BadRow;
use graphferry_model::{Origins, Result};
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
    /// Which of them the slot has. Only those can get a mark.
    stashed: BooleanBuffer,
    /// For each mark, a bit for each row.
    marks: [Vec<AtomicU64>; 2],
}

impl Lot {
    /// The place in the slot of each row. One that is not there has that of a neighbour.
    fn places(&self) -> Vec<u32> {
        let count = |before: &mut u32, is_there| Some(std::mem::replace(before, *before + u32::from(is_there)));
        self.stashed.iter().scan(0, count).map(|place| place.min(self.slot.rows as u32 - 1)).collect()
    }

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
    /// Reads all rows, and hands them to `work` on the reading threads, which gives back those to keep.
    /// `done` counts those of all sides.
    pub fn read(
        env: &'a Env<'a>,
        inputs: &'a Inputs,
        flows: &'a Flows,
        done: &AtomicU64,
        work: impl Fn(Vec<Piece>, &mut SetAside) -> Result<Vec<Piece>> + Sync,
    ) -> Result<Self> {
        let stash = Stash::new(&env.dir)?;
        let keep = |pieces: Vec<Piece>, aside: &mut SetAside| {
            let labels: Vec<Name> = pieces.iter().map(|piece| piece.name.clone()).collect();
            let lots = put_lots(&stash, &work(pieces, aside)?, aside)?;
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

    /// Maps again the rows that have a mark, or all that were kept, on several threads. They keep their places.
    pub fn revisit(&self, mark: Option<Mark>, visit: impl Fn(Piece) -> Result<()> + Sync) -> Result<()> {
        self.each_lot(|flow, lot| {
            let marked = mark.map_or_else(|| lot.stashed.set_indices_u32().collect(), |mark| lot.marked(mark));
            if marked.is_empty() {
                return Ok(());
            }
            let mut chunk = self.stash.get(&lot.slot)?;
            if lot.slot.rows < lot.stashed.len() {
                let places = lot.places();
                chunk.origins = chunk.origins.take(&places);
                chunk.rows = take_record_batch(&chunk.rows, &UInt32Array::from(places))?;
            }
            let raw = Arc::new(Raw { rows: chunk.rows, origins: chunk.origins, sequence: lot.sequence });
            let flow = &self.flows.all[flow];
            let mut piece = Piece::new(flow.index, flow.name(), &raw);
            if marked.len() < piece.len() {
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
                    let (chunk, places) = (self.stash.get(&lot.slot)?, lot.places());
                    let some = marked.iter().map(|&row| places[row as usize]).collect();
                    put_some(&self.stash, &chunk.rows, &chunk.origins, some)?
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

/// Stashes the rows of an event that are in some pieces or were rejected, and gives their lots by flow and first number.
/// Flows of one table share a slot.
fn put_lots(stash: &Stash, pieces: &[Piece], aside: &SetAside) -> Result<BTreeMap<(usize, u64), Lot>> {
    let mut wanted: HashMap<*const Raw, (&Raw, BTreeSet<usize>, Vec<bool>)> = HashMap::new();
    let mapped = pieces.iter().filter(|piece| piece.len() > 0);
    let mapped = mapped.map(|piece| (piece.flow, &piece.raw, Cow::from(&piece.raw_rows)));
    let rejected = aside.rejects.iter();
    let rejected = rejected.filter_map(|reject| Some((reject.flow, reject.place()?.0, vec![reject.raw_row()?].into())));
    for (flow, raw, rows) in mapped.chain(rejected) {
        let nothing = || (&**raw, BTreeSet::new(), vec![false; raw.rows.num_rows()]);
        let (_, flows, is_wanted) = wanted.entry(Arc::as_ptr(raw)).or_insert_with(nothing);
        flows.insert(flow);
        rows.iter().for_each(|&row| is_wanted[row as usize] = true);
    }
    let mut lots = BTreeMap::new();
    for (&Raw { ref rows, ref origins, sequence }, flows, is_wanted) in wanted.into_values() {
        let stashed = BooleanBuffer::from(is_wanted);
        let slot = match stashed.count_set_bits() == stashed.len() {
            true => stash.put(rows, origins, &[])?,
            false => put_some(stash, rows, origins, stashed.set_indices_u32().collect())?,
        };
        let bits = || (0..rows.num_rows().div_ceil(64)).map(|_| AtomicU64::new(0)).collect();
        let lot = || Lot { sequence, slot: slot.clone(), stashed: stashed.clone(), marks: [bits(), bits()] };
        lots.extend(flows.into_iter().map(|flow| ((flow, sequence), lot())));
    }
    Ok(lots)
}

fn put_some(stash: &Stash, rows: &RecordBatch, origins: &Origins, some: Vec<u32>) -> Result<Slot> {
    let origins = origins.take(&some);
    stash.put(&take_record_batch(rows, &UInt32Array::from(some))?, &origins, &[])
}
