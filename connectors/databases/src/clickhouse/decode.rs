//! Results in the format RowBinaryWithNamesAndTypes.
//!
//! A query that fails after its first rows still has the status 200, and its message follows as if it were
//! a row. So each row ends with a mark. The format has no end, which only HTTP's framing tells.

use std::io::Read;

use graphferry_model::{Error, Type};

use super::types::{Layout, direct};
use super::wire;
use crate::database::{Failure, Outcome};
use crate::rows::Rows;
use crate::values::Values;

/// No text holds these bytes.
const MARK: u32 = 0xffc1_f5fe;
const READ_BYTES: usize = 256 << 10;
const MAX_ROW: usize = 256 << 20;

/// The query with the marks. A window function could mark the last row, but the server shuffles the blocks after one.
pub fn marked(sql: &str) -> String {
    format!("SELECT *, toUInt32({MARK}) FROM ({sql}\n)")
}

pub struct Reply {
    body: Box<dyn Read + Send>,
    bytes: Vec<u8>,
    /// How many of the bytes have been used.
    used: usize,
}

impl Reply {
    pub fn new(body: impl Read + Send + 'static) -> Self {
        Self { body: Box::new(body), bytes: Vec::new(), used: 0 }
    }

    /// The name and type of each column.
    pub fn header(&mut self) -> Outcome<Vec<[String; 2]>> {
        let read = |input: &mut &[u8]| {
            let count = length(input)?;
            let text = |_| Some(String::from_utf8_lossy(string(input)?).into_owned());
            let mut names = (0..count.checked_mul(2)?).map(text).collect::<Option<Vec<_>>>()?;
            let types = names.split_off(count);
            Some(names.into_iter().zip(types).map(<[String; 2]>::from).collect())
        };
        loop {
            let mut input = &self.bytes[..];
            if let Some(columns) = read(&mut input) {
                self.used = self.bytes.len() - input.len();
                return Ok(columns);
            }
            if !self.fill()? {
                return Err(self.broken("it is not a result"));
            }
        }
    }

    /// Reads all the rows of a [`marked`] query.
    pub fn read_into(mut self, rows: &mut Rows) -> Outcome {
        let header = self.header()?;
        let layouts: Option<Vec<Layout>> = header.iter().map(|[_, ty]| Some(direct(ty)?.0)).collect();
        let changed = || Error::failed("the columns have changed during the run");
        let mut layouts = layouts.filter(|layouts| layouts.len() == rows.width() + 1).ok_or_else(changed)?;
        layouts.pop();
        loop {
            let mut input = &self.bytes[self.used..];
            loop {
                let mut after = input;
                let is_whole = layouts.iter().all(|layout| skip(layout, &mut after).is_some());
                let Some((found, after)) = after.split_first_chunk().filter(|_| is_whole) else { break };
                if u32::from_le_bytes(*found) != MARK {
                    self.used = self.bytes.len() - input.len();
                    return self.fill().and_then(|_| Err(self.broken("it holds something other than rows")));
                }
                rows.add(|column, values| {
                    let mut value = input;
                    skip(&layouts[column], &mut input);
                    add(&layouts[column], &mut value, values).unwrap_or(Ok(()))
                })?;
                input = after;
            }
            self.used = self.bytes.len() - input.len();
            if !self.fill()? {
                return if self.bytes.is_empty() { Ok(()) } else { Err(self.broken("it ends within a row")) };
            }
        }
    }

    /// Drops what has been used, reads on, and says whether there was more.
    fn fill(&mut self) -> Outcome<bool> {
        self.bytes.drain(..std::mem::take(&mut self.used));
        if self.bytes.len() > MAX_ROW {
            return Err(Error::failed(format!("a row has more than {} MiB", MAX_ROW >> 20)).into());
        }
        let more = READ_BYTES.max(self.bytes.len());
        self.bytes.reserve(more);
        let read = self.body.by_ref().take(more as u64).read_to_end(&mut self.bytes);
        read.map(|count| count > 0).map_err(|cause| self.broken(&cause.to_string()))
    }

    /// The exception that the reply ends with, or else a lost connection.
    fn broken(&self, why: &str) -> Failure {
        let end = String::from_utf8_lossy(&self.bytes[self.bytes.len().saturating_sub(32 << 10)..]);
        wire::exception(&end, Error::failed)
            .unwrap_or_else(|| Failure::Lost(format!("ClickHouse's reply is broken: {why}")))
    }
}

#[inline]
fn length(input: &mut &[u8]) -> Option<usize> {
    let mut length = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *input.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(length);
        }
    }
    None
}

#[inline]
fn string<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = length(input)?;
    input.split_off(..length)
}

