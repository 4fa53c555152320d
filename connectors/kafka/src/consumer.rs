//! Reads partitions, each from a queue of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use graphferry_model::{Error, Result};
use graphferry_topics::{Consumer, Message, Messages, Offset, Partition, Places, Progress, Share, dropped};
use rdkafka::consumer::Consumer as _;
use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::{Message as _, Offset as Native};

use crate::client::{self, Change, Client, Events, is_lasting};
use crate::options::Settings;

/// How often partitions that have run dry are asked for the markers that they have passed.
const MARKERS: Duration = Duration::from_millis(200);
/// How long a commit may go on after a request to stop.
const LAST_COMMIT: Duration = Duration::from_secs(3);

struct Held {
    queue: PartitionQueue<Events>,
    next: Offset,
    /// Where its committed messages ended before it was assigned. Compaction can leave none just before that.
    end_before: Offset,
    is_caught_up: bool,
}

/// A consumer.
pub struct Reader {
    /// Its queues go before the client does.
    held: BTreeMap<Partition, Held>,
    client: Client,
    is_member: bool,
    share: Share,
    bell: (SyncSender<()>, Receiver<()>),
    /// When a partition first ran dry since positions were last asked for.
    dry_since: Option<Instant>,
}

impl Reader {
    fn new(settings: &Arc<Settings>, group: &str, partitions: usize, memory: usize) -> Result<Self> {
        /// What librdkafka keeps for a message besides its bytes.
        const OVERHEAD: usize = 400;
        // A queue takes one more fetch when it is nearly full, and that can unpack to many small messages.
        let each = (memory / 4 / partitions.max(1)).clamp(64 << 10, 16 << 20);
        let [kilobytes, messages, fetch] =
            [each >> 10, each / OVERHEAD, (each / 4).min(1 << 20)].map(|n| n.to_string());
        let properties = [
            ("queued.max.messages.kbytes", kilobytes.as_str()),
            ("queued.min.messages", &messages),
            ("max.partition.fetch.bytes", &fetch),
            ("fetch.max.bytes", "16777216"),
            // A partition whose queue has room again must not wait long for a fetch of the idle ones.
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.wait.max.ms", "50"),
            ("check.crcs", "true"),
            // A member that waits for its target keeps its partitions, or its rows could overwrite newer ones.
            ("max.poll.interval.ms", "86400000"),
            ("heartbeat.interval.ms", "1000"),
            // Partitions of one number stay together, so topics with the same keys keep their order.
            ("partition.assignment.strategy", "range"),
        ];
        let (client, bell) = (Client::new(settings, Some(group), &properties)?, mpsc::sync_channel(1));
        Ok(Self { held: BTreeMap::new(), client, is_member: false, share: Share::Undecided, bell, dry_since: None })
    }

    /// One that reads from these places, in no group.
    pub fn alone(settings: &Arc<Settings>, from: &Places, memory: usize) -> Result<Self> {
        // librdkafka wants a name even so.
        let mut reader = Self::new(settings, "graphferry", from.len(), memory)?;
        reader.assign(from.keys().cloned().collect(), Some(from.clone()))?;
        Ok(reader)
    }

    /// One that joins a group.
    pub fn member(settings: &Arc<Settings>, group: &str, partitions: &[Partition], memory: usize) -> Result<Self> {
        let reader = Self { is_member: true, ..Self::new(settings, group, partitions.len(), memory)? };
        let mut topics: Vec<&str> = partitions.iter().map(|partition| &*partition.topic).collect();
        topics.dedup();
        reader.checked("join the group", reader.client.subscribe(&topics)).map(|()| reader)
    }

    fn checked<T>(&self, doing: &str, outcome: KafkaResult<T>) -> Result<T> {
        outcome.map_err(|cause| self.client.context().error_of(doing, &cause))
    }

    /// Starts to read partitions from these places, or else from the group's.
    fn assign(&mut self, partitions: Vec<Partition>, from: Option<Places>) -> Result<()> {
        const DOING: &str = "find offsets";
        let find = move |consumer: &_| {
            let from = match from {
                Some(from) => from,
                None => {
                    let mut from = client::offsets(consumer, &partitions, Native::Beginning)?;
                    from.extend(client::committed(consumer, &partitions)?);
                    from
                }
            };
            Ok((from, client::offsets(consumer, &partitions, Native::End)?))
        };
        let glance = || self.serve().and_then(|()| self.client.context().settings.context.check_stop());
        let (from, ends) = self.checked(DOING, self.client.patiently(DOING, find, glance)?)?;
        for (partition, &next) in &from {
            // Before the assignment, so that no message goes to the common queue.
            let queue = self.client.split_partition_queue(&partition.topic, partition.number.cast_signed());
            let mut queue = queue.ok_or_else(|| Error::transient(format!("cannot open {partition}")))?;
            let bell = self.bell.0.clone();
            queue.set_nonempty_callback(move || _ = bell.try_send(()));
            let end_before = ends.get(partition).copied().unwrap_or_default();
            self.held.insert(partition.clone(), Held { queue, next, end_before, is_caught_up: false });
        }
        self.checked("start reading", client::list_of(&from).and_then(|list| self.client.assign(&list)))?;
        self.share = Share::Holds(from);
        Ok(())
    }

