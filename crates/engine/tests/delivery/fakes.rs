//! A source and a graph in memory, with the faults that real stores do not give on request.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use graphferry_connector::*;
use graphferry_engine::{Connectors, Host, Monitor, Progress, Report, Run};
use graphferry_job::{Endpoint, Job, Phase, Settings};
use graphferry_model::{Column, Error, Origins, Positions, Result, Role, Table, Type, Unit};
use parking_lot::Mutex;
use serde_json::json;

/// A table and its rows, cut into splits of `SPLIT` rows and events of `EVENT`.
pub type Data = (Table, RecordBatch);
const SPLIT: usize = 700;
const EVENT: usize = 100;

pub fn table(name: &str, role: Role, columns: Vec<(&str, ArrayRef)>) -> Data {
    let typed = columns.iter().map(|(name, array)| Column::new(*name, Type::of(array.data_type()))).collect();
    let table = Table { rows: Some(columns[0].1.len() as u64), ..Table::new(name, role, typed) };
    let rows = RecordBatch::try_new(table.schema(), columns.into_iter().map(|(_, array)| array).collect());
    (table, rows.unwrap())
}

pub fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

/// An element of the store: a vertex is `(id, None)`.
pub type Element = (i64, Option<i64>);

/// How the store and the source misbehave.
#[derive(Clone, Default)]
pub struct Faults {
    /// One write in this many is busy, refused, or loses its request or its answer.
    pub one_in: Option<u32>,
    /// Writes add to `value`, so they are not safe to repeat.
    pub sums: bool,
    /// The store can tell whether it holds a batch.
    pub settles: bool,
    /// At this write, the state and the store are copied, as a `kill -9` would leave them.
    pub kill_at: Option<usize>,
    /// The source lists one split a table, finds the others while reading, and keeps dropping its connection.
    pub restless_source: bool,
    /// The store is sharded, keeps an edge in two halves, and takes it whatever its ends are.
    pub halves: bool,
    /// At this write, the user asks to stop.
    pub stop_at: Option<usize>,
}

#[derive(Clone, Default)]
pub struct Store {
    pub elements: BTreeMap<Element, i64>,
    /// The second half of each edge.
    pub reversed: BTreeMap<Element, i64>,
    pub writes: usize,
    pub lookups: usize,
    pub largest_batch: usize,
    reads: usize,
}

pub struct World {
    pub data: Vec<Data>,
    pub faults: Faults,
    pub store: Mutex<Store>,
    pub at_kill: Mutex<Option<Store>>,
    pub acknowledged: Mutex<Vec<u64>>,
    pub notes: Mutex<Vec<String>>,
    pub dir: tempfile::TempDir,
    stop: Arc<AtomicBool>,
    random: Mutex<fastrand::Rng>,
}

impl World {
    pub fn new(data: Vec<Data>, faults: Faults) -> Arc<Self> {
        let (dir, random) = (tempfile::tempdir().unwrap(), Mutex::new(fastrand::Rng::with_seed(5)));
        Arc::new(Self {
            data,
            faults,
            store: Mutex::default(),
            at_kill: Mutex::default(),
            acknowledged: Mutex::default(),
            notes: Mutex::default(),
            stop: Arc::default(),
            dir,
            random,
        })
    }

    fn execute(self: &Arc<Self>, state: &str, run: impl FnOnce(&Host) -> Run) -> Report {
        let link = Link(self.clone());
        let host =
            Host { connectors: &link, monitor: &link, state_dir: self.dir.path().join(state), stop: self.stop.clone() };
        let report = run(&host).execute(&host);
        let counts = report.counts;
        assert_eq!(counts.read, counts.written + counts.rejected + counts.filtered + counts.unknown);
        report
    }

    /// Copies everything, with windows so small that there are many.
    pub fn copy(self: &Arc<Self>, settings: Settings) -> Report {
        let phase =
            Phase { source: Some(Endpoint::new("source")), target: Endpoint::new("target"), ..Phase::default() };
        let settings =
            Settings { memory: Some(1 << 20), checkpoint_every: Some(std::time::Duration::from_millis(2)), ..settings };
        let job = Job { base_dir: self.dir.path().into(), phases: vec![phase], settings, ..Job::default() };
        self.execute("state", |host| Run::new(job, host))
    }

    /// A world with other data and the same store.
    pub fn then(&self, data: Vec<Data>) -> Arc<Self> {
        let next = Self::new(data, self.faults.clone());
        *next.store.lock() = self.store.lock().clone();
        next
    }

