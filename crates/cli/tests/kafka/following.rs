//! Groups, positions, and topics that change while they are read.

use std::time::UNIX_EPOCH;

use graphferry_testkit::servers::{HugeGraph, Nebula};
use graphferry_testkit::streams::Topics;
use graphferry_testkit::suite::Running;
use serde_json::json;

use crate::{Place, assert_says};

const ROWS: [&str; 3] = [r#"{"id":1}"#, r#"{"id":2}"#, r#"{"id":3}"#];

#[track_caller]
pub fn await_position(place: &Place, run: &mut Running, (group, topic, partition): (&str, &str, i32), offset: i64) {
    let has_come = run.runs_until(|| place.kafka.position(group, topic, partition) == Some(offset));
    assert!(has_come, "{}", run.output());
}

#[test]
fn a_group_goes_on_unless_a_start_rewinds_it() {
    let Some(place) = Place::new() else { return };
    place.topic("again", &[&ROWS[..1], &[]]);
    let read = |options: &str, target| {
        place.copy(&format!("again?stop=latest{options}"), target).exits(0).report["read"].clone()
    };
    assert_eq!(read("", "sqlite:a.db"), 1);
    let between = UNIX_EPOCH.elapsed().unwrap().as_millis();
    place.add("again", 0, &ROWS[1..]);
    assert_eq!(read("", "sqlite:a.db"), 2);
    assert_eq!(read("&start=earliest&rewind=false", "sqlite:a.db"), 0);
    assert_eq!(read(&format!("&start={between}"), "sqlite:a.db"), 2);
    assert_eq!(read("&start=earliest", "sqlite:a.db"), 3);
    // Another target has a position of its own.
    assert_eq!(read("&start=latest", "sqlite:b.db"), 0);
    place.add("again", 1, &ROWS[..1]);
    assert_eq!(read("&start=latest", "sqlite:b.db"), 1);
}

#[test]
fn a_source_that_has_ended_does_not_hold_up_another_in_its_group() {
    let Some(place) = Place::new() else { return };
    let tables = ["peer_a", "peer_b", "peer_c"].map(|topic| {
        place.topic(topic, &[&ROWS]);
        json!({"source": place.kafka.url(&format!("{topic}?group=several&stop=latest")), "key": "id"})
    });
    place.write("job.yaml", &json!({"target": "sqlite:out.db", "tables": tables}).to_string());
    place.start(&["run", "job.yaml"]).wait().exits(0);
    for topic in ["peer_a", "peer_b", "peer_c"] {
        assert_eq!(place.query("sqlite:out.db", &format!("select id from {topic} order by id")), ["1", "2", "3"]);
    }
}

#[test]
fn a_group_with_other_readers_is_not_rewound() {
    let Some(place) = Place::new() else { return };
    let other = Place::new().unwrap();
    place.topic("busy", &[&ROWS, &ROWS]);
    place.topic("aside", &[&ROWS]);
    let mut run = other.start(&["copy", &place.kafka.url("busy?group=busy"), "sqlite:out.db"]);
    await_position(&place, &mut run, ("busy", "busy", 1), 3);
    assert_says(place.copy("busy?group=busy&start=earliest", "sqlite:out.db"), 2, "rewind=false");
    // Its other topics can be.
    place.copy("aside?group=busy&start=0=2&stop=latest", "sqlite:out.db").finished(1, 0, 0);
    run.terminate().exits(0);
}

#[test]
fn a_position_that_was_dropped_is_an_error() {
    let Some(place) = Place::new() else { return };
    let before = UNIX_EPOCH.elapsed().unwrap().as_millis();
    place.topic("short", &[&ROWS[..1]]);
    place.copy("short?stop=latest&group=short", "sqlite:out.db").finished(1, 0, 0);
    place.add("short", 0, &ROWS[1..]);
    place.kafka.drop_before("short", 2);
    let gone = "no longer has all messages of partition 0 of `short` from 1 on";
    assert_says(place.copy("short?group=short", "sqlite:out.db"), 1, gone);
    assert_says(place.copy("short?start=0=1&stop=latest", "out.csv"), 1, gone);
    assert_says(place.copy(&format!("short?start={before}"), "sqlite:out.db"), 1, "has dropped messages");
    assert_eq!(place.kafka.position("short", "short", 0), Some(1));
    assert_says(place.copy("short?stop=latest&group=short&dropped=skip", "sqlite:out.db").finished(1, 0, 0), 0, gone);
}

#[test]
fn new_topics_partitions_and_columns_are_found() {
    let Some(place) = Place::new() else { return };
    let mut run = place.start(&["copy", &place.kafka.url(r"?pattern=grow\d&group=grow"), "console://?delimiter=|"]);
    place.topic("grow1", &[&["oops", r#"{"id":1}"#]]);
    await_position(&place, &mut run, ("grow", "grow1", 0), 2);
    place.topic("grow1x", &[&[r#"{"id":0}"#]]);
    place.topic("grow2", &[&[r#"{"id":2}"#]]);
    place.kafka.grow("grow1", 2);
    place.add("grow1", 1, &[r#"{"id":3,"name":"c"}"#]);
    await_position(&place, &mut run, ("grow", "grow1", 1), 1);
    await_position(&place, &mut run, ("grow", "grow2", 0), 1);
    // A word among numbers is a bad row, but a fraction widens the column.
    place.add("grow2", 0, &[r#"{"id":4.5}"#]);
    await_position(&place, &mut run, ("grow", "grow2", 0), 2);
    place.add("grow2", 0, &[r#"{"id":"five"}"#]);
    await_position(&place, &mut run, ("grow", "grow2", 0), 3);
    let output = run.terminate().finished(4, 2, 0).output;
    assert!(["1", "2", "3|c", "4.5"].iter().all(|row| output.lines().any(|line| line == *row)), "{output}");
}

#[test]
fn partitions_are_merged_by_time() {
    let Some(place) = Place::new() else { return };
    place.kafka.create("merged", 3);
    for id in 0..6 {
        let value = format!(r#"{{"id":{id}}}"#);
        place.kafka.send("merged", 2 - id % 3, Some(1_772_352_000_000 + i64::from(id)), None, Some(value.as_bytes()));
    }
    assert_says(place.copy("merged?stop=latest", "-?format=csv").finished(6, 0, 0), 0, "id\n0\n1\n2\n3\n4\n5\n");
}

#[test]
fn nothing_is_committed_that_the_target_lacks_and_a_plan_commits_nothing() {
    let Some(place) = Place::new() else { return };
    place.topic("kept", &[&ROWS]);
    let source = place.kafka.url("kept?group=kept&start=0=1");
    let mut plan = std::process::Command::new(crate::BINARY);
    let planned = plan.args(["plan", &source, "sqlite:out.db"]).current_dir(&place.folder).output().unwrap();
    assert!(planned.status.success(), "{}", String::from_utf8_lossy(&planned.stderr));
    assert_eq!(place.kafka.position("kept", "kept", 0), None);
    place.write("broken.db", "This is no database, but it is long enough to have been one.");
    assert_ne!(place.copy("kept?group=kept&stop=latest", "sqlite:broken.db").code, Some(0));
    assert_eq!(place.kafka.position("kept", "kept", 0).unwrap_or(0), 0);
    place.copy("kept?group=kept&stop=latest", "sqlite:out.db").finished(3, 0, 0);
}

#[test]
fn a_backlog_of_edges_stands_back_for_its_vertices() {
    let Some((place, graph)) = Place::new().zip(HugeGraph::v1_7().shared()) else { return };
    let text = "x".repeat(2000);
    let edges: Vec<_> = (1..4000).map(|id| format!(r#"{{"from":0,"to":{id},"text":"{text}"}}"#)).collect();
    place.topic("early", &[&edges.iter().map(String::as_str).collect::<Vec<_>>()]);
    place.topic("late", &[&[r#"{"id":0}"#]]);
    let job = json!({
        "target": graph.url(),
        "vertices": [{"label": "late", "source": place.kafka.url("late")}],
        "edges": [{"label": "early", "source": place.kafka.url("early?group=early")}],
    });
    place.write("job.yaml", &job.to_string());
    // The edges are more than can wait in this memory.
    let mut run = place.start(&["run", "job.yaml", "--memory", "64MiB", "--wait-for-ends", "10min"]);
    await_position(&place, &mut run, ("early", "early", 0), 0);
    let vertices: Vec<_> = (1..4000).map(|id| format!(r#"{{"id":{id}}}"#)).collect();
    place.kafka.producer("late", 0)(&vertices);
    await_position(&place, &mut run, ("early", "early", 0), 3999);
    run.terminate().exits(0);
    assert_eq!(graph.rest().edges().len(), 3999);
}

#[test]
fn a_stream_outlives_its_login_at_the_target() {
    let Some(place) = Place::new() else { return };
    let nebula = Nebula::on_stand_in(Default::default());
    place.topic("logins", &[&ROWS[..1]]);
    let mut run = place.start(&["copy", &place.kafka.url("logins?group=logins"), &nebula.url("write=ngql")]);
    await_position(&place, &mut run, ("logins", "logins", 0), 1);
    nebula.stand_in().unwrap().expire_sessions();
    place.add("logins", 0, &ROWS[1..]);
    await_position(&place, &mut run, ("logins", "logins", 0), 3);
    run.terminate().finished(3, 0, 0);
    assert_eq!(nebula.vertices("logins").len(), 3);
}
