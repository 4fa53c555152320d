//! A job's settings with their defaults filled in, and the surroundings of one phase.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use chrono::Utc;
use graphferry_connector::{Context, Sink};
use graphferry_job::{Job, Rate, Settings, pause};
use graphferry_model::{Error, ErrorKind, Result};

use crate::{Connectors, Host};

/// The name of a run that only looks.
pub const PREVIEW: &str = "preview";

/// As good as never, and still safe to add to an `Instant`.
pub const FOREVER: Duration = Duration::from_secs(10 * 365 * 86_400);

const DEFAULT_MEMORY: usize = 512 << 20;
/// What the program takes before it holds any rows: code, stacks and the allocator's slack.
const BASE_MEMORY: usize = 48 << 20;

/// What every part of a phase may use.
pub struct Env<'a> {
    /// The program around the engine.
    pub host: &'a Host<'a>,
    /// The job.
    pub job: &'a Job,
    /// The run's name.
    pub run: &'a str,
    /// The phase's index in the job.
    pub phase: usize,
    /// A folder for this phase, made by whoever first needs it.
    pub dir: PathBuf,
}

impl Env<'_> {
    /// The job's settings.
    pub fn settings(&self) -> &Settings {
        &self.job.settings
    }

    /// How many threads may be busy with CPU work.
    pub fn threads(&self) -> usize {
        // Asking reads several files.
        static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
        // Each thread holds some megabytes of rows, so the budget limits them on large machines.
        let cores = || (*CORES).min((self.memory() >> 26).max(2));
        self.settings().parallel.unwrap_or_else(cores).max(1)
    }

    /// The memory budget in bytes.
    pub fn memory(&self) -> usize {
        self.settings().memory.unwrap_or(DEFAULT_MEMORY)
    }

    /// What is left of the budget for windows or sorting, once `held` bytes are taken.
    pub fn spare_memory(&self, held: usize) -> usize {
        let queues_and_connectors = self.memory() / 6;
        let free = self.memory().saturating_sub(BASE_MEMORY + queues_and_connectors + held);
        // The allocator keeps freed buffers for a while, beside the new ones.
        (free / 4 * 3).max(self.memory() / 8)
    }

    /// The size of a window of rows. Two exist at once, and one of them also what it takes to sort it.
    pub fn window_memory(&self, held: usize) -> usize {
        self.spare_memory(held) * 2 / 5
    }

    /// The limits on writing that hold at this moment.
    pub fn rates(&self) -> impl Iterator<Item = Rate> {
        let Settings { rate, rate_during, .. } = self.settings();
        rate_during.iter().filter(|(hours, _)| hours.contain(Utc::now())).map(|(_, rate)| *rate).chain(*rate)
    }

    /// The time that stamps and lifetimes go by, in seconds since 1970.
    pub fn now(&self) -> i64 {
        self.settings().as_of.unwrap_or_else(|| Utc::now().timestamp())
    }

    /// How long to keep trying a store that fails.
    pub fn retry_for(&self) -> Duration {
        self.settings().retry_for.unwrap_or(Duration::from_secs(60))
    }

    /// The context of the connector called `name` in this phase.
    pub fn context(&self, name: &str) -> Context {
        Context {
            run: if self.phase == 0 { self.run.to_owned() } else { format!("{}-{}", self.run, self.phase) },
            base_dir: self.job.base_dir.clone(),
            work_dir: self.dir.join(name),
            threads: self.threads(),
            memory: self.memory(),
            stop: self.host.stop.clone(),
        }
    }

    /// Opens the phase's target.
    pub fn sink(&self) -> Result<Box<dyn Sink>> {
        let target = &self.job.phases[self.phase].target;
        let sink = self.open(|connectors| connectors.sink(target, &self.context("target")));
        sink.map_err(|error| error.in_job(self.job_path("target")))
    }

    /// Opens an endpoint, and waits for a server that is busy or restarts. An address at which none has ever answered is
    /// more likely wrong.
    pub fn open<T>(&self, open: impl Fn(&dyn Connectors) -> Result<T>) -> Result<T> {
        self.retry(|| {
            open(self.host.connectors).map_err(|error| if error.is_answered { error } else { error.lasting() })
        })
    }

    /// Whether this is a preview, which has passed over statements that a run would have run by now.
    pub fn skipped_statements(&self) -> bool {
        self.run == PREVIEW && self.job.phases[..=self.phase].iter().any(|phase| !phase.before.is_empty())
    }

    /// The full path in the job of a key of this phase.
    pub fn job_path(&self, key: &str) -> String {
        if self.job.phases.len() > 1 { format!("phases[{}].{key}", self.phase) } else { key.to_owned() }
    }

    /// Fails once the user has asked to stop.
    pub fn check_stop(&self) -> Result<()> {
        if self.host.stop.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }

    /// Sleeps, unless the user asks to stop.
    pub fn sleep_until(&self, end: Instant) -> Result<()> {
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|left| !left.is_zero()) {
            self.check_stop()?;
            std::thread::sleep(left.min(Duration::from_millis(50)));
        }
        Ok(())
    }

    /// Runs one of the job's statements.
    pub fn execute(&self, sink: &dyn Sink, statement: &str) -> Result<()> {
        match pause(statement)? {
            Some(time) => self.sleep_until(Instant::now() + time),
            None => self.retry(|| sink.execute(statement)),
        }
    }

    /// Calls until the error is not a transient one, or the patience is used up.
    pub fn retry<T>(&self, mut call: impl FnMut() -> Result<T>) -> Result<T> {
        let mut backoff = Backoff::default();
        loop {
            match call() {
                Err(error) if error.kind == ErrorKind::Transient => backoff.wait(self, self.retry_for(), error)?,
                outcome => return outcome,
            }
        }
    }
}

/// The growing pauses between the tries of one request.
#[derive(Default)]
pub struct Backoff {
    since: Option<Instant>,
    tries: u32,
}

impl Backoff {
    /// Pauses before the next try, or fails with `error` if the tries have gone on for `patience`.
    pub fn wait(&mut self, env: &Env, patience: Duration, error: Error) -> Result<()> {
        const TRIES_BEFORE_NOTE: u32 = 6;
        let since = *self.since.get_or_insert_with(Instant::now);
        if since.elapsed() >= patience {
            let error = Error { kind: ErrorKind::Failed, ..error };
            return Err(error.context(format_args!("gave up after {:.0?}", since.elapsed())));
        }
        self.tries = self.tries.saturating_add(1);
        env.host.monitor.retrying(&error);
        if self.tries == TRIES_BEFORE_NOTE {
            let limit = if patience < FOREVER { format!(" for up to {patience:.0?}") } else { String::new() };
            env.host.monitor.note(&format!("{error}; trying again{limit}"));
        }
        // The random part keeps lanes that failed together from returning together.
        let pause = Duration::from_millis(10 << self.tries.min(8)).mul_f64(0.5 + fastrand::f64() / 2.0);
        env.sleep_until((Instant::now() + pause).min(since + patience))
    }
}
