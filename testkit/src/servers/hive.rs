//! A Hive metastore, with tables that Spark has written.

use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Result;
use serde_json::Value;

use super::{Hdfs, Recipe, Server};
use crate::python::{PYSPARK, Python};

/// A metastore of some version.
pub struct HiveMetastore {
    version: &'static str,
    /// The data of another, whose catalog it starts with.
    copy_of: Option<PathBuf>,
}

impl Recipe for HiveMetastore {
    fn name(&self) -> String {
        format!("Hive metastore {}", self.version)
    }

    fn install(&self) -> Result<()> {
        super::jars("hive-metastore", self.version).map(drop)
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        if let Some(other) = &self.copy_of {
            std::fs::create_dir_all(data).unwrap();
            assert!(Command::new("cp").arg("-R").arg(other.join("catalog")).arg(data).status().unwrap().success());
        }
        let mut command = Command::new(crate::repository().join("servers/hive-metastore/serve"));
        command.arg(port.to_string()).arg(data).env("HIVE_VERSION", self.version);
        command
    }

    fn is_ready(&self, port: u16) -> bool {
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
    }
}

/// The tables of `servers/hive-metastore/tables.py`, in a metastore 4.0.0. Some are in HDFS.
pub struct Warehouse {
    metastore: Server<HiveMetastore>,
    _hdfs: Server<Hdfs>,
    /// What Spark reads: the rows of some `tables` by name, and of some `queries` by their text.
    pub answers: Value,
}

impl Warehouse {
    /// The one of this process. `None` means that the test has been reported as skipped.
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Result<Warehouse, String>> = OnceLock::new();
        let metastore = HiveMetastore { version: "4.0.0", copy_of: None };
        crate::installed(&metastore.name(), metastore.install().and_then(|()| Hdfs::default().install()))?;
        let spark = Python::for_test(PYSPARK)?;
        let filled = SHARED.get_or_init(|| Self::fill(metastore, &spark).map_err(|cause| format!("{cause:#}")));
        Some(filled.as_ref().unwrap_or_else(|cause| panic!("{cause}")))
    }

    fn fill(metastore: HiveMetastore, spark: &Python) -> Result<Self> {
        let hdfs = std::thread::spawn(|| Server::launch(Hdfs::default()));
        let (metastore, hdfs) = (Server::launch(metastore)?, hdfs.join().unwrap()?);
        let answers = spark.run([
            crate::repository().join("servers/hive-metastore/tables.py").display().to_string(),
            metastore.port().to_string(),
            metastore.data().join("spark").display().to_string(),
            format!("hdfs://127.0.0.1:{}", hdfs.port()),
        ])?;
        Ok(Self { answers: serde_json::from_str(answers.lines().last().unwrap_or_default())?, metastore, _hdfs: hdfs })
    }

    /// The metastore's port.
    pub fn port(&self) -> u16 {
        self.metastore.port()
    }

    /// The local folder of a table or partition of the database `default`.
    pub fn folder(&self, path: &str) -> PathBuf {
        self.metastore.data().join("warehouse").join(path)
    }

    /// A metastore 4.0.1 with the same tables, to which Spark cannot write.
    pub fn upgraded(&self) -> Option<Server<HiveMetastore>> {
        Server::for_test(HiveMetastore { version: "4.0.1", copy_of: Some(self.metastore.data()) })
    }
}
