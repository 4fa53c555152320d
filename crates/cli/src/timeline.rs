//! How many rows the process has dealt with, over time.

use graphferry_engine::{Activity, Progress};

/// With more slices than this, each two become one, so a stream that runs for months takes no more memory.
const MAX_SLICES: usize = 120;
/// Rows are reported in lots. A lot counts for the seconds since the report before it, but no more than these.
const LONGEST_LOT: f64 = 10.0;

/// Slices of equal length, from the start of the process.
#[derive(Clone)]
pub struct Timeline {
    /// The seconds of a slice.
    pub step: f64,
    pub slices: Vec<Slice>,
    /// The second that the last slice has reached.
    pub end: f64,
    /// The latest activity, and its count of rows once it has given one.
    latest: (Activity, Option<u64>),
}

/// A stretch of time.
#[derive(Clone, Copy)]
pub struct Slice {
    /// What was under way in it.
    pub activity: Activity,
    pub checked: f64,
    pub written: f64,
}

impl Default for Timeline {
    fn default() -> Self {
        Self { step: 1e-4, slices: Vec::new(), end: 0.0, latest: (Activity::Opening, None) }
    }
}

impl Timeline {
    /// Takes note of the progress at a second.
    pub fn record(&mut self, now: f64, Progress { activity, done, counts, .. }: Progress) {
        let count = if activity == Activity::Checking { done } else { counts.written };
        // A load can start with the count of earlier phases or processes. A pass that checks starts from nothing.
        let rows = match (self.latest, activity) {
            ((Activity::Checking, Some(before)), Activity::Checking) if before <= count => count - before,
            (_, Activity::Checking) => count,
            ((Activity::Loading, Some(before)), Activity::Loading | Activity::Finishing) => {
                count.saturating_sub(before)
            }
            _ => 0,
        };
        let start = self.end.max(now - LONGEST_LOT);
        self.extend(now);
        self.latest = (activity, Some(count));
        let first = ((start / self.step) as usize).min(self.slices.len() - 1);
        for (index, slice) in self.slices.iter_mut().enumerate().skip(first) {
            let shared = now.min((index + 1) as f64 * self.step) - start.max(index as f64 * self.step);
            let share = if now > start { shared.max(0.0) / (now - start) } else { 1.0 };
            *(if activity == Activity::Checking { &mut slice.checked } else { &mut slice.written }) +=
                share * rows as f64;
        }
    }

    /// Lets the latest activity go on until a second.
    pub fn extend(&mut self, now: f64) {
        while now / self.step >= MAX_SLICES as f64 {
            let pairs = self.slices.chunks(2).map(|pair| Slice {
                activity: pair[pair.len() - 1].activity,
                checked: pair.iter().map(|slice| slice.checked).sum(),
                written: pair.iter().map(|slice| slice.written).sum(),
            });
            (self.slices, self.step) = (pairs.collect(), 2.0 * self.step);
        }
        self.end = self.end.max(now);
        let idle = Slice { activity: self.latest.0, checked: 0.0, written: 0.0 };
        self.slices.resize((self.end / self.step) as usize + 1, idle);
    }
}

#[cfg(test)]
mod tests {
    use graphferry_engine::Counts;

    use super::*;

    #[test]
    fn a_resumed_load_keeps_its_own_rows_and_its_stall() {
        let mut timeline = Timeline::default();
        let written = (0..=1000).map(|second| (second, 5000 + second * 10)).chain([(5000, 15_100)]);
        for (second, written) in written {
            let counts = Counts { written, ..Counts::default() };
            timeline
                .record(second as f64, Progress { activity: Activity::Loading, done: written, total: None, counts });
        }
        assert!(timeline.slices.len() <= MAX_SLICES);
        assert_eq!(timeline.slices.iter().map(|slice| slice.written).sum::<f64>().round(), 10_100.0);
        let rate = |second: f64| (timeline.slices[(second / timeline.step) as usize].written / timeline.step).round();
        assert_eq!((rate(500.0), rate(3000.0)), (10.0, 0.0));
    }
}
