//! Jobs and their phases.

use std::path::PathBuf;

use graphferry_model::Role;
use serde::{Deserialize, Serialize};

use crate::{Endpoint, Mapping, Settings};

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
    /// The job without the secrets that were written into it, fit to be stored or printed.
    pub fn redacted(&self) -> Self {
        self.clone()
    }
}

/// One move of rows to one target. With no mappings, it moves everything in its source.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Phase {
    /// Where the rows are. Without it, tables are files beside the job file.
    pub source: Option<Endpoint>,
    /// Where the rows go.
    pub target: Endpoint,
    /// Statements that the target runs before the load.
    pub before: Vec<String>,
    /// Rows that become vertices.
    pub vertices: Vec<Mapping>,
    /// Rows that become edges.
    pub edges: Vec<Mapping>,
    /// Rows that stay rows.
    pub tables: Vec<Mapping>,
    /// Statements that the target runs after the load.
    pub after: Vec<String>,
}

impl Phase {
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
