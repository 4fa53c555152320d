//! What a user says of a column.

use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use graphferry_model::{Error, Result, Type, cast};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::maker::{Maker, SECOND};

/// A column, or a part of one.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec<'a> {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: Option<Type>,
    #[serde(borrow, deserialize_with = "even_null")]
    value: Option<&'a RawValue>,
    values: Option<Vec<&'a RawValue>>,
    weights: Option<Vec<u32>>,
    min: Option<&'a RawValue>,
    max: Option<&'a RawValue>,
    sequence: bool,
    length: Option<Length>,
    parts: Vec<Spec<'a>>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "a length is a number, or [MIN, MAX]")]
enum Length {
    Fixed(u32),
    Between(u32, u32),
}

fn even_null<'de, D: serde::Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

/// The year, month, day, hour, minute and second that are generated unless others are asked for.
const CLOCK: [(i128, i128); 6] = [(2000, 2029), (1, 12), (1, 28), (0, 23), (0, 59), (0, 59)];

impl Spec<'_> {
    /// What makes its values.
    pub fn maker(&self, ty: &Type) -> Result<Maker> {
        if let Some(values) = self.values.as_deref().or(self.value.as_ref().map(std::slice::from_ref)) {
            return self.pick(read(values, ty)?);
        }
        let part = |index: usize, ty: &Type| self.parts.get(index).unwrap_or(&Spec::default()).maker(ty);
        Ok(match ty {
            Type::Bool => Maker::Whole(0..=1, 1),
            Type::Int8 => self.whole(ty, (0, i8::MAX.into()))?,
            Type::Int16 => self.whole(ty, (0, i16::MAX.into()))?,
            Type::Int32 => self.whole(ty, (0, i32::MAX.into()))?,
            Type::Int64 => self.whole(ty, (0, i64::MAX.into()))?,
            Type::Decimal(precision, _) => self.whole(ty, (0, 10_i128.pow((*precision).into()) - 1))?,
            Type::Float32 | Type::Float64 => {
                let bound = |json: Option<&RawValue>, default| match json {
                    Some(json) => Ok(read(&[json], &Type::Float64)?.as_primitive::<Float64Type>().value(0)),
                    None => Ok::<_, Error>(default),
                };
                let min = bound(self.min, 0.0)?;
                let (min, max) = ordered(min, bound(self.max, min + 1.0)?)?.into_inner();
                Maker::Real(min, max)
            }
            Type::Date | Type::Time | Type::DateTime | Type::Timestamp if !self.parts.is_empty() => {
                let clock = CLOCK.iter().skip(if *ty == Type::Time { 3 } else { 0 }).enumerate();
                let parts = clock.map(|(index, (min, max))| match self.parts.get(index) {
                    Some(part) if part.value.is_some() || part.values.is_some() => part.maker(&Type::Int32),
                    part => part.unwrap_or(&Spec::default()).whole(&Type::Int32, (*min, *max)),
                });
                Maker::Clock(parts.collect::<Result<_>>()?)
            }
            Type::Date => self.whole(ty, (10_957, 21_914))?,
            Type::Time => self.whole(ty, (0, 86_399))?,
            Type::DateTime | Type::Timestamp => self.whole(ty, (946_684_800, 1_893_455_999))?,
            Type::Text | Type::Bytes => Maker::Letters(self.length()?),
            Type::List(item) | Type::Set(item) => Maker::Items(self.length()?, vec![part(0, item)?]),
            Type::Arrow(DataType::Struct(fields)) => {
                let parts = fields.iter().enumerate().map(|(index, field)| part(index, &Type::of_field(field)));
                Maker::Fields(parts.collect::<Result<_>>()?)
            }
            Type::Arrow(DataType::Map(entry, _)) => match self.maker(&Type::of_field(entry))? {
                Maker::Fields(pair) if pair.len() == 2 => Maker::Items(self.length()?, pair),
                _ => return Err(Error::usage("a map has keys and values")),
            },
            _ => return Err(Error::usage(format!("{ty} has no random values")).help("give `value` or `values`")),
        })
    }

    fn pick(&self, values: ArrayRef) -> Result<Maker> {
        let weights = self.weights.clone().unwrap_or_else(|| vec![1; values.len()]);
        let sums = weights.iter().scan(0, |sum, weight| {
            *sum += u64::from(*weight);
            Some(*sum)
        });
        let sums: Vec<u64> = sums.collect();
        if sums.len() != values.len() || sums.last().is_none_or(|total| *total == 0) {
            return Err(Error::usage("there is nothing to pick").help("give values, and a weight for each or none"));
        }
        Ok(if self.sequence || values.len() == 1 { Maker::Cycle(values) } else { Maker::Pick(values, sums) })
    }

    /// Values that are counted in whole steps: of one, of a decimal's last digit, of a day or of a second.
    fn whole(&self, ty: &Type, (min, max): (i128, i128)) -> Result<Maker> {
        let step = if matches!(ty, Type::Time | Type::DateTime | Type::Timestamp) { SECOND } else { 1 };
        let steps = |json: Option<&RawValue>, default| {
            let Some(json) = json else { return Ok::<_, Error>(default) };
            let value = read(&[json], ty)?;
            Ok(match value.as_primitive_opt::<Decimal128Type>() {
                Some(decimal) => decimal.value(0),
                None => {
                    let ticks = arrow::compute::cast(&value, &DataType::Int64)?;
                    ticks.as_primitive::<Int64Type>().value(0).div_euclid(step).into()
                }
            })
        };
        let range = ordered(steps(self.min, min)?, steps(self.max, max)?)?;
        Ok(if self.sequence { Maker::Count(range, step) } else { Maker::Whole(range, step) })
    }

    fn length(&self) -> Result<RangeInclusive<u32>> {
        match self.length.unwrap_or(Length::Fixed(5)) {
            Length::Fixed(length) => Ok(length..=length),
            Length::Between(min, max) => ordered(min, max),
        }
    }
}

fn ordered<T: PartialOrd>(min: T, max: T) -> Result<RangeInclusive<T>> {
    if min <= max { Ok(min..=max) } else { Err(Error::usage("its least value is above its greatest")) }
}

/// Values that are given as JSON, or as strings that hold their text form.
pub fn read(values: &[&RawValue], ty: &Type) -> Result<ArrayRef> {
    let text = |json: &&RawValue| serde_json::from_str(json.get()).unwrap_or_else(|_| Some(json.get().to_owned()));
    let texts: ArrayRef = Arc::new(values.iter().map(text).collect::<StringArray>());
    let converted = cast::exact(&texts, &Type::Text, ty);
    converted.errors.into_iter().next().map_or(Ok(converted.array), |error| Err(Error::usage(error.reason)))
}
