//! Ids, keys and rows as storaged takes them.

use graphferry_model::Role;

use super::cells::Data;
use super::{Elements, Key, Vid};
use crate::wire::thrift::{Wire, Writer};

// The fields of a `Value`.
const INT: i16 = 3;
const FLOAT: i16 = 4;
const BYTES: i16 = 5;

impl Elements<'_> {
    /// Appends a good row as a `NewVertex`, or as a `NewEdge`, which is reversed if `id` is negative.
    pub fn write_thrift(&self, row: usize, id: i32, out: &mut Vec<u8>) {
        let key = if id < 0 { self.key(row).reversed() } else { self.key(row) };
        if self.label.role == Role::Edges {
            key.write_thrift(id, out.field(1, Wire::Struct));
            self.write_values(row, out);
        } else {
            key.from.write_thrift(out.field(1, Wire::Struct));
            self.write_values(row, out.field(2, Wire::List).list(Wire::Struct, 1).field(1, Wire::I32).i32(id));
            out.stop();
        }
        out.stop();
    }

    #[inline]
    fn write_values(&self, row: usize, out: &mut Vec<u8>) {
        out.field(2, Wire::List).list(Wire::Struct, self.columns.len());
        for cells in &self.columns {
            match &cells.data {
                _ if cells.is_null(row) => cells.value(row).write(out),
                Data::Int(numbers) => write_word(INT, Wire::I64, numbers[row], out),
                Data::Float(numbers) => write_word(FLOAT, Wire::Double, numbers[row].to_bits().cast_signed(), out),
                Data::Bytes(bytes) => write_bytes(bytes.value(row), out),
                _ => cells.value(row).write(out),
            }
        }
    }
}

impl Key<'_> {
    /// Appends it as an `EdgeKey` of the type with this id.
    #[inline(always)]
    pub fn write_thrift(self, id: i32, out: &mut Vec<u8>) {
        self.from.write_thrift(out.field(1, Wire::Struct));
        out.field(2, Wire::I32).i32(id).field(3, Wire::I64).i64(self.rank);
        self.to.write_thrift(out.field(4, Wire::Struct));
        out.stop();
    }
}

impl Vid<'_> {
    /// Appends it as a `Value`. storaged reads every id as a string, and crashes on a number.
    #[inline(always)]
    pub fn write_thrift(self, out: &mut Vec<u8>) {
        match self {
            Self::Int(id) => write_bytes(&id.to_le_bytes(), out),
            Self::Text(id) => write_bytes(id, out),
        }
    }
}

#[inline(always)]
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    out.field(BYTES, Wire::Binary).binary(bytes).stop();
}

#[inline(always)]
fn write_word(field: i16, wire: Wire, word: i64, out: &mut Vec<u8>) {
    out.field(field, wire).i64(word).stop();
}
