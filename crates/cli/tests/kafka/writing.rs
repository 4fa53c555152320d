//! Topics as a target.

use graphferry_testkit::streams::Topics;

use crate::{Place, assert_says};

impl Place {
    pub fn send(&self, source: &str, topic: &str) -> graphferry_testkit::suite::Outcome {
        self.start(&["copy", source, &self.kafka.url(topic)]).wait()
    }
}

#[test]
fn rows_become_messages_in_their_order() {
    let Some(place) = Place::new() else { return };
    place.write("item.csv", "id,name,kind\n2,\"a, \"\"b\"\"\",x\n1,,y\n3,c,../z\n");
    place.send("item.csv", "out-json?key=id").finished(3, 0, 0);
    let first = (Some("2".to_owned()), r#"{"id":2,"name":"a, \"b\"","kind":"x"}"#.to_owned());
    assert_eq!(place.kafka.messages("out-json", 0)[0], first);
    assert_eq!(place.lines("out-json?stop=latest"), place.read("item.csv").lines().skip(1).collect::<Vec<_>>());

    place.send("item.csv", "out-{kind}?format=csv&null=NULL").finished(2, 1, 0);
    assert_eq!(place.kafka.messages("out-x", 0), [(None, r#"2,"a, ""b""",x"#.to_owned())]);
    assert_eq!(place.kafka.messages("out-y", 0), [(None, "1,NULL,y".to_owned())]);
    place.send("item.csv", "out-bare?format=csv&quote=none").finished(2, 1, 0);

    place.kafka.create("out-fixed", 2);
    place.send("item.csv", "out-fixed?partition=1&key=id,kind").finished(3, 0, 0);
    assert_eq!(place.kafka.messages("out-fixed", 1)[1].0.as_deref(), Some(r#"{"id":1,"kind":"y"}"#));
    assert_says(place.send("item.csv", "out-fixed?partition=2"), 2, "the last of `out-fixed` is 1");
    assert_says(place.send("item.csv", "out-fixed?key=nmae"), 2, "did you mean `name`");
}

#[test]
fn a_message_that_is_too_large_is_one_reject() {
    let Some(place) = Place::new() else { return };
    let mut random = fastrand::Rng::with_seed(1);
    let large: String = std::iter::repeat_with(|| random.alphanumeric()).take(1_500_000).collect();
    place.write("item.csv", &format!("id,text\n1,a\n2,{large}\n3,b\n"));
    // For the client, and then for the broker.
    place.send("item.csv", "large").finished(2, 1, 0);
    assert_eq!(place.lines("large?stop=latest"), ["1,a", "3,b"]);
    place.send("item.csv", "larger?kafka.message.max.bytes=9000000").finished(2, 1, 0);
    assert_eq!(
        place.query(&place.kafka.url("larger?stop=latest"), "select distinct id from larger order by id"),
        ["1", "3"]
    );
}

#[test]
fn a_graph_and_its_changes_pass_through_a_topic() {
    let Some(place) = Place::new() else { return };
    std::fs::create_dir(place.folder.path().join("in")).unwrap();
    let people = "~id,~label,age,~op\n1,person,30,upsert\n2,person,40,upsert\n3,person,,upsert\n3,person,,delete\n2,person,41,upsert\n";
    place.write("in/person.csv", people);
    place.write("in/knows.csv", "~from,~to,~label,since\n1,2,knows,2020-01-31\n");
    for format in ["json", "debezium", "canal"] {
        place.kafka.create(&format!("graph-{format}"), 3);
        place.send("in", &format!("graph-{format}?format={format}")).finished(6, 0, 0);
        let copy = format!("{format}.graph");
        place.copy(&format!("graph-{format}?format={format}&stop=latest"), &copy).finished(6, 0, 0);
        assert_eq!(place.query(&copy, r#"select "~id", age from person order by 1"#), ["1,30", "2,41"], "{format}");
        assert_eq!(place.query(&copy, r#"select "~from", "~to", since from knows"#), ["1,2,2020-01-31"], "{format}");
    }
}

#[test]
fn a_sync_sends_each_change_under_the_key_of_its_row() {
    let Some(place) = Place::new() else { return };
    let sync = |source: &str, topic: &str| {
        place.start(&["sync", source, &place.kafka.url(topic), "--max-deletes", "1"]).wait()
    };
    place.write("item.csv", "id,name\n1,bolt\n2,nut\n");
    sync("item.csv", "synced").changed([2, 0, 0]);
    place.write("item.csv", "id,name\n2,washer\n3,screw\n");
    sync("item.csv", "synced").changed([1, 1, 1]);
    sync("item.csv", "synced").changed([0, 0, 0]);
    let keys: Vec<_> = place.kafka.messages("synced", 0).into_iter().map(|(key, _)| key.unwrap()).collect();
    assert_eq!(keys, ["1", "2", "1", "2", "3"]);

    std::fs::create_dir(place.folder.path().join("in")).unwrap();
    for (people, knows) in [
        ("1,person,30\n2,person,40\n3,person,50\n", "1,2,knows\n1,1,knows\n"),
        ("1,person,31\n2,person,40\n", "1,2,knows\n2,1,knows\n"),
    ] {
        place.write("in/person.csv", &format!("~id,~label,age\n{people}"));
        place.write("in/knows.csv", &format!("~from,~to,~label\n{knows}"));
        sync("in", "synced-graph").exits(0);
    }
    place.copy("synced-graph?stop=latest", "synced.graph").finished(9, 0, 0);
    place.start(&["verify", "in", "synced.graph"]).wait().exits(0);
}
