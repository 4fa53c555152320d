//! Hive tables as source and sink.
//!
//! The `metastore` says what a `table` is, and how and where each partition is stored (`layout`). `listing` finds
//! the files, which `text` and `stored` decode into the table's types. The `sink` adds files of its own.

mod clock;
mod layout;
mod listing;
mod metastore;
mod options;
mod reference;
mod rows;
mod sink;
mod source;
mod stored;
mod table;
mod text;
mod types;
mod values;

pub use reference::REFERENCE;
pub use sink::sink;
pub use source::source;
