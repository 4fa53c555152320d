//! What metad keeps: spaces, schemas, indexes and users.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use super::fault::{Code, Fault, Result};
use super::geography::SHAPES;
use super::ngql::Expr;
use super::value::{NULL, Name, Value};

#[derive(Debug, Clone, Default)]
pub struct Catalog {
    pub spaces: BTreeMap<Name, Arc<Space>>,
    pub users: BTreeMap<Name, User>,
}

#[derive(Debug, Clone, Default)]
pub struct User {
    pub password: String,
    /// By the id of the space.
    pub roles: BTreeMap<i32, Role>,
}

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub enum Role {
    Guest,
    User,
    Dba,
    Admin,
    God,
}

impl Catalog {
    pub fn space_by_id(&self, id: i32) -> Option<&Arc<Space>> {
        self.spaces.values().find(|space| space.id == id)
    }

    pub fn role(&self, user: &str, space: i32) -> Option<Role> {
        if user == "root" { Some(Role::God) } else { self.users.get(user)?.roles.get(&space).copied() }
    }
}

#[derive(Debug, Clone)]
pub struct Space {
    pub id: i32,
    pub name: Name,
    pub partitions: u32,
    pub replicas: usize,
    /// `Int64` or `Fixed`.
    pub vid: Kind,
    pub comment: Option<String>,
    pub labels: BTreeMap<Name, Arc<Label>>,
    pub indexes: Vec<Index>,
    /// The last id that a label or an index got.
    pub last_id: i32,
}

/// What a label or an index is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Of {
    Tag,
    Edge,
}

impl Of {
    pub fn pick<T>(self, tag: T, edge: T) -> T {
        if self == Self::Tag { tag } else { edge }
    }
}

impl Space {
    pub fn labels(&self, of: Of) -> impl Iterator<Item = &Arc<Label>> {
        self.labels.values().filter(move |label| label.of == of)
    }

    pub fn indexes(&self, of: Of) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(move |index| index.of == of)
    }

    pub fn label(&self, of: Of, name: &str) -> Option<&Arc<Label>> {
        self.labels.get(name).filter(|label| label.of == of)
    }

    /// A label, or the failure of asking metad for it.
    pub fn described(&self, of: Of, name: &str) -> Result<&Arc<Label>> {
        self.label(of, name).ok_or_else(|| Fault::failed(format_args!("{of:?}NotFound: {of:?} not existed!")))
    }

    /// A label, or the failure of graphd's own search for it.
    pub fn cached(&self, of: Of, name: &str) -> Result<&Arc<Label>> {
        self.label(of, name).ok_or_else(|| Fault::failed(format_args!("{of:?}NotFound: {of:?}Name `{name}`")))
    }

    /// A label as storaged looks for it. The id of a reverse edge is negative.
    pub fn numbered(&self, of: Of, id: i32) -> Result<&Arc<Label>, Code> {
        let id = of.pick(id, id.wrapping_abs());
        self.labels(of).find(|label| label.id == id).ok_or(of.pick(Code::NoTag, Code::NoEdge))
    }

    pub fn index(&self, of: Of, name: &str) -> Result<&Index> {
        self.indexes(of)
            .find(|index| &*index.name == name)
            .ok_or_else(|| Fault::failed("IndexNotFound: Index not existed!"))
    }

    pub fn next_id(&mut self) -> i32 {
        self.last_id += 1;
        self.last_id
    }
}

#[derive(Debug, Clone)]
pub struct Label {
    pub id: i32,
    pub of: Of,
    pub name: Name,
    /// Every version, from 0.
    pub versions: Vec<Schema>,
}

impl Label {
    pub fn schema(&self) -> &Schema {
        self.versions.last().expect("a label has a version")
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.schema().columns.iter().find(|column| &*column.name == name)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Schema {
    pub columns: Vec<Column>,
    pub ttl_duration: Option<i64>,
    pub ttl_column: Option<String>,
    pub comment: Option<String>,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub name: Name,
    pub kind: Kind,
    pub nullable: bool,
    pub default: Option<Expr>,
    pub comment: Option<String>,
}

impl Column {
    /// What it holds when it is not given.
    pub fn fallback(&self) -> Option<Value> {
        self.default.as_ref().map(|default| default.eval(&[])).or(self.nullable.then_some(NULL))
    }
}

#[derive(Debug, Clone)]
pub struct Index {
    pub id: i32,
    pub of: Of,
    pub name: Name,
    pub label: Name,
    /// Strings are `Fixed` here.
    pub fields: Vec<Column>,
    /// Each as `name = value`.
    pub parameters: Vec<String>,
    pub comment: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    Float,
    Double,
    String,
    Fixed(u16),
    Timestamp,
    Duration,
    Date,
    Time,
    DateTime,
    /// An index of [`SHAPES`].
    Geography(u8),
}

/// Each kind with its name, its number in Thrift and the bytes of its slot in a row.
pub const KINDS: [(Kind, &str, i32, usize); 15] = [
    (Kind::Bool, "bool", 1, 1),
    (Kind::Int8, "int8", 8, 1),
    (Kind::Int16, "int16", 9, 2),
    (Kind::Int32, "int32", 10, 4),
    (Kind::Int64, "int64", 2, 8),
    (Kind::Float, "float", 4, 4),
    (Kind::Double, "double", 5, 8),
    (Kind::String, "string", 6, 8),
    (Kind::Fixed(0), "fixed_string", 7, 0),
    (Kind::Timestamp, "timestamp", 21, 8),
    (Kind::Duration, "duration", 23, 16),
    (Kind::Date, "date", 24, 4),
    (Kind::Time, "time", 26, 7),
    (Kind::DateTime, "datetime", 25, 11),
    (Kind::Geography(0), "geography", 31, 8),
];

impl Kind {
    fn facts(self) -> &'static (Self, &'static str, i32, usize) {
        let same = |facts: &&(Self, _, _, _)| std::mem::discriminant(&facts.0) == std::mem::discriminant(&self);
        KINDS.iter().find(same).expect("every kind is listed")
    }

    pub fn number(self) -> i32 {
        self.facts().2
    }

    pub fn width(self) -> usize {
        match self {
            Self::Fixed(width) => width.into(),
            // The commonest need no search, which counts in a debug build.
            Self::Int64 | Self::Double | Self::String => 8,
            _ => self.facts().3,
        }
    }
}

impl Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.facts().1)?;
        match *self {
            Self::Fixed(width) => write!(out, "({width})"),
            Self::Geography(shape @ 1..) => write!(out, "({})", SHAPES[usize::from(shape)]),
            _ => Ok(()),
        }
    }
}
