//! From the letters of a pattern to its fields.

use std::iter::Peekable;
use std::str::{Chars, FromStr};

use graphferry_model::Error;

use crate::layout::Layout;

const MAX_BYTES: usize = 1000;

pub const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// A pattern such as `yyyy-MM-dd['T'HH:mm]`. Several, with `||` between them, are tried in turn when reading; the
/// first one writes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pattern {
    pub(crate) text: String,
    pub(crate) choices: Vec<Vec<Item>>,
    /// For each choice.
    pub(crate) layouts: Vec<Vec<Layout>>,
    pub(crate) is_strict: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Text(String),
    /// A letter and how often it is repeated.
    Field(u8, usize),
    Optional(Vec<Item>),
}

impl Item {
    pub fn is_number(&self) -> bool {
        match self {
            Self::Text(text) => text.starts_with(|first: char| first.is_ascii_digit()),
            Self::Field(b'M' | b'L' | b'Q' | b'q' | b'e' | b'c', count) => *count <= 2,
            Self::Field(letter, _) => !b"GEaVzOXxZ".contains(letter),
            Self::Optional(items) => items.first().is_some_and(Self::is_number),
        }
    }

    fn has(&self, letters: &[u8]) -> bool {
        match self {
            Self::Text(_) => false,
            Self::Field(letter, _) => letters.contains(letter),
            Self::Optional(items) => items.iter().any(|item| item.has(letters)),
        }
    }
}

impl Pattern {
    /// Reads as `DateTimeFormatter` does: numbers have all their digits, and `yy` is a year from 2000 on.
    pub fn strict(self) -> Self {
        Self { is_strict: true, ..self }
    }

    /// Whether it has a year, month or day.
    pub fn has_date(&self) -> bool {
        self.choices.iter().flatten().any(|item| item.has(b"yuYMLdD"))
    }

    /// Whether it has a part of the time of day.
    pub fn has_time(&self) -> bool {
        self.choices.iter().flatten().any(|item| item.has(b"HkKhmsSnNA"))
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if text.len() > MAX_BYTES {
            return Err(Error::usage(format!("a date pattern can have {MAX_BYTES} bytes")));
        }
        let choices = text.split("||").map(|choice| {
            let mut items = items(&mut choice.chars().peekable(), false)?;
            // One `u` is the year to DateTimeFormatter, and the number of the weekday to SimpleDateFormat.
            if items.iter().any(|item| item.has(b"yY")) || !items.iter().any(|item| item.has(b"MLD")) {
                let lone = items.iter_mut().filter(|item| **item == Item::Field(b'u', 1));
                lone.for_each(|item| *item = Item::Field(ISO_WEEKDAY, 1));
            }
            Ok(items)
        });
        let choices = choices.collect::<Result<Vec<_>, String>>();
        let choices = choices.map_err(|why| Error::usage(format!("the date pattern `{text}` {why}")))?;
        let layouts = choices.iter().map(|items| Layout::all(items)).collect();
        Ok(Self { text: text.to_owned(), choices, layouts, is_strict: false })
    }
}

/// The field of the weekday's number from Monday, which has no letter of its own.
pub const ISO_WEEKDAY: u8 = b'#';

fn items(rest: &mut Peekable<Chars>, is_optional: bool) -> Result<Vec<Item>, String> {
    let mut found = Vec::new();
    while let Some(next) = rest.next() {
        found.push(match next {
            '[' => Item::Optional(items(rest, true)?),
            ']' if is_optional => break,
            '\'' if rest.next_if_eq(&'\'').is_some() => Item::Text("'".to_owned()),
            '\'' => {
                let mut text = String::new();
                loop {
                    match rest.next().ok_or("has a quote that is not closed")? {
                        '\'' if rest.next_if_eq(&'\'').is_none() => break Item::Text(text),
                        other => text.push(other),
                    }
                }
            }
            _ if "GyuYMLdDQqwWEecFahKkHmsSnNAVzOXxZ".contains(next) => {
                let count = 1 + std::iter::from_fn(|| rest.next_if_eq(&next)).count();
                if count > 9 {
                    return Err(format!("has too many `{next}`"));
                }
                Item::Field(next as u8, count)
            }
            _ if next.is_ascii_alphabetic() => {
                return Err(format!("has the unknown letter `{next}`; put text in single quotes: '{next}'"));
            }
            _ => Item::Text(next.into()),
        });
    }
    Ok(found)
}
