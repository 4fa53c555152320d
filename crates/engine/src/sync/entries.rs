//! The files of a sync's state: an entry for each element, in the order of their keys.
//!
//! A file is a row of blocks: a length, a checksum and some entries. Each checksum is seeded with the one before, so
//! the last one stands for the whole file, and no damaged byte is ever parsed.

use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use graphferry_model::{Error, Result};
use graphferry_sort::varint;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::state::damaged;
use crate::compare::{KEY_BYTES, Key, key_from_bytes, key_to_bytes};

const BLOCK_BYTES: usize = 256 << 10;
const HEADER_BYTES: usize = 16;

/// What is known of an element at the target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    /// The target has acknowledged it, with the values of its digest.
    #[default]
    Written,
    /// The target may hold it, with any values.
    Doubted,
    /// The target has acknowledged its delete. Such an entry only hides an older one.
    Gone,
    /// A round is about to write it for the first time. To any later round, this and the next two mean `Doubted`.
    Inserting,
    /// A round is about to write it again.
    Updating,
    /// A round is about to delete it.
    Deleting,
}

/// One element.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Entry<'a> {
    /// The hash of its identity.
    pub key: Key,
    /// What is known of it.
    pub standing: Standing,
    /// The number of its label.
    pub label: usize,
    /// The hash of its rows; for edges that go by their values, how many identical ones there are.
    pub digest: u64,
    /// How many more of such edges the target may hold.
    pub surplus: u64,
    /// When it was written, in seconds since 1970, if it expires.
    pub written: i64,
    /// The values that a delete names it by.
    pub name: &'a [u8],
}

/// A finished file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    /// Its name.
    pub file: String,
    /// Its length.
    pub bytes: u64,
    /// How many entries it has.
    pub entries: u64,
    checksum: u64,
}

/// Writes a file, which exists only once it has an entry.
pub struct EntryWriter {
    path: PathBuf,
    file: Option<File>,
    block: Vec<u8>,
    sealed: Sealed,
}

impl EntryWriter {
    /// A file of this name.
    pub fn new(dir: &Path, name: String) -> Self {
        let sealed = Sealed { file: name, bytes: 0, entries: 0, checksum: 0 };
        Self { path: dir.join(&sealed.file), file: None, block: vec![0; HEADER_BYTES], sealed }
    }

    /// Adds an entry after those with lower keys.
    pub fn add(&mut self, entry: Entry) -> Result<()> {
        self.sealed.entries += 1;
        self.block.extend_from_slice(&key_to_bytes(entry.key));
        self.block.extend_from_slice(&entry.digest.to_le_bytes());
        self.block.push(entry.standing as u8);
        for number in [entry.label as u64, entry.surplus, entry.written as u64, entry.name.len() as u64] {
            varint::append(&mut self.block, number);
        }
        self.block.extend_from_slice(entry.name);
        if self.block.len() >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        let (header, entries) = self.block.split_at_mut(HEADER_BYTES);
        self.sealed.checksum = xxh3_64_with_seed(entries, self.sealed.checksum);
        header.copy_from_slice([entries.len() as u64, self.sealed.checksum].map(u64::to_le_bytes).as_flattened());
        let file = self.file.take().map_or_else(|| File::create(&self.path), Ok);
        let written = file.and_then(|file| self.file.insert(file).write_all(&self.block));
        self.sealed.bytes += self.block.len() as u64;
        self.block.truncate(HEADER_BYTES);
        written.map_err(|cause| Error::io("write", &self.path, cause))
    }

    /// Makes the file survive a crash, if there is one.
    pub fn seal(mut self) -> Result<Option<Sealed>> {
        if self.block.len() > HEADER_BYTES {
            self.end_block()?;
        }
        let Some(file) = self.file else { return Ok(None) };
        file.sync_data().map_err(|cause| Error::io("write", &self.path, cause))?;
        Ok(Some(self.sealed))
    }
}

/// Reads a file.
#[derive(Default)]
struct Cursor {
    path: PathBuf,
    file: Option<File>,
    /// The bytes to come, and the checksum that they must end with.
    unread: (u64, u64),
    checksum: u64,
    block: Vec<u8>,
    /// The next entry without its name, and where that is in the block.
    next: Option<(Entry<'static>, Range<usize>)>,
}

impl Cursor {
    fn open(dir: &Path, sealed: Option<&Sealed>) -> Result<Self> {
        let Some(Sealed { file, bytes, checksum, .. }) = sealed else { return Ok(Self::default()) };
        let path = dir.join(file);
        let file = File::open(&path).map_err(|cause| damaged(&path, cause))?;
        let mut cursor = Self { path, file: Some(file), unread: (*bytes, *checksum), ..Self::default() };
        cursor.advance().map(|()| cursor)
    }

    #[inline(always)]
    fn entry(&self) -> Option<Entry<'_>> {
        self.next.as_ref().map(|(entry, name)| Entry { name: &self.block[name.clone()], ..*entry })
    }

    #[inline(always)]
    fn advance(&mut self) -> Result<()> {
        let mut start = self.next.take().map_or(0, |(_, name)| name.end);
        if start == self.block.len() {
            self.read_block().map_err(|cause| damaged(&self.path, cause))?;
            start = 0;
        }
        if !self.block.is_empty() {
            self.next = Some(parse(&self.block, start).ok_or_else(|| damaged(&self.path, "an entry makes no sense"))?);
        }
        Ok(())
    }

