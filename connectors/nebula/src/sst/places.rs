//! The folders that tables are put into, as `PARTITION/NAME.sst`.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::Path;

use graphferry_model::{Error, Result};
use graphferry_stores::Folder;

use super::cluster::Parts;
use super::settings::Target;

/// DOWNLOAD overwrites nothing, so it fails where this file shows that an earlier one has left its tables.
const MARK: &str = "graphferry-download.txt";
const MARK_TEXT: &str = "Remove this folder once its files are ingested, or the next INGEST loads them again.\n";

/// One folder of partitions.
pub struct Place<'a> {
    folder: &'a dyn Folder,
    /// Empty, or ending in `/`.
    root: String,
    /// The partitions that belong here; all, if there are none.
    parts: HashSet<u32>,
    /// The sizes of the files that were here at first.
    files: HashMap<String, u64>,
}

impl Target {
    fn roots(&self, space_id: i32) -> Vec<(&dyn Folder, String)> {
        match self {
            Self::DataDirs(dirs) => dirs.iter().map(|dir| (&**dir, format!("nebula/{space_id}/download/"))).collect(),
            Self::Folder { folder, .. } => vec![(&**folder, String::new())],
        }
    }

    /// What can be checked before the space exists. A storaged keeps its own records, as space 0, in its first data path.
    pub fn check(&self, run: &str) -> Result<()> {
        match self {
            Self::DataDirs(dirs) => {
                let identities = dirs.iter().map(|dir| identity(&**dir, 0)).collect::<Result<Vec<_>>>()?;
                let stray = Error::usage(format!("{} is not the data path of a storaged", dirs[0]))
                    .help("`data_dirs` takes what storaged has as `--data_path`, which holds a folder `nebula`");
                if identities.iter().any(Option::is_some) { Ok(()) } else { Err(stray) }
            }
            Self::Folder { folder, .. } => Place::open(&**folder, String::new(), run).map(drop),
        }
    }

    /// Fails unless every replica of every partition is reached, and there are no tables but this run's.
    pub fn places(&self, space_id: i32, parts: &Parts, run: &str) -> Result<Vec<Place<'_>>> {
        let roots = self.roots(space_id).into_iter();
        let mut places = roots.map(|(folder, root)| Place::open(folder, root, run)).collect::<Result<Vec<_>>>()?;
        if matches!(self, Self::Folder { .. }) {
            return Ok(places);
        }
        let (mut identities, mut used) = (BTreeSet::new(), Vec::new());
        for mut place in places.drain(..) {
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
        let clear = |(folder, root): (&dyn Folder, String)| {
            let files = folder.list(&root)?;
            let mut ours = files.iter().filter(|(path, _)| is_ours(path, run) || path.ends_with(&format!("/{MARK}")));
            ours.try_for_each(|(path, _)| folder.remove(path))
        };
        self.roots(space_id).into_iter().map(clear).collect::<Vec<_>>().into_iter().collect()
    }
}

/// What tells the database of a space in a data path from all others, if there is one.
fn identity(dir: &dyn Folder, space_id: i32) -> Result<Option<Vec<u8>>> {
    let files = dir.list(&format!("nebula/{space_id}/data"))?;
    let file = files.into_iter().find(|(path, _)| path.ends_with("/IDENTITY"));
    file.map(|(path, size)| dir.read(&path, 0..size)).transpose()
}

fn prefix(run: &str) -> String {
    format!("graphferry-{run}.")
}

fn is_ours(path: &str, run: &str) -> bool {
    path.rsplit('/').next().is_some_and(|name| name.starts_with(&prefix(run)))
}

impl<'a> Place<'a> {
    fn open(folder: &'a dyn Folder, root: String, run: &str) -> Result<Self> {
        let files: HashMap<_, _> = folder.list(&root)?.into_iter().collect();
        let is_ingested = |path: &str| {
            let name = path.strip_prefix(&root).and_then(|path| path.split_once('/'));
            name.is_some_and(|(part, name)| part.parse::<u32>().is_ok() && name.ends_with(".sst"))
        };
        match files.keys().filter(|path| is_ingested(path) && !is_ours(path, run)).min() {
            Some(path) => Err(Error::usage(format!("{folder} already holds {path}, which INGEST would load too"))
                .help("remove the .sst files there, or resume the run that wrote them")),
            None => Ok(Self { folder, root, parts: HashSet::new(), files }),
        }
    }

    pub fn wants(&self, part: u32) -> bool {
        self.parts.is_empty() || self.parts.contains(&part)
    }

    fn path(&self, part: u32, run: &str, name: &str) -> String {
        format!("{}{part}/{}{name}", self.root, prefix(run))
    }

    /// Whether an earlier try has put a table here.
    pub fn holds(&self, part: u32, run: &str, name: &str, size: u64) -> bool {
        self.files.get(&self.path(part, run, name)) == Some(&size)
    }

    /// Copies a table here.
    pub fn put(&self, part: u32, run: &str, name: &str, table: &Path) -> Result<()> {
        let path = self.path(part, run, name);
        let source = File::open(table).map_err(|cause| Error::io("read", table, cause))?;
        let mut copy = self.folder.create(&path)?;
        io::copy(&mut BufReader::with_capacity(256 << 10, source), &mut copy)
            .map_err(|cause| self.failure(&path, cause))?;
        copy.finish()
    }

    /// Marks a partition for DOWNLOAD, whether or not it has tables.
    pub fn mark(&self, part: u32) -> Result<()> {
        let path = format!("{}{part}/{MARK}", self.root);
        let mut mark = self.folder.create(&path)?;
        mark.write_all(MARK_TEXT.as_bytes()).map_err(|cause| self.failure(&path, cause))?;
        mark.finish()
    }

    /// A store's own error says whether it may pass.
    fn failure(&self, path: &str, cause: io::Error) -> Error {
        let named = |cause| Error::from(cause).context(format_args!("cannot write {path} in {}", self.folder));
        cause.downcast().unwrap_or_else(named)
    }
}
