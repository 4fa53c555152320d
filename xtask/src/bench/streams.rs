//! Topics into HugeGraph: a backlog beside the same rows in files, then the delay and the memory of a steady stream.

use std::io::BufRead;
use std::ops::Range;
use std::process::Child;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use graphferry_testkit::hugegraph::Rest;
use graphferry_testkit::servers::{HugeGraph, Kafka, Pulsar, Server};
use graphferry_testkit::streams::Topics;
use serde_json::{Map, Value, json};

use super::Bench;
use super::data::Table;
use super::graph::{self, EDGES, Ids, VERTICES};
use super::hugegraph::{check_graph, create_schema};
use super::measure::{Series, measure_with_servers, print_medians};

const PARTITIONS: u32 = 2;
/// The steady stream is written this often, each time with a probe: a new vertex, and an edge on it whose arrival is timed.
const TICK: Duration = Duration::from_millis(50);
/// The first probes are not timed, since the broker has yet to warm up.
const UNTIMED_TICKS: usize = 600;
const PATIENCE: Duration = Duration::from_secs(120);
/// What sets the ids of one lap apart from those of the next.
const LAP: u64 = 1 << 28;
const FIRST_PROBE: u64 = 1 << 50;

#[derive(Clone, Copy, ValueEnum)]
pub enum Broker {
    Kafka,
    Pulsar,
}

pub fn run(bench: &Bench) -> Result<()> {
    match bench.options.broker {
        Broker::Kafka => run_on(bench, &Server::launch(Kafka::default().variable("KAFKA_JAVA_OPTS", ""))?),
        Broker::Pulsar => run_on(bench, &Server::launch(Pulsar::with([]))?),
    }
}

/// The rows of a file, for the topic of its name.
struct Messages {
    table: &'static Table,
    /// The ids of each row, and its other members as the end of a JSON object.
    rows: Vec<([u32; 2], Box<str>)>,
}

impl Messages {
    fn read(bench: &Bench, table: &'static Table) -> Result<Self> {
        let mut lines = std::io::BufReader::new(std::fs::File::open(bench.folder.join(table.file()))?).lines();
        let header = lines.next().context("a file has no header")??;
        let row = |line: String| {
            let value = |field: &str| serde_json::from_str(field).unwrap_or_else(|_| Value::from(field));
            let mut members: Map<_, _> = header.split(',').map(str::to_owned).zip(line.split(',').map(value)).collect();
            let ids =
                [0, 1].map(|index| members.remove(*table.keys.get(index)?)?.as_u64()).map(|id| id.unwrap_or(0) as u32);
            (ids, Value::from(members).to_string()[1..].into())
        };
        Ok(Self { table, rows: lines.map(|line| Ok(row(line?))).collect::<Result<_>>()? })
    }

    fn has_vertices(&self) -> bool {
        self.table.keys.len() == 1
    }

    fn with_ids(&self, row: usize, id: impl Fn(u64) -> u64) -> String {
        let (ids, rest) = &self.rows[row];
        let members = self.table.keys.iter().zip(ids).map(|(key, own)| format!("\"{key}\":{},", id((*own).into())));
        format!("{{{}{rest}", members.collect::<String>())
    }

    /// Some messages of an endless series. Each lap through the file makes another graph like it.
    fn series(&self, range: Range<usize>) -> Vec<String> {
        let count = self.rows.len();
        range.map(|index| self.with_ids(index % count, |id| id + LAP * (index / count) as u64)).collect()
    }

    /// A part of a probe, if the topic is the first of vertices or of edges.
    fn probe(&self, number: u64) -> Option<String> {
        [VERTICES[0].name, EDGES[0].name].contains(&self.table.name).then(|| self.with_ids(0, |_| FIRST_PROBE + number))
    }
}

