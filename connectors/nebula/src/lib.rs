//! NebulaGraph 3.x, over Thrift.
//!
//! `wire` talks to graphd, metad and storaged. `schema` reads and creates spaces, labels and indexes.
//! `values` checks Arrow columns against those, and writes them as nGQL, as Thrift or as stored rows.
//! [`source()`] and [`sink()`] build on these, and `sst` is the sink that writes files to ingest.

mod reference;
mod schema;
mod sink;
mod source;
mod sst;
mod values;
mod wire;

pub use reference::REFERENCE;
pub use sink::sink;
pub use source::source;
