//! What can be wrong with a job before any store is opened.

use graphferry_model::{Error, Result, Role};

use crate::{Job, Label, Mapping, Phase};

impl Job {
    /// Refuses keys that contradict each other or mean nothing where they are.
    pub fn check(&self) -> Result<()> {
        if self.settings.parallel == Some(0) {
            return Err(Error::usage("`parallel` must be 1 or more").in_job("parallel"));
        }
        for (index, phase) in self.phases.iter().enumerate() {
            let prefix = if self.phases.len() > 1 { format!("phases[{index}].") } else { String::new() };
            check_phase(phase, &prefix)?;
        }
        Ok(())
    }
}

fn check_phase(phase: &Phase, prefix: &str) -> Result<()> {
    let refuse = |key, message, help| Err(Error::usage(message).help(help).in_job(format!("{prefix}{key}")));
    if phase.target.is_empty() {
        return refuse("target", "the job has no `target`", "add one, such as `target: out.graph`");
    }
    for (key, statements) in [("before", &phase.before), ("after", &phase.after)] {
        for (index, statement) in statements.iter().enumerate() {
            crate::pause(statement).map_err(|error| error.in_job(format!("{prefix}{key}[{index}]")))?;
        }
    }
    let has_statements = !(phase.before.is_empty() && phase.after.is_empty());
    if phase.source.is_none() && phase.mappings().next().is_none() && !has_statements {
        return refuse("source", "the job has nothing to move", "add a `source`, or `vertices`, `edges` or `tables`");
    }
    phase.mappings().try_for_each(|(role, path, mapping)| check_mapping(role, mapping, &format!("{prefix}{path}")))
}

fn check_mapping(role: Role, mapping: &Mapping, path: &str) -> Result<()> {
    let refuse = |key: &str, message: &str, help| Err(Error::usage(message).help(help).in_job(format!("{path}.{key}")));
    let edge_keys = [
        ("from", mapping.from.is_some()),
        ("to", mapping.to.is_some()),
        ("key", mapping.key.is_some() && role != Role::Rows),
    ];
    let graph_keys = [
        ("id", mapping.id.is_some()),
        ("ids", mapping.ids.is_some()),
        ("update", !mapping.update.is_empty()),
        ("conform", mapping.conform.is_some()),
        ("ttl", mapping.ttl.is_some()),
        ("stamp", mapping.stamp.is_some()),
        ("indexes", !mapping.indexes.is_empty()),
    ];
    let first_set = |keys: &[(&'static str, bool)]| keys.iter().find(|(_, set)| *set).map(|(key, _)| *key);
    if let Some(key) = first_set(&edge_keys).filter(|_| role != Role::Edges) {
        return refuse(key, &format!("only edges have `{key}`"), "remove it, or move this entry to `edges`");
    }
    if let Some(key) = first_set(&graph_keys).filter(|_| role == Role::Rows) {
        let help = "remove it, or move this entry to `vertices` or `edges`";
        return refuse(key, &format!("plain tables have no `{key}`"), help);
    }
    let stated_keys = [
        ("types", !mapping.types.is_empty()),
        ("compute", !mapping.compute.is_empty()),
        ("where", mapping.filter.is_some()),
        ("properties", mapping.properties.is_some()),
        ("key", mapping.key.is_some()),
        ("op", mapping.op.is_some()),
        ("id", mapping.id.is_some() && role == Role::Edges),
        ("label", matches!(mapping.label, Some(Label::Column { .. }))),
    ];
    if let Some(key) = first_set(&stated_keys).filter(|_| mapping.conform.is_some()) {
        return refuse(key, &format!("this `{key}` cannot go with `conform`"), "remove one, or use a `query`");
    }
    if mapping.table.is_some() && mapping.query.is_some() {
        return refuse("query", "`table` and `query` cannot both be given", "name the table in the query's FROM");
    }
    if mapping.properties.is_some() && !mapping.exclude.is_empty() {
        return refuse("exclude", "`properties` and `exclude` cannot both be given", "keep one of them");
    }
    if mapping.id.is_some() && mapping.key.is_some() {
        return refuse("key", "`id` and `key` cannot both be given", "an edge with an id of its own needs no key");
    }
    if mapping.key.as_ref().is_some_and(|key| key.0.len() > 1 && key.0.iter().any(|column| column == "~row")) {
        return refuse("key", "`~row` cannot be part of a longer key", "write `key: ~row`, or only columns");
    }
    let ids = [
        ("id", mapping.id.as_ref()),
        ("from.id", mapping.from.as_ref().map(|end| &end.id)),
        ("to.id", mapping.to.as_ref().map(|end| &end.id)),
    ];
    match ids.iter().find(|(_, columns)| columns.is_some_and(|columns| columns.0.is_empty())) {
        Some((key, _)) => refuse(key, "an id needs a column", "write `id: COLUMN`, or `id: [COLUMN, COLUMN]`"),
        None => Ok(()),
    }
}
