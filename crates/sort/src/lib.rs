//! Sorting by byte keys: [`order`] in memory, [`Sorter`] for more rows than fit there, and [`Spool`] for
//! records that must outlast the process.

mod external;
mod merge;
mod records;
mod spool;
mod tournament;
pub mod varint;

use arrow::array::{Array, BinaryArray, RecordBatch};
use arrow::compute::interleave_record_batch;
pub use external::Sorter;
use graphferry_model::Result;
pub use merge::Merge;
pub use spool::{Spool, SpoolBatch, pack};

/// Batches that are read one after another.
pub type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + Send + 'a>;

/// A row among several batches: the batch's index, then the row's.
pub type RowRef = (u32, u32);

/// The bytes that [`order`] needs for each row while it works.
pub const BYTES_PER_ROW: usize = size_of::<Entry>();

type Entry = (Prefix, RowRef);

/// Sixteen bytes of a key, padded with zeros. Comparing these needs no visit to the key.
type Prefix = (u64, u64);
const PREFIX_BYTES: usize = 16;

/// A tile of fewer rows, or more tiles, scatter the writes by the first key more than they gather the others.
const TILE_ROWS: usize = 40_000;
const MAX_TILES: usize = 16;

#[inline]
fn number(key: &[u8]) -> u128 {
    match key.first_chunk() {
        Some(bytes) => u128::from_be_bytes(*bytes),
        None => key
            .iter()
            .zip((0..PREFIX_BYTES).rev())
            .fold(0, |number, (&byte, place)| number | u128::from(byte) << (8 * place)),
    }
}

#[inline]
fn prefix(key: &[u8]) -> Prefix {
    let number = number(key);
    ((number >> 64) as u64, number as u64)
}

/// The rows in the order of their keys. Rows with equal keys keep their order.
pub fn order(keys: &[&BinaryArray]) -> Vec<RowRef> {
    let mut entries = Vec::with_capacity(keys.iter().map(|array| array.len()).sum());
    for (batch, array) in keys.iter().enumerate() {
        entries.extend((0..array.len()).map(|row| (prefix(array.value(row)), (batch as u32, row as u32))));
    }
    sort_from(&mut entries, 0, &|row| key(keys, row));
    entries.iter().map(|&(_, row)| row).collect()
}

/// Like [`order`], but within each of a few equally full ranges of the `second` keys, if there are any.
/// Also says of each row in that order whether it has the key of the one before.
pub fn order_in_tiles(keys: &[&BinaryArray], second: &[&BinaryArray]) -> (Vec<RowRef>, Vec<bool>) {
    let count: usize = keys.iter().map(|array| array.len()).sum();
    let tiles = (count / TILE_ROWS).clamp(1, MAX_TILES);
    let sample =
        second.iter().flat_map(|array| (0..array.len()).step_by(tiles * 8).map(|row| number(array.value(row))));
    let mut sample: Vec<u128> = sample.take(if tiles > 1 { usize::MAX } else { 0 }).collect();
    sample.sort_unstable();
    let bounds: Vec<u128> = (1..tiles).filter_map(|tile| sample.get(tile * sample.len() / tiles).copied()).collect();

    let mut by_tile: Vec<Vec<RowRef>> = vec![Vec::new(); bounds.len() + 1];
    for (batch, array) in keys.iter().enumerate() {
        for row in 0..array.len() {
            let place = second.get(batch).map_or(0, |second| number(second.value(row)));
            by_tile[bounds.partition_point(|bound| *bound <= place)].push((batch as u32, row as u32));
        }
    }
    let (mut rows, mut repeats, mut entries) = (Vec::with_capacity(count), Vec::with_capacity(count), Vec::new());
    for tile in by_tile {
        entries.clear();
        entries.extend(tile.into_iter().map(|row| (prefix(key(keys, row)), row)));
        sort_from(&mut entries, 0, &|row| key(keys, row));
        rows.extend(entries.iter().map(|&(_, row)| row));
        repeats.extend(entries.first().map(|_| false));
        // Equal keys went through the same rounds of sorting, so their prefixes are equal too.
        repeats.extend(
            entries.windows(2).map(|pair| pair[0].0 == pair[1].0 && key(keys, pair[0].1) == key(keys, pair[1].1)),
        );
    }
    (rows, repeats)
}

fn key<'a>(keys: &[&'a BinaryArray], (batch, row): RowRef) -> &'a [u8] {
    keys[batch as usize].value(row as usize)
}

/// Sorts entries whose keys agree on the first `depth` bytes, and whose prefixes hold the next ones.
fn sort_from<'a>(entries: &mut [Entry], depth: usize, key: &impl Fn(RowRef) -> &'a [u8]) {
    const MAX_DEPTH: usize = 8 * PREFIX_BYTES;
    entries.sort_unstable_by_key(|&((high, low), _)| u128::from(high) << 64 | u128::from(low));
    let depth = depth + PREFIX_BYTES;
    for ties in entries.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties.len() > 1) {
        // Ids with a long common start, and the edges of a hub, tie in bulk.
        if ties.len() > 8 && depth < MAX_DEPTH && ties.iter().any(|&(_, row)| key(row).len() > depth) {
            for (next, row) in ties.iter_mut() {
                *next = prefix(key(*row).get(depth..).unwrap_or_default());
            }
            sort_from(ties, depth, key);
        } else {
            ties.sort_unstable_by_key(|&(_, row)| (key(row), row));
        }
    }
}

