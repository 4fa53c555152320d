//! The log, the files of failed rows, and the exit codes.

use std::collections::HashSet;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use chrono::Local;
use graphferry_dialect::{Manner, Outcome, Requests, Tally};
use graphferry_job::tree::Position;
use graphferry_model::{Error, ErrorKind, Place, Result};

use super::data::Data;
use super::exit;
use crate::draft::Csv;
use crate::output::{self, FanOut, Lines, Rejects};

pub struct Log {
    pub path: Option<PathBuf>,
    pub files: Vec<Logged>,
    /// Where the job has its address and its commands.
    pub servers: Vec<Place>,
    pub fan_out: FanOut,
}

/// One file of one entry of the job.
pub struct Logged {
    pub data: Data,
    pub csv: Csv,
    pub labels: Vec<String>,
    /// The file for its failed rows.
    pub failures: Option<PathBuf>,
    /// Where the job names it.
    pub at: Position,
}

impl Logged {
    fn failed(&self, rejects: &Rejects) -> Lines {
        let labels = rejects.0.get(&self.data.name()).into_iter().flatten();
        labels.filter(|(label, _)| self.labels.contains(label)).flat_map(|(_, lines)| lines.clone()).collect()
    }
}

fn stamped(message: &str) -> String {
    format!("{} {message}\n", Local::now().format("%Y/%m/%d %H:%M:%S"))
}

/// The lines round a run go to standard error.
fn announce(message: &str) {
    let _ = std::io::stderr().write_all(stamped(message).as_bytes());
}

fn figures(elapsed: Duration, rows: u64, failed: u64, unread: u64, requests: Requests) -> String {
    let latency = requests.latency().as_micros();
    let seconds = elapsed.as_secs_f64().max(1e-6);
    format!(
        "Time({seconds:.2}s), Finished({rows}), Failed({failed}), Read Failed({unread}), Latency AVG({latency}us), \
         Batches Req AVG({latency}us), Rows AVG({:.2}/s)",
        rows as f64 / seconds
    )
}

impl Log {
    fn line(&self, level: &str, message: &str) -> Result<String> {
        let line = stamped(&format!("[{level}] graphferry: {message}"));
        self.path.iter().try_for_each(|path| output::append(path, &line))?;
        Ok(line)
    }

    /// Entries can share a file of failures. It has the rows of each data file once.
    fn save_failures(&self, rejects: &Rejects) -> Result<()> {
        let failing: Vec<_> = self.files.iter().map(|file| (file, file.failed(rejects))).collect();
        let failing: Vec<_> = failing.into_iter().filter(|(_, rows)| !rows.is_empty()).collect();
        for path in failing.iter().filter_map(|(file, _)| file.failures.as_ref()).collect::<HashSet<_>>() {
            let mut sharing: Vec<(&Logged, Lines)> = Vec::new();
            for (file, rows) in failing.iter().filter(|(file, _)| file.failures.as_ref() == Some(path)) {
                match sharing.iter_mut().find(|(other, _)| other.data.name() == file.data.name()) {
                    Some((_, known)) => known.extend(rows),
                    None => sharing.push((file, rows.clone())),
                }
            }
            let mut out = BufWriter::new(output::create(path)?);
            for (number, (file, rows)) in sharing.iter().enumerate() {
                file.data.copy(Csv { has_header: file.csv.has_header && number == 0, ..file.csv }, rows, &mut out)?;
            }
            out.flush().map_err(|cause| Error::io("write", path, cause))?;
        }
        Ok(())
    }
}

impl Manner for Log {
    fn interval(&self) -> Option<Duration> {
        Some(Duration::from_secs(5))
    }

    fn begin(&self) -> Result<String> {
        announce("--- START OF NEBULA IMPORTER ---");
        let failures = self.files.iter().filter_map(|file| file.failures.as_ref());
        self.path.iter().chain(failures).try_for_each(|path| output::create(path).map(drop))?;
        Ok(String::new())
    }

    fn tick(&self, elapsed: Duration, tally: Tally, requests: Requests, _: Option<f64>) -> Result<String> {
        let (rows, failed) = (self.fan_out.estimate(tally.read), self.fan_out.estimate(tally.rejected));
        self.line("INFO", &format!("Tick: {}", figures(elapsed, rows, failed, 0, requests)))
    }

    fn conclude(&self, outcome: &Outcome) -> Result<String> {
        let rejects = Rejects::read(outcome.rejects)?;
        self.save_failures(&rejects)?;
        let rejected = self.files.iter().flat_map(|file| file.failed(&rejects).into_values());
        let (failed, unread) = rejected.fold((0, 0), |(failed, unread), length| match length {
            None => (failed + 1, unread),
            Some(_) => (failed, unread + 1),
        });
        let rows = self.fan_out.rows(outcome).saturating_sub(unread);
        let figures = figures(outcome.elapsed, rows, failed, unread, outcome.requests);
        let mut lines = String::new();
        for file in self.files.iter().filter(|_| outcome.error.is_none()) {
            lines += &self.line("INFO", &format!("Done({}): {figures}", file.data.name()))?;
        }
        match (outcome.error, failed + unread) {
            (Some(error), _) => lines += &self.line("ERROR", &error.to_string())?,
            (None, 0) => announce(&format!("Finish import data, consume time: {:.2}s", outcome.elapsed.as_secs_f64())),
            (None, lost) => announce(&format!("Total {lost} lines fail to insert into nebula graph database")),
        }
        announce("--- END OF NEBULA IMPORTER ---");
        Ok(lines)
    }

    fn failure_code(&self, outcome: &Outcome) -> u8 {
        let Some(error) = outcome.error else { return exit::FAILED_ROWS };
        let line = |place: &Place| if let Place::File { line, .. } = place { Some(*line) } else { None };
        let is_at = |place: &Place| error.place.as_ref().and_then(line) == line(place);
        match error.kind {
            ErrorKind::Interrupted => exit::OTHER,
            _ if self.files.iter().any(|file| file.data.local().is_none() && is_at(&file.at.place())) => exit::DOWNLOAD,
            _ if self.servers.iter().any(is_at) => exit::SERVER,
            ErrorKind::Usage => exit::BAD_JOB,
            _ if outcome.tally.rejected > 0 => exit::FAILED_ROWS,
            _ => exit::SERVER,
        }
    }
}
