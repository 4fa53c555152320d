//! What the readers of other tools' job files share.
//!
//! A [`Dialect`] turns a tool's job file and flags into a native [`Job`]. It opens no store, though it can ask for a
//! source's tables, and has no run-time of its own: whatever it needs, a native job file can say. Its [`Manner`] gives
//! the lines and exit codes that scripts around the tool rely on.

mod block;
pub mod hocon;
pub mod json;
mod manner;
pub mod sql;
pub mod stores;

pub use block::{Block, Document};
use clap::{ArgMatches, Command};
use graphferry_job::{Defines, Job, JobFile};
use graphferry_model::{Error, Place, Result, Table};
pub use manner::{Manner, Outcome, Requests, Start, Tally};

/// The id of the argument that names the job file, in a tool's [`command`](Dialect::command).
pub const JOB: &str = "job";

/// The job files and the command line of another tool.
pub trait Dialect: Sync {
    /// The tool's name, which is also ours for the dialect and for the subcommand.
    fn name(&self) -> &'static str;

    /// Other names of the tool's program, such as that of its shell script.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether the file looks like one of the tool's, even if it is broken. Never true of a native job.
    fn recognises(&self, file: &JobFile) -> bool;

    /// The tool's command line, in which the argument [`JOB`] is a `PathBuf`. No argument is marked as required, since
    /// `run` takes the file apart from the flags.
    fn command(&self) -> Command;

    /// The arguments as [`command`](Dialect::command) takes them, for a tool that spells some as clap does not.
    fn respell(&self, arguments: Vec<String>) -> Vec<String> {
        arguments
    }

    /// The job that the tool would run. Errors can leave the file's name empty.
    fn translate(&self, request: &Request) -> Result<Translation>;

    /// What the tool exits with when its command line is wrong.
    fn usage_code(&self) -> u8 {
        2
    }

    /// What the tool exits with when it cannot read its job. `file` is there if its text could be read.
    fn refusal_code(&self, _file: Option<&JobFile>, _error: &Error) -> u8 {
        1
    }
}

/// A job file, with all else that decides what it means.
pub struct Request<'a> {
    /// The file.
    pub file: &'a JobFile,
    /// The tool's own flags.
    pub flags: &'a ArgMatches,
    /// The variables of `-D`, which add to those of the tool's flags.
    pub defines: &'a Defines,
    /// Reads an environment variable.
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    /// Asks the sources of a job for the tables that it would read, for a tool that builds its job from their columns.
    pub tables: &'a dyn Fn(&Job) -> Result<Vec<Table>>,
}

/// Another tool's job, in our terms.
pub struct Translation {
    /// The job. Its local paths are absolute, so that it means the same wherever `convert`'s output is saved.
    pub job: Job,
    /// Where parts of the job come from, by paths such as `phases[0].edges[1].from`, which always name the phase.
    /// An error points at the longest one that its own path starts with.
    pub places: Vec<(String, Place)>,
    /// The settings that have no effect here.
    pub ignored: Vec<String>,
    /// What the job does otherwise than the tool would, one sentence each.
    pub notes: Vec<String>,
    /// The tool's flags ask for a check, and not for a run.
    pub only_checks: bool,
    /// What the tool prints and exits with.
    pub manner: Box<dyn Manner>,
}
