//! When a stream stops trusting what it knows of the target's vertices, which somebody else can delete.
//!
//! It forgets a part of them at a time. To ask for all again at once would hold the stream up.

use std::time::{Duration, Instant};

/// The time until the first part is forgotten, and from then on that of a round through all.
const ROUND: Duration = Duration::from_secs(30);

/// Gives each part its turn.
pub struct Expiry {
    started: Instant,
    turns: usize,
}

impl Expiry {
    /// How many parts there are.
    pub const PARTS: usize = 64;

    /// For a stream that knows nothing yet.
    pub fn new(started: Instant) -> Self {
        Self { started, turns: 0 }
    }

    /// The parts whose turn has come since the last call.
    pub fn due(&mut self, now: Instant) -> impl Iterator<Item = usize> + use<> {
        let rounds = now.saturating_duration_since(self.started + ROUND).div_duration_f64(ROUND);
        let done = std::mem::replace(&mut self.turns, (rounds * Self::PARTS as f64) as usize);
        (done..self.turns).take(Self::PARTS).map(|turn| turn % Self::PARTS)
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
}
