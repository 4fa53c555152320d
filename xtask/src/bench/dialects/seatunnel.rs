//! Files, Bigtable and HugeGraph, by jobs of SeaTunnel.

use std::process::Command;

use anyhow::Result;
use graphferry_testkit::bigtable::Emulator;
use graphferry_testkit::servers::{Bigtable, HugeGraph, Server};
use serde_json::json;

use super::{Side, compare};
use crate::bench::Bench;
use crate::bench::data::{Checksum, Shuffle, Table};
use crate::bench::duckdb::DuckDb;
use crate::bench::graph::{self, EDGES, ID, Ids, VERTICES};
use crate::bench::hugegraph::{check_graph, create_schema};
use crate::bench::measure::{Cost, measure, measure_with_servers};
use crate::bench::parquet::ROWS;

const TOOL: &str = "SeaTunnel";
const TO_PARQUET: &str = "LocalFile { path = out, file_format_type = parquet }";

pub fn run(bench: &Bench) -> Result<()> {
    let (rows, duckdb) = (bench.options.edges.unwrap_or(1_000_000), DuckDb::find(bench.folder)?);
    files(bench, &duckdb, 2 * rows)?;
    bigtable(bench, &duckdb, rows / 5)?;
    hugegraph(bench, &duckdb, rows)
}

fn job(bench: &Bench, sources: &str, sinks: &str) -> Result<Command> {
    std::fs::write(bench.folder.join("job.conf"), format!("source {{\n{sources}\n}}\nsink {{\n{sinks}\n}}\n"))?;
    Ok(bench.graphferry(&["seatunnel", "--config", "job.conf"]))
}

/// The `schema` of a table's keys and properties. `family` comes before the names of those.
fn schema(table: &Table, key_type: &str, family: &str) -> String {
    let keys = table.keys.iter().map(|key| format!("{key} = {key_type}"));
    let properties = table
        .properties
        .iter()
        .map(|(name, kind)| format!("\"{family}{name}\" = {}", kind.type_name().replace("datetime", "timestamp")));
    format!(
        "schema {{ table = {}, fields {{ {} }} }}",
        table.name,
        keys.chain(properties).collect::<Vec<_>>().join(", ")
    )
}

fn csv(table: &Table) -> String {
    format!(
        "path = \"{}\", file_format_type = csv, skip_header_row_number = 1, {}",
        table.file(),
        schema(table, "bigint", "")
    )
}

/// Runs a command that writes Parquet into `out`, and checks that.
fn export(bench: &Bench, duckdb: &DuckDb, command: Command, sql: &str, expected: Checksum) -> Result<Cost> {
    let (cost, _) = measure(command)?;
    duckdb.check(sql, expected)?;
    bench.remove("out").map(|()| cost)
}

fn generate(bench: &Bench, rows: u64) -> Result<Checksum> {
    ROWS.generate(bench.folder, bench.options.seed, "", Shuffle::new(rows, bench.options.seed).all().map(|id| [id]))
}

fn files(bench: &Bench, duckdb: &DuckDb, rows: u64) -> Result<()> {
    let (expected, sql) = (generate(bench, rows)?, ROWS.checksum_sql("out/*.parquet", ROWS.keys));
    compare(bench, TOOL, &format!("{rows} rows of CSV to Parquet"), rows, |side| {
        let command = match side {
            Side::Native => bench.graphferry(&["copy", &ROWS.file(), "out/rows.parquet"]),
            Side::Foreign => job(bench, &format!("LocalFile {{ {} }}", csv(&ROWS)), TO_PARQUET)?,
        };
        export(bench, duckdb, command, &sql, expected)
    })
}

