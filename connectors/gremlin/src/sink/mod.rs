//! A Gremlin server as a sink.

mod find;
mod forms;
mod janus;
mod plan;
mod rows;
mod spread;
mod stored;
mod target;
mod types;
mod write;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::ThreadId;

use arrow::array::{Array, BinaryArray, RecordBatch, StringArray};
use graphferry_connector::{
    Address, Batch, Context, Fate, Found, Load, Op, Order, Sink, SinkPlan, Start, Traits, WriteError, Written,
};
use graphferry_model::{Error, Mode, Result, Role, Table};
use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use self::find::cut;
use self::forms::Form;
use self::rows::{MAX_ID_BYTES, Rows};
use self::stored::{IdKind, Label};
use self::target::Target;
use self::write::Writer;
use crate::listing::{self, PART_BYTES, patiently, start};
use crate::options::Endpoint;
use crate::spool::Lists;
use crate::vendor::GDB_ON_TINKERGRAPH;
use crate::wire::{Arg, Client, Failure, Kind, Request, Traversal, Value};

/// Opens a graph for writing.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let endpoint = Endpoint::take(&mut address, context)?;
    let partition_key = address.options.take("partition_key")?;
    address.options.finish()?;
    if endpoint.key.is_some() && endpoint.vendor.key.is_none() {
        return Err(Error::usage("only JanusGraph keeps the ids that are written to it in a property")
            .help("leave out the option `key`, or use janusgraph://"));
    }
    let mut client = Client::connect(endpoint)?;
    let answered = |failure: Failure| Error::from(failure).answered();
    if client.endpoint.vendor.scheme == "gdb" && is_tinkergraph(&client).map_err(answered)? {
        client.endpoint.vendor = &GDB_ON_TINKERGRAPH;
    }
    Ok(Box::new(Graph {
        probed: Form::probe(&client).map_err(answered)?,
        client,
        partition_key,
        labels: OnceLock::new(),
        id_kinds: BTreeMap::new(),
        targets: Vec::new(),
        proven: Default::default(),
        only_chains: AtomicBool::new(false),
        has_failed: AtomicBool::new(false),
        has_strays: Mutex::new(true),
        taken: Mutex::default(),
        turns: RwLock::new(()),
    }))
}

/// Jobs for GDB are tried out on TinkerGraph, which writes side by side would corrupt.
fn is_tinkergraph(client: &Client) -> Result<bool, Failure> {
    match client.run(&client.script("g.graph.getClass().simpleName == 'TinkerGraph' ? 1L : 0L", &[])) {
        Ok(answer) => Ok(answer.count()? == 1),
        Err(Failure { kind: Kind::Refused | Kind::Fatal(_), .. }) => Ok(false),
        Err(failure) => Err(failure),
    }
}

struct Graph {
    client: Client,
    /// The property that every vertex must have, and that cannot change.
    partition_key: Option<String>,
    /// The labels as the run found them.
    labels: OnceLock<Vec<Label>>,
    /// The type of the ids of each vertex label, once the run is prepared.
    id_kinds: BTreeMap<String, IdKind>,
    targets: Vec<Target>,
    probed: Form,
    /// Whether that form has written vertices, and whether edges.
    proven: [AtomicBool; 2],
    /// It failed where a chain did not.
    only_chains: AtomicBool,
    /// Some write has failed or was interrupted, so that even a new label can hold the rows of a batch.
    has_failed: AtomicBool,
    /// The server may still be busy with a write that we, or a killed run, have given up on.
    has_strays: Mutex<bool>,
    /// By lane, the rows that were written of the batch that has just been throttled.
    taken: Mutex<HashMap<ThreadId, Vec<usize>>>,
    /// See [`Graph::alone`].
    turns: RwLock<()>,
}

impl Graph {
    /// The property that holds our ids, where the server makes up its own.
    fn key(&self) -> Option<&str> {
        self.client.endpoint.key.as_deref()
    }

