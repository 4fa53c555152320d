//! Keeps a target current by writing only what has changed at the source since the last sync.
//!
//! The `state` has one of its `entries` for each element that was written. A `round` reads the source, passes
//! over the `unchanged` rows, finds the `changes` and those that are due for `upkeep`, and notes in the state that it is
//! about to write them. Only once the target has acknowledged them does the state say what they are. A round that is cut
//! short thus leaves them in doubt, and the next one writes or deletes each as the source has it then.

mod changes;
mod entries;
mod labels;
mod round;
mod state;
mod unchanged;
mod upkeep;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use graphferry_job::{Job, RejectBudget};
use graphferry_model::{Result, Role};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use self::round::Round;
use self::state::State;
use crate::compare::{self, Purpose, Scope, Writes, by_target};
use crate::env::Env;
use crate::rows::Reject;
use crate::snapshot::Snapshot;
use crate::{Host, Report, Status};

/// How to sync.
#[derive(Debug, Clone, Default)]
pub struct SyncOptions {
    /// The most elements of a label that a round may delete. Default: a fifth.
    pub max_deletes: Option<RejectBudget>,
    /// The time between rounds, if it is known.
    pub every: Option<Duration>,
    /// Forget what earlier syncs wrote.
    pub reset: bool,
}

/// What a round found of one label, in elements.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct Changes {
    /// Its name.
    pub name: String,
    /// What its rows are.
    pub kind: Role,
    /// Those that earlier syncs wrote.
    pub before: u64,
    /// Those that are new.
    pub inserted: u64,
    /// Those that have changed, or that the target may have lost.
    pub updated: u64,
    /// Those that have left the source.
    pub deleted: u64,
    /// Those that are unchanged, but would expire.
    pub renewed: u64,
    /// Those that need no writing.
    pub unchanged: u64,
    /// Those that seem to have left the source, but may be among its rejected rows.
    pub postponed: u64,
}

impl Changes {
    /// Adds the counts of another.
    pub fn add(&mut self, other: &Self) {
        self.before += other.before;
        self.inserted += other.inserted;
        self.updated += other.updated;
        self.deleted += other.deleted;
        self.renewed += other.renewed;
        self.unchanged += other.unchanged;
        self.postponed += other.postponed;
    }

    fn is_empty(&self) -> bool {
        self.before + self.inserted == 0
    }
}

/// The account of a round.
#[derive(Debug, Clone, Serialize)]
pub struct SyncReport {
    /// That of its writes and deletes. Rows that needed no writing count as filtered.
    #[serde(flatten)]
    pub run: Report,
    /// What it found, by label.
    pub changes: Vec<Changes>,
}

/// The sync of one job. No other can start while it lives.
pub struct Syncer {
    /// The phases of each target, and its state.
    targets: Vec<(Vec<usize>, State)>,
    options: SyncOptions,
}

impl Syncer {
    /// Locks and checks the state of each target of a job. It leaves out a phase that follows an endless stream.
    pub fn open(job: &Job, host: &Host, options: SyncOptions) -> Result<Self> {
        let mut targets = Vec::new();
        for (index, phases) in by_target(job, host, &host.state_dir.join("sync"))?.into_iter().enumerate() {
            let env = Env { host, job, run: "sync", phase: phases[0], dir: host.state_dir.join("sync") };
            let place = host.connectors.identify(&job.phases[env.phase].target, &env.context("target"))?;
            let state = State::open(folder(job, host, index, &place), place, options.reset)?;
            targets.push((phases, state));
        }
        Ok(Self { targets, options })
    }

    /// Does one round of the job that it was opened for. An error says that no row was written; a failure after that is
    /// in the report.
    pub fn round(&mut self, job: &Job, host: &Host) -> Result<SyncReport> {
        let started = Instant::now();
        graphferry_sql::set_now(job.settings.as_of);
        let clear =
            |this: &Self| this.targets.iter().for_each(|(_, state)| drop(std::fs::remove_dir_all(state.work_dir())));
        clear(self);
        let outcome = self.find_and_write(job, host);
        clear(self);
        outcome.map(|report| SyncReport {
            run: Report { seconds: started.elapsed().as_secs_f64(), ..report.run },
            ..report
        })
    }

    fn find_and_write(&mut self, job: &Job, host: &Host) -> Result<SyncReport> {
        let open = |(phases, state): &(Vec<usize>, State)| {
            let keys = state.manifest.labels.iter().filter_map(|label| Some((label.name.clone(), label.key.clone()?)));
            let purpose = Purpose::Sync { is_first: state.manifest.last_round.is_none(), keys: keys.collect() };
            Scope::open(job, host, phases, &state.work_dir(), purpose)
        };
        let snapshot = Snapshot::of(job, host)?;
        let scopes = self.targets.iter().map(open).collect::<Result<Vec<_>>>()?;
        let now = scopes[0].env.now();
        let found =
            scopes.iter().zip(&self.targets).map(|(scope, (_, state))| Round::find(scope, state, &self.options, now));
        let (rounds, writes): (Vec<_>, Vec<_>) = found.collect::<Result<_>>()?;
        let snapshot = snapshot.filter(|_| writes.iter().any(Writes::has_any));
        let pause = snapshot.as_ref().map(|snapshot| snapshot.pause(job, host)).transpose()?;
        for (round, (_, state)) in rounds.iter().zip(&mut self.targets) {
            state.save(round.announced.clone())?;
        }

        let watcher = |phase: usize, reject: &Reject, may_be_written| match (&rounds[phase / 2], phase % 2) {
            (round, 0) => {
                round.keep(reject);
                Ok(())
            }
            (round, _) => round.refuse(reject, may_be_written),
        };
        let left_out = rounds.iter().flat_map(|round| round.left_out.clone()).collect();
        let mut run = compare::write(job, host, &self.targets[0].1.dir, writes, left_out, &watcher);
        let changes = rounds.iter().flat_map(|round| round.changes.clone()).collect();
        if run.error.is_none()
            && let Err(error) =
                rounds.into_iter().zip(&mut self.targets).try_for_each(|(round, (_, state))| round.settle(state, now))
        {
            (run.status, run.error) = (Status::Failed, Some(error));
        }
        // The next round would cut the follower short, and could rewind it again before it has caught up.
        if let Some((snapshot, pause)) = snapshot.zip(pause).filter(|_| self.options.every.is_some()) {
            snapshot.end_pause(pause, job, host, &mut run);
        }
        Ok(SyncReport { run, changes })
    }
}

/// The folder of a target's state. It is named after the job's file, so that a job which is pointed elsewhere is
/// noticed, or else after the target. The source has no say: each night's export can be in a new place.
fn folder(job: &Job, host: &Host, index: usize, place: &str) -> PathBuf {
    let name = match job.file.as_ref().and_then(|file| file.file_name()) {
        Some(file) if index == 0 => file.to_string_lossy().into_owned(),
        Some(file) => format!("{}-{}", file.to_string_lossy(), index + 1),
        None => format!("{:016x}", xxh3_64(place.as_bytes())),
    };
    host.state_dir.join("sync").join(name)
}
