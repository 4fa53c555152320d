//! The tool's closing lines, and its folder of errors.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use graphferry_dialect::{Manner, Outcome};
use graphferry_model::{Error, Result};

/// The name of our file in the folder of errors.
pub const REJECTS: &str = "rejects.jsonl";

pub struct Log {
    pub labels: Vec<Label>,
    pub is_reload: bool,
    pub errors: Option<PathBuf>,
}

pub struct Label {
    pub name: String,
    /// The rows that count as one batch.
    pub batch: u64,
    pub is_sst: bool,
}

impl Manner for Log {
    fn conclude(&self, outcome: &Outcome) -> Result<String> {
        let mut lines = if self.is_reload { reloaded(outcome) } else { self.imported(outcome) };
        if let Some((rejects, folder)) = outcome.rejects.zip(self.errors.as_ref()) {
            lines.push(format!(">>>>> the failed rows are in {}", keep(rejects, folder)?.display()));
        }
        Ok(lines.into_iter().map(|line| line + "\n").collect())
    }
}

impl Log {
    fn imported(&self, outcome: &Outcome) -> Vec<String> {
        let (mut lines, mut client, mut sst) = (Vec::new(), [0; 4], [0; 2]);
        for (name, _, tally) in &outcome.tables {
            let Some(label) = self.labels.iter().find(|label| label.name == *name) else { continue };
            let (good, bad) = (tally.written, tally.rejected);
            let (way, words, counts, totals): (_, &[_], &[_], &mut [_]) = match label.is_sst {
                true => ("SST", &["success", "failure"], &[good, bad], &mut sst),
                false => (
                    "Client",
                    &["batchSuccess", "recordSuccess", "batchFailure", "recordFailure"],
                    &[good.div_ceil(label.batch), good, bad.div_ceil(label.batch), bad],
                    &mut client,
                ),
            };
            for ((word, count), total) in words.iter().zip(counts).zip(totals) {
                lines.push(format!(">>>>> {way}-Import: {word}.{name}: {count}"));
                *total += count;
            }
        }
        // Scripts take the lines that follow to mean that the job came to its end.
        if outcome.error.is_none() {
            let seconds = outcome.elapsed.as_secs_f64();
            lines.push(format!(">>>>>> exchange job finished, cost {seconds:.2}s "));
            let words = ["batchSuccess", "recordsSuccess", "batchFailure", "recordsFailure"];
            lines.extend(words.iter().zip(client).map(|(word, total)| format!(">>>>>> total client {word}:{total} ")));
            lines.push(format!(">>>>>> total SST failure:{} \n>>>>>> total SST Success:{}", sst[1], sst[0]));
            lines.push(format!(">>>>>> exchange import qps: {:.2}/s", client[1] as f64 / seconds.max(0.01)));
        }
        lines
    }
}

fn reloaded(Outcome { tally, elapsed, error, .. }: &Outcome) -> Vec<String> {
    let counts = [("Success", tally.written), ("Failure", tally.rejected)];
    let end = format!(">>>>> exchange reimport job finished, cost:{:.2}s", elapsed.as_secs_f64());
    let counts = counts.map(|(word, count)| format!(">>>>> record{word}.reimport: {count}"));
    counts.into_iter().chain(error.is_none().then_some(end)).collect()
}

/// Copies the rejects into a folder of this run's own, as the tool has one for each application.
fn keep(rejects: &Path, errors: &Path) -> Result<PathBuf> {
    let millis = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let folder = errors.join(format!("graphferry-{millis}-{}", std::process::id()));
    let copy = folder.join(REJECTS);
    let copied = fs::create_dir_all(&folder).and_then(|()| fs::copy(rejects, &copy));
    copied.map_err(|cause| Error::io("write", &copy, cause)).map(|_| copy)
}
