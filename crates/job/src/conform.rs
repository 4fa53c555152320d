//! Rows that are fitted to a label that the target already has.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Columns;
use crate::forms::Scalar;

/// How columns become whole elements of a stored label, which gives the id rule, the ends, the key and the types.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Conform {
    /// Names for the table's columns, by position, in place of their own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub header: Vec<String>,
    /// The only columns that become properties. Default: all that the mapping does not `exclude`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub only: Vec<String>,
    /// The property of each column that has another name.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Scalar>")]
    pub rename: IndexMap<String, String>,
    /// For some columns, what to put in place of some values.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, Scalar>>")]
    pub values: IndexMap<String, IndexMap<String, String>>,
    /// Values that mean null, for a property that can be null.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub nulls: Vec<String>,
    /// Java patterns that dates are tried with, or `millis` for milliseconds since 1970. Default: ISO 8601.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Columns")]
    pub date_formats: Vec<String>,
    /// The zone of times that name none. Default: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_zone: Option<String>,
    /// How lists are written as text. Default: with `|` between items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list: Option<ListFormat>,
    /// Whole numbers from 2^63 up to 2^64 become the `long` that has the same bits.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unsigned: bool,
}

/// How a list is written as text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListFormat {
    /// What it starts with.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub start: String,
    /// What it ends with.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub end: String,
    /// What is between two items.
    pub separator: String,
    /// The items that are left out.
    #[schemars(with = "Columns")]
    pub skip: Vec<String>,
}

impl Conform {
    /// The date format of milliseconds since 1970.
    pub const MILLIS: &str = "millis";
}

impl Default for ListFormat {
    fn default() -> Self {
        Self { start: String::new(), end: String::new(), separator: "|".to_owned(), skip: vec![String::new()] }
    }
}
