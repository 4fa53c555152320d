//! Sums and differences of dates and times, in microseconds.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type};
use chrono::{DateTime, Datelike, Months, NaiveDateTime};
use datafusion::common::{Result, exec_datafusion_err};
use graphferry_dates::{Moment, Zone};
use graphferry_model::Type;

use super::Call;

const DAY: i64 = 86_400_000_000;

pub fn in_micros(given: &DataType) -> Option<DataType> {
    let ty = match given {
        DataType::Date32 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Timestamp(_, Some(_)) => Type::Timestamp,
        DataType::Timestamp(..) | DataType::Date64 | DataType::Utf8 | DataType::Null => Type::DateTime,
        _ => return None,
    };
    Some(ty.arrow())
}

pub fn with_time(given: &[DataType]) -> DataType {
    if given[0] == DataType::Date32 { Type::DateTime.arrow() } else { given[0].clone() }
}

pub fn add_micros(call: &Call) -> Result<ArrayRef> {
    shift(call, |micros, row| micros.checked_add(call.long(1, row)))
}

/// Adds months and then days. A day that the month lacks becomes its last.
pub fn add_months(call: &Call) -> Result<ArrayRef> {
    shift(call, |micros, row| {
        let (start, count) = (clock(micros)?, call.long(1, row));
        let months = Months::new(count.unsigned_abs().try_into().ok()?);
        let moved = if count < 0 { start.checked_sub_months(months) } else { start.checked_add_months(months) };
        moved?.and_utc().timestamp_micros().checked_add(call.long(2, row).checked_mul(DAY)?)
    })
}

pub fn micros_between(call: &Call) -> Result<ArrayRef> {
    between(call, |from, to| to.checked_sub(from))
}

/// Whole months, whatever the time of day.
pub fn months_between(call: &Call) -> Result<ArrayRef> {
    let days =
        |clock: NaiveDateTime| (i64::from(clock.year()) * 12 + i64::from(clock.month())) * 32 + i64::from(clock.day());
    between(call, |from, to| Some((days(clock(to)?) - days(clock(from)?)) / 32))
}

pub fn text_for_integers(given: &[DataType]) -> DataType {
    if given[0].is_integer() { DataType::Utf8 } else { given[0].clone() }
}

/// Prepares a cast: 20230625 is a date, 235109 is a time, and for a datetime an integer counts milliseconds.
pub fn spell_integers(call: &Call) -> Result<ArrayRef> {
    if !call.arguments[0].data_type().is_integer() {
        return Ok(Arc::clone(&call.arguments[0]));
    }
    let numbers = integers(&call.arguments[0])?;
    call.each::<StringArray, _>(|row| {
        let number = numbers.value(row);
        let (high, middle, low) = (number / 10_000, number / 100 % 100, number % 100);
        Ok(Some(match call.text(1, row) {
            "date" => format!("{high:04}-{middle:02}-{low:02}"),
            "time" => format!("{high:02}:{middle:02}:{low:02}"),
            _ => DateTime::from_timestamp_millis(number)
                .and_then(|instant| Moment::at(instant.naive_utc(), Zone::Local))
                .map_or_else(|| number.to_string(), |moment| moment.local().to_string()),
        }))
    })
}

/// The same for Debezium, whose integers count from 1970 or from midnight.
pub fn spell_ticks(call: &Call) -> Result<ArrayRef> {
    /// The year 2286 in milliseconds, and the spring of 1970 in microseconds.
    const SURELY_MILLIS: u64 = 10_000_000_000_000;
    /// Past the year 9999 in milliseconds.
    const SURELY_FINER: u64 = 26 * SURELY_MILLIS;
    if !call.arguments[0].data_type().is_integer() {
        return Ok(Arc::clone(&call.arguments[0]));
    }
    let numbers = integers(&call.arguments[0])?;
    call.each::<StringArray, _>(|row| {
        let (ticks, kind) = (numbers.value(row), call.text(1, row));
        let text = match (kind, ticks.unsigned_abs()) {
            ("date", _) => ticks.checked_mul(DAY).and_then(clock).map(|it| it.date().to_string()),
            ("time", _) => clock(ticks).filter(|_| (0..DAY).contains(&ticks)).map(|it| it.time().to_string()),
            (_, ..SURELY_MILLIS) => clock(ticks * 1000).map(|it| it.to_string()),
            (_, SURELY_MILLIS..SURELY_FINER) => None,
            (_, size) if size < 1000 * SURELY_FINER => clock(ticks).map(|it| it.to_string()),
            _ => Some(DateTime::from_timestamp_nanos(ticks).naive_utc().to_string()),
        };
        let unclear = || exec_datafusion_err!("only the event's schema could say which {kind} {ticks} is");
        text.map(Some).ok_or_else(unclear)
    })
}

fn shift(call: &Call, change: impl Fn(i64, usize) -> Option<i64>) -> Result<ArrayRef> {
    let starts = micros(&call.arguments[0])?;
    let ticks = call.each::<Int64Array, _>(|row| {
        let micros = in_range(change(starts.value(row), row).filter(|micros| clock(*micros).is_some()))?;
        Ok(Some(match call.result {
            DataType::Date32 => micros.div_euclid(DAY),
            DataType::Time64(_) => micros.rem_euclid(DAY),
            _ => micros,
        }))
    })?;
    let ticks = if call.result == DataType::Date32 { cast(&ticks, &DataType::Int32)? } else { ticks };
    Ok(cast(&ticks, &call.result)?)
}

fn between(call: &Call, distance: impl Fn(i64, i64) -> Option<i64>) -> Result<ArrayRef> {
    let (from, to) = (micros(&call.arguments[0])?, micros(&call.arguments[1])?);
    call.each::<Int64Array, _>(|row| in_range(distance(from.value(row), to.value(row))).map(Some))
}

fn micros(moments: &ArrayRef) -> Result<Int64Array> {
    let unit = if *moments.data_type() == DataType::Date32 { DAY } else { 1 };
    integers(moments)?.try_unary(|ticks| in_range(ticks.checked_mul(unit)))
}

fn integers(values: &ArrayRef) -> Result<Int64Array> {
    Ok(cast(values, &DataType::Int64)?.as_primitive::<Int64Type>().clone())
}

fn clock(micros: i64) -> Option<NaiveDateTime> {
    DateTime::from_timestamp_micros(micros).map(|instant| instant.naive_utc())
}

fn in_range(ticks: Option<i64>) -> Result<i64> {
    ticks.ok_or_else(|| exec_datafusion_err!("the year is too large"))
}
