//! Neo4j 4.4 and later, over Bolt.
//!
//! `options` reads the address, `wire` talks to the server and classifies its failures, `values` converts between
//! Arrow and PackStream, and `schema` holds what is known of labels. [`source()`] and [`sink()`] build on these.

mod options;
mod reference;
mod schema;
mod sink;
mod source;
mod values;
mod wire;

use std::num::NonZeroUsize;

use graphferry_connector::{Address, Context, Sink, Source};
use graphferry_model::{Error, Result};
pub use reference::REFERENCE;

use crate::options::Endpoint;
use crate::wire::{Access, Client};

/// Opens `neo4j[+s]://[user:password@]host:7687[/DATABASE]`, or `bolt://`, for reading its graph or the result of
/// the option `cypher`.
pub fn source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    let statement = address.options.take::<String>("cypher")?;
    let id_property = if statement.is_none() { address.options.take("id_property")? } else { None };
    let client = Client::connect(Endpoint::new(address, &context.base_dir)?, Access::Read)?;
    Ok(match statement {
        Some(statement) => Box::new(source::Query::new(client, statement, context.clone())),
        None => Box::new(source::Graph::open(client, id_property, context.clone()).map_err(Error::answered)?),
    })
}

/// Opens such an address for writing: as a graph, or through the statement in the option `cypher`.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let batch_rows = address.options.take("batch_rows")?.map(NonZeroUsize::get);
    let statement = sink::Statement::take(&mut address.options)?;
    let id_property = if statement.is_none() { address.options.take("id_property")? } else { None };
    let client = Client::connect(Endpoint::new(address, &context.base_dir)?, Access::Write)?;
    Ok(match statement {
        Some(statement) => Box::new(sink::Rows::new(client, statement, batch_rows, context)),
        None => Box::new(sink::Graph::new(client, id_property, batch_rows, context.clone())),
    })
}
