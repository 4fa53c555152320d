//! NebulaGraph's values, and their Thrift form.

use std::borrow::Cow;

use super::Failure;
use super::thrift::{Reader, Writer};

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

impl<'a> Value<'a> {
    pub fn read(reader: &mut Reader<'a>) -> Result<Self, Failure> {
        todo!()
    }

    #[inline]
    pub fn write(&self, out: &mut Vec<u8>) {
        todo!()
    }

    pub fn into_owned(self) -> Value<'static> {
        todo!()
    }

    /// Its text, if it is text in UTF-8.
    pub fn as_str(&self) -> Option<&str> {
        todo!()
    }

    pub fn as_int(&self) -> Option<i64> {
        todo!()
    }
}
