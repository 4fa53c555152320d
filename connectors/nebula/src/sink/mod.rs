//! NebulaGraph as a target.

use std::sync::Arc;

use arrow::array::StringArray;
use graphferry_connector::{Address, Context, Found, Sink};
use graphferry_model::{Result, Table};

use crate::schema::Wishes;
use crate::wire::Graphd;

/// Opens `nebula[+s]://user:password@host:9669[,host:9669]/SPACE` for writing.
pub fn sink(address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    todo!()
}

/// A space that is written to, by any path.
pub struct Destination {
    pub graphd: Arc<Graphd>,
    pub wishes: Wishes,
    pub context: Context,
}

impl Destination {
    /// [`Sink::describe`].
    pub fn describe(&self) -> Result<Vec<Table>> {
        todo!()
    }

    /// [`Sink::lookup`].
    pub fn lookup(&self, label: Option<&str>, ids: &StringArray) -> Result<Vec<Option<Found>>> {
        todo!()
    }

    /// [`Sink::execute`].
    pub fn execute(&self, statement: &str) -> Result<()> {
        todo!()
    }

    /// Removes all elements of the labels that are loaded in `replace` mode. Safe to repeat.
    pub fn empty_replaced(&self, loads: &[graphferry_connector::Load]) -> Result<()> {
        todo!()
    }
}
