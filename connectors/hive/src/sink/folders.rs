//! The partitions of a table that is written, as the metastore knows them.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use graphferry_model::Result;

use crate::layout::Layout;
use crate::listing::{PARTITIONS_PER_CALL, locate};
use crate::metastore::{Metastore, PartitionRecord, Storage, TableRecord};
use crate::table::values;

/// A partition's path from the table's folder, or why it takes no rows.
pub type Folder = Result<PathBuf, String>;

pub struct Folders {
    metastore: Metastore,
    database: String,
    table: String,
    record: TableRecord,
    /// By the partition's name. An empty one stands for a table without keys.
    known: HashMap<String, Folder>,
}

impl Folders {
    pub fn new(metastore: Metastore, (database, table): (&str, &str), record: TableRecord) -> Self {
        let known = HashMap::from([(String::new(), Ok(PathBuf::new()))]);
        Self { metastore, database: database.to_owned(), table: table.to_owned(), record, known }
    }

    /// The folder of each partition. A new one gets that of its name.
    pub fn find<'a>(&mut self, names: impl Iterator<Item = &'a String> + Clone) -> Result<Vec<Folder>> {
        let unknown: Vec<_> = names.clone().filter(|name| !self.known.contains_key(*name)).cloned().collect();
        for (record, name) in self.records(&unknown)?.into_iter().zip(unknown) {
            let folder = record.map_or_else(|| Ok(PathBuf::from(&name)), |record| self.folder(&name, &record.storage));
            self.known.insert(name, folder);
        }
        Ok(names.map(|name| self.known[name].clone()).collect())
    }

    /// The names of all partitions.
    pub fn names(&mut self) -> Result<Vec<String>> {
        if self.record.keys.is_empty() {
            return Ok(Vec::new());
        }
        self.metastore.partition_names(&self.database, &self.table)
    }

    /// The folders of those of some partitions that are inside the table's.
    pub fn inside(&mut self, names: &[String]) -> Result<Vec<PathBuf>> {
        Ok(self.records(names)?.iter().flatten().filter_map(|record| self.path(&record.storage)).collect())
    }

    /// Tells the metastore which partitions have new files, and which are gone. Safe to repeat.
    pub fn register(&mut self, written: &BTreeMap<String, PathBuf>, dropped: &[String]) -> Result<()> {
        if self.record.keys.is_empty() {
            return self.metastore.outdate(&self.database, &self.table, None);
        }
        let records = self.records(&Vec::from_iter(written.keys().cloned()))?;
        let (Self { metastore, database, table, record, .. }, mut new) = (self, Vec::new());
        let root = record.storage.location.trim_end_matches('/');
        for ((name, folder), found) in written.iter().zip(records) {
            match found {
                Some(_) => metastore.outdate(database, table, found)?,
                None => new.push((values(name).collect::<Vec<_>>(), format!("{root}/{}", folder.display()))),
            }
        }
        for new in new.chunks(PARTITIONS_PER_CALL) {
            metastore.add_partitions(database, table, &record.storage, new)?;
        }
        dropped.iter().try_for_each(|name| metastore.drop_partition(database, table, name))
    }

    /// The record of each partition that exists.
    fn records(&mut self, names: &[String]) -> Result<Vec<Option<PartitionRecord>>> {
        let mut found = HashMap::new();
        for names in names.chunks(PARTITIONS_PER_CALL) {
            let names: Vec<_> = names.iter().map(String::as_str).collect();
            let records = self.metastore.partitions(&self.database, &self.table, &names)?;
            found.extend(records.into_iter().map(|record| (record.values.clone(), record)));
        }
        Ok(names.iter().map(|name| found.get(&values(name).collect::<Vec<_>>()).cloned()).collect())
    }

    fn folder(&self, name: &str, storage: &Storage) -> Folder {
        let (own, layout) = (&self.record.storage, |storage: &Storage| Layout::new(&self.record, storage).ok());
        if storage.columns != own.columns || storage.buckets > 0 || layout(storage) != layout(own) {
            return Err(format!("the partition {name} has other columns or another format than its table"));
        }
        self.path(storage).ok_or_else(|| format!("the partition {name} is kept outside the folder of its table"))
    }

    fn path(&self, storage: &Storage) -> Option<PathBuf> {
        let (own, table) = (locate(&storage.location).ok()?, locate(&self.record.storage.location).ok()?);
        let path = Path::new(own.2).strip_prefix(table.2).ok().filter(|path| !path.as_os_str().is_empty())?;
        let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
        (is_inside && (own.0, own.1) == (table.0, table.1)).then(|| path.to_owned())
    }
}
