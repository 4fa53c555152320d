//! Writes a RocksDB table for ingestion: blocks of entries, an index of them, properties and a footer.

use std::io::{self, Write};

use graphferry_sort::varint;
use lz4_flex::block::{CompressTable, compress_into_with_table, get_maximum_output_size};

/// What storaged is shipped with. Each look-up decompresses one block.
const BLOCK_BYTES: usize = 8 << 10;
/// One entry in so many has its whole key.
const RESTART_INTERVAL: usize = 16;
const FILE_BYTES: u64 = 256 << 20;
/// Wide ids compress so well that the index, which is held in memory, could outgrow its file.
const INDEX_BYTES: usize = 4 << 20;

/// Follows each key: it sets a value, with sequence number 0.
pub const KEY_END: [u8; 8] = 1u64.to_le_bytes();
pub const PLAIN: u8 = 0;
pub const LZ4: u8 = 4;
/// A block is followed by its compression and its checksum.
pub const TRAILER_BYTES: usize = 5;
/// A footer is the kind of checksum, two handles padded to 40 bytes, and then the format version and the magic number.
pub const FOOTER_BYTES: usize = 53;
pub const CRC32C: u8 = 1;
pub const FOOTER_END: [u8; 12] = [2, 0, 0, 0, 0xf7, 0xcf, 0xf4, 0x85, 0xb7, 0x41, 0xe2, 0x88];
pub const PROPERTIES: &[u8] = b"rocksdb.properties";

/// The checksum of a block and its compression.
pub fn checksum(block: &[u8], compression: u8) -> [u8; 4] {
    crc32c::crc32c_append(crc32c::crc32c(block), &[compression])
        .rotate_right(15)
        .wrapping_add(0xa282_ead8)
        .to_le_bytes()
}

/// What a table says of its entries.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub entries: u64,
    /// With [`KEY_END`].
    pub key_bytes: u64,
    pub value_bytes: u64,
}

impl Totals {
    #[inline]
    pub fn add(&mut self, key: usize, value: usize) {
        self.entries += 1;
        self.key_bytes += (key + KEY_END.len()) as u64;
        self.value_bytes += value as u64;
    }

    /// The properties that storaged cannot do without, by name: it refuses the table, or divides by zero.
    pub fn properties(self) -> Vec<(&'static str, Vec<u8>)> {
        vec![
            ("rocksdb.comparator", b"leveldb.BytewiseComparator".to_vec()),
            ("rocksdb.external_sst_file.global_seqno", vec![0; 8]),
            ("rocksdb.external_sst_file.version", 2u32.to_le_bytes().to_vec()),
            ("rocksdb.num.entries", numbers(&[self.entries])),
            ("rocksdb.raw.key.size", numbers(&[self.key_bytes])),
            ("rocksdb.raw.value.size", numbers(&[self.value_bytes])),
        ]
    }
}

fn numbers(numbers: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    numbers.iter().for_each(|&number| varint::append(&mut bytes, number));
    bytes
}

/// The number of bytes that two keys start with alike.
#[inline]
pub fn shared_bytes(a: &[u8], b: &[u8]) -> usize {
    let mut shared = 0;
    for (a, b) in a.as_chunks().0.iter().zip(b.as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if difference != 0 {
            return shared + difference.trailing_zeros() as usize / 8;
        }
        shared += 8;
    }
    shared + a[shared..].iter().zip(&b[shared..]).take_while(|(a, b)| a == b).count()
}

#[derive(Default)]
struct Block {
    bytes: Vec<u8>,
    restarts: Vec<[u8; 4]>,
}

impl Block {
    #[inline]
    fn restart(&mut self) {
        self.restarts.push((self.bytes.len() as u32).to_le_bytes());
    }

    #[inline]
    fn lengths(&mut self, shared: usize, own: usize, value: usize) {
        [shared, own, value].into_iter().for_each(|length| varint::append(&mut self.bytes, length as u64));
    }

    fn add_whole(&mut self, key: &[u8], value: &[u8]) {
        self.restart();
        self.lengths(0, key.len(), value.len());
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
    }

    fn seal(&mut self) -> &[u8] {
        self.bytes.extend_from_slice(self.restarts.as_flattened());
        self.bytes.extend_from_slice(&(self.restarts.len() as u32).to_le_bytes());
        self.restarts.clear();
        &self.bytes
    }
}

struct Output<W> {
    file: W,
    length: u64,
}

impl<W: Write> Output<W> {
    /// Writes a block, and gives its handle.
    fn put(&mut self, block: &[u8], compression: u8) -> io::Result<Vec<u8>> {
        let handle = numbers(&[self.length, block.len() as u64]);
        [block, &[compression], &checksum(block, compression)].iter().try_for_each(|part| self.file.write_all(part))?;
        self.length += (block.len() + TRAILER_BYTES) as u64;
        Ok(handle)
    }
}