    fn form(&self) -> Form {
        if self.only_chains.load(Ordering::Relaxed) { Form::Chain } else { self.probed }
    }

    /// Keeps other writes away while a request changes or walks a graph that has no locks of its own.
    fn alone(&self) -> Option<RwLockWriteGuard<'_, ()>> {
        self.client.endpoint.vendor.serial.then(|| self.turns.write())
    }

    /// Where the server does not keep ids unique, a write that arrives after the look-up would store its rows twice.
    fn await_strays(&self) -> Result<(), Failure> {
        let mut has_strays = self.has_strays.lock();
        if *has_strays && self.key().is_some() {
            janus::await_writes(&self.client)?;
        }
        *has_strays = false;
        Ok(())
    }

    fn labels(&self) -> Result<&[Label]> {
        if let Some(labels) = self.labels.get() {
            return Ok(labels);
        }
        self.await_strays()?;
        let mut labels = stored::labels(&self.client)?;
        if self.key().is_some() {
            // Its schema says which properties cannot have several values, and so hold a list as one text.
            let keys = janus::keys(&self.client)?;
            for column in labels.iter_mut().flat_map(|label| &mut label.table.columns) {
                column.also.take_if(|_| keys.get(&column.name).is_some_and(|key| key.many.is_none()));
            }
        }
        Ok(self.labels.get_or_init(|| labels))
    }

    fn rows<'a>(&'a self, batch: &'a Batch) -> Result<Rows<'a>, Failure> {
        Rows::new(self, &self.targets[batch.load], &batch.rows[0])?.with_all_ends()
    }

    /// A request that removes as many of the first elements as it can name, and how many those are.
    fn dropping(&self, role: Role, ids: &[Value]) -> (Request, usize) {
        cut(&self.client, ids, |ids| {
            let ids = self.list(ids.iter().copied());
            self.client.request(&Traversal::new().step(start(role), [Arg::List(&ids)]).then("drop"))
        })
    }

    /// Lists the ids once, since each search for a label can go through the whole graph.
    fn empty(&self, table: &Table) -> Result<()> {
        let (client, dir) = (&self.client, &self.client.endpoint.context.work_dir);
        std::fs::create_dir_all(dir).map_err(|cause| Error::io("create", dir, cause))?;
        let path = dir.join("replaced");
        listing::list(client, table.role, Some(std::slice::from_ref(&table.name)), &path)?;
        let mut file = Lists::open(&path, 0)?;
        while let lists @ [_, ..] = &file.take(PART_BYTES)?[..] {
            for page in listing::pages(lists)? {
                let mut ids = &page[..];
                while !ids.is_empty() {
                    let (request, count) = self.dropping(table.role, ids);
                    patiently(client, || client.run(&request))?;
                    ids = &ids[count..];
                }
            }
        }
        Ok(())
    }
}

impl Sink for Graph {
    fn traits(&self) -> Traits {
        Traits {
            graph: true,
            shared_properties: self.key().is_some(),
            statements: true,
            max_rows: if self.probed == Form::Chain { 128 } else { 1000 },
            max_bytes: 1 << 20,
            max_lanes: if self.client.endpoint.vendor.serial { 4 } else { 32 },
            ..Traits::ROWS
        }
    }

    fn describe(&self) -> Result<Vec<Table>> {
        Ok(self.labels()?.iter().map(|label| label.table.clone()).collect())
    }

    fn as_read_back(&self, role: Role, _label: &str, rows: RecordBatch) -> Result<RecordBatch> {
        types::without_empty_lists(self.client.endpoint.vendor, role, &rows)
    }

    fn has_own_ids(&self) -> bool {
        self.key().is_some()
    }

    fn needs_global_ids(&self) -> bool {
        true
    }

