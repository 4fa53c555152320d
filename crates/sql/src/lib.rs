//! SQL for job files and for `graphferry query`. The only crate that names DataFusion.
//!
//! An [`Expression`] computes one column from a batch. [`with_queries`] lets any source answer queries.

mod arithmetic;
mod comparison;
mod datax;
mod dates;
mod error;
mod expression;
mod hive;
mod java;
mod names;
mod nebula;
mod planner;
mod prune;
mod query;
mod spark;
mod syntax;
pub mod zeta;

pub use expression::Expression;
pub use planner::set_now;
pub use prune::{Use, prune};
pub use query::with_queries;
pub use spark::spark_condition;
