//! The rejects file: JSON Lines, one rejected row each.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use graphferry_model::{Error, Origin, Result, Role};
use serde::{Deserialize, Serialize};
use serde_json::{Deserializer, Value};

/// One line of a rejects file.
#[derive(Debug, Serialize, Deserialize)]
pub struct RejectLine {
    /// The label or table that the row was meant for.
    pub table: String,
    /// What it would have been there.
    pub kind: Role,
    /// Where it came from.
    pub origin: Origin,
    /// The column at fault.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// What is wrong.
    pub reason: String,
    /// The row may have been written after all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unknown: bool,
    /// The row as it was read.
    pub row: Value,
    /// The run, the phase and the flow that rejected it, by which a replay finds its mapping.
    pub run: String,
    /// See `run`.
    pub phase: usize,
    /// See `run`.
    pub flow: usize,
    /// The version of this format.
    pub format: u32,
}

/// Appends to a rejects file, which exists only once it is needed.
pub struct RejectsFile {
    path: PathBuf,
    writer: Option<BufWriter<File>>,
    unsynced: bool,
    /// It holds lines of other runs, so it is never cut.
    is_shared: bool,
}

impl RejectsFile {
    /// The file at `path`, not yet opened.
    pub fn new(path: PathBuf) -> Self {
        Self { path, writer: None, unsynced: false, is_shared: false }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Refuses to take the place of a file that is not an earlier run's rejects, such as an input.
    pub fn check_replaceable(&self) -> Result<()> {
        let file = self.path.is_file().then(|| File::open(&self.path).ok()).flatten();
        let first =
            file.and_then(|file| Deserializer::from_reader(BufReader::new(file)).into_iter::<RejectLine>().next());
        if first.is_some_and(|line| line.is_err()) {
            let error = Error::usage(format!(
                "the rejects would overwrite {}, which holds something else",
                self.path.display()
            ));
            return Err(error.help("name another file with `--rejects`"));
        }
        Ok(())
    }

    /// Goes on at its end, where other processes may write too, and gives its length.
    pub fn keep(&mut self) -> Result<u64> {
        self.is_shared = true;
        if !self.path.is_file() {
            return Ok(0);
        }
        let measure = || {
            let (mut file, mut line, mut length) = (BufReader::new(File::open(&self.path)?), Vec::new(), 0);
            while file.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                length += line.len() as u64;
                line.clear();
            }
            // A crash has cut the last line short.
            if !line.is_empty() {
                File::options().write(true).open(&self.path)?.set_len(length)?;
            }
            Ok(length)
        };
        measure().map_err(|cause| self.failure(cause))
    }

    /// Opens the file and cuts it to `bytes`, dropping what came after a checkpoint.
    pub fn cut(&mut self, bytes: u64) -> Result<()> {
        self.writer = None;
        let open = || {
            self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
            let file = File::options().create(true).append(true).open(&self.path)?;
            // A device such as /dev/null has no length to keep.
            if file.metadata()?.is_file() && !self.is_shared {
                if file.metadata()?.len() < bytes {
                    return Err(io::Error::other("it is shorter than the run left it"));
                }
                file.set_len(bytes)?;
            }
            Ok(file)
        };
        self.writer = Some(BufWriter::new(open().map_err(|cause| self.failure(cause))?));
        Ok(())
    }

    /// Appends a line to a file that is `bytes` long, and gives its new length.
    pub fn append(&mut self, bytes: u64, line: &RejectLine) -> Result<u64> {
        if self.writer.is_none() {
            self.cut(bytes)?;
        }
        let mut text = serde_json::to_vec(line).map_err(|cause| self.failure(cause.into()))?;
        text.push(b'\n');
        self.unsynced = true;
        let written = self.writer.as_mut().map_or(Ok(()), |writer| writer.write_all(&text));
        written.map_err(|cause| self.failure(cause))?;
        Ok(bytes + text.len() as u64)
    }

    /// Makes what was appended survive a crash.
    pub fn sync(&mut self) -> Result<()> {
        let Some(writer) = self.writer.as_mut().filter(|_| self.unsynced) else { return Ok(()) };
        let synced = writer
            .flush()
            .and_then(|()| if writer.get_ref().metadata()?.is_file() { writer.get_ref().sync_data() } else { Ok(()) });
        synced.map_err(|cause| self.failure(cause))?;
        self.unsynced = false;
        Ok(())
    }

    fn failure(&self, cause: io::Error) -> Error {
        Error::io("write the rejects to", &self.path, cause)
    }
}
