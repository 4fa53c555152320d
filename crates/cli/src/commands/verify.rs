//! `verify`, and `copy --verify`.

use graphferry_engine::{Report, Run, Verdict, VerifyOptions};
use graphferry_job::Job;
use graphferry_model::{Error, ErrorKind, Mode, Result};
use serde_json::{Value, json};

use super::Session;
use crate::Exit;
use crate::args::{Flags, Variables, VerifyFlags};
use crate::report_file::Reports;
use crate::{page, terminal};

impl Session<'_> {
    pub(super) fn verify(
        &mut self,
        arguments: &[String],
        how: &VerifyFlags,
        variables: &Variables,
        flags: &Flags,
    ) -> Result<Exit> {
        let reports = Reports::of(flags)?;
        // Two files of one kind are what one compares, and neither gets overwritten.
        let job = self.job_of(arguments, variables, Some(Mode::Replace));
        let verdict = job.and_then(|mut job| {
            if how.repair {
                self.refuse_dry_run()?;
            }
            flags.apply(&mut job.settings)?;
            let options = VerifyOptions {
                all_labels: job.file.is_none() && job.settings.labels.is_empty(),
                differences: how.differences.clone(),
                repairs: how.repair,
                deletes_extras: how.delete_extras,
            };
            self.compare(&job, &options)
        });
        let verdict = verdict.map_err(|error| self.report_failure(error, &reports))?;
        let saved = reports.write(&with_status(&verdict), || page::verification(&verdict, &self.terminal.timeline()));
        let exit = self.conclude_verdict(&verdict, flags)?;
        saved.map(|()| exit)
    }

    pub(super) fn copy_and_verify(&mut self, endpoints: &[String], flags: &Flags) -> Result<Exit> {
        let reports = Reports::of(flags)?;
        let job = self.copy_job(endpoints, flags.mode).and_then(|mut job| {
            if endpoints.iter().any(|endpoint| endpoint == "-" || endpoint.starts_with("-?")) {
                return Err(Error::usage("--verify reads both ends again, which a pipe does not allow"));
            }
            flags.apply(&mut job.settings).map(|()| job)
        });
        let job = job.map_err(|error| self.report_failure(error, &reports))?;
        let mut report = Run::new(job.clone(), &self.host).execute(&self.host);
        report.error = report.error.map(|error| self.locate(error));
        let copied = self.terminal.between_runs(|| self.conclude(&report, !self.terminal.quiet, true));
        let mut account = json!(report);
        let verdict = report.error.is_none().then(|| self.compare(&job, &VerifyOptions::default())).transpose();
        // Rows have been written, so nothing is a fault of usage any more.
        let verdict = verdict.map_err(|error| Error { kind: ErrorKind::Failed, ..self.locate(error) });
        match &verdict {
            Ok(Some(verdict)) => {
                account["verify"] = with_status(verdict);
                if !verdict.equal {
                    account["status"] = account["verify"]["status"].clone();
                }
            }
            Ok(None) => {}
            Err(error) => (account["status"], account["error"]) = (json!("failed"), json!(error.to_string())),
        }
        let compared = verdict.as_ref().map(Option::as_ref);
        let saved = reports.write(&account, || page::run(&report, &self.terminal.timeline(), compared));
        let exit = match verdict?.map(|verdict| self.conclude_verdict(&verdict, flags)).transpose()? {
            Some(Exit::Success) | None => copied,
            Some(exit) => exit,
        };
        saved.map(|()| exit)
    }

    /// Verifies a job, and repairs its targets if the options say so.
    fn compare(&self, job: &Job, options: &VerifyOptions) -> Result<Verdict> {
        let mut verdict = graphferry_engine::verify(job, &self.host, options)?;
        if let Some(repair) = &mut verdict.repair {
            repair.error = repair.error.take().map(|error| self.locate(error));
        }
        Ok(verdict)
    }

    fn conclude_verdict(&self, verdict: &Verdict, flags: &Flags) -> Result<Exit> {
        self.terminal.end_progress();
        if !(verdict.equal && self.terminal.quiet) {
            terminal::verdict(verdict);
        }
        if flags.report.as_deref() != Some("-".as_ref()) {
            // A reader that has seen enough must not turn a difference into success.
            terminal::print(&terminal::differences(verdict))
                .or_else(|error| if error.kind == ErrorKind::ClosedPipe { Ok(()) } else { Err(error) })?;
        }
        let repair = verdict.repair.as_ref();
        let exit = repair.map(|repair: &Report| self.conclude(repair, !self.terminal.quiet, false));
        Ok(match exit.filter(|_| repair.is_some_and(|repair| repair.error.is_some())) {
            Some(failure) => failure,
            None if verdict.equal || verdict.repaired => Exit::Success,
            None => Exit::Rejects,
        })
    }
}

fn with_status(verdict: &Verdict) -> Value {
    let status = match &verdict.repair {
        Some(repair) if repair.error.is_some() => "failed",
        _ if verdict.equal || verdict.repaired => "succeeded",
        _ => "differences",
    };
    let mut all = json!({ "status": status });
    all.as_object_mut().into_iter().zip(json!(verdict).as_object_mut()).for_each(|(all, own)| all.append(own));
    all
}
