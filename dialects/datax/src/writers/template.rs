//! gdbwriter's text with the numbers of columns in it, such as `test-#{0}`.

use graphferry_dialect::{Block, sql};
use graphferry_model::{Result, Type};
use regex::Regex;

use crate::record::{Clock, Field, Record};

/// Finds `#{n}` or `${n}`.
pub struct Style(Regex);

/// A template over the columns of a record.
pub struct Template(Vec<Part>);

enum Part {
    Text(String),
    Column(Field),
}

impl Style {
    /// The first that one of the texts has. In the whole job, the other is plain text.
    pub fn among<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let styles =
            [r"\$\{([0-9]+)\}", r"#\{([0-9]+)\}"].map(|style| Regex::new(style).expect("the pattern is valid"));
        let found = texts.into_iter().find_map(|text| styles.iter().find(|style| style.is_match(text)));
        Self(found.unwrap_or(&styles[1]).clone())
    }

    /// The template at a key, which is empty if that is missing.
    pub fn read(&self, record: &Record, block: Block, key: &str) -> Result<Template> {
        let (text, mut parts, mut done) = (block.text(key)?.unwrap_or_default(), Vec::new(), 0);
        for found in self.0.captures_iter(text) {
            parts.push(Part::Text(text[done..found.get_match().start()].to_owned()));
            parts.push(Part::Column(record.field(found[1].parse().unwrap_or(usize::MAX), block, key)?));
            done = found.get_match().end();
        }
        parts.push(Part::Text(text[done..].to_owned()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Template(parts))
    }
}

impl Template {
    /// Its text, if it has no column.
    pub fn constant(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Part::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn can_be_empty(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Column(_)))
    }

    /// Its text, in which a null column is nothing, or null if that is empty.
    pub fn text(&self, clock: &Clock) -> Field {
        let part = |part: &Part| match part {
            Part::Text(text) => sql::text(text),
            Part::Column(field) => clock.text(field),
        };
        let joined = match &self.0[..] {
            [] => sql::text(""),
            [only] => part(only),
            parts => format!("concat({})", parts.iter().map(part).collect::<Vec<_>>().join(", ")),
        };
        Field::new(if self.can_be_empty() { format!("nullif({joined}, '')") } else { joined }, Type::Text)
    }

    /// Its value in a type. A lone column converts as it is, and not by way of its text.
    pub fn value(&self, clock: &Clock, ty: &Type) -> Field {
        match &self.0[..] {
            [Part::Column(field)] if *ty != Type::Text => clock.convert(field, ty.clone()),
            _ => clock.convert(&self.text(clock), ty.clone()),
        }
    }
}
