//! DataX's conversions, which cut fractions, count times in milliseconds, and take bytes for UTF-8.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Float32Array, Float64Array, Int64Array, StringArray,
    new_null_array,
};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type, TimeUnit};
use chrono::{DateTime, Offset, TimeZone};

use super::{Converted, convert as exactly, lost_rows, unpack};
use crate::text::to_text;
use crate::{Error, Result, RowError, Type, parse};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// The conversions in one time zone, whose wall clock the times without a zone show.
#[derive(Debug, Clone, Copy)]
pub struct DataX(Tz);

impl DataX {
    /// The zone is a name such as `Asia/Shanghai`, or an offset such as `+08:00`.
    pub fn in_zone(zone: &str) -> Result<Self> {
        let unknown = |_| Error::usage(format!("unknown time zone `{zone}`")).help("write Asia/Shanghai or +08:00");
        zone.parse().map(Self).map_err(unknown)
    }

    /// Converts values of type `from` to `to`.
    pub fn convert(self, array: &ArrayRef, from: &Type, to: &Type) -> Converted {
        let given = unpack(array);
        let array = self.values(&given, from, to);
        let errors = lost_rows(&given, &array).into_iter().map(|row| {
            let shown: String = to_text(&given.slice(row, 1), from).value(0).chars().take(80).collect();
            RowError::new(row, format!("cannot convert the {from} `{shown}` to {to}"))
        });
        Converted { errors: errors.collect(), array }
    }

    fn values(self, array: &ArrayRef, from: &Type, to: &Type) -> ArrayRef {
        let texts = || self.texts(array, from);
        let is_fraction = from.arrow().is_numeric() && !from.arrow().is_integer();
        match to {
            _ if from == to => exactly(array, from, to),
            Type::Text => Arc::new(texts()),
            Type::Bytes if *from == Type::Text => Arc::new(BinaryArray::from(texts())),
            Type::Bytes => new_null_array(&to.arrow(), array.len()),
            _ if *from == Type::Bytes => new_null_array(&to.arrow(), array.len()),
            Type::Bool if from.is_integer() => cast(array, &DataType::Boolean).expect("numbers can be zero or not"),
            Type::Bool => Arc::new(texts().iter().map(|text| boolean(text?)).collect::<BooleanArray>()),
            Type::Date | Type::Time | Type::DateTime | Type::Timestamp if !is_fraction => self.moments(array, from, to),
            _ if to.arrow().is_numeric() && is_moment(from) => {
                let millis = self.walls(array, from).unary_opt::<_, Int64Type>(|wall| self.utc(wall));
                let millis: Int64Array = millis.unary(|micros| micros.div_euclid(1000));
                self.values(&(Arc::new(millis) as ArrayRef), &Type::Int64, to)
            }
            _ if to.is_integer() && (*from == Type::Text || is_fraction) => {
                let whole: Int64Array = texts().iter().map(|text| truncated(text?)).collect();
                exactly(&(Arc::new(whole) as ArrayRef), &Type::Int64, to)
            }
            Type::Float64 if *from != Type::Bool => {
                Arc::new(texts().iter().map(|text| parse::double(text?.as_bytes())).collect::<Float64Array>())
            }
            Type::Float32 => {
                let narrow = |wide: f64| Some(wide as f32).filter(|narrow| narrow.is_finite() == wide.is_finite());
                let wide = self.values(array, from, &Type::Float64);
                Arc::new(wide.as_primitive::<Float64Type>().unary_opt(narrow) as Float32Array)
            }
            _ => exactly(array, from, to),
        }
    }

    fn texts(self, array: &ArrayRef, from: &Type) -> StringArray {
        match from {
            Type::Bytes => array.as_binary::<i32>().iter().map(|bytes| str::from_utf8(bytes?).ok()).collect(),
            Type::Float32 | Type::Float64 => {
                let texts = to_text(array, from);
                let has_exponent = texts.value_data().contains(&b'e');
                if has_exponent { texts.iter().map(|text| text.map(plain)).collect() } else { texts }
            }
            _ if is_moment(from) => {
                let seconds: Int64Array = self.walls(array, from).unary(|wall| wall - wall.rem_euclid(SECOND));
                let ty = if matches!(from, Type::Date | Type::Time) { from } else { &Type::DateTime };
                let texts = to_text(&of_micros(seconds, ty), ty);
                texts.iter().map(|text| Some(text?.replace('T', " "))).collect()
            }
            _ => to_text(array, from),
        }
    }

    fn moments(self, array: &ArrayRef, from: &Type, to: &Type) -> ArrayRef {
        let walls = self.walls(array, from);
        of_micros(if *to == Type::Timestamp { walls.unary_opt(|wall| self.utc(wall)) } else { walls }, to)
    }

    /// Microseconds since 1970 on the wall clock.
    fn walls(self, array: &ArrayRef, from: &Type) -> Int64Array {
        let ticks = |array: ArrayRef| {
            let ticks = cast(&array, &DataType::Int64).expect("times are stored as numbers");
            ticks.as_primitive::<Int64Type>().clone()
        };
        let as_type = |ty: &Type| ticks(exactly(array, from, ty));
        let in_micros = |zone| cast(array, &DataType::Timestamp(TimeUnit::Microsecond, zone)).map(ticks);
        let nothing = || Int64Array::new_null(array.len());
        match (from, array.data_type()) {
            (Type::Text, _) => array.as_string::<i32>().iter().map(|text| self.read(text?)).collect(),
            (Type::Time, _) => as_type(&Type::Time),
            (Type::Date, _) => as_type(&Type::DateTime),
            (_, DataType::Timestamp(_, None)) => in_micros(None).unwrap_or_else(|_| nothing()),
            (_, DataType::Timestamp(_, zone)) => {
                in_micros(zone.clone()).unwrap_or_else(|_| nothing()).unary_opt(|utc| self.wall(utc))
            }
            _ if from.is_integer() => as_type(&Type::Int64).unary_opt(|millis| self.wall(millis.checked_mul(1000)?)),
            _ => nothing(),
        }
    }

