//! A job that loads a snapshot and then follows a stream: an older value must never outlive a newer one.
//!
//! So a reload pauses the follower, which may be another process, and leaves it a time to rewind to. Only locks
//! that end with their process and a file that is written first are used, so either can be killed at any moment.
//!
//! ```text
//! STATE_DIR/snapshots/ID/
//!   rewind.json  the time, from before a reload's first write until the broker holds the rewound position
//!   follower     locked by the one process that follows
//!   reload       locked by a reload
//!   writer       locked by whichever of them may write
//! ```

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Schema, TimestampMicrosecondType};
use chrono::{DateTime, SecondsFormat, Utc};
use graphferry_connector::Stream;
use graphferry_job::{Endpoint, Job, Phase, Settings};
use graphferry_model::{Error, ErrorKind, Result, Type, cast};
use graphferry_sql::Expression;

use crate::compare::can_meet;
use crate::env::{Env, FOREVER};
use crate::state::Folder;
use crate::{Host, Report, Run, Status};

const REWIND: &str = "rewind.json";
const POLL: Duration = Duration::from_millis(100);

/// What the reloads and the follower of one job share.
pub struct Snapshot {
    path: PathBuf,
}

/// The follower writes nothing while this lives.
pub struct Pause {
    _locks: [File; 2],
}

impl Snapshot {
    /// That of a job with a `snapshot_time`. A job that needs one is refused without it.
    pub fn of(job: &Job, host: &Host) -> Result<Option<Self>> {
        let Some((last, earlier)) = job.phases.split_last() else { return Ok(None) };
        let env = Env { host, job, run: "snapshot", phase: earlier.len(), dir: std::env::temp_dir() };
        let stream_of = |source: &Endpoint| Ok(env.open(|it| it.source(source, &env.context("source")))?.stream());
        let has_start = |source: &&Endpoint| source.options.contains_key("start") || source.url.contains("start=");
        let is_endless = |stream: Option<Stream>| stream.is_some_and(|stream| stream.is_endless);
        if job.settings.snapshot_time.is_none() {
            let mut unguarded = last.sources().filter(|source| !has_start(source));
            if earlier.iter().any(|phase| can_meet(phase, last))
                && unguarded.any(|it| stream_of(it).is_ok_and(is_endless))
            {
                let error = Error::usage("loading the earlier phases would overwrite newer changes from this stream");
                let help = "add `snapshot_time:`, the time that their data is from; or give the stream its own `start`";
                return Err(error.help(help).in_job(env.job_path("source")));
            }
            return Ok(None);
        }
        let streams = last.sources().map(stream_of).collect::<Result<Vec<_>>>()?;
        let is_plain = streams.into_iter().all(is_endless) && !last.sources().any(|source| has_start(&source));
        if earlier.is_empty() || last.sources().next().is_none() || !is_plain {
            let error = Error::usage("`snapshot_time` needs a last phase that follows topics, after other phases");
            return Err(error.help("give those topics no `start` and no `stop`").in_job("snapshot_time"));
        }
        time_of(job)?;
        let place = |endpoint| host.connectors.identify(endpoint, &env.context("source"));
        let places = last.sources().chain([&last.target]).map(place).collect::<Result<Vec<_>>>()?;
        let id = format!("{:016x}", crate::hash::string(&places.join("\n")) as u64);
        Ok(Some(Self { path: host.state_dir.join("snapshots").join(id) }))
    }

    /// Waits until the follower has stopped. It will go on from the job's `snapshot_time`.
    pub fn pause(&self, job: &Job, host: &Host) -> Result<Pause> {
        let time = time_of(job)?;
        let reload = self.wait_for("reload", host, "waiting for another load of this job's snapshot")?;
        let writer = self.wait_for("writer", host, "pausing the process that follows the stream")?;
        // The snapshot cannot say what was deleted before its time, so a follower that is behind goes first.
        let (start, rewind) = self.rewind()?.map_or((time, false), |earlier| (earlier, true));
        if !rewind || start < time {
            let bounds = [("start", spell(start)), ("rewind", rewind.to_string()), ("stop", spell(time))];
            self.replay(job, host, &[&bounds[..], &[("dropped", "skip".to_owned())]].concat())?;
        }
        Folder(&self.path).write(REWIND, &time)?;
        Folder(&self.path).sync()?;
        Ok(Pause { _locks: [reload, writer] })
    }

