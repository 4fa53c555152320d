//! A graph into NebulaGraph, beside nebula-importer, and out again, beside a bare scan. Every run has a new space.

pub(super) mod importer;
pub(super) mod server;
pub mod stand_in;

use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use graphferry_testkit::nebula::Reader;
use graphferry_testkit::servers::Nebula;
use serde_json::json;

use super::Bench;
use super::data::{Checksum, Kind, Shuffle, Table};
use super::duckdb::DuckDb;
use super::graph::Ids;
use super::measure::{Series, measure_with_servers, print_medians};

pub(super) const VERTICES: Table = Table {
    name: "customer",
    keys: &["id"],
    properties: &[("name", Kind::Name), ("age", Kind::Int(90)), ("score", Kind::Double), ("joined", Kind::Time)],
};

pub(super) const EDGES: Table = Table {
    name: "follows",
    keys: &["src", "dst"],
    properties: &[("weight", Kind::Double), ("since", Kind::Seconds), ("city", Kind::Word)],
};

const BUNDLE: &str = "out.graph";

/// What can be timed.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Program {
    /// nebula-importer v4.
    Importer,
    /// graphferry with default settings.
    Default,
    /// graphferry with write=ngql.
    Ngql,
    /// graphferry with write=sst, ingest included.
    Sst,
    /// graphferry from the space to a bundle, and a bare scan.
    Export,
}

/// The input, and the server.
struct Work<'a> {
    bench: &'a Bench<'a>,
    /// Of the vertices, and of the edges.
    expected: [Checksum; 2],
    daemons: Vec<(&'static str, Vec<u32>)>,
}

pub(super) fn run(bench: &Bench) -> Result<()> {
    let options = bench.options;
    ensure!(options.ids != Ids::PrimaryKey, "NebulaGraph has no primary keys; choose number or string");
    let server = Nebula::real().context("set GRAPHFERRY_TEST_NEBULA to the host:port of a graphd")?;
    let is_chosen = |program| options.only.is_empty() || options.only.contains(&program);
    let edges = options.edges.unwrap_or(2_000_000);
    let work = Work { bench, expected: generate(bench, edges / 4, edges)?, daemons: server::daemons(&server) };
    let rows = edges / 4 + edges;

    let mut loads = Vec::new();
    if is_chosen(Program::Importer) {
        match importer::version(&options.importer) {
            Ok(version) => loads.push((Series::new(format!("nebula-importer {version}"), rows), None)),
            Err(cause) => println!("Skipping nebula-importer: {cause:#}; --importer says where it is"),
        }
    }
    let has_peer = !loads.is_empty();
    let mut ours = |name, settings: &str| loads.push((Series::new(name, rows), Some(settings.to_owned())));
    if is_chosen(Program::Default) {
        ours("graphferry", "");
    }
    if is_chosen(Program::Ngql) {
        ours("graphferry write=ngql", "write=ngql");
    }
    if is_chosen(Program::Sst) {
        match server.data_dirs() {
            Some(folders) => ours("graphferry write=sst", &format!("write=sst&data_dirs={folders}")),
            None => println!("Skipping write=sst: GRAPHFERRY_TEST_NEBULA_DATA does not name storaged's data path"),
        }
    }

    let runs = options.runs.unwrap_or(3);
    for _ in 0..runs {
        for (series, settings) in &mut loads {
            work.load(&server.another(), settings.as_deref(), series)?;
        }
    }
    let indexes = if options.indexes { ", with a tag index and an edge index" } else { "" };
    let all: Vec<&Series> = loads.iter().map(|(series, _)| series).collect();
    if !all.is_empty() {
        print_medians(&format!("{} vertices and {edges} edges into NebulaGraph{indexes}", edges / 4), &all);
        all[1..].iter().filter(|_| has_peer).for_each(|ours| ours.print_against(all[0]));
    }
    if is_chosen(Program::Export) {
        work.load(&server, Some(""), &mut Series::new("loading what is exported", rows))?;
        work.export(&server, rows, runs)?;
    }
    Ok(())
}

