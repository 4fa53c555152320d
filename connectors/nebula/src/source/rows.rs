//! Turns the rows of a reply into Arrow columns, label by label.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::SchemaRef;
use graphferry_connector::{BadRow, Chunk};
use graphferry_model::{
    Error, Origin, Origins, Positions, Result, Role, RowError, Table, Type, Unit, cast, column, text,
};

use super::ranks;
use crate::schema::{Kind, Label, Property, Space, VidType};
use crate::values::ColumnBuilder;
use crate::wire::{Answer, Value};

/// Where a label's element is in a row.
pub struct Place {
    /// This value is empty if the row has no such element.
    pub marker: usize,
    /// A vertex's id, or an edge's ends and rank.
    pub key: Range<usize>,
    /// All properties of the label.
    pub properties: Range<usize>,
}

/// Where a column of a table comes from.
struct Feed {
    /// Its index in a row.
    at: usize,
    /// What the server holds there, with the type that it is decoded as.
    stored: Property,
}

/// Decodes one label. It decodes every column, wanted or not, so that the same rows are always bad.
pub struct Decoder {
    table: Table,
    place: Place,
    feeds: Vec<Feed>,
    /// The indexes of the columns that ranks must follow from, if the table leaves them out.
    rank_sources: Option<Vec<usize>>,
    /// The indexes of the wanted columns.
    wanted: Vec<usize>,
    schema: SchemaRef,
    name: Arc<str>,
    builders: Vec<ColumnBuilder>,
    /// The offsets of the rows in the builders.
    offsets: Vec<u64>,
    /// Their ranks, if those are checked.
    ranks: Vec<i64>,
    /// How many rows the last page had.
    expected: usize,
}

impl Decoder {
    /// Gives `wanted`, which is a part of the label's `table`. `name` is for the origins.
    pub fn new(
        space: &Space,
        label: &Label,
        table: &Table,
        wanted: &Table,
        place: Place,
        name: String,
    ) -> Result<Self> {
        let of_key = |index: usize, is_text: bool| {
            let (kind, ty) = if is_text { (Kind::String, Type::Text) } else { (Kind::Int64, Type::Int64) };
            let stored = Property { name: String::new(), kind, nullable: false, default: None, comment: None, ty };
            Some(Feed { at: place.key.start + index, stored })
        };
        let of_property = |name: &str| {
            let index = label.properties.iter().position(|property| property.name == name)?;
            Some(Feed { at: place.properties.start + index, stored: label.properties[index].clone() })
        };
        let kept = || label.rules.kept_in.as_deref().filter(|name| table.column(name).is_none()).and_then(of_property);
        let has_text_ids = space.vid != VidType::Int;
        let mut feeds = Vec::new();
        for own in &table.columns {
            let feed = match (own.name.as_str(), label.role) {
                (column::ID, Role::Vertices) => kept().or_else(|| of_key(0, has_text_ids)),
                (column::FROM, Role::Edges) => of_key(0, has_text_ids),
                (column::TO, Role::Edges) => of_key(1, has_text_ids),
                (column::ID | column::KEY, Role::Edges) => kept().or_else(|| of_key(2, false)),
                (name, _) => of_property(name),
            };
            feeds.push(feed.ok_or_else(|| super::changed(&label.name))?);
        }
        let index_of = |name: &String| table.columns.iter().position(|own| own.name == *name);
        let indexes: Option<Vec<usize>> = wanted.columns.iter().map(|wanted| index_of(&wanted.name)).collect();
        Ok(Self {
            table: table.clone(),
            place,
            feeds,
            rank_sources: ranks::sources(table),
            wanted: indexes.ok_or_else(|| super::changed(&label.name))?,
            schema: wanted.schema(),
            name: name.into(),
            builders: Vec::new(),
            offsets: Vec::new(),
            ranks: Vec::new(),
            expected: 0,
        })
    }

    /// The type that a column is built as. Ids are converted afterwards.
    fn built_type(&self, index: usize) -> &Type {
        let own = &self.table.columns[index];
        if column::is_reserved(&own.name) { &self.feeds[index].stored.ty } else { &own.ty }
    }

    #[inline]
    fn push(&mut self, row: &[Value], offset: u64) {
        if matches!(row[self.place.marker], Value::Empty) {
            return;
        }
        if self.offsets.is_empty() {
            self.start_page();
        }
        self.offsets.push(offset);
        if self.rank_sources.is_some() {
            self.ranks.push(row[self.place.key.end - 1].as_int().unwrap_or_default());
        }
        for (builder, feed) in self.builders.iter_mut().zip(&self.feeds) {
            builder.push(&row[feed.at]);
        }
    }

