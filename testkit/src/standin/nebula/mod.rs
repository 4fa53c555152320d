//! A stand-in for NebulaGraph 3.8: graphd, metad and storaged.
//!
//! It stores the same keys and rows as the real server, and has its quirks. nGQL that it does not
//! know fails with "the stand-in does not know this".

mod catalog;
mod cluster;
mod fault;
mod geography;
mod graphd;
mod key;
mod listener;
mod metad;
mod ngql;
mod row;
mod sst;
mod storaged;
mod store;
mod time;
mod value;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use cluster::{Cluster, Daemon, Host, Shared};
use listener::Listener;
use tempfile::TempDir;

use crate::servers::free_port;
use crate::tls::Tls;

/// The shape of a cluster.
#[derive(Debug, Clone)]
pub struct Config {
    /// How many graphd there are.
    pub graphd: usize,
    /// How many storaged there are.
    pub storaged: usize,
    /// Every daemon speaks TLS only; see [`Nebula::ca_file`].
    pub tls: bool,
    /// With TLS, a client must show [`Nebula::certificate`].
    pub asks_for_certificate: bool,
    /// How long graphd takes to see a change of schema, and an election or a job to end.
    /// storaged takes half as long again to see a change.
    pub heartbeat: Duration,
    /// That of the user `root`.
    pub password: String,
    /// The version that the daemons report.
    pub version: String,
    /// The host name by which the cluster knows its daemons. They listen on 127.0.0.1 whatever it is.
    pub host: String,
    /// The seconds east of UTC that graphd gives as its zone. Statements are still read in UTC.
    pub utc_offset: i32,
}

impl Default for Config {
    fn default() -> Self {
        let heartbeat = Duration::from_millis(20);
        Self {
            graphd: 1,
            storaged: 1,
            tls: false,
            asks_for_certificate: false,
            heartbeat,
            password: "nebula".into(),
            version: "3.8.0".into(),
            host: "127.0.0.1".into(),
            utc_offset: 0,
        }
    }
}

/// A running cluster, with the user `root`. It stops when dropped.
pub struct Nebula {
    cluster: Shared,
    tls: Option<Arc<Tls>>,
    listeners: Mutex<Vec<(Daemon, Listener)>>,
    _folder: TempDir,
}

impl Nebula {
    /// Starts one on free ports.
    pub fn start(config: Config) -> Result<Self> {
        let tls = config.tls.then(|| Tls::with_clients(config.asks_for_certificate)).transpose()?.map(Arc::new);
        let folder = tempfile::tempdir()?;
        let cluster = Shared::new(Cluster::new(config.clone(), folder.path().to_owned()));
        let mut listeners = Vec::new();
        for daemon in (0..config.graphd)
            .map(Daemon::Graphd)
            .chain([Daemon::Metad])
            .chain((0..config.storaged).map(Daemon::Storaged))
        {
            // Another process may take a port that was free a moment ago.
            let listen = |port| Some((port, Listener::start(port, daemon, cluster.clone(), tls.clone()).ok()?));
            let (port, listener) =
                std::iter::repeat_with(free_port).take(10).find_map(listen).context("no free port")?;
            cluster.lock().hosts.push(Host { daemon, port, up: true, changed: None });
            listeners.push((daemon, listener));
        }
        cluster.lock().make_folders(None)?;
        Ok(Self { cluster, tls, listeners: Mutex::new(listeners), _folder: folder })
    }

    fn ports(&self, chosen: impl Fn(Daemon) -> bool) -> Vec<u16> {
        self.cluster.lock().hosts.iter().filter(|host| chosen(host.daemon)).map(|host| host.port).collect()
    }

    /// The port of the first graphd.
    pub fn port(&self) -> u16 {
        self.graphd_ports()[0]
    }

    /// The port of each graphd.
    pub fn graphd_ports(&self) -> Vec<u16> {
        self.ports(|daemon| matches!(daemon, Daemon::Graphd(_)))
    }

