//! YIELD, RETURN, ORDER BY and LIMIT.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::functions::{compare, operate};
use super::{Bindings, Expr, Parser, Run, Scope, Step, query};
use crate::standin::nebula::catalog::{Label, Of, Role, Space};
use crate::standin::nebula::fault::{Code, Fault, Result};
use crate::standin::nebula::store::Store;
use crate::standin::nebula::value::{NULL, Name, Table, Value};

/// The columns of a result.
pub struct Projection {
    distinct: bool,
    items: Vec<(Expr, Name)>,
}

fn aggregate(expr: &Expr) -> Option<(&str, &Expr)> {
    match expr {
        Expr::Call(name @ ("count" | "sum" | "min" | "max"), arguments) => Some((name, arguments.first()?)),
        _ => None,
    }
}

/// For a `label.property` that the label lacks, what that label is for.
fn lacking<'a>(expr: &Expr, mut labels: impl Iterator<Item = &'a Arc<Label>>) -> Option<Of> {
    let (owner, name) = expr.as_property().filter(|(_, name)| !name.starts_with('_'))?;
    labels.find(|label| label.name == *owner && label.column(name).is_none()).map(|label| label.of)
}

/// Whether a row passes a WHERE.
pub fn passes(filter: Option<&Expr>, row: &Bindings) -> bool {
    filter.is_none_or(|filter| filter.eval(row) == Value::Bool(true))
}

impl Projection {
    pub fn read(p: &mut Parser) -> Result<Self> {
        let item = |p: &mut Parser| {
            let expr = p.expr()?;
            if matches!(&expr, Expr::Name(name) if matches!(&**name, "VERTEX" | "EDGE")) && !p.sees("AS") {
                return Err(p.error(&format!("please add alias when using `{}'.", expr.to_string().to_lowercase())));
            }
            p.after("AS", Parser::name)
                .map(|name| name.unwrap_or_else(|| expr.to_string().into()))
                .map(|name| (expr, name))
        };
        Ok(Self { distinct: p.eat("DISTINCT"), items: p.several(item)? })
    }

    /// Reads the YIELD of a statement that reads some labels. It and the filter may use only those, and `others`.
    pub fn yielded(p: &mut Parser, labels: &[Arc<Label>], others: &[&str], filter: Option<&Expr>) -> Result<Self> {
        let projection = p.expect("YIELD").and_then(|()| Self::read(p))?;
        let names: Vec<_> = labels.iter().map(|label| &*label.name).chain(others.iter().copied()).collect();
        projection.uses_only(&names, filter)?;
        let unknown = |expr: &Expr| lacking(expr, labels.iter()).is_some();
        match projection.find(&unknown).or_else(|| filter?.find(&unknown)).and_then(Expr::as_property) {
            Some((label, name)) => {
                Err(Fault::semantic(format_args!("`{label}.{name}', not found the property `{name}'.")))
            }
            None => Ok(projection),
        }
    }

    pub fn uses_only(&self, names: &[&str], filter: Option<&Expr>) -> Result<()> {
        let unbound = |expr: &Expr| matches!(expr, Expr::Name(name) if &**name != "*" && !names.contains(&&**name));
        match self.find(&unbound).or_else(|| filter?.find(&unbound)) {
            Some(name) => Err(Fault::semantic(format_args!("Invalid label identifiers: {name}"))),
            None => Ok(()),
        }
    }

