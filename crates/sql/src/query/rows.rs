//! Runs a query and gives its result as the events of a split.
//!
//! A resume runs the query again and skips the rows that were given. It checks that they are the
//! same rows, which they are not if they depend on the clock, on chance or on the memory budget.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use datafusion::common::DataFusionError;
use datafusion::common::hash_utils::{QualityRandomState, create_hashes};
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionStateBuilder};
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures::StreamExt;
use graphferry_connector::{BadRow, Chunk, Context, Cursor, Event, Reader};
use graphferry_model::text::{to_json, to_text};
use graphferry_model::{Error, Origins, Positions, Result, Table, Type, Unit, cast};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use super::bad_rows::{BadRows, Reported};
use super::statement::Query;
use crate::error::explain;
use crate::planner::OPTIONS;

pub fn read<'a>(query: &'a Query, context: &'a Context, cursor: Option<&Cursor>, wanted: &Table) -> Result<Reader<'a>> {
    let saved = cursor.map(Position::deserialize).transpose();
    let saved = saved.map_err(|_| Error::failed("the saved position of the query is damaged"))?.unwrap_or_default();
    let columns = wanted.columns.iter().map(|column| query.table.schema().index_of(&column.name));
    let columns = columns.collect::<Result<_, _>>()?;
    let bad = Arc::new(BadRows::after(saved.bad));
    std::fs::create_dir_all(&context.work_dir).map_err(|cause| Error::io("create", &context.work_dir, cause))?;
    let runtime = Builder::new_current_thread().build()?;
    let batches = runtime.block_on(start(query, context, Arc::clone(&bad))).map_err(|error| explain(&error))?;
    let mut rows = Rows {
        batches: Some(batches),
        runtime,
        table: &query.table,
        context,
        columns,
        bad,
        given: saved.given,
        computed: Tally::default(),
    };
    Ok(Box::new(std::iter::from_fn(move || rows.next_event().transpose())))
}

async fn start(
    query: &Query,
    context: &Context,
    bad: Arc<BadRows>,
) -> Result<SendableRecordBatchStream, DataFusionError> {
    let memory = context.memory / 2;
    let mut config = SessionConfig::from(OPTIONS.as_ref().clone()).with_extension(bad);
    config.options_mut().execution.sort_spill_reservation_bytes = memory / 16;
    let resources = RuntimeEnvBuilder::new()
        .with_memory_pool(Arc::new(FairSpillPool::new(memory)))
        .with_temp_file_path(&context.work_dir)
        .with_max_temp_directory_size(u64::MAX);
    let session = SessionStateBuilder::new().with_config(config).with_runtime_env(resources.build_arc()?).build();
    execute_stream(session.query_planner().create_physical_plan(&query.plan, &session).await?, session.task_ctx())
}

/// The cursor of a query.
#[derive(Default, Serialize, Deserialize)]
struct Position {
    given: Tally,
    bad: Reported,
}

/// The first rows of a result.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    rows: u64,
    /// The sum of their hashes, which does not depend on how they were batched.
    digest: u64,
}

impl Tally {
    fn add(&mut self, rows: &RecordBatch) -> Result<()> {
        let columns = rows.columns().iter().map(|column| -> ArrayRef {
            let is_nested = column.data_type().is_nested();
            if is_nested { Arc::new(to_text(column, &Type::of(column.data_type()))) } else { Arc::clone(column) }
        });
        let mut hashes = vec![0; rows.num_rows()];
        create_hashes(columns, &QualityRandomState::with_seed(0), &mut hashes).map_err(|error| explain(&error))?;
        self.digest = hashes.into_iter().fold(self.digest, u64::wrapping_add);
        self.rows += rows.num_rows() as u64;
        Ok(())
    }
}

struct Rows<'a> {
    /// `None` after the last. Dropped before the runtime.
    batches: Option<SendableRecordBatchStream>,
    runtime: Runtime,
    table: &'a Table,
    context: &'a Context,
    /// The indexes of the wanted columns.
    columns: Vec<usize>,
    bad: Arc<BadRows>,
    given: Tally,
    /// Behind `given` while a resume catches up.
    computed: Tally,
}

