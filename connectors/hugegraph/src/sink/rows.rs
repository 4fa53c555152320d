//! A batch, checked and ready to be written as JSON.

use arrow::array::{Array, ArrayRef, AsArray, BinaryBuilder, RecordBatch, StringArray};
use graphferry_connector::Order;
use graphferry_model::{Error, IndexKind, Result, Type, column, text};

use super::target::{Member, Target};
use crate::ids::{Id, Ids, VertexIds, check_key_text, edge_id, join_keys, key_cells};
use crate::schema::Property;
use crate::values::{Blame, Cells, Faults, close, convert, write_text};

pub struct Rows<'a> {
    pub target: &'a Target,
    pub len: usize,
    pub faults: Faults,
    /// The rows that name an edge that cannot exist. They have a fault, but a delete is done with them.
    pub impossible: Vec<usize>,
    /// The key properties, then the other mapped ones.
    pub fields: Vec<Field<'a>>,
    elements: Elements,
}

/// One property of all rows.
pub struct Field<'a> {
    pub property: &'a Property,
    pub cells: Cells,
    /// `"name":`, escaped once.
    prefix: Vec<u8>,
}

enum Elements {
    Vertices(Ids),
    Edges {
        /// For each row, the index of its member.
        members: Vec<usize>,
        /// For each member that has rows, the ends of all rows as its labels read them.
        ends: Vec<Vec<Ids>>,
        sort_values: StringArray,
    },
}

impl<'a> Field<'a> {
    fn new(property: &'a Property, cells: Cells) -> Self {
        let mut prefix = Vec::new();
        write_text(&property.name, &mut prefix);
        prefix.push(b':');
        Self { property, cells, prefix }
    }
}

/// A column of the batch, with its type.
fn input<'r>(target: &Target, records: &'r RecordBatch, name: &str) -> Result<(&'r ArrayRef, Type)> {
    let (index, field) = (records.schema_ref().column_with_name(name))
        .ok_or_else(|| Error::failed(format!("a batch of `{}` lacks the column `{name}`", target.name())))?;
    let declared = target.load.table.column(name).map(|column| &column.ty);
    let ty = declared.filter(|ty| ty.arrow() == *field.data_type()).cloned().unwrap_or_else(|| Type::of_field(field));
    Ok((records.column(index), ty))
}

impl<'a> Rows<'a> {
    /// Works out which element each row is, from the reserved columns alone.
    pub fn identify(target: &'a Target, records: &RecordBatch) -> Result<Self> {
        let len = records.num_rows();
        let (mut faults, mut impossible) = (Faults::default(), Vec::new());
        let mut blame_key = |row, reason| faults.add(row, Some(target.key_column), reason);
        let (elements, keys) = if let Some(ids) = &target.ids {
            let (ours, ty) = input(target, records, column::ID)?;
            let (ids, keys) = ids.derive(ours, &ty, &mut blame_key);
            (Elements::Vertices(ids), keys)
        } else {
            let mut keys = Vec::new();
            if !target.keys.is_empty() {
                let (whole, ty) = input(target, records, target.key_column)?;
                keys = key_cells(whole, &ty, &target.keys, &mut blame_key);
            }
            let sort_values = join_keys(&keys, len, "", &mut blame_key);
            let members = route(target, records, &mut faults, &mut impossible)?;
            let mut ends = Vec::new();
            for (index, member) in target.members.iter().enumerate() {
                let mut both = Vec::new();
                for (label, columns) in member.ends.iter().zip(END_COLUMNS).filter(|_| members.contains(&index)) {
                    both.push(end_ids(target, records, label, columns, &mut |row, reason| {
                        if members[row] == index {
                            impossible.extend(label.is_assigned().then_some(row));
                            faults.add(row, Some(columns.0), reason);
                        }
                    })?);
                }
                ends.push(both);
            }
            (Elements::Edges { members, ends, sort_values }, keys)
        };
        let fields = target.keys.iter().zip(keys).map(|(key, cells)| Field::new(key, cells)).collect();
        Ok(Self { target, len, faults, impossible, fields, elements })
    }

    /// Identifies the rows, and converts and checks their properties.
    pub fn new(target: &'a Target, records: &RecordBatch) -> Result<Self> {
        let mut rows = Self::identify(target, records)?;
        for name in records.schema_ref().fields().iter().map(|field| field.name()) {
            if column::is_reserved(name) {
                continue;
            }
            let property = (target.properties.iter().find(|property| property.name == *name))
                .ok_or_else(|| Error::failed(format!("label `{}` has no property `{name}`", target.name())))?;
            let (array, ty) = input(target, records, name)?;
            let cells =
                Cells::of_property(array, &ty, property, &mut |row, reason| rows.faults.add(row, Some(name), reason));
            match target.keys.iter().position(|key| key.name == *name) {
                Some(key) => rows.check_key(key, &cells),
                None => rows.fields.push(Field::new(property, cells)),
            }
        }
        rows.check_expiry();
        rows.check_indexed();
        Ok(rows)
    }

