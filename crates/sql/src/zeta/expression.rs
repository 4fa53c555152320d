//! One expression, translated from its leaves up.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    AccessExpr, BinaryOperator as Operator, CastKind, DataType, DateTimeField, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, Ident, TimezoneInfo, TrimWhereField, Value, VisitMut, VisitorMut,
};
use graphferry_model::{Column, Error, Result, suggest};

use super::functions::{call, extract};
use super::{quote_name, quote_text, typed, verbatim};
use crate::names::same_but_for_case;
use crate::syntax;

/// What an expression can name.
pub struct Scope<'a> {
    pub columns: &'a [Column],
    /// The name and the alias of the table.
    pub table: &'a [String],
}

impl Scope<'_> {
    pub fn translate(&mut self, mut expr: Expr) -> Result<String> {
        expr.visit(self).break_value().map_or_else(|| Ok(expr.to_string()), Err)
    }

    /// A column, and then fields of a row or keys of a map.
    fn path(&self, parts: &[Ident]) -> Result<String> {
        let mut parts: Vec<&str> = parts.iter().map(|part| part.value.as_str()).collect();
        let is_table = self.table.iter().any(|name| same_but_for_case(name, parts[0]));
        if is_table && parts.len() > 1 && self.column(parts[0]).is_none() {
            parts.remove(0);
        }
        let found = (1..=parts.len()).rev().find_map(|length| Some((self.column(&parts[..length].join("."))?, length)));
        let (column, length) = found.ok_or_else(|| Error {
            help: suggest(parts[0], self.names()),
            ..Error::usage(format!("unknown column `{}`", parts.join(".")))
        })?;
        Ok(parts[length..]
            .iter()
            .fold(quote_name(column), |row, field| format!("get_field({row}, {})", quote_text(field))))
    }

    fn column(&self, name: &str) -> Option<&str> {
        let exact = self.names().find(|column| *column == name);
        exact.or_else(|| self.names().find(|column| same_but_for_case(column, name)))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// Our SQL for a node whose children are translated. No operator next to it can split it.
    fn node(&self, expr: &Expr) -> Result<String> {
        Ok(match expr {
            Expr::Identifier(name) => self.path(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(parts) => self.path(parts)?,
            Expr::Value(value) => match &value.value {
                Value::SingleQuotedString(text) => quote_text(text),
                Value::Number(digits, _) if digits.parse::<i32>().is_ok() => format!("{digits}::int"),
                Value::Number(digits, _) => digits.clone(),
                other => other.to_string(),
            },
            Expr::Nested(inner) => inner.to_string(),
            Expr::BinaryOp { left, op, right } => match op {
                Operator::StringConcat => call("concat", &sql_of([left, right]))?,
                Operator::NotEq => format!("({left} IS DISTINCT FROM {right})"),
                Operator::Plus | Operator::Minus | Operator::Multiply | Operator::Divide | Operator::Modulo => {
                    format!("(java_number({left}) {op} java_number({right}))")
                }
                _ => format!("({expr})"),
            },
            Expr::Cast { kind, expr: value, data_type, .. } => {
                cast(&value.to_string(), data_type, matches!(kind, CastKind::TryCast | CastKind::SafeCast))?
            }
            Expr::TypedString(typed) => {
                cast(&quote_text(&typed.value.clone().into_string().unwrap_or_default()), &typed.data_type, false)?
            }
            Expr::Extract { field, expr: value, .. } => extract(&field.to_string().to_lowercase(), value.to_string())?,
            Expr::Position { expr: part, r#in: text } => call("position", &sql_of([part, text]))?,
            Expr::Substring { expr: text, substring_from, substring_for, .. } => {
                call("substring", &sql_of([text].into_iter().chain(substring_from).chain(substring_for)))?
            }
            Expr::Trim { expr: text, trim_where, trim_what, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                call(name, &sql_of([&**text].into_iter().chain(characters)))?
            }
            Expr::Function(function) if function.over.is_none() && function.filter.is_none() => {
                let arguments = arguments(&function.args).ok_or_else(|| unsupported(&function.name))?;
                let (name, arguments) = (function.name.to_string().to_lowercase(), sql_of(arguments));
                typed::call(&name, &arguments, self.columns).map_or_else(|| call(&name, &arguments), Ok)?
            }
            Expr::Function(function) => return Err(unsupported(&function.name)),
            Expr::CompoundFieldAccess { access_chain, .. }
                if access_chain.iter().all(|access| matches!(access, AccessExpr::Subscript(_))) =>
            {
                return Err(unsupported(&"[…]").help("write MAP.KEY or ROW.FIELD"));
            }
            _ => format!("({expr})"),
        })
    }
}

impl VisitorMut for Scope<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, _: &mut datafusion::sql::sqlparser::ast::Query) -> ControlFlow<Error> {
        ControlFlow::Break(unsupported(&"(SELECT …)"))
    }

    /// The parts of a constant with an offset are those that it shows.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        if let Expr::Extract { field, expr: value, .. } = expr
            && *field != DateTimeField::Epoch
            && let Expr::TypedString(typed) = &mut **value
            && let Value::SingleQuotedString(text) = &mut typed.value.value
            && let Ok(moment) = chrono::DateTime::parse_from_rfc3339(text)
        {
            (*text, typed.data_type) =
                (moment.naive_local().to_string(), DataType::Timestamp(None, TimezoneInfo::None));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        match self.node(expr) {
            // SQL that repeats an argument multiplies the size each time that it is nested.
            Ok(sql) if sql.len() > syntax::MAX_BYTES => return ControlFlow::Break(syntax::too_deep()),
            Ok(sql) => *expr = verbatim(sql),
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

pub fn arguments(given: &FunctionArguments) -> Option<Vec<&Expr>> {
    let FunctionArguments::List(list) = given else { return Some(Vec::new()) };
    let plain = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if list.duplicate_treatment.is_none() => Some(expr),
        _ => None,
    });
    plain.collect()
}

fn sql_of(parts: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    parts.into_iter().map(|part| part.to_string()).collect()
}

fn cast(value: &str, to: &DataType, is_try: bool) -> Result<String> {
    let name = to.to_string().to_lowercase();
    let (word, size) =
        name.split_once('(').map_or((name.as_str(), ""), |(word, size)| (word, size.trim_end_matches(')')));
    let (value, ty) = match word {
        "string" | "varchar" => return Ok(format!("java_text({value})")),
        "byte" => (value.to_owned(), "tinyint"),
        "long" => (value.to_owned(), "bigint"),
        "tinyint" | "smallint" | "int" | "integer" | "bigint" | "float" | "double" => (value.to_owned(), word),
        "binary" => (format!("java_text({value})"), "bytes"),
        "boolean" | "bytes" => (format!("java_text({value})"), word),
        "decimal" if !size.is_empty() => {
            let scale = size.split_once(',').map_or("0", |(_, scale)| scale);
            (format!("java_round(java_text({value}), {scale}, 'ceiling')"), name.as_str())
        }
        "date" | "time" => (format!("java_time({value}, '{word}')"), word),
        "timestamp" | "datetime" => (format!("java_time({value}, 'datetime')"), "datetime"),
        "timestamptz" | "timestamp_tz" | "timestamp with time zone" => (value.to_owned(), "timestamp"),
        _ => {
            return Err(Error::usage(format!("cannot cast to `{to}`")).help(
                "the types are STRING, BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, FLOAT, DOUBLE, DECIMAL(p,s), BYTES, \
                 DATE, TIME and TIMESTAMP",
            ));
        }
    };
    Ok(format!("{}CAST({value} AS {ty})", if is_try { "TRY_" } else { "" }))
}

fn unsupported(what: &impl std::fmt::Display) -> Error {
    Error::usage(format!("`{what}` cannot be used like this in a Sql transform"))
}
