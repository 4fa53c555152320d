//! Spaces, tags, edge types and indexes, as graphd shows them.
//!
//! Bundles store these structs as `native` gives them, so a change to their fields needs a new version there.

mod ddl;
mod design;
mod indexes;
mod jobs;
mod labels;
mod marks;
mod native;
mod read;
mod rules;
mod space;
mod tables;
mod types;
mod wait;

use graphferry_model::{EdgeKey, IdRule, Role, Ttl, Type};
use serde::{Deserialize, Serialize};

pub use self::design::{Design, no_space};
pub use self::jobs::run_job;
pub use self::native::SCHEME;
use self::native::StoredFallback;
pub use self::read::{fingerprint, online_hosts};
pub use self::space::Wishes;
pub use self::types::{Kind, Shape, VidType};
pub use self::wait::{Pauses, read_of_leaders, wait_for_all};
use crate::wire::Value;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub partitions: u32,
    pub replicas: u32,
    pub vid: VidType,
    pub comment: Option<String>,
}

/// What a property gets when a write leaves it out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFallback", into = "StoredFallback")]
pub enum Fallback {
    Constant(Value<'static>),
    /// An nGQL expression such as `now()`.
    Expression(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Property {
    pub name: String,
    pub kind: Kind,
    pub nullable: bool,
    pub default: Option<Fallback>,
    /// The user's comment, without our mark.
    pub comment: Option<String>,
    /// The type that it is read as: that of its kind, or the one that we stored in it in another form.
    #[serde(rename = "type")]
    pub ty: Type,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    /// Each property, with the bytes that are indexed of a string.
    pub fields: Vec<(String, Option<u16>)>,
    /// How finely a geography is indexed.
    pub s2_max_level: Option<u32>,
    pub s2_max_cells: Option<u32>,
    pub comment: Option<String>,
}

/// A tag or an edge type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Label {
    /// `Vertices` or `Edges`.
    pub role: Role,
    pub name: String,
    /// In the order of a stored row.
    pub properties: Vec<Property>,
    /// Always from a property. With zero seconds, nothing expires.
    pub ttl: Option<Ttl>,
    pub indexes: Vec<Index>,
    /// The user's comment, without our mark.
    pub comment: Option<String>,
    pub rules: Rules,
}

/// What we keep in a label's comment, so that tomorrow's load agrees with today's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    /// `Global` or `Prefixed`; `Auto` for an edge type, or a tag that we did not make.
    pub ids: IdRule,
    /// The type of its ids, or of all its ends, where that is not the space's.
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
    pub fn label(&self, role: Role, name: &str) -> Option<&Label> {
        self.labels.iter().find(|label| label.role == role && label.name == name)
    }
}

impl Label {
    /// One with nothing in it.
    pub fn new(role: Role, name: &str) -> Self {
        let (properties, indexes, rules) = Default::default();
        Self { role, name: name.to_owned(), properties, ttl: None, indexes, comment: None, rules }
    }

    pub fn property(&self, name: &str) -> Option<&Property> {
        self.properties.iter().find(|property| property.name == name)
    }

    /// Whether the server takes a property of this name, but gives a value of its own when that is read.
    pub fn hides(&self, property: &str) -> bool {
        let own: &[&str] =
            if self.role == Role::Edges { &["_src", "_dst", "_rank", "_type"] } else { &["_vid", "_tag"] };
        own.contains(&property)
    }

    fn keeps_identity_in(&self, property: &Property) -> bool {
        self.rules.kept_in.as_ref() == Some(&property.name)
    }
}

impl Property {
    /// A nullable one that holds every value of a type.
    pub fn new(name: &str, ty: &Type) -> Self {
        Self { name: name.to_owned(), kind: Kind::of(ty), nullable: true, default: None, comment: None, ty: ty.clone() }
    }
}

impl Index {
    fn properties(&self) -> impl Iterator<Item = &String> {
        self.fields.iter().map(|(name, _)| name)
    }
}
