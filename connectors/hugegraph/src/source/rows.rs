//! The elements of one label, as a batch.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, StringArray, StringBuilder};
use arrow::compute::{concat_batches, filter_record_batch};
use graphferry_connector::{BadRow, Chunk};
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Column, Origin, Origins, Positions, Result, Role, RowError, Table, Type, Unit, column, text};
use serde_json::Value;

use super::HugeGraph;
use super::element::{Element, is_same};
use super::filter::Filter;
use super::keys;
use super::shape::Shape;
use super::values::{Values, unquoted};
use super::zone::Zone;
use crate::schema::Property;
use crate::values::shown;

pub struct Decoder<'a> {
    pub source: &'a HugeGraph,
    pub shape: &'a Shape,
    /// Set if any of `properties` is a time.
    pub zone: Option<&'a Zone>,
    /// Those that are wanted or filtered by.
    pub properties: Vec<&'a Property>,
    wanted: Table,
    filters: Vec<Filter>,
}

/// One chunk for several of the same table, which [`Decoder::chunk`] has made.
pub fn joined(mut chunks: Vec<Chunk>) -> Result<Chunk> {
    let rows = concat_batches(chunks[0].rows.schema_ref(), chunks.iter().map(|chunk| &chunk.rows))?;
    let (mut places, mut bad) = (Vec::with_capacity(rows.num_rows()), Vec::new());
    for chunk in &mut chunks {
        if let Positions::Each(own) = &mut chunk.origins.positions {
            places.append(own);
        }
        bad.append(&mut chunk.bad);
    }
    let origins = Origins { positions: Positions::Each(places), ..chunks[0].origins.clone() };
    Ok(Chunk { table: chunks[0].table, rows, origins, bad })
}

/// Most edge labels join one pair, and copying one text many times is quicker.
fn labels<'e>(labels: impl ExactSizeIterator<Item = &'e str> + Clone) -> StringArray {
    match labels.clone().next().filter(|first| labels.clone().all(|label| is_same(label, first))) {
        Some(only) => StringArray::new_repeated(only, labels.len()),
        None => StringArray::from_iter_values(labels),
    }
}

impl<'a> Decoder<'a> {
    pub fn new(source: &'a HugeGraph, shape: &'a Shape, wanted: &Table) -> Result<Self> {
        let filters = source.filters(shape)?;
        let names = wanted.columns.iter().map(|column| &column.name).chain(filters.iter().map(|one| &one.property));
        let properties: Vec<&Property> = names.filter_map(|name| shape.properties.get(name)).collect();
        let has_times = properties.iter().any(|property| *property.stored_item() == Type::Timestamp);
        let zone = has_times.then(|| source.zone()).transpose()?;
        Ok(Self { source, shape, zone, properties, wanted: wanted.clone(), filters })
    }

    /// The chunk of table number `table`. Each element has a place in the split called `name`.
    pub fn chunk(&self, table: usize, elements: &[&mut Element], name: &Arc<str>, places: &[u64]) -> Result<Chunk> {
        let (mut kept, mut faults) = (vec![true; elements.len()], BTreeMap::new());
        for filter in &self.filters {
            let Converted { array, errors } = self.values(&self.shape.properties[&filter.property], elements);
            let mut matches = filter.matches(&array)?;
            // A value that cannot be read may be the one.
            for error in errors {
                matches[error.row] = true;
                faults.insert(error.row, error.in_column(&filter.property));
            }
            kept.iter_mut().zip(matches).for_each(|(kept, matches)| *kept &= matches);
        }
        faults.retain(|row, _| kept[*row]);

        let mut arrays = Vec::new();
        for column in &self.wanted.columns {
            let Converted { array, errors } = self.column(column, elements);
            for error in errors.into_iter().filter(|error| kept[error.row]) {
                faults.entry(error.row).or_insert_with(|| error.in_column(&column.name));
            }
            arrays.push(array);
        }
        let mut bad = Vec::new();
        for RowError { row, column, reason } in faults.into_values() {
            kept[row] = false;
            let origin = Origin::new(name, Unit::Offset, places[row]);
            bad.push(BadRow { origin, column, reason, row: self.as_read(elements[row], &arrays, row) });
        }

        let options = RecordBatchOptions::new().with_row_count(Some(elements.len()));
        let rows = RecordBatch::try_new_with_options(self.wanted.schema(), arrays, &options)?;
        let places = places.iter().zip(&kept).filter(|(_, kept)| **kept).map(|(place, _)| *place).collect();
        let origins = Origins { name: name.clone(), unit: Unit::Offset, positions: Positions::Each(places) };
        Ok(Chunk { table, rows: filter_record_batch(&rows, &BooleanArray::from(kept))?, origins, bad })
    }

