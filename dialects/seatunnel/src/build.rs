//! The job as it grows, and what `env` says of it.

use std::time::Duration;

use graphferry_dialect::{Block, Request};
use graphferry_job::{Endpoint, Job, Mapping, Phase, Rate};
use graphferry_model::{Error, Place, Result, Table};

pub struct Build<'a> {
    request: &'a Request<'a>,
    pub job: Job,
    pub places: Vec<(String, Place)>,
    pub notes: Vec<String>,
    pub ignored: Vec<String>,
    pub is_streaming: bool,
    /// The folders that sinks write to, each with the line of its path.
    pub folders: Vec<(u64, Endpoint)>,
    parallelism: u64,
    /// What sources have answered.
    described: Vec<(Phase, Vec<Table>)>,
}

impl<'a> Build<'a> {
    pub fn new(request: &'a Request<'a>, root: Block) -> Result<Self> {
        let mut build = Self {
            request,
            job: Job { base_dir: std::env::current_dir()?, ..Job::default() },
            places: Vec::new(),
            notes: Vec::new(),
            ignored: Vec::new(),
            is_streaming: false,
            folders: Vec::new(),
            parallelism: 1,
            described: Vec::new(),
        };
        let Some(env) = root.block("env")? else { return Ok(build) };
        build.is_streaming = env.word("job.mode", &["BATCH", "STREAMING"])? == Some("STREAMING");
        build.parallelism = positive(env, "execution.parallelism")?.unwrap_or(1);
        build.parallelism = build.readers(env)?;
        // `decode_secrets` has read these.
        let _ = ["shade.identifier", "shade.options"].map(|key| env.node(key));
        let settings = &mut build.job.settings;
        settings.checkpoint_every = positive(env, "checkpoint.interval")?.map(Duration::from_millis);
        let limit = |key| Ok::<_, Error>(positive(env, key)?.map(|each| each.saturating_mul(build.parallelism)));
        settings.rate = match (limit("read_limit.rows_per_second")?, limit("read_limit.bytes_per_second")?) {
            (Some(rows), Some(bytes)) => {
                settings.rate_during.insert("00:00-24:00".parse().map_err(Error::failed)?, Rate::Bytes(bytes));
                Some(Rate::Rows(rows))
            }
            (rows, bytes) => rows.map(Rate::Rows).or(bytes.map(Rate::Bytes)),
        };
        Ok(build)
    }

    /// How many readers SeaTunnel would give a source.
    pub fn readers(&self, plugin: Block) -> Result<u64> {
        Ok(positive(plugin, "parallelism")?.unwrap_or(self.parallelism))
    }

    /// Asks a source for the table of a mapping, or for all. An error points at `key`.
    pub fn describe(&mut self, source: &Endpoint, mapping: Option<Mapping>, at: (Block, &str)) -> Result<Vec<Table>> {
        let phase = Phase { source: Some(source.clone()), tables: Vec::from_iter(mapping), ..Phase::default() };
        if let Some((_, tables)) = self.described.iter().find(|(known, _)| *known == phase) {
            return Ok(tables.clone());
        }
        let job = Job { phases: vec![phase.clone()], ..self.job.clone() };
        let tables = (self.request.tables)(&job).map_err(|error| {
            let place = error.place.clone().filter(|place| !matches!(place, Place::Job(_)));
            at.0.at(at.1).mark(Error { place, ..error })
        })?;
        self.described.push((phase, tables.clone()));
        Ok(tables)
    }

    /// The same, for a source of one table.
    pub fn describe_one(&mut self, source: &Endpoint, mapping: Option<Mapping>, at: (Block, &str)) -> Result<Table> {
        let table = self.describe(source, mapping, at)?.into_iter().next();
        table.map_or_else(|| at.0.refuse(at.1, "there is no table to read here", "check what this names"), Ok)
    }

    /// Keeps trying a store for at least this long.
    pub fn retry_for(&mut self, time: Duration) {
        self.job.settings.retry_for = self.job.settings.retry_for.max(Some(time));
    }

    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

pub fn positive(block: Block, key: &str) -> Result<Option<u64>> {
    match block.number(key)? {
        Some(0) => block.refuse(key, format!("`{key}` cannot be 0"), "give a number from 1"),
        number => Ok(number),
    }
}
