//! A batch as vertices or edges of one label.

use arrow::array::{ArrayRef, RecordBatch};
use arrow::buffer::ScalarBuffer;
use graphferry_model::{Error, Result, Role, RowError, Type, column};

use super::cells::{Cells, fits};
use super::ids::{self, Ids, Key};
use super::literal::literal;
use crate::schema::{Label, Space};
use crate::wire::Value;

/// The most bytes that the strings and shapes of a row may take as nGQL, whichever way it is written. This leaves
/// room for its ids and other values in graphd's longest statement, of 4 MiB.
pub const MAX_ROW_TEXT: usize = 4_000_000;

/// The rows of a batch as elements of a label. Rows keep their indexes.
pub struct Elements<'a> {
    /// The rows that the server would refuse, cut, round or garble, each once and in order.
    pub rejected: Vec<RowError>,
    /// The other rows.
    pub good: Vec<usize>,
    /// The indexes among the label's properties of those that the batch gives, `kept_in` included, ascending.
    pub given: Vec<usize>,
    pub(super) space: &'a Space,
    pub(super) label: &'a Label,
    /// One for each of `given`.
    pub(super) columns: Vec<Cells>,
    /// The rows that name no element that the space can hold, ascending.
    pub(super) nameless: Vec<usize>,
    pub(super) len: usize,
    from: Ids,
    to: Ids,
    ranks: Option<ScalarBuffer<i64>>,
}

impl<'a> Elements<'a> {
    /// Checks ids, ranks and values. A required property that the batch lacks is not checked. Whoever passes
    /// graphd by must also call [`prove`](Self::prove).
    pub fn new(space: &'a Space, label: &'a Label, rows: &RecordBatch) -> Result<Self> {
        let mut elements = Self::keys_only(space, label, rows)?;
        let mut errors = Vec::new();
        for (index, property) in label.properties.iter().enumerate() {
            let kept = identity(label, rows).filter(|_| label.rules.kept_in.as_ref() == Some(&property.name));
            let Some(name) = kept.or(Some(property.name.as_str()).filter(|name| !column::is_reserved(name))) else {
                continue;
            };
            let Some((array, ty)) = find(rows, name) else { continue };
            if !fits(&ty, property.kind) {
                let message = format!("property `{}` of `{}` cannot hold a {ty}", property.name, label.name);
                return Err(Error::usage(message));
            }
            elements.given.push(index);
            elements.columns.push(blaming(name, &mut errors, |errors| Cells::new(array, &ty, property, errors)));
        }
        let known =
            |name: &&String| column::is_reserved(name) || label.properties.iter().any(|known| known.name == **name);
        if let Some(name) = rows.schema_ref().fields().iter().map(|field| field.name()).find(|name| !known(name)) {
            return Err(Error::usage(format!("`{}` has no property `{name}`", label.name)));
        }
        elements.reject(errors);
        elements.reject(elements.too_large());
        Ok(elements)
    }

    /// Checks only ids and ranks, and gives no properties.
    pub fn keys_only(space: &'a Space, label: &'a Label, rows: &RecordBatch) -> Result<Self> {
        let mut errors = Vec::new();
        let mut vertices = |name: &str| -> Result<Ids> {
            let missing = || Error::failed(format!("the rows of `{}` have no `{name}`", label.name));
            let (array, ty) = find(rows, name).ok_or_else(missing)?;
            Ok(blaming(name, &mut errors, |errors| Ids::new(array, &ty, space.vid, label.rules.hashed, errors)))
        };
        let (from, to, ranks) = if label.role == Role::Edges {
            let (from, to) = (vertices(column::FROM)?, vertices(column::TO)?);
            let key = identity(label, rows).and_then(|name| Some((name, find(rows, name)?)));
            (
                from,
                to,
                key.map(|(name, (array, ty))| blaming(name, &mut errors, |errors| ids::ranks(array, &ty, errors))),
            )
        } else {
            let ids = vertices(column::ID)?;
            (ids.clone(), ids, None)
        };
        let len = rows.num_rows();
        let mut elements = Self {
            rejected: Vec::new(),
            good: (0..len).collect(),
            given: Vec::new(),
            space,
            label,
            columns: Vec::new(),
            nameless: Vec::new(),
            len,
            from,
            to,
            ranks,
        };
        elements.reject(errors);
        elements.nameless = elements.rejected.iter().map(|error| error.row).collect();
        Ok(elements)
    }

