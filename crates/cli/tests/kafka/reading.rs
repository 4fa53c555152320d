//! Stretches of topics, and what is in their messages.

use graphferry_testkit::streams::Topics;
use serde_json::json;

use crate::{Place, assert_says, origins};

/// 2026-03-01T08:00:00Z
const MORNING: i64 = 1_772_352_000_000;

#[test]
fn a_stretch_is_bounded_by_offsets_or_times() {
    let Some(place) = Place::new() else { return };
    place.kafka.create("bounds", 2);
    for id in 0..6 {
        let value = json!({"id": id}).to_string();
        place.kafka.send("bounds", id % 2, Some(MORNING + i64::from(id) * 1000), None, Some(value.as_bytes()));
    }
    assert_eq!(place.lines("bounds?stop=latest"), ["0", "2", "4", "1", "3", "5"]);
    assert_eq!(place.lines("bounds?start=2026-03-01T08:00:01Z&stop=2026-03-01T08:00:04Z"), ["2", "1", "3"]);
    assert_eq!(place.lines("bounds?start=0=2,bounds/1=1&stop=1=2"), ["4", "3"]);
    assert_eq!(place.lines("bounds?start=latest&stop=latest"), [""; 0]);
    let metadata = "bounds?start=0=3,1=2&stop=latest&metadata=_topic,_partition,_offset,_timestamp";
    assert_eq!(place.lines(metadata), ["5,bounds,1,2,2026-03-01T08:00:05Z"]);

    assert_says(place.copy("bounds?start=0=9&stop=latest", "out.csv"), 2, "past the end of partition 0");
    assert_says(place.copy("bounds?start=7=0&stop=latest", "out.csv"), 2, "partition 7");
    assert_says(place.copy("bounds?start=1772352000", "out.csv"), 2, "milliseconds since 1970");
    assert_says(place.copy("bounds", "out.csv"), 2, "a stream that never ends");
    assert_says(place.copy("bound?stop=latest", "out.csv"), 2, "did you mean `bounds`");
    assert_says(place.copy("bounds?stpo=latest", "out.csv"), 2, "did you mean `stop`");
}

