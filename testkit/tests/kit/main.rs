//! The kit's own tools, since every other test trusts them.

mod nebula;
mod proxy;
mod servers;
mod standin;
