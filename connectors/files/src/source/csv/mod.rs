//! Delimited text: finds a file's delimiter, its header and its first row.

mod exact;
mod footer;
pub mod header;
pub mod scan;

use std::collections::HashMap;

use graphferry_model::{Error, Result};

use self::header::Convention;
use self::scan::{Record, Splitter};
use super::block::{Block, NOT_TEXT};
use super::infer::is_typed;
use super::input::{Text, Window, count_lines};
use super::options::Settings;
use crate::format::Format;

/// How many rows are looked at to find the delimiter and the header.
const SAMPLE_ROWS: usize = 64;
const SAMPLE_BYTES: usize = 32 << 10;

/// The start of a file, understood.
#[derive(Debug, Clone, Default)]
pub struct Head {
    pub delimiter: String,
    /// One for each field of a row; empty where the header gives none.
    pub names: Vec<String>,
    /// The fields that a row must have.
    required: usize,
    /// The header as it is written, if the file has one with several names.
    header: Vec<u8>,
    /// The line of the header.
    pub header_line: u64,
    /// Where the rows start.
    pub offset: u64,
    pub line: u64,
    /// Where they end, if the option `limit` says.
    pub end: Option<u64>,
    pub has_rows: bool,
    /// The header and the first rows have every field in quotes.
    pub all_quoted: bool,
    pub remark: Option<String>,
}

/// A record near the start of a file.
#[derive(Default)]
struct Row {
    cells: Vec<String>,
    all_quoted: bool,
    is_text: bool,
    /// An empty row comes before it.
    after_gap: bool,
    start: usize,
    line: u64,
    next: usize,
    next_line: u64,
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    fn is_typed(&self, column: usize) -> bool {
        self.cells.get(column).is_some_and(|cell| is_typed(cell.as_bytes()))
    }

    fn could_be_header(&self) -> bool {
        !(0..self.cells.len()).any(|column| self.is_typed(column))
    }
}

fn splitter<'a>(delimiter: &'a str, settings: &'a Settings) -> Splitter<'a> {
    Splitter { settings, delimiter: delimiter.as_bytes(), width: 0, required: 0, quotes_all: false, header: b"" }
}

/// The first records that are neither empty nor comments, were the file delimited so.
fn sample(bytes: &[u8], ended: bool, mut line: u64, splitter: Splitter) -> Vec<Row> {
    let (mut rows, mut block, mut start, mut after_gap) = (Vec::new(), Block::default(), 0, false);
    while start < bytes.len() && rows.len() < SAMPLE_ROWS {
        block.clear();
        let length = memchr::memchr2(b'\n', b'\r', &bytes[start..]).unwrap_or(bytes.len() - start);
        let line_end = start + length;
        let next_line = (line_end + 1 + usize::from(bytes[line_end..].starts_with(b"\r\n"))).min(bytes.len());
        let is_comment = splitter.is_comment(&bytes[start..]);
        let (next, mut cells) = match splitter.record(bytes, start, ended, &mut block) {
            _ if is_comment => (next_line, Vec::new()),
            Record::Whole { next, .. } => {
                (next, block.spans.iter().map(|span| span.text(bytes, &block.unescaped)).collect())
            }
            Record::Cut if line_end + 1 >= bytes.len() => break,
            Record::Cut | Record::Bad(..) => (next_line, vec![&bytes[start..line_end]]),
        };
        let row = Row {
            cells: cells.drain(..).map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect(),
            all_quoted: block.spans.iter().all(|span| span.is_quoted()),
            is_text: std::str::from_utf8(&bytes[start..next]).is_ok() && !bytes[start..next].contains(&0),
            after_gap,
            start,
            line,
            next,
            next_line: line + count_lines(&bytes[start..next]),
        };
        (start, line, after_gap) = (next, row.next_line, row.filled() == 0 && !is_comment);
        if row.filled() > 0 || (splitter.settings.exact && row.cells.len() > 1) {
            rows.push(row);
        }
    }
    rows
}

/// The number of fields that most rows have; of equally common ones, the first.
fn usual_width(rows: &[Row]) -> usize {
    let mut counts = HashMap::new();
    for row in rows {
        *counts.entry(row.cells.len()).or_insert(0) += 1;
    }
    rows.iter().rev().map(|row| row.cells.len()).max_by_key(|width| (*width > 1, counts[width])).unwrap_or(0)
}

