//! Placeholder.

use graphferry_connector::{Address, Context, Source};
use graphferry_model::Result;

/// Opens for reading.
pub fn source(address: Address, context: &Context) -> Result<Box<dyn Source>> {
    todo!("{address:?} {context:?}")
}
