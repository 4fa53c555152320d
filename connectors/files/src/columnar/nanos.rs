//! ORC's timestamps and Parquet's INT96, which have nanoseconds in any year.
//!
//! Arrow's microseconds would cut some of them and its nanoseconds would wrap others, so they are
//! decoded as a `Decimal128` count of nanoseconds and narrowed here, row by row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::datatypes::{DataType, Decimal128Type, TimeUnit, TimestampMicrosecondType, TimestampNanosecondType};
use graphferry_model::cast::{self, Converted};
use graphferry_model::{RowError, Type};

/// The type of the decoded arrays.
pub const DECODED: DataType = DataType::Decimal128(38, 9);

/// `coarse`, or the same in nanoseconds if the sample needs them.
pub fn type_for(sample: &ArrayRef, coarse: &Type) -> Type {
    let fine = sample.as_primitive::<Decimal128Type>().iter().flatten().any(|nanos| nanos % 1000 != 0);
    match coarse.arrow() {
        DataType::Timestamp(_, zone) if fine => Type::Arrow(DataType::Timestamp(TimeUnit::Nanosecond, zone)),
        _ => coarse.clone(),
    }
}

/// Converts a decoded array of a column of type `stored`.
pub fn convert(decoded: &ArrayRef, stored: &Type, to: &Type) -> Converted {
    let in_nanos = |ty: &Type| matches!(ty, Type::Arrow(DataType::Timestamp(TimeUnit::Nanosecond, _)));
    let fine = in_nanos(to) || (in_nanos(stored) && !matches!(to, Type::DateTime | Type::Timestamp));
    let mut errors = Vec::new();
    let values = decoded.as_primitive::<Decimal128Type>().iter().enumerate().map(|(row, nanos)| {
        let nanos = nanos?;
        let narrow = if fine { Some(nanos) } else { (nanos % 1000 == 0).then_some(nanos / 1000) };
        let narrow = narrow.and_then(|value| i64::try_from(value).ok());
        if narrow.is_none() {
            let unit = if fine { "nanoseconds" } else { "microseconds" };
            errors.push(RowError::new(row, format!("the time {} does not fit a column of {unit}", show(nanos))));
        }
        narrow
    });
    let values: Int64Array = values.collect();
    let zone = match stored.arrow() {
        DataType::Timestamp(_, zone) => zone,
        _ => None,
    };
    let array: ArrayRef = if fine {
        Arc::new(values.reinterpret_cast::<TimestampNanosecondType>().with_timezone_opt(zone))
    } else {
        Arc::new(values.reinterpret_cast::<TimestampMicrosecondType>().with_timezone_opt(zone))
    };
    if *array.data_type() == to.arrow() {
        return Converted { array, errors };
    }
    let converted = cast::exact(&array, &Type::of(array.data_type()), to);
    errors.extend(converted.errors);
    Converted { array: converted.array, errors }
}

fn show(nanos: i128) -> String {
    const SECOND: i128 = 1_000_000_000;
    let seconds = i64::try_from(nanos.div_euclid(SECOND)).ok();
    let time = seconds.and_then(|seconds| chrono::DateTime::from_timestamp(seconds, nanos.rem_euclid(SECOND) as u32));
    time.map_or_else(|| format!("{nanos} ns after 1970"), |time| format!("{:?}", time.naive_utc()))
}
