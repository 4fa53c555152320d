//! Writes that fail halfway.

use graphferry_connector::{Batch, Fate, Half, Load, Op, Start, WriteError};
use graphferry_model::{Mode, Strategy};
use graphferry_testkit::nebula::{busy_reply, port};
use graphferry_testkit::proxy::{Fault, Proxy, When};
use serde_json::{Value, json};

use crate::harness::{Run, Space, in_mode};
use crate::modes::{INDEXES, SCHEMA, fill, item, items, link, links, on_both_paths, space_with, updating};

/// A run whose every request passes a proxy.
fn behind_proxy(space: &Space, loads: &[Load]) -> (Proxy, Run) {
    let proxy = Proxy::thrift(port(space.address()));
    let url = space.url_at(&format!("127.0.0.1:{}", proxy.port()), space.credentials(), "write=ngql");
    (proxy, Run::start(space.open_at(&url).unwrap(), loads))
}

/// Stores one copy of some links, as a write does that reaches only one of their partitions.
fn write_half(space: &Space, half: Half, rows: Value) {
    let run = space.start("write=direct", &[links("weight:long kind:string")]);
    run.sink.write(&Batch { half, ..run.batch(0, rows) }).unwrap();
}

/// graphd's answer when storaged refuses a value: a busy one with other words of the same length.
fn refusal(request: &[u8]) -> Vec<u8> {
    let (mut reply, busy) = (busy_reply(request), b"Part 1 raft buffer is full.");
    let start = reply.windows(busy.len()).position(|words| words == busy).unwrap();
    reply[start..][..busy.len()].copy_from_slice(format!("{:1$}", "Out of range value.", busy.len()).as_bytes());
    reply
}

#[test]
fn a_repeated_upsert_completes_an_edge_that_arrived_in_one_direction() {
    let test = |space: &Space, path: &str| {
        write_half(space, Half::First, json!([[1, 2, 5, "a"], [3, 4, 6, "b"]]));
        write_half(space, Half::Second, json!([[5, 6, 7, "c"]]));
        let run = space.start(path, &[links("weight:long")]);
        let rows = json!([[1, 2, 5], [5, 6, 7]]);
        assert!(matches!(run.try_write(0, rows.clone()), Err(WriteError::Retry(_))));
        run.write(0, rows);
        run.write(0, json!([[3, 4]]));
        assert_eq!(space.stored_edges("link"), json!([link(1, 2, 5, "a"), link(3, 4, 6, "b"), link(5, 6, 7, ())]));
    };
    on_both_paths(SCHEMA, test);
    on_both_paths(&format!("{SCHEMA}; {INDEXES}"), test);
}

#[test]
fn a_lost_answer_to_an_insert_is_settled_exactly() {
    let space = space_with(SCHEMA);
    fill(&space);
    let (proxy, run) = behind_proxy(&space, &[in_mode(Mode::Insert, &items("name:string stock:long"))]);
    for (fault, id, fate) in [(Fault::LoseReply, 4, Fate::Written), (Fault::CutRequest, 5, Fate::Missing)] {
        proxy.inject("INSERT ", When::Nth(1), fault);
        // The first row is what was stored before, and must not pass for written.
        let batch = run.batch(0, json!([[1, "bolt", 10], [id, "pin", 1], [id, "pin", 1]]));
        assert!(matches!(run.sink.write(&batch), Err(WriteError::Unknown(_))));
        assert_eq!(run.sink.settle(&batch).unwrap(), [Fate::Missing, fate, Fate::Missing]);
    }
    // A read that is lost has changed nothing.
    proxy.inject("FETCH ", When::Nth(1), Fault::LoseReply);
    assert!(matches!(run.try_write(0, json!([[6, "pin", 1]])), Err(WriteError::Retry(_))));
}

#[test]
fn after_a_crash_inserts_are_read_back_and_completed() {
    let space = space_with(&format!("{SCHEMA}; {INDEXES}"));
    fill(&space);
    write_half(&space, Half::First, json!([[4, 5, 1, null]]));
    let run = space.start("", &[in_mode(Mode::Insert, &links("weight:long"))]);
    let batch = run.batch(0, json!([[1, 2, 5], [2, 3, 9], [4, 5, 1], [4, 5, 1], [6, 7, 1]]));
    use Fate::*;
    assert_eq!(run.sink.settle(&batch).unwrap(), [Missing, Missing, Written, Missing, Missing]);
    assert_eq!(space.stored_edges("link"), json!([link(1, 2, 5, "a"), link(2, 3, 6, "b"), link(4, 5, 1, ())]));
}

