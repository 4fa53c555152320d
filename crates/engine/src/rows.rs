//! Rows on their way from a source to a sink, each of which can be traced back to its input.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::buffer::{Buffer, NullBuffer};
use arrow::compute::{filter_record_batch, take_record_batch};
use arrow::datatypes::{Field, Schema};
use graphferry_connector::BadRow;
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Column, Error, Origin, Origins, Result, Role, RowError, Type, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A label or table at the target, as the report names it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    /// What its rows are.
    pub role: Role,
    /// Its name.
    pub label: Arc<str>,
}

impl Name {
    /// The label of this role and name.
    pub fn new(role: Role, label: &str) -> Self {
        Self { role, label: label.into() }
    }
}

/// Rows as their source gave them.
#[derive(Debug)]
pub struct Raw {
    /// The rows.
    pub rows: RecordBatch,
    /// Where they came from.
    pub origins: Origins,
    /// The sequence number of the first row: its place in the input, the same in every pass.
    pub sequence: u64,
}

/// The memory that a batch holds. Columns that were decoded from one message share it, and Arrow counts it for each.
pub fn memory_of(rows: &RecordBatch) -> usize {
    let mut arrays: Vec<_> = rows.columns().iter().map(|array| array.to_data()).collect();
    let (mut seen, mut again) = (HashSet::new(), 0);
    while let Some(array) = arrays.pop() {
        let buffers = array.buffers().iter().chain(array.nulls().map(NullBuffer::buffer));
        again += buffers.filter(|buffer| !seen.insert(buffer.data_ptr())).map(Buffer::capacity).sum::<usize>();
        arrays.extend_from_slice(array.child_data());
    }
    rows.get_array_memory_size().saturating_sub(again)
}

/// Rows of one flow for one label.
#[derive(Debug, Clone)]
pub struct Piece {
    /// The index of their flow.
    pub flow: usize,
    /// Where they go.
    pub name: Name,
    /// Their values so far.
    pub rows: RecordBatch,
    /// What they were made from.
    pub raw: Arc<Raw>,
    /// For each row, its index in `raw`.
    pub raw_rows: Vec<u32>,
    /// They are vertices made up for dangling edges, and so are not counted.
    pub stubs: bool,
}

impl Piece {
    /// All the rows of `raw`.
    pub fn new(flow: usize, name: Name, raw: &Arc<Raw>) -> Self {
        let raw_rows = (0..raw.rows.num_rows() as u32).collect();
        Self { flow, name, rows: raw.rows.clone(), raw: raw.clone(), raw_rows, stubs: false }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.raw_rows.len()
    }

    /// The memory that it holds beyond that of its raw rows.
    pub fn own_bytes(&self) -> usize {
        let is_raw = |array: &&ArrayRef| self.raw.rows.columns().iter().any(|raw| Arc::ptr_eq(raw, array));
        let own = self.rows.columns().iter().filter(|array| !is_raw(array)).map(|array| array.get_array_memory_size());
        own.sum::<usize>() + size_of_val(self.raw_rows.as_slice())
    }

    /// The sequence number of a row.
    pub fn sequence(&self, row: usize) -> u64 {
        self.raw.sequence + u64::from(self.raw.origins.turn(self.raw_rows[row]))
    }

    /// The values and type of a column, if there is one of this name.
    pub fn get(&self, name: &str) -> Option<(ArrayRef, Type)> {
        let (index, field) = self.rows.schema_ref().column_with_name(name)?;
        Some((self.rows.column(index).clone(), Type::of_field(field)))
    }

    /// The values and type of a column that the plan has made sure of.
    pub fn column(&self, name: &str) -> Result<(ArrayRef, Type)> {
        self.get(name).ok_or_else(|| Error::failed(format!("the rows of `{}` have no `{name}`", self.name.label)))
    }

    /// Replaces the column of this name, or adds it.
    pub fn set(&mut self, name: &str, ty: &Type, array: ArrayRef) -> Result<()> {
        let mut columns = self.columns();
        match columns.iter_mut().find(|(field, _)| field.name() == name) {
            Some(column) => *column = (ty.field(name), array),
            None => columns.push((ty.field(name), array)),
        }
        self.set_columns(columns)
    }

    /// Each column with its field.
    pub fn columns(&self) -> Vec<(Field, ArrayRef)> {
        let fields = self.rows.schema_ref().fields().iter().map(|field| Field::clone(field));
        fields.zip(self.rows.columns().iter().cloned()).collect()
    }

    /// Replaces all the columns.
    pub fn set_columns(&mut self, columns: Vec<(Field, ArrayRef)>) -> Result<()> {
        self.rows = batch_of(columns, self.len())?;
        Ok(())
    }

