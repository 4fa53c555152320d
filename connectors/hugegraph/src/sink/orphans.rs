//! Former sub-labels, whose parent the server has forgotten. The keys of their stored edges hold the parent's id,
//! where the server no longer looks, so a load would double or miss those edges.

use graphferry_connector::{Load, WriteError};
use graphferry_model::{Error, Result, Role};
use serde_json::Value;

use crate::schema::{Label, Schema};
use crate::stored::Way;
use crate::wire::{Client, encode, to_error};

/// Refuses a load into one.
pub fn check(client: &Client, schema: &Schema, loads: &[Load]) -> Result<()> {
    let edges = loads.iter().filter(|load| load.table.role == Role::Edges);
    for label in edges.flat_map(|load| schema.members(Role::Edges, load.table.label())) {
        if label.forgotten_parent().is_some() || loses_an_edge(client, schema, label).map_err(to_error)? {
            let name = &label.name;
            return Err(Error::usage(format!(
                "HugeGraph has forgotten the parent of label `{name}`, so it would double or miss the stored edges"
            ))
            .help("copy the graph to a bundle, clear it, and copy it back without `sub_labels=true`"));
        }
    }
    Ok(())
}

/// Whether the server lists an edge that it cannot find by its id. Nothing else gives away one that others made.
fn loses_an_edge(client: &Client, schema: &Schema, label: &Label) -> Result<bool, WriteError> {
    if !label.exists() || label.parent_label.is_some() || label.enable_label_index == Some(false) {
        return Ok(false);
    }
    let first = || -> Result<Option<String>, WriteError> {
        let listed: Value = client.get(&format!("graph/edges?label={}&limit=1", encode(&label.name)))?;
        Ok(listed["edges"][0]["id"].as_str().map(str::to_owned))
    };
    // The server misreads an id with a part that ends in a backtick.
    let Some(id) = first()?.filter(|id| !id.contains("`>") && Way::EdgeId.can_find(id)) else { return Ok(false) };
    // Listed again, since it may have just expired or been deleted.
    Ok(Way::EdgeId.read(client, schema, [id.as_str()])?.is_empty() && first()? == Some(id))
}
