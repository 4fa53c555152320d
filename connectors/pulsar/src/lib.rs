//! Pulsar topics as a source and a sink.
//!
//! [`Pulsar`] is the [`Broker`] that `graphferry_topics` builds both on. It speaks the binary protocol (`wire`) and
//! needs no admin API. The `cluster` finds a topic's broker, where a `subscription` attaches. A `consumer` has a
//! `feed` for each of its partitions.

mod chunks;
mod cluster;
mod consumer;
mod feed;
mod lag;
mod options;
mod positions;
mod producers;
mod subscription;
mod wire;

use std::sync::Arc;

use graphferry_connector::{Address, Context, Sink, Source, WriteError, Written};
use graphferry_model::Result;
use graphferry_topics::{At, Broker, Consumer, Messages, Offset, Partition, Places};

use crate::cluster::Cluster;
use crate::consumer::Feeds;
use crate::lag::Gauges;
use crate::options::Options;
use crate::producers::Producers;
use crate::wire::proto::code;

/// Opens topics for reading.
pub fn source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    graphferry_topics::source(Pulsar::new(&mut address, context)?, address, context)
}

/// Opens a topic for writing.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    graphferry_topics::sink(Pulsar::for_writing(&mut address, context)?, address, context)
}

/// A Pulsar cluster, which is reached on first use.
pub struct Pulsar {
    cluster: Arc<Cluster>,
    gauges: Gauges,
    producers: Producers,
}

impl Pulsar {
    /// Takes the options for reading.
    pub fn new(address: &mut Address, context: &Context) -> Result<Self> {
        let cluster = Arc::new(Cluster::new(Options::take(address, context)?));
        Ok(Self { cluster, gauges: Gauges::default(), producers: Producers::default() })
    }

    /// Takes those for writing too.
    pub fn for_writing(address: &mut Address, context: &Context) -> Result<Self> {
        let producers = Producers::new(address.options.take("compression")?.unwrap_or_default());
        Ok(Self { producers, ..Self::new(address, context)? })
    }
}

impl Broker for Pulsar {
    fn topics(&self) -> Result<Vec<String>> {
        self.cluster.topics()
    }

    fn partitions(&self, topic: &str) -> Result<Option<u32>> {
        match self.cluster.describe(topic, false) {
            Err(fault) if fault.is(code::NO_TOPIC) => Ok(None),
            partitions => Ok(Some(partitions?.max(1))),
        }
    }

    fn has_ledgers(&self) -> bool {
        true
    }

    fn behind(&self, places: &Places) -> Result<u64> {
        self.gauges.behind(&self.cluster, places)
    }

    fn find(&self, partitions: &[Partition], at: At) -> Result<Places> {
        partitions.iter().map(|it| Ok((it.clone(), positions::find(&self.cluster, it, at)?))).collect()
    }

    fn has_dropped(&self, partition: &Partition, position: Offset) -> Result<bool> {
        positions::has_dropped(&self.cluster, partition, position)
    }

    fn committed(&self, group: &str, partitions: &[Partition]) -> Result<Places> {
        let place = |it: &Partition| Ok(positions::committed(&self.cluster, group, it)?.map(|at| (it.clone(), at)));
        partitions.iter().map(place).filter_map(Result::transpose).collect()
    }

    fn reset(&self, group: &str, places: &Places) -> Result<()> {
        places.iter().try_for_each(|(partition, position)| positions::reset(&self.cluster, group, partition, *position))
    }

    fn read(&self, from: &Places, memory: usize) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(Feeds::read(&self.cluster, from, memory)?))
    }

    fn join(&self, group: &str, partitions: &[Partition], memory: usize) -> Result<Box<dyn Consumer>> {
        Ok(Box::new(Feeds::join(&self.cluster, group, partitions, memory)?))
    }

    fn send(&self, topic: &str, partition: Option<u32>, messages: &Messages) -> Result<Written, WriteError> {
        self.producers.send(&self.cluster, topic, partition, messages)
    }
}
