//! Reads binary `COPY` straight into columns.

use graphferry_model::{Error, Type};

use crate::database::Outcome;
use crate::rows::Rows;
use crate::values::Values;

/// The signature, no flags and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const DAYS_BEFORE_2000: i32 = 10_957;
const MICROS_PER_DAY: i64 = 86_400_000_000;
/// What a value shows as if its bytes are not those of its type.
const MALFORMED: &str = "a value of another type";

/// The state of a result.
#[derive(Default)]
pub struct Copy {
    has_begun: bool,
    has_ended: bool,
}

impl Copy {
    /// Takes one message, which holds one row or the end.
    #[inline]
    pub fn read(&mut self, mut message: &[u8], rows: &mut Rows) -> Outcome {
        let changed = || Error::failed("the server sends other columns than it described");
        if !std::mem::replace(&mut self.has_begun, true) {
            message = message.strip_prefix(HEADER).ok_or_else(changed)?;
        }
        match take(&mut message).map(i16::from_be_bytes) {
            Some(-1) => self.has_ended = true,
            Some(width) if width as usize == rows.width() => rows.add(|_, values| next_value(&mut message, values))?,
            _ => return Err(changed().into()),
        }
        Ok(())
    }

    /// Fails unless the end has come.
    pub fn finish(self) -> Outcome {
        if self.has_ended { Ok(()) } else { Err(Error::transient("the result was cut short").into()) }
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[inline]
fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N], &'static str> {
    bytes.try_into().map_err(|_| MALFORMED)
}

/// Adds the value that comes next, after its length.
#[inline]
fn next_value(bytes: &mut &[u8], values: &mut Values) -> Result<(), String> {
    let Ok(length) = usize::try_from(take(bytes).map(i32::from_be_bytes).ok_or(MALFORMED)?) else {
        values.null();
        return Ok(());
    };
    let value = bytes.split_off(..length).ok_or(MALFORMED)?;
    match values.ty {
        Type::Text | Type::Bytes => values.bytes(value),
        Type::Bool => values.int(u8::from_be_bytes(exactly(value)?).into()),
        Type::Int16 => values.int(i16::from_be_bytes(exactly(value)?).into()),
        // A constant can be narrower than was asked for.
        Type::Int32 | Type::Int64 if length == 4 => values.int(i32::from_be_bytes(exactly(value)?).into()),
        Type::Int64 => values.int(i64::from_be_bytes(exactly(value)?)),
        Type::Float32 => values.float(f32::from_be_bytes(exactly(value)?).into()),
        Type::Float64 => values.float(f64::from_be_bytes(exactly(value)?)),
        Type::Date => values.int(match i32::from_be_bytes(exactly(value)?) {
            i32::MAX => return Err("infinity".into()),
            i32::MIN => return Err("-infinity".into()),
            days => days.checked_add(DAYS_BEFORE_2000).ok_or(MALFORMED)?.into(),
        }),
        Type::Time => values.int(match i64::from_be_bytes(exactly(value)?) {
            MICROS_PER_DAY.. => return Err("24:00:00".into()),
            micros => micros,
        }),
        Type::DateTime | Type::Timestamp => values.int(match i64::from_be_bytes(exactly(value)?) {
            i64::MAX => return Err("infinity".into()),
            i64::MIN => return Err("-infinity".into()),
            micros => micros.checked_add(i64::from(DAYS_BEFORE_2000) * MICROS_PER_DAY).ok_or("a year after 294246")?,
        }),
        Type::Decimal(_, scale) => values.decimal(numeric(value, scale.into())?),
        Type::Uuid => values.bytes(&uuid(exactly(value)?)),
        // `jsonb` starts with a version, as no JSON text can.
        Type::Json => values.bytes(value.strip_prefix(&[1]).unwrap_or(value)),
        Type::List(_) => array(value, values)?,
        _ => return Err(MALFORMED.into()),
    }
    Ok(())
}

