//! A relation as a DataFusion table, and the bad rows that go round DataFusion.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, stream};
use graphferry_connector::BadRow;

use super::relation::Relation;
use super::scan::Scan;
use crate::error::wrap;

/// How many bad rows of each stretch of the source have been passed on.
pub type Reported = BTreeMap<String, usize>;

/// Collects each bad row once, however many scans come across it. A session has one as an extension.
#[derive(Debug)]
pub struct BadRows(Mutex<(Vec<BadRow>, Reported)>);

impl BadRows {
    pub fn after(reported: Reported) -> Self {
        Self(Mutex::new((Vec::new(), reported)))
    }

    /// Adds rows of a stretch, which come after `before` others in it.
    fn add(&self, stretch: &str, before: usize, rows: Vec<BadRow>) {
        let (waiting, reported) = &mut *self.lock();
        let reported = reported.entry(stretch.to_owned()).or_default();
        let known = reported.saturating_sub(before);
        *reported += rows.len().saturating_sub(known);
        waiting.extend(rows.into_iter().skip(known));
    }

    pub fn is_empty(&self) -> bool {
        self.lock().0.is_empty()
    }

    /// The new rows, and the counts that include them.
    pub fn take(&self) -> (Vec<BadRow>, Reported) {
        let (waiting, reported) = &mut *self.lock();
        (std::mem::take(waiting), reported.clone())
    }

    fn lock(&self) -> MutexGuard<'_, (Vec<BadRow>, Reported)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl TableProvider for Relation {
    fn schema(&self) -> SchemaRef {
        self.table.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut relation = self.clone();
        if let Some(projection) = projection {
            relation.table.columns = projection.iter().map(|index| self.table.columns[*index].clone()).collect();
        }
        let bad = session.config().get_extension().ok_or_else(|| internal_datafusion_err!("bad rows would be lost"))?;
        let schema = relation.table.schema();
        let partition = Arc::new(Partition { schema: Arc::clone(&schema), relation, bad });
        Ok(Arc::new(StreamingTableExec::try_new(schema, vec![partition], None, None, false, limit)?))
    }
}

#[derive(Debug)]
struct Partition {
    schema: SchemaRef,
    relation: Relation,
    bad: Arc<BadRows>,
}

impl PartitionStream for Partition {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let (bad, mut seen) = (Arc::clone(&self.bad), HashMap::new());
        // The scan blocks the query's thread, so the order of rows never depends on timing.
        let batches = stream::iter(Scan::new(self.relation.clone())).then(move |piece| {
            let mut has_bad = false;
            let rows = piece.map_err(wrap).map(|piece| {
                has_bad = !piece.bad.is_empty();
                if has_bad {
                    let seen: &mut usize = seen.entry(piece.stretch.clone()).or_default();
                    let before = std::mem::replace(seen, *seen + piece.bad.len());
                    bad.add(&piece.stretch, before, piece.bad);
                }
                piece.rows
            });
            async move {
                // Lets the reader pass them on, or they would pile up under an aggregate.
                if has_bad {
                    tokio::task::yield_now().await;
                }
                rows
            }
        });
        Box::pin(RecordBatchStreamAdapter::new(Arc::clone(&self.schema), batches))
    }
}
