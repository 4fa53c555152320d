//! The entries of a key index, on their way to another process.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::hash::Hash;

/// They can be millions, so they travel as bytes: a value takes the low bits of its hash, which an index ignores.
#[derive(Default)]
pub struct Entries(pub Vec<(Hash, [u32; 1])>);

const VALUE: Hash = u32::MAX as Hash;

impl Serialize for Entries {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let packed = self.0.iter().map(|&(hash, [value])| (hash & !VALUE | Hash::from(value)).to_le_bytes());
        serializer.serialize_str(&BASE64_STANDARD.encode(packed.collect::<Vec<_>>().as_flattened()))
    }
}

impl<'de> Deserialize<'de> for Entries {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)?;
        let (entries, []) = bytes.as_chunks() else { return Err(D::Error::custom("an entry is cut short")) };
        let packed = entries.iter().copied().map(Hash::from_le_bytes);
        Ok(Self(packed.map(|packed| (packed & !VALUE, [packed as u32])).collect()))
    }
}