#[test]
fn only_committed_messages_are_read_and_a_last_marker_is_an_end() {
    let Some(place) = Place::new() else { return };
    place.kafka.create("ledger", 1);
    place.kafka.transaction("ledger", &[r#"{"id":1}"#])(true);
    place.kafka.transaction("ledger", &[r#"{"id":2}"#])(false);
    place.kafka.transaction("ledger", &[r#"{"id":3}"#])(true);
    place.kafka.transaction("ledger", &[r#"{"id":4}"#])(false);
    let open = place.kafka.transaction("ledger", &[r#"{"id":5}"#]);
    assert_eq!(place.lines("ledger?stop=latest"), ["1", "3"]);
    place.copy("ledger?stop=latest&group=ledger", "sqlite:out.db").finished(2, 0, 0);
    assert_eq!(place.kafka.position("ledger", "ledger", 0), Some(8));

    open(true);
    place.copy("ledger?stop=0=10&group=ledger", "sqlite:out.db").finished(1, 0, 0);
    assert_eq!(place.kafka.position("ledger", "ledger", 0), Some(10));
    assert_eq!(place.query("sqlite:out.db", "select id from ledger order by id"), ["1", "3", "5"]);
}

#[test]
fn a_malformed_message_is_rejected_with_its_place() {
    let Some(place) = Place::new() else { return };
    place.topic("noisy", &[&["{", r#"{"id":1,"n":2}"#, "[1]"], &[r#"{"id":2,"n":"x"}"#, "", r#"{"id":3}"#]]);
    place.kafka.send("noisy", 1, None, Some("9"), None);
    place.kafka.send("noisy", 0, None, None, Some(b"{\"id\":\"\xff\"}"));
    let bad = ["noisy/0/0", "noisy/0/2", "noisy/0/3", "noisy/1/0", "noisy/1/1", "noisy/1/3"];
    for target in ["out.csv", "sqlite:out.db"] {
        assert_eq!(origins(&place.copy("noisy?stop=latest&columns=id,n:int", target).finished(2, 6, 0)), bad);
    }
    assert_says(place.copy("noisy?stop=latest&format=canal", "out.csv"), 2, "check the option `format`");
    assert_says(place.copy("noisy?stop=latest&format=canal", "sqlite:out.db"), 2, "check the option `format`");
}

#[test]
fn an_odd_value_in_the_sample_changes_no_other_row() {
    let Some(place) = Place::new() else { return };
    place.topic("odd", &[&[r#"{"id":1,"name":"Ann"}"#]]);
    place.copy("odd?stop=latest", "sqlite:out.db").finished(1, 0, 0);
    place.add("odd", 0, &[r#"{"id":2,"name":5}"#, r#"{"id":3,"name":[6]}"#, r#"{"id":4,"name":"Bob"}"#]);
    place.copy("odd?stop=latest", "sqlite:out.db").finished(3, 0, 0);
    assert_eq!(place.query("sqlite:out.db", "select name from odd order by id"), ["Ann", "5", "[6]", "Bob"]);
}

#[test]
fn delimited_text_is_read_as_a_file_is() {
    let Some(place) = Place::new() else { return };
    place.topic("text", &[&["007|\"a|b\nc\"|1,5|31/01/2026\n", "8|NULL||", "9|short", "10|x|many|", "1|a||\n2|b||"]]);
    let options = "format=csv&delimiter=|&null=NULL&decimal=,&date_format=dmy&columns=id,name,price:double,day:date";
    let outcome = place.copy(&format!("text?stop=latest&{options}"), "out.jsonl").finished(2, 3, 0);
    assert_eq!(origins(&outcome), ["text/0/2", "text/0/3", "text/0/4"]);
    let rows = r#"{"id":"007","name":"a|b\nc","price":1.5,"day":"2026-01-31"}
{"id":"8","name":null,"price":null,"day":null}
"#;
    assert_eq!(place.read("out.jsonl"), rows);
    assert_says(place.copy("text?stop=latest&format=csv", "out.csv"), 2, "`columns` is needed");
}

#[test]
fn debezium_s_schemas_give_types_and_values() {
    let Some(place) = Place::new() else { return };
    let field = |name: &str, kind: &str, logical: &str| json!({"field": name, "type": kind, "name": logical, "parameters": {"scale": "2", "connect.decimal.precision": "9"}});
    let fields = [
        field("id", "int32", ""),
        field("price", "bytes", "org.apache.kafka.connect.data.Decimal"),
        field("day", "int32", "io.debezium.time.Date"),
        field("at", "int64", "io.debezium.time.MicroTimestamp"),
        field("hour", "int64", "io.debezium.time.MicroTime"),
        field("rate", "struct", "io.debezium.data.VariableScaleDecimal"),
    ];
    let event = |op: &str, after: serde_json::Value| {
        let schema = json!({"type": "struct", "fields": [{"field": "after", "type": "struct", "fields": fields}]});
        json!({"schema": schema, "payload": {"op": op, "after": after, "source": {"db": "shop", "table": "item"}}})
            .to_string()
    };
    let rate = json!({"scale": 3, "value": "Bw=="});
    let row =
        json!({"id": 1, "price": "+y4=", "day": -1, "at": MORNING * 1000 + 5, "hour": 3_600_000_000_i64, "rate": rate});
    let lacking = json!({"id": 3, "note": "__debezium_unavailable_value"});
    let events =
        [event("r", row), event("c", json!({"id": 2, "price": "?"})), event("u", lacking), event("t", json!(null))];
    place.topic("db.shop.item", &[&events.each_ref().map(String::as_str)]);
    place.kafka.send("db.shop.item", 0, None, Some(r#"{"id":1}"#), None);
    let source = place.kafka.url("db.shop.item?format=debezium&stop=latest");
    let table = json!({"table": "shop.item", "exclude": ["~op"]});
    place.write("job.yaml", &json!({"source": source, "target": "out.csv", "tables": [table]}).to_string());
    place.start(&["run", "job.yaml"]).wait().finished(1, 3, 0);
    assert_eq!(
        place.read("out.csv"),
        "id,price,day,at,hour,rate\n1,-12.34,1969-12-31,2026-03-01T08:00:00.000005,01:00:00,0.007\n"
    );
}

#[test]
fn canal_s_events_keep_tables_current() {
    let Some(place) = Place::new() else { return };
    let event = |table: &str, kind: &str, data: serde_json::Value, old: serde_json::Value| {
        let types = json!({"id": "int(11)", "price": "decimal(6,2)"});
        let (key, is_ddl) = (["id"], kind == "ALTER");
        json!({"database": "shop", "table": table, "type": kind, "data": data, "old": old, "pkNames": key, "mysqlType": types, "isDdl": is_ddl})
            .to_string()
    };
    let row = |id: &str, price: &str| json!({"id": id, "price": price});
    let events = [
        event("item", "INSERT", json!([row("1", "1.50"), row("2", "2"), row("3", "3")]), json!(null)),
        event("gift", "INSERT", json!([row("1", "9")]), json!(null)),
        event("item", "ALTER", json!(null), json!(null)),
        event("item", "UPDATE", json!([row("1", "1.75"), row("20", "2")]), json!([{"price": "1.50"}, {"id": "2"}])),
        event("item", "DELETE", json!([row("3", "3")]), json!(null)),
    ];
    place.topic("binlog", &[&events.each_ref().map(String::as_str)]);
    // The change of a key is a delete and a write.
    place.copy("binlog?format=canal&stop=latest", "sqlite:out.db").finished(8, 0, 0);
    assert_eq!(place.query("sqlite:out.db", "select id, price from item order by id"), ["1,1.75", "20,2.00"]);
    assert_eq!(place.query("sqlite:out.db", "select * from gift"), ["1,9.00"]);
}

#[test]
fn a_key_can_stand_for_a_column_and_a_tombstone_deletes() {
    let Some(place) = Place::new() else { return };
    place.kafka.create("compacted", 1);
    for (key, value) in [("1", Some(r#"{"n":1}"#)), ("2", Some(r#"{"n":2,"id":2}"#)), ("1", None)] {
        place.kafka.send("compacted", 0, None, Some(key), value.map(str::as_bytes));
    }
    place.copy("compacted?key=id&stop=latest", "out.graph").finished(3, 0, 0);
    assert_eq!(place.query("out.graph", r#"select "~id", n from compacted"#), ["2,2"]);
}
