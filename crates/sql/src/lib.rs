//! SQL for job files and for `graphferry query`. The only crate that names DataFusion.
//!
//! An [`Expression`] computes one column from a batch. [`with_queries`] lets any source answer queries.

use arrow::array::RecordBatch;
use graphferry_connector::{Context, Source};
use graphferry_model::cast::Converted;
use graphferry_model::{Column, Result, Type};

/// A SQL expression, checked against the columns that it can use.
pub struct Expression {}

impl Expression {
    /// Compiles `sql` over `columns`. A mistake is a usage error that suggests the fix.
    pub fn new(sql: &str, columns: &[Column]) -> Result<Self> {
        todo!("{sql} {columns:?}")
    }

    /// The type of its values.
    pub fn ty(&self) -> &Type {
        todo!()
    }

    /// The names of the columns that it reads.
    pub fn inputs(&self) -> &[String] {
        todo!()
    }

    /// Its value for each row. The batch has at least the [`inputs`](Self::inputs), found by name.
    /// A row that fails, as by dividing by zero, is an error of that row alone.
    pub fn evaluate(&self, rows: &RecordBatch) -> Converted {
        todo!("{rows:?}")
    }
}

/// Wraps a source so that it also answers `Selection::Query`, with its tables and labels as tables.
pub fn with_queries(source: Box<dyn Source>, context: &Context) -> Box<dyn Source> {
    let _ = context;
    source
}
