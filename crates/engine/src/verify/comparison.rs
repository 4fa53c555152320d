//! Reads both sides at once, and goes through their elements.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arrow::array::{AsArray, BooleanArray};
use graphferry_job::Dangling;
use graphferry_model::{Error, ErrorKind, Result, Role, column};
use parking_lot::Mutex;

use super::judge::{Finding, judge};
use super::layout::{Layout, Layouts};
use super::target::Held;
use super::{LISTED, LabelVerdict, VerifyOptions};
use crate::compare::{Group, Kind, Mark, PARTS, Reading, Record, Records, Side, Winner, Writer};
use crate::load::in_lanes;
use crate::rows::{Name, Piece};

/// The ids and labels at the ends of an edge.
pub const ENDS: [(&str, &str); 2] = [(column::FROM, column::FROM_LABEL), (column::TO, column::TO_LABEL)];

/// Both sides, read.
pub struct Comparison<'s> {
    /// The source.
    pub given: Side<'s>,
    /// The target.
    pub found: Side<'s>,
    /// By the number of their label.
    pub layouts: Vec<Arc<Layout>>,
    records: Records,
}

/// Adds the records of rows that are in the target's form. `more` appends to a row's digests.
pub fn record(
    writer: &Writer,
    (number, layout): (usize, &Layout),
    piece: &Piece,
    kinds: &[Kind],
    mut more: impl FnMut(usize, &mut Vec<u8>),
) -> Result<()> {
    let (elements, digests) = layout.digests(piece);
    writer.add(piece, (layout.name.role, number), &elements, |row, payload| {
        digests.iter().for_each(|digests| payload.extend_from_slice(&digests[row].to_le_bytes()));
        more(row, payload);
        kinds[row]
    })
}

/// Rows of the source as the target would give them back.
pub fn as_read_back(reading: &Reading, piece: Piece) -> Result<Piece> {
    let rows = reading.scope.sink.as_read_back(piece.name.role, &piece.name.label, piece.rows.clone())?;
    Ok(Piece { rows, ..piece })
}

