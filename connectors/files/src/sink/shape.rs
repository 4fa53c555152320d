//! The columns that a table has in a file.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use graphferry_model::{Column, Error, Result, Role, Table, Type, column};

/// A table's columns. Vertices and edges get a `~label`, and a `~scope` if need be, so that the file says what they are.
#[derive(Debug)]
pub struct Shape {
    table: Table,
    /// The columns that are added, each with its one value.
    added: Vec<(&'static str, String)>,
}

impl Shape {
    /// The shape of a table.
    pub fn new(table: &Table) -> Self {
        let mut shape = Self { table: table.clone(), added: Vec::new() };
        if shape.is_graph() && table.column(column::LABEL).is_none() {
            let is_key = |column: &&Column| [column::ID, column::FROM, column::TO].contains(&&*column.name);
            let place = table.columns.iter().take_while(is_key).count();
            shape.table.columns.insert(place, Column::new(column::LABEL, Type::Text));
            shape.added.push((column::LABEL, table.label().to_owned()));
        }
        if table.lacks_scope() {
            let place = shape.columns().iter().take_while(|column| column::is_reserved(&column.name)).count();
            shape.table.columns.insert(place, Column::new(column::SCOPE, Type::Text));
            shape.added.push((column::SCOPE, column::PER_LABEL.to_owned()));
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
        let added: Vec<_> =
            self.added.iter().map(|(name, value)| (*name, StringArray::new_repeated(value, longest))).collect();
        let shaped = |rows: &RecordBatch| {
            let array = |Column { name, .. }: &Column| {
                let added = added.iter().find(|(added, _)| added == name);
                let added = added.map(|(_, values)| Arc::new(values.slice(0, rows.num_rows())) as ArrayRef);
                let lacking = || Error::failed(format!("a batch of `{}` lacks column `{name}`", self.table.name));
                rows.column_by_name(name).cloned().or(added).ok_or_else(lacking)
            };
            Ok(RecordBatch::try_new(schema.clone(), self.columns().iter().map(array).collect::<Result<_>>()?)?)
        };
        batch.iter().map(shaped).collect()
    }
}
