//! Which labels `replace` empties. It drops them and makes them again, the server's one bulk delete.

use graphferry_connector::Load;
use graphferry_model::{Error, Mode, Result};

use crate::schema::{Label, Schema};
use crate::wire::Client;

fn is_replaced(label: &Label, loads: &[Load]) -> bool {
    let mut replacing = loads.iter().filter(|load| load.mode == Mode::Replace && load.table.role == label.role());
    replacing.any(|load| load.table.label() == label.name || load.table.label() == family(label))
}

fn family(label: &Label) -> &str {
    label.parent_label.as_deref().unwrap_or(&label.name)
}

/// The labels to drop, in order. Fails if one of them has edges that the job does not replace.
pub fn doomed<'a>(client: &Client, schema: &'a Schema, loads: &[Load]) -> Result<Vec<&'a Label>> {
    let vertices: Vec<&Label> = schema.vertices.iter().filter(|label| is_replaced(label, loads)).collect();
    // The server drops a vertex label only when no edge label is joined to it, and a parent
    // remembers the links of its sub-labels.
    let is_joined = |edges: &&Label| {
        edges.link().is_some_and(|(from, to)| vertices.iter().any(|end| end.name == from || end.name == to))
    };
    let joined: Vec<&str> = schema.edges.iter().filter(is_joined).map(family).collect();
    let mut edges: Vec<&Label> =
        schema.edges.iter().filter(|label| is_replaced(label, loads) || joined.contains(&family(label))).collect();
    edges.sort_by_key(|label| label.is_parent());

    for label in edges.iter().filter(|label| !label.is_parent() && !is_replaced(label, loads)) {
        if !schema.is_empty(client, label)? {
            let name = family(label);
            return Err(Error::usage(format!("replacing the vertices would also delete the edges of label `{name}`"))
                .help(format!("replace `{name}` in the same job, or use mode upsert")));
        }
    }
    Ok(edges.into_iter().chain(vertices).collect())
}
