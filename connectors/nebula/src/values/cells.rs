//! One Arrow column as the values of a property.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use graphferry_model::calendar::{self, Clock};
use graphferry_model::text::to_text;
use graphferry_model::{RowError, Type, cast, parse};

use super::{MICROS_PER_DAY, MICROS_PER_SECOND, duration, geography, literal, shown};
use crate::schema::{Kind, Property};
use crate::wire::{Date, Duration, Geography, Time, Value};

/// The seconds that a `timestamp` holds.
const TIMESTAMPS: RangeInclusive<i64> = 0..=9_223_372_036;
/// The days since 1970 whose year fits 16 bits.
const DAYS: RangeInclusive<i64> = -12_687_794..=11_248_737;
const YEARS: &str = "NebulaGraph has the years from -32768 to 32767";

/// Whether a column of this type can be written to a property of this kind at all.
pub fn fits(ty: &Type, kind: Kind) -> bool {
    let becomes = |wanted| cast::is_possible(ty, &wanted);
    match kind {
        Kind::String | Kind::FixedString(_) => true,
        Kind::Bool | Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 => becomes(Type::Int64),
        Kind::Float | Kind::Double => becomes(Type::Float64),
        Kind::Timestamp => becomes(Type::Timestamp) || ty.arrow().is_numeric(),
        Kind::Date | Kind::DateTime => becomes(Type::Timestamp),
        Kind::Time => becomes(Type::Time),
        Kind::Duration => matches!(ty, Type::Text | Type::Arrow(DataType::Duration(_) | DataType::Interval(_))),
        Kind::Geography(_) => *ty == Type::Text,
    }
}

/// The values of one property. Those of rejected rows are arbitrary.
pub struct Cells {
    pub data: Data,
    nulls: Option<NullBuffer>,
}

pub enum Data {
    Bool(BooleanBuffer),
    Int(ScalarBuffer<i64>),
    Float(ScalarBuffer<f64>),
    Bytes(BinaryArray),
    /// Days since 1970.
    Date(ScalarBuffer<i32>),
    /// Microseconds since midnight.
    Time(ScalarBuffer<i64>),
    /// Microseconds since 1970.
    DateTime(ScalarBuffer<i64>),
    Duration(Vec<Duration>),
    Geography(Vec<Option<Geography>>),
}

impl Cells {
    /// Converts a column whose type [`fits`], and adds an error for each value that would not be stored as it is.
    pub fn new(array: &ArrayRef, ty: &Type, property: &Property, errors: &mut Vec<RowError>) -> Self {
        let mut column = Checked { array: array.clone(), ty: ty.clone(), errors };
        let data = match property.kind {
            Kind::Bool => Data::Bool(column.cast(Type::Bool).as_boolean().values().clone()),
            Kind::Int8 => column.integers(Type::Int8),
            Kind::Int16 => column.integers(Type::Int16),
            Kind::Int32 => column.integers(Type::Int32),
            Kind::Int64 => column.integers(Type::Int64),
            Kind::Float => column.floats(),
            Kind::Double => Data::Float(one_nan(column.cast(Type::Float64).as_primitive::<Float64Type>().values())),
            Kind::String => Data::Bytes(column.bytes(&property.ty)),
            Kind::FixedString(width) => {
                let bytes = column.bytes(&property.ty);
                refuse_unless_fixed(&bytes, width, "the property holds", column.errors);
                Data::Bytes(bytes)
            }
            Kind::Timestamp => column.timestamps(),
            Kind::Date => column.dates(),
            Kind::Time => column.times(),
            Kind::DateTime => column.datetimes(),
            Kind::Duration => Data::Duration(duration::column(array, ty, column.errors)),
            Kind::Geography(shape) => Data::Geography(parsed(&as_bytes(array, ty), column.errors, |text| {
                geography::parse(text, shape).map(Some)
            })),
        };
        if !property.nullable {
            refuse_nulls(&column.array, "the property is NOT NULL, and the value is null", column.errors);
        }
        Self { data, nulls: column.array.logical_nulls().filter(|nulls| nulls.null_count() > 0) }
    }

