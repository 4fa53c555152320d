//! The new files of one table, from their staging to the metastore.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use graphferry_connector::{Batch, Context, Start};
use graphferry_files::staging::{self, Site, Spool, Staging, disk};
use graphferry_model::{Error, Result, RowError};
use graphferry_stores::Entry;
use serde::{Deserialize, Serialize};

use super::Replaces;
use super::folders::Folders;
use super::form::Form;
use crate::listing::{is_hidden, locate, open_store};
use crate::metastore::Metastore;
use crate::options::Settings;

const FILE_BYTES: u64 = 256 << 20;
/// The folder in the staging where finished files get their names.
const TREE: &str = "tree";
/// The note of the [`Change`]. From then on, the tree is whole.
const SEALED: &str = "sealed";
/// The note of how the staged files store their rows.
const FORM: &str = "form";

pub struct Output {
    pub form: Form,
    name: String,
    replaces: Replaces,
    folders: Mutex<Folders>,
    site: Site,
    context: Context,
    staging: Staging,
    /// `None` if the run resumes after the files were sealed.
    spool: Option<Spool>,
}

/// What a commit does besides moving files in.
#[derive(Serialize, Deserialize)]
struct Change {
    /// The partitions that get files, with their folders.
    written: BTreeMap<String, PathBuf>,
    dropped: Vec<String>,
    stale: Vec<PathBuf>,
}

impl Output {
    /// Looks up `database.table`, and creates nothing.
    pub fn open(name: &str, replaces: Replaces, settings: &Settings, context: &Context) -> Result<Self> {
        let (database, table) = name.split_once('.').unwrap_or((&settings.database, name));
        let mut metastore = Metastore::new(settings);
        let Some(record) = metastore.table(database, table)? else {
            let error = Error::unknown("table", table, metastore.tables(database)?);
            let help = error.help.iter().map(String::as_str).chain(["a new table must be created in Hive first"]);
            let help = help.collect::<Vec<_>>().join("; ");
            return Err(error.help(help));
        };
        let form = Form::new(&record, settings.clock)?;
        let (scheme, host, path) = locate(&record.storage.location)?;
        let (store, path) = (open_store(scheme, host, settings, context)?, PathBuf::from(path));
        let site = Site { name: store.show(&path), store, path };
        if site.store.has_folders() && !matches!(site.store.entry(&site.path)?, Entry::Folder) {
            return Err(Error::usage(format!("its folder {} is missing", site.name))
                .help("run this where that folder can be reached, or create it"));
        }
        let context = Context { work_dir: context.work_dir.join(name), ..context.clone() };
        let staging = Staging::new(&site, &site.path, &context);
        let folders = Mutex::new(Folders::new(metastore, (database, table), record));
        Ok(Self { form, name: name.to_owned(), replaces, folders, site, context, staging, spool: None })
    }

    /// What the plan says about it.
    pub fn note(&self) -> String {
        let action = match self.replaces {
            Replaces::Nothing => "adds files to",
            Replaces::Partitions if self.form.has_keys() => "replaces the partitions that get rows of",
            _ => "replaces all rows of",
        };
        format!("{action} {}, in {}", self.name, self.site.name)
    }

    pub fn begin(&mut self, load: usize, start: &Start) -> Result<()> {
        disk::create_folders(&self.context.work_dir)?;
        self.staging.begin(start)?;
        if self.staging.is_committed() || self.staging.kept(SEALED)?.is_some() {
            return Ok(());
        }
        let form = self.form.to_string();
        if self.staging.kept(FORM)?.is_some_and(|kept| kept != form.as_bytes()) {
            return Err(Error::failed(format!("{} was altered since the run began", self.name))
                .help("run the job again from the start"));
        }
        self.staging.keep(FORM, form.as_bytes())?;
        self.spool = Some(self.staging.spool(load, self.form.encoder()?, Some(FILE_BYTES), start)?);
        Ok(())
    }

    /// Stages a batch, and gives its rejects.
    pub fn write(&self, batch: &Batch) -> Result<Vec<RowError>> {
        let mut rejected = Vec::new();
        if let Some(spool) = &self.spool {
            spool.write(batch.number, || self.split(&batch.rows, &mut rejected))?;
        }
        Ok(rejected)
    }

