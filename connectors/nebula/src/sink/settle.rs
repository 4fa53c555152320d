//! Finds out what became of a batch that is not safe to repeat.

use arrow::array::RecordBatch;
use graphferry_connector::{Fate, WriteError};
use graphferry_model::{Mode, Result};

use super::Writer;
use super::merge;
use super::stored::same;
use crate::schema::Property;
use crate::values::{Elements, Key};
use crate::wire::{Failure, Value};

/// What a failed write knows of one of its rows.
#[derive(Clone, Copy)]
pub enum Verdict {
    Known(Fate),
    /// This if its element is stored now, and otherwise missing.
    IfStored(Fate),
}

/// A write that failed halfway, until it is settled.
pub struct Doubt {
    rows: RecordBatch,
    verdicts: Vec<Verdict>,
}

impl Writer {
    /// Keeps what is known for [`settle`](Self::settle), and gives the error that asks for that.
    pub fn leave_in_doubt(&self, rows: &RecordBatch, verdicts: Vec<Verdict>, failure: Failure) -> WriteError {
        let reason = failure.message.clone();
        if let fatal @ WriteError::Fatal(_) = failure.into() {
            return fatal;
        }
        self.doubts.lock().push(Doubt { rows: rows.clone(), verdicts });
        WriteError::Unknown(reason)
    }

    /// Rows that were rejected count as missing, so that they are sent and rejected again.
    pub fn settle(&self, rows: &RecordBatch) -> Result<Vec<Fate>> {
        let elements = Elements::new(&self.target.space, &self.target.label, rows)?;
        let groups = merge::group(&elements);
        let keys: Vec<Key> = groups.keys().copied().collect();
        let mut stored = self.fetch_whole(&keys)?;
        // There are none after a crash.
        let verdicts = self.doubts.lock().iter().find(|doubt| doubt.rows == *rows).map(|doubt| doubt.verdicts.clone());

        let mut fates = vec![Fate::Missing; rows.num_rows()];
        for (own_rows, stored) in groups.values().zip(&mut stored) {
            let mut is_touched = false;
            for &row in own_rows {
                let verdict = match &verdicts {
                    Some(verdicts) => verdicts[row],
                    None if self.target.load.mode != Mode::Insert => Verdict::IfStored(Fate::Unknown),
                    None if row == own_rows[0] && stored.as_ref().is_some_and(|it| self.made(&elements, row, it)) => {
                        Verdict::IfStored(Fate::Written)
                    }
                    None => Verdict::Known(Fate::Missing),
                };
                match verdict {
                    Verdict::Known(fate) => fates[row] = fate,
                    Verdict::IfStored(fate) if stored.is_some() => (fates[row], is_touched) = (fate, true),
                    Verdict::IfStored(_) => {}
                }
            }
            stored.take_if(|_| !is_touched);
        }
        if self.is_edges() {
            // The forward copy, which is the one that was read, may have arrived alone.
            self.mirror(&keys, &stored, true)?;
        }
        self.doubts.lock().retain(|doubt| doubt.rows != *rows);
        Ok(fates)
    }

    /// Whether inserting the row gives these values of all properties.
    fn made(&self, elements: &Elements, row: usize, stored: &[Value]) -> bool {
        let agrees =
            |(index, (property, value)): (usize, (&Property, &Value))| match elements.given.binary_search(&index) {
                Ok(column) => same(value, &elements.value(row, column)),
                Err(_) => property.default.is_some() || *value == Value::Null,
            };
        self.target.label.properties.iter().zip(stored).enumerate().all(agrees)
    }
}
