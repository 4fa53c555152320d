//! Finding vertices by our ids.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringArray};
use graphferry_connector::{Found, WriteError};
use graphferry_model::Type;

use crate::ids::VertexIds;
use crate::schema::Schema;
use crate::stored::Way;
use crate::wire::Client;

/// Each label reads an id in its own way, and a vertex counts only for the label whose reading
/// found it. So the number 5 is never taken for the text "5".
pub fn run(
    client: &Client,
    schema: &Schema,
    wanted: Option<&str>,
    ids: &StringArray,
) -> Result<Vec<Option<Found>>, WriteError> {
    let ours: ArrayRef = Arc::new(ids.clone());
    let mut candidates = Vec::new();
    for label in schema.vertices.iter().filter(|label| label.exists() && wanted.is_none_or(|name| name == label.name)) {
        let rule = VertexIds::new(schema, label);
        // Without an indexed key property, no vertex of this label was loaded by us.
        if rule.is_assigned() && !schema.indexes_on(label).any(|index| index.fields.first() == label.keys().first()) {
            continue;
        }
        let mut unfit = vec![false; ids.len()];
        let (derived, _) = rule.derive(&ours, &Type::Text, &mut |row, _| unfit[row] = true);
        let addresses: Vec<_> = (0..ids.len()).map(|row| (!unfit[row]).then(|| derived.get(row).tagged())).collect();
        candidates.push((rule, addresses));
    }

    let direct = candidates.iter().filter(|(rule, _)| !rule.is_assigned()).flat_map(|(_, addresses)| addresses);
    let by_id = Way::VertexId.read(client, schema, direct.flatten().map(String::as_str))?;
    let mut matches: Vec<Vec<(&VertexIds, Option<i64>)>> = vec![Vec::new(); ids.len()];
    for (rule, addresses) in &candidates {
        let by_key;
        let holdings = if rule.is_assigned() {
            by_key = Way::KeyProperty(rule).read(client, schema, addresses.iter().flatten().map(String::as_str))?;
            &by_key
        } else {
            &by_id
        };
        for (matches, address) in matches.iter_mut().zip(addresses) {
            let vertex = address.as_ref().and_then(|address| holdings.get(address));
            let vertex = vertex.filter(|vertex| vertex.label == rule.label);
            matches.extend(vertex.map(|vertex| (rule, vertex.number().filter(|_| rule.is_assigned()))));
        }
    }
    let answer = |matches: &Vec<(&VertexIds, Option<i64>)>| {
        // An id that is unique in the whole graph wins. Among the others, a guess would join wrong vertices.
        let global = matches.iter().find(|(rule, _)| rule.keys.is_empty());
        let (rule, assigned) = global.or(matches.first().filter(|_| matches.len() == 1))?;
        Some(Found { label: rule.label.clone(), assigned: *assigned })
    };
    Ok(matches.iter().map(answer).collect())
}
