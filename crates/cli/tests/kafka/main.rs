//! The binary against a real Kafka broker.

mod access;
mod following;
mod formats;
mod graphs;
mod reading;
mod snapshots;
mod writing;

use std::process::Command;
use std::sync::LazyLock;

use graphferry_testkit::servers::{HugeGraph, Kafka, Server};
use graphferry_testkit::streams::{self, Topics};
use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Outcome, Running};
use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");

/// A folder, and a broker that tests share by using topics of their own.
struct Place {
    kafka: &'static Server<Kafka>,
    folder: TempDir,
}

impl Place {
    fn new() -> Option<Self> {
        static SHARED: LazyLock<Option<Server<Kafka>>> = LazyLock::new(|| Server::for_test(access::recipe()));
        if SHARED.is_none() {
            graphferry_testkit::skip("Kafka is missing");
        }
        Some(Self { kafka: SHARED.as_ref()?, folder: TempDir::new().unwrap() })
    }

    /// Creates a topic with these values in each of its partitions.
    fn topic(&self, name: &str, partitions: &[&[&str]]) {
        self.kafka.create(name, partitions.len() as u32);
        (0..).zip(partitions).for_each(|(partition, values)| self.add(name, partition, values));
    }

    fn add(&self, topic: &str, partition: u32, values: &[&str]) {
        self.kafka.producer(topic, partition)(&values.iter().map(|value| (*value).to_owned()).collect::<Vec<_>>());
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    fn start(&self, arguments: &[&str]) -> Running {
        let _ = std::fs::remove_file(self.folder.path().join("rejects.jsonl"));
        self.start_plainly(&[arguments, &["--rejects", "rejects.jsonl", "--checkpoint-every", "100ms"]].concat())
    }

    fn start_plainly(&self, arguments: &[&str]) -> Running {
        let mut command = Command::new(BINARY);
        command.args(arguments);
        Running::start(command, self.folder.path())
    }

    /// Copies topics, which options can follow.
    fn copy(&self, topics: &str, target: &str) -> Outcome {
        self.start(&["copy", &self.kafka.url(topics), target]).wait()
    }

    /// The rows of a stretch, as lines of CSV.
    #[track_caller]
    fn lines(&self, topics: &str) -> Vec<String> {
        self.copy(topics, "out.csv").exits(0);
        self.read("out.csv").lines().skip(1).map(str::to_owned).collect()
    }

    /// The result of a query over any source, as lines of CSV.
    #[track_caller]
    fn query(&self, source: &str, sql: &str) -> Vec<String> {
        let mut command = Command::new(BINARY);
        let output =
            command.args(["query", source, sql, "--format", "csv"]).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().lines().skip(1).map(str::to_owned).collect()
    }
}

#[track_caller]
fn assert_says(outcome: Outcome, code: i32, words: &str) {
    let output = outcome.exits(code).output;
    assert!(output.contains(words), "no `{words}` in:\n{output}");
}

/// Each reject as `topic/partition/offset`.
fn origins(outcome: &Outcome) -> Vec<String> {
    let origin = |at: &Value| format!("{}/{}/{}", at["topic"].as_str().unwrap(), at["partition"], at["offset"]);
    let mut origins: Vec<_> = outcome.rejects.iter().map(|reject| origin(&reject["origin"])).collect();
    origins.sort();
    origins
}

#[test]
fn a_graph_ends_as_the_model_through_kills_rebalances_and_restarts() {
    let Some((mut kafka, mut graph)) = Server::for_test(Kafka::default()).zip(HugeGraph::v1_7().shared()) else {
        return;
    };
    streams::model(BINARY, &mut kafka, &mut graph);
}

#[test]
fn so_does_a_space_of_nebulagraph() {
    let Some((mut kafka, mut space)) = Server::for_test(Kafka::default()).zip(Space::written_by("direct")) else {
        return;
    };
    streams::model(BINARY, &mut kafka, &mut space);
}
