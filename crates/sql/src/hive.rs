//! Where the SQL of Hive and Spark differs from ours. What would otherwise run with another meaning is
//! translated or refused.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::functions::core::expr_fn::nullif;
use datafusion::functions_nested::expr_fn::{array_length, array_to_string};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr};
use datafusion::logical_expr::{Expr as Planned, ExprSchemable, GetFieldAccess, LogicalPlan, cast, lit, when};
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Query, Select, SelectItem, SetExpr,
    TableFactor, Value, Visit, VisitMut, VisitorMut, visit_expressions, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::Dialect;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, TokenizerError};
use graphferry_model::{Error, Result};

use crate::{arithmetic, syntax};

/// Functions by name and number of arguments, in our SQL.
const FUNCTIONS: &[(&str, usize, &str)] = &[
    ("collect_list", 1, "coalesce(array_agg($1) FILTER (WHERE $1 IS NOT NULL), [])"),
    ("collect_set", 1, "coalesce(array_agg(DISTINCT $1) FILTER (WHERE $1 IS NOT NULL), [])"),
    ("date_add", 2, "CAST(CAST(CAST($1 AS date) AS int) + CAST($2 AS int) AS date)"),
    ("date_format", 2, "format_time($1, $2)"),
    ("date_sub", 2, "CAST(CAST(CAST($1 AS date) AS int) - CAST($2 AS int) AS date)"),
    ("datediff", 2, "CAST(CAST($1 AS date) AS int) - CAST(CAST($2 AS date) AS int)"),
    ("day", 1, "date_part('day', CAST($1 AS date))"),
    ("explode", 1, "unnest($1)"),
    ("from_unixtime", 1, "format_time(to_timestamp_seconds($1), 'yyyy-MM-dd HH:mm:ss')"),
    ("from_unixtime", 2, "format_time(to_timestamp_seconds($1), $2)"),
    ("from_utc_timestamp", 2, "to_zone($1, $2)"),
    ("if", 3, "CASE WHEN $1 THEN $2 ELSE $3 END"),
    ("isnotnull", 1, "($1 IS NOT NULL)"),
    ("isnull", 1, "($1 IS NULL)"),
    ("log", 1, "ln($1)"),
    ("month", 1, "date_part('month', CAST($1 AS date))"),
    // Without braces, `$1_x` would be a group of that name.
    ("regexp_replace", 3, "regexp_replace($1, $2, regexp_replace($3, '[$]([0-9]+)', '$${${1}}', 'g'), 'g')"),
    ("size", 1, "coalesce(CAST(cardinality($1) AS int), -1)"),
    ("split", 2, "CASE WHEN $1 = '' THEN [''] ELSE string_to_array(regexp_replace($1, $2, chr(1), 'g'), chr(1)) END"),
    ("to_date", 2, "try_parse_date($1, $2)"),
    ("to_timestamp", 2, "try_parse_datetime($1, $2)"),
    ("to_utc_timestamp", 2, "to_zone(from_zone($1, $2), 'UTC')"),
    ("unix_timestamp", 0, "to_unixtime(now())"),
    ("unix_timestamp", 1, "to_unixtime(TRY_CAST($1 AS timestamp))"),
    ("unix_timestamp", 2, "to_unixtime(try_parse_timestamp($1, $2))"),
    ("year", 1, "date_part('year', CAST($1 AS date))"),
];

/// Functions that take other arguments there, with what to write instead.
const REFUSED: &[(&str, usize, &str)] =
    &[("ltrim", 2, "trim(LEADING characters FROM text)"), ("rtrim", 2, "trim(TRAILING characters FROM text)")];

/// Some translations repeat an argument, so nesting them multiplies the size.
const MAX_NODES: usize = 100_000;

#[derive(Debug)]
struct Spelling;

impl Dialect for Spelling {
    fn is_identifier_start(&self, character: char) -> bool {
        character.is_alphabetic() || character == '_'
    }

    fn is_identifier_part(&self, character: char) -> bool {
        character.is_alphanumeric() || character == '_'
    }

    fn is_delimited_identifier_start(&self, character: char) -> bool {
        character == '`'
    }

    fn supports_string_literal_backslash_escape(&self) -> bool {
        true
    }
}

/// Names are in backticks, and text is in either kind of quotes and has escapes.
pub fn tokens(sql: &str) -> Result<Vec<TokenWithSpan>, TokenizerError> {
    let mut tokens = Tokenizer::new(&Spelling, sql).with_unescape(false).tokenize_with_location()?;
    for TokenWithSpan { token, .. } in &mut tokens {
        match token {
            Token::SingleQuotedString(text) => *text = unescape(text, '\''),
            Token::DoubleQuotedString(text) => *token = Token::SingleQuotedString(unescape(text, '"')),
            Token::ExclamationMark => *token = Token::make_keyword("NOT"),
            Token::Word(word) => word.value = word.value.replace("``", "`"),
            _ => {}
        }
    }
    Ok(tokens)
}

