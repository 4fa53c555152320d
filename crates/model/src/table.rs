//! Tables, and what a graph's schema says about its labels.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Type, column};

/// What the rows of a table are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Plain rows.
    #[default]
    Rows,
    /// Vertices, with an `~id`.
    Vertices,
    /// Edges, with a `~from` and a `~to`.
    Edges,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Rows => "rows",
            Self::Vertices => "vertices",
            Self::Edges => "edges",
        })
    }
}

/// One column of a table.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name; see [`column`] for the reserved ones.
    pub name: String,
    /// The type of its values.
    #[serde(rename = "type")]
    pub ty: Type,
    /// The store refuses a row without a value here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub required: bool,
    /// The type was worked out from text, so the source can also give the column as that text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inferred: bool,
    /// For a column of ids that are text, the most bytes that one has or can have, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub width: Option<u32>,
    /// A second type that the store takes for it as it is, such as seconds for a timestamp.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub also: Option<Type>,
    /// For times, the seconds east of UTC in which the store reads those that have no zone. Text can then give any
    /// form that the store takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub utc_offset: Option<i32>,
}

impl Column {
    /// An optional column of a declared type.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, required: false, inferred: false, width: None, also: None, utc_offset: None }
    }
}

/// How far vertex ids are unique, and who makes them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IdRule {
    /// Not stated. Ids are kept, unless two labels turn out to share one: then they are prefixed.
    #[default]
    Auto,
    /// Unique in the whole graph, and kept as they are.
    Global,
    /// Unique within the label only, so a graph gets them prefixed.
    PerLabel,
    /// Stored as `label:id`.
    Prefixed,
    /// The target derives its id from the label and the properties that make up the id.
    PrimaryKey,
    /// The target assigns its own id, and ours is kept in an indexed property.
    Assigned,
}

impl IdRule {
    /// Whether the same id under another label is another vertex.
    pub fn is_per_label(self) -> bool {
        matches!(self, Self::PerLabel | Self::PrimaryKey | Self::Assigned)
    }
}

/// What identifies an edge, besides its label.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EdgeKey {
    /// Its two ends. A pair that comes twice in one load is rejected.
    Ends,
    /// Its two ends. Of a pair that comes twice, the later row wins.
    LastWins,
    /// Its ends and `~key`, a `long` made from its values and its number among identical rows.
    Row,
    /// Its ends and `~key`, which holds the values of these properties. With none, `~key` is a
    /// value of its own, such as a rank.
    Columns(Vec<String>),
    /// Its own `~id`. A store without edge ids keeps that as a property, beside the ends.
    Id,
}

/// The labels that an edge can join. An end is `None` where its vertex is missing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Link {
    /// The label that the edge leaves.
    pub from: Option<String>,
    /// The label that the edge reaches.
    pub to: Option<String>,
}

/// Columns whose values name a row of a table.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ForeignKey {
    /// The columns that refer.
    pub columns: Vec<String>,
    /// The table that they refer to, by the name that its source gives it.
    pub table: String,
    /// Its columns, one for each of `columns`. They need not be its primary key.
    pub references: Vec<String>,
}

/// When the elements of a label expire.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ttl {
    /// How long an element lives.
    pub seconds: u64,
    /// The time property that this is counted from. Without it, from the write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// The queries that an index serves.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum IndexKind {
    /// Equality.
    #[default]
    Exact,
    /// Comparisons.
    Range,
    /// Full text.
    Search,
    /// Equality on the first properties and comparisons on the last.
    Shard,
    /// None: it keeps the values unique.
    Unique,
}

/// An index of a label. Indexes are built after the data.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Index {
    /// Its name at the target.
    pub name: String,
    /// The indexed properties, in order.
    pub properties: Vec<String>,
    /// The queries that it serves.
    #[serde(default)]
    pub kind: IndexKind,
}

