//! The vertices or edges of several labels as one table of plain rows, with the columns that the user declares.

use std::fmt::Write;

use graphferry_connector::{BadRow, Catalog, Chunk, Cursor, Reader, Selection, Source, Split};
use graphferry_model::{
    Column, Error, Origin, Origins, Positions, Result, Role, RowError, Table, Type, Unit, cast, column, parse,
};
use serde::Deserialize;
use serde_json::json;

use super::builder::Builder;
use super::element::Element;
use super::fetch::Unreadable;
use super::snapshot::Snapshot;
use crate::wire::{self, Client, Failure, Value};

/// All the properties, as JSON.
const PROPERTIES: &str = "~properties";
const RESERVED: [&str; 7] =
    [column::ID, column::LABEL, column::FROM, column::TO, column::FROM_LABEL, column::TO_LABEL, PROPERTIES];
const TYPES: [Type; 4] = [Type::Text, Type::Int64, Type::Float64, Type::Bool];

pub struct Flat {
    client: Client,
    role: Role,
    labels: Vec<String>,
    table: Table,
    /// What each column shows: a property, or one of [`RESERVED`].
    names: Vec<String>,
    snapshot: Option<Snapshot>,
}

/// A JSON array of strings.
pub fn list(option: &str, json: &str) -> Result<Vec<String>> {
    serde_json::from_str(json).map_err(|_| Error::usage(format!("option `{option}` is a JSON array of strings")))
}

impl Flat {
    /// Each column is `NAME` or `NAME:TYPE`. No labels means all.
    pub fn new(client: Client, role: Role, labels: Vec<String>, declared: &[String]) -> Result<Self> {
        let (mut names, mut columns) = (Vec::new(), Vec::<Column>::new());
        for whole in declared {
            let (name, ty) = whole.rsplit_once(':').unwrap_or((whole, "string"));
            let known = ty.parse().ok().filter(|ty| TYPES.contains(ty));
            let ty = known.ok_or_else(|| Error::unknown("type", ty, TYPES.iter().map(Type::to_string)))?;
            if name.starts_with('~') && !RESERVED.contains(&name) {
                return Err(Error::unknown("column", name, RESERVED));
            }
            if columns.iter().all(|column| column.name != *whole) {
                names.push(name.to_owned());
                columns.push(Column::new(whole, ty));
            }
        }
        if columns.is_empty() {
            return Err(Error::usage("option `columns` lists none"));
        }
        let table = Table::new(role.to_string(), Role::Rows, columns);
        Ok(Self { client, role, labels, table, names, snapshot: None })
    }

    fn decode(&self, snapshot: &Snapshot, lists: &[Vec<u8>], position: &mut u64, wanted: &Table) -> Result<Chunk> {
        let columns = &self.table.columns;
        let mut builders: Vec<_> = columns.iter().map(|column| Builder::new(&column.ty)).collect();
        let (mut positions, mut faults, mut unread) = (Vec::new(), Vec::new(), Vec::new());
        let mut element = Element::new(snapshot.form, self.client.endpoint.key.as_deref());
        let mut json = String::new();
        for list in lists {
            wire::Reader::new(list).results(&mut |result| {
                *position += 1;
                if let Some(Unreadable { id, reason, .. }) = Unreadable::of(result) {
                    let origin = Origin::new(&self.table.name, Unit::Offset, *position - 1);
                    let row = json!(format!("the element with the id {id}"));
                    unread.push(BadRow { origin, column: None, reason: reason.to_owned(), row });
                    return Ok(());
                }
                element.read(result)?;
                for ((name, column), builder) in self.names.iter().zip(columns).zip(&mut builders) {
                    let value = self.value(&element, name, &mut json)?;
                    builder.push(converted(value, &column.ty).unwrap_or_else(|| {
                        let (text, row) = (value.to_string(), positions.len());
                        faults
                            .push((RowError::new(row, cast::reason(&text, &column.ty)).in_column(&column.name), text));
                        Value::Null
                    }));
                }
                positions.push(*position - 1);
                Ok::<_, Failure>(())
            })?;
        }
        let arrays = builders.into_iter().map(Builder::finish).collect::<Result<Vec<_>>>()?;
        let (name, positions) = (self.table.name.as_str().into(), Positions::Each(positions));
        let mut chunk =
            Chunk::sifted(columns, &arrays, faults, wanted, Origins { name, unit: Unit::Offset, positions })?;
        chunk.bad.extend(unread);
        Ok(chunk)
    }

    /// Of a property with several values, the first.
    fn value<'a>(&self, element: &Element<'a>, name: &str, json: &'a mut String) -> Result<Value<'a>, Failure> {
        let [(from, from_label), (to, to_label)] = element.ends;
        Ok(match name {
            column::ID => element.id.value,
            column::LABEL => Value::Text(element.label),
            column::FROM => from.value,
            column::TO => to.value,
            column::FROM_LABEL => Value::Text(from_label),
            column::TO_LABEL => Value::Text(to_label),
            PROPERTIES => self.write_all(element, json)?.unwrap_or(Value::Text(json)),
            _ => match element.properties.iter().find(|(key, _)| *key == name).map(|(_, bytes)| self.values(bytes)) {
                Some(values) => {
                    values.and_then(|(count, mut at)| if count > 0 { at.next() } else { Ok(Value::Null) })?
                }
                None => Value::Null,
            },
        })
    }