/// The bytes of a batch's values.
pub fn bytes_of(rows: &RecordBatch) -> usize {
    rows.columns().iter().map(|array| array.to_data().get_slice_memory_size().unwrap_or(0)).sum()
}

/// A file under `dir` that has no name, so that not even a crash leaves it behind.
pub fn scratch_file(dir: &std::path::Path) -> std::io::Result<std::fs::File> {
    std::fs::create_dir_all(dir)?;
    tempfile::tempfile_in(dir)
}

/// The given rows of `batches`, as one batch.
pub fn gather(batches: &[&RecordBatch], rows: impl IntoIterator<Item = RowRef>) -> Result<RecordBatch> {
    let rows: Vec<_> = rows.into_iter().map(|(batch, row)| (batch as usize, row as usize)).collect();
    Ok(interleave_record_batch(batches, &rows)?)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, AsArray, UInt32Array};
    use arrow::datatypes::UInt32Type;

    use super::*;

    /// Keys of few letters and many lengths, so that prefixes tie and padding matters.
    pub fn keys(count: usize) -> Vec<Vec<u8>> {
        let mut random = fastrand::Rng::with_seed(3);
        let mut key = || {
            let start = vec![0; [0, 15, 16, 40, 200][random.usize(..5)]];
            [start, (0..random.usize(..6)).map(|_| random.u8(..3)).collect()].concat()
        };
        (0..count).map(|_| key()).collect()
    }

    #[test]
    fn order_is_that_of_a_stable_sort() {
        let keys = keys(5000);
        let arrays: Vec<_> = keys.chunks(1000).map(BinaryArray::from_iter_values).collect();
        let mut expected: Vec<u32> = (0..5000).collect();
        expected.sort_by_key(|&row| &keys[row as usize]);
        let (sorted, repeats) = order_in_tiles(&arrays.iter().collect::<Vec<_>>(), &[]);
        let key = |place: usize| &keys[expected[place] as usize];
        assert!((0..5000).all(|place| repeats[place] == (place > 0 && key(place) == key(place - 1))));
        assert_eq!(sorted.iter().map(|(batch, row)| batch * 1000 + row).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn tiles_are_ranges_of_the_second_key_and_sorted_by_the_first() {
        let mut random = fastrand::Rng::with_seed(4);
        let edges: Vec<[u8; 2]> = (0..3 * TILE_ROWS).map(|_| [random.u8(..), random.u8(..)]).collect();
        let (keys, second) =
            (BinaryArray::from_iter_values(&edges), BinaryArray::from_iter_values(edges.iter().map(|edge| &edge[1..])));
        let (rows, repeats) = order_in_tiles(&[&keys], &[&second]);
        let sorted: Vec<[u8; 2]> = rows.iter().map(|&(_, row)| edges[row as usize]).collect();
        let tiles: Vec<_> = sorted.chunk_by(|a, b| a <= b).collect();
        assert!(tiles.len() == 3 && tiles.iter().all(|tile| tile.len().abs_diff(TILE_ROWS) < TILE_ROWS / 10));
        let seconds = |tile: &[[u8; 2]]| tile.iter().map(|edge| edge[1]).collect::<Vec<_>>();
        assert!(tiles.windows(2).all(|pair| seconds(pair[0]).iter().max() < seconds(pair[1]).iter().min()));
        assert!((1..sorted.len()).all(|place| repeats[place] == (sorted[place] == sorted[place - 1])));
    }

    #[test]
    fn the_external_sort_keeps_every_row_with_its_key() {
        let keys = keys(20_000);
        for budget in [1, 300_000, usize::MAX] {
            let dir = tempfile::tempdir().unwrap();
            let sorter = Sorter::new(budget, dir.path());
            for (number, chunk) in keys.chunks(500).enumerate() {
                let key: ArrayRef = Arc::new(BinaryArray::from_iter_values(chunk));
                let row: ArrayRef =
                    Arc::new(UInt32Array::from_iter_values((0..500).map(|row| number as u32 * 500 + row)));
                sorter.push(RecordBatch::try_from_iter([("key", key), ("row", row)]).unwrap()).unwrap();
            }
            let mut sorted = Vec::new();
            for batch in sorter.finish().unwrap().map(Result::unwrap) {
                let rows = batch.column(1).as_primitive::<UInt32Type>();
                for (key, &row) in batch.column(0).as_binary::<i32>().iter().flatten().zip(rows.values()) {
                    assert_eq!(key, keys[row as usize]);
                    sorted.push(row);
                }
            }
            assert!(sorted.is_sorted_by_key(|&row| &keys[row as usize]));
            sorted.sort_unstable();
            assert!(sorted.into_iter().eq(0..20_000));
        }
    }
}
