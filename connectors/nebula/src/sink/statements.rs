//! `write=statements`: each row is a statement of the user's.

use arrow::array::AsArray;
use graphferry_connector::{Batch, Load, Sink, SinkPlan, Start, TablePlan, Traits, WriteError, Written};
use graphferry_model::{Error, Mode, Result, RowError, Type};

use crate::schema::{Schema, no_space};
use crate::wire::{Class, Graphd};

pub struct Statements {
    pub graphd: Graphd,
    /// Running a statement twice does no harm.
    pub repeatable: bool,
}

impl Sink for Statements {
    fn traits(&self) -> Traits {
        Traits {
            // One at a time keeps their order, and tells which one failed.
            max_rows: 1,
            max_bytes: 1 << 20,
            max_lanes: 1,
            ..Traits::ROWS
        }
    }

    fn plan(&self, loads: &[Load]) -> Result<SinkPlan> {
        if Schema::fetch(&self.graphd)?.is_none() {
            return Err(no_space(&self.graphd.endpoint.space));
        }
        let table = |load: &Load| match (load.table.columns.len(), load.mode) {
            (1, Mode::Upsert) => Ok(TablePlan { types: vec![Type::Text], repeatable: self.repeatable }),
            _ => Err(Error::usage("`write=statements` takes one column, and no mode")
                .help("give each statement as one value, and leave the rest out")),
        };
        let tables = loads.iter().map(table).collect::<Result<_>>()?;
        Ok(SinkPlan { tables, notes: vec!["each row is run as nGQL".to_owned()] })
    }

    fn prepare(&mut self, _: &[Load], _: &Start) -> Result<()> {
        Ok(())
    }

    fn write(&self, batch: &Batch) -> Result<Written, WriteError> {
        let mut rejected = Vec::new();
        for (row, statement) in batch.rows.iter().flat_map(|rows| rows.column(0).as_string::<i32>()).enumerate() {
            let Err(failure) = self.graphd.execute(statement.unwrap_or_default()) else { continue };
            match failure.class {
                Class::Retry | Class::Busy if !failure.untouched && !self.repeatable => {
                    return Err(WriteError::Unknown(failure.message));
                }
                Class::Retry | Class::Busy | Class::Unknown | Class::Denied => return Err(failure.into()),
                _ => rejected.push(RowError::new(row, failure.message)),
            }
        }
        Ok(Written { rejected, assigned: None })
    }

    fn commit(&self, _: &[usize]) -> Result<()> {
        Ok(())
    }
}