/// `None` if the value is not all there.
#[inline]
fn skip(layout: &Layout, input: &mut &[u8]) -> Option<()> {
    match layout {
        Layout::Number { bytes, .. } | Layout::Decimal { bytes } | Layout::Float { bytes } => {
            input.split_off(..*bytes).map(drop)
        }
        Layout::String => string(input).map(drop),
        Layout::Nullable(inner) => (*input.split_off_first()? != 0).then_some(()).or_else(|| skip(inner, input)),
        Layout::Array(item) => (0..length(input)?).try_for_each(|_| skip(item, input)),
    }
}

/// Adds a value that is all there, or gives the text of one that is unfit.
fn add(layout: &Layout, input: &mut &[u8], values: &mut Values) -> Option<Result<(), String>> {
    let mut whole = |bytes: usize, signed: bool| {
        let number = input.split_off(..bytes)?;
        let mut wide = [if signed && number[bytes - 1] >= 0x80 { 0xff } else { 0 }; 16];
        wide[..bytes].copy_from_slice(number);
        Some(i128::from_le_bytes(wide))
    };
    match *layout {
        Layout::Number { bytes, signed, factor } => {
            let number = whole(bytes, signed)? as i64;
            let Some(ticks) = number.checked_mul(factor) else { return Some(Err(number.to_string())) };
            values.int(ticks);
        }
        Layout::Decimal { bytes } => {
            let digits = whole(bytes, true)?;
            // The server does not hold a decimal to its precision.
            match values.ty {
                Type::Decimal(precision, scale) if digits.unsigned_abs() >= 10u128.pow(precision.into()) => {
                    return Some(Err(format!("{digits}e-{scale}")));
                }
                _ => values.decimal(digits),
            }
        }
        Layout::Float { bytes: 4 } => values.float(f32::from_bits(whole(4, false)? as u32).into()),
        Layout::Float { .. } => values.float(f64::from_bits(whole(8, false)? as u64)),
        Layout::String => return Some(values.parse(string(input)?)),
        Layout::Nullable(ref inner) => match input.split_off_first()? {
            0 => return add(inner, input, values),
            _ => values.null(),
        },
        Layout::Array(ref item) => {
            for _ in 0..length(input)? {
                if let Err(unfit) = add(item, input, values.items()?)? {
                    return Some(Err(unfit));
                }
            }
            values.end_list();
        }
    }
    Some(Ok(()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(reply: &[u8]) -> Outcome<usize> {
        let mut deliver = |_| Ok(());
        let mut rows = Rows::new(&[Type::Text], &mut deliver);
        Reply::new(std::io::Cursor::new(reply.to_vec())).read_into(&mut rows)?;
        Ok(arrow::array::Array::len(&rows.take()?.arrays[0]))
    }

    #[test]
    fn a_reply_that_is_cut_in_a_row_or_ends_in_an_exception_is_a_failure() {
        let header = b"\x02\x01a\x01m\x06String\x06UInt32";
        let reply = [&header[..], b"\x03one", &MARK.to_le_bytes(), b"\x03two", &MARK.to_le_bytes()].concat();
        assert_eq!((read(&reply).unwrap(), read(header).unwrap()), (2, 0));
        for length in 0..=reply.len() {
            let is_between_rows = length >= header.len() && (length - header.len()).is_multiple_of(8);
            assert_eq!(read(&reply[..length]).is_ok(), is_between_rows, "{length}");
            let failed = [&reply[..length], b"Code: 241. DB::Exception: out of memory\n"].concat();
            let error = Error::from(read(&failed).unwrap_err());
            assert!(error.message.contains("out of memory") || length < header.len(), "{length}: {error}");
        }
    }

    #[test]
    fn damaged_rows_and_types_give_errors() {
        let samples: [(&str, &[u8]); 4] = [
            ("Array(Array(Nullable(String)))", b"\x02\x02\x01\0\x02ab\0"),
            ("Nullable(Decimal(9, 2))", b"\0\x96\0\0\0"),
            ("DateTime64(3, 'UTC')", b"\x01\0\0\0\0\0\0\0"),
            ("Array(Date32)", b"\x01\x07\0\0\0"),
        ];
        for (name, value) in samples {
            let header = [b"\x02\x01a\x01m", &[name.len() as u8][..], name.as_bytes(), b"\x06UInt32"].concat();
            graphferry_damage::survives(&[[value, &MARK.to_le_bytes()].concat()], 2000, |row| {
                let mut deliver = |_| Ok(());
                let mut rows = Rows::new(&[direct(name).unwrap().1], &mut deliver);
                let reply = Reply::new(std::io::Cursor::new([&header, row].concat()));
                reply.read_into(&mut rows).is_ok() && rows.take().is_ok()
            });
        }
        let names = samples.map(|(name, _)| name);
        graphferry_damage::survives(&names, 5000, |name| direct(&String::from_utf8_lossy(name)).is_some());
    }
}
