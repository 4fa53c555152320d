//! When a stream stops trusting what it knows of the target's vertices, which somebody else can delete.
//!
//! It forgets a part of them at a time. To ask for all again at once would hold the stream up.

use std::time::{Duration, Instant};

/// The time until the first part is forgotten, and from then on that of a round through all.
const ROUND: Duration = Duration::from_secs(30);
/// A smaller lot spends its time on the way to the target, which has room to spare.
const BUSY_ROWS: usize = 1000;
/// Asking for a vertex costs about as much as writing it, so time that was spent on writing counts this many times less.
const BUSY_STRETCH: u32 = 10;

/// Gives each part its turn.
pub struct Expiry {
    last_lot: Instant,
    /// The time of writing since then.
    busy: Duration,
    age: Duration,
    turns: usize,
    next: usize,
}

impl Expiry {
    /// How many parts there are.
    pub const PARTS: usize = 64;

    /// For a stream that knows nothing yet.
    pub fn new(started: Instant) -> Self {
        Self { last_lot: started, busy: Duration::ZERO, age: Duration::ZERO, turns: 0, next: 0 }
    }

    /// Notes the time that a lot took.
    pub fn wrote(&mut self, rows: usize, time: Duration) {
        // A target that took this long was down, and may have come back with other data.
        self.busy += if rows >= BUSY_ROWS && time < ROUND { time } else { Duration::ZERO };
    }

    /// The parts whose turn has come since the last lot.
    pub fn due(&mut self, now: Instant) -> impl Iterator<Item = usize> {
        let passed = now.saturating_duration_since(std::mem::replace(&mut self.last_lot, now));
        let busy = std::mem::take(&mut self.busy).min(passed);
        self.age += passed - busy + busy / BUSY_STRETCH;
        let rounds = self.age.saturating_sub(ROUND).div_duration_f64(ROUND);
        let done = std::mem::replace(&mut self.turns, (rounds * Self::PARTS as f64) as usize);
        (done..self.turns).take(Self::PARTS).map(|_| self.next_part())
    }

    /// The part that was forgotten the longest ago.
    pub fn next_part(&mut self) -> usize {
        self.next += 1;
        (self.next - 1) % Self::PARTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_round_forgets_each_part_once_however_long_the_stream_was_idle() {
        let (started, half) = (Instant::now(), Expiry::PARTS / 2);
        let mut expiry = Expiry::new(started);
        assert_eq!(expiry.due(started + ROUND).count(), 0);
        assert!(expiry.due(started + ROUND * 3 / 2).eq(0..half));
        assert!(expiry.due(started + ROUND * 1000).eq((half..Expiry::PARTS).chain(0..half)));
    }

    #[test]
    fn a_busy_stream_forgets_more_slowly() {
        let started = Instant::now();
        let mut expiry = Expiry::new(started);
        let mut forgotten = |at, rows, time| {
            expiry.wrote(rows, time);
            expiry.due(started + at).count()
        };
        let lots = (1..=4 * BUSY_STRETCH).map(|lot| forgotten(ROUND / 2 * lot, BUSY_ROWS, ROUND / 2));
        assert_eq!(lots.sum::<usize>(), Expiry::PARTS);
        let end = ROUND * 2 * BUSY_STRETCH;
        assert_eq!(forgotten(end + ROUND, BUSY_ROWS, ROUND), Expiry::PARTS, "after an outage");
        assert_eq!(forgotten(end + ROUND * 3 / 2, 1, ROUND / 2), Expiry::PARTS / 2, "in a trickle");
    }
}
