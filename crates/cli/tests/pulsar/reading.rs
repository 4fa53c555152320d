//! Formats, starts and stops, bad messages, and topics that change.

use std::time::{Duration, UNIX_EPOCH};

use graphferry_testkit::protobuf::number;
use graphferry_testkit::streams::Topics;
use serde_json::{Value, json};

use crate::{Broker, Folder, PATIENCE, TOPICS, broker, produce, until};

#[test]
fn pulsars_own_client_reads_what_we_write_and_we_read_all_that_it_can_write() {
    let Some(Broker { server, .. }) = broker() else { return };
    let (folder, compressions) = (Folder::new(), ["none", "lz4", "zlib", "zstd", "snappy"]);
    let rows: String = (0..2500).map(|id| format!("schlüssel😀{},{id}\n", id % 40)).collect();
    folder.write("rows.csv", &format!("name,id\n{rows}"));
    for name in compressions {
        server.create(name, 3);
        folder.run(&["copy", "rows.csv", &server.url(&format!("{name}?key=name&compression={name}"))], 0);
    }
    let printed = server.run_vendor_client(&compressions);
    for name in compressions {
        let mut seen: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix(name)).collect();
        // Stable, so it keeps the order of each key.
        seen.sort_by_key(|line| line.split('\t').nth(2));
        let mut ids: Vec<_> = (0..2500).collect();
        ids.sort_by_key(|id| (id % 40).to_string());
        assert_eq!(seen.len(), ids.len(), "{name}");
        for (line, id) in seen.into_iter().zip(ids) {
            let [_, is_routed, key, value] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let row = json!({ "name": format!("schlüssel😀{}", id % 40), "id": id });
            assert!(is_routed == "true" && key.contains(row["name"].as_str().unwrap()), "{line}");
            assert_eq!(serde_json::from_str::<Value>(value).unwrap(), row);
        }
    }
    for name in compressions.into_iter().chain(["chunks", "inline", "separated", "transactions"]) {
        let text = |id: usize| "x".repeat(if name == "chunks" { id * 300 } else { 50 });
        let expected: Vec<_> =
            (0..20).map(|id| json!({ "id": id, "text": text(id), "_key": format!("k{id}") })).collect();
        assert_eq!(folder.rows(&server.url(&format!("vendor-{name}?stop=latest&metadata=_key"))), expected, "{name}");
    }
    for topic in ["vendor-transactions", "vendor-chunks"] {
        let source = server.url(&format!("{topic}?stop=latest&group=ends"));
        assert_eq!([folder.ids(&source).len(), folder.ids(&source).len()], [20, 0], "{topic}");
    }
}

#[test]
fn starts_and_stops_hold_across_ledgers() {
    let Some(Broker { server, .. }) = broker() else { return };
    let folder = Folder::new();
    let ids = |options: &str| folder.ids(&server.url(&format!("times?{options}")));
    let now = || {
        std::thread::sleep(Duration::from_millis(5));
        UNIX_EPOCH.elapsed().unwrap().as_millis() - 2
    };
    let mut times = Vec::new();
    for first in [0, 3, 6] {
        times.push(now());
        produce(server, "times", first..first + 3);
        // The next entry is in a new ledger.
        if first == 0 {
            server.admin("PUT", &format!("{TOPICS}/times/unload"), "");
        }
    }
    times.push(now());
    for (first, time) in (0..).step_by(3).zip(&times) {
        assert_eq!(ids(&format!("start={time}&stop=latest&columns=id:long")), Vec::from_iter(first..9));
        assert_eq!(ids(&format!("stop={time}&columns=id:long")), Vec::from_iter(0..first));
    }
    let rows = folder.rows(&server.url("times?stop=latest&metadata=_offset"));
    let offset = |id: usize| rows[id]["_offset"].as_str().unwrap();
    assert_ne!(offset(2).split(':').next(), offset(3).split(':').next());
    assert_eq!(ids(&format!("start=0={}&stop=0={}", offset(1), offset(7))), Vec::from_iter(1..7));

    // A subscription goes on where it was, unless a time rewinds it.
    assert_eq!(ids(&format!("group=g&stop={}", times[1])), [0, 1, 2]);
    assert_eq!(ids("group=g&start=latest&stop=latest"), Vec::from_iter(3..9));
    assert_eq!(ids("group=g&stop=latest"), [0; 0]);
    assert_eq!(ids(&format!("group=g&start={}&stop=latest", times[1])), Vec::from_iter(3..9));
    assert_eq!(ids(&format!("group=g&start=0={}&stop=latest", offset(4))), Vec::from_iter(3..9));
    assert_eq!(ids("group=g&start=earliest&stop=latest"), Vec::from_iter(0..9));
    assert_eq!(ids("group=new&start=latest&stop=latest"), [0; 0]);
    produce(server, "times", 9..10);
    assert_eq!(ids("group=new&start=latest&stop=latest"), [9]);

    // Looking creates neither a subscription nor a topic.
    folder.run(&["plan", &server.url("times?group=planned"), "sqlite:planned.db"], 0);
    folder.run(&["query", &server.url("times?group=queried&stop=latest"), "select * from times"], 0);
    let subscriptions = || server.admin("GET", &format!("{TOPICS}/times/subscriptions"), "");
    until("only two subscriptions are left", || subscriptions().as_array().unwrap().len() == 2);
    assert!(folder.run(&["copy", &server.url("timez?stop=latest"), "-"], 2)[1].contains("did you mean `times`?"));
    assert!(!server.admin("GET", TOPICS, "").to_string().contains("timez"));
}

