//! Messages with a schema, and the events of Maxwell and GoldenGate.

use graphferry_testkit::streams::Topics;

use crate::{Place, assert_says, origins};

#[test]
fn a_schema_types_the_rows_that_are_written_and_read() {
    let Some(place) = Place::new() else { return };
    place.write("item.csv", "id,Name\n1,a\n3000000000,b\n");
    place.write(
        "avro",
        r#"{"type":"record","name":"I","fields":[{"name":"id","type":"int"},{"name":"name","type":"string"}]}"#,
    );
    place.write("protobuf", "syntax = 'proto3'; message I { int32 id = 1; string name = 2; }");
    for (format, message) in [("avro", "\u{2}\u{2}a"), ("protobuf", "\u{8}\u{1}\u{12}\u{1}a")] {
        let topic = format!("typed-{format}?format={format}&schema_file={format}");
        place.send("item.csv", &topic).finished(1, 1, 0);
        assert_eq!(place.kafka.messages(&format!("typed-{format}"), 0), [(None, message.to_owned())]);
        let header = if format == "avro" { "\0\0\0\0\u{7}" } else { "\0\0\0\0\u{7}\0" };
        place.kafka.send(&format!("typed-{format}"), 0, None, None, Some(format!("{header}{message}").as_bytes()));
        for (options, bad) in [("", 1), ("&registry_header=true", 0)] {
            let outcome = place.copy(&format!("{topic}&stop=latest{options}"), "out.jsonl").exits(3);
            assert_eq!(origins(&outcome), [format!("typed-{format}/0/{bad}")]);
            assert_eq!(place.read("out.jsonl"), "{\"id\":1,\"name\":\"a\"}\n");
        }
    }
    place.write("wide.csv", "id,colour\n1,red\n");
    assert_says(place.send("wide.csv", "typed-avro?format=avro&schema_file=avro"), 2, "`colour`");
    assert_says(place.send("item.csv", "typed-avro?format=avro"), 2, "`schema_file`");
}

#[test]
fn maxwell_and_goldengate_give_the_same_changes() {
    let Some(place) = Place::new() else { return };
    let maxwell = [
        r#"{"database":"shop","table":"item","type":"bootstrap-start","data":{}}"#,
        r#"{"database":"shop","table":"item","type":"insert","data":{"id":1,"name":"a"}}"#,
        r#"{"database":"shop","table":"item","type":"update","data":{"id":2,"name":"a"},"old":{"id":1}}"#,
        r#"{"database":"shop","table":"item","type":"delete","data":{"id":2,"name":"a"}}"#,
        r#"{"database":"shop","table":"item","type":"other","data":{"id":3}}"#,
    ];
    let ogg = [
        r#"{"table":"shop.item","op_type":"I","after":{"id":1,"name":"a"}}"#,
        r#"{"table":"shop.item","op_type":"U","before":{"id":1,"name":"a"},"after":{"id":2}}"#,
        r#"{"table":"shop.item","op_type":"D","before":{"id":2,"name":"a"}}"#,
        r#"{"table":"shop.item","op_type":"U","before":{},"after":{"id":3}}"#,
    ];
    for (format, events) in [("maxwell", &maxwell[..]), ("ogg", &ogg)] {
        let source = |topic| place.kafka.url(&format!("{topic}?format={format}&stop=latest"));
        place.topic(format, &[&events[..events.len() - 1]]);
        let changes = place.query(&source(format), r#"select "~op" as op, id, name from item"#);
        assert_eq!(changes, ["upsert,1,a", "before,1,a", "upsert,2,a", "delete,2,a"], "{format}");
        place.add(format, 0, &events[events.len() - 1..]);
        let outcome = place.send(&source(format), &format!("{format}-copy?format={format}")).exits(3);
        assert_eq!(origins(&outcome), [format!("{format}/0/{}", events.len() - 1)]);
        let copied = place.query(&source(&format!("{format}-copy")), r#"select "~op" as op, id, name from item"#);
        assert_eq!(copied.last().unwrap(), "delete,2,a", "{copied:?}");
    }
}
