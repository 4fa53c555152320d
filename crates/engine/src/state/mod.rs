//! What a run keeps on disk, so that it can be resumed and its rejects replayed.
//!
//! ```text
//! STATE_DIR/runs/NAME/
//!   run.json         the job, without secrets
//!   plan-N.json      the decisions of phase N
//!   checkpoint.json  how far the run has come, and its counts
//!   rejects.jsonl    unless the job names another file
//!   work/N/          spills and spooled input; removed when the run ends
//! ```

mod checkpoint;
mod dead_letters;
mod ledger;
mod rejects;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

pub use checkpoint::{Account, Checkpoint, Partial, RowSet, Stage};
pub use dead_letters::DeadLetters;
use graphferry_job::Job;
use graphferry_model::{Error, Result};
pub use ledger::{Ledger, Outcome};
pub use rejects::RejectLine;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::plan::Plan;

/// The version of every file here, and of rejects. Raise it with any change that older programs would misread.
pub const FORMAT: u32 = 1;

const RUN: &str = "run.json";
const CHECKPOINT: &str = "checkpoint.json";

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    content: T,
}

/// The folder of one run.
#[derive(Debug, Clone)]
pub struct RunDir {
    /// The run's name.
    pub name: String,
    path: PathBuf,
}

impl RunDir {
    /// The folder of a new run, not yet created. Names sort by their time.
    pub fn new(state_dir: &Path) -> Self {
        let name = format!("{}-{:04x}", chrono::Utc::now().format("%Y%m%d-%H%M%S%3f"), fastrand::u16(..));
        Self::named(state_dir, name)
    }

    /// The folder of the run of this name, which need not exist.
    pub fn named(state_dir: &Path, name: String) -> Self {
        Self { path: state_dir.join("runs").join(&name), name }
    }

    /// The runs in a state folder, the latest first.
    pub fn list(state_dir: &Path) -> Vec<Self> {
        let entries = fs::read_dir(state_dir.join("runs")).into_iter().flatten().flatten();
        let runs =
            entries.filter_map(|entry| Some(Self { name: entry.file_name().into_string().ok()?, path: entry.path() }));
        let mut runs: Vec<Self> = runs.filter(|run| run.path.join(RUN).exists()).collect();
        runs.sort_by(|a, b| b.name.cmp(&a.name));
        runs
    }

    /// The run of this name.
    pub fn find(state_dir: &Path, name: &str) -> Result<Self> {
        Self::list(state_dir).into_iter().find(|run| run.name == name).ok_or_else(|| {
            Error::usage(format!("there is no run `{name}` in {}", state_dir.display()))
                .help("go to the folder where it ran, or name its `--state-dir`")
        })
    }

    /// Creates the folder if need be, and keeps other processes out of it while the result lives.
    pub fn lock(&self) -> Result<File> {
        lock(&self.path)?.ok_or_else(|| Error::usage(format!("run {} is still going on in another process", self.name)))
    }

    /// The folder for what is needed only while the run is unfinished.
    pub fn work_dir(&self) -> PathBuf {
        self.path.join("work")
    }

    /// Where a job's rejects go.
    pub fn rejects_file(&self, job: &Job) -> PathBuf {
        job.settings.rejects.as_ref().map_or_else(|| self.path.join("rejects.jsonl"), |file| job.base_dir.join(file))
    }

    /// Stores the job, without its secrets.
    pub fn save_job(&self, job: &Job) -> Result<()> {
        Folder(&self.path).write(RUN, &job.redacted())
    }

    /// The stored job.
    pub fn job(&self) -> Result<Job> {
        Folder(&self.path).read(RUN)?.ok_or_else(|| Folder(&self.path).damaged(RUN, "it is missing"))
    }

    /// Stores the plan of a phase.
    pub fn save_plan(&self, phase: usize, plan: &Plan) -> Result<()> {
        Folder(&self.path).write(&format!("plan-{phase}.json"), plan)
    }

