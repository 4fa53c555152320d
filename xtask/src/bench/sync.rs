//! What `sync` and `verify` cost, beside the reading and writing that they cannot do without.

use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use graphferry_testkit::servers::{HugeGraph, Server};
use serde_json::{Value, json};

use super::Bench;
use super::data::Shuffle;
use super::measure::{Cost, Series, measure, print_medians};

/// Each of the people knows this many others.
const FRIENDS: u64 = 4;
const REPORT: &str = "report.json";

/// The graph to keep current.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Store {
    /// HugeGraph 1.7.0.
    Hugegraph,
    /// A bundle, which any write rewrites whole.
    Bundle,
}

pub fn run(bench: &Bench) -> Result<()> {
    let people = bench.options.edges.unwrap_or(10_000_000) / (FRIENDS + 1);
    let rows = people * (FRIENDS + 1);
    let is_served = bench.options.into == Store::Hugegraph;
    let server = is_served.then(|| Server::launch(HugeGraph::v1_7().full_jit())).transpose()?;
    let target = server.as_ref().map_or_else(|| "out.graph".to_owned(), Server::url);
    ["all", "changed"].iter().try_for_each(|folder| write_job(bench, folder, &target))?;
    let timed = |arguments: &[&str]| -> Result<(Cost, Value)> {
        let (cost, _) = measure(bench.graphferry(&[arguments, &["--report", REPORT]].concat()))?;
        Ok((cost, serde_json::from_slice(&std::fs::read(bench.folder.join(REPORT))?)?))
    };
    let read = |endpoint: &str, vertex: &str, edge: &str| -> Result<Cost> {
        let sql = format!(
            "select count(\"{vertex}\") + count(name) + count(age) + count(score) as n from person \
             union all select {edge} + count(weight) + count(since) from knows"
        );
        let (cost, output) = measure(bench.graphferry(&["query", endpoint, &sql, "--format", "csv"]))?;
        let cells: u64 = output.lines().filter_map(|line| line.parse::<u64>().ok()).sum();
        ensure!(cells == 4 * rows, "{endpoint} has {cells} values, not {}", 4 * rows);
        Ok(cost)
    };

    let names = ["first sync", "sync of 1%", "reading the source", "writing that 1%", "verify", "reading the target"];
    let [mut first, mut sync, mut source, mut write, mut verify, mut found] = names.map(|name| Series::new(name, rows));
    generate(bench, people, 0)?;
    let (cost, report) = timed(&["sync", "all.yaml"])?;
    ensure!(report["written"] == rows, "the first sync wrote {}, not {rows}", report["written"]);
    first.push(cost);
    for day in 1..=bench.options.runs.unwrap_or(3).into() {
        let changed = generate(bench, people, day)?;
        let (cost, report) = timed(&["sync", "all.yaml"])?;
        ensure!(report["written"] == changed, "the sync wrote {}, and {changed} rows changed", report["written"]);
        sync.push(cost);
        let (cost, report) = timed(&["verify", "all.yaml"])?;
        let compared: u64 =
            report["tables"].as_array().into_iter().flatten().filter_map(|it| it["target"].as_u64()).sum();
        ensure!(report["equal"] == true && compared == rows, "verify found {report}");
        verify.push(cost);
        source.push(read("all", "id", "count(src) + count(dst)")?);
        found.push(read(&target, "~id", "count(\"~from\") + count(\"~to\")")?);
        write.push(timed(&["run", "changed.yaml"])?.0);
    }
    let title = format!(
        "{rows} rows of CSV and {}, with the default memory budget",
        if is_served { "HugeGraph 1.7.0" } else { "a bundle" }
    );
    print_medians(&title, &[&first, &sync, &source, &write, &verify, &found]);
    let wall = |series: &Series| series.median().wall;
    println!(
        "sync: {:.2}x the time of reading the source plus writing the changes",
        wall(&sync) / (wall(&source) + wall(&write))
    );
    println!("verify: {:.2}x the time of reading both sides", wall(&verify) / (wall(&source) + wall(&found)));
    Ok(())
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