    /// Deals with the events of the client as a whole. librdkafka itself rides out those that pass.
    fn serve(&self) -> Result<()> {
        let events = self.client.context();
        // `poll` gives nothing both for an event that it has dealt with and for none.
        for _ in 0..4 {
            match self.client.poll(Duration::ZERO) {
                None | Some(Err(KafkaError::PartitionEOF(_))) => {}
                Some(Ok(_)) => return Err(Error::transient("a message has missed the queue of its partition")),
                Some(Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed))) if !self.is_member => {}
                Some(Err(KafkaError::MessageConsumption(code))) if !is_lasting(code) => {}
                Some(Err(cause)) => return Err(events.error_of("read", &cause)),
            }
        }
        events.check_login()
    }

    /// Moves partitions past transaction markers and aborted messages, which only the client has seen.
    fn pass_markers(&mut self) -> Result<()> {
        let positions = self.checked("read", self.client.position())?;
        for element in positions.elements() {
            let held = self.held.get_mut(&client::partition(element.topic(), element.partition()));
            if let (Some(held), Native::Offset(position)) = (held.filter(|held| held.is_caught_up), element.offset()) {
                held.next = held.next.max(position.unsigned_abs().into());
            }
        }
        Ok(())
    }
}

impl Consumer for Reader {
    fn wait(&mut self, timeout: Duration) -> Result<Share> {
        let _ = self.bell.1.recv_timeout(timeout);
        self.serve()?;
        // A change that is yet to be made stays noted, for whoever closes the client.
        let assigned = match &*self.client.context().change.lock() {
            None => None,
            Some(Change::Assign(partitions)) if self.share == Share::Undecided => Some(partitions.clone()),
            Some(_) => {
                self.share = Share::Changing;
                None
            }
        };
        if let Some(partitions) = assigned {
            self.assign(partitions, None)?;
            self.client.context().change.lock().take_if(|change| matches!(change, Change::Assign(_)));
        }
        if self.dry_since.take_if(|since| since.elapsed() > MARKERS).is_some() {
            self.pass_markers()?;
        }
        Ok(self.share.clone())
    }

    fn take(&mut self, partition: &Partition, bytes: usize, into: &mut Messages) -> Result<Progress> {
        let Some(held) = self.held.get_mut(partition) else { return Ok(Progress::default()) };
        loop {
            if into.bytes() >= bytes {
                // The bell rings only for a queue that was empty.
                let _ = self.bell.0.try_send(());
                break;
            }
            match held.queue.poll(Duration::ZERO) {
                None => break,
                Some(Ok(message)) => {
                    let (offset, time) =
                        (message.offset().unsigned_abs(), message.timestamp().to_millis().unwrap_or(0));
                    into.push(Message { offset: offset.into(), time, key: message.key(), value: message.payload() });
                    (held.next, held.is_caught_up) = ((offset + 1).into(), false);
                }
                Some(Err(KafkaError::PartitionEOF(_))) => {
                    (held.next, held.is_caught_up) = (held.next.max(held.end_before), true);
                    self.dry_since.get_or_insert_with(Instant::now);
                }
                Some(Err(KafkaError::MessageConsumption(Code::AutoOffsetReset | Code::OffsetOutOfRange))) => {
                    // The error can be about a position from before a restart.
                    let is_dropped = self.client.has_dropped(partition, held.next.entry)?;
                    let stale = || Error::transient(format!("the position in {partition} was out of range"));
                    return Err(if is_dropped { dropped(partition, held.next) } else { stale() });
                }
                Some(Err(cause)) => return Err(self.client.context().error_of(&format!("read {partition}"), &cause)),
            }
        }
        Ok(Progress { next: held.next, is_caught_up: held.is_caught_up })
    }

    fn commit(&mut self, places: &Places) -> Result<()> {
        let mut places = places.clone();
        places.retain(|partition, _| self.held.contains_key(partition));
        if places.is_empty() {
            return Ok(());
        }
        let (context, started) = (&self.client.context().settings.context, Instant::now());
        let glance =
            || self.serve().and_then(|()| if started.elapsed() > LAST_COMMIT { context.check_stop() } else { Ok(()) });
        match self.client.patiently("commit", move |consumer| client::commit(consumer, &places), glance)? {
            // The group has gone on without this member, and whoever has the partitions now repeats these rows.
            Err(KafkaError::ConsumerCommit(Code::UnknownMemberId | Code::IllegalGeneration | Code::AssignmentLost)) => {
                Ok(())
            }
            // Trying again would keep the group waiting for this very member.
            Err(KafkaError::ConsumerCommit(Code::RebalanceInProgress)) => Ok(()),
            outcome => self.checked("commit", outcome),
        }
    }

    fn restart(&mut self) -> Result<()> {
        self.serve()?;
        let held: Vec<Partition> = std::mem::take(&mut self.held).into_keys().collect();
        let share = std::mem::replace(&mut self.share, Share::Undecided);
        let change = self.client.context().change.lock().take();
        match (change, share) {
            (Some(Change::Revoke), _) => self.checked("leave the partitions", self.client.unassign()),
            (None, Share::Holds(_)) => self.assign(held, None),
            (change, _) => {
                *self.client.context().change.lock() = change;
                Ok(())
            }
        }
    }
}
