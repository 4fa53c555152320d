//! Formats as pieces that are encoded apart and then laid end to end.

mod binary;
mod csv;
mod dated;
mod json;
mod lines;
mod markup;
mod orc;
mod parquet;
mod recode;
mod squeeze;

use arrow::array::RecordBatch;
use graphferry_model::Result;

pub use self::binary::BinaryEncoder;
pub use self::csv::{CsvEncoder, bytes_of};
pub use self::dated::Dates;
pub use self::json::JsonEncoder;
pub use self::lines::{Lines, Quoting};
pub use self::markup::{Markup, SHEET_ROWS, workbook};
pub use self::orc::OrcEncoder;
pub use self::parquet::ParquetEncoder;
pub use self::recode::Recoded;
pub use self::squeeze::{Lzop, Squeezed, zip};

/// A file is its head, then its pieces with a joint between them, then its tail.
pub trait Encoder: Send + Sync {
    /// What a file starts with.
    fn head(&self) -> &[u8];

    /// What comes between two pieces.
    fn joint(&self) -> &[u8] {
        &[]
    }

    /// Encodes at least one row.
    fn encode(&self, rows: &[RecordBatch]) -> Result<Piece>;

    /// What a file of these pieces ends with.
    fn tail(&self, _pieces: &[Placed]) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

/// Encoded rows.
#[derive(Debug, Default)]
pub struct Piece {
    /// What goes into the file.
    pub bytes: Vec<u8>,
    /// What the tail must know about them.
    pub layout: Vec<u8>,
}

/// A piece that is in its file.
#[derive(Debug)]
pub struct Placed {
    /// The offset of its bytes.
    pub start: u64,
    /// Its [`Piece::layout`].
    pub layout: Vec<u8>,
}
