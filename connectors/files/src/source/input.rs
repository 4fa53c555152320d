//! One input file, and its bytes once they are decompressed and decoded.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use graphferry_model::{Error, Result};
use graphferry_stores::Object;

use super::view::View;
pub use crate::codec::Bytes;
use crate::codec::Codec;
use crate::format::{Compression, Format};

/// A file, or a member of an archive.
#[derive(Debug, Clone)]
pub struct Input {
    /// As the user would name it, from the current folder.
    pub name: Arc<str>,
    /// As the job names it, which holds wherever a run is resumed.
    pub key: String,
    pub object: Object,
    pub member: Option<Member>,
    pub compression: Option<Compression>,
    pub codec: Option<Codec>,
    pub view: Option<View>,
    pub format: Option<Format>,
    /// The name without its folders and known extensions.
    pub stem: String,
    /// The folders between the listed one and the file, other than partitions.
    pub folders: Vec<String>,
    /// The `key=value` folders.
    pub partitions: Vec<(String, Option<String>)>,
    /// A file that holds this one's header.
    pub header: Option<Arc<Input>>,
}

/// Where a member is in its archive, so that reading it does not read the archive's index again.
#[derive(Debug, Clone)]
pub struct Member {
    start: u64,
    size: u64,
    packing: Packing,
}

#[derive(Debug, Clone)]
enum Packing {
    Zip {
        method: zip::CompressionMethod,
        encrypted: bool,
        crc: u32,
    },
    /// The whole archive can be compressed.
    Tar(Option<Compression>),
}

/// The files in a tar archive, by name.
pub fn tar_members(archive: &Input) -> Result<Vec<(String, Member)>> {
    let is_gzip = archive.name.ends_with(".tgz").then_some(Compression::Gzip);
    let compression = archive.compression.or(is_gzip);
    let mut tar = tar::Archive::new(archive.decompress(Box::new(archive.object.open(0)?), compression)?);
    let mut list = || {
        let mut members = Vec::new();
        for entry in tar.entries()? {
            let entry = entry?;
            if entry.header().entry_type().is_file() {
                let member =
                    Member { start: entry.raw_file_position(), size: entry.size(), packing: Packing::Tar(compression) };
                members.push((entry.path()?.to_string_lossy().trim_start_matches("./").to_owned(), member));
            }
        }
        Ok(members)
    };
    let members = list().map_err(|cause| archive.failure(cause))?;
    // A checksum comes at the end.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(|cause| archive.failure(cause))?;
    Ok(members)
}

/// The files in a zip archive, by name.
pub fn members(archive: &Object) -> Result<Vec<(String, Member)>> {
    let corrupt = |cause| Error::usage(format!("cannot read {archive}: {cause}"));
    let mut zip = zip::ZipArchive::new(BufReader::new(archive.open(0)?)).map_err(corrupt)?;
    let mut members = Vec::new();
    for index in 0..zip.len() {
        let file = zip.by_index_raw(index).map_err(corrupt)?;
        if file.is_file() {
            let (start, size, crc) = (file.data_start(), file.compressed_size(), file.crc32());
            let member = Member {
                start,
                size,
                packing: Packing::Zip { method: file.compression(), encrypted: file.encrypted(), crc },
            };
            members.push((file.name().replace('\\', "/"), member));
        }
    }
    Ok(members)
}

impl Input {
    /// Whether its bytes are stored as they are, so that reading can start anywhere.
    pub fn is_plain(&self) -> bool {
        self.member.is_none() && self.compression.is_none() && self.codec.is_none() && self.view.is_none()
    }

    /// Its bytes, decompressed.
    pub fn bytes(&self) -> Result<Bytes> {
        let stored: Bytes = match &self.member {
            None => Box::new(self.object.open(0)?),
            Some(member) => self.unpack(member)?,
        };
        let bytes = match self.codec {
            Some(codec) => codec.open(stored).map_err(|cause| self.failure(cause))?,
            None => self.decompress(stored, self.compression)?,
        };
        self.view.iter().try_fold(bytes, |bytes, view| view.open(bytes)).map_err(|cause| self.failure(cause))
    }

