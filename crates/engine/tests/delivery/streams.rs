//! Streams into a graph, against a model that applies one change after another.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, StringArray};
use arrow::datatypes::Int64Type;
use graphferry_connector::*;
use graphferry_engine::{Connectors, Host, Monitor, Progress, Report, Run, Status};
use graphferry_job::{Endpoint, JobFile};
use graphferry_model::{Error, Origins, Positions, Result, Role, Table, Unit};
use parking_lot::Mutex;
use serde_json::json;

use crate::fakes::{Element, longs, rejects, table};

/// An element and its new value; `None` deletes it.
type Change = (Element, Option<i64>);

const JOB: &str = "
source: topic
target: graph
checkpoint_every: 1ms
wait_for_ends: 300ms
vertices:
  - {label: node, where: b IS NULL AND (value IS NULL OR value % 2 = 0), id: a, op: op, properties: [value]}
  - {label: node, where: b IS NULL AND value % 2 = 1, id: a, op: op, properties: [value]}
edges:
  - {label: link, where: b IS NOT NULL, from: a, to: b, op: op, properties: [value]}
";

#[derive(Default)]
struct State {
    graph: BTreeMap<Element, i64>,
    schema: Vec<Table>,
    committed: usize,
    has_ended: bool,
    writes: usize,
    asked_ids: usize,
}

#[derive(Clone, Default)]
struct World {
    changes: Arc<Vec<Change>>,
    /// The changes in an event.
    event: usize,
    /// A reader ends after this many events, as in a rebalance.
    restless: Option<usize>,
    is_endless: bool,
    /// The target fails for good at this write.
    fail_at: Option<usize>,
    fails_deletes: bool,
    /// Each event is a lot of its own.
    is_slow: bool,
    state: Arc<Mutex<State>>,
    stop: Arc<AtomicBool>,
    loads: Vec<Load>,
}

impl World {
    fn new(changes: Vec<Change>, event: usize) -> Self {
        Self { changes: changes.into(), event, ..Self::default() }
    }

    fn run(&self, dir: &tempfile::TempDir) -> Report {
        self.run_with(dir, "")
    }

    fn run_with(&self, dir: &tempfile::TempDir, settings: &str) -> Report {
        self.run_job(dir, format!("{JOB}{settings}"))
    }

    fn run_job(&self, dir: &tempfile::TempDir, job: String) -> Report {
        let (host, file) = (self.host(dir), JobFile::new(dir.path().join("job.yaml"), job));
        Run::new(file.job(&Default::default(), &|_| None).unwrap(), &host).execute(&host)
    }

    fn host(&self, dir: &tempfile::TempDir) -> Host<'_> {
        Host { connectors: self, monitor: self, state_dir: dir.path().join("state"), stop: self.stop.clone() }
    }

    fn rows(&self, changes: &[Change]) -> crate::fakes::Data {
        let optional = |values: Vec<Option<i64>>| Arc::new(Int64Array::from(values)) as ArrayRef;
        let ops = changes.iter().map(|(_, value)| if value.is_some() { "upsert" } else { "delete" });
        let columns = vec![
            ("a", longs(changes.iter().map(|((a, _), _)| *a))),
            ("b", optional(changes.iter().map(|((_, b), _)| *b).collect())),
            ("value", optional(changes.iter().map(|(_, value)| *value).collect())),
            ("op", Arc::new(StringArray::from_iter_values(ops))),
        ];
        let (table, rows) = table("topic", Role::Rows, columns);
        (Table { rows: None, ..table }, rows)
    }
}

fn apply(graph: &mut BTreeMap<Element, i64>, (element, value): Change) {
    match (element, value) {
        (_, Some(value)) => drop(graph.insert(element, value)),
        ((id, None), None) => graph.retain(|(from, to), _| *from != id && *to != Some(id)),
        (_, None) => drop(graph.remove(&element)),
    }
}

impl Connectors for World {
    fn source(&self, _: &Endpoint, _: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.clone()))
    }

    fn sink(&self, _: &Endpoint, _: &Context) -> Result<Box<dyn Sink>> {
        Ok(Box::new(self.clone()))
    }
}

impl Monitor for World {
    fn note(&self, _: &str) {}
    fn progress(&self, _: Progress) {}
}

impl Source for World {
    fn discover(&mut self, _: &[Selection]) -> Result<Catalog> {
        let splits = vec![Split { tables: vec!["topic".into()], spec: json!(0) }];
        Ok(Catalog { tables: vec![self.rows(&[]).0], splits, ..Catalog::default() })
    }

    fn stream(&self) -> Option<Stream> {
        Some(Stream { is_endless: self.is_endless, has_ended: self.state.lock().has_ended, ..Stream::default() })
    }

