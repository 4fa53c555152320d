//! Connects to an SSH server that is known, with a key.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use graphferry_connector::{Address, Context, Options};
use graphferry_model::{Error, Result};
use russh::Preferred;
use russh::client::{Config, Handle, Handler};
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate, load_secret_key};
use russh_sftp::client::SftpSession;

use super::known_hosts;
use crate::environment::Environment;

const CONNECTING: Duration = Duration::from_secs(30);
const WATCHING: Duration = Duration::from_millis(200);
/// For one request, which may sync a large file.
const ANSWERING: u64 = 300;

pub struct Login {
    user: String,
    host: String,
    port: u16,
    known_hosts: Vec<PathBuf>,
    /// The one key to use. Without it, the agent's and then `usual_keys` are tried.
    key_file: Option<PathBuf>,
    agent: Option<String>,
    usual_keys: Vec<PathBuf>,
}

/// A connection.
pub struct Link {
    pub sftp: SftpSession,
    ssh: Handle<Known>,
}

impl Link {
    pub fn is_open(&self) -> bool {
        !self.ssh.is_closed()
    }

    /// Waits for some work, but not beyond the connection's end: a request sent just then is never answered.
    pub async fn watch<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            match tokio::time::timeout(WATCHING, &mut work).await {
                Ok(outcome) => return outcome,
                Err(_) if self.is_open() => {}
                Err(_) => return Err(Error::transient("the connection was lost")),
            }
        }
    }

    /// A failure to read or write, which may pass if the connection was the cause.
    pub fn error(&self, cause: io::Error) -> Error {
        let refused = self.is_open() && cause.kind() == io::ErrorKind::Other;
        if refused { Error::failed(cause.to_string()) } else { Error::transient(cause.to_string()) }
    }
}

/// The keys that the server may have.
struct Known(Vec<PublicKey>);

impl Handler for Known {
    type Error = russh::Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = offered else { return Ok(false) };
        Ok(self.0.iter().any(|known| known.key_data() == key.key_data()))
    }
}

impl Login {
    pub fn new(address: &Address, options: &mut Options, context: &Context, environment: &Environment) -> Result<Self> {
        let (host, port) = match address.host.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some((host, Ok(port))) => (host, port),
            _ => (address.host.as_str(), 22),
        };
        let user = address.user.clone().or_else(|| environment.any(&["USER", "USERNAME"]));
        let Some(user) = user.filter(|_| !host.is_empty() && !host.contains(',')) else {
            return Err(Error::usage("the form is sftp://user@host[:port]/PATH"));
        };
        let mut file = |name| Ok::<_, Error>(options.take::<PathBuf>(name)?.map(|file| context.base_dir.join(file)));
        let known_hosts = match file("known_hosts")? {
            Some(file) => vec![file],
            None => {
                environment.at_home(".ssh/known_hosts").into_iter().chain(["/etc/ssh/ssh_known_hosts".into()]).collect()
            }
        };
        let usual = [".ssh/id_ed25519", ".ssh/id_ecdsa", ".ssh/id_rsa"];
        Ok(Self {
            user,
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            known_hosts,
            key_file: file("key_file")?,
            agent: environment.any(&["SSH_AUTH_SOCK"]),
            usual_keys: usual.into_iter().filter_map(|path| environment.at_home(path)).collect(),
        })
    }

    pub async fn connect(&self) -> Result<Link> {
        let link = tokio::time::timeout(CONNECTING, async {
            let mut ssh = self.greet().await?;
            if !self.authenticate(&mut ssh).await? {
                return Err(Error::usage(format!("{} accepts none of our keys for `{}`", self.host, self.user))
                    .help("add a key with `ssh-add`, or name one that has no passphrase with ?key_file="));
            }
            let channel = ssh.channel_open_session().await.map_err(lost)?;
            channel.request_subsystem(true, "sftp").await.map_err(lost)?;
            let sftp = SftpSession::new(channel.into_stream()).await.map_err(super::error)?;
            sftp.set_timeout(ANSWERING);
            Ok(Link { sftp, ssh })
        });
        link.await.map_err(|_| Error::transient("the server does not answer"))?
    }

    async fn greet(&self) -> Result<Handle<Known>> {
        let Self { host, port, .. } = self;
        let keys = known_hosts::keys(&self.known_hosts, host, *port);
        if keys.is_empty() {
            return Err(Error::usage(format!("{host} is not among the known hosts"))
                .help("connect once with `ssh` and check its key, or name a file with ?known_hosts="));
        }
        // A server has keys of several kinds, and must show one of a kind that we know.
        let is_rsa = |kind: &Algorithm| matches!(kind, Algorithm::Rsa { .. });
        let known = |kind: &&Algorithm| {
            keys.iter().map(PublicKey::algorithm).any(|own| own == **kind || is_rsa(&own) && is_rsa(kind))
        };
        let preferred =
            Preferred { key: Preferred::DEFAULT.key.iter().filter(known).cloned().collect(), ..Preferred::DEFAULT };
        let mut config = Config::default();
        (config.preferred, config.nodelay, config.keepalive_interval) = (preferred, true, Some(CONNECTING));
        russh::client::connect(Arc::new(config), (host.as_str(), *port), Known(keys)).await.map_err(|cause| match cause
        {
            russh::Error::UnknownKey => Error::usage(format!("the key of {host} is not the one among the known hosts"))
                .help("another machine may be posing as it; if its key was changed, correct the known hosts"),
            russh::Error::NoCommonAlgo { .. } => Error::failed(cause.to_string()),
            _ => lost(cause),
        })
    }

    async fn authenticate(&self, ssh: &mut Handle<Known>) -> Result<bool> {
        let hash = ssh.best_supported_rsa_hash().await.map_err(lost)?.unwrap_or(Some(HashAlg::Sha256));
        let keys = match &self.key_file {
            Some(file) => {
                let unusable = |cause| Error::usage(format!("cannot use {}: {cause}", file.display()));
                let help = "a key with a passphrase must be added to the agent, with `ssh-add`";
                vec![load_secret_key(file, None).map_err(|cause| unusable(cause).help(help))?]
            }
            None if self.ask_agent(ssh, hash).await.is_some() => return Ok(true),
            None => self.usual_keys.iter().filter_map(|file| load_secret_key(file, None).ok()).collect(),
        };
        for key in keys {
            let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
            if ssh.authenticate_publickey(&self.user, key).await.map_err(lost)?.success() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// `Some` if one of the agent's keys is accepted.
    #[cfg(unix)]
    async fn ask_agent(&self, ssh: &mut Handle<Known>, hash: Option<HashAlg>) -> Option<()> {
        let mut agent = russh::keys::agent::client::AgentClient::connect_uds(self.agent.as_ref()?).await.ok()?;
        for identity in agent.request_identities().await.ok()? {
            let key = identity.public_key().into_owned();
            let hash = hash.filter(|_| key.algorithm().is_rsa());
            if ssh.authenticate_publickey_with(&self.user, key, hash, &mut agent).await.ok()?.success() {
                return Some(());
            }
        }
        None
    }

    #[cfg(not(unix))]
    async fn ask_agent(&self, _: &mut Handle<Known>, _: Option<HashAlg>) -> Option<()> {
        None
    }
}

fn lost(cause: russh::Error) -> Error {
    Error::transient(cause.to_string())
}
