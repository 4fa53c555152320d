//! Lists, structs and maps. A value fails as a whole when one of its parts does.

use std::fmt;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, ListArray, MapArray, StringArray, StringBuilder, StructArray, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::filter;
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{convert, lost_rows, without_json_nulls};
use crate::Type;

/// The items that the rows of a sliced list refer to, with offsets that start at zero.
pub fn used_items(offsets: &OffsetBuffer<i32>, items: &ArrayRef) -> (OffsetBuffer<i32>, ArrayRef) {
    let (start, end) = (offsets[0] as usize, offsets[offsets.len() - 1] as usize);
    let offsets = if start == 0 { offsets.clone() } else { OffsetBuffer::from_lengths(offsets.lengths()) };
    (offsets, items.slice(start, end - start))
}

/// Converts the items of each list.
pub fn items(lists: &ListArray, from: &Type, to: &Type) -> ArrayRef {
    let (offsets, given) = used_items(lists.offsets(), lists.values());
    let given = without_json_nulls(&given, from, to);
    let items = convert(&given, from, to);
    let nulls = fail_owners(&offsets, lists.nulls().cloned(), lost_rows(&given, &items));
    list(to, offsets, items, nulls)
}

/// Puts each value in a list of its own.
pub fn singletons(items: &ArrayRef, item: &Type) -> ArrayRef {
    list(item, OffsetBuffer::from_repeated_length(1, items.len()), Arc::clone(items), items.logical_nulls())
}

/// Reads JSON values, where a string stands for its content.
pub fn from_json(values: &StringArray, to: &Type) -> ArrayRef {
    let mut parts = Parts::new(to.clone());
    values.iter().for_each(|json| parts.push_json(json.unwrap_or("null").trim_ascii()));
    parts.finish().0
}

/// Reads JSON arrays. Text that does not start like one is a single item.
pub fn lists(texts: &StringArray, item: &Type) -> ArrayRef {
    let mut parts = Parts::new(item.clone());
    let (offsets, nulls) = split_rows(texts, |text| {
        if !text.trim_ascii_start().starts_with('[') {
            parts.texts.append_value(text);
            return Some(1);
        }
        let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
        items.iter().for_each(|item| parts.push_json(item.get()));
        Some(items.len())
    });
    let (items, failed) = parts.finish();
    let nulls = fail_owners(&offsets, Some(nulls), failed);
    list(item, offsets, items, nulls)
}

/// Reads JSON objects. A missing key is null, and an unknown or repeated one fails the row.
pub fn structs(texts: &StringArray, fields: &Fields) -> ArrayRef {
    let mut parts: Vec<Parts> = fields.iter().map(|field| Parts::of(field)).collect();
    let mut valid = Vec::with_capacity(texts.len());
    for text in texts {
        let entries = text.and_then(entries);
        let mut used = 0;
        for (field, parts) in fields.iter().zip(&mut parts) {
            let entry = entries.iter().flatten().find(|(key, _)| key == field.name());
            used += usize::from(entry.is_some());
            parts.push_json(entry.map_or("null", |(_, value)| value.get()));
        }
        valid.push(entries.is_some_and(|entries| entries.len() == used));
    }
    let columns = parts.into_iter().map(|parts| {
        let (column, failed) = parts.finish();
        failed.into_iter().for_each(|row| valid[row] = false);
        column
    });
    let columns = columns.collect();
    let structs = StructArray::try_new_with_length(fields.clone(), columns, Some(valid.into()), texts.len());
    Arc::new(structs.unwrap_or_else(|_| StructArray::new_null(fields.clone(), texts.len())))
}

