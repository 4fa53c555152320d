//! One file of plain rows.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::TempDir;

use super::columns::{Row, read_orc, read_parquet};
use crate::suite::element::text;
use crate::suite::{Element, Target};

/// A file in a folder of its own.
pub struct File {
    folder: TempDir,
    extension: &'static str,
}

impl File {
    /// A file of the format with this extension: `csv`, `tsv`, `json`, `jsonl`, `parquet` or `orc`.
    pub fn new(extension: &'static str) -> Self {
        Self { folder: TempDir::new().unwrap(), extension }
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("item").with_extension(self.extension)
    }
}

impl Target for File {
    fn url(&self) -> String {
        self.path().display().to_string()
    }

    fn read(&self) -> Vec<Element> {
        let path = self.path();
        let content = || fs::read_to_string(&path).unwrap();
        let rows = match self.extension {
            _ if !path.exists() => Vec::new(),
            "csv" => read_delimited(&content(), ','),
            "tsv" => read_delimited(&content(), '\t'),
            "json" => serde_json::from_str::<Vec<_>>(&content()).unwrap().into_iter().map(json_row).collect(),
            "jsonl" => content().lines().map(|line| json_row(serde_json::from_str(line).unwrap())).collect(),
            "parquet" => read_parquet(&path),
            "orc" => read_orc(&path),
            other => panic!("no reader for .{other}"),
        };
        let element = |mut row: Row| {
            let bare = Element::vertex("item", text(&row.remove("id").expect("an id column")));
            row.into_iter().fold(bare, |element, (name, value)| element.with(&name, value))
        };
        rows.into_iter().map(element).collect()
    }

    fn clear(&mut self) {
        fs::remove_dir_all(&self.folder).and_then(|()| fs::create_dir(&self.folder)).unwrap();
    }

    fn holds(&self, ty: &str) -> bool {
        match self.extension {
            "json" | "jsonl" => !["date", "time", "datetime", "timestamp"].contains(&ty),
            "parquet" => ty != "json",
            "orc" => !ty.contains(['<', '(']) && !["time", "json"].contains(&ty),
            _ => false,
        }
    }

    fn is_graph(&self) -> bool {
        false
    }

    fn is_atomic(&self) -> bool {
        true
    }

    fn published(&self) -> Option<SystemTime> {
        self.path().metadata().ok()?.modified().ok()
    }
}

/// A number with digits that a double would lose stays as its text.
fn json_row(fields: BTreeMap<String, &RawValue>) -> Row {
    let value = |written: &str| match written.parse().unwrap() {
        Value::Number(number) if !written.contains('e') && number.to_string() != written => written.into(),
        other => other,
    };
    fields.into_iter().map(|(name, written)| (name, value(written.get()))).collect()
}

/// RFC 4180, where an empty field is null unless it is quoted. CSV libraries do not tell the two apart.
pub(super) fn read_delimited(content: &str, delimiter: char) -> Vec<Row> {
    let (mut records, mut record) = (Vec::new(), Vec::new());
    let (mut field, mut quoted) = (None::<String>, false);
    let mut characters = content.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if quoted && characters.next_if_eq(&'"').is_some() => field.get_or_insert_default().push('"'),
            '"' => (quoted, field) = (!quoted, Some(field.unwrap_or_default())),
            _ if quoted || ![delimiter, '\n'].contains(&character) => field.get_or_insert_default().push(character),
            _ => {
                record.push(Value::from(field.take()));
                if character == '\n' {
                    records.push(std::mem::take(&mut record));
                }
            }
        }
    }
    assert!(field.is_none() && record.is_empty(), "the last line is not complete");
    let header = records.remove(0);
    assert!(records.iter().all(|record| record.len() == header.len()), "a row has the wrong number of fields");
    records.into_iter().map(|record| header.iter().map(text).zip(record).collect()).collect()
}
