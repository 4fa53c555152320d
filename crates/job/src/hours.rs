//! Times of the week, such as business hours.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Datelike, Local, NaiveTime, Timelike, Utc, Weekday, WeekdaySet};
use chrono_tz::Tz;

const INVALID: &str = "not a time of day; write it as in `08:00-20:00` or `mon-fri 08:00-20:00 Europe/Paris`";
const DAY: u32 = 24 * 60;

/// `[DAYS] FROM-UNTIL [ZONE]`. Hours that pass midnight belong to the day on which they start.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Hours {
    text: String,
    days: WeekdaySet,
    /// In minutes after midnight.
    from: u32,
    until: u32,
    /// `None` is the machine's, as for cron.
    zone: Option<Tz>,
}

impl Hours {
    /// Whether a moment is inside them.
    pub fn contain(&self, moment: DateTime<Utc>) -> bool {
        let time = match self.zone {
            Some(zone) => moment.with_timezone(&zone).naive_local(),
            None => moment.with_timezone(&Local).naive_local(),
        };
        let minute = time.hour() * 60 + time.minute();
        let until = if self.until > self.from { self.until } else { self.until + DAY };
        let holds = |day, minute| self.days.contains(day) && (self.from..until).contains(&minute);
        holds(time.weekday(), minute) || holds(time.weekday().pred(), minute + DAY)
    }
}

impl FromStr for Hours {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let tight = text.replace('–', "-").replace(" - ", "-").replace(", ", ",");
        let words: Vec<_> = tight.split_whitespace().collect();
        let (days, times, zone) = match words[..] {
            [times] => (None, times, None),
            [times, zone] if times.contains(':') => (None, times, Some(zone)),
            [days, times] => (Some(days), times, None),
            [days, times, zone] => (Some(days), times, Some(zone)),
            _ => return Err(INVALID),
        };
        let (from, until) =
            times.split_once('-').and_then(|(from, until)| minute(from).zip(minute(until))).ok_or(INVALID)?;
        Ok(Self {
            text: text.to_owned(),
            days: days
                .map_or(Some(WeekdaySet::ALL), weekdays)
                .ok_or("unknown day; write days as in `mon-fri` or `sat,sun`")?,
            from: from % DAY,
            until,
            zone: zone
                .map(str::parse)
                .transpose()
                .map_err(|_| "unknown time zone; write `UTC`, or a name such as `Asia/Shanghai`")?,
        })
    }
}

fn minute(text: &str) -> Option<u32> {
    let time = NaiveTime::parse_from_str(text, "%H:%M").map(|time| time.num_seconds_from_midnight() / 60);
    time.ok().or((text == "24:00").then_some(DAY))
}

fn weekdays(text: &str) -> Option<WeekdaySet> {
    text.split(',').try_fold(WeekdaySet::EMPTY, |days, range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last): (Weekday, Weekday) = (first.parse().ok()?, last.parse().ok()?);
        Some(days.union(std::iter::successors(Some(first), |day| (*day != last).then(|| day.succ())).collect()))
    })
}

impl fmt::Display for Hours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_follow_their_days_and_zone() {
        // 2024-03-01 was a Friday, and Paris changed to summer time on the 31st.
        for (hours, moment, is_inside) in [
            ("mon-fri 08:00-20:00 UTC", "2024-03-01T08:00:00Z", true),
            ("mon-fri 08:00-20:00 UTC", "2024-03-01T20:00:00Z", false),
            ("Mon - Fri 8:00 - 20:00 UTC", "2024-03-02T12:00:00Z", false),
            ("fri 22:00-02:00 UTC", "2024-03-02T01:59:00Z", true),
            ("fri 22:00-02:00 UTC", "2024-03-01T01:00:00Z", false),
            ("sat-mon, wed 00:00-24:00 UTC", "2024-03-03T23:59:59Z", true),
            ("sat-mon, wed 00:00-24:00 UTC", "2024-03-05T00:00:00Z", false),
            ("09:00-17:00 Europe/Paris", "2024-03-30T07:30:00Z", false),
            ("09:00-17:00 Europe/Paris", "2024-03-31T07:30:00Z", true),
        ] {
            assert_eq!(
                hours.parse::<Hours>().unwrap().contain(moment.parse().unwrap()),
                is_inside,
                "{hours} at {moment}"
            );
        }
    }

    #[test]
    fn a_mistake_names_its_part() {
        for (text, part) in [("9-17", "time of day"), ("weekdays 09:00-17:00", "day;"), ("09:00-17:00 Paris", "zone")] {
            assert!(text.parse::<Hours>().unwrap_err().contains(part), "{text}");
        }
    }
}
