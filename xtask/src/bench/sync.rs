//! What `sync` and `verify` cost, beside the reading and writing that they cannot do without.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use graphferry_testkit::servers::{HugeGraph, Server};
use serde_json::{Value, json};

use super::Bench;
use super::data::Shuffle;
use super::measure::{Cost, Series, measure_with_servers, print_medians};

/// Each of the people knows this many others.
const FRIENDS: u64 = 4;
const BUNDLE: &str = "out.graph";
const REPORT: &str = "report.json";

/// The graph to keep current.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Store {
    /// HugeGraph 1.7.0.
    Hugegraph,
    /// A bundle, which any write rewrites whole.
    Bundle,
}

/// People and their friends in CSV files, and a graph that is synced with them.
struct Pair<'a> {
    bench: &'a Bench<'a>,
    people: u64,
    rows: u64,
    /// Each command waits for these to be idle, so that it does not pay for the one before.
    servers: Vec<(&'static str, Vec<u32>)>,
}

pub fn run(bench: &Bench) -> Result<()> {
    let is_served = bench.options.into == Store::Hugegraph;
    let server = is_served.then(|| Server::launch(HugeGraph::v1_7().full_jit())).transpose()?;
    let target = server.as_ref().map_or_else(|| BUNDLE.to_owned(), |server| server.url());
    let mut pair = Pair::new(bench, 10_000_000, &target)?;
    pair.servers.extend(server.iter().filter_map(Server::pid).map(|pid| ("server", vec![pid])));

    let names = ["first sync", "sync of 1%", "reading the source", "writing that 1%", "verify", "reading the target"];
    let [mut first, mut sync, mut source, mut write, mut verify, mut found] =
        names.map(|name| Series::new(name, pair.rows));
    first.push(pair.sync(0)?);
    let runs = bench.options.runs.unwrap_or(3);
    for day in (1..).step_by(2).take(runs as usize) {
        sync.push(pair.sync(day)?);
        source.push(pair.read("all", ["id", "src", "dst"])?);
        // Another day's changes, since the server has cached the ends of those that it has just been sent.
        generate(bench, pair.people, day + 1)?;
        write.push(pair.timed(&["run", "changed.yaml"])?.0);
        pair.sync(day + 1)?;
    }
    let store = if is_served { "HugeGraph 1.7.0" } else { "a bundle" };
    print_medians(&pair.title(store), &[&first, &sync, &source, &write]);
    let wall = |series: &Series| series.median().wall;
    println!(
        "sync: {:.2}x the time of reading the source plus writing the changes",
        wall(&sync) / (wall(&source) + wall(&write))
    );
    for _ in 0..runs {
        verify.push(pair.verify()?);
        found.push(pair.read(&target, ["~id", "~from", "~to"])?);
    }
    print_medians(&pair.title(store), &[&verify, &found]);
    println!("verify: {:.2}x the time of reading both sides", wall(&verify) / (wall(&source) + wall(&found)));
    Ok(())
}

/// Each command once, for its memory.
pub fn run_at_scale(bench: &Bench) -> Result<()> {
    let pair = Pair::new(bench, 100_000_000, BUNDLE)?;
    let mut all = ["first sync", "sync of 1%", "verify"].map(|name| Series::new(name, pair.rows));
    all[0].push(pair.sync(0)?);
    all[1].push(pair.sync(1)?);
    all[2].push(pair.verify()?);
    print_medians(&pair.title("a bundle"), &all.each_ref());
    Ok(())
}

impl<'a> Pair<'a> {
    fn new(bench: &'a Bench, default_rows: u64, target: &str) -> Result<Self> {
        ["all", "changed"].iter().try_for_each(|folder| write_job(bench, folder, target))?;
        let people = bench.options.edges.unwrap_or(default_rows) / (FRIENDS + 1);
        Ok(Self { bench, people, rows: people * (FRIENDS + 1), servers: Vec::new() })
    }

    fn title(&self, store: &str) -> String {
        format!("{} rows of CSV and {store}, with the default memory budget", self.rows)
    }

