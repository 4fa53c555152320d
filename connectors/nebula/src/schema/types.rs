//! NebulaGraph's types, their names, and how they match ours.

use std::fmt;
use std::str::FromStr;

use graphferry_model::Type;
use serde::{Deserialize, Serialize};

/// The most bytes of a `FIXED_STRING`.
pub const MAX_FIXED: u16 = i16::MAX as u16;

/// The type of a space's vertex ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum VidType {
    Int,
    /// At most this many bytes.
    Text(u16),
}

/// The type of a property.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Kind {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Float,
    Double,
    String,
    FixedString(u16),
    /// Seconds since 1970.
    Timestamp,
    Duration,
    Date,
    Time,
    DateTime,
    Geography(Option<Shape>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Point,
    Line,
    Polygon,
}

/// Each kind but `fixed_string`, with its name and the type that it is read as. A type is stored in its first kind.
static KINDS: [(Kind, &str, Type); 17] = [
    (Kind::Bool, "bool", Type::Bool),
    (Kind::Int8, "int8", Type::Int8),
    (Kind::Int16, "int16", Type::Int16),
    (Kind::Int32, "int32", Type::Int32),
    (Kind::Int64, "int64", Type::Int64),
    (Kind::Float, "float", Type::Float32),
    (Kind::Double, "double", Type::Float64),
    (Kind::String, "string", Type::Text),
    (Kind::Date, "date", Type::Date),
    (Kind::Time, "time", Type::Time),
    (Kind::DateTime, "datetime", Type::DateTime),
    (Kind::Timestamp, "timestamp", Type::Timestamp),
    (Kind::Duration, "duration", Type::Text),
    (Kind::Geography(None), "geography", Type::Text),
    (Kind::Geography(Some(Shape::Point)), "geography(point)", Type::Text),
    (Kind::Geography(Some(Shape::Line)), "geography(linestring)", Type::Text),
    (Kind::Geography(Some(Shape::Polygon)), "geography(polygon)", Type::Text),
];

impl Kind {
    /// The kind of a new property.
    pub(super) fn of(ty: &Type) -> Self {
        match ty {
            // The server's `timestamp` has no fractions, and starts in 1970.
            Type::Timestamp => Self::DateTime,
            _ => KINDS.iter().find(|(.., own)| own == ty).map_or(Self::String, |(kind, ..)| *kind),
        }
    }

    /// The type that it is read as, unless a mark gives another.
    pub(super) fn own_type(self) -> Type {
        KINDS.iter().find(|(kind, ..)| *kind == self).map_or(Type::Text, |(.., ty)| ty.clone())
    }

    /// Whether a property of this kind can be read as `ty`.
    pub(super) fn reads_as(self, ty: &Type) -> bool {
        self == Self::of(ty) || self.own_type() == *ty
    }
}

impl VidType {
    pub(super) fn own_type(self) -> Type {
        if self == Self::Int { Type::Int64 } else { Type::Text }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FixedString(bytes) => write!(f, "fixed_string({bytes})"),
            _ => f.write_str(KINDS.iter().find(|(kind, ..)| kind == self).map_or("", |(_, name, _)| name)),
        }
    }
}

impl fmt::Display for VidType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Int => Kind::Int64.fmt(f),
            Self::Text(bytes) => Kind::FixedString(bytes).fmt(f),
        }
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let lower = name.to_ascii_lowercase();
        let fixed = || {
            let bytes = lower.strip_prefix("fixed_string(")?.strip_suffix(')')?.parse().ok()?;
            (bytes <= MAX_FIXED).then_some(Self::FixedString(bytes))
        };
        let named = KINDS.iter().find(|(_, known, _)| *known == lower).map(|(kind, ..)| *kind);
        named.or_else(fixed).ok_or_else(|| format!("the type `{name}` is not supported"))
    }
}

impl FromStr for VidType {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.parse() {
            Ok(Kind::Int64) => Ok(Self::Int),
            Ok(Kind::FixedString(bytes @ 1..)) => Ok(Self::Text(bytes)),
            _ => Err(format!("ids are `int64`, or `fixed_string(N)` with N from 1 to {MAX_FIXED}")),
        }
    }
}

impl TryFrom<String> for Kind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl TryFrom<String> for VidType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Kind> for String {
    fn from(kind: Kind) -> Self {
        kind.to_string()
    }
}

impl From<VidType> for String {
    fn from(vid: VidType) -> Self {
        vid.to_string()
    }
}
