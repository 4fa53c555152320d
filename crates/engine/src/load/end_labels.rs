//! Numbers in place of an edge's end labels, which would be half of what a merge sorts and spills.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt16Array};
use arrow::compute::take;
use arrow::datatypes::{Field, UInt16Type};
use graphferry_model::{Result, column};
use indexmap::IndexSet;
use parking_lot::RwLock;

use crate::rows::{batch_of, only_text};

/// The labels that have been given a number. There are fewer than a `u16` can count.
#[derive(Default)]
pub struct EndLabels(RwLock<IndexSet<String>>);

impl EndLabels {
    /// The rows with numbers for end labels.
    pub fn encode(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let number = |label: &str| {
            let known = self.0.read().get_index_of(label);
            known.unwrap_or_else(|| self.0.write().insert_full(label.to_owned()).0) as u16
        };
        map_end_labels(rows, |labels| {
            Ok(Arc::new(match only_text(labels) {
                Some(only) => UInt16Array::from_value(number(only), labels.len()),
                None => labels.as_string::<i32>().iter().map(|label| label.map(number)).collect(),
            }))
        })
    }

    /// The rows with their end labels back.
    pub fn decode(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let labels = StringArray::from_iter_values(self.0.read().iter());
        map_end_labels(rows, |numbers| Ok(take(&labels, numbers.as_primitive::<UInt16Type>(), None)?))
    }
}

fn map_end_labels(rows: RecordBatch, map: impl Fn(&ArrayRef) -> Result<ArrayRef>) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let is_label = [column::FROM_LABEL, column::TO_LABEL].contains(&field.name().as_str());
        let array = if is_label { map(array)? } else { array.clone() };
        columns.push((Field::clone(field).with_data_type(array.data_type().clone()), array));
    }
    batch_of(columns, rows.num_rows())
}