#[test]
fn a_failed_sum_leaves_at_most_one_element_in_doubt() {
    use Fate::*;
    let space = space_with(SCHEMA);
    fill(&space);
    let (proxy, run) = behind_proxy(&space, &[updating(items("stock:long"), &[("stock", Strategy::Sum)])]);
    let batch = run.batch(0, json!([[1, 1], [2, 1], [3, 1], [4, 1]]));
    for (fault, second) in [(Fault::Respond(busy_reply), Missing), (Fault::LoseReply, Unknown)] {
        proxy.inject("UPDATE VERTEX ON `item` 2 ", When::Nth(1), fault);
        assert!(matches!(run.sink.write(&batch), Err(WriteError::Unknown(_))));
        let last = if second == Missing { Written } else { Missing };
        assert_eq!(run.sink.settle(&batch).unwrap(), [Written, second, Missing, last]);
    }
    let expected = [item(1, "bolt", 12), item(2, "nut", 21), item(3, "screw", 30), item(4, (), 1)];
    assert_eq!(space.stored_vertices("item"), json!(expected));
    // A run that is resumed knows only which elements are not there.
    assert_eq!(run.sink.settle(&run.batch(0, json!([[1, 1], [5, 1]]))).unwrap(), [Unknown, Missing]);

    proxy.inject("UPDATE ", When::Nth(1), Fault::Respond(refusal));
    run.rejects(0, json!([[1, 1], [3, 1]]), &[(0, "", "Out of range")]);
    assert_eq!(space.stored_vertices("item")[2], item(3, "screw", 31));
}

#[test]
fn a_refused_edge_is_left_as_it_was() {
    let space = space_with(SCHEMA);
    fill(&space);
    let before = space.stored_edges("link");
    let whole = links("weight:long kind:string");
    for (load, half, from) in [
        (whole.clone(), Half::First, 1),
        (whole.clone(), Half::Second, 1),
        (whole.clone(), Half::First, 8),
        (whole.clone(), Half::Second, 8),
        (in_mode(Mode::Insert, &whole), Half::Second, 8),
    ] {
        let (proxy, run) = behind_proxy(&space, &[load]);
        let rows = json!([[from, 2, 99, "refused"]]);
        write_half(&space, half, rows.clone());
        proxy.inject("refused", When::From(1), Fault::Respond(refusal));
        assert!(matches!(run.try_write(0, rows), Err(WriteError::BadRows(_))));
        assert_eq!(space.stored_edges("link"), before, "{half:?} from {from}");
    }
}

#[test]
fn a_delete_that_failed_halfway_is_finished_also_after_a_resume() {
    let space = space_with(SCHEMA);
    space.run("INSERT VERTEX item() VALUES 2:()");
    write_half(&space, Half::Second, json!([[1, 2, 5, "a"]]));
    let proxy = Proxy::thrift(port(space.address()));
    let url = space.url_at(&format!("127.0.0.1:{}", proxy.port()), space.credentials(), "write=ngql");
    let context = space.context();
    let open = || graphferry_nebula::sink(graphferry_connector::Address::parse(&url).unwrap(), &context).unwrap();
    let run = Run::start(open(), &[in_mode(Mode::Delete, &items(""))]);
    let batch = Batch { op: Op::Delete, ..run.batch(0, json!([[2]])) };
    proxy.inject("DELETE EDGE", When::Nth(1), Fault::LoseReply);
    assert!(matches!(run.sink.write(&batch), Err(WriteError::Unknown(_))));
    // As if the delete had reached only the vertex's own partition.
    write_half(&space, Half::First, json!([[1, 2, 5, "a"]]));

    let mut resumed = open();
    resumed.prepare(&run.loads, &Start::Resumed { staged: vec![0] }).unwrap();
    resumed.write(&batch).unwrap();
    assert_eq!((space.stored_vertices("item"), space.stored_edges("link")), (json!([]), json!([])));
}

#[test]
fn jobs_that_write_different_properties_keep_each_others() {
    let space = space_with(SCHEMA);
    fill(&space);
    let (proxy, run) = behind_proxy(&space, &[items("stock:long")]);
    let update = proxy.inject("UPDATE ", When::Nth(1), Fault::Delay(std::time::Duration::from_millis(500)));
    let other = space.start("", &[items("name:string")]);
    std::thread::scope(|scope| {
        let first = scope.spawn(|| run.write(0, json!([[1, 11], [2, 20]])));
        while update.fired() == 0 && !first.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        other.write(0, json!([[1, "rivet"]]));
    });
    assert_eq!(space.stored_vertices("item")[0], item(1, "rivet", 11));
    // Nothing is sent for values that a vertex has already.
    run.write(0, json!([[1, 11], [2, 20]]));
    assert_eq!(update.matched(), 1);
}

#[test]
fn a_batch_beyond_graphds_limit_is_too_large_but_can_be_settled() {
    let space = space_with(SCHEMA);
    let rows: Value = (0..3).map(|id| json!([id, 9, 1, "x".repeat(1_500_000)])).collect();
    let run = space.start("write=ngql", &[in_mode(Mode::Insert, &links("weight:long kind:string"))]);
    assert!(matches!(run.try_write(0, rows.clone()), Err(WriteError::TooLarge(_))));
    write_half(&space, Half::First, rows.clone());
    assert_eq!(run.sink.settle(&run.batch(0, rows)).unwrap(), [Fate::Written; 3]);
    assert_eq!(space.edge_copies("link", true).len(), 3);
}
