//! Reads a space from storaged, which shows each copy of an edge by itself.

use serde_json::{Map, Value};

use super::thrift::{self, Thrift, bytes, fields};
use super::{Refusal, connect, patiently, value};

/// One tag of a vertex.
#[derive(Debug, Clone, PartialEq)]
pub struct Vertex {
    /// A number or a string.
    pub id: Value,
    /// Every property, nulls included.
    pub properties: Map<String, Value>,
}

/// An edge, from its source to its target whichever copy it was read from.
#[derive(Debug, Clone, PartialEq)]
pub struct Edge {
    /// The id of its source.
    pub from: Value,
    /// The id of its target.
    pub to: Value,
    /// What tells it from parallel edges.
    pub rank: i64,
    /// Every property, nulls included.
    pub properties: Map<String, Value>,
}

/// A tag or an edge type in its latest version.
struct Label {
    name: String,
    id: i64,
    properties: Vec<String>,
}

/// A space as metad knows it at one moment. It panics if it cannot be read.
pub struct Reader {
    metad: String,
    space: i64,
    partitions: i64,
    tags: Vec<Label>,
    edge_types: Vec<Label>,
}

impl Reader {
    /// `None` if there is no such space.
    pub fn open(metad: &str, space: &str) -> Option<Self> {
        let found = ask(metad, "getSpace", fields([bytes(space)])).unwrap();
        if found[1].int() != 0 {
            return None;
        }
        let (space, partitions) = (found[3][1].int(), found[3][2][2].int());
        let labels = |call| {
            let reply = ask(metad, call, fields([thrift::i32(space)])).unwrap();
            let mut versions: Vec<&Thrift> = reply[3].items().iter().collect();
            versions.sort_by_key(|label| (label[2].text(), -label[3].int()));
            versions.dedup_by_key(|label| label[2].text());
            let label = |label: &Thrift| {
                let properties = label[4][1].items().iter().map(|column| column[1].text()).collect();
                Label { name: label[2].text(), id: label[1].int(), properties }
            };
            versions.into_iter().map(label).collect()
        };
        Some(Self {
            metad: metad.to_owned(),
            space,
            partitions,
            tags: labels("listTags"),
            edge_types: labels("listEdges"),
        })
    }

    /// The names of its tags.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        self.tags.iter().map(|label| label.name.as_str())
    }

    /// The names of its edge types.
    pub fn edge_types(&self) -> impl Iterator<Item = &str> {
        self.edge_types.iter().map(|label| label.name.as_str())
    }

    /// Gives each vertex that has a tag.
    pub fn vertices(&self, tag: &str, mut visit: impl FnMut(Vertex)) {
        let Some(label) = self.tags.iter().find(|label| label.name == tag) else { return };
        // Naming a property that storaged has not heard of would give no rows, and no error.
        self.scan("scanVertex", label.id, &[], |mut values| {
            let id = values.next().unwrap();
            visit(Vertex { id, properties: label.properties.iter().cloned().zip(values).collect() });
        });
    }

    /// Gives each edge of a type as it is stored with its source, or with its target if `reversed`.
    pub fn edges(&self, edge_type: &str, reversed: bool, mut visit: impl FnMut(Edge)) {
        let Some(label) = self.edge_types.iter().find(|label| label.name == edge_type) else { return };
        let (id, ends) = if reversed { (-label.id, ["_dst", "_src"]) } else { (label.id, ["_src", "_dst"]) };
        let columns: Vec<&str> =
            ends.into_iter().chain(["_rank"]).chain(label.properties.iter().map(String::as_str)).collect();
        self.scan("scanEdge", id, &columns, |mut values| {
            let [from, to, rank] = std::array::from_fn(|_| values.next().unwrap());
            let properties = label.properties.iter().cloned().zip(values).collect();
            visit(Edge { from, to, rank: rank.as_i64().unwrap(), properties });
        });
    }

    fn scan(&self, call: &str, label: i64, columns: &[&str], mut visit: impl FnMut(std::vec::IntoIter<Value>)) {
        for part in 1..=self.partitions {
            let mut cursor = fields([]);
            loop {
                let page = patiently(|| self.page(call, label, columns, part, &cursor)).unwrap();
                page.get(2).map(value::rows).into_iter().flatten().for_each(|row| visit(row.into_iter()));
                match page[3].pairs().first() {
                    Some((_, next)) if next.get(1).is_some() => cursor = next.clone(),
                    _ => break,
                }
            }
        }
    }

    /// Asks each replica until the leader answers.
    fn page(&self, call: &str, label: i64, columns: &[&str], part: i64, cursor: &Thrift) -> Result<Thrift, Refusal> {
        let wanted = fields([thrift::i32(label), Thrift::List(columns.iter().map(bytes).collect())]);
        let request = Thrift::Struct(vec![
            (1, thrift::i32(self.space)),
            (2, Thrift::Map(vec![(thrift::i32(part), cursor.clone())])),
            (3, Thrift::List(vec![wanted])),
            (4, thrift::i64(10_000)),
            (9, Thrift::Bool(false)),
        ]);
        let placement = ask(&self.metad, "getPartsAlloc", fields([thrift::i32(self.space)]))?;
        let (_, replicas) = placement[3].pairs().iter().find(|(number, _)| number.int() == part).unwrap();
        let mut failures = Vec::new();
        for host in replicas.items() {
            match ask(&format!("{}:{}", host[1].text(), host[2].int()), call, request.clone()) {
                Ok(page) if page[1][1].items().is_empty() => return Ok(page),
                other => failures.push(other.map(|page| page[1][1].clone())),
            }
        }
        Err(Refusal { code: -4, message: format!("no leader of partition {part} answers {call}: {failures:?}") })
    }
}

fn ask(address: &str, call: &str, request: Thrift) -> Result<Thrift, Refusal> {
    Ok(thrift::call(&mut connect(address)?, call, &fields([request]))?)
}
