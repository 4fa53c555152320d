//! The words, strings and keys of a HOCON text.

use std::rc::Rc;

use graphferry_job::tree::Position;
use graphferry_model::Result;

use super::check_depth;

/// What text outside quotes cannot hold.
const RESERVED: &str = "$\"{}[]:=,+#`^?!@*&\\";

pub struct Scanner<'a> {
    pub rest: &'a str,
    pub at: Position,
}

fn is_space(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

impl<'a> Scanner<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        for c in taken.chars() {
            self.at = if c == '\n' { Position(self.at.0 + 1, 1) } else { Position(self.at.0, self.at.1 + 1) };
        }
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()))
    }

    pub fn eat(&mut self, mark: &str) -> bool {
        let found = self.rest.starts_with(mark);
        self.take(if found { mark.len() } else { 0 });
        found
    }

    /// The spaces that come next on this line.
    pub fn spaces(&mut self) -> &'a str {
        self.take_while(|c| is_space(c) && c != '\n')
    }

    /// Skips spaces, comments and line ends, and tells whether a line ended.
    pub fn skip(&mut self) -> bool {
        let line = self.at.0;
        self.take_while(is_space);
        while self.eat("#") || self.eat("//") {
            self.take_while(|c| c != '\n');
            self.take_while(is_space);
        }
        self.at.0 > line
    }

    /// The text without quotes that comes next, which may be none.
    pub fn word(&mut self) -> &'a str {
        let rest = self.rest;
        let is_exponent =
            |at: usize| rest[..at].ends_with(['e', 'E']) && format!("{}+1", &rest[..at]).parse::<f64>().is_ok();
        let end = rest.char_indices().find(|&(at, c)| match c {
            '+' => !is_exponent(at),
            _ => is_space(c) || RESERVED.contains(c) || rest[at..].starts_with("//"),
        });
        self.take(end.map_or(rest.len(), |(at, _)| at))
    }

    /// The text in quotes that comes next, if any does.
    pub fn quoted(&mut self) -> Result<Option<String>> {
        let at = self.at;
        if self.eat("\"\"\"") {
            let Some(end) = self.rest.find("\"\"\"") else {
                return at.refuse("these quotes are never closed", "end the text with `\"\"\"`");
            };
            let text = self.take(self.rest.len() - self.rest[end..].trim_start_matches('"').len());
            return Ok(Some(text[..text.len() - 3].to_owned()));
        }
        if !self.rest.starts_with('"') {
            return Ok(None);
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            let help = "close the quotes on this line, and write `\\\\` for a backslash and `\\t` for a tab";
            return at.refuse("this text in quotes is not valid", help);
        };
        self.take(strings.byte_offset());
        Ok(Some(text))
    }

    /// A key, or several with the separator between them.
    pub fn path(&mut self, separator: &str) -> Result<Vec<Rc<str>>> {
        let at = self.at;
        let mut keys: Vec<Option<String>> = vec![None];
        self.spaces();
        let mut spaces = "";
        loop {
            let mut append = |starts_key: bool, text: &str, quoted: bool| {
                keys.extend(starts_key.then_some(None));
                if let Some(key) = keys.last_mut().filter(|_| quoted || !text.is_empty()) {
                    key.get_or_insert_default().push_str(text);
                }
            };
            if let Some(text) = self.quoted()? {
                append(false, &format!("{spaces}{text}"), true);
            } else {
                let word = self.word();
                if word.is_empty() {
                    break;
                }
                append(false, spaces, false);
                word.split(separator).enumerate().for_each(|(index, text)| append(index > 0, text, false));
            }
            check_depth(keys.len(), at)?;
            spaces = self.spaces();
        }
        match keys.iter().map(|key| key.as_deref().map(Rc::from)).collect() {
            Some(path) => Ok(path),
            None if keys.len() == 1 => self.unexpected("a key"),
            None => at.refuse(format!("this key lacks a name beside a `{separator}`"), "put the key in quotes"),
        }
    }

    /// Refuses what comes next without showing it, since it may be part of a password.
    pub fn unexpected<T>(&self, expected: &str) -> Result<T> {
        let help = match self.rest.chars().next() {
            None => return self.at.refuse(format!("expected {expected}, but the file ends"), "add what is missing"),
            Some('{' | '}' | '[' | ']' | ',') => "check the brackets and commas up to here",
            Some('，' | '：') => "use an ordinary comma or colon",
            _ => "put text that holds punctuation in straight double quotes, and each key on its own line",
        };
        self.at.refuse(format!("expected {expected} here"), help)
    }
}
