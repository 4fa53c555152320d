//! A map from hashed keys to small values: in memory up to a budget, and on disk beyond it.
//!
//! Keys are spread over shards, each an open-addressing table that grows on its own. A shard that
//! would grow past the budget moves to a file, so the cost rises gradually instead of at a cliff.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use graphferry_model::{Error, Result};

use crate::hash::Hash;

const SHARDS: usize = 1024;
/// Slots fetched by one read from disk: most probes end within them.
const PROBE_BLOCK: usize = 16;

/// The 96 bits of a hash that are kept. All zero marks a free slot.
type Key = [u32; 3];
const FREE: Key = [0; 3];

fn key_of(hash: Hash) -> Key {
    [(hash >> 96) as u32, (hash >> 64) as u32, (hash >> 32) as u32 | 1]
}

#[derive(Clone, Copy)]
struct Slot<const N: usize> {
    key: Key,
    value: [u32; N],
}

impl<const N: usize> Slot<N> {
    const EMPTY: Self = Self { key: FREE, value: [0; N] };
    const BYTES: usize = size_of::<Self>();

    fn encode(slots: &[Self]) -> Vec<u8> {
        slots.iter().flat_map(|slot| slot.key.into_iter().chain(slot.value)).flat_map(u32::to_ne_bytes).collect()
    }

    fn decode(bytes: &[u8]) -> Self {
        let (words, _) = bytes.as_chunks::<4>();
        let word = |index: usize| u32::from_ne_bytes(words[index]);
        Self { key: std::array::from_fn(word), value: std::array::from_fn(|index| word(3 + index)) }
    }
}

enum Slots<const N: usize> {
    Memory(Vec<Slot<N>>),
    Disk { offset: u64, capacity: usize },
}

impl<const N: usize> Slots<N> {
    fn capacity(&self) -> usize {
        match self {
            Self::Memory(slots) => slots.len(),
            Self::Disk { capacity, .. } => *capacity,
        }
    }
}

struct Shard<const N: usize> {
    slots: Slots<N>,
    len: usize,
}

fn home(key: Key, capacity: usize) -> usize {
    ((u64::from(key[1]) * capacity as u64) >> 32) as usize
}

/// The slot that holds `key`, or the free one where it belongs.
fn probe<const N: usize>(slots: &[Slot<N>], key: Key) -> usize {
    let mut at = home(key, slots.len());
    while slots[at].key != key && slots[at].key != FREE {
        at = if at + 1 == slots.len() { 0 } else { at + 1 };
    }
    at
}

/// A map from hashes to `N` words.
pub struct KeyIndex<const N: usize> {
    shards: Vec<Shard<N>>,
    len: u64,
    budget: usize,
    memory: usize,
    dir: PathBuf,
    file: Option<File>,
    file_len: u64,
}

impl<const N: usize> KeyIndex<N> {
    /// An empty index that keeps up to `budget` bytes in memory, and the rest under `dir`.
    pub fn new(budget: usize, dir: &Path) -> Self {
        Self { shards: Vec::new(), len: 0, budget, memory: 0, dir: dir.to_owned(), file: None, file_len: 0 }
    }

    /// Whether it holds no key.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// How many keys it holds.
    pub fn count(&self) -> u64 {
        self.len
    }

    /// Each value, with a hash that finds it.
    pub fn entries(&self) -> Result<Vec<(Hash, [u32; N])>> {
        let mut entries = Vec::new();
        for shard in &self.shards {
            let slots = match shard.slots {
                Slots::Memory(ref slots) => slots.clone(),
                Slots::Disk { offset, capacity } => {
                    self.read(offset, 0..capacity).map_err(|cause| self.failure(cause))?
                }
            };
            let hash = |key: Key| key.into_iter().fold(0, |hash: Hash, word| (hash | Hash::from(word)) << 32);
            entries.extend(slots.into_iter().filter(|slot| slot.key != FREE).map(|slot| (hash(slot.key), slot.value)));
        }
        Ok(entries)
    }

    /// Whether some keys are on disk.
    pub fn is_spilled(&self) -> bool {
        self.file.is_some()
    }

