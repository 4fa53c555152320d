//! The page of `--html`: one file, which loads nothing and runs no script.
//!
//! All markup is made by `html!`, which escapes what is put into it. Users' text is only ever an element's content,
//! and passes through [`text`] first.

mod chart;
mod diagram;
mod layout;
mod sections;

use graphferry_engine::{Changes, LabelVerdict, PhasePlan, Report, Status, Verdict};
use graphferry_job::hide_secrets;
use graphferry_model::{Error, Role, Table};
use indicatif::HumanCount;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::sections::{Entry, counts};
use crate::terminal::{near, printable};
use crate::timeline::Timeline;

const STYLE: &str = include_str!("style.css");

/// How a command went, in a few words, and the class that colours them.
struct Badge(&'static str, &'static str);

/// What `inspect` has found.
pub fn inspection(endpoint: &str, tables: &[Table]) -> String {
    let entries: Vec<_> = tables.iter().map(|table| Entry { table, rows: table.rows, planned: None }).collect();
    document(
        "Contents",
        &format!("of {endpoint}"),
        None,
        html! { (totals(&entries)) (sections::schema(&entries, html! {})) },
    )
}

/// What `plan` foresees.
pub fn plan(phases: &[PhasePlan]) -> String {
    let entries = entries(phases, |table| table.rows);
    let reasons = phases.iter().flat_map(|phase| &phase.reasons.0).collect();
    let rejected = phases.iter().map(|phase| phase.rejected).sum();
    let body = html! {
        (totals(&entries))
        (sections::removals(&entries))
        (sections::rejects("Rejects that are known already", reasons, rejected, None))
        (sections::schema(&entries, html! {}))
        (sections::notes(phases.iter().flat_map(|phase| &phase.notes)))
    };
    document("Plan", &targets(phases), Some(Badge("nothing was written", "calm")), body)
}

/// How a run went, and what was found if its target was compared afterwards.
pub fn run(report: &Report, timeline: &Timeline, compared: Result<Option<&Verdict>, &Error>) -> String {
    let (badge, comparison) = match compared {
        Ok(Some(verdict)) => (if verdict.equal { status(report) } else { judgement(verdict) }, comparison(verdict)),
        Ok(None) => (status(report), html! {}),
        Err(error) => (Badge("failed", "bad"), sections::error(error)),
    };
    document("Run", &targets(&report.phases), Some(badge), account(report, timeline, comparison))
}

/// How a round of `sync` went.
pub fn sync(report: &Report, changes: &[Changes], timeline: &Timeline) -> String {
    let lines = changes.iter().map(|it| {
        (it.name.as_str(), it.kind, [it.inserted, it.updated, it.deleted, it.unchanged, it.renewed, it.postponed])
    });
    let changes = counts("Changes", ["inserted", "updated", "deleted", "unchanged", "renewed", "postponed"], lines);
    document("Sync", &targets(&report.phases), Some(status(report)), account(report, timeline, changes))
}

/// What `verify` has found, and how its repair went.
pub fn verification(verdict: &Verdict, timeline: &Timeline) -> String {
    let body = match &verdict.repair {
        Some(repair) => account(repair, timeline, comparison(verdict)),
        None => html! { (comparison(verdict)) (chart::throughput(timeline)) },
    };
    document("Comparison", "", Some(judgement(verdict)), body)
}

/// Why a command did not get as far as a result.
pub fn failure(error: &Error) -> String {
    document("Error", "", Some(Badge("failed", "bad")), sections::error(error))
}

fn document(title: &str, subject: &str, badge: Option<Badge>, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) @if !subject.is_empty() { " " (text(subject)) } }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header {
                    h1 {
                        (title) " "
                        @if let Some(Badge(words, class)) = badge { span class={ "badge " (class) } { (words) } }
                    }
                    p.subject { (text(subject)) }
                }
                main { (body) }
                footer {
                    "graphferry " (env!("CARGO_PKG_VERSION")) ", " (chrono::Utc::now().format("%Y-%m-%d %H:%M:%S UTC"))
                }
            }
        }
    };
    page.into_string() + "\n"
}

