//! Writes a batch of messages, and waits for the answer to each.

use std::sync::Arc;
use std::time::Duration;

use graphferry_connector::{WriteError, Written};
use graphferry_model::{Error, ErrorKind, Result, RowError};
use graphferry_topics::{Message, Messages};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _, PurgeConfig};

use crate::client::{Events, unusable};
use crate::options::Settings;

const PROPERTIES: [(&str, &str); 6] = [
    // librdkafka's own retries then neither repeat nor reorder messages.
    ("enable.idempotence", "true"),
    ("acks", "all"),
    ("linger.ms", "2"),
    ("compression.type", "lz4"),
    ("message.timeout.ms", "30000"),
    ("topic.metadata.propagation.max.ms", "10000"),
];

pub struct Producer(BaseProducer<Events>);

impl Producer {
    pub fn new(settings: &Arc<Settings>) -> Result<Self> {
        settings.config(&PROPERTIES).create_with_context(Events::new(settings)).map(Self).map_err(unusable)
    }

    pub fn send(&self, topic: &str, partition: Option<u32>, messages: &Messages) -> Result<Written, WriteError> {
        let (events, mut written) = (self.0.context(), Written::default());
        *events.deliveries.lock() = Default::default();
        for (index, Message { key, value: payload, .. }) in messages.iter().enumerate() {
            let partition = partition.map(u32::cast_signed);
            let mut record = BaseRecord { key, payload, partition, ..BaseRecord::with_opaque_to(topic, index) };
            while let Err((cause, again)) = self.0.send(record) {
                match cause {
                    KafkaError::MessageProduction(Code::QueueFull) => self.serve()?,
                    KafkaError::MessageProduction(Code::MessageSizeTooLarge) => {
                        let reason = "the message is larger than the option `kafka.message.max.bytes` allows";
                        written.rejected.push(RowError::new(index, reason));
                        break;
                    }
                    cause => return Err(self.failure(topic, cause.rdkafka_error_code().unwrap_or(Code::Fail))),
                }
                record = again;
            }
        }
        while events.deliveries.lock().0 < messages.len() - written.rejected.len() {
            self.serve()?;
        }
        let failed = events.deliveries.lock().1.iter().min_by_key(|(index, _)| *index).copied();
        failed.map_or(Ok(written), |(_, code)| Err(self.failure(topic, code)))
    }

    fn serve(&self) -> Result<(), WriteError> {
        let events = self.0.context();
        self.0.poll(Duration::from_millis(2));
        events.settings.context.check_stop().and_then(|()| events.check_login()).map_err(unanswered)
    }

    fn failure(&self, topic: &str, code: Code) -> WriteError {
        match code {
            // The broker refuses whole batches, so the row at fault is yet to be found.
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord | Code::InvalidTimestamp => {
                WriteError::BadRows(format!("Kafka refuses the message: {code}"))
            }
            Code::UnknownTopic | Code::UnknownTopicOrPartition => {
                Error::failed(format!("there is no topic `{topic}`, and the broker has not created it")).into()
            }
            Code::UnknownPartition => Error::failed(format!("`{topic}` has no such `partition`")).into(),
            _ => unanswered(self.0.context().failure(&format!("write to `{topic}`"), code)),
        }
    }
}

/// Some of the messages can be written even so.
fn unanswered(error: Error) -> WriteError {
    if error.kind == ErrorKind::Transient { WriteError::Unknown(error.message) } else { error.into() }
}

impl Drop for Producer {
    fn drop(&mut self) {
        // A message that came late would follow newer ones.
        self.0.purge(PurgeConfig::default().queue().inflight().non_blocking());
    }
}
