//! What the engine needs from the program around it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use graphferry_connector::{Context, Sink, Source};
use graphferry_job::Endpoint;
use graphferry_model::{Error, Result};

use crate::Counts;

/// Opens endpoints. The engine knows no connector, and never sees a resolved secret.
///
/// A `Transient` failure is tried again only if it [is answered](Error::is_answered).
pub trait Connectors: Sync {
    /// Opens an endpoint for reading.
    fn source(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Source>>;

    /// Opens an endpoint for writing. This changes nothing there.
    fn sink(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Sink>>;

    /// Opens a target for reading, without the options that only its sink knows.
    fn read_back(&self, endpoint: &Endpoint, context: &Context) -> Result<Box<dyn Source>> {
        self.source(endpoint, context)
    }

    /// What an endpoint leads to, in words that do not change with its login or its tuning.
    fn identify(&self, endpoint: &Endpoint, _context: &Context) -> Result<String> {
        Ok(endpoint.to_string())
    }

    /// Tells the user how to make an endless stream end, where it cannot be followed.
    fn how_to_end(&self) -> &'static str {
        "to read only what is there now, add ?stop=latest"
    }
}

/// Is told how a run is going, from any thread.
pub trait Monitor: Sync {
    /// Something that the user should know: what was inferred, created or retried.
    fn note(&self, message: &str);

    /// The latest figures. Called often, so it must be quick.
    fn progress(&self, progress: Progress);

    /// A request to a source or target has failed, and will be tried again.
    fn retrying(&self, _error: &Error) {}

    /// A live target has given its last word on a write, after `time`.
    fn answered(&self, _time: Duration, _has_rejects: bool) {}

    /// How many messages the streams have yet to read, if they know.
    fn lag(&self, _messages: Option<u64>) {}
}

/// What a run is busy with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// Finding tables and inferring types.
    Opening,
    /// Reading labels and keys, before anything is written.
    Checking,
    /// Writing rows.
    Loading,
    /// Merging, publishing or building indexes.
    Finishing,
}

/// How far a run is.
#[derive(Debug, Clone, Copy)]
pub struct Progress {
    /// What it is busy with.
    pub activity: Activity,
    /// The rows that this activity has dealt with, before a resume too.
    pub done: u64,
    /// The rows that it will deal with in all, if that is known.
    pub total: Option<u64>,
    /// The run's counts so far.
    pub counts: Counts,
}

/// The program around the engine.
#[derive(Clone)]
pub struct Host<'a> {
    /// Opens endpoints.
    pub connectors: &'a dyn Connectors,
    /// Is told how the run is going.
    pub monitor: &'a dyn Monitor,
    /// Where runs keep their state. Absolute.
    pub state_dir: PathBuf,
    /// Set this to make the run save a checkpoint and stop.
    pub stop: Arc<AtomicBool>,
}
