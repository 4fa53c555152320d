//! A seeded graph with every property type of NebulaGraph, in a schema that was made beforehand.

use fastrand::Rng;
use graphferry_testkit::servers::Nebula;
use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Case, Element};
use serde_json::{Value, json};

use super::{assert_exports, assert_vendor_reads, by_each_path};

const VERTICES: usize = 120;
const EDGES: usize = 300;
const ID_TYPES: [&str; 2] = ["INT64", "FIXED_STRING(24)"];

/// Each type in nGQL, and in the job file.
const TYPES: [(&str, &str); 15] = [
    ("bool", "boolean"),
    ("int8", "byte"),
    ("int16", "short"),
    ("int32", "int"),
    ("int64", "long"),
    ("float", "float"),
    ("double", "double"),
    ("string", "string"),
    ("fixed_string(16)", "string"),
    ("date", "date"),
    ("time", "time"),
    ("datetime", "datetime"),
    ("timestamp", "timestamp"),
    ("duration", "string"),
    ("geography", "string"),
];

/// One value in each of its forms.
struct Sample {
    input: Value,
    literal: String,
    stored: Value,
    exported: Value,
}

impl Sample {
    /// A value whose JSON is its literal too.
    fn plain(value: impl Into<Value>) -> Self {
        let value = value.into();
        Self { input: value.clone(), literal: value.to_string(), stored: value.clone(), exported: value }
    }

    /// Text that an nGQL function reads.
    fn parsed(text: String, function: &str, zone: &str) -> Self {
        Self { literal: format!("{function}(\"{text}{zone}\")"), ..Self::plain(text) }
    }

    fn random(ty: &str, rng: &mut Rng) -> Self {
        let date = format!("{}-{:02}-{:02}", rng.u32(1000..=9999), rng.u32(1..=12), rng.u32(1..=28));
        let clock = format!("{:02}:{:02}:{:02}", rng.u32(..24), rng.u32(..60), rng.u32(..60));
        let time = format!("{clock}.{:06}", rng.u32(..1_000_000));
        match ty {
            _ if rng.u32(..8) == 0 => Self::plain(Value::Null),
            "bool" => Self::plain(rng.bool()),
            "int8" => Self::plain(rng.i8(..)),
            "int16" => Self::plain(rng.i16(..)),
            "int32" => Self::plain(rng.i32(..)),
            "int64" => Self::plain(rng.i64(..)),
            "float" => Self::plain(f64::from(rng.i32(-99_999..99_999)) / 100.0),
            "double" => Self::plain((rng.f64() - 0.5) * 1e9),
            "string" => Self::plain(text(rng, 40)),
            "fixed_string(16)" => Self::plain(text(rng, 4)),
            "date" => {
                let midnight = json!(format!("{date} 00:00:00.000000"));
                Self { stored: midnight.clone(), exported: midnight, ..Self::parsed(date, ty, "") }
            }
            "time" => Self::parsed(time, ty, "+00:00"),
            "datetime" => Self::parsed(format!("{date} {time}"), ty, "+00:00"),
            "timestamp" => {
                let second = rng.u32(..60);
                Self {
                    input: json!(format!("2024-01-01T00:00:{second:02}Z")),
                    exported: json!(format!("2024-01-01 00:00:{second:02}.000000")),
                    ..Self::plain(1_704_067_200 + second)
                }
            }
            "duration" => {
                let (months, seconds, micros) = (rng.u32(1..12), rng.u32(1..60), rng.u32(..500_000) * 2 + 1);
                Self {
                    literal: format!("duration({{months: {months}, seconds: {seconds}, microseconds: {micros}}})"),
                    stored: json!({"months": months, "seconds": seconds, "microseconds": micros}),
                    ..Self::plain(format!("P{months}MT{seconds}.{micros:06}S"))
                }
            }
            _ => {
                let (x, y) = (f64::from(rng.i32(-170..170)) + 0.25, f64::from(rng.i32(-80..80)) + 0.5);
                let (a, b, c) = (format!("{x} {y}"), format!("{} {y}", x + 1.0), format!("{x} {}", y + 1.0));
                let shapes =
                    [format!("POINT({a})"), format!("LINESTRING({a}, {b})"), format!("POLYGON(({a}, {b}, {c}, {a}))")];
                Self::parsed(rng.choice(shapes).unwrap(), "ST_GeogFromText", "")
            }
        }
    }
}

/// Up to this many characters, all of which JSON and nGQL quote alike.
fn text(rng: &mut Rng, most: usize) -> String {
    let characters: Vec<char> = "ab 07\"'\\\n\t;,`$é北🛫".chars().collect();
    (0..rng.usize(..=most)).map(|_| characters[rng.usize(..characters.len())]).collect()
}

#[derive(Default)]
struct Graph {
    inserts: Vec<String>,
    stored: Vec<Element>,
    exported: Vec<Element>,
}

