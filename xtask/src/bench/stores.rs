//! CSV to Parquet from and to S3 and HDFS, beside the same on the local disk.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::process::Command;

use anyhow::{Result, ensure};
use graphferry_testkit::servers::{Hdfs, S3, Server};

use super::Bench;
use super::data::Shuffle;
use super::duckdb::DuckDb;
use super::measure::{Series, measure, measure_with_servers, print_medians};
use super::parquet::ROWS;

const INPUT: &str = "in.csv";
const OUTPUT: &str = "out.parquet";
const TINY: &str = "tiny.csv";

/// A store's name, and what goes before and after a file's name to make its URL.
struct Place(&'static str, String, String);

impl Place {
    fn url(&self, name: &str) -> String {
        format!("{}{name}{}", self.1, self.2)
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let (s3, hdfs) = (Server::launch(S3)?, Server::launch(Hdfs::default().full_jit())?);
    let login = format!("?endpoint=http://127.0.0.1:{}&access_key=graphferry&secret_key=graphferry", s3.port());
    // The server's own blocks are tiny, for the tests.
    let blocks = "?hadoop_conf=dfs.blocksize=128m".to_owned();
    let places = [
        Place("local", String::new(), String::new()),
        Place("S3", "s3://files/".to_owned(), login),
        Place("HDFS", format!("hdfs://etl@127.0.0.1:{}/", hdfs.port()), blocks),
    ];
    let servers = [("server", Vec::from_iter(s3.pid().into_iter().chain(hdfs.pid())))];
    if bench.options.apart {
        part_cores(&servers[0].1)?;
    }
    let rows = bench.options.edges.unwrap_or(10_000_000);
    let duckdb = DuckDb::find(bench.folder)?;
    let small = compare(bench, &duckdb, &places, &servers, rows / 10)?;
    let large = compare(bench, &duckdb, &places, &servers, rows)?;
    let peak = |all: &[Series]| all.iter().map(|series| series.median().peak_mib).fold(0.0, f64::max);
    println!("At ten times the size: {:.2}x the highest peak of memory", peak(&large) / peak(&small));
    Ok(())
}

/// Gives the servers half of the cores, and this process and all that it starts the other half.
fn part_cores(servers: &[u32]) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    ensure!(cores > 1, "--apart needs two cores");
    let pin = |pid: u32, first: usize, last: usize| {
        let mut command = Command::new("taskset");
        command.args(["--all-tasks", "--cpu-list", "--pid", &format!("{first}-{last}"), &pid.to_string()]);
        measure(command).map(drop)
    };
    servers.iter().try_for_each(|&pid| pin(pid, cores / 2, cores - 1))?;
    pin(std::process::id(), 0, cores / 2 - 1)
}

fn compare(
    bench: &Bench,
    duckdb: &DuckDb,
    places: &[Place; 3],
    servers: &[(&'static str, Vec<u32>)],
    rows: u64,
) -> Result<Vec<Series>> {
    let seed = bench.options.seed;
    let expected = ROWS.generate(bench.folder, seed, "", Shuffle::new(rows, seed).all().map(|id| [id]))?;
    let copy = |from: &str, to: &str| bench.graphferry(&["copy", from, to, "--mode", "replace"]);
    for place in places {
        measure(copy(&ROWS.file(), &place.url(INPUT)))?;
    }
    bench.remove(&ROWS.file())?;
    std::fs::write(bench.folder.join(TINY), "id\n1\n")?;
    let (hasher, mut checked) = (RandomState::new(), HashSet::new());

    let [local, s3, hdfs] = places;
    let routes = [(local, local), (s3, local), (local, s3), (s3, s3), (hdfs, local), (local, hdfs), (hdfs, hdfs)];
    let mut all = Vec::from(routes.map(|(from, to)| Series::new(format!("{} to {}", from.0, to.0), rows)));
    // The first round warms the servers.
    for round in 0..=bench.options.runs.unwrap_or(3) {
        for ((from, to), series) in routes.iter().zip(&mut all) {
            // Or this run would pay for what the last one left to write.
            measure(Command::new("sync"))?;
            let (cost, _) = measure_with_servers(copy(&from.url(INPUT), &to.url(OUTPUT)), servers)?;
            if to.0 != local.0 {
                measure(copy(&to.url(OUTPUT), OUTPUT))?;
                // As on the local disk, the next run has no large file to remove.
                measure(copy(TINY, &to.url(OUTPUT)))?;
            }
            // The same bytes need no second check, which takes far longer than the run.
            if checked.insert(hasher.hash_one(std::fs::read(bench.folder.join(OUTPUT))?)) {
                duckdb.check(&ROWS.checksum_sql(OUTPUT, ROWS.keys), expected)?;
            }
            bench.remove(OUTPUT)?;
            if round > 0 {
                series.push(cost);
            }
        }
    }
    print_medians(&format!("{rows} rows of CSV to Parquet, types inferred"), &all.iter().collect::<Vec<_>>());
    all[1..].iter().for_each(|series| series.print_against(&all[0]));
    Ok(all)
}
