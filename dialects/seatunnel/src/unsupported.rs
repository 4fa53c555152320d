//! The options that would change the data, and that cannot be honoured. Any other that is not read has no effect.

use graphferry_dialect::Block;
use graphferry_job::tree::Value;
use graphferry_model::Result;

use crate::options::Options;

const BY_NAME: &str = "choose the files by `path` or `file_filter_pattern`";

/// Each with the value that changes nothing, and the nearest alternative.
const UNSUPPORTED: [(&str, &str, &str); 10] = [
    ("assign_partitions", "", "use `partition_key_fields`, or `partition`"),
    ("debezium_record_table_filter", "", "give each table its own topic"),
    ("discovery_mode", "once", "run the job again for new files"),
    ("file_filter_modified_end", "", BY_NAME),
    ("file_filter_modified_start", "", BY_NAME),
    ("kafka_headers_fields", "", "leave these fields in the message"),
    ("post_sync_action", "none", "move or delete the files once the job has exited with 0"),
    ("sort_files_by_modification_time", "false", "name the files so that they sort in the order to read them"),
    ("sync_mode", "full", "use `graphferry sync`"),
    ("use_regex", "false", "name each table in `table_list`"),
];

/// Checks a source or sink, and its tables.
pub fn refuse(plugin: Block) -> Result<()> {
    for block in plugin.tables(&["tables_configs", "table_list"])?.into_iter().chain([plugin]) {
        for (key, harmless, help) in UNSUPPORTED {
            match block.node(key).map(|node| &node.value) {
                None => {}
                Some(Value::Text { text, .. }) if text.eq_ignore_ascii_case(harmless) => {}
                Some(Value::List(items)) if items.is_empty() => {}
                Some(_) => return block.refuse(key, format!("`{key}` is not supported"), help),
            }
        }
    }
    Ok(())
}
