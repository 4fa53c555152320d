//! Jobs of DataX and DataWorks, through the binary.

mod commands;
mod databases;
mod files;
mod gdb;
mod samples;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");

/// A folder to run jobs in.
struct Site(TempDir);

struct Outcome {
    code: i32,
    stdout: String,
    /// Both outputs.
    all: String,
}

/// A plugin by its short name, and its parameters.
type Plugin<'a> = (&'a str, Value);

/// A job in DataX's layout.
fn datax((reader, reading): Plugin, (writer, writing): Plugin) -> Value {
    let reader = json!({"name": format!("{reader}reader"), "parameter": reading});
    let writer = json!({"name": format!("{writer}writer"), "parameter": writing});
    json!({"job": {"content": [{"reader": reader, "writer": writer}]}})
}

/// A job in DataWorks' layout.
fn dataworks((reader, reading): Plugin, (writer, writing): Plugin) -> Value {
    json!({"type": "job", "version": "2.0", "steps": [
        {"category": "reader", "stepType": reader, "parameter": reading},
        {"category": "writer", "stepType": writer, "parameter": writing},
    ]})
}

fn printed() -> Plugin<'static> {
    ("stream", json!({"fieldDelimiter": "|"}))
}

/// The object with more keys, and without those that are null there.
fn with(mut object: Value, more: Value) -> Value {
    let keys = object.as_object_mut().unwrap();
    keys.extend(more.as_object().unwrap().clone());
    keys.retain(|_, value| !value.is_null());
    object
}

impl Site {
    fn new() -> Self {
        let site = Self(TempDir::new().unwrap());
        site.write("connections.yaml", "{}");
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn connections(&self, named: Value) {
        self.write("connections.yaml", named.to_string());
    }

    /// A reader of these lines, whose columns have `|` between and no quotes.
    fn lines(&self, lines: &str) -> Plugin<'static> {
        self.write("in.txt", lines);
        let exact = json!({"useTextQualifier": false});
        ("txtfile", json!({"path": "in.txt", "fieldDelimiter": "|", "nullFormat": "\\N", "csvReaderConfig": exact}))
    }

    /// With none of this machine's settings.
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&self.0).env_clear();
        command.env("GRAPHFERRY_CONNECTIONS", self.path("connections.yaml"));
        command
    }

    #[track_caller]
    fn call(&self, arguments: &[&str], code: i32) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let outcome = Outcome { code: output.status.code().unwrap(), all: stderr + &stdout, stdout };
        assert_eq!(outcome.code, code, "{arguments:?}:\n{}", outcome.all);
        outcome
    }

    #[track_caller]
    fn run(&self, job: &Value, code: i32) -> Outcome {
        self.write("job.json", format!("{job:#}"));
        self.call(&["run", "job.json"], code)
    }

    /// The job must be refused at the line that has `at`.
    #[track_caller]
    fn refuses(&self, job: &Value, at: &str, words: &str) {
        let outcome = self.run(job, 2).says(words);
        let lines = format!("{job:#}");
        let mut places = (1..).zip(lines.lines()).filter(|(_, line)| line.contains(at));
        assert!(
            places.any(|(line, _)| outcome.all.contains(&format!("job.json:{line}:"))),
            "not at {at}:\n{}",
            outcome.all
        );
    }
}

impl Outcome {
    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.all.contains(words), "no `{words}` in:\n{}", self.all);
        self
    }

    /// What streamwriter printed, sorted.
    fn rows(&self) -> Vec<&str> {
        let mut rows: Vec<_> = self.stdout.split("\n任务启动时刻").next().unwrap().lines().collect();
        rows.sort_unstable();
        rows
    }

    /// The value of a line of the summary.
    #[track_caller]
    fn figure(&self, label: &str) -> &str {
        let line = self.stdout.lines().find(|line| line.starts_with(label));
        line.unwrap_or_else(|| panic!("no {label} in:\n{}", self.all)).split_once(": ").unwrap().1.trim()
    }

    /// The summary has so many records read, and so many dirty.
    #[track_caller]
    fn counts(self, read: u64, dirty: u64) -> Self {
        let counts = ["读出记录总数", "读写失败总数"].map(|label| self.figure(label).parse::<u64>().unwrap());
        assert_eq!(counts, [read, dirty], "{}", self.all);
        self
    }
}
