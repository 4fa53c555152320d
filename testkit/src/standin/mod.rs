//! Stand-ins for servers that cannot be installed, as threads of this process on loopback.

pub mod nebula;

pub use nebula::Nebula;
