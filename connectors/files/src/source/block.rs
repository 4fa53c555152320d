//! Records cut into cells: what CSV and JSON have in common.

use graphferry_model::Result;

use super::input::Window;

/// Where a cell's text is. The default is a null.
#[derive(Debug, Clone, Copy, Default)]
pub struct Span {
    start: u32,
    /// The length, below the flags.
    rest: u32,
}

impl Span {
    const QUOTED: u32 = 1 << 31;
    /// The text had escapes, so it is in [`Block::unescaped`].
    const UNESCAPED: u32 = 1 << 30;
    /// A field that a short row lacks. No other empty text is unescaped.
    pub const MISSING: Self = Self { start: 0, rest: Self::UNESCAPED };

    #[inline]
    pub fn bare(start: usize, end: usize) -> Self {
        Self { start: start as u32, rest: (end - start) as u32 }
    }

    pub fn quoted(self) -> Self {
        Self { rest: self.rest | Self::QUOTED, ..self }
    }

    pub fn unescaped(self) -> Self {
        Self { rest: self.rest | Self::UNESCAPED, ..self }
    }

    #[inline]
    pub fn is_quoted(self) -> bool {
        self.rest & Self::QUOTED != 0
    }

    #[inline]
    pub fn len(self) -> usize {
        (self.rest & (Self::UNESCAPED - 1)) as usize
    }

    #[inline]
    pub fn text<'a>(self, bytes: &'a [u8], unescaped: &'a [u8]) -> &'a [u8] {
        let bytes = if self.rest & Self::UNESCAPED == 0 { bytes } else { unescaped };
        &bytes[self.start as usize..][..self.len()]
    }
}

/// A record whose cells cannot be told apart.
#[derive(Debug)]
pub struct Malformed {
    pub line: u64,
    /// The index of the column at fault.
    pub column: Option<usize>,
    pub reason: String,
    pub text: String,
}

/// The reason for a record with bytes that are not text.
pub const NOT_TEXT: &str = "the text is not valid UTF-8; if the file is in another encoding, set the option `encoding`, such as `windows-1252`";

/// The records at the start of a window.
#[derive(Debug, Default)]
pub struct Block {
    /// The cells, row after row.
    pub spans: Vec<Span>,
    /// The cells in a row.
    pub width: usize,
    pub unescaped: Vec<u8>,
    /// The line on which each row starts.
    pub lines: Vec<u64>,
    pub malformed: Vec<Malformed>,
    /// The rows of bare delimiters that were left out.
    pub empty_rows: u64,
    /// The bytes of the window that the records take.
    pub length: usize,
    /// The line on which the next record starts.
    pub next_line: u64,
    /// Some cell has no quotes.
    pub has_bare: bool,
}

impl Block {
    /// Empties it, and keeps its memory and its place.
    pub fn clear(&mut self) {
        self.spans.clear();
        self.unescaped.clear();
        self.lines.clear();
        self.malformed.clear();
        (self.empty_rows, self.length) = (0, 0);
    }

    pub fn reject(&mut self, line: u64, column: Option<usize>, reason: impl Into<String>, text: &[u8]) {
        self.malformed.push(Malformed { line, column, reason: reason.into(), text: lossless(text) });
    }
}

/// Text in which bytes that are not UTF-8 show as `\xNN`.
fn lossless(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Cuts a text into records. What it finds depends only on where it starts.
pub trait Scanner: Send {
    /// Fills an empty block with the records that start in the window's first `limit` bytes, or
    /// with the first of them. It leaves the block's length at zero only at the end of the text.
    fn scan(&mut self, window: &mut Window, limit: usize, block: &mut Block) -> Result<()>;

    /// The name of each column so far, where the records carry them.
    fn keys(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What makes a cell null, and what is cut from it.
#[derive(Debug, Clone, Copy, Default)]
pub struct CellRules<'a> {
    pub trim: bool,
    pub null: Option<&'a str>,
    /// Quotes say nothing, as when every cell of the file has them.
    pub all_quoted: bool,
    /// An empty cell is text.
    pub empty_text: bool,
}

/// Text without the spaces around it, which are no-break ones if it was copied from a web page.
fn trim(mut text: &[u8]) -> &[u8] {
    loop {
        match text.trim_ascii() {
            [0xc2, 0xa0, rest @ ..] | [rest @ .., 0xc2, 0xa0] => text = rest,
            trimmed => return trimmed,
        }
    }
}

/// A value as it was written.
#[derive(Debug, Clone, Copy)]
pub struct Cell<'a> {
    pub text: &'a [u8],
    pub quoted: bool,
}

/// One column of a block.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub bytes: &'a [u8],
    pub block: &'a Block,
    pub column: usize,
    pub rules: CellRules<'a>,
}

impl<'a> Cells<'a> {
    pub fn len(self) -> usize {
        self.block.lines.len()
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Option<Cell<'a>> {
        let span = self.block.spans[row * self.block.width + self.column];
        let (mut text, quoted) = (span.text(self.bytes, &self.block.unescaped), span.is_quoted());
        if !quoted || self.rules.all_quoted {
            // As signed numbers, the bytes that are not ASCII are below a space too.
            let may_be_space = |byte: &u8| byte.cast_signed() <= b' '.cast_signed();
            if self.rules.trim
                && !quoted
                && (text.first().is_some_and(may_be_space) || text.last().is_some_and(may_be_space))
            {
                text = trim(text);
            }
            let is_null = text.is_empty() && (!self.rules.empty_text || span.rest == Span::MISSING.rest);
            if is_null || self.rules.null.is_some_and(|null| null.as_bytes() == text) {
                return None;
            }
        }
        Some(Cell { text, quoted })
    }

    /// The text of each cell that is not null. `iter().flatten()` does the same, but is not inlined.
    #[inline(always)]
    pub fn texts(self) -> impl Iterator<Item = &'a [u8]> {
        Texts { cells: self, rows: 0..self.len() }
    }

    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = Option<Cell<'a>>> {
        (0..self.len()).map(
            #[inline(always)]
            move |row| self.get(row),
        )
    }
}

struct Texts<'a> {
    cells: Cells<'a>,
    rows: std::ops::Range<usize>,
}

impl<'a> Iterator for Texts<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(cell) = self.cells.get(self.rows.next()?) {
                return Some(cell.text);
            }
        }
    }
}
