//! The server's ceiling: a client that only sends requests, which were built and sorted beforehand.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use super::data::Table;
use super::graph::{EDGES, VERTICES};
use super::loader::most_writers;

const REQUESTS: &str = "requests";
const BATCH_ROWS: usize = 500;
/// Edges go in this many ranges of their target, which is the order that costs the server least.
const TILES: usize = 12;

/// Writes the requests for a graph with number ids, one a line: the path, a space and the body.
pub fn prepare(folder: &Path) -> Result<()> {
    let mut requests = BufWriter::new(File::create(folder.join(REQUESTS))?);
    let mut write = |path: &str, elements: Vec<Value>| -> Result<()> {
        elements.chunks(BATCH_ROWS).try_for_each(|batch| Ok(writeln!(requests, "{path} {}", json!(batch))?))
    };
    for table in &VERTICES {
        let mut rows = rows(folder, table)?;
        rows.sort_by(|a, b| a.0.cmp(&b.0));
        let vertex = |(id, properties): Row| json!({"label": table.name, "id": id[0], "properties": properties});
        write("vertices/batch", rows.into_iter().map(vertex).collect())?;
    }
    for (table, to) in EDGES.iter().zip(&VERTICES) {
        let mut rows = rows(folder, table)?;
        rows.sort_by_key(|(ends, _)| ends[1]);
        let tile = rows.len().div_ceil(TILES);
        rows.chunks_mut(tile).for_each(|tile| tile.sort_by(|a, b| a.0.cmp(&b.0)));
        let edge = |(ends, properties): Row| json!({"label": table.name, "outVLabel": VERTICES[0].name, "inVLabel": to.name, "outV": ends[0], "inV": ends[1], "properties": properties});
        write("edges/batch?check_vertex=false", rows.into_iter().map(edge).collect())?;
    }
    Ok(requests.flush()?)
}

/// An element's id or ends, and its properties.
type Row = (Vec<u64>, Map<String, Value>);

fn rows(folder: &Path, table: &Table) -> Result<Vec<Row>> {
    let row = |line: &str| {
        let mut cells = line.split(',');
        let keys = cells.by_ref().take(table.keys.len()).map(str::parse).collect::<Result<_, _>>()?;
        let value = |cell: &str| serde_json::from_str(cell).unwrap_or_else(|_| json!(cell));
        Ok((
            keys,
            table.properties.iter().zip(cells).map(|((name, _), cell)| (name.to_string(), value(cell))).collect(),
        ))
    };
    std::fs::read_to_string(folder.join(table.file()))?.lines().skip(1).map(row).collect()
}

/// Sends the prepared requests to the server on a loopback port, as many at once as it takes.
pub fn send(folder: &Path, port: u16) -> Result<()> {
    let text = std::fs::read_to_string(folder.join(REQUESTS))?;
    let requests: Vec<_> = text.lines().filter_map(|line| line.split_once(' ')).collect();
    let next = AtomicUsize::new(0);
    let writer = || -> Result<()> {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into();
        while let Some((path, body)) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
            let url = format!("http://127.0.0.1:{port}/graphs/hugegraph/graph/{path}");
            loop {
                let mut reply = agent.post(&url).content_type("application/json").send(*body)?;
                let text = reply.body_mut().read_to_string()?;
                if reply.status().is_success() {
                    break;
                }
                ensure!(text.contains("too busy"), "the server refused a batch: {text}");
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let writers: Vec<_> = (0..most_writers()?).map(|_| scope.spawn(writer)).collect();
        writers.into_iter().try_for_each(|writer| writer.join().ok().context("a writer panicked")?)
    })
}
