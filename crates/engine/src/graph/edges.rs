//! Gives edges their end labels and keys, and deals with those whose end is missing.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array, StringArray};
use arrow::compute::take;
use graphferry_connector::Sink;
use graphferry_job::Dangling;
use graphferry_model::{EdgeKey, Error, IdRule, Link, Result, Role, RowError, Type, column, text};

use super::ends::Ends;
use super::ids::{cast_id, convert_id};
use super::rules::LabelId;
use super::vertices::Located;
use super::{Graph, row_keys};
use crate::flow::identity;
use crate::hash;
use crate::rows::{Name, Piece, SetAside};

/// The id, label and assigned-id columns of each end.
const SIDES: [[&str; 3]; 2] =
    [[column::FROM, column::FROM_LABEL, column::FROM_ASSIGNED], [column::TO, column::TO_LABEL, column::TO_ASSIGNED]];

/// The label of a stub whose edge names none, in a graph that has not exactly one.
const STUB_LABEL: &str = "vertex";

/// What finding the ends of some edges gave, besides the edges.
#[derive(Default)]
pub struct Joined {
    /// The vertices to create for missing ends.
    pub stubs: Vec<Piece>,
    /// The labels that the edges join.
    pub links: BTreeSet<Link>,
    /// How many edges lack an end, and are kept.
    pub dangling: u64,
}

/// What becomes of one end of one edge.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Present(LabelId),
    Dangling(Option<LabelId>),
    Stub(LabelId),
    Rejected,
    /// The edge is to be deleted, and cannot exist.
    Void,
}

impl End {
    fn label(self) -> Option<LabelId> {
        match self {
            Self::Present(label) | Self::Stub(label) => Some(label),
            Self::Dangling(label) => label,
            Self::Rejected | Self::Void => None,
        }
    }
}

