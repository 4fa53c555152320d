//! When graphd may be passed by, and what happens then.

use std::net::TcpListener;

use graphferry_model::ErrorKind;
use graphferry_testkit::nebula::port;
use graphferry_testkit::proxy::Proxy;
use graphferry_testkit::servers::Nebula;
use graphferry_testkit::standin::nebula::Config;

use super::*;

const SCHEMA: &str = "CREATE TAG t(a int); CREATE EDGE e(a int)";

fn open(url: &str, access: Access) -> Result<Storage, Obstacle> {
    Storage::open(Metad::open(&connect(url).unwrap(), access, true).unwrap()?).unwrap()
}

fn obstacle(url: &str, access: Access) -> String {
    open(url, access).map(drop).unwrap_err().0
}

/// Inserts three vertices from `first` on, which are one for each partition.
pub fn insert(storage: &Storage, first: i64) -> Result<(), Failure> {
    let label = storage.metad.label_id(Role::Vertices, "t")?;
    let rows =
        [0, 1, 2].map(|n| first + n).map(|id| (id, vertex(&bytes(&id.to_le_bytes()), label.id, &[Value::Int(id)])));
    let parts = rows.each_ref().map(|(id, row)| ((id % 3 + 1) as u32, 1, &row[..]));
    storage.insert(&Insert { role: Role::Vertices, label, properties: &["a"], parts: &parts })
}

/// The values of a property in all partitions, in order.
pub fn scan(storage: &Storage, property: &str, limit: usize) -> Result<Vec<i64>, Failure> {
    let (id, mut found) = (storage.metad.label_id(Role::Vertices, "t")?.id, Vec::new());
    for part in 1..=3 {
        let mut cursor: Option<Vec<u8>> = None;
        loop {
            let scan =
                Scan { role: Role::Vertices, labels: &[(id, &[property])], part, cursor: cursor.as_deref(), limit };
            let (answer, next) = storage.scan(&scan)?;
            answer.for_each_row(|row| found.extend(row[1].as_int()))?;
            let Some(next) = next else { break };
            cursor = Some(next);
        }
    }
    found.sort_unstable();
    Ok(found)
}

#[test]
fn inserts_and_scans_in_a_space_that_comes_later() {
    let nebula = Nebula::lease();
    let storage = open(&nebula.url(""), Access::Write).unwrap();
    assert_eq!(failure(insert(&storage, 0)).class, Class::Unseen);
    nebula.create("INT64", SCHEMA);
    [0, 3, 6].into_iter().try_for_each(|first| insert(&storage, first)).unwrap();
    assert_eq!(scan(&storage, "a", 2).unwrap(), Vec::from_iter(0..9));
    assert_eq!(nebula.run("FETCH PROP ON t 7 YIELD t.a"), [[7]]);
    assert_eq!(failure(scan(&storage, "absent", 2)).class, Class::Unseen);

    let label = storage.metad.label_id(Role::Vertices, "t").unwrap();
    let send = |parts: &[(u32, usize, &[u8])]| {
        storage.insert(&Insert { role: Role::Vertices, label, properties: &["a"], parts })
    };
    send(&[(1, 0, &[])]).unwrap();
    let [bad, good] = [(9, bytes(b"text")), (10, Value::Int(10))]
        .map(|(id, a)| vertex(&bytes(&i64::to_le_bytes(id)), label.id, &[a]));
    let [alone, mixed] = [failure(send(&[(1, 1, &bad)])), failure(send(&[(1, 1, &bad), (2, 1, &good)]))];
    assert_eq!(
        [(alone.class, alone.untouched), (mixed.class, mixed.untouched)],
        [(Class::BadRow, true), (Class::BadRow, false)]
    );
    assert_eq!(failure(send(&[(4, 1, &good)])).class, Class::Fatal);

    nebula.run("INSERT EDGE e(a) VALUES 3->4:(5)");
    let id = storage.metad.label_id(Role::Edges, "e").unwrap().id;
    let edges = Scan { role: Role::Edges, labels: &[(id, &["_dst", "a"])], part: 1, cursor: None, limit: 9 };
    assert_eq!(storage.scan(&edges).unwrap().0.rows().unwrap(), [[Value::Int(4), Value::Int(5)]]);
    assert_eq!(failure(storage.scan(&Scan { cursor: Some(b"other"), ..edges })).class, Class::Fatal);
}

