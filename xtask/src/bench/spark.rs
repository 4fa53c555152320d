//! Jobs into HugeGraph on a local Spark cluster, beside one process on the same cores.

use anyhow::{Context, Result, ensure};
use graphferry_testkit::python::{PYSPARK, Python};
use graphferry_testkit::servers::{HugeGraph, Server};
use serde_json::{Value, json};

use super::Bench;
use super::graph;
use super::hugegraph::{check_graph, create_schema};
use super::measure::{Cost, Series, measure, measure_with_servers, print_medians};

const EXECUTORS: usize = 2;

pub fn run(bench: &Bench) -> Result<()> {
    let Bench { folder, options, .. } = bench;
    let edges = options.edges.unwrap_or(1_000_000);
    let expected = graph::generate(folder, edges / 5, edges, options.ids, options.seed)?;
    let variables = Python::with(PYSPARK)?.spark_variables(folder)?;
    let cores = (std::thread::available_parallelism()?.get() / EXECUTORS).max(1);
    let cluster = format!(
        "--master local-cluster[{EXECUTORS},{cores},1024] --conf spark.cores.max={} \
         --conf spark.scheduler.minRegisteredResourcesRatio=1",
        EXECUTORS * cores
    );

    let launch = || Server::launch(HugeGraph::v1_7().full_jit());
    let (source, target) = (launch()?, launch()?);
    create_schema(&source.rest(), options.ids);
    graph::write_job(folder, &source.url())?;
    measure(bench.graphferry(&["run", "job.yaml"]))?;
    graph::write_job(folder, &target.url())?;
    std::fs::write(folder.join("copy.yaml"), json!({"source": source.url(), "target": target.url()}).to_string())?;

    let servers = [("server", source.pid().into_iter().chain(target.pid()).collect())];
    // The time is that of the report, which starts once Spark has.
    let load = |job: &str, flags: &[&str]| -> Result<(Cost, f64)> {
        target.rest().clear();
        create_schema(&target.rest(), options.ids);
        let mut command = bench.graphferry(&["run", job, "--report", "report.json"]);
        command.args(flags).envs(variables.clone());
        let (cost, output) = measure_with_servers(command, &servers)?;
        ensure!(!output.contains("the driver alone"), "the job was not divided:\n{output}");
        check_graph(&target.rest(), &expected)?;
        let report: Value = serde_json::from_slice(&std::fs::read(folder.join("report.json"))?)?;
        let wall = report["seconds"].as_f64().context("the report has no time")?;
        let besides = cost.wall - wall;
        Ok((Cost { wall, ..cost }, besides))
    };

    let rows = expected.values().map(|checksum| checksum.rows).sum();
    for (job, what) in [("job.yaml", "CSV files"), ("copy.yaml", "another HugeGraph")] {
        eprintln!("Warming the servers up");
        load(job, &[])?;
        let (mut alone, mut spark) = (Series::new("one process", rows), Series::new("Spark", rows));
        for _ in 0..options.runs.unwrap_or(3) {
            alone.push(load(job, &[])?.0);
            let (cost, besides) = load(job, &["--engine", "spark", "--spark-args", &cluster])?;
            spark.push(cost);
            eprintln!("  Spark's start and end: {besides:.1} s");
        }
        print_medians(
            &format!("{} vertices and {edges} edges from {what} into HugeGraph", edges / 5),
            &[&alone, &spark],
        );
        println!(
            "Once started, Spark takes {:.2}x the time. Its CPU time and memory are not comparable: they include its start.",
            alone.rate() / spark.rate()
        );
    }
    Ok(())
}
