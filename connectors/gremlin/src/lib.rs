//! Gremlin servers as sources and sinks: TinkerPop, Alibaba GDB, JanusGraph, Neptune and Cosmos DB.
//!
//! `vendor` is the table of their differences, `options` reads the address, and `wire` talks to the server and
//! classifies its failures. `source` and `sink` build on these.

mod identity;
mod listing;
mod options;
mod reference;
mod sink;
mod source;
mod spool;
mod vendor;
mod wire;

pub use reference::REFERENCE;
pub use sink::sink;
pub use source::source;