fn unescape(mut rest: &str, quote: char) -> String {
    let mut text = String::new();
    while let Some(at) = rest.find(['\\', quote]) {
        text.push_str(&rest[..at]);
        rest = &rest[at + 1..];
        let code = |digits: Option<&str>, radix| char::from_u32(u32::from_str_radix(digits?, radix).ok()?);
        let unicode = rest.strip_prefix('u').and_then(|hex| code(hex.get(..4), 16));
        let octal = code(rest.get(..3), 8).filter(char::is_ascii);
        let (character, length) = match (unicode, octal, rest.chars().next().unwrap_or(quote)) {
            (Some(character), ..) => (character, 5),
            (_, Some(character), _) => (character, 3),
            (.., 'n') => ('\n', 1),
            (.., 'r') => ('\r', 1),
            (.., 't') => ('\t', 1),
            (.., 'b') => ('\u{8}', 1),
            (.., '0') => ('\0', 1),
            // These stay escaped, for LIKE.
            (.., '%' | '_') => ('\\', 0),
            (.., other) => (other, other.len_utf8()),
        };
        text.push(character);
        rest = rest.get(length..).unwrap_or_default();
    }
    text + rest
}

/// Translates functions and `LATERAL VIEW`.
pub fn translate(query: &mut Query) -> Result<()> {
    VisitMut::visit(query, &mut Translator).break_value().map_or(Ok(()), Err)
}

struct Translator;

impl VisitorMut for Translator {
    type Break = Error;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        translate_expr(expr).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        translate_views(select).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    }
}

pub fn translate_expr(expr: &mut Expr) -> Result<()> {
    match expr {
        // The fields of a struct are in lower case, and the planner finds only columns in any other.
        Expr::CompoundIdentifier(parts) => {
            parts.iter_mut().skip(1).for_each(|part| part.value = part.value.to_lowercase())
        }
        Expr::RLike { negated, expr: text, pattern, .. } => {
            *expr = fill(if *negated { "NOT regexp_like($1, $2)" } else { "regexp_like($1, $2)" }, &[text, pattern])?;
        }
        Expr::Substring { expr: text, substring_from: Some(start), .. } => {
            **start = fill("CASE WHEN $2 < 0 THEN length($1) + $2 + 1 ELSE greatest($2, 1) END", &[text, start])?;
        }
        Expr::Function(call) if call.over.is_none() && call.filter.is_none() => {
            let FunctionArguments::List(list) = &call.args else { return Ok(()) };
            let arguments = list.args.iter().map(|argument| match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                _ => None,
            });
            let arguments = arguments.collect::<Option<Vec<&Expr>>>().filter(|_| list.duplicate_treatment.is_none());
            let (name, Some(arguments)) = (call.name.to_string().to_lowercase(), arguments) else { return Ok(()) };
            let find = |table: &[(&str, usize, &'static str)]| {
                table.iter().find(|(known, count, _)| *known == name && *count == arguments.len()).map(|found| found.2)
            };
            if let Some(instead) = find(REFUSED) {
                return Err(Error::usage(format!("Hive's `{name}` is not available")).help(format!("write {instead}")));
            }
            let places: Vec<String> = (1..=arguments.len()).map(|number| format!("${number}")).collect();
            if let Some(template) = find(FUNCTIONS) {
                *expr = fill(template, &arguments)?;
            } else if name == "array" {
                *expr = fill(&format!("[{}]", places.join(", ")), &arguments)?;
            } else if name == "concat" && !arguments.is_empty() {
                let (given, all) = (places.join(" IS NOT NULL AND "), places.join(", "));
                *expr = fill(&format!("CASE WHEN {given} IS NOT NULL THEN concat({all}) END"), &arguments)?;
            }
        }
        _ => {}
    }
    Ok(())
}

/// An expression with arguments in the places of `$1`, `$2` and so on.
pub fn fill(template: &str, arguments: &[&Expr]) -> Result<Expr> {
    let mut filled = syntax::expression(template)?;
    let _: ControlFlow<()> = visit_expressions_mut(&mut filled, |part| {
        if let Expr::Value(value) = part
            && let Value::Placeholder(place) = &value.value
            && let Ok(number) = place[1..].parse::<usize>()
        {
            *part = Expr::Nested(Box::new(arguments[number - 1].clone()));
        }
        ControlFlow::Continue(())
    });
    if is_huge(&filled) { Err(syntax::too_deep()) } else { Ok(filled) }
}