    #[inline(always)]
    fn pass(&mut self, key: Key) -> Result<()> {
        if self.next.as_ref().is_some_and(|(entry, _)| entry.key == key) { self.advance() } else { Ok(()) }
    }

    #[cold]
    fn read_block(&mut self) -> io::Result<()> {
        let wrong = || io::Error::other("its checksum is wrong");
        self.block.clear();
        let Some(file) = self.file.as_mut().filter(|_| self.unread.0 > 0) else {
            return if self.checksum == self.unread.1 { Ok(()) } else { Err(wrong()) };
        };
        let mut header = [[0; 8]; 2];
        file.read_exact(header.as_flattened_mut())?;
        let [length, checksum] = header.map(u64::from_le_bytes);
        self.unread.0 = self.unread.0.checked_sub(length.saturating_add(HEADER_BYTES as u64)).ok_or_else(wrong)?;
        file.take(length).read_to_end(&mut self.block)?;
        self.checksum = xxh3_64_with_seed(&self.block, self.checksum);
        if self.checksum == checksum { Ok(()) } else { Err(wrong()) }
    }
}

#[inline(always)]
fn parse(block: &[u8], start: usize) -> Option<(Entry<'static>, Range<usize>)> {
    use Standing::{Deleting, Doubted, Gone, Inserting, Updating, Written};
    let (key, rest) = block[start..].split_first_chunk::<KEY_BYTES>()?;
    let (digest, mut rest) = rest.split_first_chunk()?;
    let standing =
        *[Written, Doubted, Gone, Inserting, Updating, Deleting].get(usize::from(*rest.split_off_first()?))?;
    let (label, surplus) = (varint::take(&mut rest)? as usize, varint::take(&mut rest)?);
    let (written, length) = (varint::take(&mut rest)? as i64, varint::take(&mut rest)? as usize);
    let name = block.len() - rest.len();
    let entry = Entry {
        key: key_from_bytes(key),
        standing,
        label,
        digest: u64::from_le_bytes(*digest),
        surplus,
        written,
        name: &[],
    };
    (length <= rest.len()).then(|| (entry, name..name + length))
}

/// The entries of a large file and of a small one that overrules it.
pub struct Entries {
    base: Cursor,
    recent: Cursor,
}

impl Entries {
    /// Opens the files that there are.
    pub fn open(dir: &Path, base: Option<&Sealed>, recent: Option<&Sealed>) -> Result<Self> {
        Ok(Self { base: Cursor::open(dir, base)?, recent: Cursor::open(dir, recent)? })
    }

    /// The next entry, and whether it is from the small file.
    #[inline(always)]
    pub fn peek(&self) -> Option<(Entry<'_>, bool)> {
        match (self.base.entry(), self.recent.entry()) {
            (Some(base), recent) if recent.is_none_or(|recent| base.key < recent.key) => Some((base, false)),
            (_, recent) => recent.map(|recent| (recent, true)),
        }
    }

    /// Moves past the next entry, which has this key.
    #[inline(always)]
    pub fn pass(&mut self, key: Key) -> Result<()> {
        self.base.pass(key)?;
        self.recent.pass(key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(number: u32, digest: u64) -> Entry<'static> {
        let key = key_from_bytes([number.to_be_bytes(); 3].as_flattened());
        Entry { key, digest, label: 300, written: -1, name: b"name", ..Entry::default() }
    }

    fn write(dir: &Path, name: &str, entries: impl Iterator<Item = Entry<'static>>) -> Sealed {
        let mut writer = EntryWriter::new(dir, name.to_owned());
        entries.for_each(|entry| writer.add(entry).unwrap());
        writer.seal().unwrap().unwrap()
    }

    fn digests(dir: &Path, base: &Sealed, recent: Option<&Sealed>) -> Result<Vec<u64>> {
        let (mut entries, mut digests, mut is_right) = (Entries::open(dir, Some(base), recent)?, Vec::new(), true);
        while let Some((found, _)) = entries.peek() {
            is_right &= found == entry(digests.len() as u32, found.digest);
            digests.push(found.digest);
            entries.pass(found.key)?;
        }
        // Another sound file shows only at its end, which a round reaches before it writes.
        assert!(is_right);
        Ok(digests)
    }

    #[test]
    fn recent_entries_overrule_the_base_and_any_damage_shows() {
        let folder = tempfile::tempdir().unwrap();
        let dir = folder.path();
        let base = write(dir, "base", (0..20_000).map(|number| entry(number, 1)));
        let recent = write(dir, "recent", (0..=20_000).step_by(4).map(|number| entry(number, 2)));
        let expected: Vec<u64> = (0..=20_000).map(|number| if number % 4 == 0 { 2 } else { 1 }).collect();
        assert_eq!(digests(dir, &base, Some(&recent)).unwrap(), expected);

        let bytes = std::fs::read(dir.join("base")).unwrap();
        let flipped =
            [0, 7, 9, 100, bytes.len() - 1].map(|at| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat());
        let others = [Vec::new(), bytes[..bytes.len() - 1].to_vec(), std::fs::read(dir.join("recent")).unwrap()];
        for damaged in flipped.into_iter().chain(others) {
            std::fs::write(dir.join("base"), damaged).unwrap();
            assert!(digests(dir, &base, None).is_err_and(|error| error.message.contains("damaged")));
        }
    }
}
