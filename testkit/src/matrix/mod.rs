//! Copies a graph between every pair of stores.
//!
//! Each copy must reject nothing and pass `verify`. Its target is also read without the product and compared with the
//! graph itself, so that a value which the source's reader changes cannot pass as equal on both sides.

mod awkward;
mod graph;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use graph::Graph;
use serde_json::Value;

use crate::servers::{Gremlin, HugeGraph, Nebula, Neo4j};
use crate::suite::element::text;
use crate::suite::targets::{Bundle, CsvFolder, Space};
use crate::suite::{Case, Target, caught};

/// Gives an empty store, or `None` if it was reported as skipped.
type Open = fn() -> Option<Box<dyn Target>>;

const STORES: [(&str, Open); 7] = [
    ("bundle", || boxed(Some(Bundle::default()))),
    ("csv", || boxed(Some(CsvFolder::default()))),
    ("nebula", || boxed(Some(Space::new(Nebula::lease(), "")))),
    ("hugegraph", || boxed(HugeGraph::v1_7().shared())),
    ("tinkerpop", || boxed(Gremlin::v3_7().shared())),
    ("janusgraph", || boxed(Gremlin::janusgraph().shared())),
    ("neo4j", || boxed(Neo4j::v5().shared())),
];

fn boxed(store: Option<impl Target + 'static>) -> Option<Box<dyn Target>> {
    store.map(|store| Box::new(store) as _)
}

/// The names of all stores.
pub fn stores() -> [&'static str; 7] {
    STORES.map(|(name, _)| name)
}

/// Some stores, and a binary to copy between them.
pub struct Matrix {
    binary: PathBuf,
    stores: Vec<(&'static str, Box<dyn Target>)>,
}

/// What came of the copies out of one store.
pub struct Row {
    /// The store's name.
    pub source: &'static str,
    /// For each store, what went wrong. In the source's own place, that is about the load from files.
    pub copies: Vec<Result<(), String>>,
    /// The type that the store gives back for each type of the graph.
    pub types: BTreeMap<String, String>,
}

impl Matrix {
    /// Starts the stores of these names, as far as they can be installed.
    pub fn open(binary: &Path, names: &[impl AsRef<str>]) -> Self {
        let chosen = STORES.iter().filter(|(name, _)| names.iter().any(|chosen| chosen.as_ref() == *name));
        Self { binary: binary.to_owned(), stores: chosen.filter_map(|(name, open)| Some((*name, open()?))).collect() }
    }

    /// The stores that have started.
    pub fn names(&self) -> Vec<&'static str> {
        self.stores.iter().map(|(name, _)| *name).collect()
    }

    /// Loads the graph into each store in turn, and copies it from there to all the others.
    pub fn rows(&mut self, graph: &Graph) -> impl Iterator<Item = Row> {
        let count = self.stores.len();
        (0..count).map(move |from| {
            let loaded = caught(|| self.copy(graph, None, from));
            let types = caught(|| self.types(graph, from)).unwrap_or_default();
            let copy = |to| match loaded {
                Ok(()) if to != from => caught(|| self.copy(graph, Some(from), to)),
                Err(_) if to != from => Err("its source was not loaded".to_owned()),
                _ => loaded.clone(),
            };
            let copies = (0..count).map(copy).collect();
            Row { source: self.stores[from].0, copies, types }
        })
    }

    /// Panics unless the graph arrives whole, from a store or else from its files.
    fn copy(&mut self, graph: &Graph, from: Option<usize>, to: usize) {
        self.stores[to].1.clear();
        let (source, target) = (from.map(|from| &self.stores[from].1), &self.stores[to].1);
        let (case, url) = (Case::new(&self.binary, Bundle::default()), target.url());
        let (verb, ends) = match source {
            Some(source) => ("copy", vec![source.url(), url]),
            None => ("run", vec![graph.write_job(&case.path(""), &url)]),
        };
        let run = |verb| case.command(&[verb].into_iter().chain(ends.iter().map(String::as_str)).collect::<Vec<_>>());
        run(verb).finished(graph.size(), 0, 0);

        let verdict = run("verify").exits(0).report;
        let compared: u64 =
            verdict["tables"].as_array().unwrap().iter().flat_map(|table| table["target"].as_u64()).sum();
        assert_eq!(compared, graph.size() as u64, "the elements that `verify` compared");
        graph.assert_is(target.read(), target.spreads_lists() || source.is_some_and(|source| source.spreads_lists()));
    }

    fn types(&self, graph: &Graph, store: usize) -> BTreeMap<String, String> {
        let Some((label, properties)) = graph.every_type() else { return BTreeMap::new() };
        let mut inspect = Command::new(&self.binary);
        let output = inspect.args(["inspect", &self.stores[store].1.url(), "--format", "json"]).output().unwrap();
        let listing: Value = serde_json::from_slice(&output.stdout).unwrap();
        let table = listing["tables"].as_array().unwrap().iter().find(|table| table["name"] == label).unwrap();
        let types = |column: &Value| Some((properties.get(&text(&column["name"]))?.clone(), text(&column["type"])));
        table["columns"].as_array().unwrap().iter().filter_map(types).collect()
    }
}