fn run_on(bench: &Bench, broker: &impl Topics) -> Result<()> {
    // About as many as the steady stream writes, since the server slows as its graph grows.
    let edges = bench.options.edges.unwrap_or(6_000_000);
    let expected = graph::generate(bench.folder, edges / 5, edges, Ids::Number, bench.options.seed)?;
    let all = VERTICES.iter().chain(&EDGES).map(|table| Messages::read(bench, table)).collect::<Result<Vec<_>>>()?;
    all.iter().for_each(|messages| broker.create(messages.table.name, PARTITIONS));
    let server = Server::launch(HugeGraph::v1_7().full_jit())?;
    let (rest, pid) = (server.rest(), server.pid().expect("it was just started"));
    graph::write_job(bench.folder, &server.url())?;
    let topics = broker.url(&all.iter().map(|messages| messages.table.name).collect::<Vec<_>>().join(","));
    write_job(bench, "backlog.yaml", &format!("{topics}?start=earliest&stop=latest"))?;
    write_job(bench, "steady.yaml", &format!("{topics}?start=latest&group=steady"))?;

    let load = |job: &str| -> Result<_> {
        rest.clear();
        create_schema(&rest, Ids::Number);
        let (cost, _) = measure_with_servers(bench.graphferry(&["run", job]), &[("server", vec![pid])])?;
        check_graph(&rest, &expected)?;
        Ok(cost)
    };
    eprintln!("Warming the server up");
    load("job.yaml")?;
    if let Some(rate) = bench.options.steady {
        return steady(bench, broker, &rest, &all, rate.into());
    }
    for messages in &all {
        let (topic, values) = (messages.table.name, messages.series(0..messages.rows.len()));
        let shares = (0..).zip(values.chunks(values.len().div_ceil(PARTITIONS as usize)));
        shares.for_each(|(partition, values)| broker.producer(topic, partition)(values));
    }
    let rows = expected.values().map(|checksum| checksum.rows).sum();
    let (mut backlog, mut files) =
        (Series::new(format!("JSON in {}", broker.name()), rows), Series::new("CSV files", rows));
    let mut turns = [("backlog.yaml", &mut backlog), ("job.yaml", &mut files)];
    for _ in 0..bench.options.runs.unwrap_or(2) {
        turns.iter_mut().try_for_each(|(job, series)| load(job).map(|cost| series.push(cost)))?;
        // The server gets faster from run to run, which would favour the one that always came second.
        turns.reverse();
    }
    print_medians(&format!("{} vertices and {edges} edges into HugeGraph 1.7.0", edges / 5), &[&backlog, &files]);
    backlog.print_against(&files);
    steady(bench, broker, &rest, &all, files.rate() / 2.0)
}

/// The job of the files, with topics in their place.
fn write_job(bench: &Bench, name: &str, source: &str) -> Result<()> {
    let mut job: Value = serde_json::from_slice(&std::fs::read(bench.folder.join("job.yaml"))?)?;
    for list in ["vertices", "edges"] {
        job[list].as_array_mut().into_iter().flatten().for_each(|mapping| mapping["table"] = mapping["label"].clone());
    }
    job["source"] = source.into();
    Ok(std::fs::write(bench.folder.join(name), job.to_string())?)
}

struct Follower(Child);

