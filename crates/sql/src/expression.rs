//! One column computed from the others.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::concat;
use arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use datafusion::sql::planner::PlannerContext;
use datafusion::sql::sqlparser::ast;
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Column, Error, Result, RowError, Type};

use crate::error::explain;
use crate::planner::{self, OPTIONS, Planner};
use crate::{arithmetic, comparison, names, syntax};

/// A SQL expression, checked against the columns that it can use.
#[derive(Debug, Clone)]
pub struct Expression {
    code: Arc<dyn PhysicalExpr>,
    ty: Type,
    inputs: Vec<String>,
    /// The inputs, where `code` expects them.
    schema: SchemaRef,
}

impl Expression {
    /// Compiles `sql` over `columns`. A mistake is a usage error that suggests the fix.
    pub fn new(sql: &str, columns: &[Column]) -> Result<Self> {
        Self::compile(Self::plan(syntax::expression(sql)?, columns)?, columns).map_err(|error| explain(&error))
    }

    pub(crate) fn plan(mut tree: ast::Expr, columns: &[Column]) -> Result<Expr> {
        let has_subquery = ast::visit_expressions(&tree, |part| match part {
            ast::Expr::Subquery(_) | ast::Expr::InSubquery { .. } | ast::Expr::Exists { .. } => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        if has_subquery.is_break() {
            return Err(needs_a_query("a subquery"));
        }
        let (planner, schema) = (Planner::default(), schema(columns).map_err(|error| explain(&error))?);
        let expr = names::plan(&mut tree, |tree| planner.sql().sql_to_expr(tree, &schema, &mut PlannerContext::new()))?;
        let spans_rows =
            |part: &Expr| Ok(matches!(part, Expr::AggregateFunction(_) | Expr::WindowFunction(_) | Expr::Unnest(_)));
        if expr.exists(spans_rows).is_ok_and(|found| found) {
            return Err(needs_a_query("an aggregate, a window or unnest"));
        }
        Ok(expr)
    }

    pub(crate) fn compile(expr: Expr, columns: &[Column]) -> Result<Self, DataFusionError> {
        let used = expr.column_refs();
        let inputs: Vec<Column> =
            columns.iter().filter(|column| used.iter().any(|used| used.name == column.name)).cloned().collect();
        let schema = Arc::new(schema(&inputs)?);
        comparison::check_expr(&expr, &schema)?;
        // Only a bare column is sure to be a uuid, JSON or a set still.
        let is_column = matches!(expr, Expr::Column(_));
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&schema))
            .with_config_options(Arc::clone(&OPTIONS))
            .with_query_execution_start_time(Some(planner::now()));
        let simplifier = ExprSimplifier::new(context.build());
        let expr = simplifier.coerce(expr, &schema)?;
        let result = Field::new("", expr.get_type(schema.as_ref())?, true);
        let expr = simplifier.simplify(arithmetic::check_expr(expr, &schema)?.data)?;
        let mut properties = ExecutionProps::new();
        properties.mark_start_execution(Arc::clone(&OPTIONS));
        Ok(Self {
            code: create_physical_expr(&expr, &schema, &properties, &PhysicalPlanningContext::default())?,
            ty: if is_column { inputs[0].ty.clone() } else { planner::result_type(&result, &inputs) },
            inputs: inputs.into_iter().map(|input| input.name).collect(),
            schema: Arc::clone(schema.inner()),
        })
    }

    /// The type of its values.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// The names of the columns that it reads.
    pub fn inputs(&self) -> &[String] {
        &self.inputs
    }

    /// Its value for each row. The batch has at least the [`inputs`](Self::inputs), found by name.
    /// A row that fails, as by dividing by zero, is an error of that row alone.
    pub fn evaluate(&self, rows: &RecordBatch) -> Converted {
        let (mut parts, mut errors) = (Vec::new(), Vec::new());
        self.evaluate_by_halves(rows, 0..rows.num_rows(), &mut parts, &mut errors);
        let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
        Converted { array: concat(&parts).expect("the parts have one type and make up one batch"), errors }
    }

    fn evaluate_by_halves(
        &self,
        rows: &RecordBatch,
        range: Range<usize>,
        parts: &mut Vec<ArrayRef>,
        errors: &mut Vec<RowError>,
    ) {
        match self.evaluate_all(&rows.slice(range.start, range.len())) {
            Ok(values) => {
                parts.push(values.array);
                errors
                    .extend(values.errors.into_iter().map(|error| RowError { row: range.start + error.row, ..error }));
            }
            Err(error) if range.len() <= 1 => {
                parts.push(new_null_array(&self.ty.arrow(), range.len()));
                errors.extend(range.map(|row| RowError::new(row, explain(&error).message)));
            }
            Err(_) => {
                let middle = range.start.midpoint(range.end);
                self.evaluate_by_halves(rows, range.start..middle, parts, errors);
                self.evaluate_by_halves(rows, middle..range.end, parts, errors);
            }
        }
    }

    fn evaluate_all(&self, rows: &RecordBatch) -> Result<Converted, DataFusionError> {
        let inputs = self.schema.fields().iter().map(|field| {
            // An inferred column comes as text when it is also read as an id.
            let given = rows.column(rows.schema_ref().index_of(field.name())?);
            let input = cast::exact(given, &Type::of(given.data_type()), &Type::of(field.data_type()));
            input
                .errors
                .into_iter()
                .next()
                .map_or(Ok(input.array), |error| Err(DataFusionError::Execution(error.reason)))
        });
        let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
        let inputs =
            RecordBatch::try_new_with_options(Arc::clone(&self.schema), inputs.collect::<Result<_, _>>()?, &options)?;
        let values = self.code.evaluate(&inputs)?.into_array(rows.num_rows())?;
        Ok(cast::exact(&values, &Type::of(values.data_type()), &self.ty))
    }
}

fn schema(columns: &[Column]) -> Result<DFSchema, DataFusionError> {
    let fields: Vec<Field> = columns.iter().map(|column| Field::new(&column.name, column.ty.arrow(), true)).collect();
    Schema::new(fields).try_into()
}

fn needs_a_query(what: &str) -> Error {
    Error::usage(format!("an expression works on one row, so it cannot hold {what}"))
        .help("use `query:` in place of `table:`")
}
