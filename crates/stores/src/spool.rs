//! The blocks of remote files, fetched in parallel and kept on the local disk.
//!
//! A run reads its input several times, so the latest blocks stay, up to a limit. They are in files without
//! names, which take no memory of ours and are gone however the process ends.

use std::collections::{HashMap, VecDeque, hash_map};
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use graphferry_connector::Context;
use graphferry_model::{Error, Result};
use parking_lot::{Condvar, Mutex};

use crate::Object;

/// What one request fetches.
pub const BLOCK: u64 = 4 << 20;
const DEFAULT_MIB: u64 = 16 << 10;
const MIN_MIB: u64 = 128;
/// The spool is this many files, and the oldest goes when another is needed.
const SEGMENTS: u64 = 16;

/// A file's id and the number of a block.
type Key = (u128, u64);

pub struct Spool {
    folder: PathBuf,
    /// In bytes.
    limit: OnceLock<u64>,
    pub connections: usize,
    state: Mutex<State>,
    settled: Condvar,
}

#[derive(Default)]
struct State {
    slots: HashMap<Key, Slot>,
    /// Blocks that somebody waits for are at the front. One can be here twice.
    tasks: VecDeque<(Object, Task)>,
    workers: usize,
    segments: VecDeque<Segment>,
}

enum Slot {
    Queued,
    Fetching,
    Settled(Result<Block>),
}

enum Task {
    Fetch(u64),
    Check,
}

struct Segment {
    file: Arc<File>,
    length: u64,
}

/// Where a block is. It stays readable after the spool has dropped it.
#[derive(Clone)]
pub struct Block {
    file: Arc<File>,
    start: u64,
    length: u64,
}

impl Block {
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let count = buffer.len().min((self.length - offset) as usize);
        self.file.read_exact_at(&mut buffer[..count], self.start + offset)?;
        Ok(count)
    }
}

impl Spool {
    pub fn new(mib: Option<u64>, connections: usize, context: &Context) -> Result<Self> {
        let limit = match mib {
            Some(..MIN_MIB) => return Err(Error::usage(format!("option `spool_mib` must be at least {MIN_MIB}"))),
            Some(mib) => mib.saturating_mul(1 << 20).into(),
            None => OnceLock::new(),
        };
        Ok(Self {
            folder: context.work_dir.clone(),
            limit,
            connections,
            state: <_>::default(),
            settled: Condvar::new(),
        })
    }

    fn limit(&self) -> u64 {
        *self.limit.get_or_init(|| {
            let disk = self.folder.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
            let free = disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
            (free / 4).clamp(MIN_MIB << 20, DEFAULT_MIB << 20)
        })
    }

    /// Waits for a block.
    pub fn block(&self, object: &Object, number: u64) -> Result<Block> {
        let (key, mut state) = ((object.id(), number), self.state.lock());
        let mut has_asked = false;
        loop {
            match state.slots.get(&key) {
                Some(Slot::Settled(outcome)) if outcome.is_ok() || has_asked => return outcome.clone(),
                Some(Slot::Queued) if has_asked => {}
                Some(Slot::Fetching) => {}
                // An earlier failure may have passed.
                _ => {
                    state.slots.insert(key, Slot::Queued);
                    state.tasks.push_front((object.clone(), Task::Fetch(number)));
                    self.staff(&mut state, object);
                }
            }
            has_asked = true;
            self.settled.wait_for(&mut state, Duration::from_millis(100));
            object.store().check_stop()?;
        }
    }

    /// Asks for the first of these blocks, and never for so many that they would push each other out.
    pub fn fetch_ahead(&self, object: &Object, numbers: Range<u64>) {
        let mut state = self.state.lock();
        let room = (self.limit() / BLOCK / 4).min(256) as usize;
        for number in numbers.take(room) {
            if let hash_map::Entry::Vacant(slot) = state.slots.entry((object.id(), number)) {
                slot.insert(Slot::Queued);
                state.tasks.push_back((object.clone(), Task::Fetch(number)));
                self.staff(&mut state, object);
            }
        }
    }

    pub fn check_ahead(&self, object: &Object) {
        let mut state = self.state.lock();
        state.tasks.push_back((object.clone(), Task::Check));
        self.staff(&mut state, object);
    }

