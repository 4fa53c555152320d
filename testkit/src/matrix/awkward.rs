//! A seeded graph with every type, kind of id and edge rule, and names that need quoting.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::{Value, json};

use super::Graph;
use crate::suite::Element;
use crate::suite::cases::{VALUES, column};

const PERSON: &str = "person";
const ORDER: &str = "order item";
const CITY: &str = "城市";
const KEYWORD: &str = "select";
const QUOTED: &str = "it's odd, $x";

const TEXT_IDS: [&str; 16] = [
    "007",
    "1e5",
    "42",
    "1.50",
    "true",
    "null",
    " padded ",
    "a,b",
    "say \"hi\"",
    "it's",
    "back\\slash\\",
    "two\nlines",
    "1:marko",
    "北京 🛫",
    "%20+?#/",
    "${HOME}",
];

/// Names and types of properties. Vertices and edges share them, and some edges have another type of `weight`.
const ODD_NAMES: [(&str, &str); 11] = [
    ("first name", "string"),
    ("名字", "string"),
    ("Name", "string"),
    ("name", "string"),
    ("order", "long"),
    ("from", "date"),
    ("a,b (c)", "boolean"),
    ("id", "string"),
    ("1st", "double"),
    ("tags", "list<string>"),
    ("weight", "int"),
];

type Properties = Vec<(String, &'static str)>;
type Vertex = (&'static str, String);

struct Builder {
    graph: Graph,
    rng: Rng,
}

impl Graph {
    /// A few hundred elements, with the values that every store takes.
    pub fn awkward(seed: u64) -> Self {
        let graph = Self { job: json!({"vertices": [], "edges": []}), showcase: Some(PERSON), ..Self::default() };
        let mut builder = Builder { graph, rng: Rng::with_seed(seed) };
        let every_type: Properties = VALUES.iter().map(|(ty, _)| (column(ty), *ty)).collect();
        let odd: Properties = ODD_NAMES.iter().map(|(name, ty)| ((*name).to_owned(), *ty)).collect();
        let weight = vec![("weight".to_owned(), "double")];

        let more = (0..24).map(|length| format!("p{}", "x".repeat(length * 8)));
        let people = TEXT_IDS.map(str::to_owned).into_iter().chain(more);
        let people = builder.vertices(PERSON, "string", "global", people, &every_type);
        let numbers = [i64::MIN + 1, -1, 0, 1, 7, (1 << 53) + 1, i64::MAX].map(|number| number.to_string());
        let orders = builder.vertices(ORDER, "long", "global", numbers.clone(), &odd);
        let uuids = (0..5).map(|number| format!("123e4567-e89b-12d3-a456-42661417400{number}"));
        let cities = builder.vertices(CITY, "uuid", "global", uuids, &Vec::new());
        let keywords = builder.vertices(KEYWORD, "long", "prefixed", numbers, &odd);
        let quoted = builder.vertices(QUOTED, "string", "global", ["q1", "q2"].map(str::to_owned), &odd);

        let on_edges = every_type.iter().map(|(name, ty)| (format!("{name} of edge"), *ty)).collect();
        builder.edges("knows", json!({}), [&people, &people], 60, &on_edges);
        builder.edges("lives in", json!({}), [&people, &cities], 30, &Vec::new());
        builder.edges("访问", json!({"key": "~row"}), [&quoted, &cities], 60, &weight);
        builder.edges("bought", json!({"key": "serial"}), [&people[..3], &orders], 40, &odd);
        builder.edges("match", json!({"id": "serial"}), [&keywords, &orders], 40, &weight);
        // One label between several pairs of labels, all of them to a hub.
        for from in [&people, &orders, &cities, &keywords] {
            builder.edges("near", json!({}), [from, &cities[..1]], from.len(), &weight);
        }
        builder.graph
    }
}

impl Builder {
    fn vertices(
        &mut self,
        label: &'static str,
        id_type: &str,
        rule: &str,
        ids: impl IntoIterator<Item = String>,
        properties: &Properties,
    ) -> Vec<Vertex> {
        let stored = |id: &str| if rule == "prefixed" { format!("{label}:{id}") } else { id.to_owned() };
        let ids: Vec<String> = ids.into_iter().collect();
        let rows = ids.iter().map(|id| (json!({"code": id}), Element::vertex(label, stored(id)))).collect();
        let mapping = json!({"label": label, "id": "code", "ids": rule, "types": {"code": id_type}});
        self.table("vertices", mapping, rows, properties);
        ids.into_iter().map(|id| (label, id)).collect()
    }

    /// Without a key or an id in the mapping, no pair of ends comes twice.
    fn edges(&mut self, label: &str, mut mapping: Value, ends: [&[Vertex]; 2], count: usize, properties: &Properties) {
        let (has_id, has_key) = (!mapping["id"].is_null(), mapping["key"] == "serial");
        let (may_repeat, mut seen, mut rows) = (mapping != json!({}), HashSet::new(), Vec::new());
        while rows.len() < count {
            // The first is a loop, where the labels allow one.
            let [from, to] = ends.map(|all| &all[if rows.is_empty() { 0 } else { self.rng.usize(..all.len()) }]);
            if !seen.insert((from, to)) && !may_repeat {
                continue;
            }
            let stored =
                |(label, id): &Vertex| (*label, if *label == KEYWORD { format!("{label}:{id}") } else { id.clone() });
            let serial = (has_id || has_key).then(|| format!("é {}", rows.len()));
            let mut row = json!({"a": from.1, "b": to.1});
            row.as_object_mut().unwrap().extend(serial.clone().map(|serial| ("serial".to_owned(), serial.into())));
            rows.push((row, Element::edge(label, stored(from), stored(to)).with("serial", serial.filter(|_| has_key))));
        }
        mapping["label"] = label.into();
        mapping["from"] = json!({"label": ends[0][0].0, "id": "a"});
        mapping["to"] = json!({"label": ends[1][0].0, "id": "b"});
        mapping["types"] = json!({"a": "string", "b": "string"});
        self.table("edges", mapping, rows, properties);
    }

    /// Gives rows their values, and adds them as a file with its mapping.
    fn table(&mut self, kind: &str, mut mapping: Value, rows: Vec<(Value, Element)>, properties: &Properties) {
        let (name, mut content) = (format!("table{}.jsonl", self.graph.files.len()), String::new());
        for (number, (mut row, mut element)) in rows.into_iter().enumerate() {
            for (name, ty) in properties {
                let samples = VALUES.iter().find(|(sampled, _)| sampled == ty).unwrap().1;
                // Each value in turn, and then any of them or a null.
                let value = samples.get(number).or_else(|| samples.get(self.rng.usize(..samples.len() * 3 / 2)));
                // NebulaGraph refuses that one.
                let value = value.copied().filter(|text| (*ty, *text) != ("float", "Infinity"));
                row[name] = value.into();
                element = element.with(name, value);
            }
            content += &format!("{row}\n");
            self.graph.elements.push(element);
        }
        properties.iter().for_each(|(name, ty)| mapping["types"][name] = (*ty).into());
        let types = properties.iter().map(|(name, ty)| (name.clone(), (*ty).to_owned())).collect();
        self.graph.types.insert(mapping["label"].as_str().unwrap().to_owned(), types);
        mapping["table"] = name.as_str().into();
        self.graph.job[kind].as_array_mut().unwrap().push(mapping);
        self.graph.files.insert(name, content);
    }
}
