//! Jobs and their phases.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use graphferry_model::{Error, Result, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Columns, Endpoint, Mapping, Settings, secrets};

/// Everything that a run needs to know. Its JSON form is stored with the run's state.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The folder that relative paths start from. Absolute.
    pub base_dir: PathBuf,
    /// The job file, if there was one. Absolute.
    pub file: Option<PathBuf>,
    /// What to do, in order.
    pub phases: Vec<Phase>,
    /// How to do it.
    pub settings: Settings,
}

impl Job {
    /// The job without the secrets that were written into it, fit to be stored or printed. Secrets that differ get
    /// different variables, so that none is sent to another server than its own.
    pub fn redacted(&self) -> Self {
        let (mut job, mut seen) = (self.clone(), HashMap::<String, Vec<Option<String>>>::new());
        if job.endpoints_mut().any(|endpoint| endpoint.lacks_password()) {
            // The first variable is for those.
            seen.insert("password".to_owned(), vec![None]);
        }
        let mut stand_in = |option: &str, secret: &str| {
            let known = seen.entry(option.to_owned()).or_default();
            let index = known.iter().position(|other| other.as_deref() == Some(secret)).unwrap_or(known.len());
            known.extend((index == known.len()).then(|| Some(secret.to_owned())));
            secrets::stand_in(&if index == 0 { option.to_owned() } else { format!("{option}_{}", index + 1) })
        };
        job.endpoints_mut().for_each(|endpoint| *endpoint = endpoint.with_stand_ins(&mut stand_in));
        job
    }

    /// Puts back what [`Job::redacted`] removed. An endpoint that was edited since gets nothing, so
    /// a secret never goes to another server than the one that it was written for. Nor does one that several could be.
    pub fn restore_secrets(&mut self, written: &[Endpoint]) {
        for endpoint in self.endpoints_mut() {
            let redacted = endpoint.redacted();
            let mut originals = written.iter().filter(|original| original.redacted() == redacted);
            if let Some(original) = originals.next().filter(|first| originals.all(|other| other == *first)) {
                *endpoint = original.clone();
            }
        }
    }

    /// Every source and target, and the place of dead letters.
    pub fn endpoints_mut(&mut self) -> impl Iterator<Item = &mut Endpoint> {
        let of_phases = self.phases.iter_mut().flat_map(|phase| {
            let mappings = phase.vertices.iter_mut().chain(&mut phase.edges).chain(&mut phase.tables);
            let sources = mappings.filter_map(|mapping| mapping.source.as_mut());
            phase.source.iter_mut().chain(sources).chain([&mut phase.target])
        });
        of_phases.chain(&mut self.settings.dead_letters)
    }
}

/// One move of rows to one target. With no mappings, it moves everything in its source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Phase {
    /// Where the rows are. Without it, tables are files beside the job file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Endpoint>,
    /// Where the rows go.
    #[serde(skip_serializing_if = "Endpoint::is_empty")]
    pub target: Endpoint,
    /// Statements that the target runs before the load.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub before: Vec<String>,
    /// Rows that become vertices.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub vertices: Vec<Mapping>,
    /// Rows that become edges.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edges: Vec<Mapping>,
    /// Rows that stay rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<Mapping>,
    /// Statements that the target runs after the load.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub after: Vec<String>,
}

/// The time to wait, if an entry of `before` or `after` is `:sleep SECONDS`.
pub fn pause(statement: &str) -> Result<Option<Duration>> {
    let time = |seconds: &str| {
        let seconds = seconds.trim().parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
        seconds.map(Duration::from_secs_f64).ok_or_else(|| Error::usage("a pause takes from 0 to 86400 seconds"))
    };
    statement.strip_prefix(":sleep ").map(time).transpose()
}

impl Phase {
    /// The endpoints that it reads, but for the files beside the job.
    pub fn sources(&self) -> impl Iterator<Item = &Endpoint> {
        let own = self.mappings().filter_map(|(.., mapping)| mapping.source.as_ref());
        let is_used = self.mappings().next().is_none() || self.mappings().any(|(.., mapping)| mapping.source.is_none());
        own.chain(self.source.iter().filter(move |_| is_used))
    }

    /// Every mapping, with its role and its path in the phase, such as `edges[0]`.
    pub fn mappings(&self) -> impl Iterator<Item = (Role, String, &Mapping)> {
        [
            (Role::Vertices, "vertices", &self.vertices),
            (Role::Edges, "edges", &self.edges),
            (Role::Rows, "tables", &self.tables),
        ]
        .into_iter()
        .flat_map(|(role, key, mappings)| {
            mappings.iter().enumerate().map(move |(index, mapping)| (role, format!("{key}[{index}]"), mapping))
        })
    }
}
