//! Gives edges the key that tells them apart.

use std::sync::Arc;

use arrow::array::Int64Array;
use graphferry_model::{EdgeKey, Mode, Result, RowError, Type, column};

use super::ids::convert_id;
use super::rules::KEPT_PREFIX;
use super::{Graph, row_keys};
use crate::flow::identity;
use crate::hash;
use crate::rows::{Piece, SetAside};

/// Starts the reason of an edge that is rejected as a repeat.
pub const REPEATED_ENDS: &str = "an earlier row has the same ends";

/// The `~key` of an edge with this hash of its values, after so many identical ones.
pub fn numbered_key(values: u64, earlier: u32) -> i64 {
    hash::pair(values.into(), earlier.into()) as i64
}

impl Graph<'_> {
    /// Converts edges to their stored types, and makes the key that their columns hold. An id or key
    /// that the label does not go by is kept as a property.
    pub(super) fn key_edges(&self, piece: &mut Piece, aside: &mut SetAside) -> Result<()> {
        let flow = &self.flows.all[piece.flow];
        let key = self.rules.edge_key(flow, &piece.name)?;
        let uses_id = key == Some(EdgeKey::Id);
        let uses_key = matches!(&key, Some(EdgeKey::Row)) || key == Some(EdgeKey::Columns(Vec::new()));
        let mut columns = piece.columns();
        for (reserved, used) in [(column::ID, uses_id), (column::KEY, uses_key)] {
            let mut name = reserved.replace('~', KEPT_PREFIX);
            while columns.iter().any(|(field, _)| *field.name() == name) {
                name.push('_');
            }
            if let Some((field, _)) = columns.iter_mut().find(|(field, _)| field.name() == reserved && !used) {
                field.set_name(name);
            }
        }
        if flow.mode == Mode::Delete && key != Some(EdgeKey::Row) {
            let in_key =
                |name: &String| matches!(&key, Some(EdgeKey::Columns(properties)) if properties.contains(name));
            columns.retain(|(field, _)| column::is_reserved(field.name()) || in_key(field.name()));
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
        let flow = &self.flows.all[piece.flow];
        match self.rules.edge_key(flow, &piece.name)? {
            Some(key) if flow.numbers_edges(&key) => {
                let rows = flow.value_hashes(&piece.rows).into_iter().zip(repeats()?);
                let keys = rows.map(|(values, earlier)| numbered_key(values, earlier.map_or(0, |[count]| count)));
                piece.set(column::KEY, &Type::Int64, Arc::new(Int64Array::from_iter_values(keys)))
            }
            Some(EdgeKey::Ends) if !self.repeats.is_empty() => {
                let reason = format!(
                    "{REPEATED_ENDS}, and edges of `{}` are identified by their ends; to let the last row win \
                     set `key: []`, or to keep both load the label anew (`--mode replace`) with `key: COLUMN` or `key: ~row`",
                    piece.name.label
                );
                let repeated = repeats()?.into_iter().enumerate().filter(|(_, earlier)| earlier.is_some());
                piece.reject(repeated.map(|(row, _)| RowError::new(row, &reason)).collect(), aside)
            }
            _ => Ok(()),
        }
    }
}
