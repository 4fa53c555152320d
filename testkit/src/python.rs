//! Python with a package from the user's cache.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// NebulaGraph's own client.
pub const NEBULA3: &str = "nebula3-python==3.8.3";

/// TinkerPop's own client.
pub const GREMLINPYTHON: &str = "gremlinpython==3.7.3";

/// Spark, with its jars.
pub const PYSPARK: &str = "pyspark==4.3.0";

/// An interpreter that can import some packages and what those need.
pub struct Python {
    interpreter: PathBuf,
    /// As `PYTHONPATH` has them.
    packages: OsString,
}

impl Python {
    /// Installs a pinned package, such as [`NEBULA3`], or several with spaces between, unless that was done before.
    pub fn with(package: &str) -> Result<Self> {
        // The interpreter itself, so that no launcher in front of it is timed.
        let about = output(
            Command::new("python3").args(["-c", "import sys; print(sys.implementation.cache_tag, sys.executable)"]),
        )?;
        let (version, interpreter) = about.trim().split_once(' ').context("Python did not answer")?;
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let cache = cache.context("there is no home folder")?.join("graphferry-servers").join(version);
        let packages = cache.join(package.replace("==", "-"));
        if !packages.exists() {
            std::fs::create_dir_all(&cache)?;
            let staged = tempfile::tempdir_in(&cache)?;
            let install =
                ["-m", "pip", "install", "--no-compile"].into_iter().chain(package.split(' ')).chain(["--target"]);
            output(Command::new(interpreter).args(install).arg(staged.path()))?;
            // Another test may have been sooner.
            std::fs::rename(&staged, &packages).or_else(|cause| if packages.exists() { Ok(()) } else { Err(cause) })?;
        }
        Ok(Self { interpreter: interpreter.into(), packages: packages.into() })
    }

    /// As [`Python::with`], for a test. `None` means that the test has been reported as skipped;
    /// where `CI` is set, that is a failure.
    pub fn for_test(package: &str) -> Option<Self> {
        crate::installed(package, Self::with(package))
    }

    /// One that can also import what `other` can.
    pub fn and(mut self, other: &Self) -> Self {
        self.packages.extend([OsStr::new(":"), other.packages.as_os_str()]);
        self
    }

    /// The command that starts it.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.interpreter);
        command.env("PYTHONPATH", &self.packages).env("PYTHONUTF8", "1");
        command
    }

    /// For one with [`PYSPARK`]: the variables that start Spark on loopback, with its home and its files in `folder`.
    pub fn spark_variables(&self, folder: &Path) -> Result<Vec<(&'static str, OsString)>> {
        // A local cluster writes into its home.
        let home = folder.join("spark");
        if !home.exists() {
            std::fs::create_dir(&home)?;
            for part in ["bin", "jars", "python"] {
                std::os::unix::fs::symlink(Path::new(&self.packages).join("pyspark").join(part), home.join(part))?;
            }
        }
        Ok(vec![
            ("SPARK_HOME", home.clone().into()),
            ("SPARK_LOCAL_DIRS", home.into()),
            ("SPARK_SCALA_VERSION", "2.13".into()),
            ("SPARK_LOCAL_IP", "127.0.0.1".into()),
            ("SPARK_LOCAL_HOSTNAME", "127.0.0.1".into()),
            ("PYSPARK_PYTHON", self.interpreter.clone().into()),
        ])
    }

    /// Runs a script and its arguments, and gives what it printed.
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<String> {
        output(self.command().args(arguments))
    }
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().context("cannot run python3")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}
