//! The benchmark's schema, the check of a load, and the server's processes.

use std::fs;

use anyhow::{Context, Result, ensure};
use graphferry_testkit::servers::Nebula;
use serde_json::{Map, Value};

use super::importer::type_name;
use super::{EDGES, VERTICES};
use crate::bench::data::{Checksum, Table};
use crate::bench::graph::Ids;

pub fn create_schema(space: &Nebula, ids: Ids, indexes: bool) {
    let mut schema = String::new();
    for (kind, table, indexed) in [("TAG", VERTICES, "age"), ("EDGE", EDGES, "weight")] {
        let columns: Vec<_> =
            table.properties.iter().map(|(name, kind)| format!("{name} {}", type_name(*kind))).collect();
        schema += &format!("CREATE {kind} {}({});", table.name, columns.join(", "));
        if indexes {
            schema += &format!("CREATE {kind} INDEX by_{indexed} ON {}({indexed});", table.name);
        }
    }
    let id_type = if ids == Ids::Number { "INT64" } else { "FIXED_STRING(32)" };
    space.create_with(&format!("partition_num=10, replica_factor=1, vid_type={id_type}"), &schema);
    // Returns once every partition has a leader, so that no program waits for an election.
    space.vertices(VERTICES.name);
}

/// Fails unless the space holds these vertices and these edges, in both directions and in the indexes.
pub fn check(space: &Nebula, [vertices, edges]: [Checksum; 2], indexes: bool) -> Result<()> {
    let reader = &space.reader().context("the space is gone")?;
    let copies = |reversed| {
        let mut sum = Checksum::default();
        reader.edges(EDGES.name, reversed, |edge| add(&mut sum, &EDGES, &[edge.from, edge.to], &edge.properties));
        sum
    };
    let found = std::thread::scope(|scope| {
        let reversed = scope.spawn(|| copies(true));
        let mut sum = Checksum::default();
        reader.vertices(VERTICES.name, |vertex| add(&mut sum, &VERTICES, &[vertex.id], &vertex.properties));
        [sum, copies(false), reversed.join().expect("the space can be read")]
    });
    let expected = [vertices, edges, edges];
    ensure!(found == expected, "the vertices, edges and reversed edges are {found:?}, not {expected:?}");

    for (table, column, expected) in [(VERTICES, "id(vertex)", vertices), (EDGES, "rank(edge)", edges)] {
        if indexes {
            let count = &space.run(format!("LOOKUP ON {} YIELD {column} | YIELD count(*)", table.name))[0][0];
            ensure!(*count == expected.rows, "the index of {} has {count} rows, not {}", table.name, expected.rows);
        }
    }
    Ok(())
}

fn add(sum: &mut Checksum, table: &Table, ids: &[Value], properties: &Map<String, Value>) {
    let number = |id: &Value| id.as_u64().or_else(|| id.as_str()?.strip_prefix('v')?.parse().ok()).unwrap_or_default();
    let digests = table.properties.iter().map(|(name, kind)| kind.digest(&properties[*name])).sum();
    sum.add(&ids.iter().map(number).collect::<Vec<_>>(), digests);
}

/// The processes of graphd and of storaged, for each of the two that runs on this machine.
pub fn daemons(server: &Nebula) -> Vec<(&'static str, Vec<u32>)> {
    let find = |(name, kind)| {
        let pids: Option<_> = server.hosts(kind).iter().map(|address| listener(address)).collect();
        if pids.is_none() {
            println!("Skipping the CPU time of {name}: its process is not in /proc");
        }
        Some((name, pids?))
    };
    [("graphd", "GRAPH"), ("storaged", "STORAGE")].into_iter().filter_map(find).collect()
}

/// The process that listens on the port of `host:port`.
fn listener(address: &str) -> Option<u32> {
    const LISTENING: &str = "0A";
    let port = format!(":{:04X}", address.rsplit(':').next()?.parse::<u16>().ok()?);
    let sockets =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default()).concat();
    let mut lines = sockets.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let socket = format!("socket:[{}]", lines.find(|fields| fields[1].ends_with(&port) && fields[3] == LISTENING)?[9]);
    let holds_it = |pid: &u32| {
        let mut files = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        files.any(|file| fs::read_link(file.path()).is_ok_and(|target| target.as_os_str() == &*socket))
    };
    fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(holds_it)
}
