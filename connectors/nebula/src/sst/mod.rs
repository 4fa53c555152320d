//! The sink that writes RocksDB files for storaged to ingest.

use graphferry_connector::{Context, Options, Sink};
use graphferry_model::Result;

use crate::sink::Destination;

/// The options of `write=sst`.
pub struct Settings {}

impl Settings {
    /// Takes the options; `None` unless `chosen`, when any of them is an error.
    pub fn take(options: &mut Options, context: &Context, chosen: bool) -> Result<Option<Self>> {
        Ok(None)
    }
}

pub fn sink(destination: Destination, settings: Settings) -> Result<Box<dyn Sink>> {
    todo!()
}
