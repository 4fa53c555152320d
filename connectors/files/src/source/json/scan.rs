//! Cuts JSON into records, and records into cells, without building values.

use std::borrow::Cow;
use std::fmt;

use graphferry_model::{Error, Result};
use indexmap::IndexSet;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Extent, Framing};
use crate::source::block::{Block, NOT_TEXT, Scanner, Span};
use crate::source::input::{Window, count_lines};
use crate::source::options::Settings;

pub const MAX_KEYS: usize = 10_000;
const MAX_NESTING: usize = 100;
/// Bounds a block of short records with many different keys.
const MAX_CELLS: usize = 1 << 19;

pub struct Objects<'a> {
    settings: &'a Settings,
    framing: Framing,
    keys: IndexSet<String>,
    /// For each key, the number of the last record that had it.
    last_met: Vec<u64>,
    records: u64,
    /// The cells of the record at hand, by key.
    cells: Vec<(usize, Span)>,
    /// The array's closing bracket has been passed.
    closed: bool,
    /// A record that would bring the keys beyond this is malformed.
    pub most_keys: usize,
    /// Keys that it did not start with are passed over, whatever their values.
    pub skips_others: bool,
}

pub fn too_many_keys(name: &str) -> Error {
    Error::usage(format!("{name} has more than {MAX_KEYS} different keys"))
        .help("each key of a record becomes a column")
}

impl<'a> Objects<'a> {
    pub fn new(framing: Framing, keys: IndexSet<String>, settings: &'a Settings) -> Self {
        let last_met = vec![0; keys.len()];
        let (most_keys, skips_others) = (usize::MAX, false);
        Self {
            settings,
            framing,
            last_met,
            keys,
            records: 0,
            cells: Vec::new(),
            closed: false,
            most_keys,
            skips_others,
        }
    }

    /// Adds the record at `start..end` to the block, as a row or as a malformed one.
    pub fn take(&mut self, bytes: &[u8], start: usize, end: usize, block: &mut Block) {
        let (known, record) = (self.keys.len(), &bytes[start..end]);
        if let Err(reason) = self.parse(record, bytes.as_ptr().addr(), &mut block.unescaped) {
            self.keys.truncate(known);
            return block.reject(block.next_line, None, reason, record);
        }
        if self.keys.len() > block.width {
            let (old, width) = (block.width, self.keys.len().max(2 * block.width));
            let widened =
                |row: usize| block.spans[row * old..][..old].iter().copied().chain(vec![Span::default(); width - old]);
            (block.spans, block.width) = ((0..block.lines.len()).flat_map(widened).collect(), width);
        }
        let row = block.spans.len();
        block.spans.resize(row + block.width, Span::default());
        for (key, span) in &self.cells {
            block.spans[row + key] = *span;
        }
        block.lines.push(block.next_line);
    }

    fn parse(&mut self, record: &[u8], base: usize, unescaped: &mut Vec<u8>) -> Result<(), String> {
        let text = simdutf8::basic::from_utf8(record).map_err(|_| NOT_TEXT)?;
        if !text.trim_start().starts_with('{') {
            return Err("a record must be a JSON object".to_owned());
        }
        self.records += 1;
        self.cells.clear();
        let mut parser = serde_json::Deserializer::from_str(text);
        let members = Members { objects: self, base, unescaped };
        parser.deserialize_map(members).and_then(|()| parser.end()).map_err(|cause| {
            let message = cause.to_string();
            let what = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
            let rest = record.get(cause.column().saturating_sub(1)..).unwrap_or_default();
            let is_float = rest.starts_with(b"NaN") || rest.starts_with(b"Infinity");
            match cause.line() {
                1 if is_float => "invalid JSON: `NaN` and `Infinity` are not JSON numbers; write null".to_owned(),
                1 => format!("invalid JSON: {what}, at byte {}", cause.column()),
                line => format!("invalid JSON: {what}, on line {line} of the record"),
            }
        })
    }

    fn line(&mut self, window: &mut Window, block: &mut Block) -> Result<()> {
        let start = block.length;
        let (end, next) = window.line_end(start, self.settings.sizes.record)?;
        // Lines copied out of an array keep their commas.
        let text = window.bytes[start..end].trim_ascii_end();
        let text = text.strip_suffix(b",").unwrap_or(text);
        if !text.is_empty()
            && !text.trim_ascii_start().starts_with(b"//")
            && !self.settings.skips(&window.bytes[start..end])
        {
            self.take(&window.bytes, start, start + text.len(), block);
        }
        (block.length, block.next_line) = (next, block.next_line + 1);
        Ok(())
    }

