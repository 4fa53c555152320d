//! A bundle as it is on the disk.

use std::fs;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use graphferry_connector::{Address, Context};
use graphferry_files::columnar::ColumnarFile;
use graphferry_files::staging::disk;
use graphferry_model::{Column, Error, Result};
use xxhash_rust::xxh3::xxh3_128;

use crate::manifest::{self, Manifest, Part};

/// Where a bundle is or will be.
#[derive(Debug, Clone)]
pub struct Location {
    /// As the user wrote it.
    pub name: String,
    pub path: PathBuf,
}

/// A bundle at one moment.
pub struct Stored {
    name: String,
    dir: PathBuf,
    /// Empty if there is no bundle yet.
    pub manifest: Manifest,
    /// A hash of the manifest's text, if there is one.
    pub version: Option<String>,
}

impl Location {
    pub fn new(address: Address, context: &Context) -> Result<Self> {
        address.options.finish().map_err(|error| error.help("a bundle has no options"))?;
        let path = disk::resolve(&context.base_dir, &address.path);
        Ok(Self { name: address.path.trim_end_matches('/').to_owned(), path })
    }

    /// The folder that holds the bundle.
    pub fn parent(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Where the bundle waits while it is replaced, on a filesystem that cannot swap two folders.
    pub fn aside(&self) -> PathBuf {
        self.parent().join(format!(".{}.previous", self.path.file_name().unwrap_or_default().display()))
    }

    /// Reads the manifest. A missing or empty folder has no labels; any other without one is refused.
    pub fn load(&self) -> Result<Stored> {
        let name = self.name.clone();
        let dir = Some(self.aside()).filter(|aside| aside.exists() && !self.path.exists()).unwrap_or(self.path.clone());
        let Some(text) = disk::read(&dir.join(manifest::FILE_NAME))? else {
            if dir.exists() && !fs::read_dir(&dir).is_ok_and(|mut entries| entries.next().is_none()) {
                return Err(Error::usage(format!("{name} is not a bundle: it has no {}", manifest::FILE_NAME))
                    .help("check the name; a new bundle needs an empty folder or none"));
            }
            return Ok(Stored { name, dir, manifest: Manifest::default(), version: None });
        };
        let manifest = Manifest::parse(&text, &format!("{name}/{}", manifest::FILE_NAME))?;
        Ok(Stored { name, dir, manifest, version: Some(format!("{:032x}", xxh3_128(&text))) })
    }
}

impl Stored {
    /// A file as the user would name it.
    pub fn name_of(&self, part: &Part) -> String {
        format!("{}/{}", self.name, part.path)
    }

    /// Fails unless the file is there, with the length that the manifest gives.
    pub fn check(&self, part: &Part) -> Result<()> {
        match fs::metadata(self.dir.join(&part.path)) {
            Ok(found) if found.len() == part.bytes => Ok(()),
            Ok(found) => Err(self.damaged(part, format!("it has {} bytes instead of {}", found.len(), part.bytes))),
            Err(cause) => Err(self.damaged(part, cause.to_string())),
        }
    }

    /// Opens a file of a label with these columns, and checks it against the manifest.
    pub fn open(&self, part: &Part, columns: &[Column]) -> Result<ColumnarFile> {
        self.check(part)?;
        let file = ColumnarFile::parquet(&self.dir.join(&part.path), &self.name_of(part))?;
        if file.rows() != part.rows {
            return Err(self.damaged(part, format!("it has {} rows instead of {}", file.rows(), part.rows)));
        }
        match columns.iter().find(|column| file.columns().iter().all(|stored| stored.name != column.name)) {
            Some(missing) => Err(self.damaged(part, format!("it has no column `{}`", missing.name))),
            None => Ok(file),
        }
    }

    /// The batches of one row group of an opened file, without its first `skip` rows.
    pub fn read<'a>(
        &'a self,
        part: &'a Part,
        file: &ColumnarFile,
        group: usize,
        skip: u64,
        columns: &[Column],
    ) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send + use<'a>> {
        self.check(part)?;
        Ok(file.read(group, skip, columns)?.map(move |rows| {
            let rows = rows?;
            rows.errors.into_iter().next().map_or(Ok(rows.batch), |error| Err(self.damaged(part, error.reason)))
        }))
    }

    fn damaged(&self, part: &Part, fault: String) -> Error {
        Error::usage(format!("{} does not match the bundle's manifest: {fault}", self.name_of(part)))
            .help("if another run has just changed the bundle, run the job again; otherwise restore the file")
    }
}
