//! Tells the rows that need no writing as they are read, which spares a round keeping and sorting them.
//!
//! A row is passed over if its element was last written from one row with the same values. That is a guess, since another
//! row of the element may yet come, or a delete of its end. The search for changes sees that, and the source is read again.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use graphferry_model::Result;

use super::changes::Treatment;
use super::entries::{Entry, Standing};
use super::state::State;
use crate::compare::{Key, PARTS};
use crate::env::Env;
use crate::load::in_lanes;

/// The low bits of a slot. The others are the fingerprint of an element with its values.
const TAKEN: u64 = 1;
const MET: u64 = 2;
/// The rows whose slots are brought into the cache together.
const GROUP: usize = 64;

/// A table of the elements that the target holds as the state says. If memory is short, it has only the lowest keys.
pub struct Unchanged {
    /// In about the order of the keys, so that going through the state goes through them in turn.
    slots: Vec<AtomicU64>,
    /// How many slots all keys would take.
    full_size: u64,
    was_wrong: AtomicBool,
    is_second_try: bool,
}

impl Unchanged {
    /// The elements of a state, whose labels have these treatments.
    pub fn load(env: &Env, state: &State, treatments: &[Treatment]) -> Result<Self> {
        // Until a round has finished, no entry is written.
        let full_size = state.manifest.last_round.map_or(0, |_| state.count() + state.count() / 4);
        let slots = (0..full_size.min((env.spare_memory(0) / 2 / size_of::<u64>()) as u64)).map(|_| 0.into()).collect();
        let table = Self { slots, full_size, was_wrong: false.into(), is_second_try: false };
        in_lanes(env.threads(), (0..PARTS).map(Ok), |part| {
            env.check_stop()?;
            let mut entries = state.entries(part, true)?;
            while let Some((entry, _)) = entries.peek().filter(|(entry, _)| !table.slots_from(entry.key).is_empty()) {
                let Treatment { is_lost, upkeep, .. } = &treatments[entry.label];
                let is_due = upkeep.is_some_and(|upkeep| upkeep.is_due(entry.key, entry.written));
                if entry.standing == Standing::Written && !is_lost && !is_due {
                    table.add(entry.key, entry.digest);
                }
                entries.pass(entry.key)?;
            }
            Ok(())
        })?;
        Ok(table)
    }

    /// The slots from the first that a key can have.
    #[inline]
    fn slots_from(&self, key: Key) -> &[AtomicU64] {
        self.slots.get((((key >> 64) * u128::from(self.full_size)) >> 64) as usize..).unwrap_or_default()
    }

    /// One that finds no slot is left out.
    #[inline]
    fn add(&self, key: Key, digest: u64) {
        let mut free = self.slots_from(key).iter().filter(|slot| slot.load(Relaxed) == 0);
        free.any(|slot| slot.compare_exchange(0, fingerprint(key, digest), Relaxed, Relaxed).is_ok());
    }

    #[inline]
    fn find(&self, key: Key, digest: u64) -> Option<&AtomicU64> {
        let mut taken = self.slots_from(key).iter().take_while(|slot| slot.load(Relaxed) != 0);
        taken.find(|slot| slot.load(Relaxed) & !MET == fingerprint(key, digest))
    }

    /// Passes over the first row that each of its elements has, and gives the indexes of all other rows.
    /// A row is its key and its digest, or `None` if it must be kept.
    pub fn sift(&self, rows: &[Option<(Key, u64)>]) -> Vec<u32> {
        let mut others = Vec::new();
        for (group, first) in rows.chunks(GROUP).zip((0..).step_by(GROUP)) {
            // These loads do not wait for each other, as those of the look-ups would.
            let homes = group.iter().flatten().filter_map(|(key, _)| self.slots_from(*key).first());
            std::hint::black_box(homes.fold(0, |all, slot| all ^ slot.load(Relaxed)));
            for (row, index) in group.iter().zip(first..) {
                let slot = row.and_then(|(key, digest)| self.find(key, digest));
                others.extend(slot.is_none_or(|slot| slot.fetch_or(MET, Relaxed) & MET != 0).then_some(index));
            }
        }
        others
    }

    /// Whether a row of this element was passed over.
    #[inline]
    pub fn has_met(&self, entry: &Entry) -> bool {
        self.find(entry.key, entry.digest).is_some_and(|slot| slot.load(Relaxed) & MET != 0)
    }

    /// Notes that the row of this element was needed after all.
    pub fn withdraw(&self, entry: &Entry) {
        self.find(entry.key, entry.digest).iter().for_each(|slot| slot.store(TAKEN, Relaxed));
        self.was_wrong.store(true, Relaxed);
    }

    /// Whether the source must be read again. The second try passes over all but the withdrawn, and the third over none.
    pub fn tries_again(&mut self) -> bool {
        if !std::mem::take(self.was_wrong.get_mut()) {
            return false;
        }
        if std::mem::replace(&mut self.is_second_try, true) {
            self.clear();
        }
        true
    }

    /// Frees its memory, and passes over nothing from now on.
    pub fn clear(&mut self) {
        self.slots = Vec::new();
    }

    /// Forgets which rows were passed over.
    pub fn start_over(&self) {
        let met = self.slots.iter().filter(|slot| slot.load(Relaxed) & MET != 0);
        met.for_each(|slot| slot.store(slot.load(Relaxed) & !MET, Relaxed));
    }
}

/// The high bits of a key have chosen the slot, so this takes the low ones. A digest can be a small count.
#[inline]
fn fingerprint(key: Key, digest: u64) -> u64 {
    ((key >> 32) as u64 ^ digest.rotate_left(2)) & !MET | TAKEN
}
