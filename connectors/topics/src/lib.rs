//! What the connectors of message brokers share.
