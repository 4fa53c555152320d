//! The files of the partitions that are wanted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use graphferry_connector::{Address, Context, Options};
use graphferry_model::{Error, Result};
use graphferry_stores::{Entry, Object, Store, parallel};
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::metastore::{Metastore, PartitionRecord};
use crate::options::Settings;
use crate::table::{HiveTable, refusal, values};

/// As many as Hive itself asks for at once.
pub const PARTITIONS_PER_CALL: usize = 300;

pub struct DataFile {
    pub name: Arc<str>,
    pub object: Object,
    pub partition: usize,
    pub layout: Arc<Layout>,
}

/// A byte of text or a group of rows, and the number of the line or row that starts there.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Place {
    pub at: u64,
    pub row: u64,
}

/// A stretch of a file, up to a byte or a group.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Span {
    pub start: Place,
    pub end: u64,
}

/// The folder of a partition.
struct Folder {
    partition: usize,
    store: Store,
    path: PathBuf,
    layout: Arc<Layout>,
    /// The metastore has counted files in it.
    had_files: bool,
}

pub struct Lister<'a> {
    pub metastore: &'a mut Metastore,
    pub settings: &'a Settings,
    pub context: &'a Context,
    /// By scheme and host.
    pub stores: &'a mut HashMap<(String, String), Store>,
}

impl Lister<'_> {
    /// The files of a table, in the order of its partitions.
    pub fn files(&mut self, table: &HiveTable, notes: &mut Vec<String>) -> Result<Vec<DataFile>> {
        let wanted =
            (0..table.partitions.len()).filter(|index| table.wanted.as_ref().is_none_or(|wanted| wanted[*index]));
        let wanted: Vec<usize> = wanted.collect();
        let in_partition = |index: usize, error: Error| match table.partitions[index].as_str() {
            "" => error,
            name => error.context(format_args!("partition {name}")),
        };
        let mut folders = Vec::new();
        for batch in wanted.chunks(PARTITIONS_PER_CALL) {
            self.context.check_stop()?;
            let mut records = self.records(table, batch)?;
            for &index in batch {
                let record = records.remove(&values(&table.partitions[index]).collect::<Vec<_>>());
                folders.push(self.folder(table, index, record).map_err(|error| in_partition(index, error))?);
            }
        }
        let (mut files, mut missing) = (Vec::new(), 0);
        let context = self.context;
        let list = |folder: &Folder| {
            context.check_stop()?;
            folder.files().map_err(|error| in_partition(folder.partition, error))
        };
        let listed = parallel::try_map(&folders, self.threads(), list)?;
        for (folder, listed) in folders.iter().zip(listed) {
            match listed {
                Some(listed) => files.extend(listed),
                // A bucket has no empty folders.
                None if self.settings.ignore_missing || !(folder.store.has_folders() || folder.had_files) => {
                    missing += 1
                }
                None => {
                    let error = Error::usage(format!("its files are missing from {}", folder.store.show(&folder.path)));
                    let help =
                        "run this where that folder can be reached; if the files are gone, set ignore_missing=true";
                    return Err(in_partition(folder.partition, error.help(help)));
                }
            }
        }
        let (name, all) = (&table.table.name, table.partitions.len());
        notes.extend((wanted.len() < all).then(|| format!("{name}: reads {} of {all} partitions", wanted.len())));
        notes.extend((missing > 0).then(|| format!("{name}: the files of {missing} of its folders are missing")));
        notes.extend(
            (all == 0).then(|| format!("{name} has no partitions; MSCK REPAIR TABLE adds any that have files")),
        );
        Ok(files)
    }

    /// How many threads are worth having look at files.
    pub fn threads(&self) -> usize {
        self.stores.values().map(Store::connections).fold(self.context.threads, usize::max)
    }

    /// Some partitions, by their values.
    fn records(&mut self, table: &HiveTable, indexes: &[usize]) -> Result<HashMap<Vec<String>, PartitionRecord>> {
        let records = if table.record.keys.is_empty() {
            let (storage, properties) = (table.record.storage.clone(), table.record.properties.clone());
            vec![PartitionRecord { storage, properties, ..PartitionRecord::default() }]
        } else {
            let names: Vec<&str> = indexes.iter().map(|index| table.partitions[*index].as_str()).collect();
            self.metastore.partitions(&table.database, &table.name, &names)?
        };
        Ok(records.into_iter().map(|record| (record.values.clone(), record)).collect())
    }

    fn folder(&mut self, table: &HiveTable, partition: usize, record: Option<PartitionRecord>) -> Result<Folder> {
        if let Some(invalid) = table.invalid.iter().find(|invalid| invalid.row == partition) {
            return Err(Error::usage(&invalid.reason).help("drop the partition, or leave it out with a condition"));
        }
        let record = record.ok_or_else(|| Error::failed("it was dropped just now").help("run the command again"))?;
        let layout = Arc::new(Layout::new(&table.record, &record.storage)?);
        let (scheme, host, path) = locate(&record.storage.location)?;
        let key = (scheme.to_owned(), host.to_owned());
        if !self.stores.contains_key(&key) {
            self.stores.insert(key.clone(), open_store(scheme, host, self.settings, self.context)?);
        }
        let had_files =
            record.properties.get("numFiles").is_some_and(|count| count.parse().is_ok_and(|count: i64| count > 0));
        Ok(Folder { partition, store: self.stores[&key].clone(), path: path.into(), layout, had_files })
    }
}

