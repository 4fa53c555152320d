//! Conversions between types that never change a value.
//!
//! Every conversion here gives null for a value that it cannot hold, and [`exact`] turns those new
//! nulls into errors. Pairs of types that have no kernel of their own go through the text form.

mod datax;
mod nested;
mod number;
mod read;
mod temporal;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray, new_null_array};
use arrow::compute::{cast, concat, nullif};
use arrow::datatypes::DataType;
pub use datax::DataX;
pub use nested::used_items;
pub(crate) use temporal::raw_ticks;

use crate::text::{to_json_text, to_text};
use crate::{RowError, Type, calendar};

/// The outcome of a conversion.
pub struct Converted {
    /// As long as the input, of exactly the wanted type's Arrow form, and null where a row failed.
    pub array: ArrayRef,
    /// The rows whose value the wanted type cannot hold exactly, in order. They name no column.
    pub errors: Vec<RowError>,
}

/// Whether some values of `from` can become `to`. Every type converts to and from text.
pub fn is_possible(from: &Type, to: &Type) -> bool {
    let is_number = |ty: &Type| *ty == Type::Bool || ty.arrow().is_numeric();
    let is_object = |ty: &Type| matches!(ty, Type::Arrow(DataType::Struct(_) | DataType::Map(..)));
    let clock = |ty: &Type| calendar::ticks(&ty.arrow()).map(|(clock, _)| clock);
    match (&canonical(from), &canonical(to)) {
        (Type::Text | Type::Json, _) | (_, Type::Text | Type::Json) => true,
        (Type::List(from) | Type::Set(from), Type::List(to) | Type::Set(to)) => is_possible(from, to),
        (from, Type::List(to) | Type::Set(to)) => is_possible(from, to),
        (from, to) => {
            from == to
                || (is_number(from) && is_number(to))
                || (is_object(from) && is_object(to))
                || (clock(from).is_some() && clock(from) == clock(to))
        }
    }
}

/// Converts values of type `from` to `to`. A value that would be rounded, cut or wrapped is an error.
///
/// The array may have any Arrow type that [`Type::of`] maps to `from`.
pub fn exact(array: &ArrayRef, from: &Type, to: &Type) -> Converted {
    let given = without_json_nulls(array, from, to);
    let array = convert(&given, from, to);
    let errors = lost_rows(&given, &array).into_iter().map(|row| {
        let text = to_text(&given.slice(row, 1), from);
        RowError::new(row, reason(text.value(0), to))
    });
    Converted { errors: errors.collect(), array }
}

/// Says that the value with this text does not fit the type.
pub fn reason(text: &str, to: &Type) -> String {
    const SHOWN: usize = 80;
    let shown = text.char_indices().nth(SHOWN).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]));
    let hint = match to {
        Type::DateTime if crate::parse::moment(text.as_bytes()).is_some_and(|moment| moment.zoned) => {
            ": it has a time zone, so use timestamp"
        }
        Type::Bytes => ": expected Base64",
        _ => "",
    };
    format!("cannot hold `{shown}` exactly as {to}{hint}")
}

fn convert(array: &ArrayRef, from: &Type, to: &Type) -> ArrayRef {
    let wanted = to.arrow();
    if from == to && *array.data_type() == wanted {
        return Arc::clone(array);
    }
    if array.logical_null_count() == array.len() || !is_possible(from, to) {
        return new_null_array(&wanted, array.len());
    }
    let (array, from, plain) = (unpack(array), canonical(from), canonical(to));
    if plain != *to {
        return pack(&convert(&array, &from, &plain), &plain, &wanted);
    }
    match (&from, to) {
        _ if from == *to && *array.data_type() == wanted => array,
        (_, Type::Text) => Arc::new(to_text(&array, &from)),
        (Type::Text, _) => read::from_text(array.as_string(), to),
        (_, Type::Json) => Arc::new(to_json_text(&array, &from)),
        (Type::Json, _) => nested::from_json(array.as_string(), to),
        (Type::List(from) | Type::Set(from), Type::List(to) | Type::Set(to)) => {
            nested::items(array.as_list(), from, to)
        }
        (_, Type::List(item) | Type::Set(item)) => nested::singletons(&convert(&array, &from, item), item),
        _ => temporal::convert(&array, &wanted)
            .or_else(|| number::convert(&array, &from, to))
            .unwrap_or_else(|| through_text(&array, &from, to)),
    }
}

