//! Apache HugeGraph 1.5 and later, over its REST API.
//!
//! `options` reads the address, `wire` talks to the server and classifies its failures, `schema`
//! holds the server's labels and their meaning as tables, `values` writes Arrow columns as JSON,
//! and `ids` derives ids the way the server does. [`sink()`] builds on these.

mod ids;
mod options;
mod schema;
mod sink;
mod values;
mod wire;

use graphferry_connector::{Address, Context, Sink};
use graphferry_model::Result;

/// Opens `hugegraph[+s]://[user:password@]host:8080/[GRAPHSPACE/]GRAPH` for writing, and checks
/// that the server answers, accepts the login and has that graph.
pub fn sink(address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let client = wire::Client::connect(options::Endpoint::new(address, &context.base_dir)?)?;
    Ok(Box::new(sink::HugeGraph::new(client, context.clone())))
}
