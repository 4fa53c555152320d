//! What a tool prints and exits with.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use graphferry_model::{Error, Result, Role};

/// How a tool tells of a run. The text that it returns goes to standard output; it writes its own log files.
pub trait Manner: Sync {
    /// The time between two [`tick`](Manner::tick)s, if the tool reports as it goes.
    fn interval(&self) -> Option<Duration> {
        None
    }

    /// Where the tool's flags ask the run to start.
    fn start(&self) -> Start<'_> {
        Start::Anew
    }

    /// Called before the run. An error stops it.
    fn begin(&self) -> Result<String> {
        Ok(String::new())
    }

    /// Tells how far the run is. `share` of it is done, if that is known.
    fn tick(&self, _elapsed: Duration, _tally: Tally, _requests: Requests, _share: Option<f64>) -> Result<String> {
        Ok(String::new())
    }

    /// Tells how the run ended.
    fn conclude(&self, outcome: &Outcome) -> Result<String>;

    /// The tool's exit code for a run that failed, or had more rejects than the job allows.
    fn failure_code(&self, _outcome: &Outcome) -> u8 {
        1
    }
}

/// Where a run starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Start<'a> {
    /// At the beginning.
    Anew,
    /// Where the run of this name has stopped. Empty for the latest.
    Resume(&'a str),
    /// After what the earlier runs of the job file have loaded.
    Rest {
        /// A file in which the tool itself has noted how far it came. With one, there must be an earlier run of ours.
        own_progress: Option<&'a Path>,
    },
    /// With the rows that they have rejected, and nothing else.
    Rejects,
}

/// The writes that the target has answered since this process began. One that was sent again counts once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Requests {
    /// All of them.
    pub answered: u64,
    /// Those of which a row was rejected.
    pub failed: u64,
    /// The sum of their times.
    pub time: Duration,
}

impl Requests {
    /// The mean time of one, in whole microseconds.
    pub fn latency(self) -> Duration {
        Duration::from_micros((self.time.as_micros() / u128::from(self.answered.max(1))) as u64)
    }
}

/// What became of some rows, counted after fan-out.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Tally {
    /// The sum of the others.
    pub read: u64,
    /// Rows that the target acknowledged.
    pub written: u64,
    /// Rows in the rejects file.
    pub rejected: u64,
    /// Rows that the job left out.
    pub filtered: u64,
}

/// How a run ended.
#[derive(Debug, Clone, Default)]
pub struct Outcome<'a> {
    /// The time that it took.
    pub elapsed: Duration,
    /// What became of all rows.
    pub tally: Tally,
    /// The size in memory of the rows that were sent to the target.
    pub bytes: u64,
    /// The writes that took them there.
    pub requests: Requests,
    /// What became of the rows of each table or label at the target.
    pub tables: Vec<(&'a str, Role, Tally)>,
    /// The rows in the source of each mapping that has begun to load, by paths such as `phases[0].edges[1]`, where the
    /// source counts them.
    pub mappings: BTreeMap<String, u64>,
    /// The file of rejected rows, if there are any.
    pub rejects: Option<&'a Path>,
    /// Why it failed, if it did.
    pub error: Option<&'a Error>,
}
