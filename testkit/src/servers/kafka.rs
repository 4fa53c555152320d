//! One node of Apache Kafka, and librdkafka's own client for it.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer as _, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Offset, TopicPartitionList};

use super::{Recipe, Server, free_port, jars};
use crate::streams::{Producer, Topics};

const VERSION: &str = "4.4.0";
const TIMEOUT: Duration = Duration::from_secs(60);

/// The settings of a broker. Its own port has no login and no TLS.
#[derive(Debug, Clone)]
pub struct Kafka {
    controller_port: u16,
    settings: Vec<String>,
    variables: Vec<(&'static str, String)>,
}

impl Default for Kafka {
    fn default() -> Self {
        let variables = vec![("KAFKA_JAVA_OPTS", "-XX:TieredStopAtLevel=1".to_owned())];
        Self { controller_port: free_port(), settings: Vec::new(), variables }
    }
}

impl Kafka {
    /// Adds a setting of the broker, as `KEY=VALUE`.
    pub fn setting(mut self, setting: impl Into<String>) -> Self {
        self.settings.push(setting.into());
        self
    }

    /// Sets a variable of `servers/kafka/serve`.
    pub fn variable(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.variables.push((name, value.into()));
        self
    }
}

fn config(port: u16) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", format!("127.0.0.1:{port}")).set("enable.metrics.push", "false");
    config
}

impl Recipe for Kafka {
    fn name(&self) -> String {
        format!("Kafka {VERSION}")
    }

    fn install(&self) -> Result<()> {
        jars("kafka", VERSION).map(drop)
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        let mut command = Command::new(crate::repository().join("servers/kafka/serve"));
        command.arg(port.to_string()).arg(data).args(&self.settings).envs(self.variables.iter().cloned());
        command.env("KAFKA_VERSION", VERSION).env("KAFKA_CONTROLLER_PORT", self.controller_port.to_string());
        command
    }

    fn is_ready(&self, port: u16) -> bool {
        let client = || config(port).create::<BaseConsumer>().unwrap();
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
            && client().fetch_metadata(None, Duration::from_secs(2)).is_ok_and(|found| !found.brokers().is_empty())
    }
}

/// Makes a lost message a failure.
pub struct Strict;

impl ClientContext for Strict {}

impl ProducerContext for Strict {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult, (): ()) {
        assert!(outcome.is_ok(), "{outcome:?}");
    }
}

/// Waits for the answers. librdkafka's own way looks only ten times a second.
fn flush(producer: &BaseProducer<Strict>) {
    while producer.in_flight_count() > 0 {
        producer.poll(Duration::from_millis(1));
    }
}

impl Server<Kafka> {
    fn admin(&self) -> AdminClient<DefaultClientContext> {
        config(self.port()).create().unwrap()
    }

