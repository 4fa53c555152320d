//! A sort of keys and values that survives a restart, for a sink that publishes at the end.
//!
//! Records come in numbered batches and belong to numbered sections, each of which is merged on its own.
//! A batch becomes one sorted run, or several if it is large. Runs are appended to one file for each
//! writer at work. A run is a [`Header`], its sections, and the offsets at which these start and end.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use graphferry_model::{Error, Result};
use parking_lot::Mutex;

use super::records::{self, Stretch};
use super::{BYTES_PER_ROW, scratch_file, varint};

/// Starts each run, and names the format.
const MAGIC: u64 = u64::from_le_bytes(*b"gfspool1");
/// Smaller reads cost more than another round of merging, and larger ones leave the cache.
const READ_SIZES: Range<usize> = 8 << 10..64 << 10;
const WRITE_SIZE: usize = 256 << 10;
/// Offsets within a section must fit 32 bits.
const MAX_RUN_BYTES: usize = 1 << 30;

/// Sorted runs in a folder.
pub struct Spool {
    dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    runs: Vec<Run>,
    /// The files that nobody is writing to, and how many there are in all.
    idle: Vec<Arc<File>>,
    files: usize,
}

/// Runs sort by age.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Header {
    stream: u64,
    batch: u64,
    piece: u64,
    is_last: bool,
    first_section: u64,
    sections: u64,
    /// The bytes of the whole run.
    length: u64,
}

#[derive(Clone)]
struct Run {
    header: Header,
    file: Arc<File>,
    end: u64,
}

impl Header {
    const BYTES: u64 = 64;

    fn write(self, file: &File, start: u64) -> io::Result<()> {
        let Self { stream, batch, piece, is_last, first_section, sections, length } = self;
        let words = [MAGIC, stream, batch, piece, is_last.into(), first_section, sections, length];
        file.write_all_at(words.map(u64::to_le_bytes).as_flattened(), start)
    }

    fn read(file: &File, start: u64) -> io::Result<Option<Self>> {
        let [magic, stream, batch, piece, is_last, first_section, sections, length] = words(file, start)?;
        let header = Self { stream, batch, piece, is_last: is_last == 1, first_section, sections, length };
        Ok((magic == MAGIC && length > Self::BYTES && sections < length / 8).then_some(header))
    }
}

fn words<const N: usize>(file: &File, start: u64) -> io::Result<[u64; N]> {
    let mut words = [[0; 8]; N];
    file.read_exact_at(words.as_flattened_mut(), start)?;
    Ok(words.map(u64::from_le_bytes))
}

impl Run {
    fn stretch(&self, section: u64) -> io::Result<Option<Stretch>> {
        let Header { first_section, sections, .. } = self.header;
        let Some(index) = section.checked_sub(first_section).filter(|index| *index < sections) else { return Ok(None) };
        let [start, end] = words(&self.file, self.end - 8 * (sections + 1 - index))?;
        Ok((start < end).then(|| Stretch { file: self.file.clone(), bytes: start..end }))
    }
}

impl Spool {
    /// Opens the spool in `dir`, and keeps only the first `kept[stream]` batches of each stream. These must
    /// have been all that there were at some [`sync`](Self::sync).
    pub fn open(dir: &Path, kept: &[u64]) -> Result<Self> {
        let spool = Self { dir: dir.to_owned(), state: Mutex::default() };
        spool.recover(kept).map_err(|cause| Error::io("read", dir, cause))?;
        let whole = spool.state.lock().runs.iter().filter(|run| run.header.is_last).count();
        if whole as u64 != kept.iter().sum::<u64>() {
            let error = Error::failed(format!("some of the rows that were sorted in {} are gone", dir.display()));
            return Err(error.help("run the job again from its start"));
        }
        Ok(spool)
    }

