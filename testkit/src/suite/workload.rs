//! A seeded load with every kind of row, and what must come of it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt::Write;

use fastrand::Rng;
use serde_json::json;

use super::{Case, Element, Outcome, Target};

/// Many small files give many places to checkpoint.
const FILES: usize = 12;

/// Vertices that repeat, parallel and identical edges, and rows that are bad, dangling or filtered.
#[derive(Default)]
pub struct Workload {
    /// What the target holds afterwards.
    pub expected: Vec<Element>,
    written: usize,
    filtered: usize,
    rejected: Vec<String>,
}

impl Workload {
    /// Writes the files and the job. Every `edition` has the same ids and keys, with other values.
    pub fn write(case: &Case<impl Target>, rows_per_file: usize, edition: u64) -> Self {
        Self::seeded(case, rows_per_file, [1, 2 + edition], "upsert")
    }

    /// As [`Workload::write`], with one seed for the ids and keys and one for the values, and in any mode that adds
    /// rows. `insert` and `skip` expect an empty target. It needs 10 rows a file or more.
    pub fn seeded(case: &Case<impl Target>, rows_per_file: usize, seeds: [u64; 2], mode: &str) -> Self {
        let mut this = Self::default();
        let [mut shape, mut values] = seeds.map(Rng::with_seed);
        let is_graph = case.target.is_graph();

        let mut items = BTreeMap::new();
        for file in 0..FILES {
            let (name, mut text) = (format!("item-{file:02}.csv"), "id,stock,note\n".to_owned());
            for row in 0..rows_per_file {
                let id = if is_graph { shape.usize(..FILES * rows_per_file) } else { file * rows_per_file + row };
                let (stock, note) = (values.i32(0..1000), format!("note-{:x}", values.u128(..)));
                let stock = match shape.u32(..100) {
                    0 => {
                        this.rejected.push(format!("{name}:{}", row + 2));
                        "many".to_owned()
                    }
                    1..5 => {
                        this.filtered += 1;
                        "-1".to_owned()
                    }
                    _ => {
                        let item = Element::vertex("item", id).with("stock", stock).with("note", note.as_str());
                        this.apply(mode, items.entry(id), item, format!("{name}:{}", row + 2));
                        stock.to_string()
                    }
                };
                writeln!(text, "{id},{stock},{note}").unwrap();
            }
            case.write(&name, text);
        }

        let ids: Vec<usize> = items.keys().copied().collect();
        let mut edges = BTreeMap::new();
        for file in (0..FILES).filter(|_| is_graph) {
            // `link` has a key, so its later row wins. `visit` has none, so it keeps every row.
            let label = ["link", "visit"][file % 2];
            let (name, mut text) = (format!("{label}-{file:02}.csv"), "src,dst,slot,weight\n".to_owned());
            for row in 0..rows_per_file {
                let (from, slot) = (ids[shape.usize(..40) * (ids.len() / 40)], shape.i32(0..3));
                let weight = if label == "link" { values.i32(0..) } else { shape.i32(0..2) };
                let to = if shape.u32(..100) == 0 {
                    this.rejected.push(format!("{name}:{}", row + 2));
                    usize::MAX >> 8
                } else {
                    let to = ids[shape.usize(..40)];
                    let edge =
                        Element::edge(label, ("item", from), ("item", to)).with("slot", slot).with("weight", weight);
                    let key = (from, to, slot, (label == "visit").then_some((file, row)));
                    this.apply(mode, edges.entry(key), edge, format!("{name}:{}", row + 2));
                    to
                };
                writeln!(text, "{from},{to},{slot},{weight}").unwrap();
            }
            case.write(&name, text);
        }

        let edge = |label: &str| {
            let end = |id| json!({"label": "item", "id": id});
            json!({"label": label, "table": format!("{label}-*.csv"), "from": end("src"), "to": end("dst")})
        };
        let mut link = edge("link");
        link["key"] = "slot".into();
        let item = json!({"label": "item", "table": "item-*.csv", "id": "id", "types": {"stock": "int"}, "where": "stock >= 0"});
        let mut job = json!({"vertices": [item], "edges": [link, edge("visit")]});
        if mode != "upsert" {
            job["mode"] = mode.into();
            // A label that is replaced would keep the rule that its older rows gave it.
            job["edges"][1]["key"] = "~row".into();
        }
        if case.target.allows_dangling() {
            job["dangling"] = "reject".into();
        }
        case.job(job);
        this.rejected.sort();
        this.expected = items.into_values().chain(edges.into_values()).collect();
        this
    }

    /// Counts a row that is fit to load, and notes what it makes of its element.
    fn apply<K: Ord>(&mut self, mode: &str, stored: Entry<K, Element>, element: Element, line: String) {
        match (stored, mode) {
            (Entry::Occupied(_), "insert") => return self.rejected.push(line),
            (Entry::Occupied(_), "skip") => {}
            (stored, _) => _ = stored.insert_entry(element),
        }
        self.written += 1;
    }

    /// The rows of all files.
    pub fn rows(&self) -> usize {
        self.written + self.filtered + self.rejected.len()
    }

    /// Panics unless a run has done exactly this load.
    #[track_caller]
    pub fn check(&self, case: &Case<impl Target>, outcome: Outcome) -> Outcome {
        let outcome = outcome.finished(self.written, self.rejected.len(), self.filtered);
        let mut rejected = outcome.rejected_lines();
        rejected.sort();
        assert_eq!(rejected, self.rejected);
        case.assert_holds(&self.expected);
        outcome
    }
}