    /// Goes back to the moment of the kill, and resumes with other lanes and other windows.
    pub fn resume_from_kill(self: &Arc<Self>) -> Report {
        *self.store.lock() = self.at_kill.lock().clone().expect("the run was killed");
        self.execute("killed", |host| {
            let mut run = Run::resume(None, host).unwrap();
            (run.job.settings.parallel, run.job.settings.memory) = (Some(3), Some(3 << 20));
            run
        })
    }
}

/// The rejects of a run, as the line and the reason of each.
pub fn rejects(report: &Report) -> Vec<(u64, String)> {
    let text = report.rejects_file.as_ref().map(|path| std::fs::read_to_string(path).unwrap()).unwrap_or_default();
    let lines = text.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut rejects: Vec<_> =
        lines.map(|line| (line["origin"]["line"].as_u64().unwrap(), line["reason"].to_string())).collect();
    rejects.sort();
    rejects
}

/// The checkpoint goes first: whatever it counts on was written before it.
fn copy_state(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    let mut entries: Vec<PathBuf> = std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort_by_key(|path| !path.ends_with("checkpoint.json"));
    for name in entries.iter().filter_map(|path| path.file_name()).chain(["rejects.jsonl".as_ref(), "work".as_ref()]) {
        if from.join(name).is_dir() {
            copy_state(&from.join(name), &to.join(name));
        } else {
            // A draft can be renamed meanwhile, and there need not be rejects.
            let _ = std::fs::copy(from.join(name), to.join(name));
        }
    }
}

struct Link(Arc<World>);

impl Connectors for Link {
    fn source(&self, _: &Endpoint, _: &Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(Link(self.0.clone())))
    }

    fn sink(&self, _: &Endpoint, _: &Context) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Link(self.0.clone())))
    }
}

impl Monitor for Link {
    fn note(&self, note: &str) {
        self.0.notes.lock().push(note.to_owned());
    }

    fn progress(&self, _: Progress) {}
}

impl Source for Link {
    fn discover(&mut self, _: &[Selection]) -> Result<Catalog> {
        let restless = self.0.faults.restless_source;
        let splits = self.0.data.iter().flat_map(|(table, rows)| {
            let starts = (0..rows.num_rows()).step_by(SPLIT).take(if restless { 1 } else { usize::MAX });
            starts.map(|start| Split { tables: vec![table.name.clone()], spec: json!(start) })
        });
        let tables = self.0.data.iter().map(|(table, _)| table.clone()).collect();
        Ok(Catalog { tables, splits: splits.collect(), ordered: !restless, ..Catalog::default() })
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let (table, rows) = self.0.data.iter().find(|(table, _)| table.name == tables[0].name).unwrap();
        let first = split.spec.as_u64().unwrap() as usize;
        let end = rows.num_rows().min(first + SPLIT);
        let restless = self.0.faults.restless_source;
        let next = Split { spec: json!(end), ..split.clone() };
        let found = (restless && cursor.is_none() && end < rows.num_rows())
            .then(|| Ok(Event::Found { split: next, cursor: json!(first) }));
        let start = cursor.map_or(first, |cursor| cursor.as_u64().unwrap() as usize);
        let events = (start..end).step_by(EVENT).map(move |start| {
            let mut store = self.0.store.lock();
            store.reads += 1;
            if restless && store.reads.is_multiple_of(9) {
                return Err(Error::transient("connection reset"));
            }
            let origins = Origins {
                name: table.name.as_str().into(),
                unit: Unit::Line,
                positions: Positions::From(start as u64),
            };
            let rows = rows.slice(start, EVENT.min(end - start));
            let cursor = json!(start + rows.num_rows());
            Ok(Event::Rows { chunks: vec![Chunk { table: 0, rows, origins, bad: Vec::new() }], cursor })
        });
        Ok(Box::new(found.into_iter().chain(events)))
    }

    fn acknowledge(&self, _: &Split, cursor: &Cursor) -> Result<()> {
        let cursor = cursor.as_u64().unwrap();
        // Where nothing is rejected or unknown, every acknowledged row must be in the store.
        if self.0.faults.settles {
            assert!(cursor <= self.0.store.lock().elements.len() as u64);
        }
        self.0.acknowledged.lock().push(cursor);
        Ok(())
    }
}