impl Rows<'_> {
    fn next_event(&mut self) -> Result<Option<Event>> {
        while self.batches.is_some() {
            let rows = self.next_batch().and_then(|rows| self.skip_given(rows)).inspect_err(|_| self.batches = None)?;
            if rows.num_rows() == 0 && self.bad.is_empty() {
                continue;
            }
            let mut chunk = self.chunk(&rows)?;
            if rows.num_rows() > 0 {
                self.computed.add(&rows)?;
                self.given = self.computed;
            }
            let (unread, bad) = self.bad.take();
            // Their fields are not the query's columns, so a replay must not take them for those.
            let as_text = |row: Value| if row.is_string() { row } else { row.to_string().into() };
            chunk.bad.extend(unread.into_iter().map(|bad| BadRow { row: as_text(bad.row), ..bad }));
            return Ok(Some(Event::Rows { chunks: vec![chunk], cursor: json!(Position { given: self.given, bad }) }));
        }
        Ok(None)
    }

    /// Has no rows at the end, or when bad rows are waiting.
    fn next_batch(&mut self) -> Result<RecordBatch> {
        let none = RecordBatch::new_empty(self.table.schema());
        let Some(batches) = &mut self.batches else { return Ok(none) };
        let batch = self.runtime.block_on(poll_fn(|task| {
            self.context.check_stop()?;
            match batches.poll_next_unpin(task) {
                Poll::Pending if !self.bad.is_empty() => Poll::Ready(Ok(Some(none.clone()))),
                poll => poll.map(|batch| batch.transpose().map_err(|error| explain(&error))),
            }
        }))?;
        if batch.is_none() {
            self.batches = None;
        }
        Ok(batch.unwrap_or(none))
    }

    fn skip_given(&mut self, rows: RecordBatch) -> Result<RecordBatch> {
        let skipped = (self.given.rows - self.computed.rows).min(rows.num_rows() as u64) as usize;
        self.computed.add(&rows.slice(0, skipped))?;
        if self.computed != self.given && (self.computed.rows == self.given.rows || self.batches.is_none()) {
            return Err(Error::usage("cannot resume the query: it does not give the same rows as before")
                .help("run the job from the start; a query can resume if it has no now() or random(), and --memory is the same"));
        }
        Ok(rows.slice(skipped, rows.num_rows() - skipped))
    }

    /// The rows in our types. One that does not fit them is a bad row.
    fn chunk(&self, rows: &RecordBatch) -> Result<Chunk> {
        let first = self.given.rows;
        let mut origins =
            Origins { name: self.table.name.as_str().into(), unit: Unit::Offset, positions: Positions::From(first) };
        let (mut arrays, mut bad, mut good) = (Vec::new(), Vec::new(), vec![true; rows.num_rows()]);
        for (column, values) in self.table.columns.iter().zip(rows.columns()) {
            let converted = cast::exact(values, &Type::of(values.data_type()), &column.ty);
            for error in converted.errors.into_iter().filter(|error| std::mem::take(&mut good[error.row])) {
                let (origin, row) = (origins.get(error.row), self.to_json(rows, error.row));
                bad.push(BadRow { origin, column: Some(column.name.clone()), reason: error.reason, row });
            }
            arrays.push(converted.array);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        let mut rows =
            RecordBatch::try_new_with_options(self.table.schema(), arrays, &options)?.project(&self.columns)?;
        if !bad.is_empty() {
            origins.positions =
                Positions::Each((first..).zip(&good).filter_map(|(at, good)| good.then_some(at)).collect());
            rows = filter_record_batch(&rows, &BooleanArray::from(good))?;
        }
        Ok(Chunk { table: 0, rows, origins, bad })
    }

    fn to_json(&self, rows: &RecordBatch, row: usize) -> Value {
        let columns = self.table.columns.iter().zip(rows.columns());
        columns
            .map(|(column, values)| (column.name.clone(), to_json(values, &Type::of(values.data_type()), row)))
            .collect()
    }
}
