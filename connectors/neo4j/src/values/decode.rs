//! PackStream values as Arrow columns.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, BooleanArray, ListArray, PrimitiveArray, StringBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Field, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use graphferry_model::{Type, cast};

use super::{Form, Native, mixed};
use crate::wire::{Item, NULL, Unpack};

/// The column of these packed values. `None` if one of them does not have the form.
pub fn decode(values: &[&[u8]], form: &Form) -> Option<ArrayRef> {
    let stored = form.stored();
    let converted = cast::exact(&of_stored(values, &stored, form.native)?, &stored, &form.ty);
    converted.errors.is_empty().then_some(converted.array)
}

fn of_stored(values: &[&[u8]], ty: &Type, native: Option<Native>) -> Option<ArrayRef> {
    let ticks = |item| match item {
        Item::Special(special) => special.ticks().filter(|(own, _)| own == ty).map(|(_, ticks)| ticks),
        _ => None,
    };
    match ty {
        Type::List(item) => lists(values, item, native),
        Type::Bool => each::<BooleanArray, _>(values, |item| if let Item::Bool(it) = item { Some(it) } else { None }),
        Type::Bytes => each::<BinaryArray, _>(values, |item| if let Item::Bytes(it) = item { Some(it) } else { None }),
        Type::Int64 => numbers::<Int64Type>(values, ty, |item| if let Item::Int(it) = item { Some(it) } else { None }),
        Type::Float64 => {
            numbers::<Float64Type>(values, ty, |item| if let Item::Float(it) = item { Some(it) } else { None })
        }
        Type::Date => numbers::<Date32Type>(values, ty, |item| ticks(item).map(|days| days as i32)),
        Type::Time => numbers::<Time64MicrosecondType>(values, ty, ticks),
        Type::DateTime | Type::Timestamp => numbers::<TimestampMicrosecondType>(values, ty, ticks),
        _ => texts(values, native),
    }
}

fn collect<'a, A: FromIterator<Option<T>>, T>(values: &[&'a [u8]], read: impl Fn(Item<'a>) -> Option<T>) -> Option<A> {
    let read = |value: &&'a [u8]| match Unpack(value).item()? {
        Item::Null => Some(None),
        item => read(item).map(Some),
    };
    // Arrow wants to know the length first.
    Some(values.iter().map(read).collect::<Option<Vec<_>>>()?.into_iter().collect())
}

fn each<'a, A: FromIterator<Option<T>> + arrow::array::Array + 'static, T>(
    values: &[&'a [u8]],
    read: impl Fn(Item<'a>) -> Option<T>,
) -> Option<ArrayRef> {
    Some(Arc::new(collect::<A, T>(values, read)?))
}

fn numbers<'a, T: ArrowPrimitiveType>(
    values: &[&'a [u8]],
    ty: &Type,
    read: impl Fn(Item<'a>) -> Option<T::Native>,
) -> Option<ArrayRef> {
    Some(Arc::new(collect::<PrimitiveArray<T>, _>(values, read)?.with_data_type(ty.arrow())))
}

fn texts(values: &[&[u8]], native: Option<Native>) -> Option<ArrayRef> {
    let mut texts = StringBuilder::with_capacity(values.len(), values.iter().map(|value| value.len()).sum());
    for value in values {
        match (Unpack(value).item()?, native) {
            (Item::Null, _) => texts.append_null(),
            (_, Some(Native::Any)) => texts.append_value(mixed::to_json(value)?.to_string()),
            (Item::Text(text), None) => texts.append_value(text),
            (Item::Special(special), _) if Some(special.native()) == native => {
                write!(texts, "{special}").ok()?;
                texts.append_value("");
            }
            _ => return None,
        }
    }
    Some(Arc::new(texts.finish()))
}

fn lists(values: &[&[u8]], item: &Type, native: Option<Native>) -> Option<ArrayRef> {
    let (mut items, mut lengths) = (Vec::new(), Vec::with_capacity(values.len()));
    for value in values {
        let mut list = Unpack(value);
        let length = if *value == [NULL] { 0 } else { list.list()? };
        (0..length).try_for_each(|_| list.raw().map(|item| items.push(item)))?;
        lengths.push(length);
    }
    let field = Arc::new(Field::new_list_field(item.arrow(), true));
    let nulls = values.iter().map(|value| *value != [NULL]).collect();
    let items = of_stored(&items, item, native)?;
    Some(Arc::new(ListArray::new(field, OffsetBuffer::from_lengths(lengths), items, Some(nulls))))
}
