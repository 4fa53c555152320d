//! Regular expressions as Java writes them.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, ListBuilder, StringArray, StringBuilder};
use datafusion::common::{Result, exec_err};
use graphferry_model::Error;
use regex::Regex;

use super::Call;
use crate::error::wrap;

const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank", "Cntrl", "XDigit",
    "Space",
];

pub fn compile(pattern: &str) -> Result<Regex> {
    Regex::new(&translate(pattern)).map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().next_back().unwrap_or_default().trim_start_matches("error: ");
        wrap(Error::usage(format!("cannot use the regular expression `{pattern}`: {cause}")))
    })
}

/// Java's classes hold only ASCII, and it has quotes.
fn translate(mut rest: &str) -> String {
    let mut pattern = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        pattern.push_str(before);
        let mut characters = after.chars();
        let letter = characters.next().unwrap_or('\\');
        rest = characters.as_str();
        let class =
            |name: &str| format!("[[:{}{}:]]", if letter.is_uppercase() { "^" } else { "" }, name.to_lowercase());
        let braced = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        pattern += &match (letter, braced) {
            ('d' | 'D', _) => class("digit"),
            ('w' | 'W', _) => class("word"),
            ('s' | 'S', _) => class("space"),
            ('p' | 'P', Some((name, after))) if POSIX_CLASSES.contains(&name) => {
                rest = after;
                class(name)
            }
            ('Q', _) => {
                let quoted;
                (quoted, rest) = rest.split_once("\\E").unwrap_or((rest, ""));
                regex::escape(quoted)
            }
            _ if letter.is_ascii_alphanumeric() => format!("\\{letter}"),
            _ => regex::escape(letter.encode_utf8(&mut [0; 4])),
        };
    }
    pattern + rest
}

/// Makes a value anew only when the text that it is made from changes.
struct Last<'a, T>(Option<(&'a str, T)>);

impl<'a, T> Last<'a, T> {
    fn of(&mut self, text: &'a str, make: impl FnOnce(&str) -> Result<T>) -> Result<&T> {
        let kept = self.0.take().filter(|(known, _)| *known == text);
        Ok(&self.0.insert(kept.map_or_else(|| make(text).map(|made| (text, made)), Ok)?).1)
    }
}

pub fn matches(call: &Call) -> Result<ArrayRef> {
    let mut regex = Last(None);
    call.each::<BooleanArray, _>(|row| Ok(Some(regex.of(call.text(1, row), compile)?.is_match(call.text(0, row)))))
}

/// A group of the nth match from a position on. Matches and positions count from 1.
pub fn find(call: &Call) -> Result<ArrayRef> {
    let mut regex = Last(None);
    call.each::<StringArray, _>(|row| {
        let (text, regex) = (call.text(0, row), regex.of(call.text(1, row), compile)?);
        let index = |argument| usize::try_from(call.long(argument, row).saturating_sub(1)).unwrap_or(0);
        let Some(group) = usize::try_from(call.long(4, row)).ok().filter(|group| *group < regex.captures_len()) else {
            return exec_err!("`{}` has no group {}", call.text(1, row), call.long(4, row));
        };
        let start = text.char_indices().nth(index(2)).map_or(text.len(), |(at, _)| at);
        Ok(regex.captures_iter(&text[start..]).nth(index(3)).and_then(|found| Some(found.get(group)?.as_str())))
    })
}

pub fn replace(call: &Call) -> Result<ArrayRef> {
    let (mut regex, mut template) = (Last(None), Last(None));
    call.each::<StringArray, _>(|row| {
        let regex = regex.of(call.text(1, row), compile)?;
        let template = template.of(call.text(2, row), |text| Ok(replacement(text, regex.captures_len())))?;
        Ok(Some(regex.replacen(call.text(0, row), usize::from(call.long(3, row) != 0), template.as_str())))
    })
}

/// In Java a backslash escapes, and the number of a group ends where no such group exists.
fn replacement(text: &str, groups: usize) -> String {
    let (mut template, mut characters) = (String::new(), text.chars().peekable());
    while let Some(character) = characters.next() {
        match (character, characters.peek().copied()) {
            ('\\', Some('$')) => template.extend(characters.next().into_iter().chain(['$'])),
            ('\\', Some(_)) => template.extend(characters.next()),
            ('$', Some('0'..='9')) => {
                let mut number = String::from_iter(characters.next());
                let exists = |number: String| number.parse().is_ok_and(|number: usize| number < groups);
                while let Some(digit) = characters.next_if(|digit| exists(format!("{number}{digit}"))) {
                    number.push(digit);
                }
                template += &format!("${{{number}}}");
            }
            ('$', next) if next != Some('{') => template += "$$",
            _ => template.push(character),
        }
    }
    template
}

/// A limit over 0 is the most parts. With 0, empty parts at the end are dropped.
pub fn split(call: &Call) -> Result<ArrayRef> {
    let (mut regex, mut lists) = (Last(None), ListBuilder::new(StringBuilder::new()));
    for row in 0..call.arguments[0].len() {
        if !call.is_whole(row) {
            lists.append_null();
            continue;
        }
        let (text, regex, limit) = (call.text(0, row), regex.of(call.text(1, row), compile)?, call.long(2, row));
        let cuts = regex.find_iter(text).filter(|cut| cut.end() > 0);
        let (mut parts, mut start) = (Vec::new(), 0);
        for cut in cuts.take(usize::try_from(limit.saturating_sub(1)).unwrap_or(usize::MAX)) {
            parts.push(&text[start..cut.start()]);
            start = cut.end();
        }
        parts.push(&text[start..]);
        while limit == 0 && start > 0 && parts.pop_if(|last| last.is_empty()).is_some() {}
        lists.append_value(parts.into_iter().map(Some));
    }
    Ok(Arc::new(lists.finish()))
}
