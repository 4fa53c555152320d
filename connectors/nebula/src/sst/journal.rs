//! What a run must remember across a crash.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use graphferry_model::{Error, Result};
use serde::{Deserialize, Serialize};

/// Also covers the sorted rows and the tables beside the journal.
const FORMAT: u32 = 1;
const FILE: &str = "journal.json";

/// What the rows are encoded with. It never changes, so a table that is built again has the same bytes.
#[derive(Clone, Serialize, Deserialize)]
pub struct Basis {
    pub space_id: i32,
    /// For each load, the id of its label and the version of its schema.
    pub labels: Vec<(i32, i64)>,
    pub vertex_keys: bool,
    /// The time of writing, in microseconds since 1970.
    pub time: i64,
    /// What graphd made of defaults such as `now()`, in Thrift.
    pub clock: BTreeMap<String, Vec<u8>>,
}

/// The last step of the commit that is known to be done.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Started,
    Emptied,
    Ingested,
    Indexed,
    Done,
}

#[derive(Serialize, Deserialize)]
pub struct Journal {
    format: u32,
    pub basis: Basis,
    pub stage: Stage,
    /// The space's latest job before our DOWNLOAD, which fails if it is repeated.
    pub job_before_download: Option<i64>,
}

impl Journal {
    pub fn new(basis: Basis) -> Self {
        Self { format: FORMAT, basis, stage: Stage::Started, job_before_download: None }
    }

    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.map_err(|cause| Error::io("read", &path, cause))?,
        };
        let journal = serde_json::from_slice(&bytes).ok().filter(|journal: &Self| journal.format == FORMAT);
        let unknown = || Error::failed(format!("{} is damaged, or of another version", path.display()));
        journal.map(Some).ok_or_else(|| unknown().help("run the job again from its start"))
    }

    pub fn save(&self, dir: &Path) -> Result<()> {
        let (path, draft) = (dir.join(FILE), dir.join("journal.new"));
        let save = || {
            fs::create_dir_all(dir)?;
            let mut file = File::create(&draft)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            file.sync_data()?;
            fs::rename(&draft, &path)?;
            File::open(dir)?.sync_all()
        };
        save().map_err(|cause| Error::io("write", &path, cause))
    }

    pub fn reach(&mut self, stage: Stage, dir: &Path) -> Result<()> {
        self.stage = stage;
        self.save(dir)
    }
}