    /// A space as storaged has seen it, if that is with all of these properties.
    pub fn store<'a>(&self, run: &'a mut Run, space: &Space) -> Result<Store<'a>, Code> {
        let store = run.cluster.store(space.id)?;
        let lacks = |expr: &Expr| lacking(expr, store.space.labels.values());
        match self.find(&|expr| lacks(expr).is_some()).and_then(lacks) {
            Some(of) => Err(of.pick(Code::NoTagProperty, Code::NoEdgeProperty)),
            None => Ok(store),
        }
    }

    pub fn find(&self, test: &impl Fn(&Expr) -> bool) -> Option<&Expr> {
        self.items.iter().find_map(|(expr, _)| expr.find(test))
    }

    pub fn apply(&self, rows: impl IntoIterator<Item = Bindings>) -> Table {
        let inputs: Vec<_> =
            self.items.iter().map(|(expr, _)| aggregate(expr).map_or(expr, |(_, input)| input)).collect();
        let mut rows: Vec<Vec<_>> =
            rows.into_iter().map(|row| inputs.iter().map(|input| input.eval(&row)).collect()).collect();
        if self.items.iter().any(|(expr, _)| aggregate(expr).is_some()) {
            rows = self.grouped(rows);
        }
        let mut seen = HashSet::new();
        rows.retain(|row| !self.distinct || seen.insert(format!("{row:?}")));
        Table { columns: self.items.iter().map(|(_, name)| name.clone()).collect(), rows }
    }

    /// One row for each value of the columns that are not aggregates.
    fn grouped(&self, rows: Vec<Vec<Value>>) -> Vec<Vec<Value>> {
        let keys: Vec<_> = (0..self.items.len()).filter(|&at| aggregate(&self.items[at].0).is_none()).collect();
        let mut groups: HashMap<_, Vec<_>> = keys.is_empty().then(Default::default).into_iter().collect();
        for row in rows {
            groups.entry(keys.iter().map(|&at| format!("{:?}", row[at])).collect::<Vec<_>>()).or_default().push(row);
        }
        let cell = |group: &[Vec<Value>], at: usize| {
            let values =
                group.iter().map(|row| &row[at]).filter(|value| !matches!(value, Value::Null(_) | Value::Empty));
            match aggregate(&self.items[at].0) {
                None => group[0][at].clone(),
                Some(("count", Expr::Name(all))) if &**all == "*" => Value::Int(group.len() as i64),
                Some(("count", _)) => Value::Int(values.count() as i64),
                Some(("sum", _)) => values.fold(Value::Int(0), |sum, value| operate("+", &[sum, value.clone()])),
                Some(("min", _)) => values.min_by(|a, b| compare(a, b)).cloned().unwrap_or(NULL),
                Some(_) => values.max_by(|a, b| compare(a, b)).cloned().unwrap_or(NULL),
            }
        };
        groups.values().map(|group| (0..self.items.len()).map(|at| cell(group, at)).collect()).collect()
    }
}

pub fn yield_rows(p: &mut Parser, scope: &mut Scope) -> Result<Step> {
    let (projection, filter) = (Projection::read(p)?, p.after("WHERE", Parser::expr)?);
    if scope.space.is_some() { scope.allow(Role::Guest).map(drop) } else { scope.god("read schema/data") }?;
    projection.uses_only(&["$-"], filter.as_ref())?;
    query(move |run| Ok(projection.apply(run.rows().into_iter().filter(|row| passes(filter.as_ref(), row)))))
}

pub fn limit(p: &mut Parser, _: &mut Scope) -> Result<Step> {
    let numbers = p.several(Parser::integer)?;
    let (skip, count) = if let [skip, count] = numbers[..] { (skip, count) } else { (0, numbers[0]) };
    query(move |run| Ok(window(run.input.take().unwrap_or_default(), Some(skip), Some(count))))
}

pub fn window(table: Table, skip: Option<i64>, count: Option<i64>) -> Table {
    let rows = table.rows.into_iter().skip(skip.unwrap_or(0) as usize).take(count.unwrap_or(i64::MAX) as usize);
    Table { rows: rows.collect(), ..table }
}

pub fn order(p: &mut Parser, _: &mut Scope) -> Result<Step> {
    let keys = sort_keys(p)?;
    query(move |run| sorted(run.input.take().unwrap_or_default(), &keys))
}

/// Each column, and whether it descends.
pub fn sort_keys(p: &mut Parser) -> Result<Vec<(Name, bool)>> {
    p.several(|p| {
        p.phrase("$- .");
        Ok((p.name()?, !p.eat("ASC") && p.eat("DESC")))
    })
}

pub fn sorted(mut table: Table, keys: &[(Name, bool)]) -> Result<Table> {
    for (name, descending) in keys.iter().rev() {
        let at = table.columns.iter().position(|column| column == name);
        let at = at.ok_or_else(|| Fault::semantic(format_args!("Column `{name}' not found")))?;
        let turn = if *descending { Ordering::reverse } else { std::convert::identity };
        table.rows.sort_by(|a, b| turn(compare(&a[at], &b[at])));
    }
    Ok(table)
}
