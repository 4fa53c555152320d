//! Graph bundles as source and sink.

mod sink;
mod source;

pub use sink::sink;
pub use source::source;
