//! A target that fails the run unless its rows keep some rules.

use std::sync::atomic::{AtomicU64, Ordering};

use graphferry_connector::{
    Address, Batch, Context, Delivery, Load, Options, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written,
};
use graphferry_model::{Error, Result};

use crate::rule::Rule;

struct Check {
    threads: usize,
    tables: Vec<Checked>,
}

struct Checked {
    name: String,
    rules: Vec<Rule>,
    min_rows: u64,
    max_rows: u64,
    rows: AtomicU64,
}

/// Opens `check://`.
pub fn check(address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    crate::options(address)?.finish()?;
    Ok(Box::new(Check { threads: context.threads.max(1), tables: Vec::new() }))
}

impl Checked {
    fn new(load: &Load) -> Result<Self> {
        let mut options: Options = load.options.iter().collect();
        let rules = Rule::list(options.take::<String>("rules")?.as_deref().unwrap_or("[]"), &load.table);
        let checked = Self {
            name: load.table.name.clone(),
            rules: rules.map_err(|error| error.context(format_args!("the rules of `{}`", load.table.name)))?,
            min_rows: options.take("min_rows")?.unwrap_or(0),
            max_rows: options.take("max_rows")?.unwrap_or(u64::MAX),
            rows: AtomicU64::new(0),
        };
        options.finish()?;
        Ok(checked)
    }

    fn fail(&self, fault: impl std::fmt::Display) -> Error {
        Error::failed(format!("`{}` fails its check: {fault}", self.name)).in_job("target")
    }
}

impl Sink for Check {
    /// A count must start from the first row, so a check cannot be resumed.
    fn traits(&self) -> Traits {
        crate::traits(Delivery::Streamed, self.threads)
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        let tables = loads.iter().map(|load| Checked::new(load).map(|_| TablePlan::unchanged(load)));
        Ok(SinkPlan { tables: tables.collect::<Result<_>>()?, notes: Vec::new() })
    }

    fn prepare(&mut self, loads: &[Load], _: &Start) -> Result<()> {
        let earlier = std::mem::replace(&mut self.tables, loads.iter().map(Checked::new).collect::<Result<_>>()?);
        // A stream prepares again when its columns change.
        for Checked { name, rows, .. } in earlier {
            if let Some(table) = self.tables.iter_mut().find(|table| table.name == name) {
                table.rows = rows;
            }
        }
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let table = &self.tables[batch.load];
        table.rows.fetch_add(batch.len() as u64, Ordering::Relaxed);
        match batch.rows.iter().find_map(|rows| table.rules.iter().find_map(|rule| rule.fault(rows))) {
            Some(fault) => Err(table.fail(fault).into()),
            None => Ok(Written::default()),
        }
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        self.tables.iter().try_for_each(|table @ Checked { min_rows, max_rows, .. }| {
            match table.rows.load(Ordering::Relaxed) {
                rows if rows < *min_rows => Err(table.fail(format!("it has {rows} rows, and needs {min_rows}"))),
                rows if rows > *max_rows => Err(table.fail(format!("it has {rows} rows, and may have {max_rows}"))),
                _ => Ok(()),
            }
        })
    }
}
