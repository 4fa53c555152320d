//! The labels that a sync keeps entries of, and the names of their elements.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, StringArray, UInt32Array};
use arrow::compute::take;
use graphferry_model::{Column, EdgeKey, Error, IdRule, Result, Role, Table, Type, cast, column, text};
use graphferry_sort::varint;
use serde::{Deserialize, Serialize};

use super::state::REBUILD;
use crate::census::{MAX_LABELS, common, too_many_labels};
use crate::compare::{Identity, Key, Reading, key_of};
use crate::flow::Flow;
use crate::graph::numbered_key;
use crate::hash::{self, Hash};
use crate::rows::{Name, Piece, batch_of};

/// A label, with all that it takes to delete its elements.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Label {
    /// Its name.
    pub name: String,
    /// What its rows are.
    pub role: Role,
    /// The key of its edges.
    pub key: Option<EdgeKey>,
    /// Its edges go by their values. An entry then stands for all identical ones, and its `~key` is their hash.
    pub is_numbered: bool,
    /// The columns of an entry's name.
    pub columns: Vec<Column>,
}

/// Rows as a sync knows them.
pub struct Named {
    /// Their label, with the types of these rows.
    pub label: Label,
    /// The hash of each one's element.
    pub elements: Vec<Hash>,
    /// The hash of each one's values.
    pub digests: Vec<u64>,
    /// The columns of their names.
    values: Vec<(ArrayRef, Type)>,
}

/// The names of some rows.
pub struct Names(Vec<StringArray>);

impl Named {
    /// Names rows that are in the target's form.
    pub fn new(reading: &Reading, piece: &Piece) -> Result<Self> {
        let flow = &reading.scope.flows.all[piece.flow];
        let identity = identity(reading, flow, &piece.name)?;
        let digests = flow.value_hashes(&piece.rows);
        let cells = |name: &str| hash::columns(&piece.rows, &[name]);
        let elements = identity.hashes(&piece.name, &piece.rows, cells, || digests.clone());

        let is_graph_edge = reading.graph.is_some() && piece.name.role == Role::Edges;
        let is_numbered = is_graph_edge && identity.by_values;
        let mut names = identity.columns;
        if is_graph_edge {
            names.extend([column::FROM_LABEL, column::TO_LABEL].map(str::to_owned));
        } else if identity.by_values {
            let properties = flow.outputs.iter().map(|output| &output.column.name);
            names.extend(properties.filter(|name| !column::is_reserved(name)).cloned());
        }
        let mut values = names.iter().map(|name| piece.column(name)).collect::<Result<Vec<_>>>()?;
        if is_numbered {
            names.push(column::KEY.to_owned());
            values.push((Arc::new(Int64Array::from_iter_values(digests.iter().map(|hash| *hash as i64))), Type::Int64));
        }
        let label = Label {
            name: piece.name.label.to_string(),
            role: piece.name.role,
            key: identity.key.map(|key| if key == EdgeKey::LastWins { EdgeKey::Ends } else { key }),
            is_numbered,
            columns: names.into_iter().zip(&values).map(|(name, (_, ty))| Column::new(name, ty.clone())).collect(),
        };
        Ok(Self { label, elements, digests, values })
    }

    /// The key of a row, and the digest that its entry has if it is the element's only row.
    #[inline]
    pub fn alone(&self, row: usize) -> (Key, u64) {
        (key_of(self.elements[row]), if self.label.is_numbered { 1 } else { self.digests[row] })
    }

    /// The names of some of the rows, in that order.
    pub fn names(&self, rows: &[u32]) -> Result<Names> {
        let rows = UInt32Array::from(rows.to_vec());
        let texts = self.values.iter().map(|(values, ty)| Ok(text::to_text(&take(values, &rows, None)?, ty)));
        texts.collect::<Result<_>>().map(Names)
    }
}

impl Names {
    /// Appends the name of a row: for each column, its length plus one and its text, or zero for a null.
    #[inline]
    pub fn append(&self, row: usize, out: &mut Vec<u8>) {
        for texts in &self.0 {
            let text = if texts.is_null(row) { "" } else { texts.value(row) };
            varint::append(out, text.len() as u64 + u64::from(texts.is_valid(row)));
            out.extend_from_slice(text.as_bytes());
        }
    }
}

/// The values in the name of an entry.
pub fn fields(mut name: &[u8]) -> impl Iterator<Item = Option<&str>> {
    std::iter::from_fn(move || {
        let Some(length) = varint::take(&mut name)?.checked_sub(1) else { return Some(None) };
        Some(str::from_utf8(name.split_off(..length as usize)?).ok())
    })
}

fn identity(reading: &Reading, flow: &Flow, name: &Name) -> Result<Identity> {
    let identity = Identity::of(flow, name, reading.graph.as_ref())?;
    if !identity.columns.is_empty() {
        return Ok(identity);
    }
    let id = Identity::conventional(flow).ok_or_else(|| {
        let error = Error::usage(format!("nothing says which row of `{}` is which", name.label));
        flow.blame(error.help("name the columns that identify a row with `key:` in a job file"), "")
    })?;
    Ok(Identity { columns: vec![id], by_values: false, ..identity })
}

impl Label {
    /// Its name and role.
    pub fn name(&self) -> Name {
        Name::new(self.role, &self.name)
    }

    /// The names of its columns.
    pub fn column_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.name.clone()).collect()
    }

    /// The number of a label among the known ones, which it joins if it is new.
    pub fn number_in(&self, known: &mut Vec<Self>) -> Result<usize> {
        let Some(number) = known.iter().position(|label| (label.role, &label.name) == (self.role, &self.name)) else {
            known.push(self.clone());
            return if known.len() > MAX_LABELS { Err(too_many_labels(&self.name)) } else { Ok(known.len() - 1) };
        };
        let label = &mut known[number];
        if (&label.key, label.is_numbered, label.column_names()) != (&self.key, self.is_numbered, self.column_names()) {
            let error = Error::usage(format!("the sync state has the elements of `{}` by another key", self.name));
            return Err(error.help(format!("give all its mappings the key that it had, or {REBUILD}")));
        }
        label.columns.iter_mut().zip(&self.columns).for_each(|(known, new)| known.ty = common(&known.ty, &new.ty));
        Ok(number)
    }

    /// The table of its deletes.
    pub fn table(&self) -> Table {
        let mut table = Table::new(&self.name, self.role, self.columns.clone());
        // The ids are as the target stores them, and must not get a prefix again.
        (table.ids, table.key) = (IdRule::Prefixed, self.key.clone());
        table
    }

    /// The rows that delete some elements, each given by its name and its number among identical edges.
    pub fn deletes(&self, elements: &[(Vec<u8>, u32)]) -> Result<RecordBatch> {
        let mut columns = Vec::new();
        for (index, Column { name, ty, .. }) in self.columns.iter().enumerate() {
            let texts = elements.iter().map(|(name, _)| fields(name).nth(index).flatten());
            let values: ArrayRef = if self.is_numbered && name == column::KEY {
                let key = |(text, (_, number)): (Option<&str>, &(_, u32))| {
                    Some(numbered_key(text?.parse::<i64>().ok()? as u64, *number))
                };
                Arc::new(texts.zip(elements).map(key).collect::<Int64Array>())
            } else {
                cast::exact(&(Arc::new(texts.collect::<StringArray>()) as ArrayRef), &Type::Text, ty).array
            };
            columns.push((ty.field(name), values));
        }
        batch_of(columns, elements.len())
    }
}
