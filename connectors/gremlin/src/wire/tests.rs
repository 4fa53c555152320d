use std::time::Duration;

use chrono::DateTime;
use fastrand::Rng;

use super::message::Reply;
use super::value::{End, Relation};
use super::*;
use crate::vendor::VENDORS;

const TEXTS: [&str; 6] = ["", "plain", "${x} \"'`\\", "\0\n\u{7f}", "日本語 🦀", "@type"];

fn random(rng: &mut Rng, depth: usize, values: &mut Vec<Value<'static>>) {
    let instant = DateTime::from_timestamp(rng.i64(-1 << 36..1 << 36), rng.u32(..1_000_000_000)).unwrap();
    let value = match rng.usize(..if depth < 3 { 19 } else { 16 }) {
        0 => Value::Bool(rng.bool()),
        1 => Value::Byte(rng.i8(..)),
        2 => Value::Short(rng.i16(..)),
        3 => Value::Int(rng.i32(..)),
        4 => Value::Long(rng.i64(..)),
        5 => Value::Float(f32::from_bits(rng.u32(..)).max(f32::NEG_INFINITY)),
        6 => Value::Double(f64::from_bits(rng.u64(..)).min(f64::INFINITY)),
        7 => Value::Decimal(rng.i128(..) >> rng.u32(..128), rng.i32(-3..42)),
        8 => Value::Text(TEXTS[rng.usize(..TEXTS.len())]),
        9 => Value::Bytes(TEXTS[rng.usize(..TEXTS.len())].as_bytes()),
        10 => Value::Uuid(rng.u128(..)),
        11 => Value::Date(rng.i64(..)),
        12 => Value::Instant(instant),
        13 => Value::LocalDate(instant.date_naive()),
        14 => Value::LocalTime(instant.time()),
        15 => Value::LocalDateTime(instant.naive_utc()),
        16 => Value::List(rng.usize(..4)),
        17 => Value::Set(rng.usize(..4)),
        _ => Value::Map(rng.usize(..3)),
    };
    values.push(value);
    for part in 0..value.parts() {
        match value {
            Value::Map(_) if part % 2 == 0 => values.push(Value::Text(TEXTS[rng.usize(..TEXTS.len())])),
            _ => random(rng, depth + 1, values),
        }
    }
}

fn encode(format: Format, values: &[Value]) -> Vec<u8> {
    let mut encoded = Values::new(format);
    values.iter().for_each(|value| encoded.push(*value));
    encoded.into_bytes()
}

fn transcode(json: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut binary = Vec::new();
    graphson::transcode(str::from_utf8(json).unwrap(), &mut binary, 0).map(|()| binary)
}

#[test]
fn every_format_reads_what_it_writes() {
    for seed in 0..2000 {
        let mut values = Vec::new();
        random(&mut Rng::with_seed(seed), 0, &mut values);
        for format in [Format::GraphBinary, Format::GraphSon3, Format::GraphSon2] {
            let encoded = encode(format, &values);
            let binary = if format == Format::GraphBinary { encoded } else { transcode(&encoded).unwrap() };
            let mut reader = Reader::new(&binary);
            for value in &values {
                let wanted = match *value {
                    Value::Set(items) if format == Format::GraphSon2 => Value::List(items),
                    value => value,
                };
                assert_eq!(reader.next().unwrap(), wanted, "{format:?}, seed {seed}");
            }
            assert!(reader.rest().is_empty());
        }
    }
}

#[test]
fn damaged_values_give_errors() {
    for seed in 0..5000 {
        let (mut rng, mut values) = (Rng::with_seed(seed), Vec::new());
        random(&mut rng, 0, &mut values);
        let mut bytes = encode(Format::GraphBinary, &values);
        assert!(Reader::new(&bytes[..rng.usize(..bytes.len())]).skip().is_err());
        // Any outcome but a panic will do for these.
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        let _ = Reader::new(&bytes).next().map(|value| value.to_string());
        let _ = Reader::new(&bytes).skip();
    }
}

