//! Finds the vertex at one end of each edge, in the run or at the target.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};

use arrow::array::{ArrayRef, AsArray, Int64Array, StringArray};
use graphferry_connector::{Found, Sink};
use graphferry_job::Label;
use graphferry_model::{IdRule, Result, Type, cast, column, text};

use super::Graph;
use super::ids::prefixed;
use super::rules::LabelId;
use super::vertices::{Located, Standing, scoped};
use crate::hash::{self, Hash};
use crate::rows::Piece;

/// The id, label and assigned-id columns of each end.
pub const SIDES: [[&str; 3]; 2] =
    [[column::FROM, column::FROM_LABEL, column::FROM_ASSIGNED], [column::TO, column::TO_LABEL, column::TO_ASSIGNED]];

/// One end of some edges.
pub struct Ends {
    /// The ids, in the form that their labels store.
    pub ids: ArrayRef,
    /// Their type.
    pub ty: Type,

    /// The label that each edge names.
    pub named: Vec<Option<LabelId>>,
    hashes: OnceCell<Vec<Hash>>,
}

impl Ends {
    /// Ends with these ids and labels.
    pub fn new(ids: ArrayRef, ty: Type, named: Vec<Option<LabelId>>) -> Self {
        Self { ids, ty, named, hashes: OnceCell::new() }
    }

    /// The hash of each id.
    pub fn hashes(&self) -> &[Hash] {
        self.hashes.get_or_init(|| hash::values(&self.ids))
    }
}

