//! The cases. Each is named after what must hold.
#![expect(missing_docs, reason = "a case's name says what it checks")]

mod comparisons;
mod crashes;
mod faults;
mod graphs;
mod rows;
mod sources;
mod types;

pub use comparisons::*;
pub use crashes::*;
pub use faults::*;
pub use graphs::*;
pub use rows::*;
pub use sources::*;
pub use types::*;