    fn column(&self, column: &Column, elements: &[&mut Element]) -> Converted {
        if let Some(property) = self.shape.properties.get(&column.name) {
            return self.values(property, elements);
        }
        let mut errors = Vec::new();
        let texts = match column.name.as_str() {
            column::FROM_LABEL => labels(elements.iter().map(|edge| &*edge.from_label)),
            column::TO_LABEL => labels(elements.iter().map(|edge| &*edge.to_label)),
            // With the name a constant, it is not compared for each row.
            column::FROM => self.ids(elements.iter().map(|edge| self.id(edge, column::FROM)), &mut errors),
            column::TO => self.ids(elements.iter().map(|edge| self.id(edge, column::TO)), &mut errors),
            _ => self.ids(elements.iter().map(|element| self.id(element, column::ID)), &mut errors),
        };
        let mut converted = cast::exact(&(Arc::new(texts) as ArrayRef), &Type::Text, &column.ty);
        converted.errors.append(&mut errors);
        converted
    }

    fn values(&self, property: &Property, elements: &[&mut Element]) -> Converted {
        let mut values = Values::new(property, self.zone, elements.len());
        elements.iter().for_each(|element| values.push(element.get(&property.name)));
        values.finish()
    }

    /// The label and the text of the id in a reserved column, as the server gives it.
    #[inline(always)]
    fn id<'e>(&self, element: &'e Element, name: &str) -> (&'e str, Cow<'e, str>) {
        match name {
            column::FROM => (&element.from_label, unquoted(&element.from.0)),
            column::TO => (&element.to_label, unquoted(&element.to.0)),
            _ if self.wanted.role == Role::Edges => ("", unquoted(&element.id.0)),
            _ => {
                let assigned =
                    self.source.derived_ids.iter().find(|ids| ids.is_assigned() && ids.label == element.label);
                let ours = assigned.and_then(|ids| element.get(&ids.keys[0].name));
                (&element.label, unquoted(ours.unwrap_or(&element.id.0)))
            }
        }
    }

    fn ids<'e>(
        &self,
        ids: impl ExactSizeIterator<Item = (&'e str, Cow<'e, str>)>,
        errors: &mut Vec<RowError>,
    ) -> StringArray {
        let (mut texts, mut ours) = (StringBuilder::with_capacity(ids.len(), 16 * ids.len()), String::new());
        let mut last = ("", None);
        for (row, (label, id)) in ids.enumerate() {
            if !is_same(label, last.0) {
                last = (label, self.source.derived_ids.iter().find(|ids| !ids.is_assigned() && ids.label == label));
            }
            ours.clear();
            match last.1.map(|rule| keys::push_ours(rule, &id, &mut ours)) {
                None => texts.append_value(id),
                Some(Some(())) => texts.append_value(&ours),
                Some(None) => {
                    let (id, help) = (shown(&id), "`ids=server` reads ids as they are");
                    errors.push(RowError::new(row, format!("no primary key of `{label}` gives the id {id}; {help}")));
                    texts.append_null();
                }
            }
        }
        texts.finish()
    }

    /// A bad row, with the server's text for what could not be read.
    fn as_read(&self, element: &Element, arrays: &[ArrayRef], row: usize) -> Value {
        let value = |(column, array): (&Column, &ArrayRef)| {
            let given = match self.shape.properties.get(&column.name) {
                Some(property) => element.get(&property.name).map(unquoted),
                None => Some(self.id(element, &column.name).1),
            };
            let read = Some(text::to_json(array, &column.ty, row)).filter(|value| !value.is_null());
            (column.name.clone(), read.unwrap_or_else(|| given.into()))
        };
        Value::Object(self.wanted.columns.iter().zip(arrays).map(value).collect())
    }
}
