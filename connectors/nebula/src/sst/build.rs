//! Merges the sorted rows of a section into tables, reads those back, and copies them to their places.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;

use graphferry_connector::Context;
use graphferry_model::{Error, Result};
use graphferry_sort::Spool;
use serde::{Deserialize, Serialize};

use super::encoder::Encoder;
use super::keys::{self, Family, Section};
use super::places::Place;
use super::table::TableWriter;
use super::table_check::{check, fault};
use crate::schema::Space;

/// Rows that expire sooner are not counted on, since the server may drop them before it counts.
const LASTING_SECONDS: i64 = 24 * 3600;

/// The tables of one section, checked.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tables {
    /// Their names and sizes.
    pub files: Vec<(String, u64)>,
    /// By load, the number of elements that will not expire soon.
    pub counts: BTreeMap<usize, u64>,
    pub samples: Vec<Sample>,
}

/// An entry to look for once its table is ingested.
#[derive(Clone, Serialize, Deserialize)]
pub struct Sample {
    pub load: usize,
    pub key: Vec<u8>,
    pub digest: u64,
    /// In seconds since 1970.
    pub expires: i64,
}

/// What may become a sample.
#[derive(Default)]
struct Candidate {
    load: usize,
    key: Vec<u8>,
    row: Vec<u8>,
    expires: i64,
}

pub struct Builder<'a> {
    pub context: &'a Context,
    pub space: &'a Space,
    pub encoders: &'a [Encoder],
    pub spool: &'a Spool,
    /// The time of writing.
    pub time: i64,
    /// The memory of one merge.
    pub budget: usize,
}

