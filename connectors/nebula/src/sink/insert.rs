//! Writes whole rows, through graphd or straight to storaged. Of two rows for one element, the server keeps the later.

use std::sync::Arc;

use arrow::array::RecordBatch;
use graphferry_connector::{Half, WriteError, Written};
use graphferry_model::{Error, Role};

use super::Writer;
use super::ngql::Statement;
use super::stored::same;
use crate::values::Elements;
use crate::wire::{Class, Failure, Insert, LabelId, Storage, Value};

impl Writer {
    pub fn write(&self, rows: &RecordBatch, half: Half) -> Result<Written, WriteError> {
        let mut elements = Elements::new(&self.target.space, &self.target.label, rows)?;
        if half != Half::Second {
            elements.prove(&self.destination.graphd).map_err(Failure::harmless)?;
        }
        if !self.target.is_blind(&elements.given) {
            return self.change(rows, &elements);
        }
        elements.require_whole();
        match self.insert(&elements, &elements.good, half) {
            Ok(()) => Ok(Written { rejected: elements.rejected, assigned: None }),
            Err(failure) if failure.class != Class::BadRow => Err(failure.into()),
            Err(failure) if half == Half::Second => {
                Err(Error::from(failure).context("cannot store edges under their target vertices").into())
            }
            Err(failure) => {
                // In a larger batch, halving writes the good edges again and comes here for the bad one.
                if self.is_edges() && rows.num_rows() == 1 && half == Half::Both && !failure.untouched {
                    let is_ours = |stored: &[Value]| {
                        elements
                            .given
                            .iter()
                            .enumerate()
                            .all(|(column, &at)| same(&stored[at], &elements.value(0, column)))
                    };
                    self.restore(elements.key(0), is_ours)?;
                }
                Err(failure.into())
            }
        }
    }

    /// Whether the two copies of these edges can be written at different times.
    pub fn writes_apart(&self, rows: &RecordBatch) -> bool {
        let (target, no_rows) = (&self.target, rows.slice(0, 0));
        let is_direct = |given: &[usize]| target.is_blind(given) && self.storage_for(given).is_some();
        self.is_edges()
            && !target.load.deletes
            && Elements::new(&target.space, &target.label, &no_rows).is_ok_and(|elements| is_direct(&elements.given))
    }

    /// Writes some good rows. graphd always writes both copies of an edge.
    pub fn insert(&self, elements: &Elements, rows: &[usize], half: Half) -> Result<(), Failure> {
        if rows.is_empty() {
            return Ok(());
        }
        if let Some((storage, id)) = self.storage_for(&elements.given) {
            return self.insert_directly(storage, *id, elements, rows, half);
        }
        let values = |row| (0..elements.given.len()).map(move |column| elements.value(row, column));
        let rows = rows.iter().map(|&row| (elements.key(row), values(row)));
        self.run(Statement::insert(&self.target.label, &elements.given, true, rows))
    }

    fn storage_for(&self, given: &[usize]) -> Option<&(Arc<Storage>, LabelId)> {
        self.direct.as_ref().filter(|_| !self.target.needs_graphd(given))
    }

    fn insert_directly(
        &self,
        storage: &Storage,
        id: LabelId,
        elements: &Elements,
        rows: &[usize],
        half: Half,
    ) -> Result<(), Failure> {
        let (label, partitions) = (&self.target.label, self.target.space.partitions);
        let mut copies = Vec::with_capacity(rows.len());
        if half != Half::Second {
            copies.extend(rows.iter().map(|&row| (elements.key(row).from.partition(partitions), id.id, row)));
        }
        if half != Half::First && label.role == Role::Edges {
            copies.extend(rows.iter().map(|&row| (elements.key(row).to.partition(partitions), -id.id, row)));
        }
        // Stable, so that the later row stays the later.
        copies.sort_by_key(|(partition, ..)| *partition);

        let (mut bytes, mut spans) = (Vec::new(), Vec::new());
        for share in copies.chunk_by(|a, b| a.0 == b.0) {
            let start = bytes.len();
            share.iter().for_each(|&(_, id, row)| elements.write_thrift(row, id, &mut bytes));
            spans.push((share[0].0, share.len(), start..bytes.len()));
        }
        let parts: Vec<_> =
            spans.into_iter().map(|(partition, count, span)| (partition, count, &bytes[span])).collect();
        let properties: Vec<_> = elements.given.iter().map(|&index| label.properties[index].name.as_str()).collect();
        storage.insert(&Insert { role: label.role, label: id, properties: &properties, parts: &parts })
    }
}
