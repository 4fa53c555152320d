//! A folder on this machine.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::PathBuf;

use graphferry_model::Result;
use walkdir::WalkDir;

use crate::store::{Backend, Upload, draft};

pub struct Local(pub PathBuf);

impl Backend for Local {
    fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        let (draft, path) = (self.0.join(draft(path)), self.0.join(path));
        fs::create_dir_all(path.parent().unwrap_or(&self.0))?;
        Ok(Box::new(Draft { file: File::create(&draft)?, draft, path }))
    }

    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let (folder, mut files) = (self.0.join(folder), Vec::new());
        for entry in WalkDir::new(&folder).follow_links(true) {
            match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok((metadata, entry)) if metadata.is_file() => {
                    let parts = entry.path().iter().skip(folder.iter().count()).map(|part| part.to_string_lossy());
                    files.push((parts.collect::<Vec<_>>().join("/"), metadata.len()));
                }
                Err(cause) if cause.io_error().is_none_or(|cause| cause.kind() != ErrorKind::NotFound) => {
                    return Err(io::Error::from(cause).into());
                }
                _ => {}
            }
        }
        Ok(files)
    }

    fn read(&self, path: &str, range: Range<u64>) -> Result<Vec<u8>> {
        let (mut file, mut bytes) = (File::open(self.0.join(path))?, Vec::new());
        file.seek(SeekFrom::Start(range.start))?;
        file.take(range.end - range.start).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn remove(&self, path: &str) -> Result<()> {
        match fs::remove_file(self.0.join(path)) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => Err(cause.into()),
            _ => Ok(()),
        }
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        Ok(fs::rename(self.0.join(from), self.0.join(to))?)
    }
}

struct Draft {
    file: File,
    draft: PathBuf,
    path: PathBuf,
}

impl Upload for Draft {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.file.write_all(bytes)?)
    }

    fn finish(&mut self) -> Result<()> {
        self.file.sync_all()?;
        fs::rename(&self.draft, &self.path)?;
        // Not every file system can sync a folder.
        self.path.parent().and_then(|folder| File::open(folder).ok()?.sync_all().ok());
        Ok(())
    }

    fn abort(&mut self) {
        fs::remove_file(&self.draft).ok();
    }
}
