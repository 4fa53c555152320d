//! The growing files of one load, and their journal.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use base64::prelude::{BASE64_STANDARD, Engine};
use graphferry_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Encoder, Piece, Placed, disk};
use crate::sink::turns::Turns;

/// A file with a limit is also full at this many pieces, which bounds its footer.
const PIECES_PER_FILE: usize = 4096;
const MAX_PARTITIONS: usize = 50_000;

/// The files of one load. No file stays open, since there can be thousands.
pub struct Spool {
    /// The journal. The files have its name and a number.
    journal: PathBuf,
    encoder: Box<dyn Encoder>,
    limit: Option<u64>,
    most_rows: u64,
    turns: Turns<Files>,
}

/// A whole file, flushed to the disk and ready to be published.
#[derive(Debug)]
pub struct Finished {
    /// Where it is staged.
    pub path: PathBuf,
    /// The partition that it holds rows of.
    pub partition: String,
    /// The number of its rows.
    pub rows: u64,
    /// Its length.
    pub bytes: u64,
}

#[derive(Default)]
struct Files {
    all: Vec<Growing>,
    /// The latest file of each partition.
    current: HashMap<String, usize>,
    journal_length: u64,
    journal_is_dirty: bool,
}

#[derive(Default)]
struct Growing {
    partition: String,
    length: u64,
    rows: u64,
    /// Where its pieces' entries are in the journal.
    entries: Vec<u64>,
    is_dirty: bool,
}

/// A line of the journal. An empty line ends each batch.
#[derive(Serialize, Deserialize)]
struct Entry {
    file: usize,
    partition: String,
    start: u64,
    end: u64,
    rows: u64,
    /// [`Piece::layout`], in Base64.
    layout: String,
}

impl Files {
    fn record(&mut self, entry: Entry, line_length: usize) {
        if entry.file == self.all.len() {
            self.current.insert(entry.partition.clone(), entry.file);
            self.all.push(Growing { partition: entry.partition, ..Growing::default() });
        }
        let file = &mut self.all[entry.file];
        file.length = entry.end;
        file.rows += entry.rows;
        file.entries.push(self.journal_length);
        self.journal_length += line_length as u64;
    }

    /// What the journal says about its first `batches`.
    fn replay(journal: &Path, batches: u64) -> io::Result<Self> {
        let mut files = Self::default();
        if batches == 0 {
            return Ok(files);
        }
        let mut lines = BufReader::new(File::open(journal)?);
        for _ in 0..batches {
            while let Some((entry, length)) = read_entry(&mut lines)? {
                if entry.file > files.all.len() {
                    return Err(io::ErrorKind::InvalidData.into());
                }
                files.record(entry, length);
            }
            files.journal_length += 1;
        }
        Ok(files)
    }
}

impl Spool {
    pub(super) fn open(journal: PathBuf, encoder: Box<dyn Encoder>, limit: Option<u64>, batches: u64) -> Result<Self> {
        let lost = |cause: io::Error| {
            let folder = journal.parent().unwrap_or(&journal).display();
            Error::failed(format!("the rows that this run staged in {folder} are missing or damaged: {cause}"))
                .help("run the job again from the start")
        };
        let files = Files::replay(&journal, batches).map_err(lost)?;
        for (index, file) in files.all.iter().enumerate() {
            if fs::metadata(numbered(&journal, index)).map_err(lost)?.len() < file.length {
                return Err(lost(io::ErrorKind::UnexpectedEof.into()));
            }
        }
        Ok(Self { journal, encoder, limit, most_rows: u64::MAX, turns: Turns::new(batches, files) })
    }

    /// Starts a new file for a batch that would take the last one beyond this many rows.
    pub fn with_most_rows(self, rows: Option<u64>) -> Self {
        Self { most_rows: rows.unwrap_or(u64::MAX), ..self }
    }

    /// Adds batch `number`, whose rows `split` gives by partition. Returns once all earlier ones are in too.
    pub fn write(&self, number: u64, split: impl FnOnce() -> Result<Vec<(String, Vec<RecordBatch>)>>) -> Result<()> {
        let encode = |(partition, rows): (String, Vec<RecordBatch>)| {
            let count: usize = rows.iter().map(RecordBatch::num_rows).sum();
            Ok((partition, count as u64, self.encoder.encode(&rows)?))
        };
        self.turns.take(
            number,
            || split()?.into_iter().map(encode).collect::<Result<Vec<_>>>(),
            |files, pieces| self.append(files, pieces),
        )
    }

