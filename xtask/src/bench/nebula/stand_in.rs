//! The stand-in for NebulaGraph, in a process of its own.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use graphferry_testkit::servers::Nebula;
use graphferry_testkit::standin;

/// Prints graphd's address, and serves until standard input ends, so that it never outlives the benchmark.
pub fn serve() -> Result<()> {
    let server = standin::Nebula::start(Default::default())?;
    println!("127.0.0.1:{}", server.port());
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// A process that does [`serve`], and ends when this is dropped.
pub struct StandIn(Child);

impl StandIn {
    /// Starts one, and gives a space on it.
    pub fn start() -> Result<(Self, Nebula)> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut process = Self(command.arg("stand-in").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        let address = process.0.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        Ok((process, Nebula::at(address.context("the stand-in did not start")??, ("root", "nebula"))))
    }

    /// It, as the one server whose CPU time is measured.
    pub fn daemons(&self) -> Vec<(&'static str, Vec<u32>)> {
        vec![("stand-in", vec![self.0.id()])]
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        // This closes its standard input first.
        let _ = self.0.wait();
    }
}
