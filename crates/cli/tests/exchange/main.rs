//! Jobs of nebula-exchange, through the binary.

mod commands;
mod corpus;
mod sources;
mod topics;
mod values;

use std::fs;
use std::process::Command;

use graphferry_testkit::servers::Nebula;
use serde_json::{Value, json};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");

/// A space, and a folder to run jobs in.
struct Site {
    nebula: Nebula,
    folder: TempDir,
}

struct Outcome {
    code: i32,
    stdout: String,
    /// Both outputs.
    all: String,
}

impl Site {
    fn new(id_type: &str, schema: &str) -> Self {
        Self::on(Nebula::lease(), id_type, schema)
    }

    fn on(nebula: Nebula, id_type: &str, schema: &str) -> Self {
        nebula.create(id_type, schema);
        Self { nebula, folder: TempDir::new().unwrap() }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Writes `job.conf`, in which `keys` start on the second line.
    fn job(&self, keys: &str) {
        let (user, password) = self.nebula.credentials();
        let address = json!({"graph": [self.nebula.address()], "meta": self.nebula.hosts("META")});
        let nebula = json!({"address": address, "user": user, "pswd": password, "space": self.nebula.space()});
        self.write("job.conf", &format!("nebula: {nebula}\n{keys}"));
    }

    /// Runs the binary with none of this machine's settings of Spark or Hadoop.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(&self.folder).env_clear();
        command.env("GRAPHFERRY_PASSWORD", self.nebula.credentials().1);
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> Outcome {
        let outcome = Outcome::of(self.command(arguments));
        assert_eq!(outcome.code, code, "{arguments}:\n{}", outcome.all);
        outcome
    }

    #[track_caller]
    fn load(&self, keys: &str, code: i32) -> Outcome {
        self.job(keys);
        self.run("nebula-exchange -c job.conf", code)
    }

    /// As `[id, properties]`.
    fn vertices(&self, tag: &str) -> Value {
        self.nebula.vertices(tag).into_iter().map(|vertex| json!([vertex.id, vertex.properties])).collect()
    }

    /// As `[from, to, rank, properties]`.
    fn edges(&self, name: &str) -> Value {
        self.nebula
            .edges(name)
            .into_iter()
            .map(|edge| json!([edge.from, edge.to, edge.rank, edge.properties]))
            .collect()
    }

    /// Does what users do with the files of `sink: sst`. `false` means that the test has been reported as skipped.
    fn ingest(&self, folder: &std::path::Path) -> bool {
        let Some(data) = self.nebula.data_dir() else { return false };
        let id = &self.nebula.run(format!("DESCRIBE SPACE {}", self.nebula.space()))[0][0];
        let downloads = data.join(format!("nebula/{id}/download"));
        fs::create_dir_all(downloads.parent().unwrap()).unwrap();
        assert!(Command::new("cp").arg("-r").args([folder, &downloads]).status().unwrap().success());
        self.nebula.define("SUBMIT JOB INGEST");
        fs::remove_dir_all(folder).unwrap();
        true
    }
}

impl Outcome {
    fn of(mut command: Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), all: stderr + &stdout, stdout }
    }

    #[track_caller]
    fn says(self, parts: &[&str]) -> Self {
        parts.iter().for_each(|part| assert!(self.all.contains(part), "no `{part}` in:\n{}", self.all));
        self
    }
}

/// An entry that reads a CSV file with a header.
fn csv(name: &str, path: &str, keys: &str) -> String {
    format!("{{ name: {name}, type {{ source: csv, sink: client }}, path: \"{path}\", header: true, {keys} }}")
}
