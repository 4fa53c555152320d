//! Times for a store that reads them in a zone of its own.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, Time64MicrosecondArray, TimestampMicrosecondArray};
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Column, RowError, Type, parse, text};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// The values in UTC and in the property's type, if it has a [zone](Column::utc_offset) and they may lack one.
pub fn in_utc(array: &ArrayRef, from: &Type, property: &Column) -> Option<Converted> {
    let offset = i64::from(property.utc_offset?) * MICROS_PER_SECOND;
    let is_wall_clock = matches!(from, Type::Date | Type::DateTime | Type::Time) && offset != 0;
    if !(*from == Type::Text || is_wall_clock && cast::is_possible(from, &property.ty)) {
        return None;
    }
    let takes_seconds = property.also == Some(Type::Int64);
    let read = |text: &[u8]| match property.ty {
        Type::Time => parse::time(text).map(|micros| (micros - offset).rem_euclid(MICROS_PER_DAY)),
        _ => match parse::moment(text) {
            Some(moment) => moment.micros.checked_sub(if moment.zoned { 0 } else { offset }),
            None => parse::integer(text).filter(|_| takes_seconds)?.checked_mul(MICROS_PER_SECOND),
        },
    };
    let (texts, mut errors) = (text::to_text(array, from), Vec::new());
    let micros = texts.iter().enumerate().map(|(row, text)| {
        let micros = read(text?.as_bytes().trim_ascii());
        if micros.is_none() {
            errors.push(RowError::new(row, cast::reason(text?, &property.ty)));
        }
        micros
    });
    let micros: Int64Array = micros.collect();
    let array: ArrayRef = match property.ty {
        Type::Time => Arc::new(micros.reinterpret_cast() as Time64MicrosecondArray),
        _ => Arc::new((micros.reinterpret_cast() as TimestampMicrosecondArray).with_data_type(property.ty.arrow())),
    };
    Some(Converted { array, errors })
}
