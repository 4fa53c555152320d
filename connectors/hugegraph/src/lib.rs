//! Apache HugeGraph 1.5 and later, over its REST API.
//!
//! `options` reads the address, `wire` talks to the server and classifies its failures, `schema`
//! holds the server's labels and their meaning as tables, `values` writes Arrow columns as JSON,
//! `ids` derives ids the way the server does, `stored` looks elements up, and `scripts` does in
//! Gremlin what REST cannot. [`source()`] and [`sink()`] build on these.

mod ids;
mod options;
mod reference;
mod schema;
mod scripts;
mod sink;
mod source;
mod stored;
mod values;
mod wire;

use graphferry_connector::{Address, Context, Sink, Source};
use graphferry_model::{Error, Result};
pub use reference::REFERENCE;

/// Opens `hugegraph[+s]://[user:password@]host:8080/[GRAPHSPACE/]GRAPH` for writing, and checks
/// that the server answers, accepts the login and has that graph.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let sub_labels = address.options.take("sub_labels")?.unwrap_or(false);
    let client = wire::Client::connect(options::Endpoint::new(address, &context.base_dir)?)?;
    Ok(Box::new(sink::HugeGraph::new(client, sub_labels, context.clone())))
}

/// Opens such an address for reading.
pub fn source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let settings = source::Settings::take(&mut address.options)?;
    let client = wire::Client::connect(options::Endpoint::new(address, &context.base_dir)?)?;
    Ok(Box::new(source::HugeGraph::new(client, settings, context.clone()).map_err(Error::answered)?))
}
