//! A table of the Bigtable emulator to Parquet, beside Google's Java client and a read that decodes nothing; then a
//! table of ten times the size.

use std::io::{BufReader, Read};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use graphferry_testkit::bigtable::Emulator;
use graphferry_testkit::protobuf::{bytes, frame, number};
use graphferry_testkit::servers::{Bigtable, Server};
use serde_json::json;

use super::Bench;
use super::data::{Checksum, Shuffle};
use super::duckdb::DuckDb;
use super::java::Java;
use super::measure::{Cost, Series, measure_with_servers, print_medians};
use super::parquet::ROWS;

const JAVA_CLIENT: &str = "2.39.2";
const OUTPUT: &str = "out.parquet";
/// The peers' ranges. Keys are decimal numbers.
const BOUNDS: [&str; 9] = ["", "12", "15", "18", "22", "26", "4", "7", ""];
/// The second compiles less, which can save more than it costs.
const JVMS: [&str; 2] = ["-XX:+UseSerialGC", "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"];
/// A budget that both tables fill. The emulator cannot hold ten times the rows that fill the default one.
const BUDGET: &str = "64MiB";

pub fn run(bench: &Bench) -> Result<()> {
    let rows = bench.options.edges.unwrap_or(200_000);
    let java = Java::compile("bigtable-client", JAVA_CLIENT, "Scan", bench.folder)?;
    let runs = bench.options.runs.unwrap_or(3);
    let small = compare(bench, rows, runs, Some(&java))?;
    let large = compare(bench, 10 * rows, runs, None)?;
    let [by_default, bounded] = [0, 1].map(|index| large[index] / small[index]);
    println!("At ten times the size: {by_default:.2}x the memory, and {bounded:.2}x with --memory {BUDGET}");
    Ok(())
}

/// Gives our peaks of memory, with the default budget and with the small one.
fn compare(bench: &Bench, rows: u64, runs: u32, java: Option<&Java>) -> Result<[f64; 2]> {
    let (seed, duckdb) = (bench.options.seed, DuckDb::find(bench.folder)?);
    let expected = ROWS.generate(bench.folder, seed, "", Shuffle::new(rows, seed).all().map(|id| [id]))?;
    let server = Server::launch(Bigtable)?;
    let (port, servers) = (server.port(), [("emulator", Vec::from_iter(server.pid()))]);
    let url = Emulator::url_of(port, ROWS.name);
    let job = json!({"source": ROWS.file(), "target": url, "tables": [{"types": ROWS.types()}]});
    std::fs::write(bench.folder.join("job.yaml"), job.to_string())?;
    let mut load = Series::new("graphferry, CSV to Bigtable", rows);
    load.push(measure_with_servers(bench.graphferry(&["run", "job.yaml"]), &servers)?.0);

    let columns: String = ROWS.properties.iter().map(|(name, kind)| format!(",{name}={}", kind.type_name())).collect();
    let source = format!("{url}&key=id&family=cf&columns=id=long{columns}");
    let export = |flags: &[&str]| -> Result<Cost> {
        let command = bench.graphferry(&[&["copy", source.as_str(), OUTPUT], flags].concat());
        let (cost, _) = measure_with_servers(command, &servers)?;
        duckdb.check(&ROWS.checksum_sql(OUTPUT, ROWS.keys), expected)?;
        bench.remove(OUTPUT).map(|()| cost)
    };
    let [mut ours, mut bare, mut sampling] =
        ["graphferry, to Parquet", "curl, not decoded", "curl, only the sampled keys"]
            .map(|name| Series::new(name, rows));
    let peer = |java, jvm| (java, jvm, Series::new(format!("Java client {JAVA_CLIENT}, no output, {jvm}"), rows));
    let mut peers: Vec<_> = java.into_iter().flat_map(|java| JVMS.map(|jvm| peer(java, jvm))).collect();
    for _ in 0..runs {
        ours.push(export(&[])?);
        for (java, jvm, series) in &mut peers {
            let mut command = java.command(jvm);
            command.arg(port.to_string()).args(BOUNDS);
            let (cost, output) = measure_with_servers(command, &servers)?;
            let Checksum { rows, sum } = expected;
            ensure!(output.ends_with(&format!("{rows} {}\n", sum as u64)), "the Java client said:\n{output}");
            series.push(cost);
        }
        let (cost, messages) = curl(bench, &servers, port, "ReadRows", BOUNDS.windows(2).map(read_rows).collect())?;
        ensure!(messages == rows, "curl did not get a message for each row");
        bare.push(cost);
        // The peers are told their ranges. We must ask, and the emulator walks the whole table on one core to answer.
        let (cost, messages) = curl(bench, &servers, port, "SampleRowKeys", vec![Vec::new()])?;
        ensure!(messages > 0, "curl got no sampled keys");
        sampling.push(cost);
    }
    let mut bounded = Series::new(format!("graphferry, to Parquet, --memory {BUDGET}"), rows);
    bounded.push(export(&["--memory", BUDGET])?);

    let others: Vec<&Series> = peers.iter().map(|(.., series)| series).chain([&bare]).collect();
    let all = [&[&ours, &bounded], &others[..], &[&sampling, &load]].concat();
    print_medians(&format!("{rows} rows of five cells"), &all);
    others.iter().for_each(|peer| ours.print_against(peer));
    // A client that stalls would leave the cores idle.
    let cores = std::thread::available_parallelism()?.get() as f64;
    for (name, Cost { wall, cpu, server_cpu, .. }) in [("graphferry", ours.median()), ("curl", bare.median())] {
        let [emulator, client] = [server_cpu[0].1, cpu].map(|seconds| 100.0 * seconds / wall / cores);
        println!("Of the cores' time, the emulator takes {emulator:.0}% and {name} {client:.0}%");
    }
    Ok([&ours, &bounded].map(|series| series.median().peak_mib))
}

