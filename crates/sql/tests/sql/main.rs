//! Expressions and queries, through the public interface.

mod expression;
mod memory;
mod query;
mod zeta;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use graphferry_model::text::to_text;
use graphferry_model::{Column, Role, Table, Type, cast};

/// A table from a header such as `id:long,name:string`.
fn table(name: &str, header: &str) -> Table {
    let columns = header.split(',').map(|column| column.split_once(':').unwrap());
    Table::new(name, Role::Rows, columns.map(|(name, ty)| Column::new(name, ty.parse().unwrap())).collect())
}

/// The `wanted` columns of comma-separated lines of `table`, in which an empty field is null.
fn batch(table: &Table, wanted: &Table, lines: &[&str]) -> RecordBatch {
    let columns = wanted.columns.iter().map(|column| {
        let index = table.columns.iter().position(|other| other.name == column.name).unwrap();
        let fields = lines.iter().map(|line| line.split(',').nth(index).filter(|field| !field.is_empty()));
        let converted = cast::exact(&(Arc::new(fields.collect::<StringArray>()) as ArrayRef), &Type::Text, &column.ty);
        assert_eq!(converted.errors, []);
        converted.array
    });
    let options = RecordBatchOptions::new().with_row_count(Some(lines.len()));
    RecordBatch::try_new_with_options(wanted.schema(), columns.collect(), &options).unwrap()
}

fn texts(array: &ArrayRef) -> Vec<String> {
    to_text(array, &Type::of(array.data_type())).iter().map(|text| text.unwrap_or_default().to_owned()).collect()
}