    fn read(&self, _: &Split, _: Option<&Cursor>, _: &[Table]) -> Result<Reader<'_>> {
        let mut next = self.state.lock().committed;
        let events = std::iter::from_fn(move || {
            let changes = &self.changes[next..self.changes.len().min(next + self.event)];
            if changes.is_empty() && !self.is_endless {
                self.state.lock().has_ended = true;
                return None;
            }
            // Lots of one event, and of several.
            std::thread::sleep(Duration::from_millis(if next.is_multiple_of(3) || changes.is_empty() { 3 } else { 0 }));
            std::thread::sleep(Duration::from_millis(if self.is_slow { 40 } else { 0 }));
            let origins = Origins { name: "topic".into(), unit: Unit::Line, positions: Positions::From(next as u64) };
            next += changes.len();
            let chunks = vec![Chunk { table: 0, rows: self.rows(changes).1, origins, bad: Vec::new() }];
            Some(Ok(Event::Rows { chunks, cursor: json!(next) }))
        });
        Ok(Box::new(events.take(self.restless.unwrap_or(usize::MAX))))
    }

    fn acknowledge(&self, _: &Split, cursor: &Cursor) -> Result<()> {
        let cursor = cursor.as_u64().unwrap() as usize;
        self.state.lock().committed = cursor;
        self.stop.fetch_or(self.is_endless && cursor == self.changes.len(), Ordering::Relaxed);
        Ok(())
    }
}

impl Sink for World {
    fn traits(&self) -> Traits {
        Traits {
            delivery: Delivery::Direct,
            graph: true,
            multi_label: false,
            dangling_is_legal: false,
            shared_properties: false,
            statements: false,
            max_rows: 16,
            max_bytes: 1 << 20,
            max_lanes: 4,
        }
    }

    fn describe(&self) -> Result<Vec<Table>> {
        Ok(self.state.lock().schema.clone())
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        // A replay has no changes, and is no stream.
        assert!(self.changes.is_empty() || loads.iter().all(|load| !load.fresh));
        Ok(SinkPlan { tables: loads.iter().map(TablePlan::unchanged).collect(), notes: Vec::new() })
    }

    fn prepare(&mut self, loads: &[Load], _: &Start) -> Result<()> {
        self.loads = loads.to_vec();
        let schema = &mut self.state.lock().schema;
        schema.retain(|table| loads.iter().all(|load| load.table.name != table.name));
        schema.extend(loads.iter().map(|load| load.table.clone()));
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let column = |name| batch.rows[0].column_by_name(name).map(|array| array.as_primitive::<Int64Type>());
        let first = column("~from").or(column("~id")).unwrap();
        let mut state = self.state.lock();
        state.writes += 1;
        if self.fail_at.is_some_and(|write| state.writes >= write) || self.fails_deletes && batch.op == Op::Delete {
            return Err(Error::failed("the store has gone").into());
        }
        for row in 0..first.len() {
            let (from, to) = (first.value(row), column("~to").map(|to| to.value(row)));
            let value = (batch.op == Op::Write).then(|| column("value").unwrap().value(row));
            if let (Some(to), Some(_)) = (to, value) {
                assert!([from, to].iter().all(|end| state.graph.contains_key(&(*end, None))));
                assert_eq!(self.loads[batch.load].table.links.len(), 1);
            }
            apply(&mut state.graph, ((from, to), value));
        }
        Ok(Written::default())
    }

    fn lookup(&self, _: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        let mut state = self.state.lock();
        state.asked_ids += ids.len();
        let found = |id: &str| state.graph.get(&(id.parse().unwrap(), None));
        Ok(ids.iter().flatten().map(|id| found(id).map(|_| Found { label: "node".into(), assigned: None })).collect())
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        Ok(())
    }
}

/// Changes in which every edge has its vertices, and the graph that they leave.
fn workload(seed: u64) -> (Vec<Change>, BTreeMap<Element, i64>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let (mut changes, mut model) = (Vec::new(), BTreeMap::new());
    for value in 0..1500 {
        let element = (random.i64(0..12), (random.u8(..3) > 0).then(|| random.i64(0..12)));
        let change = (element, (random.u8(..5) > 0).then_some(value));
        let has_ends = element.1.is_none_or(|to| [element.0, to].iter().all(|end| model.contains_key(&(*end, None))));
        if has_ends || change.1.is_none() {
            apply(&mut model, change);
            changes.push(change);
        }
    }
    (changes, model)
}

#[test]
fn a_stream_ends_as_if_each_change_came_alone() {
    for (seed, event, restless) in [(1, 7, None), (2, 50, None), (3, 2000, None), (4, 31, Some(5))] {
        let (changes, model) = workload(seed);
        let world = World { restless, ..World::new(changes, event) };
        let report = world.run(&tempfile::tempdir().unwrap());
        assert_eq!(
            (report.status, report.counts.written),
            (Status::Succeeded, world.changes.len() as u64),
            "{:?}",
            report.error
        );
        assert_eq!(world.state.lock().graph, model);
        assert_eq!(world.state.lock().committed, world.changes.len());
    }
}

