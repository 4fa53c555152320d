//! What has arrived for one consumer, and how much more the broker may send.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use graphferry_model::{Error, Result};
use parking_lot::{Condvar, Mutex};

use super::Entry;

/// A permit is for one message, but the broker can answer each with a whole entry.
const MOST_PERMITS: usize = 1000;
const FIRST_PERMITS: usize = 8;

/// Wakes a thread that waits for any of several inboxes.
#[derive(Default)]
pub struct Bell {
    has_rung: Mutex<bool>,
    ringing: Condvar,
}

impl Bell {
    pub fn ring(&self) {
        *self.has_rung.lock() = true;
        self.ringing.notify_one();
    }

    /// Returns once it has rung since the last call, or after `timeout`.
    pub fn wait(&self, timeout: Duration) {
        let mut has_rung = self.has_rung.lock();
        self.ringing.wait_while_for(&mut has_rung, |has_rung| !*has_rung, timeout);
        *has_rung = false;
    }
}

#[derive(Default)]
pub struct Inbox {
    pub bell: Arc<Bell>,
    /// Whether it is this consumer's turn in a failover subscription, once the broker has said so.
    pub is_active: Option<bool>,
    /// Why nothing more will arrive.
    pub failure: Option<Error>,
    /// The bytes to keep ahead.
    pub budget: usize,
    entries: VecDeque<(Entry, Instant)>,
    bytes: usize,
    /// About the size of the largest entry of late.
    entry_bytes: usize,
    /// Those that the broker has left. A batch can take it below zero.
    permits: i64,
}

impl Inbox {
    pub fn new(bell: Arc<Bell>) -> Self {
        Self { bell, ..Self::default() }
    }

    /// Fails if nothing more will arrive.
    pub fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    pub fn push(&mut self, entry: Entry) {
        self.permits -= i64::from(entry.messages());
        self.bytes += entry.bytes();
        self.entry_bytes = entry.bytes().max(self.entry_bytes - self.entry_bytes / 8);
        self.entries.push_back((entry, Instant::now()));
    }

    /// The first entry, and when it arrived.
    pub fn first(&self) -> Option<&(Entry, Instant)> {
        self.entries.front()
    }

    pub fn pop(&mut self) -> Option<Entry> {
        self.entries.pop_front().map(|(entry, _)| entry).inspect(|entry| self.bytes -= entry.bytes())
    }

    /// The permits to give the broker now, if it is worth a command.
    pub fn grant(&mut self) -> Option<u32> {
        let room = self.budget.checked_sub(self.bytes).filter(|room| *room > 0)?;
        let wanted = room.checked_div(self.entry_bytes).map_or(FIRST_PERMITS, |fit| fit.clamp(1, MOST_PERMITS)) as i64;
        let more = (self.permits <= wanted / 2).then(|| (wanted - self.permits).min(i32::MAX.into()))?;
        self.permits += more;
        Some(more as u32)
    }
}
