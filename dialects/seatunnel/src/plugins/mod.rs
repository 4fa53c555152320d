//! The sources and sinks.

mod assert;
mod bigtable;
mod console;
pub mod fake;
mod file_sink;
mod file_source;
mod hive;
mod hugegraph_sink;
mod hugegraph_source;
mod hugegraph_values;
mod jdbc;
mod messages;
mod nebula;
mod neo4j;
mod stores;
mod text;
mod topics;

use graphferry_dialect::Block;
use graphferry_job::{Endpoint, Mapping, Phase};
use graphferry_model::Result;

use crate::build::Build;
use crate::flow::Flow;

/// Gives a flow for each table.
pub type Source = fn(&mut Build, Block) -> Result<Vec<Flow>>;

/// Gives the phase that writes one of its flows, after any that check the target first.
pub type Sink = fn(&mut Build, Block, &[Flow], usize) -> Result<Vec<Phase>>;

pub const SOURCES: &[(&str, Source)] = &[
    ("FakeSource", fake::source),
    ("GoogleBigtable", bigtable::source),
    ("HdfsFile", file_source::source),
    ("Hive", hive::source),
    ("HugeGraph", hugegraph_source::source),
    ("Jdbc", jdbc::source),
    ("Kafka", topics::kafka_source),
    ("LocalFile", file_source::source),
    ("Neo4j", neo4j::source),
    ("OssFile", file_source::source),
    ("Pulsar", topics::pulsar_source),
    ("S3File", file_source::source),
];

pub const SINKS: &[(&str, Sink)] = &[
    ("Assert", assert::sink),
    ("Console", console::sink),
    ("GoogleBigtable", bigtable::sink),
    ("HdfsFile", file_sink::sink),
    ("Hive", hive::sink),
    ("HugeGraph", hugegraph_sink::sink),
    ("Jdbc", jdbc::sink),
    ("Kafka", topics::kafka_sink),
    ("LocalFile", file_sink::sink),
    ("NebulaGraph", nebula::sink),
    ("Neo4j", neo4j::sink),
    ("OssFile", file_sink::sink),
    ("Pulsar", topics::pulsar_sink),
    ("S3File", file_sink::sink),
];

/// The phase that writes plain rows.
fn rows(target: Endpoint, mapping: Mapping) -> Phase {
    Phase { target, tables: vec![mapping], ..Phase::default() }
}

/// The endpoint with the options of a plugin that have a like one of ours, as `(ours, theirs)`.
fn pass_on(endpoint: Endpoint, block: Block, options: &[(&str, &str)]) -> Result<Endpoint> {
    options.iter().try_fold(endpoint, |endpoint, (ours, theirs)| {
        Ok(block.text(theirs)?.into_iter().fold(endpoint, |endpoint, value| endpoint.with(ours, value)))
    })
}

/// A sink's option that must be there, with its placeholders filled in.
fn filled(block: Block, key: &str, flow: &Flow) -> Result<String> {
    block.blame(key, flow.fill(block.need(key, Block::text)?))
}
