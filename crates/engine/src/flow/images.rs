//! The old images of updated rows, which change events give with the `~op` `before`.
//!
//! An update can change what a row maps to: its id, an edge's end, or whether `where` lets it pass. Then the element
//! that it was must go. So an old image becomes a delete, unless the new one is the same element or is rejected.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StringArray};
use graphferry_connector::BadRow;
use graphferry_model::{EdgeKey, Positions, Result, Role, Type, column};

use super::{DELETE, Flow};
use crate::hash::{self, Hash};
use crate::rows::{Piece, Raw, SetAside};

const BEFORE: &str = "before";

impl Flow {
    /// Maps rows, and gives them by label. A flow with a fixed label always gives one piece.
    pub fn apply(&self, raw: &Arc<Raw>, bad: &[BadRow], aside: &mut SetAside) -> Result<Vec<Piece>> {
        let mut all = Piece::new(self.index, self.name(), raw);
        let is_stream = matches!(raw.origins.positions, Positions::Messages(_));
        let ops = raw.rows.column_by_name(column::OP).and_then(|ops| ops.as_string_opt::<i32>());
        let Some(ops) = ops.filter(|ops| is_stream && ops.iter().any(|op| op == Some(BEFORE))) else {
            return self.map(all, bad, aside);
        };
        let is_old = |row: u32| ops.value(row as usize) == BEFORE;
        let (mut new, mut own) = (all.clone(), SetAside::default());
        new.retain(&(0..all.len() as u32).map(|row| Some(!is_old(row))).collect())?;
        let new = self.map(new, bad, &mut own)?;
        let rejected: HashSet<u32> = own.rejects.iter().filter_map(|reject| reject.raw_row()).collect();
        aside.append(own);
        let identity = self.identity_columns()?;
        if identity.is_empty() || !self.gives(column::OP) {
            return Ok(new);
        }

        let elements = |piece: &Piece| -> Vec<(u32, Hash)> {
            let names: Vec<&str> = identity.iter().map(String::as_str).collect();
            let label = hash::string(&piece.name.label);
            let hashes = hash::columns(&piece.rows, &names).into_iter().map(|element| hash::pair(element, label));
            piece.raw_rows.iter().copied().zip(hashes).collect()
        };
        let kept: HashSet<(u32, Hash)> = new.iter().flat_map(elements).collect();
        let deleting: StringArray = ops.iter().map(|op| if op == Some(BEFORE) { Some(DELETE) } else { op }).collect();
        all.set(column::OP, &Type::Text, Arc::new(deleting) as ArrayRef)?;
        // Old images are not rows of the input, so those that map to nothing are not counted.
        let mut pieces = self.map(all, &[], &mut SetAside::default())?;
        for piece in &mut pieces {
            let stays = |(row, element): (u32, Hash)| {
                Some(!is_old(row) || !kept.contains(&(row + 1, element)) && !rejected.contains(&(row + 1)))
            };
            piece.retain(&elements(piece).into_iter().map(stays).collect::<BooleanArray>())?;
        }
        Ok(pieces)
    }

    /// The columns that tell its rows apart at the target.
    fn identity_columns(&self) -> Result<Vec<String>> {
        let mut names = match (self.role, &self.key) {
            (Role::Rows, _) => self.stated_row_key()?.or_else(|| self.inherited_row_key()).unwrap_or_default(),
            (_, Some(EdgeKey::Columns(properties))) => properties.clone(),
            _ => Vec::new(),
        };
        let reserved = [column::ID, column::FROM, column::TO, column::FROM_LABEL, column::TO_LABEL, column::KEY];
        names.extend(reserved.into_iter().filter(|name| self.gives(name)).map(str::to_owned));
        Ok(names)
    }
}
