//! Jobs that follow a topic, on real brokers.

use std::process::Child;
use std::time::{Duration, Instant};

use graphferry_testkit::servers::{Kafka, Pulsar, Server};
use graphferry_testkit::streams::Topics;
use serde_json::json;

use crate::{Site, csv};

/// A run that ends when it is dropped.
pub struct Following(Child);

impl Following {
    pub fn start(site: &Site, arguments: &str) -> Self {
        Self(site.command(arguments).spawn().unwrap())
    }

    #[track_caller]
    pub fn until(&mut self, mut has_come: impl FnMut() -> bool) {
        let began = Instant::now();
        while !has_come() {
            assert!(self.0.try_wait().unwrap().is_none() && began.elapsed() < Duration::from_secs(120), "no rows come");
            std::thread::sleep(Duration::from_millis(200));
        }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A tag and an edge type each get all messages of one topic, after a file has been loaded.
fn follow(url: &str, keys: &str) {
    let site = Site::new("FIXED_STRING(8)", "CREATE TAG t(n int); CREATE EDGE e(at timestamp)");
    site.write("in.csv", "id,n\nz,0\n");
    let entry = |more: &str| format!("{{ type.sink: client, {keys}, {more} }}");
    let tags = [entry("name: t, vertex: a, fields: [n]"), csv("t", "in.csv", "vertex: id, fields: [n]")];
    let edge = entry("name: e, source: a, target: b, ranking: n, fields: [at]");
    site.job(&format!("tags: [{}], edges: [{edge}]", tags.join(",")));
    let send = |message: &str| {
        site.write("message.jsonl", message);
        site.run(&format!("copy message.jsonl {url}"), 0);
    };

    send(r#"{"a": 1, "b": " z ", "n": "5", "at": 60, "other": [1]}"#);
    let mut run = Following::start(&site, "nebula-exchange -c job.conf");
    let counts = || (site.nebula.vertices("t").len(), site.nebula.edge_copies("e", true).len());
    let mut await_rows = |count: usize| run.until(|| counts() == (count + 1, count));
    await_rows(1);
    send(r#"{"a": "007", "b": 1, "n": 6, "other": "of another type"}"#);
    await_rows(2);
    assert_eq!(site.vertices("t"), json!([["007", {"n": 6}], ["1", {"n": 5}], ["z", {"n": 0}]]));
    assert_eq!(site.edges("e"), json!([["007", "1", 6, {"at": null}], ["1", "z", 5, {"at": 60}]]));
}

#[test]
fn kafka() {
    let Some(broker) = Server::for_test(Kafka::default()) else { return };
    broker.create("rows", 2);
    let keys = format!(
        r#"type.source: kafka, service: "127.0.0.1:{}", topic: rows, startingOffsets: earliest"#,
        broker.port()
    );
    follow(&broker.url("rows"), &keys);
}

#[test]
fn pulsar() {
    let Some(broker) = Server::for_test(Pulsar::with([])) else { return };
    broker.create("rows", 2);
    let options = r#"options { topicsPattern: "persistent://public/default/ro.*", startingOffsets: earliest }"#;
    follow(&broker.url("rows"), &format!(r#"type.source: pulsar, service: "{}", {options}"#, broker.url("")));
}
