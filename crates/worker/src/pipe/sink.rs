//! Gives the caller the rows of a job, each table's in the order of the input.

use graphferry_connector::{
    Batch, Context, Delivery, Load, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Result, Table};
use parking_lot::{Condvar, Mutex};
use serde_json::json;

use crate::frames::{Output, encode};

pub struct Caller {
    output: Output,
    threads: usize,
    tables: Vec<Table>,
    /// For each table, the number of the batch whose turn it is.
    turns: Mutex<Vec<u64>>,
    turned: Condvar,
}

impl Caller {
    pub fn new(output: Output, context: &Context) -> Self {
        Self { output, threads: context.threads, tables: Vec::new(), turns: Mutex::default(), turned: Condvar::new() }
    }
}

impl Sink for Caller {
    fn traits(&self) -> Traits {
        Traits {
            delivery: Delivery::Streamed,
            graph: false,
            multi_label: true,
            dangling_is_legal: true,
            shared_properties: false,
            statements: false,
            max_rows: 64 * 1024,
            max_bytes: 8 << 20,
            max_lanes: self.threads,
        }
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        Ok(SinkPlan { tables: loads.iter().map(TablePlan::unchanged).collect(), notes: Vec::new() })
    }

    fn prepare(&mut self, loads: &[Load], _: &Start) -> Result<()> {
        self.tables = loads.iter().map(|load| load.table.clone()).collect();
        self.turns = vec![0; loads.len()].into();
        self.tables.iter().try_for_each(|table| self.output.send_table(table))
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let table = &self.tables[batch.load];
        let payload = encode(&table.schema(), &batch.rows);
        let mut turns = self.turns.lock();
        self.turned.wait_while(&mut turns, |turns| turns[batch.load] < batch.number);
        let sent =
            payload.and_then(|payload| self.output.send_with(json!({ "type": "rows", "table": table.name }), &payload));
        turns[batch.load] += 1;
        self.turned.notify_all();
        Ok(sent.map(|()| Written::default())?)
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        Ok(())
    }
}
