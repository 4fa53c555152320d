//! From text to a moment. Unlike in Java, a date that does not exist is never moved to one that does, and no text
//! may be left over.

use chrono::{Datelike, NaiveDate, NaiveTime, Utc};

use crate::pattern::{ISO_WEEKDAY, Item, MONTHS, WEEKDAYS};
use crate::zone::read_offset;
use crate::{Moment, Pattern, Zone};

impl Pattern {
    /// What a text says, if it fits. `home` settles abbreviations that several zones share, such as `CST`.
    pub fn read(&self, text: &[u8], home: Zone) -> Option<Moment> {
        self.choices.iter().zip(&self.layouts).find_map(|(items, layouts)| {
            if let Some(moment) = layouts.iter().find_map(|layout| layout.read(text)) {
                return Some(moment);
            }
            let mut reader = Reader { rest: text, is_strict: self.is_strict, home, ..Reader::default() };
            reader.items(items, false)?;
            reader.rest.is_empty().then(|| reader.moment())?
        })
    }
}

#[derive(Clone, Copy, Default)]
struct Reader<'a> {
    rest: &'a [u8],
    is_strict: bool,
    home: Zone,
    year: Option<i32>,
    is_bc: bool,
    month: Option<u32>,
    day: Option<u32>,
    day_of_year: Option<u32>,
    /// From Monday as 0.
    weekday: Option<u32>,
    hour: Option<u32>,
    is_pm: Option<bool>,
    minute: Option<u32>,
    second: Option<u32>,
    nanos: u32,
    zone: Option<Zone>,
    offset: Option<i32>,
}

impl Reader<'_> {
    fn items(&mut self, items: &[Item], number_follows: bool) -> Option<()> {
        for (index, item) in items.iter().enumerate() {
            let is_tight = || items.get(index + 1).map_or(number_follows, Item::is_number);
            match item {
                Item::Text(text) => self.rest = self.rest.strip_prefix(text.as_bytes())?,
                Item::Field(letter, count) if item.is_number() => self.number(*letter, *count, is_tight())?,
                Item::Field(letter, _) => self.word(*letter)?,
                Item::Optional(items) => {
                    let before = *self;
                    if self.items(items, is_tight()).is_none() {
                        *self = before;
                    }
                }
            }
        }
        Some(())
    }

    /// `is_tight` says that digits follow, so that only the count of letters shows where this number ends.
    fn number(&mut self, letter: u8, count: usize, is_tight: bool) -> Option<()> {
        let is_year = matches!(letter, b'y' | b'u' | b'Y');
        let is_exact = is_tight || (self.is_strict && (count > 1 || letter == b'S') && (count, is_year) != (3, true));
        let (least, most) = match () {
            () if is_exact => (count, count),
            () if is_year && count >= 4 => (count, count),
            () => (1, 9),
        };
        let length = self.rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = (length >= least).then(|| self.rest.split_at(length))?;
        let value = digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        self.rest = rest;
        match letter {
            _ if is_year && count == 2 && length == 2 => {
                let first = if self.is_strict { 2000 } else { Utc::now().year() - 80 };
                self.year = Some(first + (value as i32 - first).rem_euclid(100));
            }
            _ if is_year => self.year = Some(value as i32),
            b'M' | b'L' => self.month = Some(value),
            b'd' => self.day = Some(value),
            b'D' => self.day_of_year = Some(value),
            ISO_WEEKDAY => self.weekday = Some(value.checked_sub(1)?),
            b'H' | b'K' => self.hour = Some(value),
            b'h' => {
                self.hour = Some((value <= 12).then_some(value % 12)?);
                self.is_pm.get_or_insert(false);
            }
            b'k' => self.hour = Some((1..=24).contains(&value).then_some(value % 24)?),
            b'm' => self.minute = Some(value),
            b's' => self.second = Some(value),
            b'S' => self.nanos = value * 10_u32.pow(9 - length as u32),
            b'n' => self.nanos = value,
            // Weeks, quarters and the like give no date on their own.
            _ => return None,
        }
        Some(())
    }

    fn word(&mut self, letter: u8) -> Option<()> {
        match letter {
            b'M' | b'L' => self.month = Some(self.name(&MONTHS)? + 1),
            b'E' | b'e' | b'c' => self.weekday = Some(self.name(&WEEKDAYS)?),
            b'a' => self.is_pm = Some(self.name(&["AM", "PM", "上午", "下午"])? % 2 == 1),
            b'G' => self.is_bc = self.name(&["AD", "BC"])? == 1,
            b'Q' | b'q' => return None,
            _ => self.zone()?,
        }
        Some(())
    }

    /// The index of the name that comes next, in full or as its first three letters.
    fn name(&mut self, names: &[&str]) -> Option<u32> {
        (0..).zip(names).find_map(|(index, name)| {
            let short = name.get(..3).filter(|short| short.is_ascii()).unwrap_or(name);
            let is_next = |name: &&str| {
                self.rest.get(..name.len()).is_some_and(|text| text.eq_ignore_ascii_case(name.as_bytes()))
            };
            self.rest = &self.rest[[*name, short].into_iter().find(is_next)?.len()..];
            Some(index)
        })
    }

    fn zone(&mut self) -> Option<()> {
        let is_name = |byte: &&u8| byte.is_ascii_alphabetic() || matches!(byte, b'/' | b'_');
        let (name, rest) = self.rest.split_at(self.rest.iter().take_while(is_name).count());
        match (str::from_utf8(name).ok()?, read_offset(rest)) {
            ("" | "GMT" | "UTC" | "UT", Some((seconds, rest))) => (self.offset, self.rest) = (Some(seconds), rest),
            (name, _) => (self.zone, self.rest) = (Some(self.home.abbreviated(name).or(Zone::named(name))?), rest),
        }
        Some(())
    }

    fn moment(&self) -> Option<Moment> {
        let year = self.year.map_or(1970, |year| if self.is_bc { 1 - year } else { year });
        let date = match (self.day_of_year, self.year.is_some() || self.month.or(self.day).is_some()) {
            (Some(day), _) if self.day.is_none() => Some(NaiveDate::from_yo_opt(year, day)?),
            (_, true) => Some(NaiveDate::from_ymd_opt(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?),
            _ => None,
        };
        if let (Some(date), Some(weekday), Some(_)) = (date, self.weekday, self.year) {
            (date.weekday().num_days_from_monday() == weekday).then_some(())?;
        }
        let hour = self.hour.map(|hour| if self.is_pm == Some(true) && hour < 12 { hour + 12 } else { hour });
        let time = match hour.or(self.minute).or(self.second) {
            Some(_) => {
                let [hour, minute, second] = [hour, self.minute, self.second].map(Option::unwrap_or_default);
                Some(NaiveTime::from_hms_nano_opt(hour, minute, second, self.nanos)?)
            }
            None => None,
        };
        let zone = self.zone.or(self.offset.and_then(Zone::fixed));
        Some(Moment { date, time, zone, offset: self.offset })
    }
}
