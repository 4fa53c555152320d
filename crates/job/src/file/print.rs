//! A job as YAML that a person would write.

use graphferry_model::{Error, Result};
use serde_json::{Map, Value};

use super::Document;
use super::expand::Part;
use crate::{Job, escape};

/// Longer lists and maps get a line for each entry.
const WIDTH: usize = 100;

impl Job {
    /// The job file that reads back as this job, with no defaults. Secrets are the caller's to remove.
    pub fn to_yaml(&self) -> Result<String> {
        let settings = self.settings.clone();
        let document = match self.phases.as_slice() {
            [phase] => Document { phase: phase.clone(), phases: Vec::new(), settings },
            phases => Document { phase: Default::default(), phases: phases.to_vec(), settings },
        };
        let value = serde_json::to_value(document).map_err(|cause| Error::failed(cause.to_string()))?;
        Ok(block(&value, Part::Phase).iter().map(|line| format!("{line}\n")).collect())
    }
}

/// The lines of a value, without indentation.
fn block(value: &Value, part: Part) -> Vec<String> {
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            entries.iter().flat_map(|(key, value)| entry(key, value, part.under(key))).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            let item = |item| block(item, part).into_iter().enumerate();
            items
                .iter()
                .flat_map(item)
                .map(|(at, line)| format!("{} {line}", if at == 0 { '-' } else { ' ' }))
                .collect()
        }
        _ => vec![inline(value, part, false)],
    }
}

fn entry(key: &str, value: &Value, part: Part) -> Vec<String> {
    let key = quote(key, false);
    let line = format!("{key}: {}", inline(value, part, false));
    let is_nested = value.is_object() || value.is_array();
    if !is_nested || part == Part::Other && line.len() <= WIDTH {
        return vec![line];
    }
    [format!("{key}:")].into_iter().chain(block(value, part).iter().map(|line| format!("  {line}"))).collect()
}

/// A value on one line. `flow` says that it is inside brackets or braces.
fn inline(value: &Value, part: Part, flow: bool) -> String {
    let pairs = |entries: &Map<String, Value>| {
        let pair = |(key, value): (&String, _)| format!("{}: {}", quote(key, true), inline(value, part, true));
        entries.iter().map(pair).collect::<Vec<_>>().join(", ")
    };
    match value {
        Value::String(text) if matches!(part, Part::Url | Part::Option) => quote(text, flow),
        Value::String(text) => quote(&escape(text), flow),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| inline(item, part, true)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(entries) => format!("{{ {} }}", pairs(entries)),
        other => other.to_string(),
    }
}

/// Text in the form that any YAML reader, and not only ours, takes for that text.
fn quote(text: &str, flow: bool) -> String {
    const NOT_TEXT: [&str; 10] = ["~", "null", "true", "false", "yes", "no", "on", "off", "y", "n"];
    let is_safe = |c: char| c.is_alphanumeric() || " _-./~*<>=+()'@:".contains(c) || !flow && ",?&${}%|".contains(c);
    let is_plain = (text.starts_with(|c: char| c.is_alphabetic() || "_/~".contains(c))
        || text.starts_with("./")
        || text.starts_with("../"))
        && text.chars().all(is_safe)
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !NOT_TEXT.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_hidden =
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    if is_plain {
        return text.to_owned();
    }
    if !text.contains(is_hidden) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' | '\n' | '\t' => c.escape_default().to_string(),
        c if is_hidden(c) => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
