//! Files of any kind, from rows that each hold a part of one file's bytes.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use graphferry_model::{Column, Error, Result, RowError};

use super::{Encoder, Piece, Placed};
use crate::format::{BINARY_COLUMNS, DATA, PART, PATH};

pub struct BinaryEncoder;

/// The layout of a piece: its file, and the numbers of its parts as runs from one to before another.
type Runs = (String, Vec<(i64, i64)>);

impl BinaryEncoder {
    pub fn new(columns: &[Column]) -> Result<Self> {
        let is_known =
            |column: &Column| BINARY_COLUMNS.iter().any(|(name, ty)| column.name == *name && column.ty == *ty);
        if columns.iter().all(is_known) && columns.iter().any(|column| column.name == DATA) {
            return Ok(Self);
        }
        let wanted = BINARY_COLUMNS.map(|(name, ty)| format!("`{name}` {ty}")).join(", ");
        Err(Error::usage(format!("binary files are written from the columns {wanted}"))
            .help(format!("map just those; `{PART}` can be left out")))
    }

    pub fn refusals(rows: &RecordBatch) -> Vec<RowError> {
        let null = |row| {
            let mut columns = rows.schema_ref().fields().iter().zip(rows.columns());
            let (field, _) = columns.find(|(_, values)| values.is_null(row))?;
            Some(RowError::new(row, "a value is required").in_column(field.name()))
        };
        (0..rows.num_rows()).filter_map(null).collect()
    }
}

impl Encoder for BinaryEncoder {
    fn head(&self) -> &[u8] {
        &[]
    }

    fn encode(&self, batch: &[RecordBatch]) -> Result<Piece> {
        let (mut bytes, mut runs) = (Vec::new(), Vec::new());
        for rows in batch {
            rows[DATA].as_binary::<i32>().iter().flatten().for_each(|part| bytes.extend_from_slice(part));
            let parts = rows.column_by_name(PART).map(AsArray::as_primitive::<Int64Type>);
            for part in (0..rows.num_rows()).map(|row| parts.map_or(0, |parts| parts.value(row))) {
                match runs.last_mut() {
                    Some((_, end)) if *end == part => *end = part.saturating_add(1),
                    _ => runs.push((part, part.saturating_add(1))),
                }
            }
        }
        let layout: Runs = (batch[0][PATH].as_string::<i32>().value(0).to_owned(), runs);
        Ok(Piece { bytes, layout: serde_json::to_vec(&layout).map_err(std::io::Error::from)? })
    }

    /// Nothing, but a file whose parts did not come one after another would be corrupt.
    fn tail(&self, pieces: &[Placed]) -> Result<Vec<u8>> {
        let mut next = 0;
        for piece in pieces {
            let (path, runs): Runs = serde_json::from_slice(&piece.layout).map_err(std::io::Error::from)?;
            for (first, end) in runs {
                if first != next {
                    return Err(Error::failed(format!("{path} got part {first} where {next} should come"))
                        .help("give each file all its parts once, in their order from 0"));
                }
                next = end;
            }
        }
        Ok(Vec::new())
    }
}
