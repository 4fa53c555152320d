//! Writes streams to a live target, a small lot at a time.
//!
//! The `inbox` gathers what arrives while the lot before it is written. The `follower` puts a lot in order:
//! vertices, then edges, of which some may be `waiting` for their ends. The `target` writes them as any window.

mod follower;
mod inbox;
mod lag;
mod target;
mod turns;
mod waiting;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use graphferry_connector::{Delivery, Sink};
use graphferry_job::{Dangling, Job, Phase};
use graphferry_model::{EdgeKey, Error, ErrorKind, Mode, Result, Role};

use self::follower::{End, Follower};
use self::inbox::{Inbox, Lot};
use crate::env::{Backoff, Env, FOREVER};
use crate::flow::{Flows, Target, bind};
use crate::input::Inputs;
use crate::plan::Plan;
use crate::state::{Ledger, Stage};

const ONLY_REPEATABLE: &str = "after a crash a stream gives some rows again, so use `upsert`, `skip`, `update` or \
                               `delete`, and no `update:` rule that adds up";

/// Whether a phase is read as streams. One that ends can also be read as any table, and is where it must be.
pub fn is_followed(env: &Env, inputs: &Inputs, sink: &dyn Sink) -> Result<bool> {
    let (phase, settings) = (&env.job.phases[env.phase], env.settings());
    let has_mode = |mode| settings.mode == Some(mode) || phase.mappings().any(|(.., own)| own.mode == Some(mode));
    let obstacles = [
        (inputs.all.iter().any(|input| input.source.stream().is_none()), "share a phase with other sources"),
        (phase.mappings().any(|(.., mapping)| mapping.query.is_some()), "be queried"),
        (
            !matches!(sink.traits().delivery, Delivery::Direct | Delivery::Streamed),
            "go to a target that is published at the end",
        ),
        (has_mode(Mode::Replace), "replace a label"),
        (settings.dangling == Some(Dangling::Fail), "be checked beforehand for `--dangling fail`"),
        (
            inputs.is_endless() && (!phase.after.is_empty() || env.phase + 1 < env.job.phases.len()),
            "be followed by anything",
        ),
    ];
    match obstacles.into_iter().find(|(holds, _)| *holds) {
        Some((_, what)) if inputs.is_endless() => {
            let error = Error::usage(format!("a stream that never ends cannot {what}"));
            Err(error.help("to read only what is there now, add ?stop=latest").in_job(env.job_path("source")))
        }
        obstacle => Ok(obstacle.is_none()),
    }
}

/// Nothing can tell beforehand whether a pair of ends will come again.
fn let_last_rows_win(flows: &mut Flows) {
    for flow in flows.all.iter_mut().filter(|flow| flow.role == Role::Edges) {
        flow.key.get_or_insert(EdgeKey::LastWins);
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
}

impl<'a, 'l> Books<'a, 'l> {
    /// The books of a run.
    pub fn new(ledger: &'a mut Ledger<'l>, wrote: &'a mut bool) -> Self {
        Self { ledger, wrote, noted: HashSet::new() }
    }

    /// Takes up a plan, before the target is prepared for it.
    fn start(&mut self, env: &Env, plan: &Plan, notes: Vec<String>) -> Result<()> {
        notes.iter().filter(|note| self.noted.insert((*note).clone())).for_each(|note| env.host.monitor.note(note));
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
    let stored = env.retry(|| sink.describe())?;
    let mut backoff = Backoff::default();
    let mut go_on = || loop {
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
    books.ledger.advance(Stage::After(0));
    Ok(())
}
