//! The one place where rows are counted, rejects written and checkpoints saved.

use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use graphferry_connector::Half;
use graphferry_job::{Job, RejectBudget};
use graphferry_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::rejects::{RejectLine, RejectsFile};
use super::{Account, Checkpoint, DeadLetters, FORMAT, Partial, RowSet, RunDir, Stage};
use crate::census::SHOWN_REJECTS;
use crate::cluster::Entries;
use crate::compare::RejectWatcher;
use crate::env::FOREVER;
use crate::hash::Hash;
use crate::plan::{Plan, PlannedFlow};
use crate::read::Position;
use crate::rows::{Name, Reject, SetAside};
use crate::{Activity, Counts, Host, PhasePlan, Progress, Reasons, Report, Status, TableReport};

/// With no budget, a run stops once it has this many rejects and they are nearly all of its rows.
const HOPELESS_REJECTS: u64 = 1000;

/// What a task of a cluster adds to the account of its run.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Lines for the rejects file.
    pub rejects: Vec<RejectLine>,
    /// The vertices that the target refused.
    pub doubts: Vec<Hash>,
    /// Some of the vertices that it wrote, as entries of their index.
    pub vertices: Entries,
    /// For the files that it built.
    pub receipt: Option<String>,
    /// The message and help with which it stopped early, for its rejects.
    pub stopped: Option<(String, Option<String>)>,
    /// Its counts, which include the rejects.
    pub tables: Vec<TableReport>,
    /// The first few rejects, a line each.
    pub first_rejects: Vec<String>,
    /// The rejects, by reason.
    pub reasons: Reasons,
    /// Writes that were sent again.
    pub retries: u64,
    /// See [`Report::bytes`].
    pub bytes: u64,
}

/// The account of a run.
pub struct Ledger<'a> {
    host: &'a Host<'a>,
    dir: &'a RunDir,
    /// Where the run is. Its own account is that of the last whole window.
    pub checkpoint: Checkpoint,
    /// Checkpoints are saved. They are not once output has gone where it cannot be taken back.
    pub resumable: bool,
    /// It has stopped the run for its rejects.
    pub is_over_budget: bool,
    account: Account,
    rejects: RejectsFile,
    /// Where rejects go besides.
    pub dead_letters: Option<DeadLetters<'a>>,
    /// Hears of each reject.
    pub watcher: Option<RejectWatcher<'a>>,
    /// The rows that a comparison found in no need of writing. They speak for the input as written ones do.
    left_out: u64,
    /// For a stream, the place of each flow in the stored plan.
    stored_flows: Vec<usize>,
    /// A reject could not be written, so the account must not be saved any more.
    broken: bool,
    doubts: Vec<Hash>,
    budget: Option<RejectBudget>,
    /// The rows that the run will have read at the end of this phase, and whether it is the last.
    expected: (Option<u64>, bool),
    /// The rows of this phase that its survey found fit for the target.
    promising: u64,
    /// What the target has said since this process began.
    answers: Counts,
    interval: Duration,
    due: Instant,
    started: Instant,
    earlier_seconds: f64,
}

impl<'a> Ledger<'a> {
    /// Takes up the account at a checkpoint.
    pub fn new(host: &'a Host<'a>, dir: &'a RunDir, job: &Job, checkpoint: Checkpoint) -> Self {
        let interval = job.settings.checkpoint_every.unwrap_or(Duration::from_secs(2)).min(FOREVER);
        Self {
            host,
            dir,
            resumable: true,
            is_over_budget: false,
            account: checkpoint.window.as_ref().map_or(&checkpoint.account, |window| &window.account).clone(),
            rejects: RejectsFile::new(dir.rejects_file(job)),
            dead_letters: None,
            watcher: None,
            left_out: 0,
            stored_flows: Vec::new(),
            broken: false,
            doubts: Vec::new(),
            budget: job.settings.max_rejects,
            expected: (None, false),
            promising: 0,
            answers: Counts::default(),
            interval,
            due: Instant::now() + interval,
            started: Instant::now(),
            earlier_seconds: checkpoint.seconds,
            checkpoint,
        }
    }

