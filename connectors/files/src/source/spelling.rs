//! Numbers and dates as other countries and spreadsheets write them, and their plain forms.

use std::fmt::Write;
use std::str::FromStr;

use chrono::format::{Item, Parsed, StrftimeItems};
use chrono::{Month, NaiveTime};
use graphferry_dates::{Pattern, Zone};
use graphferry_model::Error;

/// The option `date_format`.
#[derive(Debug, Clone)]
pub enum DateFormat {
    DayFirst,
    MonthFirst,
    Pattern(Vec<Item<'static>>),
    /// With the zone that settles abbreviations such as `CST`.
    Java(Pattern, Zone),
}

impl FromStr for DateFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "dmy" => Ok(Self::DayFirst),
            "mdy" => Ok(Self::MonthFirst),
            _ if text.contains('%') => (StrftimeItems::new(text).parse_to_owned().map(Self::Pattern))
                .map_err(|_| Error::usage("give a strftime pattern such as %d/%m/%y")),
            "ymd" => Err(Error::usage("choose dmy or mdy, or give a pattern such as yyyyMMdd")),
            _ => Ok(Self::Java(text.parse()?, Zone::default())),
        }
    }
}

/// How the values of a column are written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Spelling {
    /// As `graphferry_model::parse` reads them.
    #[default]
    Plain,
    /// `1,234.5`
    Point,
    /// `1.234,5`
    Comma,
    /// `31 Jan 2024`, `January 31, 2024` or `2024.01.31`
    Named,
    /// `31/01/2024`
    DayFirst,
    /// `1/31/2024`
    MonthFirst,
    /// As the option `date_format` says.
    Pattern,
    /// Declared numbers, of which only those without a point or comma can be trusted.
    Unclear,
}

/// What is wrong with a number such as `1,234`.
pub const UNCLEAR_MARK: &str = "could have a decimal mark or a thousands mark; set the option `decimal` to `.` or `,`";

impl Spelling {
    /// Puts the plain form of `text` in `plain`, if it is spelled this way. A date may still not exist.
    pub fn respell(self, text: &[u8], format: Option<&DateFormat>, plain: &mut String) -> Option<()> {
        let text = std::str::from_utf8(text).ok()?;
        plain.clear();
        match (self, format) {
            (Self::Point, _) => number(text, '.', ',', plain),
            (Self::Comma, _) => number(text, ',', '.', plain),
            (Self::Named | Self::DayFirst | Self::MonthFirst, _) => date(text, self, plain),
            (Self::Pattern, Some(DateFormat::Pattern(items))) => pattern(text, items, plain),
            (Self::Pattern, Some(DateFormat::Java(pattern, home))) => java(text, pattern, *home, plain),
            _ => None,
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn number(text: &str, decimal: char, thousands: char, plain: &mut String) -> Option<()> {
    let unsigned = text.strip_prefix(['-', '−']);
    plain.extend(unsigned.map(|_| '-'));
    let text = unsigned.unwrap_or(text);
    let (whole, fraction) = text.split_once(decimal).map_or((text, None), |(whole, rest)| (whole, Some(rest)));
    // Digits in groups with ordinary spaces, and nothing else, are more often a phone number.
    let is_mark =
        |mark| [thousands, '\u{a0}', '\u{202f}', '\'', '’'].contains(&mark) || (mark == ' ' && fraction.is_some());
    let mut groups = whole.split(is_mark);
    let first = groups.next().filter(|first| is_digits(first))?;
    plain.push_str(first);
    for group in groups {
        (first.len() <= 3 && group.len() == 3 && is_digits(group)).then(|| plain.push_str(group))?;
    }
    plain.extend(fraction.into_iter().flat_map(|fraction| [".", fraction]));
    Some(())
}

fn date(text: &str, order: Spelling, plain: &mut String) -> Option<()> {
    const MARKS: [char; 5] = ['/', '.', '-', ' ', ','];
    let (first, rest) = text.split_once(MARKS)?;
    let (second, rest) = rest.trim_start_matches(MARKS).split_once(MARKS)?;
    let rest = rest.trim_start_matches(MARKS);
    let (third, time) = rest.split_at(rest.find([' ', 'T', ',']).unwrap_or(rest.len()));
    let small = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() <= 2 && is_digits(text));
    let named = |text: &str| text.parse::<Month>().ok().map(|month| month.number_from_month());
    let mark = text[first.len()..].chars().next()?;
    let numeric = matches!(mark, '/' | '.' | '-') && text[first.len() + 1 + second.len()..].starts_with(mark);
    let (year, month, day) = match (named(first), named(second), order) {
        (Some(month), ..) => (third, month, small(second)?),
        (_, Some(month), _) => (third, month, small(first)?),
        _ if !numeric => return None,
        // With fewer digits it could be a version.
        _ if first.len() == 4 && second.len() == 2 && third.len() == 2 => (first, small(second)?, small(third)?),
        (.., Spelling::DayFirst) => (third, small(second)?, small(first)?),
        (.., Spelling::MonthFirst) => (third, small(first)?, small(second)?),
        _ => return None,
    };
    write!(plain, "{year}-{month:02}-{day:02}").ok().filter(|()| year.len() == 4 && is_digits(year))?;
    match time.trim_start_matches([' ', 'T', ',']) {
        "" => Some(()),
        time if time.ends_with(['M', 'm']) => {
            let formats = ["%I:%M:%S%.f %p", "%I:%M %p"];
            let time = formats.iter().find_map(|format| NaiveTime::parse_from_str(time, format).ok())?;
            write!(plain, "T{time}").ok()
        }
        time => write!(plain, "T{time}").ok(),
    }
}

fn pattern(text: &str, items: &[Item], plain: &mut String) -> Option<()> {
    let mut parsed = Parsed::new();
    chrono::format::parse(&mut parsed, text, items.iter()).ok()?;
    match (parsed.to_datetime(), parsed.to_naive_datetime_with_offset(0)) {
        (Ok(zoned), _) => write!(plain, "{}", zoned.to_rfc3339()).ok(),
        (_, Ok(local)) => write!(plain, "{local}").ok(),
        _ if parsed.hour_mod_12().is_some() => None,
        _ => write!(plain, "{}", parsed.to_naive_date().ok()?).ok(),
    }
}

fn java(text: &str, pattern: &Pattern, home: Zone, plain: &mut String) -> Option<()> {
    let moment = pattern.read(text.as_bytes(), home)?;
    let written = match (moment.date, moment.time, moment.zone) {
        (Some(_), _, Some(zone)) => write!(plain, "{}Z", moment.utc(zone)?),
        (Some(date), None, _) => write!(plain, "{date}"),
        (Some(_), ..) => write!(plain, "{}", moment.local()),
        (None, time, _) => write!(plain, "{}", time?),
    };
    written.ok()
}
