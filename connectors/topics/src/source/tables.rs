//! The tables that messages have shown so far.

use std::collections::HashMap;
use std::sync::Arc;

use graphferry_files::records::Layout;
use graphferry_model::{Column, IdRule, Role, Table};

use super::changes::Stated;

/// A message that would add one more is a bad one.
const MAX_TABLES: usize = 2000;

/// The table or label that a message says it belongs to.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Named {
    /// Empty if it says none, and so belongs to its topic's.
    pub table: String,
    /// Its database and schema, or what else tells it from another of that name.
    pub within: Vec<String>,
}

/// One table.
pub struct Known {
    pub topic: Arc<str>,
    pub named: Named,
    /// No other has it.
    pub name: String,
    pub layout: Layout,
    pub primary_key: Vec<String>,
    /// What its latest change event said of its columns.
    pub stated: Stated,
    /// Its rows are those of change events.
    pub has_changes: bool,
    /// Rows have been handed on with its types.
    pub is_in_use: bool,
}

impl Known {
    /// Whether a job that asks for this name means it.
    pub fn answers_to(&self, name: &str) -> bool {
        let Named { table, within } = &self.named;
        let qualified = (0..=within.len()).map(|skipped| [&within[skipped..], std::slice::from_ref(table)].concat());
        let in_database = within.first().map(|database| format!("{database}.{table}"));
        name == self.name
            || name == &*self.topic
            || !table.is_empty() && qualified.map(|parts| parts.join(".")).chain(in_database).any(|own| own == name)
    }

    /// Whether its topic is named after it, as Debezium's are, and so holds no other.
    pub fn owns_topic(&self) -> bool {
        let table = &self.named.table;
        table.is_empty() || self.topic.strip_suffix(table.as_str()).is_some_and(|start| start.ends_with('.'))
    }

    /// The table, which has no columns until a message has shown some.
    pub fn table(&self, label: Option<&str>, metadata: &[Column]) -> Table {
        let mut columns = self.layout.columns();
        columns.retain(|column| metadata.iter().all(|extra| extra.name != column.name));
        if !columns.is_empty() {
            columns.extend_from_slice(metadata);
        }
        let mut table = Table::new(&self.name, Role::Rows, columns);
        let own = if self.named.table.is_empty() { &*self.topic } else { &self.named.table };
        // Of Pulsar's TENANT/NAMESPACE/NAME, only the name is fit for a label.
        let label = label.or(own.rsplit('/').next().filter(|_| self.named.table.is_empty())).unwrap_or(own);
        table.label = (label != self.name).then(|| label.to_owned());
        table.recognise_graph();
        if table.role == Role::Rows && self.has_changes {
            let has_key = self.primary_key.iter().all(|name| table.column(name).is_some());
            // As the table of a database, which a snapshot of it would be.
            table.ids = IdRule::PerLabel;
            table.primary_key = if has_key { self.primary_key.clone() } else { Vec::new() };
        }
        table
    }
}

/// All of them, in the order that they were met.
#[derive(Default)]
pub struct Tables {
    pub all: Vec<Known>,
    indexes: HashMap<(Arc<str>, Named), usize>,
}

impl Tables {
    /// The index of a table, which is added with a `layout` if it is new.
    pub fn find(&mut self, topic: &Arc<str>, named: Named, layout: impl FnOnce() -> Layout) -> Result<usize, String> {
        let key = (topic.clone(), named);
        if let Some(&index) = self.indexes.get(&key) {
            return Ok(index);
        }
        let (topic, named) = key.clone();
        if self.all.len() >= MAX_TABLES && !named.table.is_empty() {
            return Err(format!("`{}` is one more than the {MAX_TABLES} tables that a source can have", named.table));
        }
        let plain = if named.table.is_empty() { topic.to_string() } else { named.table.clone() };
        let names = std::iter::once(plain.clone()).chain((2..).map(|number| format!("{plain}#{number}")));
        let name = names.into_iter().find(|name| self.all.iter().all(|known| known.name != *name)).unwrap_or(plain);
        let (primary_key, stated) = Default::default();
        self.all.push(Known {
            topic,
            named,
            name,
            layout: layout(),
            primary_key,
            stated,
            has_changes: false,
            is_in_use: false,
        });
        self.indexes.insert(key, self.all.len() - 1);
        Ok(self.all.len() - 1)
    }
}