#[test]
fn damaged_replies_give_errors() {
    for format in [Format::GraphBinary, Format::GraphSon3, Format::GraphSon2] {
        let reply = |seed| {
            let mut values = vec![Value::List(1)];
            random(&mut Rng::with_seed(seed), 0, &mut values);
            let (before, after): (&[u8], &[u8]) = match format {
                Format::GraphBinary => (b"\x81\x01\0\0\0\xc8\0\0\0\0\x02ok\0\0\0\0\0\0\0\0", b""),
                _ => {
                    (br#"{"status":{"code":500,"attributes":{"x-ms-retry-after-ms":"0:3.5"}},"result":{"data":"#, b"}}")
                }
            };
            [before, &encode(format, &values), after].concat()
        };
        graphferry_damage::survives(&(0..100).map(reply).collect::<Vec<_>>(), 10_000, |frame| {
            let Ok(results) = Reply::parse(&frame.to_vec().into()).and_then(|reply| reply.results(format)) else {
                return false;
            };
            let mut reader = Reader::new(&results);
            while reader.next().map(|value| value.to_string()).is_ok() {}
            Reader::new(&results).skip().is_ok()
        });
    }
}

#[test]
fn deep_nesting_does_not_exhaust_the_stack() {
    let mut values = vec![Value::List(1); 100_000];
    values.push(Value::Null);
    assert!(Reader::new(&encode(Format::GraphBinary, &values)).skip().is_ok());
    let reason = transcode(&encode(Format::GraphSon2, &values[99_000..])).unwrap_err().reason;
    assert!(reason.contains("nested more than 64 deep"), "{reason}");
}

#[test]
fn a_script_holds_nothing_of_the_user() {
    let (name, mut ids) = ("${x}'\"`", Values::new(Format::GraphBinary));
    ids.push(Value::Text(name));
    let child = Traversal::new().step("values", [Arg::Name(name)]);
    let traversal = Traversal::new()
        .step("V", [Arg::List(&ids)])
        .step("has", [Arg::Name(name), Arg::Within(&ids)])
        .step("has", [Token::Id.into(), Arg::Compare("gt", Value::Text(name))])
        .step("project", [Arg::Word("p")])
        .step("by", [child.into()]);
    let (text, bound) = traversal.script();
    assert_eq!(text, "g.V(_0).has(_1,within(_2)).has(id,gt(_3)).project('p').by(__.values(_1))");
    assert_eq!((bound.len(), traversal.steps()), (4, 6));
}

#[test]
fn an_edge_id_of_janusgraph_is_spelt_as_there() {
    let id = Relation { relation: 6162, from: End::Number(4240), label: 292_885, to: End::Name(b"a\xe2") };
    assert_eq!(id.to_string(), "4r6-39s-69zp-Sab");
}

fn classify(scheme: &str, status: i64, message: &str, attributes: &str) -> Kind {
    let frame = format!(r#"{{"status": {{"code": {status}, "message": {message:?}, "attributes": {attributes}}}}}"#);
    let vendor = VENDORS.iter().find(|vendor| vendor.scheme == scheme).unwrap();
    Failure::of_reply(&Reply::parse(&frame.into()).unwrap(), vendor).kind
}

#[test]
fn replies_are_classified_by_what_they_say() {
    let cases = [
        ("gremlin", 597, "Vertex with id already exists: rejected from", "Duplicate"),
        ("gremlin", 500, "The provided traverser does not map to a value: with id already exists", "MissingEnd"),
        ("gremlin", 597, "No signature of method", "Refused"),
        ("gremlin", 429, "", "Busy(None)"),
        ("gremlin", 598, "", "Timeout"),
        ("gremlin", 599, "", "Garbled"),
        ("gdb", 500, "GraphDB id exists: 7", "Duplicate"),
        ("gdb", 500, "Timeout waiting to lock key", "Busy(None)"),
        ("neptune", 500, r#"{"code":"ConcurrentModificationException"}"#, "Busy(None)"),
        ("neptune", 500, r#"{"code":"InternalFailureException"}"#, "Lost"),
    ];
    for (scheme, status, message, wanted) in cases {
        assert_eq!(format!("{:?}", classify(scheme, status, message, "{}")), wanted, "{message}");
    }
    let throttled = r#"{"x-ms-status-code": 429, "x-ms-retry-after-ms": "00:01:03.5000000"}"#;
    let Kind::Busy(wait) = classify("cosmos", 500, "", throttled) else { panic!("it is not busy") };
    assert_eq!(wait, Some(Duration::from_millis(63_500)));
}