#[test]
fn graphd_proves_the_role() {
    let nebula = Nebula::lease();
    let (space, roles) = (nebula.space(), ["none", "GUEST", "USER"]);
    let user = |role: &str| format!("{role}_{}", &space[space.len() - 8..]);
    nebula.define(&roles.map(|role| format!("CREATE USER {} WITH PASSWORD \"pw\"", user(role))).join(";"));
    let url = |role| nebula.url_at(nebula.address(), (&user(role), "pw"), "");
    let early = open(&url("GUEST"), Access::Write).unwrap();
    nebula.create("INT64", SCHEMA);
    nebula.define(&format!(
        "GRANT ROLE GUEST ON {space} TO {}; GRANT ROLE USER ON {space} TO {}",
        user("GUEST"),
        user("USER")
    ));

    assert_eq!(failure(insert(&early, 3)).class, Class::Denied);
    assert_has(&obstacle(&url("none"), Access::Read), &["may read", "No permission"]);
    assert_has(&obstacle(&url("none"), Access::Write), &["may write", "No permission"]);
    assert_has(&obstacle(&url("GUEST"), Access::Write), &["may write", "No permission to write data"]);
    insert(&open(&url("USER"), Access::Write).unwrap(), 0).unwrap();
    let reader = open(&url("GUEST"), Access::Read).unwrap();
    assert_eq!(failure(insert(&reader, 3)).class, Class::Denied);
    assert_eq!(scan(&reader, "a", 9).unwrap(), [0, 1, 2]);
    // The proof starts no job.
    assert!(nebula.try_run("SHOW STATS").is_err());
    roles.into_iter().for_each(|role| drop(nebula.run(format!("DROP USER {}", user(role)))));
}

#[test]
fn another_cluster_gets_nothing() {
    let [ours, other] = [(); 2].map(|()| Nebula::on_stand_in(Config::default()));
    ours.create("INT64", SCHEMA);
    other.create("INT64", "CREATE TAG theirs(a int)");
    let metad = &other.hosts("META")[0];
    assert_has(&obstacle(&ours.url(&format!("metad={metad}")), Access::Write), &[metad, "belongs to another cluster"]);
    let crossed = format!("address_map={}={}", ours.hosts("STORAGE")[0], other.hosts("STORAGE")[0]);
    let refused = failure(insert(&open(&ours.url(&crossed), Access::Write).unwrap(), 0));
    assert!(refused.untouched && other.vertices("theirs").is_empty(), "{refused:?}");
}

#[test]
fn a_far_clusters_loopback_is_not_ours() {
    let nebula = Nebula::lease();
    nebula.create("INT64", SCHEMA);
    let [metad, storaged] = ["META", "STORAGE"].map(|kind| nebula.hosts(kind).remove(0));
    // As through a tunnel.
    let tunnel = Proxy::thrift(port(&metad));
    let url = nebula.url(&format!("metad=127.0.0.1:{}", tunnel.port()));
    assert_has(&obstacle(&url, Access::Write), &["storaged 127.0.0.1:", "on the server's machine", "`address_map`"]);
    insert(&open(&format!("{url}&address_map=127.0.0.1=127.0.0.1"), Access::Write).unwrap(), 0).unwrap();

    let host = endpoint::Host { name: "localhost".to_owned(), port: port(&storaged) };
    let route = endpoint(&url).unwrap().inner_route(endpoint::Daemon::Metad, &host, false);
    assert_has(&failure(connection::Connection::open(&route)).message, &["on the server's machine"]);
}

