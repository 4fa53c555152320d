//! Plans and runs jobs.

mod api;
mod host;
mod report;

pub use api::{Run, draft, inspect, plan};
pub use host::{Activity, Connectors, Host, Monitor, Progress};
pub use report::{Counts, PhasePlan, PlannedTable, Report, Status, TableReport};