    fn recover(&self, kept: &[u64]) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        let mut state = self.state.lock();
        while self.path(state.files).exists() {
            let file = self.next_file(&mut state)?;
            let (mut end, length) = (0, file.metadata()?.len());
            while end + Header::BYTES <= length
                && let Some(header) = Header::read(&file, end)?
                && header.length <= length - end
                && kept.get(header.stream as usize).is_some_and(|kept| header.batch < *kept)
            {
                end += header.length;
                state.runs.push(Run { header, file: file.clone(), end });
            }
            file.set_len(end)?;
            state.idle.push(file);
        }
        Ok(())
    }

    fn path(&self, file: usize) -> PathBuf {
        self.dir.join(format!("{file}.runs"))
    }

    fn next_file(&self, state: &mut State) -> io::Result<Arc<File>> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(self.path(state.files))?;
        state.files += 1;
        Ok(Arc::new(file))
    }

    /// Starts a batch, which holds about `budget` bytes in memory. Several threads can each write one.
    pub fn batch(&self, stream: usize, number: u64, budget: usize) -> SpoolBatch<'_> {
        let header = Header { stream: stream as u64, batch: number, ..Header::default() };
        SpoolBatch { spool: self, header, budget: budget.min(MAX_RUN_BYTES), sections: Vec::new(), bytes: 0, most: 0 }
    }

    /// Makes the finished batches survive a crash. No batch may be under way.
    pub fn sync(&self) -> Result<()> {
        let synced = self.state.lock().idle.iter().try_for_each(|file| file.sync_data());
        synced.and_then(|()| File::open(&self.dir)?.sync_all()).map_err(|cause| Error::io("write", &self.dir, cause))
    }

    /// Gives each key of a section once and in order, with its latest value, in about `budget` bytes of memory.
    pub fn merge(&self, section: usize, budget: usize, visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        let mut runs = self.state.lock().runs.clone();
        runs.sort_unstable_by_key(|run| run.header);
        let stretches = runs.iter().filter_map(|run| run.stretch(section as u64).transpose());
        let mut stretches: Vec<_> =
            stretches.collect::<io::Result<_>>().map_err(|cause| Error::io("read", &self.dir, cause))?;
        let fan_in = (budget / READ_SIZES.start).max(2);
        while stretches.len() > fan_in {
            let failure = |error: Error| error.context(format_args!("cannot sort in {}", self.dir.display()));
            stretches = self.merge_groups(stretches, fan_in).map_err(failure)?;
        }
        let read_size = (budget / stretches.len().max(1)).clamp(READ_SIZES.start, READ_SIZES.end);
        records::merge(stretches, read_size, visit)
    }

    fn merge_groups(&self, stretches: Vec<Stretch>, fan_in: usize) -> Result<Vec<Stretch>> {
        let file = Arc::new(scratch_file(&self.dir)?);
        let mut out = BufWriter::with_capacity(WRITE_SIZE, &*file);
        let (mut merged, mut record) = (Vec::new(), Vec::new());
        let mut stretches = stretches.into_iter();
        while stretches.len() > 0 {
            let start = out.stream_position()?;
            records::merge(stretches.by_ref().take(fan_in).collect(), READ_SIZES.start, |key, value| {
                record.clear();
                records::append(&mut record, key, value);
                Ok(out.write_all(&record)?)
            })?;
            // Asking for the position also flushes.
            merged.push(Stretch { file: file.clone(), bytes: start..out.stream_position()? });
        }
        Ok(merged)
    }
}

/// Adds a record to a parcel, for the spool of another process to [`unpack`](SpoolBatch::unpack).
#[inline]
pub fn pack(parcel: &mut Vec<u8>, section: usize, key: &[u8], value: &[u8]) {
    varint::append(parcel, section as u64);
    records::append(parcel, key, value);
}

/// A batch that is being added to a [`Spool`].
pub struct SpoolBatch<'a> {
    spool: &'a Spool,
    header: Header,
    budget: usize,
    /// The records of each section as they came, and their number.
    sections: Vec<(Vec<u8>, usize)>,
    /// The memory of all sections, and the most records in one: they are sorted one at a time.
    bytes: usize,
    most: usize,
}