    fn writer(&self, properties: &[(&str, &str)]) -> BaseProducer<Strict> {
        let mut config = config(self.port());
        config.set("enable.idempotence", "true").set("linger.ms", "1");
        config.extend(properties.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
        config.create_with_context(Strict).unwrap()
    }

    /// Writes one message, with a time in milliseconds.
    pub fn send(&self, topic: &str, partition: i32, time: Option<i64>, key: Option<&str>, value: Option<&[u8]>) {
        let (producer, partition) = (self.writer(&[]), Some(partition));
        producer.send(BaseRecord { partition, timestamp: time, key, payload: value, ..BaseRecord::to(topic) }).unwrap();
        flush(&producer);
    }

    /// Writes values to partition 0, each with its time in milliseconds.
    pub fn send_timed(&self, topic: &str, messages: &[(i64, String)]) {
        let producer = self.writer(&[]);
        for (time, value) in messages {
            producer.send(BaseRecord::<str, str>::to(topic).partition(0).timestamp(*time).payload(value)).unwrap();
        }
        flush(&producer);
    }

    /// Writes values to partition 0 in a transaction, which the function that it gives commits or aborts.
    pub fn transaction(&self, topic: &str, values: &[&str]) -> impl FnOnce(bool) + use<> {
        let producer = self.writer(&[("transactional.id", topic)]);
        producer.init_transactions(TIMEOUT).unwrap();
        producer.begin_transaction().unwrap();
        for value in values {
            producer.send(BaseRecord::<str, str>::to(topic).partition(0).payload(value)).unwrap();
        }
        flush(&producer);
        move |commits| {
            if commits { producer.commit_transaction(TIMEOUT) } else { producer.abort_transaction(TIMEOUT) }.unwrap()
        }
    }

    /// Gives a topic this many partitions.
    pub fn grow(&self, topic: &str, partitions: u32) {
        let grown = NewPartitions::new(topic, partitions as usize);
        block_on(self.admin().create_partitions([&grown], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_partitions(topic, partitions);
    }

    fn await_partitions(&self, topic: &str, partitions: u32) {
        let (client, started) = (config(self.port()).create::<BaseConsumer>().unwrap(), Instant::now());
        let is_led = |number: u32| client.fetch_watermarks(topic, number.cast_signed(), Duration::from_secs(1)).is_ok();
        while !(0..partitions).all(is_led) {
            assert!(started.elapsed() < TIMEOUT, "`{topic}` has no leader");
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Drops the messages of partition 0 that come before an offset, as retention does.
    pub fn drop_before(&self, topic: &str, offset: i64) {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(topic, 0, Offset::Offset(offset)).unwrap();
        block_on(self.admin().delete_records(&list, &AdminOptions::new())).unwrap();
    }

    fn reader(&self, group: &str) -> BaseConsumer {
        let mut config = config(self.port());
        config.set("group.id", group).set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        config.set("fetch.wait.max.ms", "10").create().unwrap()
    }

    /// A group's position in a partition.
    pub fn position(&self, group: &str, topic: &str, partition: i32) -> Option<i64> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        let started = Instant::now();
        let found = loop {
            match self.reader(group).committed_offsets(list.clone(), TIMEOUT) {
                // A new broker refuses until it has loaded its groups.
                Err(_) if started.elapsed() < TIMEOUT => std::thread::sleep(Duration::from_millis(100)),
                answer => break answer.unwrap().elements()[0].offset(),
            }
        };
        if let Offset::Offset(offset) = found { Some(offset) } else { None }
    }

    /// The key and value of each message in a partition.
    pub fn messages(&self, topic: &str, partition: i32) -> Vec<(Option<String>, String)> {
        use rdkafka::Message;
        let (reader, mut list) = (self.reader("testkit"), TopicPartitionList::new());
        list.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        reader.assign(&list).unwrap();
        let next = || match reader.poll(TIMEOUT).expect("an answer") {
            Err(KafkaError::PartitionEOF(_)) => None,
            message => Some(message.unwrap().detach()),
        };
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let parts = |message: OwnedMessage| (message.key().map(text), text(message.payload().unwrap_or_default()));
        std::iter::from_fn(next).map(parts).collect()
    }
}

impl Topics for Server<Kafka> {
    fn name(&self) -> String {
        self.recipe.name()
    }

    fn url(&self, topics: &str) -> String {
        format!("kafka://127.0.0.1:{}/{topics}", self.port())
    }

    fn lively_options(&self) -> &'static str {
        "&kafka.session.timeout.ms=2000&kafka.heartbeat.interval.ms=200"
    }

    fn create(&self, topic: &str, partitions: u32) {
        let new = NewTopic::new(topic, partitions.cast_signed(), TopicReplication::Fixed(1)).set("retention.ms", "-1");
        block_on(self.admin().create_topics([&new], &AdminOptions::new())).unwrap().remove(0).unwrap();
        self.await_partitions(topic, partitions);
    }

    fn producer(&self, topic: &str, partition: u32) -> Producer {
        let (producer, topic) = (self.writer(&[]), topic.to_owned());
        Box::new(move |values| {
            for some in values.chunks(50_000) {
                for value in some {
                    let record = BaseRecord::<str, str>::to(&topic).partition(partition.cast_signed());
                    producer.send(record.payload(value)).unwrap();
                }
                flush(&producer);
            }
        })
    }

    fn values(&self, topic: &str, partition: u32) -> Vec<String> {
        self.messages(topic, partition.cast_signed()).into_iter().map(|(_, value)| value).collect()
    }

    fn restart(&mut self) {
        Server::restart(self);
    }
}
