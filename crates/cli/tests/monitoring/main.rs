//! What a process that runs unattended shows: metrics, a health check, JSON logs and dead letters.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

fn graphferry(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_graphferry"));
    command.args(shlex::split(arguments).unwrap()).current_dir(folder).env_clear().stdin(Stdio::null());
    command
}

/// What it wrote to standard output and standard error.
#[track_caller]
fn run(folder: &TempDir, arguments: &str, code: i32) -> [String; 2] {
    let output = graphferry(folder, arguments).output().unwrap();
    let texts = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{arguments}\n{}", texts[1]);
    texts
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}

/// A job with one bad row among three.
fn items() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("item.csv"), "id,size\n1,5\n2,\"t\ne\u{1b}n\"\n3,7\n").unwrap();
    let job = "target: out.graph\nvertices: [{table: item.csv, types: {size: int}}]";
    std::fs::write(folder.path().join("job.yaml"), job).unwrap();
    folder
}

/// A process that serves metrics, until this is dropped.
struct Serving {
    process: Child,
    address: String,
}

impl Serving {
    fn start(folder: &TempDir, arguments: &str) -> Self {
        let mut command = graphferry(folder, &format!("{arguments} --metrics 0 --log-format json"));
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let first = BufReader::new(process.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let address = lines(&first)[0]["message"].as_str().unwrap().split_once("http://").unwrap().1.to_owned();
        Self { process, address }
    }

    fn ask(&self, request: &str) -> String {
        let (mut socket, mut answer) = (TcpStream::connect(&self.address).unwrap(), String::new());
        write!(socket, "{request}\r\n\r\n").unwrap();
        socket.read_to_string(&mut answer).unwrap();
        answer
    }

    fn await_figure(&self, name: &str) {
        let started = Instant::now();
        loop {
            let text = self.ask("GET /metrics HTTP/1.1");
            assert!(text.ends_with("# EOF\n") && started.elapsed() < Duration::from_secs(60), "{text}");
            if text.lines().any(|line| line.strip_prefix(name).is_some_and(|value| value != " 0")) {
                return;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn metrics_and_health_are_served_on_loopback_while_rows_move() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"'generate://?rows=100000&columns=[{"name":"id","type":"long","sequence":true}]'"#;
    let serving = Serving::start(&folder, &format!("copy {source} sqlite:out.db --rate 1000"));
    assert!(serving.address.starts_with("127.0.0.1:"));
    let _silent = TcpStream::connect(&serving.address).unwrap();
    serving.await_figure("graphferry_rows_written_total");
    for (request, status) in [("GET /health", 200), ("HEAD /metrics", 200), ("GET /", 404), ("\u{1}", 400)] {
        let answer = serving.ask(&format!("{request} HTTP/1.1"));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status} ")), "{answer}");
    }
    let [_, error] = run(&folder, &format!("copy {source} other.csv --metrics {}", serving.address), 2);
    assert!(error.contains("cannot serve metrics") && !folder.path().join("other.csv").exists(), "{error}");
}

#[test]
fn every_line_of_a_json_log_is_an_object_and_has_no_secret() {
    let folder = items();
    let log = lines(&run(&folder, "run job.yaml --log-format json", 3)[1]);
    assert!(log.iter().all(|line| ["time", "level", "event", "message"].iter().all(|key| line[key].is_string())));
    let report = log.iter().find(|line| line["event"] == "report").unwrap();
    assert_eq!(json!([report["level"], report["written"], report["rejected"]]), json!(["warn", 2, 1]));

    let [_, log] = run(&folder, "copy item.csv nebulla://root:hunter2@127.0.0.1/g --log-format json", 2);
    let error = lines(&log).pop().unwrap();
    assert_eq!(json!([error["level"], error["help"]]), json!(["error", "did you mean `nebula`?"]));
    assert!(!log.contains("hunter2"));
}

#[test]
fn dead_letters_are_the_lines_of_the_rejects_file() {
    let folder = items();
    run(&folder, "run job.yaml --rejects rejects.jsonl --dead-letters sqlite:dead.db", 3);
    let rejects = lines(&std::fs::read_to_string(folder.path().join("rejects.jsonl")).unwrap());
    let letters = lines(&run(&folder, "query sqlite:dead.db 'select * from rejects' --format jsonl", 0)[0]);
    assert_eq!(letters.len(), 1);
    for (name, value) in rejects[0].as_object().unwrap() {
        let letter = &letters[0][name];
        assert!(letter == value || letter.as_str() == Some(&value.to_string()), "{name}: {letter} is not {value}");
    }
    let [_, error] = run(&folder, "run job.yaml --dead-letters dead.jsonl", 2);
    assert!(error.contains("cannot take dead letters"), "{error}");
}
