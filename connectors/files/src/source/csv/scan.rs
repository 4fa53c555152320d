//! Cuts delimited text into records.
//!
//! Lines without quotes are split by a bit mask of their special bytes. Any other record is read
//! byte by byte. A record that turns out bad costs only its first line, so that an unclosed quote
//! cannot swallow the rows after it.

use graphferry_model::Result;
use memchr::{memchr2, memmem};

use crate::source::block::{Block, NOT_TEXT, Scanner, Span};
use crate::source::input::{Window, count_lines};
use crate::source::options::Settings;

/// How one file is punctuated.
#[derive(Clone, Copy)]
pub struct Splitter<'a> {
    pub settings: &'a Settings,
    pub delimiter: &'a [u8],
    /// The fields in a row.
    pub width: usize,
    /// The fields that a row must have. The others have no name.
    pub required: usize,
    /// The file quotes every field, so `"",""` is an empty row.
    pub quotes_all: bool,
    /// The text of the header, which files that were joined repeat.
    pub header: &'a [u8],
}

/// How reading one record ended.
pub enum Record {
    /// Its text ends at `end`, and the next record starts at `next`.
    Whole { end: usize, next: usize },
    /// The field with this index is wrongly quoted.
    Bad(usize, &'static str),
    /// More bytes are needed.
    Cut,
}

const BOM: &[u8] = "\u{feff}".as_bytes();
const REPEATED_HEADER: &str = "the row repeats the header; rather than join files, name their folder or a pattern";
const UNCLOSED: &str = "a quote is not closed";
const STRAY: &str =
    "text follows a closing quote; double the quotes inside a value, or set the option `escape` or `quote`";

/// A bit for each of up to 64 bytes that is one of `special`. Written so that it compiles to SIMD.
#[inline(always)]
fn mask(bytes: &[u8], special: [u8; 3]) -> u64 {
    let mut padded = [b'a'; 64];
    let chunk = bytes.first_chunk::<64>().unwrap_or_else(|| {
        padded[..bytes.len()].copy_from_slice(bytes);
        &padded
    });
    let mut flags = [0; 64];
    for (flag, &byte) in flags.iter_mut().zip(chunk) {
        let listed = (byte == special[0]) | (byte == special[1]) | (byte == special[2]);
        *flag = u8::from(listed | (byte == b'\n') | (byte == b'\r'));
    }
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |mask, (index, eight)| mask | gather(eight) << (8 * index))
}