/// The index of the header: the first row, unless titles or comments come before a row that could be one.
fn find_header(rows: &[Row], settings: &Settings) -> usize {
    let width = usual_width(rows);
    if settings.skip.is_some() || width < 2 {
        return 0;
    }
    let is_title = |row: &Row| {
        let comment = row.cells[0].starts_with('#') && (row.cells.len() != width || row.cells[0].starts_with("# "));
        // `,name` is the header of a table with an unnamed index.
        comment || (row.filled() == 1 && !row.cells[0].is_empty())
    };
    let is_table =
        |from: usize| 4 * rows[from..].iter().filter(|row| row.cells.len() == width).count() >= 3 * (rows.len() - from);
    let fits = |index: usize| {
        let (above, row) = (&rows[..index], &rows[index]);
        let is_preface = row.after_gap && above.iter().all(|other| other.filled() < row.filled());
        let full = row.cells.len() == width && row.filled() > 1 && (index == 0 || row.could_be_header());
        // In a file of one column, a late value with a delimiter in it is no header.
        let narrow = rows.iter().filter(|other| other.filled() == 1 && !other.cells[0].starts_with('#')).count();
        let few_titles = index == 0 || narrow < rows[index..].iter().filter(|other| other.filled() > 1).count();
        full && (is_preface || (few_titles && above.iter().all(is_title))) && is_table(index)
    };
    let fitting: Vec<usize> = (0..rows.len()).filter(|index| fits(*index)).collect();
    // A comment, or `Exported,2024-05-01,,` from a spreadsheet, is the header only if no other row can be.
    let is_detail = |row: &Row| row.filled() == 2 && row.cells.len() > 2 && row.cells[2..].iter().all(String::is_empty);
    fitting
        .iter()
        .find(|index| !is_title(&rows[**index]) && !is_detail(&rows[**index]))
        .or(fitting.last())
        .copied()
        .unwrap_or(0)
}

/// The delimiter under which the header has several fields and the most rows agree with it.
fn find_delimiter(window: &Window, line: u64, tabs: bool, settings: &Settings) -> &'static str {
    let candidates = if tabs { ["\t", ",", ";", "|"] } else { [",", ";", "\t", "|"] };
    let bytes = &window.bytes;
    let present: Vec<_> = candidates.into_iter().filter(|mark| bytes.contains(&mark.as_bytes()[0])).collect();
    if present.iter().all(|mark| *mark == candidates[0]) {
        return candidates[0];
    }
    let score = |delimiter: &str| {
        let rows = sample(bytes, window.ended, line, splitter(delimiter, settings));
        let header = find_header(&rows, settings);
        let width = rows.get(header).map_or(0, |row| row.cells.len());
        let agreeing = rows.iter().skip(header).filter(|row| row.cells.len() == width).count();
        (width > 1).then_some((agreeing, width))
    };
    let scored = present.into_iter().rev().filter_map(|delimiter| Some((score(delimiter)?, delimiter)));
    scored.max_by_key(|(score, _)| *score).map_or(candidates[0], |(_, delimiter)| delimiter)
}

/// Whether a word above rows of text, such as `tags` above `a;b`, may name them all.
fn could_be_one_column(rows: &[Row]) -> bool {
    let is_word = matches!(rows[0].cells.as_slice(), [name] if !name.contains([' ', '#']));
    is_word && !rows[1].after_gap && rows.iter().all(Row::could_be_header)
}

/// Refuses a first row that is likely data, or only one of several header rows.
fn check_header(rows: &[Row]) -> Result<()> {
    let [first, rest @ ..] = rows else { return Ok(()) };
    if Convention::of(&first.cells) != Convention::Plain {
        return Ok(());
    }
    let typed_columns = |rows: &[Row]| -> Vec<usize> {
        let is_typed = |column: &usize| {
            let mut filled =
                rows.iter().filter(|row| row.cells.get(*column).is_some_and(|cell| !cell.is_empty())).peekable();
            filled.peek().is_some() && filled.all(|row| row.is_typed(*column))
        };
        (0..first.cells.len()).filter(is_typed).collect()
    };
    if !first.could_be_header()
        && typed_columns(rest).iter().all(|column| first.is_typed(*column) || first.cells[*column].is_empty())
    {
        return Err(Error::usage("the first row looks like data, not like a header")
            .help("name the columns with the option `columns=a,b,c`; if the row is a header, set `header=true`"));
    }
    if let [second, data @ ..] = rest
        && data.len() > 1
        && second.could_be_header()
    {
        let mut words: Vec<_> = typed_columns(data).into_iter().filter_map(|column| second.cells.get(column)).collect();
        words.retain(|word| !word.is_empty());
        // A first row of `n/a` repeats one word, and has a name or id as the others do.
        let is_nameless = second.cells[0].is_empty() && data.iter().all(|row| !row.cells[0].is_empty());
        if words.iter().any(|word| *word != words[0] || is_nameless || word.starts_with(['(', '['])) {
            return Err(Error::usage(format!("line {} looks like a second header row, or units", second.line)).help(format!(
                "set the option `skip={}` if it is the header, `skip_after_header=1` to leave it out, or `header=true` if it is data",
                second.line - 1
            )));
        }
    }
    Ok(())
}

/// Passes over lines, and gives the number of the next.
fn skip_lines(window: &mut Window, count: u64, mut line: u64, settings: &Settings) -> Result<u64> {
    for _ in 0..count {
        let (_, next) = window.line_end(0, settings.sizes.record)?;
        if next == 0 {
            break;
        }
        window.advance(next);
        line += 1;
    }
    Ok(line)
}

/// The names in the option `columns`.
pub fn given_names(settings: &Settings) -> Option<Vec<String>> {
    Some(listed(settings.columns.as_ref()?, settings))
}

