//! HOCON, as Lightbend's library reads it and as SeaTunnel's copy of it does.

mod parser;
mod resolver;
mod scanner;
#[cfg(test)]
mod tests;
mod variables;

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use graphferry_job::tree::{MAX_DEPTH, Node, Position};
use graphferry_job::{Defines, JobFile};
use graphferry_model::{Error, Place, Result};
pub use variables::variables;

use crate::Translation;

/// Whose HOCON a file is.
#[derive(Clone, Copy)]
pub enum Flavour<'a> {
    /// As it is specified.
    Standard,
    /// Dots are part of keys, and `->` separates them. The blocks in `source`, `transform` and `sink` become lists, each
    /// with its `plugin_name`. The variables fill `${name}`, also inside quotes.
    SeaTunnel(&'a Defines),
}

impl Flavour<'_> {
    fn separator(self) -> &'static str {
        if matches!(self, Self::Standard) { "." } else { "->" }
    }
}

/// Reads a file with all that it includes, and fills in its substitutions.
pub fn parse(
    file: &JobFile,
    flavour: Flavour,
    environment: &dyn Fn(&str) -> Option<String>,
) -> Result<(Node, Includes)> {
    let mut includes = Includes::default();
    let root =
        parser::parse(file, flavour, &mut includes).and_then(|root| resolver::resolve(root, flavour, environment));
    Ok((root.map_err(|error| includes.locate_error(error))?, includes))
}

/// The files that a job includes. In the tree, their lines are numbered on from the last line of the file before.
#[derive(Default)]
pub struct Includes {
    /// The name of each, and the number of lines before its first.
    files: Vec<(String, u64)>,
    lines: u64,
}

impl Includes {
    /// Gives a translation's places, or its error, the right file and line. Every translation must pass through here.
    pub fn locate(&self, translation: Result<Translation>) -> Result<Translation> {
        let mut translation = translation.map_err(|error| self.locate_error(error))?;
        translation.places.iter_mut().for_each(|(_, place)| self.correct(place));
        Ok(translation)
    }

    fn locate_error(&self, mut error: Error) -> Error {
        error.place.iter_mut().for_each(|place| self.correct(place));
        error
    }

    fn correct(&self, place: &mut Place) {
        if let Place::File { name, line, .. } = place
            && name.is_empty()
            && let Some((file, before)) = self.files.iter().rfind(|(_, before)| before < line)
        {
            (*name, *line) = (file.clone(), *line - before);
        }
    }

    /// Makes room for a file's lines, and gives the number of its first.
    fn add(&mut self, file: &JobFile) -> u64 {
        let before = self.lines;
        if before > 0 {
            self.files.push((file.path().display().to_string(), before));
        }
        self.lines += file.text().split('\n').count() as u64;
        before + 1
    }
}

/// A value as it was written.
struct Raw {
    at: Position,
    form: Form,
    /// A substitution or concatenation is being worked out, so a reference to its key means the value before it.
    busy: Cell<bool>,
    /// What it came to.
    known: OnceCell<Option<Rc<Raw>>>,
}

enum Form {
    Text {
        text: String,
        plain: bool,
    },
    /// Between the parts of a concatenation.
    Space(String),
    List(Vec<Rc<Raw>>),
    /// A key can come many times.
    Object(Vec<Field>),
    /// The first `included_at` keys lead to the `include` of the reference's file.
    Reference {
        path: Vec<Rc<str>>,
        included_at: usize,
        optional: bool,
    },
    Concatenation(Vec<Rc<Raw>>),
}

#[derive(Clone)]
struct Field {
    key: Rc<str>,
    at: Position,
    value: Rc<Raw>,
}

impl Form {
    fn at(self, at: Position) -> Rc<Raw> {
        Rc::new(Raw { at, form: self, busy: Cell::new(false), known: OnceCell::new() })
    }

    fn quoted(text: impl Into<String>) -> Self {
        Self::Text { text: text.into(), plain: false }
    }
}

fn check_depth(depth: usize, at: Position) -> Result<()> {
    if depth > MAX_DEPTH {
        return at.refuse(format!("this is nested more than {MAX_DEPTH} deep"), "no job needs that");
    }
    Ok(())
}
