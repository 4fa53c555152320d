//! Finds the edges whose rank their table would lose.
//!
//! An edge type that we made has no column of ranks if they follow from other columns. Others may write to it too.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, StringBuilder};
use graphferry_model::{EdgeKey, RowError, Table, Type, column, id, text};

use crate::values;

/// The indexes of the columns that an edge's rank follows from; `None` if the table has the rank itself.
pub fn sources(table: &Table) -> Option<Vec<usize>> {
    let index = |name: &str| table.columns.iter().position(|column| column.name == name);
    match table.key.as_ref().filter(|_| table.column(column::KEY).is_none())? {
        EdgeKey::Id => Some(vec![index(column::ID)?]),
        EdgeKey::Columns(names) => names.iter().map(|name| index(name)).collect(),
        _ => Some(Vec::new()),
    }
}

/// The rows whose stored rank is not the one that these columns give.
pub fn strays(stored: &[i64], columns: &[(&ArrayRef, &Type)]) -> Vec<RowError> {
    let mut nulls = Vec::new();
    let derived = match columns {
        [] => vec![0; stored.len()].into(),
        [(array, ty)] if ty.is_integer() => values::ranks(array, ty, &mut nulls),
        _ => values::ranks(&joined(columns, stored.len()), &Type::Text, &mut nulls),
    };
    let mut rows: Vec<usize> = (0..stored.len()).filter(|&row| stored[row] != derived[row]).collect();
    rows.extend(nulls.iter().map(|error| error.row));
    let reason = "its rank is not the one that the key of its edge type gives; \
                  to read edges by their ranks, give the source the option `ranks=true`";
    rows.into_iter().map(|row| RowError::new(row, reason)).collect()
}

/// Each row's key as the engine spells it.
fn joined(columns: &[(&ArrayRef, &Type)], rows: usize) -> ArrayRef {
    let texts: Vec<_> = columns.iter().map(|(array, ty)| (text::to_text(array, ty), id::padding(ty))).collect();
    let (mut keys, mut key) = (StringBuilder::new(), String::new());
    for row in 0..rows {
        key.clear();
        for (index, (texts, padding)) in texts.iter().enumerate() {
            let part = texts.value(row).strip_suffix(padding).unwrap_or(texts.value(row));
            if columns.len() == 1 { key.push_str(part) } else { id::push_part(&mut key, index == 0, part) }
        }
        keys.append_option(texts.iter().all(|(texts, _)| texts.is_valid(row)).then_some(&key));
    }
    Arc::new(keys.finish())
}
