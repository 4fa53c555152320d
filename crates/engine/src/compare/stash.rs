//! Rows that are put aside in a scratch file, as their source gave them.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use graphferry_connector::{BadRow, Chunk};
use graphferry_model::{Error, MessagePlace, Origins, Positions, Result, Unit};
use graphferry_sort::{bytes_of, scratch_file};

/// Stands for a message that has no ledger.
const NO_LEDGER: u64 = u64::MAX;

/// A file that several threads can add to and read from at once.
pub struct Stash {
    file: File,
    length: AtomicU64,
    dir: PathBuf,
}

/// Where some rows are in a stash. The file has the rows, then their positions, then the bad rows.
#[derive(Clone)]
pub struct Slot {
    bytes: Range<u64>,
    /// Where the positions start and end among those bytes.
    positions: Range<usize>,
    /// The origins, without the positions that the file has.
    origins: Origins,
    /// How many rows it has, bad ones included.
    pub rows: usize,
}

impl Stash {
    /// An empty stash under `dir`.
    pub fn new(dir: &Path) -> Result<Arc<Self>> {
        let file = scratch_file(dir).map_err(|cause| Error::io("keep rows in", dir, cause))?;
        Ok(Arc::new(Self { file, length: AtomicU64::new(0), dir: dir.to_owned() }))
    }

    /// Adds rows that come from no input, with `name` as their origin.
    pub fn put_made_up(&self, name: &str, rows: &RecordBatch, bad: &[BadRow]) -> Result<Slot> {
        self.put(rows, &Origins { name: name.into(), unit: Unit::Row, positions: Positions::From(1) }, bad)
    }

    /// Adds rows.
    pub fn put(&self, rows: &RecordBatch, origins: &Origins, bad: &[BadRow]) -> Result<Slot> {
        let mut writer = StreamWriter::try_new(Vec::with_capacity(bytes_of(rows) / 8 * 9 + 4096), rows.schema_ref())?;
        writer.write(rows)?;
        let mut bytes = writer.into_inner()?;
        let start = bytes.len();
        let kind = match &origins.positions {
            Positions::From(first) => Positions::From(*first),
            Positions::Each(each) => {
                bytes.extend(each.iter().flat_map(|position| position.to_ne_bytes()));
                Positions::Each(Vec::new())
            }
            Positions::Messages(places) => {
                let words = places.iter().flat_map(|place| {
                    [place.partition.into(), place.ledger.unwrap_or(NO_LEDGER), place.offset, place.turn.into()]
                });
                bytes.extend(words.flat_map(u64::to_ne_bytes));
                Positions::Messages(Vec::new())
            }
        };
        let positions = start..bytes.len();
        let fields: Vec<_> = bad.iter().map(|bad| (&bad.origin, &bad.column, &bad.reason, &bad.row)).collect();
        serde_json::to_writer(&mut bytes, &fields).map_err(|cause| self.failure(cause.into()))?;

        let offset = self.length.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(&bytes, offset).map_err(|cause| self.failure(cause))?;
        Ok(Slot {
            bytes: offset..offset + bytes.len() as u64,
            positions,
            origins: Origins { name: origins.name.clone(), unit: origins.unit, positions: kind },
            rows: rows.num_rows() + bad.len(),
        })
    }

    /// The rows in a slot.
    pub fn get(&self, slot: &Slot) -> Result<Chunk> {
        let mut bytes = vec![0; (slot.bytes.end - slot.bytes.start) as usize];
        self.file.read_exact_at(&mut bytes, slot.bytes.start).map_err(|cause| self.failure(cause))?;
        let words = bytes[slot.positions.clone()].as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        let words: Vec<u64> = words.collect();
        let place = |&[partition, ledger, offset, turn]: &[u64; 4]| MessagePlace {
            partition: partition as u32,
            ledger: (ledger != NO_LEDGER).then_some(ledger),
            offset,
            turn: turn as u32,
        };
        let positions = match slot.origins.positions {
            Positions::From(first) => Positions::From(first),
            Positions::Each(_) => Positions::Each(words),
            Positions::Messages(_) => Positions::Messages(words.as_chunks().0.iter().map(place).collect()),
        };
        let bad: Vec<(_, _, _, _)> =
            serde_json::from_slice(&bytes[slot.positions.end..]).map_err(|cause| self.failure(cause.into()))?;
        let bad = bad.into_iter().map(|(origin, column, reason, row)| BadRow { origin, column, reason, row }).collect();
        let rows = StreamDecoder::new().decode(&mut Buffer::from_vec(bytes))?;
        let rows = rows.ok_or_else(|| self.failure(std::io::ErrorKind::UnexpectedEof.into()))?;
        Ok(Chunk { table: 0, rows, origins: Origins { positions, ..slot.origins.clone() }, bad })
    }

    fn failure(&self, cause: std::io::Error) -> Error {
        Error::io("keep rows in", &self.dir, cause)
    }
}
