//! Hive, as a source.

use graphferry_dialect::{Block, stores};
use graphferry_job::Mapping;
use graphferry_model::Result;

use super::stores::with_hdfs_login;
use crate::build::Build;
use crate::flow::Flow;
use crate::options::Options;
use crate::schema::TableId;

pub fn source(build: &mut Build, plugin: Block) -> Result<Vec<Flow>> {
    plugin.tables(&["tables_configs", "table_list"])?.into_iter().map(|block| table(build, block)).collect()
}

fn table(build: &mut Build, block: Block) -> Result<Flow> {
    let id = TableId::parse(block.need("table_name", Block::text)?, false);
    let hosts = block.need("metastore_uri", Block::text)?.replace("thrift://", "");
    let source = stores::server("hive", &hosts, id.database.as_deref().unwrap_or("default"));
    let mut source = with_hdfs_login(build, block.blame("metastore_uri", source)?, block)?;
    let conf = block.whole("hive.hadoop.conf").map(stores::properties).unwrap_or_default();
    for scheme in ["hdfs", "s3a", "oss"] {
        source.options.extend(stores::hadoop(&format!("{scheme}://any/"), &conf)?.options);
    }
    source = super::pass_on(source, block, &[("conf_dir", "hive.hadoop.conf-path")])?;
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
