//! Rows as the lines of LazySimpleSerDe.

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, BinaryBuilder, RecordBatch, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType;
use graphferry_files::staging::{Encoder, Piece, Placed};
use graphferry_model::{Column, Result, RowError, Type, text};

use crate::layout::{Delimited, Text};
use crate::values::Shape;

/// Takes what [`lines`] gives. The lines that readers skip have the columns' names.
pub struct LinesEncoder {
    head: Vec<u8>,
    tail: Vec<u8>,
}

impl LinesEncoder {
    pub fn new(text: &Text, columns: &[Column]) -> Self {
        let names: Vec<_> = columns.iter().map(|column| column.name.as_bytes()).collect();
        let line = [names.join(&text.fields.separators[0]), vec![b'\n']].concat();
        Self { head: line.repeat(text.header_lines as usize), tail: line.repeat(text.footer_lines) }
    }
}

impl Encoder for LinesEncoder {
    fn head(&self) -> &[u8] {
        &self.head
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let mut piece = Piece::default();
        for line in rows.iter().flat_map(|rows| rows.column(0).as_binary::<i32>()).flatten() {
            piece.bytes.extend_from_slice(line);
            piece.bytes.push(b'\n');
        }
        Ok(piece)
    }

    fn tail(&self, _pieces: &[Placed]) -> Result<Vec<u8>> {
        Ok(self.tail.clone())
    }
}

/// A line for each row. Those that would not read back the same go to `errors` as well.
pub fn lines(format: &Delimited, rows: &RecordBatch, errors: &mut Vec<RowError>) -> Result<BinaryArray> {
    let mut columns = Vec::new();
    for (array, field) in rows.columns().iter().zip(rows.schema_ref().fields()) {
        let mut faults = Vec::new();
        columns.push(cells(format, array, 1, &mut faults)?);
        errors.extend(faults.into_iter().map(|fault| fault.in_column(field.name())));
    }
    Ok(side_by_side(&columns, format.separators[0]))
}

/// Values that have no parts, as Hive spells them.
pub fn texts(array: &ArrayRef) -> StringArray {
    let texts = text::to_text(array, &Type::of(array.data_type()));
    match array.data_type() {
        DataType::Timestamp(..) => texts.iter().map(|text| text.map(|text| text.replace('T', " "))).collect(),
        _ => texts,
    }
}

/// The bytes of each value, whose parts, if it has any, are at this depth.
fn cells(format: &Delimited, array: &ArrayRef, depth: usize, errors: &mut Vec<RowError>) -> Result<BinaryArray> {
    let (mut faults, mut inner) = (Vec::new(), Vec::new());
    let values = match array.data_type() {
        DataType::List(_) => {
            let lists = array.as_list::<i32>();
            let items = cells(format, lists.values(), depth + 1, &mut inner)?;
            in_a_row(&items, lists.offsets(), format.separator(depth)?, inner, &mut faults)
        }
        DataType::Map(..) => {
            let maps = array.as_map();
            let keys = cells(format, maps.keys(), depth + 2, &mut inner)?;
            let values = cells(format, maps.values(), depth + 2, &mut inner)?;
            let entries = side_by_side(&[keys, values], format.separator(depth + 1)?);
            in_a_row(&entries, maps.offsets(), format.separator(depth)?, inner, &mut faults)
        }
        DataType::Struct(_) => {
            let parts = array.as_struct().columns().iter().map(|part| cells(format, part, depth + 1, &mut faults));
            side_by_side(&parts.collect::<Result<Vec<_>>>()?, format.separator(depth)?)
        }
        DataType::Binary if !format.base64 => escaped(format, array.as_binary().clone(), depth, false, &mut faults),
        ty => escaped(format, texts(array).into(), depth, *ty == DataType::Utf8, &mut faults),
    };
    errors.extend(faults.into_iter().filter(|fault| array.is_valid(fault.row)));
    let null = format.null.as_deref().unwrap_or_default();
    let cells = (0..array.len()).map(|row| if array.is_null(row) { null } else { values.value(row) });
    let like_null = (0..array.len()).filter(|row| array.is_valid(*row) && values.value(*row) == null);
    errors.extend(like_null.map(|row| RowError::new(row, "the value would read as null in the table's text")));
    Ok(BinaryArray::from_iter_values(cells))
}

/// Hive undoes escapes only in strings, so any other value with a separator is an error.
fn escaped(
    format: &Delimited,
    values: BinaryArray,
    depth: usize,
    is_string: bool,
    errors: &mut Vec<RowError>,
) -> BinaryArray {
    let mut special = [false; 256];
    let marks = format.separators.iter().take(depth).chain(b"\n\r").chain(&format.escape);
    marks.for_each(|mark| special[usize::from(*mark)] = true);
    let is_special = |byte: &u8| special[usize::from(*byte)];
    if !values.iter().flatten().flatten().any(is_special) {
        return values;
    }
    let Some(escape) = format.escape.filter(|_| is_string) else {
        for (row, value) in values.iter().enumerate() {
            let Some(value) = value.filter(|value| value.iter().any(is_special)) else { continue };
            let shown = String::from_utf8_lossy(value);
            let reason = format!("`{shown:.80}` holds a delimiter or a line end, which the table does not escape");
            errors.push(RowError::new(row, reason));
        }
        return values;
    };
    build(values.len(), |row, out| {
        for byte in values.value(row) {
            match byte {
                b'\n' => out.extend([escape, b'n']),
                b'\r' => out.extend([escape, b'r']),
                _ if is_special(byte) => out.extend([escape, *byte]),
                _ => out.push(*byte),
            }
        }
    })
}

/// Joins the items of each list or map. `faults` are those of the items.
fn in_a_row(
    items: &BinaryArray,
    offsets: &OffsetBuffer<i32>,
    separator: u8,
    faults: Vec<RowError>,
    errors: &mut Vec<RowError>,
) -> BinaryArray {
    errors.extend(Shape { offsets: offsets.clone(), nulls: None }.owners(faults));
    build(offsets.len() - 1, |row, out| {
        let own = offsets[row] as usize..offsets[row + 1] as usize;
        join(own.clone().map(|item| items.value(item)), separator, out);
        if out.is_empty() && !own.is_empty() {
            errors.push(RowError::new(row, "a list of one empty item would read as empty in the table's text"));
        }
    })
}

fn side_by_side(columns: &[BinaryArray], separator: u8) -> BinaryArray {
    let rows = columns.first().map_or(0, Array::len);
    build(rows, |row, out| join(columns.iter().map(|column| column.value(row)), separator, out))
}

fn join<'a>(parts: impl Iterator<Item = &'a [u8]>, separator: u8, out: &mut Vec<u8>) {
    for part in parts {
        out.extend_from_slice(part);
        out.push(separator);
    }
    out.pop();
}

/// What `write` puts in an empty buffer for each row.
fn build(rows: usize, mut write: impl FnMut(usize, &mut Vec<u8>)) -> BinaryArray {
    let (mut values, mut value) = (BinaryBuilder::new(), Vec::new());
    for row in 0..rows {
        value.clear();
        write(row, &mut value);
        values.append_value(&value);
    }
    values.finish()
}
