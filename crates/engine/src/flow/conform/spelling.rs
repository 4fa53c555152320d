//! Reads values as a job says that they are spelled.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, ListArray, ListBuilder, StringArray, StringBuilder,
};
use arrow::compute::{cast as relabel, nullif};
use arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};
use chrono::DateTime;
use graphferry_dates::{Pattern, Zone};
use graphferry_job::{Conform, ListFormat};
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Error, Result, RowError, Type, text};
use serde_json::Value;

use super::{Duty, Field};
use crate::flow::unfold::item_type;

/// The key under which a column's replacements have the one for null.
const NULL: &str = "NULL";

pub struct Spelling {
    nulls: Vec<String>,
    /// `None` is milliseconds since 1970.
    dates: Vec<Option<Pattern>>,
    /// The same, for messages.
    date_names: String,
    zone: Zone,
    list: ListFormat,
    unsigned: bool,
}

/// Values, and their type.
type Typed = (ArrayRef, Type);

impl Spelling {
    pub fn new(conform: &Conform) -> Result<Self> {
        let date = |format: &String| (format != Conform::MILLIS).then(|| format.parse()).transpose();
        let list = conform.list.clone().unwrap_or_default();
        if list.separator.is_empty() {
            return Err(Error::usage("the separator of a list's items cannot be empty"));
        }
        Ok(Self {
            nulls: conform.nulls.clone(),
            dates: conform.date_formats.iter().map(date).collect::<Result<_>>()?,
            date_names: conform.date_formats.join("` or `"),
            zone: conform.time_zone.as_deref().map_or(Ok(Zone::default()), str::parse)?,
            list,
            unsigned: conform.unsigned,
        })
    }

    /// A column as the field's type.
    pub(super) fn read(
        &self,
        array: ArrayRef,
        ty: &Type,
        field: &Field,
        values: &HashMap<String, String>,
    ) -> Result<Converted> {
        let mut given = (array, ty.clone());
        if field.duty == Duty::Nullable && !field.unfolds {
            given.0 = self.without_nulls(&given)?;
        }
        let Some(item) = item_type(&field.ty) else {
            return self.scalars(replace(given, values), &field.ty, field.duty);
        };
        let (lists, from, mut errors) = self.lists(if field.unfolds { given } else { replace(given, values) }, field);
        let (_, offsets, items, nulls) = lists.into_parts();
        let items = if field.unfolds { replace((items, from), values) } else { (items, from) };
        let items = self.scalars(items, item, field.duty)?;
        for error in items.errors {
            // A slice of a batch keeps the items of the rows around it.
            let row = offsets.partition_point(|start| *start as usize <= error.row).checked_sub(1);
            errors.extend(row.filter(|row| row + 1 < offsets.len()).map(|row| RowError { row, ..error }));
        }
        let DataType::List(item) = field.ty.arrow() else { return Err(Error::failed("a list has another layout")) };
        Ok(Converted { array: Arc::new(ListArray::try_new(item, offsets, items.array, nulls)?), errors })
    }

    fn without_nulls(&self, given: &Typed) -> Result<ArrayRef> {
        // Only text can be empty.
        if self.nulls.iter().all(|word| word.is_empty() && *given.0.data_type() != DataType::Utf8) {
            return Ok(given.0.clone());
        }
        let is_null = BooleanArray::from_unary(&texts(given), |text| self.nulls.iter().any(|word| word == text));
        Ok(if is_null.true_count() == 0 { given.0.clone() } else { nullif(&given.0, &is_null)? })
    }

