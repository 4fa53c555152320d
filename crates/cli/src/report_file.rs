//! The file of `--report`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use graphferry_model::{Error, ErrorKind, Result};
use serde::Serialize;
use tempfile::NamedTempFile;

/// A place where a report is known to be writable.
pub struct ReportFile(PathBuf);

impl ReportFile {
    /// Tries the place now, so that a long run does not end without its report.
    pub fn new(path: &Path) -> Result<Self> {
        let file = Self(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
        let trial = if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            Err(io::ErrorKind::IsADirectory.into())
        } else if file.is_stream() {
            Ok(())
        } else {
            file.draft().map(drop)
        };
        trial.map_err(|cause| Error { kind: ErrorKind::Usage, ..file.error(cause.kind().into()) })?;
        Ok(file)
    }

    /// Replaces the file all at once.
    pub fn write(&self, report: &impl Serialize) -> Result<()> {
        let write = || -> io::Result<()> {
            let json = serde_json::to_string_pretty(report)? + "\n";
            if self.0 == Path::new("-") {
                return io::stdout().write_all(json.as_bytes());
            }
            if self.is_stream() {
                return fs::write(&self.0, json);
            }
            let mut draft = self.draft()?;
            draft.write_all(json.as_bytes())?;
            Ok(draft.persist(&self.0).map(drop)?)
        };
        write().map_err(|cause| self.error(cause))
    }

    /// A pipe or device is written to, and never replaced.
    fn is_stream(&self) -> bool {
        self.0 == Path::new("-") || self.0.metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        // Made like any other file, and not for its owner alone.
        tempfile::Builder::new().make_in(self.0.parent().unwrap_or(Path::new("")), |path| fs::File::create_new(path))
    }

    fn error(&self, cause: io::Error) -> Error {
        Error::io("write the report to", &self.0, cause)
    }
}
