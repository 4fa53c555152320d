//! The messages of one partition, in order and with none missing.
//!
//! Entries can have gaps between them: a new ledger, transaction markers, aborted messages. A gap is a loss only if
//! the broker itself has moved the subscription over it, as it does for a time to live or a quota. That shows as a
//! position past an entry that it has delivered and that we have not acknowledged.

use std::time::Instant;

use graphferry_model::Result;
use graphferry_topics::{Messages, Offset, Partition, Progress, dropped};

use crate::chunks::Chunks;
use crate::subscription::{Standing, Subscription};
use crate::wire::Pending;

pub struct Feed {
    partition: Partition,
    pub subscription: Subscription,
    /// The bytes to keep ahead.
    memory: usize,
    pub start: Offset,
    pub next: Offset,
    acknowledged: Offset,
    /// Where the broker has moved the subscription.
    moved_to: Offset,
    end: Offset,
    /// When the last standing was asked for.
    asked: Instant,
    /// The messages in an entry, of late.
    pub batch: f64,
    chunks: Chunks,
}

impl Feed {
    /// Reads a new subscription from `from` on, which it must not be past, or else from its own position.
    pub fn new(partition: &Partition, subscription: Subscription, from: Offset, memory: usize) -> Result<Self> {
        let asked = Instant::now();
        let Standing { position, end, last_batch } = subscription.standing()?;
        let start = if from == Offset::default() { position } else { from };
        subscription.keep_ahead(memory);
        Ok(Self {
            partition: partition.clone(),
            subscription,
            memory,
            start,
            next: start,
            acknowledged: start,
            moved_to: position,
            end,
            asked,
            batch: last_batch as f64,
            chunks: Chunks::default(),
        })
    }

    /// Takes in a standing that was asked for at some time.
    pub fn learn(&mut self, Standing { position, end, .. }: Standing, asked: Instant) {
        (self.end, self.asked) = (end, asked);
        let waiting = self.subscription.inbox().first().map(|(entry, _)| entry.offset);
        if position <= self.next {
            return;
        }
        if self.next > self.acknowledged || waiting.is_some_and(|offset| offset < position) {
            self.moved_to = position;
        } else if self.next >= self.moved_to {
            // It has only passed what is no message.
            (self.next, self.acknowledged) = (position, position);
        }
    }

    pub fn take(&mut self, bytes: usize, into: &mut Messages) -> Result<Progress> {
        let before = self.next;
        let is_drained = loop {
            let mut inbox = self.subscription.inbox();
            inbox.check()?;
            let first = inbox.first().map(|(entry, arrived)| (entry.offset, *arrived));
            if into.bytes() >= bytes {
                break first.is_none();
            }
            if first.is_none_or(|(offset, _)| offset > self.next) && self.next < self.moved_to {
                // The messages before the gap are handed over first.
                if self.next > before {
                    break false;
                }
                return Err(dropped(&self.partition, self.next));
            }
            if first.is_some_and(|(offset, arrived)| offset > self.next && arrived > self.asked) {
                drop(inbox);
                let asked = Instant::now();
                self.learn(self.subscription.standing()?, asked);
                continue;
            }
            let Some(entry) = inbox.pop() else { break true };
            drop(inbox);
            let after = Offset { entry: entry.offset.entry + 1, ..entry.offset };
            if after > self.next {
                self.batch += (f64::from(entry.messages()) - self.batch) / 8.0;
                if let Some(whole) = self.chunks.join(entry) {
                    whole.unpack(self.next, into);
                }
                self.next = after;
            }
        };
        self.subscription.keep_ahead(self.memory);
        Ok(Progress { next: self.next, is_caught_up: is_drained && self.next >= self.end })
    }

    /// Acknowledges the whole entries and messages before a position, and gives where that is, if it is news.
    pub fn acknowledge(&mut self, position: Offset) -> Option<(Offset, Pending)> {
        // A partition that is lost is read again from the last position.
        self.subscription.inbox().check().ok()?;
        let position = self.chunks.whole_from(Offset { index: 0, ..position.min(self.next) });
        (position > self.acknowledged).then(|| {
            self.acknowledged = position;
            (position, self.subscription.acknowledge(position))
        })
    }
}
