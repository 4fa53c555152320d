//! The job files of nebula-exchange.
//!
//! [`Exchange`] reads the HOCON file, and `job` puts its tags and edges into phases. Each of those entries has a
//! `source` and a `mapping`. `spark` holds what Spark would have told the tool about Hadoop and Hive.

mod flags;
mod job;
mod manner;
mod mapping;
mod password;
mod source;
mod spark;
mod target;
#[cfg(test)]
mod tests;
mod topics;

use clap::Command;
use graphferry_dialect::hocon::{self, Flavour};
use graphferry_dialect::{Block, Dialect, Document, Request, Translation};
use graphferry_job::JobFile;
use graphferry_model::Result;

/// The dialect.
pub struct Exchange;

impl Dialect for Exchange {
    fn name(&self) -> &'static str {
        "nebula-exchange"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["spark-submit"]
    }

    fn recognises(&self, file: &JobFile) -> bool {
        let lines = file.text().lines().map(str::trim).filter(|line| !line.starts_with('#') && !line.starts_with("//"));
        let keys: Vec<_> = lines.flat_map(|line| line.split_inclusive(['{', ','])).filter_map(key).collect();
        let has = |name: &str| keys.iter().any(|key| key.split('.').any(|part| part == name));
        has("nebula") && (has("pswd") || has("sink") && (has("tags") || has("edges")))
    }

    fn command(&self) -> Command {
        flags::command(self.name())
    }

    fn respell(&self, arguments: Vec<String>) -> Vec<String> {
        flags::respell(arguments)
    }

    fn translate(&self, request: &Request) -> Result<Translation> {
        let variable = |name: &str| request.defines.get(name).cloned().or_else(|| (request.environment)(name));
        let (root, includes) = hocon::parse(request.file, Flavour::Standard, &variable)?;
        includes.locate(job::translate(&Document::new(root), request))
    }

    fn usage_code(&self) -> u8 {
        255
    }
}

/// The key that a part of a line starts with.
fn key(part: &str) -> Option<&str> {
    let (key, rest) = part.split_once([':', '=', '{'])?;
    (!rest.starts_with("//")).then(|| key.trim().trim_matches('"'))
}

/// A switch, which HOCON spells in three ways. It is off unless it is given.
fn is_on(block: Block, key: &str) -> Result<bool> {
    Ok(matches!(block.word(key, &["true", "false", "yes", "no", "on", "off"])?, Some("true" | "yes" | "on")))
}

/// A local path, from the working folder.
fn absolute(path: impl AsRef<std::path::Path>) -> Result<String> {
    Ok(std::path::absolute(path)?.display().to_string())
}
