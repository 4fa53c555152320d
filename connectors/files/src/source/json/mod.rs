//! JSON: finds how a file holds its records, and where they start.

pub mod scan;

use graphferry_connector::Context;
use graphferry_model::{Error, Result};

use super::input::{Text, Window, count_lines};
use super::options::Settings;
use crate::format::Format;

const STEP: usize = 64 << 10;

/// What separates records.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Framing {
    /// Line breaks, so a file can be read in parallel.
    Lines,
    /// Spaces or commas, up to the end.
    Sequence,
    /// Commas, up to a closing bracket.
    Array,
}

/// Where a file's records are.
#[derive(Debug, Clone)]
pub struct Head {
    pub framing: Framing,
    pub offset: u64,
    pub line: u64,
    /// Where they end, if that is before the file does.
    pub end: Option<u64>,
    pub remark: Option<String>,
}

/// Finds the end of a value by its brackets and quotes, a piece at a time.
#[derive(Default)]
struct Extent {
    started: bool,
    depth: usize,
    deepest: usize,
    in_string: bool,
    escaped: bool,
}

impl Extent {
    /// How many of these bytes the value takes, if it ends among them.
    fn feed(&mut self, bytes: &[u8]) -> Result<Option<usize>, &'static str> {
        for (at, byte) in bytes.iter().enumerate() {
            let started = std::mem::replace(&mut self.started, true);
            match byte {
                b'\n' | b'\r' if self.in_string => return Err("a string in this value is not closed"),
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' if self.in_string && self.depth == 0 => return Ok(Some(at + 1)),
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'[' | b'{' => (self.depth, self.deepest) = (self.depth + 1, self.deepest.max(self.depth + 1)),
                b']' | b'}' if self.depth == 1 => return Ok(Some(at + 1)),
                b']' | b'}' if self.depth > 1 => self.depth -= 1,
                b']' | b'}' | b',' | b'\n' | b'\r' if self.depth == 0 && started => return Ok(Some(at)),
                _ => {}
            }
        }
        Ok(None)
    }

    fn depth_of(value: &[u8]) -> usize {
        let mut extent = Self::default();
        extent.feed(value).map_or(0, |_| extent.deepest)
    }
}

/// A fault after which the next record cannot be found.
fn broken(window: &Window, line: u64, what: &str) -> Error {
    Error::usage(format!("invalid JSON: {what}")).at(&*window.text.input.name, line, None)
}

/// A key of the file's outer object.
struct Member {
    key: String,
    /// The first byte of its value, and for an array the first inside it.
    starts: (Option<u8>, Option<u8>),
    /// Where its items are, if it holds an array.
    items: Head,
}

impl Member {
    fn is_array_of(&self, first: u8) -> bool {
        self.starts == (Some(b'['), Some(first))
    }
}

/// Walks over a text without keeping it.
struct Walker<'a> {
    window: Window<'a>,
    at: usize,
    line: u64,
    context: &'a Context,
}

impl Walker<'_> {
    fn offset(&self) -> u64 {
        self.window.offset + self.at as u64
    }

    /// The bytes ahead: a good few, unless the text ends.
    fn ahead(&mut self) -> Result<&[u8]> {
        if self.window.bytes.len() - self.at < STEP / 2 && !self.window.ended {
            self.context.check_stop()?;
            self.window.advance(std::mem::take(&mut self.at));
            self.window.fill(STEP)?;
        }
        Ok(&self.window.bytes[self.at..])
    }

    fn pass(&mut self, count: usize) -> Result<()> {
        let passed = &self.window.bytes[self.at..][..count];
        let ends_in_return = passed.ends_with(b"\r");
        self.line += count_lines(passed);
        self.at += count;
        if ends_in_return && self.ahead()?.starts_with(b"\n") {
            self.line -= 1;
        }
        Ok(())
    }

    /// Goes to the next byte that is neither white space nor one of `marks`.
    fn next(&mut self, marks: &[u8]) -> Result<Option<u8>> {
        loop {
            match self.ahead()?.first().copied() {
                Some(byte) if byte.is_ascii_whitespace() || marks.contains(&byte) => self.pass(1)?,
                found => return Ok(found),
            }
        }
    }

    /// Passes a value, and says whether it was whole.
    fn pass_value(&mut self) -> Result<bool> {
        let mut extent = Extent::default();
        loop {
            let ahead = self.ahead()?;
            match (extent.feed(ahead), ahead.len()) {
                (Err(_), _) | (_, 0) => return Ok(false),
                (Ok(Some(length)), _) => return self.pass(length).map(|()| true),
                (Ok(None), length) => self.pass(length)?,
            }
        }
    }

    /// Passes an object, and gives its members unless it is malformed.
    fn pass_object(&mut self) -> Result<Option<Vec<Member>>> {
        let mut members = Vec::new();
        self.pass(1)?;
        while self.next(b",")? == Some(b'"') && members.len() <= scan::MAX_KEYS {
            let key = serde_json::Deserializer::from_slice(self.ahead()?).into_iter::<String>().next();
            let (Some(Ok(key)), true) = (key, self.pass_value()?) else { return Ok(None) };
            let first = self.next(b":")?;
            let inner = self.ahead()?.get(1..).and_then(|rest| rest.trim_ascii_start().first().copied());
            let (offset, line) = (self.offset() + 1, self.line);
            if !self.pass_value()? {
                return Ok(None);
            }
            let end = Some(self.offset() - 1);
            let items = Head { framing: Framing::Sequence, offset, line, end, remark: None };
            members.push(Member { key, starts: (first, inner), items });
        }
        if self.next(b"")? != Some(b'}') {
            return Ok(None);
        }
        self.pass(1).map(|()| Some(members))
    }
}

