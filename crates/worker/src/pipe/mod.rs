//! The endpoint `pipe:`, which is the caller.

mod arriving;
mod changes;
mod sink;
mod spool;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use graphferry_connector::{Catalog, Chunk, Context, Delivery, Selection, Sink, Source, Split};
use graphferry_engine::Connectors;
use graphferry_job::Endpoint;
use graphferry_model::{Column, Error, Origins, Positions, Result, Role, RowError, Table, Type, Unit, cast, text};
use parking_lot::Mutex;

use self::arriving::Arriving;
pub use self::arriving::target_of_copy;
use self::spool::Spool;
use crate::frames::Input;
use crate::running::Rejects;

const URL: &str = "pipe:";

/// Opens `pipe:`, and leaves the rest to the usual connectors.
pub struct Pipe<'a> {
    others: &'a dyn Connectors,
    tables: Vec<Table>,
    follows: bool,
    input: Input,
    rejects: Rejects,
    spool_path: PathBuf,
    /// Each phase reads the same rows.
    spool: Mutex<Option<Arc<Spool>>>,
    /// See [`target_of_copy`].
    pub copied_to: Option<Endpoint>,
    /// That target has been opened, reads nothing twice, and shows nothing before the commit.
    stages_copy: AtomicBool,
}

impl<'a> Pipe<'a> {
    pub fn new(
        others: &'a dyn Connectors,
        tables: Vec<Table>,
        follows: bool,
        input: Input,
        rejects: Rejects,
        spool_path: PathBuf,
    ) -> Self {
        let (spool, stages_copy) = Default::default();
        Self { others, tables, follows, input, rejects, spool_path, spool, copied_to: None, stages_copy }
    }

    pub fn stages_copy(&self) -> bool {
        self.stages_copy.load(Ordering::Relaxed)
    }
}

impl Connectors for Pipe<'_> {
    fn source(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Source>> {
        if *endpoint != Endpoint::new(URL) {
            return self.others.source(endpoint, context);
        }
        if self.tables.is_empty() {
            return Err(Error::usage("`pipe:` has no tables").help("send a `table` frame for each before `run`"));
        }
        if self.follows {
            return Ok(Box::new(changes::Changes::new(self.tables.clone(), self.input.clone(), self.rejects.clone())));
        }
        if let ([table], true) = (&self.tables[..], self.stages_copy()) {
            return Ok(Box::new(Arriving::new(table.clone(), self.input.clone(), context.clone())));
        }
        let mut spool = self.spool.lock();
        let filled = match spool.take() {
            Some(filled) => filled,
            None => Arc::new(Spool::fill(self.tables.clone(), &self.input, &self.spool_path, context)?),
        };
        Ok(Box::new(spool::Spooled(Arc::clone(spool.insert(filled)))))
    }

    fn sink(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Sink>> {
        if *endpoint == Endpoint::new(URL) {
            return Ok(Box::new(sink::Caller::new(self.rejects.output.clone(), context)));
        }
        let sink = self.others.sink(endpoint, context)?;
        if self.copied_to.as_ref() == Some(endpoint) {
            let traits = sink.traits();
            self.stages_copy.store(traits.delivery == Delivery::Staged && !traits.graph, Ordering::Relaxed);
        }
        Ok(sink)
    }

    fn how_to_end(&self) -> &'static str {
        if self.follows { "to write all rows at their end, leave out `follow`" } else { self.others.how_to_end() }
    }
}

/// The table of a `table` frame: the one that it describes, or else what its Arrow schema shows.
pub fn declare(name: String, description: Option<Box<Table>>, payload: &[u8]) -> Result<Table> {
    if let Some(table) = description {
        return Ok(Table { name, rows: None, ..*table });
    }
    let schema = StreamReader::try_new(payload, None).map_err(not_arrow)?.schema();
    let columns = schema.fields().iter().map(|field| Column::new(field.name(), Type::of_field(field)));
    let mut table = Table::new(name, Role::Rows, columns.collect());
    let is_repeated =
        |(index, column): &(usize, &Column)| table.columns[..*index].iter().any(|it| it.name == column.name);
    if let Some((_, column)) = table.columns.iter().enumerate().find(is_repeated) {
        return Err(Error::usage(format!("`{}` has two columns called `{}`", table.name, column.name)));
    }
    table.recognise_graph();
    Ok(table)
}

