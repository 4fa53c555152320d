//! The job files of nebula-importer: the format of version 4, and the older one with `clientSettings`.
//!
//! `v4` and `v3` each read their format into a `Draft`, which is a list of files with the `Element`s that each row
//! becomes. The draft turns into the native job. Each format has its own `log`. Only `v3::data` reads data files.

mod draft;
mod element;
mod endpoints;
mod output;
#[cfg(test)]
mod tests;
mod v3;
mod v4;
mod values;

use std::path::PathBuf;

use clap::{Arg, ArgAction, Command, value_parser};
use graphferry_dialect::{Dialect, Document, JOB, Request, Translation, json};
use graphferry_job::JobFile;
use graphferry_job::tree::Node;
use graphferry_model::{Error, Result};

/// The key that only the older format has.
const OLDER: &str = "clientSettings";

/// The dialect.
pub struct Importer;

impl Dialect for Importer {
    fn name(&self) -> &'static str {
        "nebula-importer"
    }

    fn recognises(&self, file: &JobFile) -> bool {
        [OLDER, "client", "manager"].iter().any(|key| has_key(file, key))
    }

    fn command(&self) -> Command {
        let service = |name| {
            let refuse = |_: &str| Err::<String, _>("graphferry has no HTTP service; run each job with --config");
            Arg::new(name).long(name).hide(true).value_parser(refuse)
        };
        let config = Arg::new(JOB).short('c').long("config").value_name("FILE").value_parser(value_parser!(PathBuf));
        Command::new(self.name())
            .about("Runs a job file of nebula-importer")
            .version(concat!("(graphferry ", env!("CARGO_PKG_VERSION"), ")"))
            .disable_version_flag(true)
            .arg(config.help("The job file"))
            .arg(Arg::new("version").short('v').long("version").action(ArgAction::Version).help("Print the version"))
            .args([service("port"), service("callback")])
    }

    /// Up to version 3, a long flag could have one dash.
    fn respell(&self, arguments: Vec<String>) -> Vec<String> {
        let is_long = |word: &str| {
            matches!(word.split('=').next(), Some("-config" | "-version" | "-help" | "-port" | "-callback"))
        };
        arguments.into_iter().map(|word| if is_long(&word) { format!("-{word}") } else { word }).collect()
    }

    fn translate(&self, request: &Request) -> Result<Translation> {
        if let Some(name) = request.defines.keys().next() {
            return Err(Error::usage(format!("-D sets `{name}`, but a job of nebula-importer has no variables")));
        }
        let document = Document::new(parse(request.file.text())?);
        let root = document.root()?;
        let file = std::path::absolute(request.file.path())?;
        let folder = file.parent().unwrap_or(&file);
        let (draft, manner) = match root.node(OLDER) {
            Some(_) => v3::read(root, folder)?,
            None => v4::read(root, folder, request.environment)?,
        };
        draft.finish(folder, document.unread(), manner)
    }

    fn refusal_code(&self, file: Option<&JobFile>, error: &Error) -> u8 {
        match file.filter(|file| has_key(file, OLDER)) {
            Some(file) => v3::refusal_code(parse(file.text()).is_ok(), error),
            None => 1,
        }
    }
}

/// JSON can be indented with tabs, which YAML cannot.
fn parse(text: &str) -> Result<Node> {
    Node::parse(text).or_else(|error| if text.trim_start().starts_with('{') { json::parse(text) } else { Err(error) })
}

/// Whether a key is at the top level, or seems to be in a file that is broken.
fn has_key(file: &JobFile, key: &str) -> bool {
    let has_line = |_| file.text().lines().any(|line| line.strip_prefix(key).is_some_and(|rest| rest.starts_with(':')));
    parse(file.text()).map_or_else(has_line, |root| root.get(key).is_some())
}
