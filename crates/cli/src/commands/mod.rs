//! Each command, as a job for the engine.

mod endpoints;
mod init;
mod inspect;
mod job_file;
mod sync;
mod verify;

use std::io::IsTerminal;
use std::path::PathBuf;

use graphferry_engine::{Cluster, Host, Report, Run, Status};
use graphferry_job::{Endpoint, Job, JobFile, Mapping, Phase, hide_secrets};
use graphferry_model::{Error, ErrorKind, Mode, Place, Result};
use serde_json::json;

use self::job_file::{Foreign, Print};
use crate::args::{Command, Engine, EngineFlags, Flags, Variables};
use crate::connectors::Opener;
use crate::report_file::Reports;
use crate::spark::Spark;
use crate::terminal::{self, Terminal};
use crate::{Exit, manual, page};

/// What every command works with.
pub struct Session<'a> {
    pub host: Host<'a>,
    pub terminal: &'a Terminal,
    pub opener: &'a Opener<'a>,
    /// `--state-dir` as it was given, for the commands that we suggest.
    pub state_dir: Option<PathBuf>,
    /// What runs the job.
    pub engine: EngineFlags,
    /// The job file, once it has been read, for errors to point into.
    pub file: Option<JobFile>,
    /// What else is known of it, if it is another tool's.
    pub foreign: Option<Foreign>,
}

