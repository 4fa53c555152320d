//! Values of every type.

use graphferry_model::{Mode, Ttl};
use serde_json::{Value, json};

use crate::harness::{assert_has, in_mode, on_each_server, vertices};

#[test]
fn every_type_arrives_and_survives_a_partial_write() {
    // The type, what is written, and what the server then shows.
    let cases = [
        ("boolean", json!(true), json!(true)),
        ("byte", json!(-128), json!(-128)),
        ("short", json!(300), json!(300)),
        ("int", json!(i32::MIN), json!(i32::MIN)),
        ("long", json!(i64::MAX), json!(i64::MAX)),
        ("float", json!(0.1), json!(0.1)),
        ("float", json!("NaN"), json!("NaN")),
        ("double", json!(1e-300), json!(1e-300)),
        ("double", json!("-Infinity"), json!("-Infinity")),
        ("string", json!("é\"\\\n\u{0}𝄞"), json!("é\"\\\n\u{0}𝄞")),
        ("string", json!(""), json!("")),
        ("binary", json!("0xAA"), json!("0xAA")),
        ("uuid", json!("0f8fad5b-d9cb-469f-a165-70867728950e"), json!("0f8fad5b-d9cb-469f-a165-70867728950e")),
        ("decimal(20,2)", json!("123456789012345678.50"), json!("123456789012345678.50")),
        ("time", json!("01:02:03"), json!("01:02:03")),
        ("json", json!({"a": [1]}), json!("{\"a\":[1]}")),
        ("list<long>", json!([2, 1, 2]), json!([2, 1, 2])),
        ("list<string>", json!([]), json!([])),
        ("set<binary>", json!(["0xAA"]), json!(["0xAA"])),
        ("list<list<int>>", json!([[1], []]), json!(["[1]", "[]"])),
    ];
    on_each_server(|graph| {
        let words: String = cases.iter().enumerate().map(|(index, case)| format!(" p{index}:{}", case.0)).collect();
        let load = vertices("thing", &format!("~id:long n:int{words}"));
        let run = graph.start(std::slice::from_ref(&load));
        assert_has(&run.notes.concat(), &["`p13` of `thing` is decimal(20,2), and is stored as string"]);
        let row: Value = [json!(1), json!(1)].into_iter().chain(cases.iter().map(|case| case.1.clone())).collect();
        run.write(0, json!([row]));

        let mut wanted: Value =
            cases.iter().enumerate().map(|(index, case)| (format!("p{index}"), case.2.clone())).collect();
        wanted["n"] = json!(1);
        assert_eq!(graph.vertex_properties(), json!([wanted]));
        run.write(0, json!([[1, 2]]));
        wanted["n"] = json!(2);
        assert_eq!(graph.vertex_properties(), json!([wanted]));

        let described = graph.table("thing");
        assert!(
            load.table.columns.iter().all(|column| described.column(&column.name) == Some(column)),
            "{described:?}"
        );
    });
}

#[test]
fn times_keep_their_instant_whatever_the_servers_zone() {
    on_each_server(|graph| {
        let load = vertices("event", "~id:long n:int day:date at:timestamp all:list<datetime>");
        let run = graph.start(std::slice::from_ref(&load));
        // The Julian calendar, and the hour that New York has twice.
        run.write(0, json!([[1, 1, "1500-01-01", "2024-11-03T05:30:00.123Z", ["2024-11-03T06:30:00"]]]));
        let script =
            "def v = g.V(1).next(); [v.value('n'), v.value('day').time, v.value('at').time, v.value('all')[0].time]";
        let times = |n| json!([n, -14_831_769_600_000_i64, 1_730_611_800_123_i64, 1_730_615_400_000_i64]);
        assert_eq!(graph.gremlin(script), times(1));
        graph.start(&[in_mode(Mode::Update, &load)]).write(0, json!([[1, 2]]));
        assert_eq!(graph.gremlin(script), times(2));
    });
}

#[test]
fn a_value_that_would_change_rejects_only_its_row() {
    on_each_server(|graph| {
        let mut load = vertices("event", "~id:string at:timestamp tags:list<int> body:string");
        load.table.ttl = Some(Ttl { seconds: 3600, from: Some("at".into()) });
        let rows = json!([
            ["a", "2999-01-01T00:00:00.000001Z", null, null],
            ["b", null, [1, null], null],
            ["c", "2001-01-01T00:00:00Z", null, null],
            ["d", null, null, "x".repeat((10 << 20) + 1)],
            ["", null, null, null],
            ["i".repeat(16_385), null, null, null],
            ["i".repeat(16_384), null, [7], null],
        ]);
        let wanted = [
            (0, "at", "00.000001"),
            (1, "tags", "null"),
            (2, "at", "already expired: 2001-01-01"),
            (3, "body", "10485761 bytes"),
            (4, "~id", "empty"),
            (5, "~id", "16385 bytes"),
        ];
        graph.start(std::slice::from_ref(&load)).rejects(0, rows, &wanted);
        assert_eq!(graph.gremlin("g.V().values('tags')"), json!([[7]]));
        assert_eq!(graph.rest.get("schema/vertexlabels/event")["ttl"], 3_600_000);
        assert_eq!(graph.table("event").ttl, load.table.ttl);
    });
}
