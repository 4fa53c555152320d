//! Finds out which element a rejected row would have been.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use graphferry_model::{Origins, Positions, Result, Type, Unit, cast, text};
use serde_json::Value;

use super::Identity;
use crate::flow::{Flow, Flows};
use crate::graph::Graph;
use crate::rows::{Piece, Raw, Reject, SetAside, batch_of};

/// The row, with a null for each value that was refused, if what identifies it is beyond doubt.
pub fn element(flows: &Flows, graph: Option<&Graph>, reject: &Reject) -> Result<Option<Piece>> {
    let flow = &flows.all[reject.flow];
    let rows = match (reject.place(), &reject.column) {
        (_, Some(column)) if is_computed_from(flow, column) => return Ok(None),
        (Some((raw, row)), _) => raw.rows.slice(row, 1),
        // With no column to blame, any field can be in the wrong place.
        (None, Some(_)) => from_json(flows, flow, &reject.row())?,
        (None, None) => return Ok(None),
    };
    let origins = Origins { name: "".into(), unit: Unit::Row, positions: Positions::From(0) };
    let mut aside = SetAside { is_lenient: true, ..SetAside::default() };
    let pieces = flow.apply(&Arc::new(Raw { rows, origins, sequence: 0 }), &[], &mut aside)?;
    let Some(mut piece) = pieces.into_iter().find(|piece| piece.len() > 0) else { return Ok(None) };
    graph.iter().try_for_each(|graph| graph.spell(&mut piece, &mut aside))?;
    let Identity { mut columns, by_values, .. } = Identity::of(flow, &piece.name, graph)?;
    columns.extend(by_values.then(|| Identity::conventional(flow)).flatten());
    let is_known = |column: &String| piece.get(column).is_some_and(|(values, _)| values.null_count() == 0);
    let is_sure =
        piece.len() == 1 && flow.mapping.unfold.is_empty() && !(by_values && flow.key.is_some()) && !columns.is_empty();
    Ok((is_sure && columns.iter().all(is_known)).then_some(piece))
}

/// Whether a null in this column could go into an id or a label unseen, as it does in `concat`.
fn is_computed_from(flow: &Flow, column: &str) -> bool {
    let mapping = &flow.mapping;
    let ends = [&mapping.from, &mapping.to].into_iter().flatten().map(|end| &end.id);
    let mut naming =
        ends.chain(&mapping.id).chain(&mapping.key).flat_map(|columns| &columns.0).chain(&flow.label_column);
    naming.any(|name| flow.depends_on(name, column))
}

fn from_json(flows: &Flows, flow: &Flow, row: &Value) -> Result<RecordBatch> {
    let columns = flows.wanted[&flow.source].columns.iter().map(|column| {
        let texts: ArrayRef = Arc::new(StringArray::from(vec![text::from_json(&row[&column.name], &column.ty)]));
        (column.ty.field(&column.name), cast::exact(&texts, &Type::Text, &column.ty).array)
    });
    batch_of(columns.collect(), 1)
}
