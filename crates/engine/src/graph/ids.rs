//! Gives vertex ids the form that their label stores, and indexes them.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringBuilder};
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Mode, Result, RowError, Type, column, text};

use super::Graph;
use super::rules::{LabelId, VertexLabel};
use super::vertices::{Added, Located, Standing, scoped};
use crate::hash::{self, Hash};
use crate::rows::{Piece, SetAside};

impl Graph<'_> {
    /// Converts vertices to their label's types and prefixes their ids, as the label needs.
    pub(super) fn name_vertices(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<(LabelId, VertexLabel)> {
        let flow = &self.flows.all[piece.flow];
        let (label_id, label) = self.rules.vertex_label(flow, &piece.name.label)?;
        if flow.mode == Mode::Delete {
            piece.set_columns(piece.columns().into_iter().filter(|(field, _)| field.name() == column::ID).collect())?;
        }
        self.convert_to_stored(piece, aside)?;
        if label.prefixes(flow.ids) {
            let (ids, ty) = piece.column(column::ID)?;
            piece.set(column::ID, &Type::Text, prefixed(&ids, &ty, |_, id| label.prefix_for(id, flow.ids)))?;
        }
        if let Some(stored) = label.id_type.as_ref().filter(|_| label.stored) {
            convert_id(piece, column::ID, stored, aside)?;
        }
        Ok((label_id, label))
    }

    /// Adds vertices to the index, given the hashes of their ids, and says whether any came before.
    pub(super) fn index(
        &self,
        piece: &Piece,
        (label_id, label): &(LabelId, VertexLabel),
        ids: &[Hash],
    ) -> Result<bool> {
        let deletes = self.deletes(piece);
        let only_updates = self.flows.all[piece.flow].mode == Mode::Update;
        // Splits can come in any order, but the labels that the job names are numbered in its own.
        let goes_by_number = self.traits.multi_label && !self.flows.all[piece.flow].mixes_labels();
        let comes_home = !self.traits.multi_label && self.flows.all[piece.flow].table.native.contains_key(self.scheme);
        let mut vertices = self.vertices.write();
        let mut repeats = false;
        for (row, &id) in ids.iter().enumerate() {
            if row % 64 == 0 {
                vertices.warm(&ids[row..ids.len().min(row + 64)]);
            }
            if deletes[row] {
                vertices.set_standing(scoped(id, label), Standing::Deleted)?;
                if self.traits.rewrites() && self.rules.any_stored_dangling() {
                    // An edge that was stored before its vertex does not know that vertex's label.
                    vertices.set_standing(hash::pair(id, hash::NULL), Standing::Deleted)?;
                }
            } else if !only_updates {
                match vertices.add(id, *label_id, label, self.traits.multi_label)? {
                    Added::Repeat => repeats = true,
                    // The number 5 and the text "5" were two vertices in a store of this kind, and stay so.
                    Added::Shared(other) if comes_home && self.rules.have_other_ids(other, *label_id) => {
                        vertices.add(id, *label_id, label, true)?;
                    }
                    Added::Shared(other) => {
                        let (values, ty) = piece.column(column::ID)?;
                        self.share([other, *label_id], || text::to_json(&values, &ty, row));
                        self.sharing.lock().insert([other, *label_id]);
                        if goes_by_number && *label_id < other {
                            vertices.put_first(id, *label_id, (other, &self.rules.vertex_labels()[other as usize]))?;
                        }
                    }
                    Added::New => {}
                }
            }
        }
        Ok(repeats)
    }

    /// Rejects the vertices that would overwrite one of another label.
    pub(super) fn reject_taken_ids(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        let flow = &self.flows.all[piece.flow];
        if self.traits.multi_label || flow.mode == Mode::Update || !self.vertices.read().any_shared {
            return Ok(());
        }
        let (label_id, label) = self.rules.vertex_label(flow, &piece.name.label)?;
        let (ids, ty) = piece.column(column::ID)?;
        let deletes = self.deletes(piece);
        let mut errors = Vec::new();
        for (row, id) in hash::values(&ids).into_iter().enumerate().filter(|(row, _)| !deletes[*row]) {
            let located = self.vertices.read().find(id, label_id, &label)?;
            if let Located::Elsewhere(other) = located {
                let reason = format!(
                    "id {} belongs to a `{}` vertex, and the target has one label per vertex; \
                     give it another id, or load the label anew with `ids: prefixed`",
                    text::to_json(&ids, &ty, row),
                    self.rules.vertex_labels()[other as usize].name,
                );
                errors.push(RowError::new(row, reason).in_column(column::ID));
            }
        }
        piece.reject(errors, aside)
    }
}

/// Each id as text, after the label that `prefix` gives for its row and its text.
pub fn prefixed<'a>(ids: &ArrayRef, ty: &Type, prefix: impl Fn(usize, &str) -> Option<&'a str>) -> ArrayRef {
    let ids = text::to_text(ids, ty);
    let mut prefixed = StringBuilder::with_capacity(ids.len(), ids.values().len() + ids.len() * 8);
    for row in 0..ids.len() {
        if let Some(prefix) = prefix(row, ids.value(row)) {
            // Writing to a builder cannot fail.
            let _ = prefixed.write_str(prefix).and_then(|()| prefixed.write_char(':'));
        }
        prefixed.append_value(ids.value(row));
    }
    Arc::new(prefixed.finish())
}

/// Like [`cast::exact`], but `007` is not the id 7.
pub fn cast_id(ids: &ArrayRef, from: &Type, to: &Type) -> Converted {
    if from == to {
        return Converted { array: ids.clone(), errors: Vec::new() };
    }
    let texts: ArrayRef = Arc::new(text::to_text(ids, from));
    if !to.is_integer() {
        return cast::exact(&texts, &Type::Text, to);
    }
    let mut errors = Vec::new();
    let numbers = texts.as_string::<i32>().iter().enumerate().map(|(row, id)| {
        let number = hash::canonical_integer(id?);
        if number.is_none() {
            errors
                .push(RowError::new(row, format!("`{}` is not a whole number, which the ids of this label are", id?)));
        }
        number
    });
    let numbers: ArrayRef = Arc::new(numbers.collect::<arrow::array::Int64Array>());
    let mut narrowed = cast::exact(&numbers, &Type::Int64, to);
    narrowed.errors.append(&mut errors);
    narrowed
}

/// Converts a column of ids, and rejects the rows whose id would change.
pub fn convert_id(piece: &mut Piece, name: &str, to: &Type, aside: &mut SetAside) -> Result<()> {
    match piece.get(name) {
        Some((ids, from)) if from != *to => piece.set_converted(name, to, cast_id(&ids, &from, to), aside),
        _ => Ok(()),
    }
}