/// Writes vertices with random ids, and edges between distinct random pairs of them.
pub(super) fn generate(bench: &Bench, vertices: u64, edges: u64) -> Result<[Checksum; 2]> {
    let (prefix, seed) = (if bench.options.ids == Ids::Number { "" } else { "v" }, bench.options.seed);
    let ids = Shuffle::new(1 << 63, seed);
    let pairs = Shuffle::new(vertices * vertices, seed ^ 1).all().take(edges as usize);
    let ends = pairs.map(|pair| [ids.get(pair / vertices), ids.get(pair % vertices)]);
    Ok([
        VERTICES.generate(bench.folder, seed, prefix, (0..vertices).map(|index| [ids.get(index)]))?,
        EDGES.generate(bench.folder, seed ^ 2, prefix, ends)?,
    ])
}

/// Writes the job that loads them, and gives the command that runs it.
pub(super) fn native_job(bench: &Bench, target: &str) -> Result<Command> {
    let mapping = |table: &Table| json!({"label": table.name, "table": table.file(), "types": table.types()});
    let (mut vertices, mut edges) = (mapping(&VERTICES), mapping(&EDGES));
    vertices["id"] = VERTICES.keys[0].into();
    for (end, column) in ["from", "to"].into_iter().zip(EDGES.keys) {
        edges[end] = json!({"label": VERTICES.name, "id": column});
    }
    let job = json!({"target": target, "vertices": [vertices], "edges": [edges]});
    std::fs::write(bench.folder.join("job.yaml"), format!("{job:#}"))?;
    Ok(bench.graphferry(&["run", "job.yaml"]))
}

impl Work<'_> {
    /// Creates a space and loads it, by graphferry with some settings or else by the importer.
    fn load(&self, space: &Nebula, settings: Option<&str>, series: &mut Series) -> Result<()> {
        let Bench { options, folder, .. } = self.bench;
        server::create_schema(space, options.ids, options.indexes);
        let command = match settings {
            None => importer::command(&options.importer, folder, space, options.ids)?,
            Some(settings) => native_job(self.bench, &space.url(settings))?,
        };
        series.push(measure_with_servers(command, &self.daemons)?.0);
        server::check(space, self.expected, options.indexes)
    }

    fn export(&self, space: &Nebula, rows: u64, runs: u32) -> Result<()> {
        let duckdb = DuckDb::find(self.bench.folder)?;
        let (mut ours, mut bare) = (Series::new("graphferry", rows), Series::new("a bare scan", rows));
        for _ in 0..runs {
            let mut scan = Command::new(std::env::current_exe()?);
            scan.args(["scan", &space.hosts("META")[0], space.space()]);
            let (cost, count) = measure_with_servers(scan, &self.daemons)?;
            ensure!(count.trim() == rows.to_string(), "the bare scan found {count} rows, not {rows}");
            bare.push(cost);

            ours.push(measure_with_servers(self.bench.graphferry(&["copy", &space.url(""), BUNDLE]), &self.daemons)?.0);
            let labels = [("vertices", VERTICES, &["~id"][..]), ("edges", EDGES, &["~from", "~to"])];
            for ((role, table, keys), expected) in labels.into_iter().zip(self.expected) {
                duckdb
                    .check(&table.checksum_sql(&format!("{BUNDLE}/{role}/{}/*.parquet", table.name), keys), expected)?;
            }
            self.bench.remove(BUNDLE)?;
        }
        print_medians("From NebulaGraph to a bundle", &[&ours, &bare]);
        ours.print_against(&bare);
        Ok(())
    }
}

/// Fetches every row of a space on four connections, and prints their number.
pub fn scan(metad: &str, space: &str) -> Result<()> {
    println!("{}", Reader::open(metad, space).context("there is no such space")?.skim(4));
    Ok(())
}
