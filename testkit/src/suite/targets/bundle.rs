//! A bundle, read as its documentation says.

use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::Value;
use tempfile::TempDir;

use super::columns::{Row, read_parquet};
use crate::suite::element::text;
use crate::suite::{Element, Target};

/// A bundle in a folder of its own.
pub struct Bundle(TempDir);

impl Default for Bundle {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Bundle {
    fn path(&self) -> PathBuf {
        self.0.path().join("out.graph")
    }
}

impl Target for Bundle {
    fn url(&self) -> String {
        self.path().display().to_string()
    }

    fn read(&self) -> Vec<Element> {
        let Ok(manifest) = fs::read(self.path().join("manifest.json")) else { return Vec::new() };
        let manifest: Value = serde_json::from_slice(&manifest).unwrap();
        let mut elements = Vec::new();
        for label in manifest["labels"].as_array().unwrap() {
            let files = label["files"].as_array().unwrap();
            let mut listed: Vec<_> = files.iter().map(|file| self.path().join(text(&file["path"]))).collect();
            let rows: Vec<Row> = listed.iter().flat_map(|path| read_parquet(path)).collect();
            assert_eq!(label["rows"], rows.len(), "the manifest's count of {}", label["name"]);
            elements.extend(rows.into_iter().map(|row| element(&text(&label["name"]), row)));

            // Other programs read `*.parquet`, and never look at the manifest.
            let Some(folder) = listed.first().and_then(|path| path.parent()) else { continue };
            let mut present: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
            present.retain(|path| path.extension().is_some_and(|extension| extension == "parquet"));
            present.sort();
            listed.sort();
            assert_eq!(present, listed, "the files of {}", label["name"]);
        }
        elements
    }

    fn clear(&mut self) {
        fs::remove_dir_all(&self.0).and_then(|()| fs::create_dir(&self.0)).unwrap();
    }

    /// Parquet has JSON only as text.
    fn holds(&self, ty: &str) -> bool {
        ty != "json"
    }

    fn is_atomic(&self) -> bool {
        true
    }

    fn published(&self) -> Option<SystemTime> {
        self.path().join("manifest.json").metadata().ok()?.modified().ok()
    }
}

fn element(label: &str, row: Row) -> Element {
    let field = |name: &str| text(&row[name]);
    let end = |end: &str| (row[&format!("{end}_label")].as_str().unwrap_or(Element::NO_LABEL), field(end));
    let bare = match row.contains_key("~from") {
        true => Element::edge(label, end("~from"), end("~to")),
        false => Element::vertex(label, field("~id")),
    };
    row.into_iter()
        .filter(|(name, _)| !name.starts_with('~'))
        .fold(bare, |element, (name, value)| element.with(&name, value))
}
