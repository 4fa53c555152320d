//! Placeholder signatures.
#![allow(unused_variables)]

use std::path::Path;

use graphferry_job::Job;
use graphferry_model::{Result, Table};

use crate::{Host, PhasePlan, Report};

/// Checks a job against both ends and says what it would do. Writes nothing.
pub fn plan(job: &Job, host: &Host) -> Result<Vec<PhasePlan>> {
    todo!()
}

/// The job with the mappings spelled out that it would otherwise infer for a graph. Opens no target.
pub fn draft(job: &Job, host: &Host) -> Result<Job> {
    todo!()
}

/// The tables and labels in the source of a job's first phase, with their counts.
pub fn inspect(job: &Job, host: &Host) -> Result<Vec<Table>> {
    todo!()
}

/// One run of a job, with its state on disk.
pub struct Run {
    /// The job. After `resume` or `replay` it has no secrets; the caller can put them back, and
    /// change the settings that do not decide what is written.
    pub job: Job,
}

impl Run {
    /// A new run. Nothing is stored until its plan has passed.
    pub fn new(job: Job, host: &Host) -> Self {
        todo!()
    }

    /// The unfinished run of this name, or the latest one.
    pub fn resume(name: Option<&str>, host: &Host) -> Result<Self> {
        todo!()
    }

    /// A new run that loads the rows of a rejects file as the job that rejected them would.
    pub fn replay(rejects: &Path, host: &Host) -> Result<Self> {
        todo!()
    }

    /// Runs until the end, a failure or a request to stop.
    pub fn execute(self, host: &Host) -> Report {
        todo!()
    }
}
