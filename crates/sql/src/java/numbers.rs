//! Java's arithmetic. Rounding and remainders work on a number as it is written, so 2.675 rounds to 2.68.

use arrow::array::{ArrayRef, Float64Array, StringArray};
use arrow::compute::cast;
use arrow::compute::kernels::numeric::rem;
use arrow::datatypes::DataType;
use bigdecimal::{BigDecimal, RoundingMode, Zero};
use datafusion::common::{Result, exec_err};
use graphferry_model::Type;
use graphferry_model::text::to_text;

use super::Call;

/// More digits than any double has on either side of its point.
const MAX_DIGITS: i64 = 400;

pub fn promoted(given: &[DataType]) -> DataType {
    match &given[0] {
        DataType::Int8 | DataType::Int16 => DataType::Int32,
        DataType::Float32 => DataType::Float64,
        other => other.clone(),
    }
}

pub fn promote(call: &Call) -> Result<ArrayRef> {
    call.typed(&call.arguments[0])
}

/// What is no number, such as NaN, stays as it is.
pub fn round(call: &Call) -> Result<ArrayRef> {
    let numbers = written(&call.arguments[0]);
    call.typed(&call.each::<StringArray, _>(|row| {
        let mode = match call.text(2, row) {
            "half_up" => RoundingMode::HalfUp,
            "down" => RoundingMode::Down,
            "floor" => RoundingMode::Floor,
            "ceiling" => RoundingMode::Ceiling,
            other => return exec_err!("`{other}` is not half_up, down, floor or ceiling"),
        };
        let digits = call.long(1, row).clamp(-MAX_DIGITS, MAX_DIGITS);
        Ok(Some(match decimal(numbers.value(row)) {
            Some(number) if number.fractional_digit_count() > digits => {
                number.with_scale_round(digits, mode).to_plain_string()
            }
            _ => numbers.value(row).to_owned(),
        }))
    })?)
}

/// In the type of the divisor.
pub fn remainder(call: &Call) -> Result<ArrayRef> {
    if call.arguments.iter().all(|argument| argument.data_type().is_signed_integer()) {
        let long = |argument: usize| cast(&call.arguments[argument], &DataType::Int64);
        return call.typed(&rem(&long(0)?, &long(1)?)?);
    }
    let (dividends, divisors) = (written(&call.arguments[0]), written(&call.arguments[1]));
    call.typed(&call.each::<StringArray, _>(|row| {
        match (decimal(dividends.value(row)), decimal(divisors.value(row))) {
            (_, Some(divisor)) if divisor.is_zero() => exec_err!("division by zero"),
            (Some(dividend), Some(divisor)) => {
                let rest = dividend % divisor;
                let rest = if call.result.is_integer() { rest.with_scale_round(0, RoundingMode::Down) } else { rest };
                Ok(Some(rest.to_plain_string()))
            }
            _ => Ok(Some("NaN".to_owned())),
        }
    })?)
}

/// The first number of a generator with this seed.
pub fn random(call: &Call) -> Result<ArrayRef> {
    call.each::<Float64Array, _>(|row| Ok(Some(generator(call.long(0, row))())))
}

/// Numbers from 0 to 1, by the algorithm that `java.util.Random` specifies.
pub fn generator(seed: i64) -> impl FnMut() -> f64 {
    const MULTIPLIER: i64 = 0x5_DEEC_E66D;
    let mut state = seed ^ MULTIPLIER;
    let mut bits = move |count: u32| {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11) & ((1 << 48) - 1);
        state >> (48 - count)
    };
    move || ((bits(26) << 27) + bits(27)) as f64 / (1u64 << 53) as f64
}

fn written(numbers: &ArrayRef) -> StringArray {
    to_text(numbers, &Type::of(numbers.data_type()))
}

fn decimal(text: &str) -> Option<BigDecimal> {
    text.trim().parse::<BigDecimal>().ok().filter(|number| number.fractional_digit_count().abs() <= MAX_DIGITS)
}
