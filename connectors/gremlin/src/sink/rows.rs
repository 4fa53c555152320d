//! A batch as ids, ends and cells.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array, RecordBatch, StringArray, StringBuilder};
use graphferry_model::{EdgeKey, Error, Result, Role, RowError, Strategy, Type, column, text};

use super::Graph;
use super::spread::{Spread, spread};
use super::stored::IdKind;
use super::target::{Target, mark};
use super::types::{fault, sent};
use crate::identity::EdgeIds;
use crate::wire::{Cells, Failure, Token, Value};

/// An id has to fit in a request many times over.
pub const MAX_ID_BYTES: usize = 8192;

/// A property that the rows give.
pub struct Field<'a> {
    pub name: Cow<'a, str>,
    cells: Cells,
    /// `Single`, or how each item of a list is added.
    pub cardinality: Token,
    pub strategy: Option<Strategy>,
    /// It is part of what identifies the element, and is only written with a new one.
    pub is_fixed: bool,
}

impl Field<'_> {
    /// What a row gives the property: nothing, a value, or the items of a list.
    pub fn values(&self, row: usize) -> impl Iterator<Item = Value<'_>> + Clone {
        let is_null = || usize::from(matches!(self.cells.get(row), Value::Null));
        let (cells, rows) = self.cells.items(row).unwrap_or_else(|| (&self.cells, row + is_null()..row + 1));
        rows.map(|row| sent(cells.get(row)))
    }

    /// Whether an update takes the stored values away first.
    pub fn clears(&self, row: usize) -> bool {
        match self.strategy {
            None => true,
            Some(Strategy::Union) => false,
            Some(_) if self.cardinality == Token::Single => self.values(row).next().is_some(),
            Some(_) => self.cells.get(row) != Value::Null,
        }
    }
}

/// One end of the edges.
pub struct End {
    pub ids: StringArray,
    labels: StringArray,
    /// The ids that the server gave the vertices, where it gives any.
    assigned: Option<Int64Array>,
}

pub struct Rows<'a> {
    pub graph: &'a Graph,
    pub target: &'a Target,
    pub ids: StringArray,
    /// Two for edges, none for vertices.
    pub ends: Vec<End>,
    pub fields: Vec<Field<'a>>,
    /// The rows whose JSON properties cannot be read, in order.
    unread: Vec<RowError>,
}

impl<'a> Rows<'a> {
    pub fn new(graph: &'a Graph, target: &'a Target, batch: &'a RecordBatch) -> Result<Self> {
        let texts = |name: &str| {
            let (index, field) = batch.schema_ref().column_with_name(name)?;
            Some(text::to_text(batch.column(index), &Type::of_field(field)))
        };
        let needed = |name: &str| texts(name).ok_or_else(|| Error::failed(format!("a batch lacks `{name}`")));
        let mut ends = Vec::new();
        if target.role() == Role::Edges {
            for [id, label, assigned] in [
                [column::FROM, column::FROM_LABEL, column::FROM_ASSIGNED],
                [column::TO, column::TO_LABEL, column::TO_ASSIGNED],
            ] {
                let assigned = batch.column_by_name(assigned).map(|ids| ids.as_primitive().clone());
                ends.push(End { ids: needed(id)?, labels: needed(label)?, assigned });
            }
        }
        let table = &target.load.table;
        let ids = match (&ends[..], table.key.as_ref()) {
            ([from, to], rule) if rule != Some(&EdgeKey::Id) => {
                let keys = texts(column::KEY);
                let mut maker = EdgeIds::new(rule.filter(|_| !target.is_foreign));
                let mut ids = StringBuilder::with_capacity(batch.num_rows(), batch.num_rows() * 40);
                for row in 0..batch.num_rows() {
                    let key = keys.as_ref().map_or("", |keys| keys.value(row));
                    ids.append_value(maker.of(&table.name, [from.ids.value(row), to.ids.value(row)], key));
                }
                ids.finish()
            }
            _ => needed(column::ID)?,
        };

        let partition_key = graph.partition_key.as_deref().filter(|_| ends.is_empty());
        let field = |name: &'a str, array: &ArrayRef, ty: &Type| -> Result<Field<'a>> {
            let strategy = target.load.update.get(name).copied().or(target.strategy);
            let cardinality = match ty {
                _ if strategy == Some(Strategy::Union) => Token::Set,
                Type::Set(_) if graph.client.endpoint.vendor.cardinalities.contains(&Token::Set) => Token::Set,
                Type::Set(_) | Type::List(_) => Token::List,
                _ => Token::Single,
            };
            let is_fixed = [partition_key, graph.key(), mark(table)].contains(&Some(name));
            Ok(Field { name: name.into(), cells: Cells::new(array, ty)?, cardinality, strategy, is_fixed })
        };
        let (mut fields, mut json) = (Vec::new(), Vec::new());
        for (column, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            if target.spread.contains(column.name()) {
                json.push(text::to_text(array, &Type::of_field(column)));
            } else if !column::is_reserved(column.name()) {
                let ty = table.column(column.name()).map_or_else(|| Type::of_field(column), |own| own.ty.clone());
                fields.push(field(column.name(), array, &ty)?);
            }
        }
        let has_sets = ends.is_empty() && graph.client.endpoint.vendor.cardinalities.contains(&Token::Set);
        let (properties, mut unread) = spread(&json, batch.num_rows(), has_sets)?;
        unread.sort_by_key(|error| error.row);
        for Spread { name, is_set, ty, lists } in properties {
            let (cardinality, strategy) =
                if is_set { (Token::Set, Strategy::Union) } else { (Token::Single, Strategy::Override) };
            let (cells, strategy) = (Cells::new(&lists, &ty)?, Some(strategy));
            fields.push(Field { name: name.into(), cells, cardinality, strategy, is_fixed: false });
        }
        let repeated = |name| (name, StringArray::new_repeated("prefixed", ids.len()));
        let by_id = partition_key.filter(|name| batch.column_by_name(name).is_none()).map(|name| (name, ids.clone()));
        for (name, texts) in mark(table).map(repeated).into_iter().chain(by_id) {
            fields.push(field(name, &(Arc::new(texts) as ArrayRef), &Type::Text)?);
        }
        Ok(Self { graph, target, ids, ends, fields, unread })
    }

