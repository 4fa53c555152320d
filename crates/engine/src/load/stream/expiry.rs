//! When a stream stops trusting what it knows of the target's vertices, which somebody else can delete.
//!
//! It forgets a part of them at a time. To ask for all again at once would hold the stream up.

use std::time::{Duration, Instant};

/// The time until the first part is forgotten, and from then on that of a round through all.
const ROUND: Duration = Duration::from_secs(30);
/// Lots grow this large only while the target can hardly keep up.
const BUSY_ROWS: usize = 5000;
/// Asking for a vertex costs about as much as writing it, so the round is then this many times as long.
const BUSY_STRETCH: u32 = 10;

/// Gives each part its turn.
pub struct Expiry {
    last_lot: Instant,
    was_busy: bool,
    age: Duration,
    turns: usize,
    next: usize,
}

impl Expiry {
    /// How many parts there are.
    pub const PARTS: usize = 64;

    /// For a stream that knows nothing yet.
    pub fn new(started: Instant) -> Self {
        Self { last_lot: started, was_busy: false, age: Duration::ZERO, turns: 0, next: 0 }
    }

    /// The parts whose turn has come since the last lot, now that one of so many rows has.
    pub fn due(&mut self, now: Instant, rows: usize) -> impl Iterator<Item = usize> {
        let passed = now.saturating_duration_since(std::mem::replace(&mut self.last_lot, now));
        // A large lot after a quiet time is only a burst.
        let was_busy = std::mem::replace(&mut self.was_busy, rows >= BUSY_ROWS);
        self.age += if was_busy && self.was_busy && passed < ROUND { passed / BUSY_STRETCH } else { passed };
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
        assert_eq!(expiry.due(started + ROUND, 1).count(), 0);
        assert!(expiry.due(started + ROUND * 3 / 2, BUSY_ROWS).eq(0..half));
        assert!(expiry.due(started + ROUND * 1000, BUSY_ROWS).eq((half..Expiry::PARTS).chain(0..half)));
    }

    #[test]
    fn a_busy_stream_forgets_more_slowly() {
        let started = Instant::now();
        let mut expiry = Expiry::new(started);
        let lots = (0..=4 * BUSY_STRETCH).map(|lot| expiry.due(started + ROUND / 2 * lot, BUSY_ROWS).count());
        assert_eq!(lots.sum::<usize>(), Expiry::PARTS);
    }
}
