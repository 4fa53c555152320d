//! Talks to graphd, metad and storaged. No call here sleeps, or retries but to log in again or follow a leader.

mod answer;
mod catalog;
mod connection;
mod edits;
mod endpoint;
mod failure;
mod graphd;
mod leaders;
mod metad;
mod probe;
mod rows;
mod storage;
#[cfg(test)]
mod tests;
pub mod thrift;
mod value;

pub use answer::Answer;
pub use catalog::LabelId;
pub use edits::{Place, Settings};
pub use endpoint::Endpoint;
pub use failure::{Class, Failure};
pub use graphd::Graphd;
pub use metad::{Access, Metad};
pub use probe::Obstacle;
pub use rows::{Insert, Scan};
pub use storage::Storage;
pub use value::{Date, Duration, Geography, Time, Value};
