//! HugeGraph as a target.
//!
//! Before the load, `design` works out the schema that the loads need, and `migrate` brings the
//! server's to it. A batch becomes `rows` for its load's `target`. If those say all there is to say
//! about their elements, `write` posts them as they are. Otherwise it reads what is stored, and
//! `merge` works out the result here, because the server's own batch update misses the stored
//! element for several kinds of id and gives wrong results for several types.

mod checks;
mod design;
mod indexes;
mod keys;
mod links;
mod lookup;
mod merge;
mod migrate;
mod orphans;
mod replace;
mod rows;
mod statement;
mod target;
mod write;

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::concat_batches;
use graphferry_connector::{
    Batch, Context, Fate, Found, Load, Op, Order, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, Mode, Result, Role, Table};
use serde_json::json;

use self::design::Design;
use self::rows::Rows;
use self::statement::Statement;
use self::target::Target;
use self::write::Writer;
use crate::schema::{SCHEME, Schema};
use crate::wire::{Client, MAX_LANES, of_statement, to_error};

pub struct HugeGraph {
    client: Client,
    /// Parent labels may be made, although RocksDB forgets them at a restart.
    sub_labels: bool,
    context: Context,
    /// As last fetched. Lookups come often, and use this.
    schema: Mutex<Option<Arc<Schema>>>,
    /// What statements that have yet to run will make of it.
    foreseen: Mutex<Option<Arc<Schema>>>,
    /// One per load; `None` for deletes from a label that does not exist.
    targets: Vec<Option<Target>>,
}

impl HugeGraph {
    pub fn new(client: Client, sub_labels: bool, context: Context) -> Self {
        Self { client, sub_labels, context, schema: Mutex::new(None), foreseen: Mutex::new(None), targets: Vec::new() }
    }

    fn fetch_schema(&self) -> Result<Arc<Schema>> {
        let foreseen = self.foreseen.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let schema = foreseen.map_or_else(|| Schema::fetch(&self.client).map(Arc::new), Ok)?;
        *self.schema.lock().unwrap_or_else(PoisonError::into_inner) = Some(schema.clone());
        Ok(schema)
    }

    fn schema(&self) -> Result<Arc<Schema>> {
        let known = self.schema.lock().unwrap_or_else(PoisonError::into_inner).clone();
        known.map_or_else(|| self.fetch_schema(), Ok)
    }

    fn writer(&self, load: usize) -> Result<Option<Writer<'_>>> {
        let target = self.targets.get(load).ok_or_else(|| Error::failed(format!("load {load} was not prepared")))?;
        let schema = self.schema()?;
        Ok(target.as_ref().map(|target| Writer { client: &self.client, schema, target }))
    }
}

fn records(batch: &Batch) -> Result<RecordBatch> {
    match &batch.rows[..] {
        [] => Err(Error::failed("a batch has no rows")),
        [only] => Ok(only.clone()),
        [first, ..] => Ok(concat_batches(first.schema_ref(), &batch.rows)?),
    }
}

impl Sink for HugeGraph {
    fn traits(&self) -> Traits {
        Traits {
            graph: true,
            shared_properties: true,
            statements: true,
            // The server's cap as shipped. Its label index makes larger batches dearer per row.
            max_rows: 500,
            max_bytes: 4 << 20,
            max_lanes: MAX_LANES,
            ..Traits::ROWS
        }
    }

    fn describe(&self) -> Result<Vec<Table>> {
        self.fetch_schema()?.tables(&self.client)
    }

    fn as_read_back(&self, role: Role, label: &str, rows: RecordBatch) -> Result<RecordBatch> {
        crate::source::as_read_back(&*self.schema()?, role, label, rows)
    }

    fn scheme(&self) -> &'static str {
        SCHEME
    }

    fn store(&self) -> Result<Option<String>> {
        Ok(self.schema()?.fingerprint.clone())
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let current = self.fetch_schema()?;
        orphans::check(&self.client, &current, loads)?;
        let design = Design::new(&current, loads, self.sub_labels)?;
        replace::doomed(&self.client, &current, loads)?;
        if loads.iter().any(|load| target::needs_gremlin(&current, load)) {
            self.client.check_gremlin()?;
        }
        // Values are converted here and not by the engine, so that `prepare` sees their own types
        // and can store those with the label.
        let table = |load| TablePlan { repeatable: target::is_repeatable(load), ..TablePlan::unchanged(load) };
        Ok(SinkPlan { tables: loads.iter().map(table).collect(), notes: design.notes })
    }

    fn prepare(&mut self, loads: &[Load], start: &Start) -> Result<()> {
        migrate::run(&self.client, &self.context, loads, self.sub_labels, start)?;
        let schema = self.fetch_schema()?;
        self.targets = loads.iter().map(|load| Target::new(&schema, load)).collect();
        Ok(())
    }

    fn order(&self, load: usize, rows: &RecordBatch) -> Option<Order> {
        Rows::identify(self.targets.get(load)?.as_ref()?, rows).ok()?.order(rows)
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let Some(writer) = self.writer(batch.load)? else { return Ok(Written::default()) };
        if batch.op == Op::Delete || writer.target.load.mode == Mode::Delete {
            writer.delete(&records(batch)?)
        } else {
            writer.write(&records(batch)?)
        }
    }

    fn settle(&self, batch: &Batch) -> Result<Vec<Fate>> {
        match self.writer(batch.load)? {
            Some(writer) if batch.op == Op::Write && !target::is_repeatable(&writer.target.load) => {
                writer.settle(&records(batch)?).map_err(to_error)
            }
            // Sending these again is as good as finding out.
            _ => Ok(vec![Fate::Missing; batch.len()]),
        }
    }

    fn lookup(&self, label: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        lookup::run(&self.client, &*self.schema()?, label, ids).map_err(to_error)
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        for target in self.targets.iter().flatten().filter(|target| !target.load.table.indexes.is_empty()) {
            let schema = Schema::fetch(&self.client)?;
            for index in indexes::wanted(&schema, &target.load.table) {
                migrate::build_index(&self.client, &self.context, &index)?;
            }
        }
        Ok(())
    }

    fn foresee(&self, statements: &[String]) -> Result<bool> {
        let Some(statements) = statements.iter().map(|text| Statement::parse(text)).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        let mut schema = Schema::fetch(&self.client)?;
        for (index, statement) in statements.into_iter().enumerate() {
            statement.and_then(|it| it.foresee(&mut schema)).map_err(|error| error.in_job(format!("[{index}]")))?;
        }
        *self.foreseen.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(schema));
        Ok(true)
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.foreseen.lock().unwrap_or_else(PoisonError::into_inner).take();
        if let Some(statement) = Statement::parse(statement) {
            return statement?.run(&self.client, &self.context);
        }
        self.client.gremlin(statement, json!({})).map(drop).map_err(of_statement)
    }
}
