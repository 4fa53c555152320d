//! The [`Job`] that every way of asking compiles to, and the native job file.
//!
//! A job is ordered [`Phase`]s. Each moves rows from sources to one target, as its [`Mapping`]s say.

mod endpoint;
mod job;
mod mapping;
mod settings;

pub use endpoint::Endpoint;
pub use job::{Job, Phase};
pub use mapping::{Columns, End, Label, Mapping, Properties};
pub use settings::{Dangling, Rate, RejectBudget, Settings};
