//! The external sort: sorted runs on disk, then a merge.

use std::fs::File;
use std::io::Seek;
use std::path::{Path, PathBuf};

use arrow::array::{AsArray, RecordBatch};
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use graphferry_model::{Error, Result};
use parking_lot::Mutex;

use super::merge::Merge;
use super::{BYTES_PER_ROW, Batches, bytes_of, gather, order};

/// The size of the batches in a run. A merge holds about two of each run.
const BLOCK_BYTES: usize = 128 << 10;
/// Each run is an open file, and a process often may have only 256.
const MAX_FAN_IN: usize = 100;

/// Sorts batches by their first column, of `Binary` keys. Rows with equal keys come in any order.
pub struct Sorter {
    budget: usize,
    dir: PathBuf,
    buffer: Mutex<Buffer>,
    /// Held while a full buffer is written, so that at most two exist.
    spilling: Mutex<()>,
    /// Sorted runs, by how many merges they have been through.
    levels: Mutex<Vec<Vec<File>>>,
}

#[derive(Default)]
struct Buffer {
    batches: Vec<RecordBatch>,
    bytes: usize,
}

impl Sorter {
    /// A sorter that holds about `budget` bytes in memory, and the rest under `dir`.
    pub fn new(budget: usize, dir: &Path) -> Self {
        Self {
            budget,
            dir: dir.to_owned(),
            buffer: Mutex::default(),
            spilling: Mutex::default(),
            levels: Mutex::default(),
        }
    }

    /// Adds rows. Several threads can do so at once.
    pub fn push(&self, batch: RecordBatch) -> Result<()> {
        let mut buffer = self.buffer.lock();
        buffer.bytes += bytes_of(&batch) + batch.num_rows() * BYTES_PER_ROW;
        buffer.batches.extend((batch.num_rows() > 0).then_some(batch));
        if buffer.bytes < self.budget / 2 {
            return Ok(());
        }
        let _turn = self.spilling.lock();
        let full = std::mem::take(&mut *buffer);
        drop(buffer);
        self.spill(full.sorted(), 0)
    }

    /// All the rows, in order.
    pub fn finish(self) -> Result<Batches<'static>> {
        let last = self.buffer.into_inner().sorted();
        let files: Vec<File> = self.levels.into_inner().into_iter().flatten().collect();
        if files.is_empty() {
            return Ok(last);
        }
        let runs = files.into_iter().map(read_run).chain([Ok(last)]).collect::<Result<_>>()?;
        Ok(Box::new(Merge::new(runs)?))
    }

    fn spill(&self, run: Batches<'_>, level: usize) -> Result<()> {
        let failure = |error: Error| error.context(format_args!("cannot sort in {}", self.dir.display()));
        let Some(file) = write_run(run, &self.dir).map_err(failure)? else { return Ok(()) };
        let mut levels = self.levels.lock();
        if levels.len() == level {
            levels.push(Vec::new());
        }
        levels[level].push(file);
        if levels[level].len() < (self.budget / (4 * BLOCK_BYTES)).clamp(8, MAX_FAN_IN) {
            return Ok(());
        }
        let runs = levels[level].drain(..).map(read_run).collect::<Result<_>>()?;
        drop(levels);
        self.spill(Box::new(Merge::new(runs)?), level + 1)
    }
}

impl Buffer {
    fn sorted(self) -> Batches<'static> {
        let Self { batches, bytes } = self;
        let rows = order(&batches.iter().map(|batch| batch.column(0).as_binary()).collect::<Vec<_>>());
        let block = (BLOCK_BYTES * rows.len()).div_ceil(bytes.max(1)).max(1);
        Box::new(
            (0..rows.len()).step_by(block).map(move |start| {
                gather(&batches.iter().collect::<Vec<_>>(), rows[start..].iter().take(block).copied())
            }),
        )
    }
}

fn write_run(mut run: Batches<'_>, dir: &Path) -> Result<Option<File>> {
    let Some(first) = run.next().transpose()? else { return Ok(None) };
    let mut file = crate::scratch_file(dir)?;
    let mut writer = StreamWriter::try_new_buffered(&mut file, &first.schema())?;
    for batch in [Ok(first)].into_iter().chain(run) {
        writer.write(&batch?)?;
    }
    writer.finish()?;
    writer.flush()?;
    drop(writer);
    file.rewind()?;
    Ok(Some(file))
}

fn read_run(file: File) -> Result<Batches<'static>> {
    Ok(Box::new(StreamReader::try_new_buffered(file, None)?.map(|batch| Ok(batch?))))
}