impl Folder {
    /// `None` if they are missing.
    fn files(&self) -> Result<Option<Vec<DataFile>>> {
        let mut objects = match self.store.entry(&self.path)? {
            Entry::File(object) => vec![object],
            Entry::Folder => self.store.walk(&self.path, |path, _| !is_hidden(path))?,
            _ => return Ok(None),
        };
        objects.retain(|object| object.size() > 0);
        objects.sort_by(|a, b| a.path().cmp(b.path()));
        let file = |object: Object| {
            let name: Arc<str> = self.store.show(object.path()).into();
            let below = object.path().strip_prefix(&self.path).ok().and_then(Path::parent);
            if below.into_iter().flatten().any(|folder| is_transaction(&folder.to_string_lossy())) {
                return Err(refusal(format!("{name} is a file of a transactional (ACID) table")));
            }
            Ok(DataFile { name, object, partition: self.partition, layout: self.layout.clone() })
        };
        objects.into_iter().map(file).collect::<Result<_>>().map(Some)
    }
}

/// The store of a location's scheme and host.
pub fn open_store(scheme: &str, host: &str, settings: &Settings, context: &Context) -> Result<Store> {
    let mut address = Address { scheme: scheme.to_owned(), host: host.to_owned(), ..Address::default() };
    address.options = settings.stores.clone();
    // Hadoop's OSS can name the endpoint after the bucket.
    if let Some((bucket, endpoint)) = host.split_once('.').filter(|_| scheme == "oss") {
        address.host = bucket.to_owned();
        address.options = Options::from_iter([("endpoint", endpoint)]);
        address.options.merge(settings.stores.clone());
    }
    address.user = settings.user.clone().filter(|_| scheme == "hdfs");
    Ok(Store::open(&mut address, context)?.0)
}

/// What jobs keep beside data, or are still writing.
pub fn is_hidden(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(['_', '.']) || name.ends_with("._COPYING_") || name.ends_with("_$folder$")
}

fn is_transaction(folder: &str) -> bool {
    let numbered =
        |start| folder.strip_prefix(start).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    ["base_", "delta_", "delete_delta_"].into_iter().any(numbered)
}

/// The scheme, host and path of a location. It looks like a URL, but nothing in it is escaped.
pub fn locate(location: &str) -> Result<(&str, &str, &str)> {
    let (scheme, rest) = location.split_once(':').unwrap_or(("none", location));
    let (host, path) =
        rest.strip_prefix("//").map_or(("", rest), |rest| rest.split_at(rest.find('/').unwrap_or(rest.len())));
    let path = if path.is_empty() { "/" } else { path };
    // A key can come before a bucket, and must not be shown.
    let bucket = host.rsplit('@').next().unwrap_or(host);
    match scheme {
        "file" => Ok(("", "", path)),
        "s3" | "s3a" | "s3n" => Ok(("s3", bucket, path)),
        "hdfs" | "gs" | "oss" => Ok((scheme, bucket, path)),
        _ => {
            Err(Error::usage(format!("its files are on a file system of the kind `{scheme}`, which is not supported")))
        }
    }
}
