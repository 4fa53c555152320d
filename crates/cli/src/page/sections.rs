//! The parts of a page that are tables and lists.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::Path;

use graphferry_engine::{PlannedTable, Reason};
use graphferry_model::{Error, Link, Role, Table, column};
use indicatif::HumanCount;
use maud::{Markup, html};

use super::{diagram, text};
use crate::terminal::plan::{facts, kind, warning, writes};

/// With more labels than this, each starts folded.
const UNFOLDED: usize = 8;

/// A label or table. Its index among the page's names its anchor.
pub struct Entry<'a> {
    pub table: &'a Table,
    /// The count to show with it.
    pub rows: Option<u64>,
    /// How it is written, if it is a target's.
    pub planned: Option<&'a PlannedTable>,
}

impl<'a> Entry<'a> {
    /// The labels that its edges join, as far as that is known.
    pub fn links(&self) -> &'a [Link] {
        match self.planned {
            Some(planned) if self.table.links.is_empty() => &planned.likely_links,
            _ => &self.table.links,
        }
    }
}

/// The diagram, the `counts`, and each label with its columns.
pub fn schema(entries: &[Entry], counts: Markup) -> Markup {
    let is_mapped = entries.iter().any(|entry| entry.planned.is_some());
    let most = entries.iter().filter_map(|entry| entry.rows).max().unwrap_or(0);
    html! {
        @if !entries.is_empty() { section { h2 { "Schema" } (diagram::draw(entries)) } }
        (counts)
        @if !entries.is_empty() {
            section {
                h2 { @if is_mapped { "Mapping" } @else { "Columns" } }
                @for (index, entry) in entries.iter().enumerate() {
                    details open[entries.len() <= UNFOLDED] {
                        summary {
                            span.name { b { (text(&entry.table.name)) } " " span.dim { (kind(entry.table)) } }
                            @if let Some(rows) = entry.rows { span.number { (HumanCount(rows)) } (bar(rows, most)) }
                        }
                        div.label id={ "label" (index) } { (label(entry)) }
                    }
                }
            }
        }
    }
}

fn label(Entry { table, planned, .. }: &Entry) -> Markup {
    let feeds = planned.map_or(&[][..], |planned| &planned.feeds);
    // The engine's own columns, such as the labels of an edge's ends, are told of in words.
    let is_shown = |name: &str| {
        feeds.is_empty() || !column::is_reserved(name) || feeds.iter().any(|feed| feed.columns.contains_key(name))
    };
    html! {
        dl {
            @if let Some(planned) = planned { dt { "writes" } dd { (prose(writes(planned))) } }
            @for (name, fact) in facts(table) { dt { (name) } dd { (prose(&fact)) } }
            @for feed in feeds {
                @for (name, sql) in [("query", &feed.query), ("where", &feed.filter)] {
                    @if let Some(sql) = sql {
                        dt { (name) }
                        dd { code { (text(&sql.replace('\n', " "))) } @if feeds.len() > 1 { ", for " (text(&feed.table)) } }
                    }
                }
            }
        }
        div.scroll { table.columns {
            tr { th { "column" } th { "type" } @for feed in feeds { th { "from " b { (text(&feed.table)) } } } }
            @for column in table.columns.iter().filter(|column| is_shown(&column.name)) {
                tr {
                    td { (text(&column.name)) }
                    td.dim { (text(&column.ty.to_string())) @if column.required { ", required" } }
                    @for feed in feeds {
                        @let origin = feed.columns.get(&column.name);
                        td.dim[origin == Some(&column.name)] { @if let Some(origin) = origin { (text(origin)) } }
                    }
                }
            }
        } }
    }
}

/// A line of counts for each label. Of the columns after the fourth, those that are all zero are left out.
pub fn counts<'a, const N: usize>(
    title: &str,
    header: [&str; N],
    lines: impl Iterator<Item = (&'a str, Role, [u64; N])>,
) -> Markup {
    let lines: Vec<_> = lines.collect();
    let shown: Vec<_> = (0..N).filter(|&at| at < 4 || lines.iter().any(|(.., numbers)| numbers[at] > 0)).collect();
    let alarms = |at: usize| ["rejected", "unknown", "missing", "extra", "differing"].contains(&header[at]);
    html! {
        @if !lines.is_empty() {
            section {
                h2 { (title) }
                div.scroll { table {
                    tr { th { "table" } th { "kind" } @for at in &shown { th.number { (header[*at]) } } }
                    @for (name, role, numbers) in &lines {
                        tr {
                            td { (text(name)) }
                            td.dim { (role) }
                            @for at in shown.iter().copied() {
                                @let count = numbers[at];
                                td.number.dim[count == 0].alarm[count > 0 && alarms(at)] { (HumanCount(count)) }
                            }
                        }
                    }
                } }
            }
        }
    }
}

