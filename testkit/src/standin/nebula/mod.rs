//! A stand-in for NebulaGraph 3.8: graphd, metad and storaged.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

/// The shape of a cluster.
#[derive(Debug, Clone)]
pub struct Config {
    /// How many storaged there are.
    pub storaged: usize,
    /// Every daemon speaks TLS only; see [`Nebula::ca_file`].
    pub tls: bool,
    /// How long graphd takes to see a change of schema. storaged takes half as long again.
    pub heartbeat: Duration,
    /// The version that the daemons report.
    pub version: String,
    /// The host name by which the cluster knows its daemons. They listen on 127.0.0.1 whatever it is.
    pub host: String,
}

impl Default for Config {
    fn default() -> Self {
        let heartbeat = Duration::from_millis(20);
        Self { storaged: 1, tls: false, heartbeat, version: "3.8.0".into(), host: "127.0.0.1".into() }
    }
}

/// A running cluster, with the login `root`, `nebula`. It stops when dropped.
pub struct Nebula {}

impl Nebula {
    /// Starts one on free ports.
    pub fn start(_config: Config) -> Result<Self> {
        anyhow::bail!("the stand-in is not written yet")
    }

    /// The port of graphd.
    pub fn port(&self) -> u16 {
        unreachable!()
    }

    /// The port of metad.
    pub fn metad_port(&self) -> u16 {
        unreachable!()
    }

    /// The port of each storaged.
    pub fn storaged_ports(&self) -> Vec<u16> {
        unreachable!()
    }

    /// The data path of each storaged. INGEST reads `nebula/SPACE_ID/download/PART/` below it.
    pub fn data_dirs(&self) -> Vec<PathBuf> {
        unreachable!()
    }

    /// The authority that signed the certificate, if there is TLS.
    pub fn ca_file(&self) -> Option<&Path> {
        unreachable!()
    }

    /// Stops all daemons and cuts their connections. Data is kept.
    pub fn kill(&self) {}

    /// Starts whichever daemons are stopped, on the same ports. Sessions outlive graphd, but lose their space.
    pub fn restart(&self) -> Result<()> {
        unreachable!()
    }

    /// Stops one storaged. Its partitions get other leaders if most of their replicas are still up.
    pub fn kill_storaged(&self, _index: usize) {}

    /// Starts one storaged again.
    pub fn restart_storaged(&self, _index: usize) -> Result<()> {
        unreachable!()
    }

    /// Ends every session, as the idle limit does.
    pub fn expire_sessions(&self) {}

    /// The stored keys and values of a space, in order. The last 8 bytes of a row are its write time.
    pub fn entries(&self, _space: &str) -> Vec<(Vec<u8>, Vec<u8>)> {
        unreachable!()
    }

    /// What would have crashed the real storaged, if anything. Dropping the stand-in then panics, unless this was asked.
    pub fn crashed(&self) -> Option<String> {
        unreachable!()
    }
}