    #[inline]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline]
    pub fn value(&self, row: usize) -> Value<'_> {
        if self.is_null(row) {
            return Value::Null;
        }
        match &self.data {
            Data::Bool(flags) => Value::Bool(flags.value(row)),
            Data::Int(numbers) => Value::Int(numbers[row]),
            Data::Float(numbers) => Value::Float(numbers[row]),
            Data::Bytes(bytes) => Value::Bytes(Cow::Borrowed(bytes.value(row))),
            Data::Date(days) => Value::Date(date(days[row].into())),
            Data::Time(micros) => Value::Time(time(micros[row])),
            Data::DateTime(micros) => Value::DateTime(
                date(micros[row].div_euclid(MICROS_PER_DAY)),
                time(micros[row].rem_euclid(MICROS_PER_DAY)),
            ),
            Data::Duration(durations) => Value::Duration(durations[row]),
            Data::Geography(shapes) => {
                shapes[row].as_ref().map_or(Value::Null, |shape| Value::Geography(Cow::Borrowed(shape)))
            }
        }
    }

    /// The most bytes that one of its values can take as nGQL; `None` for the kinds that are always short.
    pub fn longest(&self) -> Option<usize> {
        match &self.data {
            Data::Bytes(bytes) => Some(2 + longest(bytes) * literal::LONGEST_ESCAPE),
            Data::Geography(shapes) => shapes.iter().flatten().map(geography::most_text).max(),
            _ => None,
        }
    }
}

/// A column on its way to the type of a property.
struct Checked<'a> {
    array: ArrayRef,
    ty: Type,
    errors: &'a mut Vec<RowError>,
}

impl Checked<'_> {
    fn cast(&mut self, wanted: Type) -> &ArrayRef {
        let converted = cast::exact(&self.array, &self.ty, &wanted);
        self.errors.extend(converted.errors);
        (self.array, self.ty) = (converted.array, wanted);
        &self.array
    }

    /// Rejects the rows whose value, of those that the column has now, is not `good`.
    fn require<T: Copy>(&mut self, values: &[T], good: impl Fn(T) -> bool, rule: &str) {
        if values.iter().fold(true, |all, value| all & good(*value)) {
            return;
        }
        for row in (0..values.len()).filter(|row| !good(values[*row]) && self.array.is_valid(*row)) {
            let text = to_text(&self.array.slice(row, 1), &self.ty);
            self.errors.push(RowError::new(row, format!("cannot hold {}: {rule}", shown(text.value(0)))));
        }
    }

    fn integers(&mut self, width: Type) -> Data {
        self.cast(width);
        Data::Int(self.cast(Type::Int64).as_primitive::<Int64Type>().values().clone())
    }

    fn floats(&mut self) -> Data {
        let floats = self.cast(Type::Float32).as_primitive::<Float32Type>().values().clone();
        self.require(&floats, |float| !float.is_infinite(), "a float property refuses infinity, which a double takes");
        Data::Float(one_nan(&floats.iter().map(|float| f64::from(*float)).collect()))
    }

    /// Binary is stored raw, and any other type as the text of what the property `holds`.
    fn bytes(&mut self, holds: &Type) -> BinaryArray {
        if self.ty != Type::Bytes && *holds != Type::Text {
            self.cast(holds.clone());
        }
        as_bytes(&self.array, &self.ty)
    }

    fn timestamps(&mut self) -> Data {
        const RULE: &str = "a timestamp property has whole seconds from 1970 to 2262-04-11";
        if self.ty == Type::Text {
            let seconds = parsed(&as_bytes(&self.array, &self.ty), self.errors, |text| {
                let text = text.trim_ascii();
                let seconds = parse::integer(text).or_else(|| whole_seconds(parse::moment(text)?.micros));
                seconds.filter(|seconds| TIMESTAMPS.contains(seconds)).ok_or(RULE)
            });
            return Data::Int(seconds.into());
        }
        if calendar::ticks(&self.ty.arrow()).is_some_and(|(clock, _)| clock == Clock::Epoch) {
            let micros = self.micros();
            self.require(&micros, |micros| whole_seconds(micros).is_some_and(|at| TIMESTAMPS.contains(&at)), RULE);
            return Data::Int(micros.iter().map(|micros| micros / MICROS_PER_SECOND).collect());
        }
        let seconds = self.cast(Type::Int64).as_primitive::<Int64Type>().values().clone();
        self.require(&seconds, |seconds| TIMESTAMPS.contains(&seconds), RULE);
        Data::Int(seconds)
    }

    fn dates(&mut self) -> Data {
        let days = self.cast(Type::Date).as_primitive::<Date32Type>().values().clone();
        self.require(&days, |day| DAYS.contains(&day.into()), YEARS);
        Data::Date(days)
    }

    fn times(&mut self) -> Data {
        let micros = self.cast(Type::Time).as_primitive::<Time64MicrosecondType>().values().clone();
        self.require(&micros, |micros| (0..MICROS_PER_DAY).contains(&micros), "a time lies within one day");
        Data::Time(micros)
    }

    fn datetimes(&mut self) -> Data {
        let range = DAYS.start() * MICROS_PER_DAY..(DAYS.end() + 1) * MICROS_PER_DAY;
        let micros = self.micros();
        self.require(&micros, |micros| range.contains(&micros), YEARS);
        Data::DateTime(micros)
    }

    /// Microseconds since 1970, with a wall clock read as UTC.
    fn micros(&mut self) -> ScalarBuffer<i64> {
        let wanted = if self.ty == Type::DateTime { Type::DateTime } else { Type::Timestamp };
        self.cast(wanted).as_primitive::<TimestampMicrosecondType>().values().clone()
    }
}

