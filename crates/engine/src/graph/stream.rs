//! What a graph must know to take a stream, whose rows come once and in small lots.

use std::collections::{BTreeSet, HashMap};

use graphferry_connector::Sink;
use graphferry_job::Dangling;
use graphferry_model::{Link, Result, Role, column};

use super::Graph;
use super::rules::{LabelId, VertexLabel};
use super::survey::name;
use super::vertices::{Located, Vertices, scoped};
use crate::hash::{self, Hash};
use crate::key_index::KeyIndex;
use crate::load::map_in_lanes;
use crate::rows::{Name, Piece, SetAside};

/// The vertices that a lot deletes: the sequence number of the last such row, by id, and by id and label.
#[derive(Default)]
pub struct Deleted(HashMap<Hash, u64>);

impl Deleted {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Graph<'_> {
    /// Keeps the rules that a sample has settled, and nothing of its rows.
    pub fn into_stream(mut self) -> Self {
        let is_empty = self.rules.vertex_labels().values().all(|label| !label.occupied);
        self.rules.assume_occupied();
        self.forget_all();
        self.vertices.get_mut().is_whole = is_empty;
        self.sure_ends.clear();
        Self { repeats: KeyIndex::new(0, &self.env.dir), streams: true, is_sampled: false, ..self }
    }

    /// Takes over what the graph of an earlier plan knew of the vertices, unless their ids have changed in form.
    pub fn inherit(&mut self, earlier: Self) {
        let (labels, before) = (self.rules.vertex_labels(), earlier.rules.vertex_labels().clone());
        let has_changed = |old: &VertexLabel| {
            let new = labels.get(&old.name);
            old.id_type.is_some() && new.is_none_or(|new| (new.rule, &new.id_type) != (old.rule, &old.id_type))
        };
        let mut vertices = self.vertices.write();
        if before.values().any(has_changed) || earlier.vertices.read().is_spilled() {
            return;
        }
        *vertices = earlier.vertices.into_inner();
        // Another process has made a label.
        vertices.is_whole &= labels.values().all(|label| !label.stored || before.contains_key(&label.name));
        let numbers: Vec<_> = before.keys().map(|name| Some(labels.get_index_of(name)? as LabelId)).collect();
        vertices.renumber(&numbers);
    }

    /// From now on, only the target can say which vertices exist.
    pub fn forget_all(&self) {
        *self.vertices.write() = Vertices::cache(self.env);
    }

    /// The same for one of `parts` parts of the vertices.
    pub fn forget_part(&self, part: usize, parts: usize) {
        self.vertices.write().forget_part(self.env, part, parts);
    }

    /// Only the target knows what is left of these, since a vertex can have other labels.
    pub fn forget(&self, deleted: &Deleted) -> Result<()> {
        let mut vertices = self.vertices.write();
        deleted.0.keys().try_for_each(|&key| vertices.forget(key))
    }

    /// Indexes vertices that are about to be written.
    pub fn admit(&self, sink: &dyn Sink, pieces: &[Piece]) -> Result<()> {
        let is_indexed = |piece: &&Piece| piece.name.role == Role::Vertices && !self.trusts_ends();
        let vertices: Vec<&Piece> = pieces.iter().filter(is_indexed).collect();
        let name = |&piece: &&Piece| name(self, sink, piece.clone(), &mut SetAside::default());
        map_in_lanes(self.env.threads(), &vertices, name)?.iter().try_for_each(|named| named.index(self).map(drop))
    }

    /// The vertices that some pieces of them delete.
    pub fn deleted(&self, vertices: &[Piece]) -> Result<Deleted> {
        let mut deleted = Deleted::default();
        for piece in vertices {
            let rows: Vec<u32> = (0..).zip(self.deletes(piece)).filter_map(|(row, is)| is.then_some(row)).collect();
            if rows.is_empty() {
                continue;
            }
            let mut piece = piece.take(rows)?;
            let (_, label) = self.name_vertices(&mut piece, &mut SetAside::default())?;
            for (row, id) in hash::columns(&piece.rows, &[column::ID]).into_iter().enumerate() {
                for key in [id, scoped(id, &label)] {
                    let last = deleted.0.entry(key).or_default();
                    *last = piece.sequence(row).max(*last);
                }
            }
        }
        Ok(deleted)
    }

    /// For each edge, whether an end is deleted after it.
    pub fn are_outlived(&self, edges: &Piece, deleted: &Deleted) -> Result<Vec<bool>> {
        let mut outlived = vec![false; edges.len()];
        for side in 0..2 {
            let (ends, labels) = (self.ends(edges, side)?, self.rules.vertex_labels());
            for (row, (&id, label)) in ends.hashes().iter().zip(&ends.named).enumerate() {
                let key = label.map_or(id, |label| scoped(id, &labels[label as usize]));
                outlived[row] |= deleted.0.get(&key).is_some_and(|&when| when >= edges.sequence(row));
            }
        }
        Ok(outlived)
    }

    /// Whether an edge with a missing end would be rejected.
    pub fn needs_ends(&self) -> bool {
        self.dangling == Dangling::Reject
    }

    /// For each row of each piece, whether it writes an edge that has a missing end.
    pub fn lack_ends(&self, sink: &dyn Sink, pieces: &[&Piece]) -> Result<Vec<Vec<bool>>> {
        map_in_lanes(self.env.threads(), pieces, |edges| self.rows_lack_ends(sink, edges))
    }

    fn rows_lack_ends(&self, sink: &dyn Sink, edges: &Piece) -> Result<Vec<bool>> {
        let (deletes, mut lacks) = (self.deletes(edges), vec![false; edges.len()]);
        for side in 0..2 {
            let ends = self.ends(edges, side)?;
            let mut located = self.locate(sink, &ends)?;
            self.drop_lost(sink, &ends, &mut located, &deletes)?;
            for (row, end) in located.into_iter().enumerate() {
                lacks[row] |= end == Located::Missing && !deletes[row];
            }
        }
        Ok(lacks)
    }

    /// The labels that edges have joined since the last call.
    pub fn take_links(&self) -> BTreeSet<(Name, Link)> {
        std::mem::take(&mut self.unforeseen_links.lock())
    }
}