    fn decompress(&self, stored: Bytes, compression: Option<Compression>) -> Result<Bytes> {
        Ok(match compression {
            None => stored,
            Some(Compression::Gzip) => Box::new(flate2::read::MultiGzDecoder::new(stored)),
            Some(Compression::Zstd) => Box::new(zstd::Decoder::new(stored).map_err(|cause| self.failure(cause))?),
            Some(Compression::Bzip2) => Box::new(bzip2::read::MultiBzDecoder::new(stored)),
            // Listing replaces every archive that it can open by its members.
            Some(Compression::Zip) => {
                members(&self.object)?;
                return Err(Error::usage(format!("{} is an archive inside an archive", self.name)).help("unpack it"));
            }
        })
    }

    fn unpack(&self, member: &Member) -> Result<Bytes> {
        let (method, encrypted, crc) = match member.packing {
            Packing::Zip { method, encrypted, crc } => (method, encrypted, crc),
            Packing::Tar(None) => return Ok(Box::new(self.object.open(member.start)?.take(member.size))),
            Packing::Tar(compression) => {
                let mut bytes = self.decompress(Box::new(self.object.open(0)?), compression)?;
                io::copy(&mut bytes.by_ref().take(member.start), &mut io::sink())
                    .map_err(|cause| self.failure(cause))?;
                return Ok(Box::new(bytes.take(member.size)));
            }
        };
        let stored = self.object.open(member.start)?.take(member.size);
        let bytes: Bytes = match method {
            zip::CompressionMethod::STORE if !encrypted => Box::new(stored),
            zip::CompressionMethod::DEFLATE if !encrypted => Box::new(flate2::read::DeflateDecoder::new(stored)),
            _ => {
                let message = format!("{} is encrypted, or packed by a method other than deflate", self.name);
                return Err(Error::usage(message).help("unpack the archive first"));
            }
        };
        Ok(Box::new(Checked { bytes: flate2::CrcReader::new(bytes), crc }))
    }

    /// Its first bytes.
    pub fn head(&self, length: u64) -> Result<Vec<u8>> {
        let mut head = Vec::new();
        self.bytes()?.take(length).read_to_end(&mut head).map_err(|cause| self.failure(cause))?;
        Ok(head)
    }

    /// A failure to read it: the store's, the system's if it has a code, and otherwise a decompressor's.
    pub fn failure(&self, cause: io::Error) -> Error {
        let cause = match cause.downcast() {
            Ok(error) => return error,
            Err(cause) => cause,
        };
        match cause.raw_os_error() {
            Some(_) => Error::from(cause).context(format_args!("cannot read {}", self.name)),
            None => Error::usage(format!("{} is truncated or corrupt: {cause}", self.name)),
        }
    }
}

/// Fails at the end of a zip member whose checksum is wrong.
struct Checked {
    bytes: flate2::CrcReader<Bytes>,
    crc: u32,
}

impl Read for Checked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.bytes.read(buffer)? {
            0 if !buffer.is_empty() && self.bytes.crc().sum() != self.crc => Err(io::Error::other("wrong checksum")),
            count => Ok(count),
        }
    }
}

/// An input that holds text.
#[derive(Debug, Clone)]
pub struct Text {
    pub input: Input,
    encoding: &'static Encoding,
    /// The length of its byte-order mark, which offsets do not count.
    mark: u64,
}

impl Text {
    pub fn new(input: &Input, encoding: Option<&'static Encoding>) -> Result<Self> {
        let (encoding, mark) = Encoding::for_bom(&input.head(3)?).unwrap_or((encoding.unwrap_or(UTF_8), 0));
        Ok(Self { input: input.clone(), encoding, mark: mark as u64 })
    }

    /// Its length, if reading can start anywhere.
    pub fn seekable_length(&self) -> Option<u64> {
        (self.input.is_plain() && self.encoding == UTF_8).then(|| self.input.object.size() - self.mark)
    }

