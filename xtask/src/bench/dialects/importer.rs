//! CSV files into NebulaGraph, by a job of nebula-importer.

use anyhow::Result;
use graphferry_testkit::servers::Nebula;

use super::{Side, compare};
use crate::bench::Bench;
use crate::bench::measure::measure_with_servers;
use crate::bench::nebula::{generate, importer, native_job, server};

pub fn run(bench: &Bench) -> Result<()> {
    let Some(nebula) = Nebula::real() else {
        println!("Skipping nebula-importer: GRAPHFERRY_TEST_NEBULA does not name a graphd");
        return Ok(());
    };
    let (edges, ids) = (bench.options.edges.unwrap_or(1_000_000), bench.options.ids);
    let (expected, daemons) = (generate(bench, edges / 4, edges)?, server::daemons(&nebula));
    let link = bench.folder.join("nebula-importer");
    std::os::unix::fs::symlink(bench.binary, &link)?;
    let title = format!("{} vertices and {edges} edges into NebulaGraph", edges / 4);
    compare(bench, "nebula-importer", &title, edges / 4 + edges, |side| {
        let space = nebula.another();
        server::create_schema(&space, ids, false);
        let mut command = match side {
            Side::Native => native_job(bench, &space.url(""))?,
            Side::Foreign => importer::command(&link, bench.folder, &space, ids)?,
        };
        command.current_dir(bench.folder);
        let (cost, _) = measure_with_servers(command, &daemons)?;
        server::check(&space, expected, false).map(|()| cost)
    })
}
