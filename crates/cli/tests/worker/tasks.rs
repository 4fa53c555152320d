//! The tasks of a run, under a scheduler that does them in turn.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Case, Target};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");

type Frame = (Value, Vec<u8>);

fn send(stream: &mut impl Write, mut header: Value, payload: &[u8]) {
    header["bytes"] = payload.len().into();
    // A program that has gone has said why.
    let _ = stream.write_all(&[format!("{header}\n").as_bytes(), payload].concat());
}

fn receive(stream: &mut impl BufRead) -> Option<Frame> {
    let header: Value = serde_json::from_str(&stream.lines().next()?.unwrap()).unwrap();
    let mut payload = Vec::new();
    stream.take(header["bytes"].as_u64().unwrap_or(0)).read_to_end(&mut payload).unwrap();
    Some((header, payload))
}

/// One try of a task, which has its lease.
struct Try {
    worker: Child,
    answers: BufReader<ChildStdout>,
}

impl Try {
    fn start((step, assignment): &Frame, kind: &str, number: u64, attempt: u64) -> Self {
        let mut command = Command::new(BINARY);
        command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut worker = command.spawn().unwrap();
        let task = json!({"type": "task", "job": step["job"], kind: number, "attempt": attempt});
        send(worker.stdin.as_mut().unwrap(), task, assignment);
        let mut answers = BufReader::new(worker.stdout.take().unwrap());
        for expected in ["hello", "started"] {
            assert_eq!(receive(&mut answers).unwrap().0["type"], expected);
        }
        Self { worker, answers }
    }

    fn feed(mut self, bucket: u64, sent: &[Frame]) -> Self {
        let requests = self.worker.stdin.as_mut().unwrap();
        for (_, parcel) in sent.iter().filter(|(frame, _)| frame["bucket"] == bucket) {
            send(requests, json!({"type": "parcel"}), parcel);
        }
        send(requests, json!({"type": "end"}), &[]);
        self
    }

    fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.worker.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    fn frames(mut self) -> Vec<Frame> {
        let frames = std::iter::from_fn(|| receive(&mut self.answers)).collect();
        self.worker.wait().unwrap();
        frames
    }

    fn succeed(self) -> Vec<Frame> {
        let frames = self.frames();
        assert_eq!(frames.last().unwrap().0["type"], "done", "{}", frames.last().unwrap().0);
        frames
    }
}

/// Runs the binary, and gives its exit code and its report. `before` sees each step first, and can fail it.
fn schedule(
    folder: &Path,
    arguments: &str,
    lease_seconds: u32,
    mut before: impl FnMut(&Frame) -> bool,
) -> (Option<i32>, Value) {
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let mut run = Command::new(BINARY)
        .args(arguments.split(' ').chain(["--engine", "spark-driver", "--report", "report.json"]))
        .current_dir(folder)
        .stdin(OwnedFd::from(theirs))
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut steps = BufReader::new(ours.try_clone().unwrap());
    send(&mut ours, json!({"type": "ready", "tasks": 2, "host": "127.0.0.1", "lease_seconds": lease_seconds}), &[]);
    while let Some(step) = receive(&mut steps) {
        if !before(&step) {
            send(&mut ours, json!({"type": "error", "message": "the step was given up"}), &[]);
            continue;
        }
        let mut frames = read_shares(&step, 1);
        for bucket in 0..step.0["buckets"].as_u64().unwrap() {
            frames.extend(Try::start(&step, "bucket", bucket, 1).feed(bucket, &frames).succeed());
        }
        for (frame, outcome) in frames.into_iter().filter(|(frame, _)| frame["type"] == "outcome") {
            send(&mut ours, frame, &outcome);
        }
        send(&mut ours, json!({"type": "done"}), &[]);
    }
    (run.wait().unwrap().code(), serde_json::from_slice(&fs::read(folder.join("report.json")).unwrap()).unwrap())
}

fn read_shares(step: &Frame, attempt: u64) -> Vec<Frame> {
    let shares = 0..step.0["shares"].as_u64().unwrap();
    shares.flat_map(|share| Try::start(step, "share", share, attempt).succeed()).collect()
}

fn write_csv(case: &Case<Space>, name: &str, header: &str, rows: usize, row: impl Fn(usize) -> String) {
    case.write(name, [header.to_owned()].into_iter().chain((0..rows).map(row)).collect::<Vec<_>>().join("\n"));
}

#[track_caller]
fn says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "`{words}` is not in {text}");
}

