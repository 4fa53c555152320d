//! A graph as CSV files with typed headers.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use super::columns::Row;
use super::file::read_delimited;
use crate::suite::element::text;
use crate::suite::{Element, Target};

/// A folder with a file for each label.
pub struct CsvFolder(TempDir);

impl Default for CsvFolder {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Target for CsvFolder {
    fn url(&self) -> String {
        format!("{}/?format=csv", self.0.path().display())
    }

    fn read(&self) -> Vec<Element> {
        let files = ["vertices", "edges"].into_iter().flat_map(|kind| fs::read_dir(self.0.path().join(kind))).flatten();
        files.flat_map(|file| read_graph_csv(&fs::read_to_string(file.unwrap().path()).unwrap()).0).collect()
    }

    fn clear(&mut self) {
        fs::remove_dir_all(&self.0).and_then(|()| fs::create_dir(&self.0)).unwrap();
    }

    fn holds(&self, _: &str) -> bool {
        false
    }
}

/// The elements of a file whose header is like `~id,~label,age:Int`, and the type of each property in lower case.
pub(crate) fn read_graph_csv(content: &str) -> (Vec<Element>, BTreeMap<String, String>) {
    let rows = read_delimited(content, ',');
    let columns: Vec<String> =
        rows.iter().take(1).flat_map(Row::keys).filter(|name| !name.starts_with('~')).cloned().collect();
    let parts = |column| str::rsplit_once(column, ':').expect("a type");
    let element = |row: &Row| {
        let field = |name: &str| {
            let found = row.iter().find(|(column, _)| column.split(':').next() == Some(name));
            found.and_then(|(_, value)| Value::as_str(value).map(str::to_owned))
        };
        let end = |end: &str| (field(&format!("{end}_label")).unwrap_or(Element::NO_LABEL.to_owned()), field(end));
        let bare = match (text(&row["~label"]), end("~from"), end("~to")) {
            (label, (from_label, Some(from)), (to_label, Some(to))) => {
                Element::edge(&label, (&from_label, from), (&to_label, to))
            }
            (label, ..) => Element::vertex(&label, field("~id").expect("an id")),
        };
        columns.iter().fold(bare, |element, column| element.with(parts(column).0, row[column].clone()))
    };
    let types = columns.iter().map(|column| parts(column)).map(|(name, ty)| (name.to_owned(), ty.to_lowercase()));
    (rows.iter().map(element).collect(), types.collect())
}
