//! Text to text, into TinkerPop 3.4.13 as GDB, and out of it, by jobs of DataX.

use std::fs;

use anyhow::{Context, Result, ensure};
use graphferry_testkit::servers::{Gremlin, Server};
use serde_json::{Value, json};

use super::{Side, compare};
use crate::bench::Bench;
use crate::bench::data::{Checksum, Kind, Table};
use crate::bench::graph::{self, EDGES, Ids, VERTICES};
use crate::bench::gremlin::{checksum, stored};
use crate::bench::measure::{Cost, measure, measure_with_servers};

pub fn run(bench: &Bench) -> Result<()> {
    let edges = bench.options.edges.unwrap_or(200_000);
    files(bench, edges * 10)?;
    graph(bench, edges)
}

fn files(bench: &Bench, rows: u64) -> Result<()> {
    let table = &VERTICES[0];
    let expected = table.generate(bench.folder, bench.options.seed, "v", (0..rows).map(|id| [id]))?;
    write_job(bench, text_reader(table), text_writer(table))?;
    compare(bench, "DataX", &format!("{rows} rows of CSV to CSV"), rows, |side| {
        bench.remove("out")?;
        let (cost, _) = measure(match side {
            Side::Native => bench.graphferry(&["copy", &table.file(), "out/"]),
            Side::Foreign => bench.graphferry(&["datax", "job.json"]),
        })?;
        check_output(bench, table, table.keys, expected).map(|()| cost)
    })
}

fn graph(bench: &Bench, rows: u64) -> Result<()> {
    let server = Server::launch(Gremlin::v3_4().full_jit())?;
    let expected = graph::generate(bench.folder, rows * 2, rows * 2, Ids::String, bench.options.seed)?;
    graph::write_job(bench.folder, &server.url())?;
    let native: Value = serde_json::from_slice(&fs::read(bench.folder.join("job.yaml"))?)?;
    let timed = |side, arguments: &[&str]| -> Result<Cost> {
        let command = bench.graphferry(if side == Side::Native { arguments } else { &["datax", "job.json"] });
        Ok(measure_with_servers(command, &[("server", Vec::from_iter(server.pid()))])?.0)
    };
    let gdb = |label_type: &str, columns: Vec<Value>| json!({"host": "127.0.0.1", "port": server.port(), "username": "u", "password": "p", "labelType": label_type, "column": columns});
    let kinds = [
        ("vertices", "VERTEX", &VERTICES[0], &["primaryKey"][..], "vertexProperty", "graph.clear()"),
        ("edges", "EDGE", &EDGES[0], &["srcPrimaryKey", "dstPrimaryKey"][..], "edgeProperty", "g.E().drop().iterate()"),
    ];
    for (name, label_type, table, keys, property, clear) in kinds {
        let keys = keys.iter().map(|key| ("id", "string", *key));
        let columns = keys.chain(table.properties.iter().map(|(name, kind)| (*name, kind.type_name(), property)));
        let column = |(index, (name, ty, kind))| json!({"name": name, "type": ty, "columnType": kind, "value": format!("#{{{index}}}")});
        let mut parameter = gdb(label_type, columns.enumerate().map(column).collect());
        (parameter["label"], parameter["labels"]) = (json!(table.name), json!([table.name]));
        let own = json!({"target": native["target"], name: [native[name][0]]});
        fs::write(bench.folder.join("job.yaml"), own.to_string())?;
        write_job(bench, text_reader(table), json!({"name": "gdbwriter", "parameter": parameter}))?;
        let expected = expected[table.name];
        let load = |side| {
            server.groovy(&format!("{clear}; System.gc()"));
            let cost = timed(side, &["run", "job.yaml"])?;
            let found = stored(&server, &label_type[..1], table.name)?;
            ensure!(found == expected, "`{}` has {found:?}, not {expected:?}", table.name);
            Ok(cost)
        };
        // Warms the server up.
        load(Side::Native)?;
        compare(bench, "DataX", &format!("{} {name} into TinkerPop 3.4.13", expected.rows), expected.rows, load)?;

        write_job(bench, json!({"name": "gdbreader", "parameter": parameter}), text_writer(table))?;
        let source = format!("{}?only={name}", server.url().replace("gremlin:", "gdb:"));
        compare(bench, "DataX", &format!("{} {name} out of it", expected.rows), expected.rows, |side| {
            bench.remove("out")?;
            let cost = timed(side, &["copy", &source, "out/all.csv"])?;
            let reserved = if name == "edges" { &["~from", "~to"][..] } else { &["~id"] };
            check_output(bench, table, if side == Side::Native { reserved } else { table.keys }, expected)
                .map(|()| cost)
        })?;
    }
    Ok(())
}

fn write_job(bench: &Bench, reader: Value, writer: Value) -> Result<()> {
    let job = json!({"job": {"setting": {"speed": {"channel": 4}}, "content": [{"reader": reader, "writer": writer}]}});
    Ok(fs::write(bench.folder.join("job.json"), job.to_string())?)
}

fn text_reader(table: &Table) -> Value {
    let ty = |(_, kind): &(_, Kind)| if matches!(kind, Kind::Int(_)) { "long" } else { kind.type_name() };
    let types = table.keys.iter().map(|_| "string").chain(table.properties.iter().map(ty));
    let columns: Value = types.enumerate().map(|(index, ty)| json!({"index": index, "type": ty})).collect();
    json!({"name": "txtfilereader", "parameter": {"path": table.file(), "skipHeader": true, "column": columns}})
}

fn text_writer(table: &Table) -> Value {
    let header = Vec::from_iter(table.keys.iter().chain(table.properties.iter().map(|(name, _)| name)));
    let parameter =
        json!({"path": "out", "fileName": "all", "writeMode": "truncate", "fileFormat": "csv", "header": header});
    json!({"name": "txtfilewriter", "parameter": parameter})
}

fn check_output(bench: &Bench, table: &Table, keys: &[&str], expected: Checksum) -> Result<()> {
    let file = fs::read_dir(bench.folder.join("out"))?.next().context("no file was written")??;
    let found = checksum(&fs::read_to_string(file.path())?, table, keys);
    ensure!(found == Some(expected), "the output has {found:?}, not {expected:?}");
    Ok(())
}
