//! Bytes, messages and rows that are not as they should be.

use super::recorded::{calls, unhex};
use super::*;
use crate::wire::connection::{Reply, read_frame};
use crate::wire::rows::Outcome;
use crate::wire::thrift::{Malformed, Reader};

#[test]
fn reads_any_bytes() {
    let calls = ["graph", "meta", "storage"].map(calls).concat();
    let frames: Vec<_> =
        calls.iter().filter(|call| call["response_hex"].is_string()).map(|call| unhex(&call["response_hex"])).collect();
    let (mut random, mut read, mut refused) = (fastrand::Rng::with_seed(1), 0, 0);
    for _ in 0..30_000 {
        let mut frame = random.choice(&frames).unwrap()[4..].to_vec();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..frame.len());
            match random.u8(..8) {
                0 => frame.truncate(at + 1),
                1 => frame.insert(at, random.u8(..18)),
                2 | 3 => frame[at] = random.u8(..),
                _ => frame[at] = random.u8(..18),
            }
        }
        let reply = || Reply(frame.clone());
        let answers = [graphd::answer(reply()), Outcome::read(reply()).map(|outcome| outcome.answer)];
        let understood = [
            answers.iter().flatten().any(|answer| answer.rows().is_ok()),
            graphd::login_id(&reply()).is_ok(),
            catalog::payload("", &reply(), catalog::space).is_ok(),
            catalog::payload("", &reply(), catalog::labels).is_ok(),
            catalog::payload("", &reply(), catalog::parts).is_ok(),
            catalog::payload("", &reply(), catalog::storaged).is_ok(),
            catalog::payload("", &reply(), catalog::logins).is_ok(),
        ];
        *if understood.contains(&true) { &mut read } else { &mut refused } += 1;
    }
    assert!(read > 1000 && refused > 1000, "{read} {refused}");
}

#[test]
fn refuses_deep_and_long() {
    let mut level = Vec::new();
    level.field(12, Wire::Struct).field(1, Wire::List).list(Wire::Struct, 1);
    let deep = [level.repeat(100_000), vec![0; 200_001]].concat();
    let mut long = Vec::new();
    long.field(12, Wire::Struct).field(1, Wire::List).list(Wire::Struct, i32::MAX as usize).stop().stop().stop();
    for bytes in [deep, long] {
        assert_eq!(Value::read(&mut Reader::new(&bytes)), Err(Malformed));
        assert_eq!(Reader::new(&bytes).skip(Wire::Struct), Err(Malformed));
    }
    let refusal = |frame: &[u8]| read_frame(&mut { frame }).map(drop).unwrap_err().to_string();
    assert_has(&refusal(b"BIGF\0\0\0\0"), &["over 1 GiB"]);
    assert_has(&refusal(b"HTTP/1.1 400 Bad Request"), &["does not speak"]);
    assert_has(&refusal(b"\x3f\0\0\0\x80\x01\0\x02"), &["end of file"]);
}

#[test]
fn skips_a_ring_whose_length_looks_like_a_field() {
    let (polygon, mut bytes) = (Geography::Polygon(vec![vec![[1.0, 2.0]; 1 << 16], vec![]]), Vec::new());
    Value::Geography(std::borrow::Cow::Borrowed(&polygon)).write(&mut bytes);
    let mut reader = Reader::new(&bytes);
    assert_eq!((reader.skip(Wire::Struct), reader.left()), (Ok(()), 0));
}

