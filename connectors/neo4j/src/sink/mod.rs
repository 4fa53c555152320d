//! Writing: a graph by statements that we make, or rows by the user's own.

mod design;
mod indexes;
mod replace;
mod rows;
mod statements;
mod stored;
mod write;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use arrow::array::{RecordBatch, StringArray};
use graphferry_connector::{
    Batch, Context, Fate, Found, Load, Order, Sink, SinkPlan, Start, Traits, WriteError, Written,
};
use graphferry_model::{Mode, Result, Table};
pub use rows::{Rows, Statement};

use self::stored::Labels;
use crate::schema::{Label, RECORDS};
use crate::wire::{Client, Transactions, lock};

/// A commit costs the server about as much for each node that it touches as for each row, so batches are large.
const MAX_ROWS: usize = 20_000;
const MAX_BYTES: usize = 4 << 20;
const MAX_LANES: usize = 8;

/// A database as a graph.
pub struct Graph {
    client: Client,
    context: Context,
    /// The address's choice of a property for vertex ids.
    id_property: Option<String>,
    batch_rows: Option<usize>,
    transactions: Transactions,
    /// As `describe` has found them, and then as `prepare` has left them.
    labels: Mutex<Arc<Labels>>,
    targets: Vec<Target>,
    /// Held by a write that gives a node a further label or takes one away, which two could get wrong between them.
    relabelling: Mutex<()>,
    /// By load and [key](write::keys), the rows that an insert had found to exist when its answer was lost.
    refused: Mutex<HashSet<(usize, Vec<u8>)>>,
}

/// A load, and where it goes.
struct Target {
    load: Load,
    label: Label,
    /// None of the rows to come is stored, so they are created without a search.
    only_creates: AtomicBool,
}

impl Graph {
    pub fn new(client: Client, id_property: Option<String>, batch_rows: Option<usize>, context: Context) -> Self {
        let transactions = Transactions::new(&context.run);
        let (labels, targets, relabelling, refused) = Default::default();
        Self { client, context, id_property, batch_rows, transactions, labels, targets, relabelling, refused }
    }

    fn labels(&self) -> Arc<Labels> {
        lock(&self.labels).clone()
    }

    fn read_labels(&self) -> Result<Labels> {
        Labels::read(&self.client, self.id_property.as_deref(), &self.context)
    }
}

impl Sink for Graph {
    fn traits(&self) -> Traits {
        Traits { graph: true, multi_label: true, ..traits(self.batch_rows.unwrap_or(MAX_ROWS), MAX_LANES) }
    }

    fn has_own_ids(&self) -> bool {
        true
    }

    fn describe(&self) -> Result<Vec<Table>> {
        *lock(&self.labels) = self.read_labels()?.without_stale_types().into();
        Ok(self.labels().tables())
    }

    fn store(&self) -> Result<Option<String>> {
        Ok(Some(self.client.store.clone()))
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let stored = self.labels();
        let labels = design::labels(loads, &stored, self.id_property.as_deref())?;
        replace::check(&self.client, loads, &stored)?;
        let pairs = || loads.iter().zip(&labels);
        let mut notes: Vec<_> = pairs().flat_map(|(load, label)| design::notes(load, label, &stored)).collect();
        let is_unrecorded = |load: &Load| stored.get(load.table.role, &load.table.name).is_none_or(|it| it.is_foreign);
        if loads.iter().any(|load| load.mode != Mode::Delete && is_unrecorded(load)) {
            notes.push(format!("each label gets one `{RECORDS}` node, which records its rules and types"));
        }
        Ok(SinkPlan { tables: pairs().map(|(load, label)| design::table_plan(load, label)).collect(), notes })
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        // A commit of a killed process can still be under way.
        self.transactions.resume();
        self.transactions.check_lost(&self.client)?;
        let stored = self.read_labels()?;
        let mut stored = if *start == Start::Fresh { stored.without_stale_types() } else { stored };
        let labels = design::labels(loads, &stored, self.id_property.as_deref())?;
        if *start == Start::Fresh {
            let written = || loads.iter().zip(&labels).filter(|(load, _)| load.mode != Mode::Delete);
            replace::empty(&self.client, loads, &self.context)?;
            indexes::build_keys(&self.client, written().map(|(_, label)| label), &self.context)?;
            written().try_for_each(|(_, label)| label.save(&self.client))?;
        }
        let target = |(load, label): (&Load, &Label)| {
            let before = stored.get(load.table.role, &load.table.name);
            let is_empty = load.mode == Mode::Replace || before.is_none_or(|it| it.label.table.rows == Some(0));
            let creates = matches!(load.mode, Mode::Upsert | Mode::Replace | Mode::Insert | Mode::Skip);
            let is_new = *start == Start::Fresh && is_empty && load.fresh && load.distinct && load.shares.is_empty();
            // `eliminate` stores something other than the row even in a new element.
            let only_creates = (creates && is_new && load.update.is_empty()).into();
            Target { load: load.clone(), label: label.clone(), only_creates }
        };
        self.targets = loads.iter().zip(&labels).map(target).collect();
        labels.into_iter().for_each(|label| stored.set(label));
        *lock(&self.labels) = stored.into();
        Ok(())
    }

    fn order(&self, _load: usize, rows: &RecordBatch) -> Option<Order> {
        Some(Order { keys: write::keys(rows, &self.labels()), second: None, apart: false })
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let written = self.write_batch(batch);
        if matches!(written, Err(WriteError::Unknown(_))) {
            self.targets[batch.load].only_creates.store(false, Ordering::SeqCst);
        }
        written
    }

    fn settle(&self, batch: &Batch) -> Result<Vec<Fate>> {
        self.transactions.check_lost(&self.client)?;
        match self.targets[batch.load].load.mode {
            Mode::Insert => Ok(self.settle_insert(batch)?),
            _ => Ok(vec![Fate::Unknown; batch.len()]),
        }
    }

    fn lookup(&self, label: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        self.labels().find(&self.client, label, ids)
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        let written = self.targets.iter().filter(|target| target.load.mode != Mode::Delete);
        indexes::build(&self.client, written.map(|target| &target.load.table), &self.context)
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.client.execute_once(statement)
    }
}

/// Those of a sink for plain rows.
fn traits(max_rows: usize, max_lanes: usize) -> Traits {
    Traits { statements: true, max_rows, max_bytes: MAX_BYTES, max_lanes, ..Traits::ROWS }
}
