//! Lists, structs and maps as JSON.

use std::ops::Range;

use arrow::array::{Array, ListArray, MapArray, StringArray, StructArray};

use super::{build, push_quoted, to_json_text, to_text};
use crate::Type;
use crate::cast::used_items;

pub fn lists(lists: &ListArray, item: &Type) -> StringArray {
    let (offsets, items) = used_items(lists.offsets(), lists.values());
    let items = to_json_text(&items, item);
    build(lists, |out, row| {
        let range = offsets[row] as usize..offsets[row + 1] as usize;
        push_joined(out, b"[]", range, |out, item| push_json(out, &items, item));
    })
}

pub fn structs(structs: &StructArray) -> StringArray {
    let fields = structs.fields();
    let values: Vec<StringArray> = fields
        .iter()
        .zip(structs.columns())
        .map(|(field, array)| to_json_text(array, &Type::of_field(field)))
        .collect();
    build(structs, |out, row| {
        push_joined(out, b"{}", 0..fields.len(), |out, field| {
            push_entry(out, fields[field].name(), &values[field], row)
        });
    })
}

pub fn maps(maps: &MapArray) -> StringArray {
    let fields = maps.entries().fields();
    let (offsets, keys) = used_items(maps.offsets(), maps.keys());
    let keys = to_text(&keys, &Type::of_field(&fields[0]));
    let values = to_json_text(&used_items(maps.offsets(), maps.values()).1, &Type::of_field(&fields[1]));
    build(maps, |out, row| {
        let range = offsets[row] as usize..offsets[row + 1] as usize;
        push_joined(out, b"{}", range, |out, entry| push_entry(out, keys.value(entry), &values, entry));
    })
}

fn push_joined(out: &mut Vec<u8>, brackets: &[u8; 2], range: Range<usize>, push: impl Fn(&mut Vec<u8>, usize)) {
    out.push(brackets[0]);
    for index in range.clone() {
        if index > range.start {
            out.push(b',');
        }
        push(out, index);
    }
    out.push(brackets[1]);
}

fn push_entry(out: &mut Vec<u8>, key: &str, values: &StringArray, row: usize) {
    push_quoted(out, key);
    out.push(b':');
    push_json(out, values, row);
}

fn push_json(out: &mut Vec<u8>, values: &StringArray, row: usize) {
    out.extend(if values.is_null(row) { "null" } else { values.value(row) }.as_bytes());
}
