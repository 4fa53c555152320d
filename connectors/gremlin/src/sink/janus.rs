//! JanusGraph's schema: a property has one type and cardinality in the whole graph, and our ids need an index.

use std::collections::BTreeMap;

use graphferry_connector::Load;
use graphferry_model::{Error, Mode, Result, Role, Table, Type};

use super::types::item;
use crate::wire::{Arg, Client, Failure, Kind, Value};

/// Gives the name, class, cardinality and whether an index finds vertices by it, of each key.
const READ: &str = "def m = g.graph.openManagement()
try {
  def indexes = m.getGraphIndexes(Vertex).findAll { it.isCompositeIndex() && it.fieldKeys.length == 1 }
  m.getRelationTypes(org.janusgraph.core.PropertyKey).collect { k -> [k.name(), k.dataType().simpleName, k.cardinality().name(),
    indexes.any { it.fieldKeys[0] == k && it.getIndexStatus(k).name() == 'ENABLED' }] }
} finally { m.rollback() }";

/// An index that is made together with its key needs no job to enable it.
const CREATE: &str = "def m = g.graph.openManagement()
try {
  if (!m.containsPropertyKey(idKey))
    m.buildIndex('by_' + idKey, Vertex).addKey(m.makePropertyKey(idKey).dataType(String).make()).unique().buildCompositeIndex()
  vertexLabels.each { if (!m.containsVertexLabel(it)) m.makeVertexLabel(it).make() }
  edgeLabels.each { if (!m.containsEdgeLabel(it)) m.makeEdgeLabel(it).make() }
  def classes = [Boolean, Byte, Short, Integer, Long, Float, Double, String, UUID, Date]
  newKeys.collate(3).each { name, type, cardinality -> if (!m.containsPropertyKey(name))
    m.makePropertyKey(name).dataType(classes.find { it.simpleName == type })
      .cardinality(org.janusgraph.core.Cardinality.valueOf(cardinality)).make() }
  m.commit()
} finally { if (m.isOpen()) m.rollback() }";

const AWAIT: &str = "def writing = g.graph.openTransactions.findAll { it.hasModifications() }
def end = System.currentTimeMillis() + patience
while (writing.any { it.isOpen() } && System.currentTimeMillis() < end) Thread.sleep(20)";

/// No label or key can be called so, in any letter case.
const RESERVED: [&str; 6] = ["key", "vertex", "edge", "element", "property", "label"];
/// The one vertex label that a new graph has.
const DEFAULT_LABEL: &str = "vertex";

const CLASSES: &[(&str, Type)] = &[
    ("Boolean", Type::Bool),
    ("Byte", Type::Int8),
    ("Short", Type::Int16),
    ("Integer", Type::Int32),
    ("Long", Type::Int64),
    ("Float", Type::Float32),
    ("Double", Type::Float64),
    ("String", Type::Text),
    ("UUID", Type::Uuid),
    ("Date", Type::Timestamp),
    ("Date", Type::DateTime),
    ("Date", Type::Date),
];

fn class(ty: &Type) -> &'static str {
    CLASSES.iter().find(|(_, own)| own == item(ty)).map_or("String", |(class, _)| class)
}

/// A property key of the schema.
pub struct Key {
    /// `None` for a class that is none of ours, which is left to the server to convert to.
    pub item: Option<Type>,
    /// `Type::List` or `Type::Set`, if a vertex can have several values.
    pub many: Option<fn(Box<Type>) -> Type>,
    /// Without an index, finding a vertex by it would scan the graph.
    pub is_indexed: bool,
}

impl Key {
    fn new(ty: &Type) -> Self {
        let many: Option<fn(_) -> _> = match ty {
            Type::List(_) => Some(Type::List),
            Type::Set(_) => Some(Type::Set),
            _ => None,
        };
        Self { item: Some(item(ty).clone()), many, is_indexed: false }
    }

    /// The type to write values of type `ty` as, so that the server converts none.
    pub fn takes(&self, ty: &Type) -> Type {
        let own = self.item.as_ref().filter(|own| class(own) != class(ty)).unwrap_or(item(ty)).clone();
        match self.many {
            _ if item(ty) == ty => own,
            Some(many) => many(own.into()),
            None => self.item.clone().unwrap_or(Type::Text),
        }
    }
}

pub type Keys = BTreeMap<String, Key>;

