//! `task`, which is a worker's last request.

use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, SyncSender};

use graphferry_engine::{Host, Work, run_task};
use graphferry_job::Job;
use graphferry_model::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::frames::{Input, Output, Request, Task};
use crate::lease::{Lease, Terms};

/// The part of a step that has secrets, which a scheduler knows as `job`.
#[derive(Serialize, Deserialize)]
pub struct Order {
    pub job: Job,
    pub terms: Terms,
    /// Its buckets write, and its shares do not.
    pub shuffles: bool,
}

pub fn run(host: &Host, task: Task, assignment: &[u8], input: &Input, output: &Output) -> Result<()> {
    let Order { job, terms, shuffles } =
        serde_json::from_str(&task.job).map_err(|_| Error::usage("`job` is not that of a step"))?;
    let writer = match (task.share, task.bucket) {
        (Some(share), None) => (!shuffles).then_some(share),
        (None, Some(bucket)) if shuffles => Some(bucket),
        _ => return Err(Error::usage("a task has either a `share`, or a `bucket` of a step that has some")),
    };
    let scratch = tempfile::tempdir().map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))?;
    let host = Host { state_dir: scratch.path().to_owned(), ..host.clone() };
    let (sender, parcels) = mpsc::sync_channel(1);
    let (input, stop) = (input.clone(), host.stop.clone());
    std::thread::spawn(move || {
        if let Err(error) = pass_parcels(&input, &sender) {
            stop.store(true, Ordering::Relaxed);
            let _ = sender.send(Err(error));
        }
        drop(sender);
        // Once the caller is gone, another try of the task waits for this one's lease.
        while input.poll().is_ok() {}
        stop.store(true, Ordering::Relaxed);
    });
    let work = task.share.map_or(Work::Bucket(parcels), Work::Share);
    let lease = writer.map(|writer| Lease::take(terms, writer, task.attempt, &host.stop)).transpose()?;
    output.send(&json!({ "type": "started" }))?;
    let fence = || lease.as_ref().map_or(Ok(()), Lease::check);
    let send = |bucket: Option<usize>, payload: &[u8]| match bucket {
        Some(bucket) => output.send_with(json!({ "type": "parcel", "bucket": bucket }), payload),
        None => output.send_with(json!({ "type": "outcome" }), payload),
    };
    // A lost lease stops the task, which then knows only that it was interrupted.
    run_task(&job, assignment, work, &host, &fence, &send).or_else(|error| fence().and(Err(error)))?;
    lease.map_or(Ok(()), Lease::finish)?;
    output.send(&json!({ "type": "done" }))
}

fn pass_parcels(input: &Input, sender: &SyncSender<Result<Vec<u8>>>) -> Result<()> {
    loop {
        match input.poll()? {
            None => {}
            Some((Request::Parcel, parcel)) => sender.send(Ok(parcel)).map_err(|_| Error::interrupted())?,
            Some((Request::End, _)) => return Ok(()),
            Some(_) => return Err(Error::usage("a task takes only `parcel` frames, and then `end`")),
        }
    }
}
