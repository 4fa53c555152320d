//! Questions to a cluster.

use std::sync::Arc;

use graphferry_connector::{Address, Context, WriteError, Written};
use graphferry_model::{Error, Result};
use graphferry_topics::{At, Broker, Consumer, Messages, Offset, Partition, Places};
use parking_lot::Mutex;
use rdkafka::Offset as Native;
use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use crate::client::{self, Client, TIMEOUT};
use crate::consumer::Reader;
use crate::options::Settings;
use crate::producer::Producer;

/// A cluster.
pub struct Kafka {
    settings: Arc<Settings>,
    /// In no group, and made on first use.
    client: Mutex<Option<Arc<Client>>>,
    producer: Mutex<Option<Producer>>,
}

impl Kafka {
    /// Takes its options, and connects only when asked something.
    pub fn new(address: &mut Address, context: &Context) -> Result<Self> {
        let settings = Arc::new(Settings::take(address, context)?);
        Ok(Self { settings, client: Mutex::default(), producer: Mutex::default() })
    }

    fn client(&self) -> Result<Arc<Client>> {
        let mut kept = self.client.lock();
        let client = kept.take().map_or_else(|| Client::new(&self.settings, None, &[]).map(Arc::new), Ok)?;
        Ok(kept.insert(client).clone())
    }

    fn offsets(&self, partitions: &[Partition], at: Native) -> Result<Places> {
        let partitions = partitions.to_vec();
        self.client()?.ask("find offsets", move |consumer| client::offsets(consumer, &partitions, at))
    }
}

/// Kafka's own rule. librdkafka would take a name that starts with `^` for a pattern.
pub fn check_name(topic: &str) -> Result<()> {
    let is_plain = topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if is_plain && topic.len() < 250 && !matches!(topic, "" | "." | "..") {
        return Ok(());
    }
    Err(Error::usage(format!("`{topic}` cannot be the name of a topic"))
        .help("Kafka allows up to 249 letters, digits, `.`, `_` and `-`; for several topics, see the option `pattern`"))
}

impl Broker for Kafka {
    fn topics(&self) -> Result<Vec<String>> {
        self.client()?.ask("list the topics", |consumer| {
            let metadata = consumer.fetch_metadata(None, TIMEOUT)?;
            let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
            Ok(names.filter(|name| !name.starts_with("__")).collect())
        })
    }

    fn partitions(&self, topic: &str) -> Result<Option<u32>> {
        check_name(topic)?;
        let name = topic.to_owned();
        self.client()?.ask(&format!("look up `{topic}`"), move |consumer| {
            let metadata = consumer.fetch_metadata(Some(&name), TIMEOUT)?;
            let Some(topic) = metadata.topics().first() else { return Ok(None) };
            match topic.error().map(Code::from) {
                None => Ok(Some(topic.partitions().len() as u32)),
                Some(Code::UnknownTopicOrPartition | Code::UnknownTopic) => Ok(None),
                Some(code) => Err(KafkaError::MetadataFetch(code)),
            }
        })
    }

    fn find(&self, partitions: &[Partition], at: At) -> Result<Places> {
        let mut places = self.offsets(partitions, if at == At::Earliest { Native::Beginning } else { Native::End })?;
        match at {
            At::Earliest | At::Latest => {}
            At::Time(time) => places.extend(self.offsets(partitions, Native::Offset(time))?),
            At::Last(count) => {
                for (partition, first) in self.offsets(partitions, Native::Beginning)? {
                    places.entry(partition).and_modify(|end| *end = first.max(end.entry.saturating_sub(count).into()));
                }
            }
        }
        Ok(places)
    }

    fn has_dropped(&self, partition: &Partition, position: Offset) -> Result<bool> {
        self.client()?.has_dropped(partition, position.entry)
    }

    fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Places> {
        let (client, partitions) = (Client::new(&self.settings, Some(group), &[])?, partitions.to_vec());
        client.ask(&format!("read the group `{group}`"), move |consumer| client::committed(consumer, &partitions))
    }

    fn reset(&self, group: &str, places: &Places) -> Result<()> {
        let (client, places) = (Client::new(&self.settings, Some(group), &[])?, places.clone());
        let is_moved = client.ask("commit", move |consumer| match client::commit(consumer, &places) {
            Err(KafkaError::ConsumerCommit(Code::UnknownMemberId | Code::RebalanceInProgress)) => Ok(false),
            outcome => outcome.map(|()| true),
        })?;
        if is_moved { Ok(()) } else { Err(Error::transient("it has members")) }
    }

    fn commits_backwards(&self) -> bool {
        true
    }

    fn read(&self, from: &Places, memory: usize) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(Reader::alone(&self.settings, from, memory)?))
    }

    fn join(&self, group: &str, partitions: &[Partition], memory: usize) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(Reader::member(&self.settings, group, partitions, memory)?))
    }

    fn send(&self, topic: &str, partition: Option<u32>, messages: &Messages) -> Result<Written, WriteError> {
        check_name(topic)?;
        let mut kept = self.producer.lock();
        let producer = kept.take().map_or_else(|| Producer::new(&self.settings), Ok)?;
        // One that has failed is dropped, with the messages that it still holds.
        let written = producer.send(topic, partition, messages)?;
        *kept = Some(producer);
        Ok(written)
    }
}
