//! How much is sent at once, and how fast.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use graphferry_connector::{Half, Traits};
use graphferry_job::Rate;
use graphferry_model::{Result, Role};
use parking_lot::{Condvar, Mutex};

use crate::env::Env;

/// A write that takes longer than this risks the server's time-out, so batches shrink.
const SLOW: Duration = Duration::from_secs(4);
/// Batches grow back while writes take less than this.
const QUICK: Duration = Duration::from_secs(1);

/// Tunes the number of writes under way, and their size, to the server.
///
/// After each round of answers it adds a lane if the time per row has held, and drops one if that
/// has jumped. Push-back drops one at once, and is followed by ever longer waits before the next try.
pub struct Limiter {
    state: Mutex<Tuning>,
    freed: Condvar,
    /// The most writes that it ever allows at once.
    pub max_lanes: usize,
}

#[derive(Debug)]
struct Tuning {
    lanes: usize,
    in_flight: usize,
    rows: usize,
    max_rows: usize,
    /// By kind of write, since some take much longer than others at any number of lanes.
    kinds: HashMap<Kind, Timing>,
    /// Rounds to wait before adding a lane, and how many to wait after the next push-back.
    hold: u32,
    next_hold: u32,
}

/// What a write is of.
type Kind = (Role, Half);

#[derive(Debug, Default)]
struct Timing {
    /// The answers of this round: how many, their rows and their time.
    round: (usize, usize, Duration),
    /// The best time per row of late, in seconds.
    baseline: Option<f64>,
}

/// The right to have one write under way.
pub struct Permit<'a> {
    limiter: &'a Limiter,
    /// How many writes were allowed at once when this one began.
    lanes: usize,
}

impl Limiter {
    /// A limiter for a sink, with no more lanes than the user allows.
    pub fn new(traits: &Traits, parallel: Option<usize>) -> Self {
        let max_lanes = parallel.unwrap_or(usize::MAX).min(traits.max_lanes).max(1);
        let rows = traits.max_rows.max(1);
        let tuning = Tuning {
            lanes: max_lanes.min(2),
            in_flight: 0,
            rows,
            max_rows: rows,
            kinds: HashMap::new(),
            hold: 0,
            next_hold: 4,
        };
        Self { state: Mutex::new(tuning), freed: Condvar::new(), max_lanes }
    }

    /// How many rows to put in a batch.
    pub fn rows(&self) -> usize {
        self.state.lock().rows
    }

    /// Waits until another write may start.
    pub fn acquire(&self) -> Permit<'_> {
        let mut state = self.state.lock();
        self.freed.wait_while(&mut state, |state| state.in_flight >= state.lanes);
        state.in_flight += 1;
        Permit { limiter: self, lanes: state.lanes }
    }

    /// The server refuses batches of this many rows.
    pub fn too_large(&self, rows: usize) {
        let mut state = self.state.lock();
        state.max_rows = state.max_rows.min(rows.div_ceil(2));
        state.rows = state.rows.min(state.max_rows);
    }
}

impl Permit<'_> {
    /// The write of `rows` rows was acknowledged after `time`.
    pub fn succeeded(self, kind: Kind, rows: usize, time: Duration) {
        let mut state = self.limiter.state.lock();
        if time > SLOW {
            state.rows = state.rows.min(rows.div_ceil(2));
        } else if time < QUICK && rows >= state.rows {
            state.rows = state.max_rows.min(state.rows + state.rows.div_ceil(4));
        }
        let lanes = state.lanes;
        let timing = state.kinds.entry(kind).or_default();
        let (answers, all_rows, all_time) = timing.round;
        timing.round = (answers + 1, all_rows + rows, all_time + time);
        if answers + 1 < 4 * lanes {
            return;
        }
        let (_, rows, time) = std::mem::take(&mut timing.round);
        let per_row = time.as_secs_f64() / rows as f64;
        // The baseline drifts up, so that a server that has become slower for good is measured anew.
        let baseline = *timing.baseline.insert(timing.baseline.map_or(per_row, |best| per_row.min(best * 1.01)));
        if per_row > 3.0 * baseline {
            state.lanes = (state.lanes - 1).max(self.limiter.max_lanes.min(2)).min(state.lanes);
        } else if state.hold > 0 {
            state.hold -= 1;
        } else if per_row < 1.5 * baseline && state.lanes < self.limiter.max_lanes {
            state.lanes += 1;
            self.limiter.freed.notify_one();
        }
    }

    /// The server pushed back, or failed.
    pub fn pushed_back(self) {
        let mut state = self.limiter.state.lock();
        // Writes that began together and fail together cost one lane, not one each.
        state.lanes = state.lanes.min(self.lanes - 1).max(1);
        if state.hold == 0 {
            (state.hold, state.next_hold) = (state.next_hold, (state.next_hold * 2).min(256));
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.limiter.state.lock().in_flight -= 1;
        self.limiter.freed.notify_one();
    }
}

