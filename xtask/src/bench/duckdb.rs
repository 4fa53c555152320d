//! DuckDB through its Python package: a peer, and the reader that checks Parquet.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use graphferry_testkit::python::Python;

use super::data::Checksum;
use super::measure::{Cost, measure};

/// Prints the wall and CPU seconds of the statement alone, then its first row.
const SCRIPT: &str = "
import duckdb, sys, time
connection = duckdb.connect()
connection.execute('set enable_progress_bar = false')
wall, cpu = time.perf_counter(), time.process_time()
row = connection.execute(sys.argv[1]).fetchone()
print(time.perf_counter() - wall, time.process_time() - cpu, *row)";

pub const VERSION: &str = "2.0.1";

pub struct DuckDb {
    python: Python,
    folder: PathBuf,
}

impl DuckDb {
    /// Installs it in the user's cache, unless that was done before. Paths start at `folder`.
    pub fn find(folder: &Path) -> Result<Self> {
        let python = Python::with(&format!("duckdb=={VERSION}")).context("DuckDB cannot be installed")?;
        Ok(Self { python, folder: folder.to_owned() })
    }

    /// Runs a statement. Gives the cost of the whole process, that of the statement, and its first row.
    pub fn execute(&self, sql: &str) -> Result<(Cost, Cost, Vec<String>)> {
        let mut command = self.python.command();
        command.args(["-c", SCRIPT, sql]).current_dir(&self.folder);
        let (process, output) = measure(command)?;
        let words: Vec<String> = output.split_whitespace().map(str::to_owned).collect();
        let [wall, cpu, row @ ..] = &words[..] else { anyhow::bail!("DuckDB said: {output}") };
        Ok((process.clone(), Cost { wall: wall.parse()?, cpu: cpu.parse()?, ..process }, row.to_vec()))
    }

    /// Fails unless a query gives this checksum.
    pub fn check(&self, sql: &str, expected: Checksum) -> Result<()> {
        let (.., row) = self.execute(sql)?;
        ensure!(row == [expected.rows.to_string(), expected.sum.to_string()], "{sql}\ngave {row:?}, not {expected:?}");
        Ok(())
    }
}
