//! Parquet's encodings of whole numbers.

use arrow::buffer::NullBuffer;

const DELTA_BLOCK: usize = 256;
const DELTA_MINIBLOCKS: usize = 8;
const DELTA_MINIBLOCK: usize = DELTA_BLOCK / DELTA_MINIBLOCKS;

fn push_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn push_zigzag(out: &mut Vec<u8>, value: i64) {
    push_varint(out, ((value << 1) ^ (value >> 63)) as u64);
}

fn width_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// Appends `width` bits of each value, lowest first, and zeros up to a multiple of eight values.
fn pack<T: Copy + Into<u64>>(out: &mut Vec<u8>, values: &[T], width: u32) {
    let end = out.len() + values.len().div_ceil(8) * width as usize;
    let (mut word, mut filled) = (0u64, 0);
    for &value in values {
        let value: u64 = value.into();
        word |= value << filled;
        filled += width;
        if filled >= u64::BITS {
            out.extend_from_slice(&word.to_le_bytes());
            filled -= u64::BITS;
            word = value.unbounded_shr(width - filled);
        }
    }
    out.extend_from_slice(&word.to_le_bytes());
    out.resize(end, 0);
}

/// The header of a run that repeats one value.
fn push_repeat(out: &mut Vec<u8>, count: usize) {
    push_varint(out, (count as u64) << 1);
}

/// The header of a run of packed values.
fn push_packed(out: &mut Vec<u8>, count: usize) {
    push_varint(out, (count.div_ceil(8) as u64) << 1 | 1);
}

/// Which of a page's rows have a value. Packed, these levels are Arrow's own bitmap.
pub fn push_levels(out: &mut Vec<u8>, rows: usize, nulls: Option<&NullBuffer>) {
    let mut levels = Vec::new();
    if let Some(nulls) = nulls {
        push_packed(&mut levels, rows);
        levels.extend_from_slice(&nulls.inner().sliced()[..rows.div_ceil(8)]);
    } else {
        push_repeat(&mut levels, rows);
        levels.push(1);
    }
    out.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    out.extend(levels);
}

/// `count` times the first entry of a dictionary.
pub fn push_constant(out: &mut Vec<u8>, count: usize) {
    out.push(1);
    push_repeat(out, count);
    out.push(0);
}

/// Indexes into a dictionary of so many `entries`. Snappy finds the runs among them.
pub fn push_indexes(out: &mut Vec<u8>, indexes: &[u32], entries: usize) {
    let width = width_of(entries as u64 - 1).max(1);
    out.push(width as u8);
    push_packed(out, indexes.len());
    pack(out, indexes, width);
}

/// `DELTA_BINARY_PACKED`. Differences wrap at the width of `T`, as readers expect.
pub fn push_deltas<T: Copy + Into<i64>>(out: &mut Vec<u8>, values: &[T]) {
    let unused_bits = u64::BITS - 8 * size_of::<T>() as u32;
    for number in [DELTA_BLOCK, DELTA_MINIBLOCKS, values.len()] {
        push_varint(out, number as u64);
    }
    push_zigzag(out, values.first().map_or(0, |&first| first.into()));
    let following = values.get(1..).unwrap_or_default();
    for (block, previous) in following.chunks(DELTA_BLOCK).zip(values.chunks(DELTA_BLOCK)) {
        let mut deltas = [0u64; DELTA_BLOCK];
        let mut least = i64::MAX;
        for ((delta, &value), &previous) in deltas.iter_mut().zip(block).zip(previous) {
            let difference = value.into().wrapping_sub(previous.into()) << unused_bits >> unused_bits;
            least = least.min(difference);
            *delta = difference as u64;
        }
        deltas[..block.len()].iter_mut().for_each(|delta| *delta = delta.wrapping_sub(least as u64));
        let (miniblocks, _) = deltas.as_chunks::<DELTA_MINIBLOCK>();
        let widths: [u32; DELTA_MINIBLOCKS] =
            std::array::from_fn(|index| width_of(miniblocks[index].iter().fold(0, |all, delta| all | delta)));
        push_zigzag(out, least);
        out.extend(widths.map(|width| width as u8));
        for (miniblock, width) in miniblocks.iter().zip(widths).filter(|&(_, width)| width > 0) {
            pack(out, miniblock, width);
        }
    }
}