    /// How many values a property has, and a reader at the first.
    fn values<'a>(&self, encoded: &'a [u8]) -> Result<(usize, wire::Reader<'a>), Failure> {
        let mut reader = wire::Reader::new(encoded);
        Ok((if self.role == Role::Vertices { reader.next()?.parts() } else { 1 }, reader))
    }

    /// Gives the value that has no place in the JSON, if there is one.
    fn write_all<'a>(&self, element: &Element<'a>, json: &mut String) -> Result<Option<Value<'a>>, Failure> {
        json.replace_range(.., "{\"properties\":[");
        for (key, encoded) in &element.properties {
            let (count, mut reader) = self.values(encoded)?;
            for _ in 0..count {
                let value = reader.next()?;
                let ty = match value {
                    _ if !is_scalar(value) => return Ok(Some(value)),
                    Value::Null => continue,
                    Value::Bool(_) => "boolean",
                    Value::Byte(_) | Value::Short(_) | Value::Int(_) => "integer",
                    Value::Long(_) => "long",
                    Value::Float(_) => "float",
                    Value::Double(_) => "double",
                    _ => "string",
                };
                let cardinality = match (self.role, count) {
                    (Role::Vertices, 1) => ",\"c\":\"single\"",
                    (Role::Vertices, _) => ",\"c\":\"set\"",
                    _ => "",
                };
                let comma = if json.ends_with('[') { "" } else { "," };
                let (key, text) = (json!(key), json!(value.to_string()));
                write!(json, "{comma}{{\"k\":{key},\"t\":\"{ty}\",\"v\":{text}{cardinality}}}")
                    .expect("writing to memory cannot fail");
            }
        }
        json.push_str("]}");
        Ok(None)
    }
}

fn is_scalar(value: Value) -> bool {
    !matches!(value, Value::List(_) | Value::Set(_) | Value::Map(_) | Value::Vertex | Value::Unsupported(_))
}

/// The value as a builder of this type takes it, unless that would change it.
fn converted<'a>(value: Value<'a>, ty: &Type) -> Option<Value<'a>> {
    match (ty, value) {
        (_, Value::Null) | (Type::Bool, Value::Bool(_)) | (Type::Float64, Value::Double(_)) => Some(value),
        (Type::Text, _) => is_scalar(value).then_some(value),
        (Type::Bool, Value::Text(text)) => text.to_lowercase().parse().ok().map(Value::Bool),
        (Type::Bool, _) => value.integer().map(|number| Value::Bool(number != 0)),
        (Type::Int64, Value::Text(text)) => parse::integer(text.as_bytes()).map(Value::Long),
        (Type::Int64, _) => value.integer().map(Value::Long),
        (_, Value::Text(_) | Value::Float(_)) => parse::double(value.to_string().as_bytes()).map(Value::Double),
        _ => {
            let exact = value.integer().filter(|whole| *whole as f64 as i128 == i128::from(*whole));
            exact.map(|whole| Value::Double(whole as f64))
        }
    }
}

impl Source for Flat {
    fn discover(&mut self, selections: &[Selection]) -> Result<Catalog> {
        let name = &self.table.name;
        if selections.iter().any(|selection| *selection != Selection::Table(name.clone())) {
            return Err(Error::usage(format!("with the option `columns`, the only table is `{name}`")));
        }
        let labels = Some(&self.labels[..]).filter(|labels| !labels.is_empty());
        let snapshot = Snapshot::take(&self.client, self.role, labels)?;
        let split = |index: usize| Split { tables: vec![name.clone()], spec: json!(index) };
        let mut catalog = Catalog {
            tables: vec![self.table.clone()],
            selected: vec![vec![0]; selections.len()],
            splits: (0..snapshot.parts.len()).map(split).collect(),
            store: self.client.endpoint.store(),
            ..Catalog::default()
        };
        snapshot.describe(self.role, &mut catalog);
        for label in self.labels.iter().filter(|label| !snapshot.labels.contains_key(*label)) {
            catalog.notes.push(format!("the graph has no {name} with the label `{label}`"));
        }
        for key in self.names.iter().filter(|key| snapshot.labels.values().any(|label| label.repeats(key))) {
            catalog.notes.push(format!("`{key}` has several values on some vertices, and its column holds the first"));
        }
        self.snapshot = Some(snapshot);
        Ok(catalog)
    }

    fn read(&self, split: &Split, cursor: Option<&Cursor>, tables: &[Table]) -> Result<Reader<'_>> {
        let unknown = || Error::failed(format!("the graph has no split {}", split.spec));
        let snapshot = self.snapshot.as_ref().ok_or_else(unknown)?;
        let part = usize::deserialize(&split.spec).ok().and_then(|index| snapshot.parts.get(index));
        let wanted = tables.to_vec();
        part.ok_or_else(unknown)?.read(cursor, move |lists, position| {
            wanted.iter().map(|wanted| self.decode(snapshot, lists, position, wanted)).collect()
        })
    }
}
