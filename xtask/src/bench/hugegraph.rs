//! Vertices and edges into HugeGraph, beside hugegraph-loader. Every run starts from the same empty schema.

use std::collections::BTreeMap;
use std::process::Command;

use anyhow::{Result, ensure};
use graphferry_testkit::hugegraph::Rest;
use graphferry_testkit::servers::{HugeGraph, Server};
use serde_json::{Value, json};

use super::Bench;
use super::data::{Kind, Table};
use super::graph::{self, Checksums, EDGES, ID, Ids, VERTICES};
use super::loader::{self, Loader};
use super::measure::{Series, measure, measure_with_servers, print_medians};

pub fn run(bench: &Bench) -> Result<()> {
    let (edges, ids) = (bench.options.edges.unwrap_or(1_000_000), bench.options.ids);
    let expected = graph::generate(bench.folder, edges / 5, edges, ids, bench.options.seed)?;
    let server = Server::launch(HugeGraph::v1_7().full_jit())?;
    let (rest, pid) = (server.rest(), server.pid().expect("it was just started"));
    let loader = Loader::new(bench.folder, server.port(), ids)?;
    graph::write_job(bench.folder, &server.url())?;
    let ours = || bench.graphferry(&["run", "job.yaml"]);
    let load = |command: Command| -> Result<_> {
        rest.clear();
        create_schema(&rest, ids);
        let (cost, _) = measure_with_servers(command, &[("server", vec![pid])])?;
        check_graph(&rest, &expected)?;
        Ok(cost)
    };

    eprintln!("Warming the server up, and finding the loader's best settings");
    load(ours())?;
    let mut trials = Vec::new();
    for settings in loader::candidates()? {
        let wall = load(loader.command(&settings))?.wall;
        eprintln!("  {wall:.1} s with {settings}");
        trials.push((wall, settings));
    }
    let (_, best) = trials.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are candidates");

    let rows = expected.values().map(|checksum| checksum.rows).sum();
    let (mut us, mut peer) =
        (Series::new("graphferry", rows), Series::new(format!("hugegraph-loader {}", loader::VERSION), rows));
    let mut ceiling = Series::new("requests built beforehand", rows);
    let has_ceiling = ids == Ids::Number;
    let bare = |task: &str| -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(task).arg(bench.folder);
        Ok(command)
    };
    if has_ceiling {
        measure(bare("prepare")?)?;
    }
    for _ in 0..bench.options.runs.unwrap_or(3) {
        if has_ceiling {
            let mut command = bare("send")?;
            command.arg(server.port().to_string());
            ceiling.push(load(command)?);
        }
        us.push(load(ours())?);
        peer.push(load(loader.command(&best))?);
    }
    let all: Vec<_> = [&us, &peer].into_iter().chain(has_ceiling.then_some(&ceiling)).collect();
    print_medians(&format!("{} vertices and {edges} edges into HugeGraph 1.7.0", edges / 5), &all);
    all[1..].iter().for_each(|other| us.print_against(other));
    println!("The loader ran with {best}");
    Ok(())
}

pub fn create_schema(rest: &Rest, ids: Ids) {
    let data_type = |kind| match kind {
        Kind::Int(_) => "INT",
        Kind::Double => "DOUBLE",
        Kind::Name | Kind::Word => "TEXT",
        Kind::Time => "DATE",
        Kind::Seconds => "LONG",
    };
    let (strategy, keys) = match ids {
        Ids::Number => ("CUSTOMIZE_NUMBER", vec![]),
        Ids::String => ("CUSTOMIZE_STRING", vec![]),
        Ids::PrimaryKey => ("PRIMARY_KEY", vec![ID]),
    };
    let mut properties: BTreeMap<&str, Kind> =
        VERTICES.iter().chain(&EDGES).flat_map(|table| table.properties).copied().collect();
    properties.extend(keys.iter().map(|key| (*key, Kind::Name)));
    for (name, kind) in properties {
        rest.post("schema/propertykeys", &json!({"name": name, "data_type": data_type(kind), "cardinality": "SINGLE"}));
    }
    let names = |table: &Table| table.properties.iter().map(|(name, _)| *name).collect::<Vec<_>>();
    for table in &VERTICES {
        let properties = [keys.clone(), names(table)].concat();
        rest.post(
            "schema/vertexlabels",
            &json!({"name": table.name, "id_strategy": strategy, "primary_keys": keys, "properties": properties}),
        );
    }
    for (table, to) in EDGES.iter().zip(&VERTICES) {
        rest.post(
            "schema/edgelabels",
            &json!({"name": table.name, "source_label": VERTICES[0].name, "target_label": to.name, "properties": names(table)}),
        );
    }
}

/// Fails unless the graph holds exactly what is expected.
pub fn check_graph(rest: &Rest, expected: &Checksums) -> Result<()> {
    let found = checksums(rest);
    ensure!(found == *expected, "HugeGraph holds {found:?}, not {expected:?}");
    Ok(())
}

fn checksums(rest: &Rest) -> Checksums {
    // An id of any kind ends in the vertex's number.
    let number = |id: &Value| id.as_u64().or_else(|| id.as_str()?.rsplit('v').next()?.parse().ok()).unwrap_or_default();
    let digest = |value: &Value| match value {
        Value::String(text) => text.len() as u64,
        _ => value.as_u64().unwrap_or_else(|| (value.as_f64().unwrap_or_default() * 100.0).round() as u64),
    };
    let mut checksums = Checksums::new();
    for (kind, keys) in [("vertices", &["id"][..]), ("edges", &["outV", "inV"])] {
        for element in rest.scan(kind) {
            let keys: Vec<u64> = keys.iter().map(|key| number(&element[key])).collect();
            let properties = element["properties"].as_object().into_iter().flatten();
            let digests = properties.filter(|(name, _)| *name != ID).map(|(_, value)| digest(value)).sum();
            checksums.entry(element["label"].as_str().unwrap_or_default().to_owned()).or_default().add(&keys, digests);
        }
    }
    checksums
}
