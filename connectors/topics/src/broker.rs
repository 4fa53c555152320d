//! What a kind of broker must be able to do. Every call blocks, for a bounded time, and a fault that may pass is an
//! error of kind `Transient`.

use std::collections::BTreeMap;
use std::time::Duration;

use graphferry_connector::{WriteError, Written};
use graphferry_model::Result;

use crate::message::{Messages, Offset, Partition};

/// A position in each of some partitions: the messages at or after it are yet to be read.
pub type Places = BTreeMap<Partition, Offset>;

/// A position that the broker can find.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum At {
    /// That of the first message that it keeps.
    Earliest,
    /// Past the last committed message. A consumer that has read them all reports this position or a later one.
    Latest,
    /// That of the first message at or after a time, in milliseconds since 1970, or else `Latest`. It equals
    /// `Earliest` if that is the first message kept.
    Time(i64),
    /// About this many messages before the end. It is only for a sample, so `Earliest` will do.
    Last(u64),
}

/// A cluster of brokers. Topics are named as the user names them.
pub trait Broker: Send + Sync {
    /// The topics that a pattern is matched against. Not the broker's own.
    fn topics(&self) -> Result<Vec<String>>;

    /// How many partitions a topic has, or `None` if it does not exist. It must not be created.
    fn partitions(&self, topic: &str) -> Result<Option<u32>>;

    /// Whether its offsets have ledgers, so that the difference of two is no number of messages.
    fn has_ledgers(&self) -> bool {
        false
    }

    /// A position in each of the partitions.
    fn find(&self, partitions: &[Partition], at: At) -> Result<Places>;

    /// About how many messages follow these positions. A broker that has ledgers must count them its own way.
    fn behind(&self, places: &Places) -> Result<u64> {
        let ends = self.find(&places.keys().cloned().collect::<Vec<_>>(), At::Latest)?;
        Ok(places.iter().filter_map(|(partition, place)| ends.get(partition)?.entry.checked_sub(place.entry)).sum())
    }

    /// Whether it has dropped a message at or after `position`. At the default offset: whether it has dropped any.
    fn has_dropped(&self, partition: &Partition, position: Offset) -> Result<bool>;

    /// A group's position in those of the partitions where it has one.
    fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Places>;

    /// Moves a group that has no members, backwards or forwards. While it has some, this can fail as `Transient`.
    fn reset(&self, group: &str, places: &Places) -> Result<()>;

    /// Whether a member's `commit` can also move its group backwards.
    fn commits_backwards(&self) -> bool {
        false
    }

    /// Reads partitions from these positions on, in no group. It keeps about `memory` bytes of messages ahead.
    fn read(&self, from: &Places, memory: usize) -> Result<Box<dyn Consumer>>;

    /// Joins a group, to read a share of the partitions from the group's position, or else from the earliest.
    fn join(&self, group: &str, partitions: &[Partition], memory: usize) -> Result<Box<dyn Consumer>>;

    /// Writes messages, whose offsets and times are ignored, and returns once the broker has acknowledged them. Those
    /// with one key go to one partition, in order, unless `partition` is given. Called from several threads.
    fn send(&self, topic: &str, partition: Option<u32>, messages: &Messages) -> Result<Written, WriteError>;
}

/// Which partitions a consumer reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Share {
    /// The group has not decided yet.
    Undecided,
    /// These, which can be none, each with the position that it started from.
    Holds(Places),
    /// They are about to change. Nothing more is taken; what the target holds is committed, then comes `restart`.
    Changing,
}

/// How far a partition has been taken.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    /// Past the messages taken so far, and past any transaction markers and aborted messages that are known to follow.
    pub next: Offset,
    /// As far as is known, the broker has no more committed messages. Until then other partitions are held back.
    pub is_caught_up: bool,
}

/// Reads committed messages, each partition in order and at its own pace. After an error it is dropped, which leaves
/// its group. It can go for hours without a call while a target is down, and should keep its partitions meanwhile.
pub trait Consumer: Send {
    /// Waits until something has arrived since the last call, or for `timeout` at most. Between two calls of `restart`
    /// the answers go from `Undecided` to one `Holds` to `Changing`.
    fn wait(&mut self, timeout: Duration) -> Result<Share>;

    /// Appends the messages that have arrived from a partition that it holds, until `into` has about `bytes`. It does
    /// not wait. Having to pass over messages that the broker dropped is the error [`dropped`](crate::dropped).
    fn take(&mut self, partition: &Partition, bytes: usize, into: &mut Messages) -> Result<Progress>;

    /// Stores the group's position. Partitions that it no longer holds are passed over. Only after `join`.
    fn commit(&mut self, places: &Places) -> Result<()>;

    /// Lets a change of partitions go ahead, and goes back to the group's position in all. Only after `join`.
    /// It must not make the other members' shares change, or members would restart each other for ever.
    fn restart(&mut self) -> Result<()>;
}