/// Binary as it is, and the text of anything else.
pub fn as_bytes(array: &ArrayRef, ty: &Type) -> BinaryArray {
    match ty {
        Type::Bytes => cast::exact(array, ty, ty).array.as_binary().clone(),
        _ => to_text(array, ty).into(),
    }
}

/// What `read` makes of each text, or else an error with the rule that it gives.
pub fn parsed<T: Default>(
    texts: &BinaryArray,
    errors: &mut Vec<RowError>,
    read: impl Fn(&[u8]) -> Result<T, &'static str>,
) -> Vec<T> {
    let values = texts.iter().enumerate().map(|(row, text)| {
        let mut refuse = |text, rule| errors.push(RowError::new(row, format!("cannot hold {}: {rule}", shown(text))));
        text.and_then(|text| read(text).map_err(|rule| refuse(text, rule)).ok()).unwrap_or_default()
    });
    values.collect()
}

pub fn refuse_nulls(array: &ArrayRef, reason: &str, errors: &mut Vec<RowError>) {
    if let Some(nulls) = array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        errors.extend((0..nulls.len()).filter(|row| nulls.is_null(*row)).map(|row| RowError::new(row, reason)));
    }
}

/// Rejects what a string that is padded with NUL to `width` bytes would not give back.
pub fn refuse_unless_fixed(values: &BinaryArray, width: u16, holder: &str, errors: &mut Vec<RowError>) {
    let offsets = values.value_offsets();
    let used = &values.value_data()[offsets[0] as usize..offsets[values.len()] as usize];
    if longest(values) <= width.into() && memchr::memchr(0, used).is_none() {
        return;
    }
    for (row, value) in values.iter().enumerate().filter_map(|(row, value)| Some((row, value?))) {
        if value.len() > width.into() {
            let reason = format!("{} has {} bytes, and {holder} at most {width}", shown(value), value.len());
            errors.push(RowError::new(row, reason));
        } else if value.contains(&0) {
            errors.push(RowError::new(row, format!("{} has a NUL byte, and {holder} none", shown(value))));
        }
    }
}

fn longest(values: &BinaryArray) -> usize {
    let offsets = values.value_offsets();
    offsets.iter().zip(&offsets[1..]).fold(0, |most, (start, end)| most.max(end - start)) as usize
}

/// nGQL can write only one NaN, so every path stores that one.
fn one_nan(numbers: &ScalarBuffer<f64>) -> ScalarBuffer<f64> {
    const NAN: f64 = f64::from_bits(0x7ff8 << 48);
    if numbers.iter().fold(false, |found, number| found | number.is_nan()) {
        return numbers.iter().map(|number| if number.is_nan() { NAN } else { *number }).collect();
    }
    numbers.clone()
}

fn whole_seconds(micros: i64) -> Option<i64> {
    (micros % MICROS_PER_SECOND == 0).then_some(micros / MICROS_PER_SECOND)
}

#[inline]
fn date(days: i64) -> Date {
    let (year, month, day) = calendar::date(days);
    Date { year: year as i16, month: month as u8, day: day as u8 }
}

#[inline]
fn time(micros: i64) -> Time {
    let seconds = (micros / MICROS_PER_SECOND) as u32;
    let (hour, minute, second) = ((seconds / 3600) as u8, (seconds / 60 % 60) as u8, (seconds % 60) as u8);
    Time { hour, minute, second, micros: (micros % MICROS_PER_SECOND) as u32 }
}
