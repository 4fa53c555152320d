//! What becomes of rows on their way into a space and out again.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::Schema;
use graphferry_model::{Result, Role, Type, column};

use super::cells::{Cells, as_bytes, fits};
use super::{ColumnBuilder, ids};
use crate::schema::{Kind, Label};
use crate::wire::Value;

/// Rows as an export of their label would give them: with hashed ids, with the ranks of an edge type that has no key,
/// and with shapes and durations in one spelling.
pub fn as_exported(label: &Label, rows: &RecordBatch) -> Result<RecordBatch> {
    let gives_ranks = label.role == Role::Edges && label.rules.key.is_none();
    let vertex_ids: &[&str] = if label.role == Role::Edges { &[column::FROM, column::TO] } else { &[column::ID] };
    let mut ranks = vec![0; rows.num_rows()].into();
    let mut columns = Vec::new();
    for (field, array) in rows.schema_ref().fields().iter().zip(rows.columns()) {
        let (name, ty) = (field.name().as_str(), Type::of_field(field));
        let property = label.property(name).filter(|property| fits(&ty, property.kind));
        let (array, ty): (ArrayRef, _) = if gives_ranks && [column::KEY, column::ID].contains(&name) {
            ranks = ids::ranks(array, &ty, &mut Vec::new());
            continue;
        } else if label.rules.hashed && vertex_ids.contains(&name) && ty != Type::Int64 {
            (Arc::new(as_bytes(array, &ty).iter().map(|id| id.map(ids::hash)).collect::<Int64Array>()), Type::Int64)
        } else if let Some(property) = property.filter(|it| matches!(it.kind, Kind::Duration | Kind::Geography(_))) {
            let mut errors = Vec::new();
            let cells = Cells::new(array, &ty, property, &mut errors);
            let mut builder = ColumnBuilder::new(&label.name, property, &property.ty, array.len());
            // A value that the server would refuse stays as it is, and so equals none that it holds.
            let mut is_refused = vec![false; array.len()];
            errors.iter().for_each(|error| is_refused[error.row] = true);
            (0..array.len())
                .for_each(|row| builder.push(&if is_refused[row] { Value::Null } else { cells.value(row) }));
            let own = graphferry_model::text::to_text(array, &ty);
            (arrow::compute::kernels::zip::zip(&is_refused.into(), &own, &builder.finish().0)?, Type::Text)
        } else {
            (array.clone(), ty)
        };
        columns.push((ty.field(name), array));
    }
    if gives_ranks {
        columns.push((Type::Int64.field(column::KEY), Arc::new(Int64Array::new(ranks, None))));
    }
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    Ok(RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays)?)
}
