//! Hadoop's codecs, which go by a file's extension.

use std::io;

pub use graphferry_files::codec::Bytes;
use graphferry_files::codec::Codec;
use graphferry_model::Result;

use crate::table::refusal;

type Open = fn(Bytes) -> io::Result<Bytes>;

/// What decompresses a file of this name, if it is compressed.
pub fn of(name: &str) -> Result<Option<Open>> {
    Ok(Some(match name.rsplit('.').next().unwrap_or_default() {
        "gz" => |bytes| Ok(Box::new(flate2::read::MultiGzDecoder::new(bytes))),
        "deflate" => |bytes| Codec::Deflate.open(bytes),
        "bz2" => |bytes| Ok(Box::new(bzip2::read::MultiBzDecoder::new(bytes))),
        "zst" => |bytes| Ok(Box::new(zstd::Decoder::new(bytes)?)),
        "snappy" => |bytes| Codec::HadoopSnappy.open(bytes),
        "lz4" => |bytes| Codec::HadoopLz4.open(bytes),
        "lzo" | "lzo_deflate" => return Err(refusal(format!("{name} is compressed with LZO, which is not supported"))),
        _ => return Ok(None),
    }))
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Read, Write};

    use super::*;

    #[test]
    fn joined_files_are_read_whole_and_a_cut_one_fails() {
        let text = b"1\x01one\n2\x01two\n".repeat(20);
        let block = |piece: Vec<u8>| {
            [&(text.len() as u32).to_be_bytes()[..], &(piece.len() as u32).to_be_bytes(), &piece].concat()
        };
        let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        zlib.write_all(&text).unwrap();
        let files = [
            ("a.deflate", zlib.finish().unwrap()),
            ("a.zst", zstd::encode_all(&text[..], 1).unwrap()),
            ("a.snappy", block(snap::raw::Encoder::new().compress_vec(&text).unwrap())),
            ("a.lz4", block(lz4_flex::compress(&text))),
        ];
        for (name, file) in files {
            let read = |bytes: &[u8]| {
                let mut plain = Vec::new();
                of(name).unwrap().unwrap()(Box::new(Cursor::new(bytes.to_vec())))?
                    .read_to_end(&mut plain)
                    .map(|_| plain)
            };
            assert_eq!(read(&file.repeat(2)).unwrap(), text.repeat(2), "{name}");
            assert!((1..file.len()).all(|length| read(&file[..length]).is_err()), "{name}");
        }
    }
}