/// The items of an option, which is punctuated in the usual way whatever the file is.
fn listed(option: &str, settings: &Settings) -> Vec<String> {
    let usual = Settings {
        quote: Some(b'"'),
        escape: None,
        comment: None,
        skip_matching: None,
        trim: true,
        ..settings.clone()
    };
    sample(option.as_bytes(), true, 1, splitter(",", &usual)).pop().unwrap_or_default().cells
}

/// Reads the start of a file, unless it is empty. `known` is the head of its separate header file.
pub fn head(text: &Text, known: Option<&Head>, settings: &Settings) -> Result<Option<Head>> {
    if settings.exact {
        return exact::head(text, settings);
    }
    let mut window = text.open(0)?;
    let mut line = skip_lines(&mut window, settings.skip.unwrap_or(0), 1, settings)?;
    let (end, _) = window.line_end(0, settings.sizes.record)?;
    let first = String::from_utf8_lossy(&window.bytes[..end]).trim_matches('"').to_ascii_lowercase();
    let stated = first.strip_prefix("sep=").and_then(|rest| rest.chars().next()).filter(|mark| !mark.is_alphanumeric());
    line = skip_lines(&mut window, stated.is_some().into(), line, settings)?;
    window.fill(SAMPLE_BYTES)?;
    let (delimiter, mut rows) = loop {
        let given =
            settings.delimiter.clone().or(stated.map(String::from)).or(known.map(|head| head.delimiter.clone()));
        let tabs = text.input.format == Some(Format::Tsv);
        let delimiter = given.unwrap_or_else(|| find_delimiter(&window, line, tabs, settings).to_owned());
        let rows = sample(&window.bytes, window.ended, line, splitter(&delimiter, settings));
        if rows.len() > 8 || window.ended || window.bytes.len() > settings.sizes.record {
            break (delimiter, rows);
        }
        window.grow(0)?;
    };
    if rows.is_empty() {
        return if window.ended { Ok(None) } else { Err(window.too_long(settings.sizes.record)) };
    }

    let has_header = known.is_none() && settings.header.unwrap_or(settings.columns.is_none());
    let skipped = if has_header { find_header(&rows, settings) } else { 0 };
    if skipped == 1 && settings.delimiter.is_none() && delimiter != "," && could_be_one_column(&rows) {
        let error = Error::usage("this line could be a title, or the header of a single column")
            .help("for a title, set the option `skip=1`; for a single column, `delimiter=,`");
        return Err(error.at(&*text.input.name, rows[0].line, None));
    }
    let rows = rows.split_off(skipped);
    let (top, data) = (&rows[0], &rows[usize::from(has_header)..]);
    let at_top = |error: Error| error.at(&*text.input.name, top.line, None);
    if has_header && !top.is_text {
        return Err(at_top(Error::usage(NOT_TEXT)));
    }
    let mut names = match (known, given_names(settings)) {
        (Some(known), _) => known.names.clone(),
        (_, Some(names)) => names,
        _ if has_header => top.cells.clone(),
        _ => (1..=usual_width(&rows)).map(|number| format!("column_{number}")).collect(),
    };
    if has_header && settings.header.is_none() {
        check_header(&rows[..if settings.skip_after_header > 0 { 1 } else { rows.len() }]).map_err(at_top)?;
    }
    if let Some(name) = names.first_mut().filter(|name| name.starts_with("# ")) {
        name.drain(..2);
    }
    // Every row ends in a delimiter, and the header does not.
    let width = usual_width(data);
    let padded = |row: &Row| row.cells.len() == width && row.cells.iter().skip(names.len()).all(String::is_empty);
    let required = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    if width > names.len() && (settings.may_be_wider || data.len() > 1 && data.iter().all(padded)) {
        names.resize(width, String::new());
    }
    let all_quoted = rows.iter().all(|row| row.all_quoted);
    let (start, line) = if has_header { (top.next, top.next_line) } else { (top.start, top.line) };
    let is_telling = has_header && top.filled() > 1;
    let header = if is_telling { window.bytes[top.start..top.next].trim_ascii_end().to_vec() } else { Vec::new() };
    window.advance(start);
    let line = skip_lines(&mut window, settings.skip_after_header, line, settings)?;
    let remark = (skipped > 0).then(|| format!("the header is on line {}, and what is above it is left out", top.line));
    let (header_line, offset, has_rows) = (top.line, window.offset, !data.is_empty());
    Ok(Some(Head {
        delimiter,
        names,
        required,
        header,
        header_line,
        offset,
        line,
        end: None,
        has_rows,
        all_quoted,
        remark,
    }))
}

impl Head {
    pub fn splitter<'a>(&'a self, settings: &'a Settings) -> Splitter<'a> {
        Splitter {
            width: self.names.len(),
            required: if settings.short_rows { 0 } else { self.required },
            quotes_all: self.all_quoted,
            header: &self.header,
            ..splitter(&self.delimiter, settings)
        }
    }
}
