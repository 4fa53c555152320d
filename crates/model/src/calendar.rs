//! The Gregorian calendar and Arrow's units of time, over the whole range of Arrow's types.

use arrow::datatypes::{DataType, TimeUnit};

/// The nanoseconds in a second.
pub const NANOS_PER_SECOND: i64 = 1_000_000_000;
/// The seconds in a day.
pub const SECONDS_PER_DAY: i64 = 86_400;

// The calendar repeats every 400 years, an era. Years start in March here, so leap days come last.
const DAYS_PER_ERA: i64 = 146_097;
const DAYS_BEFORE_1970: i64 = 719_468;

/// Days since 1970, if there is such a date.
#[inline]
pub fn days(year: i64, month: u32, day: u32) -> Option<i64> {
    let length = match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => return None,
    };
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let year_of_era = year.rem_euclid(400);
    let day_of_year = i64::from((153 * month + 2) / 5 + day) - 1;
    let day_of_era = year_of_era * 365 + year_of_era / 4 - year_of_era / 100 + day_of_year;
    (1..=length).contains(&day).then_some(year.div_euclid(400) * DAYS_PER_ERA + day_of_era - DAYS_BEFORE_1970)
}

/// The year, month and day of a number of days since 1970.
pub fn date(days: i64) -> (i64, i64, i64) {
    let days = days + DAYS_BEFORE_1970;
    let day_of_era = days.rem_euclid(DAYS_PER_ERA);
    let year_of_era = (day_of_era - day_of_era / 1460 + day_of_era / 36_524 - day_of_era / 146_096) / 365;
    let day_of_year = day_of_era - (year_of_era * 365 + year_of_era / 4 - year_of_era / 100);
    let month = (5 * day_of_year + 2) / 153;
    let day = day_of_year - (153 * month + 2) / 5 + 1;
    let year = days.div_euclid(DAYS_PER_ERA) * 400 + year_of_era;
    if month < 10 { (year, month + 3, day) } else { (year + 1, month - 9, day) }
}

/// What a type's ticks count from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// 1970.
    Epoch,
    /// The start of a day.
    Midnight,
    /// Nothing: a length of time.
    Elapsed,
}

/// The clock of a temporal type, and the nanoseconds in one of its ticks.
pub fn ticks(data_type: &DataType) -> Option<(Clock, i64)> {
    let nanos = |unit: &TimeUnit| match unit {
        TimeUnit::Second => NANOS_PER_SECOND,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Some(match data_type {
        DataType::Date32 => (Clock::Epoch, SECONDS_PER_DAY * NANOS_PER_SECOND),
        DataType::Date64 => (Clock::Epoch, nanos(&TimeUnit::Millisecond)),
        DataType::Timestamp(unit, _) => (Clock::Epoch, nanos(unit)),
        DataType::Time32(unit) | DataType::Time64(unit) => (Clock::Midnight, nanos(unit)),
        DataType::Duration(unit) => (Clock::Elapsed, nanos(unit)),
        _ => return None,
    })
}