    /// Lists as they are, or split from text, with the type of their items.
    fn lists(&self, given: Typed, field: &Field) -> (ListArray, Type, Vec<RowError>) {
        if let Some(item) = item_type(&given.1) {
            return (given.0.as_list().clone(), item.clone(), Vec::new());
        }
        let ListFormat { start, end, separator, skip } = &self.list;
        let (mut lists, mut errors) = (ListBuilder::new(StringBuilder::new()), Vec::new());
        let json = given.0.as_string_opt::<i32>().filter(|_| given.1 == Type::Json);
        for (row, text) in texts(&given).iter().enumerate() {
            let array = json.and_then(|json| serde_json::from_str::<Vec<Value>>(json.value(row)).ok());
            match (text, array) {
                (None, _) => lists.append_null(),
                (_, Some(items)) => lists.append_value(items.iter().map(|item| text::from_json(item, &Type::Text))),
                (Some(""), _) => lists.append(true),
                (Some(text), _) => match text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) {
                    Some(inner) => {
                        let is_kept =
                            |item: &&str| !(skip.iter().any(|it| it == item) || field.unfolds && item.is_empty());
                        lists.append_value(inner.split(separator).filter(is_kept).map(Some));
                    }
                    None => {
                        errors
                            .push(RowError::new(row, format!("a list must start with `{start}` and end with `{end}`")));
                        lists.append_null();
                    }
                },
            }
        }
        (lists.finish(), Type::Text, errors)
    }

    fn scalars(&self, given: Typed, to: &Type, duty: Duty) -> Result<Converted> {
        if matches!(to, Type::Timestamp | Type::DateTime | Type::Date) {
            return self.times(&given, to);
        }
        let (array, from) = &given;
        if *to != Type::Text && (from == to || from.is_integer() && to.is_integer()) {
            return Ok(cast::exact(array, from, to));
        }
        // By way of text, a `double` becomes the nearest `float`.
        let mut texts = texts(&given);
        let is_padded = |text: &str| trim(text).len() < text.len();
        if *to == Type::Text && duty != Duty::Id && texts.iter().flatten().any(is_padded) {
            texts = texts.iter().map(|text| text.map(trim)).collect();
        }
        let mut converted = cast::exact(&(Arc::new(texts.clone()) as ArrayRef), &Type::Text, to);
        if self.unsigned && *to == Type::Int64 && !converted.errors.is_empty() {
            let unsigned = |row: usize| trim(texts.value(row)).parse().ok().map(u64::cast_signed);
            converted.errors.retain(|error| unsigned(error.row).is_none());
            let numbers = converted.array.as_primitive::<Int64Type>().iter().enumerate();
            let numbers = numbers.map(|(row, number)| number.or_else(|| texts.is_valid(row).then(|| unsigned(row))?));
            converted.array = Arc::new(numbers.collect::<Int64Array>());
        }
        Ok(converted)
    }

    /// Times, cut to milliseconds.
    fn times(&self, given: &Typed, to: &Type) -> Result<Converted> {
        let zone = if *to == Type::Timestamp { self.zone } else { Zone::default() };
        let (array, from) = given;
        let is_text = matches!(from, Type::Text | Type::Json);
        let (millis, mut errors) = if from.is_integer() || is_text && !self.dates.is_empty() {
            self.parse_times(&texts(given), from.is_integer(), zone)
        } else {
            let Converted { array: instants, errors } = cast::exact(array, from, &Type::Timestamp);
            let clocks = (*from != Type::Timestamp).then(|| cast::exact(array, from, &Type::DateTime).array);
            let millis = |(row, micros): (usize, Option<i64>)| {
                let time = DateTime::from_timestamp_micros(micros?)?.naive_utc();
                let has_no_zone = clocks.as_ref().is_some_and(|clocks| clocks.is_valid(row));
                Some(if has_no_zone { zone.to_utc(time).unwrap_or(time) } else { time }.and_utc().timestamp_millis())
            };
            (instants.as_primitive::<TimestampMicrosecondType>().iter().enumerate().map(millis).collect(), errors)
        };
        let micros: Int64Array = millis.unary(|millis: i64| millis.wrapping_mul(1000));
        let converted = cast::exact(&relabel(&micros, &Type::Timestamp.arrow())?, &Type::Timestamp, to);
        errors.extend(converted.errors);
        Ok(Converted { array: converted.array, errors })
    }

    /// A number that fits no pattern is milliseconds.
    fn parse_times(&self, texts: &StringArray, are_numbers: bool, zone: Zone) -> (Int64Array, Vec<RowError>) {
        let parse = |text: &str| {
            self.dates.iter().chain(are_numbers.then_some(&None)).find_map(|format| match format {
                Some(pattern) => Some(pattern.read(text.as_bytes(), zone)?.utc(zone)?.and_utc().timestamp_millis()),
                None => text.parse().ok().filter(|millis| DateTime::from_timestamp_millis(*millis).is_some()),
            })
        };
        let millis: Int64Array = texts.iter().map(|text| parse(trim(text?))).collect();
        let unread = (0..texts.len()).filter(|row| texts.is_valid(*row) && millis.is_null(*row));
        let errors = unread.map(|row| {
            RowError::new(row, format!("`{:.80}` is not a date like `{}`", texts.value(row), self.date_names))
        });
        let errors = errors.collect();
        (millis, errors)
    }
}

/// The text of each value. That of a JSON string is its content.
fn texts((array, ty): &Typed) -> StringArray {
    match ty {
        Type::Text => array.as_string().clone(),
        Type::Json => {
            let content = |json: &str| match json {
                "null" => None,
                _ => Some(serde_json::from_str::<String>(json).unwrap_or_else(|_| json.to_owned())),
            };
            array.as_string::<i32>().iter().map(|json| content(json?)).collect()
        }
        _ => text::to_text(array, ty),
    }
}

fn replace(given: Typed, values: &HashMap<String, String>) -> Typed {
    if values.is_empty() {
        return given;
    }
    let texts = texts(&given);
    let replaced = texts.iter().map(|text| values.get(text.unwrap_or(NULL)).map(String::as_str).or(text));
    (Arc::new(replaced.collect::<StringArray>()), Type::Text)
}

/// Without the spaces and control characters at its ends.
fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}
