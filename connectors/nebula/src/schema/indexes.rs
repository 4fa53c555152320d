//! Chooses a label's new indexes, and builds them after the data.

use std::collections::HashSet;

use graphferry_connector::Context;
use graphferry_model::{Error, ErrorKind, IndexKind, Result, Role, Table};

use super::ddl::keyword;
use super::read::{ask, text};
use super::wait::Pauses;
use super::{Index, Kind, Label, run_job};
use crate::values::name;
use crate::wire::Graphd;

/// The bytes of a `string` that are indexed. Longer values are still found.
const STRING_BYTES: u16 = 64;
const MAX_STRING_BYTES: u16 = 256;
const MAX_FIELDS: usize = 16;

/// Adds the indexes that a load asks for to its label, and gives the names by which the label has them.
/// `taken` are the names of all indexes in the space. No index changes the data, so one that cannot be is a note.
pub fn design(
    label: &mut Label,
    table: &Table,
    native: Option<&Label>,
    taken: &mut HashSet<String>,
    notes: &mut Vec<String>,
) -> Vec<String> {
    let of = label.name.clone();
    let mut wanted: Vec<Index> = native.map(|native| native.indexes.clone()).unwrap_or_default();
    wanted.retain(|index| index.properties().all(|property| label.property(property).is_some()));
    for index in &table.indexes {
        let called = &index.name;
        if index.kind == IndexKind::Search {
            notes.push(format!("the index `{called}` of `{of}` is left out: full text needs a service of its own"));
            continue;
        }
        if index.kind == IndexKind::Unique {
            notes.push(format!("the index `{called}` of `{of}` keeps no values unique, as none in NebulaGraph does"));
        }
        let fields = index.properties.iter().map(|property| (property.clone(), None)).collect();
        wanted.push(Index { name: called.clone(), fields, ..Index::default() });
    }

    let mut names = Vec::new();
    for mut index in wanted {
        // The server takes one index for each list of properties.
        if let Some(same) = label.indexes.iter().find(|known| known.properties().eq(index.properties())) {
            names.push(same.name.clone());
        } else if let Err(obstacle) = set_lengths(&mut index, label) {
            let note = format!("the index `{}` of `{of}` is left out: {obstacle}", index.name);
            notes.extend((!notes.contains(&note)).then_some(note));
        } else {
            index.name = index.name.replace('.', "_");
            while index.name.is_empty() || !taken.insert(index.name.clone()) {
                index.name = format!("{of}_{}", index.name);
            }
            names.push(index.name.clone());
            label.indexes.push(index);
        }
    }
    names
}

fn set_lengths(index: &mut Index, label: &Label) -> Result<(), String> {
    let count = index.fields.len();
    if count > MAX_FIELDS || index.properties().collect::<HashSet<_>>().len() < count {
        return Err(format!("an index has at most {MAX_FIELDS} properties, each once"));
    }
    for (property, bytes) in &mut index.fields {
        *bytes = match label.property(property).map(|property| property.kind) {
            None => return Err(format!("there is no property `{property}`")),
            Some(Kind::Duration) => return Err("a duration cannot be indexed".into()),
            Some(Kind::Geography(_)) if count > 1 => return Err("a geography can only be indexed alone".into()),
            Some(Kind::String) => Some(bytes.unwrap_or(STRING_BYTES).clamp(1, MAX_STRING_BYTES)),
            Some(_) => None,
        };
    }
    Ok(())
}

/// Tells whether the server remembers having built an index to its end.
pub fn built(graphd: &Graphd, role: Role) -> Result<impl Fn(&str) -> bool> {
    let jobs = ask(graphd, &format!("SHOW {} INDEX STATUS", keyword(role)))?;
    let finished = jobs.iter().filter(|job| text(job, 1).as_deref() == Some("FINISHED"));
    let lists: String = finished.filter_map(|job| Some(format!(",{},", text(job, 0)?))).collect();
    Ok(move |index: &str| lists.contains(&format!(",{index},")))
}

/// Fills indexes from the stored rows.
pub fn rebuild(graphd: &Graphd, context: &Context, role: Role, indexes: &[&str]) -> Result<()> {
    // A daemon that has not heard of a named index refuses, whereas without names it would skip it.
    let names = indexes.iter().map(|index| name(index)).collect::<Vec<_>>().join(", ");
    let is_early = |message: &str| message.contains("E_INDEX_NOT_FOUND") || message.contains(" not found in space ");
    let pauses = Pauses::new();
    loop {
        match run_job(graphd, context, &format!("REBUILD {} INDEX {names}", keyword(role))) {
            Err(error) if is_early(&error.message) && !pauses.is_overdue() => {
                // A refusal by storaged stays in the list of jobs, so make few.
                std::thread::sleep(std::time::Duration::from_secs(1));
                context.check_stop()?;
            }
            // As after a change of leader.
            Err(error) if error.message.contains("E_REBUILD_INDEX_FAILED") => {
                return Err(Error { kind: ErrorKind::Transient, ..error });
            }
            outcome => return outcome,
        }
    }
}
