//! The targets that the suite can judge.

mod bigtable;
mod bundle;
mod columns;
mod csv_folder;
mod databases;
mod file;
mod gremlin;
mod hugegraph;
mod maxcompute;
mod nebula;
mod neo4j;
mod stores;
mod topic;

pub use bundle::Bundle;
pub use csv_folder::CsvFolder;
pub(crate) use csv_folder::read_graph_csv;
pub use databases::{Database, Vendor};
pub use file::File;
pub use nebula::Space;
pub use stores::{OnStore, Shelf};
pub use topic::Topic;

use serde_json::Value;

/// A float as an [`Element`](super::Element) holds it, from its shortest text.
fn float(value: impl std::fmt::Debug) -> Value {
    match format!("{value:?}").as_str() {
        "NaN" => "NaN".into(),
        "inf" => "Infinity".into(),
        "-inf" => "-Infinity".into(),
        number => number.parse::<f64>().unwrap().into(),
    }
}
