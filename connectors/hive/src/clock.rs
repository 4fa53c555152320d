//! The dates and times of ORC and Parquet files, as Hive shows them.

use std::str::FromStr;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, Int64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Int32Type, Int64Type};
use chrono::{DateTime, Offset, TimeZone};
use graphferry_files::columnar::ColumnarFile;
use graphferry_model::cast::Converted;
use graphferry_model::{Result, RowError, calendar};

/// 1582-10-15, from when the two calendars agree, in days since 1970.
pub const REFORM: i64 = -141_427;
const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// How a writer counted the days before the reform.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Calendar {
    Gregorian,
    Julian,
}

impl FromStr for Calendar {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "gregorian" => Ok(Self::Gregorian),
            "julian" => Ok(Self::Julian),
            _ => Err("choose gregorian or julian"),
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Clock {
    /// Where the wall clock is that shows an instant.
    pub zone: Option<Tz>,
    pub calendar: Option<Calendar>,
}

impl Clock {
    /// What a file says of itself comes before these settings.
    pub fn of(self, file: &ColumnarFile, is_parquet: bool) -> Self {
        let spark = file.property("org.apache.spark.version").map(|version| !version.starts_with("2."));
        let is_legacy = |kind| file.property(&format!("org.apache.spark.legacy{kind}")).is_some();
        let calendar = match (file.property("writer.date.proleptic"), spark) {
            (Some("true"), _) => Some(Calendar::Gregorian),
            (Some(_), _) | (_, Some(false)) => Some(Calendar::Julian),
            (_, Some(true)) if !is_parquet => Some(Calendar::Julian),
            (_, Some(true)) if file.has_int96() && is_legacy("INT96") != is_legacy("DateTime") => None,
            (_, Some(true)) => Some(if is_legacy("DateTime") { Calendar::Julian } else { Calendar::Gregorian }),
            (None, None) => None,
        };
        let zone = file.property("writer.time.zone").and_then(|zone| zone.parse().ok());
        Self { zone: zone.or(self.zone), calendar: calendar.or(self.calendar) }
    }

    /// Puts dates or times in our calendar, and instants on the wall clock if `to_wall`.
    pub fn adjust(self, array: &ArrayRef, to_wall: bool) -> Result<Converted> {
        let Some((calendar::Clock::Epoch, tick)) = calendar::ticks(array.data_type()) else {
            return Ok(Converted { array: array.clone(), errors: Vec::new() });
        };
        let (per_second, per_day) = (NANOS_PER_SECOND / tick, 86_400 * NANOS_PER_SECOND / tick);
        let zone = self.zone.filter(|_| to_wall && per_second > 0);
        let ticks = cast(array, &DataType::Int64)?;
        let ticks = ticks.as_primitive::<Int64Type>();
        let is_old = |ticks: i64| ticks.div_euclid(per_day) < REFORM;
        if zone.is_none() && !arrow::compute::min(ticks).is_some_and(is_old) {
            return Ok(Converted { array: array.clone(), errors: Vec::new() });
        }
        let adjust = |mut ticks: i64| {
            const NO_SUCH_TIME: &str = "the date or time does not exist in the Gregorian calendar";
            if let Some(zone) = zone {
                let moment = DateTime::from_timestamp(ticks.div_euclid(per_second), 0).ok_or(NO_SUCH_TIME)?;
                let offset = zone.offset_from_utc_datetime(&moment.naive_utc()).fix().local_minus_utc();
                ticks = ticks.checked_add(i64::from(offset) * per_second).ok_or(NO_SUCH_TIME)?;
            }
            match self.calendar {
                _ if !is_old(ticks) => Ok(ticks),
                Some(Calendar::Gregorian) => Ok(ticks),
                Some(Calendar::Julian) => from_julian(ticks.div_euclid(per_day))
                    .and_then(|days| days.checked_mul(per_day)?.checked_add(ticks.rem_euclid(per_day)))
                    .ok_or(NO_SUCH_TIME),
                None => Err("the date is before 1582-10-15 and the file does not name its calendar: set the option \
                             `calendar` to `julian`, as Hive writes, or `gregorian`"),
            }
        };
        let mut errors = Vec::new();
        let adjusted = ticks
            .iter()
            .enumerate()
            .map(|(row, ticks)| adjust(ticks?).map_err(|reason| errors.push(RowError::new(row, reason))).ok());
        let adjusted: Int64Array = adjusted.collect();
        let adjusted: ArrayRef = match array.data_type() {
            DataType::Date32 => Arc::new(adjusted.unary::<_, Int32Type>(|days| days as i32)),
            _ => Arc::new(adjusted),
        };
        Ok(Converted { array: cast(&adjusted, array.data_type())?, errors })
    }
}

/// The day that has the year, month and day which this one has in the Julian calendar.
fn from_julian(days: i64) -> Option<i64> {
    // Years start in March here, so that leap days come last.
    const MARCH_OF_YEAR_0: i64 = -719_470;
    let quarters = 4 * (days - MARCH_OF_YEAR_0) + 3;
    let (year, day_of_year) = (quarters.div_euclid(1461), quarters.rem_euclid(1461) / 4);
    let is_leap_day = day_of_year == 365;
    if is_leap_day { calendar::days(year + 1, 2, 29) } else { Some(calendar::days(year, 3, 1)? + day_of_year) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_date_keeps_its_name() {
        assert_eq!(from_julian(REFORM - 1), calendar::days(1582, 10, 4));
        assert_eq!(from_julian(-719_164), calendar::days(1, 1, 1));
        // The Julian 1500-02-29 is the Gregorian 1500-03-10, and has no namesake.
        assert_eq!(from_julian(calendar::days(1500, 3, 10).unwrap()), None);
        assert_eq!(from_julian(calendar::days(1500, 3, 11).unwrap()), calendar::days(1500, 3, 1));
    }
}
