//! The compressions that are only read.

use std::io::{self, BufRead, BufReader, Cursor, Read};

/// Bytes to read.
pub type Bytes = Box<dyn Read + Send>;

/// Far above Hadoop's 256 KiB.
const MAX_BLOCK: usize = 64 << 20;
/// Four times what `xz -9` needs.
const MAX_DICTIONARY_KIB: u32 = 256 << 10;

/// A compression that no file's name gives away, or that we do not write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    /// The format of `xz`.
    Xz,
    /// The one before it.
    Lzma,
    /// Zlib streams.
    Deflate,
    /// LZ4 frames.
    Lz4,
    /// The format of `lzop`.
    Lzo,
    /// Snappy's own framing.
    Snappy,
    /// LZ4 in Hadoop's blocks.
    HadoopLz4,
    /// Snappy in Hadoop's blocks.
    HadoopSnappy,
}

impl Codec {
    /// The one that a value of the option `compression` names.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "xz" => Self::Xz,
            "lzma" => Self::Lzma,
            "deflate" => Self::Deflate,
            "lz4" => Self::Lz4,
            "lzo" => Self::Lzo,
            "snappy" => Self::Snappy,
            "hadoop-lz4" => Self::HadoopLz4,
            "hadoop-snappy" => Self::HadoopSnappy,
            _ => return None,
        })
    }

    /// The bytes, decompressed.
    pub fn open(self, bytes: Bytes) -> io::Result<Bytes> {
        Ok(match self {
            Self::Xz => Box::new(lzma_rust2::XzReader::new(BufReader::new(bytes), true)),
            Self::Lzma => {
                Box::new(lzma_rust2::LzmaReader::new_mem_limit(BufReader::new(bytes), MAX_DICTIONARY_KIB, None)?)
            }
            Self::Deflate => Box::new(Deflated(Some(flate2::bufread::ZlibDecoder::new(BufReader::new(bytes))))),
            Self::Lz4 => Box::new(Frames {
                decoder: lz4_flex::frame::FrameDecoder::new(Unended(BufReader::new(bytes))),
                is_between: true,
            }),
            Self::Lzo => Box::new(crate::lzop::Reader::new(bytes)),
            Self::Snappy => Box::new(snap::read::FrameDecoder::new(bytes)),
            Self::HadoopLz4 => {
                Blocks::open(bytes, |from, to| lz4_flex::decompress_into(from, to).map_err(io::Error::other))
            }
            Self::HadoopSnappy => Blocks::open(bytes, |from, to| Ok(snap::raw::Decoder::new().decompress(from, to)?)),
        })
    }
}

/// LZ4 frames, one after another. The decoder stops after each.
struct Frames {
    decoder: lz4_flex::frame::FrameDecoder<Unended>,
    is_between: bool,
}

impl Read for Frames {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !(buffer.is_empty() || self.is_between && self.decoder.get_mut().0.fill_buf()?.is_empty()) {
            let count = self.decoder.read(buffer)?;
            self.is_between = count == 0;
            if count > 0 {
                return Ok(count);
            }
        }
        Ok(0)
    }
}

/// Bytes that must not end while they are read. The decoder would take a frame that is cut between blocks for a whole one.
struct Unended(BufReader<Bytes>);

impl Read for Unended {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other("it ends inside a frame")),
            count => Ok(count),
        }
    }
}

/// Zlib streams, one after another, as joined files have them.
struct Deflated(Option<flate2::bufread::ZlibDecoder<BufReader<Bytes>>>);

impl Read for Deflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(stream) = &mut self.0 {
            match stream.read(buffer)? {
                0 if !buffer.is_empty() && !stream.get_mut().fill_buf()?.is_empty() => {
                    self.0 = self.0.take().map(|ended| flate2::bufread::ZlibDecoder::new(ended.into_inner()));
                }
                count => return Ok(count),
            }
        }
        Ok(0)
    }
}

/// Blocks that give their plain length, and then compressed pieces that each give their own.
struct Blocks {
    source: BufReader<Bytes>,
    decompress: fn(&[u8], &mut [u8]) -> io::Result<usize>,
    block: Cursor<Vec<u8>>,
}

impl Blocks {
    fn open(source: Bytes, decompress: fn(&[u8], &mut [u8]) -> io::Result<usize>) -> Bytes {
        Box::new(Self { source: BufReader::new(source), decompress, block: Cursor::default() })
    }

    /// Zeros, as many as the next number says.
    fn room(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.source.read_exact(&mut length)?;
        match u32::from_be_bytes(length) as usize {
            length @ ..=MAX_BLOCK => Ok(vec![0; length]),
            _ => Err(io::Error::other("it is not in Hadoop's form of this compression")),
        }
    }
}

impl Read for Blocks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.source.fill_buf()?.is_empty() {
            let (mut block, mut filled) = (self.room()?, 0);
            while filled < block.len() {
                let mut piece = self.room()?;
                self.source.read_exact(&mut piece)?;
                filled += (self.decompress)(&piece, &mut block[filled..])?;
            }
            self.block = Cursor::new(block);
        }
        self.block.read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn joined_files_are_read_whole_and_a_cut_one_fails() {
        let text = b"1,one\n".to_vec();
        let mut lz4 = lz4_flex::frame::FrameEncoder::new(Vec::new());
        lz4.write_all(&text).unwrap();
        let mut snappy = snap::write::FrameEncoder::new(Vec::new());
        snappy.write_all(&text).unwrap();
        let xz = b"\xfd\x37\x7a\x58\x5a\x00\x00\x04\xe6\xd6\xb4\x46\x02\x00\x21\x01\x0c\x00\x00\x00\x8f\x98\x41\x9c\x01\x00\x05\x31\x2c\x6f\x6e\x65\x0a\x00\x00\x00\x21\x5c\x8b\x35\x44\x39\x26\xc9\x00\x01\x1e\x06\xc1\x2f\xa4\x1d\x1f\xb6\xf3\x7d\x01\x00\x00\x00\x00\x04\x59\x5a";
        let read = |codec: Codec, bytes: &[u8]| {
            let mut plain = Vec::new();
            codec.open(Box::new(Cursor::new(bytes.to_vec())))?.read_to_end(&mut plain).map(|_| plain)
        };
        // Snappy's framing has no end, so only a cut inside a chunk shows.
        let files = [
            (Codec::Xz, xz.to_vec(), 1),
            (Codec::Lz4, lz4.finish().unwrap(), 1),
            (Codec::Snappy, snappy.into_inner().unwrap(), 11),
        ];
        for (codec, file, shortest) in files {
            assert_eq!(read(codec, &file.repeat(2)).unwrap(), text.repeat(2), "{codec:?}");
            assert!((shortest..file.len()).all(|length| read(codec, &file[..length]).is_err()), "{codec:?}");
        }
        let lzma = b"\x5d\x00\x00\x04\x00\xff\xff\xff\xff\xff\xff\xff\xff\x00\x18\x8b\x0a\x67\x69\x94\x04\x07\xf6\x7f\xff\xfe\xe0\x70\x00";
        assert_eq!(read(Codec::Lzma, lzma).unwrap(), text);
        assert!(read(Codec::Lzma, &lzma[..20]).is_err());
    }
}
