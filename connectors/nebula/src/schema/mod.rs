//! Spaces, tags, edge types and indexes, as graphd shows them.

use graphferry_connector::{Context, Load, Options, SinkPlan};
use graphferry_model::{EdgeKey, IdRule, Result, Role, Table, Ttl, Type};

use crate::wire::{Graphd, Value};

/// The type of a space's vertex ids.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VidType {
    Int,
    /// At most this many bytes.
    Text(u16),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Space {
    pub partitions: u32,
    pub replicas: u32,
    pub vid: VidType,
    pub comment: Option<String>,
}

/// The type of a property.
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

/// What a property gets when a write leaves it out.
#[derive(Debug, Clone, PartialEq)]
pub enum Fallback {
    Constant(Value<'static>),
    /// An nGQL expression such as `now()`.
    Expression(String),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Property {
    pub name: String,
    pub kind: Kind,
    pub nullable: bool,
    pub default: Option<Fallback>,
    /// The user's comment, without our mark.
    pub comment: Option<String>,
    /// The type that it is read as: that of its kind, or the one that we stored in it in another form.
    pub ty: Type,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Index {
    pub name: String,
    /// Each property, with the bytes that are indexed of a string.
    pub fields: Vec<(String, Option<u16>)>,
    pub comment: Option<String>,
}

/// A tag or an edge type.
#[derive(Debug, Clone, PartialEq)]
pub struct Label {
    /// `Vertices` or `Edges`.
    pub role: Role,
    pub name: String,
    /// In the order of a stored row.
    pub properties: Vec<Property>,
    pub ttl: Option<Ttl>,
    pub indexes: Vec<Index>,
    /// The user's comment, without our mark.
    pub comment: Option<String>,
    pub rules: Rules,
}

/// What we keep in a label's comment, so that tomorrow's load agrees with today's.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules {
    /// `Global` or `Prefixed`.
    pub ids: IdRule,
    /// The type of its ids, where that is not the space's.
    pub id_type: Option<Type>,
    /// Its ids, or its ends, are stored as `hash(text)`.
    pub hashed: bool,
    /// What identifies an edge; `None` for a label that we did not make. The rank is 0 without a `~key` or
    /// `~id`, the number itself if that is a `long`, and otherwise a hash of its text.
    pub key: Option<EdgeKey>,
    /// The property that keeps an edge's `~id` or `~key`, or a vertex's `~id`, that cannot be read back otherwise.
    pub kept_in: Option<String>,
}

/// A space and all of its labels.
#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    pub space: Space,
    pub labels: Vec<Label>,
}

impl Schema {
    /// Reads it through graphd; `None` if there is no such space.
    pub fn fetch(graphd: &Graphd) -> Result<Option<Self>> {
        todo!()
    }

    pub fn label(&self, role: Role, name: &str) -> Option<&Label> {
        self.labels.iter().find(|label| label.role == role && label.name == name)
    }

    /// A label as a sink describes it, with no `rows`.
    pub fn target_table(&self, label: &Label) -> Table {
        todo!()
    }

    /// A label as a source gives it: the reserved columns, then the properties but `kept_in`, with `native`.
    pub fn source_table(&self, label: &Label) -> Table {
        todo!()
    }
}

/// The options that shape a new space and new labels.
#[derive(Debug, Clone, Default)]
pub struct Wishes {}

impl Wishes {
    pub fn take(options: &mut Options) -> Result<Self> {
        todo!()
    }
}

/// The schema that some loads need, and how it differs from the server's.
pub struct Design {
    /// As it will be, new indexes included.
    pub schema: Schema,
    /// What will be created or stored in another form, one sentence each.
    pub notes: Vec<String>,
}

impl Design {
    /// Changes nothing at the server. A mismatch is a usage error. The loads keep their own types.
    pub fn new(graphd: &Graphd, wishes: &Wishes, loads: &[Load]) -> Result<Self> {
        todo!()
    }

    /// Creates the space, labels and properties, waits until every daemon knows them, and gives the schema as
    /// it is now. Safe to repeat.
    pub fn apply(&self, graphd: &Graphd, context: &Context) -> Result<Schema> {
        todo!()
    }

    /// Creates and builds the new indexes; with `all`, builds the loaded labels' old ones too. Safe to repeat.
    pub fn build_indexes(&self, graphd: &Graphd, context: &Context, all: bool) -> Result<()> {
        todo!()
    }
}

/// Runs a statement that starts a job, such as `SUBMIT JOB INGEST`, and waits until that has finished.
pub fn run_job(graphd: &Graphd, context: &Context, statement: &str) -> Result<()> {
    todo!()
}
