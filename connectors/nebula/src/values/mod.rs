//! Arrow columns as NebulaGraph's values: checked once, so that every way of writing stores the same.

mod builder;
mod cells;
mod duration;
mod elements;
mod exported;
mod geography;
mod ids;
mod literal;
mod order;
mod proof;
#[cfg(test)]
mod tests;
mod thrift;

pub use builder::ColumnBuilder;
pub use cells::fits;
pub use elements::Elements;
pub use exported::as_exported;
pub use ids::{Key, Vid, ranks};
pub use literal::{literal, name};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = graphferry_model::calendar::SECONDS_PER_DAY * MICROS_PER_SECOND;

/// The start of a value, in backticks, for a message.
fn shown(value: impl AsRef<[u8]>) -> String {
    const SHOWN: usize = 80;
    let text = String::from_utf8_lossy(value.as_ref());
    let start: String = text.chars().take(SHOWN).collect();
    format!("`{}{}`", start.replace('\0', "\\0"), if start.len() < text.len() { "…" } else { "" })
}
