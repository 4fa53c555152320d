//! Compares what a job would write with what its target holds, and can write just the differences.
//!
//! The `target` is read as a source, while the job's rows take the form that a load would give them. A `layout` says
//! for each label what identifies an element and in which type its `cells` are compared. The `comparison` has the `judge`
//! go through the elements, the `listing` spells out what differs, and `repair` writes it.

mod cells;
mod comparison;
mod judge;
mod layout;
mod listing;
mod repair;
mod target;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use graphferry_job::Job;
use graphferry_model::{Error, Origin, Result, Role};
use serde::Serialize;
use serde_json::{Map, Value};

use self::comparison::Comparison;
use self::target::Held;
use crate::census::SHOWN_REJECTS;
use crate::compare::{self, Purpose, Reading, Scope, Writes, by_target};
use crate::rows::Name;
use crate::snapshot::Snapshot;
use crate::{Host, Report};

/// How many differences of a label a verdict spells out.
const LISTED: usize = 20;

/// What to do besides comparing.
#[derive(Debug, Clone, Default)]
pub struct VerifyOptions {
    /// The elements of a label that only the target has are extras too.
    pub all_labels: bool,
    /// A file to write every difference to, as JSON Lines.
    pub differences: Option<PathBuf>,
    /// Write the missing and the differing elements.
    pub repairs: bool,
    /// Also delete the extra ones.
    pub deletes_extras: bool,
}

/// How a target compares with its source.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Verdict {
    /// There was no difference, before any repair.
    pub equal: bool,
    /// There were differences, and a repair has removed them all.
    pub repaired: bool,
    /// The time that it took.
    pub seconds: f64,
    /// The counts by label.
    pub tables: Vec<LabelVerdict>,
    /// The first few differences of each label.
    pub differences: Vec<Difference>,
    /// The first few rows that a load would reject, a line each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub first_rejects: Vec<String>,
    /// The run that wrote the differences, if there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Report>,
}

/// The counts of one label or table.
#[derive(Debug, Clone, Default, Serialize)]
pub struct LabelVerdict {
    /// Its name.
    pub name: String,
    /// What its rows are.
    pub kind: Role,
    /// The elements that the source has.
    pub source: u64,
    /// Those that the target has.
    pub target: u64,
    /// Those that only the source has.
    pub missing: u64,
    /// Those that only the target has.
    pub extra: u64,
    /// Those that have other values at the target.
    pub differing: u64,
    /// The rows of the source that a load would reject, and that are in no other count.
    pub rejected: u64,
}

/// An element on which the sides disagree.
#[derive(Debug, Clone, Serialize)]
pub struct Difference {
    /// Its label or table.
    pub table: String,
    /// What it is.
    pub kind: Role,
    /// How they disagree.
    pub difference: DifferenceKind,
    /// What identifies it at the target, by column.
    pub key: Map<String, Value>,
    /// Where the source has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<Origin>,
    /// The properties that differ.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<PropertyDifference>,
}

/// How the sides disagree on an element.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    /// Only the source has it.
    Missing,
    /// Only the target has it.
    Extra,
    /// Some of its values differ.
    Differing,
}

/// A property that has another value at the target.
#[derive(Debug, Clone, Serialize)]
pub struct PropertyDifference {
    /// Its name.
    pub name: String,
    /// Its value at the source.
    pub source: Value,
    /// Its value at the target.
    pub target: Value,
}

impl LabelVerdict {
    fn new(name: &Name) -> Self {
        Self { name: name.label.to_string(), kind: name.role, ..Self::default() }
    }

    /// How many elements are missing, extra or differing.
    pub fn differences(&self) -> u64 {
        self.missing + self.extra + self.differing
    }

    /// Adds the counts of another.
    pub fn add(&mut self, other: &Self) {
        self.source += other.source;
        self.target += other.target;
        self.missing += other.missing;
        self.extra += other.extra;
        self.differing += other.differing;
        self.rejected += other.rejected;
    }
}