    /// Drops the rejects that the checkpoint does not cover. A file that the user named is created
    /// now, so that it never shows an earlier run's rows.
    pub fn open_rejects(&mut self, named: bool) -> Result<()> {
        let needed = named || self.account.rejects_bytes > 0 || self.rejects.path().exists();
        if named && self.checkpoint.phase == 0 && self.checkpoint.stage < Stage::Prepare {
            self.rejects.check_replaceable()?;
        }
        if needed { self.rejects.cut(self.account.rejects_bytes) } else { Ok(()) }
    }

    /// Goes on with a named rejects file, since a stream does not give again the rows that are in it.
    /// The store of dead letters gets the stream's `patience`.
    pub fn keep_rejects(&mut self, patience: Duration) -> Result<()> {
        self.dead_letters.iter_mut().for_each(|letters| letters.patience = patience);
        self.rejects.check_replaceable()?;
        self.account.rejects_bytes = self.rejects.keep()?;
        self.checkpoint.window = None;
        self.open_rejects(false)
    }

    /// Stores the latest plan of a stream, with the flows of those before it, which their rejects name.
    pub fn save_stream_plan(&mut self, plan: &Plan) -> Result<()> {
        let phase = self.checkpoint.phase;
        let mut flows = self.dir.plan(phase).map(|earlier| earlier.flows).unwrap_or_default();
        let place = |flow: &PlannedFlow| {
            flows.iter().position(|stored| stored == flow).unwrap_or_else(|| {
                flows.push(flow.clone());
                flows.len() - 1
            })
        };
        self.stored_flows = plan.flows.iter().map(place).collect();
        self.checkpoint.is_stream = true;
        self.dir.save_plan(phase, &Plan { flows, ..plan.clone() })
    }

    /// The time between checkpoints.
    pub fn interval(&self) -> Duration {
        self.interval
    }

    /// Says what a phase writes, and how many rows it reads if that is known.
    pub fn expect(&mut self, plan: &Plan, rows: Option<u64>, is_last: bool) {
        plan.names().for_each(|name| self.account.add(&name, Counts::default()));
        self.promising = plan.surveyed_rows;
        self.expected = (rows.map(|rows| rows + self.checkpoint.read_before), is_last);
    }

    /// Counts rows that never reach a window.
    pub fn leave_out(&mut self, name: &Name, rows: u64) {
        self.account.add(name, Counts::filtered(rows));
        self.left_out += rows;
        self.checkpoint.read_before += rows;
    }

    /// Tells the monitor what the run is busy with.
    pub fn show(&self, activity: Activity) {
        let counts = self.account.total();
        let total = self.expected.0.filter(|_| activity == Activity::Loading);
        self.host.monitor.progress(Progress { activity, done: counts.read, total, counts });
    }

    /// Starts a window of `pending` rows for the target, and counts those that it set aside.
    ///
    /// Gives the rows that are done and those that were in flight, if the checkpoint knows the window.
    /// If the source gave other rows this time, any of them may have been sent.
    pub fn begin(
        &mut self,
        rows_read: u64,
        fingerprint: u64,
        pending: u64,
        aside: SetAside,
    ) -> Result<(RowSet, RowSet)> {
        self.settle();
        let is_known = |window: &Partial| (window.rows_read, window.fingerprint) == (rows_read, fingerprint);
        if !self.checkpoint.window.as_ref().is_some_and(is_known) {
            let mut window = Partial::default();
            if self.checkpoint.window.is_some() {
                window.in_flight.insert(0..usize::MAX);
                (self.account, self.checkpoint.window) = (self.checkpoint.account.clone(), Some(window.clone()));
                // Saved before the cut, which removes rejects that the old checkpoint counts.
                self.save()?;
                self.open_rejects(false)?;
            }
            aside.filtered.iter().for_each(|(name, rows)| self.account.add(name, Counts::filtered(*rows)));
            aside.done.iter().for_each(|(name, rows)| self.account.add(name, Counts::written(*rows)));
            aside.rejects.iter().try_for_each(|reject| self.reject(reject, false))?;
            self.checkpoint.window = Some(Partial { rows_read, fingerprint, ..window });
        }
        self.check_budget(pending)?;
        Ok(self
            .checkpoint
            .window
            .as_ref()
            .map(|window| (window.done.clone(), window.in_flight.clone()))
            .unwrap_or_default())
    }