impl Graph {
    /// Creates the schema, and writes the files and the job.
    fn prepare(case: &Case<Space>, id_type: &str) -> Self {
        let columns: Vec<_> = TYPES.iter().enumerate().map(|(index, (ty, _))| format!("p{index} {ty}")).collect();
        let columns = columns.join(", ");
        let indexes = "CREATE TAG INDEX by_number ON item(p3); CREATE EDGE INDEX by_text ON link(p7(8), p6)";
        case.target.create(id_type, &format!("CREATE TAG item({columns}); CREATE EDGE link({columns}); {indexes}"));

        let (mut graph, mut rng) = (Self::default(), Rng::with_seed(7));
        // Among the strings are some of eight bytes, which the server does not hash.
        let id = |number| {
            if id_type == "INT64" { json!(rng.i64(..)) } else { json!(format!("{number}-{}", text(&mut rng, 4))) }
        };
        let ids: Vec<Value> = (0..VERTICES).map(id).collect();
        let bare = |id: &Value| id.as_str().map_or_else(|| id.to_string(), str::to_owned);
        let (mut items, mut links) = (String::new(), String::new());
        for id in &ids {
            items += &graph.add(
                &mut rng,
                json!({"id": id}),
                "VERTEX item",
                id.to_string(),
                Element::vertex("item", bare(id)),
            );
        }
        for _ in 0..EDGES {
            let (from, to, rank) = (&ids[rng.usize(..20)], &ids[rng.usize(..VERTICES)], rng.i64(..));
            let element = Element::edge("link", ("item", bare(from)), ("item", bare(to)));
            links += &graph.add(
                &mut rng,
                json!({"src": from, "dst": to, "~key": rank}),
                "EDGE link",
                format!("{from} -> {to} @ {rank}"),
                element,
            );
        }
        case.write("item.jsonl", items);
        case.write("link.jsonl", links);
        let types: Value = TYPES.iter().enumerate().map(|(index, (_, ty))| (format!("p{index}"), *ty)).collect();
        let end = |id| json!({"label": "item", "id": id});
        case.job(json!({
            "vertices": [{"label": "item", "table": "item.jsonl", "id": "id", "types": types}],
            "edges": [{"label": "link", "table": "link.jsonl", "from": end("src"), "to": end("dst"), "key": "~key", "types": types}],
        }));
        graph
    }

    /// Gives an element random properties, and returns its line of input.
    fn add(&mut self, rng: &mut Rng, mut line: Value, label: &str, key: String, element: Element) -> String {
        let (mut stored, mut exported) = (element.clone(), element);
        let (mut names, mut literals) = (Vec::new(), Vec::new());
        for (index, (ty, _)) in TYPES.iter().enumerate() {
            let (name, sample) = (format!("p{index}"), Sample::random(ty, rng));
            line[&name] = sample.input;
            (stored, exported) = (stored.with(&name, sample.stored), exported.with(&name, sample.exported));
            names.push(name);
            literals.push(sample.literal);
        }
        self.inserts.push(format!("INSERT {label}({}) VALUES {key}:({})", names.join(", "), literals.join(", ")));
        self.stored.push(stored);
        self.exported.push(exported);
        format!("{line}\n")
    }
}

fn round_trip(path: &str) {
    for id_type in ID_TYPES {
        let Some(space) = Space::written_by(path) else { return };
        let case = Case::new(crate::BINARY, space);
        let graph = Graph::prepare(&case, id_type);
        case.run("").finished(VERTICES + EDGES, 0, 0);
        case.assert_holds(&graph.stored);
        assert_vendor_reads(&case, &graph.stored);
        assert_exports(&case, &graph.exported);
    }
}
by_each_path!(round_trip);

/// Only the stand-in shows its keys. Its own tests hold them against those recorded from the real server.
fn leaves_the_keys_and_values_of_insert(path: &str) {
    for id_type in ID_TYPES {
        let [inserted, loaded] = [true, false].map(|by_hand| {
            let case = Case::new(crate::BINARY, Space::on(Nebula::on_stand_in(Default::default()), path).unwrap());
            let graph = Graph::prepare(&case, id_type);
            match by_hand {
                true => graph.inserts.iter().for_each(|insert| drop(case.target.run(insert))),
                false => drop(case.run("").finished(VERTICES + EDGES, 0, 0)),
            }
            let mut entries = case.target.stand_in().unwrap().entries(case.target.space());
            // A row ends in the time of its write.
            entries.iter_mut().for_each(|(_, value)| value.truncate(value.len().saturating_sub(8)));
            entries
        });
        // Each has an index entry, and an edge has two copies.
        assert_eq!([inserted.len(), loaded.len()], [VERTICES * 2 + EDGES * 3; 2]);
        inserted.iter().zip(&loaded).for_each(|(inserted, loaded)| assert_eq!(loaded, inserted));
    }
}
by_each_path!(leaves_the_keys_and_values_of_insert);
