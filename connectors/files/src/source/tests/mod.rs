//! Tests of the source as the engine uses it. They are unit tests because some shrink its splits.

mod csv;
mod exact;
mod exports;
mod graph;
mod json;
mod listing;
mod splits;

use std::fs;

use arrow::array::Array;
use graphferry_connector::{Address, BadRow, Catalog, Chunk, Context, Event, Selection, Source};
use graphferry_model::{Origin, Result, Table, text};

use super::Files;

/// A folder of files to read.
struct Folder(tempfile::TempDir);

/// A table as it was read.
#[derive(Debug, Default, PartialEq)]
struct Content {
    table: Table,
    /// Each row's values in their text form, joined by `|`, with `∅` for null.
    rows: Vec<String>,
    lines: Vec<u64>,
    bad: Vec<BadRow>,
    notes: Vec<String>,
}

impl Folder {
    fn new<B: AsRef<[u8]>>(files: &[(&str, B)]) -> Self {
        let folder = Self(tempfile::Builder::new().prefix("data [").tempdir().unwrap());
        files.iter().for_each(|(name, bytes)| folder.write(name, bytes));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn open(&self, address: &str) -> Result<Files> {
        let (base_dir, work_dir) = (self.0.path().to_owned(), self.0.path().join(".work"));
        let context =
            Context { run: "run".into(), base_dir, work_dir, threads: 2, memory: 1 << 29, stop: <_>::default() };
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let options = query.split('&').filter_map(|option| option.split_once('=')).collect();
        let mut files = Files::new(Address { path: path.into(), options, ..Address::default() }, &context)?;
        files.settings.job_folder.clear();
        Ok(files)
    }

    fn select(&self, address: &str, names: &[&str]) -> Result<Vec<Content>> {
        let mut files = self.open(address)?;
        let selections: Vec<_> = names.iter().map(|name| Selection::Table((*name).into())).collect();
        let catalog = files.discover(&selections)?;
        let indexes = if names.is_empty() { (0..catalog.tables.len()).collect() } else { catalog.selected.concat() };
        let contents: Vec<_> =
            indexes.iter().map(|index| content(&files, &catalog, &catalog.tables[*index])).collect::<Result<_>>()?;
        for content in &contents {
            assert_eq!(content.table.rows, Some((content.rows.len() + content.bad.len()) as u64), "{content:?}");
        }
        let mut other = self.open(address)?;
        other.recall(&catalog.learnt);
        let recalled = other.discover(&selections)?;
        assert!(recalled.learnt.is_empty(), "some text was surveyed again");
        for (index, first) in indexes.iter().zip(&contents) {
            assert_eq!(content(&other, &recalled, &recalled.tables[*index])?, *first);
        }
        Ok(contents)
    }

    fn read(&self, address: &str) -> Result<Vec<Content>> {
        self.select(address, &[])
    }
}

fn content(files: &Files, catalog: &Catalog, table: &Table) -> Result<Content> {
    let remarks = catalog.remarks.iter().map(|(_, column, remark)| format!("`{column}` {remark:?}"));
    let notes = catalog.notes.iter().cloned().chain(remarks).collect();
    let mut content = Content { table: table.clone(), notes, ..Content::default() };
    for split in catalog.splits.iter().filter(|split| split.tables.contains(&table.name)) {
        for event in files.read(split, None, std::slice::from_ref(table))? {
            content.add(event?);
        }
    }
    Ok(content)
}

fn position(origin: &Origin) -> u64 {
    let (Origin::Line { line: position, .. }
    | Origin::Row { row: position, .. }
    | Origin::Offset { offset: position, .. }
    | Origin::Message { offset: position, .. }) = origin;
    *position
}

impl Content {
    fn add(&mut self, event: Event) {
        let Event::Rows { chunks, .. } = event else { panic!("files find no new splits") };
        for Chunk { rows, origins, bad, .. } in chunks {
            assert_eq!(rows.schema(), self.table.schema());
            let columns = rows.columns().iter().zip(&self.table.columns);
            let texts: Vec<_> = columns.map(|(array, column)| text::to_text(array, &column.ty)).collect();
            for row in 0..rows.num_rows() {
                let values: Vec<_> =
                    texts.iter().map(|texts| if texts.is_null(row) { "∅" } else { texts.value(row) }).collect();
                self.rows.push(values.join("|"));
                self.lines.push(position(&origins.get(row)));
            }
            self.bad.extend(bad);
        }
    }

    fn columns(&self) -> String {
        self.table.columns.iter().map(|column| format!("{}:{}", column.name, column.ty)).collect::<Vec<_>>().join(" ")
    }

    fn bad_lines(&self) -> Vec<u64> {
        self.bad.iter().map(|row| position(&row.origin)).collect()
    }

    fn notes(&self, words: &str) -> bool {
        self.notes.iter().any(|note| note.contains(words))
    }
}

fn try_read(address: &str, bytes: impl AsRef<[u8]>) -> Result<Content> {
    let name = address.split('?').next().unwrap();
    Ok(Folder::new(&[(name, bytes)]).read(address)?.remove(0))
}

/// The table in a file that is named as the address says.
#[track_caller]
fn read(address: &str, bytes: impl AsRef<[u8]>) -> Content {
    try_read(address, bytes).unwrap()
}

/// Asserts a usage error whose place, message or help has these words.
#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind, graphferry_model::ErrorKind::Usage, "{error}");
    let said = format!("{error}; {}", error.help.as_deref().unwrap_or_default());
    assert!(said.contains(words), "{said}");
}
