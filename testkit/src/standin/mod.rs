//! Stand-ins for servers that cannot be installed, as threads of this process on loopback.

pub mod maxcompute;
pub mod nebula;
pub mod thrift;

pub use nebula::Nebula;
