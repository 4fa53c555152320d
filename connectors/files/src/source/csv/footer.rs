//! The totals or the note at the end of many a spreadsheet.

use graphferry_model::Result;

use super::scan::Splitter;
use crate::source::block::Block;
use crate::source::infer::is_typed;
use crate::source::input::Window;

const WORDS: [&str; 12] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "итого", "合计", "总计", "合計"];

const NOTES: [&str; 4] = ["Source: ", "Sources: ", "Note: ", "Notes: "];

const REASON: &str = "the last row looks like totals or a note; set the option `footer=true` to leave it out, or \
     `footer=false` if it is data";

/// Whether the cells are a word such as `Total` and then only amounts, or a lone `Source: …`.
fn is_footer<'a>(cells: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut filled = cells.map(<[u8]>::trim_ascii).filter(|cell| !cell.is_empty()).peekable();
    let is_word = |cell| WORDS.contains(&String::from_utf8_lossy(cell).trim_end_matches(':').to_lowercase().as_str());
    let is_amount = |cell: &[u8]| {
        is_typed(String::from_utf8_lossy(cell).trim_matches(['$', '€', '£', '¥', '%', ' ']).as_bytes()) || cell == b"-"
    };
    match (filled.next(), filled.peek()) {
        (Some(only), None) => NOTES.iter().any(|start| only.starts_with(start.as_bytes())),
        (first, _) => first.is_some_and(is_word) && filled.all(is_amount),
    }
}

impl Splitter<'_> {
    /// Takes the file's last row out of its block, if it is a footer.
    pub(super) fn remove_footer(&self, window: &mut Window, block: &mut Block) -> Result<()> {
        /// A header and two rows come before any sum.
        const FIRST_LINE: u64 = 4;
        let Some(&line) = block.lines.last().filter(|line| **line >= FIRST_LINE) else { return Ok(()) };
        let first = block.spans.len() - self.width;
        let is_last_record = block.malformed.last().is_none_or(|record| record.line < line);
        let texts = block.spans[first..].iter().map(|span| span.text(&window.bytes, &block.unescaped));
        if self.settings.footer == Some(false) || self.width < 2 || !is_last_record || !is_footer(texts.clone()) {
            return Ok(());
        }
        let text = texts.collect::<Vec<_>>().join(self.delimiter);
        if self.only_blanks_follow(window, block.length)? {
            block.spans.truncate(first);
            block.lines.pop();
            if self.settings.footer.is_none() {
                block.reject(line, None, REASON, &text);
            }
        }
        Ok(())
    }

    fn only_blanks_follow(&self, window: &mut Window, start: usize) -> Result<bool> {
        let is_blank = |byte: &u8| byte.is_ascii_whitespace() || self.delimiter.contains(byte);
        while window.bytes[start..].iter().all(is_blank) {
            if window.ended || window.bytes.len() - start > self.settings.sizes.record {
                return Ok(true);
            }
            window.grow(start)?;
        }
        Ok(false)
    }
}