/// Compares each target of a job with its sources, and repairs it if the options say so. It leaves out a phase that
/// follows an endless stream. A side that cannot be read is an error; a repair that fails has that in its report.
pub fn verify(job: &Job, host: &Host, options: &VerifyOptions) -> Result<Verdict> {
    let started = Instant::now();
    let scratch = tempfile::tempdir().map_err(|cause| Error::io("create a folder in", &std::env::temp_dir(), cause))?;
    let mut file = options.differences.as_deref().map(DifferencesFile::create).transpose()?;
    let open = |phases: &Vec<usize>| {
        let scope = Scope::open(job, host, phases, scratch.path(), Purpose::Verify)?;
        if options.repairs { scope.check_repeatable("a repair").map(|()| scope) } else { Ok(scope) }
    };
    let scopes = by_target(job, host, scratch.path())?.iter().map(open).collect::<Result<Vec<_>>>()?;

    let (mut verdict, mut writes, mut keeps_extras) = (Verdict::default(), Vec::new(), false);
    for scope in &scopes {
        let held = Held::open(scope, options.all_labels)?;
        let (reading, comparison) = scope.with_rules(|reading| Comparison::read(reading, &held))?;
        let tables = tables(&reading, &comparison, options)?;
        for table in tables.iter().filter(|table| table.extra > 0) {
            let is_uncertain = options.deletes_extras && reading.is_uncertain(table.kind, &table.name);
            if is_uncertain {
                let why = "a rejected row can be any of them";
                host.monitor.note(&format!("the extra elements of `{}` stay, since {why}", table.name));
            }
            keeps_extras |= is_uncertain || !options.deletes_extras;
        }
        if tables.iter().any(|table| table.differences() > 0) {
            let mut listed = vec![Vec::new(); tables.len()];
            listing::list(&reading, &held, &comparison, |difference| {
                file.iter_mut().try_for_each(|file| file.add(&difference))?;
                let table =
                    tables.iter().position(|table| (table.kind, &table.name) == (difference.kind, &difference.table));
                if let Some(listed) = table.map(|table| &mut listed[table]).filter(|listed| listed.len() < LISTED) {
                    listed.push(difference);
                }
                Ok(())
            })?;
            listed.iter_mut().for_each(|listed| listed.sort_by_key(|difference| difference.difference));
            verdict.differences.extend(listed.concat());
            writes.extend(options.repairs.then(|| repair::writes(&reading, &comparison)).transpose()?);
        }
        verdict.first_rejects.extend(comparison.given.first_rejects.iter().cloned());
        verdict.tables.extend(tables);
    }
    file.map_or(Ok(()), DifferencesFile::finish)?;
    verdict.first_rejects.truncate(SHOWN_REJECTS);
    let has_rejects = verdict.tables.iter().any(|table| table.rejected > 0);
    verdict.equal = !has_rejects && verdict.tables.iter().all(|table| table.differences() == 0);

    if writes.iter().any(Writes::has_any) {
        let snapshot = Snapshot::of(job, host)?;
        let pause = snapshot.as_ref().map(|snapshot| snapshot.pause(job, host)).transpose()?;
        let mut report =
            compare::write(job, host, &host.state_dir.join("repair"), writes, Vec::new(), &|_, _, _| Ok(()));
        if let Some((snapshot, pause)) = snapshot.zip(pause) {
            snapshot.end_pause(pause, job, host, &mut report);
        }
        let is_complete = report.error.is_none() && report.counts.rejected + report.counts.unknown == 0;
        verdict.repaired = is_complete && !keeps_extras && !has_rejects;
        verdict.repair = Some(report);
    }
    verdict.seconds = started.elapsed().as_secs_f64();
    Ok(verdict)
}

/// The counts of each label, in the job's order.
fn tables(reading: &Reading, comparison: &Comparison, options: &VerifyOptions) -> Result<Vec<LabelVerdict>> {
    let mut tables = comparison.judge(reading, options)?;
    let place = |tables: &[LabelVerdict], name: &Name| {
        tables.iter().position(|table| table.kind == name.role && *table.name == *name.label)
    };
    for (name, counts) in comparison.given.aside.iter().filter(|(_, counts)| counts.rejected > 0) {
        let index = place(&tables, name).unwrap_or_else(|| {
            tables.push(LabelVerdict::new(name));
            tables.len() - 1
        });
        tables[index].rejected = counts.rejected;
    }
    tables.sort_by_cached_key(|table| {
        let first = reading.scope.feeding(&Name::new(table.kind, &table.name)).next().map(|flow| flow.index);
        (table.kind, first.unwrap_or(usize::MAX), table.name.clone())
    });
    for layout in comparison.layouts.iter().filter(|layout| !layout.skipped.is_empty()) {
        if place(&tables, &layout.name).is_some() {
            let (label, skipped) = (&layout.name.label, layout.skipped.join("`, `"));
            let note = format!(
                "of `{label}`, the source does not say what these must be, so they are not compared: `{skipped}`"
            );
            reading.scope.env.host.monitor.note(&note);
        }
    }
    Ok(tables)
}

struct DifferencesFile<'a> {
    path: &'a Path,
    writer: BufWriter<File>,
}

impl<'a> DifferencesFile<'a> {
    fn create(path: &'a Path) -> Result<Self> {
        let start = File::open(path).ok().filter(|_| path.is_file()).map(std::io::BufReader::new);
        let first = start.and_then(|file| serde_json::Deserializer::from_reader(file).into_iter::<Value>().next());
        if first.is_some_and(|line| line.map_or(true, |line| line.get("difference").is_none())) {
            let error =
                Error::usage(format!("the differences would overwrite {}, which holds something else", path.display()));
            return Err(error.help("name another file with `--differences`"));
        }
        let file =
            File::create(path).map_err(|cause| Error::usage(format!("cannot write {}: {cause}", path.display())))?;
        Ok(Self { path, writer: BufWriter::new(file) })
    }

    fn add(&mut self, difference: &Difference) -> Result<()> {
        let written = serde_json::to_writer(&mut self.writer, difference).map_err(Into::into);
        written.and_then(|()| self.writer.write_all(b"\n")).map_err(|cause| Error::io("write", self.path, cause))
    }

    fn finish(mut self) -> Result<()> {
        self.writer.flush().map_err(|cause| Error::io("write", self.path, cause))
    }
}
