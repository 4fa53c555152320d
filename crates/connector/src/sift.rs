//! Parts the bad rows of a decoded batch from the good ones.

use std::collections::BTreeMap;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use graphferry_model::{Column, Origins, Result, RowError, Table, text};
use serde_json::Value;

use crate::{BadRow, Chunk};

impl Chunk {
    /// The chunk of the first table that was asked for, from one or more decoded `columns`, of which it wants some.
    /// Each fault names a column, and comes with the text of the value that its array could not hold.
    pub fn sifted(
        columns: &[Column],
        arrays: &[ArrayRef],
        faults: impl IntoIterator<Item = (RowError, String)>,
        wanted: &Table,
        mut origins: Origins,
    ) -> Result<Self> {
        let all = || columns.iter().zip(arrays);
        let mut bad = BTreeMap::new();
        for (RowError { row, column, reason }, text) in faults {
            let fields = all().map(|(column, array)| (column.name.clone(), text::to_json(array, &column.ty, row)));
            let first = || BadRow {
                origin: origins.get(row),
                column: column.clone(),
                reason,
                row: Value::Object(fields.collect()),
            };
            let BadRow { row: as_read, .. } = bad.entry(row).or_insert_with(first);
            if let Some(column) = column {
                as_read[column] = text.into();
            }
        }
        let count = arrays[0].len();
        let kept = all().filter(|(column, _)| wanted.column(&column.name).is_some()).map(|(_, array)| array.clone());
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        let mut rows = RecordBatch::try_new_with_options(wanted.schema(), kept.collect(), &options)?;
        if !bad.is_empty() {
            let good: BooleanArray = (0..count).map(|row| Some(!bad.contains_key(&row))).collect();
            rows = filter_record_batch(&rows, &good)?;
            origins = origins.take(&good.values().set_indices_u32().collect::<Vec<_>>());
        }
        Ok(Self { table: 0, rows, origins, bad: bad.into_values().collect() })
    }
}
