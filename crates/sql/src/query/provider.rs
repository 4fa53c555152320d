//! A relation as a DataFusion table.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Result, Statistics, internal_datafusion_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::{StreamExt, stream};

use super::bad_rows::BadRows;
use super::relation::Relation;
use super::scan::Scan;
use crate::error::wrap;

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
        _: &dyn Session,
        projection: Option<&Vec<usize>>,
        _filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let mut relation = self.clone();
        if let Some(projection) = projection {
            relation.table.columns = projection.iter().map(|index| self.table.columns[*index].clone()).collect();
        }
        let properties = PlanProperties::new(
            EquivalenceProperties::new(relation.table.schema()),
            Partitioning::UnknownPartitioning(1),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Ok(Arc::new(ScanPlan { relation, properties: Arc::new(properties) }))
    }
}

#[derive(Debug)]
struct ScanPlan {
    relation: Relation,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for ScanPlan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "scan of {:?}", self.relation)
    }
}

impl ExecutionPlan for ScanPlan {
    fn name(&self) -> &str {
        "scan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    /// Lets a join keep its smaller side in memory.
    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let rows = Precision::Inexact(self.relation.estimated_rows());
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn execute(&self, _: usize, task: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let bad = task.session_config().get_extension::<BadRows>();
        let bad = bad.ok_or_else(|| internal_datafusion_err!("bad rows would be lost"))?;
        let mut seen = HashMap::new();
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
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }
}
