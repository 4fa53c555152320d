//! The messages in Base64 were written by fastavro 1.16 and by Google's protobuf 7.37 for Python.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const AVRO: &str = r#"{"type": "record", "name": "Item", "namespace": "shop", "fields": [
    {"name": "id", "type": "long"}, {"name": "name", "type": ["null", "string"]}, {"name": "ok", "type": "boolean"},
    {"name": "f", "type": "float"}, {"name": "d", "type": "double"},
    {"name": "raw", "type": {"type": "fixed", "name": "Two", "size": 2}},
    {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "SOLD"]}},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 18}},
    {"name": "small", "type": {"type": "fixed", "name": "Four", "size": 4, "logicalType": "decimal", "precision": 5, "scale": 2}},
    {"name": "day", "type": {"type": "int", "logicalType": "date"}},
    {"name": "time", "type": {"type": "int", "logicalType": "time-millis"}},
    {"name": "local", "type": {"type": "long", "logicalType": "local-timestamp-millis"}},
    {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "sizes", "type": {"type": "array", "items": "int"}},
    {"name": "any", "type": {"type": "map", "values": ["int", "string", "shop.State"]}},
    {"name": "next", "type": ["null", "Item"]}]}"#;
const AVRO_MESSAGE: &str = "////////////AQIGw6kiAc3MzD0AAAAAAADw/wD/AiD2tk8JD/3M7Du2b68hxwyyAAAAgAH0x6oi9Neml79j/d/voM6TjQEEAgMABAJhAAICYgICeAAA";
const AVRO_ROW: &str = concat!(
    r#"{"id":-9223372036854775808,"name":"é\"","ok":true,"f":0.1,"d":"-Infinity","raw":"AP8=","state":"SOLD","#,
    r#""price":"-12345678901234567890.123456789012345678","small":"1.28","day":"1969-12-31","time":"10:00:00.250","#,
    r#""local":"2024-03-01T10:00:00.250","at":"1960-03-01T10:00:00.000001Z","sizes":[1,-2],"any":{"a":1,"b":"x"},"#,
    r#""next":null}"#
);

const PROTO: &str = r#"syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto";
    message Item {
        enum State { NEW = 0; SOLD = 1; }
        message Place { string city = 1; float lat = 2; }
        sint64 id = 1; uint64 big = 2; string name = 3; bytes raw = 4; State state = 5; repeated int32 sizes = 6;
        map<int32, double> prices = 7; Place place = 8; google.protobuf.Timestamp sold_at = 9; optional bool flag = 10;
        int32 zero = 11;
    }"#;
const PROTO_MESSAGE: &str =
    "CAkQ////////////ARoCw6kiAgD/KAEyCwH+//////////8BOgsIBxGamZmZmZm5P0ILCgRPc2xvFZqZb0JKCwigzoavBhCA5Zp3";
const PROTO_ROW: &str = concat!(
    r#"{"id":-5,"big":18446744073709551615,"name":"é","raw":"AP8=","state":"SOLD","sizes":[1,-2],"prices":{"7":0.1},"#,
    r#""place":{"city":"Oslo","lat":59.9},"sold_at":"2024-03-01T10:00:00.250Z","zero":0}"#
);

fn encoded(schema: &dyn Schema, json: &str) -> Result<Vec<u8>, String> {
    let mut message = Vec::new();
    schema.encode(json, &mut message).map(|()| message)
}

/// Each misfit is a text of the row, what is put in its place, and the field that must be blamed.
fn check(schema: &dyn Schema, message: &str, row: &str, types: &str, misfits: &[[&str; 3]]) {
    let message = BASE64_STANDARD.decode(message).unwrap();
    assert_eq!(schema.decode(&message).unwrap(), row);
    assert_eq!(encoded(schema, row).unwrap(), message);
    assert_eq!(schema.fields().iter().map(|(_, ty)| ty.to_string()).collect::<Vec<_>>().join(" "), types);
    for [old, new, field] in misfits {
        let reason = encoded(schema, &row.replace(old, new)).unwrap_err();
        assert!(reason.contains(&format!("`{field}`")), "{new}: {reason}");
    }
    assert!(schema.decode(&message[..message.len() - 1]).is_err());
    for (place, byte) in (0..message.len()).flat_map(|place| [0, 0x7f, 0xff].map(|byte| (place, byte))) {
        if let Ok(json) = schema.decode(&[&message[..place], &[byte], &message[place + 1..]].concat()) {
            serde_json::from_str::<serde_json::Value>(&json).unwrap();
        }
    }
}

#[test]
fn avro_is_as_another_library_has_it() {
    let types = "long string boolean float double binary string decimal(38,18) decimal(5,2) date time datetime \
        timestamp list<int> json json";
    let misfits = [
        ["true", "null", "ok"],
        ["0.1", "0.123456789", "f"],
        ["AP8=", "AA==", "raw"],
        ["SOLD", "LOST", "state"],
        ["1.28", "1.281", "small"],
        ["T10:00:00.250", "T10:00:00.2501", "local"],
        ["[1,", "[2147483648,", "sizes"],
        ["\"next\"", "\"other\"", "other"],
    ];
    check(&Avro::new(AVRO).unwrap(), AVRO_MESSAGE, AVRO_ROW, types, &misfits);
}

#[test]
fn protobuf_is_as_googles_library_has_it() {
    let types = "long decimal(20,0) string binary string list<int> json json timestamp boolean int";
    let misfits = [
        ["59.9", "59.900001", "lat"],
        ["0.1", "0.10000000000000000001", "prices"],
        ["SOLD", "LOST", "state"],
        ["[1,", "[2147483648,", "sizes"],
        ["city", "town", "place"],
    ];
    let schema = Protobuf::new(PROTO, None).unwrap();
    check(&schema, PROTO_MESSAGE, PROTO_ROW, types, &misfits);
    assert_eq!(schema.after_header(b"\0\0\0\0\x07\0ab"), Some(&b"ab"[..]));
    assert_eq!(schema.after_header(b"\0\0\0\0\x07\x04\x02\0ab"), Some(&b"ab"[..]));
}

#[test]
fn avro_reads_runs_with_sizes_and_stops_at_endless_values() {
    let of = |ty: &str| {
        Avro::new(&format!(r#"{{"type": "record", "name": "R", "fields": [{{"name": "a", "type": {ty}}}]}}"#))
    };
    let numbers = of(r#"{"type": "array", "items": "int"}"#).unwrap();
    assert_eq!(numbers.decode(b"\x03\x04\x02\x04\x02\x06\0").unwrap(), r#"{"a":[1,2,3]}"#);
    assert!(numbers.decode(b"\0\0").unwrap_err().contains("left over"));
    assert!(of(r#""R""#).unwrap().decode(b"").unwrap_err().contains("too deep"));
    assert!(of(r#""text""#).err().unwrap().contains("unknown type"));
}

#[test]
fn a_wrong_proto_file_is_explained() {
    let refusal = |text, name| Protobuf::new(text, name).err().unwrap().message;
    assert!(refusal("message A {\n int32 = 1; }", None).contains("schema.proto:2:"));
    assert!(refusal("import \"other.proto\"; message A {}", None).contains("imports other.proto"));
    assert!(refusal("message A {} message B {}", None).contains("option `message`"));
    assert!(refusal("message A {}", Some("B")).contains("unknown message"));
}
