//! Reads a space from storaged, which shows each copy of an edge by itself.

use std::sync::Mutex;

use serde_json::{Map, Value};

use super::{Refusal, call, connect, decode, patiently, skim, value};
use crate::fields;
use crate::standin::thrift::{I32, STRUCT, Thrift};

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
    id: i32,
    properties: Vec<String>,
}

/// A space as metad knows it at one moment. It panics if it cannot be read.
pub struct Reader {
    space: i32,
    /// Each with the addresses of its replicas.
    partitions: Vec<(i32, Vec<String>)>,
    tags: Vec<Label>,
    edge_types: Vec<Label>,
}

impl Reader {
    /// `None` if there is no such space.
    pub fn open(metad: &str, space: &str) -> Option<Self> {
        let ask = |method, argument: Thrift| decode(&ask(metad, method, fields![argument]).unwrap());
        let found = ask("getSpace", space.into());
        if found.at(1).int() != 0 {
            return None;
        }
        let space = found.at(3).at(1).int() as i32;
        let address = |host: &Thrift| format!("{}:{}", host.at(1).text(), host.at(2).int());
        let partition =
            |(part, hosts): &(Thrift, Thrift)| (part.int() as i32, hosts.items().iter().map(address).collect());
        let partitions = ask("getPartsAlloc", space.into()).at(3).pairs().iter().map(partition).collect();
        let labels = |method| {
            let reply = ask(method, space.into());
            let mut versions: Vec<&Thrift> = reply.at(3).items().iter().collect();
            versions.sort_by_key(|label| (label.at(2).text(), -label.at(3).int()));
            versions.dedup_by_key(|label| label.at(2).text());
            let label = |label: &Thrift| {
                let properties = label.at(4).at(1).items().iter().map(|column| column.at(1).text()).collect();
                Label { name: label.at(2).text(), id: label.at(1).int() as i32, properties }
            };
            versions.into_iter().map(label).collect()
        };
        Some(Self { space, partitions, tags: labels("listTags"), edge_types: labels("listEdges") })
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
        self.rows(&Scan::vertices(label), |mut values| {
            let id = values.next().unwrap();
            visit(Vertex { id, properties: label.properties.iter().cloned().zip(values).collect() });
        });
    }

    /// Gives each edge of a type as it is stored with its source, or with its target if `reversed`.
    pub fn edges(&self, edge_type: &str, reversed: bool, mut visit: impl FnMut(Edge)) {
        let Some(label) = self.edge_types.iter().find(|label| label.name == edge_type) else { return };
        self.rows(&Scan::edges(label, reversed), |mut values| {
            let [from, to, rank] = std::array::from_fn(|_| values.next().unwrap());
            let properties = label.properties.iter().cloned().zip(values).collect();
            visit(Edge { from, to, rank: rank.as_i64().unwrap(), properties });
        });
    }

    /// Fetches every tag and edge once, on several connections, and only counts them.
    pub fn skim(&self, connections: usize) -> i64 {
        let edges = self.edge_types.iter().map(|label| Scan::edges(label, false));
        let scans: Vec<Scan> = edges.chain(self.tags.iter().map(Scan::vertices)).collect();
        let queue = Mutex::new(scans.iter().flat_map(|scan| self.partitions.iter().map(move |part| (scan, part))));
        let work = || {
            let mut rows = 0;
            for (scan, part) in std::iter::from_fn(|| queue.lock().unwrap().next()) {
                self.pages(scan, part, skim::count_rows, |data| rows += data.int());
            }
            rows
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..connections).map(|_| scope.spawn(work)).collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).sum()
        })
    }

    fn rows(&self, scan: &Scan, mut visit: impl FnMut(std::vec::IntoIter<Value>)) {
        for part in &self.partitions {
            self.pages(scan, part, decode, |data| value::rows(data).into_iter().for_each(|row| visit(row.into_iter())));
        }
    }

    fn pages(
        &self,
        scan: &Scan,
        (part, replicas): &(i32, Vec<String>),
        decode: fn(&[u8]) -> Thrift,
        mut visit: impl FnMut(&Thrift),
    ) {
        let mut cursor = Some(fields![]);
        while let Some(start) = cursor {
            let cursors = Thrift::Map(I32, STRUCT, vec![((*part).into(), start)]);
            let wanted = Thrift::structs([fields![scan.label, Thrift::texts(&scan.columns)]]);
            // The last field keeps a follower from answering.
            let request = fields![self.space, cursors, wanted, 10_000_i64].with(9, false);
            let from_leader = || {
                let mut failures = Vec::new();
                for replica in replicas {
                    match ask(replica, scan.method, request.clone()).map(|reply| decode(&reply)) {
                        Ok(page) if page.at(1).at(1).items().is_empty() => return Ok(page),
                        other => failures.push(other.map(|page| page.at(1).at(1).clone())),
                    }
                }
                Err(Refusal { code: -4, message: format!("no leader of partition {part} answers: {failures:?}") })
            };
            let page = patiently(from_leader).unwrap();
            page.get(2).into_iter().for_each(&mut visit);
            cursor = page.at(3).pairs().first().map(|(_, next)| next.clone()).filter(|next| next.get(1).is_some());
        }
    }
}

/// What to ask of each partition.
struct Scan<'a> {
    method: &'static str,
    label: i32,
    columns: Vec<&'a str>,
}

impl<'a> Scan<'a> {
    /// Naming a property that storaged has not heard of would give no rows, and no error. Naming none gives all.
    fn vertices(label: &Label) -> Self {
        Self { method: "scanVertex", label: label.id, columns: Vec::new() }
    }

    fn edges(label: &'a Label, reversed: bool) -> Self {
        let (id, ends) = if reversed { (-label.id, ["_dst", "_src"]) } else { (label.id, ["_src", "_dst"]) };
        let columns = ends.into_iter().chain(["_rank"]).chain(label.properties.iter().map(String::as_str)).collect();
        Self { method: "scanEdge", label: id, columns }
    }
}

fn ask(address: &str, method: &str, request: Thrift) -> Result<Vec<u8>, Refusal> {
    Ok(call(&mut connect(address)?, method, fields![request])?)
}
