//! The SQL of SeaTunnel's `Sql` transform, which works on one row at a time, as expressions of ours.

mod expression;
mod functions;
mod typed;

use std::mem::take;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, LateralView, SelectItem, SetExpr, TableFactor, TableWithJoins, Value, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, TokenizerError};
use graphferry_model::{Column, Error, Result};

use crate::{Expression, syntax};
use expression::Scope;

/// A query, in our SQL.
#[derive(Debug, Clone, PartialEq)]
pub struct Select {
    /// The columns of the result.
    pub items: Vec<Item>,
    /// Which rows of the input it keeps.
    pub condition: Option<String>,
    /// What then turns each row into several, in order.
    pub views: Vec<View>,
}

/// Columns of a result.
#[derive(Debug, Clone, PartialEq)]
pub enum Item {
    /// Those of the input.
    All,
    /// One.
    Column {
        /// Its name.
        name: String,
        /// Its value, from the columns of the input.
        sql: String,
    },
}

/// `LATERAL VIEW EXPLODE`: a row for each item of a list.
#[derive(Debug, Clone, PartialEq)]
pub struct View {
    /// The list, from the columns of the result so far.
    pub list: String,
    /// The column for the item, which replaces one of that name or else comes last.
    pub name: String,
}

/// Translates a query over a table with these `columns`.
pub fn select(sql: &str, columns: &[Column]) -> Result<Select> {
    let too_much = || {
        Error::usage("a Sql transform works on one row at a time")
            .help("write SELECT … FROM TABLE WHERE …, without joins, subqueries, DISTINCT, groups, order or limit")
    };
    let mut query = syntax::query_in(sql, tokens)?;
    let SetExpr::Select(select) = &mut *query.body else { return Err(too_much()) };
    let (items, from) = (take(&mut select.projection), take(&mut select.from));
    let (views, condition) = (take(&mut select.lateral_views), select.selection.take());
    let table = table_names(&from).filter(|_| query.to_string().trim() == "SELECT").ok_or_else(too_much)?;
    let mut scope = Scope { columns, table: &table };
    let items = items.into_iter().map(|item| {
        let (name, expr) = match item {
            SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..) if item.to_string().ends_with('*') => {
                return Ok(Item::All);
            }
            SelectItem::ExprWithAlias { expr, alias } => (alias.value, expr),
            SelectItem::UnnamedExpr(expr) => (name_of(&expr), expr),
            _ => return Err(too_much()),
        };
        Ok(Item::Column { name, sql: scope.translate(expr)? })
    });
    let items: Vec<Item> = items.collect::<Result<_>>()?;
    let explode = |view| explode(view, Scope { columns: &result(&items, columns)?, table: &table });
    let views = views.iter().map(explode).collect::<Result<_>>()?;
    Ok(Select { condition: condition.map(|condition| scope.translate(condition)).transpose()?, items, views })
}

/// The columns that the items give.
fn result(items: &[Item], input: &[Column]) -> Result<Vec<Column>> {
    let columns = items.iter().map(|item| match item {
        Item::All => Ok(input.to_vec()),
        Item::Column { name, sql } => Ok(vec![Column::new(name, Expression::new(sql, input)?.ty().clone())]),
    });
    Ok(columns.collect::<Result<Vec<_>>>()?.concat())
}

/// Puts expressions in the places of columns. All are in our SQL.
pub fn substitute(sql: &str, expression_of: &dyn Fn(&str) -> Option<String>) -> Result<String> {
    let mut tree = syntax::expression(sql)?;
    let mut room = syntax::MAX_BYTES;
    let visited = visit_expressions_mut(&mut tree, |part| {
        let sql = match part {
            Expr::Identifier(name) => match expression_of(&name.value) {
                Some(sql) if matches!(syntax::expression(&sql), Ok(Expr::Identifier(_) | Expr::Function(_))) => sql,
                Some(sql) => format!("({sql})"),
                None => quote_name(&name.value),
            },
            Expr::Value(value) => match &value.value {
                Value::SingleQuotedString(text) => quote_text(text),
                _ => return ControlFlow::Continue(()),
            },
            _ => return ControlFlow::Continue(()),
        };
        let Some(left) = room.checked_sub(sql.len()) else { return ControlFlow::Break(()) };
        (room, *part) = (left, verbatim(sql));
        ControlFlow::Continue(())
    });
    if visited.is_break() { Err(syntax::too_deep()) } else { Ok(tree.to_string()) }
}

/// These keywords are plain functions there.
fn tokens(sql: &str) -> Result<Vec<TokenWithSpan>, TokenizerError> {
    let mut tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location()?;
    for TokenWithSpan { token, .. } in &mut tokens {
        if let Token::Word(word) = token
            && matches!(word.keyword, Keyword::ARRAY | Keyword::CEIL | Keyword::FLOOR | Keyword::USER)
        {
            word.keyword = Keyword::NoKeyword;
        }
    }
    Ok(tokens)
}

fn table_names(from: &[TableWithJoins]) -> Option<Vec<String>> {
    match from {
        [] => Some(Vec::new()),
        [TableWithJoins { relation: TableFactor::Table { name, alias, .. }, joins }] if joins.is_empty() => {
            let names = name.0.iter().filter_map(|part| part.as_ident()).chain(alias.iter().map(|alias| &alias.name));
            Some(names.map(|name| name.value.clone()).collect())
        }
        _ => None,
    }
}

fn name_of(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(parts) => parts[parts.len() - 1].value.clone(),
        other => other.to_string(),
    }
}

fn explode(view: &LateralView, mut scope: Scope) -> Result<View> {
    if let (Expr::Function(call), [name]) = (&view.lateral_view, &view.lateral_col_alias[..])
        && call.name.to_string().eq_ignore_ascii_case("explode")
        && let Some([list]) = expression::arguments(&call.args).as_deref()
    {
        let list = scope.translate((*list).clone())?;
        let list =
            if view.outer { format!("CASE WHEN array_length({list}) > 0 THEN {list} ELSE [NULL] END") } else { list };
        return Ok(View { list, name: name.value.clone() });
    }
    Err(Error::usage("this LATERAL VIEW cannot be run").help("write LATERAL VIEW [OUTER] EXPLODE(LIST) AS NAME"))
}

/// A node that prints as `sql`. The parser's own printing loses quotes that follow a quote or a backslash.
fn verbatim(sql: String) -> Expr {
    Expr::value(Value::Placeholder(sql))
}

fn quote_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
