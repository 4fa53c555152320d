//! The graphferry that a task runs.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

#[derive(Args)]
pub struct Binary {
    /// The graphferry to run [default: a release build of this checkout].
    #[arg(long, value_name = "PATH")]
    binary: Option<PathBuf>,
}

impl Binary {
    pub fn path(&self) -> Result<PathBuf> {
        match &self.binary {
            Some(path) => path.canonicalize().with_context(|| format!("cannot find {}", path.display())),
            None => build(),
        }
    }
}

/// Builds the release binary, and asks Cargo where it is.
fn build() -> Result<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--release", "--package", "graphferry", "--message-format", "json-render-diagnostics"])
        .current_dir(graphferry_testkit::repository())
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "the release build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .last()
        .context("Cargo built no binary")
}
