//! Pulsar as a source and a target, on a real broker.

mod groups;
mod logins;
mod reading;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};

use graphferry_testkit::servers::{HugeGraph, Pulsar, Server, free_port};
use graphferry_testkit::streams;
use serde_json::Value;
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");
const PATIENCE: Duration = Duration::from_secs(90);
const TOPICS: &str = "persistent/public/default";

/// A broker that checks the logins that it is given, and lets in those who give none.
struct Broker {
    server: Server<Pulsar>,
    security: logins::Security,
}

/// The one broker of these tests, each of which has topics of its own.
fn broker() -> Option<&'static Broker> {
    static BROKER: OnceLock<Option<Broker>> = OnceLock::new();
    let start = || {
        let security = logins::Security::new();
        let settings = ["transactionCoordinatorEnabled=true", "systemTopicEnabled=true", "keepAliveIntervalSeconds=5"];
        let settings = settings.map(str::to_owned).into_iter().chain(security.settings());
        Some(Broker { server: Server::for_test(Pulsar::with(settings))?, security })
    };
    let broker = BROKER.get_or_init(start).as_ref();
    if broker.is_none() {
        graphferry_testkit::skip("Pulsar is missing");
    }
    broker
}

/// Writes one batch of rows with these ids.
fn produce(server: &Server<Pulsar>, topic: &str, ids: Range<i64>) {
    let rows: Vec<_> = ids.map(|id| format!(r#"{{"id":{id}}}"#)).collect();
    server.raw_producer(topic).unwrap().send(&rows).unwrap();
}

#[track_caller]
fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "never: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A folder to run graphferry in.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.0).env_clear().stdin(Stdio::null());
        command
    }

    /// What it wrote to standard output and standard error.
    #[track_caller]
    fn run(&self, arguments: &[&str], code: i32) -> [String; 2] {
        let output = self.command(arguments).output().unwrap();
        let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{arguments:?}\n{}", texts[1]);
        texts
    }

    /// The rows of a source that ends.
    #[track_caller]
    fn rows(&self, source: &str) -> Vec<Value> {
        let [rows, _] = self.run(&["copy", source, "-?format=jsonl"], 0);
        rows.lines().map(|row| serde_json::from_str(row).unwrap()).collect()
    }

    #[track_caller]
    fn ids(&self, source: &str) -> Vec<i64> {
        self.rows(source).iter().map(|row| row["id"].as_i64().unwrap()).collect()
    }

    /// Follows a source, with its log in the file `log`.
    fn follow(&self, source: &str) -> Following {
        let port = free_port();
        let mut command = self.command(&["copy", source, "-?format=jsonl", "--checkpoint-every", "100ms"]);
        let log = std::fs::File::create(self.0.path().join("log")).unwrap();
        let mut process = command.arg(format!("--metrics={port}")).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let ((sender, ids), rows) = (mpsc::channel(), BufReader::new(process.stdout.take().unwrap()));
        let id = |row: String| serde_json::from_str::<Value>(&row).unwrap()["id"].as_i64().unwrap();
        std::thread::spawn(move || rows.lines().map_while(Result::ok).try_for_each(|row| sender.send(id(row))));
        Following { process, port, ids, log: self.0.path().join("log") }
    }
}

struct Following {
    process: Child,
    port: u16,
    ids: mpsc::Receiver<i64>,
    log: std::path::PathBuf,
}

impl Following {
    /// Waits for these ids, in any order and with no other between.
    #[track_caller]
    fn expect(&self, expected: Range<i64>) {
        let mut ids: Vec<_> = expected.clone().map_while(|_| self.ids.recv_timeout(PATIENCE).ok()).collect();
        ids.sort();
        assert_eq!(ids, Vec::from_iter(expected), "{}", std::fs::read_to_string(&self.log).unwrap());
    }

    fn metric(&self, name: &str) -> Option<u64> {
        let (mut socket, mut text) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        socket.write_all(b"GET /metrics HTTP/1.1\r\n\r\n").unwrap();
        socket.read_to_string(&mut text).unwrap();
        text.lines().find_map(|line| line.strip_prefix(&format!("graphferry_{name} "))?.parse().ok())
    }

    #[track_caller]
    fn terminate(mut self) {
        Command::new("kill").arg(self.process.id().to_string()).status().unwrap();
        assert_eq!(self.process.wait().unwrap().code(), Some(0), "{}", std::fs::read_to_string(&self.log).unwrap());
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_graph_ends_as_the_model_through_kills_rebalances_and_restarts() {
    let Some((mut pulsar, mut graph)) = Server::for_test(Pulsar::with([])).zip(HugeGraph::v1_7().shared()) else {
        return;
    };
    streams::model(BINARY, &mut pulsar, &mut graph);
}
