//! A run: the phases of a job from start to end, each stage of which a resume can take up.

use std::collections::{BTreeMap, HashSet};
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use graphferry_connector::{Delivery, Sink, Start};
use graphferry_job::{Job, Phase};
use graphferry_model::{Error, ErrorKind, Result, Table};

use crate::cluster::{Cluster, Hired, Prepared, note_undivided};
use crate::compare::{Excerpt, Excerpts};
use crate::env::Env;
use crate::flow::{Flows, Target, bind};
use crate::graph::{Graph, survey};
use crate::input::Inputs;
use crate::load::Loader;
use crate::load::stream::{self, Books};
use crate::plan::{Plan, Planned, check_target, foresee, plan};
use crate::sequel::{Series, Share};
use crate::snapshot::{self, Snapshot};
use crate::state::{Checkpoint, DeadLetters, Ledger, RunDir, Stage};
use crate::{Activity, Host, PhasePlan, Report, preview, replay};

/// How many finished runs keep their report, besides those with rejects to replay and those that a sequel needs.
const KEPT_RUNS: usize = 20;

/// One run of a job, with its state on disk.
pub struct Run {
    /// The job. After `resume` or `replay` it has no secrets, and the caller can put them back. A resume
    /// must keep the settings that decide what is written.
    pub job: Job,
    dir: RunDir,
    resumed: bool,
    /// The phase that a new run starts with.
    first_phase: usize,
}

/// A run under way.
struct Execution<'a> {
    run: &'a Run,
    host: &'a Host<'a>,
    ledger: Ledger<'a>,
    work_dir: PathBuf,
    /// What to load in place of the job's sources.
    excerpts: Option<&'a Excerpts<'a>>,
    /// Writes what can be divided.
    cluster: Option<Hired<'a>>,
    /// The plans that this process has prepared a target for, by phase.
    prepared: BTreeMap<usize, PhasePlan>,
    /// This process may have changed a target.
    wrote: bool,
}

impl Run {
    /// A new run.
    pub fn new(job: Job, host: &Host) -> Self {
        Self { job, dir: RunDir::new(&host.state_dir), resumed: false, first_phase: 0 }
    }

    /// A new run that follows the stream of a job with a `snapshot_time`, whose snapshot is loaded already.
    pub fn follow(job: Job, host: &Host) -> Self {
        Self { first_phase: job.phases.len().saturating_sub(1), ..Self::new(job, host) }
    }

    /// The run of this name, or else the latest one that is unfinished, or else the latest. One that
    /// has finished only gives its report again.
    pub fn resume(name: Option<&str>, host: &Host) -> Result<Self> {
        let dir = match name {
            Some(name) => RunDir::find(&host.state_dir, name)?,
            None => {
                let runs = RunDir::list(&host.state_dir);
                let latest = runs.iter().find(|run| !run.is_finished()).or(runs.first()).cloned();
                latest.ok_or_else(|| {
                    Error::usage(format!("there is no run to resume in {}", host.state_dir.display()))
                        .help("go to the folder where it ran, or name its `--state-dir`; a run that left no state has written nothing")
                })?
            }
        };
        Ok(Self::resumed(dir.job()?, dir))
    }

    pub(crate) fn resumed(job: Job, dir: RunDir) -> Self {
        Self { job, dir, resumed: true, first_phase: 0 }
    }

    /// A new run that loads the rows of a rejects file as the job that rejected them would.
    pub fn replay(rejects: &Path, host: &Host) -> Result<Self> {
        Ok(Self::new(replay::job(rejects, host)?, host))
    }

    /// Runs until the end, a failure or a request to stop.
    pub fn execute(self, host: &Host) -> Report {
        self.execute_on(host, None, None)
    }

    /// Like [`Run::execute`]. The cluster, if any, writes the phases that can be divided.
    pub fn execute_with(self, host: &Host, cluster: Option<&dyn Cluster>) -> Report {
        self.execute_on(host, None, cluster.map(Hired::new))
    }

    /// Like [`Run::execute`], with rows that are at hand.
    pub(crate) fn execute_excerpts(self, host: &Host, excerpts: &Excerpts) -> Report {
        self.execute_on(host, Some(excerpts), None)
    }

