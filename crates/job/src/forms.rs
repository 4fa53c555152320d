//! The short and long forms in which a value can be written. The shortest is the one printed.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Columns, End, Endpoint, Label, Properties};

/// A type that can be written as text, a list or a map. Unlike an untagged enum, it is read in one
/// pass, so errors keep their position and their cause.
trait Forms: Sized {
    const EXPECTED: &str;

    fn from_text(text: String) -> Self;

    fn from_list<E: de::Error>(_items: Vec<String>) -> Result<Self, E> {
        Err(E::invalid_type(Unexpected::Seq, &Self::EXPECTED))
    }

    fn from_map<'de, D: Deserializer<'de>>(_map: D) -> Result<Self, D::Error> {
        Err(de::Error::invalid_type(Unexpected::Map, &Self::EXPECTED))
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema;
}

struct FormsVisitor<T>(PhantomData<T>);

impl<'de, T: Forms> Visitor<'de> for FormsVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(T::EXPECTED)
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(T::from_text(text.to_owned()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<T, E> {
        Ok(T::from_text(number.to_string()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<T, A::Error> {
        T::from_list(Vec::deserialize(SeqAccessDeserializer::new(list))?)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<T, A::Error> {
        T::from_map(MapAccessDeserializer::new(map))
    }
}

macro_rules! by_forms {
    ($($ty:ident),*) => {$(
        impl<'de> Deserialize<'de> for $ty {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(FormsVisitor(PhantomData))
            }
        }

        impl JsonSchema for $ty {
            fn schema_name() -> Cow<'static, str> {
                stringify!($ty).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                Self::schema(generator)
            }
        }
    )*};
}

by_forms!(Scalar, Columns, Properties, Label, End, Endpoint);

/// A single value of any type, as its text.
pub(crate) struct Scalar(pub String);

impl Forms for Scalar {
    const EXPECTED: &str = "a single value";

    fn from_text(text: String) -> Self {
        Self(text)
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "number", "boolean"] })
    }
}

impl Forms for Columns {
    const EXPECTED: &str = "a column or a list of columns";

    fn from_text(name: String) -> Self {
        Self(vec![name])
    }

    fn from_list<E>(names: Vec<String>) -> Result<Self, E> {
        Ok(Self(names))
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}

impl Serialize for Columns {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [name] => name.serialize(serializer),
            names => names.serialize(serializer),
        }
    }
}

impl Forms for Properties {
    const EXPECTED: &str = "a list of columns, or `property: column` pairs";

    fn from_text(name: String) -> Self {
        Self(IndexMap::from([(name.clone(), name)]))
    }

    fn from_list<E: de::Error>(names: Vec<String>) -> Result<Self, E> {
        let mut properties = IndexMap::new();
        for name in names {
            if let Some(name) = properties.insert(name.clone(), name) {
                return Err(E::custom(format!("property `{name}` is listed twice")));
            }
        }
        Ok(Self(properties))
    }

    fn from_map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        IndexMap::deserialize(map).map(Self)
    }

    fn schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "array", "object"],
            "items": { "type": "string" },
            "additionalProperties": { "type": "string" },
        })
    }
}

impl Serialize for Properties {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.iter().all(|(property, column)| property == column) {
            serializer.collect_seq(self.0.keys())
        } else {
            self.0.serialize(serializer)
        }
    }
}

/// A label that each row carries.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LabelColumn {
    /// The column that holds it.
    column: String,
}

impl Forms for Label {
    const EXPECTED: &str = "a label, or `{ column: NAME }`";

    fn from_text(label: String) -> Self {
        Self::Fixed(label)
    }

    fn from_map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        LabelColumn::deserialize(map).map(|LabelColumn { column }| Self::Column { column })
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string" }, LabelColumn::json_schema(generator)] })
    }
}

/// One end of an edge.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LongEnd {
    /// The vertex's label. Default: the label that has this id.
    label: Option<Label>,
    /// The columns that hold the vertex's id.
    id: Columns,
}

impl Forms for End {
    const EXPECTED: &str = "a column, or `{ label: LABEL, id: COLUMN }`";

    fn from_text(column: String) -> Self {
        Self { label: None, id: Columns(vec![column]) }
    }

    fn from_list<E>(columns: Vec<String>) -> Result<Self, E> {
        Ok(Self { label: None, id: Columns(columns) })
    }

    fn from_map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        LongEnd::deserialize(map).map(|LongEnd { label, id }| Self { label, id })
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<Columns>(), LongEnd::json_schema(generator)] })
    }
}

impl Serialize for End {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.clone() {
            Self { label: None, id } => id.serialize(serializer),
            Self { label, id } => LongEnd { label, id }.serialize(serializer),
        }
    }
}

impl Forms for Endpoint {
    const EXPECTED: &str = "a path or URL, or `url:` with options beside it";

    fn from_text(url: String) -> Self {
        Self::new(url)
    }

    fn from_map<'de, D: Deserializer<'de>>(map: D) -> Result<Self, D::Error> {
        let mut options = BTreeMap::<String, String>::deserialize(map)?;
        Ok(Self { url: options.remove("url").ok_or_else(|| de::Error::missing_field("url"))?, options })
    }

    fn schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "object"],
            "properties": { "url": { "description": "A URL, a path or a connection's name.", "type": "string" } },
            "required": ["url"],
            "additionalProperties": generator.subschema_for::<Scalar>(),
        })
    }
}

impl Serialize for Endpoint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.options.is_empty() {
            return self.url.serialize(serializer);
        }
        let options = self.options.iter().map(|(name, value)| (name.as_str(), value));
        serializer.collect_map([("url", &self.url)].into_iter().chain(options))
    }
}
