//! Compression of whole text files.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use graphferry_model::{Error, Result};
use zip::write::{SimpleFileOptions, ZipWriter};

use super::{Encoder, Piece, Placed};
use crate::format::Compression;
use crate::lzop;

/// Compresses each part on its own: gzip, zstd and bzip2 all read such members as one stream.
pub struct Squeezed {
    text: Box<dyn Encoder>,
    compression: Compression,
    head: Vec<u8>,
    joint: Vec<u8>,
}

impl Squeezed {
    pub fn new(text: Box<dyn Encoder>, compression: Compression) -> Result<Self> {
        let (head, joint) = (member(text.head(), compression)?, member(text.joint(), compression)?);
        Ok(Self { text, compression, head, joint })
    }
}

impl Encoder for Squeezed {
    fn head(&self) -> &[u8] {
        &self.head
    }

    fn joint(&self) -> &[u8] {
        &self.joint
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let piece = self.text.encode(rows)?;
        Ok(Piece { bytes: member(&piece.bytes, self.compression)?, ..piece })
    }

    fn tail(&self, pieces: &[Placed]) -> Result<Vec<u8>> {
        let tail = self.text.tail(pieces)?;
        // Even a file with no text needs one member.
        Ok(if pieces.is_empty() { compress(&tail, self.compression)? } else { member(&tail, self.compression)? })
    }
}

/// A file of `lzop`.
pub struct Lzop {
    text: Box<dyn Encoder>,
    head: Vec<u8>,
    joint: Vec<u8>,
}

impl Lzop {
    pub fn new(text: Box<dyn Encoder>) -> Result<Self> {
        Ok(Self {
            head: [lzop::header(), lzop::blocks(text.head())?].concat(),
            joint: lzop::blocks(text.joint())?,
            text,
        })
    }
}

impl Encoder for Lzop {
    fn head(&self) -> &[u8] {
        &self.head
    }

    fn joint(&self) -> &[u8] {
        &self.joint
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let piece = self.text.encode(rows)?;
        Ok(Piece { bytes: lzop::blocks(&piece.bytes)?, ..piece })
    }

    fn tail(&self, pieces: &[Placed]) -> Result<Vec<u8>> {
        Ok([&lzop::blocks(&self.text.tail(pieces)?)?[..], &lzop::END].concat())
    }
}

fn member(text: &[u8], compression: Compression) -> io::Result<Vec<u8>> {
    if text.is_empty() { Ok(Vec::new()) } else { compress(text, compression) }
}

fn compress(text: &[u8], compression: Compression) -> io::Result<Vec<u8>> {
    match compression {
        Compression::Gzip => {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(text)?;
            encoder.finish()
        }
        Compression::Bzip2 => {
            let mut encoder = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::default());
            encoder.write_all(text)?;
            encoder.finish()
        }
        Compression::Zstd => zstd::bulk::compress(text, zstd::DEFAULT_COMPRESSION_LEVEL),
        // An archive has no members to join, so `zip` packs the finished text.
        Compression::Zip => Ok(text.to_vec()),
    }
}

/// Writes a new archive that holds the file `text` as `name`.
pub fn zip(text: &Path, name: &str, archive: &Path) -> Result<()> {
    let pack = || {
        let mut text = File::open(text)?;
        let mut zip = ZipWriter::new(BufWriter::new(File::create_new(archive)?));
        zip.start_file(name, SimpleFileOptions::default().large_file(text.metadata()?.len() >= 1 << 31))?;
        io::copy(&mut text, &mut zip)?;
        zip.finish()?.into_inner()?.sync_all()
    };
    pack().map_err(|cause| Error::io("write", archive, cause))
}