    /// Starts a worker, if there may be another.
    fn staff(&self, state: &mut State, object: &Object) {
        if state.workers < self.connections {
            state.workers += 1;
            let store = object.store().clone();
            std::thread::spawn(move || store.0.spool.as_ref().map(Self::work));
        }
    }

    fn work(&self) {
        let mut state = self.state.lock();
        while let Some((object, task)) = state.tasks.pop_front() {
            match task {
                // Whoever reads the file finds that it was not seen lately, and looks for themselves.
                Task::Check => drop(parking_lot::MutexGuard::unlocked(&mut state, || object.check_now())),
                Task::Fetch(number) => {
                    let key = (object.id(), number);
                    let Some(slot @ Slot::Queued) = state.slots.get_mut(&key) else { continue };
                    *slot = Slot::Fetching;
                    let range = number * BLOCK..object.size().min((number + 1) * BLOCK);
                    let outcome = self.allot(&mut state, range.end - range.start).and_then(|block| {
                        let fill = || self.fill(&block, &object, range);
                        parking_lot::MutexGuard::unlocked(&mut state, fill).map(|()| block)
                    });
                    state.slots.insert(key, Slot::Settled(outcome));
                    self.settled.notify_all();
                }
            }
        }
        state.workers -= 1;
    }

    fn allot(&self, state: &mut State, length: u64) -> Result<Block> {
        let State { segments, slots, .. } = state;
        if segments.back().is_none_or(|last| last.length + length > self.limit() / SEGMENTS) {
            if segments.len() as u64 == SEGMENTS {
                segments.pop_front();
                let is_kept = |block: &Block| segments.iter().any(|kept| Arc::ptr_eq(&kept.file, &block.file));
                slots.retain(|_, slot| !matches!(slot, Slot::Settled(Ok(block)) if !is_kept(block)));
            }
            let file = fs::create_dir_all(&self.folder).and_then(|()| tempfile::tempfile_in(&self.folder));
            segments.push_back(Segment { file: file.map_err(|cause| self.unwritable(cause))?.into(), length: 0 });
        }
        let last = segments.back_mut().expect("there is a segment with room");
        last.length += length;
        Ok(Block { file: last.file.clone(), start: last.length - length, length })
    }

    fn fill(&self, block: &Block, object: &Object, range: Range<u64>) -> Result<()> {
        let mut offset = block.start;
        let mut write = |bytes: &[u8]| {
            object.store().check_stop()?;
            block.file.write_all_at(bytes, offset).map_err(|cause| self.unwritable(cause))?;
            offset += bytes.len() as u64;
            Ok(())
        };
        // Those who wait for the block must hear of a client's panic too.
        let fetch = std::panic::AssertUnwindSafe(|| object.fetch(range, &mut write));
        std::panic::catch_unwind(fetch).unwrap_or_else(|_| Err(Error::failed(format!("cannot read {object}"))))
    }

    fn unwritable(&self, cause: std::io::Error) -> Error {
        Error::io("keep a part of it in", &self.folder, cause).help("make room there, or lower the option `spool_mib`")
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::local::Local;
    use crate::{Entry, Store};

    #[test]
    fn a_file_larger_than_the_spool_is_read_twice_within_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let (context, blocks) = (crate::tests::context(folder.path()), 2 * (MIN_MIB << 20) / BLOCK);
        let file = File::create(folder.path().join("file")).unwrap();
        (0..=blocks).for_each(|block| file.write_all_at(&block.to_le_bytes(), (block + 1) * BLOCK - 4).unwrap());
        let store =
            Store::remote(String::new(), Box::new(Local), Spool::new(Some(MIN_MIB), 4, &context).unwrap(), &context);
        let Entry::File(object) = store.entry(&folder.path().join("file")).unwrap() else { panic!("no file") };
        for block in (0..=blocks).chain(0..=blocks) {
            let mut bytes = [0; 8];
            object.open((block + 1) * BLOCK - 4).unwrap().read_exact(&mut bytes).unwrap();
            assert_eq!(u64::from_le_bytes(bytes), block);
            let state = object.spool().unwrap().state.lock();
            assert!(state.segments.iter().map(|segment| segment.length).sum::<u64>() <= MIN_MIB << 20);
            assert!(state.slots.len() as u64 <= (MIN_MIB << 20) / BLOCK + 1);
        }
    }
}
