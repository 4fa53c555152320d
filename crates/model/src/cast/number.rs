//! Between booleans, integers, floats and decimals.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type};

use super::{arrow_cast, keep_reversible, through_text};
use crate::{Type, parse};

/// `None` where going through the text form is all there is to do.
pub fn convert(array: &ArrayRef, from: &Type, to: &Type) -> Option<ArrayRef> {
    use DataType as D;
    let (given, wanted) = (array.data_type(), to.arrow());
    Some(match (given, &wanted) {
        (D::Boolean, _) => super::convert(&arrow_cast(array, &D::Int8), &Type::Int8, to),
        (_, D::Boolean) => through_text(&super::convert(array, from, &Type::Int8), &Type::Int8, to),
        _ if given.is_integer() && wanted.is_integer() => {
            widen(array, &wanted).unwrap_or_else(|| arrow_cast(array, &wanted))
        }
        (D::Float32, D::Float64) => Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float64Type>(as_written)),
        (D::Float64, D::Float32) => {
            Arc::new(array.as_primitive::<Float64Type>().unary_opt::<_, Float32Type>(|value| {
                Some(value as f32).filter(|float| as_written(*float) == value || value.is_nan())
            }))
        }
        (_, D::Float32 | D::Float64) if given.is_integer() => widen(array, &wanted).unwrap_or_else(|| {
            let mantissa = if wanted == D::Float32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
            let fits = |value: &i128| value.unsigned_abs().unbounded_shr(value.trailing_zeros()) >> mantissa == 0;
            let whole = arrow_cast(array, &D::Decimal128(38, 0));
            let doubles = whole
                .as_primitive::<Decimal128Type>()
                .unary_opt::<_, Float64Type>(|value| Some(value).filter(fits).map(|value| value as f64));
            arrow_cast(&(Arc::new(doubles) as ArrayRef), &wanted)
        }),
        (D::Float32 | D::Float64, _) if wanted.is_integer() => {
            let doubles = arrow_cast(array, &D::Float64);
            let is_whole = |value: &f64| value.fract() == 0.0;
            let whole =
                doubles.as_primitive::<Float64Type>().unary_opt::<_, Float64Type>(|value| Some(value).filter(is_whole));
            arrow_cast(&(Arc::new(whole) as ArrayRef), &wanted)
        }
        (D::Decimal128(from_precision, from_scale), D::Decimal128(precision, scale))
            if from_scale == scale && from_precision <= precision =>
        {
            Arc::new(array.as_primitive::<Decimal128Type>().clone().with_data_type(wanted))
        }
        (D::Decimal128(..) | D::Decimal256(..), D::Float32 | D::Float64) => {
            let floats = through_text(array, from, to);
            keep_reversible(&floats, array, &through_text(&floats, to, from), from)
        }
        _ => return None,
    })
}

/// The common conversions that cannot fail, with no check per row.
fn widen(array: &ArrayRef, wanted: &DataType) -> Option<ArrayRef> {
    macro_rules! widenings {
        ($($from:ident => $($to:ident),+;)+) => {{
            use arrow::datatypes::ArrowPrimitiveType;
            $($(if *array.data_type() == $from::DATA_TYPE && *wanted == $to::DATA_TYPE {
                return Some(Arc::new(array.as_primitive::<$from>().unary::<_, $to>(From::from)));
            })+)+
        }};
    }
    widenings! {
        Int8Type => Int16Type, Int32Type, Int64Type, Float32Type, Float64Type;
        Int16Type => Int32Type, Int64Type, Float32Type, Float64Type;
        Int32Type => Int64Type, Float64Type;
    }
    None
}

/// The double with the same shortest text: 0.1, and not 0.10000000149011612.
fn as_written(value: f32) -> f64 {
    parse::double(ryu::Buffer::new().format(value).as_bytes()).unwrap_or(value.into())
}
