//! Google Cloud Bigtable as a source and a sink of plain rows.
//!
//! A table is seen either with declared columns, each holding its newest cell, or as one row for each cell.

mod cells;
mod escape;
mod options;
mod reference;
mod sink;
mod source;
mod wire;

pub use reference::REFERENCE;
pub use sink::sink;
pub use source::source;
