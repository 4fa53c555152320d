//! Writes a window to a sink that publishes at the end, as numbered batches in input order.

use arrow::array::RecordBatch;
use graphferry_connector::{Batch, Delivery, Half, Op, WriteError};
use graphferry_model::{Error, Mode, Result, RowError, column};

use super::Loader;
use super::lanes::in_lanes;
use super::window::{Part, Window};
use crate::rows::fill;

impl Loader<'_, '_> {
    /// Staging is CPU work, so it gets as many lanes as there are threads.
    pub(super) fn staging_lanes(&self) -> usize {
        self.env.threads().min(self.traits.max_lanes).max(1)
    }

    /// Stages all the rows of a window.
    pub(super) fn write_staged(&self, window: &Window) -> Result<()> {
        let mut numbers = self.ledger.lock().checkpoint.staged.clone();
        let mut units = Vec::new();
        for part in &window.parts {
            // Batches of equal size, as many as keep every lane busy to the end.
            let (rows, lanes) = (part.len(), self.staging_lanes());
            let batches = rows.div_ceil(self.traits.max_rows).max(part.bytes.div_ceil(self.traits.max_bytes));
            let size = rows.div_ceil(if batches > 1 { batches.next_multiple_of(lanes) } else { 1 });
            for start in (0..rows).step_by(size) {
                units.push((part, start..rows.min(start + size), numbers[part.load]));
                numbers[part.load] += 1;
            }
        }
        let paced = units.into_iter().map(|(part, rows, number)| {
            let bytes = part.bytes / part.len() * rows.len();
            self.pacer.pace(self.env, rows.len(), bytes)?;
            self.ledger.lock().checkpoint.bytes += bytes as u64;
            Ok((part, rows, number))
        });
        in_lanes(self.staging_lanes(), paced, |(part, rows, number)| {
            let slices = slices(part, rows.start, rows.len());
            let rejected = if self.plan.methods[part.load].merged {
                self.keep_for_merge(part.load, number, &slices).map(|()| Vec::new())?
            } else {
                self.stage(part.load, number, &slices)?
            };
            let Some(first) = part.first_row else { return self.check_stubs(part, &rejected) };
            let reject = |error: RowError| {
                let (piece, row) = locate(part, rows.start + error.row);
                let piece = &part.pieces[piece];
                self.doubt(&piece.name, &piece.rows.slice(row, 1))?;
                Ok(piece.rejection(RowError { row, ..error }))
            };
            let rejects = rejected.into_iter().map(reject).collect::<Result<Vec<_>>>()?;
            let numbers = first + rows.start..first + rows.end;
            self.ledger.lock().answered(&part.pieces[0].name, &[numbers], Half::Both, &rejects, false)
        })?;
        self.ledger.lock().checkpoint.staged = numbers;
        Ok(())
    }

    /// Stubs are not counted, so one that is rejected cannot be set aside.
    pub(super) fn check_stubs(&self, part: &Part, rejected: &[RowError]) -> Result<()> {
        // Under `insert`, a stub that is refused is one that an earlier window made.
        let may_exist = self.plan.loads[part.load].mode == Mode::Insert;
        // Where edges need no vertices, an id that the store cannot hold gets its edges rejected in turn.
        let is_bad_id = |error: &RowError| self.traits.dangling_is_legal && error.column.as_deref() == Some(column::ID);
        let refusal = rejected.iter().find(|error| !may_exist && !is_bad_id(error));
        refusal.map_or(Ok(()), |refusal| {
            let label = &part.pieces[0].name.label;
            let error = Error::failed(format!("the target refuses a stub vertex of `{label}`: {}", refusal.reason));
            Err(error.help("add the missing vertices, or choose `--dangling reject`"))
        })
    }

    /// Hands one batch to the sink, and gives the rows that it rejected.
    pub(super) fn stage(&self, load: usize, number: u64, rows: &[RecordBatch]) -> Result<Vec<RowError>> {
        // To a live graph, an absent property gets its default, and a null does not.
        let rows = match self.traits.delivery {
            Delivery::Ingested => rows.to_vec(),
            _ => rows.iter().map(|rows| fill(rows, &self.plan.loads[load].table.columns)).collect::<Result<_>>()?,
        };
        match self.sink.write(&Batch { load, number, op: Op::Write, half: Half::Both, rows }) {
            Ok(written) => Ok(written.rejected),
            Err(WriteError::Fatal(error)) => Err(error),
            Err(
                WriteError::BadRows(reason)
                | WriteError::TooLarge(reason)
                | WriteError::Busy { reason, .. }
                | WriteError::Retry(reason)
                | WriteError::Unknown(reason),
            ) => Err(Error::failed(reason)),
        }
    }
}

/// The piece that holds a row of a part, and the row's index there.
fn locate(part: &Part, mut row: usize) -> (usize, usize) {
    let mut piece = 0;
    while row >= part.pieces[piece].len() {
        row -= part.pieces[piece].len();
        piece += 1;
    }
    (piece, row)
}

fn slices(part: &Part, start: usize, mut count: usize) -> Vec<RecordBatch> {
    let (first, mut offset) = locate(part, start);
    let slices = part.pieces[first..].iter().map_while(|piece| {
        let length = count.min(piece.len() - offset);
        count -= length;
        (length > 0).then(|| piece.rows.slice(std::mem::take(&mut offset), length))
    });
    slices.collect()
}
