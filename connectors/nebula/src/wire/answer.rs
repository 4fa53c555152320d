//! The rows of a reply.

use super::thrift::{Malformed, Parsed, Reader, Wire};
use super::{Failure, Value};

/// A reply, kept as it came so that values can borrow from it.
pub struct Answer {
    frame: Vec<u8>,
    /// How far from the end of the frame its data set starts.
    data: Option<usize>,
}

impl Answer {
    pub(super) fn new(frame: Vec<u8>, data: Option<usize>) -> Self {
        Self { frame, data }
    }

    /// The names of the columns, and a reader at the rows.
    fn head(&self) -> Parsed<Option<(Vec<String>, Reader<'_>)>> {
        let Some(left) = self.data else { return Ok(None) };
        let mut reader = Reader::new(&self.frame[self.frame.len() - left..]);
        let columns = reader.expect(1, Wire::List)?.items(Wire::Binary, Reader::text)?;
        Ok(Some((columns, reader)))
    }

    /// The names of its columns; none if it has no data.
    pub fn columns(&self) -> Result<Vec<String>, Failure> {
        Ok(self.head()?.map(|(columns, _)| columns).unwrap_or_default())
    }

    /// The bytes of the reply.
    pub fn size(&self) -> usize {
        self.frame.len()
    }

    /// How many rows a step of the plan gave, in the answer to a `PROFILE`; `None` if there is no such step.
    pub fn rows_of_step(&self, step: &str) -> Result<Option<usize>, Failure> {
        let Some(left) = self.data else { return Ok(None) };
        let mut reader = Reader::new(&self.frame[self.frame.len() - left..]);
        reader.skip(Wire::Struct)?;
        let mut found = None;
        let mut read_step = |reader: &mut Reader| {
            let is_wanted = reader.expect(1, Wire::Binary)?.binary()? == step.as_bytes();
            reader.fields(|reader, field| {
                if is_wanted && field == (5, Wire::List) {
                    for _ in 0..reader.list(Wire::Struct)? {
                        *found.get_or_insert(0) += reader.expect(1, Wire::I64)?.i64()? as usize;
                        reader.skip(Wire::Struct)?;
                    }
                }
                Ok(())
            })
        };
        reader.fields(|reader, field| {
            if field == (6, Wire::Struct) {
                reader.expect(1, Wire::List)?.items(Wire::Struct, &mut read_step)?;
                reader.skip(Wire::Struct)?;
            }
            Ok(())
        })?;
        Ok(found)
    }

    /// Its rows.
    pub fn rows(&self) -> Result<Vec<Vec<Value<'_>>>, Failure> {
        let mut rows = Vec::new();
        self.for_each_row(|row| rows.push(row.to_vec()))?;
        Ok(rows)
    }

    /// Gives each row in turn, with no allocation for each. A row has a value for every column.
    pub fn for_each_row<'a>(&'a self, mut visit: impl FnMut(&[Value<'a>])) -> Result<(), Failure> {
        let Some((columns, mut reader)) = self.head()? else { return Ok(()) };
        let mut row = vec![Value::Empty; columns.len()];
        for _ in 0..reader.expect(2, Wire::List)?.list(Wire::Struct)? {
            if reader.expect(1, Wire::List)?.list(Wire::Struct)? != row.len() {
                return Err(Malformed.into());
            }
            for slot in &mut row {
                slot.read_over(&mut reader)?;
            }
            reader.stop()?;
            visit(&row);
        }
        Ok(())
    }
}
