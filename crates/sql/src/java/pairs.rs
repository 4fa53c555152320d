//! Every pair of the items of two lists, as two lists that unfold side by side.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int32Array, ListArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::take;
use datafusion::common::{Result, exec_err};

use super::Call;

/// The most pairs of one row.
const MAX_PAIRS: usize = 1_000_000;

pub fn firsts(call: &Call) -> Result<ArrayRef> {
    halves(call, 0)
}

pub fn seconds(call: &Call) -> Result<ArrayRef> {
    halves(call, 1)
}

fn halves(call: &Call, side: usize) -> Result<ArrayRef> {
    let [Some(a), Some(b)] = [0, 1].map(|argument| call.arguments[argument].as_list_opt::<i32>()) else {
        return exec_err!("pairs are made of two lists");
    };
    let (mut chosen, mut lengths) = (Vec::new(), Vec::new());
    for row in 0..call.arguments[0].len() {
        let places = |list: &ListArray| list.value_offsets()[row]..list.value_offsets()[row + 1];
        let count = if call.is_whole(row) { places(a).len() * places(b).len() } else { 0 };
        if count > MAX_PAIRS {
            return exec_err!("its lists make {count} combinations, and the most is {MAX_PAIRS}");
        }
        chosen.extend(places(a).flat_map(|first| places(b).map(move |second| [first, second][side])).take(count));
        lengths.push(count);
    }
    let (field, _, items, _) = [a, b][side].clone().into_parts();
    let nulls = NullBuffer::union(call.arguments[0].nulls(), call.arguments[1].nulls());
    let items = take(&items, &Int32Array::from(chosen), None)?;
    Ok(Arc::new(ListArray::try_new(field, OffsetBuffer::from_lengths(lengths), items, nulls)?))
}