    fn read(self, text: &str) -> Option<i64> {
        if text.len() == 8 && text.bytes().all(|byte| byte.is_ascii_digit()) {
            return self.read(&[&text[..4], &text[4..6], &text[6..]].join("-"));
        }
        match parse::moment(text.as_bytes()) {
            Some(moment) if moment.zoned => self.wall(moment.micros),
            Some(moment) => Some(moment.micros),
            None => parse::time(text.as_bytes()),
        }
    }

    fn wall(self, utc: i64) -> Option<i64> {
        let offset = self.0.offset_from_utc_datetime(&DateTime::from_timestamp_micros(utc)?.naive_utc());
        Some(utc + i64::from(offset.fix().local_minus_utc()) * SECOND)
    }

    /// Of a time that comes twice, the later, as in Java.
    fn utc(self, wall: i64) -> Option<i64> {
        let wall = DateTime::from_timestamp_micros(wall)?.naive_utc();
        Some(self.0.from_local_datetime(&wall).latest()?.timestamp_micros())
    }
}

fn is_moment(ty: &Type) -> bool {
    matches!(ty, Type::Date | Type::Time) || matches!(ty.arrow(), DataType::Timestamp(..))
}

/// A date keeps only the day, and a time only the rest.
fn of_micros(micros: Int64Array, ty: &Type) -> ArrayRef {
    let ticks: Int64Array = match ty {
        Type::Date => micros.unary(|micros| micros.div_euclid(DAY)),
        Type::Time => micros.unary(|micros| micros.rem_euclid(DAY)),
        _ => micros,
    };
    cast(&ticks, &ty.arrow()).expect("times are stored as numbers")
}

fn boolean(text: &str) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case("true");
    (is_true || text.eq_ignore_ascii_case("false")).then_some(is_true)
}

/// A number without an exponent.
fn plain(text: &str) -> String {
    text.parse::<f64>().ok().filter(|_| text.contains('e')).map_or_else(|| text.to_owned(), |number| number.to_string())
}

/// The whole part of a decimal number, with every digit.
fn truncated(text: &str) -> Option<i64> {
    parse::integer(text.as_bytes()).or_else(|| {
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let count = whole.len().saturating_add_signed(exponent.parse::<i16>().ok()?.into());
        let mut kept = digits.bytes().chain(std::iter::repeat(b'0')).take(count);
        let size = kept.try_fold(0_i128, |size, digit| size.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        (if number.starts_with('-') { -size } else { size }).try_into().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cast::exact;

    #[test]
    fn converts_as_datax_does() {
        let cases = [
            ("string", "1.9", "long", Some("1")),
            ("string", "-1e3", "long", Some("-1000")),
            ("string", "9223372036854775807.5", "long", Some("9223372036854775807")),
            ("string", "1e19", "long", None),
            ("string", "", "long", None),
            ("string", " 1", "long", None),
            ("string", "3000000000", "int", None),
            ("string", "-Infinity", "double", Some("-Infinity")),
            ("string", "0.123456789", "float", Some("0.12345679")),
            ("string", "1e300", "float", None),
            ("string", "TRUE", "boolean", Some("true")),
            ("string", "1", "boolean", None),
            ("string", "20240301", "datetime", Some("2024-03-01T00:00:00")),
            ("string", "10:00:01", "datetime", Some("1970-01-01T10:00:01")),
            ("string", "2024-03-01 08:00:00", "timestamp", Some("2024-03-01T00:00:00Z")),
            ("string", "hi", "binary", Some("aGk=")),
            ("binary", "aGk=", "string", Some("hi")),
            ("binary", "/w==", "string", None),
            ("binary", "MQ==", "long", None),
            ("long", "7", "boolean", Some("true")),
            ("long", "0", "datetime", Some("1970-01-01T08:00:00")),
            ("double", "-2.7", "long", Some("-2")),
            ("double", "1e21", "string", Some("1000000000000000000000")),
            ("double", "1", "boolean", None),
            ("double", "1", "date", None),
            ("decimal(5,2)", "1.50", "string", Some("1.50")),
            ("boolean", "true", "double", Some("1.0")),
            ("date", "1970-01-02", "long", Some("57600000")),
            ("date", "1970-01-02", "string", Some("1970-01-02")),
            ("datetime", "2024-03-01T10:00:00", "date", Some("2024-03-01")),
            ("timestamp", "2024-03-01T20:00:00.5Z", "string", Some("2024-03-02 04:00:00")),
        ];
        for (from, value, to, wanted) in cases {
            let (from, to): (Type, Type) = (from.parse().unwrap(), to.parse().unwrap());
            let texts: ArrayRef = Arc::new(StringArray::from(vec![Some(value), None]));
            let given = exact(&texts, &Type::Text, &from).array;
            let converted = DataX::in_zone("+08:00").unwrap().convert(&given, &from, &to);
            assert_eq!(Vec::from_iter(&to_text(&converted.array, &to)), [wanted, None], "{from} {value} to {to}");
            assert_eq!(converted.errors.len(), usize::from(wanted.is_none()));
        }
    }
}
