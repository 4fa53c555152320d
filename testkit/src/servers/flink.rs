//! A Flink MiniCluster with the connector of this checkout.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

/// A JVM that runs `servers/flink/Cluster.java`, which describes its jobs. It ends with its input.
pub struct Flink {
    process: Child,
    answers: BufReader<ChildStdout>,
    home: TempDir,
}

impl Flink {
    /// The version of Flink.
    pub const VERSION: &str = "2.3.0";

    /// Starts a cluster whose workers are `binary`, with these flags of the JVM and settings of Flink.
    pub fn launch(binary: &Path, jvm: &str, settings: &Value) -> Result<Self> {
        let built = Command::new(crate::repository().join("servers/flink/build"))
            .arg(super::jars("flink", Self::VERSION)?)
            .output()?;
        ensure!(built.status.success(), "the connector does not build:\n{}", String::from_utf8_lossy(&built.stderr));
        let home = tempfile::Builder::new().prefix("graphferry-flink-").tempdir()?;
        std::os::unix::fs::symlink(binary, home.path().join("graphferry"))?;
        let java = std::env::var_os("JAVA_HOME").map_or("java".into(), |home| Path::new(&home).join("bin/java"));
        let mut process = Command::new(java)
            .args(jvm.split(' '))
            .arg(format!("-Djava.io.tmpdir={}", home.path().display()))
            .args(["-cp", String::from_utf8(built.stdout)?.trim_end(), "Cluster"])
            .env("PATH", format!("{}:{}", home.path().display(), std::env::var("PATH")?))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(home.path().join("log"))?)
            .spawn()?;
        let mut flink = Self { answers: BufReader::new(process.stdout.take().expect("piped")), process, home };
        flink.run(settings)?;
        Ok(flink)
    }

    /// As [`Flink::launch`], for a test. `None` is as for [`Server::for_test`](super::Server::for_test).
    pub fn for_test(binary: &Path, settings: &Value) -> Option<Self> {
        crate::installed("Flink", super::jars("flink", Self::VERSION))?;
        let launched = Self::launch(binary, "-Xmx768m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC", settings);
        Some(launched.unwrap_or_else(|cause| panic!("{cause:#}")))
    }

    /// Runs a job to its end. The answer has an `error` if the job failed.
    pub fn run(&mut self, job: &Value) -> Result<Value> {
        writeln!(self.process.stdin.as_ref().expect("piped"), "{job}")?;
        let mut line = String::new();
        self.answers.read_line(&mut line)?;
        serde_json::from_str(&line).with_context(|| format!("Flink has ended:\n{}", self.log()))
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    /// All that it has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.home.path().join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Flink {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.process.wait();
    }
}
