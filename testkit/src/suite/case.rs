//! One test's folder, target and runs of the binary.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

use super::{Element, Target, assert_same};

/// Far more than any run needs. It only turns a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(300);

const REPORT: &str = "report.json";
pub(super) const REJECTS: &str = "rejects.jsonl";

/// What a case works with.
pub struct Case<T> {
    /// Where it loads to.
    pub target: T,
    /// The endpoint that jobs name: the target's, unless a proxy is put between.
    pub url: String,
    /// The environment of each run. Of two values for one name, the later counts.
    pub(crate) variables: Vec<(String, String)>,
    /// Makes a run's writes fail once a file has this many blocks of 512 bytes.
    pub(crate) file_limit: Option<u32>,
    binary: PathBuf,
    folder: TempDir,
}

impl<T: Target> Case<T> {
    /// A case with an empty folder.
    pub fn new(binary: impl Into<PathBuf>, target: T) -> Self {
        let (url, variables) = (target.url(), target.variables());
        Self { url, variables, file_limit: None, target, binary: binary.into(), folder: TempDir::new().unwrap() }
    }

    /// A file in the case's folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file in the case's folder.
    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::write(self.path(name), text).unwrap();
    }

    /// Writes `job.yaml` from a job without a target. A target of plain rows gets the vertices as rows.
    pub fn job(&self, mut job: Value) {
        if !self.target.is_graph() {
            let mut table = job["vertices"][0].take();
            let id = table.as_object_mut().unwrap().remove("id");
            if let Some(id) = id.filter(|_| self.target.is_keyed()) {
                table["key"] = id;
            }
            let fields = job.as_object_mut().unwrap();
            fields.retain(|name, _| name == "mode");
            fields.insert("tables".to_owned(), vec![table].into());
        }
        job["target"] = self.url.as_str().into();
        self.write("job.yaml", format!("{job:#}"));
    }

    /// Runs `job.yaml` with some flags.
    pub fn run(&self, flags: &str) -> Outcome {
        self.start(flags).wait()
    }

    /// Resumes the latest run with some flags.
    pub fn resume(&self, flags: &str) -> Outcome {
        self.start_resume(flags).wait()
    }

    /// Runs the binary with any arguments that load rows.
    pub fn command(&self, arguments: &[&str]) -> Outcome {
        self.spawn(arguments.iter().copied()).wait()
    }

    /// As [`Case::command`], without waiting. Spaces part the arguments.
    pub fn start_command(&self, arguments: &str) -> Running {
        self.spawn(arguments.split_whitespace())
    }

    /// As [`Case::run`], without waiting.
    pub fn start(&self, flags: &str) -> Running {
        // So that a later `resume` can only mean this run, and its rejects are its own.
        let _ = fs::remove_dir_all(self.path(".graphferry"));
        let _ = fs::remove_file(self.path(REJECTS));
        self.spawn(["run", "job.yaml", "--rejects", REJECTS].into_iter().chain(flags.split_whitespace()))
    }

    /// As [`Case::resume`], without waiting.
    pub fn start_resume(&self, flags: &str) -> Running {
        self.spawn(["resume"].into_iter().chain(flags.split_whitespace()))
    }

    fn spawn<'a>(&self, arguments: impl Iterator<Item = &'a str>) -> Running {
        let mut command = Command::new(&self.binary);
        if let Some(blocks) = self.file_limit {
            command = Command::new("sh");
            command.args(["-c", &format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" \"$@\"")]).arg(&self.binary);
        }
        command.args(arguments).envs(self.variables.iter().cloned());
        Running::start(command, self.folder.path())
    }

    /// Panics unless the target holds exactly these elements; in this order, if it holds rows without a key.
    #[track_caller]
    pub fn assert_holds(&self, expected: &[Element]) {
        let found = self.target.read();
        assert_same(&found, expected);
        let in_order = || found.iter().zip(expected).all(|(found, expected)| found.identity == expected.identity);
        let has_order = !self.target.is_graph() && !self.target.is_keyed();
        assert!(!has_order || in_order(), "the rows are not in the order of the input");
    }
}

/// A run under way. It is killed if dropped.
pub struct Running {
    child: Child,
    folder: PathBuf,
}