fn not_arrow(cause: arrow::error::ArrowError) -> Error {
    Error::usage(format!("a frame holds no Arrow IPC stream: {cause}"))
}

/// A catalog without its splits.
fn catalog(tables: &[Table], selections: &[Selection]) -> Result<Catalog> {
    let select = |selection: &Selection| match selection {
        // The only table serves for any label.
        Selection::Table(_) if tables.len() == 1 => Ok(vec![0]),
        Selection::Table(name) | Selection::Query(name) => Ok(vec![index_of(tables, Some(name))?]),
    };
    let selected = selections.iter().map(select).collect::<Result<_>>()?;
    Ok(Catalog { tables: tables.to_vec(), selected, ordered: true, ..Catalog::default() })
}

/// The catalog of rows that are read as they come.
fn one_split(tables: &[Table], selections: &[Selection]) -> Result<Catalog> {
    let split = Split { tables: tables.iter().map(|table| table.name.clone()).collect(), spec: Default::default() };
    Ok(Catalog { splits: vec![split], ..catalog(tables, selections)? })
}

fn index_of(tables: &[Table], name: Option<&str>) -> Result<usize> {
    let found = tables.iter().position(|table| name.map_or(tables.len() == 1, |name| name == table.name));
    found.ok_or_else(|| Error::unknown("table", name.unwrap_or_default(), tables.iter().map(|table| &table.name)))
}

/// The rows of a frame, if their table is among those `wanted`. `before` counts the table's rows so far.
fn decode(table: &Table, payload: &[u8], wanted: &[Table], before: &mut u64) -> Result<Vec<Chunk>> {
    let Some(index) = wanted.iter().position(|wanted| wanted.name == table.name) else { return Ok(Vec::new()) };
    let mut chunks = Vec::new();
    for batch in StreamReader::try_new(payload, None).map_err(not_arrow)? {
        let batch = batch.map_err(not_arrow)?;
        let names = || batch.schema_ref().fields().iter().map(|field| field.name());
        if table.columns.is_empty() || !names().eq(table.columns.iter().map(|column| &column.name)) {
            return Err(Error::usage(format!("rows of `{}` have other columns than its `table` frame", table.name)));
        }
        let origins =
            Origins { name: table.name.as_str().into(), unit: Unit::Offset, positions: Positions::From(*before) };
        *before += batch.num_rows() as u64;
        chunks.push(Chunk { table: index, ..convert(&batch, &table.columns, table, &wanted[index], origins)? });
    }
    Ok(chunks)
}

/// Converts rows of the `known` columns to the types of `table`, and keeps the columns `wanted`. A row with a value
/// that does not fit is bad.
pub fn convert(rows: &RecordBatch, known: &[Column], table: &Table, wanted: &Table, origins: Origins) -> Result<Chunk> {
    let (mut arrays, mut faults) = (Vec::new(), Vec::new());
    for ((column, known), given) in table.columns.iter().zip(known).zip(rows.columns()) {
        let from = Some(&known.ty).filter(|ty| ty.arrow() == *given.data_type()).cloned();
        let from = from.unwrap_or_else(|| Type::of(given.data_type()));
        let converted = cast::exact(given, &from, &column.ty);
        faults.extend(converted.errors.into_iter().map(|error| {
            let value = text::to_text(&given.slice(error.row, 1), &from).value(0).to_owned();
            (RowError { column: Some(column.name.clone()), ..error }, value)
        }));
        arrays.push(converted.array);
    }
    Chunk::sifted(&table.columns, &arrays, faults, wanted, origins)
}

fn out_of_place() -> Error {
    Error::usage("a job that reads `pipe:` takes only `rows`, `flush` if it follows, and then `end`")
}
