//! Hands the steps of a load to the tasks of a cluster.
//!
//! The run surveys, plans, prepares, counts and commits as it always does. For each step it writes an [`Assignment`],
//! from which a [`task`] can map and write any share of the splits. If an element can come twice, the tasks send their
//! rows through the cluster's shuffle, so that one task writes all of its rows in their order. For a sink that
//! sorts files, the shuffle takes its own records to the task that builds their file.

mod entries;
mod task;

use graphferry_connector::{Learnt, Sink};
use graphferry_job::{Job, Settings};
use graphferry_model::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::entries::Entries;
pub use self::task::{Outlet, Work, run_task};
use crate::env::Env;
use crate::flow::Flows;
use crate::graph::{Findings, Graph};
use crate::input::Inputs;
use crate::load::{GRAPH_STEPS, pass_of};
use crate::plan::{Plan, obstacle_to_tasks};
use crate::read::Position;
use crate::state::{Checkpoint, Ledger, Outcome, Stage};

/// Runs tasks, each of which is a call of [`run_task`] on some machine.
pub trait Cluster {
    /// How many tasks a step should have.
    fn tasks(&self) -> usize;

    /// Runs a step to its end. A task can be tried again, and `each` gets the outcomes of just one try of each.
    fn run(&self, step: &Step, each: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>;
}

/// The work of all tasks between two barriers.
pub struct Step<'a> {
    /// For a person to read.
    pub name: String,
    /// The job, with its secrets.
    pub job: &'a Job,
    /// The rest of what a task must know, which holds no secret.
    pub assignment: Vec<u8>,
    /// How many tasks read.
    pub shares: usize,
    /// How many tasks write what those have read; zero if they write it themselves.
    pub buckets: usize,
}

#[derive(Serialize, Deserialize)]
struct Assignment {
    run: String,
    phase: usize,
    step: usize,
    shares: usize,
    buckets: usize,
    /// The rows of earlier phases, which a budget in percent counts too.
    read_before: u64,
    /// The value of `now()`, in seconds.
    now: i64,
    plan: Plan,
    findings: Findings,
    /// For each source.
    learnt: Vec<Learnt>,
    /// See [`Sink::join`].
    basis: String,
}

/// A cluster at work for one run.
#[derive(Clone, Copy)]
pub(crate) struct Hired<'a> {
    cluster: &'a dyn Cluster,
    now: i64,
}

impl<'a> Hired<'a> {
    /// Fixes `now()`, since the survey and every try of a task must compute the same values.
    pub fn new(cluster: &'a dyn Cluster) -> Self {
        let now = chrono::Utc::now().timestamp();
        graphferry_sql::set_now(Some(now));
        Self { cluster, now }
    }
}

/// A phase whose target is prepared.
pub(crate) struct Prepared<'a> {
    pub env: &'a Env<'a>,
    pub inputs: &'a Inputs,
    pub flows: &'a Flows,
    pub sink: &'a dyn Sink,
    pub plan: &'a Plan,
    pub graph: Option<&'a Graph<'a>>,
}

