//! Writes a task's share of a step, at once or by way of a shuffle.

use std::io::BufRead;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use graphferry_connector::Sorting;
use graphferry_model::{Error, Origins, Positions, Result, Unit};
use serde::{Deserialize, Serialize};

use super::Loader;
use super::window::{Ready, Window};
use crate::cluster::{Outlet, decode, encode};
use crate::hash;
use crate::read::{Pass, Position};
use crate::rows::{Name, Piece, Raw, SetAside};

/// About what a window adds to a row: its sort keys and its place in the order.
const SORT_BYTES_PER_ROW: usize = 64;

/// The first line of a parcel. Two Arrow streams follow: the rows to write, and for their rejects the rows as read.
#[derive(Serialize, Deserialize)]
struct Heading {
    load: usize,
    flow: usize,
    name: Name,
    source: Arc<str>,
    #[serde(with = "UnitName")]
    unit: Unit,
    positions: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Unit")]
enum UnitName {
    Line,
    Row,
    Offset,
}

impl Loader<'_, '_> {
    /// Writes the rows of a pass from `start`.
    pub fn write_share(&self, pass: &Pass, start: Position) -> Result<()> {
        self.write_windows(|send| self.fill(pass, start, None, send))
    }

    /// Sends the rows of a pass as parcels, those of one element always to the same bucket. That counts them, unless
    /// the parcels are the sink's own.
    pub fn scatter(&self, pass: &Pass, start: Position, buckets: usize, send: Outlet) -> Result<()> {
        let work = |pieces: Vec<Piece>, aside: &mut SetAside| -> Result<Vec<_>> {
            let ready = self.make_ready(pieces, aside)?;
            match self.sink.sorting() {
                Some(sorting) => Ok(vec![own_parcels(sorting, &ready, buckets, aside)?]),
                None => ready.iter().map(|ready| self.parcels(ready, buckets)).collect(),
            }
        };
        let mut read = 0;
        pass.run(start, work, |item| {
            item.value.iter().flatten().try_for_each(|(bucket, parcel)| send(Some(*bucket), parcel))?;
            let counted = item.aside.rejects.len() as u64 + item.aside.done.iter().map(|(_, rows)| rows).sum::<u64>();
            read += item.rows.saturating_sub(counted);
            let mut ledger = self.ledger.lock();
            ledger.begin(item.rows, 0, read, item.aside)?;
            ledger.end(Position::default());
            Ok(())
        })?;
        Ok(())
    }

    /// Writes parcels in the order that they come.
    pub fn write_parcels(&self, parcels: Receiver<Result<Vec<u8>>>) -> Result<()> {
        self.write_windows(move |send| {
            let (mut window, mut bytes) = (Window::default(), 0);
            for parcel in parcels {
                let parcel = parcel?;
                let (load, piece) = unpack(&parcel)?;
                // Arrays that were decoded together share a buffer, which the window would count for each.
                bytes += parcel.len() + piece.len() * SORT_BYTES_PER_ROW;
                let (rows, order) = (piece.len() as u64, self.order(load, &piece));
                window.add(vec![Ready { load, piece, order }], SetAside::default(), rows, 0);
                if bytes >= self.window_bytes() {
                    send(std::mem::take(&mut window).sealed(Position::default(), true))?;
                    bytes = 0;
                }
            }
            if bytes > 0 { send(window.sealed(Position::default(), true)) } else { Ok(()) }
        })
    }

    /// Writes each window while `fill` makes the next.
    fn write_windows(&self, fill: impl FnOnce(&dyn Fn(Window) -> Result<()>) -> Result<()> + Send) -> Result<()> {
        let (sender, windows) = mpsc::sync_channel(0);
        std::thread::scope(|scope| {
            let filler = scope.spawn(move || fill(&|window| sender.send(window).map_err(|_| Error::interrupted())));
            windows.into_iter().try_for_each(|mut window| self.write_window(&mut window))?;
            filler.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn parcels(&self, Ready { load, piece, .. }: &Ready, buckets: usize) -> Result<Vec<(usize, Vec<u8>)>> {
        let table = &self.plan.loads[*load].table;
        let identity = self.graph.map(|graph| graph.identity(table.role, table.key.as_ref())).unwrap_or_default();
        let elements = hash::columns(&piece.rows, &identity);
        if elements.len() != piece.len() {
            return Err(Error::failed(format!("nothing tells the rows of `{}` apart", table.name)));
        }
        let mut rows = vec![Vec::new(); buckets];
        elements.into_iter().zip(0..).for_each(|(element, row)| rows[element as usize % buckets].push(row));
        let filled = rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty());
        filled.map(|(bucket, rows)| Ok((bucket, pack(*load, piece.take(rows)?)?))).collect()
    }
}

fn own_parcels(
    sorting: &dyn Sorting,
    ready: &[Ready],
    buckets: usize,
    aside: &mut SetAside,
) -> Result<Vec<(usize, Vec<u8>)>> {
    let mut parcels = vec![Vec::new(); buckets];
    for Ready { load, piece, .. } in ready {
        let rejected = sorting.scatter(*load, &piece.rows, &mut parcels)?;
        aside.done.push((piece.name.clone(), (piece.len() - rejected.len()) as u64));
        aside.rejects.extend(rejected.into_iter().map(|error| piece.rejection(error)));
    }
    Ok(parcels.into_iter().enumerate().filter(|(_, parcel)| !parcel.is_empty()).collect())
}

fn pack(load: usize, piece: Piece) -> Result<Vec<u8>> {
    let Origins { name: source, unit, positions: Positions::Each(positions) } = piece.raw.origins.take(&piece.raw_rows)
    else {
        return Err(Error::failed("the messages of a stream cannot be shuffled"));
    };
    let raw = take_record_batch(&piece.raw.rows, &UInt32Array::from(piece.raw_rows))?;
    let mut parcel = encode(&Heading { load, flow: piece.flow, name: piece.name, source, unit, positions })?;
    parcel.push(b'\n');
    for rows in [piece.rows, raw] {
        let mut writer = StreamWriter::try_new(&mut parcel, rows.schema_ref())?;
        writer.write(&rows)?;
        writer.finish()?;
    }
    Ok(parcel)
}

fn unpack(mut parcel: &[u8]) -> Result<(usize, Piece)> {
    let mut heading = Vec::new();
    parcel.read_until(b'\n', &mut heading)?;
    let Heading { load, flow, name, source, unit, positions } = decode(&heading)?;
    let mut next = || -> Result<RecordBatch> {
        let mut batches = StreamReader::try_new(&mut parcel, None)?.collect::<Result<Vec<_>, _>>()?;
        batches.pop().ok_or_else(|| Error::failed("a parcel has no rows"))
    };
    let (rows, raw) = (next()?, next()?);
    let origins = Origins { name: source, unit, positions: Positions::Each(positions) };
    Ok((load, Piece { rows, ..Piece::new(flow, name, &Arc::new(Raw { rows: raw, origins, sequence: 0 })) }))
}
