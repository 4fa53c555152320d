//! A source or target as the user wrote it.

use std::collections::BTreeMap;
use std::fmt;

use graphferry_connector::Address;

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

    /// The endpoint without its password, and with a variable in place of each secret option. Opening it asks for
    /// them again. It is the same for an endpoint as it was written, and as it is in a redacted job.
    pub fn redacted(&self) -> Self {
        let options = self.options.iter().map(|(name, value)| (name.clone(), secrets::unnumbered(value)));
        let url = secrets::unnumbered(&self.url).replace(&format!(":{}@", secrets::stand_in("password")), "@");
        Self { url, options: options.collect() }.with_stand_ins(&mut |option, _| secrets::stand_in(option))
    }

    /// The endpoint with what `stand_in` gives in place of each secret.
    pub(crate) fn with_stand_ins(&self, stand_in: secrets::StandIn) -> Self {
        let url = secrets::replace_in_url(&self.url, stand_in);
        let option = |(name, value): (&String, &String)| {
            (name.clone(), if secrets::shows_secret(name, value) { stand_in(name, value) } else { value.clone() })
        };
        Self { url, options: self.options.iter().map(option).collect() }
    }

    /// Whether it names a user whose password comes from the usual variable.
    pub(crate) fn lacks_password(&self) -> bool {
        let address = Address::parse(&self.url).ok();
        let has = |name: &str| self.options.contains_key(name) || self.url.contains(&format!("{name}="));
        address.is_some_and(|it| (it.user.is_some() || has("user")) && it.password.is_none() && !has("password"))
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
