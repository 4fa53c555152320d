//! The engine's rules, through the binary and a bundle.

mod edges;
mod ids;
mod mappings;
mod rejects;
mod sync;
mod verify;

use std::process::Command;

use serde_json::Value;

/// A folder to run in.
struct Scratch(tempfile::TempDir);

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Scratch {
    fn with(files: &[(&str, &str)]) -> Self {
        let scratch = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| scratch.write(name, text));
        scratch
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn call(&self, arguments: &[&str]) -> Outcome {
        let output =
            Command::new(env!("CARGO_BIN_EXE_graphferry")).args(arguments).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs a command line that must exit with `code`, and gives its messages on one line.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> String {
        let outcome = self.call(&line.split(' ').collect::<Vec<_>>());
        assert_eq!(outcome.code, code, "{line}\n{}", outcome.stderr);
        outcome.stderr.split_whitespace().filter(|word| *word != "│").collect::<Vec<_>>().join(" ")
    }

    /// The rows that a query over `out.graph` gives, as CSV lines.
    #[track_caller]
    fn query(&self, sql: &str) -> Vec<String> {
        let outcome = self.call(&["query", "out.graph", sql, "--format", "csv"]);
        assert_eq!(outcome.code, 0, "{sql}\n{}", outcome.stderr);
        outcome.stdout.lines().skip(1).map(String::from).collect()
    }

    /// The lines of `rejects.jsonl`.
    fn rejects(&self) -> Vec<Value> {
        self.read("rejects.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Read, written, rejected and filtered of one table in `report.json`.
    fn counts(&self, table: &str) -> [u64; 4] {
        let report: Value = serde_json::from_str(&self.read("report.json")).unwrap();
        let table = report["tables"].as_array().unwrap().iter().find(|entry| entry["name"] == table).unwrap();
        ["read", "written", "rejected", "filtered"].map(|key| table[key].as_u64().unwrap())
    }
}
