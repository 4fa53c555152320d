//! Which label each vertex id has.
//!
//! A global id is kept under its own hash, with the label that had it first. Under the hash of id and
//! label are kept a further label of the same id, every id of a label whose ids are its own, and the
//! target's answers about one label.

use graphferry_model::Result;

use super::rules::{LabelId, VertexLabel};
use crate::env::Env;
use crate::hash::{self, Hash};
use crate::key_index::KeyIndex;

/// The target was asked, and has no such vertex.
const ABSENT: LabelId = LabelId::MAX;
/// Several labels whose ids are their own have this id.
const SEVERAL: LabelId = LabelId::MAX - 1;

/// Stand in for a label in the keys that say which per-label label, and which stub, has an id.
const ANY_PER_LABEL: Hash = 1;
const STUB: Hash = 2;

/// The answer to a search for a vertex.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Located {
    /// It has this label.
    Found(LabelId),
    /// It does not exist.
    Missing,
    /// The id belongs to this other label.
    Elsewhere(LabelId),
    /// Several vertices have the id.
    Ambiguous,
    /// The run does not have it, and the target has not been asked.
    Unasked,
}

/// What adding a vertex found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Added {
    /// It is the first with this id.
    New,
    /// The label already has it.
    Repeat,
    /// This other label has the id.
    Shared(LabelId),
}

/// What happens to a vertex during the run, besides being written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Its last row deletes it.
    Deleted,
    /// It is deleted, which takes its edges, and then written again.
    Recreated,
    /// The target refused a row of it.
    Doubted,
}

/// The vertices of the run, and those of the target that have been asked for.
pub struct Vertices {
    labels: KeyIndex<1>,
    standings: KeyIndex<1>,
    assigned: KeyIndex<2>,
    any_deleted: bool,
    any_doubted: bool,
    /// A vertex that was missing can appear at any time.
    is_cache: bool,
    /// A cache that has every vertex: the target had none, and none has been dropped since.
    pub is_whole: bool,
    /// Some global id is claimed by two labels.
    pub any_shared: bool,
}

/// The key of an id under one label.
pub fn scoped(id: Hash, label: &VertexLabel) -> Hash {
    hash::pair(id, label.hash)
}

impl Vertices {
    /// No vertices, with a share of the run's memory.
    pub fn new(env: &Env) -> Self {
        let (labels, standings) =
            (KeyIndex::new(env.memory() / 20 * 9, &env.dir), KeyIndex::new(env.memory() / 32, &env.dir));
        Self {
            labels,
            standings,
            assigned: KeyIndex::new(env.memory() / 10, &env.dir),
            any_deleted: false,
            any_doubted: false,
            is_cache: false,
            is_whole: false,
            any_shared: false,
        }
    }

    /// No vertices, of a target that others write to as well.
    pub fn cache(env: &Env) -> Self {
        Self { is_cache: true, ..Self::new(env) }
    }

    /// Drops what a cache knows of an id, or of a [`scoped`] one.
    pub fn forget(&mut self, key: Hash) -> Result<()> {
        self.is_whole = false;
        for key in [key, hash::pair(key, ANY_PER_LABEL), hash::pair(key, STUB)] {
            self.labels.set(key, [ABSENT])?;
        }
        self.set_standing(key, Standing::Recreated)
    }

    /// Drops one of the `parts` parts of a cache.
    pub fn forget_part(&mut self, env: &Env, part: usize, parts: usize) {
        self.is_whole = false;
        self.labels.clear_part(part, parts);
        self.assigned.clear_part(part, parts);
        // A doubt must not go before the label that it is about, which can be in any part.
        if !self.any_doubted {
            self.standings.clear_part(part, parts);
        } else if part == 0 {
            *self = Self::cache(env);
        }
    }

    /// Gives each label the number that `numbers` has at its own. No ids may be on disk.
    pub fn renumber(&mut self, numbers: &[Option<LabelId>]) {
        self.labels.change_values(|[old]| [numbers.get(old as usize).map_or(old, |new| new.unwrap_or(ABSENT))]);
    }

    /// The bytes held in memory.
    pub fn memory(&self) -> usize {
        self.labels.memory() + self.standings.memory() + self.assigned.memory()
    }

    /// The entries of the index, unless there are more than `most`.
    pub fn entries(&self, most: u64) -> Result<Vec<(Hash, [LabelId; 1])>> {
        if self.labels.count() <= most { self.labels.entries() } else { Ok(Vec::new()) }
    }

    /// Adds entries of another process's index.
    pub fn extend(&mut self, entries: Vec<(Hash, [LabelId; 1])>) -> Result<()> {
        entries.into_iter().try_for_each(|(key, label)| self.labels.set(key, label))
    }

    /// Whether some ids are on disk, where each search costs a read.
    pub fn is_spilled(&self) -> bool {
        self.labels.is_spilled()
    }

    /// Makes the next searches for these ids quicker.
    pub fn warm(&self, ids: &[Hash]) {
        self.labels.warm(ids);
    }

    fn get(&self, key: Hash) -> Result<Option<LabelId>> {
        Ok(self.labels.get(key)?.map(|[label]| label).filter(|&label| !self.is_cache || label != ABSENT))
    }