impl Builder<'_> {
    /// Does nothing again that an earlier try has done, unless a place has lost its tables.
    pub fn deliver(&self, section: Section, places: &[Place]) -> Result<Tables> {
        let part = section.part;
        let dir = self.context.work_dir.join("tables").join(part.to_string());
        let record = dir.join(format!("{}.json", section.family as u8));
        let places = || places.iter().filter(|place| place.wants(part));
        let lacking =
            |(name, size): &(String, u64)| places().filter(|place| !place.holds(part, name, *size)).collect::<Vec<_>>();
        // A record that a crash has torn is as good as none.
        let earlier = fs::read(&record).ok().and_then(|bytes| serde_json::from_slice::<Tables>(&bytes).ok());
        if let Some(tables) = earlier.filter(|tables| tables.files.iter().all(|file| lacking(file).is_empty())) {
            return Ok(tables);
        }
        self.context.check_stop()?;
        let tables = self.survey(section, &dir, &self.merge(section, &dir)?)?;
        for file in &tables.files {
            let path = dir.join(&file.0);
            lacking(file).into_iter().try_for_each(|place| place.put(part, &file.0, &path, self.context))?;
            // Most tables are gone before the system has written them out.
            fs::remove_file(&path).map_err(|cause| Error::io("remove", &path, cause))?;
        }
        if !tables.files.is_empty() {
            let saved = serde_json::to_vec(&tables).map_err(Into::into).and_then(|bytes| fs::write(&record, bytes));
            saved.map_err(|cause| Error::io("write", &record, cause))?;
        }
        Ok(tables)
    }

    /// Gives the number of entries in each table.
    fn merge(&self, section: Section, dir: &Path) -> Result<Vec<u64>> {
        let failure = |cause| Error::io("write to", dir, cause);
        let time = (section.family != Family::Vertex).then_some(self.time.to_le_bytes());
        let (mut entries, mut open, mut key) = (Vec::new(), None::<TableWriter<_>>, Vec::new());
        self.spool.merge(section.number(self.space.partitions), self.budget, |short, row| {
            if open.as_ref().is_none_or(TableWriter::is_full) {
                self.context.check_stop()?;
                entries.extend(open.take().map(TableWriter::finish).transpose().map_err(failure)?);
                let file = fs::create_dir_all(dir).and_then(|()| File::create(dir.join(name(section, entries.len()))));
                open = Some(TableWriter::new(BufWriter::with_capacity(256 << 10, file.map_err(failure)?)));
            }
            keys::expand(section, self.space.vid, short, &mut key).ok_or_else(|| fault("a sorted key is damaged"))?;
            open.as_mut().map_or(Ok(()), |table| table.add(&key, row, time)).map_err(failure)
        })?;
        entries.extend(open.map(TableWriter::finish).transpose().map_err(failure)?);
        Ok(entries)
    }

    fn survey(&self, section: Section, dir: &Path, entries: &[u64]) -> Result<Tables> {
        let mut tables = Tables::default();
        for (number, &entries) in entries.iter().enumerate() {
            self.context.check_stop()?;
            let name = name(section, number);
            let path = dir.join(&name);
            let unsound = |error: Error| error.context(format_args!("{} is not fit to be ingested", path.display()));
            self.survey_table(section, &path, entries, &mut tables).map_err(unsound)?;
            tables.files.push((name, path.metadata().map_err(|cause| Error::io("read", &path, cause))?.len()));
        }
        Ok(tables)
    }

    fn survey_table(&self, section: Section, path: &Path, entries: u64, tables: &mut Tables) -> Result<()> {
        let mut labels: Vec<_> =
            self.encoders.iter().enumerate().map(|(load, encoder)| Tally::new(load, encoder)).collect();
        labels.sort_unstable_by_key(|label| label.encoder.id);
        let soon = chrono::Utc::now().timestamp() + LASTING_SECONDS;
        // The first element, the last, and the one that expires last. A second copy of an edge serves if there is none.
        let [mut first, mut last, mut lasting, mut reversed] = std::array::from_fn(|_| Candidate::default());
        let found = check(File::open(path)?, |stored, value| {
            let (key, id) = keys::parse(section, self.space.vid, stored)
                .filter(|(key, _)| key.from.partition(self.space.partitions) == section.part)
                .ok_or_else(|| fault("a key does not belong in it"))?;
            if section.family == Family::Vertex {
                return if value.is_empty() { Ok(()) } else { Err(fault("a vertex key has a value")) };
            }
            let label = labels.binary_search_by_key(&id.wrapping_abs(), |label| label.encoder.id);
            let label = &mut labels[label.map_err(|_| fault("a key has an unknown label"))?];
            let row = label.encoder.layout.check(value).ok_or_else(|| fault("a row is malformed"))?;
            let expires = label.expiry(row);
            label.count += u64::from(id > 0 && expires > soon);
            let keep = |sample: &mut Candidate| {
                stored.clone_into(&mut sample.key);
                row.clone_into(&mut sample.row);
                (sample.load, sample.expires) = (label.load, expires);
            };
            // No statement can name the lowest rank.
            if id > 0 && key.rank != i64::MIN {
                keep(if first.key.is_empty() { &mut first } else { &mut last });
                if expires > lasting.expires {
                    keep(&mut lasting);
                }
            } else if id < 0 && expires > reversed.expires {
                keep(&mut reversed);
            }
            Ok(())
        })?;
        if found != entries {
            return Err(fault(&format!("it holds {found} of its {entries} entries")));
        }
        for label in labels.iter().filter(|label| label.count > 0) {
            *tables.counts.entry(label.load).or_default() += label.count;
        }
        let third = if first.key.is_empty() { Some(reversed) } else { (lasting.key != first.key).then_some(lasting) };
        let chosen = [first, last].into_iter().chain(third).filter(|sample| !sample.key.is_empty());
        tables.samples.extend(chosen.map(|Candidate { load, key, row, expires }| Sample {
            load,
            key,
            digest: self.encoders[load].layout.digest(&row),
            expires,
        }));
        Ok(())
    }
}

fn name(section: Section, number: usize) -> String {
    format!("{}-{number}.sst", section.family as u8)
}

struct Tally<'a> {
    load: usize,
    encoder: &'a Encoder,
    /// The property that a row's life is counted from, and its length in seconds.
    ttl: Option<(usize, i64)>,
    count: u64,
}

impl<'a> Tally<'a> {
    fn new(load: usize, encoder: &'a Encoder) -> Self {
        let ttl = encoder.label.ttl.as_ref().filter(|ttl| ttl.seconds > 0).and_then(|ttl| {
            let from =
                encoder.label.properties.iter().position(|property| ttl.from.as_ref() == Some(&property.name))?;
            Some((from, ttl.seconds.try_into().unwrap_or(i64::MAX)))
        });
        Self { load, encoder, ttl, count: 0 }
    }

    #[inline]
    fn expiry(&self, row: &[u8]) -> i64 {
        /// A later time is in milliseconds, for a storaged with `ttl_use_ms`.
        const LAST_SECOND: i64 = 100_000_000_000;
        let end = |(from, life): (usize, i64)| {
            let start = self.encoder.layout.number(from, row)?;
            Some(start.saturating_add(life) / if start > LAST_SECOND { 1000 } else { 1 })
        };
        self.ttl.and_then(end).unwrap_or(i64::MAX)
    }
}
