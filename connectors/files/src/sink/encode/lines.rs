//! The options that shape the lines of delimited text.

use std::str::FromStr;

use graphferry_connector::Options;
use graphferry_model::{Error, Result};

use crate::format::Format;

#[derive(Debug, Clone)]
pub struct Lines {
    pub delimiter: String,
    pub end: String,
    pub null: String,
    pub header: bool,
    pub quoting: Quoting,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    Minimal,
    All,
    None,
}

impl FromStr for Quoting {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "minimal" => Ok(Self::Minimal),
            "all" => Ok(Self::All),
            "none" => Ok(Self::None),
            _ => Err("choose minimal, all or none"),
        }
    }
}

impl Lines {
    pub fn take(format: Format, options: &mut Options) -> Result<Self> {
        let is_delimited = matches!(format, Format::Csv | Format::Tsv);
        let misplaced = ["delimiter", "null", "header", "quoting", "line_end"].into_iter().filter(|_| !is_delimited);
        for name in misplaced.filter(|name| *name != "line_end" || format != Format::JsonLines) {
            if options.remove(name).is_some() {
                return Err(Error::usage(format!("option `{name}` is only for CSV and TSV")));
            }
        }
        let lines = Self {
            delimiter: match options.take::<String>("delimiter")?.as_deref() {
                Some("tab" | r"\t") => "\t",
                Some(text) => text,
                None if format == Format::Tsv => "\t",
                None => ",",
            }
            .to_owned(),
            end: match options.take::<String>("line_end")?.as_deref() {
                None => "\n",
                Some("crlf") => "\r\n",
                Some(text) => text,
            }
            .to_owned(),
            null: options.take("null")?.unwrap_or_default(),
            header: options.take("header")?.unwrap_or(true),
            quoting: options.take("quoting")?.unwrap_or(Quoting::Minimal),
        };
        let Self { delimiter, end, null, quoting, .. } = &lines;
        let holds_quote = *quoting != Quoting::None && delimiter.contains('"');
        if delimiter.is_empty() || holds_quote || delimiter.contains(['\n', '\r']) {
            return Err(Error::usage("option `delimiter` cannot be empty, or hold a quote or line end"));
        }
        if end.is_empty() || is_delimited && (end == delimiter || lines.is_broken_by(null)) {
            return Err(Error::usage("options `delimiter`, `line_end` and `null` cannot be told apart"));
        }
        Ok(lines)
    }

    /// The bytes of which a value must hold one to break a line.
    pub fn marks(&self) -> impl Iterator<Item = u8> {
        let breaks: &[u8] = if self.end.ends_with('\n') { b"\r\n" } else { b"" };
        self.delimiter.bytes().take(1).chain(self.end.bytes().take(1)).chain(breaks.iter().copied())
    }

    /// Whether a reader would cut a value that has no quotes in two.
    pub fn is_broken_by(&self, value: &str) -> bool {
        let ends_early = |mark: &String| format!("{value}{mark}").find(mark) != Some(value.len());
        ends_early(&self.delimiter) || ends_early(&self.end) || self.end.ends_with('\n') && value.contains(['\r', '\n'])
    }
}
