//! Starts Spark with our driver program, or joins the driver that has started us.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use graphferry_engine::Host;
use graphferry_model::{Error, Result};
use graphferry_worker::{Scheduler, Variables};
use tempfile::TempDir;

use crate::args::{Engine, EngineFlags};
use crate::terminal::near;

const DRIVER: &str = include_str!("../../../python/graphferry/spark/submit.py");
const TICK: Duration = Duration::from_millis(50);
/// How long Spark gets to release its executors.
const TIME_TO_END: Duration = Duration::from_secs(30);

/// A Spark application that is ready for tasks.
pub struct Spark<'a> {
    /// Dropped first, which tells the driver to end.
    pub scheduler: Scheduler<'a>,
    _submitted: Option<Submitted>,
}

/// `spark-submit`, and the private folder with its program and our socket.
struct Submitted {
    child: Child,
    _folder: TempDir,
}

impl<'a> Spark<'a> {
    /// `None` if the flags do not ask for Spark.
    pub fn start(flags: &EngineFlags, host: &'a Host, variables: Variables<'a>) -> Result<Option<Self>> {
        let (socket, submitted) = match flags.engine {
            None | Some(Engine::Local) if flags.spark_args.is_some() => {
                return Err(Error::usage("--spark-args needs `--engine spark`"));
            }
            None | Some(Engine::Local) => return Ok(None),
            Some(Engine::Spark) => submit(flags.spark_args.as_deref().unwrap_or_default(), host)?,
            Some(Engine::SparkDriver) => (std::io::stdin().as_fd().try_clone_to_owned()?.into(), None),
        };
        Ok(Some(Self { scheduler: Scheduler::new(socket, &host.stop, variables)?, _submitted: submitted }))
    }
}

fn submit(arguments: &str, host: &Host) -> Result<(UnixStream, Option<Submitted>)> {
    let arguments =
        shlex::split(arguments).ok_or_else(|| Error::usage("--spark-args has a quote that is not closed"))?;
    let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir();
    let folder = folder.map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))?;
    let (script, address) = (folder.path().join("submit.py"), folder.path().join("socket"));
    fs::write(&script, DRIVER).map_err(|cause| Error::io("write", &script, cause))?;
    let listener = UnixListener::bind(&address).map_err(|cause| Error::io("listen at", &address, cause))?;
    listener.set_nonblocking(true)?;
    let log_path = host.state_dir.join("spark.log");
    let log = fs::create_dir_all(&host.state_dir).and_then(|()| File::create(&log_path));
    let log = log.map_err(|cause| Error::io("write", &log_path, cause))?;

    let program = std::env::var_os("SPARK_HOME").map_or_else(PathBuf::new, |home| Path::new(&home).join("bin"));
    let program = program.join("spark-submit");
    let child = Command::new(&program)
        .args(arguments)
        .args(["--deploy-mode", "client"])
        .arg(&script)
        .env("GRAPHFERRY_BINARY", std::env::current_exe()?)
        .env("GRAPHFERRY_SPARK_SOCKET", &address)
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()
        .map_err(|cause| {
            Error::usage(format!("cannot run {}: {cause}", program.display()))
                .help("put `spark-submit` on the PATH, or set SPARK_HOME")
        })?;
    let mut submitted = Submitted { child, _folder: folder };
    host.monitor.note(&format!("starting Spark, whose log is {}", near(&log_path).display()));
    loop {
        match listener.accept() {
            Ok((socket, _)) => return Ok((socket.set_nonblocking(false).map(|()| socket)?, Some(submitted))),
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => std::thread::sleep(TICK),
            Err(cause) => return Err(Error::io("listen at", &address, cause)),
        }
        if host.stop.load(Ordering::Relaxed) {
            submitted.child.kill()?;
            return Err(Error::interrupted());
        }
        if let Some(status) = submitted.child.try_wait()? {
            let log = fs::read_to_string(&log_path).unwrap_or_default();
            let cause = log.lines().find(|line| line.contains("Error") || line.contains("Exception"));
            let cause = cause.or(log.lines().last()).map_or_else(|| status.to_string(), str::to_owned);
            return Err(Error::usage(format!("spark-submit has failed: {cause}"))
                .help(format!("see {}", near(&log_path).display())));
        }
    }
}

impl Drop for Submitted {
    fn drop(&mut self) {
        let started = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) && started.elapsed() < TIME_TO_END {
            std::thread::sleep(TICK);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
