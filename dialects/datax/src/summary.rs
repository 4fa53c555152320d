//! DataX's closing lines and exit codes.

use std::fmt::Write;
use std::fs::File;
use std::io::{BufRead, BufReader};

use chrono::Local;
use graphferry_dialect::{Manner, Outcome};
use graphferry_model::{ErrorKind, Result};

use crate::transform::MARK;

pub struct Summary {
    has_transformers: bool,
    has_limit: bool,
}

impl Summary {
    pub fn new(has_transformers: bool, has_limit: bool) -> Self {
        Self { has_transformers, has_limit }
    }
}

impl Manner for Summary {
    /// Only a job that has run to its end has a summary.
    fn conclude(&self, outcome: &Outcome) -> Result<String> {
        if outcome.error.is_some() {
            return Ok(String::new());
        }
        let (tally, end) = (outcome.tally, Local::now());
        let rate = |count: u64| (count as f64 / outcome.elapsed.as_secs_f64().max(0.001)) as u64;
        let mut lines = vec![
            ("任务启动时刻", (end - outcome.elapsed).format("%F %T").to_string()),
            ("任务结束时刻", end.format("%F %T").to_string()),
            ("任务总计耗时", format!("{}s", outcome.elapsed.as_secs())),
            ("任务平均流量", format!("{}/s", size(rate(outcome.bytes)))),
            ("记录写入速度", format!("{}rec/s", rate(tally.read))),
            ("读出记录总数", tally.read.to_string()),
            ("读写失败总数", tally.rejected.to_string()),
        ];
        if self.has_transformers {
            let failed = failed_transformers(outcome);
            lines.extend([
                ("Transformer成功记录总数", tally.read.saturating_sub(failed + tally.filtered).to_string()),
                ("Transformer失败记录总数", failed.to_string()),
                ("Transformer过滤记录总数", tally.filtered.to_string()),
            ]);
        }
        Ok(lines.iter().fold("\n".to_owned(), |mut text, (label, value)| {
            writeln!(text, "{label:<26}: {value:>19}").expect("writing to memory cannot fail");
            text
        }))
    }

    fn failure_code(&self, outcome: &Outcome) -> u8 {
        match outcome.error.map(|error| error.kind) {
            Some(ErrorKind::Interrupted) => 143,
            // DataX would exit with 0.
            None if !self.has_limit => 3,
            _ => 1,
        }
    }
}

fn failed_transformers(outcome: &Outcome) -> u64 {
    let lines = outcome.rejects.and_then(|path| File::open(path).ok()).map(|file| BufReader::new(file).lines());
    let rejects = lines.into_iter().flatten().map_while(|line| serde_json::from_str(&line.ok()?).ok());
    let is_ours = |reject: &serde_json::Value| reject["column"].as_str().is_some_and(|name| name.starts_with(MARK));
    rejects.filter(is_ours).count() as u64
}

fn size(bytes: u64) -> String {
    let units = [("TB", 40), ("GB", 30), ("MB", 20), ("KB", 10)];
    match units.into_iter().find(|(_, bits)| bytes >> bits > 0) {
        Some((unit, bits)) => format!("{:.2}{unit}", bytes as f64 / (1_u64 << bits) as f64),
        None => format!("{bytes}B"),
    }
}
