//! The kit's client of NebulaGraph.

use graphferry_testkit::servers::Nebula;
use serde_json::{Value, json};

#[test]
fn a_space_is_read_back_and_then_dropped() {
    let nebula = Nebula::lease();
    assert!(nebula.reader().is_none());
    let columns = "a bool, b int8, c double, d string, e date, f time, g datetime, h duration, i geography";
    nebula.create("INT64", &format!("CREATE TAG item({columns}); CREATE TAG bare(); CREATE EDGE link(weight int)"));
    nebula.run(
        r#"INSERT VERTEX item(a, b, c, d, e, f, g, h, i) VALUES -1:(true, -2, toFloat("-inf"), "\377", date("2024-03-01"),
           time("10:00:00+00:00"), datetime("2024-03-01T10:00:00.000001+00:00"), duration({months: 1, seconds: 2}),
           ST_GeogFromText("POLYGON((0 0, 1.5 0, 1 1, 0 0))"))"#,
    );
    nebula.run("INSERT VERTEX bare() VALUES 10:(), 9:(); INSERT EDGE link(weight) VALUES 1->2@-3:(4), 2->1:(NULL)");

    let values: Value = nebula.vertices("item")[0].properties.values().cloned().collect();
    let duration = json!({"months": 1, "seconds": 2, "microseconds": 0});
    let (date, time, instant) = ("2024-03-01", "10:00:00.000000", "2024-03-01 10:00:00.000001");
    let polygon = "POLYGON((0 0, 1.5 0, 1 1, 0 0))";
    assert_eq!(values, json!([true, -2, "-Infinity", {"hex": "ff"}, date, time, instant, duration, polygon]));
    assert_eq!(nebula.vertices("bare").iter().map(|vertex| &vertex.id).collect::<Vec<_>>(), [9, 10]);
    let edges = nebula.edges("link").into_iter().map(|edge| json!([edge.from, edge.to, edge.rank, edge.properties]));
    assert_eq!(edges.collect::<Value>(), json!([[1, 2, -3, {"weight": 4}], [2, 1, 0, {"weight": null}]]));
    nebula.run("DELETE TAG item FROM -1");
    assert_eq!(nebula.reader().unwrap().skim(2), 4);
    assert_eq!(nebula.try_run("INSERT").unwrap_err().code, -1004);

    let (other, name) = (nebula.another(), json!(nebula.space()));
    drop(nebula);
    assert!(!other.run("SHOW SPACES").contains(&vec![name]));
}

#[test]
#[should_panic(expected = "the two directions of link differ")]
fn an_edge_whose_copies_differ_fails_the_test() {
    let nebula = Nebula::lease();
    nebula.create("INT64", "CREATE EDGE link(weight int); CREATE EDGE INDEX by_weight ON link(weight)");
    nebula.run("INSERT EDGE link(weight) VALUES 1->2:(1)");
    // With an index, the server keeps the first copy and overwrites the second.
    nebula.run("INSERT EDGE IF NOT EXISTS link(weight) VALUES 1->2:(2)");
    nebula.edges("link");
}
