//! The files of `lzop`, as Hadoop's programs write them: a header, blocks of LZO1X, and a zero.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use adler2::adler32_slice;

use crate::codec::Bytes;

const MAGIC: &[u8] = b"\x89LZO\0\r\n\x1a\n";
/// What Hadoop's readers have room for.
const BLOCK: usize = 256 << 10;
const MAX_BLOCK: usize = 64 << 20;
/// The flags that each put a checksum before a block: Adler-32 and CRC-32 of its plain bytes, then of its packed ones.
const CHECKSUMS: [u32; 4] = [0x1, 0x100, 0x2, 0x200];
/// The flags of a filter and of an extra field.
const UNSUPPORTED: u32 = 0x840;

/// What a file ends with.
pub const END: [u8; 4] = [0; 4];

/// What a file starts with.
pub fn header() -> Vec<u8> {
    let (versions, method, level) = ([0x10, 0x10, 0x20, 0x50, 0x09, 0x40], 1, 5);
    let (mode, times_and_name) = (0o100_644_u32.to_be_bytes(), [0; 9]);
    let fields = [&versions[..], &[method, level], &CHECKSUMS[0].to_be_bytes(), &mode, &times_and_name].concat();
    [MAGIC, &fields, &adler32_slice(&fields).to_be_bytes()].concat()
}

/// The blocks that hold some bytes.
pub fn blocks(bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut out = Vec::new();
    for plain in bytes.chunks(BLOCK) {
        let packed = lzokay_native::compress(plain).map_err(io::Error::other)?;
        let stored = if packed.len() < plain.len() { &packed } else { plain };
        out.extend([plain.len() as u32, stored.len() as u32, adler32_slice(plain)].map(u32::to_be_bytes).concat());
        out.extend_from_slice(stored);
    }
    Ok(out)
}

/// Reads files, one after another.
pub struct Reader {
    source: BufReader<Bytes>,
    /// Those of the file that is being read.
    flags: Option<u32>,
    block: Cursor<Vec<u8>>,
}

impl Reader {
    pub fn new(source: Bytes) -> Self {
        Self { source: BufReader::new(source), flags: None, block: Cursor::default() }
    }

    fn bytes(&mut self, count: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count];
        self.source.read_exact(&mut bytes).map(|()| bytes)
    }

    fn number(&mut self, width: usize) -> io::Result<u32> {
        Ok(self.bytes(width)?.iter().fold(0, |number, byte| number << 8 | u32::from(*byte)))
    }

    fn read_header(&mut self) -> io::Result<u32> {
        let is_known = self.bytes(MAGIC.len())? == MAGIC && self.number(2)? >= 0x940;
        let flags = self.bytes(6).and_then(|_| self.number(4))?;
        if !is_known || flags & UNSUPPORTED != 0 {
            return Err(io::Error::other("it is not a plain file of lzop"));
        }
        let name = self.bytes(12).and_then(|_| self.number(1))?;
        self.bytes(name as usize + 4).map(|_| flags)
    }

    /// The next block, or nothing at the end of a file.
    fn read_block(&mut self, flags: u32) -> io::Result<Vec<u8>> {
        let length = self.number(4)? as usize;
        if length == 0 {
            return Ok(Vec::new());
        }
        let stored = self.number(4)? as usize;
        if length > MAX_BLOCK || stored > length {
            return Err(io::Error::other("a block has an impossible length"));
        }
        let mut sums = [None; 4];
        for (sum, flag) in sums.iter_mut().zip(CHECKSUMS).take(if stored < length { 4 } else { 2 }) {
            *sum = (flags & flag != 0).then(|| self.number(4)).transpose()?;
        }
        let mut block = self.bytes(stored)?;
        if stored < length {
            // The decoder trusts the distances that it reads.
            let unpacked = std::panic::catch_unwind(|| lzokay_native::decompress_all(&block, Some(length)).ok());
            block = unpacked.ok().flatten().unwrap_or_default();
        }
        let crc = || {
            let mut crc = flate2::Crc::new();
            crc.update(&block);
            crc.sum()
        };
        let is_wrong =
            sums[0].is_some_and(|sum| sum != adler32_slice(&block)) || sums[1].is_some_and(|sum| sum != crc());
        if block.len() != length || is_wrong { Err(io::Error::other("a block is damaged")) } else { Ok(block) }
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && (self.flags.is_some() || !self.source.fill_buf()?.is_empty()) {
            let flags = self.flags.map_or_else(|| self.read_header(), Ok)?;
            self.block = Cursor::new(self.read_block(flags)?);
            self.flags = (!self.block.get_ref().is_empty()).then_some(flags);
        }
        self.block.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_written_reads_back_unless_it_is_cut() {
        let read = |file: &[u8]| {
            let mut plain = Vec::new();
            Reader::new(Box::new(Cursor::new(file.to_vec()))).read_to_end(&mut plain).map(|_| plain)
        };
        for text in [b"a".to_vec(), b"1,one\n".repeat(50_000)] {
            let file = [header(), blocks(&text).unwrap(), END.to_vec()].concat();
            assert!(read(&file.repeat(2)).unwrap() == text.repeat(2));
            assert!([5, 40, file.len() - 4].iter().all(|length| read(&file[..*length]).is_err()));
        }
    }

    #[test]
    fn a_damaged_file_gives_an_error() {
        let file = [header(), blocks(&b"1,one\n".repeat(20)).unwrap(), END.to_vec()].concat();
        graphferry_damage::survives(&[file], 2000, |file| {
            Reader::new(Box::new(Cursor::new(file.to_vec()))).read_to_end(&mut Vec::new()).is_ok()
        });
    }
}
