//! NebulaGraph as a source.

mod keys;

use graphferry_connector::{Address, Context, Source};
use graphferry_model::Result;
pub use keys::{for_each_key, is_empty};

/// Opens `nebula[+s]://user:password@host:9669[,host:9669]/SPACE` for reading.
pub fn source(address: Address, context: &Context) -> Result<Box<dyn Source>> {
    todo!()
}
