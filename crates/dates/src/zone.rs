//! Time zones, by the names that Java gives them.

use std::str::FromStr;

use chrono::{FixedOffset, Local, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use graphferry_model::Error;

/// A time zone. The default is UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Zone {
    /// Always this far from UTC.
    Fixed(FixedOffset),
    /// A region, such as `Asia/Shanghai`.
    Region(Tz),
    /// This machine's.
    Local,
}

/// Abbreviations and their minutes east of UTC. Of several meanings, Java's comes first.
#[rustfmt::skip]
const ABBREVIATIONS: &[(&str, i32)] = &[
    ("EST", -300), ("EDT", -240), ("CST", -360), ("CST", 480), ("CDT", -300), ("MST", -420), ("MDT", -360),
    ("PST", -480), ("PDT", -420), ("BST", 60), ("CET", 60), ("CEST", 120), ("EET", 120), ("EEST", 180), ("MSK", 180),
    ("IST", 330), ("CTT", 480), ("HKT", 480), ("SGT", 480), ("JST", 540), ("KST", 540), ("AEST", 600), ("AEDT", 660),
];

impl Zone {
    pub(crate) fn fixed(seconds: i32) -> Option<Self> {
        FixedOffset::east_opt(seconds).map(Self::Fixed)
    }

    /// How far it is from UTC at an instant.
    pub fn offset_at(self, utc: NaiveDateTime) -> FixedOffset {
        match self {
            Self::Fixed(offset) => offset,
            Self::Region(region) => region.offset_from_utc_datetime(&utc).fix(),
            Self::Local => Local.offset_from_utc_datetime(&utc),
        }
    }

    /// The instant at which its clocks show `local`. As in Java, an hour that is repeated means its first pass,
    /// and one that is skipped counts on from before the gap.
    pub fn to_utc(self, local: NaiveDateTime) -> Option<NaiveDateTime> {
        if let Self::Fixed(offset) = self {
            return local.checked_sub_offset(offset);
        }
        let offset_near = |days| Some(self.offset_at(local.checked_add_signed(TimeDelta::days(days))?));
        let (before, after) = (offset_near(-1)?, offset_near(1)?);
        let fitting = |offset| local.checked_sub_offset(offset).filter(|utc| self.offset_at(*utc) == offset);
        fitting(before).or_else(|| fitting(after)).or_else(|| local.checked_sub_offset(before))
    }

    /// What an abbreviation in a text means to someone in this zone.
    pub(crate) fn abbreviated(self, name: &str) -> Option<Self> {
        let mut meanings = ABBREVIATIONS.iter().filter(|(known, _)| *known == name).map(|(_, minutes)| minutes * 60);
        let own = self.offset_at(NaiveDateTime::default()).local_minus_utc();
        Self::fixed(meanings.clone().find(|seconds| *seconds == own).or_else(|| meanings.next())?)
    }

    /// `UTC`, `GMT+8`, `+08:00` or a region.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let offset = ["GMT", "UTC", "UT", "Z"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        match read_offset(offset.as_bytes()) {
            _ if offset.is_empty() && !name.is_empty() => Some(Self::default()),
            Some((seconds, [])) => Self::fixed(seconds),
            _ => name.parse().ok().map(Self::Region),
        }
    }
}

/// The seconds of `+8`, `+08`, `+0800` or `+08:00`, and the text after them.
pub(crate) fn read_offset(text: &[u8]) -> Option<(i32, &[u8])> {
    let (sign, text) = text.split_first().filter(|(sign, _)| matches!(sign, b'+' | b'-'))?;
    let number = |digits: &[u8]| digits.iter().fold(0, |value, digit| value * 10 + i32::from(digit - b'0'));
    let (digits, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (hours, minutes, rest) = match (digits.len(), rest) {
        (1 | 2, [b':', b'0'..=b'9', b'0'..=b'9', ..]) => (number(digits), number(&rest[1..3]), &rest[3..]),
        (1 | 2, _) => (number(digits), 0, rest),
        (4, _) => (number(&digits[..2]), number(&digits[2..]), rest),
        _ => return None,
    };
    (hours <= 18 && minutes < 60).then_some(((hours * 60 + minutes) * if *sign == b'-' { -60 } else { 60 }, rest))
}

impl Default for Zone {
    fn default() -> Self {
        Self::Fixed(Utc.fix())
    }
}

impl FromStr for Zone {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name.trim() {
            "local" => Ok(Self::Local),
            name => Self::named(name).or_else(|| Self::named(&name.to_uppercase())).ok_or_else(|| {
                Error::usage(format!("unknown time zone `{name}`; write one like UTC, GMT+8, Asia/Shanghai or local"))
            }),
        }
    }
}
