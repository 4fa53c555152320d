//! The values of LazySimpleSerDe, where each depth has its own separator.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{BinaryArray, PrimitiveArray, PrimitiveBuilder};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Float64Type, Int32Type, Int64Type};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use graphferry_model::cast::{self, Converted};
use graphferry_model::{Result, Type, parse};

use crate::layout::Delimited;
use crate::table::refusal;
use crate::values::{self, Shape, entry_fields};

/// A value as it was written, unless it is null.
pub type Cell<'a> = Option<&'a [u8]>;

impl Delimited {
    /// Cuts each text into `width` cells, and gives them by column. Missing ones are null, and more are dropped.
    pub fn columns<'a>(&self, texts: &[Cell<'a>], width: usize, depth: usize) -> Result<Vec<Vec<Cell<'a>>>> {
        let separator = self.separator(depth)?;
        let mut columns = vec![Vec::new(); width];
        columns.iter_mut().for_each(|column| column.reserve_exact(texts.len()));
        for mut rest in texts.iter().copied() {
            for (index, column) in columns.iter_mut().enumerate() {
                let takes_rest = self.last_takes_rest && depth == 0 && index + 1 == width;
                column.push(self.unless_null(if takes_rest { rest } else { self.cut(&mut rest, separator) }));
            }
        }
        Ok(columns)
    }

    /// Cells as a type whose parts, if it has any, are at this depth.
    pub fn convert(&self, cells: &[Cell], ty: &DataType, depth: usize) -> Result<Converted> {
        match ty {
            DataType::List(item) => {
                let (shape, items) = self.items(cells, depth, |_, item| Some(self.unless_null(Some(item))))?;
                shape.list(item, self.convert(&items, item.data_type(), depth + 1)?)
            }
            DataType::Map(entry, _) => {
                let (separator, fields, mut seen) = (self.separator(depth + 1)?, entry_fields(entry), HashSet::new());
                let (shape, entries) = self.items(cells, depth, |is_first, entry| {
                    if is_first {
                        seen.clear();
                    }
                    let mut value = Some(entry);
                    let key = self.unless_null(self.cut(&mut value, separator));
                    seen.insert(key).then(|| (key, self.unless_null(value)))
                })?;
                let (keys, values): (Vec<_>, Vec<_>) = entries.into_iter().unzip();
                let keys = self.convert(&keys, fields[0].data_type(), depth + 2)?;
                shape.map(entry, keys, self.convert(&values, fields[1].data_type(), depth + 2)?)
            }
            DataType::Struct(fields) => {
                let columns = self.columns(cells, fields.len(), depth)?;
                let parts =
                    columns.iter().zip(fields).map(|(cells, field)| self.convert(cells, field.data_type(), depth + 1));
                values::structure(
                    fields,
                    parts.collect::<Result<_>>()?,
                    Some(cells.iter().map(Option::is_some).collect()),
                )
            }
            _ => Ok(self.scalars(cells, ty)),
        }
    }

    fn scalars(&self, cells: &[Cell], ty: &DataType) -> Converted {
        let array = match ty {
            DataType::Int64 => plain::<Int64Type>(cells, parse::integer).map(|array| Arc::new(array) as _),
            DataType::Int32 => plain::<Int32Type>(cells, |text| parse::integer(text)?.try_into().ok())
                .map(|array| Arc::new(array) as _),
            DataType::Float64 => plain::<Float64Type>(cells, parse::double).map(|array| Arc::new(array) as _),
            DataType::Binary => {
                let decoded = |bytes| STANDARD_PAD_INDIFFERENT.decode(bytes).ok().filter(|_| self.base64);
                let values =
                    cells.iter().map(|cell| cell.map(|bytes| decoded(bytes).map_or(Cow::from(bytes), Cow::from)));
                Some(Arc::new(values.collect::<BinaryArray>()) as _)
            }
            _ => None,
        };
        if let Some(array) = array {
            return Converted { array, errors: Vec::new() };
        }
        // Hive reads these as null too, and they hold no value that would be lost.
        let is_value = |text: &&[u8]| *ty == DataType::Utf8 || !(text.is_empty() || text.eq_ignore_ascii_case(b"null"));
        let texts = match self.escape {
            None => values::utf8(cells.iter().map(|cell| cell.filter(is_value))),
            Some(escape) => {
                let texts: Vec<_> = cells.iter().map(|cell| Some(unescape(cell.filter(is_value)?, escape))).collect();
                values::utf8(texts.iter().map(Option::as_deref))
            }
        };
        let mut converted = cast::exact(&texts.array, &Type::Text, &Type::of(ty));
        converted.errors.extend(texts.errors);
        converted
    }

    /// The items of lists or maps. `item` is told whether each is the first of its cell, and can leave it out.
    fn items<'a, T>(
        &self,
        cells: &[Cell<'a>],
        depth: usize,
        mut item: impl FnMut(bool, &'a [u8]) -> Option<T>,
    ) -> Result<(Shape, Vec<T>)> {
        let (separator, mut items) = (self.separator(depth)?, Vec::new());
        let offsets = OffsetBuffer::from_lengths(cells.iter().map(|cell| {
            let (before, mut rest) = (items.len(), cell.filter(|text| !text.is_empty()));
            while let Some(text) = self.cut(&mut rest, separator) {
                items.extend(item(items.len() == before, text));
            }
            items.len() - before
        }));
        Ok((Shape { offsets, nulls: Some(cells.iter().map(Option::is_some).collect()) }, items))
    }

    /// Takes what comes before the next separator.
    #[inline]
    fn cut<'a>(&self, rest: &mut Cell<'a>, separator: u8) -> Cell<'a> {
        let text = rest.take()?;
        let mut at = 0;
        while let Some(found) = memchr::memchr2(separator, self.escape.unwrap_or(separator), &text[at..]) {
            at += found;
            if text[at] == separator {
                *rest = Some(&text[at + 1..]);
                return Some(&text[..at]);
            }
            at = text.len().min(at + 2);
        }
        Some(text)
    }

    #[inline]
    fn unless_null<'a>(&self, cell: Cell<'a>) -> Cell<'a> {
        cell.filter(|text| self.null.as_deref() != Some(text))
    }

    pub fn separator(&self, depth: usize) -> Result<u8> {
        self.separators.get(depth).copied().ok_or_else(|| refusal("the table's types are nested too deeply for text"))
    }
}

/// Gives up at the first value that is not plainly written.
fn plain<T: ArrowPrimitiveType>(
    cells: &[Cell],
    parse: impl Fn(&[u8]) -> Option<T::Native>,
) -> Option<PrimitiveArray<T>> {
    let mut values = PrimitiveBuilder::with_capacity(cells.len());
    for cell in cells {
        match cell {
            Some(text) if !text.is_empty() => values.append_value(parse(text)?),
            _ => values.append_null(),
        }
    }
    Some(values.finish())
}

fn unescape(text: &[u8], escape: u8) -> Cow<'_, [u8]> {
    if !text.contains(&escape) {
        return text.into();
    }
    let mut bytes = text.iter().copied();
    let plain = std::iter::from_fn(|| {
        let byte = bytes.next()?;
        Some(match if byte == escape { bytes.next() } else { None } {
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            escaped => escaped.unwrap_or(byte),
        })
    });
    plain.collect()
}
