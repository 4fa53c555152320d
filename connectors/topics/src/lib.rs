//! What the connectors of message brokers share: all but the wire, which is a [`Broker`].
//!
//! A connector takes its own options from an address, and hands the rest with its broker to [`source`] or [`sink`].

mod broker;
mod format;
mod logical;
mod message;
mod reference;
mod schema;
mod sink;
mod source;

pub use broker::{At, Broker, Consumer, Places, Progress, Share};
pub use message::{Message, Messages, Offset, Partition, dropped};
pub use reference::REFERENCE;
pub use sink::sink;
pub use source::source;
