//! The lines that the loader prints.

use std::time::Duration;

use graphferry_dialect::{Manner, Outcome, Start};
use graphferry_job::{Job, Mapping};
use graphferry_model::{Result, Role};

use crate::flags::WorkMode;

pub struct Summary {
    mode: WorkMode,
    prints_progress: bool,
    /// For each input, the path of one mapping that reads it.
    inputs: Vec<String>,
}

impl Summary {
    pub fn new(job: &Job, mode: WorkMode, prints_progress: bool) -> Self {
        let (mut seen, mut inputs) = (Vec::new(), Vec::new());
        for (index, phase) in job.phases.iter().enumerate() {
            for (_, path, Mapping { source, table, query, .. }) in phase.mappings() {
                if !seen.contains(&(source, table, query)) {
                    seen.push((source, table, query));
                    inputs.push(format!("phases[{index}].{path}"));
                }
            }
        }
        Self { mode, prints_progress, inputs }
    }
}

impl Manner for Summary {
    fn start(&self) -> Start<'_> {
        match &self.mode {
            WorkMode::Normal => Start::Anew,
            WorkMode::Incremental(file) => Start::Rest { own_progress: file.as_deref() },
            WorkMode::Failure => Start::Rejects,
        }
    }

    fn begin(&self) -> Result<String> {
        let mode = match self.mode {
            WorkMode::Normal => "NORMAL",
            WorkMode::Incremental(_) => "INCREMENTAL",
            WorkMode::Failure => "FAILURE",
        };
        Ok(if self.prints_progress { format!(">> HugeGraphLoader worked in {mode} MODE\n") } else { String::new() })
    }

    fn conclude(&self, outcome: &Outcome) -> Result<String> {
        if outcome.error.is_some() && outcome.tally.read == 0 {
            return Ok(String::new());
        }
        let [vertices, edges] =
            [("vertex", "vertices", Role::Vertices), ("edge", "edges", Role::Edges)].map(|(one, many, role)| {
                let tallies = outcome.tables.iter().filter(|(_, own, _)| *own == role).map(|(.., tally)| tally);
                let (written, rejected) =
                    tallies.fold((0, 0), |sum, tally| (sum.0 + tally.written, sum.1 + tally.rejected));
                (one, many, written, rejected)
            });
        let line = |key: &str, value: &dyn ToString| format!("    {key:<30}: {:<20}\n", value.to_string());
        let (rule, time) = ("-".repeat(50), readable(outcome.elapsed));
        let mut text = String::new();
        if self.prints_progress {
            text += &format!("vertices/edges loaded this time : {}/{}\n", vertices.2, edges.2);
        }
        text += &format!("{rule}\ncount metrics\n");
        let read = self.inputs.iter().map(|path| outcome.mappings.get(path)).sum::<Option<u64>>();
        text += &(line("input read success", &read.unwrap_or(outcome.tally.read)) + &line("input read failure", &0));
        for (kind, _, written, rejected) in [vertices, edges] {
            let counts = [
                ("parse success", written + rejected),
                ("parse failure", 0),
                ("insert success", written),
                ("insert failure", rejected),
            ];
            text.extend(counts.map(|(name, count)| line(&format!("{kind} {name}"), &count)));
        }
        text += &format!("{rule}\nmeter metrics\n");
        // Reading and writing overlap, so every time is the whole run's.
        text.extend(["total time", "read time", "load time"].map(|name| line(name, &time)));
        for (one, many, written, _) in [vertices, edges] {
            let rate = u128::from(written) * 1000 / outcome.elapsed.as_millis().max(1);
            text += &(line(&format!("{one} load time"), &time) + &line(&format!("{one} load rate({many}/s)"), &rate));
        }
        Ok(text)
    }
}

/// As in `0.25s`, `59s` and `1h 2m 3s`.
fn readable(time: Duration) -> String {
    let seconds = time.as_secs();
    if seconds < 60 {
        return format!("{}s", time.as_millis() as f64 / 1000.0);
    }
    let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    parts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect::<Vec<_>>()
        .join(" ")
}
