//! One file of a table, opened.

use graphferry_connector::Context;
use graphferry_model::{Error, Result};
use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::block::{Block, CellRules, Cells, Scanner};
use super::field::{Field, Form};
use super::input::{Input, Text, Window};
use super::json::scan::Objects;
use super::options::Settings;
use super::{csv, json, store};
use crate::columnar::ColumnarFile;
use crate::format::Format;

pub struct Part {
    pub input: Input,
    pub body: Body,
    pub fields: Vec<Field>,
    /// The stretches that hold rows, once they are known.
    pub ranges: Vec<Range>,
    pub rows: u64,
    /// The rows of bare delimiters, which are left out.
    pub empty_rows: u64,
    /// The survey met a cell without quotes.
    pub has_bare: bool,
    /// The name of its table for each of its tags, once they are known.
    pub tables: Vec<(Option<String>, String)>,
}

pub enum Body {
    Empty,
    Csv(Text, csv::Head),
    Json(Text, json::Head),
    Columnar(ColumnarFile),
}

/// A stretch of a file: bytes from a line on, or the row group `start` from the row `line` on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub start: u64,
    pub end: u64,
    pub line: u64,
}

/// The start of a CSV file, with the names from its header file if it has one.
pub fn csv_head(input: &Input, settings: &Settings) -> Result<Option<(Text, csv::Head)>> {
    let known = input.header.as_ref().map(|header| csv_head(header, settings)).transpose()?.flatten();
    let text = Text::new(input, settings.encoding)?;
    Ok(csv::head(&text, known.as_ref().map(|(_, head)| head), settings)?.map(|head| (text, head)))
}

/// Reads the footer of a Parquet or ORC file, which must first be unpacked if it is compressed.
pub fn columnar(input: &Input, context: &Context) -> Result<ColumnarFile> {
    let object = if input.is_plain() {
        input.object.clone()
    } else {
        let identity = format!("{} {}", input.key, input.object.version());
        store::spool(&format!("{:032x}", xxhash_rust::xxh3::xxh3_128(identity.as_bytes())), context, || input.bytes())?
    };
    let open = if input.format == Some(Format::Orc) { ColumnarFile::orc } else { ColumnarFile::parquet };
    open(&object, &input.name)
}

impl Part {
    /// Reads a file's header or footer.
    pub fn open(input: &Input, settings: &Settings, context: &Context) -> Result<Self> {
        context.check_stop()?;
        let (fields, ranges, tables) = (Vec::new(), Vec::new(), Vec::new());
        let mut part = Self {
            input: input.clone(),
            body: Body::Empty,
            fields,
            ranges,
            rows: 0,
            empty_rows: 0,
            has_bare: false,
            tables,
        };
        match input.format.unwrap_or(Format::Csv) {
            // Jobs that had no rows for a part leave such files, in any format.
            _ if input.object.size() == 0 && input.is_plain() => {}
            Format::Csv | Format::Tsv => {
                if let Some((text, head)) = csv_head(input, settings)? {
                    let name = &input.header.as_deref().unwrap_or(input).name;
                    let at_header = |error: Error| error.at(&**name, head.header_line, None);
                    part.fields = csv::header::fields(&head.names, settings).map_err(at_header)?;
                    let rows = Range { start: head.offset, end: u64::MAX, line: head.line };
                    part.body = Body::Csv(text, head);
                    let end = settings.limit.map(|limit| part.end_of_first(limit, rows, settings)).transpose()?;
                    if let Body::Csv(_, head) = &mut part.body {
                        head.end = end;
                    }
                }
            }
            Format::Json | Format::JsonLines => {
                let text = Text::new(input, settings.encoding)?;
                part.body = json::head(&text, settings, context)?.map_or(Body::Empty, |head| Body::Json(text, head));
            }
            Format::Parquet | Format::Orc => {
                let file = columnar(input, context)?;
                for (index, column) in file.columns().iter().enumerate() {
                    part.fields.push(Field::new(&column.name, index, Form::Stored, Some(column.ty.clone()), settings));
                }
                for (group, &rows) in (0..).zip(file.groups()).filter(|(_, rows)| **rows > 0) {
                    part.ranges.push(Range { start: group, end: group + 1, line: part.rows + 1 });
                    part.rows += rows;
                }
                part.body = Body::Columnar(file);
            }
        }
        if matches!(part.body, Body::Empty | Body::Json(..)) {
            let names = csv::given_names(settings).unwrap_or_default();
            part.fields = match input.format {
                Some(Format::Json | Format::JsonLines) => {
                    let keys = names.iter().collect::<IndexSet<_>>().into_iter().enumerate();
                    keys.map(|(cell, key)| Field::new(key, cell, Form::Json, None, settings)).collect()
                }
                _ => csv::header::fields(&names, settings)?,
            };
        }
        Ok(part)
    }