    /// Gives the key to `label` unless another has it, and says which had it.
    fn claim(&mut self, key: Hash, label: LabelId) -> Result<Option<LabelId>> {
        let held = |old: Option<[LabelId; 1]>| old.filter(|&[old]| old != ABSENT);
        Ok(held(self.labels.update(key, |old| held(old).unwrap_or([label]))?).map(|[old]| old))
    }

    /// Adds a vertex. Where a vertex can have only one label, the first label keeps a shared id.
    pub fn add(&mut self, id: Hash, label_id: LabelId, label: &VertexLabel, multi_label: bool) -> Result<Added> {
        if !self.standings.is_empty() && self.standing(scoped(id, label))? == Some(Standing::Deleted) {
            self.set_standing(scoped(id, label), Standing::Recreated)?;
        }
        if label.rule.is_per_label() {
            let any = |old: Option<[LabelId; 1]>| {
                if old.is_none_or(|[old]| old == label_id || old == ABSENT) { [label_id] } else { [SEVERAL] }
            };
            self.labels.update(hash::pair(id, ANY_PER_LABEL), any)?;
            return Ok(self.claim(scoped(id, label), label_id)?.map_or(Added::New, |_| Added::Repeat));
        }
        Ok(match self.claim(id, label_id)? {
            None => Added::New,
            Some(first) if first == label_id => Added::Repeat,
            Some(_) if multi_label && self.claim(scoped(id, label), label_id)?.is_some() => Added::Repeat,
            Some(first) => {
                self.any_shared = true;
                Added::Shared(first)
            }
        })
    }

    /// Makes a label of a vertex its first, in place of another that happened to be read sooner.
    pub fn put_first(&mut self, id: Hash, label: LabelId, (other_id, other): (LabelId, &VertexLabel)) -> Result<()> {
        self.labels.set(scoped(id, other), [other_id])?;
        self.labels.set(id, [label])
    }

    /// Looks for the vertex of this id and label.
    #[inline]
    pub fn find(&self, id: Hash, label_id: LabelId, label: &VertexLabel) -> Result<Located> {
        let first = if label.rule.is_per_label() { None } else { self.get(id)? };
        if first == Some(label_id) {
            return Ok(Located::Found(label_id));
        }
        Ok(match (self.get(scoped(id, label))?, first.filter(|&first| first != ABSENT)) {
            (Some(own), _) if own == label_id => Located::Found(label_id),
            (_, Some(other)) => Located::Elsewhere(other),
            (Some(_), None) => Located::Missing,
            (None, None) => Located::Unasked,
        })
    }

    /// Looks for the vertex of this id under any label.
    #[inline]
    pub fn find_any(&self, id: Hash, any_per_label: bool) -> Result<Located> {
        let per_label = if any_per_label { self.get(hash::pair(id, ANY_PER_LABEL))? } else { None };
        Ok(match (self.get(id)?, per_label) {
            (None, None) => Located::Unasked,
            (Some(ABSENT), None) => Located::Missing,
            (Some(label), None) => Located::Found(label),
            (None | Some(ABSENT), Some(label)) if label != SEVERAL => Located::Found(label),
            (_, Some(_)) => Located::Ambiguous,
        })
    }

    /// Keeps the target's answer to a search under one label, or under any.
    pub fn remember(&mut self, id: Hash, asked: Option<&VertexLabel>, found: Option<LabelId>) -> Result<()> {
        self.claim(asked.map_or(id, |label| scoped(id, label)), found.unwrap_or(ABSENT)).map(drop)
    }

    /// The label of the stub for a missing id: `label`, unless another edge has chosen one already.
    pub fn stub(&mut self, id: Hash, label: LabelId) -> Result<LabelId> {
        self.is_whole = false;
        Ok(self.claim(hash::pair(id, STUB), label)?.unwrap_or(label))
    }

    /// Whether any vertex has a [`Standing`].
    pub fn any_standing(&self) -> bool {
        !self.standings.is_empty()
    }

    /// Whether any vertex is deleted at some time.
    pub fn any_deleted(&self) -> bool {
        self.any_deleted
    }

    /// The standing of the vertex with this [`scoped`] key.
    pub fn standing(&self, key: Hash) -> Result<Option<Standing>> {
        const ALL: [Standing; 3] = [Standing::Deleted, Standing::Recreated, Standing::Doubted];
        Ok(self.standings.get(key)?.map(|[index]| ALL[index as usize]))
    }

    /// Sets the standing of the vertex with this [`scoped`] key.
    pub fn set_standing(&mut self, key: Hash, standing: Standing) -> Result<()> {
        self.any_deleted |= standing == Standing::Deleted;
        self.any_doubted |= standing == Standing::Doubted;
        self.standings.set(key, [standing as u32])
    }

    /// The id that the target gave to the vertex with this [`scoped`] key.
    pub fn assigned(&self, key: Hash) -> Result<Option<i64>> {
        Ok(self.assigned.get(key)?.map(|[high, low]| (u64::from(high) << 32 | u64::from(low)) as i64))
    }

    /// Keeps the id that the target gave to the vertex with this [`scoped`] key.
    pub fn assign(&mut self, key: Hash, id: i64) -> Result<()> {
        self.assigned.set(key, [(id >> 32) as u32, id as u32])
    }
}
