//! The types that users name, and their Arrow forms.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::Error;

/// The key of the field metadata that tells apart types with the same Arrow form.
const TYPE_METADATA: &str = "graphferry.type";

/// The type of a column. Any value can be null.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Type {
    /// `boolean`.
    Bool,
    /// `byte`.
    Int8,
    /// `short`.
    Int16,
    /// `int`.
    Int32,
    /// `long`.
    Int64,
    /// `float`.
    Float32,
    /// `double`.
    Float64,
    /// `decimal(precision,scale)`, as `Decimal128`.
    Decimal(u8, i8),
    /// `string`, as `Utf8`.
    Text,
    /// `binary`.
    Bytes,
    /// `date`, as `Date32`.
    Date,
    /// `time` of day, in microseconds.
    Time,
    /// `datetime` on a wall clock, in microseconds and with no zone.
    DateTime,
    /// `timestamp`: an instant, in microseconds and in UTC.
    Timestamp,
    /// `uuid`, as lower-case hyphenated text.
    Uuid,
    /// `json`, as the text of one JSON value.
    Json,
    /// `list<T>`.
    List(Box<Type>),
    /// `set<T>`: a list whose order means nothing.
    Set(Box<Type>),
    /// Any other Arrow type. Files and bundles carry it unchanged; other targets get its text.
    Arrow(DataType),
}

/// The scalar types by name. A type's first name is the one that is printed.
const NAMES: &[(&str, Type)] = &[
    ("boolean", Type::Bool),
    ("bool", Type::Bool),
    ("byte", Type::Int8),
    ("int8", Type::Int8),
    ("short", Type::Int16),
    ("int16", Type::Int16),
    ("int", Type::Int32),
    ("int32", Type::Int32),
    ("integer", Type::Int32),
    ("long", Type::Int64),
    ("int64", Type::Int64),
    ("bigint", Type::Int64),
    ("float", Type::Float32),
    ("double", Type::Float64),
    ("string", Type::Text),
    ("text", Type::Text),
    ("binary", Type::Bytes),
    ("bytes", Type::Bytes),
    ("blob", Type::Bytes),
    ("date", Type::Date),
    ("time", Type::Time),
    ("datetime", Type::DateTime),
    ("timestamp", Type::Timestamp),
    ("uuid", Type::Uuid),
    ("json", Type::Json),
];