    /// Sets a column from a conversion, and rejects the rows for which that failed.
    pub fn set_converted(&mut self, name: &str, ty: &Type, converted: Converted, aside: &mut SetAside) -> Result<()> {
        self.set(name, ty, converted.array)?;
        if aside.is_lenient {
            return Ok(());
        }
        self.reject(converted.errors.into_iter().map(|error| error.in_column(name)).collect(), aside)
    }

    /// Converts a column, if it is there, and rejects the rows whose value would change.
    pub fn convert(&mut self, name: &str, to: &Type, aside: &mut SetAside) -> Result<()> {
        match self.get(name) {
            Some((array, from)) if from != *to => self.set_converted(name, to, cast::exact(&array, &from, to), aside),
            _ => Ok(()),
        }
    }

    /// Keeps the rows where `mask` is true.
    pub fn retain(&mut self, mask: &BooleanArray) -> Result<()> {
        if mask.true_count() < self.len() {
            self.rows = filter_record_batch(&self.rows, mask)?;
            let mut keep = mask.iter();
            self.raw_rows.retain(|_| keep.next().flatten() == Some(true));
        }
        Ok(())
    }

    /// A piece of some of the rows.
    pub fn take(&self, rows: Vec<u32>) -> Result<Self> {
        let raw_rows = rows.iter().map(|&row| self.raw_rows[row as usize]).collect();
        let rows = take_record_batch(&self.rows, &UInt32Array::from(rows))?;
        Ok(Self { rows, raw_rows, name: self.name.clone(), raw: self.raw.clone(), ..*self })
    }

    /// The rows for which `mask` is false, and those for which it is true, where there are any.
    pub fn part(self, mask: &[bool]) -> Result<[Option<Self>; 2]> {
        let those = |side: bool| {
            let mut piece = self.clone();
            piece.retain(&mask.iter().map(|own| Some(*own == side)).collect())?;
            Ok::<_, Error>(Some(piece).filter(|piece| piece.len() > 0))
        };
        Ok([those(false)?, those(true)?])
    }

    /// Moves rows to the rejects. A row with several errors is rejected for the first.
    pub fn reject(&mut self, errors: Vec<RowError>, aside: &mut SetAside) -> Result<()> {
        if errors.is_empty() { Ok(()) } else { self.reject_and_retain(errors, vec![true; self.len()], aside) }
    }

    /// Like [`Piece::reject`], and also drops the rows that `keep` is false for.
    pub fn reject_and_retain(
        &mut self,
        errors: Vec<RowError>,
        mut keep: Vec<bool>,
        aside: &mut SetAside,
    ) -> Result<()> {
        let mut errors: Vec<_> = errors.into_iter().filter(|error| std::mem::take(&mut keep[error.row])).collect();
        errors.sort_by_key(|error| error.row);
        aside.rejects.extend(errors.into_iter().filter(|_| !self.stubs).map(|error| self.rejection(error)));
        self.retain(&keep.into())
    }

    /// The reject of one row.
    pub fn rejection(&self, RowError { row, column, reason }: RowError) -> Reject {
        let input = Input::Read(self.raw.clone(), self.raw_rows[row] as usize);
        Reject { flow: self.flow, name: self.name.clone(), column, reason, input }
    }
}

/// The rows that a pass did not hand on.
#[derive(Debug, Default)]
pub struct SetAside {
    /// Those that cannot be loaded.
    pub rejects: Vec<Reject>,
    /// How many the job left out, by label.
    pub filtered: Vec<(Name, u64)>,
    /// How many have nothing left to do, such as deletes of edges whose ends are gone.
    pub done: Vec<(Name, u64)>,
    /// A value that cannot be converted or computed becomes null, and its row goes on.
    pub is_lenient: bool,
}

impl SetAside {
    /// About the memory that it holds.
    pub fn bytes(&self) -> usize {
        let unread = |reject: &Reject| if matches!(reject.input, Input::Unread(_)) { 1024 } else { 0 };
        self.rejects.iter().map(|reject| 2 * size_of::<Reject>() + reject.reason.capacity() + unread(reject)).sum()
    }

    /// Whether it has no rows.
    pub fn is_empty(&self) -> bool {
        self.rejects.is_empty() && self.filtered.is_empty() && self.done.is_empty()
    }

    /// Moves in the rows of `other`.
    pub fn append(&mut self, mut other: Self) {
        self.rejects.append(&mut other.rejects);
        self.filtered.append(&mut other.filtered);
        self.done.append(&mut other.done);
    }
}

