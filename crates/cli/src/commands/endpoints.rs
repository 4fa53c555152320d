//! `SOURCE [TARGET]` on the command line.

use std::path::Path;

use graphferry_files::format::split_name;
use graphferry_job::{Endpoint, Job, Phase, Resolver};
use graphferry_model::{Error, Mode, Result};

use super::{Session, job_here};

impl Session<'_> {
    /// The job that moves everything from the first endpoint to the second.
    pub(super) fn copy_job(&self, endpoints: &[String], mode: Option<Mode>) -> Result<Job> {
        let (source, target) = match endpoints {
            [source] => (Endpoint::new(source), self.default_target(&Endpoint::new(source))?),
            [source, target] if mode != Some(Mode::Replace) && could_be_one_pattern(source, target) => {
                return Err(Error::usage(format!("{target} would be overwritten with the rows of {source}")).help(
                    "if the shell expanded a pattern, put it in quotes, as in 'data/*.csv'; \
                     to overwrite the file, use `copy` with `--mode replace`",
                ));
            }
            [source, target] => (Endpoint::new(source), Endpoint::new(target)),
            _ => {
                return Err(Error::usage(format!("expected SOURCE and TARGET, but got {} arguments", endpoints.len()))
                    .help("if the shell expanded a pattern, put it in quotes, as in 'data/*.csv'"));
            }
        };
        job_here(Phase { source: Some(source), target, ..Phase::default() })
    }

    /// `NAME.graph`, after the last part of the source's path that is no pattern.
    fn default_target(&self, source: &Endpoint) -> Result<Endpoint> {
        let address = Resolver(self.opener).locate(source, Path::new(""))?;
        let path = match address.path.as_str() {
            "-" => "stdin".into(),
            path if address.scheme.is_empty() => {
                Path::new(path).canonicalize().or_else(|_| std::path::absolute(path))?
            }
            path => path.into(),
        };
        let parts =
            path.iter().filter_map(|part| part.to_str()).filter(|part| !part.contains(['*', '?', '[', '$', '/']));
        let name = parts.rev().find_map(|part| part.split('.').next().filter(|stem| !stem.is_empty()));
        let target = format!("{}.graph", name.unwrap_or("data"));
        if Path::new(&target).canonicalize().is_ok_and(|target| target == path) {
            return Err(Error::usage(format!("{target} would be copied onto itself")).help("give a TARGET"));
        }
        Ok(Endpoint::new(target))
    }
}

/// Whether both are existing files of one kind in one folder, as a shell makes of `data/*.csv`.
fn could_be_one_pattern(source: &str, target: &str) -> bool {
    let kind = |name| {
        let ((_, format, compression), path) = (split_name(name), Path::new(name));
        path.is_file().then(|| (path.parent(), format, compression))
    };
    kind(source).is_some_and(|source| Some(source) == kind(target))
}
