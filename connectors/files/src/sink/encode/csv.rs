//! Delimited text, where a null is an empty field and empty text is `""`.

use arrow::array::{Array, RecordBatch, StringArray};
use graphferry_model::{Column, Result, Type, column, text};

use super::{Encoder, Lines, Piece, Quoting};

pub struct CsvEncoder {
    columns: Vec<Column>,
    lines: Lines,
    /// The bytes that put a value in quotes.
    special: [bool; 256],
    head: Vec<u8>,
}

impl CsvEncoder {
    /// With `typed`, the header gives each column's type, as a graph's CSV files do.
    pub fn new(columns: &[Column], lines: &Lines, typed: bool) -> Self {
        let mut special = [false; 256];
        // In a file of one column, any usual delimiter would mislead a reader that detects it.
        let others: &[u8] = if columns.len() == 1 && lines.header { b"\"\n\r,;|\t" } else { b"\"\n\r" };
        for byte in lines.marks().chain(others.iter().copied()) {
            special[usize::from(byte)] = true;
        }
        let mut encoder = Self { columns: columns.to_vec(), lines: lines.clone(), special, head: Vec::new() };
        if lines.header {
            let mut head = Vec::new();
            for column in columns {
                let heading = if typed { typed_heading(column) } else { column.name.clone() };
                let misleads = heading.contains([',', ';', '|', '\t']) || heading.starts_with('\u{feff}');
                let quoted =
                    lines.quoting != Quoting::None && (misleads || encoder.needs_quotes(heading.as_bytes(), true));
                push(&mut head, heading.as_bytes(), quoted);
                encoder.end_field(&mut head);
            }
            encoder.end_line(&mut head);
            encoder.head = head;
        }
        encoder
    }

    fn has_special(&self, bytes: &[u8]) -> bool {
        bytes.iter().fold(false, |found, &byte| found | self.special[usize::from(byte)])
    }

    /// Only a `risky` value can hold a special byte.
    fn needs_quotes(&self, value: &[u8], risky: bool) -> bool {
        match self.lines.quoting {
            Quoting::Minimal => {
                is_blank_at_an_end(value) || risky && self.has_special(value) || value == self.lines.null.as_bytes()
            }
            quoting => quoting == Quoting::All,
        }
    }

    fn end_field(&self, out: &mut Vec<u8>) {
        match self.lines.delimiter.as_bytes() {
            [byte] => out.push(*byte),
            bytes => out.extend_from_slice(bytes),
        }
    }

    /// Turns the last delimiter into a line end.
    fn end_line(&self, out: &mut Vec<u8>) {
        out.truncate(out.len() - self.lines.delimiter.len());
        out.extend_from_slice(self.lines.end.as_bytes());
    }

    fn push_rows(&self, out: &mut Vec<u8>, rows: &RecordBatch) {
        let texts = rows.columns().iter().zip(&self.columns).map(|(array, column)| text::to_text(array, &column.ty));
        // Most columns have nothing to quote, which one pass over all their bytes shows.
        let texts: Vec<(bool, StringArray)> = texts.map(|texts| (self.has_special(bytes_of(&texts)), texts)).collect();
        out.reserve(texts.iter().map(|(_, texts)| bytes_of(texts).len() + texts.len()).sum());
        let marks_nulls = self.lines.quoting != Quoting::None && self.lines.null.is_empty();
        for row in 0..rows.num_rows() {
            // Readers skip an empty line, and many a row of bare delimiters.
            let all_null = marks_nulls && texts.iter().all(|(_, texts)| texts.is_null(row));
            for (risky, texts) in &texts {
                if texts.is_valid(row) {
                    let value = texts.value(row).as_bytes();
                    push(out, value, self.needs_quotes(value, *risky));
                } else {
                    push(out, self.lines.null.as_bytes(), all_null);
                }
                self.end_field(out);
            }
            self.end_line(out);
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

pub fn bytes_of(texts: &StringArray) -> &[u8] {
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