#[test]
fn classifies_what_was_not_recorded() {
    use Class::*;
    for (class, code, text) in [
        (Retry, -3503, "Term of part 2 is out of date. Please retry later."),
        (Retry, -3531, "part: 2, error: E_LEADER_LEASE_FAILED(-3531)."),
        (Retry, -16, "Part 2 not found."),
        (Retry, -3530, "Atomic operation failed."),
        (Retry, -3073, "part: 2, error: E_WRITE_WRITE_CONFLICT(-3073)."),
        (Busy, -3529, "Part 2 raft buffer is full. Please retry later."),
        (Busy, -3528, "Write is blocked when creating snapshot. Please retry later."),
        (Busy, -3011, "part: 2, error: E_WRITE_STALLED(-3011)."),
        (Busy, -3514, "part: 2, error: E_RAFT_NOT_READY(-3514)."),
        (Unseen, -5, "Space not found."),
        (Unseen, -6, "Tag not found."),
        (Unseen, -7, "Edge not found."),
        (Unseen, -9, "Edge prop not found."),
        (Fatal, -3521, "Write wal failed. Probably disk is almost full."),
        (Fatal, -8000, "part: 2, error: E_UNKNOWN(-8000)."),
    ] {
        let through_graphd = Failure::of_graphd(-1005, format!("Storage Error: {text}"));
        assert_eq!((through_graphd.class, Failure::of_daemon("storaged", code).class), (class, class), "{text}");
        assert!(!through_graphd.untouched);
    }
    let quoted = "Storage Error: Not the leader of 1. SpaceNotFound SyntaxError: Query is too large (-4).";
    for (class, code, text) in [
        (Busy, -1005, "Used memory hits the high watermark(0.800000) of total system memory.".to_owned()),
        (Busy, -1005, "GraphMemoryExceeded: (-2600)".to_owned()),
        (Busy, -1005, "StorageMemoryExceeded: (-3600)".to_owned()),
        (Unknown, -1011, String::new()),
        (Retry, -1003, String::new()),
        (BadRow, -1005, format!("Wrong value type: date(\"{quoted}\")")),
        (Fatal, -1004, format!("SyntaxError: syntax error near `{quoted}'")),
        (Fatal, -1009, "SemanticError: Insert wrong value: `No schema found for `'.".to_owned()),
    ] {
        assert_eq!(Failure::of_graphd(code, text.clone()).class, class, "{text}");
    }
}

#[test]
fn sends_nothing_that_would_crash_storaged() {
    let (id, one) = (bytes(&[1; 8]), [Value::Int(1)]);
    let passes = |role, parts: &[(u32, usize, &[u8])]| {
        let insert = Insert { role, label: LabelId { id: 2, version: 0 }, properties: &["a"], parts };
        insert.check(catalog::SpaceId { id: 1, int_ids: true }).is_ok()
    };
    let good = vertex(&id, 2, &one);
    assert!(passes(Role::Vertices, &[(1, 1, &good), (2, 2, &good.repeat(2))]));
    for bad in [vertex(&one[0], 2, &one), vertex(&bytes(b"1"), 2, &one), vertex(&id, 3, &one), vertex(&id, 2, &[])] {
        assert!(!passes(Role::Vertices, &[(1, 2, &[&good[..], &bad].concat())]));
    }
    assert!(!passes(Role::Edges, &[(1, 1, &good)]));
    assert!(!passes(Role::Vertices, &[(1, 2, &good)]));
    assert!(!passes(Role::Vertices, &[(1, 1, &good.repeat(2))]));
    assert!(!passes(Role::Vertices, &[(1, 1, &good), (1, 1, &good)]));
}

#[test]
fn refuses_a_bad_address() {
    for (url, words) in [
        ("nebula://root:hidden@/s", "needs the host"),
        ("nebula://root:hidden@db", "needs the name of a space"),
        ("nebula://db/s?ca_file=ca.pem", "option `ca_file` needs TLS"),
        ("nebula://db/s?unencrypted=metad", "option `unencrypted` needs TLS"),
        ("nebula+s://db/s?unencrypted=graphd", "option `unencrypted` cannot be `graphd`"),
        ("nebula+s://db/s?ca_file=Cargo.toml", "holds no certificate"),
        ("nebula://db/s?metad=m:http", "option `metad` cannot be `m:http`"),
        ("nebula://db/s?address_map=storaged0", "option `address_map` cannot be `storaged0`"),
    ] {
        let message = endpoint(url).err().unwrap().message;
        assert!(message.contains(words) && !message.contains("hidden"), "{message}");
    }
}

#[test]
fn maps_addresses() {
    let endpoint = endpoint("nebula://a,[::1]:1/s?address_map=S0=x,s0:2=[::2]:3, s1=y:4").unwrap();
    assert_eq!(endpoint.graphd.iter().map(ToString::to_string).collect::<Vec<_>>(), ["a:9669", "[::1]:1"]);
    let mapped = [("s0", 1), ("s0", 2), ("s1", 1), ("s2", 1)].map(|(name, port)| {
        let host = endpoint::Host { name: name.to_owned(), port };
        endpoint.inner_route(endpoint::Daemon::Storaged, &host, false).host.to_string()
    });
    assert_eq!(mapped, ["x:1", "[::2]:3", "y:4", "s2:1"]);
}
