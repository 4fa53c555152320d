//! What was not recorded: replicas, crashes, and the vendor's client.

use graphferry_testkit::python::{NEBULA3, Python};
use graphferry_testkit::standin::thrift::{I32, LIST};

use super::*;

const SCHEMA: &str = "USE s; CREATE TAG t(a int, b int)";

/// `addVertices` of one row to partition 1 of the first space, for its first tag. Gives the failed partitions.
fn add(port: u16, id: &[u8], values: usize) -> io::Result<Vec<Thrift>> {
    let values = Thrift::structs(vec![fields![].with(3, 1_i64); values]);
    let vertex = fields![fields![].with(5, id), Thrift::structs([fields![2, values]])];
    let one = |key: i32, list| Thrift::Map(I32, LIST, vec![(key.into(), list)]);
    let request = fields![1, one(1, Thrift::structs([vertex])), one(2, Thrift::texts(["a", "b"])), false, false];
    Ok(call(&connect(port), "addVertices", fields![request])?.at(1).at(1).items().to_vec())
}

#[test]
fn a_leader_that_is_killed_is_replaced_while_most_replicas_are_up() {
    let server = Nebula::start(Config { storaged: 3, ..prompt() }).unwrap();
    let (root, ports) = (Login::root(&server), server.storaged_ports());
    root.rows(&format!("CREATE SPACE s(partition_num=1, replica_factor=3, vid_type=INT64); {SCHEMA}"));
    let led_by = |port: u16| [fields![-4, 1, fields!["127.0.0.1", i32::from(port)]]];
    assert_eq!(add(ports[0], &1_i64.to_le_bytes(), 2).unwrap(), []);
    assert_eq!(add(ports[2], &2_i64.to_le_bytes(), 2).unwrap(), led_by(ports[0]));

    server.kill_storaged(0);
    assert_eq!(add(ports[2], &2_i64.to_le_bytes(), 2).unwrap(), led_by(ports[1]));
    assert_eq!(add(ports[1], &3_i64.to_le_bytes(), 2).unwrap(), []);
    server.restart_storaged(0).unwrap();
    assert_eq!(add(ports[0], &2_i64.to_le_bytes(), 2).unwrap(), led_by(ports[1]));
    assert_eq!(root.plain("MATCH (v:t) RETURN id(v)"), json!([[1], [3]]));

    server.kill_storaged(0);
    server.kill_storaged(2);
    assert_eq!(root.attempt("MATCH (v:t) RETURN id(v)").1, "Storage Error: RPC failure, probably timeout.");
}

#[test]
fn what_would_crash_storaged_is_loud() {
    let server = Nebula::start(prompt()).unwrap();
    let port = server.storaged_ports()[0];
    Login::root(&server).rows(&format!("CREATE SPACE s(partition_num=1, vid_type=INT64); {SCHEMA}"));
    assert!(add(port, b"1", 2).is_err());
    assert!(server.crashed().unwrap().contains("not 8 bytes"));
    let root = Login::root(&server);
    root.rows("CREATE SPACE short(partition_num=1, vid_type=FIXED_STRING(2)); USE short; CREATE TAG t()");
    assert_eq!(root.attempt("DELETE TAG t FROM 'abc'").1, "Storage Error: RPC failure, probably timeout.");
    assert!(server.crashed().unwrap().contains("too long"));
    assert!(add(port, &[0; 8], 1).is_err());
    assert_eq!(server.entries("s"), []);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| drop(server))).is_err());
}

/// The script passes on a real server too, if the environment names one.
#[test]
fn the_vendors_client_logs_in_reads_every_type_and_scans() {
    let Some(python) = Python::for_test(NEBULA3) else { return };
    let server = graphferry_testkit::servers::Nebula::lease();
    server.create(
        "FIXED_STRING(8)",
        "CREATE TAG item(b bool, i int, f double, s string, da date, t time, dt datetime, du duration, g geography);
         CREATE EDGE link(weight int)",
    );
    let (script, (user, password)) =
        (graphferry_testkit::repository().join("testkit/tests/kit/standin/vendor.py"), server.credentials());
    let printed = python.run([script.to_str().unwrap(), server.address(), user, password, server.space()]);
    assert_eq!(printed.unwrap_or_else(|cause| panic!("{cause}")).lines().last(), Some("25 vertices, 24 edges"));
}