    fn append(&self, files: &mut Files, pieces: Vec<(String, u64, Piece)>) -> Result<()> {
        let journal_start = files.journal_length;
        let mut lines = Vec::new();
        for (partition, rows, piece) in pieces {
            let current = files.current.get(&partition).copied();
            if current.is_none() && files.current.len() >= MAX_PARTITIONS {
                return Err(Error::usage(format!("a table can have at most {MAX_PARTITIONS} partitions"))
                    .help("partition by columns with fewer values"));
            }
            let has_room = |file: &Growing| !self.is_full(file) && file.rows + rows <= self.most_rows;
            let (file, length, lead) = match current.filter(|&file| has_room(&files.all[file])) {
                Some(file) => (file, files.all[file].length, self.encoder.joint()),
                None => (files.all.len(), 0, self.encoder.head()),
            };
            write_from(&numbered(&self.journal, file), length, &[lead, &piece.bytes])?;
            let start = length + lead.len() as u64;
            let layout = BASE64_STANDARD.encode(piece.layout);
            let entry = Entry { file, partition, start, end: start + piece.bytes.len() as u64, rows, layout };
            let line = serde_json::to_string(&entry).map_err(io::Error::from)? + "\n";
            lines.extend(line.as_bytes());
            files.record(entry, line.len());
            files.all[file].is_dirty = true;
        }
        files.journal_length += 1;
        files.journal_is_dirty = true;
        write_from(&self.journal, journal_start, &[&lines, b"\n"])
    }

    fn is_full(&self, file: &Growing) -> bool {
        self.limit.is_some_and(|limit| file.length >= limit || file.entries.len() >= PIECES_PER_FILE)
    }

    /// Flushes what is new, and says whether anything was.
    pub(super) fn sync(&self) -> Result<bool> {
        self.turns.with(|files| {
            if !files.journal_is_dirty {
                return Ok(false);
            }
            for (index, file) in files.all.iter_mut().enumerate().filter(|(_, file)| file.is_dirty) {
                disk::sync(&numbered(&self.journal, index))?;
                file.is_dirty = false;
            }
            disk::sync(&self.journal)?;
            files.journal_is_dirty = false;
            Ok(true)
        })
    }

    /// Ends each file. A load without rows gets one file, in the partition `empty`. Safe to repeat.
    pub fn finish(&self, empty: &str) -> Result<Vec<Finished>> {
        self.turns.check()?;
        self.turns.with(|files| {
            if files.all.is_empty() {
                let file = Growing { partition: empty.to_owned(), ..Growing::default() };
                return Ok(vec![self.end(0, &file, self.encoder.head())?]);
            }
            files.all.iter().enumerate().map(|(index, file)| self.end(index, file, &[])).collect()
        })
    }

    fn end(&self, index: usize, file: &Growing, lead: &[u8]) -> Result<Finished> {
        let pieces = self.pieces(file).map_err(|cause| Error::io("read", &self.journal, cause))?;
        let tail = self.encoder.tail(&pieces)?;
        let path = numbered(&self.journal, index);
        write_from(&path, file.length, &[lead, &tail])?;
        disk::sync(&path)?;
        let bytes = file.length + (lead.len() + tail.len()) as u64;
        Ok(Finished { path, partition: file.partition.clone(), rows: file.rows, bytes })
    }

    fn pieces(&self, file: &Growing) -> io::Result<Vec<Placed>> {
        if file.entries.is_empty() {
            return Ok(Vec::new());
        }
        let mut journal = BufReader::new(File::open(&self.journal)?);
        let piece = |&position: &u64| {
            journal.seek(SeekFrom::Start(position))?;
            let (entry, _) = read_entry(&mut journal)?.ok_or(io::ErrorKind::InvalidData)?;
            Ok(Placed { start: entry.start, layout: BASE64_STANDARD.decode(entry.layout).map_err(io::Error::other)? })
        };
        file.entries.iter().map(piece).collect()
    }
}

fn numbered(journal: &Path, index: usize) -> PathBuf {
    journal.with_extension(index.to_string())
}

/// The next entry and the length of its line, or `None` at the end of a batch.
fn read_entry(journal: &mut impl BufRead) -> io::Result<Option<(Entry, usize)>> {
    let mut line = Vec::new();
    match journal.read_until(b'\n', &mut line)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        1 if line == b"\n" => Ok(None),
        length => Ok(Some((serde_json::from_slice(&line)?, length))),
    }
}

/// Replaces all that a file holds from `offset` on, which is how batches after a checkpoint are dropped.
fn write_from(path: &Path, offset: u64, parts: &[&[u8]]) -> Result<()> {
    let write = || {
        let mut file = OpenOptions::new().create(true).append(true).open(path)?;
        if file.metadata()?.len() != offset {
            file.set_len(offset)?;
        }
        parts.iter().try_for_each(|part| file.write_all(part))?;
        start_flush(&file, offset, parts.iter().map(|part| part.len() as u64).sum());
        Ok(())
    };
    write().map_err(|cause| Error::io("write", path, cause))
}

/// Has the disk work while the next batches are encoded, so that the last flush finds little to do.
#[cfg(target_os = "linux")]
fn start_flush(file: &File, offset: u64, length: u64) {
    const WORTHWHILE: u64 = 128 << 10;
    if length >= WORTHWHILE {
        // Only a hint.
        rustix::fs::fadvise(file, offset, length.try_into().ok(), rustix::fs::Advice::DontNeed).ok();
    }
}

#[cfg(not(target_os = "linux"))]
fn start_flush(_: &File, _: u64, _: u64) {}
