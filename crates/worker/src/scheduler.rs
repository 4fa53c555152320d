//! The other end of `task`: a program that runs the steps of our run on its cluster.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;

use graphferry_engine::{Cluster, Step};
use graphferry_model::{Error, Result};
use serde::Deserialize;
use serde_json::json;

use crate::frames::{Input, Output};

/// The environment variables that the job's endpoints have needed so far.
pub type Variables<'a> = Box<dyn Fn() -> BTreeMap<String, String> + 'a>;

/// A scheduler that is ready. Dropping it tells it to end.
pub struct Scheduler<'a> {
    socket: UnixStream,
    input: Input<Answer>,
    output: Output,
    stop: &'a AtomicBool,
    variables: Variables<'a>,
    tasks: usize,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Answer {
    Ready { tasks: usize },
    Outcome,
    Done,
    Error { message: String },
}

impl<'a> Scheduler<'a> {
    /// Waits until the scheduler at the other end of a socket can run tasks.
    pub fn new(socket: UnixStream, stop: &'a AtomicBool, variables: Variables<'a>) -> Result<Self> {
        let (input, output) = (Input::new(socket.try_clone()?), Output::new(socket.try_clone()?));
        let mut scheduler = Self { socket, input, output, stop, variables, tasks: 0 };
        let (Answer::Ready { tasks }, _) = scheduler.answer()? else { return Err(out_of_turn()) };
        scheduler.tasks = tasks;
        Ok(scheduler)
    }

    fn answer(&self) -> Result<(Answer, Vec<u8>)> {
        match self.input.next(self.stop)? {
            Some((Answer::Error { message }, _)) => Err(Error::failed(message)),
            answer => answer.ok_or_else(|| Error::failed("the cluster's driver has ended; its log says why")),
        }
    }
}

impl Cluster for Scheduler<'_> {
    fn tasks(&self) -> usize {
        self.tasks
    }

    fn run(&self, step: &Step, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let job = serde_json::to_string(step.job).map_err(|cause| Error::failed(cause.to_string()))?;
        let header = json!({
            "type": "step", "name": step.name, "job": job, "variables": (self.variables)(),
            "shares": step.shares, "buckets": step.buckets,
        });
        // If the scheduler is gone, its answer says more.
        let _ = self.output.send_with(header, &step.assignment);
        loop {
            match self.answer()? {
                (Answer::Outcome, outcome) => each(&outcome)?,
                (Answer::Done, _) => return Ok(()),
                _ => return Err(out_of_turn()),
            }
        }
    }
}

impl Drop for Scheduler<'_> {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }
}

fn out_of_turn() -> Error {
    Error::failed("the cluster's driver has answered out of turn")
}
