//! Servers that hold files: S3, HDFS, SFTP and FTP.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Recipe, Server, free_port};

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

/// As [`S3`], with this secret.
pub(crate) struct S3WithKey(pub &'static str);

impl Recipe for S3WithKey {
    fn name(&self) -> String {
        S3.name()
    }

    fn install(&self) -> Result<()> {
        S3.install()
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        let mut command = S3.command(port, data);
        command.env("S3_SECRET_KEY", self.0);
        command
    }

    fn is_ready(&self, port: u16) -> bool {
        S3.is_ready(port)
    }
}

/// A NameNode and a DataNode.
pub struct Hdfs {
    ready_port: u16,
    full_jit: bool,
}

impl Hdfs {
    const VERSION: &str = "3.4.2";

    /// Runs the JVM as in production. Without this it starts sooner and runs slower.
    pub fn full_jit(self) -> Self {
        Self { full_jit: true, ..self }
    }
}

impl Default for Hdfs {
    fn default() -> Self {
        Self { ready_port: free_port(), full_jit: false }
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
        command.envs(self.full_jit.then_some(("_JAVA_OPTIONS", "-XX:TieredStopAtLevel=4")));
        command
    }

    fn is_ready(&self, _: u16) -> bool {
        is_open(self.ready_port)
    }
}

/// Two NameNodes and a DataNode, with Kerberos. `servers/hdfs/serve-secure` lists what it leaves with its data.
pub struct SecureHdfs {
    /// Of the second NameNode, the key server, and the sign that it is ready.
    ports: [u16; 3],
}

impl Default for SecureHdfs {
    fn default() -> Self {
        Self { ports: [(); 3].map(|()| free_port()) }
    }
}

impl Recipe for SecureHdfs {
    fn name(&self) -> String {
        format!("HDFS {} with Kerberos", Hdfs::VERSION)
    }

    fn install(&self) -> Result<()> {
        let has_kerberos = ["krb5kdc", "kadmin.local"].iter().all(|name| Path::new("/usr/sbin").join(name).exists());
        ensure!(has_kerberos, "the packages krb5-kdc and krb5-admin-server are missing");
        Hdfs::default().install()
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        let mut command = Command::new(crate::repository().join("servers/hdfs/serve-secure"));
        command.arg(port.to_string()).arg(data).args(self.ports.map(|port| port.to_string()));
        command.env("HDFS_VERSION", Hdfs::VERSION);
        command
    }

    fn is_ready(&self, _: u16) -> bool {
        is_open(self.ports[2])
    }
}

impl Server<SecureHdfs> {
    /// Both NameNodes, as a URL has them. The first starts as the standby.
    pub fn name_nodes(&self) -> String {
        format!("127.0.0.1:{},127.0.0.1:{}", self.port(), self.recipe.ports[0])
    }

    /// Makes the other NameNode the active one.
    pub fn fail_over(&self) {
        let mut control = TcpStream::connect((Ipv4Addr::LOCALHOST, self.recipe.ports[2])).unwrap();
        control.write_all(b"\n").and_then(|()| control.read_to_end(&mut Vec::new())).unwrap();
    }
}

/// vsftpd, with and without TLS. `servers/ftp/serve` lists what it leaves with its data.
pub struct Ftp;

impl Recipe for Ftp {
    fn name(&self) -> String {
        "vsftpd".to_owned()
    }

    /// Its package starts a server that others can reach, so a test does not install it.
    fn install(&self) -> Result<()> {
        ensure!(Path::new("/usr/sbin/vsftpd").exists(), "the package vsftpd is missing");
        Ok(())
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        serve("ftp", port, data)
    }

    fn is_ready(&self, port: u16) -> bool {
        is_open(port)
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
        let complaint = Command::new("true").env("LD_PRELOAD", "libnss_wrapper.so").output()?.stderr;
        ensure!(complaint.is_empty(), "the package libnss-wrapper is missing");
        Ok(())
    }

    fn command(&self, port: u16, data: &Path) -> Command {
        serve("sftp", port, data)
    }

    fn is_ready(&self, port: u16) -> bool {
        is_open(port)
    }
}
