//! Single values, as Go's YAML readers take them.

use std::time::Duration;

use graphferry_dialect::Block;
use graphferry_job::tree::{Node, Value};
use graphferry_model::Result;

/// The highest index of a column.
pub const MAX_INDEX: usize = 9_999;
/// The most items of a list, and the most tags and edges of a job.
pub const MAX_ITEMS: usize = 10_000;

/// Whether YAML takes it for null.
pub fn is_null(node: &Node) -> bool {
    matches!(&node.value, Value::Text { text, plain: true } if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
}

/// Text that can be empty.
pub fn text<'a>(block: Block<'a>, key: &str) -> Result<Option<&'a str>> {
    if block.node(key).is_some_and(is_null) { Ok(None) } else { block.text(key) }
}

/// Text that is absent if it is empty.
pub fn word<'a>(block: Block<'a>, key: &str) -> Result<Option<&'a str>> {
    Ok(text(block, key)?.filter(|text| !text.is_empty()))
}

/// The same, where it must be there.
pub fn needed<'a>(block: Block<'a>, key: &str) -> Result<&'a str> {
    block.need(key, word)
}

/// The first character of a text, which is all that counts of a delimiter.
pub fn mark(block: Block, key: &str) -> Result<Option<char>> {
    match word(block, key)?.map(|text| (text, text.chars().next())) {
        Some((r"\t", _)) => {
            block.refuse(key, "this is a backslash and a `t`", r#"for a tab, write "\t" in double quotes"#)
        }
        Some((_, Some('"' | '\r' | '\n'))) => block.refuse(key, format!("`{key}` cannot be this"), "remove it"),
        other => Ok(other.and_then(|(_, first)| first)),
    }
}

/// A switch in any spelling of YAML 1.1.
pub fn flag(block: Block, key: &str) -> Result<Option<bool>> {
    let word = block.word(key, &["true", "false", "yes", "no", "on", "off", "y", "n"])?;
    Ok(word.map(|word| matches!(word, "true" | "yes" | "on" | "y")))
}

/// A switch that is off unless it is given.
pub fn is_on(block: Block, key: &str) -> Result<bool> {
    Ok(flag(block, key)? == Some(true))
}

/// The index of a column.
pub fn index(node: &Node) -> Result<usize> {
    let number = if let Value::Text { text, .. } = &node.value { text.parse().ok() } else { None };
    let refuse = || node.at.refuse("this is not the index of a column", format!("count from 0, up to {MAX_INDEX}"));
    number.filter(|number| *number <= MAX_INDEX).map_or_else(refuse, Ok)
}

/// The key `index`, if it is there.
pub fn own_index(block: Block) -> Result<Option<usize>> {
    block.node("index").map(index).transpose()
}

/// The blocks of a list, each with its place among the items. Empty items are passed over.
pub fn numbered<'a>(block: Block<'a>, key: &str) -> Result<Vec<(usize, Block<'a>)>> {
    if block.items(key).len() > MAX_ITEMS {
        return block.refuse(key, format!("this list has more than {MAX_ITEMS} items"), "split the job");
    }
    let items = block.items(key).iter().enumerate().filter(|(_, node)| !is_null(node));
    items.map(|(number, node)| Ok((number, block.of(node)?))).collect()
}

/// A time such as `1m30s`.
pub fn duration(block: Block, key: &str) -> Result<Option<Duration>> {
    let refuse = || block.refuse(key, format!("`{key}` is not a length of time"), "write it like 500ms, 10s or 1m30s");
    word(block, key)?.map(|text| parse_duration(text).map_or_else(refuse, Ok)).transpose()
}

fn parse_duration(mut text: &str) -> Option<Duration> {
    let is_digit = |character: char| character.is_ascii_digit() || character == '.';
    let mut seconds = 0.0;
    while !matches!(text, "" | "0") {
        let (number, rest) = text.split_at(text.find(|character| !is_digit(character))?);
        let (unit, rest) = rest.split_at(rest.find(is_digit).unwrap_or(rest.len()));
        let units = [("h", 3600.0), ("m", 60.0), ("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("µs", 1e-6), ("ns", 1e-9)];
        seconds += number.parse::<f64>().ok()? * units.iter().find(|(name, _)| *name == unit)?.1;
        text = rest;
    }
    Duration::try_from_secs_f64(seconds).ok()
}
