//! What the syncs to one target have written.
//!
//! ```text
//! STATE_DIR/sync/NAME/
//!   state.json      the target, the labels, and which files hold the entries
//!   N-PART.entries  a large file and a small one for each part of the keys
//!   lock
//!   work/           scratch files of the round under way
//! ```
//!
//! Files of entries never change, and `state.json` is replaced all at once, so a crash leaves a whole state.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use graphferry_model::{Error, Result};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::entries::{Entries, EntryWriter, Sealed};
use super::labels::Label;
use crate::compare::PARTS;
use crate::state::{lock, replace_file};

/// The version of these files. Raise it with any change that older programs would misread.
const FORMAT: u32 = 1;
const MANIFEST: &str = "state.json";
const ENTRIES: &str = "entries";

/// The way out of a state that is of no use.
pub const REBUILD: &str = "rebuild it with `sync --reset`, which writes every row again; then `verify --repair \
                           --delete-extras` removes what has left the source since the last good sync";

/// The error for a file of the state that is not as it was written.
pub fn damaged(path: &Path, cause: impl Display) -> Error {
    Error::usage(format!("the sync state is damaged: {}: {cause}", path.display())).help(REBUILD)
}

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    checksum: u64,
    content: Box<RawValue>,
}

/// The files of one part of the keys.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Part {
    /// Most entries.
    pub base: Option<Sealed>,
    /// Those that have changed since.
    pub recent: Option<Sealed>,
}

/// All of a state but its entries.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// The target.
    pub target: String,
    /// How often it has been saved. New files are named after that.
    pub generation: u64,
    /// When the last round that finished began, in seconds since 1970.
    pub last_round: Option<i64>,
    /// The labels, by their numbers.
    pub labels: Vec<Label>,
    /// The files.
    pub parts: [Part; PARTS],
}

impl Manifest {
    fn files(&self) -> impl Iterator<Item = &Sealed> {
        self.parts.iter().flat_map(|part| part.base.iter().chain(&part.recent))
    }
}

/// A state that no other process can use while this lives.
pub struct State {
    /// Its folder.
    pub dir: PathBuf,
    /// What was last saved.
    pub manifest: Manifest,
    _lock: File,
}

impl State {
    /// Opens the state in `dir`, or starts one there if there is none or it is to be `reset`.
    pub fn open(dir: PathBuf, target: String, reset: bool) -> Result<Self> {
        let busy =
            || Error::failed(format!("another sync to {target} is going on")).help("wait for its end, or stop it");
        let _lock = lock(&dir)?.ok_or_else(busy)?;
        let mut state = Self { dir, manifest: Manifest { target, ..Manifest::default() }, _lock };
        match if reset { None } else { state.read()? } {
            Some(stored) if stored.target != state.manifest.target => {
                let (dir, own) = (state.dir.display(), &state.manifest.target);
                let error = Error::usage(format!("the sync state in {dir} is that of {}, not of {own}", stored.target));
                return Err(error.help(format!("give each target its own `--state-dir`, or {REBUILD}")));
            }
            Some(stored) => state.manifest = stored,
            None => state.save(state.manifest.clone())?,
        }
        Ok(state)
    }

    fn read(&self) -> Result<Option<Manifest>> {
        let path = self.dir.join(MANIFEST);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() != ErrorKind::NotFound => return Err(Error::io("read", &path, cause)),
            Err(_) if self.files().next().is_none() => return Ok(None),
            bytes => bytes.map_err(|cause| damaged(&path, cause))?,
        };
        let unreadable = |cause: serde_json::Error| damaged(&path, cause);
        let format = serde_json::from_slice::<serde_json::Value>(&bytes).map_err(unreadable)?["format"].as_u64();
        if let Some(format) = format.filter(|format| *format > FORMAT.into()) {
            let error = Error::usage(format!(
                "{} has format {format}, and this graphferry reads up to {FORMAT}",
                path.display()
            ));
            return Err(error.help(format!("use the version that wrote it, or {REBUILD}")));
        }
        let Envelope { checksum, content, .. } = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if checksum != xxh3_64(content.get().as_bytes()) {
            return Err(damaged(&path, "its checksum is wrong"));
        }
        serde_json::from_str(content.get()).map_err(unreadable)
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let all = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path());
        all.filter(|path| path.extension().is_some_and(|extension| extension == ENTRIES))
    }

    /// Makes this the state, for good, and removes the files that it does not name.
    pub fn save(&mut self, mut manifest: Manifest) -> Result<()> {
        manifest.generation += 1;
        let path = self.dir.join(MANIFEST);
        let write = || {
            let content = serde_json::value::to_raw_value(&manifest)?;
            let envelope = Envelope { format: FORMAT, checksum: xxh3_64(content.get().as_bytes()), content };
            replace_file(&path, &serde_json::to_vec(&envelope)?)?;
            File::open(&self.dir)?.sync_all()
        };
        write().map_err(|cause| Error::io("write", &path, cause))?;
        for stale in self.files().filter(|path| !manifest.files().any(|sealed| path.ends_with(&sealed.file))) {
            let _ = fs::remove_file(stale);
        }
        self.manifest = manifest;
        Ok(())
    }

    /// The entries of a part: all, or only the recent ones.
    pub fn entries(&self, part: usize, all: bool) -> Result<Entries> {
        let Part { base, recent } = &self.manifest.parts[part];
        Entries::open(&self.dir, base.as_ref().filter(|_| all), recent.as_ref())
    }

    /// How many entries it has, at most.
    pub fn count(&self) -> u64 {
        self.manifest.files().map(|sealed| sealed.entries).sum()
    }

    /// A new file for a part.
    pub fn writer(&self, part: usize) -> EntryWriter {
        EntryWriter::new(&self.dir, format!("{}-{part}.{ENTRIES}", self.manifest.generation))
    }

    /// The folder for scratch files.
    pub fn work_dir(&self) -> PathBuf {
        self.dir.join("work")
    }
}
