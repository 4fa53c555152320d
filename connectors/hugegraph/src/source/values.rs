//! JSON values as Arrow columns. They are gathered as text, which the model's casts then read.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayBuilder, ArrayRef, AsArray, ListArray, NullBufferBuilder, StringArray, StringBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{Field, Int64Type, TimestampMicrosecondType};
use graphferry_model::cast::{self, Converted};
use graphferry_model::{RowError, Type};
use serde_json::value::RawValue;

use super::zone::Zone;
use crate::schema::{Property, item_type};

/// The text in a JSON string, or any other JSON as it is.
#[inline(always)]
pub fn unquoted(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if text.bytes().fold(false, |any, byte| any | (byte == b'\\')) => unescaped(json),
        Some(text) => text.into(),
        None => json.into(),
    }
}

#[cold]
fn unescaped(json: &str) -> Cow<'_, str> {
    serde_json::from_str(json).map_or(json.into(), Cow::Owned)
}

/// Calls `visit` with the JSON of a property's value, or of each of its items.
#[inline]
pub fn for_each_item(property: &Property, json: &str, mut visit: impl FnMut(&str)) {
    match property.is_collection().then(|| serde_json::from_str::<Vec<&RawValue>>(json)) {
        Some(Ok(items)) => items.into_iter().for_each(|item| visit(item.get())),
        _ => visit(json),
    }
}

/// One property of some elements.
pub struct Values<'a> {
    pub property: &'a Property,
    /// Set if the values are times.
    zone: Option<&'a Zone>,
    items: StringBuilder,
    /// For a collection, where the items of each row start, and which rows have one.
    offsets: Vec<i32>,
    present: NullBufferBuilder,
}

impl<'a> Values<'a> {
    pub fn new(property: &'a Property, zone: Option<&'a Zone>, rows: usize) -> Self {
        let zone = zone.filter(|_| *property.stored_item() == Type::Timestamp);
        Self {
            property,
            zone,
            items: StringBuilder::with_capacity(rows, 16 * rows),
            offsets: vec![0],
            present: NullBufferBuilder::new(0),
        }
    }

    #[inline]
    pub fn push(&mut self, json: Option<&str>) {
        let Self { property, zone, items, .. } = self;
        match json {
            Some(json) => for_each_item(property, json, |item| {
                let text = if property.is_object { item.into() } else { unquoted(item) };
                match zone.and_then(|zone| zone.instant(&text)) {
                    Some(millis) => items.append_value(itoa::Buffer::new().format(millis)),
                    None => items.append_value(text),
                }
            }),
            None if property.is_collection() => {}
            None => items.append_null(),
        }
        if property.is_collection() {
            self.offsets.push(items.len() as i32);
            self.present.append(json.is_some());
        }
    }

    pub fn finish(mut self) -> Converted {
        let Converted { array, mut errors } = typed(self.items.finish(), self.property);
        if !self.property.is_collection() {
            return Converted { array, errors };
        }
        for error in &mut errors {
            error.row = self.offsets.partition_point(|start| *start as usize <= error.row) - 1;
        }
        let field = Arc::new(Field::new_list_field(array.data_type().clone(), true));
        let lists = ListArray::new(field, OffsetBuffer::new(self.offsets.into()), array, self.present.finish());
        Converted { array: Arc::new(lists), errors }
    }
}

/// A property's values or items in the type that users see, from their text. Times are given as milliseconds.
pub fn typed(texts: StringArray, property: &Property) -> Converted {
    let wanted = if property.is_collection() { item_type(&property.ty) } else { &property.ty };
    let texts: ArrayRef = Arc::new(texts);
    let (stored, ty) = match property.stored_item() {
        Type::Timestamp => times(&texts, *wanted == Type::Timestamp),
        stored => (cast::exact(&texts, &Type::Text, stored), stored.clone()),
    };
    let mut converted = cast::exact(&stored.array, &ty, wanted);
    converted.errors.extend(stored.errors);
    converted
}

/// Instants, or what a clock in UTC shows at them.
fn times(texts: &ArrayRef, are_instants: bool) -> (Converted, Type) {
    let millis = cast::exact(texts, &Type::Text, &Type::Int64).array;
    let micros =
        millis.as_primitive::<Int64Type>().unary_opt::<_, TimestampMicrosecondType>(|millis| millis.checked_mul(1000));
    let given = texts.as_string::<i32>().iter().zip(&micros).enumerate();
    let errors = given.filter_map(|(row, (text, micros))| {
        let text = text.filter(|_| micros.is_none())?;
        let help = "without `server_time_zone`, the server is asked";
        Some(RowError::new(row, format!("cannot tell which instant `{text}` is in the server's time zone; {help}")))
    });
    let (errors, ty) = (errors.collect(), if are_instants { Type::Timestamp } else { Type::DateTime });
    (Converted { array: Arc::new(micros.with_data_type(ty.arrow())), errors }, ty)
}
