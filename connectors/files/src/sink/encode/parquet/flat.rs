//! Columns of numbers, times and text, encoded straight from Arrow's buffers.
//!
//! The library's writer goes value by value, for the sake of nesting, and takes several times as long.

use std::hash::Hash;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BooleanArray};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{cast, concat, filter};
use arrow::datatypes::{ArrowNativeType, DataType, Float32Type, Float64Type, TimeUnit, ToByteSlice};
use bytes::Bytes;
use hashbrown::HashMap;
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::statistics::Statistics;
use parquet::schema::types::ColumnDescPtr;

use super::bits;
use super::chunk::Chunk;

/// A dictionary is given up unless a sixteenth of this many first values are repeats.
const SAMPLE: usize = 2048;
/// Numbers that lie this close together pack as tightly as their indexes would.
const NARROW_RANGE: u64 = 1 << 12;
/// Longer text is left out of the statistics.
const MAX_BOUND_BYTES: usize = 64;

/// Whether [`encode`] takes arrays of this type.
pub fn takes(data_type: &DataType) -> bool {
    use DataType as D;
    use TimeUnit::{Microsecond, Nanosecond};
    let is_time = matches!(data_type, D::Date32 | D::Time64(_) | D::Timestamp(Microsecond | Nanosecond, _));
    let is_other = matches!(data_type, D::Float32 | D::Float64 | D::Utf8 | D::Binary);
    // Plain values are copied as they lie in memory.
    cfg!(target_endian = "little") && (data_type.is_signed_integer() || is_time || is_other)
}

/// Encodes the arrays as one column chunk.
pub fn encode(arrays: &[&dyn Array], column: ColumnDescPtr) -> Result<(Bytes, ColumnCloseResult)> {
    let mut values = concat(arrays)?;
    let nulls = values.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
    let mut chunk = Chunk::new(values.len(), nulls.clone());
    if let Some(nulls) = nulls {
        values = filter(&values, &BooleanArray::new(nulls.into_inner(), None))?;
    }
    let (null_count, mut text_bytes) = (chunk.null_count(), None);
    let statistics = match values.data_type() {
        DataType::Utf8 | DataType::Binary => {
            let values = cast(&values, &DataType::Binary)?;
            let values = values.as_binary();
            text_bytes = Some(bytes_of(values).len());
            let (min, max) =
                texts(&mut chunk, values)?.map(|(min, max)| (min.to_vec().into(), max.to_vec().into())).unzip();
            Statistics::byte_array(min, max, None, null_count, false)
        }
        DataType::Float32 => {
            plain(&mut chunk, &natives::<u32>(&values))?;
            let (min, max) = float_bounds(values.as_primitive::<Float32Type>().values()).unzip();
            Statistics::float(min.map(|min| min as f32), max.map(|max| max as f32), None, null_count, false)
        }
        DataType::Float64 => {
            plain(&mut chunk, &natives::<u64>(&values))?;
            let (min, max) = float_bounds(values.as_primitive::<Float64Type>().values()).unzip();
            Statistics::double(min, max, None, null_count, false)
        }
        DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Date32 => {
            let (min, max) = integers(&mut chunk, &natives::<i32>(&cast(&values, &DataType::Int32)?))?.unzip();
            Statistics::int32(min, max, None, null_count, false)
        }
        _ => {
            let (min, max) = integers(&mut chunk, &natives::<i64>(&values))?.unzip();
            Statistics::int64(min, max, None, null_count, false)
        }
    };
    chunk.finish(column, statistics, text_bytes)
}

/// The values of a primitive array, as any type of the same width.
fn natives<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

/// The distinct values and each value's index among them, if that is much shorter.
fn dictionary<K: Hash + Eq + Copy>(values: impl ExactSizeIterator<Item = K>) -> Option<(Vec<K>, Vec<u32>)> {
    let most = values.len() / 4;
    let (mut entries, mut indexes) = (Vec::new(), Vec::with_capacity(values.len()));
    let mut known = HashMap::with_capacity(most.min(SAMPLE));
    for value in values {
        indexes.push(*known.entry(value).or_insert_with(|| {
            entries.push(value);
            entries.len() as u32 - 1
        }));
        if entries.len() > most || (indexes.len() == SAMPLE && entries.len() > SAMPLE - SAMPLE / 16) {
            return None;
        }
    }
    (!entries.is_empty()).then_some((entries, indexes))
}

fn indexed(chunk: &mut Chunk, indexes: &[u32], entries: usize) -> Result<()> {
    chunk.data(Encoding::RLE_DICTIONARY, |page, range| bits::push_indexes(page, &indexes[range], entries))
}