fn is_huge(tree: &impl Visit) -> bool {
    let mut nodes = 0..MAX_NODES;
    visit_expressions(tree, |_| nodes.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))).is_break()
}

/// `FROM a LATERAL VIEW explode(list) v AS item` becomes `FROM (SELECT *, unnest(list) AS item FROM a) AS a`.
fn translate_views(select: &mut Select) -> Result<()> {
    let unsupported = || {
        Error::usage("this LATERAL VIEW cannot be run").help(
            "write FROM TABLE LATERAL VIEW explode(LIST) NAME AS COLUMN, without OUTER, and join in an outer query",
        )
    };
    while !select.lateral_views.is_empty() {
        let view = select.lateral_views.remove(0);
        let ([from], [column], false) = (&mut select.from[..], &view.lateral_col_alias[..], view.outer) else {
            return Err(unsupported());
        };
        let name = match &from.relation {
            TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
                Some(&alias.name)
            }
            TableFactor::Table { name, .. } => name.0.last().and_then(|part| part.as_ident()),
            _ => None,
        };
        let is_explode = matches!(&view.lateral_view, Expr::Function(call) if call.name.to_string() == "unnest");
        let name = name.filter(|_| is_explode && from.joins.is_empty()).ok_or_else(unsupported)?.clone();
        let (mut outer, mut inner) =
            (syntax::query("SELECT 1 FROM (SELECT 1) AS a", false)?, syntax::query("SELECT *", false)?);
        if let (SetExpr::Select(outer), SetExpr::Select(items)) = (&mut *outer.body, &mut *inner.body) {
            items.projection.push(SelectItem::ExprWithAlias { expr: view.lateral_view, alias: column.clone() });
            items.from = std::mem::replace(&mut select.from, std::mem::take(&mut outer.from));
        }
        if let TableFactor::Derived { subquery, alias: Some(alias), .. } = &mut select.from[0].relation {
            (*subquery, alias.name) = (inner, name.clone());
        }
        let view_name = view.lateral_view_name.to_string();
        let _: ControlFlow<()> = visit_expressions_mut(select, |expr| {
            if let Expr::CompoundIdentifier(parts) = expr
                && parts[0].to_string().eq_ignore_ascii_case(&view_name)
            {
                parts[0].value.clone_from(&name.value);
            }
            ControlFlow::Continue(())
        });
    }
    Ok(())
}

/// Translates the functions whose meaning depends on whether they are given a list, which only a plan shows.
pub fn translate_lists(plan: LogicalPlan) -> Result<LogicalPlan, DataFusionError> {
    Ok(plan.transform_up_with_subqueries(|node| arithmetic::rewrite(node, of_lists))?.data)
}

/// `size` counts no deeper than a list's own items, and `concat_ws` joins those.
fn of_lists(expr: Planned, schema: &DFSchema) -> Result<Transformed<Planned>, DataFusionError> {
    let is_list = |argument: &Planned| matches!(argument.get_type(schema), Ok(DataType::List(_)));
    expr.transform_up(|expr| match expr {
        Planned::ScalarFunction(mut call) if call.name() == "cardinality" && call.args.iter().any(is_list) => {
            Ok(Transformed::yes(array_length(call.args.remove(0))))
        }
        Planned::ScalarFunction(mut call) if call.name() == "concat_ws" && call.args.iter().any(is_list) => {
            let separator = call.args[0].clone();
            for list in call.args.iter_mut().skip(1).filter(|argument| is_list(argument)) {
                let joined = array_to_string(list.clone(), separator.clone());
                *list = when(array_length(list.clone()).gt(lit(0u64)), joined).end()?;
            }
            Ok(Transformed::yes(Planned::ScalarFunction(call)))
        }
        other => Ok(Transformed::no(other)),
    })
}

/// `/` keeps the fraction, and lists count from zero.
#[derive(Debug)]
pub struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(
        &self,
        expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>, DataFusionError> {
        let is_plain = |side: &Planned| side.get_type(schema).is_ok_and(|ty| ty.is_integer() || ty.is_floating());
        Ok(if expr.op == BinaryOperator::Divide && is_plain(&expr.left) && is_plain(&expr.right) {
            let divisor = nullif(cast(expr.right, DataType::Float64), lit(0.0));
            PlannerResult::Planned(cast(expr.left, DataType::Float64) / divisor)
        } else {
            PlannerResult::Original(expr)
        })
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>, DataFusionError> {
        if let GetFieldAccess::ListIndex { key } = &mut access.field_access
            && !matches!(access.expr.get_type(schema)?, DataType::Map(..))
        {
            **key = (**key).clone() + lit(1i64);
        }
        Ok(PlannerResult::Original(access))
    }
}