impl Graph<'_> {
    /// Gives edges their stored types, their end labels, and the key that their columns hold.
    pub(super) fn join_edges(&self, sink: &dyn Sink, piece: &mut Piece, aside: &mut SetAside) -> Result<Joined> {
        self.key_edges(piece, aside)?;
        let deletes = self.deletes(piece);
        let mut errors = Vec::new();
        let mut sides = Vec::new();
        for (side, [id, label, _]) in SIDES.into_iter().enumerate() {
            let ends = self.ends(piece, id, label)?;
            let mut located = self.locate(sink, &ends)?;
            self.drop_lost(sink, &ends, &mut located, &deletes)?;
            let fates = self.decide(sink, piece, side, &ends, located, &deletes, &mut errors)?;
            piece.set(id, &ends.ty, ends.ids)?;
            piece.set(label, &Type::Text, self.label_names(&fates)?)?;
            sides.push(fates);
        }

        let mut joined = Joined::default();
        let mut stubs: BTreeMap<(usize, LabelId), Vec<u32>> = BTreeMap::new();
        let mut links = BTreeSet::new();
        let mut last_link = None;
        let mut void = vec![false; piece.len()];
        for (row, ends) in sides[0].iter().zip(&sides[1]).map(|(&from, &to)| [from, to]).enumerate() {
            if !matches!(ends, [End::Present(_), End::Present(_)]) {
                void[row] = ends.contains(&End::Void) && !ends.contains(&End::Rejected);
                if void[row] || ends.contains(&End::Rejected) {
                    continue;
                }
                joined.dangling += u64::from(!deletes[row]);
                for (side, end) in ends.into_iter().enumerate() {
                    if let End::Stub(label) = end {
                        stubs.entry((side, label)).or_default().push(row as u32);
                    }
                }
            }
            let link = ends.map(End::label);
            if last_link.replace(link) != Some(link) {
                links.insert(link);
            }
        }
        for ((side, label), rows) in stubs {
            joined.stubs.push(self.stubs(piece, side, label, rows)?);
        }
        let name =
            |label: Option<LabelId>| label.map(|label| self.rules.vertex_labels()[label as usize].name.to_string());
        joined.links = links.into_iter().map(|[from, to]| Link { from: name(from), to: name(to) }).collect();

        if void.contains(&true) {
            // Rejecting comes after this and shifts rows, so both are dropped at once.
            let mut keep: Vec<bool> = void.iter().map(|void| !void).collect();
            aside.done.push((piece.name.clone(), keep.iter().filter(|keep| !**keep).count() as u64));
            let errors = errors.drain(..).filter(|error| std::mem::take(&mut keep[error.row]));
            aside.rejects.extend(errors.map(|error| piece.rejection(error)));
            piece.retain(&BooleanArray::from(keep))?;
        }
        piece.reject(errors, aside)?;
        Ok(joined)
    }

    #[expect(clippy::too_many_arguments, reason = "all of them describe the same rows")]
    fn decide(
        &self,
        sink: &dyn Sink,
        piece: &Piece,
        side: usize,
        ends: &Ends,
        mut located: Vec<Located>,
        deletes: &[bool],
        errors: &mut Vec<RowError>,
    ) -> Result<Vec<End>> {
        let policy = self.dangling();
        let stubs = if policy == Dangling::Stub { self.stub_labels(sink, ends, &mut located)? } else { Vec::new() };
        let mut fates = Vec::with_capacity(located.len());
        for (row, located) in located.into_iter().enumerate() {
            let named = ends.named[row];
            fates.push(match located {
                Located::Found(label) => End::Present(label),
                Located::Missing | Located::Elsewhere(_) if policy == Dangling::Allow => End::Dangling(named),
                Located::Missing | Located::Elsewhere(_) if deletes[row] => {
                    named.map_or(End::Void, |label| End::Dangling(Some(label)))
                }
                Located::Missing if let Some(&Some(label)) = stubs.get(row) => End::Stub(label),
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
        let end = [&flow.mapping.from, &flow.mapping.to][side].as_ref();
        RowError::new(row, reason).in_column(end.map_or(SIDES[side][0].to_owned(), |end| end.id.0.join(", ")))
    }

    /// The label of the stub for each missing end. There is none where the id does not fit the label,
    /// or where the stub would overwrite a vertex of another label.
    fn stub_labels(&self, sink: &dyn Sink, ends: &Ends, located: &mut [Located]) -> Result<Vec<Option<LabelId>>> {
        let mut stubs = vec![None; located.len()];
        let missing: Vec<usize> = (0..located.len()).filter(|&row| located[row] == Located::Missing).collect();
        if missing.is_empty() {
            return Ok(stubs);
        }
        let real: Vec<_> = self
            .rules
            .vertex_labels()
            .values()
            .filter(|label| label.id_type.is_some())
            .map(|label| label.name.clone())
            .collect();
        let default = self.rules.end_label(if let [only] = real.as_slice() { only } else { STUB_LABEL })?;
        let unnamed = Ends {
            named: vec![None; located.len()],
            ids: ends.ids.clone(),
            ty: ends.ty.clone(),
            hashes: ends.hashes.clone(),
        };
        let holders = if self.traits.multi_label { Vec::new() } else { self.locate(sink, &unnamed)? };
        let labels = self.rules.vertex_labels().clone();
        let mut misfits: BTreeMap<LabelId, HashSet<usize>> = BTreeMap::new();
        for row in missing {
            let wanted = ends.named[row].unwrap_or(default);
            let label = &labels[wanted as usize];
            let misfits = misfits.entry(wanted).or_insert_with(|| {
                let errors = label.id_type.iter().flat_map(|ty| cast_id(&ends.ids, &ends.ty, ty).errors);
                errors.map(|error| error.row).collect()
            });
            let holder = match holders.get(row) {
                _ if misfits.contains(&row) || label.rule == IdRule::Assigned => continue,
                Some(_) if label.rule.is_per_label() => wanted,
                Some(&Located::Found(holder)) if !labels[holder as usize].rule.is_per_label() => holder,
                Some(_) => self.vertices.write().stub(ends.hashes[row], wanted)?,
                None => wanted,
            };
            if holder == wanted || ends.named[row].is_none() {
                stubs[row] = Some(holder);
            } else {
                located[row] = Located::Elsewhere(holder);
            }
        }
        Ok(stubs)
    }

    fn stubs(&self, edges: &Piece, side: usize, label: LabelId, rows: Vec<u32>) -> Result<Piece> {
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

    fn label_names(&self, ends: &[End]) -> Result<ArrayRef> {
        let labels = self.rules.vertex_labels();
        if let Some(label) = ends
            .first()
            .and_then(|first| first.label())
            .filter(|&label| ends.iter().all(|end| end.label() == Some(label)))
        {
            return Ok(Arc::new(StringArray::new_repeated(&*labels[label as usize].name, ends.len())));
        }
        let indexes: arrow::array::UInt32Array = ends.iter().map(|end| end.label()).collect();
        Ok(take(&StringArray::from_iter_values(labels.keys()), &indexes, None)?)
    }

    /// Converts edges to their stored types, and makes the key that their columns hold. An id or key
    /// that the label does not go by is kept as a property.
    fn key_edges(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        let flow = &self.flows.all[piece.flow];
        let key = self.rules.edge_key(flow, &piece.name)?;
        let uses_id = key == Some(EdgeKey::Id);
        let derived_key = matches!(&flow.key, Some(EdgeKey::Columns(properties)) if !properties.is_empty());
        let uses_key =
            derived_key || key == Some(EdgeKey::Columns(Vec::new())) || key == Some(EdgeKey::Row) && flow.key == key;
        let mut columns = piece.columns();
        columns.retain(|(field, _)| !(derived_key && field.name() == column::KEY));
        for (reserved, used, property) in [(column::ID, uses_id, "edge_id"), (column::KEY, uses_key, "edge_key")] {
            let mut name = property.to_owned();
            while columns.iter().any(|(field, _)| *field.name() == name) {
                name.push('_');
            }
            if let Some((field, _)) = columns.iter_mut().find(|(field, _)| field.name() == reserved && !used) {
                field.set_name(name);
            }
        }
        piece.set_columns(columns)?;
        self.convert_to_stored(piece, aside)?;

        if let Some(EdgeKey::Columns(properties)) = &key
            && !properties.is_empty()
        {
            let is_number = properties.len() == 1 && piece.column(&properties[0])?.1.is_integer();
            let ty = if is_number { Type::Int64 } else { Type::Text };
            let mut errors = Vec::new();
            piece.set(column::KEY, &ty, identity(piece, "key", properties, &ty, &mut errors)?)?;
            piece.reject(errors, aside)?;
        }
        let stored = |name: &str| self.rules.stored(&piece.name)?.column(name).map(|column| column.ty.clone());
        let (id_type, key_type) = (stored(column::ID), stored(column::KEY));
        id_type.map_or(Ok(()), |ty| convert_id(piece, column::ID, &ty, aside))?;
        key_type.map_or(Ok(()), |ty| convert_id(piece, column::KEY, &ty, aside))
    }

    /// Applies what the survey found out about repeated edges: numbers them, or rejects them.
    pub(super) fn number_edges(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        let repeats = || {
            if self.repeats.is_empty() { Ok(vec![None; piece.len()]) } else { self.repeats.get_all(&row_keys(piece)) }
        };
        match self.rules.edge_key(&self.flows.all[piece.flow], &piece.name)? {
            Some(EdgeKey::Row) if piece.get(column::KEY).is_none() => {
                let rows = hash::properties(&piece.rows).into_iter().zip(repeats()?);
                let keys = rows.map(|(values, earlier)| {
                    hash::pair(values.into(), earlier.map_or(0, |[count]| count.into())) as i64
                });
                piece.set(column::KEY, &Type::Int64, Arc::new(Int64Array::from_iter_values(keys)))
            }
            Some(EdgeKey::Ends) if !self.repeats.is_empty() => {
                let reason = format!(
                    "an earlier row has the same ends, and edges of `{}` are identified by their ends; to let the last row win \
                     set `key: []`, or to keep both load the label anew (`--mode replace`) with `key: COLUMN` or `key: ~row`",
                    piece.name.label
                );
                let repeated = repeats()?.into_iter().enumerate().filter(|(_, earlier)| earlier.is_some());
                piece.reject(repeated.map(|(row, _)| RowError::new(row, &reason)).collect(), aside)
            }
            _ => Ok(()),
        }
    }

    /// Adds the ids that the target gave to the ends, if it gives any.
    pub(super) fn add_assigned_ends(&self, sink: &dyn Sink, piece: &mut Piece) -> Result<()> {
        let assigns = self.rules.vertex_labels().values().any(|label| label.rule == IdRule::Assigned);
        if !assigns || self.traits.delivery != graphferry_connector::Delivery::Direct {
            return Ok(());
        }
        for [id, label, assigned] in SIDES {
            let ((ids, ty), (labels, _)) = (piece.column(id)?, piece.column(label)?);
            piece.set(assigned, &Type::Int64, Arc::new(self.assigned(sink, ids, ty, labels.as_string())?))?;
        }
        Ok(())
    }
}
