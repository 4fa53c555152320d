//! Dates and times, and the text that the server reads as one.

use std::fmt::{self, Display};

use chrono::{DateTime, Datelike, NaiveDate, NaiveTime, Timelike, Utc};

use super::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Date {
    pub year: i16,
    pub month: u8,
    pub day: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Time {
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub micros: i32,
}

impl Display for Date {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:04}-{:02}-{:02}", self.year, self.month, self.day)
    }
}

impl Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:02}:{:02}:{:02}.{:06}000", self.hour, self.minute, self.second, self.micros)
    }
}

pub fn now_micros() -> i64 {
    Utc::now().timestamp_micros()
}

/// The date and time at some microseconds after 1970.
pub fn civil(micros: i64) -> Option<(Date, Time)> {
    let at = DateTime::from_timestamp_micros(micros)?;
    let date = Date { year: at.year().try_into().ok()?, month: at.month() as u8, day: at.day() as u8 };
    let (hour, minute, second) = (at.hour() as u8, at.minute() as u8, at.second() as u8);
    Some((date, Time { hour, minute, second, micros: at.timestamp_subsec_micros() as i32 }))
}

pub fn datetime(micros: i64) -> Value {
    civil(micros).map_or(Value::Empty, |(date, time)| Value::DateTime(date, time))
}

/// The microseconds from 1970 to the start of a day.
pub fn day_micros(year: i64, month: i64, day: i64) -> Option<i64> {
    let year = i16::try_from(year).ok()?;
    let date = NaiveDate::from_ymd_opt(year.into(), month.try_into().ok()?, day.try_into().ok()?)?;
    Some(date.and_time(NaiveTime::MIN).and_utc().timestamp_micros())
}

/// The microseconds since the start of the day.
pub fn clock_micros(hour: i64, minute: i64, second: i64, micros: i64) -> Option<i64> {
    let valid =
        [(hour, 24), (minute, 60), (second, 60), (micros, 1_000_000)].iter().all(|(n, end)| (0..*end).contains(n));
    valid.then(|| ((hour * 60 + minute) * 60 + second) * 1_000_000 + micros)
}

/// Up to `N` unsigned numbers between separators; those that are left out keep their value in `numbers`.
fn numbers<const N: usize>(text: &str, separator: char, mut numbers: [i64; N]) -> Option<[i64; N]> {
    for (index, digits) in text.split(separator).enumerate() {
        *numbers.get_mut(index)? = digits.parse().ok().filter(|_| digits.as_bytes()[0].is_ascii_digit())?;
    }
    Some(numbers)
}

pub fn parse_date(text: &str) -> Option<i64> {
    let [year, month, day] = numbers(text.strip_prefix('-').unwrap_or(text), '-', [1; 3])?;
    day_micros(if text.starts_with('-') { -year } else { year }, month, day)
}

/// Microseconds since the start of the day in UTC, which an offset can take out of that day.
pub fn parse_time(text: &str) -> Option<i64> {
    let (clock, zone) = text.split_at(text.find(['+', '-']).unwrap_or(text.len()));
    let (whole, fraction) = clock.split_at(clock.find('.').unwrap_or(clock.len()));
    let micros = if fraction.is_empty() { 0.0 } else { fraction.parse::<f64>().ok()? * 1e6 };
    let [hour, minute, second] = numbers(whole, ':', [0; 3])?;
    let local = clock_micros(hour, minute, second, micros.round() as i64)?;
    let Some(offset) = zone.get(1..) else { return Some(local) };
    let [hours, minutes] = numbers(offset, ':', [-1; 2])?;
    let offset = clock_micros(hours, minutes, 0, 0)?;
    Some(if zone.starts_with('+') { local - offset } else { local + offset })
}

pub fn parse_datetime(text: &str) -> Option<i64> {
    let (date, time) = text.split_once(['T', ' ']).unwrap_or((text, "0"));
    Some(parse_date(date)? + parse_time(time)?)
}