/// Reads JSON objects whose keys are the text forms of the map's keys.
pub fn maps(texts: &StringArray, entry: &FieldRef, sorted: bool) -> ArrayRef {
    let read = || {
        let DataType::Struct(fields) = entry.data_type() else { return None };
        let (mut keys, mut values) = (Parts::of(fields.first()?), Parts::of(fields.get(1)?));
        let (offsets, nulls) = split_rows(texts, |text| {
            let entries = entries(text)?;
            for (key, value) in &entries {
                keys.texts.append_value(key);
                values.push_json(value.get());
            }
            Some(entries.len())
        });
        let ((keys, bad_keys), (values, bad_values)) = (keys.finish(), values.finish());
        let nulls = fail_owners(&offsets, Some(nulls), [bad_keys, bad_values].concat())?;
        // Arrow allows no null key, even under a null row.
        let rows = || offsets.lengths().zip(&nulls);
        let kept: BooleanArray = rows().flat_map(|(length, valid)| std::iter::repeat_n(Some(valid), length)).collect();
        let offsets = OffsetBuffer::from_lengths(rows().map(|(length, valid)| if valid { length } else { 0 }));
        let columns = vec![filter(&keys, &kept).ok()?, filter(&values, &kept).ok()?];
        let entries = StructArray::try_new(fields.clone(), columns, None).ok()?;
        Some(Arc::new(MapArray::try_new(Arc::clone(entry), offsets, entries, Some(nulls), sorted).ok()?) as ArrayRef)
    };
    read().unwrap_or_else(|| new_null_array(&DataType::Map(Arc::clone(entry), sorted), texts.len()))
}

fn list(item: &Type, offsets: OffsetBuffer<i32>, items: ArrayRef, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(ListArray::new(Arc::new(Field::new_list_field(item.arrow(), true)), offsets, items, nulls))
}

/// Calls `split` with each text, for the number of its parts or `None` if it is malformed.
fn split_rows(texts: &StringArray, mut split: impl FnMut(&str) -> Option<usize>) -> (OffsetBuffer<i32>, NullBuffer) {
    let lengths: Vec<Option<usize>> = texts.iter().map(|text| split(text?)).collect();
    let offsets = OffsetBuffer::from_lengths(lengths.iter().map(|length| length.unwrap_or(0)));
    (offsets, lengths.iter().map(Option::is_some).collect())
}

/// Makes null the rows that own the failed items.
fn fail_owners(offsets: &OffsetBuffer<i32>, nulls: Option<NullBuffer>, failed: Vec<usize>) -> Option<NullBuffer> {
    if failed.is_empty() {
        return nulls;
    }
    let mut valid = vec![true; offsets.len() - 1];
    for item in failed {
        valid[offsets.partition_point(|start| *start as usize <= item) - 1] = false;
    }
    NullBuffer::union(nulls.as_ref(), Some(&valid.into()))
}

/// The text forms of the items of lists, or of one field of structs, to be converted together.
struct Parts {
    ty: Type,
    required: bool,
    texts: StringBuilder,
    malformed: Vec<usize>,
}

impl Parts {
    fn new(ty: Type) -> Self {
        Self { ty, required: false, texts: StringBuilder::new(), malformed: Vec::new() }
    }

    fn of(field: &Field) -> Self {
        let ty = Some(Type::of_field(field)).filter(|ty| ty.arrow() == *field.data_type());
        let ty = ty.unwrap_or_else(|| Type::Arrow(field.data_type().clone()));
        Self { required: !field.is_nullable(), ..Self::new(ty) }
    }

    fn push_json(&mut self, json: &str) {
        match json.strip_prefix('"').and_then(|json| json.strip_suffix('"')).filter(|_| self.ty != Type::Json) {
            None => self.texts.append_option(Some(json).filter(|json| *json != "null")),
            Some(content) if !content.contains('\\') => self.texts.append_value(content),
            Some(_) => {
                let content = serde_json::from_str::<String>(json).ok();
                self.malformed.extend(content.is_none().then(|| self.texts.offsets_slice().len() - 1));
                self.texts.append_option(content);
            }
        }
    }

    /// The values, and the indexes of those that failed.
    fn finish(mut self) -> (ArrayRef, Vec<usize>) {
        let texts: ArrayRef = Arc::new(self.texts.finish());
        let values = convert(&texts, &Type::Text, &self.ty);
        let mut failed = self.malformed;
        failed.extend(lost_rows(&texts, &values));
        if self.required {
            failed.extend((0..texts.len()).filter(|index| texts.is_null(*index)));
        }
        (values, failed)
    }
}

/// The entries of a JSON object in their order, repeated keys included.
fn entries(text: &str) -> Option<Vec<(String, &RawValue)>> {
    struct Entries;

    impl<'de> Visitor<'de> for Entries {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| object.next_entry().transpose()).collect()
        }
    }

    let mut json = serde_json::Deserializer::from_str(text);
    json.deserialize_map(Entries).ok().filter(|_| json.end().is_ok())
}
