//! The interface by which Python, Spark and Flink read, write and run jobs. `docs/worker.md` is its contract.
//!
//! Requests and answers are [`frames`] on a pair of pipes. `reading` serves splits, and `running` runs a job, in which
//! the endpoint [`pipe`] stands for the caller. A run that has a [`Scheduler`] hands out its writing, as [`task`]s
//! that each write under a [`lease`].

mod frames;
mod lease;
mod pipe;
mod reading;
mod running;
mod scheduler;
mod task;

use std::io::{Stdin, Stdout};
use std::mem::take;

use graphferry_engine::Host;
use graphferry_job::hide_secrets;
use graphferry_model::{Error, ErrorKind, Result};
use serde_json::json;

use self::frames::{Input, Output, Request, widen};
use self::reading::Reading;
use self::running::{Action, with_job};
pub use self::scheduler::{Scheduler, Variables};

/// Goes up with each change that an older caller could not follow.
const VERSION: u32 = 1;

/// Answers requests until the input ends, or until one fails.
pub fn serve(host: &Host, input: Stdin, output: Stdout) -> Result<()> {
    widen(&input);
    widen(&output);
    let output = Output::new(output);
    output.send(&json!({ "type": "hello", "version": VERSION, "program": env!("CARGO_PKG_VERSION") }))?;
    answer(host, &Input::new(input), &output).inspect_err(|error| {
        let kind = if error.kind == ErrorKind::Usage { "usage" } else { "failed" };
        let (message, help) = (hide_secrets(&error.to_string()), error.help.as_deref().map(hide_secrets));
        // The caller may be gone, and the error is shown anyway.
        let _ = output.send(&json!({ "type": "error", "kind": kind, "message": message, "help": help }));
    })
}

fn answer(host: &Host, input: &Input, output: &Output) -> Result<()> {
    let (mut reading, mut tables) = (Reading::default(), Vec::new());
    while let Some((request, payload)) = input.next(&host.stop)? {
        match request {
            Request::Splits(what) => reading.splits(host, what, output)?,
            Request::Read(read) => reading.read(host, *read, output)?,
            Request::Table { name, description } => tables.push(pipe::declare(name, description, &payload)?),
            Request::Run(job) => with_job(host, job, take(&mut tables), input, output, Action::Run)?,
            Request::Plan(job) => with_job(host, job, take(&mut tables), input, output, Action::Plan)?,
            Request::Task(request) => return task::run(host, request, &payload, input, output),
            Request::Parcel => return Err(Error::usage("a `parcel` is for a task, and none runs")),
            Request::Rows { .. } | Request::Flush | Request::End => {
                return Err(Error::usage("`rows`, `flush` and `end` are for a job that reads `pipe:`, and none runs"));
            }
        }
    }
    Ok(())
}
