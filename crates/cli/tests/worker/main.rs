//! The worker interface, as a caller sees it.

mod flink;
mod python;
mod tasks;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, LargeStringArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use arrow::util::display::array_value_to_string;
use serde_json::{Value, json};

struct Worker {
    process: Child,
    output: BufReader<ChildStdout>,
}

/// The frames of an answer, and its rows with commas between their values.
#[derive(Default)]
struct Answer {
    frames: Vec<Value>,
    rows: Vec<String>,
}

impl Answer {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.frames.iter().filter(|frame| frame["type"] == kind).collect()
    }

    fn last(&self) -> &Value {
        self.frames.last().unwrap()
    }
}

impl Worker {
    fn start(dir: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphferry"));
        command.args(["worker", "--quiet"]).current_dir(dir).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let mut worker = Self { output: BufReader::new(process.stdout.take().unwrap()), process };
        assert_eq!(worker.answer().last()["version"], 1);
        worker
    }

    fn send(&mut self, mut header: Value, rows: Option<&RecordBatch>) -> &mut Self {
        let mut payload = Vec::new();
        if let Some(rows) = rows {
            let mut writer = StreamWriter::try_new(&mut payload, &rows.schema()).unwrap();
            writer.write(rows).and_then(|()| writer.finish()).unwrap();
            header["bytes"] = payload.len().into();
        }
        let frame = [format!("{header}\n").as_bytes(), &payload].concat();
        self.process.stdin.as_mut().unwrap().write_all(&frame).unwrap();
        self
    }

    fn ask(&mut self, request: Value) -> Answer {
        self.send(request, None).answer()
    }

    fn answer(&mut self) -> Answer {
        let mut answer = Answer::default();
        loop {
            let frame: Value = serde_json::from_str(&(&mut self.output).lines().next().unwrap().unwrap()).unwrap();
            if let Some(bytes) = frame["bytes"].as_u64() {
                let mut payload = vec![0; bytes as usize];
                self.output.read_exact(&mut payload).unwrap();
                for batch in StreamReader::try_new(&payload[..], None).unwrap().map(Result::unwrap) {
                    let values = |row| batch.columns().iter().map(move |it| array_value_to_string(it, row).unwrap());
                    answer.rows.extend((0..batch.num_rows()).map(|row| values(row).collect::<Vec<_>>().join(",")));
                }
            }
            let is_last = ["hello", "done", "error", "flushed"].contains(&frame["type"].as_str().unwrap());
            answer.frames.push(frame);
            if is_last {
                return answer;
            }
        }
    }

    fn query(&mut self, source: &str, sql: &str) -> Vec<String> {
        let job = json!({ "source": source, "target": "pipe:", "tables": [{ "query": sql }] });
        let answer = self.ask(json!({ "type": "run", "job": job }));
        assert_eq!(answer.last()["type"], "done", "{}", answer.last());
        answer.rows
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.stdin.take();
        self.process.wait().unwrap();
    }
}

fn people(rows: &[(Option<i64>, &str)]) -> RecordBatch {
    let ids: ArrayRef = Arc::new(rows.iter().map(|row| row.0).collect::<Int64Array>());
    let names: ArrayRef = Arc::new(LargeStringArray::from_iter_values(rows.iter().map(|row| row.1)));
    RecordBatch::try_from_iter_with_nullable([("id", ids, true), ("name", names, true)]).unwrap()
}

#[test]
fn another_process_reads_the_splits_and_goes_on_from_a_cursor() {
    let dir = tempfile::tempdir().unwrap();
    let lines: String = (0..400_000).map(|id| format!("{id},name {id},x\n")).collect();
    fs::write(dir.path().join("people.csv"), format!("id,name,unused\n1,2,3,4\n{lines}")).unwrap();
    let listed = Worker::start(dir.path()).ask(json!({ "type": "splits", "source": "people.csv" }));
    assert_eq!(listed.frames[0]["description"]["columns"][0]["type"], "long");

    let mut worker = Worker::start(dir.path());
    let read = |split: &Value, cursor: &Value| {
        json!({
            "type": "read", "of": { "source": "people.csv" }, "split": split, "cursor": cursor,
            "versions": listed.last()["versions"], "learnt": listed.last()["learnt"], "columns": ["name", "id"],
        })
    };
    let splits = listed.last()["splits"].as_array().unwrap();
    let answers: Vec<Answer> = splits.iter().map(|split| worker.ask(read(split, &Value::Null))).collect();
    let rows = answers.iter().flat_map(|answer| &answer.rows);
    assert!(rows.cloned().eq((0..400_000).map(|id| format!("name {id},{id}"))));
    assert_eq!(answers[0].all("reject")[0]["origin"]["line"], 2);

    let rest = worker.ask(read(&splits[0], &answers[0].all("rows")[0]["cursor"]));
    assert!(!rest.rows.is_empty() && rest.rows.len() < answers[0].rows.len() && answers[0].rows.ends_with(&rest.rows));

    fs::write(dir.path().join("people.csv"), "id,name\n1,a\n").unwrap();
    let refused = Worker::start(dir.path()).ask(read(&splits[0], &Value::Null));
    assert_eq!(refused.last()["message"], "people.csv has changed since its splits were listed");
}