    /// Notes, on disk, that rows which are not safe to repeat are about to be sent.
    pub fn sending(&mut self, rows: &[Range<usize>]) -> Result<()> {
        if let Some(window) = &mut self.checkpoint.window {
            rows.iter().for_each(|rows| window.in_flight.insert(rows.clone()));
        }
        self.save()
    }

    /// The rows of the window whose first half is written.
    pub fn halved(&mut self) -> &mut RowSet {
        &mut self.checkpoint.window.get_or_insert_default().halved
    }

    /// Notes that rows were not written after all.
    pub fn not_sent(&mut self, rows: &[Range<usize>]) {
        if let Some(window) = &mut self.checkpoint.window {
            rows.iter().for_each(|rows| window.in_flight.remove(rows.clone()));
        }
    }

    /// Counts the target's answer to some rows of the window: all are written but `rejects`. A row counts
    /// only with its last half.
    pub fn answered(
        &mut self,
        name: &Name,
        rows: &[Range<usize>],
        half: Half,
        rejects: &[Reject],
        unknown: bool,
    ) -> Result<()> {
        rejects.iter().try_for_each(|reject| self.reject(reject, unknown))?;
        let written = Counts::written((rows.iter().map(Range::len).sum::<usize>() - rejects.len()) as u64);
        if half != Half::First {
            self.account.add(name, written);
        }
        if half != Half::Second {
            self.answers += written;
            self.answers += Counts::rejected(if unknown { 0 } else { rejects.len() as u64 });
        }
        self.not_sent(rows);
        if let Some(window) = &mut self.checkpoint.window {
            rows.iter().for_each(|rows| window.done.insert(rows.clone()));
        }
        self.show(Activity::Loading);
        if rejects.is_empty() { Ok(()) } else { self.check_budget(u64::MAX / 100) }
    }

    fn reject(&mut self, reject: &Reject, unknown: bool) -> Result<()> {
        self.watcher.iter().try_for_each(|watcher| watcher(self.checkpoint.phase, reject, unknown))?;
        let line = RejectLine {
            table: reject.name.label.to_string(),
            kind: reject.name.role,
            origin: reject.origin(),
            column: reject.column.clone(),
            reason: reject.reason.clone(),
            unknown,
            row: reject.row(),
            run: self.dir.name.clone(),
            phase: self.checkpoint.phase,
            flow: self.stored_flows.get(reject.flow).copied().unwrap_or(reject.flow),
            format: FORMAT,
        };
        self.write_reject(&line)?;
        self.account.add(&reject.name, if unknown { Counts::unknown(1) } else { Counts::rejected(1) });
        self.account.reasons.count(reject);
        if self.account.first_rejects.len() < SHOWN_REJECTS {
            self.account.first_rejects.push(reject.summary());
        }
        Ok(())
    }

    fn write_reject(&mut self, line: &RejectLine) -> Result<()> {
        let before = self.account.rejects_bytes;
        let length = self.rejects.append(before, line).and_then(|length| {
            self.dead_letters.iter_mut().try_for_each(|letters| letters.add(line, (length - before) as usize))?;
            Ok(length)
        });
        self.broken |= length.is_err();
        self.account.rejects_bytes = length?;
        Ok(())
    }

    /// The counts so far.
    pub fn counts(&self) -> Counts {
        self.account.total()
    }

