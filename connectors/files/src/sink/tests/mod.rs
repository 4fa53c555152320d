//! The sink through its trait, as the engine drives it.

mod delivery;
mod formats;
mod shaping;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use graphferry_connector::{Address, Batch, Context, Load, Op, Sink, Start};
use graphferry_model::{Column, Result, Role, Table, Type, cast};
use tempfile::TempDir;

struct Site {
    dir: TempDir,
    state: TempDir,
}

impl Site {
    fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), state: tempfile::tempdir().unwrap() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Every file, hidden ones too.
    fn files(&self) -> Vec<String> {
        let entries = walkdir::WalkDir::new(self.dir.path()).sort_by_file_name().into_iter().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().is_file());
        files.map(|entry| entry.path().strip_prefix(self.dir.path()).unwrap().display().to_string()).collect()
    }

    fn context(&self) -> Context {
        Context {
            run: "run-1".into(),
            base_dir: self.dir.path().into(),
            work_dir: self.state.path().join("sink"),
            threads: 2,
            memory: 512 << 20,
            stop: Arc::default(),
        }
    }

    fn open(&self, target: &str) -> Result<Box<dyn Sink>> {
        super::sink(Address::parse(target)?, &self.context())
    }

    fn start(&self, target: &str, loads: &[Load]) -> Result<Box<dyn Sink>> {
        let mut sink = self.open(target)?;
        sink.plan(loads)?;
        sink.prepare(loads, &Start::Fresh)?;
        Ok(sink)
    }

    /// A whole run of one table, with a batch for each of `batches`.
    fn run(&self, target: &str, load: &Load, batches: &[RecordBatch]) {
        let sink = self.start(target, std::slice::from_ref(load)).unwrap();
        for (number, rows) in batches.iter().enumerate() {
            assert_eq!(sink.write(&batch(0, number as u64, rows)).unwrap().rejected, []);
        }
        sink.commit(&[]).unwrap();
    }
}

fn load(name: &str, role: Role, columns: &[(&str, &str)]) -> Load {
    let columns = columns.iter().map(|(name, ty)| Column::new(*name, ty.parse().unwrap()));
    Load { table: Table::new(name, role, columns.collect()), ..Load::default() }
}

/// Rows from the text forms of their values, with `∅` for null.
fn rows<const N: usize>(load: &Load, rows: &[[&str; N]]) -> RecordBatch {
    let arrays = load.table.columns.iter().enumerate().map(|(index, column)| {
        let texts: StringArray = rows.iter().map(|row| Some(row[index]).filter(|text| *text != "∅")).collect();
        let converted = cast::exact(&(Arc::new(texts) as ArrayRef), &Type::Text, &column.ty);
        assert_eq!(converted.errors, []);
        converted.array
    });
    RecordBatch::try_new(load.table.schema(), arrays.collect()).unwrap()
}

fn batch(load: usize, number: u64, rows: &RecordBatch) -> Batch {
    Batch { load, number, op: Op::Write, half: Default::default(), rows: vec![rows.clone()] }
}

fn products() -> Load {
    load("products", Role::Rows, &[("id", "long"), ("name", "string")])
}
