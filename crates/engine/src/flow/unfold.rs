//! Makes one row of each item of some lists.

use arrow::array::{Array, AsArray, ListArray, UInt32Array};
use arrow::compute::take;
use graphferry_model::{Result, RowError, Type};

use crate::rows::{Piece, SetAside};

/// The type of the items of a list or set.
pub fn item_type(ty: &Type) -> Option<&Type> {
    if let Type::List(item) | Type::Set(item) = ty { Some(item) } else { None }
}

/// The lists of a row go side by side, and a list of one item goes with each item of the others.
/// A row with an empty list is filtered.
pub fn unfold(piece: &mut Piece, names: &[String], aside: &mut SetAside) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let columns = names.iter().map(|name| piece.column(name)).collect::<Result<Vec<_>>>()?;
    let lists: Vec<&ListArray> = columns.iter().map(|(array, _)| array.as_list()).collect();
    let (mut rows, mut items, mut empty) = (Vec::new(), vec![Vec::new(); lists.len()], 0);
    for row in 0..piece.len() {
        let length = |list: &&ListArray| if list.is_null(row) { 0 } else { list.value_length(row) as u32 };
        let count = lists.iter().map(length).max().unwrap_or(0);
        if lists.iter().any(|list| length(list) == 0) {
            empty += 1;
        } else if let Some(other) = lists.iter().map(length).find(|length| ![1, count].contains(length)) {
            let reason = format!("lists of {other} and {count} items cannot be unfolded side by side");
            aside.rejects.push(piece.rejection(RowError::new(row, reason)));
        } else {
            rows.extend(std::iter::repeat_n(row as u32, count as usize));
            for (list, items) in lists.iter().zip(&mut items) {
                let (first, last) = (list.value_offsets()[row] as u32, length(list) - 1);
                items.extend((0..count).map(|item| first + item.min(last)));
            }
        }
    }
    aside.filtered.extend((empty > 0).then(|| (piece.name.clone(), empty)));
    // Or else each list would be copied once for each of its items.
    let is_item = |name: &String| names.contains(name);
    piece.set_columns(piece.columns().into_iter().filter(|(field, _)| !is_item(field.name())).collect())?;
    *piece = piece.take(rows)?;
    for ((name, (array, ty)), items) in names.iter().zip(&columns).zip(items) {
        let values = take(array.as_list::<i32>().values(), &UInt32Array::from(items), None)?;
        piece.set(name, item_type(ty).unwrap_or(ty), values)?;
    }
    Ok(())
}
