//! From a moment to text. Weeks are those of Java's English locale: from Sunday, and the first holds 1 January.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray, StringArray, StringBuilder};
use arrow::datatypes::{DataType, Int64Type};
use chrono::{DateTime, Datelike, Days, NaiveDate, NaiveTime, TimeZone, Timelike};
use graphferry_model::calendar::{self, Clock, NANOS_PER_SECOND};
use graphferry_model::{Error, Result, Type};

use crate::pattern::{ISO_WEEKDAY, Item, MONTHS, WEEKDAYS};
use crate::{Moment, Pattern, Zone};

impl Pattern {
    /// Appends a moment's text. It fails if the moment lacks a part that is not optional.
    pub fn write(&self, moment: &Moment, out: &mut String) -> Result<()> {
        items(&self.choices[0], moment, out)
            .ok_or_else(|| Error::usage(format!("the value lacks a date, time or zone that `{self}` needs")))
    }

    /// The text of dates, times, datetimes or timestamps, on the clocks of `zone`. A date is at midnight, and a time
    /// is on 1970-01-01.
    pub fn write_all(&self, values: &ArrayRef, zone: Zone) -> Result<StringArray> {
        let data_type = values.data_type();
        let Some((Clock::Epoch | Clock::Midnight, tick)) = calendar::ticks(data_type) else {
            return Err(Error::usage(format!("a date pattern cannot write {}", Type::of(data_type))));
        };
        let is_narrow = matches!(data_type, DataType::Date32 | DataType::Time32(_));
        let ticks = if is_narrow { arrow::compute::cast(values, &DataType::Int32)? } else { values.clone() };
        let ticks = arrow::compute::cast(&ticks, &DataType::Int64)?;
        let moment = |ticks: i64| {
            let (seconds, nanos) = match NANOS_PER_SECOND / tick {
                0 => (ticks.checked_mul(tick / NANOS_PER_SECOND)?, 0),
                each => (ticks.div_euclid(each), ticks.rem_euclid(each) * tick),
            };
            let clock = DateTime::from_timestamp(seconds, nanos as u32)?.naive_utc();
            match data_type {
                DataType::Timestamp(_, Some(_)) => Moment::at(clock, zone),
                _ => Some(Moment { zone: Some(zone), ..clock.into() }),
            }
        };
        let (mut texts, mut text) = (StringBuilder::with_capacity(values.len(), values.len() * 20), String::new());
        for ticks in ticks.as_primitive::<Int64Type>() {
            text.clear();
            if let Some(ticks) = ticks {
                self.write(&moment(ticks).ok_or_else(|| Error::failed("a year is too large to write"))?, &mut text)?;
            }
            texts.append_option(ticks.map(|_| &text));
        }
        Ok(texts.finish())
    }
}

fn items(all: &[Item], moment: &Moment, out: &mut String) -> Option<()> {
    for item in all {
        match *item {
            Item::Text(ref text) => out.push_str(text),
            Item::Optional(ref optional) => {
                let length = out.len();
                items(optional, moment, out).unwrap_or_else(|| out.truncate(length));
            }
            Item::Field(letter @ (b'V' | b'z' | b'O' | b'X' | b'x' | b'Z'), count) => zone(letter, count, moment, out)?,
            Item::Field(
                letter @ (b'a' | b'h' | b'K' | b'k' | b'H' | b'm' | b's' | b'S' | b'n' | b'N' | b'A'),
                count,
            ) => {
                time(letter, count, moment.time?, out);
            }
            Item::Field(letter, count) => date(letter, count, moment.date?, out)?,
        }
    }
    Some(())
}

fn number(value: impl Into<i64>, width: usize, out: &mut String) {
    let (value, mut buffer) = (value.into(), itoa::Buffer::new());
    let digits = buffer.format(value.unsigned_abs());
    out.extend((value < 0).then_some('-'));
    (digits.len()..width).for_each(|_| out.push('0'));
    out.push_str(digits);
}

