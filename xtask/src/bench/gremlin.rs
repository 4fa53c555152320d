//! Vertices and edges into TinkerPop 3.4.13 and out again, beside the requests that DataX makes.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use graphferry_testkit::servers::{Gremlin, Server};
use serde_json::{Value, json};

use super::Bench;
use super::data::{Checksum, Table};
use super::graph::{self, Checksums, EDGES, Ids, VERTICES};
use super::java::Java;
use super::measure::{Cost, Series, measure_with_servers, print_medians};

const VERSION: &str = "3.4.13";
const WARM_UP_EDGES: u64 = 60_000;
const PEER: &str = "DataX's requests";

/// The server's own sum for a label; see [`Checksum::add`]. Whole numbers of 64 bits are enough for these sizes.
const CHECKSUM: &str = "long rows = 0, sum = 0
for (element in g.START().hasLabel('LABEL')) {
  long weight = 1, digests = 1
  for (vertex in (element instanceof Edge ? [element.outVertex(), element.inVertex()] : [element])) {
    weight = weight * 3 + vertex.id().substring(1).toLong()
  }
  for (value in element.values()) {
    digests += value instanceof String ? value.length() : value instanceof Double ? Math.round(value * 100) : value
  }
  rows++
  sum += weight * digests
}
[rows.toString(), sum.toString()]";

/// One kind of element.
struct Kind {
    /// As a job file and the option `only` call it.
    name: &'static str,
    /// The step that finds them.
    start: &'static str,
    tables: &'static [Table],
    /// The columns that identify one in an export.
    keys: &'static [&'static str],
}

const KINDS: [Kind; 2] = [
    Kind { name: "vertices", start: "V", tables: &VERTICES, keys: &["~id"] },
    Kind { name: "edges", start: "E", tables: &EDGES, keys: &["~from", "~to"] },
];

pub fn run(bench: &Bench) -> Result<()> {
    let edges = bench.options.edges.unwrap_or(300_000);
    let server = Server::launch(Gremlin::v3_4().full_jit())?;
    let java = Java::compile("tinkerpop", VERSION, "Requests", bench.folder)?;
    eprintln!("Warming the server up");
    let folder = tempfile::tempdir()?;
    let small = Bench { folder: folder.path(), ..*bench };
    let warm_up = Trial::new(&small, &server, &java, WARM_UP_EDGES)?;
    [false, true].into_iter().try_for_each(|is_peer| warm_up.round(is_peer).map(drop))?;

    let trial = Trial::new(bench, &server, &java, edges)?;
    let mut series: Vec<[Series; 2]> = Vec::new();
    for (doing, kind) in ["written", "read"].into_iter().flat_map(|doing| KINDS.iter().map(move |kind| (doing, kind))) {
        let rows = kind.tables.iter().map(|table| trial.expected[table.name].rows).sum();
        series.push(["graphferry", PEER].map(|name| Series::new(format!("{name}, {} {doing}", kind.name), rows)));
    }
    for _ in 0..bench.options.runs.unwrap_or(3) {
        for is_peer in [false, true] {
            for (pair, cost) in series.iter_mut().zip(trial.round(is_peer)?) {
                pair[usize::from(is_peer)].push(cost);
            }
        }
    }
    let title = format!("{} vertices and {edges} edges, with TinkerPop {VERSION}", edges * 2 / 3);
    print_medians(&title, &series.iter().flatten().collect::<Vec<_>>());
    series.iter().for_each(|[us, peer]| us.print_against(peer));
    println!("The peer is not DataX, but a Java program that sends the requests of gdbwriter and gdbreader");
    Ok(())
}

struct Trial<'a> {
    bench: &'a Bench<'a>,
    server: &'a Server<Gremlin>,
    java: &'a Java,
    expected: Checksums,
}

