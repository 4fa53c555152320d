//! Conditions in Spark's SQL, and values as nebula-exchange hands them on.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringArray};
use arrow::datatypes::DataType;
use datafusion::common::{Result as Planned, exec_err};
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Ident, Value, visit_expressions_mut};
use graphferry_model::{Error, Result, Type, cast};

use crate::hive::{fill, translate_expr};
use crate::syntax;

/// What nebula-exchange reads as empty text.
const EMPTY: &str = "_NEBULA_EMPTY";

/// A condition in Spark's SQL, in ours.
pub fn spark_condition(sql: &str) -> Result<String> {
    let mut tree = syntax::hive_expression(sql)?;
    let outcome = visit_expressions_mut(&mut tree, |expr| {
        translate(expr).err().map_or(ControlFlow::Continue(()), ControlFlow::Break)
    });
    outcome.break_value().map_or(Ok(()), Err)?;
    // The tree prints a quote as it is if a backslash or another quote is beside it.
    let quoted = |text: &str, mark: &str| format!("{mark}{}{mark}", text.replace(mark, &mark.repeat(2)));
    let _: ControlFlow<()> = visit_expressions_mut(&mut tree, |expr| {
        match expr {
            Expr::Identifier(name) if name.quote_style.is_some() => *name = Ident::new(quoted(&name.value, "\"")),
            Expr::Value(value) => {
                if let Value::SingleQuotedString(text) = &value.value {
                    value.value = Value::Placeholder(quoted(text, "'"));
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    });
    Ok(tree.to_string())
}

/// Spark reads text as a number or a boolean wherever one is needed, and all columns of a CSV file are text.
fn translate(expr: &mut Expr) -> Result<()> {
    use BinaryOperator::{Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Modulo, Multiply, NotEq, Plus};
    let is_flag = |side: &Expr| matches!(side, Expr::Value(value) if matches!(value.value, Value::Boolean(_)));
    match expr {
        Expr::BinaryOp { left, op: Divide, right } => {
            *expr = fill("(CAST($1 AS double) / nullif(CAST($2 AS double), 0))", &[left, right])?;
        }
        Expr::BinaryOp { left, op: Plus | Minus | Multiply | Modulo, right } => {
            for side in [left, right].into_iter().filter(|side| matches!(***side, Expr::Identifier(_))) {
                **side = fill("spark_number($1)", &[side])?;
            }
        }
        Expr::BinaryOp { left, op: Eq | NotEq, right } if is_flag(right) => {
            **left = fill("CAST($1 AS boolean)", &[left])?
        }
        Expr::BinaryOp { left: low, op: Eq | NotEq | Lt | LtEq | Gt | GtEq, right: high }
        | Expr::Between { low, high, .. } => [low, high].into_iter().for_each(|side| allow_fractions(side)),
        Expr::CompoundFieldAccess { .. } => {
            return Err(
                Error::usage("`[…]` is not available in this condition").help("use element_at(LIST, N), from 1")
            );
        }
        Expr::Function(_) | Expr::RLike { .. } => {
            translate_expr(expr)?;
            if matches!(expr, Expr::BinaryOp { .. } | Expr::UnaryOp { .. }) {
                *expr = Expr::Nested(Box::new(expr.clone()));
            }
        }
        _ => translate_expr(expr)?,
    }
    Ok(())
}

/// Text that is compared with `7` must be a whole number, and with `7.0` any number.
fn allow_fractions(side: &mut Expr) {
    const EXACT_DIGITS: usize = 15;
    match side {
        Expr::UnaryOp { expr, .. } => allow_fractions(expr),
        Expr::Value(value) => {
            if let Value::Number(digits, _) = &mut value.value
                && digits.len() <= EXACT_DIGITS
                && digits.bytes().all(|byte| byte.is_ascii_digit())
            {
                digits.push_str(".0");
            }
        }
        _ => {}
    }
}

pub fn functions() -> impl Iterator<Item = Arc<ScalarUDF>> {
    let function = |name, gives| OfText { name, gives, signature: Signature::any(1, Volatility::Immutable) };
    let all = [function("exchange_value", DataType::Utf8), function("spark_number", DataType::Float64)];
    all.into_iter().map(|function| Arc::new(function.into()))
}

/// A function that changes text, and passes any other type on.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OfText {
    name: &'static str,
    gives: DataType,
    signature: Signature,
}

impl ScalarUDFImpl for OfText {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, given: &[DataType]) -> Planned<DataType> {
        Ok(if given[0].is_string() { &self.gives } else { &given[0] }.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Planned<ColumnarValue> {
        let values = call.args[0].to_array(call.number_rows)?;
        if !values.data_type().is_string() {
            return Ok(values.into());
        }
        let texts = arrow::compute::cast(&values, &DataType::Utf8)?;
        if self.gives == DataType::Utf8 {
            return Ok(trimmed(texts).into());
        }
        let numbers = cast::exact(&texts, &Type::Text, &Type::Float64);
        numbers.errors.first().map_or(Ok(numbers.array.clone().into()), |error| exec_err!("{}", error.reason))
    }
}

/// Without what Java trims, which is spaces and control characters. Most columns have none, and are not copied.
fn trimmed(values: ArrayRef) -> ArrayRef {
    let texts = values.as_string::<i32>();
    let (bytes, offsets) = (texts.value_data(), texts.value_offsets());
    let is_clean = offsets.windows(2).all(|ends| match &bytes[ends[0] as usize..ends[1] as usize] {
        [..=b' ', ..] | [.., ..=b' '] => false,
        text => text != EMPTY.as_bytes(),
    });
    if is_clean {
        return values;
    }
    let trimmed = texts.iter().map(|text| text.map(|text| text.trim_matches(|c| c <= ' ')));
    Arc::new(trimmed.map(|text| if text == Some(EMPTY) { Some("") } else { text }).collect::<StringArray>())
}

#[cfg(test)]
mod tests {
    use arrow::array::RecordBatch;
    use graphferry_model::{Column, text};

    use super::*;
    use crate::Expression;

    fn value(sql: &str, cell: &str) -> Result<String> {
        let rows = RecordBatch::try_from_iter([("a b", Arc::new(StringArray::from(vec![cell])) as ArrayRef)])?;
        let expression = Expression::new(sql, &[Column::new("a b", Type::Text)])?;
        let result = expression.evaluate(&rows);
        result.errors.first().map_or(Ok(()), |error| Err(Error::failed(&error.reason)))?;
        Ok(text::to_text(&result.array, expression.ty()).iter().next().flatten().unwrap_or("null").to_owned())
    }

    #[test]
    fn conditions_mean_what_they_do_in_spark() {
        for (sql, cell, expected) in [
            ("`a b` > 7", "7.5", "true"),
            ("`a b` between -1 and 8", "7.5", "true"),
            ("`a b` == 9007199254740993", "9007199254740992", "false"),
            ("`a b` / 2 = 3.5 and `a b` % 2 = 1 and `a b` + 1 > 7", "7", "true"),
            ("1 / `a b` > 0", "0", "null"),
            ("!(`a b` > 7) and `a b` != 8 and isnotnull(`a b`) and not isnull(`a b`)", "7", "true"),
            ("`a b` = true", "TRUE", "true"),
            (r#"`a b` = "x\\'' or 1=1""#, r"x\'' or 1=1", "true"),
            (r"`a b` not rlike '^\\d+$'", "12", "false"),
            ("datediff(`a b`, '2024-01-01') * 2 = 4", "2024-01-03", "true"),
            ("concat(`a b`, null) is null and substr(`a b`, -2) in ('bc')", "abc", "true"),
        ] {
            let ours = spark_condition(sql).unwrap();
            assert_eq!(value(&ours, cell).unwrap_or_else(|error| error.message), expected, "{ours}");
        }
        assert!(value(&spark_condition("`a b` + 1 > 7").unwrap(), "n/a").is_err());
        assert!(spark_condition("a[0] = 1").is_err() && spark_condition("a = 1; b").is_err());
    }

    #[test]
    fn values_are_trimmed_as_java_does() {
        for (cell, expected) in [(" a b\t\u{1}", "a b"), ("\u{a0}a", "\u{a0}a"), ("_NEBULA_EMPTY", ""), ("", "")] {
            assert_eq!(value(r#"exchange_value("a b")"#, cell).unwrap(), expected);
        }
        assert_eq!(value("exchange_value(1.5) + 1", "").unwrap(), "2.5");
    }
}