#[test]
fn a_label_is_found_among_others_in_a_file() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("all.csv"), "~id,~label\n1,a\n2,b\n").unwrap();
    let mut worker = Worker::start(dir.path());
    let listed = worker.ask(json!({ "type": "splits", "source": "all.csv", "table": "b" }));
    let (split, versions) = (&listed.last()["splits"][0], &listed.last()["versions"]);
    let of = json!({ "source": "all.csv", "table": "b" });
    let read =
        worker.ask(json!({ "type": "read", "of": of, "split": split, "versions": versions, "columns": ["~id"] }));
    assert_eq!(read.rows, ["2"]);
}

#[test]
fn columns_come_in_the_types_asked_for_and_what_does_not_fit_is_a_reject() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.csv"), "size,price,day\n1,1.50,2024-03-01\n300,2.5,2024-03-02\n").unwrap();
    let mut worker = Worker::start(dir.path());
    let listed = worker.ask(json!({ "type": "splits", "source": "a.csv" }));
    let (split, versions) = (&listed.last()["splits"][0], &listed.last()["versions"]);
    let mut read = |types: Value| {
        let of = json!({ "source": "a.csv" });
        worker.ask(json!({ "type": "read", "of": of, "split": split, "versions": versions, "types": types }))
    };
    let typed = read(json!({ "size": "byte", "price": "string", "day": "arrow:Timestamp(ms)" }));
    assert_eq!(typed.rows, ["1,1.50,2024-03-01T00:00:00"]);
    let reject = typed.all("reject")[0];
    assert_eq!((&reject["column"], &reject["origin"]["line"]), (&json!("size"), &json!(3)));
    assert_eq!(read(json!({ "day": "int" })).last()["message"], "`day` is a date, which cannot become a int");
}

#[test]
fn the_callers_rows_are_loaded_and_its_rejects_come_back() {
    let dir = tempfile::tempdir().unwrap();
    let mut worker = Worker::start(dir.path());
    worker.send(json!({ "type": "table", "name": "person" }), Some(&people(&[])));
    worker.send(json!({ "type": "run", "job": { "source": "pipe:", "target": "out.graph" } }), None);
    worker.send(json!({ "type": "rows" }), Some(&people(&[(Some(1), "a"), (Some(2), "b")])));
    worker.send(json!({ "type": "rows" }), Some(&people(&[(Some(1), "later"), (None, "no id")])));
    let answer = worker.ask(json!({ "type": "end" }));
    let report = &answer.all("report")[0]["report"];
    assert_eq!((&report["status"], &report["written"]), (&json!("rejects"), &json!(3)));
    assert_eq!(answer.all("reject")[0]["origin"], json!({ "split": "person", "offset": 3 }));
    assert_eq!(worker.query("out.graph", "select name from person order by 1"), ["b", "later"]);
    assert!(!dir.path().join(".graphferry").exists());
}

#[test]
fn a_caller_that_dies_has_written_nothing() {
    for target in ["out.graph", "out.csv", "new/out.parquet"] {
        let dir = tempfile::tempdir().unwrap();
        let mut worker = Worker::start(dir.path());
        worker.send(json!({ "type": "table", "name": "person" }), Some(&people(&[])));
        worker.send(json!({ "type": "run", "job": format!("source: 'pipe:'\ntarget: {target}") }), None);
        worker.send(json!({ "type": "rows" }), Some(&people(&[(Some(1), "a")]))).process.stdin.take();
        assert_eq!(worker.answer().last()["kind"], "failed");
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0, "{target}");
    }
}

