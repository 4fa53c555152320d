//! Writes to one label that go straight to storaged, which leaves the second copy of an edge to its caller.

use std::sync::Arc;

use graphferry_connector::Half;
use graphferry_model::Role;

use crate::schema::{Label, Space};
use crate::values::{Elements, Key};
use crate::wire::{Failure, Insert, LabelId, Place, Settings, Storage};

pub struct Direct {
    storage: Arc<Storage>,
    id: LabelId,
    role: Role,
    partitions: u32,
}

impl Direct {
    pub fn new(storage: Arc<Storage>, space: &Space, label: &Label) -> Result<Self, Failure> {
        let id = storage.metad.label_id(label.role, &label.name)?;
        Ok(Self { storage, id, role: label.role, partitions: space.partitions })
    }

    pub fn insert(&self, label: &Label, elements: &Elements, rows: &[usize], half: Half) -> Result<(), Failure> {
        let mut copies = Vec::with_capacity(rows.len());
        if half != Half::Second {
            copies.extend(rows.iter().map(|&row| (elements.key(row).from.partition(self.partitions), self.id.id, row)));
        }
        if half != Half::First && self.role == Role::Edges {
            copies.extend(rows.iter().map(|&row| (elements.key(row).to.partition(self.partitions), -self.id.id, row)));
        }
        // Stable, so that the later row stays the later.
        copies.sort_by_key(|(partition, ..)| *partition);

        let (mut bytes, mut spans) = (Vec::with_capacity(copies.len() * (64 + 16 * elements.given.len())), Vec::new());
        for share in copies.chunk_by(|a, b| a.0 == b.0) {
            let start = bytes.len();
            share.iter().for_each(|&(_, id, row)| elements.write_thrift(row, id, &mut bytes));
            spans.push((share[0].0, share.len(), start..bytes.len()));
        }
        let parts: Vec<_> =
            spans.into_iter().map(|(partition, count, span)| (partition, count, &bytes[span])).collect();
        let properties: Vec<_> = elements.given.iter().map(|&index| label.properties[index].name.as_str()).collect();
        self.storage.insert(&Insert { role: self.role, label: self.id, properties: &properties, parts: &parts })
    }

    /// Each element comes once.
    pub fn update(&self, updates: &[(Key, Settings)]) -> Result<(), Failure> {
        let copies = |&id| updates.iter().map(move |(key, settings)| (self.place(*key, id), settings));
        self.storage.update(self.role, self.id, &self.ids().iter().flat_map(copies).collect::<Vec<_>>())
    }

    /// The copy by which an edge is found goes last, so that a delete that was cut short finds it again.
    pub fn delete(&self, keys: &[Key]) -> Result<(), Failure> {
        self.ids().into_iter().try_for_each(|id| {
            self.storage.delete(self.role, self.id, &keys.iter().map(|key| self.place(*key, id)).collect::<Vec<_>>())
        })
    }

    /// The label's id in each copy of an element.
    fn ids(&self) -> Vec<i32> {
        if self.role == Role::Edges { vec![-self.id.id, self.id.id] } else { vec![self.id.id] }
    }

    fn place<'a>(&self, key: Key<'a>, label: i32) -> Place<'a> {
        let key = if label < 0 { key.reversed() } else { key };
        Place { part: key.from.partition(self.partitions), label, key }
    }
}
