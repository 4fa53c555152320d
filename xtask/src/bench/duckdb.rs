//! DuckDB through its Python package: a peer, and the reader that checks Parquet.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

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

pub struct DuckDb {
    python: PathBuf,
    folder: PathBuf,
    pub version: String,
}

impl DuckDb {
    /// Uses the system's package, or else installs one in the user's cache. Paths start at `folder`.
    pub fn find(folder: &Path) -> Result<Self> {
        // The interpreter itself is timed, not a launcher in front of it.
        let probe = |python: &Path| -> Result<Self> {
            let output = run(python, &["-c", "import duckdb, sys; print(duckdb.__version__, sys.executable)"])?;
            let (version, python) = output.trim().split_once(' ').context("Python did not answer")?;
            Ok(Self { python: python.into(), folder: folder.to_owned(), version: version.to_owned() })
        };
        let cache = std::env::var_os("XDG_CACHE_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let environment = cache.context("there is no home folder")?.join("graphferry-servers/duckdb");
        let (system, private) = (Path::new("python3"), environment.join("bin/python"));
        probe(system).or_else(|_| probe(&private)).or_else(|_| {
            eprintln!("Installing DuckDB into {}", environment.display());
            run(system, &["-m", "venv", &environment.to_string_lossy()])?;
            run(&private, &["-m", "pip", "install", "duckdb"])?;
            probe(&private)
        })
    }

    /// Runs a statement. Gives the cost of the whole process, that of the statement, and its first row.
    pub fn execute(&self, sql: &str) -> Result<(Cost, Cost, Vec<String>)> {
        let mut command = Command::new(&self.python);
        command.args(["-c", SCRIPT, sql]).current_dir(&self.folder);
        let (process, output) = measure(command)?;
        let words: Vec<String> = output.split_whitespace().map(str::to_owned).collect();
        let [wall, cpu, row @ ..] = &words[..] else { anyhow::bail!("DuckDB said: {output}") };
        Ok((process, Cost { wall: wall.parse()?, cpu: cpu.parse()?, ..process }, row.to_vec()))
    }

    /// Fails unless a query gives this checksum.
    pub fn check(&self, sql: &str, expected: Checksum) -> Result<()> {
        let (.., row) = self.execute(sql)?;
        ensure!(row == [expected.rows.to_string(), expected.sum.to_string()], "{sql}\ngave {row:?}, not {expected:?}");
        Ok(())
    }
}

fn run(python: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new(python);
    command.args(arguments);
    Ok(measure(command)?.1)
}