impl Type {
    /// Maps, whose keys are never null.
    pub fn map(key: &Self, value: &Self) -> Self {
        let entry = vec![Field::new("key", key.arrow(), false), value.field("value")];
        Self::Arrow(DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false))
    }

    /// The type of the arrays that hold such values.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Int8 => DataType::Int8,
            Self::Int16 => DataType::Int16,
            Self::Int32 => DataType::Int32,
            Self::Int64 => DataType::Int64,
            Self::Float32 => DataType::Float32,
            Self::Float64 => DataType::Float64,
            Self::Decimal(precision, scale) => DataType::Decimal128(*precision, *scale),
            Self::Text | Self::Uuid | Self::Json => DataType::Utf8,
            Self::Bytes => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::DateTime => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            Self::List(item) | Self::Set(item) => DataType::List(Arc::new(Field::new_list_field(item.arrow(), true))),
            Self::Arrow(data_type) => data_type.clone(),
        }
    }

    /// A field that [`Type::of_field`] reads back as this type.
    pub fn field(&self, name: &str) -> Field {
        let field = Field::new(name, self.arrow(), true);
        if Self::of(field.data_type()) == *self {
            return field;
        }
        field.with_metadata(HashMap::from([(TYPE_METADATA.to_owned(), self.to_string())]))
    }

    /// The type that holds every value of an Arrow type. Its own Arrow form can differ (plain for
    /// dictionaries and views, wider for unsigned numbers and coarse times): [`crate::cast`] converts.
    pub fn of(data_type: &DataType) -> Self {
        use DataType as D;
        use TimeUnit::Nanosecond;
        match data_type {
            D::Boolean => Self::Bool,
            D::Int8 => Self::Int8,
            D::Int16 | D::UInt8 => Self::Int16,
            D::Int32 | D::UInt16 => Self::Int32,
            D::Int64 | D::UInt32 => Self::Int64,
            D::Float16 | D::Float32 => Self::Float32,
            D::Float64 => Self::Float64,
            D::Decimal32(p, s) | D::Decimal64(p, s) | D::Decimal128(p, s) => Self::Decimal(*p, *s),
            D::Null | D::Utf8 | D::LargeUtf8 | D::Utf8View => Self::Text,
            D::Binary | D::LargeBinary | D::BinaryView | D::FixedSizeBinary(_) => Self::Bytes,
            D::Date32 => Self::Date,
            D::Time32(_) | D::Time64(TimeUnit::Microsecond) => Self::Time,
            D::Date64 => Self::DateTime,
            D::Timestamp(unit, None) if *unit != Nanosecond => Self::DateTime,
            D::Timestamp(unit, Some(_)) if *unit != Nanosecond => Self::Timestamp,
            D::List(item) | D::LargeList(item) | D::FixedSizeList(item, _) => {
                Self::List(Box::new(Self::of(item.data_type())))
            }
            D::Dictionary(_, values) => Self::of(values),
            other => Self::Arrow(other.clone()),
        }
    }

    /// Like [`Type::of`], and knows the types that [`Type::field`] marked.
    pub fn of_field(field: &Field) -> Self {
        let plain = Self::of(field.data_type());
        let marked = field.metadata().get(TYPE_METADATA).and_then(|name| name.parse::<Self>().ok());
        marked.filter(|marked| marked.arrow() == plain.arrow()).unwrap_or(plain)
    }

    /// Whether its values are whole numbers.
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64)
    }

    /// The type of the same kind that serves for the values of both, if there is one.
    pub fn widen(&self, other: &Self) -> Option<Self> {
        const LADDERS: [&[Type]; 3] = [
            &[Type::Int8, Type::Int16, Type::Int32, Type::Int64, Type::Float64],
            &[Type::Float32, Type::Float64],
            &[Type::Date, Type::DateTime],
        ];
        match (self, other) {
            _ if self == other => Some(self.clone()),
            (Self::List(a), Self::List(b)) => Some(Self::List(Box::new(a.widen(b)?))),
            (Self::Set(a), Self::Set(b)) => Some(Self::Set(Box::new(a.widen(b)?))),
            _ => LADDERS.iter().find_map(|ladder| {
                let rung = |ty| ladder.iter().position(|step| step == ty);
                Some(ladder[rung(self)?.max(rung(other)?)].clone())
            }),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal(precision, scale) => write!(f, "decimal({precision},{scale})"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Set(item) => write!(f, "set<{item}>"),
            Self::Arrow(data_type) => write!(f, "arrow:{data_type}"),
            scalar => f.write_str(NAMES.iter().find(|(_, ty)| ty == scalar).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for Type {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        const MAX_NESTING: usize = 32;
        let name = name.trim();
        let inside = |open: &str, close: &str| {
            let (start, rest) = name.split_at_checked(open.len())?;
            rest.strip_suffix(close).filter(|_| start.eq_ignore_ascii_case(open))
        };
        let decimal = |arguments: &str| {
            let (precision, scale) = arguments.split_once(',').unwrap_or((arguments, "0"));
            let (precision, scale): (u8, i8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && i16::from(scale) <= i16::from(precision))
                .then_some(Self::Decimal(precision, scale))
        };
        if name.matches('<').count() > MAX_NESTING {
            return Err(Error::usage(format!("a type can be nested at most {MAX_NESTING} deep")));
        }
        if let Some(item) = inside("list<", ">") {
            return Ok(Self::List(Box::new(item.parse()?)));
        }
        if let Some(item) = inside("set<", ">") {
            return Ok(Self::Set(Box::new(item.parse()?)));
        }
        let scalar = NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, ty)| ty.clone());
        scalar
            .or_else(|| decimal(inside("decimal(", ")")?))
            .or_else(|| inside("arrow:", "")?.parse().ok().map(Self::Arrow))
            .ok_or_else(|| {
                let forms = ["decimal(18,2)", "list<string>", "set<string>"];
                Error::unknown("type", name, NAMES.iter().map(|(known, _)| *known).chain(forms))
            })
    }
}

impl TryFrom<String> for Type {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map_err(|error: Error| match error.help {
            Some(help) => format!("{}; {help}", error.message),
            None => error.message,
        })
    }
}

impl From<Type> for String {
    fn from(ty: Type) -> Self {
        ty.to_string()
    }
}

impl JsonSchema for Type {
    fn schema_name() -> Cow<'static, str> {
        "Type".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({
            "type": "string",
            "examples": ["string", "long", "double", "boolean", "date", "timestamp", "decimal(18,2)", "list<int>"],
        })
    }
}
