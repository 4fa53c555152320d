//! A server's process, which never outlives ours.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const START_LIMIT: Duration = Duration::from_secs(600);

/// Reads the server's process group, a line per start or stop. Its input ends when our process does,
/// however that happens; then it kills the group and removes the folder `$1`.
const WATCHDOG: &str = r#"while read -r line; do group=$line; done
[ -z "$group" ] || kill -s KILL -- "-$group"
rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

/// How to run one kind of server.
pub trait Recipe: Sized {
    /// Its name and version, for messages.
    fn name(&self) -> String;

    /// Fetches it, unless that was done before.
    fn install(&self) -> Result<()>;

    /// The command that becomes the server, listening on `port` and keeping its data in `data`.
    fn command(&self, port: u16, data: &Path) -> Command;

    /// Whether it serves requests yet.
    fn is_ready(&self, port: u16) -> bool;
}

/// A running server with data of its own. Both go when it is dropped, or when our process ends.
pub struct Server<R> {
    pub(super) recipe: R,
    port: u16,
    folder: PathBuf,
    process: Option<Child>,
    watchdog: Child,
}

impl<R: Recipe> Server<R> {
    /// Installs and starts a server, and waits until it is ready.
    pub fn launch(recipe: R) -> Result<Self> {
        recipe.install().with_context(|| format!("{} cannot be installed", recipe.name()))?;
        let folder = tempfile::Builder::new().prefix("graphferry-server-").tempdir()?.keep();
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG, "watchdog"])
            .arg(&folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // Out of reach of the terminal's Ctrl-C.
            .process_group(0)
            .spawn()?;
        let mut server = Self { recipe, port: super::free_port(), folder, process: None, watchdog };
        server.spawn()?;
        Ok(server)
    }

    /// As [`Server::launch`], for a test. `None` means that the server cannot be installed here and
    /// the test has been reported as skipped; where `CI` is set, that is a failure.
    pub fn for_test(recipe: R) -> Option<Self> {
        crate::installed(&recipe.name(), recipe.install())?;
        Some(Self::launch(recipe).unwrap_or_else(|cause| panic!("{cause:#}")))
    }

    /// Kills the server if it runs, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.kill();
        self.spawn().unwrap_or_else(|cause| panic!("{cause:#}"));
    }

    fn spawn(&mut self) -> Result<()> {
        let log = std::fs::File::options().create(true).append(true).open(self.folder.join("log"))?;
        let mut command = self.recipe.command(self.port, &self.data());
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).process_group(0);
        let process = self.process.insert(command.spawn()?);
        writeln!(self.watchdog.stdin.as_ref().expect("piped"), "{}", process.id())?;
        let started = Instant::now();
        while !self.recipe.is_ready(self.port) {
            if process.try_wait()?.is_some() || started.elapsed() > START_LIMIT {
                bail!("{} did not start:\n{}", self.recipe.name(), self.log());
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }
}

impl<R> Server<R> {
    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The folder of its data.
    pub fn data(&self) -> PathBuf {
        self.folder.join("data")
    }

    /// Its process id, unless it was killed.
    pub fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(Child::id)
    }

    /// All that it has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder.join("log")).unwrap_or_default()).into_owned()
    }

    /// Ends it with SIGKILL, and keeps its data.
    pub fn kill(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let _ = Command::new("sh").args(["-c", &format!("kill -s KILL -- -{} 2>/dev/null", process.id())]).status();
        let _ = writeln!(self.watchdog.stdin.as_ref().expect("piped"));
        let _ = process.wait();
    }
}

impl<R> Drop for Server<R> {
    fn drop(&mut self) {
        self.kill();
        // Waiting closes its input first.
        let _ = self.watchdog.wait();
    }
}