#[test]
fn bad_messages_are_rejected_with_their_place_and_reach_the_dead_letters() {
    let Some(Broker { server, .. }) = broker() else { return };
    let (folder, mut producer) = (Folder::new(), server.raw_producer("mixed").unwrap());
    producer.send(&[&br#"{"id":1}"#[..], b"{\"id\":\xff", br#"{"id":2}"#]).unwrap();
    let zstd = [number(8, 3), number(9, 100)].concat();
    producer.send_entry(2, &zstd, b"not zstd").unwrap();
    produce(server, "mixed", 3..4);
    let (source, dead) = (server.url("mixed?stop=latest"), server.url("dead"));
    folder.run(&["copy", &source, "sqlite:out.db", "--rejects", "rejects.jsonl", "--dead-letters", &dead], 3);
    assert_eq!(folder.ids("sqlite:out.db"), [1, 2, 3]);
    let rejects: Vec<Value> =
        folder.read("rejects.jsonl").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let letters = folder.rows(&server.url("dead?stop=latest"));
    assert_eq!([rejects.len(), letters.len()], [2, 2]);
    for (entry, (reject, letter)) in rejects.iter().zip(&letters).enumerate() {
        let origin = &reject["origin"];
        assert_eq!(json!([origin["topic"], origin["partition"], origin["offset"]]), json!(["mixed", 0, entry]));
        assert!(origin["ledger"].is_u64());
        assert_eq!((&letter["origin"], &letter["reason"]), (&reject["origin"], &reject["reason"]));
    }
    assert_eq!(rejects[1]["reason"], "a batch of 2 messages cannot be read: it cannot be decompressed");
}

#[test]
fn a_message_over_the_brokers_limit_is_rejected_alone() {
    let Some(Broker { server, .. }) = broker() else { return };
    let folder = Folder::new();
    folder.write("rows.csv", &format!("id,text\n1,a\n2,{}\n3,{}\n", "b".repeat(6 << 20), "c".repeat(4 << 20)));
    assert!(folder.run(&["copy", "rows.csv", &server.url("large")], 3)[1].contains("the broker's limit"));
    assert_eq!(folder.ids(&server.url("large?stop=latest")), [1, 3]);
}

#[test]
fn a_pattern_finds_new_topics_and_partitions_and_outlives_an_unload() {
    let Some(Broker { server, .. }) = broker() else { return };
    server.create("grow-a", 1);
    produce(server, "grow-a-partition-0", 0..5);
    produce(server, "outgrown", 99..100);
    let folder = Folder::new();
    let following = folder.follow(&server.url("?pattern=grow-.*&group=g&label=rows"));
    following.expect(0..5);
    server.admin("POST", &format!("{TOPICS}/grow-a/partitions"), "2");
    produce(server, "grow-a-partition-1", 5..10);
    produce(server, "grow-b", 10..15);
    following.expect(5..15);
    server.admin("PUT", &format!("{TOPICS}/grow-b/unload"), "");
    produce(server, "grow-b", 15..20);
    // The unload can swallow a commit, whose rows then come again.
    let ids = std::iter::from_fn(|| following.ids.recv_timeout(PATIENCE).ok());
    assert!(ids.filter(|id| *id >= 15).take(5).eq(15..20));
    let backlog =
        || server.admin("GET", &format!("{TOPICS}/grow-b/stats"), "")["subscriptions"]["g"]["msgBacklog"].take();
    until("all is acknowledged", || backlog() == 0);
    until("the lag is gone", || following.metric("lag_messages") == Some(0));
    assert!(following.metric("rows_written_total") >= Some(20));
    assert!(following.metric("retries_total") > Some(0));
    following.terminate();
    assert_eq!(folder.ids(&server.url("grow-a,public/default/grow-b?group=g&stop=latest&label=rows")), [0; 0]);
}

#[test]
fn bad_addresses_are_refused_before_any_connection() {
    let folder = Folder::new();
    for (address, words) in [
        ("pulsar://me:hunter2@127.0.0.1:1/t", "no user or password"),
        ("pulsar://127.0.0.1:1/a/b", "TENANT/NAMESPACE/NAME"),
        ("pulsar://127.0.0.1:1/t?namespace=public", "TENANT/NAMESPACE"),
        ("pulsar://127.0.0.1:1/t?token=hunter2&token_file=f", "not both"),
        ("pulsar://127.0.0.1:1/t?client_cert_file=c&client_key_file=k", "and TLS"),
        ("pulsar://127.0.0.1:1/t?compression=lz4", "unknown option `compression`"),
    ] {
        let [_, error] = folder.run(&["copy", address, "-"], 2);
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
}
