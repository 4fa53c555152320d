//! Makes the two copies of an edge agree. They are in different partitions, and the server writes each alone.

use super::Writer;
use super::ngql::Statement;
use super::stored::{self, Stored, same};
use crate::values::Key;
use crate::wire::{Class, Failure, Value};

impl Writer {
    /// Gives each stored edge a reversed copy if it lacks one.
    pub fn complete(&self, keys: &[Key]) -> Result<(), Failure> {
        // IF NOT EXISTS spares what another job has written since the read, but takes an expired copy for a live one.
        self.mirror(keys, &self.fetch_whole(keys)?, self.target.label.ttl.is_some())
    }

    /// Writes both copies of the edges that are `stored`.
    pub fn mirror(&self, keys: &[Key], stored: &[Stored], overwrite: bool) -> Result<(), Failure> {
        if stored.iter().all(Option::is_none) {
            return Ok(());
        }
        let rows = keys.iter().zip(stored).filter_map(|(key, values)| Some((*key, values.as_ref()?)));
        match self.run(Statement::insert(&self.target.label, &self.all_properties(), overwrite, rows)) {
            // What is stored can be much larger than the batch, by whose size the engine goes.
            Err(failure) if failure.class == Class::TooLarge && keys.len() > 1 => {
                let half = keys.len().div_ceil(2);
                keys.chunks(half)
                    .zip(stored.chunks(half))
                    .try_for_each(|(keys, stored)| self.mirror(keys, stored, overwrite))
            }
            outcome => outcome,
        }
    }

    /// Takes back a write that the server refused for one copy only: the other copy says how the edge was before.
    /// `is_ours` tells from the values of the forward copy whether that is the one that was written.
    pub fn restore(&self, key: Key, is_ours: impl FnOnce(&[Value]) -> bool) -> Result<(), Failure> {
        let label = &self.target.label;
        let forward = self.fetch_whole(&[key])?.remove(0);
        let reversed = stored::fetch_reversed(&self.destination.graphd, label, key, &self.all_properties())?;
        match (&forward, &reversed) {
            (None, None) => return Ok(()),
            (Some(a), Some(b)) if a.iter().zip(b).all(|(a, b)| same(a, b)) => return Ok(()),
            _ => {}
        }
        let before = if forward.as_deref().is_some_and(is_ours) { reversed } else { forward };
        if before.is_none() {
            return self.run(Statement::delete_edges(&label.name, &[key]));
        }
        // The partition that refuses may well do so again, but its copy is as it should be.
        self.mirror(&[key], &[before], true)
            .or_else(|failure| if failure.class == Class::BadRow { Ok(()) } else { Err(failure) })
    }

    pub fn fetch_whole(&self, keys: &[Key]) -> Result<Vec<Stored>, Failure> {
        stored::fetch(&self.destination.graphd, &self.target.label, keys, &self.all_properties())
    }

    fn all_properties(&self) -> Vec<usize> {
        (0..self.target.label.properties.len()).collect()
    }
}
