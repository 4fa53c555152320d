//! What a message's value is.

use std::str::FromStr;

/// The option `format`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Json,
    /// One row of text, with this delimiter unless the user gives another.
    Delimited(&'static str),
    /// Kafka Connect's JSON, in which a row comes with its schema.
    Connect,
    Debezium,
    Canal,
    Maxwell,
    /// Oracle GoldenGate's JSON.
    Ogg,
    Avro,
    Protobuf,
}

impl Format {
    /// Whether a message is a change of a table that it names.
    pub fn has_changes(self) -> bool {
        matches!(self, Self::Debezium | Self::Canal | Self::Maxwell | Self::Ogg)
    }

    pub fn delimiter(self) -> Option<&'static str> {
        if let Self::Delimited(delimiter) = self { Some(delimiter) } else { None }
    }
}

impl FromStr for Format {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_ascii_lowercase().as_str() {
            "json" => Ok(Self::Json),
            "csv" => Ok(Self::Delimited(",")),
            "tsv" => Ok(Self::Delimited("\t")),
            "connect" => Ok(Self::Connect),
            "debezium" => Ok(Self::Debezium),
            "canal" => Ok(Self::Canal),
            "maxwell" => Ok(Self::Maxwell),
            "ogg" => Ok(Self::Ogg),
            "avro" => Ok(Self::Avro),
            "protobuf" => Ok(Self::Protobuf),
            _ => Err("choose json, csv, tsv, avro, protobuf, connect, debezium, canal, maxwell or ogg"),
        }
    }
}