fn bigtable(bench: &Bench, duckdb: &DuckDb, rows: u64) -> Result<()> {
    let (expected, server) = (generate(bench, rows)?, Server::launch(Bigtable)?);
    let url = Emulator::url_of(server.port(), ROWS.name);
    let load = json!({"source": ROWS.file(), "target": url, "tables": [{"types": ROWS.types()}]});
    std::fs::write(bench.folder.join("job.yaml"), load.to_string())?;
    measure(bench.graphferry(&["run", "job.yaml"]))?;
    let columns: String =
        ROWS.properties.iter().map(|(name, kind)| format!(",cf:{name}={}", kind.type_name())).collect();
    let source = format!("project_id = shop, instance_id = main, table = {}, rowkey_column = [id]", ROWS.name);
    let plain = "(select id, columns('cf:(.*)') as \"\\1\" from read_parquet('out/*.parquet'))";
    let sql = ROWS.checksum_sql("", ROWS.keys).replace("read_parquet('')", plain);
    compare(bench, TOOL, &format!("{rows} rows of Bigtable's emulator to Parquet"), rows, |side| {
        let mut command = match side {
            Side::Native => {
                bench.graphferry(&["copy", &format!("{url}&key=id&columns=id{columns}"), "out/rows.parquet"])
            }
            Side::Foreign => {
                job(bench, &format!("GoogleBigtable {{ {source}, {} }}", schema(&ROWS, "string", "cf:")), TO_PARQUET)?
            }
        };
        command.env("BIGTABLE_EMULATOR_HOST", format!("127.0.0.1:{}", server.port()));
        export(bench, duckdb, command, &sql, expected)
    })
}

fn hugegraph(bench: &Bench, duckdb: &DuckDb, edges: u64) -> Result<()> {
    let expected = graph::generate(bench.folder, edges / 5, edges, Ids::Number, bench.options.seed)?;
    let server = Server::launch(HugeGraph::v1_7().full_jit())?;
    let (rest, servers) = (server.rest(), [("server", Vec::from_iter(server.pid()))]);
    let place = format!("host = \"127.0.0.1\", port = {}, graph_name = hugegraph", server.port());
    graph::write_job(bench.folder, &server.url())?;
    let tables: String = VERTICES.iter().chain(&EDGES).map(|table| format!("{{ {} }}\n", csv(table))).collect();
    let mapping = |kind, Table { name, .. }: &Table, rest| {
        format!("{{ type = {kind}, label = {name}, source_table = {name}, {rest} }}\n")
    };
    let by_id = format!("idStrategy = CUSTOMIZE_NUMBER, idFields = [{ID}], ignored = [{ID}]");
    let ends = |to: &Table| {
        let from = VERTICES[0].name;
        format!(
            "sourceConfig {{ label = {from}, idFields = [src] }}, targetConfig {{ label = {}, idFields = [dst] }}",
            to.name
        )
    };
    let mappings = VERTICES.iter().map(|table| mapping("VERTEX", table, by_id.clone()));
    let mappings: String =
        mappings.chain(EDGES.iter().zip(&VERTICES).map(|(table, to)| mapping("EDGE", table, ends(to)))).collect();
    let (source, sink) = (
        format!("LocalFile {{ tables_configs = [{tables}] }}"),
        format!("HugeGraph {{ {place}, mappings = [{mappings}] }}"),
    );
    let load = |side| {
        rest.clear();
        create_schema(&rest, Ids::Number);
        let command =
            if side == Side::Native { bench.graphferry(&["run", "job.yaml"]) } else { job(bench, &source, &sink)? };
        let (cost, _) = measure_with_servers(command, &servers)?;
        check_graph(&rest, &expected)?;
        Ok(cost)
    };
    eprintln!("Warming the server up");
    load(Side::Native)?;
    compare(bench, TOOL, &format!("{} vertices and {edges} edges into HugeGraph", edges / 5), edges / 5 + edges, load)?;

    let read = |side| {
        let to_folders = TO_PARQUET.replace("out", "\"out/${table_name}\"");
        let (command, files, ends) = match side {
            Side::Native => {
                let mut copy = bench.graphferry(&["copy", &server.url(), "out/?format=parquet"]);
                copy.args(EDGES.iter().flat_map(|table| ["--label", table.name]));
                (copy, "out/edges/@.parquet", ["~from", "~to"])
            }
            Side::Foreign => {
                let source = format!("HugeGraph {{ {place}, label_type = EDGE }}");
                (job(bench, &source, &to_folders)?, "out/@/*.parquet", ["~source_id", "~target_id"])
            }
        };
        let (cost, _) = measure_with_servers(command, &servers)?;
        for table in &EDGES {
            duckdb.check(&table.checksum_sql(&files.replace('@', table.name), &ends), expected[table.name])?;
        }
        bench.remove("out").map(|()| cost)
    };
    read(Side::Native)?;
    compare(bench, TOOL, &format!("{edges} edges of two labels out of HugeGraph"), edges, read)
}
