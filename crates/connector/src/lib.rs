//! What the engine asks of a data store.
//!
//! Connectors translate and the engine decides. A [`Source`] lists tables and splits and reads a
//! split from a cursor. A [`Sink`] prepares a schema, writes one batch and classifies a failure.
//! Batching, retries, ordering, checkpoints and counting are the engine's alone.
//!
//! Every call blocks, and the engine supplies the threads. Both kinds are opened from an
//! [`Address`] and a [`Context`], by a function that the binary lists.

mod address;
mod ahead;
mod pace;
mod reference;
mod sift;
mod sink;
mod source;
pub mod template;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use address::{Address, AddressParts, Options, is_secret_option};
pub use ahead::ahead;
use graphferry_model::{Error, Result};
pub use pace::Pace;
pub use reference::{OptionEntry, OptionGroup, Reference};
pub use sink::{
    Batch, Batches, Delivery, Fate, Found, Half, Load, MARK, MARK_BYTES, Op, Order, Sink, SinkPlan, Sorting, Start,
    TablePlan, Traits, WriteError, Written,
};
pub use source::{
    BadRow, Catalog, Chunk, Cursor, Event, Learnt, Partitions, Reader, Remark, Selection, Source, Split, Stream, saved,
};

/// What a connector may use besides its address.
#[derive(Debug, Clone)]
pub struct Context {
    /// Names the run; the same after a resume. Safe in a file name.
    pub run: String,
    /// The folder that relative paths start from. Absolute.
    pub base_dir: PathBuf,
    /// A folder for this connector alone, which it creates if it needs it. It survives a resume
    /// and is removed when the run ends.
    pub work_dir: PathBuf,
    /// How many threads a call may keep busy.
    pub threads: usize,
    /// The run's whole memory budget in bytes. A connector's buffers stay under an eighth of it.
    pub memory: usize,
    /// Set when the user asks to stop.
    pub stop: Arc<AtomicBool>,
}

impl Context {
    /// Fails once the user has asked to stop. Calls that can take over a second check this.
    pub fn check_stop(&self) -> Result<()> {
        if self.stop.load(Ordering::Relaxed) { Err(Error::interrupted()) } else { Ok(()) }
    }
}
