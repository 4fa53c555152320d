//! nebula-importer v4, the peer for NebulaGraph.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use graphferry_testkit::servers::Nebula;
use serde_json::{Value, json};

use super::{EDGES, VERTICES};
use crate::bench::data::{Kind, Table};
use crate::bench::graph::Ids;
use crate::bench::measure::measure;

/// Twice as fast as its default of 128. Larger batches are a little slower.
const BATCH: usize = 512;
const CONNECTIONS: usize = 10;

pub fn version(importer: &Path) -> Result<String> {
    let mut command = Command::new(importer);
    command.arg("--version");
    let (_, output) = measure(command)?;
    Ok(output.split_whitespace().nth(1).context("it did not say its version")?.to_owned())
}

/// Writes its job file. By default it keeps no old index entry right, which is its fastest way and here loses nothing.
pub fn command(importer: &Path, folder: &Path, space: &Nebula, ids: Ids) -> Result<Command> {
    let id = |index: usize| json!({"type": if ids == Ids::Number { "INT" } else { "STRING" }, "index": index});
    let properties = |table: &Table| -> Value {
        let columns = table.properties.iter().zip(table.keys.len()..);
        columns.map(|((name, kind), index)| json!({"name": name, "type": type_name(*kind), "index": index})).collect()
    };
    let source = |table: &Table, key: &str, mapping: Value| json!({"path": table.file(), "csv": {"withHeader": true}, key: [mapping]});
    let tag = json!({"name": VERTICES.name, "id": id(0), "props": properties(&VERTICES)});
    let edge = json!({"name": EDGES.name, "src": {"id": id(0)}, "dst": {"id": id(1)}, "props": properties(&EDGES)});
    let (user, password) = space.credentials();
    let job = json!({
        "client": {"version": "v3", "address": space.address(), "user": user, "password": password, "concurrencyPerAddress": CONNECTIONS},
        "manager": {"spaceName": space.space(), "batch": BATCH},
        "sources": [source(&VERTICES, "tags", tag), source(&EDGES, "edges", edge)],
    });
    let path = folder.join("importer.json");
    std::fs::write(&path, format!("{job:#}"))?;
    let mut command = Command::new(importer);
    command.arg("--config").arg(path);
    Ok(command)
}

/// The same in its job file and in nGQL.
pub fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Int(_) => "INT",
        Kind::Double => "DOUBLE",
        Kind::Name | Kind::Word => "STRING",
        Kind::Time => "DATETIME",
        Kind::Seconds => "TIMESTAMP",
    }
}
