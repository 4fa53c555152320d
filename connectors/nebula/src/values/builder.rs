//! The server's values as an Arrow column.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BinaryArray, BooleanArray, Date32Array, Float32Array, Float64Array, Int64Array, NullBufferBuilder,
    StringArray, Time64MicrosecondArray, TimestampMicrosecondArray, TimestampSecondArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use graphferry_model::{RowError, Type, calendar, cast};

use super::literal::literal;
use super::{MICROS_PER_DAY, MICROS_PER_SECOND, duration, geography, shown};
use crate::schema::{Kind, Property};
use crate::wire::{Date, Time, Value};

/// Builds the Arrow column of a property from the server's values.
pub struct ColumnBuilder {
    label: String,
    name: String,
    kind: Kind,
    ty: Type,
    /// For each row, its number, the bits of its double, or where it ends in `bytes`.
    words: Vec<i64>,
    bytes: Vec<u8>,
    nulls: NullBufferBuilder,
    errors: Vec<RowError>,
}

impl ColumnBuilder {
    /// For a column of the type `ty`: the property's own, or binary for a string.
    pub fn new(label: &str, property: &Property, ty: &Type, rows: usize) -> Self {
        Self {
            label: label.to_owned(),
            name: property.name.clone(),
            kind: property.kind,
            ty: ty.clone(),
            words: Vec::with_capacity(rows),
            bytes: Vec::new(),
            nulls: NullBufferBuilder::new(rows),
            errors: Vec::new(),
        }
    }

    #[inline]
    pub fn push(&mut self, value: &Value) {
        let word = match (value, self.kind) {
            (Value::Int(number), Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Timestamp) => {
                Some(*number)
            }
            (Value::Float(number), Kind::Float | Kind::Double) => Some(number.to_bits().cast_signed()),
            (Value::Bytes(bytes), Kind::String | Kind::FixedString(_)) => {
                Some(self.text(|out| out.extend_from_slice(bytes)))
            }
            (Value::Bool(flag), Kind::Bool) => Some((*flag).into()),
            (Value::Date(date), Kind::Date) => days(*date),
            (Value::Time(time), Kind::Time) => micros(*time),
            (Value::DateTime(date, time), Kind::DateTime) => {
                days(*date).zip(micros(*time)).map(|(days, micros)| days * MICROS_PER_DAY + micros)
            }
            _ => self.rare(value),
        };
        if word.is_none() && !matches!(value, Value::Null | Value::Empty) {
            self.refuse(value);
        }
        self.nulls.append(word.is_some());
        self.words.push(word.unwrap_or(self.bytes.len() as i64));
    }

    /// The column, and the rows whose value its type cannot hold, which are null in it.
    pub fn finish(mut self) -> (ArrayRef, Vec<RowError>) {
        let (words, nulls) = (std::mem::take(&mut self.words), self.nulls.finish());
        let doubles = |words: Vec<i64>| words.into_iter().map(|bits| f64::from_bits(bits.cast_unsigned()));
        let stored: ArrayRef = match self.kind {
            Kind::Timestamp if cast::is_possible(&self.ty, &Type::Timestamp) => {
                Arc::new(TimestampSecondArray::new(words.into(), nulls).with_timezone("UTC"))
            }
            Kind::Int8 | Kind::Int16 | Kind::Int32 | Kind::Int64 | Kind::Timestamp => {
                Arc::new(Int64Array::new(words.into(), nulls))
            }
            Kind::Bool => Arc::new(BooleanArray::new(words.iter().map(|word| *word != 0).collect(), nulls)),
            Kind::Float => Arc::new(Float32Array::new(doubles(words).map(|double| double as f32).collect(), nulls)),
            Kind::Double => Arc::new(Float64Array::new(doubles(words).collect(), nulls)),
            Kind::Date => Arc::new(Date32Array::new(words.iter().map(|days| *days as i32).collect(), nulls)),
            Kind::Time => Arc::new(Time64MicrosecondArray::new(words.into(), nulls)),
            Kind::DateTime => Arc::new(TimestampMicrosecondArray::new(words.into(), nulls)),
            Kind::String | Kind::FixedString(_) | Kind::Duration | Kind::Geography(_) => self.strings(&words, nulls),
        };
        let converted = cast::exact(&stored, &Type::of(stored.data_type()), &self.ty);
        for error in converted.errors {
            self.errors.push(RowError::new(error.row, error.reason + &self.way_out()));
        }
        self.errors.sort_by_key(|error| error.row);
        (converted.array, self.errors.into_iter().map(|error| error.in_column(&self.name)).collect())
    }

    #[inline]
    fn text(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> i64 {
        write(&mut self.bytes);
        self.bytes.len() as i64
    }

    fn rare(&mut self, value: &Value) -> Option<i64> {
        match (value, self.kind) {
            (Value::Duration(length), Kind::Duration) => Some(self.text(|out| duration::print(*length, out))),
            (Value::Geography(shape), Kind::Geography(_)) => Some(self.text(|out| geography::print(shape, out))),
            // A row that is older than its property gives the default as that was written: `DEFAULT 1`.
            (Value::Int(number), Kind::Float | Kind::Double) => Some((*number as f64).to_bits().cast_signed()),
            _ => None,
        }
    }

    #[cold]
    fn refuse(&mut self, value: &Value) {
        let problem = if let Value::BadNull(code) = value {
            format!("the server cannot read the stored value (its null number {code})")
        } else {
            let mut text = Vec::new();
            literal(value, &mut text);
            format!("the stored value {} is no {}", shown(text), self.ty)
        };
        self.errors.push(RowError::new(self.words.len(), problem + "; set the property anew at the source"));
    }

    fn strings(&mut self, ends: &[i64], nulls: Option<NullBuffer>) -> ArrayRef {
        let ends = ends.iter().map(|end| i32::try_from(*end).expect("a page is far smaller than 2 GiB"));
        let offsets = OffsetBuffer::new(std::iter::once(0).chain(ends).collect());
        let binary = BinaryArray::new(offsets, std::mem::take(&mut self.bytes).into(), nulls);
        if self.ty == Type::Bytes {
            return Arc::new(binary);
        }
        Arc::new(StringArray::try_from_binary(binary.clone()).unwrap_or_else(|_| {
            let texts = binary.iter().enumerate().map(|(row, bytes)| {
                let text = str::from_utf8(bytes?).ok();
                if text.is_none() {
                    self.errors.push(RowError::new(row, format!("{} is not UTF-8{}", shown(bytes?), self.way_out())));
                }
                text
            });
            texts.collect()
        }))
    }

    fn way_out(&self) -> String {
        match self.kind {
            // An id has no name, and must be text.
            Kind::String | Kind::FixedString(_) if !self.name.is_empty() => {
                format!("; to read it as bytes, give the source the option `binary={}.{}`", self.label, self.name)
            }
            _ => String::new(),
        }
    }
}

#[inline]
fn days(date: Date) -> Option<i64> {
    calendar::days(date.year.into(), date.month.into(), date.day.into())
}

#[inline]
fn micros(time: Time) -> Option<i64> {
    let seconds = i64::from(time.hour) * 3600 + i64::from(time.minute) * 60 + i64::from(time.second);
    let possible = time.hour < 24 && time.minute < 60 && time.second < 60 && i64::from(time.micros) < MICROS_PER_SECOND;
    possible.then(|| seconds * MICROS_PER_SECOND + i64::from(time.micros))
}