fn elements(batch: &Batch) -> Vec<(Element, i64)> {
    let column = |name| batch.rows[0].column_by_name(name).map(|array| array.as_primitive::<Int64Type>());
    let first = column("~from").or(column("~id")).unwrap();
    let row = |row| ((first.value(row), column("~to").map(|to| to.value(row))), column("value").unwrap().value(row));
    (0..batch.len()).map(row).collect()
}

impl Sink for Link {
    fn traits(&self) -> Traits {
        Traits {
            delivery: Delivery::Direct,
            graph: true,
            multi_label: false,
            dangling_is_legal: self.0.faults.halves,
            shared_properties: false,
            statements: false,
            max_rows: 200,
            max_bytes: 1 << 20,
            max_lanes: 8,
        }
    }

    fn describe(&self) -> Result<Vec<Table>> {
        let is_loaded = self.0.faults.halves && !self.0.store.lock().elements.is_empty();
        Ok(Vec::from_iter(is_loaded.then(|| Table::new("node", Role::Vertices, vec![Column::new("~id", Type::Int64)]))))
    }

    fn order(&self, _: usize, rows: &RecordBatch) -> Option<Order> {
        let column = |name| rows.column_by_name(name).map(|array| array.as_primitive::<Int64Type>().values());
        let (from, to) = column("~from").zip(column("~to")).filter(|_| self.0.faults.halves)?;
        let keys = |first: &[i64], second: &[i64]| {
            BinaryArray::from_iter_values(
                first.iter().zip(second).map(|(a, b)| [a.to_be_bytes(), b.to_be_bytes()].concat()),
            )
        };
        Some(Order { keys: keys(from, to), second: Some(keys(to, from)), apart: true })
    }

    fn streams(&self, _: usize, _: Half) -> usize {
        if self.0.faults.halves { 3 } else { 1 }
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let plan = |load| TablePlan { repeatable: !self.0.faults.sums, ..TablePlan::unchanged(load) };
        Ok(SinkPlan { tables: loads.iter().map(plan).collect(), notes: Vec::new() })
    }

    fn prepare(&mut self, _: &[Load], _: &Start) -> Result<()> {
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let World { faults, dir, .. } = &*self.0;
        let fault = faults.one_in.map(|one_in| self.0.random.lock().u32(..4 * one_in));
        let rows = elements(batch);
        match fault {
            Some(0) => return Err(WriteError::Busy { reason: "too busy".into(), wait: None }),
            Some(1) => return Err(WriteError::Retry("refused".into())),
            Some(2) => return Err(WriteError::Unknown("the request was lost".into())),
            _ if rows.len() > 64 => return Err(WriteError::TooLarge("at most 64".into())),
            _ if rows.iter().any(|(_, value)| *value < 0) => return Err(WriteError::BadRows("negative value".into())),
            _ => {}
        }
        let mut store = self.0.store.lock();
        store.largest_batch = store.largest_batch.max(rows.len());
        for (element, value) in rows {
            if faults.halves && element.1.is_some() && batch.half != Half::First {
                assert!(batch.half == Half::Both || store.elements.contains_key(&element));
                store.reversed.insert(element, value);
            }
            if batch.half != Half::Second {
                let before = store.elements.remove(&element).filter(|_| faults.sums).unwrap_or(0);
                store.elements.extend((batch.op == Op::Write).then_some((element, before + value)));
            }
        }
        store.writes += 1;
        self.0.stop.fetch_or(faults.stop_at == Some(store.writes), Ordering::Relaxed);
        if faults.kill_at == Some(store.writes) {
            copy_state(&dir.path().join("state"), &dir.path().join("killed"));
            *self.0.at_kill.lock() = Some(store.clone());
        }
        if fault == Some(3) { Err(WriteError::Unknown("the answer was lost".into())) } else { Ok(Written::default()) }
    }

    fn settle(&self, batch: &Batch) -> Result<Vec<Fate>> {
        let store = self.0.store.lock();
        let fate = |(element, _)| match store.elements.contains_key(&element) {
            _ if !self.0.faults.settles => Fate::Unknown,
            true => Fate::Written,
            false => Fate::Missing,
        };
        Ok(elements(batch).into_iter().map(fate).collect())
    }

    fn lookup(&self, _: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        let mut store = self.0.store.lock();
        store.lookups += ids.len();
        let found = |id: &str| {
            store.elements.get(&(id.parse().unwrap(), None)).map(|_| Found { label: "node".into(), assigned: None })
        };
        Ok(ids.iter().flatten().map(found).collect())
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        Ok(())
    }
}
