//! Loads and batches from short descriptions, and a space for each test.

use std::ops::Deref;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use graphferry_connector::{Address, Batch, Context, Half, Load, Op, Sink, Start, WriteError, Written};
use graphferry_model::{Column, EdgeKey, Error, ErrorKind, Mode, Result, Role, Table, Type, cast, text};
use graphferry_testkit::servers::Nebula;
use serde_json::{Value, json};
use tempfile::TempDir;

/// A space that does not exist yet, and a folder for the runs that use it.
pub struct Space {
    nebula: Nebula,
    folder: TempDir,
}

impl Deref for Space {
    type Target = Nebula;

    fn deref(&self) -> &Nebula {
        &self.nebula
    }
}

impl From<Nebula> for Space {
    fn from(nebula: Nebula) -> Self {
        Self { nebula, folder: TempDir::new().unwrap() }
    }
}

impl Space {
    pub fn lease() -> Self {
        Nebula::lease().into()
    }

    /// A space that exists, with an id type such as `INT64` and the schema of some DDL.
    pub fn with(id_type: &str, schema: &str) -> Self {
        let space = Self::lease();
        space.create(id_type, schema);
        space
    }

    /// The context of a new run.
    pub fn context(&self) -> Context {
        let run = format!("run-{}", fastrand::u32(..));
        let work_dir = self.folder.path().join(&run);
        Context {
            run,
            base_dir: self.folder.path().to_owned(),
            work_dir,
            threads: 2,
            memory: 64 << 20,
            stop: Arc::default(),
        }
    }

    /// Opens a sink as a new run.
    pub fn open_at(&self, url: &str) -> Result<Box<dyn Sink>> {
        graphferry_nebula::sink(Address::parse(url)?, &self.context())
    }

    /// Opens the space with options such as `write=ngql`.
    pub fn open(&self, options: &str) -> Box<dyn Sink> {
        self.open_at(&self.url(options)).unwrap()
    }

    pub fn start(&self, options: &str, loads: &[Load]) -> Run {
        Run::start(self.open(options), loads)
    }

    /// The message and help with which `plan` refuses the loads.
    #[track_caller]
    pub fn refusal(&self, options: &str, loads: &[Load]) -> String {
        let Error { kind, message, help, .. } = self.open(options).plan(loads).unwrap_err();
        assert_eq!(kind, ErrorKind::Usage, "{message}");
        format!("{message}; {}", help.unwrap_or_default())
    }

    /// The vertices of a tag as `[id, properties]`, by id.
    pub fn stored_vertices(&self, tag: &str) -> Value {
        self.vertices(tag).into_iter().map(|vertex| json!([vertex.id, vertex.properties])).collect()
    }

    /// The edges of a type as `[from, to, rank, properties]`, in that order. Both copies of each must agree.
    #[track_caller]
    pub fn stored_edges(&self, edge_type: &str) -> Value {
        self.edges(edge_type).into_iter().map(|edge| json!([edge.from, edge.to, edge.rank, edge.properties])).collect()
    }
}

pub struct Run {
    pub sink: Box<dyn Sink>,
    /// With the types that the plan chose.
    pub loads: Vec<Load>,
    pub notes: Vec<String>,
}

impl Run {
    pub fn start(mut sink: Box<dyn Sink>, loads: &[Load]) -> Self {
        let plan = sink.plan(loads).unwrap();
        let mut loads = loads.to_vec();
        for (load, table) in loads.iter_mut().zip(plan.tables) {
            load.table.columns.iter_mut().zip(table.types).for_each(|(column, ty)| column.ty = ty);
        }
        sink.prepare(&loads, &Start::Fresh).unwrap();
        Self { sink, loads, notes: plan.notes }
    }

    /// A batch from arrays of values, one for each of the load's first columns.
    pub fn batch(&self, load: usize, rows: Value) -> Batch {
        let rows = rows.as_array().unwrap();
        let mut table = self.loads[load].table.clone();
        table.columns.truncate(rows[0].as_array().unwrap().len());
        let array = |(index, column): (usize, &Column)| {
            let texts: StringArray = rows.iter().map(|row| text::from_json(&row[index], &column.ty)).collect();
            let converted = cast::exact(&(Arc::new(texts) as ArrayRef), &Type::Text, &column.ty);
            assert_eq!(converted.errors, []);
            converted.array
        };
        let records = RecordBatch::try_new(table.schema(), table.columns.iter().enumerate().map(array).collect());
        Batch { load, number: 0, op: Op::Write, half: Half::Both, rows: vec![records.unwrap()] }
    }

    pub fn try_write(&self, load: usize, rows: Value) -> Result<Written, WriteError> {
        self.sink.write(&self.batch(load, rows))
    }

    /// Writes rows that must all arrive.
    #[track_caller]
    pub fn write(&self, load: usize, rows: Value) {
        assert_eq!(self.try_write(load, rows).unwrap().rejected, []);
    }

    /// Writes rows, of which these must be rejected: index, column, and a part of the reason.
    #[track_caller]
    pub fn rejects(&self, load: usize, rows: Value, wanted: &[(usize, &str, &str)]) {
        let rejected = self.try_write(load, rows).unwrap().rejected;
        assert_eq!(rejected.len(), wanted.len(), "{rejected:#?}");
        for (error, (row, column, part)) in rejected.iter().zip(wanted) {
            assert_eq!((error.row, error.column.as_deref().unwrap_or("")), (*row, *column), "{error:?}");
            assert!(error.reason.contains(part), "{error:?}");
        }
    }

    #[track_caller]
    pub fn delete(&self, load: usize, rows: Value) {
        assert_eq!(self.sink.write(&Batch { op: Op::Delete, ..self.batch(load, rows) }).unwrap().rejected, []);
    }
}

/// Columns from `name:type` words.
fn columns(words: &str) -> Vec<Column> {
    let column = |word: &str| word.rsplit_once(':').map(|(name, ty)| Column::new(name, ty.parse().unwrap())).unwrap();
    words.split_whitespace().map(column).collect()
}

/// Vertices with columns such as `~id:long name:string`.
pub fn vertices(label: &str, words: &str) -> Load {
    Load { table: Table::new(label, Role::Vertices, columns(words)), ..Load::default() }
}

/// Edges with columns such as `~from:long ~to:long weight:double`.
pub fn edges(label: &str, key: EdgeKey, words: &str) -> Load {
    Load { table: Table { key: Some(key), ..Table::new(label, Role::Edges, columns(words)) }, ..Load::default() }
}

pub fn in_mode(mode: Mode, load: &Load) -> Load {
    Load { mode, ..load.clone() }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}
