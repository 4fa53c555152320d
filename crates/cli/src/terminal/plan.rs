//! Tables and plans in plain words.

use graphferry_engine::{PhasePlan, PlannedTable};
use graphferry_model::{EdgeKey, IdRule, Mode, Role, Table};

use super::report::first_rejects;
use super::{alarming, columns, printable, rows};

/// What `inspect` prints.
pub fn schema(tables: &[Table]) -> String {
    let blocks = tables.iter().map(|table| [vec![heading(table)], details(table, Vec::new())].concat().join("\n"));
    let text = blocks.collect::<Vec<_>>().join("\n\n");
    if tables.is_empty() { "There are no tables.\n".to_owned() } else { text + "\n" }
}

/// What `plan` prints.
pub fn plan(phases: &[PhasePlan]) -> String {
    let mut lines = Vec::new();
    for (index, phase) in phases.iter().enumerate() {
        let number = if phases.len() > 1 { format!("Phase {}. ", index + 1) } else { String::new() };
        lines.push(format!("{number}Target: {}", printable(&phase.target)));
        for planned in &phase.tables {
            lines.push(format!("\n{}", heading(&planned.table)));
            lines.extend(
                warning(planned).map(|text| format!("  {}", alarming(&format!("!! {text}"), &std::io::stdout()))),
            );
            let facts = vec![("reads", planned.sources.join(", ")), ("writes", writes(planned).to_owned())];
            lines.extend(details(&planned.table, facts));
        }
        if !phase.notes.is_empty() {
            lines.push("\nNotes:".to_owned());
            lines.extend(phase.notes.iter().map(|note| format!("  - {}", printable(note))));
        }
        if phase.rejected > 0 {
            lines.push(format!("\nAt least {} would be rejected:", rows(phase.rejected)));
            lines.extend(first_rejects(&phase.first_rejects, phase.rejected));
        }
        lines.push(String::new());
    }
    lines.join("\n") + "\nNothing was written.\n"
}

fn heading(table: &Table) -> String {
    let count = table.rows.map(|count| format!(": {}", rows(count))).unwrap_or_default();
    format!("{} ({}){count}", printable(&table.name), kind(table))
}

pub fn kind(table: &Table) -> String {
    if table.role == Role::Rows { "table".to_owned() } else { table.role.to_string() }
}

/// What the writes would destroy.
pub fn warning(planned: &PlannedTable) -> Option<&'static str> {
    match (planned.mode, planned.table.role) {
        (Mode::Delete, Role::Vertices) => Some("DELETES these vertices and their edges"),
        (Mode::Delete, _) => Some("DELETES these rows"),
        (Mode::Replace, _) => Some("REMOVES all that the target holds under this name first"),
        _ => None,
    }
}

pub fn writes(planned: &PlannedTable) -> &'static str {
    match planned.mode {
        Mode::Delete => "delete",
        Mode::Replace => "replace",
        _ if planned.table.role == Role::Rows => "every row",
        Mode::Update => "update: a row that the target lacks is rejected",
        _ if !planned.exists => "a new label",
        Mode::Upsert => "upsert into the existing label; other properties are kept",
        Mode::Insert => "insert into the existing label; a row that it already has is rejected",
        Mode::Skip => "insert into the existing label; a row that it already has is left as it is",
    }
}

/// The indented lines under a table's heading.
fn details(table: &Table, mut facts: Vec<(&str, String)>) -> Vec<String> {
    facts.extend(self::facts(table));
    let types = table.columns.iter().map(|column| {
        vec![column.name.clone(), format!("{}{}", column.ty, if column.required { ", required" } else { "" })]
    });
    let types = columns(types, usize::MAX).into_iter().enumerate();
    facts.extend(types.map(|(index, line)| (if index == 0 { "columns" } else { "" }, line)));
    facts.iter().map(|(name, fact)| format!("  {name:<9} {}", printable(fact))).collect()
}

/// What is known of a table besides its columns, each after a word for it.
pub fn facts(table: &Table) -> Vec<(&'static str, String)> {
    let mut facts = Vec::new();
    if let Some(label) = table.label.as_ref().filter(|label| **label != table.name) {
        facts.push(("label", label.clone()));
    }
    if table.role == Role::Vertices {
        facts.push(("ids", id_rule(table)));
    }
    facts.extend(table.key.as_ref().map(|key| ("identity", edge_rule(key))));
    let end = |label: &Option<String>| label.clone().unwrap_or_else(|| "(missing vertex)".to_owned());
    facts.extend(table.links.iter().map(|link| ("link", format!("{} -> {}", end(&link.from), end(&link.to)))));
    facts.extend(
        table
            .ttl
            .iter()
            .map(|ttl| ("expires", format!("{} s after {}", ttl.seconds, ttl.from.as_deref().unwrap_or("the write")))),
    );
    facts.extend(table.indexes.iter().map(|index| {
        let kind = format!("{:?}", index.kind).to_lowercase();
        let on = if index.properties.is_empty() { "the label".to_owned() } else { index.properties.join(", ") };
        ("index", format!("{}: {kind}, on {on}", index.name))
    }));
    facts
}

fn id_rule(table: &Table) -> String {
    let rule = match table.ids {
        IdRule::Auto => "kept as they are, unless two labels share one",
        IdRule::Global => "unique in the whole graph, and kept as they are",
        IdRule::PerLabel => "unique within this label only",
        IdRule::Prefixed => "stored as `label:id`",
        IdRule::PrimaryKey => "derived by the store from the label and the primary key",
        IdRule::Assigned => "assigned by the store, with the source's id in an indexed property",
    };
    if table.primary_key.is_empty() {
        rule.to_owned()
    } else {
        format!("{rule}; from {}", table.primary_key.join(", "))
    }
}

fn edge_rule(key: &EdgeKey) -> String {
    match key {
        EdgeKey::Ends => "its two ends; a pair that comes twice is rejected".to_owned(),
        EdgeKey::LastWins => "its two ends; of a pair that comes twice, the later row wins".to_owned(),
        EdgeKey::Row => "its ends and its values, so every row is kept".to_owned(),
        EdgeKey::Columns(columns) if columns.is_empty() => "its ends and `~key`".to_owned(),
        EdgeKey::Columns(columns) => format!("its ends and {}", columns.join(", ")),
        EdgeKey::Id => "its own id".to_owned(),
    }
}