    /// The stored plan of a phase.
    pub fn plan(&self, phase: usize) -> Result<Plan> {
        let name = format!("plan-{phase}.json");
        Folder(&self.path).read(&name)?.ok_or_else(|| Folder(&self.path).damaged(&name, "it is missing"))
    }

    /// The plans that are stored for the first phases.
    pub fn plans(&self, phases: usize) -> Result<Vec<Plan>> {
        (0..phases).filter_map(|phase| Folder(&self.path).read(&format!("plan-{phase}.json")).transpose()).collect()
    }

    /// The latest checkpoint, which is the start if none was saved.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(Folder(&self.path).read(CHECKPOINT)?.unwrap_or_default())
    }

    /// Whether the run has reached its end.
    pub fn is_finished(&self) -> bool {
        self.checkpoint().is_ok_and(|checkpoint| checkpoint.stage == Stage::Finished)
    }

    fn save_checkpoint(&self, checkpoint: &Checkpoint) -> Result<()> {
        Folder(&self.path).write(CHECKPOINT, checkpoint)?;
        // Without this a power cut can bring back the checkpoint before, which only matters if this
        // one announces a write that must not be repeated.
        if checkpoint.window.as_ref().is_some_and(|window| !window.in_flight.is_empty()) {
            Folder(&self.path).sync()?;
        }
        Ok(())
    }

    /// Removes the run. What cannot be removed only takes up space.
    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.path);
        for parent in self.path.ancestors().skip(1).take(2) {
            let _ = fs::remove_dir(parent);
        }
    }
}

/// A folder of JSON files that carry the version of their format.
pub struct Folder<'a>(pub &'a Path);

impl Folder<'_> {
    /// Makes the latest replacement survive a power cut.
    pub fn sync(&self) -> Result<()> {
        File::open(self.0).and_then(|dir| dir.sync_all()).map_err(|cause| Error::io("write", self.0, cause))
    }

    /// Replaces a file all at once.
    pub fn write(&self, name: &str, content: &impl Serialize) -> Result<()> {
        let path = self.0.join(name);
        let write = || {
            fs::create_dir_all(self.0)?;
            replace_file(&path, &serde_json::to_vec(&Versioned { format: FORMAT, content })?)
        };
        write().map_err(|cause| Error::io("write", &path, cause))
    }

    /// A file, if it exists.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.0.join(name);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| Error::io("read", &path, cause))?,
        };
        let damaged = |cause| self.damaged(name, cause);
        let Versioned::<serde::de::IgnoredAny> { format, .. } = serde_json::from_slice(&bytes).map_err(damaged)?;
        check_format(format, &path)?;
        Ok(Some(serde_json::from_slice::<Versioned<T>>(&bytes).map_err(damaged)?.content))
    }

    fn damaged(&self, name: &str, cause: impl std::fmt::Display) -> Error {
        Error::usage(format!("cannot read {}: {cause}", self.0.join(name).display()))
            .help("run the job again from its start")
    }
}

/// Creates a folder if need be, and keeps other processes out of it while the result lives, unless one is there first.
pub fn lock(dir: &Path) -> Result<Option<File>> {
    let file = fs::create_dir_all(dir).and_then(|()| File::create(dir.join("lock")));
    let file =
        file.map_err(|cause| Error::io("keep state in", dir, cause).help("choose another folder with `--state-dir`"))?;
    match file.try_lock() {
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        // A file system without locks is no reason not to run.
        Ok(()) | Err(fs::TryLockError::Error(_)) => Ok(Some(file)),
    }
}

/// Replaces a file all at once.
pub fn replace_file(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(&draft, path)
}

/// Refuses what a later graphferry wrote.
pub fn check_format(format: u32, path: &Path) -> Result<()> {
    if format > FORMAT {
        let message = format!("{} has format {format}, and this graphferry reads up to {FORMAT}", path.display());
        return Err(Error::usage(message).help("use the version that wrote it, or a later one"));
    }
    Ok(())
}
