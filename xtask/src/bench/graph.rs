//! The benchmarks' graph: two labels of vertices and two of edges, with hubs, in random order.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use fastrand::Rng;
use serde_json::{Value, json};

use super::data::{Checksum, Kind, Shuffle, Table};

pub const ID: &str = "code";
const ENDS: &[&str] = &["src", "dst"];

pub const VERTICES: [Table; 2] = [
    Table {
        name: "customer",
        keys: &[ID],
        properties: &[("name", Kind::Name), ("city", Kind::Word), ("age", Kind::Int(90)), ("score", Kind::Double)],
    },
    Table { name: "product", keys: &[ID], properties: &[("name", Kind::Name), ("price", Kind::Double)] },
];

/// Each leaves a customer, and reaches the label at its own index in [`VERTICES`].
pub const EDGES: [Table; 2] = [
    Table { name: "follows", keys: ENDS, properties: &[("days", Kind::Int(4000)), ("weight", Kind::Double)] },
    Table {
        name: "bought",
        keys: ENDS,
        properties: &[("quantity", Kind::Int(20)), ("amount", Kind::Double), ("store", Kind::Word)],
    },
];

/// The checksum of each label.
pub type Checksums = BTreeMap<String, Checksum>;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Ids {
    Number,
    String,
    PrimaryKey,
}

/// Writes a file for each label. No two edges of a label have the same ends.
pub fn generate(folder: &Path, vertices: u64, edges: u64, ids: Ids, seed: u64) -> Result<Checksums> {
    let prefix = if ids == Ids::Number { "" } else { "v" };
    let (vertices, edges) = (vertices / 2, edges / 2);
    let half = |index: usize| -> Result<_> {
        let first_id = index as u64 * vertices;
        let seed = seed.wrapping_mul(100).wrapping_add(index as u64 * 10);
        let ids = Shuffle::new(vertices, seed).all().map(|id| [first_id + id]);
        let ends = skewed_pairs(vertices, edges, seed).map(|[from, to]| [from, first_id + to]);
        Ok([
            (VERTICES[index].name.to_owned(), VERTICES[index].generate(folder, seed, prefix, ids)?),
            (EDGES[index].name.to_owned(), EDGES[index].generate(folder, seed, prefix, ends)?),
        ])
    };
    std::thread::scope(|scope| {
        let other = scope.spawn(|| half(1));
        Ok(half(0)?.into_iter().chain(other.join().expect("generating does not panic")?).collect())
    })
}

/// Distinct pairs, where the vertex of rank r at either end has a degree of about 1 / sqrt(r).
fn skewed_pairs(vertices: u64, edges: u64, seed: u64) -> impl Iterator<Item = [u64; 2]> {
    let [sources, targets] = [1, 2].map(|salt| Shuffle::new(vertices, seed ^ salt));
    let mut rng = Rng::with_seed(seed ^ 3);
    let first_edge = move |rank: u64| ((rank as f64 / vertices as f64).sqrt() * edges as f64) as u64;
    Shuffle::new(edges, seed ^ 4).all().map(move |edge| {
        let mut source = ((edge as f64 / edges as f64).powi(2) * vertices as f64) as u64;
        source = source.saturating_sub(1);
        while first_edge(source + 1) <= edge {
            source += 1;
        }
        let (nth, degree) = (edge - first_edge(source), first_edge(source + 1) - first_edge(source));
        // Grows with `nth`, so that a source never meets a target twice.
        let target = nth + (((nth as f64 + rng.f64()) / degree as f64).powi(2) * (vertices - degree) as f64) as u64;
        [sources.get(source), targets.get(target)]
    })
}

/// Writes `job.yaml`, which loads the files with default settings.
pub fn write_job(folder: &Path, target: &str) -> Result<()> {
    let vertices = VERTICES
        .iter()
        .map(|table| json!({"label": table.name, "table": table.file(), "id": ID, "types": table.types()}));
    let edges = EDGES.iter().zip(&VERTICES).map(|(table, to)| {
        json!({
            "label": table.name,
            "table": table.file(),
            "from": {"label": VERTICES[0].name, "id": ENDS[0]},
            "to": {"label": to.name, "id": ENDS[1]},
            "types": table.types(),
        })
    });
    let job = json!({"target": target, "vertices": vertices.collect::<Value>(), "edges": edges.collect::<Value>()});
    Ok(std::fs::write(folder.join("job.yaml"), format!("{job:#}"))?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn pairs_are_distinct_and_have_hubs_at_both_ends() {
        let pairs: BTreeSet<[u64; 2]> = skewed_pairs(5000, 50_000, 7).collect();
        assert_eq!(pairs.len(), 50_000);
        for end in [0, 1] {
            let mut degrees = [0; 5000];
            pairs.iter().for_each(|pair| degrees[pair[end] as usize] += 1);
            assert!(degrees.iter().any(|degree| *degree > 300), "the mean is 10");
        }
    }
}
