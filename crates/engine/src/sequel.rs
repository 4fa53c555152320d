//! Runs that take up what the earlier runs of a job file have left: input, or rejects.

use std::path::PathBuf;

use graphferry_job::{Job, Phase, Settings};
use graphferry_model::{Error, Result};

use crate::state::RunDir;
use crate::{Host, Run, replay};

/// The runs of one job file into one target.
#[derive(PartialEq, Eq, Hash)]
pub struct Series {
    file: PathBuf,
    target: String,
}

impl Series {
    /// `None` for a job that cannot be run from its file again.
    pub fn of(job: &Job) -> Option<Self> {
        let file = job.file.clone().filter(|file| file.is_file())?;
        Some(Self { file, target: job.phases.first()?.target.redacted().url })
    }
}

/// What a run was to load.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Share {
    All,
    /// The files that earlier runs have not loaded.
    Rest,
    Rejects,
}

impl Share {
    pub fn of(job: &Job) -> Self {
        match (replay::is_replay(job), job.settings.loaded.is_empty()) {
            (true, _) => Self::Rejects,
            (false, true) => Self::All,
            (false, false) => Self::Rest,
        }
    }
}

/// The earlier runs of a job's series, the latest first. One that cannot be read could be among them.
fn earlier(job: &Job, host: &Host) -> impl Iterator<Item = Result<(RunDir, Job)>> + use<> {
    let series = Series::of(job);
    RunDir::list(&host.state_dir).into_iter().filter_map(move |dir| match dir.job() {
        Ok(stored) => (series.is_some() && Series::of(&stored) == series).then_some(Ok((dir, stored))),
        Err(error) => Some(Err(error)),
    })
}

/// Whether a file gives the same rows in both jobs.
fn maps_alike(a: &Job, b: &Job) -> bool {
    let mappings = |job: &Job| {
        let bare = |phase| Phase { target: Default::default(), before: Vec::new(), ..phase };
        job.redacted().phases.into_iter().map(bare).collect::<Vec<_>>()
    };
    mappings(a) == mappings(b) && (a.settings.mode, &a.settings.labels) == (b.settings.mode, &b.settings.labels)
}

/// A stored job, with the logins of the one that is asked for now.
fn with_logins(mut stored: Job, mut job: Job) -> Job {
    for phase in &mut stored.phases {
        if let Some(now) = job.phases.iter().find(|now| now.target.redacted().url == phase.target.redacted().url) {
            phase.target = now.target.clone();
        }
    }
    stored.restore_secrets(&job.endpoints_mut().map(std::mem::take).collect::<Vec<_>>());
    stored
}

impl Run {
    /// The latest run of the job's file if that is unfinished, or else a new one without the files that are loaded
    /// already. `None` if the file has had no run.
    pub fn of_rest(job: &Job, host: &Host) -> Result<Option<Self>> {
        let latest = earlier(job, host).find(|run| !matches!(run, Ok((_, stored)) if replay::is_replay(stored)));
        let Some((dir, mut stored)) = latest.transpose()? else { return Ok(None) };
        let plans = dir.plans(stored.phases.len())?;
        let has_written = !plans.is_empty() || !stored.settings.loaded.is_empty();
        let is_under_way = !plans.is_empty() && !dir.is_finished();
        if has_written && !maps_alike(&stored, job) || is_under_way && stored.settings.dangling != job.settings.dangling
        {
            return Err(Error::usage(format!(
                "the job has changed since run {}, so it cannot go on from that",
                dir.name
            ))
            .help("undo the change, or run the job from its start"));
        }
        if is_under_way {
            host.monitor.note(&format!("going on with run {}", dir.name));
            stored.settings.max_rejects = job.settings.max_rejects;
            return Ok(Some(Self::resumed(with_logins(stored, job.clone()), dir)));
        }
        let mut loaded = stored.settings.loaded;
        loaded.extend(plans.into_iter().flat_map(|plan| plan.inputs).flat_map(|input| input.versions));
        host.monitor.note(&format!("leaving out the files that are as they were loaded, up to run {}", dir.name));
        Ok(Some(Self::new(Job { settings: Settings { loaded, ..job.settings.clone() }, ..job.clone() }, host)))
    }

    /// A replay of what the job's file has rejected in and since its latest replay or whole run.
    pub fn of_rejects(mut job: Job, host: &Host) -> Result<Self> {
        let (mut has_run, mut replays) = (false, Vec::new());
        for run in earlier(&job, host) {
            let (dir, stored) = run?;
            let share = Share::of(&stored);
            match (dir.is_finished(), share) {
                (true, _) => has_run = true,
                (false, Share::Rest | Share::Rejects) if dir.plans(stored.phases.len())?.is_empty() => continue,
                (false, Share::Rejects) => return Ok(Self::resumed(with_logins(stored, job), dir)),
                (false, _) => {
                    return Err(Error::usage(format!("run {} has not finished", dir.name))
                        .help("go on with that run first, and then load its rejects"));
                }
            }
            if dir.checkpoint()?.account.rejects_bytes > 0 {
                replays.push(replay::job(&dir.rejects_file(&stored), host)?);
            }
            if share != Share::Rest {
                break;
            }
        }
        if !has_run {
            return Err(Error::usage(format!(
                "{} has no run of this job, and so no rejects",
                host.state_dir.display()
            ))
            .help("go to the folder where it ran, or name its `--state-dir`"));
        }
        let Some(mut replay) = replays.pop() else {
            host.monitor.note("the job has no rejects that are still to be loaded");
            let phases = vec![Phase { target: job.phases.swap_remove(0).target, ..Phase::default() }];
            // With no file, it is not of the series.
            return Ok(Self::new(Job { file: None, phases, ..job }, host));
        };
        replay.phases.extend(replays.into_iter().rev().flat_map(|later| later.phases));
        // The fix can be a change of the schema.
        replay.phases[0].before = std::mem::take(&mut job.phases[0].before);
        Ok(Self::new(with_logins(replay, job), host))
    }
}
