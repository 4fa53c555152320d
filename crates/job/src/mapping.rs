//! How the rows of a table become vertices, edges or other rows.

use std::collections::BTreeMap;

use graphferry_model::{IdRule, Index, Mode, Strategy, Ttl, Type};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::forms::Scalar;
use crate::{Conform, Endpoint};

/// One flow of rows. What is left out comes from the table's reserved or conventional columns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// The label, or the name of the table at the target. Default: the source table's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Label>,
    /// A source other than the phase's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Endpoint>,
    /// The table or file pattern to read. Default: the one named like the label, or the only one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// A SQL query over the source, to read in place of a table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// The types of source columns, in place of those that were inferred.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub types: IndexMap<String, Type>,
    /// New columns, as SQL expressions. Each can use those before it.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub compute: IndexMap<String, String>,
    /// A SQL condition. Rows that do not meet it are counted as filtered.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub filter: Option<String>,
    /// Columns of lists. A row becomes one row for each of their items.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub unfold: Vec<String>,
    /// Fits the rows to the label as the target has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conform: Option<Conform>,
    /// The columns that identify a vertex, or an edge that has an id of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Columns>,
    /// How vertex ids are stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<IdRule>,
    /// The vertex that an edge leaves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<End>,
    /// The vertex that an edge reaches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<End>,
    /// The columns that tell parallel edges apart, `~row` to keep every row, or `[]` to let the
    /// last row of a pair win. For a table of a database, the columns that identify a row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Columns>,
    /// The columns that become properties. Default: all that are not ids, ends or labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub properties: Option<Properties>,
    /// Columns that do not become properties.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub exclude: Vec<String>,
    /// The column that says `upsert` or `delete` for each row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    /// What the writes do. Default: the job's mode.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    /// Properties that combine with their stored value, and how.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub update: BTreeMap<String, Strategy>,
    /// When the label's elements expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Ttl>,
    /// A property that gets the time of each write. A `ttl` counts from it, and `sync` renews it in time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// Indexes to build after the load.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub indexes: Vec<Index>,
    /// Settings that only this kind of target knows.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub options: BTreeMap<String, String>,
}

/// A label: the same for all rows, or read from a column.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Label {
    /// This one.
    Fixed(String),
    /// Each row's value in a column.
    Column {
        /// The column.
        column: String,
    },
}

/// One end of an edge; a file can give its id alone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct End {
    /// The vertex's label. Default: the label that has this id.
    pub label: Option<Label>,
    /// The columns that hold the vertex's id.
    pub id: Columns,
}

/// Column names; a file can give a single one without a list.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Columns(pub Vec<String>);

/// The column of each property, by the property's name; a file can give a list of names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Properties(pub IndexMap<String, String>);