    /// Opens it as UTF-8, at an offset in that form.
    pub fn open(&self, offset: u64) -> Result<Window<'_>> {
        let skip = |mut bytes: Bytes, count: u64| -> Result<Bytes> {
            io::copy(&mut bytes.by_ref().take(count), &mut io::sink()).map_err(|cause| self.input.failure(cause))?;
            Ok(bytes)
        };
        let source: Bytes = if self.seekable_length().is_some() {
            Box::new(self.input.object.open(self.mark + offset)?)
        } else if self.encoding == UTF_8 {
            skip(self.input.bytes()?, self.mark + offset)?
        } else {
            let bytes = BufReader::with_capacity(1 << 16, skip(self.input.bytes()?, self.mark)?);
            let decoder = Some(self.encoding.new_decoder_without_bom_handling());
            skip(Box::new(BufReader::with_capacity(1 << 16, Decoded { bytes, decoder })), offset)?
        };
        Ok(Window { text: self, source, bytes: Vec::new(), offset, ended: false })
    }
}

/// Text in another encoding, as UTF-8. It must be read through a `BufReader`, which gives it room.
struct Decoded {
    bytes: BufReader<Bytes>,
    decoder: Option<Decoder>,
}

impl Read for Decoded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = buffer.len() - 1;
        while let Some(decoder) = &mut self.decoder {
            let bytes = self.bytes.fill_buf()?;
            let last = bytes.is_empty();
            let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut buffer[..room], last);
            self.bytes.consume(read);
            match result {
                // A byte that is never UTF-8 makes just this row a bad one.
                DecoderResult::Malformed(..) => {
                    buffer[written] = 0xff;
                    return Ok(written + 1);
                }
                DecoderResult::InputEmpty if last => self.decoder = None,
                _ => {}
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}

/// The stretch of a text that is in memory.
pub struct Window<'a> {
    pub text: &'a Text,
    source: Bytes,
    pub bytes: Vec<u8>,
    /// Where `bytes` starts.
    pub offset: u64,
    /// Nothing follows `bytes`.
    pub ended: bool,
}

impl Window<'_> {
    /// Reads until it holds `length` bytes or the text ends.
    pub fn fill(&mut self, length: usize) -> Result<()> {
        let missing = length.saturating_sub(self.bytes.len());
        if missing > 0 && !self.ended {
            let left = self.text.seekable_length().map_or(0, |length| length.saturating_sub(self.offset) + 1);
            self.bytes.reserve(length.min(left as usize).saturating_sub(self.bytes.len()));
            let read = self.source.by_ref().take(missing as u64).read_to_end(&mut self.bytes);
            self.ended = read.map_err(|cause| self.text.input.failure(cause))? < missing;
        }
        Ok(())
    }

    /// Reads more, for a record that starts at `start` and goes on past the window.
    pub fn grow(&mut self, start: usize) -> Result<()> {
        self.fill(self.bytes.len() + (self.bytes.len() - start).max(4096))
    }

    /// Drops the first bytes.
    pub fn advance(&mut self, count: usize) {
        self.bytes.drain(..count);
        self.offset += count as u64;
    }

    /// Where the line that holds `start` ends, and where the next one starts.
    pub fn line_end(&mut self, start: usize, limit: usize) -> Result<(usize, usize)> {
        loop {
            match memchr::memchr2(b'\n', b'\r', &self.bytes[start..]).map(|length| start + length) {
                Some(end) if end - start > limit => return Err(self.too_long(limit)),
                Some(end) if self.bytes[end..].starts_with(b"\r\n") => return Ok((end, end + 2)),
                Some(end) if end + 1 < self.bytes.len() || self.ended => return Ok((end, end + 1)),
                _ if self.bytes.len() - start > limit + 1 => return Err(self.too_long(limit)),
                None if self.ended => return Ok((self.bytes.len(), self.bytes.len())),
                _ => self.grow(start)?,
            }
        }
    }

    pub fn too_long(&self, limit: usize) -> Error {
        Error::usage(format!("{} has a record of more than {} MiB", self.text.input.name, limit >> 20))
            .help("check that the file is in the format that its name or the option `format` says")
    }
}

/// The number of line breaks, each of which is LF, CRLF or CR.
pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|at| !bytes[*at..].starts_with(b"\r\n")).count() as u64
}
