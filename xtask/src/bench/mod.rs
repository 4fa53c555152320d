//! The benchmarks. A run whose result is wrong ends them: there is no figure for it.

pub mod bare;
mod bigtable;
mod data;
mod delay;
mod dialects;
mod duckdb;
mod flink;
mod graph;
mod gremlin;
mod hugegraph;
mod hugegraph_export;
mod java;
mod loader;
mod measure;
pub mod nebula;
mod neo4j;
mod parquet;
mod postgres;
mod scale;
mod shapes;
mod spark;
mod startup;
mod stores;
mod streams;
mod sync;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use clap::{Args, ValueEnum};
use graph::Ids;

use crate::binary::Binary;

#[derive(Args)]
pub struct Options {
    /// The benchmarks to run.
    #[arg(default_values = ["startup", "parquet", "hugegraph"])]
    benchmarks: Vec<Benchmark>,
    /// The size of the input [default: 200k rows for bigtable, 500k to 2M for dialects, 300k edges for delay and gremlin, 1M for flink, hugegraph and spark, 2M for nebula and shapes, 2M rows for parquet and postgres, 6M edges for streams, 10M rows for stores and sync, 100M edges for scale].
    #[arg(long, visible_alias = "rows", value_name = "N", value_parser = clap::value_parser!(u64).range(100_000..))]
    edges: Option<u64>,
    /// The measured runs of each program [default: 3 for bigtable, dialects, flink, gremlin, hugegraph, nebula and spark, 5 for parquet and postgres, 3 for stores and sync, 2 for delay and streams, 21 for startup, 1 for scale].
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// The seed of the data.
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// The kind of vertex ids, for hugegraph and nebula.
    #[arg(long, default_value = "number")]
    ids: Ids,
    /// Load into a tag index and an edge index, for nebula.
    #[arg(long)]
    indexes: bool,
    /// The programs to time, for nebula [default: all].
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    only: Vec<nebula::Program>,
    /// The tools whose job files to time, for dialects [default: all].
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    tools: Vec<String>,
    /// Keep the servers and the client on cores of their own, for stores.
    #[arg(long)]
    apart: bool,
    /// The broker for streams.
    #[arg(long, default_value = "kafka")]
    broker: streams::Broker,
    /// How long the steady stream runs, for streams.
    #[arg(long, value_name = "N", default_value_t = 1.5)]
    minutes: f64,
    /// Run only the steady stream, at this many rows a second, for streams [default: half the rate of the files].
    #[arg(long, value_name = "N")]
    steady: Option<u32>,
    /// The target, for sync.
    #[arg(long, default_value = "hugegraph")]
    into: sync::Store,
    /// The peer for nebula.
    #[arg(long, value_name = "PATH", default_value = "nebula-importer")]
    importer: PathBuf,
    #[command(flatten)]
    binary: Binary,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// A table of the Bigtable emulator to Parquet, beside Google's Java client; then at ten times the size.
    Bigtable,
    /// A graph into each kind of server and out again, near and 20 ms away.
    Delay,
    /// The same data through a native job and through each other tool's job file.
    Dialects,
    /// Vertices and edges into HugeGraph, and CSV to Parquet, through Flink and by the binary alone.
    Flink,
    /// Vertices and edges into TinkerPop 3.4.13 and out again, beside the requests that DataX makes.
    Gremlin,
    /// Vertices and edges into HugeGraph, beside hugegraph-loader.
    Hugegraph,
    /// A HugeGraph to a bundle, beside the requests that SeaTunnel makes; then at ten times the size.
    HugegraphExport,
    /// Vertices and edges into the NebulaGraph at GRAPHFERRY_TEST_NEBULA, beside nebula-importer, and out again.
    Nebula,
    /// Vertices and edges into Neo4j, beside LOAD CSV.
    Neo4j,
    /// CSV to Parquet, beside DuckDB.
    Parquet,
    /// A PostgreSQL table to Parquet, beside psql's copy to CSV, and then one of ten times the size.
    Postgres,
    /// Each command on wide rows, long text, long ids, hubs and small files, at a tenth of the size and at full size.
    Shapes,
    /// Files and a graph into HugeGraph on a local Spark cluster, beside one process.
    Spark,
    /// A job of one row.
    Startup,
    /// Edges into a bundle, at a tenth of the size and at full size.
    Scale,
    /// CSV to Parquet from and to S3 and HDFS, beside local files, at a tenth of the size and at full size.
    Stores,
    /// Topics into HugeGraph: a backlog beside files, then the delay and memory of a steady stream.
    Streams,
    /// A sync of 1% of the rows and a verify, beside reading and writing those rows.
    Sync,
    /// The memory of a sync and a verify of 100M rows, with a bundle.
    SyncScale,
}

/// What a benchmark works with.
struct Bench<'a> {
    options: &'a Options,
    binary: &'a Path,
    /// Its inputs and outputs. Programs run here.
    folder: &'a Path,
}

impl Bench<'_> {
    fn graphferry(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.binary);
        command.args(arguments).current_dir(self.folder);
        command
    }

    /// Removes an earlier run's output, so that each run does the same work.
    fn remove(&self, name: &str) -> Result<()> {
        let path = self.folder.join(name);
        if path.is_dir() {
            std::fs::remove_dir_all(path)?;
        } else if path.exists() {
            std::fs::remove_file(path)?;
        }
        Ok(())
    }
}

pub fn run(options: Options) -> Result<()> {
    let binary = options.binary.path()?;
    println!("{} cores, seed {}", std::thread::available_parallelism()?, options.seed);
    for benchmark in &options.benchmarks {
        let folder = tempfile::Builder::new().prefix("graphferry-bench-").tempdir()?;
        let bench = Bench { options: &options, binary: &binary, folder: folder.path() };
        match benchmark {
            Benchmark::Bigtable => bigtable::run(&bench),
            Benchmark::Delay => delay::run(&bench),
            Benchmark::Dialects => dialects::run(&bench),
            Benchmark::Flink => flink::run(&bench),
            Benchmark::Gremlin => gremlin::run(&bench),
            Benchmark::Hugegraph => hugegraph::run(&bench),
            Benchmark::HugegraphExport => hugegraph_export::run(&bench),
            Benchmark::Nebula => nebula::run(&bench),
            Benchmark::Neo4j => neo4j::run(&bench),
            Benchmark::Parquet => parquet::run(&bench),
            Benchmark::Postgres => postgres::run(&bench),
            Benchmark::Shapes => shapes::run(&bench),
            Benchmark::Spark => spark::run(&bench),
            Benchmark::Startup => startup::run(&bench),
            Benchmark::Scale => scale::run(&bench),
            Benchmark::Sync => sync::run(&bench),
            Benchmark::SyncScale => sync::run_at_scale(&bench),
            Benchmark::Stores => stores::run(&bench),
            Benchmark::Streams => streams::run(&bench),
        }?;
    }
    Ok(())
}