impl<'a> Trial<'a> {
    /// Writes the data, and a job for each kind.
    fn new(bench: &'a Bench<'a>, server: &'a Server<Gremlin>, java: &'a Java, edges: u64) -> Result<Self> {
        let folder = bench.folder;
        let expected = graph::generate(folder, edges * 2 / 3, edges, Ids::String, bench.options.seed)?;
        graph::write_job(folder, &server.url())?;
        let job: Value = serde_json::from_slice(&fs::read(folder.join("job.yaml"))?)?;
        for Kind { name, .. } in KINDS {
            let own = json!({"target": job["target"], name: job[name]});
            fs::write(folder.join(format!("{name}.yaml")), own.to_string())?;
        }
        Ok(Self { bench, server, java, expected })
    }

    /// Has one program write each kind into an empty graph, and then read each.
    fn round(&self, is_peer: bool) -> Result<Vec<Cost>> {
        self.server.groovy("graph.clear(); System.gc()");
        let loads = KINDS.iter().map(|kind| self.write(kind, is_peer));
        loads.chain(KINDS.iter().map(|kind| self.read(kind, is_peer))).collect()
    }

    fn peer(&self, task: &str, kind: &Kind, folder: &str) -> Command {
        let mut command = self.java.command("-Xmx1g");
        command.current_dir(self.bench.folder).args([&self.server.port().to_string(), task, kind.start, folder]);
        for table in kind.tables {
            let columns = table.properties.iter().map(|(name, kind)| format!("{name}:{}", kind.type_name()));
            command.arg(format!("{}={}", table.name, columns.collect::<Vec<_>>().join(",")));
        }
        command
    }

    fn timed(&self, command: Command, kind: &Kind, found: impl Fn(&Table) -> Result<Checksum>) -> Result<Cost> {
        let (cost, _) = measure_with_servers(command, &[("server", Vec::from_iter(self.server.pid()))])?;
        for table in kind.tables {
            let (found, expected) = (found(table)?, self.expected[table.name]);
            ensure!(found == expected, "`{}` has {found:?}, not {expected:?}", table.name);
        }
        Ok(cost)
    }

    fn write(&self, kind: &Kind, is_peer: bool) -> Result<Cost> {
        let job = format!("{}.yaml", kind.name);
        let command = if is_peer { self.peer("write", kind, ".") } else { self.bench.graphferry(&["run", &job]) };
        self.timed(command, kind, |table| stored(self.server, kind.start, table.name))
    }

    fn read(&self, kind: &Kind, is_peer: bool) -> Result<Cost> {
        self.bench.remove("out")?;
        let folder = format!("out/{}", kind.name);
        if is_peer {
            fs::create_dir_all(self.bench.folder.join(&folder))?;
        }
        let source = format!("{}?only={}", self.server.url(), kind.name);
        let ours = || self.bench.graphferry(&["copy", &source, "out/?format=csv"]);
        self.timed(if is_peer { self.peer("read", kind, &folder) } else { ours() }, kind, |table| {
            let text = fs::read_to_string(self.bench.folder.join(&folder).join(table.file()))?;
            checksum(&text, table, kind.keys).with_context(|| format!("{} lacks a column", table.file()))
        })
    }
}

/// The checksum of a label whose elements the step `start` finds.
pub fn stored(server: &Server<Gremlin>, start: &str, label: &str) -> Result<Checksum> {
    let found = server.groovy(&CHECKSUM.replace("START", start).replace("LABEL", label));
    let number = |index: usize| found[index].as_str().unwrap_or_default();
    Ok(Checksum { rows: number(0).parse()?, sum: number(1).parse()? })
}

/// The checksum of an exported CSV file, in which nothing needs quotes.
pub fn checksum(text: &str, table: &Table, keys: &[&str]) -> Option<Checksum> {
    let mut lines = text.lines();
    let header: Vec<&str> = lines.next()?.split(',').map(|name| name.split(':').next().unwrap_or(name)).collect();
    let mut checksum = Checksum::default();
    for line in lines {
        let fields: Vec<&str> = line.split(',').collect();
        let field = |name: &str| fields.get(header.iter().position(|own| *own == name)?).copied();
        let keys: Vec<u64> = keys.iter().map(|key| field(key)?.get(1..)?.parse().ok()).collect::<Option<_>>()?;
        let value = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        let digests = table.properties.iter().map(|(name, kind)| Some(kind.digest(&value(field(name)?))));
        checksum.add(&keys, digests.sum::<Option<u64>>()?);
    }
    Some(checksum)
}
