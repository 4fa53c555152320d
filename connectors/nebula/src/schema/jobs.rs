//! Runs the server's background jobs.

use graphferry_connector::Context;
use graphferry_model::{Error, ErrorKind, Result};

use super::read::{ask, text};
use super::wait::{self, Pauses};
use crate::wire::{Graphd, Value};

/// Runs a statement that starts a job, such as `SUBMIT JOB INGEST`, and waits until that has finished.
pub fn run_job(graphd: &Graphd, context: &Context, statement: &str) -> Result<()> {
    // These run at the leaders. They would pass over a partition with no known leader, and finish all the same.
    if statement.starts_with("REBUILD") || statement.ends_with("STATS") {
        wait::for_leaders(graphd, context)?;
    }
    let started = ask(graphd, statement)?;
    let id = started.first().and_then(|row| row.first()?.as_int());
    let id = id.ok_or_else(|| Error::failed(format!("`{statement}` started no job")))?;
    let pauses = Pauses::new();
    let mut answered = Pauses::new();
    loop {
        pauses.pause(context)?;
        let rows = match ask(graphd, &format!("SHOW JOB {id}")) {
            // The job goes on without us, and must not be started twice.
            Err(error) if error.kind == ErrorKind::Transient && !answered.is_overdue() => continue,
            rows => rows?,
        };
        answered = Pauses::new();
        match rows.first().and_then(|job| text(job, 2)).unwrap_or_default().as_str() {
            "FINISHED" => return Ok(()),
            "QUEUE" | "RUNNING" => {}
            status => {
                let error = Error::failed(format!("`{statement}` ended as {status}{}", causes(&rows)));
                return Err(error.help(format!("see `SHOW JOB {id}`, and the logs of storaged")));
            }
        }
    }
}

/// The error of each failed task with its host, or else that of the job, whose row is the first.
fn causes(rows: &[Vec<Value>]) -> String {
    let code = |row: &Vec<Value>| text(row, 5).filter(|code| code.starts_with("E_"));
    let of_task = |task| Some(format!(": {} on {}", code(task)?, text(task, 1)?));
    let tasks: String = rows.iter().skip(1).filter_map(of_task).collect();
    rows.first().and_then(code).filter(|_| tasks.is_empty()).map_or(tasks, |code| format!(": {code}"))
}
