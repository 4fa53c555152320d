//! Where a cluster's daemons are, and how to reach them.

use std::fmt;
use std::time::Duration;

use graphferry_connector::{Address, Context};
use graphferry_model::{Error, Result};
pub use graphferry_net::Host;
use graphferry_net::Tls;
use secrecy::SecretString;

use super::thrift::{Malformed, Parsed, Reader, Wire};

const FORM: &str = "the form is nebula://user:password@host:9669/SPACE";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Daemon {
    Graphd,
    Metad,
    Storaged,
}

impl fmt::Display for Daemon {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Graphd => "graphd",
            Self::Metad => "metad",
            Self::Storaged => "storaged",
        })
    }
}

/// Reads a `HostAddr`.
pub fn read_host(reader: &mut Reader) -> Parsed<Host> {
    let name = reader.expect(1, Wire::Binary)?.text()?.to_lowercase();
    let port = reader.expect(2, Wire::I32)?.i32()?.try_into().or(Err(Malformed))?;
    reader.stop().map(|()| Host { name, port })
}

/// One daemon, and how to connect to it.
#[derive(Clone)]
pub struct Route {
    pub daemon: Daemon,
    pub host: Host,
    pub tls: Option<Tls>,
    /// The address may lead to this machine's loopback interface.
    pub may_be_local: bool,
    /// How long to wait for an answer.
    pub timeout: Duration,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.daemon, self.host)
    }
}

/// A cluster, a login and a space.
pub struct Endpoint {
    pub space: String,
    pub user: String,
    pub(super) password: SecretString,
    pub(super) graphd: Vec<Host>,
    /// Empty if graphd is to be asked.
    pub(super) metad: Vec<Host>,
    address_map: Vec<(Host, Host)>,
    tls: Option<Tls>,
    unencrypted: Vec<Daemon>,
    timeout: Duration,
}

impl Endpoint {
    /// Takes the hosts, the login, the space and the options of the connection, and leaves the other options.
    pub fn take(address: &mut Address, context: &Context) -> Result<Self> {
        let tls = Tls::take_with_identity(address, &context.base_dir)?;
        let options = &mut address.options;
        // graphd itself waits a minute for storaged, and its answer says more than ours could.
        let timeout = options.take_seconds("timeout")?.unwrap_or(Duration::from_secs(120));
        let mut list = |name, example: &str| -> Result<_> {
            let text: Option<String> = options.take(name)?;
            let invalid = Error::usage(format!("option `{name}` cannot be `{}`", text.as_deref().unwrap_or_default()));
            Ok((text, invalid.help(format!("write {name}={example}"))))
        };
        let metad = items(list("metad", "HOST:PORT,HOST:PORT")?, |item| Host::parse(item, 9559))?;
        let address_map = items(list("address_map", "INNER[:PORT]=OUTER[:PORT], with commas between")?, |item| {
            let (inner, outer) = item.split_once('=')?;
            Host::parse(inner, 0).zip(Host::parse(outer, 0))
        })?;
        let unencrypted = items(list("unencrypted", "metad,storaged, or one of the two")?, |item| {
            [Daemon::Metad, Daemon::Storaged].into_iter().find(|daemon| daemon.to_string() == item.trim())
        })?;

        if tls.is_none() && !unencrypted.is_empty() {
            return Err(Error::usage("option `unencrypted` needs TLS").help("start the address with nebula+s://"));
        }
        let no_host = Error::usage("the address needs the host of a graphd").help(FORM);
        let space = address.path.strip_suffix('/').unwrap_or(&address.path);
        if space.is_empty() || space.contains('/') {
            return Err(Error::usage("the address needs the name of a space, and nothing after it").help(FORM));
        }
        Ok(Self {
            space: space.to_owned(),
            // A server that does not check logins takes any.
            user: address.user.take().unwrap_or_else(|| "root".to_owned()),
            password: address.password.take().unwrap_or_default(),
            graphd: items((Some(address.host.clone()), no_host), |item| Host::parse(item, 9669))?,
            metad,
            address_map,
            tls,
            unencrypted,
            timeout,
        })
    }

    /// The way to an address that the user gave.
    pub(super) fn route(&self, daemon: Daemon, host: &Host) -> Route {
        let tls = self.tls.clone().filter(|_| !self.unencrypted.contains(&daemon));
        Route { daemon, host: host.clone(), tls, may_be_local: true, timeout: self.timeout }
    }

    /// The way to an address that the cluster gave. `nearby` says that its loopback addresses are ours.
    pub(super) fn inner_route(&self, daemon: Daemon, inner: &Host, nearby: bool) -> Route {
        let entry = |port| self.address_map.iter().find(|(from, _)| from.name == inner.name && from.port == port);
        match entry(inner.port).or_else(|| entry(0)) {
            Some((_, Host { name, port: 0 })) => self.route(daemon, &Host { name: name.clone(), port: inner.port }),
            Some((_, outer)) => self.route(daemon, outer),
            None => Route { may_be_local: nearby, ..self.route(daemon, inner) },
        }
    }
}

/// Parses a list with commas, or gives the error that comes with it.
fn items<T>((text, invalid): (Option<String>, Error), parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    text.iter().flat_map(|text| text.split(',')).map(parse).collect::<Option<_>>().ok_or(invalid)
}
