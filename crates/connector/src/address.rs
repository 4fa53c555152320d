//! An endpoint, taken apart.

use std::fmt;
use std::net::Ipv6Addr;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use graphferry_model::{Error, Result};
use indexmap::IndexMap;
use percent_encoding::percent_decode_str;
use secrecy::SecretString;

/// The one scheme that a local path follows.
const SQLITE: &str = "sqlite";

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
    ///
    /// Errors never quote the text, which can hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let parts = AddressParts::of(text);
        let options = parts.options.map_or_else(|| Ok(Options::default()), |range| parse_options(&text[range]))?;
        if let Some((scheme, path)) = text[..parts.location.end].split_once(':')
            && scheme.eq_ignore_ascii_case(SQLITE)
        {
            let path = path.strip_prefix("//").unwrap_or(path).to_owned();
            return Ok(Self { scheme: SQLITE.to_owned(), path, options, ..Self::default() });
        }
        // These have no host, so they need no slashes.
        if let Some(scheme @ ("console" | "check")) = text[..parts.location.end].strip_suffix(':') {
            return Ok(Self { scheme: scheme.to_owned(), options, ..Self::default() });
        }
        let Some(scheme) = parts.scheme else {
            if lacks_scheme(&text[parts.location.clone()]) {
                return Err(Error::usage(
                    "this endpoint looks like a server's address, but does not start with SCHEME://",
                )
                .help("write it like nebula://user@host:9669/SPACE, or start a local path with ./"));
            }
            return Ok(Self { path: text[parts.location].to_owned(), options, ..Self::default() });
        };
        if parts.login.as_ref().is_some_and(|login| text[login.clone()].contains('/')) {
            return Err(Error::usage("cannot tell where the password in this URL ends")
                .help("write `/` in a password as %2F and `@` in a path as %40, or give the password as ${VARIABLE}"));
        }
        let scheme = text[scheme].to_ascii_lowercase();
        let (host, path) = text[parts.location.clone()].split_once('/').unwrap_or((&text[parts.location], ""));
        if scheme == "file" {
            if parts.login.is_some() || !matches!(host, "" | "localhost") {
                return Err(Error::usage("a `file://` URL cannot name a host").help("write file:///path, or the path"));
            }
            return Ok(Self { path: format!("/{}", decode(path)?), options, ..Self::default() });
        }
        if !are_hosts(host) {
            return Err(Error::usage(format!("the host or port of this `{scheme}://` URL is not valid"))
                .help("write HOST, HOST:PORT or [IPV6]:PORT, with commas between several"));
        }
        let user = parts.login.map(|login| text[login].split(':').next().unwrap_or_default());
        Ok(Self {
            tls: scheme.ends_with("+s"),
            scheme: scheme.strip_suffix("+s").unwrap_or(&scheme).to_owned(),
            user: user.filter(|user| !user.is_empty()).map(decode).transpose()?,
            password: parts.password.map(|range| decode(&text[range])).transpose()?.map(SecretString::from),
            host: host.to_owned(),
            path: decode(path)?,
            options,
        })
    }
}

/// Where the parts of a URL or path are in its text. Parsing and hiding secrets both go by this.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AddressParts {
    /// What comes before `://`.
    pub scheme: Option<Range<usize>>,
    /// `user[:password]`.
    pub login: Option<Range<usize>>,
    /// The password alone.
    pub password: Option<Range<usize>>,
    /// The hosts and the path.
    pub location: Range<usize>,
    /// What comes after the `?` that starts the options.
    pub options: Option<Range<usize>>,
}

impl AddressParts {
    /// Finds the parts. Where the end of a password is in doubt, it is taken to be the longer one.
    pub fn of(text: &str) -> Self {
        let is_scheme = |end: &usize| *end > 0 && text[..*end].chars().all(|c| is_name(c) || matches!(c, '+' | ':'));
        let scheme = text.find("://").filter(is_scheme).map(|end| 0..end);
        let login = scheme.as_ref().and_then(|scheme| {
            let start = scheme.end + "://".len();
            Some(start..start + login_length(&text[start..])?)
        });
        let password = login.as_ref().and_then(|at| Some(at.start + text[at.clone()].find(':')? + 1..at.end));
        let start = match (&login, &scheme) {
            (Some(login), _) => login.end + "@".len(),
            (None, Some(scheme)) => scheme.end + "://".len(),
            (None, None) => 0,
        };
        let end = start + before_options(&text[start..]).len();
        Self { scheme, login, password, location: start..end, options: (end < text.len()).then(|| end + 1..text.len()) }
    }
}

/// Whether a path starts with `scheme:/`, `user:password@` or `host:port`. As a target it would become a folder.
fn lacks_scheme(path: &str) -> bool {
    let start = path.split('/').next().unwrap_or_default();
    let is_port = |text: &str| text.len() > 3 && text.parse::<u16>().is_ok();
    start.split_once(':').is_some_and(|(_, rest)| rest.is_empty() || rest.contains('@') || is_port(rest))
}

fn is_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-' | '.')
}

