//! Keys with their values as plain bytes: the two lengths, the key, the value.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use graphferry_model::Result;

use super::tournament::Tournament;
use super::{Entry, prefix, sort_from, varint};

#[inline]
pub fn append(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    varint::append(out, key.len() as u64);
    varint::append(out, value.len() as u64);
    out.extend_from_slice(key);
    out.extend_from_slice(value);
}

/// Where the key of the record at `start` is, and where its value ends, even if that is past `bytes`.
#[inline]
pub fn locate(bytes: &[u8], start: usize) -> Option<(Range<usize>, usize)> {
    let mut rest = bytes.get(start..)?;
    let (key, value) = (varint::take(&mut rest)? as u32 as usize, varint::take(&mut rest)? as u32 as usize);
    let start = bytes.len() - rest.len();
    Some((start..start + key, start + key + value))
}

/// Gives records in the order of their keys, each as a whole. Of those with one key, gives only the last.
pub fn sort(
    records: &[u8],
    entries: &mut Vec<Entry>,
    mut visit: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    entries.clear();
    let mut start = 0;
    while let Some((key, end)) = locate(records, start) {
        entries.push((prefix(&records[key]), (start as u32, (end - start) as u32)));
        start = end;
    }
    let key = |(start, _): (u32, u32)| locate(records, start as usize).map_or(&[][..], |(key, _)| &records[key]);
    sort_from(entries, 0, &key);
    // Equal keys went through the same rounds of sorting, so their prefixes are equal too.
    entries.chunk_by(|a, b| a.0 == b.0 && key(a.1) == key(b.1)).try_for_each(|same| {
        let (start, length) = same[same.len() - 1].1;
        visit(&records[start as usize..][..length as usize])
    })
}

/// Sorted records in a file.
pub struct Stretch {
    pub file: Arc<File>,
    pub bytes: Range<u64>,
}

struct Cursor {
    unread: Stretch,
    read_size: usize,
    buffer: Vec<u8>,
    /// `None` at the end.
    key: Option<Range<usize>>,
    value_end: usize,
}

impl Cursor {
    #[inline]
    fn key(&self) -> Option<&[u8]> {
        self.key.clone().map(|key| &self.buffer[key])
    }

    #[inline]
    fn advance(&mut self) -> io::Result<()> {
        loop {
            match locate(&self.buffer, self.value_end) {
                Some((key, end)) if end <= self.buffer.len() => {
                    (self.key, self.value_end) = (Some(key), end);
                    return Ok(());
                }
                _ if !self.unread.bytes.is_empty() => self.refill()?,
                _ if self.value_end < self.buffer.len() => return Err(ErrorKind::UnexpectedEof.into()),
                _ => {
                    self.key = None;
                    return Ok(());
                }
            }
        }
    }

    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        let Stretch { file, bytes } = &mut self.unread;
        let kept = self.buffer.len() - self.value_end;
        self.buffer.copy_within(std::mem::take(&mut self.value_end).., 0);
        // Only a record that is larger than the buffer makes it grow.
        let wanted = self.read_size.saturating_sub(kept).max(kept).min((bytes.end - bytes.start) as usize);
        self.buffer.resize(kept + wanted, 0);
        file.read_exact_at(&mut self.buffer[kept..], bytes.start)?;
        bytes.start += wanted as u64;
        Ok(())
    }
}

/// Gives each key once and in order, with its value in the last stretch that has it.
pub fn merge(
    stretches: Vec<Stretch>,
    read_size: usize,
    mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let start = |unread| Cursor { unread, read_size, buffer: Vec::new(), key: None, value_end: 0 };
    let mut cursors: Vec<_> = stretches.into_iter().map(start).collect();
    cursors.iter_mut().try_for_each(Cursor::advance)?;
    let mut tournament = Tournament::new(cursors.len(), |run| cursors[run].key());
    let mut last: Option<Vec<u8>> = None;
    while let Some(cursor) = tournament.winner().map(|winner| &mut cursors[winner])
        && let Some(range) = cursor.key.clone()
    {
        let (key, value) = cursor.buffer[range.start..cursor.value_end].split_at(range.len());
        if last.as_deref() != Some(key) {
            visit(key, value)?;
            key.clone_into(last.get_or_insert_default());
        }
        cursor.advance()?;
        tournament.replay(|run| cursors[run].key());
    }
    Ok(())
}
