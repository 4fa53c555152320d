//! Decides what becomes of an edge whose end is missing.

use std::collections::HashSet;

use arrow::array::BooleanArray;
use graphferry_connector::Sink;
use graphferry_job::Dangling;
use graphferry_model::{Error, IdRule, Mode, Result, Role, RowError, Type, column, text};

use super::Graph;
use super::ends::{Ends, SIDES};
use super::ids::{cast_id, convert_id};
use super::rules::LabelId;
use super::vertices::Located;
use crate::hash;
use crate::rows::{Name, Piece, SetAside};

/// The label of a stub whose edge names none, in a graph that has not exactly one.
const STUB_LABEL: &str = "vertex";

/// What becomes of one end of one edge.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// Its vertex exists.
    Present(LabelId),
    /// It has no vertex, and stays so.
    Dangling(Option<LabelId>),
    /// Its vertex is created.
    Stub(LabelId),
    /// The edge is rejected for it.
    Rejected,
    /// The edge is to be deleted, and cannot exist.
    Void,
}

impl End {
    /// The label that the edge is written with.
    pub fn label(self) -> Option<LabelId> {
        match self {
            Self::Present(label) | Self::Stub(label) => Some(label),
            Self::Dangling(label) => label,
            Self::Rejected | Self::Void => None,
        }
    }
}

/// The rows whose id does not fit a type, worked out once for each type that is asked about.
struct Misfits<'a> {
    ends: &'a Ends,
    by_type: Vec<(Type, HashSet<usize>)>,
}

impl Misfits<'_> {
    fn contains(&mut self, ty: Option<&Type>, row: usize) -> bool {
        let Some(ty) = ty else { return false };
        if self.by_type.iter().all(|(known, _)| known != ty) {
            let errors = cast_id(&self.ends.ids, &self.ends.ty, ty).errors;
            self.by_type.push((ty.clone(), errors.into_iter().map(|error| error.row).collect()));
        }
        self.by_type.iter().any(|(known, rows)| known == ty && rows.contains(&row))
    }
}