    /// The port of metad.
    pub fn metad_port(&self) -> u16 {
        self.cluster.lock().host(Daemon::Metad).port
    }

    /// The port of each storaged.
    pub fn storaged_ports(&self) -> Vec<u16> {
        self.ports(|daemon| matches!(daemon, Daemon::Storaged(_)))
    }

    /// The data path of each storaged. INGEST reads `nebula/SPACE_ID/download/PART/` below it.
    pub fn data_dirs(&self) -> Vec<PathBuf> {
        let cluster = self.cluster.lock();
        (0..cluster.config.storaged).map(|index| cluster.data_dir(index)).collect()
    }

    /// The authority that signed the certificate, if there is TLS.
    pub fn ca_file(&self) -> Option<&Path> {
        self.tls.as_ref().map(|tls| tls.ca_file.path())
    }

    /// A certificate of that authority and its key, as PEM.
    pub fn certificate(&self) -> Option<&str> {
        self.tls.as_ref().map(|tls| tls.server_pem.as_str())
    }

    /// Stops all daemons and cuts their connections. Data is kept.
    pub fn kill(&self) {
        self.stop(|_| true);
    }

    /// Starts whichever daemons are stopped, on the same ports. Sessions outlive graphd, but lose their space.
    pub fn restart(&self) -> Result<()> {
        self.resume(|_| true)
    }

    /// Stops one graphd.
    pub fn kill_graphd(&self, index: usize) {
        self.stop(|daemon| daemon == Daemon::Graphd(index));
    }

    /// Stops one storaged. Its partitions get other leaders if most of their replicas are still up.
    pub fn kill_storaged(&self, index: usize) {
        self.stop(|daemon| daemon == Daemon::Storaged(index));
    }

    /// Starts one storaged again.
    pub fn restart_storaged(&self, index: usize) -> Result<()> {
        self.resume(|daemon| daemon == Daemon::Storaged(index))
    }

    fn stop(&self, chosen: impl Fn(Daemon) -> bool) {
        self.listeners.lock().unwrap().retain(|(daemon, _)| !chosen(*daemon));
        let mut cluster = self.cluster.lock();
        for host in cluster.hosts.iter_mut().filter(|host| host.up && chosen(host.daemon)) {
            (host.up, host.changed) = (false, Some(Instant::now()));
        }
        cluster
            .sessions
            .values_mut()
            .filter(|session| chosen(Daemon::Graphd(session.graphd)))
            .for_each(|session| session.space = None);
    }

    fn resume(&self, chosen: impl Fn(Daemon) -> bool) -> Result<()> {
        let (mut listeners, now) = (self.listeners.lock().unwrap(), Instant::now());
        for host in self.cluster.lock().hosts.iter_mut().filter(|host| !host.up && chosen(host.daemon)) {
            listeners
                .push((host.daemon, Listener::start(host.port, host.daemon, self.cluster.clone(), self.tls.clone())?));
            (host.up, host.changed) = (true, Some(now));
        }
        Ok(())
    }

    /// Ends every session, as the idle limit does.
    pub fn expire_sessions(&self) {
        self.cluster.lock().sessions.clear();
    }

    /// The stored keys and values of a space, in order. The last 8 bytes of a row are its write time.
    pub fn entries(&self, space: &str) -> Vec<(Vec<u8>, Vec<u8>)> {
        let cluster = self.cluster.lock();
        let id = cluster.catalog().spaces.get(space).unwrap_or_else(|| panic!("there is no space {space}")).id;
        cluster.entries.get(&id).into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Takes what would have crashed the real storaged, if anything. Dropping the stand-in panics if that is left.
    pub fn crashed(&self) -> Option<String> {
        self.cluster.lock().crashed.take()
    }
}

impl Drop for Nebula {
    fn drop(&mut self) {
        self.kill();
        if let Some(cause) = self.crashed().filter(|_| !std::thread::panicking()) {
            panic!("the real storaged would have crashed: {cause}");
        }
    }
}
