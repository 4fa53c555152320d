//! Merges the sorted rows of a section into tables, and reads those back.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use graphferry_connector::Context;
use graphferry_model::{Error, Result};
use graphferry_sort::Spool;

use super::encoder::Encoder;
use super::keys::{self, Family, Section};
use super::table::TableWriter;
use super::table_check::{check, fault};
use crate::schema::Space;

/// Rows that expire sooner are not counted on, since the server may drop them before it counts.
const LASTING_SECONDS: i64 = 24 * 3600;

/// The tables of one section, checked.
#[derive(Default)]
pub struct Tables {
    pub files: Vec<PathBuf>,
    /// By load, the number of elements that will not expire soon.
    pub counts: BTreeMap<usize, u64>,
    pub samples: Vec<Sample>,
}

/// An entry to look for once its table is ingested.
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
    /// Takes the tables that an earlier try has finished, if they are sound.
    pub fn tables(&self, section: Section) -> Result<Tables> {
        let dir = self.context.work_dir.join("tables").join(section.part.to_string());
        let list = dir.join(format!("{}.json", section.family as u8));
        let earlier = fs::read(&list).ok().and_then(|bytes| serde_json::from_slice::<Vec<u64>>(&bytes).ok());
        if let Some(Ok(tables)) = earlier.map(|entries| self.survey(section, &dir, &entries)) {
            return Ok(tables);
        }
        self.context.check_stop()?;
        let entries = self.merge(section, &dir)?;
        if !entries.is_empty() {
            fs::write(&list, serde_json::json!(entries).to_string())
                .map_err(|cause| Error::io("write", &list, cause))?;
        }
        self.survey(section, &dir, &entries)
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
                let file = fs::create_dir_all(dir).and_then(|()| File::create(path(dir, section, entries.len())));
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
            let path = path(dir, section, number);
            let unsound = |error: Error| error.context(format_args!("{} is not fit to be ingested", path.display()));
            self.survey_table(section, &path, entries, &mut tables).map_err(unsound)?;
            tables.files.push(path);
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

fn path(dir: &Path, section: Section, number: usize) -> PathBuf {
    dir.join(format!("{}-{number}.sst", section.family as u8))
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