/// A row that cannot be loaded.
#[derive(Debug)]
pub struct Reject {
    /// The index of its flow.
    pub flow: usize,
    /// Where it would have gone.
    pub name: Name,
    /// The column at fault.
    pub column: Option<String>,
    /// What is wrong.
    pub reason: String,
    input: Input,
}

#[derive(Debug)]
enum Input {
    Read(Arc<Raw>, usize),
    Unread(Box<(Origin, Value)>),
}

impl Reject {
    /// The reject of a row that its source could not read.
    pub fn unread(flow: usize, name: Name, BadRow { origin, column, reason, row }: BadRow) -> Self {
        Self { flow, name, column, reason, input: Input::Unread(Box::new((origin, row))) }
    }

    /// The rows that it was read with and its index there, unless its source could not read it.
    pub fn place(&self) -> Option<(&Arc<Raw>, usize)> {
        if let Input::Read(raw, row) = &self.input { Some((raw, *row)) } else { None }
    }

    /// The row as a source would give it, if it could not read it.
    pub fn as_bad_row(&self) -> BadRow {
        BadRow { origin: self.origin(), column: self.column.clone(), reason: self.reason.clone(), row: self.row() }
    }

    /// Where the row came from.
    pub fn origin(&self) -> Origin {
        match &self.input {
            Input::Read(raw, row) => raw.origins.get(*row),
            Input::Unread(unread) => unread.0.clone(),
        }
    }

    /// The row's index among those that it was read with, unless it could not be read.
    pub fn raw_row(&self) -> Option<u32> {
        if let Input::Read(_, row) = self.input { Some(row as u32) } else { None }
    }

    /// The row as it was read.
    pub fn row(&self) -> Value {
        match &self.input {
            Input::Read(raw, row) => {
                let columns = raw.rows.schema_ref().fields().iter().zip(raw.rows.columns());
                columns
                    .map(|(field, array)| (field.name(), text::to_json(array, &Type::of_field(field), *row)))
                    .collect()
            }
            Input::Unread(unread) => unread.1.clone(),
        }
    }

    /// One line for a person to read.
    pub fn summary(&self) -> String {
        let column = self.column.as_ref().map(|column| format!("column `{column}`: ")).unwrap_or_default();
        format!("{}: {column}{}", self.origin(), self.reason)
    }
}

/// A batch of `rows` rows, even if it has no columns.
pub fn batch_of(columns: Vec<(Field, ArrayRef)>, rows: usize) -> Result<RecordBatch> {
    let (fields, arrays): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), arrays, &options)?)
}

/// The rows with exactly `columns`, null where they lack one.
pub fn fill(rows: &RecordBatch, columns: &[Column]) -> Result<RecordBatch> {
    let values = |column: &Column| {
        let present = rows.column_by_name(&column.name).cloned();
        (column.ty.field(&column.name), present.unwrap_or_else(|| new_null_array(&column.ty.arrow(), rows.num_rows())))
    };
    batch_of(columns.iter().map(values).collect(), rows.num_rows())
}

/// The text that every row of an array has, if there is one.
pub fn only_text(array: &ArrayRef) -> Option<&str> {
    let texts = array.as_string_opt::<i32>().filter(|texts| !texts.is_empty() && texts.null_count() == 0)?;
    let (first, offsets) = (texts.value(0), texts.value_offsets());
    let bytes = &texts.values()[offsets[0] as usize..offsets[texts.len()] as usize];
    let is_periodic =
        bytes.len() == first.len() * texts.len() && bytes[first.len()..] == bytes[..bytes.len() - first.len()];
    (is_periodic && offsets.windows(2).all(|ends| (ends[1] - ends[0]) as usize == first.len())).then_some(first)
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, StringArray};
    use arrow::ipc::reader::StreamReader;
    use arrow::ipc::writer::StreamWriter;

    use super::*;

    #[test]
    fn memory_that_columns_share_counts_once() {
        let numbers: ArrayRef = Arc::new((0..10_000).map(|n| (n > 0).then_some(n)).collect::<Int64Array>());
        let texts: ArrayRef = Arc::new(StringArray::from_iter_values((0..10_000).map(|n| n.to_string())));
        let rows = RecordBatch::try_from_iter([("n", numbers), ("text", texts)]).unwrap();
        assert_eq!(memory_of(&rows), rows.get_array_memory_size());

        let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref()).unwrap();
        writer.write(&rows).unwrap();
        let message = writer.into_inner().unwrap();
        let decoded = StreamReader::try_new(&message[..], None).unwrap().next().unwrap().unwrap();
        assert!((message.len() * 9 / 10..message.len() * 11 / 10).contains(&memory_of(&decoded)));
    }
}
