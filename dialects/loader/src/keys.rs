//! Checks on the keys of the mapping file.

use graphferry_dialect::Block;
use graphferry_job::tree::Value;
use graphferry_model::{Error, Result};

/// The most mappings of a job, and the most names in one of their lists.
pub const MAX_ITEMS: usize = 10_000;

/// Refuses a key that has more items than that.
pub fn limit(block: Block, key: &str, items: usize) -> Result<()> {
    if items > MAX_ITEMS {
        return block.refuse(key, format!("`{key}` has more than {MAX_ITEMS} items"), "no job needs that");
    }
    Ok(())
}

/// Refuses any other key, as the loader does.
pub fn only(block: Block, known: &[&[&str]]) -> Result<()> {
    match block.entries().iter().find(|entry| !known.iter().any(|keys| keys.contains(&entry.key.as_str()))) {
        Some(entry) => Err(entry.at.mark(Error::unknown("key", &entry.key, known.concat()))),
        None => Ok(()),
    }
}

/// A list of single values, without its nulls.
pub fn texts(block: Block, key: &str) -> Result<Vec<String>> {
    let text = |node: &graphferry_job::tree::Node| match &node.value {
        Value::Text { text, .. } => Ok(text.clone()),
        _ => node.at.refuse(format!("`{key}` takes single values"), "remove the brackets around this"),
    };
    limit(block, key, block.items(key).len())?;
    block.items(key).iter().filter(|node| !node.is_null()).map(text).collect()
}

/// The keys of a block, each with its single value.
pub fn pairs<T: FromIterator<(String, String)>>(block: Option<Block>) -> Result<T> {
    let entries = block.map(Block::entries).unwrap_or_default().iter();
    entries
        .map(|entry| match &entry.node.value {
            Value::Text { text, .. } if !entry.node.is_null() => Ok((entry.key.clone(), text.clone())),
            _ => entry.node.at.refuse(format!("`{}` needs a single value", entry.key), "give it text or a number"),
        })
        .collect()
}