/// Reads the start of a file, unless it is empty.
pub fn head(text: &Text, settings: &Settings, context: &Context) -> Result<Option<Head>> {
    let mut walker = Walker { window: text.open(0)?, at: 0, line: 1, context };
    while walker.next(b"")?.is_some() && (walker.ahead()?.starts_with(b"//") || settings.skips(walker.ahead()?)) {
        let ahead = walker.ahead()?;
        let length = memchr::memchr2(b'\n', b'\r', ahead).unwrap_or(ahead.len());
        walker.pass(length)?;
    }
    let (offset, line) = (walker.offset(), walker.line);
    let framed = |framing, offset| Ok(Some(Head { framing, offset, line, end: None, remark: None }));
    let ahead = walker.ahead()?;
    let mut lines =
        ahead.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii_end).filter(|line| !line.is_empty());
    let Some(first) = lines.next() else { return Ok(None) };
    if settings.exact && settings.format == Some(Format::JsonLines) {
        return framed(Framing::Lines, offset);
    }
    // One bad line at the top does not make JSON Lines something else.
    let are_lines = lines.next().is_some_and(|second| second.starts_with(b"{") && second.ends_with(b"}"));
    let named_lines = text.input.format == Some(Format::JsonLines);
    match first[0] {
        b'[' if are_lines && first.ends_with(b"]") => return framed(Framing::Lines, offset),
        b'[' => return framed(Framing::Array, offset + 1),
        _ if are_lines && !first.ends_with(b"[") && !first.ends_with(b",") => return framed(Framing::Lines, offset),
        b'{' => {}
        _ if named_lines => return framed(Framing::Lines, offset),
        _ => {
            let error = broken(&walker.window, line, "the file does not start with `[` or `{`");
            return Err(error.help("if it is not JSON, set the option `format`; if it is not UTF-8, `encoding`"));
        }
    }
    let Some(members) = walker.pass_object()? else {
        return framed(
            if named_lines && !are_pretty(text, offset)? { Framing::Lines } else { Framing::Sequence },
            offset,
        );
    };
    let last_line = walker.line;
    let is_alone = walker.next(b",")?.is_none();
    let framing =
        if last_line == line && (is_alone || walker.line > line) { Framing::Lines } else { Framing::Sequence };
    let wrapped = match settings.records.as_deref() {
        Some("none") => None,
        Some(wanted) => {
            let arrays = members.iter().filter(|member| member.is_array_of(b'{') || member.is_array_of(b']'));
            let unknown = || Error::unknown("array of records", wanted, arrays.clone().map(|member| &member.key));
            let found = arrays.clone().find(|member| member.key == wanted && is_alone);
            Some(found.ok_or_else(|| unknown().context(&text.input.name))?.items.clone())
        }
        None if is_alone && !named_lines => unwrap(&members, &text.input.name)?,
        None => None,
    };
    wrapped.map_or_else(|| framed(framing, offset), |head| Ok(Some(head)))
}

/// The records in a file's only object, unless that is itself a record.
fn unwrap(members: &[Member], name: &str) -> Result<Option<Head>> {
    const USUAL_KEYS: [&str; 5] = ["data", "items", "records", "results", "rows"];
    let is_nested = |member: &Member| matches!(member.starts.0, Some(b'{' | b'['));
    // A record's own list, such as an order's lines, does not make it a wrapper.
    let is_id = |member: &Member| member.key.eq_ignore_ascii_case("id") || member.key.starts_with('~');
    if members.iter().any(|member| is_id(member) && !is_nested(member)) {
        return Ok(None);
    }
    let mut arrays: Vec<_> = members.iter().filter(|member| member.is_array_of(b'{')).collect();
    if arrays.is_empty() {
        arrays.extend(members.iter().find(|member| member.is_array_of(b']') && USUAL_KEYS.contains(&&*member.key)));
    }
    match arrays.as_slice() {
        [] if !members.is_empty() && members.iter().all(is_nested) => Err(Error::usage(format!(
            "{name} is one object that may hold columns, or records under their keys"
        ))
        .help("save it as an array of records (in pandas, `orient='records'`), or read one row with `records=none`")),
        [] => Ok(None),
        [Member { key, items, .. }] => {
            let remark =
                format!("the rows are the array `{key}`, and other keys are left out; `records=none` reads one row");
            Ok(Some(Head { remark: (members.len() > 1).then_some(remark), ..items.clone() }))
        }
        [Member { key: first, .. }, Member { key: second, .. }, ..] => {
            Err(Error::usage(format!("{name} has several arrays of records, such as `{first}` and `{second}`"))
                .help(format!("choose one with the option `records={first}`, or read one row with `records=none`")))
        }
    }
}

/// Whether the object at `offset` opens on a line of its own.
fn are_pretty(text: &Text, offset: u64) -> Result<bool> {
    let mut window = text.open(offset)?;
    window.fill(2)?;
    Ok(matches!(window.bytes.get(1), Some(b'\n' | b'\r')))
}