    /// The bytes that it holds in memory.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// The value of a key.
    pub fn get(&self, hash: Hash) -> Result<Option<[u32; N]>> {
        let key = key_of(hash);
        let Some(shard) = self.shards.get(key[0] as usize % SHARDS).filter(|shard| shard.len > 0) else {
            return Ok(None);
        };
        let (_, slot) = self.find(&shard.slots, key).map_err(|cause| self.failure(cause))?;
        Ok((slot.key == key).then_some(slot.value))
    }

    /// The values of many keys, faster than one by one.
    pub fn get_all(&self, hashes: &[Hash]) -> Result<Vec<Option<[u32; N]>>> {
        let mut values = Vec::with_capacity(hashes.len());
        for group in hashes.chunks(64) {
            self.warm(group);
            for &hash in group {
                values.push(self.get(hash)?);
            }
        }
        Ok(values)
    }

    /// Brings the slots of some keys into the cache. These loads do not wait for each other, as
    /// those of real look-ups do, and in a large index the waiting is most of the cost.
    pub fn warm(&self, hashes: &[Hash]) {
        const GROUP: usize = 64;
        for hashes in hashes.chunks(GROUP) {
            // The addresses come first, since the processor overlaps only loads that are close together.
            let mut words = [[&0; 2]; GROUP];
            for (words, key) in words.iter_mut().zip(hashes.iter().map(|&hash| key_of(hash))) {
                if let Some(Shard { slots: Slots::Memory(slots), .. }) = self.shards.get(key[0] as usize % SHARDS) {
                    let at = home(key, slots.len());
                    *words = [at, at + 3].map(|at| slots.get(at).map_or(&0, |slot| &slot.key[0]));
                }
            }
            let words = std::hint::black_box(&words).as_flattened();
            std::hint::black_box(words.iter().fold(0, |sum, &word| sum ^ word));
        }
    }

    /// Removes the keys of one of `parts` parts, which are about equal and together hold all.
    pub fn clear_part(&mut self, part: usize, parts: usize) {
        for shard in self.shards.iter_mut().skip(part).step_by(parts) {
            self.len -= std::mem::take(&mut shard.len) as u64;
            if let Slots::Memory(slots) = std::mem::replace(&mut shard.slots, Slots::Memory(Vec::new())) {
                self.memory -= slots.len() * Slot::<N>::BYTES;
            }
        }
    }

    /// Changes each value. None may be on disk.
    pub fn change_values(&mut self, change: impl Fn([u32; N]) -> [u32; N]) {
        for shard in &mut self.shards {
            let Slots::Memory(slots) = &mut shard.slots else { unreachable!("the index has spilled") };
            slots.iter_mut().filter(|slot| slot.key != FREE).for_each(|slot| slot.value = change(slot.value));
        }
    }

    /// Sets the value of a key.
    pub fn set(&mut self, hash: Hash, value: [u32; N]) -> Result<()> {
        self.update(hash, |_| value).map(drop)
    }

    /// Sets the value of a key from its present one, which is returned.
    pub fn update(&mut self, hash: Hash, new: impl FnOnce(Option<[u32; N]>) -> [u32; N]) -> Result<Option<[u32; N]>> {
        self.try_update(key_of(hash), new).map_err(|cause| self.failure(cause))
    }

    fn try_update(&mut self, key: Key, new: impl FnOnce(Option<[u32; N]>) -> [u32; N]) -> io::Result<Option<[u32; N]>> {
        if self.shards.is_empty() {
            self.shards.resize_with(SHARDS, || Shard { slots: Slots::Memory(Vec::new()), len: 0 });
        }
        let index = key[0] as usize % SHARDS;
        if self.shards[index].len * 20 >= self.shards[index].slots.capacity() * 17 {
            self.grow(index)?;
        }
        let (at, found) = self.find(&self.shards[index].slots, key)?;
        let old = (found.key == key).then_some(found.value);
        let slot = Slot { key, value: new(old) };
        match (&mut self.shards[index].slots, &self.file) {
            (Slots::Memory(slots), _) => slots[at] = slot,
            (Slots::Disk { offset, .. }, Some(file)) if old != Some(slot.value) => {
                file.write_all_at(&Slot::encode(&[slot]), *offset + (at * Slot::<N>::BYTES) as u64)?;
            }
            (Slots::Disk { .. }, _) => {}
        }
        if old.is_none() {
            self.shards[index].len += 1;
            self.len += 1;
        }
        Ok(old)
    }

