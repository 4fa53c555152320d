//! The values that our types hold and Hive's do not.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int64Type, TimestampMicrosecondType};
use chrono::{DateTime, TimeZone};
use graphferry_model::{Result, RowError, Type};

use crate::clock::REFORM;
use crate::types;
use crate::values::Shape;

/// From 0001-01-01 to 9999-12-31, since 1970.
const DAYS: std::ops::RangeInclusive<i64> = -719_162..=2_932_896;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// The values that Hive would cut or change as the `declared` type. `any_day` allows those before the reform.
pub fn faults(array: &ArrayRef, declared: &str, any_day: bool) -> Result<Vec<RowError>> {
    let (word, arguments) = types::parts(declared).unwrap_or_default();
    let mut errors = Vec::new();
    match (word.as_str(), &arguments[..]) {
        ("array", [item]) => {
            let lists = array.as_list::<i32>();
            let shape = Shape { offsets: lists.offsets().clone(), nulls: None };
            errors = shape.owners(faults(lists.values(), item, any_day)?);
        }
        ("map", [key, value]) => {
            let maps = array.as_map();
            let found = [faults(maps.keys(), key, any_day)?, faults(maps.values(), value, any_day)?];
            errors = Shape { offsets: maps.offsets().clone(), nulls: None }.owners(found.concat());
        }
        ("struct", fields) => {
            for (part, field) in array.as_struct().columns().iter().zip(fields) {
                errors.extend(faults(part, field.split_once(':').unwrap_or_default().1, any_day)?);
            }
        }
        ("char" | "varchar", [length]) => {
            let most = length.trim().parse().unwrap_or(usize::MAX);
            for (row, text) in array.as_string::<i32>().iter().enumerate() {
                let long = text.filter(|text| text.len() > most && text.chars().count() > most);
                errors.extend(long.map(|text| RowError::new(row, format!("`{text:.80}` is too long for {declared}"))));
            }
        }
        ("date" | "timestamp" | "timestamp_ntz", []) => {
            let (ticks, per_day) = (cast(array, &DataType::Int64)?, if word == "date" { 1 } else { MICROS_PER_DAY });
            for (row, ticks) in ticks.as_primitive::<Int64Type>().iter().enumerate() {
                let reason = match ticks.map(|ticks| ticks.div_euclid(per_day)) {
                    Some(day) if !DAYS.contains(&day) => "Hive holds only the years from 1 to 9999",
                    Some(day) if day < REFORM && !any_day => {
                        "Hive can read a date before 1582-10-15 as another day: set the option `calendar` to \
                         `gregorian` if the table's readers use that"
                    }
                    _ => continue,
                };
                errors.push(RowError::new(row, reason));
            }
        }
        _ => {}
    }
    errors.retain(|error| array.is_valid(error.row));
    Ok(errors)
}

/// The instants at which the wall clock of a zone first shows these times.
pub fn instants(times: &ArrayRef, zone: Tz, errors: &mut Vec<RowError>) -> ArrayRef {
    let instant = |micros| zone.from_local_datetime(&DateTime::from_timestamp_micros(micros)?.naive_utc()).earliest();
    let instants = times.as_primitive::<TimestampMicrosecondType>().iter().enumerate().map(|(row, micros)| {
        let found = instant(micros?);
        errors.extend(found.is_none().then(|| RowError::new(row, "the clocks of `timezone` skip this time")));
        found.map(|found| found.timestamp_micros())
    });
    Arc::new(instants.collect::<TimestampMicrosecondArray>().with_data_type(Type::Timestamp.arrow()))
}