    /// Rejects all rows if a property that the batch lacks has no default and cannot be null.
    pub fn require_whole(&mut self) {
        let mut lacking = self.label.properties.iter().enumerate().filter(|(index, _)| !self.given.contains(index));
        if let Some((_, property)) = lacking.find(|(_, property)| !property.nullable && property.default.is_none()) {
            let reason = "the property is NOT NULL and has no default, and the row does not give it";
            self.reject(self.good.iter().map(|row| RowError::new(*row, reason).in_column(&property.name)).collect());
        }
    }

    /// Moves rows from `good` to `rejected`. A row keeps its first reason.
    pub fn reject(&mut self, errors: Vec<RowError>) {
        if errors.is_empty() {
            return;
        }
        self.rejected.extend(errors);
        self.rejected.sort_by_key(|error| error.row);
        self.rejected.dedup_by_key(|error| error.row);
        self.good.retain(|row| self.rejected.binary_search_by_key(row, |error| error.row).is_err());
    }

    #[inline]
    pub fn key(&self, row: usize) -> Key<'_> {
        Key { from: self.from.get(row), to: self.to.get(row), rank: self.ranks.as_ref().map_or(0, |ranks| ranks[row]) }
    }

    /// The value of a good row for `given[column]`.
    #[inline]
    pub fn value(&self, row: usize, column: usize) -> Value<'_> {
        self.columns[column].value(row)
    }

    /// The name of the property `given[column]`.
    pub(super) fn property(&self, column: usize) -> &str {
        &self.label.properties[self.given[column]].name
    }

    fn too_large(&self) -> Vec<RowError> {
        if self.columns.iter().filter_map(Cells::longest).sum::<usize>() <= MAX_ROW_TEXT {
            return Vec::new();
        }
        let long: Vec<usize> = (0..self.columns.len()).filter(|at| self.columns[*at].longest().is_some()).collect();
        let mut text = Vec::new();
        let errors = self.good.iter().filter_map(|row| {
            let (mut total, mut largest) = (0, (0, 0));
            for column in &long {
                text.clear();
                literal(&self.value(*row, *column), &mut text);
                total += text.len();
                largest = largest.max((text.len(), *column));
            }
            (total > MAX_ROW_TEXT).then(|| {
                let reason = format!("the row's values take {total} bytes as nGQL, and the limit is {MAX_ROW_TEXT}");
                RowError::new(*row, reason).in_column(self.property(largest.1))
            })
        });
        errors.collect()
    }
}

/// The column that has a vertex's id, or that tells parallel edges apart.
fn identity(label: &Label, rows: &RecordBatch) -> Option<&'static str> {
    let names: &[&str] = if label.role == Role::Edges { &[column::KEY, column::ID] } else { &[column::ID] };
    names.iter().copied().find(|name| rows.column_by_name(name).is_some())
}

fn find<'a>(rows: &'a RecordBatch, name: &str) -> Option<(&'a ArrayRef, Type)> {
    let (index, field) = rows.schema_ref().column_with_name(name)?;
    Some((rows.column(index), Type::of_field(field)))
}

/// Names the column in the errors that `check` adds.
fn blaming<T>(column: &str, errors: &mut Vec<RowError>, check: impl FnOnce(&mut Vec<RowError>) -> T) -> T {
    let mut found = Vec::new();
    let checked = check(&mut found);
    errors.extend(found.into_iter().map(|error| error.in_column(column)));
    checked
}