    /// Takes one value of a sequence or array, or one byte between two.
    fn step(&mut self, window: &mut Window, block: &mut Block) -> Result<()> {
        let start = block.length;
        match window.bytes[start..] {
            [b'\r', b'\n', ..] | [b' ' | b'\t' | b',', ..] => block.length += 1,
            [b'\r' | b'\n', ..] => (block.length, block.next_line) = (start + 1, block.next_line + 1),
            [b']', ..] if self.framing == Framing::Array => self.close(window, block)?,
            _ => {
                let (mut extent, mut end) = (Extent::default(), start);
                let broken = |window: &Window, what| super::broken(window, block.next_line, what);
                loop {
                    if let Some(length) = extent.feed(&window.bytes[end..]).map_err(|what| broken(window, what))? {
                        end += length;
                        break;
                    }
                    end = window.bytes.len();
                    if end - start > self.settings.sizes.record {
                        return Err(window.too_long(self.settings.sizes.record));
                    }
                    if window.ended {
                        return Err(broken(window, "the file ends inside this value"));
                    }
                    window.grow(start)?;
                }
                self.take(&window.bytes, start, end, block);
                (block.length, block.next_line) = (end, block.next_line + count_lines(&window.bytes[start..end]));
            }
        }
        Ok(())
    }

    /// Passes the end of the array, up to the end of the file or into another array.
    fn close(&mut self, window: &mut Window, block: &mut Block) -> Result<()> {
        let start = block.length + 1;
        while window.bytes[start..].trim_ascii().is_empty() && !window.ended {
            if window.bytes.len() - start > self.settings.sizes.record {
                return Err(window.too_long(self.settings.sizes.record));
            }
            window.grow(start)?;
        }
        let rest = window.bytes[start..].trim_ascii_start();
        let next = window.bytes.len() - rest.len();
        block.next_line += count_lines(&window.bytes[start..next]);
        match rest.first() {
            None => (block.length, self.closed) = (next, true),
            Some(b'[') => block.length = next + 1,
            Some(_) => return Err(super::broken(window, block.next_line, "text follows the end of the array")),
        }
        Ok(())
    }
}

impl Scanner for Objects<'_> {
    fn scan(&mut self, window: &mut Window, limit: usize, block: &mut Block) -> Result<()> {
        block.width = self.keys.len();
        while block.length < limit.min(window.bytes.len()) && block.spans.len() < MAX_CELLS {
            match self.framing {
                Framing::Lines => self.line(window, block)?,
                Framing::Sequence | Framing::Array => self.step(window, block)?,
            }
            if self.keys.len() > MAX_KEYS {
                return Err(too_many_keys(&window.text.input.name));
            }
        }
        if block.length == 0 && self.framing == Framing::Array && !self.closed {
            return Err(super::broken(window, block.next_line, "the file ends before its array does"));
        }
        Ok(())
    }

    fn keys(&self) -> Vec<String> {
        self.keys.iter().cloned().collect()
    }
}

/// A key, borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

/// Notes where the values of one object are.
struct Members<'a, 'b> {
    objects: &'a mut Objects<'b>,
    /// The address of the window's first byte.
    base: usize,
    unescaped: &'a mut Vec<u8>,
}

impl Members<'_, '_> {
    fn span(&mut self, value: &str) -> Result<Span, String> {
        let start = value.as_ptr().addr() - self.base;
        let end = start + value.len();
        Ok(match value.as_bytes()[0] {
            b'n' => Span::default(),
            b'"' if !value.as_bytes().contains(&b'\\') => Span::bare(start + 1, end - 1).quoted(),
            b'"' => {
                let text = String::deserialize(&mut serde_json::Deserializer::from_str(value));
                let copy = self.unescaped.len();
                self.unescaped.extend(text.map_err(|_| "a string has half of a surrogate pair")?.bytes());
                Span::bare(copy, self.unescaped.len()).unescaped().quoted()
            }
            b'[' | b'{' if value.len() > 2 * MAX_NESTING && Extent::depth_of(value.as_bytes()) > MAX_NESTING => {
                return Err(format!("a value is nested more than {MAX_NESTING} deep"));
            }
            _ => Span::bare(start, end),
        })
    }
}

impl<'de> Visitor<'de> for Members<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        use serde::de::Error;
        let mut expected = 0;
        while let Some((Key(key), value)) = members.next_entry::<Key, &RawValue>()? {
            if self.objects.skips_others && !self.objects.keys.contains(&*key) {
                continue;
            }
            let span = self.span(value.get()).map_err(A::Error::custom)?;
            let Objects { keys, last_met, records, cells, most_keys, .. } = self.objects;
            // Most records have their keys in one order.
            let index = match keys.get_index(expected) {
                Some(next) if *next == key => expected,
                _ => keys.get_index_of(&*key).unwrap_or_else(|| keys.insert_full(key.to_string()).0),
            };
            if index >= *most_keys {
                return Err(A::Error::custom(format_args!("a table can have {most_keys} different keys at most")));
            }
            if index >= last_met.len() {
                last_met.resize(index + 1, 0);
            }
            if std::mem::replace(&mut last_met[index], *records) == *records {
                return Err(A::Error::custom(format_args!("the key `{key}` comes twice")));
            }
            cells.push((index, span));
            expected = index + 1;
        }
        Ok(())
    }
}
