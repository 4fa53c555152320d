//! Amounts with units, written alike in job files and flags.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::forms::Scalar;
use crate::{Hours, Rate, RejectBudget};

/// Units and their sizes. An amount is printed in the first that divides it.
type Units = [(&'static str, u64)];

const BYTES: &Units = &[
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("GB", 1_000_000_000),
    ("MiB", 1 << 20),
    ("MB", 1_000_000),
    ("KiB", 1 << 10),
    ("kB", 1_000),
    ("B", 1),
    ("TB", 1_000_000_000_000),
];

/// As the JVM and container runtimes mean them. Not for rates, where `5k` could be rows.
const SHORT_BYTES: &Units = &[("G", 1 << 30), ("Gi", 1 << 30), ("M", 1 << 20), ("Mi", 1 << 20), ("K", 1 << 10)];

const NANOSECONDS: &Units = &[
    ("h", 3_600_000_000_000),
    ("min", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
    ("m", 60_000_000_000),
];

/// A number and one of the units, in any letter case.
fn amount(text: &str, units: &Units) -> Option<u64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let (_, size) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    match number.parse::<u64>() {
        Ok(whole) => whole.checked_mul(*size),
        Err(_) => Some(number.parse::<f64>().ok()? * *size as f64).filter(|n| *n < 1e19).map(|n| n.round() as u64),
    }
}

fn write_amount(f: &mut fmt::Formatter<'_>, amount: u64, units: &Units) -> fmt::Result {
    let (name, size) = units.iter().find(|(_, size)| amount.is_multiple_of(*size)).ok_or(fmt::Error)?;
    write!(f, "{}{name}", amount / size)
}

/// A number of bytes, such as `512MiB` or `2GB`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A small number with no unit was not meant as bytes.
        let bare = text.parse().ok().filter(|bytes| *bytes >= 1 << 20);
        let bytes = bare.or_else(|| amount(text, BYTES)).or_else(|| amount(text, SHORT_BYTES));
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok()).filter(|bytes| *bytes > 0);
        bytes.map(Self).ok_or("not a size; write a number and a unit, such as 512MiB or 2GB")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_amount(f, self.0 as u64, BYTES)
    }
}

/// A length of time, such as `200ms` or `5min`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Interval(pub Duration);

impl FromStr for Interval {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let nanoseconds = if text == "0" { Some(0) } else { amount(text, NANOSECONDS) };
        let invalid = "not a duration; write a number and a unit, such as 200ms, 30s, 5min or 1h";
        nanoseconds.map(Duration::from_nanos).map(Self).ok_or(invalid)
    }
}

impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_amount(f, u64::try_from(self.0.as_nanos()).unwrap_or(u64::MAX), NANOSECONDS)
    }
}

impl FromStr for Rate {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.strip_suffix("/s").unwrap_or(text);
        let rate = text.parse().ok().map(Self::Rows).or_else(|| amount(text, BYTES).map(Self::Bytes));
        rate.filter(|rate| !matches!(rate, Self::Rows(0) | Self::Bytes(0)))
            .ok_or("not a rate; write rows a second, such as 5000, or bytes a second, such as 10MB")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => write!(f, "{rows}"),
            Self::Bytes(bytes) => write_amount(f, *bytes, BYTES),
        }
    }
}

impl FromStr for RejectBudget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let budget = match text.strip_suffix('%') {
            Some(share) => share.trim().parse().ok().filter(|share| (0.0..=100.0).contains(share)).map(Self::Percent),
            None => text.parse().ok().map(Self::Rows),
        };
        budget.ok_or("not a number of rejects; write a count, such as 100, or a share up to 100%, such as 0.5%")
    }
}

impl fmt::Display for RejectBudget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rows(rows) => write!(f, "{rows}"),
            Self::Percent(share) => write!(f, "{share}%"),
        }
    }
}

/// Stores a type as its text, which is a JSON number where it has no unit.
macro_rules! as_text {
    ($($ty:ident: $examples:tt),*) => {$(
        impl Serialize for $ty {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let text = self.to_string();
                match text.parse() {
                    Ok(number) => serializer.serialize_u64(number),
                    Err(_) => serializer.serialize_str(&text),
                }
            }
        }

        impl<'de> Deserialize<'de> for $ty {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Scalar::deserialize(deserializer)?.0.parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $ty {
            fn schema_name() -> Cow<'static, str> {
                stringify!($ty).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": ["string", "integer"], "examples": $examples })
            }
        }
    )*};
}

as_text!(Size: ["512MiB", "2GB"], Interval: ["200ms", "5min"], Rate: [5000, "10MB"], RejectBudget: [100, "1%"]);
as_text!(Hours: ["mon-fri 08:00-20:00"]);

/// A `serde(with)` module that stores an optional plain value with its unit.
macro_rules! with_unit {
    ($module:ident, $unit:ident, $plain:ty) => {
        pub(crate) mod $module {
            use super::*;

            pub fn serialize<S: Serializer>(value: &Option<$plain>, serializer: S) -> Result<S::Ok, S::Error> {
                value.map($unit).serialize(serializer)
            }

            pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<$plain>, D::Error> {
                Ok(Option::<$unit>::deserialize(deserializer)?.map(|value| value.0))
            }
        }
    };
}

with_unit!(size, Size, usize);
with_unit!(interval, Interval, Duration);
