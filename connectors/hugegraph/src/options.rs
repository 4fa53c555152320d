//! What users can set: in the address, and for each label.

use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use graphferry_connector::{Address, Load, Options};
use graphferry_model::{Error, Result};
use graphferry_net::{Host, Tls};
use secrecy::{ExposeSecret, SecretString};
use ureq::http::HeaderValue;

const FORM: &str = "the form is hugegraph://[user:password@]host:8080/[GRAPHSPACE/]GRAPH";

/// A server, and a graph on it.
pub struct Endpoint {
    pub host: Host,
    pub tls: Option<Tls>,
    pub space: Option<String>,
    pub graph: String,
    /// The `Authorization` header.
    pub login: Option<HeaderValue>,
    /// How long each step of a request can take.
    pub timeout: Duration,
}

impl Endpoint {
    pub fn new(mut address: Address, base_dir: &Path) -> Result<Self> {
        let tls = Tls::take(&mut address, base_dir)?;
        let Address { user, password, host, path, mut options, .. } = address;
        let token = options.take_secret("token");
        let timeout = options.take_seconds("timeout")?.unwrap_or(Duration::from_secs(60));
        options.finish()?;

        let Some(host) = Host::parse(&host, if tls.is_some() { 443 } else { 8080 }) else {
            return Err(Error::usage(format!("`{host}` is not a host and port")).help(FORM));
        };
        let (space, graph) = match path.trim_matches('/').split('/').collect::<Vec<_>>()[..] {
            [graph] => (None, graph),
            [space, graph] => (Some(space.to_owned()), graph),
            _ => return Err(Error::usage(format!("`{path}` is not the name of a graph")).help(FORM)),
        };
        Ok(Self { host, tls, space, graph: graph.to_owned(), login: login(user, password, token)?, timeout })
    }
}

fn login(
    user: Option<String>,
    password: Option<SecretString>,
    token: Option<SecretString>,
) -> Result<Option<HeaderValue>> {
    let text = match (user, password, token) {
        (None, None, None) => return Ok(None),
        (_, None, Some(token)) => format!("Bearer {}", token.expose_secret()),
        (_, Some(_), Some(_)) => return Err(Error::usage("give a password or a `token`, not both")),
        (Some(user), Some(password), None) => {
            let pair = format!("{user}:{}", password.expose_secret());
            if !pair.is_ascii() || pair.matches(':').count() > 1 {
                return Err(Error::usage("HugeGraph cannot read a login that holds `:` or is not ASCII")
                    .help("change the password, or use the option `token`"));
            }
            format!("Basic {}", BASE64_STANDARD.encode(pair))
        }
        _ => return Err(Error::usage("a login needs both a user and a password").help(FORM)),
    };
    let mut header =
        HeaderValue::try_from(text).map_err(|_| Error::usage("option `token` holds a control character"))?;
    header.set_sensitive(true);
    Ok(Some(header))
}

/// The `options` of one mapping. They shape a label when it is created.
#[derive(Debug)]
pub struct LabelOptions {
    /// Whether the server keeps the index that lists the label's elements.
    pub label_index: Option<bool>,
    /// Splits an edge label even if it has one link, so that it can gain more.
    pub split_links: bool,
    /// The name of the property that keeps an id or key for which HugeGraph has no place.
    pub id_property: Option<String>,
    /// The properties that cannot be null.
    pub required: Vec<String>,
    pub user_data: serde_json::Map<String, serde_json::Value>,
}

impl LabelOptions {
    pub fn of(load: &Load) -> Result<Self> {
        let mut options: Options = load.options.iter().collect();
        let taken = Self {
            label_index: options.take("label_index")?,
            split_links: options.take("split_links")?.unwrap_or(false),
            id_property: options.take("id_property")?,
            required: options
                .take::<String>("required")?
                .iter()
                .flat_map(|all| all.split(','))
                .map(|name| name.trim().to_owned())
                .collect(),
            user_data: options.take("user_data")?.unwrap_or_default(),
        };
        options.finish()?;
        Ok(taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoint(host: &str, path: &str, options: &[(&str, &str)]) -> Result<Endpoint> {
        let options = options.iter().copied().collect();
        Endpoint::new(Address { host: host.into(), path: path.into(), options, ..Address::default() }, Path::new("/"))
    }

    #[test]
    fn reads_an_address() {
        let plain = endpoint("db", "g", &[]).unwrap();
        assert_eq!((plain.host.to_string().as_str(), plain.host.is_loopback(), plain.space), ("db:8080", false, None));
        let spaced = endpoint("[::1]:81", "s/g/", &[("timeout", "1.5s")]).unwrap();
        assert_eq!((spaced.host.to_string().as_str(), spaced.host.is_loopback()), ("[::1]:81", true));
        assert_eq!((spaced.space.as_deref(), spaced.graph.as_str()), (Some("s"), "g"));
        assert_eq!(spaced.timeout, Duration::from_millis(1500));
    }

    #[test]
    fn refuses_a_bad_address() {
        let message = |host, path, options| endpoint(host, path, options).err().unwrap().message;
        assert_eq!(message("db:http", "g", &[]), "`db:http` is not a host and port");
        assert_eq!(message("db", "a/b/c", &[]), "`a/b/c` is not the name of a graph");
        assert_eq!(message("db", "g", &[("timeout", "0")]), "option `timeout` cannot be `0`");
        assert_eq!(message("db", "g", &[("ca_file", "ca.pem")]), "option `ca_file` needs TLS");
        assert_eq!(message("db", "g", &[("token", "hidden\n")]), "option `token` holds a control character");
    }
}