    fn execute_on(mut self, host: &Host, excerpts: Option<&Excerpts>, cluster: Option<Hired>) -> Report {
        replay::apply_mode(&mut self.job);
        snapshot::pin_time(&mut self.job);
        let start = Checkpoint { phase: self.first_phase, ..Checkpoint::default() };
        let ledger = Ledger::new(host, &self.dir, &self.job, start);
        let (work_dir, prepared) = (self.dir.work_dir(), BTreeMap::new());
        let mut execution = Execution { run: &self, host, ledger, work_dir, excerpts, cluster, prepared, wrote: false };
        let mut lock = None;
        let mut error = execution.start(&mut lock).err();
        let Execution { mut ledger, work_dir, mut prepared, wrote, .. } = execution;

        let is_refused = !wrote && error.as_ref().is_some_and(|error| error.kind == ErrorKind::Usage);
        if let Some(error) = error.as_mut().filter(|error| wrote && error.kind == ErrorKind::Usage) {
            error.kind = ErrorKind::Failed;
        }
        let keeps_state = ledger.resumable && lock.is_some() && (self.resumed || !is_refused);
        ledger.resumable = keeps_state && !is_refused;
        // Only the state has the plans of streams, and of the phases before a resume.
        let summary = |phase| prepared.remove(&phase).or_else(|| Some(self.dir.plan(phase).ok()?.summary));
        let report = ledger.report((0..self.job.phases.len()).filter_map(summary).collect(), error);
        let is_ours = lock.is_some() || !self.resumed;
        if is_ours && (!keeps_state || report.error.is_none()) {
            let _ = fs::remove_dir_all(work_dir);
        }
        if !keeps_state && !self.resumed && report.rejects_file.is_none() {
            self.dir.remove();
        } else if keeps_state && report.error.is_none() {
            self.clear_earlier_runs(host);
        }
        report
    }

    /// Removes old reports, and the unfinished runs of this job, whose work this one has done.
    fn clear_earlier_runs(&self, host: &Host) {
        let job = self.job.redacted();
        let earlier = RunDir::list(&host.state_dir).into_iter().filter(|run| run.name < self.dir.name);
        let kind = |job: &Job| Some((Series::of(job)?, Share::of(job)));
        let mut seen: HashSet<_> = kind(&job).into_iter().collect();
        for (age, run) in earlier.enumerate() {
            let Ok(checkpoint) = run.checkpoint() else { continue };
            // A stream does not give again the rows that it has rejected.
            if checkpoint.stage == Stage::Finished || checkpoint.is_stream {
                // Nor does it take back the lines that it wrote after its last checkpoint.
                let has_lines = |job: Job| run.rejects_file(&job).metadata().is_ok_and(|file| file.len() > 0);
                let has_rejects =
                    checkpoint.account.rejects_bytes > 0 || checkpoint.is_stream && run.job().is_ok_and(has_lines);
                let is_latest = run.job().ok().and_then(|job| kind(&job)).is_some_and(|kind| seen.insert(kind));
                if age >= KEPT_RUNS && !has_rejects && !is_latest && run.lock().is_ok() {
                    run.remove();
                }
            } else if run.job().is_ok_and(|other| is_same_work(&other, &job))
                && let Ok(_lock) = run.lock()
            {
                let env = Env {
                    host,
                    job: &self.job,
                    run: &run.name,
                    phase: checkpoint.phase,
                    dir: run.work_dir().join(checkpoint.phase.to_string()),
                };
                if checkpoint.phase >= job.phases.len() || env.sink().and_then(|sink| sink.abort()).is_ok() {
                    run.remove();
                }
            }
        }
    }
}

fn is_same_work(a: &Job, b: &Job) -> bool {
    let work = |job: &Job| (job.base_dir.clone(), job.phases.clone(), job.settings.mode, job.settings.labels.clone());
    work(a) == work(b)
}

