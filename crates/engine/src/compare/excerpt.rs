//! Some stashed rows as the input of a run, and that run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use graphferry_connector::{Catalog, Cursor, Event, Reader, Selection, Source, Split};
use graphferry_job::{Endpoint, Job, Phase};
use graphferry_model::{Error, Result, Table};

use super::stash::{Slot, Stash};
use crate::env::Env;
use crate::flow::{Flow, Flows};
use crate::input::{Input, Inputs};
use crate::rows::{Name, Reject};
use crate::state::RunDir;
use crate::{Host, Report, Run};

/// Rows to load, with the flows that map them.
pub struct Excerpt {
    /// An input for each flow.
    pub inputs: Inputs,
    /// The flows.
    pub flows: Flows,
}

impl Excerpt {
    /// The rows in the `slots` of each flow.
    pub fn of(inputs: &Inputs, flows: &Flows, stash: &Arc<Stash>, slots: Vec<Vec<Slot>>) -> Self {
        let mut excerpt = Self::empty();
        for (flow, slots) in flows.all.iter().zip(slots) {
            let dangling_is_legal = inputs.all[flow.source.0].catalog.dangling_is_legal;
            let input = Self::input(flow.table.clone(), stash, slots);
            let table = input.catalog.tables[0].clone();
            excerpt.inputs.all.push(Input { catalog: Catalog { dangling_is_legal, ..input.catalog }, ..input });
            excerpt.flows.wanted.insert((flow.index, 0), flows.wanted[&flow.source].clone());
            let mut own = flow.clone();
            (own.source, own.reading, own.table) = ((flow.index, 0), 0, table);
            excerpt.flows.all.push(own);
        }
        excerpt
    }

    /// No flows.
    pub fn empty() -> Self {
        let mut inputs = Inputs::default();
        inputs.is_excerpt = true;
        Self { inputs, flows: Flows::default() }
    }

    /// An input of one table, whose rows are in these slots.
    pub fn input(table: Table, stash: &Arc<Stash>, slots: Vec<Slot>) -> Input {
        let split = |index: usize| Split { tables: vec![table.name.clone()], spec: index.into() };
        let catalog = Catalog {
            splits: (0..slots.len()).map(split).collect(),
            tables: vec![Table { rows: Some(slots.iter().map(|slot| slot.rows as u64).sum()), ..table }],
            ordered: true,
            versions: BTreeMap::from([("the stash".to_owned(), String::new())]),
            ..Catalog::default()
        };
        Input { source: Box::new(Stashed { stash: stash.clone(), slots }), catalog }
    }

    /// Keeps the flows that `keep` accepts, as it leaves them.
    pub fn retain(&mut self, keep: impl FnMut(&mut Flow) -> bool) {
        self.flows.all.retain_mut(keep);
        self.flows.all.iter_mut().enumerate().for_each(|(index, flow)| flow.index = index);
    }

    /// Whether it has any rows.
    pub fn has_rows(&self) -> bool {
        self.flows.all.iter().any(|flow| flow.table.rows != Some(0))
    }
}

struct Stashed {
    stash: Arc<Stash>,
    slots: Vec<Slot>,
}

impl Source for Stashed {
    fn discover(&mut self, _: &[Selection]) -> Result<Catalog> {
        Err(Error::failed("stashed rows come with their catalog"))
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, _: &[Table]) -> Result<Reader<'_>> {
        let slot = split.spec.as_u64().filter(|_| cursor.is_none()).and_then(|index| self.slots.get(index as usize));
        let event = |slot| Ok(Event::Rows { chunks: vec![self.stash.get(slot)?], cursor: true.into() });
        Ok(Box::new(slot.into_iter().map(event)))
    }
}

/// What to send to one target.
pub struct Writes<'a> {
    /// The target.
    pub target: &'a Endpoint,
    /// The statements to run at the end, if anything is sent.
    pub after: &'a [String],
    /// The elements to delete. They go first, since a vertex takes its edges along and an id can change its label.
    pub deletes: Option<Excerpt>,
    /// The rows to write.
    pub upserts: Option<Excerpt>,
}

impl Writes<'_> {
    /// Whether the target is to change.
    pub fn has_any(&self) -> bool {
        self.deletes.is_some() || self.upserts.is_some()
    }
}

/// Is told of each row that a phase rejects, and whether the target may have taken it after all.
pub type RejectWatcher<'a> = &'a (dyn Fn(usize, &Reject, bool) -> Result<()> + Sync);

/// What a run loads in place of its job's sources.
pub struct Excerpts<'a> {
    /// For each phase, unless it has nothing to do.
    pub phases: Vec<Option<Excerpt>>,
    /// The rows that need no writing, by label.
    pub left_out: Vec<(Name, u64)>,
    /// Hears of the rejects.
    pub watcher: RejectWatcher<'a>,
}

/// Sends rows in a run of two phases for each target: the deletes, then the rest. The run has its state in `dir`, where
/// it cannot be resumed: whoever compares again finds what is left to do.
pub fn write(
    job: &Job,
    host: &Host,
    dir: &Path,
    writes: Vec<Writes>,
    left_out: Vec<(Name, u64)>,
    watcher: RejectWatcher,
) -> Report {
    let mut job = Job { phases: Vec::new(), ..job.clone() };
    let own_rejects = job.settings.rejects.is_none().then(|| dir.join("rejects.jsonl"));
    job.settings.rejects = job.settings.rejects.or(own_rejects.clone());
    let mut phases = Vec::new();
    for writes in writes {
        let bare = Phase { target: writes.target.clone(), ..Phase::default() };
        let after = if writes.has_any() { writes.after.to_vec() } else { Vec::new() };
        job.phases.extend([bare.clone(), Phase { after, ..bare }]);
        phases.extend([writes.deletes, writes.upserts]);
    }
    let host = &Host { state_dir: dir.to_owned(), ..host.clone() };
    discard_runs(&job, host);
    let report = Run::new(job.clone(), host).execute_excerpts(host, &Excerpts { phases, left_out, watcher });
    discard_runs(&job, host);
    if let Some(empty) = own_rejects.filter(|_| report.rejects_file.is_none()) {
        let _ = std::fs::remove_file(empty);
    }
    Report { resumable: false, ..report }
}

/// Removes the runs in a folder that nobody is busy with, and what the unfinished ones have staged.
pub fn discard_runs(job: &Job, host: &Host) {
    let place = |job: &Job| job.phases.iter().map(|phase| phase.target.redacted()).collect::<Vec<_>>();
    for run in RunDir::list(&host.state_dir) {
        let Ok(_lock) = run.lock() else { continue };
        let phase = run.checkpoint().map_or(0, |checkpoint| checkpoint.phase);
        if phase < job.phases.len() && run.job().is_ok_and(|other| place(&other) == place(job)) {
            let env = Env { host, job, run: &run.name, phase, dir: run.work_dir().join(phase.to_string()) };
            let _ = env.sink().and_then(|sink| sink.abort());
        }
        run.remove();
    }
}
