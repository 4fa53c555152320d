//! Plain rows, written by the user's own statement.

use std::num::NonZeroUsize;

use arrow::array::{BinaryArray, RecordBatch};
use graphferry_connector::{
    Batch, Context, Load, Op, Options, Order, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, Mode, Result, RowError, Type, column};
use serde_json::json;

use crate::values::{Cells, Form};
use crate::wire::{Client, Failure, Pack, Session, Transactions, Unpack};

/// The column in which a statement can say how many rows it has written.
const WRITTEN: &str = "written";
/// Nothing is known of what a row costs the server.
const BATCH_ROWS: usize = 1000;
/// How many statements of one row go out before their answers are read. Far more could fill both ends' buffers.
const PIPELINE: usize = 100;

/// The user's statement, and how to run it.
pub struct Statement {
    cypher: String,
    /// The parameter that is a list of rows. Without one, the statement runs for each row, with its columns.
    batch: Option<String>,
    lanes: usize,
    repeatable: bool,
}

impl Statement {
    /// `None` without the option `cypher`.
    pub fn take(options: &mut Options) -> Result<Option<Self>> {
        let Some(cypher) = options.take::<String>("cypher")? else { return Ok(None) };
        let named = options.take::<String>("batch_parameter")?;
        let is_name = |character: char| character.is_alphanumeric() || character == '_';
        let uses_batch = cypher.split("$batch").skip(1).any(|rest| !rest.starts_with(is_name));
        Ok(Some(Self {
            batch: named.or_else(|| uses_batch.then(|| "batch".to_owned())),
            cypher,
            lanes: options.take("lanes")?.map_or(1, NonZeroUsize::get),
            repeatable: options.take("repeatable")?.unwrap_or(false),
        }))
    }
}

pub struct Rows {
    client: Client,
    statement: Statement,
    batch_rows: Option<usize>,
    transactions: Transactions,
}

impl Rows {
    pub fn new(client: Client, statement: Statement, batch_rows: Option<usize>, context: &Context) -> Self {
        Self { client, statement, batch_rows, transactions: Transactions::new(&context.run) }
    }

    /// Runs the statement on rows that `pack` gives as maps.
    fn send(&self, session: &mut Session, rows: &[usize], pack: impl Fn(usize, &mut Vec<u8>)) -> Result<(), Failure> {
        let Statement { cypher, batch, .. } = &self.statement;
        let rows_each = if batch.is_some() { rows.len().max(1) } else { 1 };
        for together in rows.chunks(rows_each * PIPELINE) {
            for rows in together.chunks(rows_each) {
                let mut parameters = Vec::new();
                if let Some(name) = batch {
                    parameters.map(1);
                    parameters.text(name);
                    parameters.list(rows.len());
                }
                rows.iter().for_each(|row| pack(*row, &mut parameters));
                session.queue(cypher, &parameters);
            }
            together.chunks(rows_each).try_for_each(|rows| check_answer(session, rows.len()))?;
        }
        Ok(())
    }
}

/// Reads the answer to one run of the statement, and fails if that owns to having passed over rows.
fn check_answer(session: &mut Session, rows: usize) -> Result<(), Failure> {
    let (counts, mut written) = (session.columns()? == [WRITTEN], 0_i64);
    while let Some(record) = session.record()? {
        let mut record = Unpack(record);
        written = written.saturating_add(record.list().and_then(|_| record.int()).unwrap_or(0));
    }
    let short = || Failure::BadRows(format!("the statement passed over it, and gave {written} as `{WRITTEN}`"));
    if counts && written < rows as i64 { Err(short()) } else { Ok(()) }
}

impl Sink for Rows {
    fn traits(&self) -> Traits {
        super::traits(self.batch_rows.unwrap_or(BATCH_ROWS), self.statement.lanes)
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        for load in loads {
            if load.mode != Mode::Upsert || !load.update.is_empty() {
                return Err(Error::usage("with `cypher`, the statement alone says what is done with a row")
                    .help("leave `mode` and `update` out"));
            }
            load.options.clone().into_iter().collect::<Options>().finish()?;
        }
        let explained = self.client.execute(&format!("EXPLAIN {}", self.statement.cypher), json!({}));
        explained.map_err(|failure| Error::from(failure).context("option `cypher`"))?;
        let plan = |load| TablePlan { repeatable: self.statement.repeatable, ..TablePlan::unchanged(load) };
        let note = match &self.statement.batch {
            Some(name) => format!("the statement is given batches of rows as `${name}`"),
            None => "the statement runs for each row, with its columns as parameters; `UNWIND $batch` is faster".into(),
        };
        Ok(SinkPlan { tables: loads.iter().map(plan).collect(), notes: vec![note] })
    }

    fn prepare(&mut self, _loads: &[Load], start: &Start) -> Result<()> {
        if *start != Start::Fresh {
            self.transactions.resume();
        }
        Ok(())
    }

    /// Only the statement knows which rows are of one element. Any can be, so no write may pass a delete.
    fn order(&self, _load: usize, rows: &RecordBatch) -> Option<Order> {
        let keys = |_| BinaryArray::from_iter_values(vec![[0_u8]; rows.num_rows()]);
        rows.column_by_name(column::OP).map(keys).map(|keys| Order { keys, second: None, apart: false })
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        if batch.op == Op::Delete && !self.statement.cypher.contains(column::OP) {
            let reject = |row| RowError::new(row, "it is a delete, and the statement does not look at `~op`");
            return Ok(Written { rejected: (0..batch.len()).map(reject).collect(), assigned: None });
        }
        let rows = &batch.rows[0];
        let (mut columns, mut rejected) = (Vec::new(), Vec::new());
        for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let mut errors = Vec::new();
            columns.push((field.name(), Cells::new(array, &Form::of_parameter(&Type::of_field(field)), &mut errors)));
            rejected.extend(errors.into_iter().map(|error| error.in_column(field.name())));
        }
        rejected.sort_by_key(|error| error.row);
        rejected.dedup_by_key(|error| error.row);
        let is_sound = |row: &usize| rejected.binary_search_by_key(row, |error| error.row).is_err();
        let sound: Vec<usize> = (0..rows.num_rows()).filter(is_sound).collect();
        let pack = |row, out: &mut Vec<u8>| {
            out.map(columns.len());
            for (name, cells) in &columns {
                out.text(name);
                cells.write(row, out);
            }
        };
        self.transactions.write(&self.client, batch.len(), |session| self.send(session, &sound, pack))?;
        Ok(Written { rejected, assigned: None })
    }

    fn commit(&self, _unchanged: &[usize]) -> Result<()> {
        Ok(())
    }

    fn execute(&self, statement: &str) -> Result<()> {
        self.client.execute_once(statement)
    }
}
