//! The sinks, with the modes and faults that each can take.

use std::path::Path;

use super::Tally;
use super::rig::{Network, Rig};
use super::secrets::SECRET;
use crate::bigtable::Emulator;
use crate::proxy::Proxy;
use crate::servers::{Gremlin, HugeGraph, Kafka, Nebula, Neo4j, Pulsar, Server};
use crate::standin::nebula::Config;
use crate::streams::Topics;
use crate::suite::targets::{Bundle, Database, File, OnStore, Shelf, Space, Topic, Vendor};
use crate::suite::{Remote, Target};

type Run = fn(&Path, &[u64]) -> Option<Tally>;

pub(super) const ALL: &[(&str, Run)] = &[
    ("bundle", |binary, seeds| Rig::new(binary, Bundle::default(), EVERY_MODE).run(seeds)),
    ("csv", |binary, seeds| Rig::new(binary, File::new("csv"), FILE_MODES).run(seeds)),
    ("jsonl", |binary, seeds| Rig::new(binary, File::new("jsonl"), FILE_MODES).run(seeds)),
    ("parquet", |binary, seeds| Rig::new(binary, File::new("parquet"), FILE_MODES).run(seeds)),
    ("orc", |binary, seeds| Rig::new(binary, File::new("orc"), FILE_MODES).run(seeds)),
    ("s3", |binary, seeds| s3(binary)?.run(seeds)),
    ("hdfs", |binary, seeds| Rig::new(binary, OnStore::new(Shelf::hdfs(), Bundle::default())?, EVERY_MODE).run(seeds)),
    ("sftp", |binary, seeds| Rig::new(binary, OnStore::new(Shelf::sftp(), Bundle::default())?, EVERY_MODE).run(seeds)),
    ("ftp", |binary, seeds| {
        Rig::new(binary, OnStore::new(Shelf::ftp(false), File::new("csv"))?, FILE_MODES).run(seeds)
    }),
    ("nebula-direct", |binary, seeds| server(binary, space("direct")?, QUICK_START).run(seeds)),
    ("nebula-ngql", |binary, seeds| server(binary, space("ngql")?, QUICK_START).run(seeds)),
    ("nebula-sst", |binary, seeds| nebula_sst(binary)?.run(seeds)),
    ("hugegraph", |binary, seeds| java(binary, HugeGraph::v1_7().shared()?).run(seeds)),
    ("tinkerpop", |binary, seeds| tinkerpop(binary)?.run(seeds)),
    ("janusgraph", |binary, seeds| java(binary, Gremlin::janusgraph().shared()?).run(seeds)),
    ("neo4j", |binary, seeds| java(binary, Neo4j::v5().shared()?).run(seeds)),
    ("postgres", |binary, seeds| database(binary, Vendor::Postgres)?.run(seeds)),
    ("mariadb", |binary, seeds| database(binary, Vendor::MariaDb)?.run(seeds)),
    ("sqlite", |binary, seeds| Rig::new(binary, Database::new(Vendor::Sqlite)?, EVERY_MODE).run(seeds)),
    ("bigtable", |binary, seeds| bigtable(binary)?.run(seeds)),
    ("kafka", |binary, seeds| kafka(binary)?.run(seeds)),
    ("pulsar", |binary, seeds| pulsar(binary)?.run(seeds)),
];

const EVERY_MODE: &[&str] = &["upsert", "upsert", "replace", "insert", "skip"];
const FILE_MODES: &[&str] = &["upsert", "replace", "insert"];

/// How many times as likely as a restart any other fault is. A JVM's start costs as much as dozens of runs.
const QUICK_START: usize = 1;
const SLOW_START: usize = 6;

fn server<T: Remote>(binary: &Path, target: T, rarity: usize) -> Rig<T> {
    let mut rig = behind_proxy(binary, target, EVERY_MODE);
    rig.restart = Some((rarity, |target| {
        target.kill();
        target.restart();
    }));
    rig
}

fn behind_proxy<T: Remote>(binary: &Path, mut target: T, modes: &'static [&'static str]) -> Rig<T> {
    let (proxy, url) = target.proxy();
    let network = Network { proxy, url, write_mark: target.write_mark(), busy_reply: target.busy_reply() };
    Rig { network: Some(network), has_timeout: true, ..Rig::new(binary, target, modes) }
}

/// These servers ignore the login, which is given to them only so that the run holds a secret.
fn java<T: Remote>(binary: &Path, target: T) -> Rig<T> {
    Rig { login: |url| url.replace("://", &format!("://loader:{SECRET}@")), ..server(binary, target, SLOW_START) }
}

/// TinkerGraph would lose its data in a restart.
fn tinkerpop(binary: &Path) -> Option<Rig<impl Target>> {
    Some(Rig { restart: None, ..java(binary, Gremlin::v3_7().shared()?) })
}

/// Always on the stand-in, since no run may restart a server that others use.
fn space(path: &str) -> Option<Space> {
    Space::on(Nebula::on_stand_in(Config { password: SECRET.to_owned(), ..Config::default() }), path)
}

/// Files can only add whole rows, and the rows pass through no request.
fn nebula_sst(binary: &Path) -> Option<Rig<Space>> {
    let mut rig = Rig { modes: &["upsert", "replace"], ..server(binary, space("sst")?, QUICK_START) };
    rig.network.as_mut()?.write_mark = "JOB";
    Some(rig)
}

fn database(binary: &Path, vendor: Vendor) -> Option<Rig<Database>> {
    let database = Database::alone(vendor)?;
    database.sql(&match vendor {
        Vendor::Postgres => format!("CREATE USER loader SUPERUSER PASSWORD '{SECRET}'"),
        _ => format!("GRANT ALL ON *.* TO loader IDENTIFIED BY '{SECRET}'"),
    });
    let login = |url: &str| url.replace("graphferry:graphferry@", &format!("loader:{SECRET}@"));
    Some(Rig { login, has_timeout: false, ..server(binary, database, QUICK_START) })
}

fn s3(binary: &Path) -> Option<Rig<impl Target>> {
    let target = OnStore::new(Shelf::s3_with_key(SECRET), Bundle::default())?;
    let proxy = Proxy::http(target.shelf.port);
    let url = target.url().replace(&format!(":{}", target.shelf.port), &format!(":{}", proxy.port()));
    let busy_reply = |_: &[u8]| b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n".to_vec();
    let network = Some(Network { proxy, url, write_mark: "PUT /", busy_reply });
    Some(Rig { network, ..Rig::new(binary, target, EVERY_MODE) })
}

/// The emulator would lose its tables in a restart.
fn bigtable(binary: &Path) -> Option<Rig<Emulator>> {
    Some(behind_proxy(binary, Emulator::start()?, &["upsert"]))
}

/// A topic keeps the rows of an older load. Its clients find the broker by themselves, past any proxy.
fn topic<B: Topics>(binary: &Path, broker: B, login: fn(&str) -> String) -> Rig<Topic<B>> {
    let mut rig = Rig { can_reload: false, login, ..Rig::new(binary, Topic::on(broker), &["upsert"]) };
    rig.restart = Some((SLOW_START, |topic| topic.broker.restart()));
    rig
}

fn kafka(binary: &Path) -> Option<Rig<impl Target>> {
    Some(topic(binary, Server::for_test(Kafka::default())?, |url| format!("{url}?kafka.sasl.password={SECRET}")))
}

fn pulsar(binary: &Path) -> Option<Rig<impl Target>> {
    Some(topic(binary, Server::for_test(Pulsar::with([]))?, |url| format!("{url}?token={SECRET}")))
}