fn date(letter: u8, count: usize, date: NaiveDate, out: &mut String) -> Option<()> {
    let mut name =
        |name: &str| out.push_str(&name[..[3, 3, 3, name.len(), 1].get(count - 1).map_or(name.len(), |n| *n)]);
    let from_sunday = || date.weekday().num_days_from_sunday();
    let saturday = || date.checked_add_days(Days::new((6 - from_sunday()).into()));
    match letter {
        b'M' | b'L' if count > 2 => name(MONTHS[date.month0() as usize]),
        b'E' | b'e' | b'c' if count > 2 || letter == b'E' => name(WEEKDAYS[date.weekday() as usize]),
        b'G' => out.push_str(if date.year() > 0 { "AD" } else { "BC" }),
        b'y' | b'u' | b'Y' => {
            let year = match letter {
                b'y' => date.year_ce().1 as i32,
                b'u' => date.year(),
                _ => saturday()?.year(),
            };
            number(if count == 2 { year.rem_euclid(100) } else { year }, count, out);
        }
        b'M' | b'L' => number(date.month(), count, out),
        b'd' => number(date.day(), count, out),
        b'D' => number(date.ordinal(), count, out),
        b'Q' | b'q' => match count {
            3 => write!(out, "Q{}", date.month0() / 3 + 1).ok()?,
            4 => write!(out, "{} quarter", ["1st", "2nd", "3rd", "4th"][date.month0() as usize / 3]).ok()?,
            _ => number(date.month0() / 3 + 1, count % 5, out),
        },
        b'w' => number(saturday()?.ordinal0() / 7 + 1, count, out),
        b'W' => number((date.day0() + 6 - from_sunday()) / 7 + 1, count, out),
        b'F' => number(date.day0() / 7 + 1, count, out),
        ISO_WEEKDAY => number(date.weekday().number_from_monday(), count, out),
        _ => number(from_sunday() + 1, count, out),
    }
    Some(())
}

fn time(letter: u8, count: usize, time: NaiveTime, out: &mut String) {
    let nanos_of_day = || i64::from(time.num_seconds_from_midnight()) * NANOS_PER_SECOND + i64::from(time.nanosecond());
    let value = match letter {
        b'a' => return out.push_str(if time.hour() < 12 { "AM" } else { "PM" }),
        b'N' => return number(nanos_of_day(), count, out),
        b'A' => return number(nanos_of_day() / 1_000_000, count, out),
        b'h' => time.hour12().1,
        b'K' => time.hour() % 12,
        b'k' => (time.hour() + 23) % 24 + 1,
        b'H' => time.hour(),
        b'm' => time.minute(),
        b's' => time.second(),
        b'S' => time.nanosecond() / 10_u32.pow(9 - count as u32),
        _ => time.nanosecond(),
    };
    number(value, count, out);
}

fn zone(letter: u8, count: usize, moment: &Moment, out: &mut String) -> Option<()> {
    let zone = moment.zone?;
    let utc = moment.utc(zone)?;
    let seconds = (moment.local() - utc).num_seconds();
    let (sign, hours, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 3600, seconds.abs() / 60 % 60);
    let written = match (letter, count, zone) {
        (b'V', _, Zone::Region(region)) => write!(out, "{region}"),
        (b'z', _, Zone::Region(region)) => write!(out, "{}", region.offset_from_utc_datetime(&utc)),
        (b'V' | b'z', ..) if seconds == 0 => write!(out, "UTC"),
        (b'O', ..) | (b'Z', 4, _) if seconds == 0 => write!(out, "GMT"),
        (b'X', ..) | (b'Z', 5, _) if seconds == 0 => write!(out, "Z"),
        (b'O', 1, _) if minutes == 0 => write!(out, "GMT{sign}{hours}"),
        (b'O', 1, _) => write!(out, "GMT{sign}{hours}:{minutes:02}"),
        (b'O' | b'z', ..) | (b'Z', 4, _) => write!(out, "GMT{sign}{hours:02}:{minutes:02}"),
        (b'X' | b'x', 1, _) if minutes == 0 => write!(out, "{sign}{hours:02}"),
        (b'X' | b'x', 1 | 2 | 4, _) | (b'Z', ..=3, _) => write!(out, "{sign}{hours:02}{minutes:02}"),
        _ => write!(out, "{sign}{hours:02}:{minutes:02}"),
    };
    written.ok()
}