/// Writes the values with a dictionary, if one pays.
fn try_dictionary<T: ArrowNativeType + Hash + Eq>(chunk: &mut Chunk, values: &[T]) -> Result<bool> {
    let Some((entries, indexes)) = dictionary(values.iter().copied()) else { return Ok(false) };
    chunk.dictionary(entries.len(), |page| page.extend_from_slice(entries.to_byte_slice()))?;
    indexed(chunk, &indexes, entries.len())?;
    Ok(true)
}

fn plain<T: ArrowNativeType + Hash + Eq>(chunk: &mut Chunk, values: &[T]) -> Result<()> {
    if try_dictionary(chunk, values)? {
        return Ok(());
    }
    chunk.data(Encoding::PLAIN, |page, range| page.extend_from_slice(values[range].to_byte_slice()))
}

/// Writes whole numbers, and returns the least and the greatest.
fn integers<T: ArrowNativeType + Hash + Ord + Into<i64>>(chunk: &mut Chunk, values: &[T]) -> Result<Option<(T, T)>> {
    let Some(&first) = values.first() else { return plain(chunk, values).map(|()| None) };
    let (min, max) = values.iter().fold((first, first), |(min, max), &value| (min.min(value), max.max(value)));
    let is_narrow = max.into().abs_diff(min.into()) < NARROW_RANGE;
    if is_narrow || values.is_sorted() || !try_dictionary(chunk, values)? {
        chunk.data(Encoding::DELTA_BINARY_PACKED, |page, range| bits::push_deltas(page, &values[range]))?;
    }
    Ok(Some((min, max)))
}

/// The least and the greatest, unless there is a NaN, which readers would not expect between them.
fn float_bounds<T: Copy + Into<f64>>(values: &[T]) -> Option<(f64, f64)> {
    let (mut min, mut max, mut has_nan) = (f64::INFINITY, f64::NEG_INFINITY, false);
    for &value in values {
        let value: f64 = value.into();
        min = if value < min { value } else { min };
        max = if value > max { value } else { max };
        has_nan |= value.is_nan();
    }
    // The format wants bounds of zero to take in both of its signs.
    (min <= max && !has_nan).then_some((if min == 0.0 { -0.0 } else { min }, if max == 0.0 { 0.0 } else { max }))
}

/// Writes text or bytes, and returns the least and the greatest if they are short.
fn texts<'a>(chunk: &mut Chunk, values: &'a BinaryArray) -> Result<Option<(&'a [u8], &'a [u8])>> {
    let all = || (0..values.len()).map(|row| values.value(row));
    let bounds = if let Some(only) = constant(values) {
        chunk.dictionary(1, |page| push_text(page, only))?;
        chunk.data(Encoding::RLE_DICTIONARY, |page, range| bits::push_constant(page, range.len()))?;
        Some((only, only))
    } else if let Some((entries, indexes)) = dictionary(all()) {
        chunk.dictionary(entries.len(), |page| entries.iter().for_each(|entry| push_text(page, entry)))?;
        indexed(chunk, &indexes, entries.len())?;
        text_bounds(entries.into_iter())
    } else {
        chunk.data(Encoding::PLAIN, |page, range| range.for_each(|row| push_text(page, values.value(row))))?;
        text_bounds(all())
    };
    Ok(bounds.filter(|(min, max)| min.len().max(max.len()) <= MAX_BOUND_BYTES))
}

fn push_text(page: &mut Vec<u8>, text: &[u8]) {
    page.extend_from_slice(&(text.len() as u32).to_le_bytes());
    page.extend_from_slice(text);
}

fn bytes_of(values: &BinaryArray) -> &[u8] {
    let offsets = values.value_offsets();
    &values.value_data()[offsets[0] as usize..offsets[values.len()] as usize]
}

/// The value of a column that has only one, as a graph's labels mostly do.
fn constant(values: &BinaryArray) -> Option<&[u8]> {
    let first = (!values.is_empty()).then(|| values.value(0))?;
    let bytes = bytes_of(values);
    let same_lengths = || values.offsets().lengths().all(|length| length == first.len());
    (bytes[first.len()..] == bytes[..bytes.len() - first.len()] && same_lengths()).then_some(first)
}

fn text_bounds<'a>(values: impl Iterator<Item = &'a [u8]>) -> Option<(&'a [u8], &'a [u8])> {
    // The first bytes, as a number, settle most comparisons without a call.
    let start = |text: &[u8]| match text.first_chunk() {
        Some(start) => u64::from_be_bytes(*start),
        None => text.iter().zip((0..8).rev()).fold(0, |start, (&byte, place)| start | u64::from(byte) << (8 * place)),
    };
    let mut values = values.map(|text| (start(text), text));
    let first = values.next()?;
    let (min, max) = values.fold((first, first), |(min, max), value| (min.min(value), max.max(value)));
    Some((min.1, max.1))
}