impl Session<'_> {
    /// Does what the command says, and prints how it went.
    pub fn execute(mut self, mut command: Command) -> Exit {
        if let Command::Run { engine, .. } | Command::Resume { engine, .. } = &mut command {
            self.engine = std::mem::take(engine);
        }
        let outcome = match command {
            Command::Copy { endpoints, verify: true, flags } => self.copy_and_verify(&endpoints, &flags),
            Command::Copy { endpoints, flags, .. } => self
                .load(&flags, true, |session| Ok(Run::new(session.copy_job(&endpoints, flags.mode)?, &session.host))),
            Command::Run { job, variables, flags, .. } => {
                let job = self.read_job(&job, &variables);
                self.run_job(job, &flags)
            }
            Command::Resume { run, variables, flags, .. } => self.load(&flags, true, |session| {
                if let Some(flag) = flags.fixed() {
                    return Err(Error::usage(format!("--{flag} cannot change in the middle of a run"))
                        .help("resume without it, or start the job again"));
                }
                Ok(session.with_secrets(Run::resume(run.as_deref(), &session.host)?, &variables))
            }),
            Command::Replay { file, variables, flags } => self.load(&flags, true, |session| {
                let run = session.with_secrets(Run::replay(&file, &session.host)?, &variables);
                // The tool's log and failure files tell of the whole job, which this is not.
                session.foreign = None;
                Ok(run)
            }),
            Command::Query { endpoint, sql, format, flags } => {
                self.load(&flags, false, |session| Ok(Run::new(query_job(endpoint, sql, format)?, &session.host)))
            }
            Command::Plan { arguments, variables, flags } => self.plan(&arguments, &variables, &flags),
            Command::Verify { arguments, how, variables, flags } => self.verify(&arguments, &how, &variables, &flags),
            Command::Sync { arguments, how, variables, flags } => self.sync(&arguments, &how, &variables, &flags),
            Command::Convert { job, variables } => self.convert(&job, &variables),
            Command::Worker => {
                self.terminal.end_progress();
                graphferry_worker::serve(&self.host, std::io::stdin(), std::io::stdout()).map(|()| Exit::Success)
            }
            Command::Tool(call) => return self.stand_in(&call),
            Command::Init { endpoints, output } => self.init(&endpoints, output.as_deref()),
            Command::Inspect { endpoint, format, html } => self.inspect(endpoint, format, html.as_deref()),
            Command::Options { connector } => manual::options(connector.as_deref()).and_then(|text| print(&text)),
            Command::Completions { shell } => print(&manual::completions(shell)),
            Command::Man => print(&manual::man_page()),
        };
        outcome.unwrap_or_else(|error| self.fail(&error))
    }

    fn fail(&self, error: &Error) -> Exit {
        self.terminal.end_progress();
        terminal::error(&self.locate(error.clone()), self.file.as_ref());
        Exit::after(error)
    }

    /// Executes the run that `start` gives. A `summary` is printed even if all went well.
    fn load(&mut self, flags: &Flags, summary: bool, start: impl FnOnce(&mut Self) -> Result<Run>) -> Result<Exit> {
        let reports = Reports::of(flags)?;
        let run = start(self).and_then(|mut run| flags.apply(&mut run.job.settings).map(|()| run));
        let run = run.map_err(|error| self.report_failure(error, &reports))?;
        let spark = Spark::start(&self.engine, &self.host, Box::new(|| self.opener.variables()));
        let spark = spark.map_err(|error| self.report_failure(error, &reports))?;
        let cluster = spark.as_ref().map(|spark| &spark.scheduler as &dyn Cluster);
        if !summary {
            self.terminal.drop_notes();
        }
        // A report on standard output must be all that is there.
        let print: Print = if flags.report.as_deref() == Some("-".as_ref()) { |_| Ok(()) } else { terminal::print };
        let mut report = match &self.foreign {
            Some(foreign) => foreign
                .watch(self.terminal, print, || run.execute_with(&self.host, cluster))
                .map_err(|error| self.report_failure(error, &reports))?,
            None => run.execute_with(&self.host, cluster),
        };
        drop(spark);
        self.terminal.end_progress();
        report.error = report.error.map(|error| self.locate(error));
        let saved = reports.write(&report, || page::run(&report, &self.terminal.timeline(), Ok(None)));
        let exit = self.conclude(&report, summary && !self.terminal.quiet, true);
        self.foreign.iter().try_for_each(|foreign| foreign.conclude(&report, self.terminal.requests(), print))?;
        saved.map(|()| exit)
    }

    /// Prints how a run went. `is_kept` says that its state stays, so that its rejects can be replayed.
    fn conclude(&self, report: &Report, summary: bool, is_kept: bool) -> Exit {
        if let Some(closed) = report.error.as_ref().filter(|error| error.kind == ErrorKind::ClosedPipe) {
            return Exit::after(closed);
        }
        let has_rejects = report.counts.rejected + report.counts.unknown > 0;
        if has_rejects || summary && (report.error.is_none() || report.counts.read > 0) {
            terminal::report(report);
        }
        report.notes.iter().flat_map(|note| note.lines()).for_each(|line| terminal::say(&terminal::printable(line)));
        if let Some(error) = &report.error {
            terminal::error(error, self.file.as_ref());
        }
        if report.resumable {
            terminal::say(&format!("To go on from here:\n  {}", self.command("resume", &report.run)));
        } else if let Some(file) =
            report.rejects_file.as_deref().filter(|_| report.error.is_none() && summary && is_kept)
        {
            let command = self.command("replay", &terminal::near(file).to_string_lossy());
            terminal::say(&format!("Correct them there, then load them with:\n  {command}"));
        }
        match report.status {
            Status::Succeeded => Exit::Success,
            Status::Rejects => Exit::Rejects,
            Status::Failed => report.error.as_ref().map_or(Exit::Failed, Exit::after),
        }
    }

    /// Saves a report of what failed before the engine could make one, so that no older report stays.
    fn report_failure(&self, error: Error, reports: &Reports) -> Error {
        let error = self.locate(error);
        let report = json!({
            "status": Status::Failed, "read": 0, "written": 0, "rejected": 0, "filtered": 0, "unknown": 0,
            "seconds": 0.0, "tables": [], "error": error.to_string(), "resumable": false,
        });
        if let Err(unsaved) = reports.write(&report, || page::failure(&error)) {
            terminal::error(&unsaved, None);
        }
        error
    }

    /// The error as it is shown and reported: with a line of the job file, and with no secret.
    fn locate(&self, error: Error) -> Error {
        let error = Error { message: hide_secrets(&error.message), ..error };
        let error = self.foreign.iter().fold(error, |error, foreign| foreign.locate(error));
        match &self.file {
            Some(file) => file.locate(error),
            // The user wrote no keys, so their paths would mean nothing.
            None => Error { place: error.place.filter(|at| !matches!(at, Place::Job(_))), ..error },
        }
    }

    /// A command that can be pasted into a shell.
    fn command(&self, name: &str, argument: &str) -> String {
        let program = std::env::args_os().next().unwrap_or_else(|| "graphferry".into());
        let mut words = vec![program.to_string_lossy(), name.into(), argument.into()];
        if name == "resume" && matches!(self.engine.engine, Some(Engine::Spark)) {
            words.extend(["--engine".into(), "spark".into()]);
            words.extend(
                self.engine.spark_args.iter().flat_map(|all| ["--spark-args".into(), hide_secrets(all).into()]),
            );
        }
        if let Some(dir) = &self.state_dir {
            words.extend(["--state-dir".into(), dir.to_string_lossy()]);
        }
        shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_else(|_| words.join(" "))
    }

    fn plan(&mut self, arguments: &[String], variables: &Variables, flags: &Flags) -> Result<Exit> {
        let reports = Reports::of(flags)?;
        let job = self.job_of(arguments, variables, flags.mode);
        self.show_plan(job, flags, reports)
    }

    /// The job in a file, or the one that copies a source to a target.
    fn job_of(&mut self, arguments: &[String], variables: &Variables, mode: Option<Mode>) -> Result<Job> {
        const JOB_FILES: [&str; 5] = [".yaml", ".yml", ".json", ".conf", ".config"];
        match arguments {
            [path] if JOB_FILES.iter().any(|end| path.to_lowercase().ends_with(end)) => {
                self.read_job(path.as_ref(), variables)
            }
            [path] => self
                .read_job(path.as_ref(), variables)
                .map_err(|error| error.help("a single argument is a job file; without one, give SOURCE and TARGET")),
            _ if !variables.defines().is_empty() => Err(Error::usage("-D needs a job file")),
            endpoints => self.copy_job(endpoints, mode),
        }
    }

    fn show_plan(&self, job: Result<Job>, flags: &Flags, reports: Reports) -> Result<Exit> {
        // The plan lists its notes itself.
        self.terminal.drop_notes();
        let phases = job.and_then(|mut job| {
            flags.apply(&mut job.settings)?;
            graphferry_engine::plan(&job, &self.host)
        });
        let mut phases = phases.map_err(|error| self.report_failure(error, &reports))?;
        if let Some((foreign, first)) = self.foreign.as_ref().zip(phases.first_mut()) {
            first.notes.extend(foreign.notes());
        }
        self.terminal.end_progress();
        reports.write(&json!({ "status": "planned", "phases": phases }), || page::plan(&phases))?;
        if flags.report.as_deref() != Some("-".as_ref()) {
            terminal::print(&terminal::plan(&phases))?;
        }
        Ok(Exit::Success)
    }
}

fn print(text: &str) -> Result<Exit> {
    terminal::print(text).map(|()| Exit::Success)
}

/// A job of one phase, whose paths start from the current folder.
fn job_here(phase: Phase) -> Result<Job> {
    let base_dir = std::env::current_dir().map_err(|cause| Error::io("find", "the current folder".as_ref(), cause))?;
    Ok(Job { base_dir, phases: vec![phase], ..Job::default() })
}

fn query_job(endpoint: String, sql: String, format: Option<String>) -> Result<Job> {
    let format = format.as_deref().unwrap_or(if std::io::stdout().is_terminal() { "table" } else { "csv" });
    job_here(Phase {
        source: Some(Endpoint::new(endpoint)),
        target: Endpoint::new(format!("-?format={format}")),
        tables: vec![Mapping { query: Some(sql), ..Mapping::default() }],
        ..Phase::default()
    })
}
