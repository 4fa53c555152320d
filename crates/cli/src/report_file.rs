//! The files of `--report` and `--html`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use graphferry_model::{Error, ErrorKind, Result};
use serde::Serialize;
use tempfile::NamedTempFile;

use crate::args::Flags;

/// Where the user wants a command's result.
pub struct Reports {
    json: Option<ReportFile>,
    page: Option<ReportFile>,
}

/// A place where a report is known to be writable.
struct ReportFile(PathBuf);

impl Reports {
    pub fn of(flags: &Flags) -> Result<Self> {
        Self::new(flags.report.as_deref(), flags.html.as_deref())
    }

    pub fn new(json: Option<&Path>, page: Option<&Path>) -> Result<Self> {
        if let Some(page) = page {
            if page == Path::new("-") || json == Some(page) {
                return Err(Error::usage("--html needs a file of its own").help("write --html FILE.html"));
            }
            // Whoever takes the flag for a switch has it followed by their source.
            let is_page =
                page.extension().is_some_and(|end| ["html", "htm"].iter().any(|it| end.eq_ignore_ascii_case(it)));
            if !is_page && page.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
                let error = Error::usage(format!("the page would overwrite {}", page.display()));
                return Err(error.help("write --html FILE.html"));
            }
        }
        Ok(Self { json: json.map(ReportFile::new).transpose()?, page: page.map(ReportFile::new).transpose()? })
    }

    /// Writes each form that is wanted, even if the other cannot be written.
    pub fn write(&self, report: &impl Serialize, page: impl FnOnce() -> String) -> Result<()> {
        let json = self.json.as_ref().map(|file| {
            let json = serde_json::to_string_pretty(report).map_err(|cause| file.error(cause.into()))?;
            file.write(&(json + "\n"))
        });
        let page = self.page.as_ref().map(|file| file.write(&page()));
        json.into_iter().chain(page).collect()
    }
}

impl ReportFile {
    /// Tries the place now, so that a long run does not end without its report.
    fn new(path: &Path) -> Result<Self> {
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
    fn write(&self, text: &str) -> Result<()> {
        let write = || -> io::Result<()> {
            if self.0 == Path::new("-") {
                return io::stdout().write_all(text.as_bytes());
            }
            if self.is_stream() {
                return fs::write(&self.0, text);
            }
            let mut draft = self.draft()?;
            draft.write_all(text.as_bytes())?;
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
