//! File formats and compressions, by name and by extension.

use std::str::FromStr;

use encoding_rs::Encoding;
use graphferry_model::{Error, Result, Type};

pub(crate) const DATA: &str = "data";
pub(crate) const PATH: &str = "path";
pub(crate) const PART: &str = "part";

/// The columns of the format `binary`: some bytes, their file, and their number in it.
pub(crate) const BINARY_COLUMNS: [(&str, Type); 3] = [(DATA, Type::Bytes), (PATH, Type::Text), (PART, Type::Int64)];

/// How a file holds its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// Delimited text, with commas unless the file shows otherwise.
    Csv,
    /// Delimited text with tabs.
    Tsv,
    /// JSON: written as one array, read as an array or as lines.
    Json,
    /// One JSON object a line.
    JsonLines,
    /// Apache Parquet.
    Parquet,
    /// Apache ORC.
    Orc,
}

/// How a whole file is compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compression {
    /// `.gz`
    Gzip,
    /// `.zst`
    Zstd,
    /// `.bz2`
    Bzip2,
    /// `.zip`
    Zip,
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "csv" | "txt" => Ok(Self::Csv),
            "tsv" | "tab" => Ok(Self::Tsv),
            "json" => Ok(Self::Json),
            "jsonl" | "ndjson" => Ok(Self::JsonLines),
            "parquet" | "pq" => Ok(Self::Parquet),
            "orc" => Ok(Self::Orc),
            _ => Err("choose csv, tsv, json, jsonl, parquet or orc"),
        }
    }
}

impl FromStr for Compression {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Ok(Self::Gzip),
            "zst" | "zstd" => Ok(Self::Zstd),
            "bz2" | "bzip2" => Ok(Self::Bzip2),
            "zip" => Ok(Self::Zip),
            _ => Err("choose gzip, zstd, bzip2 or zip"),
        }
    }
}

/// The encoding of this name.
pub(crate) fn encoding(name: &str) -> Result<&'static Encoding> {
    let known = |name: &str| Encoding::for_label_no_replacement(name.as_bytes());
    known(name).or_else(|| known(&name.replace(['-', '_'], ""))).ok_or_else(|| {
        Error::unknown("encoding", name, ["utf-8", "utf-16le", "utf-16be", "windows-1252", "gbk", "big5", "shift_jis"])
    })
}

/// A file name without the extensions that we know, and what those say: `a.csv.gz` is `a`, CSV, gzip.
pub fn split_name(name: &str) -> (&str, Option<Format>, Option<Compression>) {
    fn strip<T: FromStr>(name: &str) -> (&str, Option<T>) {
        let known = name.rsplit_once('.').and_then(|(stem, extension)| Some((stem, Some(extension.parse().ok()?))));
        known.unwrap_or((name, None))
    }
    let (name, compression) = strip(name);
    let (stem, format) = strip(name);
    (stem, format, compression)
}

/// The error for a name whose extension says that it is in none of our formats.
pub(crate) fn unsupported(name: &str) -> Option<Error> {
    let (_, extension) = split_name(name).0.rsplit_once('.')?;
    let what = match extension.to_ascii_lowercase().as_str() {
        "xlsx" | "xlsm" | "xls" | "ods" | "numbers" => "a workbook",
        "yaml" | "yml" => "YAML",
        "xml" | "graphml" | "gexf" | "html" => "XML",
        "avro" => "Avro",
        "arrow" | "feather" => "Arrow IPC",
        "sql" | "db" | "sqlite" | "duckdb" => "a database",
        "xz" | "lz4" | "7z" | "rar" | "tar" | "tgz" => "that kind of archive",
        _ => return None,
    };
    let error = Error::usage(format!("{name}: rows cannot be read from or written to {what}"));
    Some(error.help("use CSV, TSV, JSON, Parquet or ORC; if the name misleads, set the option `format`"))
}
