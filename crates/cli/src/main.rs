//! Moves data into, out of and between graph databases.
//!
//! [`args`] reads the command line, [`commands`] turns it into a job for the engine, [`connectors`]
//! opens endpoints, [`terminal`] prints and [`page`] draws. Data goes to standard output and all else to standard error.

mod args;
mod commands;
mod connectors;
mod dialects;
mod manual;
mod metrics;
mod page;
mod report_file;
mod spark;
mod terminal;
mod timeline;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use graphferry_engine::{Host, Monitor};
use graphferry_job::hide_secrets;
use graphferry_model::{Error, ErrorKind, Result};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::commands::Session;
use crate::connectors::Opener;
use crate::terminal::Terminal;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// How the process ends.
#[derive(Clone, Copy)]
enum Exit {
    Success,
    Failed,
    Usage,
    Rejects,
    /// As the tool that we stand in for would.
    AsTool(u8),
}

impl Exit {
    fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Rejects => 3,
            Self::AsTool(code) => code,
        }
    }

    fn after(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Usage => Self::Usage,
            ErrorKind::ClosedPipe => Self::Success,
            ErrorKind::Transient | ErrorKind::Failed | ErrorKind::Interrupted => Self::Failed,
        }
    }
}

fn main() -> ExitCode {
    let exit = match args::parse() {
        Ok(cli) => std::panic::catch_unwind(AssertUnwindSafe(|| run(cli))).unwrap_or_else(|_| {
            terminal::error(&Error::failed("this is a bug in graphferry").help("please report the lines above"), None);
            Exit::Failed
        }),
        Err(error) => {
            // clap quotes the argument that it did not expect, which can be a URL.
            let text = error.to_string();
            if !error.use_stderr() {
                error.exit();
            }
            terminal::say(hide_secrets(&text).trim_end());
            let arguments = Vec::from_iter(std::env::args_os());
            dialects::called(&arguments).map_or(Exit::Usage, |(tool, _)| Exit::AsTool(tool.usage_code()))
        }
    };
    ExitCode::from(exit.code())
}

fn run(cli: args::Cli) -> Exit {
    let stop = Arc::new(AtomicBool::new(false));
    if cli.log_format == Some(args::LogFormat::Json) {
        terminal::log::turn_on();
    }
    let terminal = Terminal::new(cli.quiet);
    let opener = Opener::new(&terminal, matches!(cli.command, args::Command::Worker));
    let outcome = watch_signals(&stop).and_then(|signalled| {
        if let Some(address) = &cli.metrics {
            terminal.note(&format!("serving /metrics and /health at {}", terminal.metrics.serve(address)?));
        }
        let state_dir = std::path::absolute(cli.state_dir.as_deref().unwrap_or(".graphferry".as_ref()))?;
        let host = Host { connectors: &opener, monitor: &terminal, state_dir, stop };
        let (state_dir, engine) = (cli.state_dir, args::EngineFlags::default());
        let session =
            Session { host, terminal: &terminal, opener: &opener, state_dir, engine, file: None, foreign: None };
        Ok(terminal.while_showing_progress(&signalled, || session.execute(cli.command)))
    });
    outcome.unwrap_or_else(|error| {
        terminal::error(&error, None);
        Exit::after(&error)
    })
}

/// The first Ctrl-C or SIGTERM sets `stop` and the flag that is returned. The second ends the process.
fn watch_signals(stop: &Arc<AtomicBool>) -> Result<Arc<AtomicBool>> {
    let signalled = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, Exit::Failed.code().into(), signalled.clone())?;
        signal_hook::flag::register(signal, signalled.clone())?;
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(signalled)
}