    /// Where the first records of a range end.
    fn end_of_first(&self, mut records: u64, mut range: Range, settings: &Settings) -> Result<u64> {
        // Whole blocks while they fit, and then single records.
        for size in [settings.sizes.event, 1] {
            let mut blocks = self.blocks(range, size, settings)?;
            while records > 0 && blocks.advance()? {
                let count = blocks.block.lines.len() + blocks.block.malformed.len();
                let Some(left) = records.checked_sub(count as u64) else { break };
                (records, range) = (left, blocks.rest());
            }
        }
        Ok(range.start)
    }

    /// Adds the columns that its folders give, unless the file has them itself.
    pub fn add_partitions(&mut self, settings: &Settings) {
        for (name, value) in &self.input.partitions {
            if !self.fields.is_empty() && self.fields.iter().all(|field| field.name != *name) {
                self.fields.push(Field::constant(name, value.clone(), settings));
            }
        }
    }

    /// The text that holds its rows, if it is a text file.
    pub fn text(&self) -> Option<&Text> {
        match &self.body {
            Body::Csv(text, _) | Body::Json(text, _) => Some(text),
            Body::Empty | Body::Columnar(_) => None,
        }
    }

    /// Reads the records that start in a range, about `size` bytes at a time.
    pub fn blocks<'a>(&'a self, range: Range, size: usize, settings: &'a Settings) -> Result<Blocks<'a>> {
        let (text, scanner, rules): (_, Box<dyn Scanner>, _) = match &self.body {
            Body::Csv(text, head) => {
                let all_quoted = settings.null_quoted || (head.all_quoted && !self.has_bare);
                let Settings { trim, empty_text, .. } = *settings;
                let rules = CellRules { trim, null: settings.null.as_deref(), all_quoted, empty_text };
                (text, Box::new(head.splitter(settings)), rules)
            }
            Body::Json(text, head) => {
                let keys = self.fields.iter().filter(|field| field.form == Form::Json).map(|field| field.name.clone());
                (text, Box::new(Objects::new(head.framing, keys.collect(), settings)), CellRules::default())
            }
            Body::Empty | Body::Columnar(_) => return Err(Error::failed(format!("{} is not text", self.input.name))),
        };
        let block = Block { next_line: range.line, ..Block::default() };
        Ok(Blocks { window: text.open(range.start)?, scanner, rules, block, end: range.end, size })
    }
}

/// The blocks of a range, one at a time.
pub struct Blocks<'a> {
    window: Window<'a>,
    pub scanner: Box<dyn Scanner + 'a>,
    rules: CellRules<'a>,
    pub block: Block,
    end: u64,
    size: usize,
}

impl Blocks<'_> {
    /// Moves to the next block, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        /// Read past the limit, so that the last record is usually whole.
        const SLACK: usize = 4096;
        self.window.advance(self.block.length);
        self.block.clear();
        let limit = self.end.saturating_sub(self.window.offset).min(self.size as u64) as usize;
        if limit > 0 {
            self.window.fill(limit + SLACK)?;
            self.scanner.scan(&mut self.window, limit, &mut self.block)?;
        }
        Ok(self.block.length > 0)
    }

    /// What is left of the range after this block.
    pub fn rest(&self) -> Range {
        Range { start: self.window.offset + self.block.length as u64, end: self.end, line: self.block.next_line }
    }

    pub fn cells(&self, column: usize) -> Cells<'_> {
        Cells { bytes: &self.window.bytes, block: &self.block, column, rules: self.rules }
    }
}
