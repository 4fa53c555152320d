//! One task of a step. It keeps nothing, so it can be run again.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::sync::mpsc::Receiver;

use graphferry_job::Job;
use graphferry_model::{Error, Result, Role};

use super::{Assignment, Entries, decode, encode};
use crate::Host;
use crate::env::Env;
use crate::flow::{Target, bind};
use crate::graph::Graph;
use crate::input::Inputs;
use crate::load::{Fence, GRAPH_STEPS, Loader, pass_of};
use crate::state::{Checkpoint, Ledger, Outcome, RunDir};

/// About the most rejects in one outcome.
const OUTCOME_BYTES: usize = 4 << 20;

/// What a task does.
pub enum Work {
    /// Reads this share of the splits, and writes the rows, or sends them as parcels if the step has buckets.
    Share(usize),
    /// Writes the parcels of a bucket. They come by their share, and then in the order that they were sent.
    Bucket(Receiver<Result<Vec<u8>>>),
}

/// Gets a task's parcels with their bucket, and at last its outcomes with none.
pub type Outlet<'a> = &'a dyn Fn(Option<usize>, &[u8]) -> Result<()>;

/// Does a task of a [`Step`](super::Step).
pub fn run_task(job: &Job, assignment: &[u8], work: Work, host: &Host, fence: Fence, send: Outlet) -> Result<()> {
    let Assignment { run, phase, step, shares, buckets, read_before, now, plan, findings, learnt, basis } =
        decode(assignment)?;
    if matches!(work, Work::Share(share) if share >= shares) {
        return Err(Error::usage(format!("the step has only {shares} shares")));
    }
    graphferry_sql::set_now(Some(now));
    let dir = RunDir::named(&host.state_dir, run);
    let env = Env { host, job, run: &dir.name, phase, dir: dir.work_dir() };
    let mut sink = env.sink()?;
    let mut inputs = Inputs::open_knowing(&env, &job.phases[phase], learnt)?;
    plan.adopt(&mut inputs)?;
    let flows = bind(&inputs, env.settings(), Target::of(&*sink, &plan.stored))?;
    env.retry(|| sink.join(&plan.loads, &basis))?;
    let graph = Graph::of_task(&env, &inputs, &flows, &*sink, findings)?;

    let mut ledger = Ledger::new(host, &dir, job, Checkpoint { phase, read_before, ..Checkpoint::default() });
    ledger.resumable = false;
    ledger.expect(&plan, flows.all.iter().map(|flow| flow.table.rows).sum(), phase + 1 == job.phases.len());
    let pass = pass_of(&env, &inputs, &flows, true, step);
    let mut receipt = None;
    let result = {
        let mut loader = Loader::new(&env, &*sink, &plan, Some(&graph), &mut ledger);
        loader.fence = fence;
        match work {
            Work::Share(share) if buckets == 0 => loader.write_share(&pass, pass.share(share, shares)),
            Work::Share(share) => loader.scatter(&pass, pass.share(share, shares), buckets, send),
            Work::Bucket(parcels) => match sink.sorting() {
                Some(sorting) => {
                    sorting.gather(&mut parcels.into_iter())?;
                    env.retry(|| sorting.build()).map(|built| receipt = Some(built))
                }
                None => loader.write_parcels(parcels),
            },
        }
    };
    // Another try would meet the same rows, and the user needs to see them.
    let stopped = match result {
        Err(error) if ledger.is_over_budget => Some((error.message, error.help)),
        result => result.map(|()| None)?,
    };
    let vertices = if GRAPH_STEPS[step].0 == Role::Vertices { graph.indexed(shares)? } else { Entries::default() };
    let outcome = Outcome { stopped, vertices, receipt, ..ledger.into_outcome()? };
    send_rejects(&dir.rejects_file(job), |outcome| send(None, &encode(outcome)?))?;
    send(None, &encode(&outcome)?)
}

fn send_rejects(path: &Path, send: impl Fn(&Outcome) -> Result<()>) -> Result<()> {
    if !path.exists() {
        return Ok(());
    }
    let (mut outcome, mut bytes) = (Outcome::default(), 0);
    for line in BufReader::new(File::open(path)?).lines() {
        let line = line?;
        outcome.rejects.push(decode(line.as_bytes())?);
        bytes += line.len();
        if bytes >= OUTCOME_BYTES {
            send(&std::mem::take(&mut outcome))?;
            bytes = 0;
        }
    }
    send(&outcome)
}
