//! Takes the messages of several partitions, in the order of their times or one partition after another.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use graphferry_connector::Cursor;
use graphferry_model::Result;

use super::places::to_cursor;
use crate::{Consumer, Message, Messages, Offset, Partition, Places, Progress};

/// The size at which a lot is handed on.
const LOT_BYTES: usize = 1 << 20;
/// How long a partition that gives nothing, although it has more, holds the others back.
const HOLD: Duration = Duration::from_secs(5);

/// Messages in the order that they apply.
#[derive(Default)]
pub struct Lot {
    messages: Messages,
    partitions: Vec<Partition>,
}

impl Lot {
    fn push(&mut self, partition: &Partition, from: &Messages, index: usize) {
        let message = from.get(index).unwrap_or_default();
        match from.fault(index) {
            Some(reason) => self.messages.push_bad(message.offset, message.time, reason.to_owned()),
            None => self.messages.push(message),
        }
        self.partitions.push(partition.clone());
    }

    pub fn fault(&self, index: usize) -> Option<&str> {
        self.messages.fault(index)
    }

    pub fn get(&self, index: usize) -> (&Partition, Message<'_>) {
        (&self.partitions[index], self.messages.get(index).unwrap_or_default())
    }

    pub fn len(&self) -> usize {
        self.messages.len()
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.messages.bytes() >= LOT_BYTES
    }

    pub fn clear(&mut self) {
        self.messages.clear();
        self.partitions.clear();
    }
}

/// What is being read of one partition.
struct Lane {
    partition: Partition,
    buffer: Messages,
    /// The index of the buffer's first message that is not handed on.
    head: usize,
    progress: Progress,
    /// Past the messages that are handed on.
    position: Offset,
    end: Option<Offset>,
    /// How many more messages it may give.
    quota: u64,
    starved_since: Option<Instant>,
}

impl Lane {
    fn is_done(&self) -> bool {
        self.quota == 0 || self.end.is_some_and(|end| self.position >= end)
    }

    /// Moves to the next message, or past what is known to hold none.
    fn settle(&mut self) {
        let next = self.buffer.get(self.head).map_or(self.progress.next, |message| message.offset);
        self.position = self.position.max(self.end.map_or(next, |end| next.min(end)));
    }

    /// The time of its next message, if that has arrived.
    fn peek(&mut self, consumer: &mut dyn Consumer, bytes: usize) -> Result<Option<i64>> {
        if self.head == self.buffer.len() && !self.is_done() {
            self.buffer.clear();
            self.head = 0;
            self.progress = consumer.take(&self.partition, bytes, &mut self.buffer)?;
            let is_starved = self.buffer.is_empty() && !self.progress.is_caught_up;
            self.starved_since = is_starved.then(|| self.starved_since.unwrap_or_else(Instant::now));
            self.settle();
        }
        Ok(self.buffer.get(self.head).filter(|_| !self.is_done()).map(|message| message.time))
    }

    fn hand_on(&mut self, lot: &mut Lot) {
        lot.push(&self.partition, &self.buffer, self.head);
        (self.head, self.quota) = (self.head + 1, self.quota - 1);
        self.settle();
    }

    fn holds_back(&self) -> bool {
        !self.is_done() && self.starved_since.is_some_and(|since| since.elapsed() < HOLD)
    }
}

/// The partitions of a consumer.
pub struct Lanes(Vec<Lane>);

impl Lanes {
    /// Where nothing else decides, partitions go in the order of `listed`. Each gives `quota` messages at most.
    pub fn new(from: &Places, listed: &[Partition], quota: u64) -> Self {
        let lane = |(partition, &position): (&Partition, &Offset)| Lane {
            partition: partition.clone(),
            buffer: Messages::default(),
            head: 0,
            progress: Progress { next: position, ..Progress::default() },
            position,
            end: None,
            quota,
            starved_since: None,
        };
        let mut lanes: Vec<Lane> = from.iter().map(lane).collect();
        lanes.sort_by_cached_key(|lane| listed.iter().position(|partition| *partition == lane.partition));
        Self(lanes)
    }

    /// Makes each partition end at its place, and one that has none where it is.
    pub fn end_at(&mut self, ends: &Places) {
        for lane in &mut self.0 {
            lane.end = Some(ends.get(&lane.partition).copied().unwrap_or(lane.position));
        }
    }

    pub fn are_done(&self) -> bool {
        self.0.iter().all(Lane::is_done)
    }

    /// Past the messages that are handed on.
    pub fn cursor(&self) -> Cursor {
        to_cursor(self.0.iter().map(|lane| (&lane.partition, &lane.position)))
    }

    /// Adds the oldest messages that have arrived, up to the first at or after the time `until`.
    pub fn fill_by_time(&mut self, consumer: &mut dyn Consumer, until: Option<i64>, lot: &mut Lot) -> Result<()> {
        let bytes = (4 * LOT_BYTES / self.0.len().max(1)).min(LOT_BYTES / 8);
        let mut heads = BinaryHeap::with_capacity(self.0.len());
        for (index, lane) in self.0.iter_mut().enumerate() {
            heads.extend(lane.peek(consumer, bytes)?.map(|time| Reverse((time, index))));
        }
        if self.0.iter().any(Lane::holds_back) {
            return Ok(());
        }
        while let Some(Reverse((time, index))) = heads.pop() {
            if lot.is_full() || until.is_some_and(|until| time >= until) {
                break;
            }
            let lane = &mut self.0[index];
            lane.hand_on(lot);
            match lane.peek(consumer, bytes)? {
                Some(time) => heads.push(Reverse((time, index))),
                None if lane.holds_back() => break,
                None => {}
            }
        }
        Ok(())
    }

    /// Adds messages in an order that is the same at each reading.
    pub fn fill_in_turn(&mut self, consumer: &mut dyn Consumer, lot: &mut Lot) -> Result<()> {
        for lane in &mut self.0 {
            while !lot.is_full() && lane.peek(consumer, LOT_BYTES / 8)?.is_some() {
                lane.hand_on(lot);
            }
            if !lane.is_done() {
                break;
            }
        }
        Ok(())
    }
}
