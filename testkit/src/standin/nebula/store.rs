//! What storaged does with the keys and rows of one space.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use super::catalog::{Index, Label, Of, Space};
use super::fault::Code;
use super::key::{Key, prefix};
use super::row;
use super::time::now_micros;
use super::value::{Edge, Name, Props, Value, Vertex, named};

pub type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

/// A space, with the schema that storaged has seen so far. Its replicas share one set of entries.
pub struct Store<'a> {
    pub space: Arc<Space>,
    pub entries: &'a mut Entries,
    /// Which storaged leads each partition, from the first.
    pub leaders: Vec<Option<usize>>,
}

/// A row to insert.
pub struct Put<'a> {
    pub key: Key,
    pub names: &'a [Name],
    pub values: &'a [Value],
}

#[derive(Debug, Clone, Copy)]
pub struct Manner {
    pub if_not_exists: bool,
    pub ignore_existed_index: bool,
}

/// The value that makes a row expire, and after how many seconds.
fn ttl(label: &Label, props: &Props) -> Option<(i64, i64)> {
    let schema = label.schema();
    let &Value::Int(since) = named(props, schema.ttl_column.as_ref()?)? else { return None };
    Some((since, schema.ttl_duration.filter(|&seconds| seconds > 0)?))
}

impl Store<'_> {
    /// Fails if graphd finds no leader for a partition.
    pub fn reach(&self, part: u32) -> Result<(), Code> {
        self.leaders[part as usize - 1].map(drop).ok_or(Code::Unreachable)
    }

    /// Fails if storaged has not seen an index yet.
    pub fn index(&self, id: i32) -> Result<(), Code> {
        self.space.indexes.iter().any(|index| index.id == id).then_some(()).ok_or(Code::NoIndex)
    }

    /// Stores all rows of one partition, or none.
    pub fn insert(&mut self, puts: &[Put], manner: Manner) -> Result<(), Code> {
        let space = self.space.clone();
        let mut rows = Vec::with_capacity(puts.len());
        for Put { key, names, values } in puts {
            let bytes = key.encode(&space)?;
            let label = space.numbered(key.of(), key.label)?;
            rows.push((key, bytes, label, row::encode(label, names, values)?));
        }
        if !manner.if_not_exists {
            rows.reverse();
        }
        let mut done = HashSet::new();
        for (key, bytes, label, row) in rows {
            // With any index in the space, the server reads the old row only to mend index entries.
            let indexed = space.indexes(key.of()).next().is_some();
            let reads_old = !indexed || (key.label > 0 && !manner.ignore_existed_index);
            if !done.insert(bytes.clone()) || (manner.if_not_exists && reads_old && self.entries.contains_key(&bytes)) {
                continue;
            }
            if indexed && reads_old {
                self.remove(key)?;
            }
            self.put(key, label, bytes, row)?;
        }
        Ok(())
    }

    fn put(&mut self, key: &Key, label: &Label, bytes: Vec<u8>, row: Vec<u8>) -> Result<(), Code> {
        let entries = self.index_entries(key, label, &row, |_| true)?;
        self.entries.extend(entries);
        self.entries.insert(bytes, row);
        Ok(())
    }

    /// Writes a row over the old one, as UPDATE does.
    pub fn replace(&mut self, key: &Key, label: &Label, values: &[Value]) -> Result<(), Code> {
        let row = row::encode(label, &[], values).map_err(|_| Code::InvalidData)?;
        self.remove(key)?;
        self.put(key, label, key.encode(&self.space)?, row)
    }

    /// Removes a row and its index entries.
    pub fn remove(&mut self, key: &Key) -> Result<(), Code> {
        self.reach(key.part)?;
        let old = self.entries.remove(&key.encode(&self.space)?);
        if let (Some(row), Ok(label)) = (old, self.space.numbered(key.of(), key.label)) {
            for (entry, _) in self.index_entries(key, label, &row, |_| true)? {
                self.entries.remove(&entry);
            }
        }
        Ok(())
    }

    /// The entries that a row has in the chosen indexes of its label.
    pub fn index_entries(
        &self,
        key: &Key,
        label: &Label,
        row: &[u8],
        chosen: impl Fn(&Index) -> bool,
    ) -> Result<Entries, Code> {
        let mut entries = Entries::new();
        for index in
            self.space.indexes.iter().filter(|index| key.label > 0 && index.label == label.name && chosen(index))
        {
            let Ok(props) = row::decode(label, row) else { break };
            let mut value = Vec::new();
            if let Some((since, _)) = ttl(label, &props) {
                Value::Int(since).to_thrift().compact(&mut value);
                value.splice(..0, (value.len() as u64).to_le_bytes());
            }
            entries.insert(key.index_key(&self.space, index, &props)?, value);
        }
        Ok(entries)
    }

    /// The entries with a prefix, from `start` on.
    pub fn range<'a>(
        &'a self,
        prefix: Vec<u8>,
        start: Option<&[u8]>,
    ) -> impl Iterator<Item = (&'a Vec<u8>, &'a Vec<u8>)> + use<'a> {
        let range = self.entries.range::<[u8], _>((Included(start.unwrap_or(&prefix)), Unbounded));
        range.take_while(move |(key, _)| key.starts_with(&prefix))
    }

    fn rows(&self, prefix: Vec<u8>) -> impl Iterator<Item = (Key, &[u8])> {
        self.range(prefix, None).filter_map(|(key, row)| Some((Key::decode(&self.space, key)?, &row[..])))
    }

    /// Every tag, or every half of an edge.
    pub fn all(&self, of: Of) -> Result<impl Iterator<Item = (Key, &[u8])>, Code> {
        (1..=self.space.partitions).try_for_each(|part| self.reach(part))?;
        Ok((1..=self.space.partitions).flat_map(move |part| self.rows(prefix(of, part))))
    }

    /// The tags of a vertex, or the halves of edges that it keeps.
    pub fn kept_by(&self, of: Of, id: &[u8]) -> Result<impl Iterator<Item = (Key, &[u8])>, Code> {
        let part = self.space.part(id);
        let mut start = prefix(of, part);
        self.reach(part)?;
        self.space.push_id(id, &mut start)?;
        Ok(self.rows(start))
    }

    /// The label and properties of a row, unless it has expired or its label is gone.
    pub fn read(&self, key: &Key, row: &[u8]) -> Option<(Name, Props)> {
        let label = self.space.numbered(key.of(), key.label).ok()?;
        let props = row::decode(label, row).ok()?;
        let expired =
            ttl(label, &props).is_some_and(|(since, seconds)| now_micros() / 1_000_000 > since.wrapping_add(seconds));
        (!expired).then(|| (label.name.clone(), props))
    }

    pub fn get(&self, key: &Key) -> Result<Option<(Name, Props)>, Code> {
        self.reach(key.part)?;
        self.space.numbered(key.of(), key.label)?;
        Ok(self.entries.get(&key.encode(&self.space)?).and_then(|row| self.read(key, row)))
    }

    /// A vertex, if it has a tag.
    pub fn vertex(&self, id: &[u8]) -> Result<Option<Vertex>, Code> {
        let tags: Vec<_> = self.kept_by(Of::Tag, id)?.filter_map(|(key, row)| self.read(&key, row)).collect();
        Ok((!tags.is_empty()).then(|| Vertex { id: self.space.id_value(id), tags }))
    }

    pub fn edge(&self, key: &Key, (name, props): (Name, Props)) -> Arc<Edge> {
        let (rank, to) = key.edge.as_ref().expect("the key of an edge");
        let (from, to) = (self.space.id_value(&key.from), self.space.id_value(to));
        Arc::new(Edge { from, to, forward: key.label > 0, name, rank: *rank, props })
    }
}
