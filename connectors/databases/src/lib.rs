//! SQL databases as sources and sinks.
//!
//! `source` and `sink` hold all that the databases share. To be read, one implements the two traits of `database`;
//! to be written, also those of `sink::writable`.

mod clickhouse;
mod database;
mod mysql;
mod postgres;
mod reference;
mod rows;
mod server;
mod sink;
mod source;
mod sqlite;
mod values;

use graphferry_connector::{Address, Context, Sink, Source};
use graphferry_model::Result;
pub use reference::REFERENCE;

use crate::clickhouse::ClickHouse;
use crate::mysql::MySql;
use crate::postgres::Postgres;
use crate::sqlite::Sqlite;

/// Opens `clickhouse://USER@HOST/DATABASE` for reading.
pub fn clickhouse_source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    source::open(ClickHouse::take(&mut address, context)?, address.options, context)
}

/// Opens `postgres://USER@HOST/DATABASE` for reading.
pub fn postgres_source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    source::open(Postgres::take(&mut address, context)?, address.options, context)
}

/// Opens `postgres://USER@HOST/DATABASE` for writing.
pub fn postgres_sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    sink::open(Postgres::take(&mut address, context)?, address.options, context)
}

/// Opens `mysql://USER@HOST/DATABASE` for reading.
pub fn mysql_source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    source::open(MySql::take(&mut address, context)?.reading(&mut address)?, address.options, context)
}

/// Opens `mysql://USER@HOST/DATABASE` for writing.
pub fn mysql_sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    sink::open(MySql::take(&mut address, context)?, address.options, context)
}

/// Opens `sqlite:PATH` for reading.
pub fn sqlite_source(mut address: Address, context: &Context) -> Result<Box<dyn Source>> {
    source::open(Sqlite::take(&mut address, context)?, address.options, context)
}

/// Opens `sqlite:PATH` for writing.
pub fn sqlite_sink(mut address: Address, context: &Context) -> Result<Box<dyn Sink>> {
    sink::open(Sqlite::take(&mut address, context)?, address.options, context)
}
