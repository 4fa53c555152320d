//! The folders that tables are put into, as `PARTITION/NAME.sst`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use graphferry_connector::Context;
use graphferry_model::{Error, Result};
use graphferry_stores::Folder;

use super::cluster::Parts;
use super::keys::{Family, Section};
use super::settings::Target;
use super::table;

/// DOWNLOAD overwrites nothing, so it fails where this file shows that an earlier one has left its tables. It is a
/// table itself, so that a storaged with `move_files` takes it away with the others.
const MARK: &str = "graphferry-download.sst";
/// Ends the name of a table in a data path until the last moment, so that no other INGEST finds it.
const HELD: &str = ".held";

/// One folder of partitions.
pub struct Place<'a> {
    folder: &'a dyn Folder,
    /// The space, if this is a data path.
    space_id: Option<i32>,
    run: &'a str,
    /// The partitions that are known to belong here; any may, if there are none.
    parts: HashSet<u32>,
    /// The sizes of the files that were here at first.
    files: HashMap<String, u64>,
}

/// The path and size of the log in which a database notes each change to its set of files.
pub type Manifest = (String, u64);

impl Target {
    /// The most memory that copying a table takes.
    pub fn upload_bytes(&self) -> usize {
        self.folder.iter().chain(&self.data_dirs).map(|folder| folder.upload_bytes()).max().unwrap_or(0)
    }

    /// What can be checked before the space exists. A storaged keeps its own records, as space 0, in its first data path.
    pub fn check(&self, run: &str) -> Result<()> {
        let identities = self.data_dirs.iter().map(|dir| identity(&**dir, 0)).collect::<Result<Vec<_>>>()?;
        if let Some(dir) = self.data_dirs.first().filter(|_| identities.iter().all(Option::is_none)) {
            return Err(Error::usage(format!("{dir} is not the data path of a storaged"))
                .help("`data_dirs` takes what storaged has as `--data_path`, which holds a folder `nebula`"));
        }
        self.depot(run).map(drop)
    }

    /// The folder of `sst_to`. Fails if it has tables of another run.
    pub fn depot<'a>(&'a self, run: &'a str) -> Result<Option<Place<'a>>> {
        self.folder.as_ref().map(|folder| Place::open(&**folder, None, run)).transpose()
    }

    /// The data paths, if any are given. Fails unless they reach every replica of every partition, and have no
    /// tables but this run's.
    pub fn replicas<'a>(&'a self, space_id: i32, parts: &Parts, run: &'a str) -> Result<Vec<Place<'a>>> {
        if self.data_dirs.is_empty() {
            return Ok(Vec::new());
        }
        let (mut identities, mut used) = (BTreeSet::new(), Vec::new());
        for dir in &self.data_dirs {
            let mut place = Place::open(&**dir, Some(space_id), run)?;
            if identity(place.folder, space_id)?.is_some_and(|identity| identities.insert(identity)) {
                // Each partition has a log here, unless storaged has a `wal_path`. INGEST ignores those of others.
                let logs = place.folder.list(&format!("nebula/{space_id}/wal"))?;
                place.parts = logs.iter().filter_map(|(path, _)| path.rsplit('/').nth(1)?.parse().ok()).collect();
                used.push(place);
            }
        }
        let help = "list every data path of every storaged in `data_dirs`";
        if used.len() < parts.hosts.len() {
            let hosts = parts.hosts.iter().cloned().collect::<Vec<_>>().join(", ");
            let message =
                format!("the space is on storaged {hosts}, but in {} of the paths in `data_dirs`", used.len());
            return Err(Error::usage(message).help(help));
        }
        let is_short =
            |(part, replicas): &(&u32, &usize)| used.iter().filter(|place| place.wants(**part)).count() < **replicas;
        match parts.replicas.iter().find(is_short) {
            // A new replica has no log until its first leader is elected.
            Some((part, _)) => {
                Err(Error::transient(format!("a replica of partition {part} is not in `data_dirs`")).help(help))
            }
            None => Ok(used),
        }
    }

    /// Removes all that this run has put anywhere, even if one of the folders fails.
    pub fn clear(&self, space_id: i32, run: &str) -> Result<()> {
        let dirs = self.data_dirs.iter().map(|dir| (dir, Some(space_id)));
        let folders = dirs.chain(self.folder.iter().map(|folder| (folder, None)));
        let outcomes: Vec<_> =
            folders.map(|(folder, space_id)| Place::list(&**folder, space_id, run)?.clear()).collect();
        outcomes.into_iter().collect()
    }
}

/// What tells the database of a space in a data path from all others, if there is one.
fn identity(dir: &dyn Folder, space_id: i32) -> Result<Option<Vec<u8>>> {
    let files = dir.list(&format!("nebula/{space_id}/data"))?;
    let file = files.into_iter().find(|(path, _)| path.ends_with("/IDENTITY"));
    file.map(|(path, size)| dir.read(&path, 0..size)).transpose()
}

fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl<'a> Place<'a> {
    fn list(folder: &'a dyn Folder, space_id: Option<i32>, run: &'a str) -> Result<Self> {
        let place = Self { folder, space_id, run, parts: HashSet::new(), files: HashMap::new() };
        Ok(Self { files: folder.list(&place.root())?.into_iter().collect(), ..place })
    }

    fn open(folder: &'a dyn Folder, space_id: Option<i32>, run: &'a str) -> Result<Self> {
        let place = Self::list(folder, space_id, run)?;
        let root = place.root();
        let is_ingested = |path: &str| {
            let name = path.strip_prefix(&root).and_then(|path| path.split_once('/'));
            name.is_some_and(|(part, name)| part.parse::<u32>().is_ok() && name.ends_with(".sst"))
        };
        match place.files.keys().filter(|path| is_ingested(path) && !place.is_ours(path)).min() {
            Some(path) => Err(Error::usage(format!("{folder} already holds {path}, which INGEST would load too"))
                .help("let the run that wrote it end, or resume that run, or remove the .sst files there")),
            None => Ok(place),
        }
    }

    /// Empty, or ending in `/`.
    fn root(&self) -> String {
        self.space_id.map(|id| format!("nebula/{id}/download/")).unwrap_or_default()
    }

    fn is_ours(&self, path: &str) -> bool {
        name_of(path) == MARK || name_of(path).starts_with(&format!("graphferry-{}.", self.run))
    }

    fn ours(&self) -> impl Iterator<Item = &String> {
        self.files.keys().filter(|path| self.is_ours(path))
    }

    fn path(&self, part: u32, name: &str) -> String {
        format!("{}{part}/graphferry-{}.{name}", self.root(), self.run)
    }

    /// Whether the tables of a partition should be put here.
    pub fn wants(&self, part: u32) -> bool {
        self.parts.is_empty() || self.serves(part)
    }

    /// Whether it is certain that they will be ingested here.
    pub fn serves(&self, part: u32) -> bool {
        self.parts.contains(&part)
    }

    /// Whether a table was here when the folder was listed.
    pub fn holds(&self, part: u32, name: &str, size: u64) -> bool {
        let path = self.path(part, name);
        [&path, &format!("{path}{HELD}")].into_iter().any(|path| self.files.get(path) == Some(&size))
    }

    /// Copies a table here. In a data path, INGEST finds it only once it is released.
    pub fn put(&self, part: u32, name: &str, table: &Path, context: &Context) -> Result<()> {
        let source = File::open(table).map_err(|cause| Error::io("read", table, cause))?;
        let path = self.path(part, name) + self.space_id.map_or("", |_| HELD);
        self.copy(BufReader::with_capacity(256 << 10, source), &path, || context.check_stop())
    }

    /// Shows the tables to INGEST.
    pub fn release(&self) -> Result<()> {
        let mut held = self.ours().filter_map(|path| Some((path, name_of(path).strip_suffix(HELD)?)));
        held.try_for_each(|(path, name)| self.folder.rename(path, name))
    }

    /// Removes this run's files.
    pub fn clear(&self) -> Result<()> {
        self.ours().try_for_each(|path| self.folder.remove(path))
    }

    /// Marks a partition for DOWNLOAD, whether or not it has tables.
    pub fn mark(&self, part: u32) -> Result<()> {
        let unused_key = Section { family: Family::Tag, part }.prefix();
        self.copy(&table::deleting(&unused_key)?[..], &format!("{}{part}/{MARK}", self.root()), || Ok(()))
    }

    /// That of the space's database, if this is a data path.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let Some(space_id) = self.space_id else { return Ok(None) };
        let mut files = self.folder.list(&format!("nebula/{space_id}/data"))?.into_iter();
        Ok(files.rfind(|(path, _)| name_of(path).starts_with("MANIFEST-")))
    }

    /// Whether the database has taken in any file since it had this manifest.
    pub fn has_changed(&self, before: &Manifest) -> Result<bool> {
        // A mounted folder may list an old size, but reads what is there now.
        Ok(self.manifest()?.as_ref() != Some(before) || self.folder.read(&before.0, before.1..before.1 + 1).is_ok())
    }

    /// The file appears only if `check` passes after the copying, which can outlast a task's right to write.
    fn copy(&self, mut source: impl Read, path: &str, check: impl Fn() -> Result<()>) -> Result<()> {
        let mut copy = self.folder.create(path)?;
        io::copy(&mut source, &mut copy).map_err(|cause| self.failure(path, cause))?;
        check()?;
        copy.finish()
    }

    /// A store's own error says whether it may pass.
    fn failure(&self, path: &str, cause: io::Error) -> Error {
        let named = |cause| Error::from(cause).context(format_args!("cannot write {path} in {}", self.folder));
        cause.downcast().unwrap_or_else(named)
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.folder.fmt(f)
    }
}
