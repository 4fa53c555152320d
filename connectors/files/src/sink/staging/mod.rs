//! Outputs that grow out of sight until the commit, for files and bundles alike.
//!
//! Batches are encoded in parallel and appended in order to the very files that will be published,
//! so a commit only adds their footers and moves them. A journal says where each batch ends, which
//! is all that a resume needs to cut the files back to a checkpoint. The files of a remote target grow in
//! the work folder, and are sent at the commit.

pub mod disk;
mod names;
mod remote;
mod site;
mod spool;

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use graphferry_connector::{Context, Start};
use graphferry_model::{Error, Result};
pub use names::SafeNames;
pub use site::Site;
pub use spool::{Finished, Spool};
use xxhash_rust::xxh3::xxh3_64;

pub use super::encode::{Encoder, OrcEncoder, ParquetEncoder, Piece, Placed};
pub use super::partition::group_by_path;
pub use super::publish::remove;
pub use super::shape::Shape;
pub use super::style::plan_types;
pub use super::traits;

/// The version of what a staging folder holds, which is part of its name.
const VERSION: u32 = 1;

/// The hidden folder where one run builds one target.
pub struct Staging {
    site: Site,
    name: String,
    dir: PathBuf,
    /// Exists once the commit is over. It outlives the folder, so a resume can tell that from a loss.
    committed: PathBuf,
    is_durable: AtomicBool,
}

impl Staging {
    /// The staging of a target: for a local one, in `folder` or else in the nearest one above it that exists.
    /// Creates nothing.
    pub fn new(site: &Site, folder: &Path, context: &Context) -> Self {
        let hash = xxh3_64(site.path.as_os_str().as_encoded_bytes()) as u32;
        let name = format!(".graphferry-{}-{hash:08x}.staging{VERSION}", context.run);
        // Folders can have appeared since the run began.
        let begun = || folder.ancestors().find(|folder| folder.join(&name).is_dir());
        let nearest = || begun().or_else(|| folder.ancestors().find(|folder| folder.is_dir())).unwrap_or(folder);
        let dir = if site.store.is_local() { nearest() } else { &context.work_dir }.join(&name);
        let committed = context.work_dir.join("committed");
        Self { site: site.clone(), name, dir, committed, is_durable: AtomicBool::new(false) }
    }

    /// The path of something in the folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    /// Creates the folder; for a fresh run, empty.
    pub fn begin(&self, start: &Start) -> Result<()> {
        if *start == Start::Fresh {
            disk::remove(&self.committed)?;
            self.discard()?;
        }
        if self.is_committed() {
            return Ok(());
        }
        let home = self.dir.parent().unwrap_or(&self.dir);
        // Private, since the output may replace a private file.
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&self.dir)
            .map_err(|cause| Error::io("write in", home, cause))
    }

    /// The files of a load, cut back to where `start` says. A file is full at about `limit` bytes.
    pub fn spool(&self, load: usize, encoder: Box<dyn Encoder>, limit: Option<u64>, start: &Start) -> Result<Spool> {
        let batches = match start {
            Start::Fresh => 0,
            Start::Resumed { staged } => staged.get(load).copied().unwrap_or(0),
        };
        Spool::open(self.path(&load.to_string()), encoder, limit, batches)
    }

    /// Makes what the spools hold survive a crash.
    pub fn sync<'a>(&self, spools: impl IntoIterator<Item = &'a Spool>) -> Result<()> {
        let mut changed = false;
        for spool in spools {
            changed |= spool.sync()?;
        }
        if changed { self.sync_folder() } else { Ok(()) }
    }

    fn sync_folder(&self) -> Result<()> {
        disk::sync(&self.dir)?;
        if !self.is_durable.load(Ordering::Relaxed) {
            self.dir.parent().map_or(Ok(()), disk::sync)?;
            self.is_durable.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Keeps a small note that survives a crash, whole or not at all.
    pub fn keep(&self, name: &str, note: &[u8]) -> Result<()> {
        let draft = self.path("draft");
        disk::write(&draft, note)?;
        disk::rename(&draft, &self.path(name))?;
        self.sync_folder()
    }

    /// The note that was kept under this name.
    pub fn kept(&self, name: &str) -> Result<Option<Vec<u8>>> {
        disk::read(&self.path(name))
    }

    /// Removes a note for good.
    pub fn forget(&self, name: &str) -> Result<()> {
        disk::remove(&self.path(name))?;
        self.sync_folder()
    }

    /// Moves a tree of finished files into a folder of the target. Safe to repeat.
    pub fn publish(&self, tree: &Path, folder: &Path) -> Result<()> {
        if self.site.store.is_local() { super::publish::merge(tree, folder) } else { self.send(tree, folder) }
    }

    /// Whether this run's commit is over.
    pub fn is_committed(&self) -> bool {
        self.committed.exists()
    }

    /// Records that the commit is over, and removes the folder.
    pub fn finish(&self) -> Result<()> {
        // If a power cut loses this record, the resume fails and the target is still right: no fsync.
        self.committed.parent().map_or(Ok(()), disk::create_folders)?;
        fs::write(&self.committed, "").map_err(|cause| Error::io("write", &self.committed, cause))?;
        self.discard()
    }

    /// Removes the folder.
    pub fn discard(&self) -> Result<()> {
        self.unsend()?;
        disk::remove(&self.dir)
    }
}
