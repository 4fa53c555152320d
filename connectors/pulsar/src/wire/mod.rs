//! Pulsar's binary protocol.

mod compression;
mod connection;
mod entry;
mod fault;
mod frame;
mod inbox;
pub mod proto;
mod socket;
#[cfg(test)]
mod tests;

pub use compression::Compression;
pub use connection::{Connection, Pending, Route};
pub use entry::{Entry, MAX_BYTES, Packed, after, id_of, pack};
pub use fault::Fault;
pub use inbox::{Bell, Inbox};