    fn timed(&self, arguments: &[&str]) -> Result<(Cost, Value)> {
        let command = self.bench.graphferry(&[arguments, &["--report", REPORT]].concat());
        let (cost, _) = measure_with_servers(command, &self.servers)?;
        Ok((cost, serde_json::from_slice(&std::fs::read(self.bench.folder.join(REPORT))?)?))
    }

    /// Syncs the rows of a day. The first is day 0.
    fn sync(&self, day: u64) -> Result<Cost> {
        let changed = generate(self.bench, self.people, day)?;
        let due = if day == 0 { self.rows } else { changed };
        let (cost, report) = self.timed(&["sync", "all.yaml"])?;
        ensure!(report["written"] == due, "the sync of day {day} wrote {} rows, not {due}", report["written"]);
        Ok(cost)
    }

    fn verify(&self) -> Result<Cost> {
        let (cost, report) = self.timed(&["verify", "all.yaml"])?;
        let tables = report["tables"].as_array().into_iter().flatten();
        let compared: u64 = tables.filter_map(|table| table["target"].as_u64()).sum();
        ensure!(report["equal"] == true && compared == self.rows, "verify found {report}");
        Ok(cost)
    }

    /// Reads every value of a side, given its names for an id and for the ends.
    fn read(&self, endpoint: &str, [id, from, to]: [&str; 3]) -> Result<Cost> {
        let sql = format!(
            "select count(\"{id}\") + count(name) + count(age) + count(score) as n from person \
             union all select count(\"{from}\") + count(\"{to}\") + count(weight) + count(since) from knows"
        );
        let command = self.bench.graphferry(&["query", endpoint, &sql, "--format", "csv"]);
        let (cost, output) = measure_with_servers(command, &self.servers)?;
        let cells: u64 = output.lines().filter_map(|line| line.parse::<u64>().ok()).sum();
        ensure!(cells == 4 * self.rows, "{endpoint} has {cells} values, not {}", 4 * self.rows);
        Ok(cost)
    }
}

fn write_job(bench: &Bench, folder: &str, target: &str) -> Result<()> {
    let end = |id: &str| json!({"label": "person", "id": id});
    let job = json!({
        "source": folder,
        "target": target,
        "vertices": [{"label": "person", "id": "id"}],
        "edges": [{"label": "knows", "from": end("src"), "to": end("dst")}],
    });
    std::fs::create_dir_all(bench.folder.join(folder))?;
    Ok(std::fs::write(bench.folder.join(format!("{folder}.yaml")), job.to_string())?)
}

/// Writes all rows as they are on some day, and apart those that have changed on it. Gives how many those are.
fn generate(bench: &Bench, people: u64, day: u64) -> Result<u64> {
    let (ids, mut random) = (Shuffle::new(people, bench.options.seed), fastrand::Rng::with_seed(bench.options.seed));
    let mut changed = 0;
    for (table, header, per_person) in [("person", "id,name,age,score", 1), ("knows", "src,dst,weight,since", FRIENDS)]
    {
        let create =
            |folder: &str| File::create(bench.folder.join(folder).join(format!("{table}.csv"))).map(BufWriter::new);
        let mut files = [create("all")?, create("changed")?];
        files.iter_mut().try_for_each(|file| writeln!(file, "{header}"))?;
        for (row, index) in Shuffle::new(people * per_person, bench.options.seed + 1).all().enumerate() {
            // Each row changes on one day in a hundred.
            let versions = (day + row as u64 % 100) / 100;
            let (person, value) = (index / per_person, random.u64(..1_000_000) + versions);
            let line = match table {
                "person" => format!("{},name-{:x},{},{value}.25\n", ids.get(person), random.u64(..), random.u8(..100)),
                _ => {
                    let friend = (person + (1 + index % FRIENDS) * (people / (FRIENDS + 1))) % people;
                    format!(
                        "{},{},{value}.5,{}\n",
                        ids.get(person),
                        ids.get(friend),
                        1_700_000_000 + random.u32(..1 << 24)
                    )
                }
            };
            let is_new = day > 0 && (day + row as u64).is_multiple_of(100);
            changed += u64::from(is_new);
            files[..1 + usize::from(is_new)].iter_mut().try_for_each(|file| file.write_all(line.as_bytes()))?;
        }
        files.iter_mut().try_for_each(Write::flush)?;
    }
    Ok(changed)
}
