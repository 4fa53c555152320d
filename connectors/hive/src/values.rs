//! Puts nested values together. A value fails when one of its parts does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ListArray, MapArray, StringBuilder, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{filter, is_not_null};
use arrow::datatypes::{DataType, FieldRef, Fields};
use graphferry_model::cast::Converted;
use graphferry_model::{Result, RowError};

/// Which items belong to each list or map.
pub struct Shape {
    pub offsets: OffsetBuffer<i32>,
    pub nulls: Option<NullBuffer>,
}

impl Shape {
    /// The errors of items, as those of their lists or maps.
    pub fn owners(&self, errors: Vec<RowError>) -> Vec<RowError> {
        let owner = |error: RowError| {
            let row = self.offsets.partition_point(|start| *start as usize <= error.row).checked_sub(1)?;
            (row + 1 < self.offsets.len()).then_some(RowError { row, ..error })
        };
        errors.into_iter().filter_map(owner).collect()
    }

    pub fn list(self, item: &FieldRef, items: Converted) -> Result<Converted> {
        let errors = self.owners(items.errors);
        Ok(Converted {
            array: Arc::new(ListArray::try_new(item.clone(), self.offsets, items.array, self.nulls)?),
            errors,
        })
    }

    /// Leaves out the entries without a key.
    pub fn map(mut self, entry: &FieldRef, keys: Converted, values: Converted) -> Result<Converted> {
        let errors = self.owners([keys.errors, values.errors].concat());
        let (mut keys, mut values) = (keys.array, values.array);
        if keys.null_count() > 0 {
            let kept = is_not_null(&keys)?;
            let count = |from: i32, to: i32| kept.slice(from as usize, (to - from) as usize).true_count() as i32;
            let mut offsets = vec![count(0, self.offsets[0])];
            self.offsets.windows(2).for_each(|ends| offsets.push(offsets[offsets.len() - 1] + count(ends[0], ends[1])));
            (keys, values, self.offsets) =
                (filter(&keys, &kept)?, filter(&values, &kept)?, OffsetBuffer::new(offsets.into()));
        }
        let entries = StructArray::try_new(entry_fields(entry).clone(), vec![keys, values], None)?;
        Ok(Converted {
            array: Arc::new(MapArray::try_new(entry.clone(), self.offsets, entries, self.nulls, false)?),
            errors,
        })
    }
}

/// The key and the value of a map's entries.
pub fn entry_fields(entry: &FieldRef) -> &Fields {
    let DataType::Struct(fields) = entry.data_type() else { unreachable!("a map's entries are structs") };
    fields
}

pub fn structure(fields: &Fields, parts: Vec<Converted>, nulls: Option<NullBuffer>) -> Result<Converted> {
    let (arrays, errors): (Vec<ArrayRef>, Vec<_>) = parts.into_iter().map(|part| (part.array, part.errors)).unzip();
    Ok(Converted { array: Arc::new(StructArray::try_new(fields.clone(), arrays, nulls)?), errors: errors.concat() })
}

/// Bytes as text, which they must be.
pub fn utf8<'a>(values: impl ExactSizeIterator<Item = Option<&'a [u8]>> + Clone) -> Converted {
    let bytes = values.clone().flatten().map(<[u8]>::len).sum();
    let (mut texts, mut errors) = (StringBuilder::with_capacity(values.len(), bytes), Vec::new());
    for (row, value) in values.enumerate() {
        let text = value.map(str::from_utf8);
        if let (Some(Err(_)), Some(value)) = (text, value) {
            let shown = value[..value.len().min(80)].escape_ascii();
            errors.push(RowError::new(row, format!("`{shown}` is not text in the table's encoding")));
        }
        texts.append_option(text.and_then(Result::ok));
    }
    Converted { array: Arc::new(texts.finish()), errors }
}