    /// A key property is written from `~id` or `~key`, as that is what edges and deletes go by.
    fn check_key(&mut self, key: usize, mapped: &Cells) {
        let Field { property, cells: derived, .. } = &self.fields[key];
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for row in (0..self.len).filter(|row| !mapped.is_null(*row) && !derived.is_null(*row)) {
            ours.clear();
            theirs.clear();
            derived.write(row, &mut ours);
            mapped.write(row, &mut theirs);
            if ours != theirs {
                let (mapped, derived, source) = (mapped.json(row), derived.json(row), self.target.key_column);
                let reason = format!("this key property is {mapped}, but `{source}` makes it {derived}");
                self.faults.add(row, Some(&property.name), reason);
            }
        }
    }

    fn check_expiry(&mut self) {
        let now = chrono::Utc::now().timestamp_millis();
        for (index, Member { label, .. }) in self.target.members.iter().enumerate() {
            let start = self.fields.iter().find(|field| Some(&field.property.name) == label.ttl_start_time.as_ref());
            let Some(Field { property, cells: Cells::Integers(times), .. }) = start else { continue };
            for (row, time) in times.iter().enumerate() {
                let expired = time.filter(|time| time.saturating_add_unsigned(label.ttl) <= now);
                if let Some(time) = expired.filter(|_| self.member_index(row) == index) {
                    let time = chrono::DateTime::from_timestamp_millis(time).unwrap_or_default();
                    let reason =
                        format!("already expired: {time} is longer ago than the TTL of {} s", label.ttl / 1000);
                    self.faults.add(row, Some(&property.name), reason);
                }
            }
        }
    }

    /// The load's indexes are built after the data, when one bad value would fail a whole index.
    fn check_indexed(&mut self) {
        let indexes = self.target.load.table.indexes.iter().filter(|index| index.kind != IndexKind::Search);
        for Field { property, cells, .. } in &self.fields {
            if indexes.clone().any(|index| index.properties.contains(&property.name)) {
                for row in 0..self.len {
                    if let Err(reason) = cells.try_texts(row, check_key_text) {
                        self.faults.add(row, Some(&property.name), format!("it is indexed, and {reason}"));
                    }
                }
            }
        }
    }

    /// Faults the rows that lack a required property, for a write that keeps nothing.
    pub fn check_required(&mut self) {
        for (index, member) in self.target.members.iter().enumerate() {
            for name in member.label.required().filter(|name| !self.target.is_key(name)) {
                let field = self.fields.iter().find(|field| field.property.name == *name);
                for row in 0..self.len {
                    if field.is_none_or(|field| field.cells.is_null(row)) && self.member_index(row) == index {
                        self.faults.add(row, Some(name), REQUIRED);
                    }
                }
            }
        }
    }

    /// The rows without a fault.
    pub fn good(&self) -> impl Iterator<Item = usize> {
        (0..self.len).filter(|row| !self.faults.has(*row))
    }

    fn member_index(&self, row: usize) -> usize {
        match &self.elements {
            Elements::Vertices(_) => 0,
            Elements::Edges { members, .. } => members[row],
        }
    }

