//! A job of one row, from the start of the process to its end.

use anyhow::{Result, ensure};
use graphferry_testkit::servers::{HugeGraph, Server};

use super::Bench;
use super::data::Checksum;
use super::duckdb::DuckDb;
use super::measure::{Series, measure, print_medians};

pub fn run(bench: &Bench) -> Result<()> {
    let duckdb = DuckDb::find(bench.folder)?;
    let load = |target: &str, value: u32| -> Result<_> {
        std::fs::write(bench.folder.join("item.csv"), format!("id,stock\n1,{value}\n"))?;
        Ok(measure(bench.graphferry(&["copy", "item.csv", target]))?.0)
    };
    let runs = 1..=bench.options.runs.unwrap_or(21);

    let [mut bundle, mut file, mut hugegraph] =
        ["a new bundle", "a new Parquet file", "HugeGraph, the label exists"].map(|name| Series::new(name, 1));
    for (series, target, files) in
        [(&mut bundle, "out.graph", "out.graph/vertices/item/*.parquet"), (&mut file, "out.parquet", "out.parquet")]
    {
        for run in runs.clone() {
            series.push(load(target, run)?);
            duckdb
                .check(&format!("select count(*), sum(stock) from '{files}'"), Checksum { rows: 1, sum: run.into() })?;
            bench.remove(target)?;
        }
    }

    let server = Server::launch(HugeGraph::v1_7().full_jit())?;
    // Makes the label, and warms the server up.
    for _ in 0..50 {
        load(&server.url(), 0)?;
    }
    for run in runs {
        hugegraph.push(load(&server.url(), run)?);
        let found = server.rest().vertices();
        ensure!(found.len() == 1 && found[0]["properties"]["stock"] == run, "HugeGraph holds {found:?}");
    }
    print_medians("One row", &[&bundle, &file, &hugegraph]);
    Ok(())
}
