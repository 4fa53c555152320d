//! Messages, and where they are.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use graphferry_model::Error;

/// A partition of a topic. A topic that has none is partition 0.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Partition {
    /// The topic.
    pub topic: Arc<str>,
    /// Its number, from 0.
    pub number: u32,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "partition {} of `{}`", self.number, self.topic)
    }
}

/// A place in a partition. It is written `ENTRY`, or `LEDGER:ENTRY[:INDEX]`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Offset {
    /// Pulsar's ledger.
    pub ledger: Option<u64>,
    /// Kafka's offset, or Pulsar's entry.
    pub entry: u64,
    /// The message's index in Pulsar's entry.
    pub index: u32,
}

impl From<u64> for Offset {
    fn from(entry: u64) -> Self {
        Self { entry, ..Self::default() }
    }
}

impl fmt::Display for Offset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ledger {
            Some(ledger) => write!(f, "{ledger}:{}:{}", self.entry, self.index),
            None => write!(f, "{}", self.entry),
        }
    }
}

impl FromStr for Offset {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let numbers: Option<Vec<u64>> = text.split(':').map(|part| part.parse::<i64>().ok()?.try_into().ok()).collect();
        match numbers.as_deref() {
            Some(&[entry]) => Ok(entry.into()),
            Some(&[ledger, entry]) => Ok(Self { ledger: Some(ledger), entry, index: 0 }),
            Some(&[ledger, entry, index @ ..=0xffff_ffff]) => {
                Ok(Self { ledger: Some(ledger), entry, index: index as u32 })
            }
            _ => Err(format!("`{text}` is not an offset")),
        }
    }
}

/// The error for a position whose messages the broker no longer has.
pub fn dropped(partition: &Partition, position: impl fmt::Display) -> Error {
    Error::failed(format!("the broker no longer has all messages of {partition} from {position} on"))
        .help("load the target anew from a snapshot, or go on without those messages with the option `dropped=skip`")
}

/// One message.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Message<'a> {
    /// Its place in its partition.
    pub offset: Offset,
    /// Its time, in milliseconds since 1970.
    pub time: i64,
    /// Its key.
    pub key: Option<&'a [u8]>,
    /// Its value, which a tombstone lacks.
    pub value: Option<&'a [u8]>,
}

#[derive(Debug, Clone)]
struct Entry {
    offset: Offset,
    time: i64,
    key: Option<Range<usize>>,
    value: Option<Range<usize>>,
}

/// Messages in one buffer.
#[derive(Debug, Clone, Default)]
pub struct Messages {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// Why some could not be decoded, by index.
    faults: BTreeMap<usize, String>,
}

impl Messages {
    /// Appends a copy of a message.
    pub fn push(&mut self, message: Message) {
        let mut keep = |part: &[u8]| {
            self.bytes.extend_from_slice(part);
            self.bytes.len() - part.len()..self.bytes.len()
        };
        let (key, value) = (message.key.map(&mut keep), message.value.map(&mut keep));
        self.entries.push(Entry { offset: message.offset, time: message.time, key, value });
    }

    /// Appends a message that the wire could not decode, so that it is rejected for this reason.
    pub fn push_bad(&mut self, offset: Offset, time: i64, reason: String) {
        self.faults.insert(self.len(), reason);
        self.push(Message { offset, time, ..Message::default() });
    }

    /// Why the message with this index could not be decoded.
    pub fn fault(&self, index: usize) -> Option<&str> {
        self.faults.get(&index).map(String::as_str)
    }

    /// The message with this index.
    pub fn get(&self, index: usize) -> Option<Message<'_>> {
        let Entry { offset, time, key, value } = self.entries.get(index)?.clone();
        let part = |range: Range<usize>| &self.bytes[range];
        Some(Message { offset, time, key: key.map(part), value: value.map(part) })
    }

    /// All of them, in order.
    pub fn iter(&self) -> impl Iterator<Item = Message<'_>> {
        (0..self.len()).filter_map(|index| self.get(index))
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.entries.len() * size_of::<Entry>()
    }

    /// Removes them all, and keeps the memory.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.entries.clear();
        self.faults.clear();
    }
}
