//! What the connectors of message brokers share: all but the wire, which is a [`Broker`].

mod broker;
mod message;

pub use broker::{At, Broker, Consumer, Places, Progress, Share};
pub use message::{Message, Messages, Offset, Partition, dropped};
