//! The columns that a table has in a file.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use graphferry_model::{Column, Error, Result, Role, Table, Type, column};

/// A table's columns, with a `~label` if its rows are vertices or edges, so that the file says what they are.
#[derive(Debug)]
pub struct Shape {
    table: Table,
    /// The label, if its column is added.
    label: Option<String>,
}

impl Shape {
    /// The shape of a table.
    pub fn new(table: &Table) -> Self {
        let mut shape = Self { table: table.clone(), label: None };
        if shape.is_graph() && table.column(column::LABEL).is_none() {
            let is_key = |column: &&Column| [column::ID, column::FROM, column::TO].contains(&&*column.name);
            let place = table.columns.iter().take_while(is_key).count();
            shape.table.columns.insert(place, Column::new(column::LABEL, Type::Text));
            shape.label = Some(table.label().to_owned());
        }
        shape
    }

    /// Whether the rows are vertices or edges.
    pub fn is_graph(&self) -> bool {
        self.table.role != Role::Rows
    }

    /// The columns.
    pub fn columns(&self) -> &[Column] {
        &self.table.columns
    }

    /// The rows of a batch, with these columns.
    pub fn apply(&self, batch: &[RecordBatch]) -> Result<Vec<RecordBatch>> {
        let schema = self.table.schema();
        let longest = batch.iter().map(RecordBatch::num_rows).max().unwrap_or(0);
        let labels = self.label.as_ref().map(|label| StringArray::new_repeated(label, longest));
        let shaped = |rows: &RecordBatch| {
            let array = |column: &Column| match (rows.column_by_name(&column.name), &labels) {
                (Some(array), _) => Ok(array.clone()),
                (None, Some(labels)) if column.name == column::LABEL => {
                    Ok(Arc::new(labels.slice(0, rows.num_rows())) as ArrayRef)
                }
                _ => Err(Error::failed(format!("a batch of `{}` lacks column `{}`", self.table.name, column.name))),
            };
            Ok(RecordBatch::try_new(schema.clone(), self.columns().iter().map(array).collect::<Result<_>>()?)?)
        };
        batch.iter().map(shaped).collect()
    }
}
