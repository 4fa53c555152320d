//! The table that SeaTunnel prints when a job ends.

use chrono::{DateTime, Local};
use graphferry_dialect::{Manner, Outcome, Start};
use graphferry_model::Result;

/// How many times a row is counted, where that is the same for all tables. SeaTunnel counts it as read once, and as
/// written once for each sink.
#[derive(Clone, Copy)]
pub struct FanOut {
    pub in_job: u64,
    pub in_sink: u64,
}

pub struct Statistics {
    fan_out: FanOut,
    restore: Option<String>,
}

impl Statistics {
    pub fn new(fan_out: FanOut, restore: Option<String>) -> Self {
        Self { fan_out, restore }
    }
}

impl Manner for Statistics {
    fn start(&self) -> Start<'_> {
        self.restore.as_deref().map_or(Start::Anew, Start::Resume)
    }

    fn conclude(&self, Outcome { elapsed, tally, error, .. }: &Outcome) -> Result<String> {
        if error.is_some() {
            return Ok(String::new());
        }
        let (end, rule) = (Local::now(), "*".repeat(47));
        let time = |time: DateTime<Local>| time.format("%Y-%m-%d %H:%M:%S").to_string();
        let lines = [
            ("Start Time", time(end - *elapsed)),
            ("End Time", time(end)),
            ("Total Time(s)", elapsed.as_secs().to_string()),
            ("Total Read Count", (tally.read / self.fan_out.in_job).to_string()),
            ("Total Write Count", (tally.written / self.fan_out.in_sink).to_string()),
            ("Total Failed Count", tally.rejected.to_string()),
        ];
        let lines = lines.map(|(name, value)| format!("{name:<26}: {value:>19}\n")).concat();
        Ok(format!("{rule}\n{:>36}\n{rule}\n{lines}{rule}\n", "Job Statistic Information"))
    }

    fn failure_code(&self, outcome: &Outcome) -> u8 {
        crate::exit_code(outcome.error)
    }
}
