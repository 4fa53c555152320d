//! A graph into each kind of server and out again, directly and through a relay that makes each round trip longer.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use graphferry_testkit::servers::{Gremlin, HugeGraph, Neo4j, Postgres, S3, Server, ask};
use serde_json::Value;

use super::Bench;
use super::graph::{self, Ids};
use super::measure::{Series, measure, print_medians};

const ROUND_TRIP: Duration = Duration::from_millis(20);
const BUNDLE: &str = "in.graph";
const OUTPUT: &str = "out";

pub fn run(bench: &Bench) -> Result<()> {
    let edges = bench.options.edges.unwrap_or(300_000);
    let expected = graph::generate(bench.folder, edges / 5, edges, Ids::Number, bench.options.seed)?;
    let rows = expected.values().map(|checksum| checksum.rows).sum();
    graph::write_job(bench.folder, BUNDLE)?;
    measure(bench.graphferry(&["run", "job.yaml"]))?;
    let compare = |name, port, url: &dyn Fn(u16) -> String, clear: &dyn Fn()| {
        compare(bench, name, rows, [url(port), url(relay(port)?)], clear)
    };
    {
        let server = Server::launch(HugeGraph::v1_7().full_jit())?;
        compare("HugeGraph", server.port(), &|port| server.url_through(port), &|| server.rest().clear())?;
    }
    {
        let server = Server::launch(Gremlin::v3_4().full_jit())?;
        compare("TinkerPop", server.port(), &|port| server.url_through(port), &|| server.clear())?;
    }
    {
        let server = Server::launch(Neo4j::v5().full_jit())?;
        compare("Neo4j", server.port(), &|port| server.url_through(port), &|| server.driver().clear())?;
    }
    {
        let server = Server::launch(Postgres::default())?;
        let url = |port| format!("postgres://graphferry:graphferry@127.0.0.1:{port}/postgres");
        let empty = "DROP SCHEMA public CASCADE; CREATE SCHEMA public";
        let clear = || drop(ask(Postgres::client(server.port(), "postgres"), empty).expect("it is running"));
        compare("PostgreSQL", server.port(), &url, &clear)?;
    }
    let server = Server::launch(S3)?;
    let login = "access_key=graphferry&secret_key=graphferry";
    let url = |port| format!("s3://files/RUN.graph?endpoint=http://127.0.0.1:{port}&{login}");
    compare("A bundle on S3", server.port(), &url, &|| ())
}

/// `RUN` in a URL stands for a name that is new each time.
fn compare(bench: &Bench, name: &str, rows: u64, urls: [String; 2], clear: &dyn Fn()) -> Result<()> {
    let copy = |from: &str, to: &str| -> Result<_> {
        let (cost, _) = measure(bench.graphferry(&["copy", from, to, "--report", "report.json"]))?;
        let report: Value = serde_json::from_slice(&std::fs::read(bench.folder.join("report.json"))?)?;
        ensure!(report["written"] == rows, "{name}: {} rows were written, not {rows}", report["written"]);
        Ok(cost)
    };
    let mut all = ["near", "far"].map(|place| ["in", "out"].map(|way| Series::new(format!("{place}, {way}"), rows)));
    // The first round warms the server.
    for round in 0..=bench.options.runs.unwrap_or(2) {
        // It goes on getting faster, so neither place always comes second.
        for place in [round as usize % 2, 1 - round as usize % 2] {
            let [into, out] = &mut all[place];
            let url = urls[place].replace("RUN", &fastrand::u64(..).to_string());
            clear();
            let costs = (copy(BUNDLE, &url)?, copy(&url, &format!("{OUTPUT}/"))?);
            bench.remove(OUTPUT)?;
            if round > 0 {
                into.push(costs.0);
                out.push(costs.1);
            }
        }
    }
    let title = format!("{name}, near and {ROUND_TRIP:?} away: {rows} rows from a bundle, and out to files");
    print_medians(&title, &all.iter().flatten().collect::<Vec<_>>());
    Ok(())
}

/// Gives a port that leads to another, for as long as this process lives.
fn relay(server: u16) -> io::Result<u16> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let join = |server: TcpStream| delay(client.try_clone()?, server.try_clone()?).and(delay(server, client));
            // The client sees a failure as a closed connection.
            let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, server)).and_then(join);
        }
    });
    Ok(port)
}

/// Passes bytes on half a round trip after they came, however many are under way.
fn delay(mut from: TcpStream, mut to: TcpStream) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (sender, queue) = mpsc::sync_channel::<(Instant, Vec<u8>)>(1024);
    thread::spawn(move || {
        let mut buffer = vec![0; 256 << 10];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + ROUND_TRIP / 2, buffer[..count].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        let sent = queue.iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&bytes)
        });
        sent.and(to.shutdown(Shutdown::Write))
    });
    Ok(())
}