impl<'a> Execution<'a> {
    fn env(&self, phase: usize) -> Env<'a> {
        Env {
            host: self.host,
            job: &self.run.job,
            run: &self.run.dir.name,
            phase,
            dir: self.work_dir.join(phase.to_string()),
        }
    }

    fn start(&mut self, lock: &mut Option<fs::File>) -> Result<()> {
        let Run { job, dir, resumed, first_phase } = self.run;
        let mut first_sink = None;
        if *resumed {
            *lock = Some(dir.lock()?);
            self.ledger = Ledger::new(self.host, dir, job, dir.checkpoint()?);
            if self.ledger.checkpoint.stage == Stage::Finished {
                self.host.monitor.note(&format!("run {} has finished already", dir.name));
                return Ok(());
            }
        } else {
            job.phases.first().ok_or_else(|| Error::usage("the job has no phases"))?;
            let sink = self.env(*first_phase).sink();
            if sink.as_ref().is_ok_and(|sink| sink.traits().delivery == Delivery::Streamed) && job.phases.len() == 1 {
                // A query must work in a folder that cannot be written.
                self.work_dir = std::env::temp_dir().join(format!("graphferry-{}", dir.name));
                self.ledger.resumable = false;
                let private = fs::DirBuilder::new().mode(0o700).create(&self.work_dir);
                private.map_err(|cause| Error::io("create", &self.work_dir, cause))?;
            } else {
                *lock = Some(dir.lock()?);
                dir.save_job(job)?;
            }
            first_sink = Some(sink?);
            match self.excerpts {
                None if *first_phase > 0 => self.ledger.save()?,
                None => (1..job.phases.len()).try_for_each(|phase| preview::check(&self.env(phase)))?,
                Some(Excerpts { left_out, watcher, .. }) => {
                    self.ledger.watcher = Some(*watcher);
                    left_out.iter().for_each(|(name, rows)| self.ledger.leave_out(name, *rows));
                    self.ledger.open_rejects(true)?;
                }
            }
        }
        self.ledger.dead_letters = DeadLetters::open(self.env(0))?;
        let snapshot = if self.excerpts.is_none() { Snapshot::of(job, self.host)? } else { None };
        let is_last = |phase: usize| phase + 1 >= job.phases.len();
        let reloading = snapshot.as_ref().filter(|_| !is_last(self.ledger.checkpoint.phase));
        let mut pause = reloading.map(|snapshot| snapshot.pause(job, self.host)).transpose()?;
        while self.ledger.checkpoint.phase < job.phases.len() {
            let env = self.env(self.ledger.checkpoint.phase);
            let sink = first_sink.take().map_or_else(|| env.sink(), Ok)?;
            if let Some(snapshot) = snapshot.as_ref().filter(|_| is_last(env.phase)) {
                drop(pause.take());
                self.follow(&env, snapshot, &*sink)?;
            } else {
                self.phase(&env, &job.phases[env.phase], sink)?;
            }
            self.ledger.next_phase();
            if !is_last(env.phase) {
                self.ledger.save()?;
            }
        }
        self.ledger.advance(Stage::Finished);
        self.ledger.save()
    }

    fn phase(&mut self, env: &Env, phase: &Phase, mut sink: Box<dyn Sink>) -> Result<()> {
        check_target(env, phase, &*sink)?;
        let loads = self.ledger.checkpoint.stage < Stage::Commit;
        match self.excerpts.map(|excerpts| &excerpts.phases[env.phase]) {
            Some(Some(excerpt)) => self.load_excerpt(env, excerpt, &mut *sink)?,
            Some(None) => self.ledger.advance(Stage::After(0)),
            None if loads => self.load(env, phase, &mut *sink)?,
            None => {}
        }
        if self.ledger.checkpoint.stage == Stage::Commit && !(loads && self.ledger.checkpoint.links.is_empty()) {
            self.prepare(env, &self.run.dir.plan(env.phase)?, &mut *sink)?;
        }
        if self.ledger.checkpoint.stage == Stage::Commit {
            self.ledger.show(Activity::Finishing);
            if let Some(sorting) = sink.sorting().filter(|_| !self.ledger.checkpoint.receipts.is_empty()) {
                sorting.take_in(&self.ledger.checkpoint.receipts)?;
            }
            env.retry(|| sink.commit(&self.ledger.checkpoint.unchanged))?;
            self.ledger.checkpoint.notes.extend(sink.closing_note());
            self.ledger.advance(Stage::After(0));
        }
        self.statements(env, &*sink, "after", &phase.after, Stage::After)
    }

    /// Follows the stream that comes after a snapshot.
    fn follow(&mut self, env: &Env, snapshot: &Snapshot, sink: &dyn Sink) -> Result<()> {
        snapshot.follow(env, |env, phase, rewinds| {
            if rewinds {
                self.ledger.checkpoint.streams.clear();
            }
            self.statements(env, sink, "before", &phase.before, Stage::Before)?;
            let (inputs, _) = stream::open(env, phase, sink)?;
            let mut books = Books::new(&mut self.ledger, &mut self.wrote);
            books.snapshot = Some(snapshot);
            stream::follow(env, phase, inputs, sink, books)
        })
    }

    /// Runs the statements that the checkpoint has not passed. One that a crash cuts short runs again.
    fn statements(
        &mut self,
        env: &Env,
        sink: &dyn Sink,
        key: &str,
        statements: &[String],
        stage: fn(usize) -> Stage,
    ) -> Result<()> {
        for (index, statement) in statements.iter().enumerate() {
            if self.ledger.checkpoint.stage == stage(index) {
                env.check_stop()?;
                self.wrote = true;
                env.execute(sink, statement).map_err(|error| error.in_job(env.job_path(&format!("{key}[{index}]"))))?;
                self.ledger.advance(stage(index + 1));
                self.ledger.save()?;
            }
        }
        Ok(())
    }

    /// Takes a phase from its start, or its checkpoint, up to the commit.
    fn load(&mut self, env: &Env, phase: &Phase, sink: &mut dyn Sink) -> Result<()> {
        self.ledger.show(Activity::Opening);
        let is_graph = sink.traits().graph;
        let (mut inputs, is_followed) = stream::open(env, phase, sink)?;
        if is_followed {
            self.cluster.iter().for_each(|_| note_undivided(env, "it reads a stream"));
            self.statements(env, sink, "before", &phase.before, Stage::Before)?;
            self.ledger.resumable &= sink.traits().delivery != Delivery::Streamed;
            let books = Books::new(&mut self.ledger, &mut self.wrote);
            return stream::follow(env, phase, inputs, sink, books);
        }
        let earlier =
            (self.ledger.checkpoint.stage >= Stage::Prepare).then(|| self.run.dir.plan(env.phase)).transpose()?;
        let stored = match &earlier {
            Some(plan) => plan.adopt(&mut inputs).map(|()| plan.stored.clone())?,
            None => {
                if !phase.before.is_empty() {
                    let is_foreseen = self.ledger.checkpoint.stage == Stage::Before(0) && foresee(env, phase, sink)?;
                    let foreseen = is_foreseen.then(|| env.retry(|| sink.describe())).transpose()?;
                    crate::flow::check(&inputs, env.settings(), sink, foreseen.as_deref())?;
                    self.statements(env, sink, "before", &phase.before, Stage::Before)?;
                }
                env.retry(|| sink.describe())?
            }
        };
        let flows = bind(&inputs, env.settings(), Target::of(sink, &stored))?;

        let (plan, graph) = match earlier {
            Some(plan) => {
                self.ledger.open_rejects(env.settings().rejects.is_some())?;
                self.prepare(env, &plan, sink)?;
                let graph = is_graph
                    .then(|| survey(env, &inputs, &flows, sink, &stored, true))
                    .transpose()?
                    .map(|surveyed| surveyed.graph);
                graph.iter().try_for_each(|graph| graph.doubt(&self.ledger.saved_doubts()?))?;
                (plan, graph)
            }
            None => {
                replay::check(env, sink)?;
                self.begin(env, &inputs, &flows, sink, stored)?
            }
        };
        let planned: Vec<_> = plan.loads.iter().map(|load| load.table.clone()).collect();
        let is_table = !is_graph && sink.traits().delivery == Delivery::Direct;
        // Only the plan has told which columns are text there, and so must be read as they were written.
        let retyped = is_table.then(|| bind(&inputs, env.settings(), Target::Rows(&planned))).transpose()?;
        self.write(env, &inputs, retyped.as_ref().unwrap_or(&flows), sink, &plan, graph.as_ref())
    }

    fn load_excerpt(&mut self, env: &Env, Excerpt { inputs, flows }: &Excerpt, sink: &mut dyn Sink) -> Result<()> {
        let stored = env.retry(|| sink.describe())?;
        let (plan, graph) = self.begin(env, inputs, flows, sink, stored)?;
        self.write(env, inputs, flows, sink, &plan, graph.as_ref())
    }

    /// Plans a phase, and prepares its target.
    fn begin<'g>(
        &mut self,
        env: &'g Env<'g>,
        inputs: &Inputs,
        flows: &'g Flows,
        sink: &mut dyn Sink,
        stored: Vec<Table>,
    ) -> Result<(Plan, Option<Graph<'g>>)> {
        let Planned { plan, graph } = plan(env, inputs, flows, sink, stored)?;
        plan.summary.notes.iter().for_each(|note| self.host.monitor.note(note));
        let unwritable = |error: Error| Error { kind: ErrorKind::Usage, ..error };
        self.ledger.open_rejects(env.settings().rejects.is_some()).map_err(unwritable)?;
        self.ledger.resumable &= sink.traits().delivery != Delivery::Streamed;
        if self.ledger.resumable {
            self.run.dir.save_plan(env.phase, &plan)?;
        }
        self.ledger.checkpoint.staged = vec![0; plan.loads.len()];
        self.ledger.advance(Stage::Prepare);
        self.ledger.save()?;
        self.prepare(env, &plan, sink)?;
        Ok((plan, graph))
    }

    fn write(
        &mut self,
        env: &Env,
        inputs: &Inputs,
        flows: &Flows,
        sink: &dyn Sink,
        plan: &Plan,
        graph: Option<&Graph>,
    ) -> Result<()> {
        let rows = flows.all.iter().map(|flow| flow.table.rows).sum();
        let counted = flows.all.iter().filter_map(|flow| flow.path.clone().zip(flow.table.rows));
        self.ledger.checkpoint.mappings.extend(counted);
        self.ledger.expect(plan, rows, env.phase + 1 == env.job.phases.len());
        self.ledger.show(Activity::Loading);
        if let Some(cluster) = self.cluster {
            Prepared { env, inputs, flows, sink, plan, graph }.divide(cluster, &mut self.ledger)?;
        }
        Loader::new(env, sink, plan, graph, &mut self.ledger).run(inputs, flows)
    }

    fn prepare(&mut self, env: &Env, plan: &Plan, sink: &mut dyn Sink) -> Result<()> {
        let checkpoint = &self.ledger.checkpoint;
        // Until the merge is done, the batches of a merged load are the engine's and not the sink's.
        let with_sink = |(batches, method): (&u64, &crate::plan::Method)| {
            if method.merged && checkpoint.stage < Stage::Commit { 0 } else { *batches }
        };
        let start = match checkpoint.stage {
            Stage::Prepare => Start::Fresh,
            _ => Start::Resumed { staged: checkpoint.staged.iter().zip(&plan.methods).map(with_sink).collect() },
        };
        let mut loads = plan.loads.clone();
        for (load, link) in &checkpoint.links {
            let links = &mut loads[*load].table.links;
            if let Err(place) = links.binary_search(link) {
                links.insert(place, link.clone());
            }
        }
        let summary = self.prepared.entry(env.phase).or_insert_with(|| plan.summary.clone());
        summary
            .tables
            .iter_mut()
            .zip(&loads)
            .for_each(|(planned, load)| planned.table.links.clone_from(&load.table.links));
        env.retry(|| sink.prepare(&loads, &start)).inspect_err(|error| self.wrote |= error.kind != ErrorKind::Usage)?;
        self.wrote = true;
        if start == Start::Fresh {
            self.ledger.advance(Stage::Load(0));
            // A live store must not be told again that nothing was written.
            if sink.traits().delivery == Delivery::Direct {
                self.ledger.save()?;
            }
        }
        Ok(())
    }
}
