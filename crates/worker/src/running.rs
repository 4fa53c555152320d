//! `run` and `plan`.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use graphferry_engine::{Host, Run, discard_runs};
use graphferry_job::{Job, JobFile, hide_secrets};
use graphferry_model::{Error, Place, Result, Table};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::frames::{Input, Output, RunJob, TICK};
use crate::pipe::{Pipe, target_of_copy};

#[derive(PartialEq)]
pub enum Action {
    Run,
    Plan,
}

/// Does something with the job of a request, on a host that knows `pipe:`.
pub fn with_job(
    host: &Host,
    request: RunJob,
    tables: Vec<Table>,
    input: &Input,
    output: &Output,
    action: Action,
) -> Result<()> {
    let text = request.job.as_str().map_or_else(|| request.job.to_string(), str::to_owned);
    let file = JobFile::new("job", text);
    let mut job = file.job(&request.defines, &|name| std::env::var(name).ok())?;
    job.file = None;
    if request.follow {
        // The caller waits for each flush, and has a way of its own to start again.
        job.settings.checkpoint_every.get_or_insert(TICK);
        job.settings.retry_for.get_or_insert(Duration::from_secs(60));
    }
    let scratch = tempfile::tempdir().map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))?;
    let rejects = Rejects { path: scratch.path().join("rejects.jsonl"), sent: Arc::default(), output: output.clone() };
    let (input, spool) = (input.clone(), scratch.path().join("input"));
    let mut pipe = Pipe::new(host.connectors, tables, request.follow, input, rejects.clone(), spool);
    pipe.copied_to = target_of_copy(&job).filter(|_| action == Action::Run).cloned();
    let host = Host { connectors: &pipe, state_dir: scratch.path().join("state"), ..host.clone() };
    let is_text = request.job.is_string();
    let locate = move |error: Error| {
        let error = Error { message: hide_secrets(&error.message), ..error };
        if is_text { file.locate(error) } else { error }
    };
    if action == Action::Plan {
        let phases = graphferry_engine::plan(&job, &host).map_err(locate)?;
        return output.send(&json!({ "type": "done", "phases": phases }));
    }
    let outcome = run(job.clone(), &host, &rejects, locate);
    if outcome.is_err() && pipe.stages_copy() {
        // No resume will come for what is staged.
        discard_runs(&job, &host);
    }
    outcome
}

/// `locate` makes an error fit to be shown.
fn run(mut job: Job, host: &Host, rejects: &Rejects, locate: impl Fn(Error) -> Error) -> Result<()> {
    let (output, has_own_rejects) = (&rejects.output, job.settings.rejects.is_some());
    job.settings.rejects.get_or_insert_with(|| rejects.path.clone());
    let mut report = Run::new(job, host).execute(host);
    rejects.send()?;

    report.resumable = false;
    report.rejects_file = report.rejects_file.filter(|_| has_own_rejects);
    report.error = report.error.map(locate);
    output.send(&json!({ "type": "report", "report": report }))?;
    report.error.map_or_else(|| output.send(&json!({ "type": "done" })), Err)
}

/// The caller wrote no keys of a job, so their paths would mean nothing.
pub fn without_job_path(error: Error) -> Error {
    Error { place: error.place.filter(|place| !matches!(place, Place::Job(_))), ..error }
}

/// Passes on the lines of a rejects file.
#[derive(Clone)]
pub struct Rejects {
    path: PathBuf,
    /// In bytes.
    sent: Arc<Mutex<u64>>,
    pub output: Output,
}

impl Rejects {
    /// Sends those that are new. The engine has saved them all.
    pub fn send(&self) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        let (mut sent, mut file) = (self.sent.lock(), BufReader::new(File::open(&self.path)?));
        file.seek(SeekFrom::Start(*sent))?;
        for line in file.lines() {
            let line = line?;
            let mut reject: Value = serde_json::from_str(&line).map_err(|cause| Error::failed(cause.to_string()))?;
            reject["type"] = "reject".into();
            self.output.send(&reject)?;
            *sent += line.len() as u64 + 1;
        }
        Ok(())
    }
}
