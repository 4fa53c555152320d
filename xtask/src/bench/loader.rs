//! hugegraph-loader, the peer for HugeGraph.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use graphferry_testkit::servers;
use serde_json::{Value, json};

use super::data::Table;
use super::graph::{EDGES, ID, Ids, VERTICES};

pub const VERSION: &str = "1.5.0";

/// What can be tuned.
pub struct Settings {
    threads: usize,
    batch: usize,
    jvm: &'static str,
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--batch-insert-threads {} --batch-size {} and java {}", self.threads, self.batch, self.jvm)
    }
}

/// With more writers than this, the server answers that it is busy, and the loader then waits for seconds.
pub fn most_writers() -> Result<usize> {
    Ok((std::thread::available_parallelism()?.get() * 2 * 80 / 100).max(1))
}

/// The settings that can be the fastest, depending on the machine and the size of the input.
pub fn candidates() -> Result<Vec<Settings>> {
    let cores = std::thread::available_parallelism()?.get();
    let most = most_writers()?;
    // Where it shares cores with the server, the quick compiler alone can be the better one.
    let (full, quick) = ("-Xms1g -XX:+UseParallelGC", "-Xms1g -XX:+UseParallelGC -XX:TieredStopAtLevel=1");
    // 500 is the default and the server's limit, but on loopback each such batch waits about 40 ms.
    let all = [
        (most, 500, full),
        (cores, 250, full),
        (most, 350, full),
        (most, 250, full),
        (most, 350, quick),
        (most, 250, quick),
    ];
    Ok(all.map(|(threads, batch, jvm)| Settings { threads, batch, jvm }).into())
}

/// Writes `struct.json` for the graph's files in `folder`.
pub fn write_job(folder: &Path, ids: Ids) -> Result<()> {
    let mapping = |table: &Table, mut keys: Value| {
        keys["label"] = table.name.into();
        keys["input"] = json!({"type": "file", "format": "CSV", "path": folder.join(table.file())});
        keys
    };
    let vertices =
        VERTICES.map(|table| mapping(&table, if ids == Ids::PrimaryKey { json!({}) } else { json!({"id": ID}) }));
    let edges = EDGES.map(|table| {
        let (from, to) = (table.keys[0], table.keys[1]);
        let renamed = if ids == Ids::PrimaryKey { json!({from: ID, to: ID}) } else { json!({}) };
        mapping(&table, json!({"source": [from], "target": [to], "field_mapping": renamed}))
    });
    std::fs::write(folder.join("struct.json"), json!({"vertices": vertices, "edges": edges}).to_string())?;
    Ok(())
}

pub struct Loader {
    jars: String,
    folder: PathBuf,
    port: u16,
}

impl Loader {
    /// Installs the loader, and writes its mapping file for the graph's files in `folder`.
    pub fn new(folder: &Path, port: u16, ids: Ids) -> Result<Self> {
        let jars = servers::jars("hugegraph-loader", VERSION).context("hugegraph-loader cannot be installed")?;
        write_job(folder, ids)?;
        Ok(Self { jars, folder: folder.to_owned(), port })
    }

    pub fn command(&self, settings: &Settings) -> Command {
        let mut command = Command::new(super::java::tool("java"));
        command
            .current_dir(&self.folder)
            .args(settings.jvm.split(' '))
            .args(["-cp", &format!("{}/*", self.jars), "org.apache.hugegraph.loader.HugeGraphLoader"])
            .args(["-f", "struct.json", "-g", "hugegraph", "-h", "127.0.0.1", "-p", &self.port.to_string()])
            .args([
                "--batch-insert-threads",
                &settings.threads.to_string(),
                "--batch-size",
                &settings.batch.to_string(),
            ])
            .args(["--retry-interval", "1", "--print-progress", "false"]);
        command
    }
}
