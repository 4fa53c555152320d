//! The release archive, laid out like `/usr/local`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use graphferry_testkit::repository;

use crate::binary::Binary;

/// The files that the binary prints, after the arguments that make it do so.
const PRINTED: [(&[&str], &str); 4] = [
    (&["man"], "share/man/man1/graphferry.1"),
    (&["completions", "bash"], "share/bash-completion/completions/graphferry"),
    (&["completions", "zsh"], "share/zsh/site-functions/_graphferry"),
    (&["completions", "fish"], "share/fish/vendor_completions.d/graphferry.fish"),
];
const DOCUMENTS: [&str; 4] = ["README.md", "LICENSE", "docs", "examples"];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    binary: Binary,
    /// Where the archive goes [default: dist, in the repository].
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Options { binary, out }: Options) -> Result<()> {
    let binary = binary.path()?;
    let version = String::from_utf8(output(Command::new(&binary).arg("--version"))?)?;
    let name = format!("{}-{}-{}", version.trim().replace(' ', "-"), std::env::consts::ARCH, std::env::consts::OS);
    let scratch = tempfile::tempdir()?;
    let place = |path: &Path| -> Result<PathBuf> {
        let path = scratch.path().join(&name).join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    };

    fs::copy(&binary, place("bin/graphferry".as_ref())?)?;
    fs::copy(
        repository().join("packaging/graphferry@.service"),
        place("lib/systemd/system/graphferry@.service".as_ref())?,
    )?;
    for (arguments, path) in PRINTED {
        fs::write(place(path.as_ref())?, output(Command::new(&binary).args(arguments))?)?;
    }
    // Running an example leaves files beside it, so only those of the repository are taken.
    let tracked = output(Command::new("git").current_dir(repository()).args(["ls-files", "-z"]).args(DOCUMENTS))?;
    for file in String::from_utf8(tracked)?.split_terminator('\0') {
        fs::copy(repository().join(file), place(&Path::new("share/doc/graphferry").join(file))?)?;
    }

    let out = out.unwrap_or_else(|| repository().join("dist"));
    fs::create_dir_all(&out).with_context(|| format!("cannot create {}", out.display()))?;
    let archive = out.join(format!("{name}.tar.gz"));
    let flags =
        ["--sort=name", "--owner=0", "--group=0", "--numeric-owner", "--mode=u+w,go=rX", "--force-local", "-czf"];
    output(Command::new("tar").args(flags).arg(&archive).arg("-C").arg(scratch.path()).arg(&name))?;
    println!("{}", archive.display());
    Ok(())
}

fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.stderr(Stdio::inherit()).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(output.stdout)
}
