//! Reads a table back. INGEST looks at little more than its footer, and what it overlooks is lost without a word.

use std::io::{BufReader, Read, Seek, SeekFrom};

use graphferry_model::{Error, Result};
use graphferry_sort::varint;

use super::table::{
    CRC32C, FOOTER_BYTES, FOOTER_END, KEY_END, LZ4, PLAIN, PROPERTIES, TRAILER_BYTES, Totals, checksum, shared_bytes,
};

/// Checks a table's checksums, order, index and properties, and gives each of its keys with its value.
/// Gives their number.
pub fn check(file: impl Read + Seek, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<u64> {
    let mut blocks = Blocks::new(file)?;
    let [meta_index, index] = blocks.footer()?;
    let mut properties = None;
    entries(blocks.read(meta_index)?, &mut Vec::new(), 0, |name, mut value| {
        properties = properties.or(handle(&mut value).filter(|_| name == PROPERTIES));
        Ok(())
    })?;
    let mut stated = Vec::new();
    entries(
        blocks.read(properties.ok_or_else(|| fault("it has no properties"))?)?,
        &mut Vec::new(),
        0,
        |name, value| {
            stated.push((name.to_vec(), value.to_vec()));
            Ok(())
        },
    )?;

    let index = blocks.read(index)?.to_vec();
    let (mut totals, mut key, mut floor) = (Totals::default(), Vec::new(), Vec::new());
    entries(&index, &mut Vec::new(), KEY_END.len(), |ceiling, mut place| {
        let block = blocks.read(handle(&mut place).ok_or_else(|| fault("its index is malformed"))?)?;
        // The keys of a block lie above the index entry of the block before, up to its own.
        key.clone_from(&floor);
        entries(block, &mut key, KEY_END.len(), |key, value| {
            totals.add(key.len(), value.len());
            visit(key, value)
        })?;
        ceiling.clone_into(&mut floor);
        if key <= floor { Ok(()) } else { Err(fault("its index does not match its blocks")) }
    })?;
    let is_stated = |(name, value): &(&str, Vec<u8>)| stated.contains(&(name.as_bytes().to_vec(), value.clone()));
    match totals.properties().iter().find(|property| !is_stated(property)) {
        Some((name, _)) => Err(fault(&format!("its property {name} is missing or wrong"))),
        None => Ok(totals.entries),
    }
}

#[cold]
pub fn fault(what: &str) -> Error {
    Error::failed(what)
}

/// The offset and the length of a block.
type Handle = (u64, u64);

fn handle(bytes: &mut &[u8]) -> Option<Handle> {
    varint::take(bytes).zip(varint::take(bytes))
}

struct Blocks<R> {
    file: BufReader<R>,
    length: u64,
    position: u64,
    stored: Vec<u8>,
    plain: Vec<u8>,
}

impl<R: Read + Seek> Blocks<R> {
    fn new(mut file: R) -> Result<Self> {
        let length = file.seek(SeekFrom::End(0))?;
        let file = BufReader::with_capacity(128 << 10, file);
        Ok(Self { file, length, position: length, stored: Vec::new(), plain: Vec::new() })
    }

    fn fetch(&mut self, start: u64, length: u64) -> Result<()> {
        let end =
            start.checked_add(length).filter(|end| *end <= self.length).ok_or_else(|| fault("it is cut short"))?;
        self.file.seek_relative(start as i64 - self.position as i64)?;
        self.stored.resize(length as usize, 0);
        self.position = end;
        Ok(self.file.read_exact(&mut self.stored)?)
    }

    fn footer(&mut self) -> Result<[Handle; 2]> {
        self.fetch(self.length.saturating_sub(FOOTER_BYTES as u64), FOOTER_BYTES as u64)?;
        let handles = self.stored.strip_prefix(&[CRC32C]).and_then(|rest| rest.strip_suffix(&FOOTER_END));
        let handles = handles.and_then(|mut bytes| Some([handle(&mut bytes)?, handle(&mut bytes)?]));
        handles.ok_or_else(|| fault("its footer is malformed"))
    }

    fn read(&mut self, (start, length): Handle) -> Result<&[u8]> {
        self.fetch(start, length.saturating_add(TRAILER_BYTES as u64))?;
        let (mut block, trailer) = self.stored.split_at(length as usize);
        if trailer[1..] != checksum(block, trailer[0]) {
            return Err(fault("a block has the wrong checksum"));
        }
        if trailer[0] == PLAIN {
            return Ok(block);
        }
        self.plain.resize(varint::take(&mut block).unwrap_or(0) as u32 as usize, 0);
        match lz4_flex::decompress_into(block, &mut self.plain) {
            Ok(length) if length == self.plain.len() && trailer[0] == LZ4 => Ok(&self.plain),
            _ => Err(fault("a block cannot be decompressed")),
        }
    }
}

/// Gives the entries of a block, whose keys must rise from `key`, which is left at the last one. Each key
/// ends in `end_bytes` of [`KEY_END`], which are left out.
#[inline]
fn entries(
    block: &[u8],
    key: &mut Vec<u8>,
    end_bytes: usize,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let malformed = || fault("a block is malformed");
    let (rest, count) = block.split_last_chunk().ok_or_else(malformed)?;
    let length = rest.len().checked_sub(4 * u32::from_le_bytes(*count) as usize).ok_or_else(malformed)?;
    let (mut rest, restarts) = rest.split_at(length);
    let mut restarts = restarts.as_chunks().0.iter().map(|offset| u32::from_le_bytes(*offset) as usize);
    let mut restart = restarts.next().filter(|offset| *offset == 0).ok_or_else(malformed).map(Some)?;
    while !rest.is_empty() {
        let mut known = &key[..];
        if restart == Some(length - rest.len()) {
            (known, restart) = (&[], restarts.next());
        }
        let (shared, own, value) = entry(&mut rest, known.len(), end_bytes).ok_or_else(malformed)?;
        let before = &key[shared..];
        let alike = if before.first() == own.first() { shared_bytes(before, own) } else { 0 };
        if before.get(alike) >= own.get(alike) {
            return Err(fault("its keys are out of order"));
        }
        key.truncate(shared);
        key.extend_from_slice(own);
        visit(key, value)?;
    }
    restart.map_or(Ok(()), |_| Err(malformed()))
}

/// Takes an entry: how many bytes of the key before it shares, the rest of its key, and its value.
#[inline]
fn entry<'a>(rest: &mut &'a [u8], known: usize, end_bytes: usize) -> Option<(usize, &'a [u8], &'a [u8])> {
    let (shared, own, value) = (varint::take(rest)? as usize, varint::take(rest)?, varint::take(rest)?);
    let own = rest.split_off(..own as usize)?.strip_suffix(&KEY_END[..end_bytes])?;
    (shared <= known).then_some((shared, own, rest.split_off(..value as usize)?))
}
