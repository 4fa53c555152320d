//! Rows that end. They are kept in a file, since a graph's input is read twice.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use arrow::ipc::reader::StreamReader;
use graphferry_connector::{Catalog, Context, Cursor, Event, Reader, Selection, Source, Split};
use graphferry_model::{Error, Result, Table};

use super::{catalog, decode, index_of, not_arrow, out_of_place};
use crate::frames::{Input, Request};

/// Small enough that every thread gets some.
const SPLIT_BYTES: usize = 8 << 20;

pub struct Spool {
    tables: Vec<Table>,
    file: File,
    /// The frames of each split, all of one table.
    splits: Vec<Vec<Kept>>,
}

struct Kept {
    table: usize,
    start: u64,
    bytes: usize,
    rows_before: u64,
}

impl Spool {
    /// Takes the caller's rows up to their end.
    pub fn fill(mut tables: Vec<Table>, input: &Input, path: &Path, context: &Context) -> Result<Self> {
        let unwritable = |cause| Error::io("write", path, cause);
        let mut file = File::options().read(true).write(true).create_new(true).open(path).map_err(unwritable)?;
        let (mut splits, mut start, mut filled) = (Vec::<Vec<Kept>>::new(), 0, 0);
        tables.iter_mut().for_each(|table| table.rows = Some(0));
        loop {
            let (table, payload) = match input.wait(context)? {
                (Request::Rows { table }, payload) => (index_of(&tables, table.as_deref())?, payload),
                (Request::End, _) => return Ok(Self { tables, file, splits }),
                _ => return Err(out_of_place()),
            };
            // With no column, nothing is decoded but the number of rows.
            let batches = StreamReader::try_new(&payload[..], Some(Vec::new())).map_err(not_arrow)?;
            let count: usize =
                batches.map(|batch| batch.map(|batch| batch.num_rows())).sum::<Result<_, _>>().map_err(not_arrow)?;
            let rows = tables[table].rows.get_or_insert(0);
            let kept = Kept { table, start, bytes: payload.len(), rows_before: *rows };
            file.write_all(&payload).map_err(unwritable)?;
            (*rows, start) = (*rows + count as u64, start + payload.len() as u64);
            match splits.last_mut().filter(|last| last[0].table == table && filled < SPLIT_BYTES) {
                Some(last) => last.push(kept),
                None => {
                    splits.push(vec![kept]);
                    filled = 0;
                }
            }
            filled += payload.len();
        }
    }
}

pub struct Spooled(pub Arc<Spool>);

impl Source for Spooled {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let Spool { tables, splits, .. } = &*self.0;
        let split = |(index, frames): (usize, &Vec<Kept>)| Split {
            tables: vec![tables[frames[0].table].name.clone()],
            spec: index.into(),
        };
        Ok(Catalog { splits: splits.iter().enumerate().map(split).collect(), ..catalog(tables, selections)? })
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, wanted: &[Table]) -> Result<Reader<'_>> {
        let number = |value: &Cursor| value.as_u64().unwrap_or(0) as usize;
        let (Spool { tables, file, splits }, wanted) = (&*self.0, wanted.to_vec());
        let frames = splits[number(&split.spec)].iter().enumerate().skip(cursor.map_or(0, number));
        Ok(Box::new(frames.map(move |(index, kept)| {
            let mut payload = vec![0; kept.bytes];
            file.read_exact_at(&mut payload, kept.start)?;
            let chunks = decode(&tables[kept.table], &payload, &wanted, &mut { kept.rows_before })?;
            Ok(Event::Rows { chunks, cursor: (index + 1).into() })
        })))
    }
}
