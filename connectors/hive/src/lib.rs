//! Hive tables as a source.
//!
//! The `metastore` says what a `table` is, and how and where each partition is stored (`layout`). `listing` finds
//! the files, which `text` and `stored` decode into the table's types.

mod clock;
mod layout;
mod listing;
mod metastore;
mod options;
mod reference;
mod rows;
mod source;
mod stored;
mod table;
mod text;
mod types;
mod values;

pub use reference::REFERENCE;
pub use source::source;
