//! The writers.

mod database;
mod files;
mod gdb;
mod neo4j;
mod parquet;
mod template;

use graphferry_dialect::Block;
use graphferry_job::{Endpoint, Label, Phase};
use graphferry_model::Result;

use crate::context::Context;
use crate::layout::Plugin;
use crate::record::Record;

/// Gives the phase that writes the records.
type Write = fn(&mut Context, Block, Vec<Record>) -> Result<Phase>;

const WRITERS: [(&str, Write); 8] = [
    ("gdb", gdb::write),
    ("stream", files::stream),
    ("txtfile", files::local),
    ("hdfs", files::hdfs),
    ("oss", files::oss),
    ("mysql", database::mysql),
    ("postgresql", database::postgres),
    ("neo4j", neo4j::write),
];

pub fn find(plugin: &Plugin) -> Result<Write> {
    plugin.among("writer", &WRITERS)
}

/// Writes all the records as one table of plain rows. `fill` gives each the columns of that table.
fn rows(
    target: Endpoint,
    table: &str,
    records: Vec<Record>,
    mut fill: impl FnMut(&mut Record) -> Result<()>,
) -> Result<Phase> {
    let mut phase = Phase { target, ..Phase::default() };
    for mut record in records {
        fill(&mut record)?;
        record.mapping.label = Some(Label::Fixed(table.to_owned()));
        phase.tables.push(record.mapping);
    }
    Ok(phase)
}

/// Names for columns that the job gives none.
fn numbered(record: &Record) -> Vec<String> {
    (0..record.fields.len()).map(|index| format!("column_{index}")).collect()
}
