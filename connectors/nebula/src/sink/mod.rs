//! NebulaGraph as a target.
//!
//! The `live` sink has a [`Writer`] for each load's `target`. Rows that say all there is to say about their
//! elements are `insert`ed as they are. For the others, `change` reads what is `stored`, and `merge` works out
//! what to send. After a failure, `settle` finds out what arrived, and `mend` makes an edge's two copies agree.

mod change;
mod delete;
mod destination;
mod direct;
mod insert;
mod live;
mod mend;
mod merge;
mod ngql;
mod settle;
mod statements;
mod stored;
mod sweep;
mod target;

use std::str::FromStr;
use std::sync::Arc;

pub use destination::Destination;
use graphferry_connector::{Address, Context, Sink};
use graphferry_model::{Result, Role};
use parking_lot::Mutex;
pub use target::LoadOptions;

use self::direct::Direct;
use self::live::Live;
use self::ngql::Statement;
use self::settle::Doubt;
use self::statements::Statements;
use self::target::Target;
use crate::schema::Wishes;
use crate::sst;
use crate::wire::{Endpoint, Failure, Graphd, Storage};

/// Opens `nebula[+s]://user:password@host:9669[,host:9669]/SPACE` for writing.
pub fn sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    let endpoint = Endpoint::take(&mut address, context)?;
    let mut options = address.options;
    // One named connection serves both directions.
    options.remove("read");
    let path = options.take("write")?.unwrap_or(WritePath::Auto);
    if path == WritePath::Statements {
        let repeatable = options.take("repeatable")?.unwrap_or(false);
        options.finish()?;
        return Ok(Box::new(Statements { graphd: Graphd::connect(endpoint)?, repeatable }));
    }
    let wishes = Wishes::take(&mut options)?;
    let settings = sst::Settings::take(&mut options, context, path == WritePath::Sst)?;
    options.finish()?;

    let destination = Destination::new(Graphd::connect(endpoint)?, wishes, context.clone(), path);
    match settings {
        Some(settings) => sst::sink(destination, settings),
        None => Ok(Box::new(Live::new(destination))),
    }
}

/// The option `write`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum WritePath {
    Auto,
    Ngql,
    Direct,
    Sst,
    Statements,
}

impl FromStr for WritePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_ascii_lowercase().as_str() {
            "auto" => Ok(Self::Auto),
            "ngql" => Ok(Self::Ngql),
            "direct" => Ok(Self::Direct),
            "sst" => Ok(Self::Sst),
            "statements" => Ok(Self::Statements),
            _ => Err("choose `auto`, `ngql`, `direct`, `sst` or `statements`"),
        }
    }
}

/// Writes the batches of one load.
struct Writer {
    destination: Arc<Destination>,
    target: Target,
    direct: Option<Direct>,
    doubts: Mutex<Vec<Doubt>>,
}

impl Writer {
    fn new(destination: Arc<Destination>, target: Target, storage: Option<Arc<Storage>>) -> Result<Self> {
        let direct = storage.map(|storage| Direct::new(storage, &target.space, &target.label)).transpose()?;
        Ok(Self { destination, direct, target, doubts: Mutex::default() })
    }

    fn is_edges(&self) -> bool {
        self.target.label.role == Role::Edges
    }

    fn run(&self, statement: Statement) -> Result<(), Failure> {
        self.destination.graphd.execute(statement).map(drop)
    }
}
