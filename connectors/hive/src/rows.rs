//! Decoded columns and a partition's keys, as the rows that were asked for.

use std::collections::BTreeMap;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array};
use arrow::compute::{filter_record_batch, take};
use graphferry_connector::{BadRow, Chunk};
use graphferry_model::cast::Converted;
use graphferry_model::{Error, Origins, Result, RowError, Table, Type, text};
use serde_json::{Map, Value};

use crate::table::HiveTable;

/// What is wanted of a partition.
pub struct Output<'a> {
    pub table: &'a HiveTable,
    pub partition: usize,
    pub wanted: Table,
}

impl<'a> Output<'a> {
    /// The stored columns to decode: those that are wanted, and those that can make a row bad.
    pub fn needed(&self, can_fail: impl Fn(usize, &Type) -> bool) -> Vec<(usize, &'a Type)> {
        let columns = self.table.stored_columns().iter().enumerate();
        let needed = columns
            .filter(|(index, column)| self.wanted.column(&column.name).is_some() || can_fail(*index, &column.ty));
        needed.map(|(index, column)| (index, &column.ty)).collect()
    }

    /// `columns` are the `needed` ones. `as_read` gives a bad value by its place among them and its row.
    pub fn chunk(
        &self,
        needed: &[(usize, &Type)],
        columns: Vec<Converted>,
        count: usize,
        mut origins: Origins,
        as_read: impl Fn(usize, usize) -> Value,
    ) -> Result<Chunk> {
        let name = |slot: usize| &self.table.table.columns[needed[slot].0].name;
        let keys = &self.table.values;
        let arrays = self.wanted.columns.iter().map(|column| match keys.column_by_name(&column.name) {
            Some(values) => Ok(take(values, &UInt32Array::from_value(self.partition as u32, count), None)?),
            None => match (0..needed.len()).find(|slot| *name(*slot) == column.name) {
                Some(slot) => Ok(columns[slot].array.clone()),
                None => Err(Error::failed(format!("{} has no column `{}`", self.wanted.name, column.name))),
            },
        });
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let mut rows =
            RecordBatch::try_new_with_options(self.wanted.schema(), arrays.collect::<Result<_>>()?, &options)?;

        let mut faults: BTreeMap<usize, Vec<(usize, &RowError)>> = BTreeMap::new();
        for (slot, column) in columns.iter().enumerate() {
            column.errors.iter().for_each(|error| faults.entry(error.row).or_default().push((slot, error)));
        }
        let bad = faults.iter().map(|(&row, faults)| {
            let mut values = Map::new();
            for (slot, column) in columns.iter().enumerate() {
                let is_bad = faults.iter().any(|(faulty, _)| *faulty == slot);
                let value = if is_bad { as_read(slot, row) } else { text::to_json(&column.array, needed[slot].1, row) };
                values.insert(name(slot).clone(), value);
            }
            for (field, array) in keys.schema_ref().fields().iter().zip(keys.columns()) {
                values.insert(field.name().clone(), text::to_json(array, &Type::of_field(field), self.partition));
            }
            let (slot, error) = faults[0];
            BadRow {
                origin: origins.get(row),
                column: Some(name(slot).clone()),
                reason: error.reason.clone(),
                row: values.into(),
            }
        });
        let bad: Vec<BadRow> = bad.collect();
        if !bad.is_empty() {
            let good = (0..count).filter(|row| !faults.contains_key(row));
            origins = origins.take(&good.map(|row| row as u32).collect::<Vec<_>>());
            let good: BooleanArray = (0..count).map(|row| Some(!faults.contains_key(&row))).collect();
            rows = filter_record_batch(&rows, &good)?;
        }
        Ok(Chunk { table: 0, rows, origins, bad })
    }
}
