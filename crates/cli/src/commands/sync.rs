//! `sync`, once or again and again.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use graphferry_engine::{Run, SyncOptions, Syncer, stop_when};
use graphferry_job::Job;
use graphferry_model::Result;

use super::Session;
use crate::Exit;
use crate::args::{Flags, SyncFlags, Variables};
use crate::report_file::Reports;
use crate::{page, terminal};

/// Between rounds, a stream is followed for as long as the last one took, and at least long enough to join its group.
const SHORTEST_FOLLOW: Duration = Duration::from_secs(10);

impl Session<'_> {
    pub(super) fn sync(
        &mut self,
        arguments: &[String],
        how: &SyncFlags,
        variables: &Variables,
        flags: &Flags,
    ) -> Result<Exit> {
        let reports = Reports::of(flags)?;
        let every = how.every.map(|interval| interval.0);
        let opened = self.job_of(arguments, variables, flags.mode).and_then(|mut job| {
            self.refuse_dry_run()?;
            flags.apply(&mut job.settings)?;
            let options = SyncOptions { max_deletes: how.max_deletes, every, reset: how.reset };
            Ok((Syncer::open(&job, &self.host, options)?, job))
        });
        let (mut syncer, job) = opened.map_err(|error| self.report_failure(error, &reports))?;
        let mut is_first = true;
        loop {
            let began = Instant::now();
            let exit = self.sync_once(&mut syncer, &job, &reports);
            let follows = job.settings.snapshot_time.is_some();
            // A job that is wrong from the start stays so. Any later fault can pass by the next round.
            let Some(every) = every.filter(|_| !(is_first && matches!(exit, Exit::Usage))) else {
                drop(syncer);
                return Ok(if follows && !matches!(exit, Exit::Usage) { self.follow(&job, None, exit) } else { exit });
            };
            let took = began.elapsed();
            let end = began.checked_add(every.max(took + took.max(SHORTEST_FOLLOW)));
            let exit = if follows { self.follow(&job, end, exit) } else { exit };
            if !self.wait_for_round(began, every) {
                return Ok(exit);
            }
            is_first = false;
        }
    }

    /// Does one round, and tells how it went.
    fn sync_once(&self, syncer: &mut Syncer, job: &Job, reports: &Reports) -> Exit {
        let outcome = syncer.round(job, &self.host).map_err(|error| self.report_failure(error, reports));
        self.terminal.between_runs(|| {
            let shown = outcome.and_then(|mut report| {
                report.run.error = report.run.error.map(|error| self.locate(error));
                let saved =
                    reports.write(&report, || page::sync(&report.run, &report.changes, &self.terminal.timeline()));
                if !self.terminal.quiet && report.run.error.is_none() {
                    terminal::changes(&report);
                }
                let exit = self.conclude(&report.run, false, false);
                saved.map(|()| exit)
            });
            shown.unwrap_or_else(|error| {
                terminal::error(&error, self.file.as_ref());
                Exit::after(&error)
            })
        })
    }

    /// Follows the job's stream until the `end` or for ever, unless another process does. A round that has failed is
    /// followed too, since it can have written older values.
    fn follow(&self, job: &Job, end: Option<Instant>, round: Exit) -> Exit {
        if self.host.stop.load(Ordering::Relaxed) {
            return round;
        }
        let is_due = || end.is_some_and(|end| Instant::now() >= end);
        let (mut report, _) = stop_when(&self.host, is_due, |host| Run::follow(job.clone(), host).execute(host));
        report.error = report.error.map(|error| self.locate(error));
        match self
            .terminal
            .between_runs(|| self.conclude(&report, report.counts.read > 0 && !self.terminal.quiet, true))
        {
            Exit::Success => round,
            Exit::Usage => Exit::Failed,
            exit => exit,
        }
    }

    /// Waits until the round after the one that `began` is due, and says so, unless the user asks to stop.
    fn wait_for_round(&self, began: Instant, every: Duration) -> bool {
        while !self.host.stop.load(Ordering::Relaxed) {
            match every.checked_sub(began.elapsed()) {
                Some(left) => std::thread::sleep(left.min(Duration::from_millis(50))),
                None => return true,
            }
        }
        false
    }
}
