//! One table of a source, for a scheduler that hands out its splits itself.

use std::collections::BTreeMap;

use graphferry_connector::{Chunk, Cursor, Event, Learnt, Split};
use graphferry_job::{Job, Mapping};
use graphferry_model::{Error, ErrorKind, Result, Table};
use tempfile::TempDir;

use crate::Host;
use crate::env::{Backoff, Env};
use crate::input::Inputs;

/// The table that the only mapping of a job reads.
pub struct Splits {
    job: Job,
    inputs: Inputs,
    scratch: TempDir,
}

impl Splits {
    /// Opens the source. A label that is spread over tables, or mixed with others in one, is read as a query.
    pub fn open(job: &Job, host: &Host, learnt: &Learnt) -> Result<Self> {
        let mapping = &job.phases[0].tables[0];
        match Self::of_table(job.clone(), host, learnt) {
            Err(error) if error.kind == ErrorKind::Usage && mapping.query.is_none() => {
                let label = mapping.table.as_deref().unwrap_or("t").replace('"', "\"\"");
                let mut job = job.clone();
                job.phases[0].tables[0] =
                    Mapping { query: Some(format!("SELECT * FROM \"{label}\"")), ..Mapping::default() };
                Self::of_table(job, host, learnt)
                    .map_err(|of_query| if mapping.table.is_some() { of_query } else { error })
            }
            opened => opened,
        }
    }

    fn of_table(job: Job, host: &Host, learnt: &Learnt) -> Result<Self> {
        let scratch =
            tempfile::tempdir().map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))?;
        let mut splits = Self { job, inputs: Inputs::default(), scratch };
        splits.inputs = Inputs::open_knowing(&splits.env(host), &splits.job.phases[0], vec![learnt.clone()])?;
        if splits.inputs.is_endless() {
            return Err(Error::usage("a stream that never ends has no splits").help("add ?stop=latest"));
        }
        if splits.inputs.requests.len() != 1 {
            return Err(Error::usage("this names several tables").help("name one"));
        }
        // A scheduler knows of no splits but those that it was given.
        splits.inputs.all[0].source.fix_splits();
        Ok(splits)
    }

    fn env<'a>(&'a self, host: &'a Host) -> Env<'a> {
        Env { host, job: &self.job, run: "splits", phase: 0, dir: self.scratch.path().to_owned() }
    }

    /// The table.
    pub fn table(&self) -> &Table {
        self.inputs.table(&self.inputs.requests[0])
    }

    /// The splits that have rows of it.
    pub fn all(&self) -> impl Iterator<Item = &Split> {
        self.inputs.all[0].catalog.splits.iter().filter(|split| split.tables.contains(&self.table().name))
    }

    /// The version of each input that could change. Splits and cursors hold only while these do.
    pub fn versions(&self) -> &BTreeMap<String, String> {
        &self.inputs.all[0].catalog.versions
    }

    /// What lets another process open the source sooner.
    pub fn learnt(&self) -> &Learnt {
        &self.inputs.all[0].catalog.learnt
    }

    /// Gives the rows of a split that come after `cursor`, with some of the table's columns in their order.
    pub fn read(
        &self,
        host: &Host,
        split: &Split,
        mut cursor: Option<Cursor>,
        wanted: &Table,
        mut each: impl FnMut(Vec<Chunk>, &Cursor) -> Result<()>,
    ) -> Result<()> {
        let (env, mut backoff) = (self.env(host), Backoff::default());
        loop {
            let mut read_on = || {
                for event in
                    self.inputs.all[0].source.read(split, cursor.clone().as_ref(), std::slice::from_ref(wanted))?
                {
                    env.check_stop()?;
                    let Event::Rows { chunks, cursor: reached } = event? else {
                        return Err(Error::failed("the source has cut a split that was fixed"));
                    };
                    each(chunks, cursor.insert(reached))?;
                    backoff = Backoff::default();
                }
                Ok(())
            };
            match read_on() {
                Err(error) if error.kind == ErrorKind::Transient => backoff.wait(&env, env.retry_for(), error)?,
                outcome => return outcome,
            }
        }
    }
}
