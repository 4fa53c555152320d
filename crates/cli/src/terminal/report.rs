//! The account of a run.

use graphferry_engine::{Counts, Report, Status};
use indicatif::HumanCount;
use serde_json::json;

use super::{columns, log, near, printable, rows, say};

/// Prints the counts, the first rejects and where the others are.
pub fn report(report: &Report) {
    let total = report.counts;
    if log::is_on() {
        let mut fields = json!(report);
        fields["first_rejects"] = json!(report.first_rejects);
        let level = if report.status == Status::Succeeded { "info" } else { "warn" };
        return log::write(level, "report", &format!("wrote {}", rows(total.written)), fields);
    }
    let shown = if total.unknown > 0 { 7 } else { 6 };
    let line = |name: &str, kind: String, counts: Counts| {
        let numbers = [counts.read, counts.written, counts.rejected, counts.filtered, counts.unknown];
        [name.to_owned(), kind].into_iter().chain(numbers.map(|n| HumanCount(n).to_string())).take(shown).collect()
    };
    let header = ["table", "kind", "read", "written", "rejected", "filtered", "unknown"];
    let mut table = vec![header[..shown].iter().map(|name| name.to_string()).collect()];
    table.extend(report.tables.iter().map(|table| line(&table.name, table.kind.to_string(), table.counts)));
    if report.tables.len() != 1 {
        table.push(line("total", String::new(), total));
    }
    let mut lines = columns(table, 2);
    if report.error.is_none() {
        lines.push(format!("Wrote {} in {:.2} s.", rows(total.written), report.seconds));
    }
    let set_aside = total.rejected + total.unknown;
    if set_aside > 0 {
        lines.push(format!("\nSet aside {}:", rows(set_aside)));
        lines.extend(first_rejects(&report.first_rejects, set_aside));
    }
    if let Some(file) = &report.rejects_file {
        lines.push(format!("The rejects are in {}", near(file).display()));
    }
    say(&lines.join("\n"));
}

/// The first of `total` rejects, a line each.
pub fn first_rejects(first: &[String], total: u64) -> impl Iterator<Item = String> {
    let more = total.saturating_sub(first.len() as u64);
    let rest = (more > 0 && !first.is_empty()).then(|| format!("  and {} more", HumanCount(more)));
    first.iter().map(|reject| format!("  {}", printable(reject))).chain(rest)
}
