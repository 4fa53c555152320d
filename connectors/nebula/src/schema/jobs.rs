//! Runs the server's background jobs.

use std::time::{Duration, Instant};

use graphferry_connector::Context;
use graphferry_model::{Error, ErrorKind, Result};

use super::read::{ask, text};
use super::wait::{self, Pauses};
use crate::wire::{Graphd, Value};

const LOOK_EVERY: Duration = Duration::from_secs(2);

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
    let (mut answered, mut complete, mut looked) = (Pauses::new(), Pauses::new(), Instant::now());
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
            "QUEUE" | "RUNNING" if looked.elapsed() < LOOK_EVERY => {}
            "QUEUE" | "RUNNING" => {
                // metad would wait for it for ever. If it comes back, it reports its task as failed.
                match absentee(graphd, &rows) {
                    Some(host) if complete.is_overdue() => {
                        let error = Error::failed(format!("storaged {host} went offline during `{statement}`"));
                        return Err(error.help("start it again, then resume"));
                    }
                    Some(_) => {}
                    None => complete = Pauses::new(),
                }
                looked = Instant::now();
            }
            status => {
                let error = Error::failed(format!("`{statement}` ended as {status}{}", causes(&rows)));
                return Err(error.help(format!("see `SHOW JOB {id}`, and the logs of storaged")));
            }
        }
    }
}

/// A storaged that is offline, and whose task has not ended.
fn absentee(graphd: &Graphd, rows: &[Vec<Value>]) -> Option<String> {
    let running = rows.iter().skip(1).filter(|task| text(task, 2).as_deref() == Some("RUNNING"));
    let hosts: Vec<_> = running.filter_map(|task| text(task, 1)).collect();
    let lost: Vec<_> = ask(graphd, "SHOW PARTS").ok()?.iter().filter_map(|part| text(part, 3)).collect();
    let has_task = |address: &&str| address.rsplit_once(':').is_some_and(|(host, _)| hosts.contains(&host.to_owned()));
    lost.iter().flat_map(|list| list.split(',')).map(str::trim).find(has_task).map(str::to_owned)
}

/// The error of each failed task with its host, or else that of the job, whose row is the first.
fn causes(rows: &[Vec<Value>]) -> String {
    let code = |row: &Vec<Value>| text(row, 5).filter(|code| code.starts_with("E_"));
    let of_task = |task| Some(format!(": {} on {}", code(task)?, text(task, 1)?));
    let tasks: String = rows.iter().skip(1).filter_map(of_task).collect();
    rows.first().and_then(code).filter(|_| tasks.is_empty()).map_or(tasks, |code| format!(": {code}"))
}
