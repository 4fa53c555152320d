//! What a plan and a run tell their caller.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::path::PathBuf;

use graphferry_model::{Error, Link, Mode, Role, Table};
use serde::{Deserialize, Serialize};

use crate::Reasons;

/// What became of some rows. `read` is always the sum of the others.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Rows that have been accounted for.
    pub read: u64,
    /// Rows that the target acknowledged, even if a later one overwrote them.
    pub written: u64,
    /// Rows in the rejects file.
    pub rejected: u64,
    /// Rows that the job left out.
    pub filtered: u64,
    /// Rows that may or may not be written, and were not safe to send again. They are in the rejects file.
    pub unknown: u64,
}

impl Counts {
    pub(crate) fn written(rows: u64) -> Self {
        Self { read: rows, written: rows, ..Self::default() }
    }

    pub(crate) fn rejected(rows: u64) -> Self {
        Self { read: rows, rejected: rows, ..Self::default() }
    }

    pub(crate) fn filtered(rows: u64) -> Self {
        Self { read: rows, filtered: rows, ..Self::default() }
    }

    pub(crate) fn unknown(rows: u64) -> Self {
        Self { read: rows, unknown: rows, ..Self::default() }
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.written += other.written;
        self.rejected += other.rejected;
        self.filtered += other.filtered;
        self.unknown += other.unknown;
    }
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Every row arrived, or the rejects stayed within the budget.
    Succeeded,
    /// It finished, with rejects or unknown rows.
    Rejects,
    /// It did not finish.
    Failed,
}

/// The counts of one table or label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableReport {
    /// Its name at the target.
    pub name: String,
    /// What its rows are.
    pub kind: Role,
    /// What became of them.
    #[serde(flatten)]
    pub counts: Counts,
}

/// The account of a run, over all of its resumes.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// How it ended.
    pub status: Status,
    /// What became of all rows.
    #[serde(flatten)]
    pub counts: Counts,
    /// The time that it took.
    pub seconds: f64,
    /// The counts by table.
    pub tables: Vec<TableReport>,
    /// The rows in the source of each mapping, by its path in the job, where the source counts them.
    #[serde(skip)]
    pub mappings: BTreeMap<String, u64>,
    /// The run's name, for `resume`.
    pub run: String,
    /// Writes that were sent again.
    pub retries: u64,
    /// The size in memory of the rows that were sent, which is what a rate in bytes counts.
    #[serde(skip)]
    pub bytes: u64,
    /// The file of rejected rows, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejects_file: Option<PathBuf>,
    /// The first few rejects, a line each.
    #[serde(skip)]
    pub first_rejects: Vec<String>,
    /// The rejects, by reason.
    #[serde(skip)]
    pub reasons: Reasons,
    /// The plan of each phase that got as far as one.
    #[serde(skip)]
    pub phases: Vec<PhasePlan>,
    /// What the targets have left for the user to do.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Why it failed. The kind is `Usage` only if nothing was written.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "error_text")]
    pub error: Option<Error>,
    /// It failed, and `resume` can go on with it.
    pub resumable: bool,
}

fn error_text<S: serde::Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(Error::to_string).serialize(serializer)
}

/// What one phase would do.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PhasePlan {
    /// The target, without secrets.
    pub target: String,
    /// What it would write, in order.
    pub tables: Vec<PlannedTable>,
    /// The rows that are already known to be rejected.
    pub rejected: u64,
    /// The first few of them, a line each.
    pub first_rejects: Vec<String>,
    /// All of them, by reason.
    #[serde(skip)]
    pub reasons: Reasons,
    /// What was inferred, and what would be created, converted or emptied.
    pub notes: Vec<String>,
    /// The target keeps the rows that it holds, as files do not.
    pub keeps_rows: bool,
    /// Several processes can each write some of the rows, at once and again after a failure.
    pub divisible: bool,
}

/// What a phase would write to one table or label.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedTable {
    /// The table as the target would get it, with the number of rows to write if that is known.
    #[serde(flatten)]
    pub table: Table,
    /// What the writes would do.
    pub mode: Mode,
    /// The target already has it.
    pub exists: bool,
    /// The source tables that feed it.
    pub sources: Vec<String>,
    /// The mappings that do so.
    pub feeds: Vec<Feed>,
    /// The labels that its edges were seen or said to join, for a target that records no links.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub likely_links: Vec<Link>,
}

/// What one mapping gives to a table or label. SQL that may hold a secret is left out.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Feed {
    /// The source table.
    pub table: String,
    /// The query that makes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// The condition that its rows must meet.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// For each column at the target, the source columns or the expression that it comes from.
    pub columns: BTreeMap<String, String>,
}
