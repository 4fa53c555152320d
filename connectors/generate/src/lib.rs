//! Generated rows as a source: constants, ranges, lists to pick from, and fixed rows.
//!
//! Each batch of each column has a seed of its own, so a row is the same whenever and wherever it is read.

mod maker;
mod reference;
mod source;
mod spec;
#[cfg(test)]
mod tests;

pub use reference::REFERENCE;
pub use source::source;