impl Drop for Follower {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Writes new rows into a graph of one vertex, at `rate` a second. The vertices are a lap ahead of their edges.
fn steady(bench: &Bench, broker: &impl Topics, rest: &Rest, all: &[Messages], rate: f64) -> Result<()> {
    rest.clear();
    create_schema(rest, Ids::Number);
    // A stream that finds its target empty need not ask whether another label has an id, but few streams do.
    let properties: Value = serde_json::from_str(&format!("{{{}", all[0].rows[0].1))?;
    rest.post("graph/vertices", &json!({"label": all[0].table.name, "id": FIRST_PROBE - 1, "properties": properties}));
    let mut follower = Follower(bench.graphferry(&["run", "steady.yaml", "--quiet", "--max-rejects", "0"]).spawn()?);
    let mut producers: Vec<Vec<_>> = all
        .iter()
        .map(|messages| (0..PARTITIONS).map(|partition| broker.producer(messages.table.name, partition)).collect())
        .collect();
    let pid = follower.0.id();
    let mut is_readable = |number: u64, since: Instant| {
        ensure!(follower.0.try_wait()?.is_none(), "the stream has ended");
        ensure!(since.elapsed() < PATIENCE, "the stream is {PATIENCE:?} behind");
        let found = rest.request("GET", &format!("graph/edges?vertex_id={}&limit=1", FIRST_PROBE + number), None);
        Ok(found.is_ok_and(|found| found["edges"][0].is_object()))
    };
    // Until a probe has come through, the process is still joining its group and learning the topics.
    let launched = Instant::now();
    while !is_readable(0, launched)? {
        for (messages, own) in all.iter().zip(&mut producers) {
            own[0](&Vec::from_iter(messages.series(0..1).into_iter().chain(messages.probe(0))));
        }
        std::thread::sleep(Duration::from_millis(250));
    }
    for (messages, own) in all.iter().zip(&mut producers) {
        let first_lap = messages.series(0..if messages.has_vertices() { messages.rows.len() } else { 0 });
        own[0](&Vec::from_iter(first_lap.into_iter().chain(messages.probe(LAP))));
    }
    while !is_readable(LAP, launched)? {
        std::thread::sleep(TICK);
    }

    let ticks = (bench.options.minutes * 60.0 / TICK.as_secs_f64()).max(20.0) as usize;
    let share = rate * TICK.as_secs_f64() / all.iter().map(|messages| messages.rows.len()).sum::<usize>() as f64;
    let (started, (sent, probes)) = (Instant::now(), mpsc::channel());
    let (mut delays, mut memory) = (Vec::new(), Vec::new());
    let reached = std::thread::scope(|scope| {
        let feed = scope.spawn(move || {
            let mut written = 0;
            for tick in 1.. {
                std::thread::sleep((TICK * tick as u32).saturating_sub(started.elapsed()));
                if sent.send((tick, Instant::now())).is_err() {
                    break;
                }
                for (messages, own) in all.iter().zip(&mut producers) {
                    let laps = |tick: u64| tick as f64 * share + f64::from(messages.has_vertices());
                    let [from, to] = [tick - 1, tick].map(|tick| (laps(tick) * messages.rows.len() as f64) as usize);
                    let mut some = messages.series(from..to);
                    some.extend(messages.probe(tick));
                    own[(tick % u64::from(PARTITIONS)) as usize](&some);
                    written += some.len();
                }
            }
            written as f64 / started.elapsed().as_secs_f64()
        });
        for (number, produced) in probes.into_iter().skip(UNTIMED_TICKS).take(ticks) {
            while !is_readable(number, produced)? {
                std::thread::sleep(Duration::from_millis(20));
            }
            delays.push(produced.elapsed().as_secs_f64());
            memory.push(resident_mib(pid)?);
        }
        anyhow::Ok(feed.join().expect("the broker takes the messages"))
    })?;

    let (seconds, untimed) = ((TICK * ticks as u32).as_secs(), (TICK * UNTIMED_TICKS as u32).as_secs());
    println!(
        "\nA steady stream for {seconds} s, after {untimed} s untimed: {reached:.0} rows/s of the {rate:.0} asked for"
    );
    println!("Peak MiB in each tenth of that time: {:.0?}", peaks(&memory));
    println!("Longest delay in each tenth, in s: {:.2?}", peaks(&delays));
    delays.sort_by(f64::total_cmp);
    let [median, p99] = [0.5, 0.99].map(|rank| delays[((delays.len() - 1) as f64 * rank) as usize]);
    println!("From produce to readable, of {ticks} edges: median {median:.3} s, p99 {p99:.3} s");
    Ok(())
}

/// The highest value in each tenth.
fn peaks(values: &[f64]) -> Vec<f64> {
    values.chunks(values.len().div_ceil(10)).map(|tenth| tenth.iter().copied().fold(0.0, f64::max)).collect()
}

fn resident_mib(pid: u32) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).context("a process's memory needs /proc")?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok());
    Ok(kib.context("the stream has ended")? / 1024.0)
}
