//! Which files a table goes to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use graphferry_connector::Load;
use graphferry_model::{Error, Mode, Result, Role};
use graphferry_stores::{Entry, parallel};

use super::naming::Naming;
use super::partition::{Folders, Partitioning};
use super::several_tables;
use super::shape::Shape;
use super::staging::{SafeNames, Site};
use super::style::Style;

/// A file, or a folder with a file for each table.
pub struct Target {
    pub site: Site,
    pub is_folder: bool,
    pub style: Style,
    pub folders: Folders,
    /// Without it, a table has one file, which is named after it.
    pub naming: Option<Naming>,
}

/// The files of one load, by their paths from [`Target::root`].
pub struct Output {
    pub mode: Mode,
    pub shape: Shape,
    pub partitioning: Partitioning,
    /// What comes before the partition's folders.
    folder: PathBuf,
    /// Its table, as far as a name can hold that.
    stem: String,
    file_name: PathBuf,
}

impl Target {
    /// The folder that the files go in.
    pub fn root(&self) -> &Path {
        if self.is_folder { &self.site.path } else { self.site.path.parent().unwrap_or(&self.site.path) }
    }

    /// A path from the root, as the user would write it.
    pub fn show(&self, path: &Path) -> String {
        if self.is_folder {
            Path::new(&self.site.name).join(path).display().to_string()
        } else {
            self.site.name.clone()
        }
    }

    pub fn outputs(&self, loads: &[Load]) -> Result<Vec<Output>> {
        if !self.is_folder && loads.len() > 1 {
            return Err(several_tables(loads.len(), &self.site.name));
        }
        let mut names: HashMap<Role, SafeNames> = HashMap::new();
        let output = |Load { table, mode, .. }: &Load| {
            let shape = Shape::new(table);
            let partitioning = Partitioning::new(shape.columns(), &self.folders)
                .map_err(|error| error.context(format_args!("cannot write `{}`", table.name)))?;
            let (mut folder, label) = match table.role {
                Role::Vertices | Role::Edges if self.is_folder => (table.role.to_string().into(), table.label()),
                _ => (PathBuf::new(), &*table.name),
            };
            let stem = names.entry(table.role).or_default().claim(label);
            if self.naming.is_none() && !self.folders.is_empty() && (loads.len() > 1 || shape.is_graph()) {
                folder.push(&stem);
            }
            let file_name = match self.site.path.file_name() {
                Some(name) if !self.is_folder => name.into(),
                _ => (stem.clone() + &self.style.extension()).into(),
            };
            Ok(Output { mode: *mode, shape, partitioning, folder, stem, file_name })
        };
        loads.iter().map(output).collect()
    }

    /// The output's files from earlier runs. Fails if it may not or cannot replace them.
    pub fn existing(&self, output: &Output) -> Result<Vec<PathBuf>> {
        let (store, root) = (&self.site.store, self.root());
        self.site.nearest_folder(&root.join(&output.folder))?;
        if self.naming.is_some() {
            return Ok(Vec::new());
        }
        let mut folders = vec![output.folder.clone()];
        for prefix in output.partitioning.prefixes() {
            folders =
                parallel::try_map(&folders, store.connections(), |folder| self.partitions_in(folder, prefix))?.concat();
        }
        let paths: Vec<_> = folders.iter().map(|folder| folder.join(&output.file_name)).collect();
        let entries = parallel::try_map(&paths, store.connections(), |file| store.entry(&root.join(file)))?;
        let is_read_only =
            |path: &Path| store.is_local() && path.metadata().is_ok_and(|about| about.permissions().readonly());
        let mut files = Vec::new();
        for (file, found) in paths.into_iter().zip(entries).filter(|(_, found)| !matches!(found, Entry::Missing)) {
            let refuse = |fault: &str| Error::usage(format!("{} {fault}", self.show(&file)));
            if output.mode == Mode::Insert {
                return Err(refuse("already exists").help("mode `insert` only creates files: choose another name"));
            } else if !matches!(found, Entry::File(_)) {
                return Err(refuse("is not a file"));
            } else if is_read_only(&root.join(&file)) {
                return Err(refuse("is read-only"));
            }
            files.push(file);
        }
        Ok(files)
    }

    /// The file or folder below the root that holds all of an output and nothing else, if that exists.
    pub fn place_of(&self, output: &Output) -> Result<Option<String>> {
        let path = if self.folders.is_empty() { output.folder.join(&output.file_name) } else { output.folder.clone() };
        let is_own = self.is_folder && self.naming.is_none() && !path.as_os_str().is_empty();
        let exists = is_own && !matches!(self.site.store.entry(&self.root().join(&path))?, Entry::Missing);
        Ok(exists.then(|| path.display().to_string()))
    }

    fn partitions_in(&self, folder: &Path, prefix: &str) -> Result<Vec<PathBuf>> {
        let mut names = self.site.store.names(&self.root().join(folder))?;
        names.retain(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()));
        Ok(names.into_iter().map(|name| folder.join(name)).collect())
    }

    /// What the plan says about an output.
    pub fn note(&self, output: &Output) -> Result<String> {
        let existing = self.existing(output)?.len();
        let files = self.show(&self.path(output, &output.partitioning.path_of("*"), "*"));
        Ok(match (existing, output.mode) {
            _ if self.style.is_binary => format!("creates or replaces {files}"),
            (0, _) => format!("creates {files}"),
            _ if self.folders.is_empty() => format!("replaces the existing {files}"),
            (_, Mode::Replace) => format!("replaces or removes all existing {files} ({existing})"),
            _ => format!("replaces the existing {files} ({existing}) in the partitions that get rows; the others stay"),
        })
    }

    /// One of the files of a partition.
    pub fn path(&self, output: &Output, partition: &str, part: &str) -> PathBuf {
        if self.style.is_binary {
            return partition.into();
        }
        let named = self.naming.as_ref().map(|naming| naming.file(&output.stem, part).into());
        output.folder.join(partition).join(named.unwrap_or_else(|| output.file_name.clone()))
    }
}
