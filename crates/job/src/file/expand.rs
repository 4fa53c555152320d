//! Puts variables into the values of a parsed file, where they can no longer change its structure.

use std::collections::BTreeSet;

use graphferry_model::Result;

use super::tree::{Node, Value};
use crate::variables::{self, Defines, Variable};

/// What the values at some place in a job file are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    /// The top of the file, or a phase.
    Phase,
    Mapping,
    /// An endpoint or its `url`. Environment variables stay in it until it is opened.
    Url,
    /// An option of an endpoint, likewise.
    Option,
    Other,
}

impl Part {
    /// The part that lies under a key of this one.
    pub fn under(self, key: &str) -> Self {
        match (self, key) {
            (Self::Phase, "phases") => Self::Phase,
            (Self::Phase, "vertices" | "edges" | "tables") => Self::Mapping,
            (Self::Phase, "source" | "target" | "dead_letters") | (Self::Mapping, "source") | (Self::Url, "url") => {
                Self::Url
            }
            (Self::Url | Self::Option, _) => Self::Option,
            _ => Self::Other,
        }
    }
}

pub(super) struct Expander<'a> {
    pub defines: &'a Defines,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    /// The names of the variables that the file uses.
    pub used: BTreeSet<String>,
}

impl Expander<'_> {
    pub fn expand(&mut self, node: &mut Node, part: Part) -> Result<()> {
        match &mut node.value {
            Value::Text { text, plain } if text.contains("${") => {
                *text = self.text(text, part).map_err(|error| node.at.mark(error))?;
                *plain = false;
                Ok(())
            }
            Value::Text { .. } => Ok(()),
            Value::List(items) => items.iter_mut().try_for_each(|item| self.expand(item, part)),
            Value::Map(entries) => entries.iter_mut().try_for_each(|it| self.expand(&mut it.node, part.under(&it.key))),
        }
    }

    fn text(&mut self, text: &str, part: Part) -> Result<String> {
        self.used.extend(variables::find(text)?.iter().map(|variable| variable.name.to_owned()));
        let defined = |variable: &Variable| self.defines.get(variable.name).cloned();
        let only_defined = |variable: &Variable| Ok(defined(variable).and_then(|value| variable.value(Some(value))));
        let any = |variable: &Variable| {
            let set = defined(variable).or_else(|| (self.environment)(variable.name));
            variable.value(set).map(Some).ok_or_else(|| variable.unset())
        };
        match part {
            Part::Url => variables::substitute_url(text, only_defined),
            Part::Option => variables::substitute(text, only_defined),
            _ => Ok(variables::unescape(&variables::substitute(text, any)?)),
        }
    }
}