impl SpoolBatch<'_> {
    /// Adds a record, which replaces any earlier one with its section and key.
    #[inline]
    pub fn push(&mut self, section: usize, key: &[u8], value: &[u8]) -> Result<()> {
        if section >= self.sections.len() {
            self.sections.resize_with(section + 1, Default::default);
        }
        let (records, count) = &mut self.sections[section];
        let before = records.capacity();
        records::append(records, key, value);
        *count += 1;
        self.bytes += records.capacity() - before;
        self.most = self.most.max(*count);
        if self.bytes + self.most * BYTES_PER_ROW > self.budget { self.spill() } else { Ok(()) }
    }

    /// Adds the records of a parcel, in their order.
    pub fn unpack(&mut self, mut parcel: &[u8]) -> Result<()> {
        while !parcel.is_empty() {
            let found = varint::take(&mut parcel).zip(records::locate(parcel, 0));
            let (section, (key, end)) = found
                .filter(|(_, (_, end))| *end <= parcel.len())
                .ok_or_else(|| Error::failed("a parcel of records is cut short"))?;
            self.push(section as usize, &parcel[key.clone()], &parcel[key.end..end])?;
            parcel = &parcel[end..];
        }
        Ok(())
    }

    /// Ends the batch, which may be empty.
    pub fn finish(mut self) -> Result<()> {
        self.header.is_last = true;
        self.spill()
    }

    #[cold]
    fn spill(&mut self) -> Result<()> {
        let spool = self.spool;
        let failure = |cause| Error::io("write", &spool.dir, cause);
        let mut state = spool.state.lock();
        let file = state.idle.pop().map_or_else(|| spool.next_file(&mut state), Ok).map_err(failure)?;
        drop(state);
        let run = self.write_run(&file).map_err(failure)?;
        (self.header.piece, self.bytes, self.most) = (self.header.piece + 1, 0, 0);
        let mut state = spool.state.lock();
        state.runs.push(run);
        state.idle.push(file);
        Ok(())
    }

    fn write_run(&mut self, file: &Arc<File>) -> io::Result<Run> {
        let mut out = BufWriter::with_capacity(WRITE_SIZE, &**file);
        let start = out.seek(SeekFrom::End(0))?;
        out.write_all(&[0; Header::BYTES as usize])?;
        let first = self.sections.iter().take_while(|(records, _)| records.is_empty()).count();
        let (mut end, mut entries) = (start + Header::BYTES, Vec::with_capacity(self.most));
        let mut offsets = vec![end.to_le_bytes()];
        for (records, _) in self.sections.drain(..).skip(first) {
            records::sort(&records, &mut entries, |record| {
                end += record.len() as u64;
                out.write_all(record)
            })?;
            offsets.push(end.to_le_bytes());
        }
        out.write_all(offsets.as_flattened())?;
        out.flush()?;
        end += offsets.as_flattened().len() as u64;
        let (first_section, sections) = (first as u64, offsets.len() as u64 - 1);
        let header = Header { first_section, sections, length: end - start, ..self.header };
        header.write(file, start)?;
        Ok(Run { header, file: file.clone(), end })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    type Records = BTreeMap<(usize, Vec<u8>), Vec<u8>>;

    /// Keys that often repeat, and now and then a value that is larger than a read.
    fn add(spool: &Spool, number: u64, budget: usize) -> Records {
        let mut random = fastrand::Rng::with_seed(number);
        let (mut batch, mut added) = (spool.batch(0, number, budget), Records::new());
        for (row, key) in crate::tests::keys(600).into_iter().enumerate().filter(|_| number != 3) {
            let key = if row == 7 { vec![0xff; 20] } else { key };
            let (section, value) =
                (random.usize(1..4), vec![random.u8(..); if row == 9 { 100_000 } else { row % 200 }]);
            batch.push(section, &key, &value).unwrap();
            added.insert((section, key), value);
        }
        batch.finish().unwrap();
        added
    }

    fn holds(spool: &Spool, budget: usize, expected: Records) -> bool {
        let mut found = Vec::new();
        for section in 0..5 {
            let keep = |key: &[u8], value: &[u8]| {
                found.push(((section, key.to_vec()), value.to_vec()));
                Ok(())
            };
            spool.merge(section, budget, keep).unwrap();
        }
        found.into_iter().eq(expected)
    }

    #[test]
    fn the_latest_value_wins_whatever_the_budget_and_the_order_of_writing() {
        for budget in [20_000, usize::MAX] {
            let dir = tempfile::tempdir().unwrap();
            let spool = Spool::open(dir.path(), &[0]).unwrap();
            let added: BTreeMap<_, _> = [2, 0, 4, 3, 1].map(|number| (number, add(&spool, number, budget))).into();
            assert!(holds(&spool, budget, added.into_values().flatten().collect()));
        }
    }

    #[test]
    fn reopening_drops_later_batches_and_misses_lost_ones() {
        let dir = tempfile::tempdir().unwrap();
        let spool = Spool::open(dir.path(), &[0]).unwrap();
        let mut added: Vec<_> = (0..6).map(|number| add(&spool, number, 50_000)).collect();
        drop(spool);
        let spool = Spool::open(dir.path(), &[4]).unwrap();
        added[4] = add(&spool, 4, usize::MAX);
        assert!(holds(&spool, 1 << 20, added.into_iter().take(5).flatten().collect()));
        assert!(Spool::open(dir.path(), &[6]).is_err_and(|error| error.message.contains("are gone")));
    }
}
