//! Rejects, counted by what is wrong with them.

use std::sync::LazyLock;

use graphferry_model::Role;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::rows::Reject;

/// Each checkpoint holds them all, and a server's words can differ for every row.
const MAX_REASONS: usize = 200;
const MAX_CHARACTERS: usize = 300;

/// What is quoted, what PostgreSQL puts after `=`, and numbers that are no part of a name or type.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"`[^`]*`|"(?:[^"\\]|\\.)*"|(?:^|[ (\[=])'[^']*'|=\([^)]*\)|(?:^|[ =])-?[0-9](?:[^ ]*[0-9A-Za-z])?"#)
        .expect("the pattern is valid")
});

/// The rejects of one label and column whose reasons differ only in their values.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reason {
    /// The label or table that the rows were meant for.
    pub table: String,
    /// What they would have been there.
    pub kind: Role,
    /// The column at fault.
    pub column: Option<String>,
    /// What is wrong, with `…` for each value.
    pub reason: String,
    /// How many there are.
    pub rows: u64,
    /// Where the first came from, and its whole reason.
    pub example: String,
}

/// The reasons that have come up. Once there are very many, new ones go uncounted.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Reasons(pub Vec<Reason>);

impl Reasons {
    pub(crate) fn count(&mut self, reject: &Reject) {
        let (name, reason) = (&reject.name, pattern(&reject.reason));
        if let Some(known) = self.find(name.role, &name.label, &reject.column, &reason) {
            known.rows += 1;
        } else if self.0.len() < MAX_REASONS {
            let (table, column) = (name.label.to_string(), reject.column.clone());
            let example = cut(format!("{}: {}", reject.origin(), reject.reason));
            self.0.push(Reason { table, kind: name.role, column, reason, rows: 1, example });
        }
    }

    pub(crate) fn merge(&mut self, others: Self) {
        for other in others.0 {
            if let Some(known) = self.find(other.kind, &other.table, &other.column, &other.reason) {
                known.rows += other.rows;
            } else if self.0.len() < MAX_REASONS {
                self.0.push(other);
            }
        }
    }

    fn find(&mut self, kind: Role, table: &str, column: &Option<String>, reason: &str) -> Option<&mut Reason> {
        self.0.iter_mut().find(|it| it.kind == kind && it.table == table && it.column == *column && it.reason == reason)
    }
}

fn pattern(reason: &str) -> String {
    let mut pattern = String::with_capacity(reason.len());
    let mut end = 0;
    for value in VALUE.find_iter(reason) {
        let lead = usize::from(value.as_str().starts_with([' ', '(', '[', '=']));
        pattern.push_str(&reason[end..value.start() + lead]);
        pattern.push('…');
        end = value.end();
    }
    cut(pattern + &reason[end..])
}

fn cut(mut text: String) -> String {
    if let Some((end, _)) = text.char_indices().nth(MAX_CHARACTERS) {
        text.replace_range(end.., "…");
    }
    text
}
