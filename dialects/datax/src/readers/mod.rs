//! The readers.

mod database;
mod files;
mod gdb;
mod odps;
mod stream;

use graphferry_dialect::Block;
use graphferry_job::{Endpoint, Mapping};
use graphferry_model::Result;

use crate::context::Context;
use crate::layout::Plugin;
use crate::record::Record;

/// Gives a record for each table that the parameters name.
type Read = fn(&mut Context, Block) -> Result<Vec<Record>>;

const READERS: [(&str, Read); 8] = [
    ("gdb", gdb::read),
    ("odps", odps::read),
    ("stream", stream::read),
    ("txtfile", files::local),
    ("hdfs", files::hdfs),
    ("oss", files::oss),
    ("mysql", database::mysql),
    ("postgresql", database::postgres),
];

pub fn find(plugin: &Plugin) -> Result<Read> {
    plugin.among("reader", &READERS)
}

/// Reads the only table of a source.
fn from(source: Endpoint) -> Mapping {
    Mapping { source: Some(source), ..Mapping::default() }
}

/// The entries of `column`, of which there must be some.
fn columns(block: Block) -> Result<Vec<Block>> {
    block.need("column", |block, key| Ok(Some(block.blocks(key)?).filter(|columns| !columns.is_empty())))
}

/// A list of text that is not empty.
fn some_texts<'a>(block: Block<'a>, key: &str) -> Result<Vec<&'a str>> {
    block.need(key, |block, key| Ok(Some(block.texts(key)?).filter(|texts| texts.iter().any(|text| !text.is_empty()))))
}