/// The property keys.
pub fn keys(client: &Client) -> Result<Keys> {
    let mut keys = Keys::new();
    let answer = client.run(&client.script(READ, &[]));
    answer.map_err(|failure| Error::from(failure).context("cannot read the schema"))?.each(|reader| {
        reader.next()?;
        let (name, class, cardinality) = (reader.text()?, reader.text()?, reader.text()?);
        let item = CLASSES.iter().find(|(own, _)| *own == class).map(|(_, ty)| ty.clone());
        let many =
            [("LIST", Type::List as fn(_) -> _), ("SET", Type::Set)].into_iter().find(|(own, _)| *own == cardinality);
        let is_indexed = reader.next()? == Value::Bool(true);
        keys.insert(name.to_owned(), Key { item, many: many.map(|(_, many)| many), is_indexed });
        Ok(())
    })?;
    Ok(keys)
}

/// Waits until the writes that are under way on the server have ended, or half of the time limit has passed.
pub fn await_writes(client: &Client) -> Result<(), Failure> {
    let patience = Value::Long(client.endpoint.timeout.as_millis() as i64 / 2);
    match client.run(&client.script(AWAIT, &[("patience", patience.into())])) {
        // Reading the schema will say what is wrong with such a server.
        Ok(_) | Err(Failure { kind: Kind::Refused, .. }) => Ok(()),
        Err(failure) => Err(failure),
    }
}

/// Adds the keys that the schema lacks, each with a type that serves all its columns.
pub fn add_keys<'a>(keys: &mut Keys, columns: impl Iterator<Item = (&'a str, &'a Type)>) {
    let mut new: BTreeMap<&str, Type> = BTreeMap::new();
    for (name, ty) in columns.filter(|(name, _)| !keys.contains_key(*name)) {
        let common = |other: &mut Type| {
            if (class(other), item(other) == other) != (class(ty), item(ty) == ty) {
                *other = other.widen(ty).unwrap_or(Type::Text);
            }
        };
        new.entry(name).and_modify(common).or_insert_with(|| ty.clone());
    }
    keys.extend(new.into_iter().map(|(name, ty)| (name.to_owned(), Key::new(&ty))));
}

/// Refuses the names that creating the schema would fail on, given the keys and labels that the graph has.
pub fn check_names<'a>(keys: &Keys, stored: impl Iterator<Item = &'a Table>, loads: &'a [Load]) -> Result<()> {
    let tables: Vec<&Table> = loads.iter().filter(|load| load.mode != Mode::Delete).map(|load| &load.table).collect();
    let is_reserved = |name: &str| {
        RESERVED.contains(&&*name.to_lowercase()) || name.starts_with('~') || name.contains(['{', '}', '"', '\u{1e}'])
    };
    let help = "give it another name in a job file; `graphferry init` drafts one";
    for table in &tables {
        let label = Some(&table.name).filter(|label| table.role == Role::Edges || *label != DEFAULT_LABEL);
        let mut names = label.into_iter().chain(table.properties().map(|column| &column.name));
        if let Some(name) = names.find(|name| is_reserved(name)) {
            let message = format!("cannot load `{}`: JanusGraph does not take the name `{name}`", table.name);
            return Err(Error::usage(message).help(help));
        }
    }
    let is_key = |name: &String| {
        keys.contains_key(name) || tables.iter().any(|table| table.properties().any(|column| column.name == *name))
    };
    match stored.chain(tables.iter().copied()).find(|table| table.role == Role::Edges && is_key(&table.name)) {
        Some(Table { name, .. }) => {
            Err(Error::usage(format!("in JanusGraph, `{name}` cannot be both an edge label and a property")).help(help))
        }
        None => Ok(()),
    }
}

/// Creates what the loads need. Left to the first writes, that would have them fight over its locks.
pub fn create(client: &Client, id_key: &str, loads: &[Load]) -> Result<()> {
    for Load { table, .. } in loads.iter().filter(|load| load.mode != Mode::Delete) {
        let [mut vertex_labels, mut edge_labels, mut keys] = [(); 3].map(|()| client.values());
        if table.role == Role::Edges { &mut edge_labels } else { &mut vertex_labels }.push(Value::Text(&table.name));
        let properties = table.properties().map(|column| (column.name.as_str(), &column.ty));
        for (name, ty) in properties.chain(super::target::mark(table).map(|name| (name, &Type::Text))) {
            let cardinality = match ty {
                Type::List(_) => "LIST",
                Type::Set(_) => "SET",
                _ => "SINGLE",
            };
            [name, class(ty), cardinality].into_iter().for_each(|text| keys.push(Value::Text(text)));
        }
        let bindings = [
            ("idKey", Arg::Name(id_key)),
            ("vertexLabels", Arg::List(&vertex_labels)),
            ("edgeLabels", Arg::List(&edge_labels)),
            ("newKeys", Arg::List(&keys)),
        ];
        let created = client.run(&client.script(CREATE, &bindings));
        created.map_err(|failure| Error::from(failure).context(format_args!("cannot create `{}`", table.name)))?;
    }
    Ok(())
}