    /// The account of a task, but for the lines in its rejects file.
    pub fn into_outcome(mut self) -> Result<Outcome> {
        self.save()?;
        let (Account { tables, first_rejects, reasons, .. }, Checkpoint { retries, bytes, .. }) =
            (self.account, self.checkpoint);
        Ok(Outcome { doubts: self.doubts, tables, first_rejects, reasons, retries, bytes, ..Outcome::default() })
    }

    /// Adds what a task has done.
    pub fn absorb(&mut self, outcome: Outcome) -> Result<()> {
        outcome.rejects.iter().try_for_each(|line| self.write_reject(line))?;
        outcome.tables.iter().for_each(|table| self.account.add(&Name::new(table.kind, &table.name), table.counts));
        self.account.first_rejects.extend(outcome.first_rejects);
        self.account.first_rejects.truncate(SHOWN_REJECTS);
        self.account.reasons.merge(outcome.reasons);
        self.doubts.extend(outcome.doubts);
        self.checkpoint.retries += outcome.retries;
        self.checkpoint.bytes += outcome.bytes;
        self.show(Activity::Loading);
        Ok(())
    }

    /// Counts a write that is sent again.
    pub fn retried(&mut self) {
        self.checkpoint.retries += 1;
    }

    /// Ends a window, all of whose rows are accounted for.
    pub fn end(&mut self, position: Position) {
        self.checkpoint.position = position;
        self.checkpoint.window = None;
        self.show(Activity::Loading);
    }

    /// Moves on to a stage. That is saved with the next checkpoint.
    pub fn advance(&mut self, stage: Stage) {
        (self.checkpoint.stage, self.checkpoint.position) = (stage, Position::default());
    }

    /// Moves on to the next phase.
    pub fn next_phase(&mut self) {
        let Checkpoint { phase, seconds, retries, bytes, is_stream, .. } = self.checkpoint;
        self.stored_flows.clear();
        self.checkpoint = Checkpoint {
            phase: phase + 1,
            read_before: self.account.total().read,
            notes: std::mem::take(&mut self.checkpoint.notes),
            mappings: std::mem::take(&mut self.checkpoint.mappings),
            seconds,
            retries,
            bytes,
            is_stream,
            ..Checkpoint::default()
        };
    }

    /// Whether it is time for a checkpoint.
    pub fn is_due(&self) -> bool {
        Instant::now() >= self.due
    }

    /// Makes the next checkpoint due no sooner than after `time`.
    pub fn postpone(&mut self, time: Duration) {
        self.due = self.due.max(Instant::now() + time);
    }

    /// Keeps the account of the last whole window, before the next one changes it.
    fn settle(&mut self) {
        if self.checkpoint.window.is_none() {
            self.checkpoint.account = self.account.clone();
        }
    }

    /// Saves a checkpoint.
    pub fn save(&mut self) -> Result<()> {
        if self.broken {
            return Err(Error::failed(format!("cannot write the rejects to {}", self.rejects.path().display())));
        }
        self.rejects.sync()?;
        self.dead_letters.iter_mut().try_for_each(DeadLetters::flush)?;
        if self.resumable {
            self.save_doubts()?;
            self.settle();
            if let Some(window) = &mut self.checkpoint.window {
                window.account = self.account.clone();
            }
            self.checkpoint.seconds = self.seconds();
            self.dir.save_checkpoint(&self.checkpoint)?;
        }
        self.due = Instant::now() + self.interval;
        Ok(())
    }

    /// Notes vertices that the target refused. One too many only costs a look-up, so the list is never cut.
    pub fn doubt(&mut self, keys: &[Hash]) {
        self.doubts.extend(keys);
    }

    /// The vertices of this phase that the target refused before the checkpoint.
    pub fn saved_doubts(&self) -> Result<Vec<Hash>> {
        let path = self.doubts_file();
        let bytes =
            if path.exists() { fs::read(&path).map_err(|cause| Error::io("read", &path, cause))? } else { Vec::new() };
        Ok(bytes.as_chunks().0.iter().map(|&key| Hash::from_le_bytes(key)).collect())
    }

