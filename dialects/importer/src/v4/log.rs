//! The JSON lines of the log, and the statistics in them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{Local, SecondsFormat};
use graphferry_dialect::{Block, Manner, Outcome, Requests, Tally, json};
use graphferry_model::Result;
use serde_json::{Map, Value, json};

use crate::draft::NewManner;
use crate::output::{self, FanOut, Protected, Rejects};
use crate::{endpoints, values};

const LEVELS: [&str; 6] = ["debug", "info", "warn", "error", "panic", "fatal"];

pub struct Log {
    /// The levels that are written.
    levels: &'static [&'static str],
    is_printed: bool,
    files: Vec<PathBuf>,
    fields: Map<String, Value>,
    interval: Duration,
    /// The size of the local input.
    bytes: u64,
    fan_out: FanOut,
}

impl Log {
    pub fn read(root: Block, manager: Block, folder: &Path, inputs: &[PathBuf]) -> Result<NewManner> {
        let level = values::word(root, "log.level")?.unwrap_or_default();
        let levels = &LEVELS[LEVELS.iter().position(|known| known.eq_ignore_ascii_case(level)).unwrap_or(1)..];
        let is_printed = values::flag(root, "log.console")?.unwrap_or(true);
        let files: Vec<_> = root.texts("log.files")?.into_iter().map(|file| endpoints::resolve(folder, file)).collect();
        let protected = Protected::new(inputs);
        root.blame("log.files", files.iter().try_for_each(|file| protected.check(file)))?;
        let mut fields = Map::new();
        for (_, field) in values::numbered(root, "log.fields")? {
            let value = field.whole("value").and_then(|value| json::print(value).parse().ok());
            fields.insert(values::needed(field, "key")?.to_owned(), value.unwrap_or_default());
        }
        let interval = values::duration(manager, "statsInterval")?.filter(|interval| !interval.is_zero());
        let interval = interval.unwrap_or(Duration::from_secs(10));
        let bytes = inputs.iter().filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        Ok(Box::new(move |paths| {
            Box::new(Self { levels, is_printed, files, fields, interval, bytes, fan_out: FanOut(paths) })
        }))
    }

    /// Writes a line to the files, and gives what is to be printed.
    fn line(&self, level: &str, message: &str, error: Option<String>) -> Result<String> {
        if !self.levels.contains(&level) {
            return Ok(String::new());
        }
        let now = Local::now().to_rfc3339_opts(SecondsFormat::Secs, true);
        let mut line = json!({ "level": level, "ts": now, "caller": "graphferry", "msg": message });
        for (key, value) in self.fields.clone().into_iter().chain(error.map(|error| ("error".into(), error.into()))) {
            line[key] = value;
        }
        let line = format!("{line}\n");
        self.files.iter().try_for_each(|file| output::append(file, &line))?;
        Ok(if self.is_printed { line } else { String::new() })
    }

    fn statistics(
        &self,
        elapsed: Duration,
        share: f64,
        (rows, failed): (u64, u64),
        tally: Tally,
        requests: Requests,
    ) -> Result<String> {
        let seconds = elapsed.as_secs_f64().max(1e-6);
        let left = if share > 0.0 { span(seconds * (1.0 - share) / share) } else { "...".to_owned() };
        let (done, total) = (size(self.bytes as f64 * share), size(self.bytes as f64));
        let counts = |all, failed| format!("Finished: {all}, Failed: {failed}, Rate: {:.2}/s", all as f64 / seconds);
        let (records, elements) = (counts(rows, failed), counts(tally.written + tally.rejected, tally.rejected));
        let (Requests { answered, failed, .. }, latency) = (requests, requests.latency());
        let latency = if latency.is_zero() { "0s".to_owned() } else { format!("{latency:?}") };
        // The tool has the server's own time first, which we are not told.
        let requests = format!(
            "Finished: {answered}, Failed: {failed}, Latency: {latency}/{latency}, Rate: {:.2}/s",
            answered as f64 / seconds
        );
        let message = format!(
            "{} {left} {:.2}%({done}/{total}) Records{{{records}}}, Requests{{{requests}}}, Processed{{{elements}}}",
            span(seconds),
            share * 100.0,
        );
        self.line("info", &message, None)
    }
}

impl Manner for Log {
    fn interval(&self) -> Option<Duration> {
        Some(self.interval)
    }

    fn begin(&self) -> Result<String> {
        self.files.iter().try_for_each(|file| output::append(file, ""))?;
        self.line("info", "manager: starting", None)
    }

    fn tick(&self, elapsed: Duration, tally: Tally, requests: Requests, share: Option<f64>) -> Result<String> {
        let rows = (self.fan_out.estimate(tally.read), self.fan_out.estimate(tally.rejected));
        self.statistics(elapsed, share.unwrap_or(0.0).min(1.0), rows, tally, requests)
    }

    fn conclude(&self, outcome: &Outcome) -> Result<String> {
        let rows = (self.fan_out.rows(outcome), Rejects::read(outcome.rejects)?.rows());
        let share = if outcome.error.is_none() { 1.0 } else { 0.0 };
        let mut lines = self.statistics(outcome.elapsed, share, rows, outcome.tally, outcome.requests)?;
        if outcome.error.is_none() {
            lines += &self.line("info", "manager: stop successfully", None)?;
        }
        let rejects = outcome.rejects.map(|file| format!("failed to import; the rows are in {}", file.display()));
        if let Some(error) = outcome.error.map(ToString::to_string).or(rejects) {
            lines += &self.line("error", "failed to execute", Some(error))?;
        }
        Ok(lines)
    }
}

/// Whole seconds as Go prints them: `1h0m5s`.
fn span(seconds: f64) -> String {
    let seconds = seconds as u64;
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, 0, seconds) => format!("{seconds}s"),
        (0, minutes, seconds) => format!("{minutes}m{seconds}s"),
        (hours, minutes, seconds) => format!("{hours}h{minutes}m{seconds}s"),
    }
}

fn size(bytes: f64) -> String {
    const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
    let power = ((bytes as u64).max(1).ilog(1024) as usize).min(UNITS.len() - 1);
    let amount = bytes / 1024_f64.powi(power as i32);
    format!("{amount:.*} {}", usize::from(amount < 10.0 && bytes >= 10.0), UNITS[power])
}
