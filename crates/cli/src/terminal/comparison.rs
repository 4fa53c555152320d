//! What `verify` and `sync` have found.

use graphferry_engine::{Changes, Difference, DifferenceKind, LabelVerdict, SyncReport, Verdict};
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::report::first_rejects;
use super::{columns, log, printable, rows, say};

/// A line of counts for each label, and their total. The last `rare` columns are left out where they are all zero.
fn counts<const N: usize>(header: [&str; N], rare: usize, labels: Vec<(&str, String, [u64; N])>) -> Vec<String> {
    let total: [u64; N] = std::array::from_fn(|column| labels.iter().map(|(.., numbers)| numbers[column]).sum());
    let shown: Vec<usize> = (0..N).filter(|&column| column < N - rare || total[column] > 0).collect();
    let head = ["table", "kind"].into_iter().chain(shown.iter().map(|&column| header[column])).map(str::to_owned);
    let last = (labels.len() != 1).then(|| ("total", String::new(), total));
    let lines = labels.into_iter().chain(last).map(|(name, kind, numbers)| {
        let numbers = shown.iter().map(|&column| HumanCount(numbers[column]).to_string());
        [name.to_owned(), kind].into_iter().chain(numbers).collect()
    });
    columns([head.collect()].into_iter().chain(lines), 2)
}

/// Prints the counts of both sides, and what they come to.
pub fn verdict(verdict: &Verdict) {
    let differences: u64 = verdict.tables.iter().map(LabelVerdict::differences).sum();
    let rejected: u64 = verdict.tables.iter().map(|table| table.rejected).sum();
    let found = match differences {
        0 => "no differences".to_owned(),
        1 => "1 difference".to_owned(),
        many => format!("{} differences", HumanCount(many)),
    };
    if log::is_on() {
        return log::write(if verdict.equal { "info" } else { "warn" }, "verdict", &found, json!(verdict));
    }
    let labels = verdict.tables.iter().map(|it| {
        (it.name.as_str(), it.kind.to_string(), [it.source, it.target, it.missing, it.extra, it.differing, it.rejected])
    });
    let mut lines = counts(["source", "target", "missing", "extra", "differing", "rejected"], 1, labels.collect());
    lines.push(format!("Found {found} in {:.2} s.", verdict.seconds));
    if rejected > 0 {
        lines.push(format!("\nA load would reject {} of the source:", rows(rejected)));
        lines.extend(first_rejects(&verdict.first_rejects, rejected));
    }
    if differences > verdict.differences.len() as u64 {
        lines.push("The first of each label are listed; `--differences FILE` gets them all.".to_owned());
    }
    say(&lines.join("\n"));
}

/// A line for each difference that the verdict spells out.
pub fn differences(verdict: &Verdict) -> String {
    let line = |Difference { table, difference, key, origin, properties, .. }: &Difference| {
        let word = match difference {
            DifferenceKind::Missing => "missing",
            DifferenceKind::Extra => "extra",
            DifferenceKind::Differing => "differing",
        };
        let key: Vec<_> = key.iter().map(|(name, value)| format!("{name}={}", shown(value))).collect();
        let properties = properties.iter().map(|property| {
            format!("; {} is {}, not {}", property.name, shown(&property.target), shown(&property.source))
        });
        let origin = origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
        printable(&format!("{word:9} {table} {}{}{origin}", key.join(" "), properties.collect::<String>())) + "\n"
    };
    verdict.differences.iter().map(line).collect()
}

fn shown(value: &Value) -> String {
    const SHOWN: usize = 80;
    let text = value.to_string();
    text.char_indices().nth(SHOWN).map_or_else(|| text.clone(), |(end, _)| format!("{}…", &text[..end]))
}

/// Prints what a round of a sync has changed.
pub fn changes(report: &SyncReport) {
    let sent = rows(report.run.counts.written);
    if log::is_on() {
        return log::write("info", "sync", &format!("sent {sent}"), json!(report));
    }
    let labels = report.changes.iter().map(|it: &Changes| {
        (
            it.name.as_str(),
            it.kind.to_string(),
            [it.inserted, it.updated, it.deleted, it.unchanged, it.renewed, it.postponed],
        )
    });
    let mut lines =
        counts(["inserted", "updated", "deleted", "unchanged", "renewed", "postponed"], 2, labels.collect());
    lines.push(format!("Sent {sent} in {:.2} s.", report.run.seconds));
    say(&lines.join("\n"));
}
