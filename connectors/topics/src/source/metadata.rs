//! Columns that say where a row's message is.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, StringArray, TimestampMicrosecondArray};
use graphferry_model::{Column, Error, Result, Type};

use crate::{Message, Partition};

/// An item of the option `metadata`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Metadata {
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
}

const NAMES: [(&str, Metadata); 5] = [
    ("_topic", Metadata::Topic),
    ("_partition", Metadata::Partition),
    ("_offset", Metadata::Offset),
    ("_timestamp", Metadata::Timestamp),
    ("_key", Metadata::Key),
];

impl Metadata {
    pub fn list(option: &str) -> Result<Vec<Self>> {
        let names: Vec<&str> = option.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
        if let Some(unknown) = names.iter().find(|name| NAMES.iter().all(|(known, _)| known != *name)) {
            return Err(Error::unknown("metadata column", unknown, NAMES.map(|(name, _)| name)));
        }
        Ok(NAMES.into_iter().filter(|(name, _)| names.contains(name)).map(|(_, item)| item).collect())
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize].0
    }

    pub fn column(self, has_ledgers: bool) -> Column {
        let ty = match self {
            Self::Partition => Type::Int32,
            Self::Offset if !has_ledgers => Type::Int64,
            Self::Timestamp => Type::Timestamp,
            Self::Topic | Self::Offset | Self::Key => Type::Text,
        };
        Column::new(self.name(), ty)
    }

    /// The values of its column, which has the type `ty`.
    pub fn values<'a>(self, ty: &Type, messages: impl Iterator<Item = (&'a Partition, Message<'a>)>) -> ArrayRef {
        match self {
            Self::Topic => Arc::new(messages.map(|(partition, _)| Some(&*partition.topic)).collect::<StringArray>()),
            Self::Partition => Arc::new(Int32Array::from_iter_values(messages.map(|(at, _)| at.number as i32))),
            Self::Offset if *ty == Type::Int64 => {
                Arc::new(Int64Array::from_iter_values(messages.map(|(_, message)| message.offset.entry as i64)))
            }
            Self::Offset => {
                Arc::new(messages.map(|(_, message)| Some(message.offset.to_string())).collect::<StringArray>())
            }
            Self::Timestamp => {
                let micros = messages.map(|(_, message)| message.time.checked_mul(1000));
                Arc::new(micros.collect::<TimestampMicrosecondArray>().with_data_type(ty.arrow()))
            }
            Self::Key => Arc::new(messages.map(|(_, message)| message.key.map(lossless)).collect::<StringArray>()),
        }
    }
}

/// Text in which bytes that are not UTF-8 show as `\xNN`.
pub fn lossless(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}
