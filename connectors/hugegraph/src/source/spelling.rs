//! The one spelling in which a source gives the ids that are made of primary keys.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, StringArray};
use arrow::datatypes::Schema as ArrowSchema;
use graphferry_model::{Result, Role, Type, column, text};

use super::keys::push_ours;
use crate::ids::{Id, VertexIds};
use crate::schema::{IdStrategy, Schema};

/// Rows of a label with their ids and ends as they are read back: a key that is a number makes one id of `2.0` and `2`.
pub fn as_read_back(schema: &Schema, role: Role, name: &str, rows: RecordBatch) -> Result<RecordBatch> {
    let keyed = schema.vertices.iter().filter(|label| label.id_strategy == Some(IdStrategy::PrimaryKey));
    let keyed = keyed.map(|label| VertexIds::new(schema, label));
    let keyed: Vec<_> = keyed.filter(|ids| ids.keys.iter().any(|key| key.ty != Type::Text)).collect();
    let members = schema.members(role, name);
    let link = if let [only] = members.as_slice() { only.link() } else { None };
    // Each column of ids, the column of their labels, and the label of those that name none.
    let sides = match role {
        Role::Edges => vec![
            (column::FROM, column::FROM_LABEL, link.map(|(from, _)| from)),
            (column::TO, column::TO_LABEL, link.map(|(_, to)| to)),
        ],
        _ => vec![(column::ID, column::LABEL, Some(name))],
    };

    let (mut fields, mut columns) = (rows.schema_ref().fields().to_vec(), rows.columns().to_vec());
    for (id, labels, usual) in sides {
        let Some(index) = fields.iter().position(|field| field.name() == id) else { continue };
        let labels = rows.column_by_name(labels).map(|labels| labels.as_string::<i32>());
        let label = |row: usize| labels.filter(|labels| labels.is_valid(row)).map(|labels| labels.value(row)).or(usual);
        for ids in &keyed {
            let ty = Type::of_field(&fields[index]);
            let mut is_its: Vec<bool> = (0..rows.num_rows()).map(|row| label(row) == Some(&ids.label)).collect();
            if ty.is_integer() || !is_its.contains(&true) {
                continue;
            }
            let (theirs, _) = ids.derive(&columns[index], &ty, &mut |row, _| is_its[row] = false);
            let written = text::to_text(&columns[index], &ty);
            let respelled = written.iter().enumerate().map(|(row, written)| {
                let mut ours = String::new();
                match theirs.get(row) {
                    Id::Text(theirs) if is_its[row] && push_ours(ids, theirs, &mut ours).is_some() => Some(ours),
                    _ => written.map(str::to_owned),
                }
            });
            (fields[index], columns[index]) =
                (Type::Text.field(id).into(), Arc::new(respelled.collect::<StringArray>()));
        }
    }
    Ok(RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), columns)?)
}
