//! Cells into Arrow arrays.
//!
//! Common types in their plain spelling are parsed straight into buffers. All else goes through
//! its plain text and `cast::exact`, which also words the errors.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, BooleanArray, NullBufferBuilder, PrimitiveArray, StringArray, StringBuilder, UInt32Array,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, Date32Type, Float64Type, Int32Type, Int64Type, TimestampMicrosecondType as Micros,
};
use chrono::{DateTime, Timelike};
use graphferry_dates::Zone;
use graphferry_model::calendar::SECONDS_PER_DAY;
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Result, RowError, Type, parse};

use super::block::{Cell, Cells};
use super::field::{self, Field, Form};
use super::ids;
use super::options::Settings;
use super::spelling::{DateFormat, Spelling, UNCLEAR_MARK};

/// A field's values as `ty`. Of several errors for one row, the first says most.
pub fn convert(field: &Field, cells: Cells, ty: &Type, settings: &Settings) -> Result<Converted> {
    if let Some(array) = matches!(field.form, Form::Text | Form::Json).then(|| dates(cells, ty, settings)).flatten() {
        return Ok(Converted { array, errors: Vec::new() });
    }
    let is_plain = !has_own_dates(ty, settings)
        && matches!(field.form, Form::Text | Form::Json)
        && field.spelling == Spelling::Plain
        && !field.has_shortened;
    if let Some(array) = is_plain.then(|| parse_directly(cells, ty)).flatten() {
        return Ok(Converted { array, errors: Vec::new() });
    }
    let texts = texts(field, cells, ty, settings)?;
    if field.form == Form::Sign {
        let bad = texts.iter().enumerate().filter(|(_, op)| !matches!(op, Some("upsert" | "delete")));
        let errors =
            bad.map(|(row, op)| RowError::new(row, format!("`{}` is neither `+` nor `-`", op.unwrap_or_default())));
        return Ok(Converted { errors: errors.collect(), array: Arc::new(texts) });
    }
    let mut converted = cast::exact(&(Arc::new(texts) as ArrayRef), &Type::Text, ty);
    let mut reject = |is_bad: fn(&[u8]) -> bool, reason: &str| {
        let texts = cells.iter().enumerate().filter_map(|(row, cell)| Some((row, cell?.text)));
        let error = |(row, text)| RowError::new(row, format!("`{}` {reason}", String::from_utf8_lossy(text)));
        converted.errors.splice(..0, texts.filter(|(_, text)| is_bad(text)).map(error));
    };
    if field.spelling == Spelling::Unclear {
        reject(|text| text.contains(&b'.') || text.contains(&b','), UNCLEAR_MARK);
    }
    if field.has_shortened {
        reject(ids::is_shortened, ids::SHORTENED);
    }
    Ok(converted)
}

/// Whether the options say how to read values of this type.
fn has_own_dates(ty: &Type, settings: &Settings) -> bool {
    match ty {
        Type::List(item) | Type::Set(item) => has_own_dates(item, settings),
        Type::Timestamp if settings.time_zone.is_some() => true,
        Type::Date | Type::Time | Type::DateTime | Type::Timestamp => {
            matches!(settings.date_format, Some(DateFormat::Java(..)))
        }
        _ => false,
    }
}

/// Values that all fit a Java pattern.
fn dates(cells: Cells, ty: &Type, settings: &Settings) -> Option<ArrayRef> {
    let Some(DateFormat::Java(pattern, zone)) = &settings.date_format else { return None };
    let micros = |text: &[u8]| {
        let moment = pattern.read(text, *zone).filter(|moment| moment.date.is_some())?;
        let clock =
            if *ty == Type::Timestamp { moment.utc(*zone)? } else { moment.zone.is_none().then(|| moment.local())? };
        (clock.nanosecond() % 1000 == 0).then(|| clock.and_utc().timestamp_micros())
    };
    let days = |micros: i64| (micros % DAY == 0).then_some((micros / DAY) as i32);
    const DAY: i64 = SECONDS_PER_DAY * 1_000_000;
    match ty {
        Type::Date => primitive::<Date32Type>(cells, ty, |text| days(micros(text)?)),
        Type::DateTime | Type::Timestamp => primitive::<Micros>(cells, ty, micros),
        _ => None,
    }
}

