//! Writes streams to a live target, a small lot at a time.
//!
//! The `inbox` gathers what arrives while the lot before it is written. The `follower` puts a lot in order:
//! vertices, then edges, of which some may be `waiting` for their ends. The `target` writes them as any window.

mod expiry;
mod follower;
mod inbox;
mod lag;
mod target;
mod turns;
mod waiting;

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, Instant};

use graphferry_connector::{Delivery, Sink};
use graphferry_job::{Dangling, Job, Phase};
use graphferry_model::{EdgeKey, Error, ErrorKind, Mode, Result, Role, column};

use self::follower::{End, Follower};
use self::inbox::{Inbox, Lot};
use crate::env::{Backoff, Env, FOREVER};
use crate::flow::{Flows, Target, bind};
use crate::input::{Input, Inputs, fixed_label};
use crate::plan::Plan;
use crate::snapshot::Snapshot;
use crate::state::{Ledger, Stage};

const ONLY_REPEATABLE: &str = "after a crash a stream gives some rows again, so use `upsert`, `skip`, `update` or \
                               `delete`, and no `update:` rule that adds up";

/// Opens the sources of a phase, and says whether they are followed.
pub fn open(env: &Env, phase: &Phase, sink: &dyn Sink) -> Result<(Inputs, bool)> {
    let may_follow = obstacle(env, sink).is_none();
    let inputs =
        if may_follow { Inputs::open_to_follow(env, phase, reader(env, sink)?) } else { Inputs::open(env, phase) }?;
    if is_followed(env, &inputs, sink)? {
        return Ok((inputs, true));
    }
    let is_misled = may_follow && inputs.all.iter().any(|input| input.source.stream().is_some());
    Ok((if is_misled { Inputs::open(env, phase)? } else { inputs }, false))
}

/// Names the target and its labels, unless it keeps nothing. A stream's position is stored under this name.
fn reader(env: &Env, sink: &dyn Sink) -> Result<Option<String>> {
    let phase = &env.job.phases[env.phase];
    let target = env.host.connectors.identify(&phase.target, &env.context("target"))?;
    if sink.traits().delivery != Delivery::Direct || target.starts_with("console:") {
        return Ok(None);
    }
    let named = phase.mappings().filter_map(|(.., mapping)| fixed_label(mapping).or(mapping.table.as_ref()));
    let labels: BTreeSet<&String> = named.collect();
    Ok(Some(serde_json::json!([target, labels, env.settings().labels]).to_string()))
}

/// What a job does that no stream can, whatever its sources are.
fn obstacle(env: &Env, sink: &dyn Sink) -> Option<&'static str> {
    let (phase, settings) = (&env.job.phases[env.phase], env.settings());
    let has_mode = |mode| settings.mode == Some(mode) || phase.mappings().any(|(.., own)| own.mode == Some(mode));
    let obstacles = [
        (phase.mappings().any(|(.., mapping)| mapping.query.is_some()), "be queried"),
        (
            !matches!(sink.traits().delivery, Delivery::Direct | Delivery::Streamed),
            "go to a target that is published at the end",
        ),
        (has_mode(Mode::Replace), "replace a label"),
        (settings.dangling == Some(Dangling::Fail), "be checked beforehand for `--dangling fail`"),
    ];
    obstacles.into_iter().find_map(|(holds, what)| holds.then_some(what))
}

/// Whether a phase is read as streams. One that ends can also be read as any table, and is where it must be.
pub fn is_followed(env: &Env, inputs: &Inputs, sink: &dyn Sink) -> Result<bool> {
    let is_mixed = inputs.all.is_empty() || inputs.all.iter().any(|input| input.source.stream().is_none());
    let is_last = env.job.phases[env.phase].after.is_empty() && env.phase + 1 == env.job.phases.len();
    let obstacle = is_mixed.then_some("share a phase with other sources").or(obstacle(env, sink));
    match obstacle.or((inputs.is_endless() && !is_last).then_some("be followed by anything")) {
        Some(what) if inputs.is_endless() => {
            let error = Error::usage(format!("a stream that never ends cannot {what}"));
            Err(error.help(env.host.connectors.how_to_end()).in_job(env.job_path("source")))
        }
        obstacle => Ok(obstacle.is_none() && !copies_graph(env, inputs, sink)),
    }
}

/// Whether it is a plain copy of whole streams that hold no changes. Only a survey keeps their parallel edges.
fn copies_graph(env: &Env, inputs: &Inputs, sink: &dyn Sink) -> bool {
    let is_export = |input: &Input| {
        input.source.stream().is_some_and(|stream| stream.is_whole)
            && input.catalog.tables.iter().all(|table| table.column(column::OP).is_none())
    };
    sink.traits().graph && env.job.phases[env.phase].mappings().next().is_none() && inputs.all.iter().all(is_export)
}

