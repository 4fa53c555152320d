//! Everything that a person reads.

mod comparison;
pub mod log;
pub mod plan;
mod progress;
mod report;

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use comfy_table::{CellAlignment, Table, presets};
pub use comparison::{changes, differences, verdict};
use graphferry_job::{JobFile, hide_secrets};
use graphferry_model::{Error, ErrorKind, Place, Result};
use indicatif::HumanCount;
pub use plan::{plan, schema};
pub use progress::Terminal;
pub use report::report;
use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;

/// Writes a command's result to standard output.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    Ok(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())?)
}

/// Writes our own lines to standard error. A run goes on even if nobody reads them.
pub fn say(lines: &str) {
    if log::is_on() {
        return log::write("info", "note", lines, Value::Null);
    }
    write_error_stream(&lines.split('\n').map(printable).collect::<Vec<_>>().join("\n"));
}

fn write_error_stream(text: &str) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Users' text with whatever could steer a terminal, or fake a line, spelled out.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A path from the current folder, if it is inside it.
pub fn near(path: &Path) -> &Path {
    std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok()).unwrap_or(path)
}

/// Text in bold red, where the stream shows colour.
fn alarming(text: &str, stream: &impl IsTerminal) -> String {
    let is_plain = std::env::var_os("NO_COLOR").is_some_and(|set| !set.is_empty())
        || std::env::var_os("TERM").is_none_or(|name| name == "dumb");
    if stream.is_terminal() && !is_plain { format!("\x1b[1;31m{text}\x1b[0m") } else { text.to_owned() }
}

/// `1 row`, `1,200 rows`.
fn rows(count: u64) -> String {
    format!("{} row{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// Lines of cells in columns. Those from `first_number` on are aligned to the right.
fn columns(lines: impl IntoIterator<Item = Vec<String>>, first_number: usize) -> Vec<String> {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.add_rows(lines.into_iter().map(|cells| cells.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        column.set_cell_alignment(if index < first_number { CellAlignment::Left } else { CellAlignment::Right });
    }
    table.lines().map(|line| line.trim_end().to_owned()).collect()
}

/// Prints an error: what, where, the line if it is in the job file, and the fix.
pub fn error(error: &Error, file: Option<&JobFile>) {
    if error.kind == ErrorKind::ClosedPipe {
        return;
    }
    if log::is_on() {
        let mut fields = json!({ "help": error.help.as_deref().map(hide_secrets) });
        if let Some(Place::File { name, line, column }) = &error.place {
            (fields["file"], fields["line"], fields["column"]) = (json!(name), json!(line), json!(column));
        }
        return log::write("error", "error", &hide_secrets(&error.message), fields);
    }
    let clean = |text: &str| hide_secrets(text).lines().map(printable).collect::<Vec<_>>().join("\n    ");
    let mut text = format!("{} {}", alarming("error:", &io::stderr()), clean(&error.message));
    if let Some(place @ Place::File { name, line, column }) = &error.place {
        let gutter = " ".repeat(line.to_string().len());
        let at_column = column.map(|column| format!(":{column}")).unwrap_or_default();
        let _ = write!(text, "\n{gutter} --> {}:{line}{at_column}", printable(name));
        if let Some(snippet) = file.and_then(|file| file.snippet(place)) {
            let (shown, offset) = window(&snippet, column.unwrap_or(1).saturating_sub(1) as usize);
            let _ = write!(text, "\n {line} | {shown}\n {gutter} | {}^", " ".repeat(offset));
        }
    }
    if let Some(help) = &error.help {
        let _ = write!(text, "\n  help: {}", clean(help));
    }
    write_error_stream(&text);
}

/// The part of a line around a character, and how wide the text before that character is.
fn window(line: &str, at: usize) -> (String, usize) {
    const SIDE: usize = 70;
    let start = at.min(line.chars().count()).saturating_sub(SIDE);
    let part = |length| printable(&line.chars().skip(start).take(length).collect::<String>());
    (part(2 * SIDE), part(at - start).width())
}
