//! Durations, and their text in ISO 8601.
//!
//! The server never carries microseconds over into seconds, so it can hold 1 s and -5 µs, or 1,500,000 µs.
//! To keep those apart from their sums, the microseconds then are a second term of seconds: `PT1S-0.000005S`.

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, IntervalDayTimeType, IntervalMonthDayNanoType, IntervalUnit, IntervalYearMonthType};
use graphferry_model::calendar::{NANOS_PER_SECOND, SECONDS_PER_DAY};
use graphferry_model::text::to_text;
use graphferry_model::{RowError, Type, parse};

use super::cells::{as_bytes, parsed};
use super::literal::{digits, fraction};
use super::{MICROS_PER_SECOND, shown};
use crate::wire::Duration;

const RULE: &str = "a duration is ISO 8601 such as P1Y2M3DT4H5M6.5S, in whole months and microseconds";
/// Terms are read in billionths of their unit.
const ONE: i128 = NANOS_PER_SECOND as i128;

/// The durations of a column of text, or of Arrow's durations or intervals. A day has 86,400 seconds.
pub fn column(array: &ArrayRef, ty: &Type, errors: &mut Vec<RowError>) -> Vec<Duration> {
    let DataType::Interval(unit) = array.data_type() else {
        return parsed(&as_bytes(array, ty), errors, |text| parse(text).ok_or(RULE));
    };
    let durations = (0..array.len()).map(|row| {
        let (months, days, nanos) = match unit {
            IntervalUnit::YearMonth => (array.as_primitive::<IntervalYearMonthType>().value(row), 0, 0),
            IntervalUnit::DayTime => {
                let interval = array.as_primitive::<IntervalDayTimeType>().value(row);
                (0, interval.days, i64::from(interval.milliseconds) * 1_000_000)
            }
            IntervalUnit::MonthDayNano => {
                let interval = array.as_primitive::<IntervalMonthDayNanoType>().value(row);
                (interval.months, interval.days, interval.nanoseconds)
            }
        };
        let duration = of(months.into(), i128::from(i64::from(days) * SECONDS_PER_DAY) * ONE + i128::from(nanos));
        if duration.is_none() && array.is_valid(row) {
            let text = shown(to_text(&array.slice(row, 1), ty).value(0));
            errors.push(RowError::new(row, format!("cannot hold {text}: a duration has whole microseconds")));
        }
        duration.unwrap_or_default()
    });
    durations.collect()
}

/// Reads `PnYnMnWnDTnHnMnS`, where the whole and each term can have a sign.
pub fn parse(text: &[u8]) -> Option<Duration> {
    const DAY: i128 = SECONDS_PER_DAY as i128;
    let (sign, text) = match text.trim_ascii() {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] | rest => (1, rest),
    };
    let [b'P' | b'p', text @ ..] = text else { return None };
    let (mut date, mut time) = match text.iter().position(|byte| byte.eq_ignore_ascii_case(&b'T')) {
        Some(at) => (&text[..at], &text[at + 1..]),
        None => (text, &text[..0]),
    };
    if !text.last()?.is_ascii_alphabetic() || (time.is_empty() && date.len() < text.len()) {
        return None;
    }
    let months = sum(&mut date, &[(b'Y', 12), (b'M', 1)])?;
    let nanos =
        sum(&mut date, &[(b'W', 7 * DAY), (b'D', DAY)])? + sum(&mut time, &[(b'H', 3600), (b'M', 60), (b'S', 1)])?;
    let loose = of(0, sign * sum(&mut time, &[(b'S', 1)])?)?;
    let mut duration = of(sign * months / ONE, sign * nanos)?;
    let micros = loose.seconds.checked_mul(MICROS_PER_SECOND)?.checked_add((loose.micros + duration.micros).into())?;
    duration.micros = micros.try_into().ok()?;
    (date.is_empty() && time.is_empty() && months % ONE == 0).then_some(duration)
}

/// Appends text that [`parse`] reads as the same three numbers.
pub fn print(duration: Duration, out: &mut Vec<u8>) {
    let parts = [duration.months.into(), duration.seconds, duration.micros.into()].map(i128::from);
    let negative = parts.iter().all(|part| *part <= 0) && parts != [0; 3];
    let [months, seconds, micros] = parts.map(|part| if negative { -part } else { part });
    out.extend_from_slice(if negative { b"-P" } else { b"P" });
    if months != 0 {
        digits(months, out);
        out.push(b'M');
        if (seconds, micros) == (0, 0) {
            return;
        }
    }
    out.push(b'T');
    let second = i128::from(MICROS_PER_SECOND);
    let mut term = |micros: i128| {
        out.extend((micros < 0).then_some(b'-'));
        digits((micros / second).abs(), out);
        fraction((micros % second).unsigned_abs() as u32, out);
        out.push(b'S');
    };
    if micros.abs() < second && seconds.signum() * micros.signum() >= 0 {
        term(seconds * second + micros);
    } else {
        term(seconds * second);
        term(micros);
    }
}

fn of(months: i128, nanos: i128) -> Option<Duration> {
    let (months, seconds) = (months.try_into().ok()?, (nanos / ONE).try_into().ok()?);
    (nanos % 1000 == 0).then_some(Duration { months, seconds, micros: (nanos % ONE / 1000) as i32 })
}

/// Takes those of the terms that come next, in this order, and adds them up.
fn sum(text: &mut &[u8], units: &[(u8, i128)]) -> Option<i128> {
    // Few enough that no sum overflows.
    const DIGITS: u8 = 30;
    let mut total = 0;
    for (letter, size) in units {
        let end = text.iter().position(u8::is_ascii_alphabetic);
        if let Some(end) = end.filter(|end| text[*end].eq_ignore_ascii_case(letter)) {
            total += parse::decimal::<i128>(&text[..end], DIGITS, 9)? * size;
            *text = &text[end + 1..];
        }
    }
    Some(total)
}
