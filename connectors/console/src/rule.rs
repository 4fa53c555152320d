//! What each value of a column must be.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray};
use graphferry_model::{Error, Result, Table, Type, cast, text};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    column: String,
    #[serde(rename = "type")]
    ty: Option<Type>,
    null: Option<bool>,
    min: Option<f64>,
    max: Option<f64>,
    min_length: Option<usize>,
    max_length: Option<usize>,
    equals: Option<Box<RawValue>>,
}

pub struct Rule {
    written: Written,
    /// The column's type.
    ty: Type,
    /// The text form of `equals`, or why it has none.
    equals: Option<Result<String, String>>,
}

impl Rule {
    /// Reads a JSON array of rules.
    pub fn list(json: &str, table: &Table) -> Result<Vec<Self>> {
        let list: Vec<Written> = serde_json::from_str(json).map_err(|cause| Error::usage(cause.to_string()))?;
        let rule = |written: Written| {
            let unknown = || Error::unknown("column", &written.column, table.columns.iter().map(|it| &it.name));
            let ty = table.column(&written.column).ok_or_else(unknown)?.ty.clone();
            let equals = written.equals.as_ref().map(|json| text_form(json.get(), &ty));
            Ok(Self { written, ty, equals })
        };
        list.into_iter().map(rule).collect()
    }

    /// How the first of the rows that breaks the rule does so.
    pub fn fault(&self, rows: &RecordBatch) -> Option<String> {
        let name = &self.written.column;
        if let Some(wanted) = self.written.ty.as_ref().filter(|wanted| !is_of_type(&self.ty, wanted)) {
            return Some(format!("`{name}` is of type {}, and must be {wanted}", self.ty));
        }
        let texts = text::to_text(rows.column_by_name(name)?, &self.ty);
        texts.iter().find_map(|value| {
            let shown = value.map_or("null".to_owned(), |value| format!("`{value:.200}`"));
            self.demand(value).map(|demand| format!("`{name}` is {shown}, and must {demand}"))
        })
    }

    /// What the rule asks that a value does not do.
    fn demand(&self, value: Option<&str>) -> Option<String> {
        let Written { null, min, max, min_length, max_length, .. } = self.written;
        let number = || value.filter(|_| self.ty.arrow().is_numeric())?.parse::<f64>().ok().filter(|it| !it.is_nan());
        let length = || value.map_or(0, |value| value.chars().count());
        if let Some(null) = null.filter(|null| *null != value.is_none()) {
            return Some(if null { "be null" } else { "have a value" }.to_owned());
        }
        if let Some(min) = min.filter(|min| number().is_none_or(|number| number < *min)) {
            return Some(format!("be a number of at least {min}"));
        }
        if let Some(max) = max.filter(|max| number().is_none_or(|number| number > *max)) {
            return Some(format!("be a number of at most {max}"));
        }
        if let Some(min) = min_length.filter(|min| length() < *min) {
            return Some(format!("have at least {min} characters"));
        }
        if let Some(max) = max_length.filter(|max| length() > *max) {
            return Some(format!("have at most {max} characters"));
        }
        match (self.equals.as_ref()?, value?) {
            (Ok(wanted), value) if wanted == value || self.ty.arrow().is_nested() && is_same_json(wanted, value) => {
                None
            }
            (Ok(wanted), _) => Some(format!("be `{wanted}`")),
            (Err(reason), _) => Some(format!("equal a value of another type: {reason}")),
        }
    }
}

/// A decimal needs only the same scale, since a computed one gets the precision that its worst case needs.
fn is_of_type(ty: &Type, wanted: &Type) -> bool {
    ty == wanted || matches!((ty, wanted), (Type::Decimal(_, scale), Type::Decimal(_, other)) if scale == other)
}

fn text_form(json: &str, ty: &Type) -> Result<String, String> {
    let written = serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
    let value = cast::exact(&(Arc::new(StringArray::from(vec![written])) as ArrayRef), &Type::Text, ty);
    match value.errors.into_iter().next() {
        Some(error) => Err(error.reason),
        None if value.array.is_null(0) => Err("null".to_owned()),
        None => Ok(text::to_text(&value.array, ty).value(0).to_owned()),
    }
}

/// The entries of a map have no order.
fn is_same_json(a: &str, b: &str) -> bool {
    // As numbers, long decimals could be equal that are not.
    let letters = |json: &str| {
        let mut letters = json.as_bytes().to_vec();
        letters.sort_unstable();
        letters
    };
    serde_json::from_str::<Value>(a).ok() == serde_json::from_str(b).ok() && letters(a) == letters(b)
}

#[cfg(test)]
mod tests {
    use graphferry_model::{Column, Role};

    use super::*;

    fn fault(ty: &str, value: Option<&str>, rule: &str) -> Option<String> {
        let table = Table::new("t", Role::Rows, vec![Column::new("c", ty.parse().unwrap())]);
        let texts: ArrayRef = Arc::new(StringArray::from(vec![value]));
        let values = cast::exact(&texts, &Type::Text, &table.columns[0].ty).array;
        let rules = Rule::list(&format!(r#"[{{"column": "c", {rule}}}]"#), &table).unwrap();
        rules[0].fault(&RecordBatch::try_new(table.schema(), vec![values]).unwrap())
    }

    #[test]
    fn each_rule_passes_its_bound_and_fails_beyond() {
        let cases = [
            ("int", r#""min": 7"#, Some("7"), Some("6")),
            ("int", r#""min": 7"#, Some("8"), None),
            ("double", r#""max": 1.5"#, Some("1.5"), Some("NaN")),
            ("string", r#""null": false"#, Some(""), None),
            ("string", r#""null": true"#, None, Some("")),
            ("string", r#""min_length": 2"#, Some("ab"), Some("é")),
            ("string", r#""max_length": 1"#, Some("é"), Some("ab")),
            ("decimal(5,2)", r#""equals": 1.5"#, Some("1.50"), Some("1.51")),
            ("float", r#""equals": 3.1"#, None, Some("3.2")),
            ("datetime", r#""equals": "2024-03-01 10:00:00""#, Some("2024-03-01T10:00:00"), Some("2024-03-01")),
            ("list<int>", r#""equals": [1, 2]"#, Some("[1,2]"), Some("[2,1]")),
        ];
        for (ty, rule, good, bad) in cases {
            assert_eq!(fault(ty, good, rule), None, "{rule}");
            assert!(fault(ty, bad, rule).is_some(), "{rule}");
        }
        assert_eq!(fault("int", Some("6"), r#""min": 7"#).unwrap(), "`c` is `6`, and must be a number of at least 7");
        assert_eq!(fault("int", Some("6"), r#""type": "long""#).unwrap(), "`c` is of type int, and must be long");
        assert!(fault("string", Some("8"), r#""min": 7"#).is_some());
        assert!(fault("int", Some("8"), r#""equals": "x""#).is_some());
    }
}
