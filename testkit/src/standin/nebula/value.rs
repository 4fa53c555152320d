//! The server's values, and their Thrift and text forms.

use std::fmt::{self, Display};
use std::sync::Arc;

use super::geography::Geography;
use super::time::{Date, Time};
use crate::fields;
use crate::standin::thrift::{BINARY, STRUCT, Thrift};

pub type Name = Arc<str>;
pub type Props = Arc<[(Name, Value)]>;

#[derive(Debug, Clone, Default, PartialEq, PartialOrd)]
pub enum Value {
    #[default]
    Empty,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Vec<u8>),
    Date(Date),
    Time(Time),
    DateTime(Date, Time),
    /// Seconds, microseconds and months.
    Duration(i64, i32, i32),
    Geography(Geography),
    List(Arc<[Value]>),
    Set(Arc<[Value]>),
    Map(Props),
    Vertex(Arc<Vertex>),
    Edge(Arc<Edge>),
    /// A path of one step.
    Path(Arc<Vertex>, Arc<Edge>, Arc<Vertex>),
    /// Zero, or the number of an error.
    Null(i32),
}

pub const NULL: Value = Value::Null(0);
pub const BAD_DATA: Value = Value::Null(2);
pub const BAD_TYPE: Value = Value::Null(3);

#[derive(Debug, PartialEq, PartialOrd)]
pub struct Vertex {
    pub id: Value,
    pub tags: Vec<(Name, Props)>,
}

/// An edge as the vertex `from` keeps it.
#[derive(Debug, PartialEq, PartialOrd)]
pub struct Edge {
    pub from: Value,
    pub to: Value,
    pub forward: bool,
    pub name: Name,
    pub rank: i64,
    pub props: Props,
}

/// The value that a name has.
pub fn named<'a, T>(pairs: &'a [(Name, T)], name: &str) -> Option<&'a T> {
    pairs.iter().rfind(|pair| &*pair.0 == name).map(|pair| &pair.1)
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl From<Option<String>> for Value {
    fn from(text: Option<String>) -> Self {
        text.map_or(Self::Empty, Self::from)
    }
}

impl Value {
    /// Reads what can be a property or a parameter.
    pub fn from_thrift(union: &Thrift) -> Self {
        let Some((id, inner)) = union.fields().first() else { return Self::Empty };
        let at = |id| inner.at(id).int();
        let date = || Date { year: at(1) as i16, month: at(2) as u8, day: at(3) as u8 };
        let time = |id| Time {
            hour: at(id) as u8,
            minute: at(id + 1) as u8,
            second: at(id + 2) as u8,
            micros: at(id + 3) as i32,
        };
        match (id, inner) {
            (1, Thrift::I32(kind)) => Self::Null(*kind),
            (2, Thrift::Bool(value)) => Self::Bool(*value),
            (3, Thrift::I64(value)) => Self::Int(*value),
            (4, Thrift::Double(value)) => Self::Float(*value),
            (5, Thrift::Binary(bytes)) => Self::Text(bytes.clone()),
            (6, _) => Self::Date(date()),
            (7, _) => Self::Time(time(1)),
            (8, _) => Self::DateTime(date(), time(4)),
            (12, _) => Self::List(inner.at(1).items().iter().map(Self::from_thrift).collect()),
            (16, _) => Self::Geography(Geography::from_thrift(inner)),
            (17, _) => Self::Duration(at(1), at(2) as i32, at(3) as i32),
            _ => Self::Empty,
        }
    }