impl Running {
    /// Starts a command that loads rows, in a folder that gets its output and its report.
    pub fn start(mut command: Command, folder: &Path) -> Self {
        let _ = fs::remove_file(folder.join(REPORT));
        let output = File::create(folder.join("output")).unwrap();
        command.args(["--report", REPORT]).current_dir(folder);
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        Self { child: command.spawn().unwrap(), folder: folder.to_owned() }
    }

    /// All that it has printed so far.
    pub fn output(&self) -> String {
        self.read("output")
    }

    /// Waits until `condition` holds or the run ends, and says whether it still runs.
    pub fn runs_until(&mut self, mut condition: impl FnMut() -> bool) -> bool {
        let started = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            if condition() {
                return true;
            }
            assert!(started.elapsed() < PATIENCE, "the run hangs:\n{}", self.read("output"));
            std::thread::sleep(Duration::from_micros(500));
        }
        false
    }

    /// Sends SIGTERM, and waits.
    pub fn terminate(self) -> Outcome {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -s TERM {}", self.child.id())]).status().unwrap().success()
        );
        self.wait()
    }

    /// Sends SIGKILL, and waits.
    pub fn kill(mut self) -> Outcome {
        self.child.kill().unwrap();
        self.wait()
    }

    /// Waits for its end.
    pub fn wait(mut self) -> Outcome {
        self.runs_until(|| false);
        let code = self.child.wait().unwrap().code();
        // A run that did not finish can leave half a line.
        let lines = if matches!(code, Some(0 | 3)) { self.read(REJECTS) } else { String::new() };
        Outcome {
            code,
            output: self.read("output"),
            report: serde_json::from_str(&self.read(REPORT)).unwrap_or_default(),
            rejects: parse_rejects(&lines),
        }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(name)).unwrap_or_default()).into_owned()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The rejects, by file and line.
fn parse_rejects(lines: &str) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|cause| panic!("{cause} in the reject {line}"));
    let mut rejects: Vec<Value> = lines.lines().map(parse).collect();
    rejects.sort_by_key(origin);
    rejects
}

fn origin(reject: &Value) -> (String, u64) {
    let origin = &reject["origin"];
    (origin["file"].as_str().unwrap_or_default().to_owned(), origin["line"].as_u64().unwrap_or_default())
}

/// How a run ended.
pub struct Outcome {
    /// Its exit code; `None` if a signal ended it.
    pub code: Option<i32>,
    /// All that it printed.
    pub output: String,
    /// Its report, or null.
    pub report: Value,
    /// The rejects of a run that finished, by file and line.
    pub rejects: Vec<Value>,
}

impl Outcome {
    /// Panics unless it ended with this code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit code, after:\n{}", self.output);
        self
    }

    /// Panics unless it finished with these counts, with every row accounted for and the fitting exit code.
    #[track_caller]
    pub fn finished(self, written: usize, rejected: usize, filtered: usize) -> Self {
        let this = self.exits(if rejected == 0 { 0 } else { 3 });
        let tables = this.report["tables"].as_array().expect("a report");
        let read = written + rejected + filtered;
        for (name, count) in [("written", written), ("rejected", rejected), ("filtered", filtered), ("read", read)] {
            assert_eq!(this.report[name], count, "rows {name}, after:\n{}", this.output);
            let sum: u64 = tables.iter().map(|table| table[name].as_u64().unwrap()).sum();
            assert_eq!(sum, count as u64, "rows {name} of the tables {tables:?}");
        }
        assert_eq!(this.report["status"], if rejected == 0 { "succeeded" } else { "rejects" });
        assert_eq!(this.rejects.len(), rejected, "lines in the rejects file");
        this
    }

    /// Panics unless it failed in a way that can be resumed, and said how.
    #[track_caller]
    pub fn failed_resumably(self) -> Self {
        let this = self.exits(1);
        assert!(this.output.contains("graphferry resume"), "no way to resume in:\n{}", this.output);
        assert_eq!((&this.report["status"], &this.report["resumable"]), (&"failed".into(), &true.into()));
        this
    }

    /// Where each reject came from, as `file:line`.
    pub fn rejected_lines(&self) -> Vec<String> {
        self.rejects.iter().map(origin).map(|(file, line)| format!("{file}:{line}")).collect()
    }
}