    #[inline]
    fn find(&self, slots: &Slots<N>, key: Key) -> io::Result<(usize, Slot<N>)> {
        match slots {
            Slots::Memory(slots) => {
                let at = probe(slots, key);
                Ok((at, slots[at]))
            }
            &Slots::Disk { offset, capacity } => self.find_on_disk(offset, capacity, key),
        }
    }

    fn find_on_disk(&self, offset: u64, capacity: usize, key: Key) -> io::Result<(usize, Slot<N>)> {
        let mut at = home(key, capacity);
        loop {
            let block = self.read(offset, at..capacity.min(at + PROBE_BLOCK))?;
            if let Some(index) = block.iter().position(|slot| slot.key == key || slot.key == FREE) {
                return Ok((at + index, block[index]));
            }
            at = (at + block.len()) % capacity;
        }
    }

    fn read(&self, offset: u64, slots: std::ops::Range<usize>) -> io::Result<Vec<Slot<N>>> {
        let mut bytes = vec![0; slots.len() * Slot::<N>::BYTES];
        let file = self.file.as_ref().ok_or(io::ErrorKind::NotFound)?;
        file.read_exact_at(&mut bytes, offset + (slots.start * Slot::<N>::BYTES) as u64)?;
        Ok(bytes.chunks_exact(Slot::<N>::BYTES).map(Slot::decode).collect())
    }

    fn grow(&mut self, index: usize) -> io::Result<()> {
        let (old, was_in_memory) = match std::mem::replace(&mut self.shards[index].slots, Slots::Memory(Vec::new())) {
            Slots::Memory(slots) => (slots, true),
            Slots::Disk { offset, capacity } => (self.read(offset, 0..capacity)?, false),
        };
        if was_in_memory {
            self.memory -= old.len() * Slot::<N>::BYTES;
        }
        // Small steps once memory is tight, so that little of the budget is spent on free slots.
        let tight = was_in_memory && self.memory > self.budget / 3;
        let mut slots = vec![Slot::EMPTY; 8 + old.len() + if tight { old.len() / 5 } else { old.len() }];
        for slot in old.into_iter().filter(|slot| slot.key != FREE) {
            let at = probe(&slots, slot.key);
            slots[at] = slot;
        }
        let bytes = slots.len() * Slot::<N>::BYTES;
        self.shards[index].slots = if was_in_memory && self.memory + bytes <= self.budget {
            self.memory += bytes;
            Slots::Memory(slots)
        } else {
            let file = match &self.file {
                Some(file) => file,
                None => self.file.insert(graphferry_sort::scratch_file(&self.dir)?),
            };
            let offset = self.file_len;
            file.write_all_at(&Slot::encode(&slots), offset)?;
            self.file_len += bytes as u64;
            Slots::Disk { offset, capacity: slots.len() }
        };
        Ok(())
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::io("keep the key index in", &self.dir, cause)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::hash::pair;

    #[test]
    fn agrees_with_a_map_in_memory_and_on_disk() {
        for budget in [0, 200_000, usize::MAX] {
            let dir = tempfile::tempdir().unwrap();
            let mut index = KeyIndex::<2>::new(budget, dir.path());
            let mut model = HashMap::new();
            let mut random = fastrand::Rng::with_seed(7);
            for _ in 0..30_000 {
                let (key, value) = (pair(random.u128(..25_000), 0), [random.u32(..), random.u32(..)]);
                assert_eq!(index.update(key, |_| value).unwrap(), model.insert(key, value));
            }
            let keys: Vec<Hash> = (0..26_000).map(|key| pair(key, 0)).collect();
            let expected: Vec<_> = keys.iter().map(|key| model.get(key).copied()).collect();
            assert_eq!(index.get_all(&keys).unwrap(), expected);
            assert!(index.memory() <= budget);
            assert_eq!(index.file.is_some(), budget != usize::MAX);

            index.clear_part(0, 2);
            let kept = index.get_all(&keys).unwrap().iter().flatten().count();
            assert!((model.len() * 2 / 5..model.len() * 3 / 5).contains(&kept));
            index.clear_part(1, 2);
            assert!(index.is_empty() && index.memory() == 0);
        }
    }
}
