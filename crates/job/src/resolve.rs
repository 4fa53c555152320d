//! From an endpoint as written to an address that a connector can open.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use graphferry_connector::{Address, is_secret_option};
use graphferry_model::{Error, Result};

use crate::variables::{self, Variable};
use crate::{Endpoint, JobFile, secrets};

/// Where the parts come from that an endpoint leaves out.
pub trait Surroundings {
    /// An environment variable.
    fn variable(&self, name: &str) -> Option<String>;

    /// Asks the user for a secret, such as "password for a@b". `None` if there is nobody to ask.
    fn ask(&self, what: &str) -> Result<Option<String>>;
}

/// Fills in an endpoint's variables, named connection and password.
pub struct Resolver<'a>(pub &'a dyn Surroundings);

impl Resolver<'_> {
    /// Gives a password to an address that has only a user.
    pub fn log_in(&self, mut address: Address) -> Result<Address> {
        if let Some(user) = &address.user
            && address.password.is_none()
        {
            let what = format!("password for {user}@{}", address.host);
            address.password = Some(self.secret("password", &what)?.into());
        }
        Ok(address)
    }

    /// The address that an endpoint names. Relative paths in it start from `base_dir`.
    pub fn locate(&self, endpoint: &Endpoint, base_dir: &Path) -> Result<Address> {
        let mut address = self.expand(endpoint)?;
        if let Some(connection) = self.connection(&address, base_dir)? {
            let options = std::mem::replace(&mut address, self.expand(&connection)?).options;
            address.options.merge(options);
        }
        if address.scheme.is_empty() {
            if address.path.is_empty() {
                return Err(Error::usage("the endpoint is empty").help("give a path, a URL or a connection's name"));
            }
            // A shell leaves `~` alone in a quoted pattern.
            if let Some((rest, home)) = address.path.strip_prefix("~/").zip(self.0.variable("HOME")) {
                address.path = format!("{home}/{rest}");
            }
        } else {
            address.user = address.options.remove("user").or(address.user);
            address.password = address.options.remove("password").map(Into::into).or(address.password);
        }
        Ok(address)
    }

    fn expand(&self, endpoint: &Endpoint) -> Result<Address> {
        let lookup = |variable: &Variable| {
            if let Some(value) = variable.value(self.0.variable(variable.name)) {
                return Ok(Some(value));
            }
            match variable.name.strip_prefix("GRAPHFERRY_").map(str::to_lowercase) {
                Some(name) if is_secret_option(&name) => {
                    self.secret(&name, &format!("{name} for {endpoint}")).map(Some)
                }
                _ => Err(variable.unset()),
            }
        };
        let mut address = Address::parse(&variables::unescape(&variables::substitute_url(&endpoint.url, lookup)?))?;
        for (name, value) in &endpoint.options {
            address.options.add(name, variables::unescape(&variables::substitute(value, lookup)?))?;
        }
        Ok(address)
    }

    fn secret(&self, option: &str, what: &str) -> Result<String> {
        let variable = secrets::variable_for(option);
        if let Some(secret) = self.0.variable(&variable) {
            return Ok(secret);
        }
        let help = format!("set {variable}, or run this in a terminal to be asked");
        self.0.ask(what)?.ok_or_else(|| Error::usage(format!("no {what}")).help(help))
    }

    /// The named connection that a bare word stands for, if there is one.
    fn connection(&self, address: &Address, base_dir: &Path) -> Result<Option<Endpoint>> {
        let name = &address.path;
        let is_word = name != "-" && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
        let Some(path) = self.connections_file().filter(|_| address.scheme.is_empty() && is_word) else {
            return Ok(None);
        };
        let mut connections: BTreeMap<String, Endpoint> = JobFile::read(&path)?.decode()?;
        let connection = connections.remove(name);
        if connection.is_some() && base_dir.join(name).exists() {
            return Err(Error::usage(format!("`{name}` is both a named connection and a local path"))
                .help(format!("write ./{name} for the path, or rename the connection in {}", path.display())));
        }
        Ok(connection)
    }

    fn connections_file(&self) -> Option<PathBuf> {
        let path = |name| self.0.variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        path("GRAPHFERRY_CONNECTIONS").or_else(|| {
            let folder = path("XDG_CONFIG_HOME").or_else(|| Some(path("HOME")?.join(".config")))?;
            Some(folder.join("graphferry/connections.yaml")).filter(|file| file.exists())
        })
    }
}
