//! Text with `{NAME}` in it, for options that make names or lines. `{{` and `}}` are braces.

use graphferry_model::{Error, Result};

/// A stretch of a template.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    /// Text that stands as it is.
    Text(String),
    /// What was between braces.
    Name(String),
}

impl Part {
    /// Its name, if it is one.
    pub fn name(&self) -> Option<&str> {
        if let Self::Name(name) = self { Some(name) } else { None }
    }
}

/// The parts of a template. No two texts follow each other.
pub fn parse(template: &str) -> Result<Vec<Part>> {
    let (mut parts, mut chars) = (Vec::new(), template.chars());
    while let Some(next) = chars.next() {
        let rest = chars.as_str();
        if matches!(next, '{' | '}') && rest.starts_with(next) {
            chars.next();
        } else if next == '{' {
            let unclosed =
                || Error::usage(format!("a `{{` in `{template}` is not closed")).help("write {{ for a brace");
            let (name, after) = rest.split_once('}').ok_or_else(unclosed)?;
            parts.push(Part::Name(name.to_owned()));
            chars = after.chars();
            continue;
        }
        match parts.last_mut() {
            Some(Part::Text(text)) => text.push(next),
            _ => parts.push(Part::Text(next.into())),
        }
    }
    Ok(parts)
}

/// The template that stands for just this text.
pub fn literal(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}