#[test]
fn a_daemon_that_does_not_answer_is_an_obstacle() {
    let nebula = Nebula::lease();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (silent, storaged) = (listener.local_addr().unwrap().to_string(), nebula.hosts("STORAGE").remove(0));
    let with = |options: String| obstacle(&nebula.url(&options), Access::Read);
    assert_has(&with(format!("address_map={storaged}={silent}")), &[&silent, "timed out", "`address_map`"]);
    assert_has(&with(format!("address_map={storaged}={}", nebula.address())), &["is some other daemon"]);
    open(&nebula.url(&format!("metad={silent},{}", nebula.hosts("META").join(","))), Access::Read).map(drop).unwrap();
    drop(listener);
    assert_has(&with(format!("metad={silent}")), &[&silent, "`metad`"]);
}

#[test]
fn only_3_8_is_tested() {
    let tested = |version: &str, commit: &str| {
        catalog::Storaged { version: version.to_owned(), commit: commit.to_owned(), ..Default::default() }.is_tested()
    };
    assert!(tested("3.8.1", "") && tested("v3.8.0", "") && tested("", "fa928930a"));
    assert!(
        !tested("3.80.0", "") && !tested("3.8.0-ent", "") && !tested("", "0123456") && !tested("3.6.0", "fa928930a")
    );
    let nebula = Nebula::on_stand_in(Config { version: "3.4.1".to_owned(), ..Config::default() });
    assert_has(&obstacle(&nebula.url(""), Access::Write), &["is 3.4.1"]);
    assert!(Metad::open(&connect(&nebula.url("")).unwrap(), Access::Write, false).unwrap().is_ok());
}

#[test]
fn tls_never_gives_way_silently() {
    let nebula = Nebula::lease();
    nebula.create("INT64", SCHEMA);
    let proxy = Proxy::thrift_tls(port(nebula.address()));
    let plain = nebula.url_at(&format!("127.0.0.1:{}", proxy.port()), nebula.credentials(), "timeout=3");
    let secure = |url: &str| url.replacen("nebula", "nebula+s", 1);
    let error = |url: &str| connect(url).err().unwrap();
    assert_has(&format!("{:?}", error(&plain)), &["nebula+s://"]);
    assert_has(&error(&secure(&nebula.url("timeout=1"))).message, &["no secure connection", "nebula://"]);
    let untrusted = error(&secure(&plain));
    assert!(untrusted.kind == ErrorKind::Usage && untrusted.message.contains("`ca_file`"), "{untrusted:?}");

    let url = format!("{}&ca_file={}", secure(&plain), proxy.ca_file().display());
    assert_has(&obstacle(&url, Access::Write), &["metad", "`unencrypted=metad,storaged`"]);
    assert_has(&obstacle(&format!("{url}&unencrypted=metad"), Access::Write), &["to storaged"]);
    insert(&open(&format!("{url}&unencrypted=metad,storaged"), Access::Write).unwrap(), 0).unwrap();
}

#[test]
fn the_other_replicas_take_over() {
    let nebula = Nebula::on_stand_in(Config { storaged: 3, ..Config::default() });
    nebula.create_with("partition_num=3, replica_factor=3, vid_type=INT64", SCHEMA);
    let [writer, reader] = [Access::Write, Access::Read].map(|access| open(&nebula.url(""), access).unwrap());
    let server = nebula.stand_in().unwrap();
    for (index, first) in [0, 1, 2, 0].into_iter().zip((0..).step_by(3)) {
        server.kill_storaged(index);
        nebula.settle();
        insert(&writer, first).unwrap();
        assert_eq!(scan(&reader, "a", 2).unwrap(), Vec::from_iter(0..first + 3));
        server.restart_storaged(index).unwrap();
    }
}