/// What a write does to the target.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Create the element, or set the mapped properties and keep the others.
    #[default]
    Upsert,
    /// Create the element; one that exists is a reject.
    Insert,
    /// Create the element; one that exists is left as it is, and counts as written.
    Skip,
    /// Set the mapped properties; a missing element is a reject.
    Update,
    /// Remove the element, and a vertex's edges with it. A missing element is already done.
    Delete,
    /// Empty the label first, then upsert.
    Replace,
}

/// How a new value of a property combines with the stored one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Add the numbers.
    Sum,
    /// Keep the bigger number or later time.
    Bigger,
    /// Keep the smaller number or earlier time.
    Smaller,
    /// Keep the items of either set.
    Union,
    /// Keep the items of both sets.
    Intersection,
    /// Put the new items after the stored ones.
    Append,
    /// Remove the new items from the stored ones.
    Eliminate,
    /// Take the new value, unless it is null.
    Override,
}

/// A table of a source, or a label of a graph.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Table {
    /// Its name. A source's tables all differ in name; a graph's, in role or name.
    pub name: String,
    /// The label of its rows, where that is not its name. A `~label` column comes before both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// What its rows are.
    pub role: Role,
    /// Its columns, in the order of a batch's arrays.
    pub columns: Vec<Column>,
    /// The rule of the vertex ids that it holds, as `~id` or as an edge's ends.
    pub ids: IdRule,
    /// The properties whose values make up a vertex's `~id`; see [`crate::id`] for several. For plain rows, the
    /// columns that identify one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub primary_key: Vec<String>,
    /// The rows of other tables that its rows refer to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub foreign_keys: Vec<ForeignKey>,
    /// What identifies an edge, where that is settled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<EdgeKey>,
    /// The labels that its edges join, where they are known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    /// When its elements expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Ttl>,
    /// Its indexes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<Index>,
    /// How many rows it holds, where that is known without reading them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// Its definition at the store that it came from, by that store's scheme: what only such a store can
    /// make use of. A bundle keeps it, so a sink must trust it no more than other input. Its list `particulars`
    /// names, for the user, what other stores lose.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub native: BTreeMap<String, serde_json::Value>,
}

impl Table {
    /// A table with nothing known but its columns.
    pub fn new(name: impl Into<String>, role: Role, columns: Vec<Column>) -> Self {
        Self { name: name.into(), role, columns, ..Self::default() }
    }

    /// The label of the rows that do not carry one.
    pub fn label(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// The column of this name.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns that are not reserved.
    pub fn properties(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !column::is_reserved(&column.name))
    }

    /// Takes the role and the id rule that its reserved columns show, if they do.
    pub fn recognise_graph(&mut self) {
        let has = |name| self.column(name).is_some();
        let ids = if has(column::SCOPE) { IdRule::PerLabel } else { IdRule::Global };
        if has(column::FROM) && has(column::TO) {
            (self.role, self.ids) = (Role::Edges, ids);
        } else if has(column::ID) {
            (self.role, self.ids) = (Role::Vertices, ids);
        }
    }

    /// Whether its rows need a [`column::SCOPE`] to read back with the same rule of ids.
    pub fn lacks_scope(&self) -> bool {
        self.ids == IdRule::PerLabel && self.column(column::SCOPE).is_none()
    }

    /// Gives edges that share their name with vertices a name of their own, as a source must. They keep their label.
    pub fn name_apart(tables: &mut [Self]) {
        for index in 0..tables.len() {
            if tables[..index].iter().any(|earlier| earlier.name == tables[index].name) {
                let mut name = tables[index].name.clone();
                while tables.iter().any(|table| table.name == name) {
                    name = format!("{name}_{}", tables[index].role);
                }
                tables[index].label = Some(std::mem::replace(&mut tables[index].name, name));
            }
        }
    }

    /// The schema of its batches.
    pub fn schema(&self) -> SchemaRef {
        Arc::new(Schema::new(self.columns.iter().map(|column| column.ty.field(&column.name)).collect::<Vec<_>>()))
    }
}