/// Makes the plain text of a time without a zone, at the end of `bytes`, that of an instant.
fn add_zone(bytes: &mut Vec<u8>, start: usize, zone: Zone) -> Option<()> {
    let local = parse::moment(&bytes[start..]).filter(|moment| !moment.zoned)?;
    let utc = zone.to_utc(DateTime::from_timestamp_micros(local.micros)?.naive_utc())?;
    bytes.truncate(start);
    write!(bytes, "{utc}Z").ok()
}

/// Gives up at the first value that does not parse.
fn parse_directly(cells: Cells, ty: &Type) -> Option<ArrayRef> {
    let moment =
        |zoned| move |text: &[u8]| parse::moment(text).filter(|found| found.zoned == zoned).map(|found| found.micros);
    match ty {
        Type::Int64 => primitive::<Int64Type>(cells, ty, parse::integer),
        Type::Int32 => primitive::<Int32Type>(cells, ty, |text| parse::integer(text)?.try_into().ok()),
        Type::Float64 => primitive::<Float64Type>(cells, ty, parse::double),
        Type::Date => primitive::<Date32Type>(cells, ty, parse::date),
        Type::DateTime => primitive::<Micros>(cells, ty, moment(false)),
        Type::Timestamp => primitive::<Micros>(cells, ty, moment(true)),
        Type::Bool => {
            let values = cells.iter().map(|cell| cell.map_or(Some(None), |cell| parse::boolean(cell.text).map(Some)));
            Some(Arc::new(values.collect::<Option<BooleanArray>>()?))
        }
        _ => None,
    }
}

fn primitive<T: ArrowPrimitiveType>(
    cells: Cells,
    ty: &Type,
    parse: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<ArrayRef> {
    let mut values = vec![T::Native::default(); cells.len()];
    let mut nulls = NullBufferBuilder::new(cells.len());
    for (row, value) in values.iter_mut().enumerate() {
        match cells.get(row) {
            Some(Cell { text, .. }) if !text.is_empty() => {
                *value = parse(text)?;
                nulls.append_non_null();
            }
            _ => nulls.append_null(),
        }
    }
    Some(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls.finish()).with_data_type(ty.arrow())))
}

/// Builds text from what `write` appends for each cell. Empty text is null unless `keep_empty`.
#[inline(always)]
fn build(cells: Cells, keep_empty: bool, mut write: impl FnMut(Cell, &mut Vec<u8>)) -> Result<StringArray> {
    let spans = cells.block.spans.iter().skip(cells.column).step_by(cells.block.width.max(1));
    let mut bytes = Vec::with_capacity(spans.map(|span| span.len()).sum());
    let mut offsets = Vec::with_capacity(cells.len() + 1);
    let mut nulls = NullBufferBuilder::new(cells.len());
    offsets.push(0);
    for cell in cells.iter() {
        match cell {
            Some(cell) if keep_empty || !cell.text.is_empty() => {
                write(cell, &mut bytes);
                nulls.append_non_null();
            }
            _ => nulls.append_null(),
        }
        offsets.push(bytes.len() as i32);
    }
    Ok(StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls.finish())?)
}

fn push_json_string(text: &str, bytes: &mut Vec<u8>) {
    serde_json::to_writer(bytes, text).expect("writing to memory cannot fail");
}

