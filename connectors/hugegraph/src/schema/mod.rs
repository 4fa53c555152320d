//! A graph's schema, in the form that the server sends and takes.

mod describe;
mod fetch;
mod native;
mod property;

use std::collections::BTreeMap;

use graphferry_model::{EdgeKey, IdRule, Index, IndexKind, Role, Type};
use indexmap::IndexSet;
pub use native::{Native, SCHEME};
pub use property::{Property, PropertyKey, is_temporal, item_type, stored_type};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The entry of a label's user data that holds its [`Memo`].
const MEMO_KEY: &str = "graphferry";
const MEMO_VERSION: u32 = 1;
/// The entry there that names the edge label of which this one holds one link.
pub const PART_OF: &str = "graphferry_part_of";

/// Everything that a graph defines.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Schema {
    #[serde(rename = "propertykeys")]
    pub keys: Vec<PropertyKey>,
    #[serde(rename = "vertexlabels")]
    pub vertices: Vec<Label>,
    #[serde(rename = "edgelabels")]
    pub edges: Vec<Label>,
    #[serde(rename = "indexlabels")]
    pub indexes: Vec<IndexLabel>,
    /// Tells the graph from others, whatever its address: the millisecond in which each vertex label was made.
    #[serde(skip)]
    pub fingerprint: Option<String>,
}

/// A vertex or edge label. The server refuses the fields of the other kind, so they are left out.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Label {
    #[serde(skip_serializing)]
    pub id: i64,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id_strategy: Option<IdStrategy>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub primary_keys: Vec<String>,
    #[serde(rename = "edgelabel_type", skip_serializing_if = "Option::is_none")]
    pub kinship: Option<Kinship>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frequency: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sort_keys: Vec<String>,
    pub properties: Vec<String>,
    pub nullable_keys: Vec<String>,
    /// In milliseconds; 0 for none.
    pub ttl: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_start_time: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enable_label_index: Option<bool>,
    pub user_data: Map<String, Value>,
}

/// Where a vertex label's ids come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum IdStrategy {
    Automatic,
    PrimaryKey,
    CustomizeString,
    CustomizeNumber,
    CustomizeUuid,
}

/// An edge label joins one pair of vertex labels. A parent has no edges of its own, and stands for
/// its sub-labels in queries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Kinship {
    Parent,
    Sub,
    #[serde(other)]
    Normal,
}

/// What we keep with a label that we made, so that a later run agrees with this one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ids: Option<IdRule>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<EdgeKey>,
    /// The property that holds `~id` or `~key`, where HugeGraph has no place for that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id_property: Option<String>,
    /// That property is also one of the user's columns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub id_is_column: bool,
    /// The parent that it was made under, which the server may forget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The types of the properties that are stored as another.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, Type>,
}

/// An index.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IndexLabel {
    pub name: String,
    base_type: String,
    base_value: String,
    index_type: String,
    pub fields: Vec<String>,
    #[serde(default, skip_serializing)]
    pub status: String,
}

const INDEX_TYPES: [(IndexKind, &str); 5] = [
    (IndexKind::Exact, "SECONDARY"),
    (IndexKind::Range, "RANGE"),
    (IndexKind::Search, "SEARCH"),
    (IndexKind::Shard, "SHARD"),
    (IndexKind::Unique, "UNIQUE"),
];

impl IndexLabel {
    pub fn new(name: String, label: &Label, kind: IndexKind, fields: Vec<String>) -> Self {
        let index_type = INDEX_TYPES.iter().filter(|(known, _)| *known == kind).map(|(_, name)| *name).collect();
        let (base_type, base_value) = (label.base_type().to_owned(), label.name.clone());
        Self { name, base_type, base_value, index_type, fields, status: String::new() }
    }

    pub fn kind(&self) -> IndexKind {
        // The server turns RANGE into RANGE_INT and the like.
        INDEX_TYPES.iter().find(|(_, name)| self.index_type.starts_with(name)).map_or(IndexKind::Exact, |known| known.0)
    }

    pub fn is_on(&self, label: &Label) -> bool {
        self.base_value == label.name && self.base_type == label.base_type()
    }
}

impl Label {
    pub fn role(&self) -> Role {
        if self.id_strategy.is_some() { Role::Vertices } else { Role::Edges }
    }

    /// Whether the server has it, and so has given it an id.
    pub fn exists(&self) -> bool {
        self.id != 0
    }

