//! CSV, JSON, Parquet and ORC files as source and sink.

pub mod codec;
pub mod columnar;
pub mod format;
mod lzop;
mod reference;
mod sink;
mod source;

pub use reference::REFERENCE;
pub use sink::{sink, staging};
pub use source::{records, source};
