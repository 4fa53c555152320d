//! Rows that end, and that are read only once. They are staged as they come, and need no file of their own.

use std::sync::atomic::{AtomicBool, Ordering};

use graphferry_connector::{Catalog, Context, Cursor, Event, Reader, Selection, Source, Split};
use graphferry_job::{Endpoint, Job, Mapping};
use graphferry_model::{Error, Result, Table};

use super::{URL, decode, index_of, one_split, out_of_place};
use crate::frames::{Input, Request};

/// The target of a job that only copies the caller's rows. One thread reads these, which is too few to compute anything.
pub fn target_of_copy(job: &Job) -> Option<&Endpoint> {
    let [phase] = &job.phases[..] else { return None };
    let is_plain = |Mapping { source, query, compute, filter, conform, .. }: &Mapping| {
        source.is_none() && query.is_none() && compute.is_empty() && filter.is_none() && conform.is_none()
    };
    let is_copy = phase.source == Some(Endpoint::new(URL))
        && phase.before.is_empty()
        && job.settings.labels.is_empty()
        && phase.mappings().count() <= 1
        && phase.mappings().all(|(.., mapping)| is_plain(mapping));
    is_copy.then_some(&phase.target)
}

pub struct Arriving {
    tables: [Table; 1],
    input: Input,
    context: Context,
    has_begun: AtomicBool,
}

impl Arriving {
    pub fn new(table: Table, input: Input, context: Context) -> Self {
        Self { tables: [table], input, context, has_begun: false.into() }
    }
}

impl Source for Arriving {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        one_split(&self.tables, selections)
    }

    fn read(&self, _: &Split, _: Option<&Cursor>, wanted: &[Table]) -> Result<Reader<'_>> {
        if self.has_begun.swap(true, Ordering::Relaxed) {
            return Err(Error::failed("the rows of `pipe:` cannot be read again"));
        }
        let (wanted, mut rows) = (wanted.to_vec(), 0);
        let mut next = move || match self.input.wait(&self.context)? {
            (Request::Rows { table }, payload) => {
                let table = &self.tables[index_of(&self.tables, table.as_deref())?];
                let chunks = decode(table, &payload, &wanted, &mut rows)?;
                Ok(Some(Event::Rows { chunks, cursor: rows.into() }))
            }
            (Request::End, _) => Ok(None),
            _ => Err(out_of_place()),
        };
        Ok(Box::new(std::iter::from_fn(move || next().transpose())))
    }
}