    fn base_type(&self) -> &'static str {
        if self.role() == Role::Vertices { "VERTEX_LABEL" } else { "EDGE_LABEL" }
    }

    /// Where labels of its kind are, under the graph's path.
    pub fn collection(&self) -> &'static str {
        if self.role() == Role::Vertices { "schema/vertexlabels" } else { "schema/edgelabels" }
    }

    pub fn is_parent(&self) -> bool {
        self.kinship == Some(Kinship::Parent)
    }

    /// The edge label that we split, if this one holds one of its links.
    pub fn part_of(&self) -> Option<&str> {
        self.user_data.get(PART_OF)?.as_str()
    }

    /// The name that its elements are loaded and read by.
    pub fn table_name(&self) -> &str {
        self.part_of().unwrap_or(&self.name)
    }

    /// Whether that name is its own, its table's or its parent's.
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.part_of() == Some(name) || self.parent_label.as_deref() == Some(name)
    }

    /// The parent that we gave it, if the server no longer knows.
    pub fn forgotten_parent(&self) -> Option<String> {
        self.memo().parent.filter(|_| self.parent_label.is_none())
    }

    /// The vertex labels that its edges leave and reach.
    pub fn link(&self) -> Option<(&str, &str)> {
        self.source_label.as_deref().zip(self.target_label.as_deref())
    }

    /// The properties that identify an element.
    pub fn keys(&self) -> Vec<String> {
        match self.id_strategy {
            Some(IdStrategy::Automatic) => self.memo().id_property.into_iter().collect(),
            Some(_) => self.primary_keys.clone(),
            None => self.sort_keys.clone(),
        }
    }

    /// The properties that every element must have.
    pub fn required(&self) -> impl Iterator<Item = &String> {
        self.properties.iter().filter(|name| !self.nullable_keys.contains(name))
    }

    /// Empty for a label that somebody else made.
    pub fn memo(&self) -> Memo {
        self.read_memo().unwrap_or_default()
    }

    fn read_memo(&self) -> Option<Memo> {
        let Some(text) = self.user_data.get(MEMO_KEY) else { return Some(Memo::default()) };
        serde_json::from_str(text.as_str()?).ok().filter(|memo: &Memo| memo.version == MEMO_VERSION)
    }

    pub fn edit_memo(&mut self, edit: impl FnOnce(&mut Memo)) {
        let mut memo = self.memo();
        edit(&mut memo);
        if memo != self.memo() {
            // As text, because consoles expect plain values in user data.
            let text = serde_json::json!(Memo { version: MEMO_VERSION, ..memo }).to_string();
            self.user_data.insert(MEMO_KEY.to_owned(), text.into());
        }
    }
}

impl Schema {
    pub fn key(&self, name: &str) -> Option<&PropertyKey> {
        self.keys.iter().find(|key| key.name == name)
    }

    pub fn labels(&self, role: Role) -> &[Label] {
        if role == Role::Vertices { &self.vertices } else { &self.edges }
    }

    pub fn labels_mut(&mut self, role: Role) -> &mut Vec<Label> {
        if role == Role::Vertices { &mut self.vertices } else { &mut self.edges }
    }

    pub fn label(&self, role: Role, name: &str) -> Option<&Label> {
        self.labels(role).iter().find(|label| label.name == name)
    }

    /// Each label's [`Label::table_name`], once. Vertices come first.
    pub fn table_names(&self) -> IndexSet<(Role, &str)> {
        self.vertices.iter().chain(&self.edges).map(|label| (label.role(), label.table_name())).collect()
    }

    /// The labels that hold the elements of this one: itself, its parts, or a parent's sub-labels.
    pub fn members(&self, role: Role, name: &str) -> Vec<&Label> {
        self.labels(role).iter().filter(|label| label.answers_to(name) && !label.is_parent()).collect()
    }

    pub fn indexes_on(&self, label: &Label) -> impl Iterator<Item = &IndexLabel> {
        self.indexes.iter().filter(move |index| index.is_on(label))
    }

    /// The indexes of a label that holds elements of `table`, without what a part adds to their names.
    pub fn portable_indexes(&self, label: &Label, table: &str) -> Vec<Index> {
        let link = label.link().filter(|_| label.name != table);
        let suffix = link.map(|(from, to)| format!("_{from}_{to}")).unwrap_or_default();
        let portable = |index: &IndexLabel| Index {
            name: index.name.strip_suffix(&suffix).unwrap_or(&index.name).to_owned(),
            properties: index.fields.clone(),
            kind: index.kind(),
        };
        self.indexes_on(label).map(portable).collect()
    }

    /// Some properties of a label, with their types.
    pub fn properties(&self, label: &Label, names: &[String]) -> Vec<Property> {
        let types = label.memo().types;
        let property = |key: &PropertyKey| Property::new(key, types.get(&key.name));
        names.iter().filter_map(|name| self.key(name)).map(property).collect()
    }

    /// The properties that any of these labels has.
    pub fn all_properties(&self, labels: &[&Label]) -> Vec<Property> {
        let mut all: Vec<Property> = Vec::new();
        for property in labels.iter().flat_map(|label| self.properties(label, &label.properties)) {
            if all.iter().all(|known| known.name != property.name) {
                all.push(property);
            }
        }
        all
    }
}
