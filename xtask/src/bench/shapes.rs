//! Each command on graphs of awkward shapes, in CSV files, at two sizes.

use anyhow::{Result, ensure};
use comfy_table::{Table, presets};

use super::Bench;
use super::duckdb::DuckDb;
use super::measure::{Cost, measure};

const BUNDLE: &str = "out.graph";
const PARQUET: &str = "out.parquet";

/// A graph, as SQL over the row's number `i` and two random numbers, `a` and `b`.
struct Shape {
    name: &'static str,
    /// How many rows of the usual shape cost about as much as one of these.
    weight: u64,
    /// The id of the vertex with the number `n`.
    id: &'static str,
    properties: fn() -> String,
    /// The numbers of an edge's ends, of `count` vertices.
    ends: [&'static str; 2],
    rows_per_file: Option<u64>,
}

const USUAL: Shape = Shape {
    name: "usual",
    weight: 1,
    id: "n",
    properties: || "'name-' || a % 1000000 as name, b % 90 as age, a % 100000 / 100 as score".to_owned(),
    ends: ["a % count", "b % count"],
    rows_per_file: None,
};

const SHAPES: [Shape; 6] = [
    USUAL,
    Shape { name: "300 columns", weight: 50, properties: wide, ..USUAL },
    Shape {
        name: "10 kB of text",
        weight: 200,
        properties: || r#"repeat(md5(a::text) || ' "é", ' || chr(10), 250) as body"#.to_owned(),
        ..USUAL
    },
    Shape { name: "URLs as ids", weight: 2, id: "'https://example.com/people/' || md5(n::text)", ..USUAL },
    Shape { name: "hubs, repeated pairs", ends: ["a % 3", "b % (count // 10)"], ..USUAL },
    Shape { name: "files of 100 rows", weight: 4, rows_per_file: Some(100), ..USUAL },
];

fn wide() -> String {
    let kinds = ["hash(a, N) % 1000", "'w' || hash(a, N) % 50", "hash(b, N) % 10000 / 100"];
    let column = |index: usize| format!("{} as c{index}", kinds[index % 3].replace('N', &index.to_string()));
    (0..300).map(column).collect::<Vec<_>>().join(", ")
}

/// Each has a title and its arguments. One that fails, as `verify` does at a difference, ends the benchmark.
const COMMANDS: [(&str, &[&str]); 9] = [
    ("inspect", &["inspect", "in"]),
    ("init", &["init", "in", BUNDLE]),
    ("plan", &["plan", "in", BUNDLE]),
    ("copy", &["copy", "in", BUNDLE]),
    ("verify", &["verify", "in", BUNDLE]),
    ("export", &["copy", BUNDLE, "out/"]),
    ("query", &["query", BUNDLE, "select count(distinct \"~to\") from knows"]),
    ("sync", &["sync", "in", "synced.graph"]),
    ("sync again", &["sync", "in", "synced.graph"]),
];

pub fn run(bench: &Bench) -> Result<()> {
    let (edges, duckdb) = (bench.options.edges.unwrap_or(2_000_000), DuckDb::find(bench.folder)?);
    let mut table = Table::new();
    let titles = COMMANDS.map(|(title, _)| title).into_iter().chain(["to Parquet", "DuckDB"]);
    table.load_preset(presets::ASCII_MARKDOWN).set_header(["", "edges"].into_iter().chain(titles).chain(["peak MiB"]));
    for shape in &SHAPES {
        for edges in [edges / 10, edges].map(|edges| edges / shape.weight) {
            let costs = time(bench, &duckdb, shape, edges)?;
            let peak = costs[..costs.len() - 1].iter().map(|cost| cost.peak_mib).fold(0.0, f64::max);
            let walls = costs.iter().map(|cost| format!("{:.2}", cost.wall));
            let names = [shape.name.to_owned(), edges.to_string()];
            table.add_row(names.into_iter().chain(walls).chain([format!("{peak:.0}")]));
        }
    }
    println!("\nSeconds, of one run each. The last two copy only the edges, and infer their types\n{table}");
    Ok(())
}

fn time(bench: &Bench, duckdb: &DuckDb, shape: &Shape, edges: u64) -> Result<Vec<Cost>> {
    ["in", "out", BUNDLE, "synced.graph", ".graphferry"].into_iter().try_for_each(|name| bench.remove(name))?;
    let edge_files = generate(bench, duckdb, shape, edges)?;
    let ours = |arguments: &[&str]| measure(bench.graphferry(arguments)).map(|(cost, _)| cost);
    let mut costs = COMMANDS.iter().map(|(_, arguments)| ours(arguments)).collect::<Result<Vec<_>>>()?;
    let checked = |cost: Cost| {
        let (.., row) = duckdb.execute(&format!("select count(*) from '{PARQUET}'"))?;
        ensure!(row == [edges.to_string()], "{}: the Parquet file has {row:?} rows", shape.name);
        bench.remove(PARQUET).map(|()| cost)
    };
    costs.push(checked(ours(&["copy", &edge_files, PARQUET])?)?);
    costs.push(checked(duckdb.execute(&format!("copy (from read_csv('{edge_files}')) to '{PARQUET}'"))?.1)?);
    Ok(costs)
}

/// Writes the edges and a fifth as many vertices. Gives the pattern of the edges' files.
fn generate(bench: &Bench, duckdb: &DuckDb, shape: &Shape, edges: u64) -> Result<String> {
    std::fs::create_dir(bench.folder.join("in"))?;
    let (seed, count, properties) = (bench.options.seed, edges / 5, (shape.properties)());
    let write = |name: &str, rows: u64, keys: String| {
        let numbers =
            format!("select i, hash(i, {seed}) a, hash({seed}, i, 1) b, {count} count from range({rows}) t(i)");
        let (part, target) = match shape.rows_per_file {
            Some(rows) => (format!(", i // {rows} as part"), format!("'in/{name}' (format csv, partition_by part)")),
            None => (String::new(), format!("'in/{name}.csv'")),
        };
        let id = format!("create macro id_of(n) as {}", shape.id);
        duckdb.execute(&format!("{id}; copy (select {keys}, {properties}{part} from ({numbers})) to {target}"))
    };
    let [from, to] = shape.ends;
    write("person", count, "id_of(i) as id".to_owned())?;
    write("knows", edges, format!("id_of(({from})::bigint) as \"from\", id_of(({to})::bigint) as \"to\""))?;
    Ok(if shape.rows_per_file.is_some() { "in/knows/*/*.csv" } else { "in/knows.csv" }.to_owned())
}
