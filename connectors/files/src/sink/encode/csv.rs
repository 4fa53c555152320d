//! Delimited text, where a null is an empty field and empty text is `""`.

use arrow::array::{Array, RecordBatch, StringArray};
use graphferry_model::{Column, Result, Type, column, text};

use super::{Encoder, Piece};

pub struct CsvEncoder {
    columns: Vec<Column>,
    delimiter: u8,
    /// The bytes that put a value in quotes.
    special: [bool; 256],
    head: Vec<u8>,
}

impl CsvEncoder {
    /// With `typed`, the header gives each column's type, as a graph's CSV files do.
    pub fn new(columns: &[Column], delimiter: u8, typed: bool) -> Self {
        let mut special = [false; 256];
        // In a file of one column, any usual delimiter would mislead a reader that detects it.
        let others: &[u8] = if columns.len() == 1 { b",;|\t" } else { b"" };
        for &byte in [delimiter, b'"', b'\n', b'\r'].iter().chain(others) {
            special[usize::from(byte)] = true;
        }
        let mut encoder = Self { columns: columns.to_vec(), delimiter, special, head: Vec::new() };
        let mut head = Vec::new();
        for column in columns {
            let heading = if typed { typed_heading(column) } else { column.name.clone() };
            let misleads = heading.contains([',', ';', '|', '\t']) || heading.starts_with('\u{feff}');
            push(&mut head, heading.as_bytes(), misleads || encoder.needs_quotes(heading.as_bytes()));
            head.push(delimiter);
        }
        end_line(&mut head);
        encoder.head = head;
        encoder
    }

    fn has_special(&self, bytes: &[u8]) -> bool {
        bytes.iter().fold(false, |found, &byte| found | self.special[usize::from(byte)])
    }

    fn needs_quotes(&self, value: &[u8]) -> bool {
        is_blank_at_an_end(value) || self.has_special(value)
    }

    fn push_rows(&self, out: &mut Vec<u8>, rows: &RecordBatch) {
        let texts = rows.columns().iter().zip(&self.columns).map(|(array, column)| text::to_text(array, &column.ty));
        // Most columns have nothing to quote, which one pass over all their bytes shows.
        let texts: Vec<(bool, StringArray)> = texts.map(|texts| (self.has_special(bytes_of(&texts)), texts)).collect();
        out.reserve(texts.iter().map(|(_, texts)| bytes_of(texts).len() + texts.len()).sum());
        for row in 0..rows.num_rows() {
            // Readers skip an empty line, and many a row of bare delimiters.
            let all_null = texts.iter().all(|(_, texts)| texts.is_null(row));
            for (risky, texts) in &texts {
                if texts.is_valid(row) {
                    let value = texts.value(row).as_bytes();
                    push(out, value, if *risky { self.needs_quotes(value) } else { is_blank_at_an_end(value) });
                } else if all_null {
                    push(out, b"", true);
                }
                out.push(self.delimiter);
            }
            end_line(out);
        }
    }
}

impl Encoder for CsvEncoder {
    fn head(&self) -> &[u8] {
        &self.head
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let mut piece = Piece::default();
        rows.iter().for_each(|rows| self.push_rows(&mut piece.bytes, rows));
        Ok(piece)
    }
}

fn bytes_of(texts: &StringArray) -> &[u8] {
    let offsets = texts.value_offsets();
    &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize]
}

/// Empty text would read as null, and some readers trim spaces that are not in quotes.
fn is_blank_at_an_end(value: &[u8]) -> bool {
    matches!(value, [] | [b' ' | b'\t', ..] | [.., b' ' | b'\t'] | [0xc2, 0xa0, ..] | [.., 0xc2, 0xa0])
}

fn push(out: &mut Vec<u8>, value: &[u8], quoted: bool) {
    if !quoted {
        return out.extend_from_slice(value);
    }
    out.push(b'"');
    for part in value.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(part);
        if part.ends_with(b"\"") {
            out.push(b'"');
        }
    }
    out.push(b'"');
}

/// Turns the last delimiter into a line end.
fn end_line(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

/// `name:Type`, in Neptune's spelling where it has the type.
fn typed_heading(column: &Column) -> String {
    if column::is_reserved(&column.name) {
        return column.name.clone();
    }
    let name = column.name.replace(':', r"\:");
    let ty = match &column.ty {
        Type::Bool => "Bool",
        Type::Int8 => "Byte",
        Type::Int16 => "Short",
        Type::Int32 => "Int",
        Type::Int64 => "Long",
        Type::Float32 => "Float",
        Type::Float64 => "Double",
        Type::Text => "String",
        other => return format!("{name}:{other}"),
    };
    format!("{name}:{ty}")
}
