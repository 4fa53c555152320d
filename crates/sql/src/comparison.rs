//! Refuses to compare a date with a number. DataFusion would take `day > 2024-03-01` for day 2020 after 1970.

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan};
use graphferry_model::Error;

use crate::error::wrap;

/// Must come before types are coerced.
pub fn check_expr(expr: &Expr, schema: &DFSchema) -> Result<TreeNodeRecursion> {
    expr.apply(|expr| {
        let compared: Vec<&Expr> = match expr {
            Expr::BinaryExpr(pair) if pair.op.negate().is_some() => vec![&pair.left, &pair.right],
            Expr::Between(range) => vec![&range.expr, &range.low, &range.high],
            Expr::InList(test) => test.list.iter().chain([test.expr.as_ref()]).collect(),
            _ => Vec::new(),
        };
        let types: Vec<_> = compared.iter().filter_map(|operand| operand.get_type(schema).ok()).collect();
        if types.iter().any(|ty| ty.is_temporal()) && types.iter().any(|ty| ty.is_numeric()) {
            let error = Error::usage("cannot compare a date or time with a number");
            return Err(wrap(error.help("put a date in single quotes: '2024-03-01'")));
        }
        Ok(TreeNodeRecursion::Continue)
    })
}

pub fn check_plan(plan: &LogicalPlan) -> Result<TreeNodeRecursion> {
    plan.apply_with_subqueries(|node| {
        let inputs = merge_schema(&node.inputs());
        node.apply_expressions(|expr| check_expr(expr, &inputs))
    })
}
