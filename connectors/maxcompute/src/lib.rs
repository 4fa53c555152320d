//! MaxCompute (ODPS) tables as a source.
//!
//! The REST service describes a table and its partitions. The Tunnel service opens a download session on each
//! partition, and gives any range of its records.

mod options;
mod partitions;
mod records;
mod reference;
mod scan;
mod source;
#[cfg(test)]
mod tests;
mod types;
mod values;
mod wire;

pub use reference::REFERENCE;
pub use source::source;
