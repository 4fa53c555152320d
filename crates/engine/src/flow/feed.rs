//! A flow, for a person to read.

use graphferry_job::Label;
use graphferry_model::Link;

use super::{Flow, Value};
use crate::Feed;

impl Flow {
    /// The labels that its edges join, if its mapping names both.
    pub fn stated_link(&self) -> Option<Link> {
        let label = |side| match self.end(side)?.label.as_ref()? {
            Label::Fixed(label) => Some(label.clone()),
            Label::Column { .. } => None,
        };
        Some(Link { from: Some(label(0)?), to: Some(label(1)?) })
    }

    /// What it reads, and where each of its columns comes from.
    pub fn feed(&self) -> Feed {
        let columns = self.outputs.iter().map(|output| (output.column.name.clone(), self.origin(&output.value)));
        Feed {
            table: self.table.name.clone(),
            query: self.mapping.query.as_deref().map(shown),
            filter: self.mapping.filter.as_deref().map(shown),
            columns: columns.collect(),
        }
    }

    fn origin(&self, value: &Value) -> String {
        let source = |name: &String| {
            let conformed = self.conformer.as_ref().and_then(|conformer| conformer.sources_of(name));
            conformed.or_else(|| self.mapping.compute.get(name).map(|sql| shown(sql))).unwrap_or_else(|| name.clone())
        };
        match value {
            Value::Column(name) | Value::Op(name) => source(name),
            Value::Identity(names) => names.iter().map(source).collect::<Vec<_>>().join(", "),
            Value::Prefixed { label, id, .. } => format!("'{label}:', {}", self.origin(&id.value)),
            Value::Constant(text) => format!("'{text}'"),
            Value::Stamp(_) => "the time of the write".to_owned(),
        }
    }
}

/// The functions that encrypt and decrypt take their key as an argument.
fn shown(sql: &str) -> String {
    let lower = sql.to_lowercase();
    let is_secret = ["encrypt", "decrypt", "password"].iter().any(|word| lower.contains(word));
    if is_secret { "(SQL that may hold a secret)".to_owned() } else { graphferry_job::hide_secrets(sql) }
}
