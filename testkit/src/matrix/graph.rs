//! A graph in files, and what any store must hold of it.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::suite::element::text;
use crate::suite::targets::read_graph_csv;
use crate::suite::{Element, assert_same};

/// Where a store keeps the id or key of an edge that it has no place for.
const KEPT: [&str; 2] = ["edge_id", "edge_key"];

/// What a matrix copies.
#[derive(Default)]
pub struct Graph {
    /// A job without a target.
    pub(super) job: Value,
    /// The names and contents of the files that it reads.
    pub(super) files: BTreeMap<String, String>,
    /// With each value in its text form.
    pub(super) elements: Vec<Element>,
    /// The type of each property of each label.
    pub(super) types: BTreeMap<String, BTreeMap<String, String>>,
    /// A label that has one property of each type.
    pub(super) showcase: Option<&'static str>,
}

impl Graph {
    /// The air-routes graph. `None` means that it has been reported as skipped.
    pub fn air_routes() -> Option<Self> {
        let folder = crate::corpus::folder("air-routes")?;
        let mut this = Self { job: json!({"source": "*.csv"}), ..Self::default() };
        for name in ["air-routes-latest-nodes.csv", "air-routes-latest-edges.csv"] {
            let content = fs::read_to_string(folder.join(name)).unwrap();
            let (elements, types) = read_graph_csv(&content.replace("\r\n", "\n"));
            for element in &elements {
                this.types.entry(element.label.clone()).or_insert_with(|| types.clone());
            }
            this.elements.extend(elements);
            this.files.insert(name.to_owned(), content);
        }
        Some(this)
    }

    /// The number of its vertices and edges.
    pub fn size(&self) -> usize {
        self.elements.len()
    }

    /// Writes its files and a job that loads them into a folder, and gives the job's name.
    pub(super) fn write_job(&self, folder: &Path, target: &str) -> String {
        let (name, mut job) = ("job.yaml".to_owned(), self.job.clone());
        job["target"] = target.into();
        for (name, content) in self.files.iter().chain([(&name, &job.to_string())]) {
            fs::write(folder.join(name), content).unwrap();
        }
        name
    }

    /// A label with a property of each type, and those types by name.
    pub(super) fn every_type(&self) -> Option<(&str, &BTreeMap<String, String>)> {
        self.showcase.map(|label| (label, &self.types[label]))
    }

    /// Panics unless these are its elements, whichever types now hold their values.
    ///
    /// With `spread`, a vertex has been in a store where an empty list leaves no property.
    pub(super) fn assert_is(&self, found: Vec<Element>, spread: bool) {
        let vertices = self.elements.iter().filter(|element| element.ends().is_none());
        let labels: HashMap<&str, &str> = vertices.map(|vertex| (&*vertex.identity, &*vertex.label)).collect();
        // Not every store says which labels an edge joins.
        let labelled = |end: &str| match end.strip_prefix(Element::NO_LABEL).and_then(|end| end.strip_prefix(' ')) {
            Some(id) => format!("{} {id}", labels.get(id).unwrap_or(&Element::NO_LABEL)),
            None => end.to_owned(),
        };
        let plain = |element: Element| {
            let ends = element.ends().map(|(from, to)| format!("{} -> {}", labelled(from), labelled(to)));
            let is_gone = |value: &Value| spread && ends.is_none() && *value == json!([]);
            let own = element.properties.into_iter().filter(|(name, _)| ends.is_none() || !KEPT.contains(&&**name));
            let types = self.types.get(&element.label);
            let properties = own.map(|(name, value)| {
                let value = meaning(types.and_then(|types| types.get(&name)).map_or("string", String::as_str), &value);
                (name, value)
            });
            let properties = properties.filter(|(_, value)| !is_gone(value)).collect();
            Element { properties, identity: ends.unwrap_or(element.identity), label: element.label }
        };
        let [found, expected] =
            [found, self.elements.clone()].map(|all| all.into_iter().map(plain).collect::<Vec<_>>());
        assert_same(&found, &expected);
    }
}

/// One form for a value of a type, whether a store has that type, a wider one or only text.
fn meaning(ty: &str, value: &Value) -> Value {
    let text = text(value);
    if let Some((kind, item)) = ty.strip_suffix('>').and_then(|ty| ty.split_once('<')) {
        let items = serde_json::from_str(&text).unwrap_or_else(|_| vec![value.clone()]);
        let mut items: Vec<Value> = items.iter().map(|value| meaning(item, value)).collect();
        if kind == "set" {
            items.sort_by_key(Value::to_string);
        }
        return items.into();
    }
    let padded = |whole: &str| {
        let start = text.trim_end_matches('Z').replace('T', " ");
        Some(format!("{start}{}", whole.get(start.len()..)?))
    };
    let same = match ty {
        // Where a name has one type in the whole graph, it can be that of another label's doubles.
        "int" => text.strip_suffix(".0").map(str::to_owned),
        "float" => text.parse::<f64>().ok().map(|number| format!("{:?}", number as f32)),
        "double" => text.parse::<f64>().ok().map(|number| format!("{number:?}")),
        "date" | "datetime" | "timestamp" => padded("0000-00-00 00:00:00.000000"),
        "time" => padded("00:00:00.000000"),
        _ => None,
    };
    same.unwrap_or(text).into()
}
