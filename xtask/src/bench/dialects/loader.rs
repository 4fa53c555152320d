//! CSV files into HugeGraph, by a job of hugegraph-loader.

use anyhow::Result;
use graphferry_testkit::servers::{HugeGraph, Server};

use super::{Side, compare};
use crate::bench::hugegraph::{check_graph, create_schema};
use crate::bench::measure::measure_with_servers;
use crate::bench::{Bench, graph, loader};

pub fn run(bench: &Bench) -> Result<()> {
    let (edges, ids) = (bench.options.edges.unwrap_or(1_000_000), bench.options.ids);
    let expected = graph::generate(bench.folder, edges / 5, edges, ids, bench.options.seed)?;
    let server = Server::launch(HugeGraph::v1_7().full_jit())?;
    let (rest, port, pid) = (server.rest(), server.port().to_string(), server.pid().expect("it was just started"));
    graph::write_job(bench.folder, &server.url())?;
    loader::write_job(bench.folder, ids)?;
    let load = |side| {
        rest.clear();
        create_schema(&rest, ids);
        let command = match side {
            Side::Native => bench.graphferry(&["run", "job.yaml"]),
            Side::Foreign => {
                bench.graphferry(&["hugegraph-loader", "-f", "struct.json", "-h", "127.0.0.1", "-p", &port])
            }
        };
        let (cost, _) = measure_with_servers(command, &[("server", vec![pid])])?;
        check_graph(&rest, &expected)?;
        Ok(cost)
    };
    eprintln!("Warming the server up");
    load(Side::Native)?;
    let title = format!("{} vertices and {edges} edges into HugeGraph 1.7.0", edges / 5);
    compare(bench, "hugegraph-loader", &title, edges / 5 + edges, load)
}