/// The fields that ask for a range, with the same filter as the other programs.
fn read_rows(bounds: &[&str]) -> Vec<u8> {
    let keys = [1, 3].into_iter().zip(bounds).filter(|(_, key)| !key.is_empty());
    let keys: Vec<u8> = keys.flat_map(|(field, key)| bytes(field, key)).collect();
    [bytes(2, bytes(2, keys)), bytes(3, number(12, 1))].concat()
}

/// Saves the answer to each request on the table, with a connection for each core. Gives the number of messages.
fn curl(
    bench: &Bench,
    servers: &[(&'static str, Vec<u32>)],
    port: u16,
    method: &str,
    requests: Vec<Vec<u8>>,
) -> Result<(Cost, u64)> {
    let (count, cores) = (requests.len(), std::thread::available_parallelism()?);
    for (fields, index) in requests.into_iter().zip(1..) {
        let request = [bytes(1, format!("projects/shop/instances/main/tables/{}", ROWS.name)), fields].concat();
        std::fs::write(bench.folder.join(format!("request-{index}")), frame(0, &request))?;
        bench.remove(&format!("answer-{index}"))?;
    }
    let script = format!(
        "seq {count} | xargs -P {cores} -I N curl -sS --noproxy '*' --http2-prior-knowledge -o answer-N \
         -H content-type:application/grpc --data-binary @request-N \
         http://127.0.0.1:{port}/google.bigtable.v2.Bigtable/{method}"
    );
    let mut command = Command::new("sh");
    command.args(["-c", &script]).current_dir(bench.folder);
    let (cost, _) = measure_with_servers(command, servers)?;
    let messages = (1..=count).map(|index| count_messages(&bench.folder.join(format!("answer-{index}"))));
    Ok((cost, messages.sum::<Result<u64>>()?))
}

fn count_messages(path: &Path) -> Result<u64> {
    // Of an empty answer, curl makes no file.
    let Ok(file) = std::fs::File::open(path) else { return Ok(0) };
    let (mut input, mut head, mut count) = (BufReader::new(file), [0; 5], 0);
    while input.read_exact(&mut head).is_ok() {
        let [_, length @ ..] = head;
        input.seek_relative(u32::from_be_bytes(length).into())?;
        count += 1;
    }
    Ok(count)
}
