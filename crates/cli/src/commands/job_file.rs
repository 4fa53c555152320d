//! Job files, native or another tool's.

use std::cell::Cell;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use clap::ArgMatches;
use graphferry_connector::{Address, Context};
use graphferry_dialect::{Dialect, Manner, Outcome, Request, Requests, Start, Tally, Translation};
use graphferry_engine::{Activity, Counts, Host, Report, Run};
use graphferry_job::{Defines, Job, JobFile};
use graphferry_model::{Error, Place, Result};
use graphferry_stores::{Entry, Store};

use super::Session;
use crate::Exit;
use crate::args::{Flags, Variables};
use crate::dialects::{self, ToolCall};
use crate::report_file::Reports;
use crate::terminal::{self, Terminal};

/// What a [`Translation`] has besides its job.
pub struct Foreign {
    places: Vec<(String, Place)>,
    ignored: Vec<String>,
    notes: Vec<String>,
    only_checks: bool,
    manner: Box<dyn Manner>,
    /// What the tool would exit with, after a run that did not succeed.
    failure_code: Cell<Option<u8>>,
}

/// Prints a tool's lines.
pub type Print = fn(&str) -> Result<()>;

impl Session<'_> {
    pub(super) fn read_job(&mut self, path: &Path, variables: &Variables) -> Result<Job> {
        let file = self.file.insert(read(path, &self.host)?);
        match dialects::choose(variables.dialect.as_deref(), file) {
            Some(dialect) => {
                let flags = dialects::parse_flags(dialect, variables.tool_flags.clone())
                    .map_err(|error| Error::usage(error.to_string().trim_start_matches("error: ").trim_end()))?;
                self.translate(dialect, &flags, &variables.defines())
            }
            None if is_on_hdfs(path) => Err(Error::usage("a native job must be local, since its paths start from it")),
            None if variables.tool_flags.is_empty() => file.job(&variables.defines(), &environment),
            None => Err(Error::usage("what follows `--` is for another tool's job, and this one is native")),
        }
    }

    fn translate(&mut self, dialect: &dyn Dialect, flags: &ArgMatches, defines: &Defines) -> Result<Job> {
        let file = self.file.as_ref().expect("the file was read");
        let tables = |job: &Job| graphferry_engine::tables(job, &self.host);
        let Translation { mut job, places, ignored, notes, only_checks, manner } =
            dialect.translate(&Request { file, flags, defines, environment: &environment, tables: &tables })?;
        self.foreign = Some(Foreign { places, ignored, notes, only_checks, manner, failure_code: Cell::new(None) });
        job.file = Some(if is_on_hdfs(file.path()) { file.path().into() } else { std::path::absolute(file.path())? });
        job.check()?;
        Ok(job)
    }

    /// A stored job has no secrets. Those that its file no longer gives are asked for when needed.
    pub(super) fn with_secrets(&mut self, mut run: Run, variables: &Variables) -> Run {
        let Some(path) = run.job.file.clone().filter(|path| path.is_file() || is_on_hdfs(path)) else { return run };
        match (self.read_job(terminal::near(&path), variables), &self.file) {
            (Ok(mut job), _) if self.foreign.is_some() => {
                run.job.restore_secrets(&job.endpoints_mut().map(std::mem::take).collect::<Vec<_>>());
            }
            (Err(error), Some(file)) if dialects::choose(variables.dialect.as_deref(), file).is_some() => {
                let cause = self.locate(error);
                self.host.monitor.note(&format!("no secret is read from the job file: {cause}"));
                self.host.monitor.note("if the job needs the tool's flags, repeat them after `--`");
            }
            (_, Some(file)) => file.restore_secrets(&mut run.job, &variables.defines()),
            (_, None) => {}
        }
        run
    }

    /// Runs a job file, or plans it if the flags of its tool say so.
    pub(super) fn run_job(&mut self, job: Result<Job>, flags: &Flags) -> Result<Exit> {
        if self.foreign.as_ref().is_some_and(|foreign| foreign.only_checks) {
            return self.show_plan(job, flags, Reports::of(flags)?);
        }
        self.load(flags, true, |Session { foreign, host, .. }| {
            match foreign.as_ref().map_or(Start::Anew, |foreign| foreign.manner.start()) {
                Start::Anew => Ok(Run::new(job?, host)),
                Start::Resume(name) => resume(job?, Some(name).filter(|name| !name.is_empty()), host),
                Start::Rest { own_progress } => rest(job?, own_progress, host),
                Start::Rejects => Run::of_rejects(job?, host),
            }
        })
    }

    /// Refuses to write for a job whose tool was told to write nothing.
    pub(super) fn refuse_dry_run(&self) -> Result<()> {
        if self.foreign.as_ref().is_some_and(|foreign| foreign.only_checks) {
            return Err(Error::usage("the tool's flags ask for a dry run, and this command writes").help("use `plan`"));
        }
        Ok(())
    }

    pub(super) fn convert(&mut self, path: &Path, variables: &Variables) -> Result<Exit> {
        let job = self.read_job(path, variables)?;
        for note in self.foreign.iter().flat_map(Foreign::notes) {
            self.host.monitor.note(&note);
        }
        let redacted = job.redacted();
        if redacted != job {
            self.host.monitor.note("passwords and keys are left out; set the variables GRAPHFERRY_… in their place");
        }
        terminal::print(&redacted.to_yaml()?)?;
        Ok(Exit::Success)
    }

    /// Does what the tool would, and exits as it would.
    pub(super) fn stand_in(mut self, call: &ToolCall) -> Exit {
        let job = read(&call.job, &self.host).and_then(|file| {
            self.file = Some(file);
            self.translate(call.dialect, &call.flags, &Defines::new())
        });
        let refusal = job.as_ref().err().map(|error| call.dialect.refusal_code(self.file.as_ref(), error));
        let mut flags = Flags::default();
        flags.report = call.path("report");
        match self.run_job(job, &flags).unwrap_or_else(|error| self.fail(&error)) {
            Exit::Success => Exit::Success,
            _ => Exit::AsTool(refusal.or(self.foreign.and_then(|foreign| foreign.failure_code.get())).unwrap_or(1)),
        }
    }
}