    pub fn to_thrift(&self) -> Thrift {
        let map = |props: &Props| {
            Thrift::Map(
                BINARY,
                STRUCT,
                props.iter().map(|(name, value)| ((**name).into(), value.to_thrift())).collect(),
            )
        };
        let vertex = |vertex: &Vertex| {
            let tags = vertex.tags.iter().map(|(name, props)| fields![&**name, map(props)]);
            fields![vertex.id.to_thrift(), Thrift::structs(tags)]
        };
        let sign = |edge: &Edge| if edge.forward { 1 } else { -1 };
        let (id, inner) = match self {
            Self::Empty => return fields![],
            Self::Null(kind) => (1, Thrift::I32(*kind)),
            Self::Bool(value) => (2, Thrift::Bool(*value)),
            Self::Int(value) => (3, Thrift::I64(*value)),
            Self::Float(value) => (4, Thrift::Double(*value)),
            Self::Text(bytes) => (5, Thrift::Binary(bytes.clone())),
            Self::Date(d) => (6, fields![d.year, d.month as i8, d.day as i8]),
            Self::Time(t) => (7, fields![t.hour as i8, t.minute as i8, t.second as i8, t.micros]),
            Self::DateTime(d, t) => {
                (8, fields![d.year, d.month as i8, d.day as i8, t.hour as i8, t.minute as i8, t.second as i8, t.micros])
            }
            Self::Vertex(value) => (9, vertex(value)),
            Self::Edge(e) => {
                (10, fields![e.from.to_thrift(), e.to.to_thrift(), sign(e), &*e.name, e.rank, map(&e.props)])
            }
            Self::Path(from, e, to) => (
                11,
                fields![vertex(from), Thrift::structs([fields![vertex(to), sign(e), &*e.name, e.rank, map(&e.props)]])],
            ),
            Self::List(items) => (12, fields![Thrift::structs(items.iter().map(Self::to_thrift))]),
            Self::Map(props) => (13, fields![map(props)]),
            Self::Set(items) => (14, fields![Thrift::Set(STRUCT, items.iter().map(Self::to_thrift).collect())]),
            Self::Geography(shape) => (16, shape.to_thrift()),
            Self::Duration(seconds, micros, months) => (17, fields![*seconds, *micros, *months]),
        };
        Thrift::Struct(vec![(id, inner)])
    }
}

/// As the server prints it in messages and in SHOW CREATE, with nothing escaped.
impl Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Null(_) => out.write_str("NULL"),
            Self::Bool(value) => value.fmt(out),
            Self::Int(value) => value.fmt(out),
            Self::Float(value) if value.is_infinite() => out.write_str(&value.to_string().replace("inf", "Infinity")),
            Self::Float(value) if *value != 0.0 && !(1e-6..1e21).contains(&value.abs()) => write!(out, "{value:E}"),
            Self::Float(value) => value.fmt(out),
            Self::Text(bytes) => write!(out, "\"{}\"", String::from_utf8_lossy(bytes)),
            Self::Date(date) => date.fmt(out),
            Self::Time(time) => time.fmt(out),
            Self::DateTime(date, time) => write!(out, "{date}T{time}"),
            Self::Duration(seconds, micros, months) => write!(out, "P{months}MT{seconds}.{micros:06}000S"),
            Self::Geography(shape) => shape.fmt(out),
            Self::List(items) => write!(out, "[{}]", joined(items.iter(), ",")),
            other => write!(out, "{other:?}"),
        }
    }
}

pub fn joined(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// A result. One without columns is no result at all.
#[derive(Debug, Default)]
pub struct Table {
    pub columns: Vec<Name>,
    pub rows: Vec<Vec<Value>>,
}

/// A row of values.
macro_rules! row {
    ($($value:expr),* $(,)?) => { vec![$($crate::standin::nebula::value::Value::from($value)),*] };
}
pub(super) use row;

impl Table {
    pub fn new(columns: &[&str], rows: impl IntoIterator<Item = Vec<Value>>) -> Self {
        Self { columns: columns.iter().map(|&name| name.into()).collect(), rows: rows.into_iter().collect() }
    }

    pub fn to_thrift(&self) -> Thrift {
        let rows = self.rows.iter().map(|row| fields![Thrift::structs(row.iter().map(Value::to_thrift))]);
        fields![Thrift::texts(&self.columns), Thrift::structs(rows)]
    }
}