/// The reasons for a `total` of rejects, the commonest first, each with the labels and columns that it was given for.
pub fn rejects(title: &str, mut reasons: Vec<&Reason>, total: u64, file: Option<&Path>) -> Markup {
    const PLACES: usize = 4;
    let rows = |reasons: &[&Reason]| reasons.iter().map(|reason| reason.rows).sum::<u64>();
    reasons.sort_by_key(|reason| (&reason.reason, Reverse(reason.rows)));
    let mut groups: Vec<_> = reasons.chunk_by(|a, b| a.reason == b.reason).collect();
    groups.sort_by_key(|group| Reverse(rows(group)));
    let others = total.saturating_sub(rows(&reasons));
    let places = |reasons: &[&Reason]| {
        html! {
            @for Reason { table, column, rows, .. } in reasons {
                div {
                    (HumanCount(*rows)) " in " (text(table))
                    @if let Some(column) = column { " " code.dim { (text(column)) } }
                }
            }
        }
    };
    html! {
        @if total > 0 {
            section {
                h2 { (title) }
                div.scroll { table.rejects {
                    tr { th.number { "rows" } th {} th { "reason, and an example" } th { "label and column" } }
                    @for group in groups {
                        @let (first, rest) = group.split_at(group.len().min(PLACES));
                        tr {
                            td.number { (HumanCount(rows(group))) }
                            td { (bar(rows(group), total)) }
                            td { (text(&group[0].reason)) div.example { (text(&group[0].example)) } }
                            td {
                                (places(first))
                                @if !rest.is_empty() { details { summary.dim { (rest.len()) " more" } (places(rest)) } }
                            }
                        }
                    }
                    @if others > 0 {
                        tr {
                            td.number { (HumanCount(others)) }
                            td { (bar(others, total)) }
                            td.dim colspan="2" { "not grouped; a run's rejects file gives their reasons" }
                        }
                    }
                } }
                @if let Some(file) = file { p.dim { "The rows are in " code { (text(&file.to_string_lossy())) } } }
            }
        }
    }
}

/// What a plan would destroy.
pub fn removals(entries: &[Entry]) -> Markup {
    let warnings = entries.iter().filter_map(|entry| Some((&entry.table.name, warning(entry.planned?)?)));
    let warnings: Vec<_> = warnings.collect();
    html! {
        @if !warnings.is_empty() {
            section.error {
                h2 { "This removes data" }
                ul.scroll { @for (name, warning) in warnings { li { b { (text(name)) } ": " (warning) } } }
            }
        }
    }
}

pub fn notes<'a>(notes: impl Iterator<Item = &'a String>) -> Markup {
    let mut seen = HashSet::new();
    let notes: Vec<_> = notes.filter(|note| seen.insert(*note)).collect();
    html! {
        @if !notes.is_empty() {
            section { h2 { "Notes" } ul.scroll { @for note in notes { li { (prose(note)) } } } }
        }
    }
}

pub fn error(error: &Error) -> Markup {
    html! {
        section.error {
            p { b { (prose(&error.to_string())) } }
            @if let Some(help) = &error.help { p { (prose(help)) } }
        }
    }
}

/// A message, with what it has between backticks as code.
fn prose(message: &str) -> Markup {
    html! {
        @for (number, line) in message.lines().map(text).enumerate() {
            @if number > 0 { br; }
            @if line.matches('`').count() % 2 == 1 { (line) } @else {
                @for (index, part) in line.split('`').enumerate() {
                    @if index % 2 == 1 { code { (part) } } @else { (part) }
                }
            }
        }
    }
}

fn bar(part: u64, whole: u64) -> Markup {
    let percent = (100.0 * part as f64 / whole.max(1) as f64).ceil();
    html! { span.bar { span style={ "width:" (percent) "%" } {} } }
}