impl<'s> Comparison<'s> {
    /// Reads the source and the target.
    pub fn read(reading: &Reading<'s>, held: &'s Held) -> Result<Self> {
        let env = &reading.scope.env;
        let layouts = Mutex::new(Layouts::default());
        let (records, has_failed) = (Records::new(env)?, AtomicBool::new(false));
        let (given, found) = records.fill(|writer| {
            let add = |name: &Name, piece: &Piece, kinds: &[Kind]| {
                if has_failed.load(Ordering::Relaxed) {
                    return Err(Error::interrupted());
                }
                let (number, layout) = layouts.lock().of(reading, held, name)?;
                let mut kinds = kinds.to_vec();
                for (kind, is_over) in kinds.iter_mut().zip(layout.expired(piece, env.now()).unwrap_or_default()) {
                    *kind = if is_over && *kind == Kind::Given { Kind::Spared } else { *kind };
                }
                record(writer, (number, &layout), piece, &kinds, |_, _| {})
            };
            let note = |piece: Piece, kinds: &[Kind]| {
                let piece = as_read_back(reading, piece)?;
                if piece.name.role == Role::Edges && env.settings().dangling == Some(Dangling::Stub) {
                    for stubs in possible_stubs(&piece, held)? {
                        add(&stubs.name, &stubs, &vec![Kind::Spared; stubs.len()])?;
                    }
                }
                add(&piece.name, &piece, kinds).map(|()| piece)
            };
            let note_found = |pieces: Vec<Piece>, _: &mut _| {
                for piece in &pieces {
                    add(&held.names[piece.flow], piece, &vec![Kind::Found; piece.len()])?;
                }
                Ok(pieces)
            };
            let failed = |_: &Error| has_failed.store(true, Ordering::Relaxed);
            let (given, found) = std::thread::scope(|scope| {
                let found = scope.spawn(|| {
                    Side::read(env, &held.inputs, &held.flows, &reading.done, note_found).inspect_err(failed)
                });
                let given = reading.source(note).inspect_err(failed);
                (given, found.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            });
            match (given, found) {
                // The side that failed first has interrupted the other.
                (_, Err(error)) if error.kind != ErrorKind::Interrupted => {
                    Err(Error { kind: ErrorKind::Failed, ..error }.context("cannot read the target"))
                }
                (given, found) => Ok((given?, found?)),
            }
        })?;
        if let Some(first) = found.first_rejects.first() {
            let rows: u64 = found.aside.values().map(|counts| counts.rejected).sum();
            return Err(Error::failed(format!("cannot read {rows} of the target's rows, the first at {first}")));
        }
        // A label that is empty on both sides is worth a line too.
        let mut layouts = layouts.into_inner();
        for flow in reading.scope.flows.all.iter().filter(|flow| !flow.mixes_labels()) {
            layouts.of(reading, held, &flow.name())?;
        }
        Ok(Self { given, found, layouts: layouts.all, records })
    }

    /// Counts the elements and the differences of each label, and marks the rows to show and to send.
    pub fn judge(&self, reading: &Reading, options: &VerifyOptions) -> Result<Vec<LabelVerdict>> {
        let env = &reading.scope.env;
        let blank: Vec<_> = self.layouts.iter().map(|layout| LabelVerdict::new(&layout.name)).collect();
        let verdicts = Mutex::new(blank.clone());
        // Of the labels that a column can name, only those that it does name are the job's.
        let is_the_jobs: Vec<bool> =
            self.layouts.iter().map(|layout| options.all_labels || self.has_label(reading, &layout.name)).collect();
        let deletes: Vec<bool> = self
            .layouts
            .iter()
            .map(|layout| options.deletes_extras && !reading.is_uncertain(layout.name.role, &layout.name.label))
            .collect();
        in_lanes(env.threads(), (0..PARTS).map(Ok), |part| {
            let mut own = blank.clone();
            self.records.groups(env, part, |group| {
                if !is_the_jobs[group.label] {
                    return Ok(());
                }
                let (judgement, verdict) = (judge(&self.layouts[group.label], group), &mut own[group.label]);
                verdict.source += judgement.given;
                verdict.target += judgement.found;
                if !judgement.findings.is_empty()
                    && (options.differences.is_some() || verdict.differences() < LISTED as u64)
                {
                    self.mark_to_show(group);
                }
                for finding in &judgement.findings {
                    *match finding {
                        Finding::Missing(_) => &mut verdict.missing,
                        Finding::Extra(_) => &mut verdict.extra,
                        Finding::Differs(..) => &mut verdict.differing,
                    } += 1;
                }
                self.mark_to_send(reading, group, &judgement.findings, deletes[group.label]);
                Ok(())
            })?;
            verdicts.lock().iter_mut().zip(own).for_each(|(all, own)| all.add(&own));
            Ok(())
        })?;
        let verdicts = verdicts.into_inner().into_iter().zip(is_the_jobs);
        Ok(verdicts.filter_map(|(verdict, is_the_jobs)| is_the_jobs.then_some(verdict)).collect())
    }

    fn has_label(&self, reading: &Reading, name: &Name) -> bool {
        self.given.labels.contains(name) || reading.scope.feeding(name).any(|flow| !flow.mixes_labels())
    }

    fn mark_to_show(&self, group: &Group) {
        for Record { kind, place, .. } in group.records.iter().filter(|record| record.kind != Kind::Spared) {
            if *kind == Kind::Found { &self.found } else { &self.given }.mark(Mark::Show, *place);
        }
    }

    fn mark_to_send(&self, reading: &Reading, group: &Group, findings: &[Finding], deletes: bool) {
        let winner = self.layouts[group.label].identity.winner;
        let mut sends_all = winner != Winner::All && group.is_entangled(&reading.scope.flows);
        for finding in findings {
            match finding {
                // A graph numbers identical edges anew, so it needs them all.
                Finding::Missing(_) if winner == Winner::All && reading.graph.is_some() => sends_all = true,
                Finding::Missing(rows) | Finding::Differs(rows, _) => {
                    rows.iter().for_each(|row| self.given.mark(Mark::Send, row.place));
                }
                Finding::Extra(row) if deletes => {
                    self.found.mark(Mark::Send, row.place);
                    // The delete of a duplicate can take the original along.
                    sends_all |= winner != Winner::All;
                }
                Finding::Extra(_) => {}
            }
        }
        if sends_all {
            group.given().for_each(|row| self.given.mark(Mark::Send, row.place));
        }
    }
}

/// For each vertex label of the target, the ends of these edges that can be its stubs.
fn possible_stubs(edges: &Piece, held: &Held) -> Result<Vec<Piece>> {
    let mut all = Vec::new();
    for name in held.names.iter().filter(|name| name.role == Role::Vertices) {
        for (id, label) in ENDS {
            let ((ids, ty), (labels, _)) = (edges.column(id)?, edges.column(label)?);
            let mut stubs = Piece { name: name.clone(), ..edges.clone() };
            stubs.set_columns(vec![(ty.field(column::ID), ids)])?;
            let fits =
                labels.as_string::<i32>().iter().map(|label| Some(label.is_none_or(|label| *label == *name.label)));
            stubs.retain(&fits.collect::<BooleanArray>())?;
            all.push(stubs);
        }
    }
    Ok(all)
}