    /// Asks the server for the ids of the ends that the run's key index lacks, such as stubs.
    pub fn with_all_ends(mut self) -> Result<Self, Failure> {
        for End { ids, assigned, .. } in &mut self.ends {
            let Some(known) = assigned.as_mut().filter(|known| known.null_count() > 0) else { continue };
            let unknown = ids.iter().zip(&*known).filter_map(|(id, known)| id.filter(|_| known.is_none()));
            let asked = unknown.filter(|id| id.len() <= MAX_ID_BYTES).filter_map(|id| self.target.ids.value(id));
            let found = self.graph.by_id(Role::Vertices, &Vec::from_iter(asked), false)?;
            let id = |(id, known): (Option<&str>, Option<i64>)| known.or_else(|| found.get(id?)?.id.id().integer());
            *known = ids.iter().zip(&*known).map(id).collect();
        }
        Ok(self)
    }

    /// The id of a row that has passed [`Rows::check_identity`].
    pub fn id(&self, row: usize) -> Value<'_> {
        self.target.ids.value(self.ids.value(row)).unwrap_or(Value::Null)
    }

    /// The server's id for an end of an edge. `Null` if there can be no such vertex.
    pub fn end(&self, side: usize, row: usize) -> Value<'_> {
        let End { ids, labels, assigned } = &self.ends[side];
        let id = match assigned {
            Some(assigned) => assigned.is_valid(row).then(|| Value::Long(assigned.value(row))),
            None => self.graph.id_kinds.get(labels.value(row)).copied().unwrap_or_default().value(ids.value(row)),
        };
        id.unwrap_or(Value::Null)
    }

    /// The properties to write. The one that holds the ids is written as the id.
    pub fn written(&self, creates: bool) -> impl Iterator<Item = &Field<'a>> + Clone {
        self.fields.iter().filter(move |field| !field.is_fixed || creates && Some(&*field.name) != self.graph.key())
    }

    /// Fails if no element can have the row's id or ends.
    pub fn check_identity(&self, row: usize) -> Result<(), RowError> {
        let (id, refuse) = (self.ids.value(row), |reason| Err(RowError::new(row, reason).in_column(column::ID)));
        if id.len() > MAX_ID_BYTES {
            return refuse(format!("an id can have {MAX_ID_BYTES} bytes, and this one has {}", id.len()));
        }
        if self.target.ids != IdKind::Text && self.id(row) == Value::Null {
            return refuse(format!("`{id}` does not fit the type that the ids of `{}` have", self.target.label()));
        }
        match (0..self.ends.len()).find(|&side| self.end(side, row) == Value::Null) {
            Some(side) => Err(RowError::new(row, format!("there is no vertex `{}`", self.ends[side].ids.value(row)))),
            None => Ok(()),
        }
    }

    /// Fails if the server cannot hold one of the row's values.
    pub fn check_values(&self, row: usize) -> Result<(), RowError> {
        if let Ok(found) = self.unread.binary_search_by_key(&row, |error| error.row) {
            return Err(self.unread[found].clone());
        }
        let vendor = self.graph.client.endpoint.vendor;
        self.fields.iter().try_for_each(|field| {
            let is_key = field.is_fixed && Some(&*field.name) == self.graph.key();
            let reason = field.values(row).find_map(|value| match is_key && value.to_string() != self.ids.value(row) {
                true => {
                    Some(format!("this property holds the id, `{}`, so it cannot be `{value}`", self.ids.value(row)))
                }
                false => fault(vendor, value),
            });
            reason.map_or(Ok(()), |reason| Err(RowError::new(row, reason).in_column(&*field.name)))
        })
    }
}
