//! The options of a source, checked.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use graphferry_connector::Address;
use graphferry_files::records::Syntax;
use graphferry_model::{Error, Result, parse};
use regex::Regex;

use super::metadata::Metadata;
use crate::format::Format;
use crate::schema::{self, Schema};
use crate::{Offset, Partition, Places};

/// How to read.
pub struct Settings {
    /// The topics that the address names.
    pub topics: Vec<String>,
    pub pattern: Option<Regex>,
    pub group: Option<String>,
    pub start: Option<Bound>,
    pub stop: Option<Bound>,
    /// `start` also applies to a group that has a position.
    pub rewind: bool,
    pub skip_dropped: bool,
    pub format: Format,
    pub schema: Option<Arc<dyn Schema>>,
    /// Each value starts with a schema registry's header.
    pub has_header: bool,
    pub syntax: Syntax,
    pub label: Option<String>,
    /// The column that a message's key stands for.
    pub key: Option<String>,
    pub metadata: Vec<Metadata>,
}

/// Where reading starts or stops.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Bound {
    Earliest,
    Latest,
    /// In milliseconds since 1970.
    Time(i64),
    Offsets(Vec<Given>),
}

/// An offset as the user gave it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Given {
    topic: Option<String>,
    partition: u32,
    offset: Offset,
}

impl Settings {
    pub fn new(Address { path, mut options, .. }: Address, base_dir: &Path) -> Result<Self> {
        let format: Format = options.take("format")?.unwrap_or_default();
        let start = options.take("start")?;
        let mut topics: Vec<String> = Vec::new();
        for topic in path.split(',').map(str::trim).filter(|topic| !topic.is_empty()) {
            topics.extend(topics.iter().all(|known| known != topic).then(|| topic.to_owned()));
        }
        let schema = schema::take(format, &mut options, base_dir)?;
        let mut syntax = Syntax::take(&mut options, format.delimiter())?;
        schema.iter().flat_map(|schema| schema.fields()).for_each(|(name, ty)| syntax.state(&name, ty));
        let settings = Self {
            topics,
            pattern: options.take::<Regex>("pattern")?.map(whole_names).transpose()?,
            group: options.take("group")?,
            // Going back is harmless, but going forward at each restart would lose messages.
            rewind: options.take("rewind")?.unwrap_or(start != Some(Bound::Latest)),
            start,
            stop: options.take("stop")?,
            skip_dropped: match options.take::<String>("dropped")?.as_deref() {
                None | Some("fail") => false,
                Some("skip") => true,
                Some(_) => return Err(Error::usage("option `dropped` must be `fail` or `skip`")),
            },
            format,
            has_header: schema.is_some() && options.take("registry_header")?.unwrap_or(false),
            schema,
            syntax,
            label: options.take("label")?,
            key: options.take("key")?,
            metadata: Metadata::list(&options.take::<String>("metadata")?.unwrap_or_default())?,
        };
        options.finish()?;
        let is_backwards = matches!((&settings.start, &settings.stop), (Some(Bound::Time(start)), Some(Bound::Time(stop))) if start > stop);
        let faults = [
            (settings.pattern.is_some() && !settings.topics.is_empty(), "name topics or give a `pattern`, not both"),
            (settings.stop == Some(Bound::Earliest), "option `stop` cannot be `earliest`"),
            (is_backwards, "`stop` is before `start`"),
            (settings.key.is_some() && format != Format::Json, "option `key` is only for the format `json`"),
            (settings.group.as_deref() == Some(""), "option `group` is empty"),
        ];
        faults.into_iter().find(|(holds, _)| *holds).map_or(Ok(settings), |(_, fault)| Err(Error::usage(fault)))
    }
}

fn whole_names(pattern: Regex) -> Result<Regex> {
    Regex::new(&format!("^(?:{pattern})$")).map_err(|cause| Error::usage(format!("option `pattern`: {cause}")))
}

impl FromStr for Bound {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        /// 1973. A smaller number is more likely meant as an offset, or as seconds.
        const LEAST_TIME: i64 = 100_000_000_000;
        let time = match (text, text.parse::<i64>()) {
            ("earliest", _) => return Ok(Self::Earliest),
            ("latest", _) => return Ok(Self::Latest),
            _ if text.contains('=') => {
                return text.split(',').map(str::parse).collect::<Result<_, _>>().map(Self::Offsets);
            }
            (_, Ok(millis)) => Some(millis).filter(|millis| *millis == 0 || *millis >= LEAST_TIME),
            _ => parse::moment(text.as_bytes()).map(|moment| moment.micros.div_euclid(1000).max(0)),
        };
        time.map(Self::Time).ok_or_else(|| {
            "give earliest, latest, a time such as 2026-03-01T08:00:00Z, milliseconds since 1970, or PARTITION=OFFSET,…"
                .to_owned()
        })
    }
}

impl FromStr for Given {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unclear = || format!("write `{text}` as TOPIC/PARTITION=OFFSET");
        let (place, offset) = text.trim().rsplit_once('=').ok_or_else(unclear)?;
        let (topic, partition) = place.rsplit_once('/').map_or((None, place), |(topic, rest)| (Some(topic), rest));
        let partition = partition.parse().map_err(|_| unclear())?;
        Ok(Self { topic: topic.map(str::to_owned), partition, offset: offset.parse()? })
    }
}

impl Given {
    /// The offsets by partition, each of which must be among `partitions`.
    pub fn places(all: &[Self], partitions: &[Partition], has_ledgers: bool) -> Result<Places> {
        let mut places = Places::new();
        for Self { topic, partition: number, offset } in all {
            let only = partitions.first().filter(|first| partitions.iter().all(|other| other.topic == first.topic));
            let Some(topic) = topic.as_deref().or(only.map(|only| &*only.topic)) else {
                return Err(Error::usage("with several topics, write an offset as TOPIC/PARTITION=OFFSET"));
            };
            let partition = Partition { topic: topic.into(), number: *number };
            if !partitions.contains(&partition) {
                return Err(Error::usage(format!("an offset is given for {partition}, which is not among those read")));
            }
            if offset.ledger.is_some() != has_ledgers {
                let form = if has_ledgers { "LEDGER:ENTRY" } else { "one number" };
                return Err(Error::usage(format!("`{offset}` is not an offset of this broker; write it as {form}")));
            }
            if places.insert(partition.clone(), *offset).is_some() {
                return Err(Error::usage(format!("two offsets are given for {partition}")));
            }
        }
        Ok(places)
    }
}