    /// Ends a pause after which this process will not follow, or not for long. If no other does, it replays the stream
    /// up to now. A failure goes into the `report` of the reload.
    pub fn end_pause(&self, _pause: Pause, job: &Job, host: &Host, report: &mut Report) {
        let catch_up = || {
            if self.try_lock("follower")?.is_none() {
                return Ok(());
            }
            let bounds = [&from(time_of(job)?)[..], &[("stop", "latest".to_owned())]].concat();
            // An edge can be rejected for a vertex that comes just after the stop, so the next follower tries again.
            if self.replay(job, host, &bounds)? == 0 { self.forget_rewind() } else { Ok(()) }
        };
        if let Err(error) = catch_up() {
            report.status = Status::Failed;
            report.error.get_or_insert(Error { kind: ErrorKind::Failed, ..error });
        }
    }

    /// Writes a stretch of the stream, in a run that `resume` does not find. Gives the number of rejects.
    fn replay(&self, job: &Job, host: &Host, bounds: &[(&str, String)]) -> Result<u64> {
        let phases = job.phases.last().map(|last| Phase { before: Vec::new(), ..bounded(last, bounds) });
        let settings =
            Settings { snapshot_time: None, rejects: None, rate_during: Default::default(), ..job.settings.clone() };
        let host = &Host { state_dir: self.path.clone(), ..host.clone() };
        let report =
            Run::new(Job { phases: phases.into_iter().collect(), settings, ..job.clone() }, host).execute(host);
        if let Some(file) = &report.rejects_file {
            host.monitor.note(&format!(
                "{} changes from the stream were rejected; see {}",
                report.counts.rejected,
                file.display()
            ));
        }
        let failure = |error| Error { place: None, ..error }.context("catching up with the stream");
        report.error.map(failure).map_or(Ok(report.counts.rejected), Err)
    }

    /// Calls `follow` between reloads until it ends by itself or the user stops it, unless another process follows.
    /// It gets the stream's surroundings, and whether to forget its position.
    pub fn follow(&self, env: &Env, mut follow: impl FnMut(&Env, &Phase, bool) -> Result<()>) -> Result<()> {
        let Some(_follower) = self.try_lock("follower")? else {
            env.host.monitor.note("another process follows the stream, and rewinds it");
            return Ok(());
        };
        let mut job = env.job.clone();
        while env.check_stop().is_ok() {
            let turn = self.wait_for("reload", env.host, "paused while the snapshot is loaded");
            let _writer = match turn.and_then(|_turn| self.wait_for("writer", env.host, "waiting for a reload")) {
                Err(error) if error.kind == ErrorKind::Interrupted => break,
                writer => writer?,
            };
            let (rewind, phase) = (self.rewind()?, &env.job.phases[env.phase]);
            job.phases[env.phase] = rewind.map_or_else(|| phase.clone(), |time| bounded(phase, &from(time)));
            rewind.inspect(|time| env.host.monitor.note(&format!("reading the stream again from {}", spell(*time))));
            let is_wanted = || matches!(self.try_lock("reload"), Ok(None));
            let (outcome, was_stopped) = stop_when(env.host, is_wanted, |host| {
                follow(&Env { host, job: &job, dir: env.dir.clone(), ..*env }, &job.phases[env.phase], rewind.is_some())
            });
            match outcome {
                Err(error) if error.kind != ErrorKind::Interrupted => return Err(error),
                _ if !was_stopped => return Ok(()),
                // The broker was there before, so it is worth waiting for.
                _ => job.settings.retry_for = job.settings.retry_for.or(Some(FOREVER)),
            }
        }
        Ok(())
    }

    /// Forgets the time to rewind to, once the brokers hold positions that go on from it.
    pub fn acknowledged(&self, streams: &[Stream]) -> Result<()> {
        if !streams.iter().all(|stream| stream.is_acknowledged) {
            return Ok(());
        }
        if streams.iter().any(|stream| stream.is_shared) {
            let error = Error::failed("another process reads part of the stream, and cannot be paused or rewound");
            return Err(error.help("run every process of this job with the same `--state-dir`"));
        }
        self.forget_rewind()
    }