    pub fn member(&self, row: usize) -> &'a Member {
        &self.target.members[self.member_index(row)]
    }

    /// The id that the server derives for a vertex of a label with primary keys.
    pub fn derived_id(&self, row: usize) -> Option<&str> {
        match &self.elements {
            Elements::Vertices(Ids::Texts(ids)) if !self.member(row).label.primary_keys.is_empty() => {
                Some(ids.value(row))
            }
            _ => None,
        }
    }

    /// The server's key order: by source vertex, label, sort value and target vertex. It keeps each
    /// edge under its target vertex too.
    pub fn order(&self, records: &RecordBatch) -> Option<Order> {
        let mut targets = matches!(self.elements, Elements::Edges { .. })
            .then(|| BinaryBuilder::with_capacity(self.len, self.len * 4));
        let mut keys = BinaryBuilder::with_capacity(self.len, self.len * 8);
        let mut key = Vec::new();
        for row in 0..self.len {
            key.clear();
            let mut target = 0;
            match &self.elements {
                _ if self.faults.has(row) => {
                    // It names no element, and must not pass for a repeat of a different bad row.
                    key.push(0xff);
                    for field in records.schema_ref().fields().iter().filter(|field| column::is_reserved(field.name()))
                    {
                        let (array, ty) = input(self.target, records, field.name()).ok()?;
                        write_text(&text::to_json(array, &ty, row).to_string(), &mut key);
                    }
                }
                Elements::Vertices(ids) => ids.get(row).write_order(&mut key),
                Elements::Edges { members, ends, sort_values } => {
                    let ends = &ends[members[row]];
                    ends[0].get(row).write_order(&mut key);
                    if self.target.members.len() > 1 {
                        Id::Number(members[row] as i64).write_order(&mut key);
                    }
                    key.extend_from_slice(sort_values.value(row).as_bytes());
                    key.push(0);
                    target = key.len();
                    ends[1].get(row).write_order(&mut key);
                }
            }
            keys.append_value(&key);
            targets.iter_mut().for_each(|targets| targets.append_value(&key[target..]));
        }
        Some(Order { keys: keys.finish(), second: targets.map(|mut targets| targets.finish()), apart: false })
    }

    /// Each good row with what its element is asked for by: a vertex's [`Id::tagged`], or an edge's
    /// id. A row whose element cannot be asked for gets a fault.
    pub fn addresses(&mut self) -> Vec<(usize, String)> {
        let mut addresses = Vec::new();
        for row in self.good().collect::<Vec<_>>() {
            let address = match &self.elements {
                Elements::Vertices(ids) => Some(ids.get(row).tagged()),
                Elements::Edges { members, ends, sort_values } => {
                    let (ends, Member { parent_id, label, .. }) = (&ends[members[row]], self.member(row));
                    edge_id(ends[0].get(row), *parent_id, label.id, sort_values.value(row), ends[1].get(row))
                }
            };
            match address {
                Some(address) => addresses.push((row, address)),
                None => self.faults.add(row, None, "HugeGraph cannot look up an edge whose source or key ends with `"),
            }
        }
        addresses
    }

    /// Appends an element up to the value of its `properties`.
    #[inline]
    pub fn write_start(&self, row: usize, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.member(row).head);
        match &self.elements {
            Elements::Vertices(_) if !self.target.keys.is_empty() => {}
            Elements::Vertices(ids) => {
                out.extend_from_slice(b",\"id\":");
                ids.get(row).write_json(out);
            }
            Elements::Edges { members, ends, .. } => {
                let ends = &ends[members[row]];
                out.extend_from_slice(b",\"outV\":");
                ends[0].get(row).write_json(out);
                out.extend_from_slice(b",\"inV\":");
                ends[1].get(row).write_json(out);
            }
        }
        out.extend_from_slice(b",\"properties\":");
    }

    /// The good rows, as the body of a batch request.
    pub fn body(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.len * (96 + 24 * self.fields.len()));
        out.push(b'[');
        for row in self.good() {
            self.write_start(row, &mut out);
            out.push(b'{');
            for field in self.fields.iter().filter(|field| !field.cells.is_null(row)) {
                out.extend_from_slice(&field.prefix);
                field.cells.write(row, &mut out);
                out.push(b',');
            }
            close(&mut out, b'}');
            out.extend_from_slice(b"},");
        }
        close(&mut out, b']');
        out
    }
}

pub const REQUIRED: &str = "the label requires a value here";

const END_COLUMNS: [(&str, &str); 2] = [(column::FROM, column::FROM_ASSIGNED), (column::TO, column::TO_ASSIGNED)];

fn end_ids(
    target: &Target,
    records: &RecordBatch,
    label: &VertexIds,
    (ours, assigned): (&str, &str),
    blame: Blame,
) -> Result<Ids> {
    if !label.is_assigned() {
        let (array, ty) = input(target, records, ours)?;
        return Ok(label.derive(array, &ty, blame).0);
    }
    let (array, ty) = input(target, records, assigned)?;
    for row in (0..array.len()).filter(|row| array.is_null(*row)) {
        blame(
            row,
            format!("the vertex is missing, and an edge cannot dangle from `{}`: its ids are assigned", label.label),
        );
    }
    Ok(Ids::Numbers(convert(array, &ty, &Type::Int64, blame).as_primitive().clone()))
}

/// For each edge, the one member whose link fits the labels of its ends.
fn route(
    target: &Target,
    records: &RecordBatch,
    faults: &mut Faults,
    impossible: &mut Vec<usize>,
) -> Result<Vec<usize>> {
    let labels = |name| -> Result<StringArray> {
        let (array, ty) = input(target, records, name)?;
        Ok(convert(array, &ty, &Type::Text, &mut |_, _| {}).as_string().clone())
    };
    let (from, to) = (labels(column::FROM_LABEL)?, labels(column::TO_LABEL)?);
    let mut members = Vec::with_capacity(records.num_rows());
    for (row, (from, to)) in from.iter().zip(&to).enumerate() {
        let mut fitting = target.members.iter().enumerate().filter(|(_, member)| match &member.ends[..] {
            [source, end] => from.is_none_or(|from| from == source.label) && to.is_none_or(|to| to == end.label),
            _ => false,
        });
        match (fitting.next(), fitting.next()) {
            (Some((only, _)), None) => members.push(only),
            (found, _) => {
                let (name, from, to) = (target.name(), from.unwrap_or("?"), to.unwrap_or("?"));
                let reason = if found.is_some() {
                    format!(
                        "an end is missing, and `{name}` has several links like {from} -> {to}: name the end's label"
                    )
                } else {
                    impossible.push(row);
                    format!("`{name}` has no link {from} -> {to}")
                };
                faults.add(row, None, reason);
                members.push(usize::MAX);
            }
        }
    }
    Ok(members)
}
