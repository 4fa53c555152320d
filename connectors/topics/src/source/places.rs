//! Which partitions there are, where to start and stop in them, and how a checkpoint holds that.

use std::collections::BTreeMap;
use std::sync::Arc;

use graphferry_connector::Cursor;
use graphferry_model::{Error, Result};
use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use super::options::{Bound, Given, Settings};
use crate::{At, Broker, Offset, Partition, Places, dropped};

/// The topics to read.
#[derive(Clone)]
pub enum Subscription {
    Named(Vec<String>),
    Matching(Regex),
}

impl Subscription {
    /// Their partitions as of now, topic by topic.
    pub fn partitions(&self, broker: &dyn Broker) -> Result<Vec<Partition>> {
        let topics = match self {
            Self::Named(topics) => topics.clone(),
            Self::Matching(pattern) => {
                let mut topics = broker.topics()?;
                topics.retain(|topic| pattern.is_match(topic));
                topics.sort();
                topics
            }
        };
        let mut partitions = Vec::new();
        for topic in topics {
            let count = match (broker.partitions(&topic)?, self) {
                (None, Self::Named(_)) => return Err(Error::unknown("topic", &topic, broker.topics()?)),
                (count, _) => count.unwrap_or(0),
            };
            let topic: Arc<str> = topic.into();
            partitions.extend((0..count).map(|number| Partition { topic: topic.clone(), number }));
        }
        Ok(partitions)
    }
}

/// Finds the positions that a source's options mean.
#[derive(Clone, Copy)]
pub struct Finder<'a> {
    pub broker: &'a dyn Broker,
    pub settings: &'a Settings,
    pub partitions: &'a [Partition],
}

impl Finder<'_> {
    /// Where `start` moves a reader that has these positions.
    pub fn moves(self, committed: &Places) -> Result<Places> {
        // A partition that is new to a topic is read from its first message.
        let is_new = |partition: &Partition| committed.keys().all(|other| other.topic != partition.topic);
        let moved: Vec<_> = self.partitions.iter().filter(|one| self.settings.rewind || is_new(one)).cloned().collect();
        match self.settings.start.as_ref().filter(|_| !moved.is_empty()) {
            None => Ok(Places::new()),
            Some(Bound::Earliest) => self.broker.find(&moved, At::Earliest),
            Some(Bound::Latest) => self.broker.find(&moved, At::Latest),
            Some(&Bound::Time(time)) => self.at_time(&moved, time),
            Some(Bound::Offsets(given)) => {
                let mut places = Given::places(given, self.partitions, self.broker.has_ledgers())?;
                places.retain(|partition, _| moved.contains(partition));
                let ends = self.broker.find(&moved, At::Latest)?;
                if let Some((partition, end)) = ends.iter().find(|(at, end)| places.get(*at) > Some(*end)) {
                    return Err(Error::usage(format!("`start` is past the end of {partition}, which is {end}")));
                }
                self.keep_up(&mut places).map(|_| places)
            }
        }
    }

    fn at_time(self, partitions: &[Partition], time: i64) -> Result<Places> {
        let places = self.broker.find(partitions, At::Time(time))?;
        if self.settings.skip_dropped || time > now() {
            return Ok(places);
        }
        // Unless an older message is left, nothing tells how new the dropped ones were.
        for (partition, first) in self.broker.find(partitions, At::Earliest)? {
            if places.get(&partition) == Some(&first) && self.broker.has_dropped(&partition, Offset::default())? {
                let time = chrono::DateTime::from_timestamp_millis(time).unwrap_or_default();
                let message =
                    format!("the broker has dropped messages of {partition}, and has none from before {time}");
                return Err(Error { message, ..dropped(&partition, time) });
            }
        }
        Ok(places)
    }

    /// Where a reader starts that joins no group, but takes the position of one that the user has named.
    pub fn starts(self) -> Result<Places> {
        let committed = self.settings.group.as_ref().map(|group| self.broker.committed(group, self.partitions));
        let committed = committed.transpose()?.unwrap_or_default();
        let mut places = self.broker.find(self.partitions, At::Earliest)?;
        let moves = self.moves(&committed)?;
        places.extend(committed.into_iter().chain(moves));
        Ok(places)
    }

    /// Where to stop: at the end as it is now, unless `stop` says otherwise. `None` while its time is yet to come.
    pub fn ends(self) -> Result<Option<Places>> {
        /// For messages that are on their way, and clocks that differ.
        const GRACE: i64 = 1000;
        Ok(Some(match &self.settings.stop {
            Some(Bound::Time(time)) if now() < time.saturating_add(GRACE) => return Ok(None),
            Some(Bound::Time(time)) => self.broker.find(self.partitions, At::Time(*time))?,
            Some(Bound::Offsets(given)) => {
                let mut ends = self.broker.find(self.partitions, At::Latest)?;
                ends.extend(Given::places(given, self.partitions, self.broker.has_ledgers())?);
                ends
            }
            _ => self.broker.find(self.partitions, At::Latest)?,
        }))
    }

    /// Fails if the broker has dropped a position. With `dropped=skip` it moves each such one, and gives a note.
    pub fn keep_up(self, places: &mut Places) -> Result<Vec<String>> {
        let partitions: Vec<Partition> = places.keys().cloned().collect();
        if partitions.is_empty() {
            return Ok(Vec::new());
        }
        let ends = self.broker.find(&partitions, At::Latest)?;
        let mut notes = Vec::new();
        for (partition, first) in self.broker.find(&partitions, At::Earliest)? {
            let Some(position) = places.get_mut(&partition) else { continue };
            let is_within = first <= *position && Some(&*position) <= ends.get(&partition);
            if is_within || !self.broker.has_dropped(&partition, *position)? {
                continue;
            }
            let error = dropped(&partition, *position);
            if !self.settings.skip_dropped {
                return Err(error);
            }
            notes.push(format!("{error}; going on from {first}"));
            *position = first;
        }
        Ok(notes)
    }
}

/// Milliseconds since 1970.
pub fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

/// Positions by topic and partition.
pub fn to_cursor<'a>(places: impl IntoIterator<Item = (&'a Partition, &'a Offset)>) -> Cursor {
    let mut topics: BTreeMap<&str, BTreeMap<u32, String>> = BTreeMap::new();
    for (partition, offset) in places {
        topics.entry(&partition.topic).or_default().insert(partition.number, offset.to_string());
    }
    json!(topics)
}

pub fn from_cursor(cursor: &Cursor) -> Result<Places> {
    let invalid = || Error::failed(format!("`{cursor}` is not a place in topics"));
    let mut places = Places::new();
    for (topic, offsets) in BTreeMap::<String, BTreeMap<u32, String>>::deserialize(cursor).map_err(|_| invalid())? {
        let topic: Arc<str> = topic.into();
        for (number, offset) in offsets {
            places.insert(Partition { topic: topic.clone(), number }, offset.parse().map_err(|_| invalid())?);
        }
    }
    Ok(places)
}