/// A field's values in the text form of `ty`. As `string`, they are as they were written.
pub fn texts(field: &Field, cells: Cells, ty: &Type, settings: &Settings) -> Result<StringArray> {
    let mut plain = String::new();
    let spelling = match settings.date_format {
        _ if *ty == Type::Text => Spelling::Plain,
        Some(DateFormat::Java(..)) if has_own_dates(ty, settings) => Spelling::Pattern,
        _ => field.spelling,
    };
    let item = if let Type::List(item) | Type::Set(item) = ty { item } else { ty };
    let zone = settings.time_zone.filter(|_| *item == Type::Timestamp);
    // A value in another spelling is left for the cast to accept or reject.
    let mut respell = |text: &[u8], bytes: &mut Vec<u8>| {
        let start = bytes.len();
        let respelled = spelling.respell(text, settings.date_format.as_ref(), &mut plain);
        bytes.extend_from_slice(respelled.map_or(text, |()| plain.as_bytes()));
        zone.and_then(|zone| add_zone(bytes, start, zone));
    };
    let keep_empty = matches!(ty, Type::Text | Type::Bytes);
    match &field.form {
        Form::Constant(value) => {
            let mut bytes = Vec::new();
            value.iter().for_each(|value| respell(value.as_bytes(), &mut bytes));
            let value = (value.is_some() && (keep_empty || !bytes.is_empty())).then(|| String::from_utf8_lossy(&bytes));
            Ok(std::iter::repeat_n(value.as_deref(), cells.len()).collect())
        }
        Form::Json if *ty == Type::Json => build(cells, true, |cell, bytes| match cell.quoted {
            true => push_json_string(&String::from_utf8_lossy(cell.text), bytes),
            false => push_compact(cell.text, bytes),
        }),
        Form::Prefixed(prefix) => build(cells, false, |cell, bytes| {
            bytes.extend_from_slice(prefix.as_bytes());
            bytes.extend_from_slice(cell.text);
        }),
        Form::Sign => build(cells, false, |cell, bytes| {
            bytes.extend_from_slice(match cell.text {
                b"+" => b"upsert",
                b"-" => b"delete",
                other => other,
            });
        }),
        Form::Items | Form::Item if *ty != Type::Text => {
            let mut item_text = Vec::new();
            let are_texts = matches!(ty, Type::List(item) | Type::Set(item) if **item == Type::Text);
            build(cells, true, |cell, bytes| {
                bytes.push(b'[');
                let mut push = |item: &[u8]| {
                    item_text.clear();
                    respell(if are_texts { item } else { item.trim_ascii() }, &mut item_text);
                    bytes.extend(bytes.last().is_some_and(|last| *last != b'[').then_some(b','));
                    push_json_string(&field::unescape(&item_text, settings), bytes);
                };
                match field.form {
                    Form::Item => push(cell.text),
                    _ if cell.text.is_empty() => {}
                    _ => field::items(cell.text, settings).for_each(push),
                }
                bytes.push(b']');
            })
        }
        _ if spelling == Spelling::Plain && zone.is_none() => {
            build(cells, keep_empty, |cell, bytes| bytes.extend_from_slice(cell.text))
        }
        _ => build(cells, keep_empty, |cell, bytes| respell(cell.text, bytes)),
    }
}

/// Appends JSON without its white space, so that indenting a file does not change its values.
fn push_compact(json: &[u8], bytes: &mut Vec<u8>) {
    let (mut in_string, mut escaped) = (false, false);
    for &byte in json {
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        bytes.extend((in_string || !byte.is_ascii_whitespace()).then_some(byte));
    }
}

/// The row of each label, and the labels, unless every row has just one.
pub fn spread_labels(cells: Cells, settings: &Settings) -> Option<(UInt32Array, StringArray)> {
    cells.iter().flatten().find(|cell| cell.text.contains(&settings.list_separator))?;
    let (mut rows, mut labels) = (Vec::new(), StringBuilder::new());
    for (row, cell) in (0..).zip(cells.iter()) {
        let own: Vec<_> = field::labels(cell.map_or(&[], |cell| cell.text), settings).collect();
        labels.extend(
            own.iter().map(|label| Some(field::unescape(label, settings))).chain(own.is_empty().then_some(None)),
        );
        rows.extend(std::iter::repeat_n(row, own.len().max(1)));
    }
    Some((rows.into(), labels.finish()))
}