fn is_on_hdfs(path: &Path) -> bool {
    path.to_string_lossy().starts_with("hdfs://")
}

/// Reads a job file. Those of tools that run on a cluster can be on HDFS.
fn read(path: &Path, host: &Host) -> Result<JobFile> {
    if !is_on_hdfs(path) {
        return JobFile::read(path);
    }
    let (scratch, base_dir) = (tempfile::tempdir()?, std::env::current_dir()?);
    let (work_dir, stop) = (scratch.path().into(), host.stop.clone());
    let context = Context { run: "job".into(), base_dir, work_dir, threads: 1, memory: 64 << 20, stop };
    let mut address = Address::parse(&path.to_string_lossy())?;
    let (store, place) = Store::open(&mut address, &context)?;
    address.options.finish()?;
    match store.entry(&place)? {
        Entry::File(file) => JobFile::read_from(path, file.open(0)?),
        _ => Err(Error::usage(format!("there is no job file at {}", store.show(&place)))),
    }
}

/// An earlier run of a job file, with the secrets that the file gives.
fn resume(mut job: Job, name: Option<&str>, host: &Host) -> Result<Run> {
    let mut run = Run::resume(name, host)?;
    if run.job.file != job.file {
        return Err(Error::usage("the run to go on with is that of another job file")
            .help("give the run's name, which is printed when it stops"));
    }
    run.job.restore_secrets(&job.endpoints_mut().map(std::mem::take).collect::<Vec<_>>());
    Ok(run)
}

/// The run that loads what earlier ones have left, which is everything if there were none.
fn rest(job: Job, own_progress: Option<&Path>, host: &Host) -> Result<Run> {
    match (Run::of_rest(&job, host)?, own_progress) {
        (Some(run), _) => Ok(run),
        (None, Some(file)) => Err(Error::usage(format!("graphferry cannot go on from {}", file.display()))
            .help("run the job once from its start; later runs then go on from that one")),
        (None, None) => {
            host.monitor.note(&format!("{} has no run of this job, so all is loaded", host.state_dir.display()));
            Ok(Run::new(job, host))
        }
    }
}

fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// A job of one phase leaves that out of its paths.
fn with_phase(path: &str) -> String {
    if path.starts_with("phases[") { path.to_owned() } else { format!("phases[0].{path}") }
}

fn tally(counts: Counts) -> Tally {
    let Counts { read, written, rejected, filtered, unknown } = counts;
    Tally { read, written, rejected: rejected + unknown, filtered }
}

impl Foreign {
    /// What `plan` and `convert` tell of the translation.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let ignored = (!self.ignored.is_empty()).then(|| format!("these have no effect: {}", self.ignored.join(", ")));
        self.notes.iter().cloned().chain(ignored)
    }

    /// Points an error at the line that its part of the job comes from. The user never saw our keys.
    pub fn locate(&self, error: Error) -> Error {
        let Some(Place::Job(path)) = &error.place else { return error };
        let path = with_phase(path);
        let holds =
            |part: &str| path.strip_prefix(part).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        let nearest = self.places.iter().filter(|(part, _)| holds(part)).max_by_key(|(part, _)| part.len());
        Error { place: nearest.map(|(_, place)| place.clone()), ..error }
    }

    /// Does the run while another thread prints the tool's progress lines.
    pub fn watch(&self, terminal: &Terminal, print: Print, run: impl FnOnce() -> Report) -> Result<Report> {
        let manner = &*self.manner;
        let _ = print(&manner.begin()?);
        let Some(interval) = manner.interval() else { return Ok(run()) };
        let began = Instant::now();
        Ok(std::thread::scope(|scope| {
            let (_running, done) = mpsc::channel::<()>();
            scope.spawn(move || {
                while done.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                    let latest = terminal.latest();
                    let loading = latest.filter(|it| it.activity == Activity::Loading);
                    let share = loading.and_then(|it| Some(it.done as f64 / it.total?.max(1) as f64));
                    let so_far = latest.map(|it| tally(it.counts)).unwrap_or_default();
                    let lines = manner.tick(began.elapsed(), so_far, terminal.requests(), share);
                    // A log that cannot be written shows at the end, and is no reason to stop a load.
                    let _ = lines.and_then(|lines| terminal.pause(|| print(&lines)));
                }
            });
            run()
        }))
    }

    /// Prints the tool's closing lines.
    pub fn conclude(&self, report: &Report, requests: Requests, print: Print) -> Result<()> {
        let outcome = Outcome {
            elapsed: Duration::from_secs_f64(report.seconds),
            tally: tally(report.counts),
            bytes: report.bytes,
            requests,
            tables: report.tables.iter().map(|table| (table.name.as_str(), table.kind, tally(table.counts))).collect(),
            mappings: report.mappings.iter().map(|(path, rows)| (with_phase(path), *rows)).collect(),
            rejects: report.rejects_file.as_deref(),
            error: report.error.as_ref(),
        };
        self.failure_code.set(Some(self.manner.failure_code(&outcome)));
        // A closed pipe must not hide how the run went.
        let _ = print(&self.manner.conclude(&outcome)?);
        Ok(())
    }
}