    fn store(&self) -> Result<Option<String>> {
        Ok(self.client.endpoint.store())
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        self.design(loads)
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        let mut key_kind = None;
        if let Some(key) = self.key() {
            janus::create(&self.client, key, loads)?;
            let keys = janus::keys(&self.client)?;
            key_kind = Some(keys.get(key).and_then(|key| key.item.as_ref()).map(IdKind::of).unwrap_or_default());
        }
        let labels = self.labels()?;
        let targets: Vec<_> = loads
            .iter()
            .map(|load| Target::new(&self.client.endpoint, load, labels, key_kind))
            .collect::<Result<_>>()?;
        let stored = labels.iter().map(|label| (&label.table, label.ids));
        let all = stored.chain(targets.iter().map(|target| (&target.load.table, target.ids)));
        let kinds = all.filter(|(table, _)| table.role == Role::Vertices).map(|(table, ids)| (table.name.clone(), ids));
        (self.id_kinds, self.targets) = (kinds.collect(), targets);
        *self.has_failed.get_mut() = *start != Start::Fresh;
        let mut replaced = loads.iter().filter(|load| load.mode == Mode::Replace && *start == Start::Fresh);
        replaced.try_for_each(|load| self.empty(&load.table))
    }

    /// Edges that are found among those of their first end come together, so that those are read once.
    fn order(&self, load: usize, rows: &RecordBatch) -> Option<Order> {
        let target = self.targets.get(load).filter(|target| self.goes_by_ends(target))?;
        let rows = Rows::new(self, target, rows).ok()?;
        let key = |row| {
            let [from, to] = [0, 1].map(|side| rows.ends[side].ids.value(row));
            let edge = xxh3_128([from, to, rows.ids.value(row)].join("\0").as_bytes());
            [&xxh3_64(from.as_bytes()).to_be_bytes()[..], &edge.to_be_bytes()].concat()
        };
        Some(Order { keys: BinaryArray::from_iter_values((0..rows.ids.len()).map(key)), second: None, apart: false })
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        self.taken.lock().remove(&std::thread::current().id());
        let rows = self.rows(batch)?;
        if batch.op == Op::Delete { Writer::new(&rows).delete() } else { Writer::new(&rows).write() }
    }

    fn taken(&self, _batch: &Batch) -> Vec<usize> {
        self.taken.lock().remove(&std::thread::current().id()).unwrap_or_default()
    }

    fn settle(&self, batch: &Batch) -> Result<Vec<Fate>> {
        if batch.op == Op::Delete {
            return Ok(vec![Fate::Missing; batch.len()]);
        }
        Ok(Writer::new(&self.rows(batch)?).settle()?)
    }

    fn lookup(&self, label: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        let stored = self.labels()?.iter().filter(|stored| stored.table.role == Role::Vertices);
        let mut kinds: BTreeMap<&str, IdKind> = stored.map(|stored| (stored.table.name.as_str(), stored.ids)).collect();
        kinds.extend(self.id_kinds.iter().map(|(name, kind)| (name.as_str(), *kind)));
        kinds.retain(|name, _| label.is_none_or(|label| label == *name));
        let texts = || ids.iter().flatten().filter(|id| id.len() <= MAX_ID_BYTES);
        let kinds: BTreeSet<IdKind> = kinds.into_values().collect();
        let values: Vec<_> = kinds.into_iter().flat_map(|kind| texts().filter_map(move |id| kind.value(id))).collect();
        let found = self.by_id(Role::Vertices, &values, false)?;
        let vertex = |id: Option<&str>| {
            let stored = found.get(id?)?;
            let own = self
                .client
                .endpoint
                .vendor
                .labels(&stored.label)
                .find(|own| label.is_none_or(|label| label == *own))?;
            Some(Found { label: own.to_owned(), assigned: self.key().and(stored.id.id().integer()) })
        };
        Ok(ids.iter().map(vertex).collect())
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        Ok(())
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.client.run(&self.client.script(statement, &[])).map(drop).map_err(|failure| match failure.kind {
            Kind::Unreachable => failure.into(),
            _ => Error::from(failure).lasting(),
        })
    }
}
