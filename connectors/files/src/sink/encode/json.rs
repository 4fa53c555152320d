//! One JSON object a line, on their own or inside an array.

use arrow::array::{Array, RecordBatch};
use graphferry_model::{Column, Result, Type, text};
use serde_json::Value;

use super::{Encoder, Piece, Placed};

pub struct JsonEncoder {
    /// Each column's type, and what comes before its value.
    columns: Vec<(Type, String)>,
    in_array: bool,
    /// What comes after a row's last value.
    end: String,
}

impl JsonEncoder {
    pub fn new(columns: &[Column], in_array: bool, line_end: &str) -> Self {
        let columns = columns.iter().enumerate().map(|(index, column)| {
            (column.ty.clone(), format!("{}{}:", if index == 0 { '{' } else { ',' }, Value::from(&*column.name)))
        });
        Self { columns: columns.collect(), in_array, end: format!("}}{}", if in_array { "" } else { line_end }) }
    }

    fn push_rows(&self, out: &mut Vec<u8>, rows: &RecordBatch) {
        let texts = rows.columns().iter().zip(&self.columns).map(|(array, (ty, _))| text::to_json_text(array, ty));
        let texts: Vec<_> = texts.collect();
        for row in 0..rows.num_rows() {
            if self.in_array {
                out.extend_from_slice(if out.is_empty() { b"\n" } else { b",\n" });
            }
            for (texts, (ty, key)) in texts.iter().zip(&self.columns) {
                out.extend_from_slice(key.as_bytes());
                let value = if texts.is_valid(row) { texts.value(row) } else { "null" };
                if matches!(ty, Type::Json | Type::List(_) | Type::Set(_)) {
                    // JSON that came as text can span lines, but only between its tokens.
                    out.extend(value.bytes().filter(|byte| !matches!(byte, b'\n' | b'\r')));
                } else {
                    out.extend_from_slice(value.as_bytes());
                }
            }
            out.extend_from_slice(self.end.as_bytes());
        }
    }
}

impl Encoder for JsonEncoder {
    fn head(&self) -> &[u8] {
        if self.in_array { b"[" } else { b"" }
    }

    fn joint(&self) -> &[u8] {
        if self.in_array { b"," } else { b"" }
    }

    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece> {
        let mut piece = Piece::default();
        rows.iter().for_each(|rows| self.push_rows(&mut piece.bytes, rows));
        Ok(piece)
    }

    fn tail(&self, _: &[Placed]) -> Result<Vec<u8>> {
        Ok(if self.in_array { b"\n]\n".to_vec() } else { Vec::new() })
    }
}
