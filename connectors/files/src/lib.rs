//! CSV, JSON, Parquet and ORC files as source and sink.

mod format;
mod sink;
mod source;

pub use sink::sink;
pub use source::source;
