//! Real servers on free loopback ports.
//!
//! ```no_run
//! use graphferry_testkit::servers::HugeGraph;
//!
//! // `None`, and a line that says so, on a machine where the server cannot be installed.
//! let Some(server) = HugeGraph::v1_7().shared() else { return };
//! assert!(server.rest().vertices().is_empty());
//! ```
//!
//! To add a server, put a `serve` script in `servers/NAME/` and implement [`Recipe`].

mod bigtable;
mod clickhouse;
mod databases;
mod flink;
mod gremlin;
mod hive;
mod hugegraph;
mod kafka;
mod lease;
mod nebula;
mod neo4j;
mod process;
mod pulsar;
mod stores;

use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
pub use bigtable::Bigtable;
pub use clickhouse::ClickHouse;
pub use databases::{MariaDb, Postgres, ask};
pub use flink::Flink;
pub use gremlin::Gremlin;
pub use hive::{HiveMetastore, Warehouse};
pub use hugegraph::HugeGraph;
pub use kafka::Kafka;
pub use lease::Lease;
pub use nebula::Nebula;
pub use neo4j::{Driver, Neo4j};
pub use process::{Recipe, Server};
pub use pulsar::{Pulsar, PulsarProducer};
pub(crate) use stores::S3WithKey;
pub use stores::{Ftp, Hdfs, S3, SecureHdfs, Sftp};

/// A loopback port that nothing listens on, and that this process has not been given before.
///
/// It is below the range of outgoing connections, so that none takes it while its server is down.
pub fn free_port() -> u16 {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock().unwrap();
    let port = std::iter::repeat_with(|| fastrand::u16(20_000..32_000))
        .take(10_000)
        .find(|port| !given.contains(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok())
        .expect("a free loopback port");
    given.push(port);
    port
}

/// The folder of the jars that `servers/NAME/pom.xml` lists. The first use downloads them.
pub fn jars(name: &str, version: &str) -> Result<String> {
    let script = crate::repository().join("servers/jars");
    let output = Command::new(&script).args([name, version]).output().context("cannot run servers/jars")?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        bail!("{}", said.lines().find(|line| !line.trim().is_empty()).unwrap_or("servers/jars failed"));
    }
    Ok(String::from_utf8(output.stdout)?.trim_end().to_owned())
}