fn through_text(array: &ArrayRef, from: &Type, to: &Type) -> ArrayRef {
    read::from_text(&to_text(array, from), to)
}

/// JSON's `null` is the null of every type that cannot spell it out.
fn without_json_nulls(array: &ArrayRef, from: &Type, to: &Type) -> ArrayRef {
    if *from != Type::Json || matches!(to, Type::Text | Type::Json) {
        return Arc::clone(array);
    }
    let texts = to_text(array, from);
    Arc::new(texts.iter().map(|text| text.filter(|text| text.trim_ascii() != "null")).collect::<StringArray>())
}

/// The rows that are null only after a conversion.
fn lost_rows(before: &dyn Array, after: &dyn Array) -> Vec<usize> {
    if before.logical_null_count() == after.logical_null_count() {
        return Vec::new();
    }
    let (before, after) = (before.logical_nulls(), after.logical_nulls());
    let Some(after) = after else { return Vec::new() };
    (0..after.len())
        .filter(|row| after.is_null(*row) && before.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
        .collect()
}

/// `converted`, with null where `back`, its conversion to the first type, differs from `original`.
fn keep_reversible(converted: &ArrayRef, original: &ArrayRef, back: &ArrayRef, ty: &Type) -> ArrayRef {
    let (original, back) = (to_text(original, ty), to_text(back, ty));
    let changed: BooleanArray = original.iter().zip(&back).map(|(original, back)| Some(original != back)).collect();
    nullif(converted, &changed).unwrap_or_else(|_| new_null_array(converted.data_type(), converted.len()))
}

/// The plainest type with the same values: `list<int>` for `arrow:ListView(Int32)`.
pub(crate) fn canonical(ty: &Type) -> Type {
    match ty {
        Type::Arrow(DataType::RunEndEncoded(_, values)) => canonical(&Type::of_field(values)),
        Type::Arrow(DataType::ListView(item) | DataType::LargeListView(item)) => {
            Type::List(Type::of_field(item).into())
        }
        Type::Arrow(data_type) => Type::of(data_type),
        other => other.clone(),
    }
}

/// The same values without dictionaries, runs, views or unusual widths at the top level.
pub(crate) fn unpack(array: &ArrayRef) -> ArrayRef {
    use DataType as D;
    let plain = match array.data_type() {
        D::Dictionary(_, values) => values.as_ref().clone(),
        D::RunEndEncoded(_, values) => values.data_type().clone(),
        D::LargeUtf8 | D::Utf8View => D::Utf8,
        D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => D::Binary,
        D::Float16 => D::Float32,
        D::Decimal32(precision, scale) | D::Decimal64(precision, scale) => D::Decimal128(*precision, *scale),
        D::LargeList(item) | D::FixedSizeList(item, _) | D::ListView(item) | D::LargeListView(item) => {
            D::List(Arc::new(item.as_ref().clone().with_nullable(true)))
        }
        _ => return Arc::clone(array),
    };
    unpack(&cast(array, &plain).expect("Arrow decodes its own layouts, and a batch is far smaller than 2 GiB"))
}

/// Puts values of the [`canonical`] type `ty` into another Arrow type that stands for it.
fn pack(array: &ArrayRef, ty: &Type, wanted: &DataType) -> ArrayRef {
    let packed = temporal::convert(array, wanted).unwrap_or_else(|| arrow_cast(array, wanted));
    keep_reversible(&packed, array, &packed, ty)
}

/// Arrow's cast, with null for the rows that make it fail.
fn arrow_cast(array: &ArrayRef, wanted: &DataType) -> ArrayRef {
    let by_halves = || {
        let middle = Some(array.len() / 2).filter(|middle| *middle > 0)?;
        let first = arrow_cast(&array.slice(0, middle), wanted);
        concat(&[&first, &arrow_cast(&array.slice(middle, array.len() - middle), wanted)]).ok()
    };
    cast(array, wanted).ok().or_else(by_halves).unwrap_or_else(|| new_null_array(wanted, array.len()))
}
