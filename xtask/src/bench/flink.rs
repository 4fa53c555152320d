//! The same loads through Flink SQL and by the binary alone. A time through Flink runs from the first statement to
//! the job's end, on a cluster that has done the same job once before.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use graphferry_testkit::servers::{Flink, HugeGraph, Server};
use serde_json::{Value, json};

use super::Bench;
use super::data::{Kind, Shuffle, Table};
use super::duckdb::DuckDb;
use super::graph::{self, EDGES, ID, Ids, VERTICES};
use super::hugegraph::{check_graph, create_schema};
use super::measure::{Cost, Series, cpu_once_idle, measure_with_servers, print_medians};
use super::parquet::ROWS;

const OUTPUT: &str = "out.parquet";

pub fn run(bench: &Bench) -> Result<()> {
    // As docs/flink.md advises.
    let settings = json!({"taskmanager.network.compression.codec": "NONE"});
    let mut flink = Flink::launch(bench.binary, "-Xmx1g -XX:+UseParallelGC", &settings)?;
    let edges = bench.options.edges.unwrap_or(1_000_000);
    into_parquet(bench, &mut flink, 10 * edges)?;
    into_hugegraph(bench, &mut flink, edges)
}

fn into_hugegraph(bench: &Bench, flink: &mut Flink, edges: u64) -> Result<()> {
    let expected = graph::generate(bench.folder, edges / 5, edges, Ids::Number, bench.options.seed)?;
    let server = Server::launch(HugeGraph::v1_7().full_jit())?;
    let (rest, url) = (server.rest(), server.url());
    graph::write_job(bench.folder, &url)?;
    let vertices = VERTICES.iter().flat_map(|table| copy(bench, table, &url, &format!(", 'id' = '{ID}'")));
    let links = EDGES.iter().zip(&VERTICES).flat_map(|(table, to)| {
        let labels = format!("'from_label' = '{}', 'to_label' = '{}'", VERTICES[0].name, to.name);
        copy(bench, table, &url, &format!(", 'from' = 'src', 'to' = 'dst', {labels}"))
    });
    let jobs = [job("streaming", vertices.collect())?, job("streaming", links.collect())?];

    create_schema(&rest, Ids::Number);
    let title = format!("{} vertices and {edges} edges into HugeGraph 1.7.0, in streaming mode", edges / 5);
    let rows = expected.values().map(|checksum| checksum.rows).sum();
    compare(bench, flink, &jobs, &[("server", Vec::from_iter(server.pid()))], (&title, rows, 1), || {
        check_graph(&rest, &expected)?;
        rest.clear();
        create_schema(&rest, Ids::Number);
        Ok(())
    })
}

/// No server hides the cost of Flink's rows here.
fn into_parquet(bench: &Bench, flink: &mut Flink, rows: u64) -> Result<()> {
    let (duckdb, seed) = (DuckDb::find(bench.folder)?, bench.options.seed);
    let expected = ROWS.generate(bench.folder, seed, "", Shuffle::new(rows, seed).all().map(|id| [id]))?;
    let alone = json!({"source": ROWS.file(), "target": OUTPUT});
    std::fs::write(bench.folder.join("job.yaml"), alone.to_string())?;
    let jobs = [job("batch", copy(bench, &ROWS, &bench.folder.join(OUTPUT).to_string_lossy(), "").into())?];
    compare(bench, flink, &jobs, &[], (&format!("{rows} rows of CSV to Parquet, in batch mode"), rows, 3), || {
        duckdb.check(&ROWS.checksum_sql(OUTPUT, ROWS.keys), expected)?;
        bench.remove(OUTPUT)
    })
}

/// The statements that copy a table's file to `url`.
fn copy(bench: &Bench, table: &Table, url: &str, more_options: &str) -> [String; 3] {
    let sql_type = |kind| match kind {
        Kind::Int(_) => "INT",
        Kind::Double => "DOUBLE",
        Kind::Name | Kind::Word => "STRING",
        Kind::Time => "TIMESTAMP(6)",
        Kind::Seconds => "BIGINT",
    };
    let keys = table.keys.iter().map(|key| format!("`{key}` BIGINT"));
    let properties = table.properties.iter().map(|(name, kind)| format!("`{name}` {}", sql_type(*kind)));
    let columns = keys.chain(properties).collect::<Vec<_>>().join(", ");
    let (name, file) = (table.name, bench.folder.join(table.file()));
    let with = format!("({columns}) WITH ('connector' = 'graphferry', 'url' =");
    [
        format!("CREATE TABLE from_{name} {with} '{}')", file.display()),
        format!("CREATE TABLE to_{name} {with} '{url}', 'label' = '{name}'{more_options})"),
        format!("INSERT INTO to_{name} SELECT * FROM from_{name}"),
    ]
}

fn job(mode: &str, sql: Vec<String>) -> Result<Value> {
    let settings = json!({
        "execution.runtime-mode": mode,
        "execution.checkpointing.interval": "10 s",
        "parallelism.default": std::thread::available_parallelism()?.to_string(),
        "pipeline.object-reuse": "true",
        "restart-strategy.type": "none",
    });
    Ok(json!({"settings": settings, "sql": sql}))
}

/// Runs `job.yaml` and Flink's `jobs` in turn. The first round only warms the JVMs up.
fn compare(
    bench: &Bench,
    flink: &mut Flink,
    jobs: &[Value],
    servers: &[(&'static str, Vec<u32>)],
    (title, rows, least_runs): (&str, u64, u32),
    check_and_empty: impl Fn() -> Result<()>,
) -> Result<()> {
    let [mut alone, mut through] = ["graphferry run", "through Flink"].map(|name| Series::new(name, rows));
    for round in 0..=bench.options.runs.unwrap_or(3).max(least_runs) {
        let (of_binary, _) = measure_with_servers(bench.graphferry(&["run", "job.yaml"]), servers)?;
        check_and_empty()?;
        let of_flink = measure_jobs(flink, jobs, servers)?;
        check_and_empty()?;
        if round > 0 {
            alone.push(of_binary);
            through.push(of_flink);
        }
    }
    print_medians(title, &[&alone, &through]);
    println!("Through Flink {}: {:.2}x the binary's time", Flink::VERSION, alone.rate() / through.rate());
    Ok(())
}

/// The CPU time is that of the JVM and its workers, and the memory the JVM's peak so far.
fn measure_jobs(flink: &mut Flink, jobs: &[Value], servers: &[(&'static str, Vec<u32>)]) -> Result<Cost> {
    let all = [servers, &[("Flink", vec![flink.pid()])]].concat();
    let before = cpu_once_idle(&all)?;
    let started = Instant::now();
    for job in jobs {
        let answer = flink.run(job)?;
        ensure!(answer["error"].is_null(), "{}", answer["error"].as_str().unwrap_or_default());
    }
    let wall = started.elapsed().as_secs_f64();
    let spent = cpu_once_idle(&all)?.into_iter().zip(before).map(|(after, before)| after - before);
    let mut server_cpu: Vec<_> = all.iter().map(|(name, _)| *name).zip(spent).collect();
    let (_, cpu) = server_cpu.pop().expect("Flink is the last");
    let status = std::fs::read_to_string(format!("/proc/{}/status", flink.pid()))?;
    let peak_kib = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).context("no VmHWM")?;
    Ok(Cost { wall, cpu, server_cpu, peak_mib: peak_kib.parse::<f64>()? / 1024.0 })
}
