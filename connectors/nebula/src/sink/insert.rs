//! Writes whole rows, through graphd or straight to storaged. Of two rows for one element, the server keeps the later.

use arrow::array::RecordBatch;
use graphferry_connector::{Half, WriteError, Written};
use graphferry_model::{Error, Mode};

use super::direct::Direct;
use super::ngql::Statement;
use super::stored::{self, same};
use super::{Writer, merge};
use crate::values::Elements;
use crate::wire::{Class, Failure, Value};

impl Writer {
    pub fn write(&self, rows: &RecordBatch, half: Half) -> Result<Written, WriteError> {
        let mut elements = Elements::new(&self.target.space, &self.target.label, rows)?;
        if half != Half::Second {
            elements.prove(&self.destination.graphd).map_err(Failure::harmless)?;
        }
        if self.target.overwrites(&elements.given) && self.target.load.mode == Mode::Update {
            self.reject_missing(&mut elements)?;
        } else if !self.target.is_blind(&elements.given) {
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

    fn reject_missing(&self, elements: &mut Elements) -> Result<(), Failure> {
        let keys: Vec<_> = elements.good.iter().map(|&row| elements.key(row)).collect();
        let stored = stored::fetch(&self.destination.graphd, &self.target.label, &keys, &[])?;
        let missing = elements.good.iter().zip(stored).filter(|(_, stored)| stored.is_none());
        elements.reject(missing.map(|(&row, _)| merge::missing(&self.target, row)).collect());
        Ok(())
    }

    /// Whether the two copies of these edges can be written at different times.
    pub fn writes_apart(&self, rows: &RecordBatch) -> bool {
        let (target, no_rows) = (&self.target, rows.slice(0, 0));
        let is_direct = |given: &[usize]| target.is_blind(given) && self.direct_for(given).is_some();
        self.is_edges()
            && !target.load.deletes
            && Elements::new(&target.space, &target.label, &no_rows).is_ok_and(|elements| is_direct(&elements.given))
    }

    /// Writes some good rows. graphd always writes both copies of an edge.
    pub fn insert(&self, elements: &Elements, rows: &[usize], half: Half) -> Result<(), Failure> {
        if rows.is_empty() {
            return Ok(());
        }
        if let Some(direct) = self.direct_for(&elements.given) {
            return direct.insert(&self.target.label, elements, rows, half);
        }
        let values = |row| (0..elements.given.len()).map(move |column| elements.value(row, column));
        let rows = rows.iter().map(|&row| (elements.key(row), values(row)));
        self.run(Statement::insert(&self.target.label, &elements.given, true, rows))
    }

    fn direct_for(&self, given: &[usize]) -> Option<&Direct> {
        self.direct.as_ref().filter(|_| !self.target.needs_graphd(given))
    }
}