impl Graph<'_> {
    /// Finds one end of each edge, and adds to `errors` the edges that are rejected for it.
    pub(super) fn decide(
        &self,
        sink: &dyn Sink,
        piece: &Piece,
        side: usize,
        ends: &Ends,
        errors: &mut Vec<RowError>,
    ) -> Result<Vec<End>> {
        let (policy, deletes) = (self.dangling, self.deletes(piece));
        let mut located = self.locate(sink, ends)?;
        self.drop_lost(sink, ends, &mut located, &deletes)?;
        let makes_stubs =
            policy == Dangling::Stub && !matches!(self.flows.all[piece.flow].mode, Mode::Update | Mode::Delete);
        let stubs = if makes_stubs { self.stub_labels(sink, ends, &mut located)? } else { Vec::new() };
        let mut misfits = Misfits { ends, by_type: Vec::new() };
        let mut fates = Vec::with_capacity(located.len());
        for (row, located) in located.into_iter().enumerate() {
            let named = ends.named[row];
            fates.push(match located {
                Located::Found(label) => End::Present(label),
                Located::Elsewhere(_) if deletes[row] && self.traits.dangling_is_legal => End::Dangling(named),
                Located::Elsewhere(_) if deletes[row] => End::Void,
                Located::Missing if let Some(&Some(label)) = stubs.get(row) => {
                    // An earlier row may have made the stub, and the edge that this one deletes.
                    if deletes[row] { End::Dangling(Some(label)) } else { End::Stub(label) }
                }
                Located::Missing if deletes[row] && !self.could_dangle(piece, side, row, &mut misfits) => End::Void,
                Located::Missing if deletes[row] || policy == Dangling::Allow => End::Dangling(named),
                _ => {
                    let error = self.dangling_error(piece, side, ends, row, located);
                    if policy == Dangling::Fail {
                        let help = "add the vertex, or choose `--dangling reject`, `stub` or `allow`";
                        return Err(Error::usage(piece.rejection(error).summary()).help(help));
                    }
                    errors.push(error);
                    End::Rejected
                }
            });
        }
        Ok(fates)
    }

    /// Whether the target could hold an edge with this missing end, from a load that allowed it.
    fn could_dangle(&self, piece: &Piece, side: usize, row: usize, misfits: &mut Misfits) -> bool {
        if self.traits.dangling_is_legal {
            return true;
        }
        let Some(stored) = self.rules.stored(&piece.name) else { return self.dangling == Dangling::Allow };
        if self.traits.rewrites() {
            return !misfits.contains(stored.column(SIDES[side][0]).map(|column| &column.ty), row);
        }
        let labels = self.rules.vertex_labels();
        let linked = match stored.links.as_slice() {
            [only] => [&only.from, &only.to][side].as_deref().and_then(|label| labels.get(label)),
            _ => None,
        };
        let label = misfits.ends.named[row].map(|label| &labels[label as usize]).or(linked);
        label.is_some_and(|label| !misfits.contains(label.id_type.as_ref(), row))
    }

    fn dangling_error(&self, piece: &Piece, side: usize, ends: &Ends, row: usize, located: Located) -> RowError {
        let flow = &self.flows.all[piece.flow];
        let labels = self.rules.vertex_labels();
        let id = text::to_json(&ends.ids, &ends.ty, row);
        let named = ends.named[row].map(|label| format!(" `{}`", labels[label as usize].name)).unwrap_or_default();
        let name_it = format!("name its label, as in `{}: {{label: LABEL, id: COLUMN}}`", ["from", "to"][side]);
        let reason = match located {
            Located::Elsewhere(other) => format!("vertex {id} is a `{}`, not a{named}", labels[other as usize].name),
            Located::Ambiguous => format!("several labels have a vertex {id}; {name_it}"),
            _ if named.is_empty() && labels.values().any(|label| label.prefixes(flow.ids)) => {
                format!("there is no vertex {id}, and some ids are stored as `label:id`; {name_it}")
            }
            _ => format!("there is no{named} vertex {id} in this run or at the target"),
        };
        let end = flow.end(side);
        RowError::new(row, reason).in_column(end.map_or(SIDES[side][0].to_owned(), |end| end.id.0.join(", ")))
    }

    /// The label of the stub for each missing end. There is none where the id does not fit the label,
    /// or belongs to a vertex or stub of another label.
    fn stub_labels(&self, sink: &dyn Sink, ends: &Ends, located: &mut [Located]) -> Result<Vec<Option<LabelId>>> {
        let mut stubs = vec![None; located.len()];
        if located.contains(&Located::Missing) {
            let default = self.default_stub_label(ends)?;
            let holders =
                self.locate(sink, &Ends::new(ends.ids.clone(), ends.ty.clone(), vec![None; located.len()]))?;
            let labels = self.rules.vertex_labels().clone();
            let mut misfits = Misfits { ends, by_type: Vec::new() };
            for (row, end) in located.iter_mut().enumerate().filter(|(_, end)| **end == Located::Missing) {
                let Some(wanted) = ends.named[row].or(default) else { continue };
                let label = &labels[wanted as usize];
                let holder = match holders[row] {
                    _ if label.rule == IdRule::Assigned || misfits.contains(label.id_type.as_ref(), row) => continue,
                    _ if label.rule.is_per_label() => wanted,
                    Located::Found(holder) if !labels[holder as usize].rule.is_per_label() => holder,
                    _ => self.vertices.write().stub(ends.hashes()[row], wanted)?,
                };
                if holder == wanted || ends.named[row].is_none() {
                    stubs[row] = Some(holder);
                } else {
                    *end = Located::Elsewhere(holder);
                }
            }
        }
        for (row, end) in located.iter().enumerate() {
            if let (&Located::Elsewhere(holder), Some(named)) = (end, ends.named[row]) {
                self.share([holder, named], || text::to_json(&ends.ids, &ends.ty, row));
            }
        }
        Ok(stubs)
    }

    /// The label for stubs whose edge names none, if there is such an edge.
    fn default_stub_label(&self, ends: &Ends) -> Result<Option<LabelId>> {
        let real: Vec<_> = self
            .rules
            .vertex_labels()
            .values()
            .filter(|label| label.id_type.is_some())
            .map(|label| label.name.clone())
            .collect();
        let name = if let [only] = real.as_slice() { only } else { STUB_LABEL };
        ends.named.contains(&None).then(|| self.rules.end_label(name, IdRule::Global)).transpose()
    }

    /// The stub vertices at one end of some edges.
    pub(super) fn stubs(&self, edges: &Piece, side: usize, label: LabelId, rows: Vec<u32>) -> Result<Piece> {
        let label = self.rules.vertex_labels()[label as usize].clone();
        let mut stubs =
            Piece { name: Name { role: Role::Vertices, label: label.name }, stubs: true, ..edges.take(rows)? };
        let (ids, ty) = stubs.column(SIDES[side][0])?;
        let mut seen = HashSet::new();
        let first: BooleanArray = hash::values(&ids).into_iter().map(|id| Some(seen.insert(id))).collect();
        stubs.set_columns(vec![(ty.field(column::ID), ids)])?;
        stubs.retain(&first)?;
        convert_id(&mut stubs, column::ID, &label.id_type.unwrap_or(ty), &mut SetAside::default())?;
        Ok(stubs)
    }
}