impl Graph<'_> {
    /// Reads one end of some edges: side 0 is where they leave, and 1 where they arrive.
    pub(super) fn ends(&self, piece: &Piece, side: usize) -> Result<Ends> {
        let ([id, label, _], flow) = (SIDES[side], &self.flows.all[piece.flow]);
        let rule = flow.ids;
        let (mut ids, mut ty) = piece.column(id)?;
        let mut named = Vec::with_capacity(piece.len());
        if let Some(Label::Fixed(label)) = flow.end(side).and_then(|end| end.label.as_ref()) {
            named.resize(piece.len(), Some(self.rules.end_label(label, rule)?));
        } else if let Some((labels, _)) = piece.get(label) {
            let mut last = (None, None);
            for label in labels.as_string::<i32>() {
                if label != last.0 {
                    last = (
                        label,
                        label
                            .filter(|label| !label.is_empty())
                            .map(|label| self.rules.end_label(label, rule))
                            .transpose()?,
                    );
                }
                named.push(last.1);
            }
        }
        let labels = self.rules.vertex_labels();
        // An id can be prefixed only once its label is known, as it is if there is just one.
        let mut real = labels.values().zip(0..).filter(|(label, _)| label.id_type.is_some());
        let only = real.next().filter(|(label, _)| label.prefixes(rule) && real.next().is_none()).map(|(_, id)| id);
        named.resize(piece.len(), only);

        let any_prefixed = labels.values().any(|label| label.prefixes(rule));
        if any_prefixed && named.iter().flatten().any(|&label| labels[label as usize].prefixes(rule)) {
            let prefix = |row: usize, id: &str| labels[named[row]? as usize].prefix_for(id, rule);
            (ids, ty) = (prefixed(&ids, &ty, prefix), Type::Text);
        } else if ty == Type::Text && labels.values().any(|label| label.id_type == Some(Type::Uuid)) {
            // A UUID has several spellings, and its label stores one of them.
            let is_uuid = |label: LabelId| labels[label as usize].id_type == Some(Type::Uuid);
            let no_text_ids = labels.values().all(|label| label.id_type != Some(Type::Text));
            let uuids = cast::exact(&ids, &Type::Text, &Type::Uuid).array;
            let spellings = uuids.as_string::<i32>().iter().zip(ids.as_string::<i32>()).zip(&named);
            let chosen = spellings
                .map(|((uuid, written), named)| uuid.filter(|_| named.map_or(no_text_ids, is_uuid)).or(written));
            ids = std::sync::Arc::new(chosen.collect::<StringArray>());
        }
        Ok(Ends::new(ids, ty, named))
    }

    /// Finds each end, as of the time when the run's vertices are written. Never [`Located::Unasked`].
    pub(super) fn locate(&self, sink: &dyn Sink, ends: &Ends) -> Result<Vec<Located>> {
        let mut located = self.search(ends)?;
        // Where a vertex can have several labels, knowing one of them rules out no other.
        let is_open =
            |end: &Located| *end == Located::Unasked || self.traits.multi_label && matches!(end, Located::Elsewhere(_));
        if !self.traits.rewrites() && located.iter().any(is_open) {
            let labels = self.rules.vertex_labels().clone();
            let any_occupied = labels.values().any(|label| label.occupied);
            let worth_asking = |row: &usize| {
                is_open(&located[*row])
                    && ends.named[*row].map_or(any_occupied, |label| labels[label as usize].occupied)
            };
            let questions = (0..located.len()).filter(worth_asking).map(|row| (row, ends.named[row]));
            for (row, found) in self.ask(sink, ends, questions)? {
                let found = found.and_then(|found| Some((labels.get_full(found.label.as_str())?, found.assigned)));
                let found = found.filter(|((_, _, label), _)| label.occupied);
                let mut vertices = self.vertices.write();
                let asked = ends.named[row].map(|label| &labels[label as usize]);
                vertices.remember(ends.hashes()[row], asked, found.map(|((label, ..), _)| label as LabelId))?;
                if let Some(((_, _, label), Some(assigned))) = found {
                    vertices.assign(scoped(ends.hashes()[row], label), assigned)?;
                }
            }
            located = self.search(ends)?;
        }
        located.iter_mut().filter(|end| **end == Located::Unasked).for_each(|end| *end = Located::Missing);
        Ok(located)
    }

    /// Looks for each end among the vertices that are known so far.
    pub(super) fn search(&self, ends: &Ends) -> Result<Vec<Located>> {
        let (vertices, labels) = (self.vertices.read(), self.rules.vertex_labels());
        let any_per_label = self.rules.any_per_label();
        let mut located = Vec::with_capacity(ends.hashes().len());
        let mut last = None;
        for (ids, named) in ends.hashes().chunks(64).zip(ends.named.chunks(64)) {
            vertices.warm(ids);
            for (&id, named) in ids.iter().zip(named) {
                // Edges often come grouped by an end.
                let is_same = last.replace((id, named)) == Some((id, named));
                located.push(match *named {
                    _ if is_same => located[located.len() - 1],
                    Some(label) => vertices.find(id, label, &labels[label as usize])?,
                    None => vertices.find_any(id, any_per_label)?,
                });
            }
        }
        Ok(located)
    }

    /// Takes back the ends that the run deletes, and those whose vertex the target refused. A delete
    /// of an edge still needs their labels.
    pub(super) fn drop_lost(
        &self,
        sink: &dyn Sink,
        ends: &Ends,
        located: &mut [Located],
        deletes: &[bool],
    ) -> Result<()> {
        if !self.vertices.read().any_standing() {
            return Ok(());
        }
        let mut doubted = Vec::new();
        {
            let (vertices, labels) = (self.vertices.read(), self.rules.vertex_labels());
            for (row, end) in located.iter_mut().enumerate().filter(|(row, _)| !deletes[*row]) {
                let Located::Found(label) = *end else { continue };
                match vertices.standing(scoped(ends.hashes()[row], &labels[label as usize]))? {
                    Some(Standing::Deleted) => *end = Located::Missing,
                    Some(Standing::Doubted) => doubted.push((row, Some(label))),
                    _ => {}
                }
            }
        }
        let answers = self.ask(sink, ends, doubted.iter().copied())?;
        let lost: HashSet<_> =
            answers.iter().filter(|(_, found)| found.is_none()).map(|(row, _)| ends.hashes()[*row]).collect();
        doubted
            .iter()
            .filter(|(row, _)| lost.contains(&ends.hashes()[*row]))
            .for_each(|(row, _)| located[*row] = Located::Missing);
        Ok(())
    }

    /// The id that the target gave to each end whose label has such ids.
    pub(super) fn assigned(
        &self,
        sink: &dyn Sink,
        ids: ArrayRef,
        ty: Type,
        labels: &StringArray,
    ) -> Result<Int64Array> {
        let known = self.rules.vertex_labels().clone();
        let assigns = |name: &str| {
            known.get_index_of(name).filter(|&label| self.own_ids || known[label].rule == IdRule::Assigned)
        };
        let named = labels.iter().map(|name| Some(assigns(name?)? as LabelId)).collect();
        let ends = Ends::new(ids, ty, named);
        let key = |row: usize| ends.named[row].map(|label| scoped(ends.hashes()[row], &known[label as usize]));
        let recall = || -> Result<Vec<Option<i64>>> {
            let vertices = self.vertices.read();
            (0..ends.named.len()).map(|row| key(row).map_or(Ok(None), |key| vertices.assigned(key))).collect()
        };
        let recalled = recall()?;
        let unknown = (0..recalled.len()).filter(|&row| recalled[row].is_none() && ends.named[row].is_some());
        for (row, found) in self.ask(sink, &ends, unknown.map(|row| (row, ends.named[row])))? {
            if let Some((key, id)) = key(row).zip(found.and_then(|found| found.assigned)) {
                self.vertices.write().assign(key, id)?;
            }
        }
        Ok(recall()?.into())
    }

    /// Asks the target about some rows, each under a label or any. A repeated question is answered once.
    pub(super) fn ask(
        &self,
        sink: &dyn Sink,
        ends: &Ends,
        questions: impl Iterator<Item = (usize, Option<LabelId>)>,
    ) -> Result<Vec<(usize, Option<Found>)>> {
        let mut asked = HashSet::new();
        let mut by_label: BTreeMap<Option<LabelId>, Vec<usize>> = BTreeMap::new();
        for (row, label) in questions.filter(|(row, label)| asked.insert((ends.hashes()[*row], *label))) {
            by_label.entry(label).or_default().push(row);
        }
        let mut answers = Vec::new();
        for (label, rows) in by_label {
            let texts = text::to_text(&ends.ids, &ends.ty);
            let label = label.map(|label| self.rules.vertex_labels()[label as usize].name.clone());
            for rows in rows.chunks(self.traits.max_rows) {
                self.env.check_stop()?;
                let ids = StringArray::from_iter_values(rows.iter().map(|&row| texts.value(row)));
                answers.extend(rows.iter().copied().zip(self.env.retry(|| sink.lookup(label.as_deref(), &ids))?));
            }
        }
        Ok(answers)
    }
}
