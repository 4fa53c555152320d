//! Inputs from Kafka.

use graphferry_testkit::servers::{Kafka, Server};
use serde_json::json;

use super::Site;

const SCHEMA: &str = "schema.propertyKey('name').ifNotExist().create()
schema.propertyKey('at').asDate().ifNotExist().create()
schema.vertexLabel('a').properties('name').primaryKeys('name').ifNotExist().create()
schema.edgeLabel('e').link('a', 'a').properties('at').ifNotExist().create()";

#[test]
fn topics_of_one_group_beside_a_file_give_each_message_once() {
    let Some(broker) = Server::for_test(Kafka::default()) else { return };
    let Some(site) = Site::new() else { return };
    let servers = format!("127.0.0.1:{}", broker.port());
    let send = |topic: &str, format: &str, rows: &str| {
        site.write("rows.csv", rows);
        site.graphferry(&format!("copy rows.csv kafka://{servers}/{topic}?format={format}"), 0);
    };
    let topic = |name: &str, format: &str| {
        json!({"type": "kafka", "bootstrap_server": servers, "topic": name, "group": "g", "format": format,
            "header": ["from", "to", "at"], "date_format": "yyyyMMdd", "from_beginning": true, "early_stop": true})
    };
    let structs = json!([
        {"input": topic("e", "CSV"), "edges": [{"label": "e", "source": ["from"], "target": ["to"]}]},
        {"input": topic("v", "JSON"), "vertices": [{"label": "a"}]},
        {"input": {"type": "file", "path": "a.csv"}, "vertices": [{"label": "a"}]},
    ]);
    site.write("struct.json", json!({"version": "2.0", "structs": structs}).to_string());
    site.write("schema.groovy", SCHEMA);
    site.write("a.csv", "name\nann\n");
    let loads = |counts: &str| {
        let out = site.ours("-f struct.json -s schema.groovy --check-vertex true", 0).out;
        assert!(out.contains(&format!("this time : {counts}\n")), "{out}");
    };

    send("v", "json", "name\nbo\n");
    send("e", "csv", "from,to,at\nann,bo,20240302\n");
    loads("2/1");
    loads("1/0");
    send("v", "json", "name\ncy\n");
    loads("2/0");
    assert_eq!(site.elements()[3..], [r#"S1:ann>1>1>>S1:bo {"at":"2024-03-01 16:00:00.000"}"#]);
}
