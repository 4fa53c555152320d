//! Whether the rate and the memory hold when the input is ten times as large.

use anyhow::Result;

use super::Bench;
use super::duckdb::DuckDb;
use super::graph::{self, EDGES, Ids, VERTICES};
use super::measure::{Series, measure, print_medians};

const BUNDLE: &str = "out.graph";

pub fn run(bench: &Bench) -> Result<()> {
    let edges = bench.options.edges.unwrap_or(100_000_000);
    let duckdb = DuckDb::find(bench.folder)?;
    let (small, large) = (load(bench, &duckdb, edges / 10)?, load(bench, &duckdb, edges)?);
    print_medians("Into a bundle, with a vertex for every ten edges and the default memory budget", &[&small, &large]);
    println!("At ten times the size: {:.2}x the rate", large.rate() / small.rate());
    Ok(())
}

fn load(bench: &Bench, duckdb: &DuckDb, edges: u64) -> Result<Series> {
    let expected = graph::generate(bench.folder, edges / 10, edges, Ids::Number, bench.options.seed)?;
    graph::write_job(bench.folder, BUNDLE)?;
    let mut series = Series::new(format!("{edges} edges"), expected.values().map(|checksum| checksum.rows).sum());
    for _ in 0..bench.options.runs.unwrap_or(1) {
        series.push(measure(bench.graphferry(&["run", "job.yaml"]))?.0);
        for (role, tables, keys) in [("vertices", VERTICES, &["~id"][..]), ("edges", EDGES, &["~from", "~to"])] {
            for table in tables {
                let files = format!("{BUNDLE}/{role}/{}/*.parquet", table.name);
                duckdb.check(&table.checksum_sql(&files, keys), expected[table.name])?;
            }
        }
        bench.remove(BUNDLE)?;
    }
    Ok(series)
}
