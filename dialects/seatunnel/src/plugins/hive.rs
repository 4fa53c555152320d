//! Hive, as source and sink.

use graphferry_dialect::{Block, stores};
use graphferry_job::{Endpoint, Mapping, Phase};
use graphferry_model::Result;

use super::stores::with_hdfs_login;
use super::{file_sink, filled};
use crate::build::Build;
use crate::flow::Flow;
use crate::options::Options;
use crate::schema::TableId;

pub fn source(build: &mut Build, plugin: Block) -> Result<Vec<Flow>> {
    plugin.tables(&["tables_configs", "table_list"])?.into_iter().map(|block| table(build, block)).collect()
}

fn table(build: &mut Build, block: Block) -> Result<Flow> {
    let id = TableId::parse(block.need("table_name", Block::text)?, false);
    let mut source = endpoint(build, block, &id)?;
    let partitions = block.list("read_partitions")?;
    if !partitions.is_empty() {
        source = source.with("partitions", partitions.join(","));
    }
    let mapping = Mapping { table: Some(id.table.clone()), ..Mapping::default() };
    let table = build.describe_one(&source, Some(mapping.clone()), (block, "table_name"))?;
    let mut flow = Flow::of_table(source, id, &table);
    flow.mapping.table = mapping.table;
    let wanted = block.list("read_columns")?;
    if !wanted.is_empty() {
        flow.fields = block.blame("read_columns", flow.select(&wanted))?;
    }
    Ok(flow)
}

pub fn sink(build: &mut Build, block: Block, flows: &[Flow], index: usize) -> Result<Vec<Phase>> {
    let flow = &flows[index];
    file_sink::check_reading(flow)?;
    let id = TableId::parse(&filled(block, "table_name", flow)?, false);
    let mut target = endpoint(build, block, &id)?.with("ignore_extra", true);
    block.word("schema_save_mode", &["CREATE_SCHEMA_WHEN_NOT_EXIST", "ERROR_WHEN_SCHEMA_NOT_EXIST", "IGNORE"])?;
    let drops = block.word("data_save_mode", &["APPEND_DATA", "DROP_DATA"])? == Some("DROP_DATA");
    if block.flag("overwrite")?.unwrap_or(false) || drops {
        let name = filled(block, "table_name", flow)?;
        if flows.iter().filter(|other| filled(block, "table_name", other).is_ok_and(|it| it == name)).count() > 1 {
            let help = "give each its own, as with ${table_name}, or append";
            return block.refuse("table_name", "several tables would overwrite this one in turn", help);
        }
        target = target.with("overwrite", true);
    }
    if block.text("compress_codec")?.is_some() {
        build.note("in a Hive table, text is not compressed, and Parquet and ORC have Snappy");
    }
    // No partition is added before its files are there, so a failed run has none to drop.
    block.flag("abort_drop_partition_metadata")?;
    Ok(vec![super::rows(target, flow.write(&id.table, &flow.fields))])
}

/// The database of a table.
fn endpoint(build: &mut Build, block: Block, id: &TableId) -> Result<Endpoint> {
    let hosts = block.need("metastore_uri", Block::text)?.replace("thrift://", "");
    let server = stores::server("hive", &hosts, id.database.as_deref().unwrap_or("default"));
    let mut endpoint = with_hdfs_login(build, block.blame("metastore_uri", server)?, block)?;
    let conf = block.whole("hive.hadoop.conf").map(stores::properties).unwrap_or_default();
    for scheme in ["hdfs", "s3a", "oss"] {
        endpoint.options.extend(stores::hadoop(&format!("{scheme}://any/"), &conf)?.options);
    }
    super::pass_on(endpoint, block, &[("conf_dir", "hive.hadoop.conf-path")])
}
