//! The jobs of SeaTunnel, through the real binary.

mod bigtable;
mod files;
mod hugegraph_sink;
mod hugegraph_source;
mod jobs;
mod servers;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use graphferry_testkit::corpus::Corpus;
use serde_json::Value;
use tempfile::TempDir;

/// A sink whose rows [`Site::rows`] reads.
const TO_JSON: &str = r#"sink { LocalFile { path = "out/${table_name}", file_format_type = json } }"#;

/// A test's folder.
struct Site {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

/// How a run ended.
struct Run {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Site {
    fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: vec![("TZ", "UTC".to_owned())] }
    }

    fn with(mut self, variable: &'static str, value: impl ToString) -> Self {
        self.variables.push((variable, value.to_string()));
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphferry"));
        command.args(arguments).current_dir(&self.folder).envs(self.variables.clone()).stdin(Stdio::null());
        command
    }

    fn graphferry(&self, arguments: &[&str]) -> Run {
        let output = self.command(arguments).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { code: output.status.code(), out, err }
    }

    /// Runs a job as `job.conf`.
    fn run(&self, job: &str) -> Run {
        self.write("job.conf", job);
        self.graphferry(&["run", "job.conf"])
    }

    /// Runs a job that has no sink yet, and gives its rows.
    #[track_caller]
    fn rows(&self, job: &str) -> Vec<Value> {
        let _ = fs::remove_dir_all(self.path("out"));
        self.run(&format!("{job}\n{TO_JSON}")).exits(0);
        self.output()
    }

    /// The rows that [`TO_JSON`] has written.
    fn output(&self) -> Vec<Value> {
        self.text("out").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The files under a folder, by their paths from it.
    fn files(&self, folder: &str) -> Vec<String> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            let Ok(entries) = fs::read_dir(path) else { return Vec::from_iter(path.exists().then(|| path.into())) };
            entries.flat_map(|entry| walk(&entry.unwrap().path())).collect()
        }
        let root = self.path(folder);
        let mut files: Vec<_> =
            walk(&root).iter().map(|it| it.strip_prefix(&root).unwrap().display().to_string()).collect();
        files.sort();
        files
    }

    /// What they hold.
    fn text(&self, folder: &str) -> String {
        self.files(folder).iter().map(|file| fs::read_to_string(self.path(folder).join(file)).unwrap()).collect()
    }

    fn corpus(&self) -> Option<Corpus> {
        Corpus::copy("seatunnel", self.path("corpus"))
    }

    /// Runs a job of the corpus as `seatunnel.sh` would.
    fn run_as_tool(&self, job: &Path, flags: &[&str]) -> Run {
        self.graphferry(&[&["seatunnel", "--config", job.to_str().unwrap(), "-m", "local"], flags].concat())
    }
}

impl Run {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit code, after:\n{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "no `{words}` in:\n{}", self.err);
        self
    }

    /// Panics unless the job was refused at this line.
    #[track_caller]
    fn refused(self, line: usize, words: &str) {
        self.exits(2).says(&format!("job.conf:{line}:")).says(words);
    }

    /// The rows that were read, written and failed, by the closing statistics.
    fn counts(&self) -> [u64; 3] {
        ["Read", "Write", "Failed"].map(|what| {
            let line = self.out.lines().find(|line| line.starts_with(&format!("Total {what} Count")));
            line.expect(&self.err).rsplit(' ').next().unwrap().parse().unwrap()
        })
    }
}

/// A FakeSource of these rows, each a list of values that can start with its kind.
fn fake(fields: &str, rows: &[&str]) -> String {
    let row = |row: &&str| {
        let (kind, values) = row.split_once('[').unwrap();
        format!("{{ kind = {}, fields = [{values} }}", if kind.is_empty() { "INSERT" } else { kind })
    };
    let rows: Vec<_> = rows.iter().map(row).collect();
    format!("source {{ FakeSource {{ schema {{ fields {{ {fields} }} }}, rows = [{}] }} }}\n", rows.join(", "))
}

/// The jobs that a spec shows. `None` means that the test has been reported as skipped.
fn samples(spec: &str) -> Option<Vec<String>> {
    let Ok(text) = fs::read_to_string(graphferry_testkit::repository().join("../shared/specs").join(spec)) else {
        graphferry_testkit::skip(&format!("../shared/specs/{spec} is not there"));
        return None;
    };
    let parts: Vec<_> = text.split("\nsource {\n").collect();
    let sample = |pair: &[&str]| {
        let env = pair[0].rfind("\nenv {\n").map_or("", |at| &pair[0][at..]);
        format!("{env}\nsource {{\n{}\n}}\n", pair[1].split("\n}\n").next().unwrap())
    };
    Some(parts.windows(2).map(sample).collect())
}

/// One field of each row, in order.
fn sorted(rows: &[Value], field: &str) -> Vec<String> {
    let mut values: Vec<_> =
        rows.iter().map(|row| row[field].as_str().map_or(row[field].to_string(), str::to_owned)).collect();
    values.sort();
    values
}

fn names(row: &Value) -> Vec<&str> {
    row.as_object().unwrap().keys().map(String::as_str).collect()
}
