//! The other end of `task`: a program that runs the steps of our run on its cluster.

use std::collections::BTreeMap;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use graphferry_engine::{Cluster, Step};
use graphferry_model::{Error, Result};
use serde::Deserialize;
use serde_json::json;

use crate::frames::{Input, Output};
use crate::lease::Lessor;
use crate::task::Order;

/// How long a task goes on writing without word from the run.
const LEASE_SECONDS: u16 = 30;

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
    lessor: Lessor,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Answer {
    Ready { tasks: usize, host: String, bind: Option<String>, port: Option<u16>, lease_seconds: Option<u16> },
    Outcome,
    Done,
    Error { message: String },
}

impl<'a> Scheduler<'a> {
    /// Waits until the scheduler at the other end of a socket can run tasks.
    pub fn new(socket: UnixStream, stop: &'a AtomicBool, variables: Variables<'a>) -> Result<Self> {
        let (input, output) = (Input::new(socket.try_clone()?), Output::new(socket.try_clone()?));
        let ready = || {
            let (Answer::Ready { tasks, host, bind, port, lease_seconds }, _) = answer(&input, stop)? else {
                return Err(out_of_turn());
            };
            let term = Duration::from_secs(lease_seconds.unwrap_or(LEASE_SECONDS).max(1).into());
            Ok((tasks, Lessor::new(host.clone(), &bind.unwrap_or(host), port.unwrap_or(0), term)?))
        };
        let (tasks, lessor) = ready().inspect_err(|_| drop(socket.shutdown(Shutdown::Both)))?;
        Ok(Self { socket, input, output, stop, variables, tasks, lessor })
    }

    fn gather(&self, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        loop {
            match answer(&self.input, self.stop)? {
                (Answer::Outcome, outcome) => each(&outcome)?,
                (Answer::Done, _) => return Ok(()),
                _ => return Err(out_of_turn()),
            }
        }
    }
}

fn answer(input: &Input<Answer>, stop: &AtomicBool) -> Result<(Answer, Vec<u8>)> {
    match input.next(stop)? {
        Some((Answer::Error { message }, _)) => Err(Error::failed(message)),
        answer => answer.ok_or_else(|| Error::failed("the cluster's driver has ended; its log says why")),
    }
}

impl Cluster for Scheduler<'_> {
    fn tasks(&self) -> usize {
        self.tasks
    }

    fn run(&self, step: &Step, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let order = Order { job: step.job.clone(), terms: self.lessor.open()?, shuffles: step.buckets > 0 };
        let job = serde_json::to_string(&order).map_err(|cause| Error::failed(cause.to_string()))?;
        let header = json!({
            "type": "step", "name": step.name, "job": job, "variables": (self.variables)(),
            "shares": step.shares, "buckets": step.buckets,
        });
        // If the scheduler is gone, its answer says more.
        let _ = self.output.send_with(header, &step.assignment);
        let (gathered, is_partial) = (self.gather(each), self.lessor.close());
        // Half a try over a whole one leaves an element's earlier row. Without repeats it changes nothing.
        if gathered.is_ok() && is_partial && order.shuffles {
            return Err(Error::failed("a task was tried again after it had finished, and that try was cut short"));
        }
        gathered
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
