//! The [`Job`] that every way of asking compiles to, and the native job file.
//!
//! A job is ordered [`Phase`]s. Each moves rows from sources to one target, as its [`Mapping`]s say.
//! A [`JobFile`] is read into a job and finds the line of its errors; [`Job::to_yaml`] prints one.
//! An [`Endpoint`] stays as it was written until a [`Resolver`] turns it into an address.

mod check;
mod conform;
mod endpoint;
mod file;
mod forms;
mod hours;
mod job;
mod mapping;
mod resolve;
mod secrets;
mod settings;
mod units;
mod variables;

pub use conform::{Conform, ListFormat};
pub use endpoint::Endpoint;
pub use file::{JobFile, json_schema, tree};
pub use hours::Hours;
pub use job::{Job, Phase, pause};
pub use mapping::{Columns, End, Label, Mapping, Properties};
pub use resolve::{Resolver, Surroundings};
pub use secrets::hide_secrets;
pub use settings::{Dangling, Rate, RejectBudget, Settings};
pub use units::{Interval, Size};
pub use variables::{Defines, escape};
