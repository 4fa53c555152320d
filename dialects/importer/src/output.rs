//! The files that a run writes beside the graph.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use graphferry_model::{Error, Origin, Result};
use serde::Deserialize;

/// Empties a file, or creates it with its folders.
pub fn create(path: &Path) -> Result<File> {
    open(path, File::options().write(true).truncate(true))
}

/// Adds to the end of a file, which need not exist.
pub fn append(path: &Path, text: &str) -> Result<()> {
    let mut file = open(path, File::options().append(true))?;
    file.write_all(text.as_bytes()).map_err(|cause| Error::io("write", path, cause))
}

fn open(path: &Path, options: &mut fs::OpenOptions) -> Result<File> {
    let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
    folder.and_then(|()| options.create(true).open(path)).map_err(|cause| Error::io("write", path, cause))
}

/// The files that a job reads, which none of its outputs may be.
pub struct Protected(HashSet<PathBuf>);

impl Protected {
    pub fn new<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        Self(files.into_iter().filter_map(|file| file.canonicalize().ok()).collect())
    }

    pub fn check(&self, output: &Path) -> Result<()> {
        if output.canonicalize().is_ok_and(|output| self.0.contains(&output)) {
            let message = format!("{} is an input of this job, and would be written to", output.display());
            return Err(Error::usage(message).help("name another place"));
        }
        Ok(())
    }
}

/// The rejected rows of one file and label, by line. One that could not be read has the number of its lines.
pub type Lines = BTreeMap<u64, Option<usize>>;

/// The rows of a rejects file, by file and then by label.
#[derive(Default)]
pub struct Rejects(pub BTreeMap<String, BTreeMap<String, Lines>>);

#[derive(Deserialize)]
struct Reject {
    table: String,
    origin: Origin,
    row: serde_json::Value,
}

impl Rejects {
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let mut rejects = Self::default();
        let Some(path) = path.filter(|path| path.is_file()) else { return Ok(rejects) };
        let unreadable = |cause| Error::io("read", path, cause);
        for line in BufReader::new(File::open(path).map_err(unreadable)?).lines() {
            let reject = serde_json::from_str(&line.map_err(unreadable)?).map_err(|cause| unreadable(cause.into()))?;
            if let Reject { table, origin: Origin::Line { file, line }, row } = reject {
                let length = row.as_str().map(|text| text.lines().count().max(1));
                rejects.0.entry(file).or_default().entry(table).or_default().insert(line, length);
            }
        }
        Ok(rejects)
    }

    /// How many rows of the files were rejected under any label.
    pub fn rows(&self) -> u64 {
        let distinct =
            |labels: &BTreeMap<_, Lines>| labels.values().flat_map(Lines::keys).collect::<HashSet<_>>().len();
        self.0.values().map(distinct).sum::<usize>() as u64
    }
}

/// Turns counts of tags and edges into counts of the rows that they come from.
pub struct FanOut(
    /// The paths of each input's mappings.
    pub Vec<Vec<String>>,
);

impl FanOut {
    /// The rows of a run that has gone through all of its files.
    pub fn rows(&self, outcome: &graphferry_dialect::Outcome) -> u64 {
        let rows = |paths: &Vec<String>| paths.first().and_then(|path| outcome.mappings.get(path));
        let exact = self.0.iter().map(rows).sum::<Option<u64>>().filter(|_| outcome.error.is_none());
        exact.unwrap_or_else(|| self.estimate(outcome.tally.read))
    }

    /// Exact if all inputs have as many mappings.
    pub fn estimate(&self, elements: u64) -> u64 {
        (elements * self.0.len() as u64).div_ceil(self.0.iter().map(Vec::len).sum::<usize>().max(1) as u64)
    }
}
