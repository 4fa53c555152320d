//! A source or target as the user wrote it.

use std::collections::BTreeMap;
use std::fmt;

use crate::secrets;

/// A URL, path or named connection, with `${VARIABLES}` not yet resolved.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Endpoint {
    /// The URL, path or name.
    pub url: String,
    /// The keys beside `url:`.
    pub options: BTreeMap<String, String>,
}

impl Endpoint {
    /// An endpoint with no options beside its URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), options: BTreeMap::new() }
    }

    /// The endpoint with one more option, whose value holds no variable.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.options.insert(name.to_owned(), crate::escape(&value.to_string()));
        self
    }

    /// Whether it names nothing.
    pub fn is_empty(&self) -> bool {
        self.url.is_empty()
    }

    /// The endpoint without its password, and with a variable in place of each secret option.
    /// Opening it asks for them again.
    pub fn redacted(&self) -> Self {
        let option = |(name, value): (&String, &String)| {
            let hidden = secrets::shows_secret(name, value);
            (name.clone(), if hidden { secrets::stand_in(name) } else { value.clone() })
        };
        Self { url: secrets::redact_url(&self.url), options: self.options.iter().map(option).collect() }
    }
}

/// Never shows a secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&secrets::redact_url(&self.url))
    }
}

/// Never shows a secret.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { url, options } = self.redacted();
        f.debug_struct("Endpoint").field("url", &url).field("options", &options).finish()
    }
}
