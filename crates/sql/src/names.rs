//! Finds columns that are written in another letter case, or that have a dot in their name.
//!
//! Only the planner knows which columns are in scope where. So it goes first, and each name that it
//! does not find is respelled for another try.

use std::ops::ControlFlow;

use datafusion::common::{Column, DataFusionError, SchemaError};
use datafusion::sql::sqlparser::ast::{Expr, Ident, VisitMut, visit_expressions_mut};
use graphferry_model::Result;

use crate::error::explain;

/// Plans a syntax tree, in which it corrects the names of columns.
pub fn plan<Tree: VisitMut + Clone, Plan>(
    tree: &mut Tree,
    plan: impl Fn(Tree) -> Result<Plan, DataFusionError>,
) -> Result<Plan> {
    const MAX_TRIES: usize = 1000;
    let mut tries = 1;
    loop {
        let error = match plan(tree.clone()) {
            Ok(plan) => return Ok(plan),
            Err(error) => error,
        };
        if tries == MAX_TRIES || error.iter().filter(|error| respell(tree, error)).count() == 0 {
            return Err(explain(&error));
        }
        tries += 1;
    }
}

pub fn same_but_for_case(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// Whether it changed anything.
fn respell(tree: &mut impl VisitMut, error: &DataFusionError) -> bool {
    let DataFusionError::SchemaError(cause, _) = error.find_root() else { return false };
    let SchemaError::FieldNotFound { field, valid_fields } = cause.as_ref() else { return false };
    let written = field.flat_name();
    let Some(meant) = meant(&written, valid_fields) else { return false };
    let start =
        error.diagnostic().and_then(|diagnostic| diagnostic.span).map(|span| (span.start.line, span.start.column));
    let mut changed = false;
    let _: ControlFlow<()> = visit_expressions_mut(tree, |expr| {
        let parts = match expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(parts) => parts.as_slice(),
            _ => return ControlFlow::Continue(()),
        };
        let (span, names) = (parts[0].span, parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>());
        let is_there = start.is_none_or(|start| start == (span.start.line, span.start.column));
        if is_there && names.join(".") == written && names != meant {
            let mut parts: Vec<Ident> = meant.iter().map(|name| Ident::with_quote_and_span('"', span, *name)).collect();
            *expr = if parts.len() == 1 { Expr::Identifier(parts.remove(0)) } else { Expr::CompoundIdentifier(parts) };
            changed = true;
        }
        ControlFlow::Continue(())
    });
    changed
}

/// The parts of the one name that `written` can stand for.
fn meant<'a>(written: &str, known: &'a [Column]) -> Option<Vec<&'a str>> {
    let bare = known.iter().map(|column| vec![column.name.as_str()]);
    let qualified = known.iter().filter_map(|column| Some(vec![column.relation.as_ref()?.table(), &column.name]));
    let mut matches: Vec<_> =
        bare.chain(qualified).filter(|parts| same_but_for_case(&parts.join("."), written)).collect();
    if let Some(exact) = matches.iter().find(|parts| parts.join(".") == written) {
        return Some(exact.clone());
    }
    matches.dedup();
    matches.pop().filter(|_| matches.is_empty())
}
