//! Between dates, times and durations of different units.

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, make_array};
use arrow::datatypes::{DataType, Int32Type, Int64Type};

use crate::calendar;

/// `None` unless both types are temporal. A wall clock counts as UTC.
pub fn convert(array: &ArrayRef, wanted: &DataType) -> Option<ArrayRef> {
    let ((_, from), (_, to)) = (calendar::ticks(array.data_type())?, calendar::ticks(wanted)?);
    let ticks = raw_ticks(array);
    let ticks = match (from / to, to / from) {
        (1, 1) => ticks,
        (0, divisor) => ticks.unary_opt(|value| (value % divisor == 0).then(|| value / divisor)),
        (factor, _) => ticks.unary_opt(|value| value.checked_mul(factor)),
    };
    Some(from_ticks(&ticks, wanted))
}

/// The numbers that a temporal array stores.
pub fn raw_ticks(array: &ArrayRef) -> Int64Array {
    match array.data_type().primitive_width() {
        Some(4) => retype(array, &DataType::Int32).as_primitive::<Int32Type>().unary(i64::from),
        _ => retype(array, &DataType::Int64).as_primitive::<Int64Type>().clone(),
    }
}

pub fn from_ticks(ticks: &Int64Array, wanted: &DataType) -> ArrayRef {
    match wanted.primitive_width() {
        Some(4) => retype(&ticks.unary_opt::<_, Int32Type>(|value| value.try_into().ok()), wanted),
        _ => retype(ticks, wanted),
    }
}

fn retype(array: &dyn Array, wanted: &DataType) -> ArrayRef {
    make_array(array.to_data().into_builder().data_type(wanted.clone()).build().expect("the widths are the same"))
}
