//! A source of comma-separated lines, in which a line that starts with `!` is a bad row.

use std::sync::{Arc, Mutex};

use graphferry_connector::{BadRow, Catalog, Chunk, Cursor, Event, Reader, Selection, Source, Split};
use graphferry_model::{Origins, Positions, Result, Table, Unit};
use serde_json::json;

#[derive(Clone, Default)]
pub struct Memory {
    tables: Vec<(Table, Vec<String>)>,
    /// Lists only a table's first split, and finds each of the others in the one before.
    pub finds_splits: bool,
    /// What has been asked of it.
    pub calls: Arc<Mutex<Vec<String>>>,
}

impl Memory {
    pub fn with(mut self, table: Table, lines: impl IntoIterator<Item = impl ToString>) -> Self {
        self.tables.push((table, lines.into_iter().map(|line| line.to_string()).collect()));
        self
    }

    /// Gives every table about five splits of two batches.
    fn batch_rows(lines: &[String]) -> usize {
        lines.len().div_ceil(10).clamp(1, 4000)
    }
}

impl Source for Memory {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        self.calls.lock().unwrap().push(format!("discover {selections:?}"));
        let mut catalog =
            Catalog { ordered: true, versions: [("data".into(), "1".into())].into(), ..Catalog::default() };
        for (index, (table, lines)) in self.tables.iter().enumerate() {
            catalog.tables.push(table.clone());
            let starts = (0..lines.len()).step_by(2 * Self::batch_rows(lines));
            let starts = starts.filter(|start| *start == 0 || !self.finds_splits);
            catalog
                .splits
                .extend(starts.map(|start| Split { tables: vec![table.name.clone()], spec: json!([index, start]) }));
        }
        for selection in selections {
            let Selection::Table(pattern) = selection else { panic!("a query reached the source") };
            let prefix = pattern.split('*').next().unwrap();
            catalog
                .selected
                .push((0..self.tables.len()).filter(|at| self.tables[*at].0.name.starts_with(prefix)).collect());
        }
        Ok(catalog)
    }

    fn read(&self, split: &Split, _: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let wanted = tables[0].clone();
        let names: Vec<&str> = wanted.columns.iter().map(|column| column.name.as_str()).collect();
        self.calls.lock().unwrap().push(format!("read {names:?}"));
        let (index, start): (usize, usize) = serde_json::from_value(split.spec.clone()).unwrap();
        let (table, lines) = &self.tables[index];
        let next = Some(start + 2 * Self::batch_rows(lines)).filter(|next| self.finds_splits && *next < lines.len());
        let found = next.map(|next| {
            Ok(Event::Found { split: Split { spec: json!([index, next]), ..split.clone() }, cursor: json!(null) })
        });
        let rows = lines[start..].chunks(Self::batch_rows(lines)).take(2).map(move |lines| {
            let (bad, good): (Vec<&str>, _) = lines.iter().map(String::as_str).partition(|line| line.starts_with('!'));
            let origins = Origins { name: table.name.as_str().into(), unit: Unit::Row, positions: Positions::From(1) };
            let bad_row = |line: &str| BadRow {
                origin: origins.get(0),
                column: None,
                reason: line.into(),
                row: json!({"line": line}),
            };
            let bad = bad.into_iter().map(bad_row).collect();
            let chunk = Chunk { table: 0, rows: crate::batch(table, &wanted, &good), origins, bad };
            Ok(Event::Rows { chunks: vec![chunk], cursor: json!(null) })
        });
        Ok(Box::new(found.into_iter().chain(rows)))
    }
}