#[test]
fn a_file_is_staged_as_its_rows_come_and_replaced_only_at_their_end() {
    let dir = tempfile::tempdir().unwrap();
    let (file, entries) = (dir.path().join("out.csv"), || fs::read_dir(dir.path()).unwrap().count());
    fs::write(&file, "old").unwrap();
    let mut worker = Worker::start(dir.path());
    let mut start = |request: &str| {
        let job = json!({ "source": "pipe:", "target": "out.csv", "mode": "replace" });
        worker.send(json!({ "type": "table", "name": "person" }), Some(&people(&[])));
        worker.send(json!({ "type": request, "job": job }), None);
        worker.send(json!({ "type": "rows" }), Some(&people(&[(Some(2), "a"), (None, "b")])));
        (request == "plan").then(|| worker.ask(json!({ "type": "end" })))
    };
    assert_eq!(start("plan").unwrap().last()["type"], "done");
    start("run");
    let is_staged = |_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        entries() == 2
    };
    assert!((0..6000).any(is_staged));
    assert_eq!(fs::read_to_string(&file).unwrap(), "old");
    worker.send(json!({ "type": "rows" }), Some(&people(&[])));
    worker.send(json!({ "type": "rows" }), Some(&people(&[(Some(1), "c")])));
    assert_eq!(worker.ask(json!({ "type": "end" })).all("report")[0]["report"]["written"], 3);
    assert_eq!((fs::read_to_string(&file).unwrap().as_str(), entries()), ("id,name\n2,a\n,b\n1,c\n", 1));
}

#[test]
fn a_flush_is_answered_once_the_target_holds_the_rows() {
    let dir = tempfile::tempdir().unwrap();
    let (mut writer, mut reader) = (Worker::start(dir.path()), Worker::start(dir.path()));
    let job = json!({ "source": "pipe:", "target": "sqlite:out.db", "tables": [{ "table": "person", "key": "id" }] });
    writer.send(json!({ "type": "table", "name": "person" }), Some(&people(&[])));
    writer.send(json!({ "type": "run", "job": job, "follow": true }), None);
    assert_eq!(writer.ask(json!({ "type": "flush" })).last()["type"], "flushed");
    for name in ["first", "second"] {
        writer.send(json!({ "type": "rows" }), Some(&people(&[(Some(1), name), (None, name)])));
        let flushed = writer.ask(json!({ "type": "flush" }));
        assert_eq!(
            (flushed.all("reject").len(), &flushed.last()["type"]),
            (1, &json!("flushed")),
            "{:?}",
            flushed.frames
        );
        assert_eq!(reader.query("sqlite:out.db", "select name from person"), [name]);
    }
    assert_eq!(writer.ask(json!({ "type": "end" })).all("report")[0]["report"]["written"], 2);
}

#[test]
fn a_bad_request_ends_the_worker_with_a_message_and_no_secret() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.csv"), "id\n1\n").unwrap();
    let copy_to = |target| json!({ "type": "run", "job": { "source": "a.csv", "target": target } });
    for (request, expected) in [
        (json!({ "type": "dance" }), "unknown variant `dance`"),
        (json!({ "type": "splits", "source": "a.csv", "lable": "a" }), "unknown field `lable`"),
        (json!({ "type": "rows", "bytes": 1u64 << 40 }), "over 256 MiB"),
        (json!({ "type": "end" }), "none runs"),
        (json!({ "type": "splits", "source": "nebla://root:hunter2@127.0.0.1/a" }), "unknown scheme `nebla`"),
        (json!({ "type": "splits", "source": "-?format=csv" }), "a worker uses itself"),
        (json!({ "type": "splits", "source": "/dev/stdin?format=csv" }), "a worker uses itself"),
        (copy_to("-"), "a worker uses itself"),
        (copy_to("/dev/stdout"), "a worker uses itself"),
        (copy_to("console:"), "a worker uses itself"),
    ] {
        let mut worker = Worker::start(dir.path());
        let error = worker.ask(request).last().to_string();
        assert!(error.contains(expected) && error.contains("usage") && !error.contains("hunter2"), "{error}");
        assert_eq!(worker.process.wait().unwrap().code(), Some(2));
    }
}