/// The digits of a number that has at most `scale` of them after the point. It comes in groups of four.
fn numeric(mut bytes: &[u8], scale: i32) -> Result<i128, &'static str> {
    let mut word = || take(&mut bytes).map(u16::from_be_bytes).ok_or(MALFORMED);
    let (groups, weight, sign, _) = (word()?, word()?.cast_signed(), word()?, word()?);
    let factor = match sign {
        0x0000 => 1,
        0x4000 => -1,
        0xC000 => return Err("NaN"),
        0xD000 => return Err("Infinity"),
        _ => return Err("-Infinity"),
    };
    let mut digits = 0i128;
    for place in 0..i32::from(groups) {
        let (group, shift) = (word()?, 4 * (i32::from(weight) - place) + scale);
        let part = match shift {
            0.. => 10i128.checked_pow(shift.unsigned_abs()).and_then(|power| power.checked_mul(group.into())),
            _ => 10u16.checked_pow(shift.unsigned_abs()).map(|power| (group / power).into()),
        };
        digits = part.and_then(|part| digits.checked_add(part)).ok_or(MALFORMED)?;
    }
    Ok(digits * factor)
}

fn uuid(bytes: [u8; 16]) -> [u8; 36] {
    let mut text = [b'-'; 36];
    for (byte, place) in bytes.into_iter().zip([0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34]) {
        [text[place], text[place + 1]] = [byte >> 4, byte & 15].map(|half| b"0123456789abcdef"[usize::from(half)]);
    }
    text
}

fn array(mut bytes: &[u8], values: &mut Values) -> Result<(), String> {
    let mut word = || take(&mut bytes).map(u32::from_be_bytes).ok_or(MALFORMED);
    let (dimensions, _has_nulls, _item_type) = (word()?, word()?, word()?);
    let lengths = (0..dimensions).map(|_| word().and_then(|length| word().map(|_first_index| length)));
    let lengths = lengths.collect::<Result<Vec<u32>, _>>()?;
    let nested =
        std::iter::successors(Some(&values.ty), |ty| if let Type::List(item) = ty { Some(item) } else { None });
    match lengths.len() {
        0 => values.end_list(),
        // The server sends an empty array with no dimensions. Empty parts would take no bytes, however many they are.
        _ if lengths.contains(&0) => return Err(MALFORMED.into()),
        depth if depth == nested.count() - 1 => lists(&mut bytes, &lengths, values)?,
        depth => return Err(format!("an array of {depth} dimension{}", if depth == 1 { "" } else { "s" })),
    }
    Ok(())
}

fn lists(bytes: &mut &[u8], lengths: &[u32], values: &mut Values) -> Result<(), String> {
    let Some((length, inner)) = lengths.split_first() else { return next_value(bytes, values) };
    let items = values.items().ok_or(MALFORMED)?;
    (0..*length).try_for_each(|_| lists(bytes, inner, items))?;
    values.end_list();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn damaged_rows_give_errors() {
        let sized = |value: &[u8]| [&(value.len() as u32).to_be_bytes(), value].concat();
        let words = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
        let samples = [
            ("decimal(10,2)", b"\0\x02\0\0\x40\0\0\x02\0\x07\x13\x88".to_vec()),
            ("date", words(&[7])),
            ("time", words(&[1, 7])),
            ("timestamp", words(&[1, 7])),
            ("uuid", vec![7; 16]),
            ("json", b"\x01[1]".to_vec()),
            ("list<list<string>>", [words(&[2, 1, 25, 1, 1, 2, 1, u32::MAX]), sized(b"a")].concat()),
        ];
        for (ty, value) in samples {
            let ty: Type = ty.parse().unwrap();
            graphferry_damage::survives(&[[&[0, 1], &sized(&value)[..]].concat()], 2000, |message| {
                let mut deliver = |_| Ok(());
                let mut rows = Rows::new(std::slice::from_ref(&ty), &mut deliver);
                let is_read = Copy::default().read(&[HEADER, message].concat(), &mut rows).is_ok();
                is_read && rows.take().is_ok_and(|page| page.unfit.is_empty())
            });
        }
    }
}
