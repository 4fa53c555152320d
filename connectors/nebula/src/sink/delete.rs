//! Deletes the elements of a batch. One that does not or cannot exist is deleted already.

use std::collections::BTreeMap;

use arrow::array::RecordBatch;
use graphferry_connector::WriteError;
use graphferry_model::Role;

use super::Writer;
use super::ngql::Statement;
use super::stored::{self, edge_of};
use super::sweep::KEYS_PER_DELETE;
use super::target::Removal;
use crate::values::{Elements, Key, Vid};
use crate::wire::thrift::Malformed;
use crate::wire::{Failure, Value};

/// graphd applies a limit to each vertex first, so it can hold the product of these.
const VERTICES_PER_READ: usize = 100;
const EDGES_PER_READ: usize = 10_000;

impl Writer {
    pub fn delete(&self, rows: &RecordBatch) -> Result<(), WriteError> {
        let label = &self.target.label;
        let elements = Elements::keys_only(&self.target.space, label, rows)?;
        let keys: Vec<Key> = elements.good.iter().map(|&row| elements.key(row)).collect();
        if keys.is_empty() {
            return Ok(());
        }
        if self.is_edges() {
            return Ok(self.remove(&keys)?);
        }
        let ids: Vec<Vid> = keys.iter().map(|key| key.from).collect();
        match self.target.options.removal {
            Removal::Tag => Ok(self.remove(&keys)?),
            Removal::Vertex => Ok(self.run(Statement::delete_vertices(&ids))?),
            Removal::VertexWithEdges => {
                self.delete_edges_at(&ids)?;
                Ok(self.run(Statement::delete_vertices(&ids))?)
            }
            Removal::Label => {
                // The tag goes first, so that of two deletes of a vertex's last two tags, one sees it bare.
                self.remove(&keys)?;
                self.delete_bare(&ids)
            }
        }
    }

    /// Deletes edges, or the tag from vertices.
    pub fn remove(&self, keys: &[Key]) -> Result<(), Failure> {
        match &self.direct {
            Some(direct) => keys.chunks(KEYS_PER_DELETE).try_for_each(|keys| direct.delete(keys)),
            None => self.run(Statement::delete(&self.target.label, keys)),
        }
    }

    /// Deletes what is left of those vertices that have no tag.
    fn delete_bare(&self, ids: &[Vid]) -> Result<(), WriteError> {
        let tags = stored::tags(&self.destination.graphd, ids)?;
        let those = |wanted: fn(&Option<Vec<String>>) -> bool| -> Vec<Vid> {
            ids.iter().zip(&tags).filter(|(_, tags)| wanted(tags)).map(|(id, _)| *id).collect()
        };
        self.delete_edges_at(&those(|tags| tags.as_ref().is_none_or(Vec::is_empty)))?;
        // Servers before 3.3, and those with `use_vertex_key`, keep a vertex that has no tag.
        let kept = those(|tags| tags.as_ref().is_some_and(Vec::is_empty));
        if kept.is_empty() { Ok(()) } else { Ok(self.run(Statement::delete_vertices(&kept))?) }
    }

    /// Not by `WITH EDGE`, which holds all edges of a vertex in memory, and cannot be repeated once it has failed halfway.
    fn delete_edges_at(&self, ids: &[Vid]) -> Result<(), WriteError> {
        let destination = &self.destination;
        let has_edge_types = destination.schema()?.iter().flat_map(|it| &it.labels).any(|it| it.role == Role::Edges);
        if ids.is_empty() || !has_edge_types {
            return Ok(());
        }
        destination.finish_sweeps()?;
        ids.chunks(VERTICES_PER_READ).try_for_each(|ids| self.sweep_edges_at(ids))
    }

    fn sweep_edges_at(&self, ids: &[Vid]) -> Result<(), WriteError> {
        let destination = &self.destination;
        let mut previous = Vec::new();
        loop {
            destination.context.check_stop()?;
            let answer = destination.graphd.execute(Statement::fetch_edges_at(ids, EDGES_PER_READ))?;
            let rows = answer.rows()?;
            let mut by_type: BTreeMap<&str, Vec<Key>> = BTreeMap::new();
            for row in &rows {
                let (key, rest) = edge_of(row)?;
                by_type
                    .entry(rest.first().and_then(Value::as_str).ok_or_else(|| Failure::from(Malformed))?)
                    .or_default()
                    .push(key);
            }
            let deletes: Vec<_> = by_type
                .iter()
                .flat_map(|(name, keys)| keys.chunks(KEYS_PER_DELETE).map(|keys| Statement::delete_edges(name, keys)))
                .collect();
            if deletes.is_empty() {
                return Ok(());
            }
            if deletes == previous {
                return Err(WriteError::Retry("the edges of a deleted vertex are still there".to_owned()));
            }
            deletes.iter().try_for_each(|delete| destination.sweep(delete))?;
            if rows.len() == EDGES_PER_READ && ids.len() > 1 {
                // Or else the edges beyond the limit would be read again and again.
                return ids.chunks(ids.len().div_ceil(2)).try_for_each(|ids| self.sweep_edges_at(ids));
            }
            previous = deletes;
        }
    }
}
