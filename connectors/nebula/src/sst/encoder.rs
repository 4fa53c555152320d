//! Turns the rows of a load into keys and stored rows.

use arrow::array::RecordBatch;
use graphferry_model::{Error, Result, Role, RowError};

use super::journal::Basis;
use super::keys::{Family, Section, shorten};
use super::rows::Layout;
use crate::schema::{Fallback, Label, Property, Space};
use crate::values::{Elements, Key};
use crate::wire::thrift::Reader;
use crate::wire::{Graphd, Value};

/// The defaults that can be worked out once for all rows. The server has made constants of all but these
/// and random numbers.
pub const CLOCK_FUNCTIONS: [&str; 5] = ["now()", "timestamp()", "date()", "time()", "datetime()"];

/// One load's label, as storaged knows it.
pub struct Encoder {
    pub label: Label,
    pub id: i32,
    pub layout: Layout,
    /// For each property, what it gets where it is left out; `Empty` if that cannot be known.
    defaults: Vec<Value<'static>>,
    vertex_keys: bool,
}

impl Encoder {
    pub fn new(label: Label, load: usize, basis: &Basis) -> Self {
        let (id, version) = basis.labels[load];
        let default = |property: &Property| match &property.default {
            None => Value::Null,
            Some(Fallback::Constant(value)) => value.clone(),
            Some(Fallback::Expression(text)) => {
                let value =
                    basis.clock.get(&text.to_lowercase()).and_then(|bytes| Value::read(&mut Reader::new(bytes)).ok());
                value.unwrap_or_default().into_owned()
            }
        };
        let (layout, defaults) =
            (Layout::new(&label.properties, version), label.properties.iter().map(default).collect());
        Self { label, id, layout, defaults, vertex_keys: basis.vertex_keys }
    }

    /// Gives `out` the section, short key and value of each entry of the good rows, and returns the other rows.
    pub fn encode(
        &self,
        graphd: &Graphd,
        space: &Space,
        rows: &RecordBatch,
        mut out: impl FnMut(usize, &[u8], &[u8]) -> Result<()>,
    ) -> Result<Vec<RowError>> {
        let mut elements = Elements::new(space, &self.label, rows)?;
        elements.require_whole();
        elements.prove(graphd)?;
        // Strings lie in the order in which they are set. An INSERT sets a tag's defaults last, but not an edge's.
        let column_of = |property| (property, elements.given.binary_search(&property).ok());
        let mut sources: Vec<_> = (0..self.defaults.len()).map(column_of).collect();
        sources.sort_by_key(|(_, column)| column.is_none() && self.label.role == Role::Vertices);
        let (mut short, mut row) = (Vec::new(), Vec::new());
        let mut add = |family, key: Key, id, row: &[u8]| {
            let section = Section { family, part: key.from.partition(space.partitions) };
            shorten(family, key, id, &mut short);
            out(section.number(space.partitions), &short, row)
        };
        for &index in &elements.good {
            self.layout.start(&mut row);
            for &(property, column) in &sources {
                match column {
                    Some(column) => self.set(property, &elements.value(index, column), &mut row)?,
                    None => self.set(property, &self.defaults[property], &mut row)?,
                }
            }
            let key = elements.key(index);
            if self.label.role == Role::Edges {
                add(Family::Edge, key, self.id, &row)?;
                add(Family::Edge, key.reversed(), -self.id, &row)?;
            } else {
                add(Family::Tag, key, self.id, &row)?;
                if self.vertex_keys {
                    add(Family::Vertex, key, 0, &[])?;
                }
            }
        }
        Ok(std::mem::take(&mut elements.rejected))
    }

    #[inline]
    fn set(&self, property: usize, value: &Value, row: &mut Vec<u8>) -> Result<()> {
        self.layout.set(property, value, row).ok_or_else(|| self.misfit(property, value))
    }

    #[cold]
    fn misfit(&self, property: usize, value: &Value) -> Error {
        let Label { name, properties, .. } = &self.label;
        let property = &properties[property].name;
        if matches!(value, Value::Empty) {
            let message =
                format!("some rows of `{name}` lack `{property}`, whose default only the server can work out");
            return Error::failed(message).help("leave out `write=sst`");
        }
        Error::failed(format!("`write=sst` cannot store {value:?} in `{name}`.`{property}`"))
    }
}