/// Keeps writes under the job's rates.
pub struct Pacer {
    /// When the writes so far will have been paid for.
    paid: Mutex<Instant>,
}

impl Pacer {
    /// A pacer that owes nothing.
    pub fn new() -> Self {
        Self { paid: Mutex::new(Instant::now()) }
    }

    /// The most rows of `row_bytes` each that go out in one burst: a tenth of a second's worth.
    pub fn burst(env: &Env, row_bytes: usize) -> usize {
        let rows = |rate| match rate {
            Rate::Rows(rate) => rate as usize / 10,
            Rate::Bytes(rate) => rate as usize / 10 / row_bytes,
        };
        env.rates().map(rows).min().map_or(usize::MAX, |rows| rows.max(1))
    }

    /// Waits until these rows may be written.
    pub fn pace(&self, env: &Env, rows: usize, bytes: usize) -> Result<()> {
        let time = |rate| match rate {
            Rate::Rows(rate) => Duration::from_secs_f64(rows as f64 / rate.max(1) as f64),
            Rate::Bytes(rate) => Duration::from_secs_f64(bytes as f64 / rate.max(1) as f64),
        };
        let Some(time) = env.rates().map(time).max() else { return Ok(()) };
        let mut paid = self.paid.lock();
        // The time that the last write took counts towards this one, but idle time is not saved up.
        *paid = Instant::now().max(*paid + time);
        let due = *paid;
        drop(paid);
        env.sleep_until(due)
    }
}

#[cfg(test)]
mod tests {
    use graphferry_connector::Delivery;

    use super::*;

    const KIND: Kind = (Role::Vertices, Half::Both);

    fn limiter() -> Limiter {
        let traits = Traits {
            delivery: Delivery::Direct,
            graph: true,
            multi_label: false,
            dangling_is_legal: false,
            shared_properties: false,
            statements: false,
            max_rows: 500,
            max_bytes: 1 << 20,
            max_lanes: 64,
        };
        Limiter::new(&traits, None)
    }

    /// Runs full rounds against a server with this many workers, which refuses more than `cap` writers.
    fn drive(limiter: &Limiter, workers: usize, cap: usize, rounds: usize) -> usize {
        let mut refused = 0;
        for _ in 0..rounds {
            let lanes = limiter.state.lock().lanes;
            let time = Duration::from_millis(10).mul_f64((lanes as f64 / workers as f64).max(1.0));
            for (index, permit) in (0..lanes).map(|_| limiter.acquire()).collect::<Vec<_>>().into_iter().enumerate() {
                refused += usize::from(index >= cap);
                if index >= cap { permit.pushed_back() } else { permit.succeeded(KIND, 500, time) }
            }
        }
        refused
    }

    #[test]
    fn lanes_grow_until_the_server_is_saturated() {
        let limiter = limiter();
        drive(&limiter, 16, usize::MAX, 150);
        assert!((16..=32).contains(&limiter.state.lock().lanes));
    }

    #[test]
    fn a_slower_kind_of_write_costs_no_lanes() {
        let limiter = limiter();
        drive(&limiter, 16, usize::MAX, 150);
        let lanes = limiter.state.lock().lanes;
        (0..5 * lanes).for_each(|_| limiter.acquire().succeeded((Role::Edges, Half::First), 500, QUICK / 2));
        assert!(limiter.state.lock().lanes >= lanes);
    }

    #[test]
    fn push_back_is_provoked_ever_more_rarely() {
        let limiter = limiter();
        assert!(drive(&limiter, 16, 3, 1000) < 10);
        assert_eq!(limiter.state.lock().lanes, 3);
    }

    #[test]
    fn batches_shrink_when_slow_and_grow_back_only_to_what_the_server_takes() {
        let limiter = limiter();
        limiter.too_large(500);
        limiter.acquire().succeeded(KIND, 250, 2 * SLOW);
        assert_eq!(limiter.rows(), 125);
        drive(&limiter, 2, 2, 10);
        assert_eq!(limiter.rows(), 250);
    }
}