    fn doubts_file(&self) -> PathBuf {
        self.dir.work_dir().join(format!("refused-{}", self.checkpoint.phase))
    }

    fn save_doubts(&mut self) -> Result<()> {
        if self.doubts.is_empty() {
            return Ok(());
        }
        let path = self.doubts_file();
        let bytes: Vec<u8> = self.doubts.iter().flat_map(|key| key.to_le_bytes()).collect();
        let append = || {
            fs::create_dir_all(self.dir.work_dir())?;
            let mut file = File::options().create(true).append(true).open(&path)?;
            let length = file.metadata()?.len();
            file.set_len(length - length % size_of::<Hash>() as u64)?;
            file.write_all(&bytes)?;
            file.sync_data()
        };
        append().map_err(|cause| Error::io("write", &path, cause))?;
        self.doubts.clear();
        Ok(())
    }

    /// Fails if the rejects are over the budget, now that all rows of the phase are counted.
    pub fn close_budget(&mut self) -> Result<()> {
        self.expected.0 = Some(self.account.total().read);
        if self.budget.is_some() { self.check_budget(0) } else { Ok(()) }
    }

    /// The same for a stream, whose number of rows nothing could tell before.
    pub fn close_stream_budget(&mut self, is_last_phase: bool) -> Result<()> {
        self.expected.1 = is_last_phase;
        self.close_budget()
    }

    /// Fails if the rejects are over the budget, or hopeless, even if `pending` more rows arrive.
    pub fn check_budget(&mut self, pending: u64) -> Result<()> {
        let total = self.account.total();
        let is_hopeless = |rejected: u64, written: u64| {
            rejected >= HOPELESS_REJECTS && rejected >= (written + self.left_out).saturating_mul(19)
        };
        let rejected = total.rejected;
        let problem = match (self.budget, self.expected) {
            (Some(RejectBudget::Rows(most)), _) if rejected > most => format!("more than the budget of {most}"),
            (Some(RejectBudget::Percent(most)), (Some(rows), true)) if rejected as f64 * 100.0 > most * rows as f64 => {
                format!("more than the budget of {most}% of {rows}")
            }
            (None, _)
                if is_hopeless(rejected, self.promising.max(total.written + pending))
                    || is_hopeless(self.answers.rejected, self.answers.written) =>
            {
                "nearly all so far".to_owned()
            }
            _ => return Ok(()),
        };
        self.is_over_budget = true;
        let help = "fix the cause and run the job again, or resume with a larger `--max-rejects`, such as 100%";
        Err(Error::failed(format!("stopped after {rejected} rejected rows, {problem}")).help(help))
    }

    fn seconds(&self) -> f64 {
        self.earlier_seconds + self.started.elapsed().as_secs_f64()
    }

    /// The report of a run that has ended, with `error` if it failed.
    pub fn report(mut self, phases: Vec<PhasePlan>, error: Option<Error>) -> Report {
        // The rejects of a run that failed are worth reading, whether or not a checkpoint covers them.
        let _ = self.rejects.sync();
        let counts = self.account.total();
        let status = match (&error, counts) {
            (Some(_), _) => Status::Failed,
            (None, Counts { unknown: 0, rejected, .. }) if rejected == 0 || self.budget.is_some() => Status::Succeeded,
            (None, _) => Status::Rejects,
        };
        Report {
            status,
            counts,
            seconds: self.seconds(),
            run: self.dir.name.clone(),
            retries: self.checkpoint.retries,
            bytes: self.checkpoint.bytes,
            rejects_file: (counts.rejected + counts.unknown > 0).then(|| self.rejects.path().to_owned()),
            tables: self.account.tables,
            first_rejects: self.account.first_rejects,
            reasons: self.account.reasons,
            phases,
            mappings: self.checkpoint.mappings,
            notes: self.checkpoint.notes,
            resumable: self.resumable && error.is_some(),
            error,
        }
    }
}
