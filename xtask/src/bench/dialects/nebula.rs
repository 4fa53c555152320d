//! CSV files into NebulaGraph, by the jobs of its own tools. Without a real server, the stand-in serves.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use graphferry_testkit::servers::Nebula;
use serde_json::{Value, json};

use super::{Side, compare};
use crate::bench::Bench;
use crate::bench::data::Table;
use crate::bench::measure::measure_with_servers;
use crate::bench::nebula::stand_in::StandIn;
use crate::bench::nebula::{EDGES, VERTICES, generate, importer, native_job, server};

pub fn importer(bench: &Bench) -> Result<()> {
    run(bench, "nebula-importer", |link, space| importer::command(link, bench.folder, space, bench.options.ids))
}

pub fn exchange(bench: &Bench) -> Result<()> {
    run(bench, "nebula-exchange", |link, space| {
        let entry = |table: &Table, ids: &[&str]| -> Value {
            let fields: Vec<_> = table.properties.iter().map(|(name, _)| name).collect();
            let mut entry = json!({
                "name": table.name, "type": {"source": "csv", "sink": "client"}, "fields": fields, "header": true,
                "path": format!("file://{}", bench.folder.join(table.file()).display()), "batch": 2000, "partition": 60,
            });
            ids.iter().zip(table.keys).for_each(|(key, column)| entry[key] = json!(column));
            json!([entry])
        };
        let (user, password) = space.credentials();
        let address = json!({"graph": [space.address()], "meta": space.hosts("META")});
        let job = json!({
            "nebula": {"address": address, "user": user, "pswd": password, "space": space.space(), "rate": {"limit": 1024}},
            "tags": entry(&VERTICES, &["vertex"]),
            "edges": entry(&EDGES, &["source", "target"]),
        });
        std::fs::write(bench.folder.join("exchange.conf"), format!("{job:#}"))?;
        let mut command = Command::new(link);
        command.args(["-c", "exchange.conf"]);
        Ok(command)
    })
}

/// `foreign` writes the tool's job for a space, and gives the command that runs it by a link to our binary.
fn run(bench: &Bench, tool: &str, foreign: impl Fn(&Path, &Nebula) -> Result<Command>) -> Result<()> {
    let (stand_in, nebula) = match Nebula::real() {
        Some(nebula) => (None, nebula),
        None => StandIn::start().map(|(process, nebula)| (Some(process), nebula))?,
    };
    let daemons = stand_in.as_ref().map_or_else(|| server::daemons(&nebula), StandIn::daemons);
    let (edges, ids) = (bench.options.edges.unwrap_or(1_000_000), bench.options.ids);
    let expected = generate(bench, edges / 4, edges)?;
    let link = bench.folder.join(tool);
    std::os::unix::fs::symlink(bench.binary, &link)?;
    let target = if stand_in.is_some() { "the stand-in for NebulaGraph" } else { "NebulaGraph" };
    let title = format!("{} vertices and {edges} edges into {target}", edges / 4);
    compare(bench, tool, &title, edges / 4 + edges, |side| {
        let space = nebula.another();
        server::create_schema(&space, ids, false);
        let mut command = match side {
            Side::Native => native_job(bench, &space.url(""))?,
            Side::Foreign => foreign(&link, &space)?,
        };
        command.current_dir(bench.folder);
        let (cost, _) = measure_with_servers(command, &daemons)?;
        server::check(&space, expected, false).map(|()| cost)
    })
}
