//! Plans and runs jobs.
//!
//! A program hands the engine a [`Host`], which opens connectors and hears of progress. [`plan`],
//! [`draft`] and [`inspect`] only read. A [`Run`] writes, and ends with a [`Report`]. [`verify`] and a
//! [`Syncer`] compare first, with what `compare` has for both, and then run on just the rows that differ.
//!
//! Inside, a phase goes through these modules in order: `input` opens the sources, `flow` binds the
//! mappings to their tables, `graph` surveys ids and keys, `plan` agrees the loads with the sink, and
//! `load` writes them. `read` drives every pass over the input, and `state` keeps the account. `cluster` has
//! other machines do the writing.

mod census;
mod cluster;
mod compare;
mod env;
mod flow;
mod graph;
mod hash;
mod host;
mod input;
mod key_index;
mod load;
mod plan;
mod preview;
mod read;
mod reasons;
mod replay;
mod report;
mod rows;
mod run;
mod sequel;
mod snapshot;
mod splits;
mod state;
mod sync;
mod verify;

pub use cluster::{Cluster, Step, Work, run_task};
pub use compare::discard_runs;
pub use host::{Activity, Connectors, Host, Monitor, Progress};
pub use preview::{draft, inspect, plan, tables};
pub use reasons::{Reason, Reasons};
pub use report::{Counts, Feed, PhasePlan, PlannedTable, Report, Status, TableReport};
pub use run::Run;
pub use snapshot::stop_when;
pub use splits::Splits;
pub use sync::{Changes, SyncOptions, SyncReport, Syncer};
pub use verify::{Difference, DifferenceKind, LabelVerdict, PropertyDifference, Verdict, VerifyOptions, verify};
