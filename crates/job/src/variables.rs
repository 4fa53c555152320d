//! `${NAME}` and `${NAME:-default}` in values. `$${` stands for `${` itself.

use std::collections::BTreeMap;
use std::ops::Range;

use graphferry_connector::AddressParts;
use graphferry_model::{Error, Result};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

/// The variables that `-D` sets.
pub type Defines = BTreeMap<String, String>;

/// Text in the form that expands to itself.
pub fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// One use of a variable.
pub(crate) struct Variable<'a> {
    pub name: &'a str,
    pub default: Option<&'a str>,
    pub range: Range<usize>,
}

impl Variable<'_> {
    /// Its value, given the one that is set. As in a shell, the default also replaces an empty one.
    pub fn value(&self, set: Option<String>) -> Option<String> {
        match self.default {
            Some(default) => set.filter(|value| !value.is_empty()).or_else(|| Some(default.to_owned())),
            None => set,
        }
    }

    pub fn unset(&self) -> Error {
        let name = self.name;
        Error::usage(format!("variable `{name}` is not set"))
            .help(format!("export it, give a job -D {name}=VALUE, or write ${{{name}:-DEFAULT}}"))
    }
}

/// The variables in a text, in order.
pub(crate) fn find(text: &str) -> Result<Vec<Variable<'_>>> {
    let mut found: Vec<Variable> = Vec::new();
    for (start, _) in text.match_indices("${").filter(|(start, _)| !text[..*start].ends_with('$')) {
        let inside = text[start + 2..].split_once('}').map_or("", |(inside, _)| inside);
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, rest)| (name, Some(rest)));
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-'));
        if !is_name || inside.contains("${") {
            return Err(Error::usage("`${` does not start a variable here")
                .help("write ${NAME} or ${NAME:-DEFAULT}, or $${ for the two characters themselves"));
        }
        found.push(Variable { name, default, range: start..start + inside.len() + "${}".len() });
    }
    Ok(found)
}

/// Replaces the variables that `lookup` knows, and gives text that can be expanded again.
pub(crate) fn substitute(text: &str, mut lookup: impl FnMut(&Variable) -> Result<Option<String>>) -> Result<String> {
    let mut result = String::new();
    let mut done = 0;
    for variable in find(text)? {
        if let Some(value) = lookup(&variable)? {
            result.push_str(&text[done..variable.range.start]);
            result.push_str(&escape(&value));
            done = variable.range.end;
        }
    }
    Ok(result + &text[done..])
}

/// As [`substitute`], but a value in the login or the options cannot change the URL's shape.
pub(crate) fn substitute_url(url: &str, mut lookup: impl FnMut(&Variable) -> Result<Option<String>>) -> Result<String> {
    let parts = AddressParts::of(&masked(url));
    substitute(url, |variable| {
        let encoded = [&parts.login, &parts.options].into_iter().flatten().any(|at| at.contains(&variable.range.start));
        let encode = |value: String| utf8_percent_encode(&value, NON_ALPHANUMERIC).to_string();
        Ok(lookup(variable)?.map(|value| if encoded { encode(value) } else { value }))
    })
}

/// The final text, once no variable is left.
pub(crate) fn unescape(text: &str) -> String {
    text.replace("$${", "${")
}

/// The URL with zeros over its variables, which are valid in any part of it, even as a port.
pub(crate) fn masked(url: &str) -> String {
    let mut masked = url.to_owned();
    for variable in find(url).unwrap_or_default() {
        masked.replace_range(variable.range.clone(), &"0".repeat(variable.range.len()));
    }
    masked
}
