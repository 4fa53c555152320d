//! A source or target as the user wrote it.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A URL, path or named connection, with `${VARIABLES}` not yet resolved.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The URL, path or name.
    pub url: String,
    /// The keys beside `url:`.
    #[serde(flatten)]
    pub options: BTreeMap<String, String>,
}

impl Endpoint {
    /// An endpoint with no options beside its URL.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), options: BTreeMap::new() }
    }
}

/// Never shows a secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url)
    }
}