/// The text before the first `?name=`. Any other `?` is a wildcard.
fn before_options(text: &str) -> &str {
    let starts_options = |at: &usize| {
        let rest = &text[at + 1..];
        rest.starts_with(|c: char| c.is_ascii_alphabetic()) && rest.trim_start_matches(is_name).starts_with('=')
    };
    text.match_indices('?').map(|(at, _)| at).find(starts_options).map_or(text, |at| &text[..at])
}

/// The length of the `user[:password]` at the start of what follows `://`.
fn login_length(rest: &str) -> Option<usize> {
    let body = before_options(rest);
    let authority = body.split('/').next().unwrap_or_default();
    // Without valid hosts before them, what looked like options is part of a password.
    let searched = if are_hosts(authority.rsplit('@').next().unwrap_or_default()) { body } else { rest };
    let may_have_password = !authority.starts_with('[') && authority.contains(':');
    if may_have_password { searched.rfind('@') } else { authority.rfind('@') }
}

/// Whether the text is empty, or `host[:port]` once or with commas between.
fn are_hosts(hosts: &str) -> bool {
    let is_port = |port: &str| port.is_empty() || port.strip_prefix(':').is_some_and(|n| n.parse::<u16>().is_ok());
    let is_host = |host: &str| match host.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ip, port)) => ip.parse::<Ipv6Addr>().is_ok() && is_port(port),
        None => {
            let port = host.trim_start_matches(|c: char| is_name(c) || c.is_alphanumeric());
            port.len() < host.len() && is_port(port)
        }
    };
    hosts.is_empty() || hosts.split(',').all(is_host)
}

/// `+` stays a plus, as in `?timezone=+08:00`.
fn decode(text: &str) -> Result<String> {
    let decoded = percent_decode_str(text).decode_utf8();
    Ok(decoded.map_err(|_| Error::usage("a %-escape in this URL is not UTF-8").help("write `%` itself as %25"))?.into())
}

fn parse_options(query: &str) -> Result<Options> {
    let mut options = Options::default();
    for pair in query.split('&') {
        let Some((name, value)) = pair.split_once('=') else {
            return Err(Error::usage("an option has no value").help("write ?NAME=VALUE&NAME=VALUE, and `&` as %26"));
        };
        options.add(name, decode(value)?)?;
    }
    Ok(options)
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
    are_checked: bool,
}

impl Options {
    /// Sets an option.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.values.insert(name.into(), value.into());
    }

    /// Sets an option that must not be set yet.
    pub fn add(&mut self, name: &str, value: String) -> Result<()> {
        match self.values.insert(name.to_owned(), value) {
            Some(_) => Err(Error::usage(format!("option `{name}` is given twice"))),
            None => Ok(()),
        }
    }

    /// Removes an option that is not the connector's to take.
    pub fn remove(&mut self, name: &str) -> Option<String> {
        self.values.shift_remove(name)
    }

    /// Says that the same store has accepted these options for the other direction, so that none is unknown.
    pub fn mark_checked(&mut self) {
        self.are_checked = true;
    }

    /// Sets all of `other`'s options, over those of the same name.
    pub fn merge(&mut self, other: Self) {
        self.values.extend(other.values);
    }

    /// Takes an option's value, if it is set.
    pub fn take<T: FromStr<Err: fmt::Display>>(&mut self, name: &'static str) -> Result<Option<T>> {
        self.known.push(name);
        let value = self.values.shift_remove(name);
        let invalid = |value: &str, cause| Error::usage(format!("option `{name}` cannot be `{value}`: {cause}"));
        value.map(|value| value.parse().map_err(|cause| invalid(&value, cause))).transpose()
    }

    /// Takes the options whose names start with `prefix`, and gives each value after the rest of its name.
    pub fn take_prefixed(&mut self, prefix: &'static str) -> Vec<(String, String)> {
        self.known.push(prefix);
        let taken = self.values.extract_if(.., |name, _| name.starts_with(prefix));
        taken.map(|(name, value)| (name[prefix.len()..].to_owned(), value)).collect()
    }

    /// Takes a number of seconds, with or without an `s` after it.
    pub fn take_seconds(&mut self, name: &'static str) -> Result<Option<Duration>> {
        const DAY: f64 = 86_400.0;
        let Some(text) = self.take::<String>(name)? else { return Ok(None) };
        match text.strip_suffix('s').unwrap_or(&text).parse() {
            Ok(number @ 0.001..=DAY) => Ok(Some(Duration::from_secs_f64(number))),
            _ => Err(Error::usage(format!("option `{name}` cannot be `{text}`"))
                .help(format!("give seconds, up to a day: {name}=120"))),
        }
    }

    /// Takes a secret, whose name [`is_secret_option`] must know.
    pub fn take_secret(&mut self, name: &'static str) -> Option<SecretString> {
        debug_assert!(is_secret_option(name));
        self.known.push(name);
        self.values.shift_remove(name).map(SecretString::from)
    }

    /// Fails if an option is left, and suggests the nearest one that was asked for.
    pub fn finish(self) -> Result<()> {
        let unknown = self.values.keys().find(|_| !self.are_checked);
        unknown.map_or(Ok(()), |name| Err(Error::unknown("option", name, &self.known)))
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Options {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self { values: pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect(), ..Self::default() }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Values can be secrets.
        f.debug_set().entries(self.values.keys()).finish()
    }
}
