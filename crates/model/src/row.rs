//! Where a row came from, and what can be wrong with one.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// How a source counts its rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    /// Lines of a text file, from 1. A row is on the line where it starts.
    Line,
    /// Rows of a file that has no lines, from 1.
    Row,
    /// Positions in a split that is not a file.
    Offset,
}

/// The position of each row of a batch.
#[derive(Debug, Clone)]
pub enum Positions {
    /// The first row is here, and the others follow without a gap.
    From(u64),
    /// One position per row.
    Each(Vec<u64>),
    /// The rows are messages of the topic that the origins name.
    Messages(Vec<MessagePlace>),
}

/// Where a message is in its topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MessagePlace {
    /// Its partition.
    pub partition: u32,
    /// Its ledger, where offsets count within one.
    pub ledger: Option<u64>,
    /// Its offset.
    pub offset: u64,
    /// Its rank among the rows that were read with it, those of other tables included.
    pub turn: u32,
}

impl MessagePlace {
    /// The origin of the message here.
    pub fn origin(&self, topic: &str) -> Origin {
        Origin::Message { topic: topic.to_owned(), partition: self.partition, ledger: self.ledger, offset: self.offset }
    }
}

/// Where the rows of one batch came from.
#[derive(Debug, Clone)]
pub struct Origins {
    /// The file as the user would name it, or the split.
    pub name: Arc<str>,
    /// What the positions count.
    pub unit: Unit,
    /// Where each row is.
    pub positions: Positions,
}

impl Origins {
    /// The origin of the batch's row number `row`.
    pub fn get(&self, row: usize) -> Origin {
        let position = match &self.positions {
            Positions::From(first) => first + row as u64,
            Positions::Each(positions) => positions[row],
            Positions::Messages(places) => return places[row].origin(&self.name),
        };
        Origin::new(&self.name, self.unit, position)
    }

    /// The origins of some of the rows.
    pub fn take(&self, rows: &[u32]) -> Self {
        let rows = rows.iter().map(|&row| row as usize);
        let positions = match &self.positions {
            Positions::From(first) => Positions::Each(rows.map(|row| first + row as u64).collect()),
            Positions::Each(positions) => Positions::Each(rows.map(|row| positions[row]).collect()),
            Positions::Messages(places) => Positions::Messages(rows.map(|row| places[row]).collect()),
        };
        Self { name: self.name.clone(), unit: self.unit, positions }
    }

    /// The rank of a row among those that were read with it.
    pub fn turn(&self, row: u32) -> u32 {
        if let Positions::Messages(places) = &self.positions { places[row as usize].turn } else { row }
    }
}

/// Where one row came from.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the fields are those of `Origins`")]
pub enum Origin {
    Line {
        file: String,
        line: u64,
    },
    Row {
        file: String,
        row: u64,
    },
    Offset {
        split: String,
        offset: u64,
    },
    Message {
        topic: String,
        partition: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        ledger: Option<u64>,
        offset: u64,
    },
}

impl Origin {
    /// The row at `position` in the file or split called `name`.
    pub fn new(name: &str, unit: Unit, position: u64) -> Self {
        match unit {
            Unit::Line => Self::Line { file: name.to_owned(), line: position },
            Unit::Row => Self::Row { file: name.to_owned(), row: position },
            Unit::Offset => Self::Offset { split: name.to_owned(), offset: position },
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{file}:{line}"),
            Self::Row { file, row } => write!(f, "{file}, row {row}"),
            Self::Offset { split, offset } => write!(f, "{split}, offset {offset}"),
            Self::Message { topic, partition, ledger, offset } => {
                let ledger = ledger.map(|ledger| format!("{ledger}:")).unwrap_or_default();
                write!(f, "{topic}, partition {partition}, offset {ledger}{offset}")
            }
        }
    }
}

/// Why one row of a batch cannot be loaded.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RowError {
    /// The row's index in its batch.
    pub row: usize,
    /// The column at fault, if it is one column.
    pub column: Option<String>,
    /// What is wrong, naming the value.
    pub reason: String,
}

impl RowError {
    /// A fault of the whole row.
    pub fn new(row: usize, reason: impl Into<String>) -> Self {
        Self { row, column: None, reason: reason.into() }
    }

    /// Names the column at fault.
    pub fn in_column(self, column: impl Into<String>) -> Self {
        Self { column: Some(column.into()), ..self }
    }
}