/// Nothing can tell beforehand whether a pair of ends will come again.
fn let_last_rows_win(flows: &mut Flows) {
    for flow in flows.all.iter_mut().filter(|flow| flow.role == Role::Edges && flow.key.is_none()) {
        // The table is stored, so a replay of its rejects goes by the same rule.
        (flow.key, flow.table.key) = (Some(EdgeKey::LastWins), Some(EdgeKey::LastWins));
    }
}

/// Lets the first rows of the streams stand for all, for a plan that writes nothing.
pub fn take_sample(env: &Env, inputs: &Inputs, flows: &mut Flows) -> Result<()> {
    const PATIENCE: Duration = Duration::from_secs(5);
    let_last_rows_win(flows);
    let started = Instant::now();
    Inbox::open(inputs, flows, &Default::default(), env.memory() / 8, |inbox| {
        loop {
            env.check_stop()?;
            let Lot { pieces, ended, .. } = inbox.take()?;
            let is_enough = !pieces.is_empty() || !ended.is_empty() || started.elapsed() > PATIENCE;
            inputs.add_to_sample(pieces);
            if is_enough {
                return ended.into_iter().try_for_each(|(_, outcome)| outcome);
            }
        }
    })
}

/// What a stream records.
pub struct Books<'a, 'l> {
    ledger: &'a mut Ledger<'l>,
    /// The target may have been changed.
    wrote: &'a mut bool,
    noted: HashSet<String>,
    /// The snapshot that it comes after.
    pub snapshot: Option<&'a Snapshot>,
}

impl<'a, 'l> Books<'a, 'l> {
    /// The books of a run.
    pub fn new(ledger: &'a mut Ledger<'l>, wrote: &'a mut bool) -> Self {
        Self { ledger, wrote, noted: HashSet::new(), snapshot: None }
    }

    /// Tells the user what has not been told yet.
    fn note(&mut self, env: &Env, notes: impl IntoIterator<Item = String>) {
        notes.into_iter().filter(|note| self.noted.insert(note.clone())).for_each(|note| env.host.monitor.note(&note));
    }

    /// Takes up a plan, before the target is prepared for it.
    fn start(&mut self, env: &Env, plan: &Plan, notes: Vec<String>) -> Result<()> {
        self.note(env, notes);
        if self.ledger.resumable {
            self.ledger.save_stream_plan(plan)?;
        }
        self.ledger.checkpoint.staged = vec![0; plan.loads.len()];
        self.ledger.expect(plan, None, false);
        self.ledger.advance(Stage::Load(0));
        *self.wrote = true;
        self.ledger.save()
    }
}

/// Writes the streams of a phase until they end, or until the user stops one that has no end.
pub fn follow(env: &Env, phase: &Phase, mut inputs: Inputs, sink: &dyn Sink, mut books: Books) -> Result<()> {
    let is_endless = inputs.is_endless();
    // Nobody may be watching, and a stream can always catch up.
    let mut job = Job::clone(env.job);
    job.settings.retry_for = job.settings.retry_for.or(is_endless.then_some(FOREVER));
    job.settings.rate_during.clear();
    let env = &Env { job: &job, dir: env.dir.clone(), ..*env };
    books.ledger.keep_rejects(env.retry_for())?;
    let mut backoff = Backoff::default();
    let mut go_on = || loop {
        books.note(env, inputs.all.iter().flat_map(|input| input.catalog.notes.clone()));
        // This process or another may have added to the schema since the last time.
        let stored = env.retry(|| sink.describe())?;
        let mut flows = bind(&inputs, env.settings(), Target::of(sink, &stored))?;
        let_last_rows_win(&mut flows);
        let before = books.ledger.checkpoint.streams.clone();
        match lag::while_watching_lag(env, &inputs, || Follower::run(env, &inputs, &flows, &mut books)) {
            Ok(End::Finished) => return Ok(()),
            Ok(End::Again) => {}
            Err(error) if error.kind == ErrorKind::Transient => {
                if books.ledger.checkpoint.streams != before {
                    backoff = Backoff::default();
                }
                backoff.wait(env, env.retry_for(), error)?;
            }
            Err(error) => return Err(error),
        }
        inputs.discover_again(env, phase)?;
    };
    match go_on() {
        Err(error) if is_endless && error.kind == ErrorKind::Interrupted => {}
        outcome => outcome?,
    }
    books.ledger.close_stream_budget(env.phase + 1 == env.job.phases.len())?;
    books.ledger.advance(Stage::After(0));
    Ok(())
}
