//! Placeholder.

use graphferry_connector::{Address, Context, Sink};
use graphferry_model::Result;

/// Opens for writing.
pub fn sink(address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    todo!("{address:?} {context:?}")
}