/// A table that is being written. It has no filter: that would only spare a read for ids that it lacks.
pub struct TableWriter<W> {
    out: Output<W>,
    block: Block,
    in_block: usize,
    index: Block,
    last_key: Vec<u8>,
    totals: Totals,
    packed: Vec<u8>,
    matches: CompressTable,
}

impl<W: Write> TableWriter<W> {
    pub fn new(file: W) -> Self {
        Self {
            out: Output { file, length: 0 },
            block: Block::default(),
            in_block: 0,
            index: Block::default(),
            last_key: Vec::new(),
            totals: Totals::default(),
            packed: Vec::new(),
            matches: CompressTable::small(),
        }
    }

    /// Whether further entries should go into another table.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.out.length >= FILE_BYTES || self.index.bytes.len() >= INDEX_BYTES
    }

    /// Adds an entry whose key is above the last one. Its value is `row`, then `time` if there is one.
    #[inline]
    pub fn add(&mut self, key: &[u8], row: &[u8], time: Option<[u8; 8]>) -> io::Result<()> {
        let mut shared = shared_bytes(&self.last_key, key);
        if self.block.bytes.len() >= BLOCK_BYTES {
            // The start of this key parts the blocks as well as the whole key before it.
            self.end_block(key.get(..=shared).filter(|start| start.len() < key.len()))?;
        }
        if self.in_block.is_multiple_of(RESTART_INTERVAL) {
            self.block.restart();
            shared = 0;
        }
        let value_bytes = row.len() + time.map_or(0, |time| time.len());
        self.block.lengths(shared, key.len() - shared + KEY_END.len(), value_bytes);
        self.block.bytes.extend_from_slice(&key[shared..]);
        self.block.bytes.extend_from_slice(&KEY_END);
        self.block.bytes.extend_from_slice(row);
        if let Some(time) = time {
            self.block.bytes.extend_from_slice(&time);
        }
        self.in_block += 1;
        self.totals.add(key.len(), value_bytes);
        key.clone_into(&mut self.last_key);
        Ok(())
    }

    fn end_block(&mut self, separator: Option<&[u8]>) -> io::Result<()> {
        let plain = self.block.seal();
        let length = numbers(&[plain.len() as u64]);
        self.packed.resize(self.packed.len().max(length.len() + get_maximum_output_size(plain.len())), 0);
        let (start, rest) = self.packed.split_at_mut(length.len());
        start.copy_from_slice(&length);
        let packed =
            length.len() + compress_into_with_table(plain, rest, &mut self.matches).map_err(io::Error::other)?;
        let (block, compression) = if packed < plain.len() { (&self.packed[..packed], LZ4) } else { (plain, PLAIN) };
        let handle = self.out.put(block, compression)?;
        self.index.add_whole(&[separator.unwrap_or(&self.last_key), &KEY_END].concat(), &handle);
        self.block.bytes.clear();
        self.in_block = 0;
        Ok(())
    }

    /// Ends a table that has at least one entry, and gives their number.
    pub fn finish(mut self) -> io::Result<u64> {
        self.end_block(None)?;
        let (data_bytes, blocks) = (self.out.length, self.index.restarts.len() as u64);
        let index = self.out.put(self.index.seal(), PLAIN)?;

        let mut properties = self.totals.properties();
        properties.extend([
            ("rocksdb.compression", b"LZ4".to_vec()),
            ("rocksdb.data.size", numbers(&[data_bytes])),
            ("rocksdb.index.size", numbers(&[self.out.length - data_bytes])),
            ("rocksdb.num.data.blocks", numbers(&[blocks])),
        ]);
        properties.sort();
        let (mut block, mut meta_index) = (Block::default(), Block::default());
        properties.iter().for_each(|(name, value)| block.add_whole(name.as_bytes(), value));
        meta_index.add_whole(PROPERTIES, &self.out.put(block.seal(), PLAIN)?);

        let mut footer = [vec![CRC32C], self.out.put(meta_index.seal(), PLAIN)?, index].concat();
        footer.resize(FOOTER_BYTES - FOOTER_END.len(), 0);
        footer.extend_from_slice(&FOOTER_END);
        self.out.file.write_all(&footer)?;
        self.out.file.flush()?;
        Ok(self.totals.entries)
    }
}

/// A table that does nothing but delete a key.
pub fn deleting(key: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut table = TableWriter::new(&mut bytes);
    table.add(key, &[], None)?;
    let end = table.block.bytes.len() - KEY_END.len();
    table.block.bytes[end..].fill(0);
    table.finish()?;
    Ok(bytes)
}
