//! NebulaGraph's values, and their Thrift form.

use std::borrow::Cow;

use super::thrift::{DEPTH, Malformed, Parsed, Reader, Wire, Writer};

/// A value. Text is bytes, because the server takes and gives any.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Value<'a> {
    /// No value at all, as for a tag that a vertex lacks.
    #[default]
    Empty,
    Null,
    /// A null that stands for an error, with the server's number for it.
    BadNull(i32),
    Bool(bool),
    Int(i64),
    Float(f64),
    Bytes(Cow<'a, [u8]>),
    Date(Date),
    Time(Time),
    /// In UTC.
    DateTime(Date, Time),
    Duration(Duration),
    Geography(Cow<'a, Geography>),
    /// A list or a set.
    List(Vec<Value<'a>>),
    /// A vertex, edge, path, map or data set, which is skipped.
    Other,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Date {
    pub year: i16,
    pub month: u8,
    pub day: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Time {
    pub hour: u8,
    pub minute: u8,
    pub second: u8,
    pub micros: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Duration {
    pub months: i32,
    pub seconds: i64,
    pub micros: i32,
}

/// A shape, in longitudes and latitudes.
#[derive(Debug, Clone, PartialEq)]
pub enum Geography {
    Point([f64; 2]),
    Line(Vec<[f64; 2]>),
    Polygon(Vec<Vec<[f64; 2]>>),
}

// How the commonest values start.
const INT: [u8; 3] = [Wire::I64 as u8, 0, 3];
const FLOAT: [u8; 3] = [Wire::Double as u8, 0, 4];
const BYTES: [u8; 3] = [Wire::Binary as u8, 0, 5];

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn read(reader: &mut Reader<'a>) -> Parsed<Self> {
        Self::read_within(reader, DEPTH)
    }

    /// Becomes the next value. A column's values are mostly of one plain kind, and are then changed in place.
    #[inline(always)]
    pub fn read_over(&mut self, reader: &mut Reader<'a>) -> Parsed<()> {
        let mut ahead = reader.clone();
        match (&mut *self, ahead.array()) {
            (Self::Int(old), Ok(INT)) => *old = ahead.i64()?,
            (Self::Float(old), Ok(FLOAT)) => *old = ahead.f64()?,
            (Self::Bytes(Cow::Borrowed(old)), Ok(BYTES)) => *old = ahead.binary()?,
            (Self::Empty, Ok([0, ..])) => return reader.stop(),
            _ => return Self::read(reader).map(|value| *self = value),
        }
        *reader = ahead;
        reader.stop()
    }

    #[inline(always)]
    fn read_within(reader: &mut Reader<'a>, depth: u32) -> Parsed<Self> {
        let Some(field) = reader.field()? else { return Ok(Self::Empty) };
        let value = match field {
            (1, Wire::I32) => match reader.i32()? {
                0 => Self::Null,
                kind => Self::BadNull(kind),
            },
            (2, Wire::Bool) => Self::Bool(reader.byte()? != 0),
            (3, Wire::I64) => Self::Int(reader.i64()?),
            (4, Wire::Double) => Self::Float(reader.f64()?),
            (5, Wire::Binary) => Self::Bytes(Cow::Borrowed(reader.binary()?)),
            (_, Wire::Struct) => Self::read_struct(reader, field.0, depth)?,
            _ => return Err(Malformed),
        };
        reader.stop()?;
        Ok(value)
    }

    fn read_struct(reader: &mut Reader<'a>, id: i16, depth: u32) -> Parsed<Self> {
        let value = match id {
            6 => Self::Date(Date::read(reader)?),
            7 => Self::Time(Time::read(reader, 1)?),
            8 => Self::DateTime(Date::read(reader)?, Time::read(reader, 4)?),
            12 | 14 => {
                let depth = depth.checked_sub(1).ok_or(Malformed)?;
                reader.expect(1, if id == 12 { Wire::List } else { Wire::Set })?;
                Self::List(reader.items(Wire::Struct, |reader| Self::read_within(reader, depth))?)
            }
            16 => return Ok(Self::Geography(Cow::Owned(Geography::read(reader)?))),
            17 => Self::Duration(Duration {
                seconds: reader.expect(1, Wire::I64)?.i64()?,
                micros: reader.expect(2, Wire::I32)?.i32()?,
                months: reader.expect(3, Wire::I32)?.i32()?,
            }),
            _ => return reader.skip(Wire::Struct).map(|()| Self::Other),
        };
        reader.stop()?;
        Ok(value)
    }

    /// Appends it as Thrift. `Other` is written as `Empty`.
    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        match self {
            Self::Empty | Self::Other => out,
            Self::Null => out.field(1, Wire::I32).i32(0),
            Self::BadNull(kind) => out.field(1, Wire::I32).i32(*kind),
            Self::Bool(value) => out.field(2, Wire::Bool).raw(&[u8::from(*value)]),
            Self::Int(value) => out.field(3, Wire::I64).i64(*value),
            Self::Float(value) => out.field(4, Wire::Double).raw(&value.to_be_bytes()),
            Self::Bytes(bytes) => out.field(5, Wire::Binary).binary(bytes),
            Self::Date(date) => date.write(out.field(6, Wire::Struct)).stop(),
            Self::Time(time) => time.write(out.field(7, Wire::Struct), 1).stop(),
            Self::DateTime(date, time) => time.write(date.write(out.field(8, Wire::Struct)), 4).stop(),
            Self::List(items) => {
                out.field(12, Wire::Struct).field(1, Wire::List).list(Wire::Struct, items.len());
                items.iter().for_each(|item| item.write(out));
                out.stop()
            }
            Self::Geography(shape) => shape.write(out.field(16, Wire::Struct)),
            Self::Duration(duration) => {
                out.field(17, Wire::Struct).field(1, Wire::I64).i64(duration.seconds);
                out.field(2, Wire::I32).i32(duration.micros).field(3, Wire::I32).i32(duration.months).stop()
            }
        }
        .stop();
    }

    pub fn into_owned(self) -> Value<'static> {
        match self {
            Self::Empty => Value::Empty,
            Self::Null => Value::Null,
            Self::BadNull(kind) => Value::BadNull(kind),
            Self::Bool(value) => Value::Bool(value),
            Self::Int(value) => Value::Int(value),
            Self::Float(value) => Value::Float(value),
            Self::Bytes(bytes) => Value::Bytes(Cow::Owned(bytes.into_owned())),
            Self::Date(date) => Value::Date(date),
            Self::Time(time) => Value::Time(time),
            Self::DateTime(date, time) => Value::DateTime(date, time),
            Self::Duration(duration) => Value::Duration(duration),
            Self::Geography(shape) => Value::Geography(Cow::Owned(shape.into_owned())),
            Self::List(items) => Value::List(items.into_iter().map(Self::into_owned).collect()),
            Self::Other => Value::Other,
        }
    }

    /// Its text, if it is text in UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Bytes(bytes) = self { str::from_utf8(bytes).ok() } else { None }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Int(value) = self { Some(*value) } else { None }
    }
}

impl Date {
    #[inline]
    fn read(reader: &mut Reader) -> Parsed<Self> {
        Ok(Self {
            year: reader.expect(1, Wire::I16)?.i16()?,
            month: reader.expect(2, Wire::Byte)?.byte()?,
            day: reader.expect(3, Wire::Byte)?.byte()?,
        })
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>) -> &mut Vec<u8> {
        out.field(1, Wire::I16).raw(&self.year.to_be_bytes());
        out.field(2, Wire::Byte).raw(&[self.month]).field(3, Wire::Byte).raw(&[self.day])
    }
}

impl Time {
    /// `first` is the id of the hour's field.
    #[inline]
    fn read(reader: &mut Reader, first: i16) -> Parsed<Self> {
        Ok(Self {
            hour: reader.expect(first, Wire::Byte)?.byte()?,
            minute: reader.expect(first + 1, Wire::Byte)?.byte()?,
            second: reader.expect(first + 2, Wire::Byte)?.byte()?,
            micros: reader.expect(first + 3, Wire::I32)?.i32()?.cast_unsigned(),
        })
    }

    #[inline]
    fn write(self, out: &mut Vec<u8>, first: i16) -> &mut Vec<u8> {
        out.field(first, Wire::Byte).raw(&[self.hour]).field(first + 1, Wire::Byte).raw(&[self.minute]);
        out.field(first + 2, Wire::Byte).raw(&[self.second]).field(first + 3, Wire::I32).i32(self.micros.cast_signed())
    }
}

/// The server announces a polygon's rings as structs, though they are lists, and takes them in no other form.
impl Geography {
    pub(super) fn read(reader: &mut Reader) -> Parsed<Self> {
        fn point(reader: &mut Reader) -> Parsed<[f64; 2]> {
            let point = [reader.expect(1, Wire::Double)?.f64()?, reader.expect(2, Wire::Double)?.f64()?];
            reader.stop().map(|()| point)
        }
        let line = |reader: &mut Reader| reader.items(Wire::Struct, point);
        let shape = match reader.field()? {
            Some((1, Wire::Struct)) => Self::Point(point(reader.expect(1, Wire::Struct)?)?),
            Some((2, Wire::Struct)) => Self::Line(line(reader.expect(1, Wire::List)?)?),
            Some((3, Wire::Struct)) => Self::Polygon(reader.expect(1, Wire::List)?.items(Wire::Struct, line)?),
            _ => return Err(Malformed),
        };
        reader.stop()?;
        reader.stop().map(|()| shape)
    }

    fn write<'o>(&self, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
        fn point(out: &mut Vec<u8>, [x, y]: &[f64; 2]) {
            out.field(1, Wire::Double).raw(&x.to_be_bytes()).field(2, Wire::Double).raw(&y.to_be_bytes()).stop();
        }
        fn line(out: &mut Vec<u8>, points: &[[f64; 2]]) {
            out.list(Wire::Struct, points.len());
            points.iter().for_each(|at| point(out, at));
        }
        match self {
            Self::Point(at) => point(out.field(1, Wire::Struct).field(1, Wire::Struct), at),
            Self::Line(points) => line(out.field(2, Wire::Struct).field(1, Wire::List), points),
            Self::Polygon(rings) => {
                out.field(3, Wire::Struct).field(1, Wire::List).list(Wire::Struct, rings.len());
                rings.iter().for_each(|ring| line(out, ring));
            }
        }
        out.stop().stop()
    }
}