#[test]
fn the_budget_is_that_of_all_tasks_and_a_resume_counts_each_row_once() {
    let Some(space) = Space::written_by("direct") else { return };
    let case = Case::new(BINARY, space);
    for part in 0..2 {
        let age = |n: usize| if n < 3 { "old".to_owned() } else { n.to_string() };
        write_csv(&case, &format!("{part}.csv"), "id,age", 50, |n| format!("{},{}", part * 50 + n, age(n)));
    }
    case.job(json!({"vertices": [{"label": "person", "table": "*.csv", "id": "id", "types": {"age": "int"}}]}));
    let rejects = || fs::read_to_string(case.path("rejects.jsonl")).unwrap().lines().count();
    let run = |arguments: &str| schedule(&case.path(""), arguments, 30, |(step, _)| step["shares"] == 2);
    // Each task is over the first budget, and only both are over the second.
    for budget in [2, 4] {
        let (code, report) = run(&format!("run job.yaml --rejects rejects.jsonl --max-rejects {budget}"));
        assert_eq!((code, &report["resumable"], rejects()), (Some(1), &json!(true), 6));
        says(&report["error"], "stopped after 6 rejected rows");
    }
    let (code, report) = run("run job.yaml --rejects rejects.jsonl --max-rejects 5%");
    assert_eq!((code, &report["rejected"]), (Some(1), &json!(6)));
    let (code, report) = run("resume --max-rejects 6");
    assert_eq!((code, &report["written"], &report["rejected"], rejects()), (Some(0), &json!(94), &json!(6), 6));
    assert_eq!(case.target.read().len(), 94);
}

#[test]
fn a_try_that_was_cut_off_writes_nothing_when_it_comes_back() {
    let Some(space) = Space::written_by("direct") else { return };
    let case = Case::new(BINARY, space);
    write_csv(&case, "old.csv", "id,age", 100, |n| format!("{},1", n % 50));
    write_csv(&case, "new.csv", "id,age", 50, |n| format!("{n},2"));
    let phase = |table| json!({"target": case.url, "vertices": [{"label": "person", "table": table, "id": "id"}]});
    case.write("job.yaml", json!({"phases": [phase("old.csv"), phase("new.csv")]}).to_string());

    let mut frozen = None;
    let (code, report) = schedule(&case.path(""), "run job.yaml", 3, |step| {
        frozen.get_or_insert_with(|| {
            let (parcels, first) = (read_shares(step, 0), Try::start(step, "bucket", 0, 0));
            assert!(parcels.iter().any(|(frame, _)| frame["bucket"] == 0));
            first.signal("STOP");
            first.feed(0, &parcels)
        });
        true
    });
    let frozen = frozen.unwrap();
    frozen.signal("CONT");
    says(&frozen.frames().last().unwrap().0["message"], "has lost its lease");
    assert_eq!((code, &report["written"]), (Some(0), &json!(150)), "{report}");
    let ages: Vec<_> = case.target.read().into_iter().map(|person| person.properties["age"].clone()).collect();
    assert_eq!(ages, vec![json!(2); 50]);
}

#[test]
fn tasks_sort_sst_files_that_hold_what_one_process_would_load() {
    let load = |run: &dyn Fn(&Case<Space>) -> Value| {
        let case = Case::new(BINARY, Space::written_by("sst")?);
        case.target.nebula().create("INT64", "CREATE TAG person(name fixed_string(4))");
        for day in 0..2 {
            let name = |n: usize| if n == 7 { "too long".to_owned() } else { format!("{day}{n}") };
            write_csv(&case, &format!("person-{day}.csv"), "id,name", 300, |n| format!("{},{}", n % 200, name(n)));
            let link = |n: usize| format!("{},{},{},{day}{n}", n % 50, n % 3, n % 2);
            write_csv(&case, &format!("knows-{day}.csv"), "a,b,kind,weight", 400, link);
        }
        let person = json!({"label": "person", "table": "person-*.csv", "id": "id"});
        let knows = json!({"label": "knows", "table": "knows-*.csv", "from": "a", "to": "b", "key": "kind"});
        case.job(json!({"vertices": [person], "edges": [knows]}));
        Some((run(&case)["tables"].clone(), case.target.read()))
    };
    let Some(alone) = load(&|case| case.run("").finished(1398, 2, 0).report) else { return };
    let divided = load(&|case| {
        // The files of the vertices go with the run that fails, and are built again.
        let (code, _) = schedule(&case.path(""), "run job.yaml", 30, |(step, _)| step["name"] == "vertices");
        assert_eq!(code, Some(1));
        let mut steps = Vec::new();
        let (code, report) = schedule(&case.path(""), "resume", 30, |(step, _)| {
            steps.push(json!([step["name"], step["shares"], step["buckets"]]));
            true
        });
        assert_eq!((code, json!(steps)), (Some(3), json!([["vertices", 2, 2], ["edges", 2, 2]])), "{report}");
        report
    });
    assert_eq!(divided, Some(alone));
}
