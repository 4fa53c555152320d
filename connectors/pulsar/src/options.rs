//! What an address says about the cluster and the login.

use std::path::PathBuf;
use std::sync::Arc;

use graphferry_connector::{Address, Context};
use graphferry_model::{Error, Result};
use graphferry_net::{Host, Tls};
use rustls::ClientConfig;
use secrecy::{ExposeSecret, SecretString};

use crate::wire::proto::Login;

const PERSISTENT: &str = "persistent://";

pub struct Options {
    pub hosts: Vec<Host>,
    pub tls: Option<Arc<ClientConfig>>,
    /// `TENANT/NAMESPACE`, for topics that name none.
    pub namespace: String,
    pub credentials: Credentials,
    pub context: Context,
}

pub enum Credentials {
    None,
    Token(SecretString),
    TokenFile(PathBuf),
    Certificate,
}

impl Options {
    pub fn take(address: &mut Address, context: &Context) -> Result<Self> {
        let hosts = Host::parse_list(&address.host, if address.tls { 6651 } else { 6650 });
        let hosts = hosts.ok_or_else(|| Error::usage("the address has no broker").help("write pulsar://HOST/TOPIC"))?;
        if address.user.is_some() || address.password.is_some() {
            return Err(Error::usage("Pulsar takes no user or password")
                .help("log in with `token` or `token_file`, or with `client_cert_file` and `client_key_file`"));
        }
        let namespace = address.options.take("namespace")?.unwrap_or_else(|| "public/default".to_owned());
        if !has_parts(&namespace, 2) {
            return Err(
                Error::usage(format!("option `namespace` cannot be `{namespace}`")).help("write TENANT/NAMESPACE")
            );
        }
        let tls = Tls::take_with_identity(address, &context.base_dir)?.map(|tls| tls.config());
        let token_file = address.options.take::<PathBuf>("token_file")?.map(|file| context.base_dir.join(file));
        let credentials = match (address.options.take_secret("token"), token_file) {
            (Some(_), Some(_)) => return Err(Error::usage("give `token` or `token_file`, not both")),
            (Some(token), None) => Credentials::Token(token),
            (None, Some(file)) => Credentials::TokenFile(file),
            (None, None) if tls.as_ref().is_some_and(|tls| tls.client_auth_cert_resolver.has_certs()) => {
                Credentials::Certificate
            }
            (None, None) => Credentials::None,
        };
        Ok(Self { hosts, tls, namespace, credentials, context: context.clone() })
    }

    /// A token's file is read anew each time.
    pub fn login(&self) -> Result<Login> {
        let (method, secret) = match &self.credentials {
            Credentials::None => return Ok(Login::default()),
            Credentials::Token(token) => ("token", token.expose_secret().to_owned()),
            Credentials::TokenFile(file) => {
                ("token", std::fs::read_to_string(file).map_err(|cause| Error::io("read", file, cause))?)
            }
            Credentials::Certificate => ("tls", String::new()),
        };
        Ok(Login { method: Some(method.to_owned()), secret: Some(secret.trim().into()) })
    }

    /// A topic's name as the broker has it.
    pub fn full_name(&self, topic: &str) -> Result<String> {
        match topic.strip_prefix(PERSISTENT).unwrap_or(topic) {
            name if has_parts(name, 1) => Ok(format!("{PERSISTENT}{}/{name}", self.namespace)),
            name if has_parts(name, 3) => Ok(format!("{PERSISTENT}{name}")),
            _ => Err(Error::usage(format!("`{topic}` is not the name of a persistent topic"))
                .help("write NAME or TENANT/NAMESPACE/NAME")),
        }
    }
}

/// The `TENANT/NAMESPACE` and the name in a full name.
pub fn split_name(full_name: &str) -> (&str, &str) {
    full_name.trim_start_matches(PERSISTENT).rsplit_once('/').unwrap_or_default()
}

fn has_parts(name: &str, count: usize) -> bool {
    name.split('/').count() == count && name.split('/').all(|part| !part.is_empty())
}
