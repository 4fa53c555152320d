//! Rows as aligned text, for a person to read.

use std::io::{self, Write};

use arrow::array::RecordBatch;
use graphferry_model::{Column, text};
use unicode_width::UnicodeWidthStr;

/// So many rows are measured before any is printed. Later ones can only widen a column.
const MEASURED_ROWS: usize = 10_000;
const MEASURED_BYTES: usize = 8 << 20;
/// A longer value is printed whole, but does not push the other rows apart.
const MAX_WIDTH: usize = 80;

pub struct Aligned {
    out: Box<dyn Write + Send>,
    columns: Vec<Column>,
    widths: Vec<usize>,
    /// The cells that are not printed yet, row after row.
    cells: Vec<String>,
    bytes: usize,
    has_header: bool,
}

impl Aligned {
    pub fn new(columns: &[Column], out: Box<dyn Write + Send>) -> Self {
        let widths = columns.iter().map(|column| escape(&column.name).width().max(1)).collect();
        Self { out, columns: columns.to_vec(), widths, cells: Vec::new(), bytes: 0, has_header: false }
    }

    pub fn push(&mut self, batch: &[RecordBatch]) -> io::Result<()> {
        for rows in batch {
            let texts =
                rows.columns().iter().zip(&self.columns).map(|(array, column)| text::to_text(array, &column.ty));
            let texts: Vec<_> = texts.collect();
            let mut values: Vec<_> = texts.iter().map(|texts| texts.iter()).collect();
            for _ in 0..rows.num_rows() {
                for (values, width) in values.iter_mut().zip(&mut self.widths) {
                    let cell = values.next().flatten().map_or_else(|| "NULL".to_owned(), escape);
                    *width = cell.width().min(MAX_WIDTH).max(*width);
                    self.bytes += cell.len() + size_of::<String>();
                    self.cells.push(cell);
                }
                if self.cells.len() >= MEASURED_ROWS * self.columns.len() || self.bytes >= MEASURED_BYTES {
                    self.flush()?;
                }
            }
        }
        Ok(())
    }

    /// Prints the waiting rows.
    pub fn flush(&mut self) -> io::Result<()> {
        let mut text = String::new();
        if !std::mem::replace(&mut self.has_header, true) {
            self.push_line(&mut text, &self.columns.iter().map(|column| escape(&column.name)).collect::<Vec<_>>());
            self.push_line(&mut text, &self.widths.iter().map(|&width| "-".repeat(width)).collect::<Vec<_>>());
        }
        for row in std::mem::take(&mut self.cells).chunks(self.columns.len()) {
            self.push_line(&mut text, row);
        }
        self.bytes = 0;
        self.out.write_all(text.as_bytes())?;
        self.out.flush()
    }

    fn push_line(&self, text: &mut String, cells: &[String]) {
        let mut gap = 0;
        for ((cell, column), width) in cells.iter().zip(&self.columns).zip(&self.widths) {
            let padding = width.saturating_sub(cell.width());
            let (before, after) = if column.ty.arrow().is_numeric() { (padding, 0) } else { (0, padding) };
            text.extend(std::iter::repeat_n(' ', gap + before));
            text.push_str(cell);
            gap = after + 2;
        }
        text.push('\n');
    }
}

/// Keeps a value from moving the cursor, changing the terminal or reversing the text around it.
fn escape(value: &str) -> String {
    let mut escaped = String::with_capacity(value.len());
    for character in value.chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
