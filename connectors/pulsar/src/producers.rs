//! Writes messages to the partitions of topics.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::UNIX_EPOCH;

use base64::prelude::{BASE64_STANDARD, Engine};
use graphferry_connector::{WriteError, Written};
use graphferry_model::{Error, ErrorKind, RowError};
use graphferry_topics::{Message, Messages, Partition};
use parking_lot::Mutex;

use crate::cluster::Cluster;
use crate::wire::proto::{self, Command, Metadata, Publish, code};
use crate::wire::{Compression, Connection, Fault, Packed, Pending, pack};

/// The limits of a batch, which are those of Pulsar's own clients.
const BATCH_MESSAGES: usize = 1000;
const BATCH_BYTES: usize = 128 << 10;
/// Room for an entry's metadata.
const METADATA_BYTES: usize = 256;

#[derive(Default)]
pub struct Producers {
    compression: Compression,
    open: Mutex<HashMap<Partition, Arc<Producer>>>,
    /// Messages without a key go to each partition in turn.
    turn: AtomicU32,
}

struct Producer {
    connection: Arc<Connection>,
    number: u64,
    name: Vec<u8>,
}

impl Producers {
    pub fn new(compression: Compression) -> Self {
        Self { compression, ..Self::default() }
    }

    pub fn send(
        &self,
        cluster: &Cluster,
        topic: &str,
        chosen: Option<u32>,
        messages: &Messages,
    ) -> Result<Written, WriteError> {
        let unsent = |fault| failure(fault, WriteError::Retry);
        let partitions = cluster.recall(topic, true).map_err(unsent)?.max(1);
        if let Some(number) = chosen.filter(|number| *number >= partitions) {
            let last = partitions - 1;
            return Err(Error::usage(format!("`{topic}` has no partition {number}; its last is {last}")).into());
        }
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let mut routed = BTreeMap::<u32, Vec<(usize, Message)>>::new();
        for (row, message) in messages.iter().enumerate() {
            let number = chosen.unwrap_or_else(|| message.key.map_or(turn, java_hash) % partitions);
            routed.entry(number).or_default().push((row, message));
        }
        let producer = |&number| self.producer(cluster, &Partition { topic: topic.into(), number });
        let producers: Vec<_> = routed.keys().map(producer).collect::<Result<_, _>>().map_err(unsent)?;

        let (mut written, mut receipts) = (Written::default(), Vec::new());
        for (producer, messages) in producers.iter().zip(routed.into_values()) {
            let limit = producer.connection.max_message_bytes;
            let (mut batch, mut bytes) = (Vec::new(), 0);
            for (row, message) in messages {
                // A key can grow by its encoding.
                let size = message.key.map_or(0, |key| key.len() * 4 / 3) + message.value.map_or(0, <[u8]>::len) + 24;
                if size + METADATA_BYTES > limit {
                    let reason = format!("the message takes about {size} bytes, and the broker's limit is {limit}");
                    written.rejected.push(RowError::new(row, reason));
                    continue;
                }
                if !batch.is_empty() && (batch.len() == BATCH_MESSAGES || bytes + size > BATCH_BYTES.min(limit / 2)) {
                    receipts.push(producer.publish(&std::mem::take(&mut batch), self.compression)?);
                    bytes = 0;
                }
                batch.push(message);
                bytes += size;
            }
            if !batch.is_empty() {
                receipts.push(producer.publish(&batch, self.compression)?);
            }
        }
        // All are awaited, so that none is still on its way when the batch is sent again.
        let answers: Vec<_> = receipts.into_iter().map(Pending::answer).collect();
        match answers.into_iter().find_map(Result::err) {
            Some(fault) => Err(failure(fault.about(topic), WriteError::Unknown)),
            None => {
                written.rejected.sort_by_key(|error| error.row);
                Ok(written)
            }
        }
    }

    fn producer(&self, cluster: &Cluster, partition: &Partition) -> Result<Arc<Producer>, Fault> {
        let mut open = self.open.lock();
        if let Some(producer) = open.get(partition).filter(|producer| producer.connection.is_open()) {
            return Ok(producer.clone());
        }
        let log = cluster.log(partition)?;
        let create = || {
            let connection = cluster.owner(&log)?;
            let (topic, number) = (log.name.clone(), connection.number());
            let create = |request| Command::Producer(proto::Producer { topic, producer: number, request });
            match connection.ask(create).answer()? {
                Command::Producing(answer) => Ok(Arc::new(Producer { connection, number, name: answer.name })),
                _ => Err(Fault::unexpected()),
            }
        };
        let producer = create().map_err(|fault| fault.about(&partition.topic))?;
        open.insert(partition.clone(), producer.clone());
        Ok(producer)
    }
}

impl Producer {
    fn publish(&self, messages: &[Message], compression: Compression) -> Result<Pending, Error> {
        let mut packed = pack(messages, compression)?;
        if packed.payload.len() > packed.metadata.full_size() as usize {
            packed = pack(messages, Compression::None)?;
        }
        let (Packed { metadata, payload }, count) = (packed, messages.len() as i32);
        let time = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64;
        let publish = |sequence| Command::Publish(Publish { producer: self.number, sequence, messages: count });
        Ok(self.connection.publish(publish, Metadata { producer: self.name.clone(), time, ..metadata }, &payload))
    }
}

fn failure(fault: Fault, passing: fn(String) -> WriteError) -> WriteError {
    match (fault.code, fault.error.kind, passing(fault.error.message.clone())) {
        (Some(code::QUOTA_HOLDS | code::QUOTA_EXCEEDED | code::TOO_MANY_REQUESTS), _, WriteError::Retry(reason)) => {
            WriteError::Busy { reason, wait: None }
        }
        (_, ErrorKind::Transient, passing) => passing,
        _ => WriteError::Fatal(fault.error),
    }
}

/// The default of Pulsar's Java client, so that a key goes to the same partition from both.
fn java_hash(key: &[u8]) -> u32 {
    let hash =
        |text: &str| text.encode_utf16().fold(0u32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    str::from_utf8(key).map_or_else(|_| hash(&BASE64_STANDARD.encode(key)), hash) & 0x7fff_ffff
}
