//! Folders of files, local or remote, behind one blocking interface.

use std::io::Write;

use graphferry_connector::Context;
use graphferry_model::Result;

/// A folder. Paths are relative to it, with `/` between their parts. A failure that may pass is `Transient`.
pub trait Folder: Send + Sync + std::fmt::Display {
    /// Starts a file, and the folders above it. It appears, over any old one, only when it is finished.
    fn create(&self, path: &str) -> Result<Box<dyn NewFile>>;

    /// The path and size of every file under a folder, at any depth. A missing folder has none.
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>>;

    /// Some bytes of a file.
    fn read(&self, path: &str, range: std::ops::Range<u64>) -> Result<Vec<u8>>;

    /// Removes a file, if it is there.
    fn remove(&self, path: &str) -> Result<()>;

    /// Its path, if it is on this machine.
    fn local_path(&self) -> Option<&std::path::Path> {
        None
    }
}

/// A file that is being written. Dropping it leaves nothing.
pub trait NewFile: Write + Send {
    /// Makes it durable, and visible under its name.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// Opens a path or a URL. Connects only when it is first used.
pub fn open(_location: &str, _context: &Context) -> Result<Box<dyn Folder>> {
    todo!()
}
