//! Makes the values of one column.

use std::collections::HashSet;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, Decimal128Array, Float64Array, Int64Array, ListArray,
    MapArray, StructArray, UInt64Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{cast, filter, take};
use arrow::datatypes::{DataType, Fields, Int32Type};
use chrono::{Datelike, NaiveDate, NaiveTime};
use fastrand::Rng;
use graphferry_model::text::to_text;
use graphferry_model::{Error, Result, Type};

/// In microseconds.
pub const SECOND: i64 = 1_000_000;

pub enum Maker {
    /// These values in turn.
    Cycle(ArrayRef),
    /// One of these values, by the running sums of their weights.
    Pick(ArrayRef, Vec<u64>),
    /// Any number of steps of this size.
    Whole(RangeInclusive<i128>, i64),
    /// Each number of steps in turn.
    Count(RangeInclusive<i128>, i64),
    Real(f64, f64),
    /// Text or bytes of this length.
    Letters(RangeInclusive<u32>),
    /// The year down to the second, or the hour down to it.
    Clock(Vec<Maker>),
    /// Lists or maps of this length, and what makes their items, or their keys and values.
    Items(RangeInclusive<u32>, Vec<Maker>),
    Fields(Vec<Maker>),
}

impl Maker {
    /// About the most bytes that a value takes.
    pub fn weight(&self) -> u64 {
        let sum = |parts: &[Self]| parts.iter().map(Self::weight).fold(4, u64::saturating_add);
        match self {
            Self::Cycle(values) | Self::Pick(values, _) => {
                let size = |row| values.slice(row, 1).to_data().get_slice_memory_size().unwrap_or(0) as u64;
                (0..values.len()).map(size).max().unwrap_or(0)
            }
            Self::Letters(length) => u64::from(*length.end()) + 4,
            Self::Items(length, parts) => sum(parts).saturating_mul(u64::from(*length.end()).max(1)),
            Self::Fields(parts) => sum(parts),
            _ => 8,
        }
    }

    /// The values of these rows.
    pub fn make(&self, ty: &DataType, rows: Range<u64>, rng: &mut Rng) -> Result<ArrayRef> {
        let count = (rows.end - rows.start) as usize;
        Ok(match (self, ty) {
            (Self::Cycle(values), _) => {
                take(values, &UInt64Array::from_iter_values(rows.map(|row| row % values.len() as u64)), None)?
            }
            (Self::Pick(values, sums), _) => {
                let draws = rows.map(|_| rng.u64(..sums[sums.len() - 1]));
                let picks = draws.map(|draw| sums.partition_point(|sum| *sum <= draw) as u64);
                take(values, &UInt64Array::from_iter_values(picks), None)?
            }
            (Self::Whole(range, step), _) => steps(rows.map(|_| rng.i128(range.clone())), *step, ty)?,
            (Self::Count(range, step), _) => {
                let span = range.end().saturating_sub(*range.start()).saturating_add(1);
                steps(rows.map(|row| range.start() + i128::from(row) % span), *step, ty)?
            }
            (Self::Real(min, max), _) => {
                let values = rows.map(|_| rng.f64()).map(|share| min * (1.0 - share) + max * share);
                cast(&Float64Array::from_iter_values(values.map(|value| value.clamp(*min, *max))), ty)?
            }
            (Self::Letters(length), _) => {
                let offsets = offsets(length, count, rng);
                let letters: Vec<u8> = (0..offsets[count]).map(|_| rng.alphabetic() as u8).collect();
                cast(&BinaryArray::new(offsets, letters.into(), None), ty)?
            }
            (Self::Clock(parts), _) => clock(parts, ty, rows, rng)?,
            (Self::Items(length, parts), DataType::List(item)) => {
                let offsets = offsets(length, count, rng);
                let items = parts[0].make(item.data_type(), 0..offsets[count] as u64, rng)?;
                Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, None)?)
            }
            (Self::Items(length, parts), DataType::Map(entry, sorted)) => {
                let DataType::Struct(pair) = entry.data_type() else { unreachable!("its maker has two fields") };
                let offsets = offsets(length, count, rng);
                let entries = fields(parts, pair, 0..offsets[count] as u64, rng)?;
                let (offsets, entries) = without_repeated_keys(&offsets, &entries)?;
                Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, None, *sorted)?)
            }
            (Self::Fields(parts), DataType::Struct(named)) => Arc::new(fields(parts, named, rows, rng)?),
            _ => unreachable!("a maker is built for its type"),
        })
    }
}

fn offsets(length: &RangeInclusive<u32>, count: usize, rng: &mut Rng) -> OffsetBuffer<i32> {
    OffsetBuffer::from_lengths((0..count).map(|_| rng.u32(length.clone()) as usize))
}

fn steps(values: impl Iterator<Item = i128>, step: i64, ty: &DataType) -> Result<ArrayRef> {
    Ok(match ty {
        DataType::Decimal128(..) => Arc::new(Decimal128Array::from_iter_values(values).with_data_type(ty.clone())),
        _ => cast(&Int64Array::from_iter_values(values.map(|value| value as i64 * step)), ty)?,
    })
}

fn fields(parts: &[Maker], fields: &Fields, rows: Range<u64>, rng: &mut Rng) -> Result<StructArray> {
    let columns = parts.iter().zip(fields).map(|(part, field)| part.make(field.data_type(), rows.clone(), rng));
    let columns = columns.collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.clone(), columns, None, (rows.end - rows.start) as usize)?)
}

fn without_repeated_keys(
    offsets: &OffsetBuffer<i32>,
    entries: &StructArray,
) -> Result<(OffsetBuffer<i32>, StructArray)> {
    let keys = to_text(entries.column(0), &Type::of(entries.column(0).data_type()));
    let (mut kept, mut seen) = (Vec::new(), HashSet::new());
    let lengths = offsets.windows(2).map(|ends| {
        seen.clear();
        kept.extend((ends[0]..ends[1]).map(|entry| seen.insert(keys.value(entry as usize))));
        seen.len()
    });
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok((offsets, filter(entries, &BooleanArray::from(kept))?.as_struct().clone()))
}

fn clock(parts: &[Maker], ty: &DataType, rows: Range<u64>, rng: &mut Rng) -> Result<ArrayRef> {
    let parts: Vec<_> =
        parts.iter().map(|part| part.make(&DataType::Int32, rows.clone(), rng)).collect::<Result<_>>()?;
    let seconds = |row| {
        let mut values = [1970, 1, 1, 0, 0, 0];
        for (value, part) in values.iter_mut().rev().zip(parts.iter().rev()) {
            *value = part.as_primitive::<Int32Type>().value(row) as u32;
        }
        let [year, month, day, hour, minute, second] = values;
        let first = NaiveDate::from_ymd_opt(year as i32, month, 1)?;
        let date = first.with_day(day.min(first.num_days_in_month().into()))?;
        Some(date.and_time(NaiveTime::from_hms_opt(hour, minute, second)?).and_utc().timestamp())
    };
    let seconds: Option<Vec<i64>> = (0..parts[0].len()).map(seconds).collect();
    let seconds =
        seconds.ok_or_else(|| Error::usage("a part of a generated date or time is out of range"))?.into_iter();
    match ty {
        DataType::Date32 => steps(seconds.map(|second| second.div_euclid(86_400).into()), 1, ty),
        _ => steps(seconds.map(i128::from), SECOND, ty),
    }
}
