//! The kit's own tools, since every other test trusts them.

mod proxy;
mod servers;
