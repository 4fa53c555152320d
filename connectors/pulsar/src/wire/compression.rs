//! How an entry's payload is compressed.

use std::io::{Read, Write};
use std::str::FromStr;

use super::MAX_BYTES;

/// In the order of their numbers on the wire.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Compression {
    #[default]
    None,
    Lz4,
    Zlib,
    Zstd,
    Snappy,
}

impl Compression {
    pub const ALL: [Self; 5] = [Self::None, Self::Lz4, Self::Zlib, Self::Zstd, Self::Snappy];

    pub fn shrink(self, bytes: Vec<u8>) -> std::io::Result<Vec<u8>> {
        match self {
            Self::None => Ok(bytes),
            Self::Lz4 => Ok(lz4_flex::block::compress(&bytes)),
            Self::Zlib => {
                let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(&bytes).and_then(|()| encoder.finish())
            }
            Self::Zstd => zstd::bulk::compress(&bytes, 3),
            Self::Snappy => Ok(snap::raw::Encoder::new().compress_vec(&bytes)?),
        }
    }

    /// The `size` bytes that were compressed in the way with this `number`.
    pub fn expand(number: i32, bytes: &[u8], size: usize) -> Result<Vec<u8>, &'static str> {
        if size > MAX_BYTES {
            return Err("it is larger than 128 MiB");
        }
        let mut whole = vec![0; size];
        let filled = match Self::ALL.get(number as usize) {
            Some(Self::Lz4) => lz4_flex::block::decompress_into(bytes, &mut whole).ok(),
            // Java's client flushes the stream and never ends it.
            Some(Self::Zlib) => flate2::bufread::ZlibDecoder::new(bytes).read_exact(&mut whole).ok().map(|()| size),
            Some(Self::Zstd) => zstd::bulk::decompress_to_buffer(bytes, &mut whole[..]).ok(),
            Some(Self::Snappy) => snap::raw::Decoder::new().decompress(bytes, &mut whole).ok(),
            Some(Self::None) | None => return Err("its compression is unknown"),
        };
        (filled == Some(size)).then_some(whole).ok_or("it cannot be decompressed")
    }
}

impl FromStr for Compression {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = Self::ALL.into_iter().find(|known| format!("{known:?}").eq_ignore_ascii_case(name));
        known.ok_or("choose from `none`, `lz4`, `zlib`, `zstd` and `snappy`")
    }
}