impl Splitter<'_> {
    /// Takes ordinary lines, up to the first that needs care or starts at `limit`.
    fn plain_lines(&self, bytes: &[u8], limit: usize, block: &mut Block) {
        let &[delimiter] = self.delimiter else { return };
        let special = [delimiter, self.settings.quote.unwrap_or(b'\n'), self.settings.escape.unwrap_or(b'\n')];
        let comment = self.settings.comment.as_deref().map_or(b' ', |prefix| prefix.as_bytes()[0]);
        let heading = self.header.first().copied().unwrap_or(b' ');
        let (mut line_start, mut field_start) = (block.length, block.length);
        let mut kept = block.spans.len();
        'lines: for base in (line_start..bytes.len()).step_by(64) {
            let mut found = mask(&bytes[base..], special);
            while found != 0 {
                let at = base + found.trailing_zeros() as usize;
                found &= found - 1;
                let Some(&byte) = bytes.get(at) else { break 'lines };
                if byte == delimiter {
                    block.spans.push(Span::bare(field_start, at));
                    field_start = at + 1;
                    continue;
                }
                let next = match (byte, bytes.get(at + 1)) {
                    // The LF of a CRLF that is already dealt with.
                    (b'\n', _) if at < field_start => continue,
                    (b'\n', _) => at + 1,
                    (b'\r', Some(b'\n')) => at + 2,
                    (b'\r', Some(_)) => at + 1,
                    _ => break 'lines,
                };
                block.spans.push(Span::bare(field_start, at));
                let first = bytes[line_start];
                let doubtful = first <= b' ' || [delimiter, comment, heading, BOM[0]].contains(&first);
                if block.spans.len() != kept + self.width
                    || (doubtful && self.is_filler(&bytes[line_start..at]))
                    || self.settings.skips(&bytes[line_start..at])
                {
                    break 'lines;
                }
                kept = block.spans.len();
                block.lines.push(block.next_line);
                block.next_line += 1;
                (line_start, field_start) = (next, next);
                if next >= limit {
                    break 'lines;
                }
            }
        }
        block.spans.truncate(kept);
        block.has_bare |= line_start > block.length;
        block.length = line_start;
    }

    fn is_filler(&self, line: &[u8]) -> bool {
        let is_blank = |byte: &u8| byte.is_ascii_whitespace() || self.delimiter == [*byte];
        self.is_comment(line) || line.iter().all(is_blank) || self.is_header(line)
    }

    fn is_header(&self, line: &[u8]) -> bool {
        !self.header.is_empty() && line.strip_prefix(BOM).unwrap_or(line).trim_ascii_end() == self.header
    }

    /// Whether the fields that a row has too many, if any, may be dropped.
    pub fn can_cut(&self, fields: &[Span]) -> bool {
        let Settings { long_rows, drops_only_empty, .. } = *self.settings;
        fields.iter().skip(self.width).all(|span| long_rows && (span.len() == 0 || !drops_only_empty))
    }

    /// A field that a short row lacks.
    pub fn padding(&self) -> Span {
        if self.settings.pads_with_empty { Span::default() } else { Span::MISSING }
    }

    pub fn is_comment(&self, line: &[u8]) -> bool {
        self.settings.comment.as_ref().is_some_and(|prefix| line.starts_with(prefix.as_bytes()))
            || self.settings.skips(line)
            || self.settings.spark && line.trim_ascii().is_empty()
    }

    #[inline]
    fn is_delimiter(&self, rest: &[u8]) -> bool {
        rest.first() == self.delimiter.first() && (self.delimiter.len() == 1 || rest.starts_with(self.delimiter))
    }

    /// Appends the fields of the record at `start` to the block. `ended` says that no bytes follow.
    pub fn record(&self, bytes: &[u8], start: usize, ended: bool, block: &mut Block) -> Record {
        let Settings { quote, escape, lazy_quotes, exact, trim, .. } = *self.settings;
        let after_spaces = |from: usize| {
            if exact && !trim {
                return from;
            }
            let is_space = |at: &usize| matches!(bytes[*at], b' ' | b'\t') && !self.is_delimiter(&bytes[*at..]);
            from + (from..bytes.len()).take_while(is_space).count()
        };
        let ends_field =
            |at: usize| matches!(bytes.get(at), None | Some(b'\n' | b'\r')) || self.is_delimiter(&bytes[at..]);
        let (mut at, mut field) = (start, 0);
        loop {
            let opening = after_spaces(at);
            if let Some(quote) = quote.filter(|quote| bytes.get(opening) == Some(quote)) {
                let (mut closing, mut escaped) = (opening + 1, false);
                loop {
                    let rest = bytes.get(closing..).unwrap_or_default();
                    let Some(length) = memchr2(quote, escape.unwrap_or(quote), rest) else {
                        return if ended { Record::Bad(field, UNCLOSED) } else { Record::Cut };
                    };
                    closing += length;
                    let is_single = bytes[closing] == quote && bytes.get(closing + 1) != Some(&quote);
                    if is_single && (!lazy_quotes || ends_field(after_spaces(closing + 1))) {
                        break;
                    }
                    (closing, escaped) = (closing + 2, true);
                }
                at = after_spaces(closing + 1);
                if !ends_field(at) {
                    return match (!ended && bytes.len() - at < self.delimiter.len(), count_lines(&bytes[opening..at])) {
                        (true, _) => Record::Cut,
                        (false, 0) => Record::Bad(field, STRAY),
                        (false, _) => Record::Bad(field, UNCLOSED),
                    };
                }
                let span = self.span(bytes, opening + 1, closing, escaped.then_some(quote), block);
                block.spans.push(span.quoted());
            } else {
                let (from, mut escaped) = (at, false);
                let escape = escape.filter(|_| !self.settings.escapes_only_quotes);
                while !ends_field(at) {
                    let escapes = Some(bytes[at]) == escape && at + 1 < bytes.len();
                    (at, escaped) = (at + 1 + usize::from(escapes), escaped | escapes);
                }
                let is_null = escaped && self.settings.null.as_deref().map(str::as_bytes) == Some(&bytes[from..at]);
                let span = self.span(bytes, from, at, escape.filter(|_| escaped && !is_null), block);
                block.spans.push(span);
            }
            match bytes[at..] {
                [] | [b'\r'] if !ended => return Record::Cut,
                [] => return Record::Whole { end: at, next: at },
                [b'\r', b'\n', ..] => return Record::Whole { end: at, next: at + 2 },
                [b'\r' | b'\n', ..] => return Record::Whole { end: at, next: at + 1 },
                _ => (at, field) = (at + self.delimiter.len(), field + 1),
            }
        }
    }

    /// The span of a field, which is copied without its escapes if it has a `doubled` character.
    #[inline]
    fn span(&self, bytes: &[u8], start: usize, end: usize, doubled: Option<u8>, block: &mut Block) -> Span {
        let Some(doubled) = doubled else { return Span::bare(start, end) };
        let copy = block.unescaped.len();
        let mut rest = bytes[start..end].iter().copied();
        while let Some(byte) = rest.next() {
            let is_escape = Some(byte) == self.settings.escape;
            if byte != doubled && !is_escape {
                block.unescaped.push(byte);
                continue;
            }
            match rest.next() {
                Some(next) if is_escape && self.settings.escapes_only_quotes && next != doubled && next != byte => {
                    block.unescaped.extend([byte, next])
                }
                Some(b'n') if is_escape => block.unescaped.push(b'\n'),
                Some(b'r') if is_escape => block.unescaped.push(b'\r'),
                Some(b't') if is_escape => block.unescaped.push(b'\t'),
                // `C:\data` keeps its backslash, and a lazy quote stays too.
                Some(next) if next.is_ascii_alphanumeric() || !next.is_ascii() || !is_escape && next != doubled => {
                    block.unescaped.extend([byte, next])
                }
                next => block.unescaped.push(next.unwrap_or(byte)),
            }
        }
        Span::bare(copy, block.unescaped.len()).unescaped()
    }

    /// Takes one record of any kind.
    fn any_record(&self, window: &mut Window, check_text: bool, block: &mut Block) -> Result<()> {
        let (start, kept, line) = (block.length, block.spans.len(), block.next_line);
        let longest = self.settings.sizes.record;
        let (line_end, next_line) = window.line_end(start, longest)?;
        (block.length, block.next_line) = (next_line, line + 1);
        if self.is_comment(&window.bytes[start..line_end]) {
            return Ok(());
        }
        if self.is_header(&window.bytes[start..line_end]) {
            block.reject(line, None, REPEATED_HEADER, &window.bytes[start..line_end]);
            return Ok(());
        }
        let record = loop {
            // The bound makes the outcome the same however much the window happens to hold.
            let bound = if self.settings.multiline == Some(false) { line_end } else { start + longest + 2 };
            let ended = bound == line_end || (window.ended && window.bytes.len() <= bound);
            match self.record(&window.bytes[..bound.min(window.bytes.len())], start, ended, block) {
                Record::Cut if window.bytes.len() >= bound => break Record::Bad(block.spans.len() - kept, UNCLOSED),
                Record::Cut => window.grow(start)?,
                record => break record,
            }
            block.spans.truncate(kept);
        };
        let bytes = &window.bytes;
        let (end, column, reason) = match record {
            Record::Whole { end, next } => {
                let (fields, text) = (&block.spans[kept..], &bytes[start..end]);
                let breaks = if end > line_end { count_lines(text) } else { 0 };
                let is_blank = |span: &Span| match span.is_quoted() {
                    true => span.len() == 0 && self.quotes_all,
                    false => span.text(bytes, &block.unescaped).trim_ascii().is_empty(),
                };
                let exact = self.settings.exact;
                let fits = fields.len() >= self.required && self.can_cut(fields);
                let is_empty = if exact { text.is_empty() } else { fields.iter().all(is_blank) };
                // Readers skip bare delimiters, so writers put a row of nulls in quotes.
                let are_nulls = !exact && fields.iter().all(|span| span.is_quoted() && span.len() == 0);
                if is_empty || (fits && are_nulls) {
                    block.spans.truncate(kept);
                    if fits && (!is_empty || self.settings.empty_rows) {
                        block.spans.resize(kept + self.width, Span::default());
                        block.lines.push(line);
                    } else {
                        block.empty_rows += u64::from(fits && !exact);
                    }
                    return Ok(());
                }
                if fits && breaks > 0 {
                    (block.length, block.next_line) = (next, line + 1 + breaks);
                }
                if !fits && breaks > 0 {
                    (line_end, None, format!("{UNCLOSED}, or the row does not have {} fields", self.required))
                } else if !fits {
                    (
                        end,
                        None,
                        format!(
                            "expected {} fields, found {}",
                            if self.required == 0 { self.width } else { self.required },
                            fields.len()
                        ),
                    )
                } else if breaks > 0 && self.looks_like_rows(text, breaks) {
                    let reason = "a quoted value runs over lines that each look like a row; close the quote, or if the \
                                  value is meant so, set the option `multiline=true`";
                    (end, None, reason.to_owned())
                } else if check_text && std::str::from_utf8(text).is_err() {
                    let is_bad = |span: &Span| std::str::from_utf8(span.text(bytes, &block.unescaped)).is_err();
                    (end, fields.iter().position(is_bad), NOT_TEXT.to_owned())
                } else {
                    block.has_bare |= fields[..self.required].iter().any(|span| !span.is_quoted());
                    block.spans.resize(kept + self.width, self.padding());
                    block.lines.push(line);
                    return Ok(());
                }
            }
            Record::Bad(field, reason) => (line_end, Some(field), reason.to_owned()),
            Record::Cut => (line_end, None, UNCLOSED.to_owned()),
        };
        block.spans.truncate(kept);
        block.reject(line, column, reason, &bytes[start..end]);
        Ok(())
    }

    /// Whether two stray quotes are a likelier story than one value with line breaks.
    fn looks_like_rows(&self, text: &[u8], breaks: u64) -> bool {
        /// Fewer delimiters than this line up by chance.
        const TELLING: usize = 6;
        let mut lines = text.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
        self.settings.multiline.is_none()
            && (breaks as usize + 1) * (self.width - 1) >= TELLING
            && lines.all(|line| memmem::find_iter(line, self.delimiter).count() + 1 == self.width)
    }
}

impl Scanner for Splitter<'_> {
    fn scan(&mut self, window: &mut Window, limit: usize, block: &mut Block) -> Result<()> {
        let first_line = block.next_line;
        block.width = self.width;
        // Text is validated a block at a time, and a record at a time only where that fails.
        for check_text in [false, true] {
            block.clear();
            block.next_line = first_line;
            let has_more = |window: &Window, block: &Block| block.length < limit.min(window.bytes.len());
            // Where the last line needed care the next one likely does, as in a file that quotes all text.
            let mut misses = 0_u32;
            while has_more(window, block) {
                let before = block.length;
                if !check_text && (misses < 2 || misses.is_multiple_of(16)) {
                    self.plain_lines(&window.bytes, limit, block);
                }
                misses = if block.length == before { misses + 1 } else { 0 };
                if has_more(window, block) {
                    self.any_record(window, check_text, block)?;
                }
            }
            if simdutf8::basic::from_utf8(&window.bytes[..block.length]).is_ok() {
                break;
            }
        }
        self.remove_footer(window, block)
    }
}