#[test]
fn changes_that_come_again_after_a_failure_leave_the_same_graph() {
    let (changes, model) = workload(5);
    let (world, dir) = (World::new(changes, 41), tempfile::tempdir().unwrap());
    for write in [10, 35, 60] {
        assert_eq!(World { fail_at: Some(write), ..world.clone() }.run(&dir).status, Status::Failed);
        assert!(world.state.lock().committed < world.changes.len());
    }
    let report = world.run(&dir);
    assert_eq!(world.state.lock().graph, model, "{:?}", report.error);
}

#[test]
fn an_edge_waits_for_its_vertices_but_not_for_ever() {
    let changes = vec![
        ((1, Some(2)), Some(10)),
        ((1, Some(2)), Some(11)),
        ((2, Some(1)), Some(12)),
        ((2, Some(1)), None),
        ((1, Some(3)), Some(13)),
        ((1, Some(4)), Some(14)),
        ((4, None), None),
        ((1, None), Some(0)),
        ((2, None), Some(0)),
        ((4, None), Some(0)),
    ];
    let (world, dir) = (World { is_endless: true, ..World::new(changes, 1) }, tempfile::tempdir().unwrap());
    let report = world.run(&dir);
    assert_eq!((report.status, report.counts.written), (Status::Rejects, 9), "{:?}", report.error);
    assert_eq!(rejects(&report), [(4, "\"there is no vertex 3 in this run or at the target\"".to_owned())]);
    let edges: Vec<_> = world.state.lock().graph.clone().into_iter().filter(|((_, to), _)| to.is_some()).collect();
    assert_eq!(edges, [((1, Some(2)), 11)]);
}

#[test]
fn a_graph_that_was_empty_is_not_asked_for_vertices_and_no_id_changes_its_label() {
    let job = JOB.replace("{label: node, where: b IS NULL AND value", "{label: odd, where: b IS NULL AND value");
    let job = job.replace("id: a,", "id: a, ids: global,");
    let job = job.replace("from: a, to: b", "from: {label: node, id: a}, to: {label: node, id: b}");
    let changes = vec![((1, None), Some(0)), ((2, None), Some(2)), ((1, Some(2)), Some(4)), ((1, None), Some(1))];
    let (world, dir) = (World { is_slow: true, ..World::new(changes, 1) }, tempfile::tempdir().unwrap());
    let is_taken = |report: &Report| matches!(&rejects(report)[..], [(_, why)] if why.contains("belongs to a `node`"));
    let report = world.run_job(&dir, job.clone());
    assert!(is_taken(&report) && report.counts.written == 3, "{report:?}");
    assert_eq!(world.state.lock().asked_ids, 0);

    let later = World { changes: [&world.changes[..], &[((2, None), Some(3))]].concat().into(), ..world.clone() };
    world.state.lock().has_ended = false;
    assert!(is_taken(&later.run_job(&tempfile::tempdir().unwrap(), job)));
    assert_eq!(world.state.lock().graph.values().collect::<Vec<_>>(), [&0, &4, &2]);
}

#[test]
fn the_rejects_of_several_runs_share_a_file_and_are_replayed_in_order() {
    let changes = [((1, None), Some(0)), ((1, Some(2)), Some(10)), ((1, Some(2)), Some(11)), ((2, None), Some(0))];
    let (world, dir) = (World::new(Vec::new(), 1), tempfile::tempdir().unwrap());
    for (produced, status) in [(2, Status::Rejects), (3, Status::Rejects), (4, Status::Succeeded)] {
        world.state.lock().has_ended = false;
        let world = World { changes: changes[..produced].to_vec().into(), ..world.clone() };
        let report = world.run_with(&dir, "rejects: rejects.jsonl");
        assert_eq!(report.status, status, "{:?}", report.error);
    }
    let host = world.host(&dir);
    let report = Run::replay(&dir.path().join("rejects.jsonl"), &host).unwrap().execute(&host);
    assert_eq!((report.status, report.counts.written), (Status::Succeeded, 2), "{:?}", report.error);
    assert_eq!(world.state.lock().graph[&(1, Some(2))], 11);
}

#[test]
fn a_share_of_rejects_is_judged_when_the_stream_ends() {
    // Each of the three mappings reads both changes.
    for (budget, status) in [("17%", Status::Succeeded), ("16%", Status::Failed)] {
        let world = World::new(vec![((1, None), Some(0)), ((1, Some(2)), Some(10))], 1);
        let report = world.run_with(&tempfile::tempdir().unwrap(), &format!("max_rejects: {budget}"));
        assert_eq!((report.status, report.counts.rejected), (status, 1), "{:?}", report.error);
    }
}

#[test]
fn an_edge_that_waits_is_not_acknowledged_when_a_later_write_fails() {
    // The delete makes the engine take the waiting edge up again, and then fails.
    let changes = vec![((1, None), Some(0)), ((1, Some(2)), Some(10)), ((3, None), Some(0)), ((3, None), None)];
    let world = World { is_slow: true, fails_deletes: true, ..World::new(changes, 1) };
    assert_eq!(world.run(&tempfile::tempdir().unwrap()).status, Status::Failed);
    assert!(world.state.lock().committed <= 1);
}
