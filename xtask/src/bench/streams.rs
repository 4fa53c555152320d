//! Topics into HugeGraph: a backlog beside the same rows in files, then the delay and the memory of a steady stream.

use std::io::BufRead;
use std::process::{Child, Stdio};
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
use super::graph::{self, EDGES, ID, Ids, VERTICES};
use super::hugegraph::{checksums, create_schema};
use super::measure::{Series, measure_with_servers, print_medians};

const PARTITIONS: u32 = 2;
/// The steady stream is written this often, each time with a new vertex whose arrival is timed.
const TICK: Duration = Duration::from_millis(50);
const FIRST_PROBE: u64 = 1 << 40;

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

/// A topic, and a message for each row of its file.
type Messages = (&'static str, Vec<String>);

fn run_on(bench: &Bench, broker: &impl Topics) -> Result<()> {
    let edges = bench.options.edges.unwrap_or(500_000);
    let expected = graph::generate(bench.folder, edges / 5, edges, Ids::Number, bench.options.seed)?;
    let all = VERTICES.iter().chain(&EDGES).map(|table| messages(bench, table)).collect::<Result<Vec<_>>>()?;
    for (topic, values) in &all {
        broker.create(topic, PARTITIONS);
        let shares = (0..).zip(values.chunks(values.len().div_ceil(PARTITIONS as usize)));
        shares.for_each(|(partition, values)| broker.producer(topic, partition)(values));
    }
    let server = Server::launch(HugeGraph::v1_7().full_jit())?;
    let (rest, pid) = (server.rest(), server.pid().expect("it was just started"));
    graph::write_job(bench.folder, &server.url())?;
    let topics = broker.url(&all.iter().map(|(topic, _)| *topic).collect::<Vec<_>>().join(","));
    write_job(bench, "backlog.yaml", &format!("{topics}?start=earliest&stop=latest"))?;
    write_job(bench, "steady.yaml", &format!("{topics}?start=latest&group=steady"))?;

    let load = |job: &str| -> Result<_> {
        rest.clear();
        create_schema(&rest, Ids::Number);
        let (cost, _) = measure_with_servers(bench.graphferry(&["run", job]), &[("server", vec![pid])])?;
        let found = checksums(&rest);
        ensure!(found == expected, "HugeGraph holds {found:?}, not {expected:?}");
        Ok(cost)
    };
    eprintln!("Warming the server up");
    load("job.yaml")?;
    let rows = expected.values().map(|checksum| checksum.rows).sum();
    let (mut backlog, mut files) =
        (Series::new(format!("JSON in {}", broker.name()), rows), Series::new("CSV files", rows));
    for _ in 0..bench.options.runs.unwrap_or(2) {
        backlog.push(load("backlog.yaml")?);
        files.push(load("job.yaml")?);
    }
    print_medians(&format!("{} vertices and {edges} edges into HugeGraph 1.7.0", edges / 5), &[&backlog, &files]);
    backlog.print_against(&files);
    steady(bench, broker, &rest, &all, files.rate() / 2.0)
}

fn messages(bench: &Bench, table: &Table) -> Result<Messages> {
    let mut lines = std::io::BufReader::new(std::fs::File::open(bench.folder.join(table.file()))?).lines();
    let header = lines.next().context("a file has no header")??;
    let message = |line: String| {
        let value = |field: &str| serde_json::from_str(field).unwrap_or_else(|_| Value::from(field));
        Value::from(header.split(',').map(str::to_owned).zip(line.split(',').map(value)).collect::<Map<_, _>>())
    };
    Ok((table.name, lines.map(|line| Ok(message(line?).to_string())).collect::<Result<_>>()?))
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

/// Writes the same rows again and again at `rate` a second, so that the graph does not grow.
fn steady(bench: &Bench, broker: &impl Topics, rest: &Rest, all: &[Messages], rate: f64) -> Result<()> {
    let mut follower = Follower(bench.graphferry(&["run", "steady.yaml"]).stderr(Stdio::null()).spawn()?);
    let mut producers: Vec<Vec<_>> = all
        .iter()
        .map(|(topic, _)| (0..PARTITIONS).map(|partition| broker.producer(topic, partition)).collect())
        .collect();
    let probe = |number: u64| json!({ID: FIRST_PROBE + number, "name": "probe"}).to_string();
    let is_readable =
        |number: u64| rest.request("GET", &format!("graph/vertices/{}", FIRST_PROBE + number), None).is_ok();
    // Until one has come through, the process is still joining its group.
    while !is_readable(0) {
        ensure!(follower.0.try_wait()?.is_none(), "the stream has ended");
        producers[0][0](&[probe(0)]);
        std::thread::sleep(Duration::from_millis(250));
    }

    let ticks = (bench.options.minutes * 60.0 / TICK.as_secs_f64()).max(20.0) as u64;
    let share = rate * TICK.as_secs_f64() / all.iter().map(|(_, values)| values.len()).sum::<usize>() as f64;
    let (started, (sent, probes)) = (Instant::now(), mpsc::channel());
    let (mut delays, mut memory) = (Vec::new(), Vec::new());
    let (written, seconds) = std::thread::scope(|scope| {
        let feed = scope.spawn(move || {
            let mut written = 0;
            for tick in 1..=ticks {
                std::thread::sleep((TICK * tick as u32).saturating_sub(started.elapsed()));
                if sent.send((tick, Instant::now())).is_err() {
                    break;
                }
                for (index, ((_, values), own)) in all.iter().zip(&mut producers).enumerate() {
                    let [from, to] = [tick - 1, tick].map(|tick| (tick as f64 * share * values.len() as f64) as usize);
                    let mut some: Vec<_> = (from..to).map(|row| values[row % values.len()].clone()).collect();
                    some.extend((index == 0).then(|| probe(tick)));
                    own[(tick % u64::from(PARTITIONS)) as usize](&some);
                    written += some.len();
                }
            }
            (written, started.elapsed().as_secs_f64())
        });
        for (number, produced) in probes {
            while !is_readable(number) {
                ensure!(follower.0.try_wait()?.is_none(), "the stream has ended");
                std::thread::sleep(Duration::from_millis(20));
            }
            delays.push(produced.elapsed().as_secs_f64());
            memory.push(resident_mib(follower.0.id())?);
        }
        Ok(feed.join().expect("the broker takes the messages"))
    })?;

    delays.sort_by(f64::total_cmp);
    let [median, p99, most] = [0.5, 0.99, 1.0].map(|rank| delays[((delays.len() - 1) as f64 * rank) as usize]);
    println!(
        "\n{:.0} rows/s for {seconds:.0} s, where half the rate of the files is {rate:.0}",
        written as f64 / seconds
    );
    println!("From produce to readable, of {ticks} vertices: median {median:.3} s, p99 {p99:.3} s, most {most:.3} s");
    let peaks = memory.chunks(memory.len().div_ceil(10)).map(|tenth| tenth.iter().max().unwrap_or(&0).to_string());
    println!("Peak MiB in each tenth of that time: {}", peaks.collect::<Vec<_>>().join(" "));
    Ok(())
}

fn resident_mib(pid: u32) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).context("a process's memory needs /proc")?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<u64>().ok());
    Ok(kib.context("the stream has ended")? >> 10)
}
