//! Reads a fixed stretch of some partitions, in no group.

use std::time::{Duration, Instant};

use graphferry_connector::{Context, Cursor};
use graphferry_model::Result;

use super::lanes::{Lanes, Lot};
use super::places::Finder;
use crate::{At, Consumer, Places, Share};

const PAUSE: Duration = Duration::from_millis(50);
/// After this long without a message, the broker is asked whether it is still there.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Stretch<'a> {
    finder: Finder<'a>,
    context: &'a Context,
    /// `None` if there is nothing to read.
    consumer: Option<Box<dyn Consumer>>,
    lanes: Lanes,
    /// The messages at hand.
    pub lot: Lot,
}

impl<'a> Stretch<'a> {
    /// The messages between two places, and of each partition `quota` at most.
    pub fn open(finder: Finder<'a>, context: &'a Context, from: &Places, to: &Places, quota: u64) -> Result<Self> {
        let mut lanes = Lanes::new(from, finder.partitions, quota);
        lanes.end_at(to);
        let mut unread = from.clone();
        unread.retain(|partition, start| Some(&*start) < to.get(partition));
        let consumer = (!unread.is_empty()).then(|| finder.broker.read(&unread, context.memory / 8)).transpose()?;
        Ok(Self { finder, context, consumer, lanes, lot: Lot::default() })
    }

    /// The last messages of each partition.
    pub fn sample(finder: Finder<'a>, context: &'a Context) -> Result<Self> {
        let each = (20_000 / finder.partitions.len().max(1) as u64).clamp(10, 1000);
        let from = finder.broker.find(finder.partitions, At::Last(each))?;
        Self::open(finder, context, &from, &finder.broker.find(finder.partitions, At::Latest)?, each)
    }

    /// Moves to the next lot, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        self.lot.clear();
        let Some(consumer) = &mut self.consumer else { return Ok(false) };
        let (mut pause, mut heard) = (Duration::ZERO, Instant::now());
        while !self.lot.is_full() && !self.lanes.are_done() {
            self.context.check_stop()?;
            let before = self.lot.len();
            if let Share::Holds(_) = consumer.wait(pause)? {
                self.lanes.fill_in_turn(&mut **consumer, &mut self.lot)?;
            }
            pause = PAUSE;
            if self.lot.len() > before {
                heard = Instant::now();
            } else if heard.elapsed() > SILENCE {
                self.finder.broker.find(self.finder.partitions, At::Latest)?;
                heard = Instant::now();
            }
        }
        Ok(!self.lot.is_empty())
    }

    /// Past the lot.
    pub fn cursor(&self) -> Cursor {
        self.lanes.cursor()
    }
}
