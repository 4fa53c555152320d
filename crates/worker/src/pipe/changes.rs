//! Rows that are written as they come. A cursor counts frames.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};

use graphferry_connector::{Catalog, Cursor, Event, Reader, Selection, Source, Split, Stream};
use graphferry_model::{Error, Result, Table};
use parking_lot::Mutex;
use serde_json::json;

use super::{decode, index_of, one_split, out_of_place};
use crate::frames::{Input, Request};
use crate::running::Rejects;

pub struct Changes {
    tables: Vec<Table>,
    input: Input,
    rejects: Rejects,
    /// The cursors of the flushes that wait for their answer.
    flushes: Mutex<VecDeque<u64>>,
    has_begun: AtomicBool,
    has_ended: AtomicBool,
}

impl Changes {
    pub fn new(tables: Vec<Table>, input: Input, rejects: Rejects) -> Self {
        Self { tables, input, rejects, flushes: Mutex::default(), has_begun: false.into(), has_ended: false.into() }
    }
}

impl Source for Changes {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        one_split(&self.tables, selections)
    }

    fn read(&self, _: &Split, _: Option<&Cursor>, wanted: &[Table]) -> Result<Reader<'_>> {
        if self.has_begun.swap(true, Ordering::Relaxed) {
            return Err(Error::failed("the target was lost, so the rows since the last flush must be sent again"));
        }
        let (wanted, mut frames, mut rows) = (wanted.to_vec(), 0, vec![0; self.tables.len()]);
        let mut next = move || {
            let frame = self.input.poll()?;
            frames += u64::from(frame.is_some());
            let chunks = match frame {
                None => Vec::new(),
                Some((Request::Rows { table }, payload)) => {
                    let table = index_of(&self.tables, table.as_deref())?;
                    decode(&self.tables[table], &payload, &wanted, &mut rows[table])?
                }
                Some((Request::Flush, _)) => {
                    self.flushes.lock().push_back(frames);
                    Vec::new()
                }
                Some((Request::End, _)) => {
                    self.has_ended.store(true, Ordering::Relaxed);
                    return Ok(None);
                }
                Some(_) => return Err(out_of_place()),
            };
            Ok(Some(Event::Rows { chunks, cursor: frames.into() }))
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }

    fn stream(&self) -> Option<Stream> {
        let has_ended = self.has_ended.load(Ordering::Relaxed);
        // Other workers can add and delete the ends of these edges.
        Some(Stream { is_endless: true, is_shared: true, has_ended, ..Stream::default() })
    }

    fn acknowledge(&self, _: &Split, cursor: &Cursor) -> Result<()> {
        while self.flushes.lock().pop_front_if(|flush| Some(*flush) <= cursor.as_u64()).is_some() {
            self.rejects.send()?;
            self.rejects.output.send(&json!({ "type": "flushed" }))?;
        }
        Ok(())
    }
}
