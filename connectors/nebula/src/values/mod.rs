//! Arrow columns as NebulaGraph's values: checked once, so that every way of writing stores the same.

use arrow::array::{ArrayRef, RecordBatch};
use graphferry_connector::Order;
use graphferry_model::{Result, RowError, Type};

use crate::schema::{Kind, Label, Property, Space};
use crate::wire::Value;

/// A name in backticks.
pub fn name(name: &str) -> String {
    todo!()
}

/// Appends nGQL that gives exactly this value.
pub fn literal(value: &Value, out: &mut Vec<u8>) {
    todo!()
}

/// Whether a column of this type can be written to a property of this kind at all.
pub fn fits(ty: &Type, kind: Kind) -> bool {
    todo!()
}

/// A vertex id as the space stores it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Vid<'a> {
    Int(i64),
    Text(&'a [u8]),
}

impl Vid<'_> {
    /// Its partition, from 1.
    pub fn partition(self, partitions: u32) -> u32 {
        todo!()
    }

    /// Appends it as nGQL.
    pub fn literal(self, out: &mut Vec<u8>) {
        todo!()
    }
}

/// Which element a row is. A vertex has its id at both ends, and rank 0.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub from: Vid<'a>,
    pub to: Vid<'a>,
    pub rank: i64,
}

impl Key<'_> {
    /// The same edge, as its target vertex keeps it.
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, rank: self.rank }
    }
}

/// The rows of a batch as elements of a label. Rows keep their indexes.
pub struct Elements<'a> {
    /// The rows that the server would refuse, cut, round or garble, each once and in order.
    pub rejected: Vec<RowError>,
    /// The other rows.
    pub good: Vec<usize>,
    /// The indexes among the label's properties of those that the batch gives, `kept_in` included, ascending.
    pub given: Vec<usize>,
    label: &'a Label,
}

impl<'a> Elements<'a> {
    /// Checks ids, ranks and values. A required property that the batch lacks is not checked.
    pub fn new(space: &'a Space, label: &'a Label, rows: &RecordBatch) -> Result<Self> {
        todo!()
    }

    /// Checks only ids and ranks, and gives no properties.
    pub fn keys_only(space: &'a Space, label: &'a Label, rows: &RecordBatch) -> Result<Self> {
        todo!()
    }

    /// Rejects all rows if a property that the batch lacks has no default and cannot be null.
    pub fn require_whole(&mut self) {
        todo!()
    }

    #[inline]
    pub fn key(&self, row: usize) -> Key<'_> {
        todo!()
    }

    /// The value of a good row for `given[column]`.
    #[inline]
    pub fn value(&self, row: usize, column: usize) -> Value<'_> {
        todo!()
    }

    /// For all rows, bytes that sort by partition and then as storaged keeps them; `second` for the reversed edges.
    pub fn order(&self, apart: bool) -> Order {
        todo!()
    }

    /// Appends a good row as a `NewVertex`, or as a `NewEdge`, which is reversed if `id` is negative.
    pub fn write_thrift(&self, row: usize, id: i32, out: &mut Vec<u8>) {
        todo!()
    }
}

/// Builds the Arrow column of a property from the server's values.
pub struct ColumnBuilder {}

impl ColumnBuilder {
    /// For a column of the type `ty`: the property's own, or binary for a string.
    pub fn new(property: &Property, ty: &Type, rows: usize) -> Self {
        todo!()
    }

    #[inline]
    pub fn push(&mut self, value: &Value) {
        todo!()
    }

    /// The column, and the rows whose value its type cannot hold, which are null in it.
    pub fn finish(self) -> (ArrayRef, Vec<RowError>) {
        todo!()
    }
}