/// The body of a run's page. The `findings` come after its rejects.
fn account(report: &Report, timeline: &Timeline, findings: Markup) -> Markup {
    let total = report.counts;
    let entries = entries(&report.phases, |table| {
        let counted = report.tables.iter().find(|counted| counted.kind == table.role && counted.name == table.name);
        Some(counted.map_or(0, |counted| counted.counts.written))
    });
    let lines = report.tables.iter().map(|table| {
        let it = table.counts;
        (table.name.as_str(), table.kind, [it.read, it.written, it.rejected, it.filtered, it.unknown])
    });
    let (reasons, file) = (report.reasons.0.iter().collect(), report.rejects_file.as_deref().map(near));
    html! {
        div.tiles {
            (tile("read", HumanCount(total.read), false))
            (tile("written", HumanCount(total.written), false))
            (tile("rejected", HumanCount(total.rejected), total.rejected > 0))
            (tile("filtered", HumanCount(total.filtered), false))
            @if total.unknown > 0 { (tile("unknown", HumanCount(total.unknown), true)) }
            @if report.retries > 0 { (tile("retries", HumanCount(report.retries), false)) }
            (tile("time", chart::time(report.seconds), false))
        }
        @if let Some(error) = &report.error { (sections::error(error)) }
        (sections::rejects("Rejects", reasons, total.rejected + total.unknown, file))
        (findings)
        (chart::throughput(timeline))
        (sections::schema(&entries, counts("Rows", ["read", "written", "rejected", "filtered", "unknown"], lines)))
        (sections::notes(report.notes.iter().chain(report.phases.iter().flat_map(|phase| &phase.notes))))
    }
}

fn comparison(verdict: &Verdict) -> Markup {
    let lines = verdict.tables.iter().map(|it: &LabelVerdict| {
        (it.name.as_str(), it.kind, [it.source, it.target, it.missing, it.extra, it.differing, it.rejected])
    });
    counts("Source and target", ["source", "target", "missing", "extra", "differing", "rejected"], lines)
}

fn status(report: &Report) -> Badge {
    match report.status {
        Status::Succeeded => Badge("succeeded", "good"),
        Status::Rejects => Badge("finished with rejects", "warn"),
        Status::Failed => Badge(if report.resumable { "failed; it can be resumed" } else { "failed" }, "bad"),
    }
}

fn judgement(verdict: &Verdict) -> Badge {
    match verdict {
        Verdict { equal: true, .. } => Badge("no differences", "good"),
        Verdict { repaired: true, .. } => Badge("repaired", "good"),
        _ => Badge("the target differs", "bad"),
    }
}

fn entries(phases: &[PhasePlan], rows: impl Fn(&Table) -> Option<u64>) -> Vec<Entry<'_>> {
    let tables = phases.iter().flat_map(|phase| &phase.tables);
    tables.map(|planned| Entry { table: &planned.table, rows: rows(&planned.table), planned: Some(planned) }).collect()
}

fn targets(phases: &[PhasePlan]) -> String {
    let mut targets: Vec<&str> = phases.iter().map(|phase| phase.target.as_str()).collect();
    targets.dedup();
    if targets.is_empty() { String::new() } else { format!("into {}", targets.join(", ")) }
}

/// For each role, how many rows there are if all are counted, and in how many labels.
fn totals(entries: &[Entry]) -> Markup {
    let total = |(role, whole): (Role, &str)| {
        let counts: Vec<_> = entries.iter().filter(|entry| entry.table.role == role).map(|entry| entry.rows).collect();
        let labels = format!("{whole}{}", if counts.len() == 1 { "" } else { "s" });
        html! {
            @if !counts.is_empty() {
                @if let Some(rows) = counts.iter().copied().sum::<Option<u64>>() {
                    (tile(&role.to_string(), HumanCount(rows), false))
                }
                (tile(&labels, HumanCount(counts.len() as u64), false))
            }
        }
    };
    let roles = [(Role::Vertices, "vertex label"), (Role::Edges, "edge label"), (Role::Rows, "table")];
    html! { div.tiles { @for role in roles { (total(role)) } } }
}

fn tile(name: &str, value: impl std::fmt::Display, alarms: bool) -> Markup {
    html! { div.tile.alarm[alarms] { b { (value) } (name) } }
}

/// Users' text, without secrets and with nothing that could turn the text around it.
fn text(text: &str) -> String {
    printable(&hide_secrets(text))
}