    fn forget_rewind(&self) -> Result<()> {
        let path = self.path.join(REWIND);
        if path.exists() { fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause)) } else { Ok(()) }
    }

    fn rewind(&self) -> Result<Option<DateTime<Utc>>> {
        let help = "delete it, and load the snapshot again";
        Folder(&self.path).read(REWIND).map_err(|error| error.help(help))
    }

    fn try_lock(&self, name: &str) -> Result<Option<File>> {
        let failure = |cause| Error::io("keep locks in", &self.path, cause).help("choose another `--state-dir`");
        let file = fs::create_dir_all(&self.path).and_then(|()| File::create(self.path.join(name))).map_err(failure)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(failure(cause)),
        }
    }

    fn wait_for(&self, name: &str, host: &Host, note: &str) -> Result<File> {
        let mut note = Some(note);
        while !host.stop.load(Ordering::Relaxed) {
            if let Some(lock) = self.try_lock(name)? {
                return Ok(lock);
            }
            note.take().inspect(|note| host.monitor.note(note));
            std::thread::sleep(POLL);
        }
        Err(Error::interrupted())
    }
}

/// Does `work` with a host that also stops once `condition` holds, and says whether it was stopped.
pub fn stop_when<T>(host: &Host, condition: impl Fn() -> bool + Send, work: impl FnOnce(&Host) -> T) -> (T, bool) {
    let stop = &Arc::new(AtomicBool::new(false));
    std::thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                stop.fetch_or(host.stop.load(Ordering::Relaxed) || condition(), Ordering::Relaxed);
            }
        });
        (work(&Host { stop: Arc::clone(stop), ..host.clone() }), stop.load(Ordering::Relaxed))
    })
}

/// Puts the value of `snapshot_time` in its place, so that a resume on another day means the same snapshot.
pub fn pin_time(job: &mut Job) {
    if job.settings.snapshot_time.is_some()
        && let Ok(time) = time_of(job)
    {
        job.settings.snapshot_time = Some(spell(time));
    }
}

/// The job's `snapshot_time`, which is a time or else SQL.
fn time_of(job: &Job) -> Result<DateTime<Utc>> {
    job.settings.as_of.inspect(|time| graphferry_sql::set_now(Some(*time)));
    let text = job.settings.snapshot_time.as_deref().unwrap_or_default().trim();
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let one_row = RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &one_row)?;
    // As SQL, 2024-03-01 would be a subtraction.
    let is_time = text.starts_with(|first: char| first.is_ascii_digit()) && !text.contains('\'');
    let sql = if is_time { format!("'{text}'") } else { format!("CAST(({text}) AS string)") };
    let value = Expression::new(&sql, &[]).map_err(|error| error.in_job("snapshot_time"))?.evaluate(&one_row).array;
    let times = cast::exact(&value, &Type::Text, &Type::Timestamp).array;
    let time = times.is_valid(0).then(|| times.as_primitive::<TimestampMicrosecondType>().value(0));
    let error = match time.and_then(DateTime::from_timestamp_micros) {
        Some(time) if time <= Utc::now() => return Ok(time),
        Some(time) => Error::usage(format!("the snapshot's time {} is in the future", spell(time)))
            .help("a time without a zone is in UTC"),
        None => Error::usage(format!("`{text}` is not a time"))
            .help("write one like 2024-03-01T00:00:00+08:00, or SQL such as current_date"),
    };
    Err(error.in_job("snapshot_time"))
}

fn spell(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Millis, true)
}

fn from(time: DateTime<Utc>) -> [(&'static str, String); 2] {
    [("start", spell(time)), ("rewind", "true".to_owned())]
}

/// The phase with more options for its topics.
fn bounded(phase: &Phase, options: &[(&str, String)]) -> Phase {
    let mut phase = phase.clone();
    let mappings = phase.vertices.iter_mut().chain(&mut phase.edges).chain(&mut phase.tables);
    for source in mappings.filter_map(|mapping| mapping.source.as_mut()).chain(&mut phase.source) {
        for (name, value) in options.iter().filter(|(name, _)| *name != "dropped" || !source.url.contains("dropped=")) {
            source.options.insert((*name).to_owned(), value.clone());
        }
    }
    phase
}
