//! Joins edges to their vertices: gives them their end labels, and makes the stubs that they need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringArray};
use arrow::compute::take;
use graphferry_connector::Sink;
use graphferry_job::Label;
use graphferry_model::{IdRule, Link, Result, Type};

use super::Graph;
use super::dangling::End;
use super::ends::{Ends, SIDES};
use super::rules::LabelId;
use crate::rows::{Piece, SetAside};

const MAX_REPEATED_LABELS: usize = 8;

/// What finding the ends of some edges gave, besides the edges.
#[derive(Default)]
pub struct Joined {
    /// The vertices to create for missing ends.
    pub stubs: Vec<Piece>,
    /// The labels that the edges join.
    pub links: BTreeSet<Link>,
    /// How many edges lack an end, and are written all the same.
    pub dangling: u64,
    /// For each side, the label of all its ends, if all were found under one.
    pub only_labels: [Option<LabelId>; 2],
}

impl Graph<'_> {
    /// Gives edges their stored types, their end labels, and the key that their columns hold.
    pub(super) fn join_edges(&self, sink: &dyn Sink, piece: &mut Piece, aside: &mut SetAside) -> Result<Joined> {
        self.key_edges(piece, aside)?;
        let mut joined = Joined::default();
        if self.trusts_ends() {
            for (side, [id, ..]) in SIDES.into_iter().enumerate() {
                let ends = self.ends(piece, side)?;
                piece.set(id, &ends.ty, ends.ids)?;
            }
            let is_label = |name: &str| SIDES.iter().any(|[_, label, _]| *label == name);
            piece.set_columns(piece.columns().into_iter().filter(|(field, _)| !is_label(field.name())).collect())?;
            return Ok(joined);
        }
        let mut errors = Vec::new();
        let mut sides = Vec::new();
        for (side, [id, label, _]) in SIDES.into_iter().enumerate() {
            let ends = self.ends(piece, side)?;
            let sure = self.sure_ends.get(&(piece.flow, piece.name.clone(), side)).copied().flatten();
            let sure = sure.filter(|_| !self.vertices.read().any_standing());
            let fates = match sure.or_else(|| self.awaited_label(piece, side, &ends)) {
                Some(label) => vec![End::Present(label); piece.len()],
                None if self.trusts_labels => {
                    ends.named.iter().map(|label| label.map_or(End::Dangling(None), End::Present)).collect()
                }
                None => self.decide(sink, piece, side, &ends, &mut errors)?,
            };
            let is_only = |label: &LabelId| fates.iter().all(|end| *end == End::Present(*label));
            joined.only_labels[side] = fates.first().and_then(|first| first.label()).filter(is_only);
            piece.set(id, &ends.ty, ends.ids)?;
            piece.set(label, &Type::Text, self.label_names(&fates, joined.only_labels[side])?)?;
            sides.push(fates);
        }
        if !joined.only_labels.contains(&None) {
            joined.links.insert(self.link(joined.only_labels));
            return Ok(joined);
        }

        let deletes = self.deletes(piece);
        let mut stubs: BTreeMap<(usize, LabelId), Vec<u32>> = BTreeMap::new();
        let mut links = BTreeSet::new();
        let mut keep = vec![true; piece.len()];
        for (row, ends) in sides[0].iter().zip(&sides[1]).map(|(&from, &to)| [from, to]).enumerate() {
            if ends.contains(&End::Rejected) || ends.contains(&End::Void) {
                keep[row] = ends.contains(&End::Rejected);
                continue;
            }
            let is_whole = matches!(ends, [End::Present(_), End::Present(_)]);
            joined.dangling += u64::from(!is_whole && !deletes[row]);
            links.extend((is_whole || !deletes[row]).then(|| ends.map(End::label)));
            for (side, end) in ends.into_iter().enumerate() {
                if let End::Stub(label) = end {
                    stubs.entry((side, label)).or_default().push(row as u32);
                }
            }
        }
        for ((side, label), rows) in stubs {
            joined.stubs.push(self.stubs(piece, side, label, rows)?);
        }
        joined.links = links.into_iter().map(|link| self.link(link)).collect();
        let void = keep.iter().filter(|keep| !**keep).count() as u64;
        aside.done.extend((void > 0).then(|| (piece.name.clone(), void)));
        piece.reject_and_retain(errors, keep, aside)?;
        Ok(joined)
    }

    /// The label that the job gives to one end of a sample's edges. They will wait for their vertices, so the plan needs
    /// their link whether or not those have come.
    fn awaited_label(&self, piece: &Piece, side: usize, ends: &Ends) -> Option<LabelId> {
        let is_fixed = matches!(self.flows.all[piece.flow].end(side)?.label, Some(Label::Fixed(_)));
        let label = (*ends.named.first()?).filter(|_| is_fixed && self.is_sampled && self.needs_ends())?;
        self.rules.vertex_labels()[label as usize].id_type.is_some().then_some(label)
    }

    pub(super) fn link(&self, labels: [Option<LabelId>; 2]) -> Link {
        let [from, to] = labels.map(|label| Some(self.rules.vertex_labels()[label? as usize].name.to_string()));
        Link { from, to }
    }

    pub(super) fn label_names(&self, ends: &[End], only: Option<LabelId>) -> Result<ArrayRef> {
        let labels = self.rules.vertex_labels();
        if let Some(label) = only {
            let mut repeated = self.repeated_labels.lock();
            if repeated.get(&label).is_none_or(|names| names.len() < ends.len()) {
                if repeated.len() == MAX_REPEATED_LABELS {
                    repeated.clear();
                }
                repeated
                    .insert(label, StringArray::new_repeated(&*labels[label as usize].name, ends.len() / 8 * 9 + 8));
            }
            return Ok(Arc::new(repeated[&label].slice(0, ends.len())));
        }
        let indexes: arrow::array::UInt32Array = ends.iter().map(|end| end.label()).collect();
        Ok(take(&StringArray::from_iter_values(labels.keys()), &indexes, None)?)
    }

    /// Adds the ids that the target gave to the ends, if it gives any.
    pub(super) fn add_assigned_ends(&self, sink: &dyn Sink, piece: &mut Piece) -> Result<()> {
        let assigns = self.own_ids || self.rules.vertex_labels().values().any(|label| label.rule == IdRule::Assigned);
        if !assigns || self.traits.rewrites() {
            return Ok(());
        }
        for [id, label, assigned] in SIDES {
            let ((ids, ty), (labels, _)) = (piece.column(id)?, piece.column(label)?);
            piece.set(assigned, &Type::Int64, Arc::new(self.assigned(sink, ids, ty, labels.as_string())?))?;
        }
        Ok(())
    }
}
