//! Servers that hold files: S3, HDFS and SFTP.

use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Recipe, free_port};

fn serve(name: &str, port: u16, data: &Path) -> Command {
    let mut command = Command::new(crate::repository().join("servers").join(name).join("serve"));
    command.arg(port.to_string()).arg(data);
    command
}

fn is_open(port: u16) -> bool {
    TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok()
}

/// MinIO, with the bucket `files`. Its access key and secret are both `graphferry`.
pub struct S3;

impl Recipe for S3 {
    fn name(&self) -> String {
        "MinIO".to_owned()
    }

    fn install(&self) -> Result<()> {
        let output = Command::new(crate::repository().join("servers/s3/install")).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(())
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        serve("s3", port, data)
    }

    fn is_ready(&self, port: u16) -> bool {
        let health = ureq::get(format!("http://127.0.0.1:{port}/minio/health/cluster"));
        health.config().proxy(None).build().call().is_ok()
    }
}

/// A NameNode and a DataNode.
pub struct Hdfs {
    ready_port: u16,
}

impl Hdfs {
    const VERSION: &str = "3.4.2";
}

impl Default for Hdfs {
    fn default() -> Self {
        Self { ready_port: free_port() }
    }
}

impl Recipe for Hdfs {
    fn name(&self) -> String {
        format!("HDFS {}", Self::VERSION)
    }

    fn install(&self) -> Result<()> {
        super::jars("hdfs", Self::VERSION).map(drop)
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        let mut command = serve("hdfs", port, data);
        command.arg(self.ready_port.to_string()).env("HDFS_VERSION", Self::VERSION);
        command
    }

    fn is_ready(&self, _: u16) -> bool {
        is_open(self.ready_port)
    }
}

/// OpenSSH, for the current user. `servers/sftp/serve` lists the keys that it leaves with its data.
pub struct Sftp;

impl Recipe for Sftp {
    fn name(&self) -> String {
        "OpenSSH".to_owned()
    }

    /// Its package starts a server that others can reach, so a test does not install it.
    fn install(&self) -> Result<()> {
        ensure!(Path::new("/usr/sbin/sshd").exists(), "the package openssh-server is missing");
        Ok(())
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        serve("sftp", port, data)
    }

    fn is_ready(&self, port: u16) -> bool {
        is_open(port)
    }
}
