//! What all folders do alike: check paths, gather small writes, and say where a failure was.

use std::fmt;
use std::io::{self, Write};
use std::ops::Range;

use graphferry_connector::{Address, Context};
use graphferry_model::{Error, Result};

use crate::{Folder, NewFile};

/// How much is handed to a backend at once.
const CHUNK: usize = 256 << 10;
const DRAFT: &str = ".graphferry-draft";

/// One kind of folder. It gets only paths that stay inside it; the empty one is the folder itself.
pub trait Backend: Send + Sync {
    fn create(&self, path: &str) -> Result<Box<dyn Upload>>;

    /// The files under a folder, with paths relative to that.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;

    /// Fewer bytes if the file ends sooner. The range is not empty.
    fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>>;

    fn remove(&self, path: &str) -> Result<()>;

    fn rename(&self, from: &str, to: &str) -> Result<()>;

    /// The most bytes that an upload holds back.
    fn buffer_bytes(&self) -> usize {
        0
    }
}

/// A file on its way to a backend.
pub trait Upload: Send {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    fn finish(&mut self) -> Result<()>;

    /// Removes what was written, as far as that can be done.
    fn abort(&mut self);
}

/// Joins paths, of which either may be empty.
pub fn join(folder: &str, path: &str) -> String {
    match (folder, path) {
        ("", only) | (only, "") => only.to_owned(),
        _ => format!("{}/{path}", folder.trim_end_matches('/')),
    }
}

/// The folders of a path with their last `/`, and the name.
fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |at| at + 1))
}

/// Where a file is written until it is finished. Always the same, so that a new try replaces what a killed one left.
pub fn draft(path: &str) -> String {
    let (folder, name) = split(path);
    format!("{folder}.{name}{DRAFT}")
}

pub struct Store {
    /// The location, without its options.
    name: String,
    backend: Box<dyn Backend>,
    context: Context,
}

impl Store {
    pub fn new(address: &Address, backend: Box<dyn Backend>, context: &Context) -> Self {
        let Address { scheme, user, host, path, .. } = address;
        let login = user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
        let name = if scheme.is_empty() { path.clone() } else { format!("{scheme}://{login}{host}/{path}") };
        Self { name, backend, context: context.clone() }
    }

    fn doing<T>(&self, action: &str, path: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let inside = path.split('/').all(|part| !matches!(part, "" | "." | "..") && !part.contains('\0'));
        let outcome = match inside || (path.is_empty() && action == "list") {
            true => work(),
            false => Err(Error::usage("the path does not name a file in the folder")),
        };
        outcome.map_err(|error| error.context(format_args!("cannot {action} {}", join(&self.name, path))))
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Folder for Store {
    fn create(&self, path: &str) -> Result<Box<dyn NewFile>> {
        let upload = self.doing("create", path, || self.backend.create(path))?;
        let (name, context) = (join(&self.name, path), self.context.clone());
        Ok(Box::new(File { name, upload, context, waiting: Vec::new(), failure: None, finished: false }))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let folder = folder.trim_end_matches('/');
        let files = self.doing("list", folder, || self.backend.list(folder))?.into_iter();
        let finished = files.filter(|(path, _)| !path.is_empty() && !path.ends_with(DRAFT));
        let mut files: Vec<_> = finished.map(|(path, size)| (join(folder, &path), size)).collect();
        files.sort_unstable();
        Ok(files)
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        self.doing("read", path, || {
            let bytes = self.backend.read(path, range.clone())?;
            let whole = bytes.len() as u64 == range.end - range.start;
            if whole { Ok(bytes) } else { Err(Error::failed(format!("it has fewer than {} bytes", range.end))) }
        })
    }

    fn remove(&self, path: &str) -> Result<()> {
        self.doing("remove", path, || self.backend.remove(path))
    }

    fn rename(&self, path: &str, name: &str) -> Result<()> {
        let to = format!("{}{name}", split(path).0);
        self.doing("create", &to, || Ok(()))?;
        self.doing("rename", path, || self.backend.rename(path, &to))
    }

    fn upload_bytes(&self) -> usize {
        CHUNK + self.backend.buffer_bytes()
    }
}

struct File {
    name: String,
    upload: Box<dyn Upload>,
    context: Context,
    waiting: Vec<u8>,
    /// After a failed write the file has a hole, so it can never be finished.
    failure: Option<Error>,
    finished: bool,
}

impl File {
    fn step(&mut self, work: impl FnOnce(&mut dyn Upload, &[u8]) -> Result<()>) -> Result<()> {
        self.context.check_stop()?;
        if self.failure.is_none() {
            let outcome = work(&mut *self.upload, &self.waiting);
            self.failure = outcome.err().map(|error| error.context(format_args!("cannot write {}", self.name)));
            self.waiting.clear();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn send(&mut self) -> Result<()> {
        self.step(|upload, bytes| if bytes.is_empty() { Ok(()) } else { upload.write(bytes) })
    }
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.waiting.len() == CHUNK {
            self.flush()?;
        }
        let taken = bytes.len().min(CHUNK - self.waiting.len());
        self.waiting.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.send().map_err(io::Error::other)
    }
}

impl NewFile for File {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.send()?;
        self.step(|upload, _| upload.finish())?;
        self.finished = true;
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if !self.finished {
            self.upload.abort();
        }
    }
}
