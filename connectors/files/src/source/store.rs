//! All access to stored files.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use graphferry_connector::Context;
use graphferry_model::{Error, Result};

/// A file as it was when it was listed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Object {
    pub path: PathBuf,
    pub size: u64,
    modified: Option<SystemTime>,
}

/// What a path leads to.
pub enum Entry {
    File(Object),
    Folder,
    /// A pipe or device, which can be read only once.
    Stream,
    Missing,
}

impl Object {
    fn new(path: PathBuf, metadata: &Metadata) -> Self {
        Self { path, size: metadata.len(), modified: metadata.modified().ok() }
    }

    /// Differs after any change.
    pub fn version(&self) -> String {
        let modified = self.modified.and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        format!("{} bytes, modified {}.{:09}", self.size, modified.as_secs(), modified.subsec_nanos())
    }

    /// Fails unless the file is still as it was listed.
    pub fn check_unchanged(&self) -> Result<()> {
        match entry(&self.path)? {
            Entry::File(now) if now == *self => Ok(()),
            _ => Err(Error::failed(format!("{} changed while it was being read", self.path.display()))
                .help("run the command again once nothing writes to the file")),
        }
    }

    /// Opens the file at a byte offset.
    pub fn open(&self, offset: u64) -> Result<File> {
        self.check_unchanged()?;
        let mut file = File::open(&self.path).map_err(|cause| unreadable(&self.path, cause))?;
        file.seek(SeekFrom::Start(offset)).map_err(|cause| Error::io("read", &self.path, cause))?;
        Ok(file)
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::usage(format!("cannot read {}: {cause}", path.display()))
}

pub fn entry(path: &Path) -> Result<Entry> {
    use ErrorKind::{InvalidFilename, NotADirectory, NotFound};
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => Ok(Entry::Folder),
        Ok(metadata) if metadata.is_file() => Ok(Entry::File(Object::new(path.to_owned(), &metadata))),
        Ok(_) => Ok(Entry::Stream),
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | InvalidFilename) => Ok(Entry::Missing),
        Err(cause) => Err(unreadable(path, cause)),
    }
}

/// The files under a folder. `enter` is given each name and whether it is a folder's.
pub fn walk(folder: &Path, enter: impl Fn(&str, bool) -> bool) -> Result<Vec<Object>> {
    let wanted = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || enter(&entry.file_name().to_string_lossy(), entry.file_type().is_dir())
    };
    let mut files = Vec::new();
    for found in walkdir::WalkDir::new(folder).follow_links(true).into_iter().filter_entry(wanted) {
        let name = |cause: &walkdir::Error| Some(cause.path()?.file_name()?.to_string_lossy().into_owned());
        match found {
            Ok(found) if found.file_type().is_file() => {
                let metadata = found.metadata().map_err(|cause| unreadable(found.path(), cause.into()))?;
                files.push(Object::new(found.into_path(), &metadata));
            }
            Ok(_) => {}
            // Editors leave broken links with hidden names, and a loop leads to nothing new.
            Err(cause) if cause.loop_ancestor().is_some() || name(&cause).is_some_and(|name| !enter(&name, false)) => {}
            Err(cause) => return Err(Error::usage(format!("cannot list {}: {cause}", folder.display()))),
        }
    }
    Ok(files)
}

/// The paths that a pattern matches under a folder.
pub fn matches(folder: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let whole = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(pattern);
    let paths = glob::glob(&whole.to_string_lossy())
        .map_err(|cause| Error::usage(format!("`{pattern}` is not a valid pattern: {}", cause.msg)))?;
    paths.map(|path| path.map_err(|cause| Error::usage(cause.to_string()))).collect()
}

/// A folder's own name, also where its path ends in `..`.
pub fn folder_name(folder: &Path) -> String {
    let name =
        folder.file_name().map(ToOwned::to_owned).or_else(|| Some(folder.canonicalize().ok()?.file_name()?.into()));
    name.map_or_else(|| "files".to_owned(), |name| name.to_string_lossy().into_owned())
}

/// The names in a folder, for suggestions.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

/// Opens a pipe, or standard input if there is no path.
pub fn stream(path: Option<&Path>) -> Result<Box<dyn Read>> {
    Ok(match path {
        Some(path) => Box::new(File::open(path).map_err(|cause| unreadable(path, cause))?),
        None => Box::new(io::stdin().lock()),
    })
}

/// Keeps what `open` gives in the work folder, unless an earlier start of the run did.
pub fn spool<R: Read>(name: &str, context: &Context, open: impl FnOnce() -> Result<R>) -> Result<Object> {
    const STEP: u64 = 1 << 20;
    let path = context.work_dir.join(name);
    if let Entry::File(object) = entry(&path)? {
        return Ok(object);
    }
    let failed = |cause| Error::io("copy the input to", &path, cause);
    fs::create_dir_all(&context.work_dir).map_err(failed)?;
    let mut copy = tempfile::NamedTempFile::new_in(&context.work_dir).map_err(failed)?;
    let mut input = open()?;
    while io::copy(&mut input.by_ref().take(STEP), copy.as_file_mut()).map_err(failed)? > 0 {
        context.check_stop()?;
    }
    // Ctrl-C also ends the program that feeds the pipe, which looks like the end of the input.
    context.check_stop()?;
    let metadata = copy.persist(&path).map(|file| file.metadata()).map_err(|cause| failed(cause.error))?;
    Ok(Object::new(path.clone(), &metadata.map_err(failed)?))
}
