//! The bundle through its traits, as the engine drives them.

mod reading;
mod writing;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::Int64Type;
use graphferry_connector::{Address, Batch, Context, Load, Op, Sink, Source, Start};
use graphferry_model::{Column, Result, Role, Table, Type};
use tempfile::TempDir;

const BUNDLE: &str = "a.graph";

struct Site {
    dir: TempDir,
    state: TempDir,
}

impl Site {
    fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), state: tempfile::tempdir().unwrap() }
    }

    /// A path in the bundle.
    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(BUNDLE).join(name)
    }

    /// Every file in and beside the bundle.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let entries = walkdir::WalkDir::new(self.dir.path()).into_iter().map(Result::unwrap);
        let file = |entry: walkdir::DirEntry| {
            (entry.path().strip_prefix(self.dir.path()).unwrap().display().to_string(), fs::read(entry.path()).unwrap())
        };
        entries.filter(|entry| entry.file_type().is_file()).map(file).collect()
    }

    fn context(&self, run: &str) -> Context {
        let (base_dir, work_dir) = (self.dir.path().into(), self.state.path().join(run));
        Context { run: run.into(), base_dir, work_dir, threads: 2, memory: 512 << 20, stop: Arc::default() }
    }

    fn source(&self) -> Result<Box<dyn Source>> {
        graphferry_bundle::source(Address::parse(BUNDLE)?, &self.context("read"))
    }

    fn sink(&self, run: &str) -> Box<dyn Sink> {
        graphferry_bundle::sink(Address::parse(BUNDLE).unwrap(), &self.context(run)).unwrap()
    }

    /// A run up to its commit. Each id is a batch of the load beside it.
    fn stage(&self, run: &str, content: &[(Load, &[i64])]) -> Box<dyn Sink> {
        let loads: Vec<Load> = content.iter().map(|(load, _)| load.clone()).collect();
        let mut sink = self.sink(run);
        sink.describe().unwrap();
        sink.plan(&loads).unwrap();
        sink.prepare(&loads, &Start::Fresh).unwrap();
        for (index, (load, ids)) in content.iter().enumerate() {
            for (number, id) in ids.iter().enumerate() {
                sink.write(&batch(load, index, number as u64, &[*id])).unwrap();
            }
        }
        sink.sync().unwrap();
        sink
    }

    fn load(&self, content: &[(Load, &[i64])]) {
        self.stage("load", content).commit(&[]).unwrap();
    }

    fn resume(&self, run: &str, load: &Load, staged: u64) -> Result<Box<dyn Sink>> {
        let mut sink = self.sink(run);
        sink.prepare(std::slice::from_ref(load), &Start::Resumed { staged: vec![staged] })?;
        Ok(sink)
    }

    fn ids(&self, label: &str) -> Vec<i64> {
        let sink = self.sink("scan");
        sink.scan(Role::Vertices, label, &["~id"]).unwrap().flat_map(|rows| first_column(&rows.unwrap())).collect()
    }
}

fn first_column(rows: &RecordBatch) -> Vec<i64> {
    rows.column(0).as_primitive::<Int64Type>().values().to_vec()
}

fn label(name: &str, role: Role, columns: [&str; 2]) -> Load {
    Load { table: Table::new(name, role, columns.map(|name| Column::new(name, Type::Int64)).into()), ..Load::default() }
}

fn vertices(name: &str) -> Load {
    label(name, Role::Vertices, ["~id", "size"])
}

fn edges(name: &str) -> Load {
    label(name, Role::Edges, ["~from", "~to"])
}

fn batch(load: &Load, index: usize, number: u64, ids: &[i64]) -> Batch {
    let ids = Arc::new(Int64Array::from(ids.to_vec()));
    let rows = RecordBatch::try_new(load.table.schema(), vec![ids.clone(), ids]).unwrap();
    Batch { load: index, number, op: Op::Write, half: Default::default(), rows: vec![rows] }
}
