//! What a graph makes of a stream, and of its rejects.

use graphferry_testkit::servers::Nebula;
use graphferry_testkit::streams::Topics;
use graphferry_testkit::suite::Outcome;
use serde_json::{Value, json};

use crate::Place;
use crate::following::await_position;

fn run(place: &Place, name: &str, job: &Value) -> Outcome {
    place.write(name, &job.to_string());
    place.start_plainly(&["run", name]).wait()
}

/// The ends of each edge, and its property `n`.
fn edges(nebula: &Nebula, label: &str) -> Value {
    nebula.edges(label).iter().map(|edge| json!([edge.from, edge.to, edge.properties.get("n")])).collect()
}

#[test]
fn the_rejects_of_several_runs_are_replayed_as_the_stream_would_write_them() {
    let Some(place) = Place::new() else { return };
    let nebula = Nebula::lease();
    let target = nebula.url("write=ngql&partitions=1");
    place.write("link.csv", "from,to,n\n1,2,0\n");
    let snapshot = json!({"target": target, "vertices": [{"table": "node.csv"}], "edges": [{"table": "link.csv"}]});
    place.write("node.csv", "id\n1\n2\n");
    run(&place, "snapshot.yaml", &snapshot).exits(0);

    let stream = json!({
        "source": place.kafka.url("links?stop=latest"),
        "target": target,
        "dangling": "reject",
        "rejects": "kept.jsonl",
        "edges": [{"label": "link", "table": "links"}],
    });
    place.topic("links", &[&[r#"{"from":1,"to":3,"n":1}"#, r#"{"from":1,"to":3,"n":2}"#]]);
    run(&place, "job.yaml", &stream).exits(3);
    place.add("links", 0, &[r#"{"from":2,"to":3,"n":3,"note":"new"}"#, "oops"]);
    run(&place, "job.yaml", &stream).exits(3);
    run(&place, "job.yaml", &stream).exits(0);

    place.write("node.csv", "id\n3\n");
    run(&place, "snapshot.yaml", &snapshot).exits(0);
    place.write("kept.jsonl", &place.read("kept.jsonl").replace(r#""row":"oops""#, r#""row":{"from":2,"to":1,"n":4}"#));
    place.start_plainly(&["replay", "kept.jsonl"]).wait().finished(4, 0, 0);
    assert_eq!(edges(&nebula, "link"), json!([[1, 2, 0], [1, 3, 2], [2, 1, 4], [2, 3, 3]]));
}

#[test]
fn an_end_can_have_a_label_besides_that_which_the_stream_gives_it() {
    let Some(place) = Place::new() else { return };
    let nebula = Nebula::lease();
    let target = nebula.url("write=ngql&partitions=1");
    place.write("firm.csv", "id\n1\n");
    run(&place, "job.yaml", &json!({"target": target, "vertices": [{"table": "firm.csv"}]})).exits(0);
    place.topic("owners", &[&[r#"{"id":1,"n":5}"#]]);
    let end = |label: &str| json!({"label": label, "id": "id"});
    let stream = json!({
        "source": place.kafka.url("owners?stop=latest"),
        "target": target,
        "dangling": "reject",
        "vertices": [{"label": "owner", "table": "owners", "id": "id", "ids": "global"}],
        "edges": [{"label": "owns", "table": "owners", "from": end("owner"), "to": end("firm")}],
    });
    run(&place, "job.yaml", &stream).finished(2, 0, 0);
    assert_eq!(edges(&nebula, "owns"), json!([[1, 1, 5]]));
}

#[test]
fn ends_get_their_prefix_although_the_first_lot_had_no_edges() {
    let Some(place) = Place::new() else { return };
    let nebula = Nebula::lease();
    let event = |table: &str, row: Value| json!({"op": "c", "after": row, "source": {"table": table}}).to_string();
    let knows = event("knows", json!({"a": 1, "b": 2, "n": 5}));
    place.topic("town", &[&[&knows, &event("city", json!({"id": 1}))]]);
    let end = |id: &str| json!({"label": "person", "id": id});
    let job = json!({
        "source": place.kafka.url("town?format=debezium&group=town&start=0=1"),
        "target": nebula.url("write=ngql&partitions=1"),
        "vertices": [{"label": "city", "table": "city", "id": "id"}],
        "edges": [{"label": "knows", "table": "knows", "from": end("a"), "to": end("b")}],
    });
    place.write("job.yaml", &job.to_string());
    let mut run = place.start(&["run", "job.yaml"]);
    await_position(&place, &mut run, ("town", "town", 0), 2);
    place.add("town", 0, &[&knows]);
    await_position(&place, &mut run, ("town", "town", 0), 3);
    run.terminate().finished(2, 0, 0);
    assert_eq!(edges(&nebula, "knows"), json!([["person:1", "person:2", 5]]));
}

#[test]
fn tables_that_share_a_topic_come_back_as_their_graph() {
    let Some(place) = Place::new() else { return };
    let nebula = Nebula::lease();
    std::fs::create_dir(place.folder.path().join("in")).unwrap();
    place.write("in/link.csv", "from,to,n\n1,2,5\n1,2,6\n");
    place.write("in/node.csv", "id,name\n1,a\n2,b\n");
    place.kafka.create("shared", 1);
    crate::assert_says(place.send("in", "shared?format=csv"), 2, "`link` and `node` would share a topic");
    place.send("in", "shared").finished(4, 0, 0);
    assert_eq!(place.kafka.messages("shared", 0)[0].1, r#"{"~label":"link","from":1,"to":2,"n":5}"#);
    let target = nebula.url("write=ngql&partitions=1");
    place.copy("shared?start=earliest&stop=latest", &target).finished(4, 0, 0);
    assert_eq!(nebula.edges("link").len(), 2);
    place.start_plainly(&["verify", "in", &target]).wait().exits(0);

    place.send("in", "shared?table_names=false").finished(4, 0, 0);
    assert_eq!(place.kafka.messages("shared", 0)[4].1, r#"{"from":1,"to":2,"n":5}"#);
}

#[test]
fn ids_that_are_per_label_stay_apart_through_a_topic() {
    let Some(place) = Place::new() else { return };
    place.write("store.csv", "id\n1\n");
    place.kafka.create("scoped", 1);
    let vertices = ["store", "product"].map(|label| json!({"label": label, "table": "store.csv"}));
    run(&place, "job.yaml", &json!({"target": place.kafka.url("scoped"), "vertices": vertices})).finished(2, 0, 0);
    place.copy("scoped?stop=latest", "out.graph").finished(2, 0, 0);
    assert_eq!(
        place.query("out.graph", r#"select a."~id" as a, b."~id" as b from store a, product b"#),
        ["store:1,product:1"]
    );
}