    #[cold]
    fn start_page(&mut self) {
        let builder = |index: usize| {
            ColumnBuilder::new(&self.table.name, &self.feeds[index].stored, self.built_type(index), self.expected)
        };
        self.builders = (0..self.feeds.len()).map(builder).collect();
        self.offsets.reserve(self.expected);
    }

    /// The rows that were pushed from `answer`, whose first row has the offset `first`.
    fn finish(&mut self, table: usize, answer: &Answer, first: u64) -> Result<Chunk> {
        let mut offsets = std::mem::take(&mut self.offsets);
        self.expected = offsets.len();
        let (mut arrays, mut errors) = (Vec::new(), Vec::new());
        for (index, builder) in std::mem::take(&mut self.builders).into_iter().enumerate() {
            let (array, refused) = builder.finish();
            let converted = cast::exact(&array, self.built_type(index), &self.table.columns[index].ty);
            errors.extend(refused.into_iter().chain(converted.errors).map(|error| (Some(index), error)));
            arrays.push(converted.array);
        }
        if let Some(sources) = &self.rank_sources {
            let columns: Vec<_> =
                sources.iter().map(|&index| (&arrays[index], &self.table.columns[index].ty)).collect();
            let strays = ranks::strays(&std::mem::take(&mut self.ranks), &columns);
            errors.extend(strays.into_iter().map(|error| (None, error)));
        }
        let wanted = self.wanted.iter().map(|&index| arrays[index].clone()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(offsets.len()));
        let mut rows = RecordBatch::try_new_with_options(self.schema.clone(), wanted, &options)?;
        let mut bad = Vec::new();
        if !errors.is_empty() {
            let (values, mut good) = (answer.rows()?, vec![true; offsets.len()]);
            errors.sort_by_key(|(_, error)| error.row);
            for errors in errors.chunk_by(|a, b| a.1.row == b.1.row) {
                let row = errors[0].1.row;
                good[row] = false;
                bad.push(self.bad_row(&arrays, errors, &values[(offsets[row] - first) as usize], offsets[row]));
            }
            offsets = offsets.into_iter().zip(&good).filter_map(|(offset, good)| good.then_some(offset)).collect();
            rows = filter_record_batch(&rows, &BooleanArray::from(good))?;
        }
        let origins = Origins { name: self.name.clone(), unit: Unit::Offset, positions: Positions::Each(offsets) };
        Ok(Chunk { table, rows, origins, bad })
    }

    /// A row from its errors, each with the index of its column if it has one.
    fn bad_row(
        &self,
        arrays: &[ArrayRef],
        errors: &[(Option<usize>, RowError)],
        values: &[Value],
        offset: u64,
    ) -> BadRow {
        let (index, error) = &errors[0];
        let fields = self.table.columns.iter().zip(arrays).enumerate().map(|(index, (own, array))| {
            let is_bad = errors.iter().any(|(bad, _)| *bad == Some(index));
            let value = if is_bad {
                shown(&values[self.feeds[index].at]).into()
            } else {
                text::to_json(array, &own.ty, error.row)
            };
            (own.name.clone(), value)
        });
        let element = match &values[self.place.key.clone()] {
            [from, to, rank] => format!("edge {}->{}@{}", shown(from), shown(to), shown(rank)),
            key => format!("vertex {}", shown(&key[0])),
        };
        BadRow {
            origin: Origin::new(&format!("{}, {element}", self.name), Unit::Offset, offset),
            column: index.map(|index| self.table.columns[index].name.clone()),
            reason: error.reason.clone(),
            row: fields.collect(),
        }
    }
}

/// A value as text, with bytes that are not UTF-8 as nGQL's octal escapes.
fn shown(value: &Value) -> String {
    let mut literal = Vec::new();
    match value {
        Value::Bytes(bytes) => literal.extend_from_slice(bytes),
        other => crate::values::literal(other, &mut literal),
    }
    let mut text = String::new();
    for chunk in literal.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:03o}")));
    }
    text
}

/// The chunks of a page, for the decoders that have rows in it. `offset` counts the rows of the split.
pub fn decode(decoders: &mut [Decoder], answer: &Answer, offset: &mut u64) -> Result<Vec<Chunk>> {
    let first = *offset;
    if decoders.last().map(|last| last.place.properties.end) != Some(answer.columns()?.len()) {
        return Err(Error::failed("the server gave other columns than it was asked for"));
    }
    answer.for_each_row(|row| {
        decoders.iter_mut().for_each(|decoder| decoder.push(row, *offset));
        *offset += 1;
    })?;
    let filled = decoders.iter_mut().enumerate().filter(|(_, decoder)| !decoder.offsets.is_empty());
    filled.map(|(table, decoder)| decoder.finish(table, answer, first)).collect()
}
