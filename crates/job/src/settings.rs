//! Settings of a whole job. Each is also a flag, and the flag wins.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use graphferry_model::Mode;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Columns, Endpoint, Hours, Interval, Size, units};

/// How a job runs. What is left out has a default that the engine knows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What the writes do. Default: `upsert`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// What becomes of an edge whose end is missing. Default: `reject`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dangling: Option<Dangling>,
    /// Move only these labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub labels: Vec<String>,
    /// How many rejects still count as success. More than that stop the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_rejects: Option<RejectBudget>,
    /// The file for rejected rows. Default: one in the state folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejects: Option<PathBuf>,
    /// A topic that rejected rows go to as well.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letters: Option<Endpoint>,
    /// The number of reading threads, and the most writes at once. Default: self-tuning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallel: Option<usize>,
    /// The most to write in a second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Rate>,
    /// Lower rates for some hours, as in `mon-fri 08:00-20:00: 5000`. They do not slow a stream that is followed.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Rate>")]
    pub rate_during: IndexMap<Hours, Rate>,
    /// The memory budget. Default: 512 MiB.
    #[serde(skip_serializing_if = "Option::is_none", with = "units::size")]
    #[schemars(with = "Option<Size>")]
    pub memory: Option<usize>,
    /// The time between checkpoints. Default: 2 s.
    #[serde(skip_serializing_if = "Option::is_none", with = "units::interval")]
    #[schemars(with = "Option<Interval>")]
    pub checkpoint_every: Option<Duration>,
    /// How long to keep trying a store that fails. Default: 1 min, or for ever in a stream with no end.
    #[serde(skip_serializing_if = "Option::is_none", with = "units::interval")]
    #[schemars(with = "Option<Interval>")]
    pub retry_for: Option<Duration>,
    /// How long an edge from a stream waits for its vertices before it is rejected. Default: 90 s.
    #[serde(skip_serializing_if = "Option::is_none", with = "units::interval")]
    #[schemars(with = "Option<Interval>")]
    pub wait_for_ends: Option<Duration>,
    /// The time that the data of the first phases is from, where the last phase follows a topic: a timestamp, or SQL that
    /// gives one. After each load of them, the topic is read again from that time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_time: Option<String>,
    /// The time that stamps and lifetimes go by in place of the clock's, in seconds since 1970. Only a flag sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub as_of: Option<i64>,
    /// The version of each file that earlier runs have loaded, for a run that goes on from them. Only the engine sets it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(skip)]
    pub loaded: BTreeMap<String, String>,
}

/// What becomes of an edge whose end is neither in the run nor at the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Dangling {
    /// Write it anyway.
    Allow,
    /// Reject it.
    Reject,
    /// Create the vertex, with no properties.
    Stub,
    /// Refuse the whole job.
    Fail,
}

/// How many rejects a user accepts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RejectBudget {
    /// This many rows.
    Rows(u64),
    /// This percentage of the rows read.
    Percent(f64),
}

/// A limit on writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rate {
    /// Rows per second.
    Rows(u64),
    /// Bytes of data per second.
    Bytes(u64),
}
