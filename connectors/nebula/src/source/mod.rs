//! NebulaGraph as a source.

use graphferry_connector::{Address, Context, Source};
use graphferry_model::Result;

/// Opens `nebula[+s]://user:password@host:9669[,host:9669]/SPACE` for reading.
pub fn source(address: Address, context: &Context) -> Result<Box<dyn Source>> {
    todo!()
}
