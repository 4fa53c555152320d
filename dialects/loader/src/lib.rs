//! The job files of hugegraph-loader.
//!
//! `flags` reads its command line, `schema` its Groovy script, and `structs` its mapping file, whose sources are in
//! `input`. `phases` orders the mappings. What a column means depends on the graph's schema, so every mapping
//! has `conform`.

mod flags;
mod input;
mod keys;
mod phases;
mod schema;
mod structs;
mod summary;
#[cfg(test)]
mod tests;

use clap::Command;
use graphferry_dialect::{Dialect, Document, Request, Translation, json};
use graphferry_job::tree::Value;
use graphferry_job::{Job, JobFile, Phase};
use graphferry_model::{Error, Result};

use self::flags::{Flags, WorkMode};

/// hugegraph-loader.
pub struct Loader;

/// What a translation has to tell, besides its job.
#[derive(Default)]
struct Remarks {
    ignored: Vec<String>,
    notes: Vec<String>,
}

impl Remarks {
    fn ignore(&mut self, setting: impl Into<String>) {
        let setting = setting.into();
        self.ignored.extend((!self.ignored.contains(&setting)).then_some(setting));
    }
}

impl Dialect for Loader {
    fn name(&self) -> &'static str {
        "hugegraph-loader"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["hugegraph-loader.sh"]
    }

    fn recognises(&self, file: &JobFile) -> bool {
        let text = file.text();
        let Ok(root) = json::parse(text) else {
            return text.trim_start().starts_with('{') && text.contains("\"input\"") && text.contains("\"label\"");
        };
        let has_input = |key| match root.get(key).map(|entry| &entry.node.value) {
            Some(Value::List(items)) => items.iter().any(|item| item.get("input").is_some()),
            _ => false,
        };
        root.get("structs").is_some() || has_input("vertices") || has_input("edges")
    }

    fn command(&self) -> Command {
        flags::command(self.name())
    }

    fn respell(&self, arguments: Vec<String>) -> Vec<String> {
        arguments.into_iter().map(|word| if word == "-help" { "--help".to_owned() } else { word }).collect()
    }

    fn translate(&self, request: &Request) -> Result<Translation> {
        if let Some(name) = request.defines.keys().next() {
            return Err(Error::usage(format!(
                "hugegraph-loader's jobs have no variables, so `-D {name}` means nothing"
            )));
        }
        let (flags, mut remarks) = (Flags(request.flags), Remarks::default());
        flags.review(&mut remarks)?;
        let mode = flags.work_mode(request.file.path(), &mut remarks)?;
        let document = Document::new(json::parse(request.file.text())?);
        let mut elements = structs::read(document.root()?, request.environment, &mut remarks)?;
        flags.limit_lines(&mut elements)?;

        let mut first = Phase { target: flags.target(&mut remarks)?, ..Phase::default() };
        let mut places = Vec::new();
        first.before.extend(flags.is_on("clear-all-data").then(|| schema::CLEAR.to_owned()));
        let statements = flags.text("schema").map(|path| schema::read(path.as_ref(), &mut remarks)).transpose()?;
        for (statement, place) in statements.into_iter().flatten() {
            places.push((format!("phases[0].before[{}]", first.before.len()), place));
            first.before.push(statement);
        }
        if elements.is_empty() && first.before.is_empty() {
            return document.root()?.refuse("structs", "the job loads nothing", "add a mapping that is not skipped");
        }
        let phases = phases::arrange(first, elements, &mut places)?;
        if matches!(mode, WorkMode::Failure) {
            // A replay has fewer mappings, so their paths are others.
            places.retain(|(path, _)| path.contains(".before["));
        }
        let job = Job { base_dir: std::env::current_dir()?, file: None, phases, settings: flags.settings() };
        let manner = Box::new(summary::Summary::new(&job, mode, flags.flag("print-progress").unwrap_or(true)));
        let Remarks { ignored, notes } = remarks;
        Ok(Translation { job, places, ignored, notes, only_checks: flags.is_on("dry-run"), manner })
    }
}
