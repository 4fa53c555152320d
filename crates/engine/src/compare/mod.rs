//! What `verify` and `sync` share: reading a job once, finding its elements, and writing only some of them.
//!
//! A `scope` is all that a job gives to one target. It is read as a `side`, whose rows go into a `stash` on disk as
//! they came. Each row also leaves one of the `records`, and sorting these brings together the rows of one `identity`.
//! Whoever compares them marks the rows to write, and an ordinary run then loads that `excerpt`.
//!
//! What is written is thus exactly what was compared, however the source changes meanwhile.

mod before;
mod excerpt;
mod identity;
mod records;
mod rejected;
mod scope;
mod side;
mod stash;

pub use excerpt::{Excerpt, Excerpts, RejectWatcher, Writes, discard_runs, write};
pub use identity::{Identity, Winner};
pub use records::{
    Group, KEY_BYTES, Key, Kind, PARTS, Place, Record, Records, Writer, key_from_bytes, key_of, key_to_bytes,
};
pub use scope::{Purpose, Reading, Scope, by_target, can_meet};
pub use side::{Mark, Side};
pub use stash::{Slot, Stash};
