//! An endpoint, taken apart.

use std::fmt;
use std::str::FromStr;

use graphferry_model::{Error, Result};
use indexmap::IndexMap;
use secrecy::SecretString;

/// Where a store is and how to talk to it, with variables and named connections resolved.
#[derive(Debug, Clone, Default)]
pub struct Address {
    /// The scheme in lower case and without `+s`; empty for a local path or `-`.
    pub scheme: String,
    /// The scheme ended in `+s`.
    pub tls: bool,
    /// The login.
    pub user: Option<String>,
    /// Its password.
    pub password: Option<SecretString>,
    /// `host[:port]` as written; empty for a local path.
    pub host: String,
    /// A local path or pattern as written, or a URL's decoded path without its first `/`.
    pub path: String,
    /// The query parameters, and the keys beside `url:` in a job file.
    pub options: Options,
}

impl Address {
    /// Takes apart a URL or a local path. Both can end in `?option=value&…`.
    pub fn parse(text: &str) -> Result<Self> {
        let (path, query) = text.split_once('?').unwrap_or((text, ""));
        let options = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Ok(Self { path: path.to_owned(), options, ..Self::default() })
    }
}

/// Whether an option of this name holds a secret, which must not be stored or printed.
pub fn is_secret_option(name: &str) -> bool {
    ["password", "token", "secret"].iter().any(|word| name.to_lowercase().contains(word))
}

/// A connector's options. It takes those that it knows, and [`Options::finish`] refuses the rest.
#[derive(Clone, Default)]
pub struct Options {
    values: IndexMap<String, String>,
    known: Vec<&'static str>,
}

impl Options {
    /// Sets an option.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.values.insert(name.into(), value.into());
    }

    /// Takes an option's value, if it is set.
    pub fn take<T: FromStr<Err: fmt::Display>>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let value = self.values.shift_remove(name);
        let invalid = |value: &str, cause| Error::usage(format!("option `{name}` cannot be `{value}`: {cause}"));
        value.map(|value| value.parse().map_err(|cause| invalid(&value, cause))).transpose()
    }

    /// Takes a secret, whose name [`is_secret_option`] must know.
    pub fn take_secret(&mut self, name: &'static str) -> Option<SecretString> {
        debug_assert!(is_secret_option(name));
        self.known.push(name);
        self.values.shift_remove(name).map(SecretString::from)
    }

    /// Fails if an option is left, and suggests the nearest one that was asked for.
    pub fn finish(self) -> Result<()> {
        self.values.keys().next().map_or(Ok(()), |name| Err(Error::unknown("option", name, &self.known)))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self { values: pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect(), known: Vec::new() }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Values can be secrets.
        f.debug_set().entries(self.values.keys()).finish()
    }
}
