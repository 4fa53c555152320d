//! The sink against real servers, judged by plain REST calls.

mod access;
mod edges;
mod failures;
mod harness;
mod ids;
mod modes;
mod schema;
mod types;