    /// The stored form of rows, by the names of their partitions.
    fn split(&self, pieces: &[RecordBatch], rejected: &mut Vec<RowError>) -> Result<Vec<(String, Vec<RecordBatch>)>> {
        let (mut partitions, mut first) = (BTreeMap::<String, Vec<RecordBatch>>::new(), 0);
        for piece in pieces {
            let mut rows = self.form.apply(piece)?;
            let folders = self.folders().find(rows.partitions.keys())?;
            for ((name, members), folder) in rows.partitions.into_iter().zip(folders) {
                let kept = match folder {
                    Err(reason) => {
                        rows.errors.extend(members.iter().map(|row| RowError::new(*row as usize, reason.clone())));
                        continue;
                    }
                    Ok(_) if members.len() == piece.num_rows() => rows.stored.clone(),
                    Ok(_) => take_record_batch(&rows.stored, &UInt32Array::from(members))?,
                };
                partitions.entry(name).or_default().push(kept);
            }
            rejected.extend(rows.errors.into_iter().map(|error| RowError { row: first + error.row, ..error }));
            first += piece.num_rows();
        }
        rejected.sort_by_key(|error| error.row);
        Ok(partitions.into_iter().collect())
    }

    pub fn sync(&self) -> Result<()> {
        if self.staging.is_committed() { Ok(()) } else { self.staging.sync(&self.spool) }
    }

    /// Old files go last, so that a crash leaves too many rows and not too few. Safe to repeat.
    pub fn commit(&self) -> Result<()> {
        if !self.staging.is_committed() {
            let change = match self.staging.kept(SEALED)? {
                Some(change) => serde_json::from_slice(&change).map_err(io::Error::from)?,
                None => self.seal()?,
            };
            self.staging.publish(&self.staging.path(TREE), &self.site.path)?;
            self.folders().register(&change.written, &change.dropped)?;
            staging::remove(&self.site.store, &self.site.path, &change.stale)?;
        }
        self.staging.finish()
    }

    pub fn discard(&self) -> Result<()> {
        self.staging.discard()
    }

    /// Builds the tree, and notes the change.
    fn seal(&self) -> Result<Change> {
        let (tree, mut folders) = (self.staging.path(TREE), self.folders());
        disk::remove(&tree)?;
        disk::create_folders(&tree)?;
        let mut files = self.spool.as_ref().ok_or_else(|| Error::failed("the table is not open"))?.finish("")?;
        files.retain(|file| file.rows > 0);
        let mut written = BTreeMap::new();
        if !self.form.has_keys() {
            written.insert(String::new(), PathBuf::new());
        }
        let found = folders.find(files.iter().map(|file| &file.partition))?;
        for (number, (file, folder)) in files.iter().zip(found).enumerate() {
            let folder = folder.map_err(Error::failed)?;
            let name = format!("part-{number:05}-{}{}", self.context.run, self.form.extension());
            disk::link(&file.path, &tree.join(&folder).join(name))?;
            written.insert(file.partition.clone(), folder);
        }
        let mut dropped = if self.replaces == Replaces::Table { folders.names()? } else { Vec::new() };
        dropped.retain(|name| !written.contains_key(name));
        let mut emptied = folders.inside(&dropped)?;
        emptied.extend(written.values().filter(|_| self.replaces != Replaces::Nothing).cloned());
        let change = Change { written, dropped, stale: self.files_in(&emptied)? };
        disk::sync_folders(&tree)?;
        self.staging.keep(SEALED, &serde_json::to_vec(&change).map_err(io::Error::from)?)?;
        Ok(change)
    }

    /// The files that readers find in some folders, by their paths from the table's.
    fn files_in(&self, folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (Site { store, path: root, .. }, mut files) = (&self.site, Vec::new());
        for folder in folders.iter().map(|folder| root.iter().chain(folder).collect::<PathBuf>()) {
            self.context.check_stop()?;
            if matches!(store.entry(&folder)?, Entry::Folder) {
                // What is behind a link belongs to another folder.
                let found = store.walk(&folder, |path, is_folder| {
                    !(is_hidden(path) || is_folder && store.is_local() && folder.join(path).is_symlink())
                })?;
                files.extend(found.iter().filter_map(|file| Some(file.path().strip_prefix(root).ok()?.to_owned())));
            }
        }
        Ok(files)
    }

    fn folders(&self) -> MutexGuard<'_, Folders> {
        self.folders.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
