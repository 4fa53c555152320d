//! The topic of each row.

use arrow::array::{Array, RecordBatch, StringArray};
use graphferry_model::{Error, Result, Table, column, text};

/// A topic's name, in which `{COLUMN}` stands for a row's value.
pub struct Route(Vec<Part<String>>);

/// The topics of some rows.
pub struct Topics(Vec<Part<(String, StringArray)>>);

enum Part<T> {
    Text(String),
    Column(T),
}

/// Stands for the label or table, unless a column has this name.
const LABEL: &str = "label";

impl Route {
    pub fn new(name: &str) -> Result<Self> {
        if name.is_empty() || name.contains(',') {
            return Err(Error::usage("a target is one topic").help("put it after the host; it can hold {label}"));
        }
        let (mut parts, mut rest) = (Vec::new(), name);
        while let Some((before, after)) = rest.split_once('{') {
            let unclosed = || Error::usage(format!("a `{{` in the topic `{name}` is not closed"));
            let (column, after) = after.split_once('}').ok_or_else(unclosed)?;
            parts.extend([Part::Text(before.to_owned()), Part::Column(column.to_owned())]);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self(parts))
    }

    /// The topic, if all rows have the same.
    pub fn fixed(&self) -> Option<&str> {
        if let [Part::Text(topic)] = self.0.as_slice() { Some(topic) } else { None }
    }

    /// Whether the topics of a table's rows hold its name.
    pub fn names(&self, table: &Table) -> bool {
        table.column(LABEL).is_none() && self.0.iter().any(|part| matches!(part, Part::Column(name) if name == LABEL))
    }

    pub fn check(&self, table: &Table) -> Result<()> {
        self.0.iter().try_for_each(|part| match part {
            Part::Column(name) if name != LABEL && table.column(name).is_none() => {
                Err(Error::unknown("column", name, table.columns.iter().map(|column| &column.name))
                    .context(format_args!("in the topic of `{}`", table.name)))
            }
            _ => Ok(()),
        })
    }

    pub fn over(&self, table: &Table, rows: &RecordBatch) -> Topics {
        let texts = |name: &str| Some(text::to_text(rows.column_by_name(name)?, &table.column(name)?.ty));
        let values = |name: &str| match texts(name) {
            None if name == LABEL => {
                texts(column::LABEL).unwrap_or_else(|| StringArray::new_repeated(table.label(), rows.num_rows()))
            }
            texts => texts.unwrap_or_else(|| StringArray::new_null(rows.num_rows())),
        };
        let part = |part: &Part<String>| match part {
            Part::Text(text) => Part::Text(text.clone()),
            Part::Column(name) => Part::Column((name.clone(), values(name))),
        };
        Topics(self.0.iter().map(part).collect())
    }
}

impl Topics {
    /// Puts a row's topic in `topic`. A value cannot lead out of a namespace, or to a broker's own topics.
    pub fn write(&self, row: usize, topic: &mut String) -> Result<(), String> {
        const LONGEST: usize = 249;
        topic.clear();
        for part in &self.0 {
            match part {
                Part::Text(text) => topic.push_str(text),
                Part::Column((name, values)) => {
                    let value = if values.is_valid(row) { values.value(row) } else { "" };
                    let is_plain = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
                    let is_special = value.starts_with("__") || value.bytes().all(|byte| byte == b'.');
                    if !is_plain || is_special || topic.len() + value.len() > LONGEST {
                        return Err(format!("`{name}` is `{value}`, which cannot be part of a topic's name"));
                    }
                    topic.push_str(value);
                }
            }
        }
        Ok(())
    }
}