impl Prepared<'_> {
    /// Has the cluster write the steps that remain. If that would weaken a guarantee, says so and leaves them.
    pub fn divide(&self, Hired { cluster, now }: Hired, ledger: &mut Ledger) -> Result<()> {
        let Self { env, inputs, flows, sink, plan, graph } = *self;
        let Checkpoint { stage: Stage::Load(first), position, window, staged, .. } = &ledger.checkpoint else {
            return Ok(());
        };
        let is_begun =
            window.is_some() || *position != Position::default() || staged.iter().any(|batches| *batches > 0);
        let (first, sorting) = (*first, sink.sorting());
        if first == GRAPH_STEPS.len() {
            return Ok(());
        }
        let obstacle = obstacle_to_tasks(env, inputs, sink, plan)
            .or_else(|| graph?.obstacle_to_tasks())
            .or(is_begun.then_some("one process has begun it"));
        let (None, Some(graph)) = (obstacle, graph) else {
            obstacle.into_iter().for_each(|obstacle| note_undivided(env, obstacle));
            return Ok(());
        };

        // Only the run keeps rejects.
        let settings = Settings { rejects: None, dead_letters: None, ..env.settings().clone() };
        let job = Job { settings, ..env.job.clone() };
        let basis = sorting.map(|sorting| env.retry(|| sorting.hand_out())).transpose()?.unwrap_or_default();
        let mut receipts = Vec::new();
        for (step, (role, _)) in GRAPH_STEPS.into_iter().enumerate().skip(first) {
            let tasks = cluster.tasks().max(1);
            let shares = pass_of(env, inputs, flows, true, step).splits().min(tasks);
            if shares > 0 {
                let mut loads = plan.loads.iter().zip(&plan.methods).filter(|(load, _)| load.table.role == role);
                let buckets = if sorting.is_none() && loads.all(|(_, method)| method.distinct) { 0 } else { tasks };
                // A share with many rejects is not hopeless if the run as a whole is not.
                let surveyed_rows = plan.surveyed_rows.max(ledger.counts().written);
                let assignment = encode(&Assignment {
                    run: env.run.to_owned(),
                    phase: env.phase,
                    step,
                    shares,
                    buckets,
                    read_before: ledger.checkpoint.read_before,
                    now,
                    plan: Plan { surveyed_rows, ..plan.clone() },
                    findings: graph.findings()?,
                    learnt: inputs.all.iter().map(|input| input.catalog.learnt.clone()).collect(),
                    basis: basis.clone(),
                })?;
                let step = Step { name: role.to_string(), job: &job, assignment, shares, buckets };
                env.host.monitor.note(&step.note(sorting.is_some()));
                receipts.extend(run(cluster, &step, graph, ledger)?);
            }
            // A run that fails removes its files, so their steps count only all together.
            if sorting.is_none() || step + 1 == GRAPH_STEPS.len() {
                ledger.checkpoint.receipts.append(&mut receipts);
                ledger.advance(Stage::Load(step + 1));
                ledger.save()?;
            }
        }
        Ok(())
    }
}

/// Tells the user that the cluster has no part in a phase.
pub(crate) fn note_undivided(env: &Env, obstacle: &str) {
    let target = &env.job.phases[env.phase].target;
    env.host.monitor.note(&format!("the driver alone loads {target}, since {obstacle}"));
}

/// Gives the receipts of the step's files.
fn run(cluster: &dyn Cluster, step: &Step, graph: &Graph, ledger: &mut Ledger) -> Result<Vec<String>> {
    let (mut stopped, mut receipts) = (None, Vec::new());
    cluster.run(step, &mut |outcome| {
        let mut outcome: Outcome = decode(outcome)?;
        stopped = stopped.take().or(outcome.stopped.take());
        receipts.extend(outcome.receipt.take());
        graph.doubt(&outcome.doubts)?;
        graph.learn(std::mem::take(&mut outcome.vertices))?;
        ledger.absorb(outcome)
    })?;
    ledger.check_budget(0)?;
    stopped.map_or(Ok(receipts), |(message, help)| Err(Error { help, ..Error::failed(message).context("in one task") }))
}

impl Step<'_> {
    fn note(&self, sorts: bool) -> String {
        let tasks = |count: usize| if count == 1 { "1 task".to_owned() } else { format!("{count} tasks") };
        let Self { name, shares, buckets, .. } = self;
        match *buckets {
            0 => format!("{name} are loaded by {}", tasks(*shares)),
            _ if sorts => {
                format!("{name} are read by {}, and sorted into files by {}", tasks(*shares), tasks(*buckets))
            }
            _ => format!("{name} can repeat, so they are shuffled from {} to {}", tasks(*shares), tasks(*buckets)),
        }
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(value).map_err(|cause| Error::failed(format!("cannot encode a task's message: {cause}")))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| Error::failed(format!("a task's message is not valid: {cause}")))
}
