//! Kafka topics as a source and a sink: a [`graphferry_topics::Broker`] on librdkafka.

mod broker;
mod client;
mod consumer;
mod options;
mod producer;

use graphferry_connector::{Address, Context, Sink, Source};
use graphferry_model::Result;

use self::broker::Kafka;

/// Opens topics for reading.
pub fn source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    graphferry_topics::source(Kafka::new(&mut address, context)?, address, context)
}

/// Opens a topic for writing.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    graphferry_topics::sink(Kafka::new(&mut address, context)?, address, context)
}
