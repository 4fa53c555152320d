//! The job files of SeaTunnel.
//!
//! A source plugin gives a `flow` for each of its tables, a `transform` changes flows, and a sink plugin makes
//! mappings of them. `wiring` joins them by their names, and `build` gathers the job.

mod build;
mod command;
mod flow;
mod options;
mod plugins;
mod schema;
mod statistics;
mod transform;
mod types;
mod unsupported;
mod wiring;

use clap::Command;
use graphferry_dialect::hocon::{self, Flavour};
use graphferry_dialect::{Dialect, Document, Request, Translation};
use graphferry_job::JobFile;
use graphferry_model::{Error, ErrorKind, Result};
use regex::Regex;

use crate::build::Build;
use crate::command::Flags;
use crate::statistics::Statistics;

/// The dialect.
pub struct SeaTunnel;

impl Dialect for SeaTunnel {
    fn name(&self) -> &'static str {
        "seatunnel"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["seatunnel.sh"]
    }

    fn recognises(&self, file: &JobFile) -> bool {
        let has = |key: &str| {
            let block = Regex::new(&format!(r#"(?m)^([^#\n]*[\s{{}},])?"?{key}"?\s*[=:]?\s*[{{\[]"#));
            block.is_ok_and(|block| block.is_match(file.text()))
        };
        let is_yaml = file.path().extension().is_some_and(|end| end == "yaml" || end == "yml");
        !is_yaml && ["env", "source", "sink"].into_iter().filter(|key| has(key)).count() >= 2
    }

    fn command(&self) -> Command {
        command::command()
    }

    fn respell(&self, arguments: Vec<String>) -> Vec<String> {
        command::respell(arguments)
    }

    fn translate(&self, request: &Request) -> Result<Translation> {
        let flags = Flags::read(request)?;
        let (mut root, includes) =
            hocon::parse(request.file, Flavour::SeaTunnel(&flags.variables), request.environment)?;
        let translation = options::decode_secrets(&mut root).and_then(|()| {
            let document = Document::new(root);
            let mut build = Build::new(request, document.root()?)?;
            let fan_out = wiring::connect(&mut build, document.root()?)?;
            let Build { job, places, notes, mut ignored, .. } = build;
            ignored.extend(document.unread().into_iter().chain(flags.ignored));
            let manner = Box::new(Statistics::new(fan_out, flags.restore));
            Ok(Translation { job, places, ignored, notes, only_checks: flags.only_checks, manner })
        });
        includes.locate(translation)
    }

    fn refusal_code(&self, _: Option<&JobFile>, error: &Error) -> u8 {
        exit_code(Some(error))
    }
}

/// SeaTunnel exits 1 for any failure, and scripts ask only whether it is 0. So a mistake in the job can keep our 2.
fn exit_code(error: Option<&Error>) -> u8 {
    if error.is_some_and(|error| error.kind == ErrorKind::Usage) { 2 } else { 1 }
}
