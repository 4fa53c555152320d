//! Java's patterns of dates and times, such as `yyyy-MM-dd HH:mm:ss`, and time zones.
//!
//! A [`Pattern`] reads and writes a [`Moment`]. It has the letters of both `DateTimeFormatter` and
//! `SimpleDateFormat`, and English names.

mod layout;
mod pattern;
mod read;
mod write;
mod zone;

use chrono::{NaiveDate, NaiveDateTime, NaiveTime};

pub use pattern::Pattern;
pub use zone::Zone;

/// As much of a date, a time and a zone as is known.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Moment {
    /// The date.
    pub date: Option<NaiveDate>,
    /// The time of day.
    pub time: Option<NaiveTime>,
    /// The zone whose clocks show them.
    pub zone: Option<Zone>,
    /// Seconds east of UTC, which tell apart the two passes of an hour that the zone repeats.
    pub offset: Option<i32>,
}

impl Moment {
    /// An instant, given in UTC, on the clocks of `zone`.
    pub fn at(utc: NaiveDateTime, zone: Zone) -> Option<Self> {
        let offset = zone.offset_at(utc);
        let local = utc.checked_add_offset(offset)?;
        Some(Self { zone: Some(zone), offset: Some(offset.local_minus_utc()), ..local.into() })
    }

    /// The wall clock. A missing date is 1970-01-01, and a missing time is midnight.
    pub fn local(&self) -> NaiveDateTime {
        self.date.unwrap_or_default().and_time(self.time.unwrap_or_default())
    }

    /// The instant, in UTC. `zone` is for a moment that has none.
    pub fn utc(&self, zone: Zone) -> Option<NaiveDateTime> {
        self.offset.and_then(Zone::fixed).or(self.zone).unwrap_or(zone).to_utc(self.local())
    }
}

impl From<NaiveDateTime> for Moment {
    fn from(local: NaiveDateTime) -> Self {
        Self { date: Some(local.date()), time: Some(local.time()), ..Self::default() }
    }
}
