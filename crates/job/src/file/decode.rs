//! Serde over the tree. Text becomes a number only where a number is wanted.

use std::fmt;

use graphferry_model::Error;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Expected, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::tree::{Entry, Node, Position, Value};

impl Node {
    pub(super) fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(self).map_err(|fault| self.at.mark(fault.0))
    }
}

/// Serde's errors in our words. None quotes a value, which could be a secret.
#[derive(Debug)]
pub struct Fault(Error);

impl Fault {
    fn at(self, position: Position) -> Self {
        Self(position.mark(self.0))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Fault {}

impl de::Error for Fault {
    /// Our types put their help after a semicolon.
    fn custom<T: fmt::Display>(message: T) -> Self {
        let message = message.to_string();
        Self(message.split_once("; ").map_or(Error::usage(&message), |(what, help)| Error::usage(what).help(help)))
    }

    fn invalid_type(found: Unexpected, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Seq => "a list",
            Unexpected::Map => "keys and values",
            _ => "text",
        };
        Self(Error::usage(format!("expected {expected}, but found {found}")))
    }

    fn unknown_variant(name: &str, known: &'static [&'static str]) -> Self {
        Self(Error::unknown("value", name, known))
    }

    fn unknown_field(name: &str, known: &'static [&'static str]) -> Self {
        Self(Error::unknown("key", name, known))
    }

    fn missing_field(name: &'static str) -> Self {
        Self(Error::usage(format!("key `{name}` is missing here")))
    }
}

impl Node {
    fn mismatch<T>(&self, expected: &str) -> Result<T, Fault> {
        let found = match self.value {
            Value::Text { .. } => Unexpected::Other("text"),
            Value::List(_) => Unexpected::Seq,
            Value::Map(_) => Unexpected::Map,
        };
        Err(de::Error::invalid_type(found, &expected))
    }

    fn text(&self, expected: &str) -> Result<&str, Fault> {
        match &self.value {
            _ if self.is_blank() => Err(de::Error::custom(
                "the value is missing; give one or remove the key, and put text that starts with `#` or `&` in quotes",
            )),
            Value::Text { text, .. } => Ok(text),
            _ => self.mismatch(expected),
        }
    }
}

impl<'de> Deserializer<'de> for &Node {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        match &self.value {
            Value::Text { .. } => self.deserialize_string(visitor),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_str(self.text("text")?)
    }

    fn deserialize_u64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let number = self.text("a whole number")?.parse();
        visitor.visit_u64(number.map_err(|_| Fault(Error::usage("expected a whole number, in digits only")))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let flag = self.text("true or false")?.parse();
        visitor.visit_bool(flag.map_err(|_| Fault(Error::usage("expected true or false")))?)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_seq(Items(match &self.value {
            _ if self.is_blank() || self.is_null() => &[],
            Value::Text { .. } => std::slice::from_ref(self),
            Value::List(items) => items,
            Value::Map(_) => return Err(de::Error::custom("expected a list; start each of its entries with `- `")),
        }))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if matches!(self.value, Value::Map(_)) || self.is_blank() || self.is_null() {
            visitor.visit_map(Entries(self.entries()))
        } else {
            self.mismatch("`key: value` pairs")
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Fault> {
        match self.value {
            Value::Map(_) => self.deserialize_map(visitor),
            _ => self.mismatch("`key: value` pairs"),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value, Fault> {
        let word = self.text("a word")?;
        let word = known.iter().copied().find(|name| name.eq_ignore_ascii_case(word)).unwrap_or(word);
        visitor.visit_enum(word.into_deserializer())
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct identifier ignored_any
    }
}

struct Items<'a>(&'a [Node]);

impl<'de> de::SeqAccess<'de> for Items<'_> {
    type Error = Fault;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Fault> {
        self.0.split_off_first().map(|node| seed.deserialize(node).map_err(|fault| fault.at(node.at))).transpose()
    }
}

struct Entries<'a>(&'a [Entry]);

impl<'de> de::MapAccess<'de> for Entries<'_> {
    type Error = Fault;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Fault> {
        let Some(Entry { key, at, .. }) = self.0.first() else { return Ok(None) };
        seed.deserialize(key.as_str().into_deserializer()).map(Some).map_err(|fault: Fault| fault.at(*at))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        let node = &self.0.split_off_first().expect("serde asks for a key before its value").node;
        seed.deserialize(node).map_err(|fault| fault.at(node.at))
    }
}
