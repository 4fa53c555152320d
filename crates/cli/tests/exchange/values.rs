//! What is stored for the rows of a file.

use graphferry_testkit::servers::Nebula;
use graphferry_testkit::standin::nebula::Config;
use serde_json::json;

use crate::{Site, csv};

#[test]
fn cells_are_read_as_spark_reads_them_and_stay_text() {
    let site = Site::new("FIXED_STRING(16)", "CREATE TAG t(s string, n int)");
    let rows = [
        r#" a | 1.50 | 010 "#,
        r#"b|""|"#,
        "c|_NEBULA_EMPTY",
        r#"d|"x|\"y\" C:\new"|1"#,
        "e|x|1+1",
        "f|x|1|more",
        "|x|1",
        r#"g|"open|1"#,
        " \t",
        "h||2",
    ];
    site.write("t.txt", &rows.join("\n"));
    let entry =
        csv("t", "t.txt", "header: false, separator: |, vertex: _c0, fields: [_c1, _c2], nebula.fields: [s, n]");
    site.load(&format!("tags: [{entry}]"), 1).says(&["recordSuccess.t: 5\n", "recordFailure.t: 4\n"]);
    let row = |id, s: Option<&str>, n: Option<i64>| json!([id, {"s": s, "n": n}]);
    let expected = [
        row("a", Some("1.50"), Some(10)),
        row("b", Some(""), None),
        row("c", Some(""), None),
        row("d", Some(r#"x|"y" C:\new"#), Some(1)),
        row("h", None, Some(2)),
    ];
    assert_eq!(site.vertices("t"), json!(expected));
}

#[test]
fn ids_are_joined_prefixed_and_hashed() {
    let site = Site::new("INT64", "CREATE TAG t(k string); CREATE TAG u(); CREATE EDGE e(r string)");
    site.write("in.csv", "id,ID,x, rank\na\"),b,1,7\nc,,2,-1\n");
    let joined =
        r#"{ field: k, policy: hash, prefix: "p'${", udf { separator: "-", oldColNames: [id0, ID1], newColName: k } }"#;
    let tags =
        [csv("t", "in.csv", &format!("fields: [k], vertex: {joined}")), csv("u", "in.csv", "fields: [], vertex: x")];
    let edge = |keys: &str| csv("e", "in.csv", &format!("fields: [\" rank\"], nebula.fields: [r], target: x, {keys}"));
    let edges =
        [edge(&format!("source: {joined}, ranking: rank, filter: \"x = 1\"")), edge("source: x, filter: \"x > 1\"")];
    site.job(&format!("tags: [{}]\nedges: [{}]", tags.join(","), edges.join(",")));
    // The converted job must keep `${` as text.
    site.write("job.yaml", &site.run("convert job.conf", 0).stdout);
    site.run("run job.yaml", 0);

    let hash = |text: &str| site.nebula.run(format!("YIELD hash({})", json!(text)))[0][0].as_i64().unwrap();
    let (first, second) = (hash("p'${_a\")-b"), hash("p'${_c"));
    let mut vertices = [(first, json!({"k": "a\")-b"})), (second, json!({"k": "c"}))];
    vertices.sort_by_key(|(id, _)| *id);
    let mut edges = [(first, 1, 7, json!({"r": "7"})), (2, 2, 0, json!({"r": "-1"}))];
    edges.sort_by_key(|(id, ..)| *id);
    assert_eq!([site.vertices("t"), site.edges("e")], [json!(vertices), json!(edges)]);
    assert_eq!(site.vertices("u"), json!([[1, {}], [2, {}]]));
}

#[test]
fn each_write_mode_does_what_its_statement_does() {
    let site = Site::new("INT64", "CREATE TAG t(a int, b int DEFAULT 9); CREATE TAG u(); CREATE EDGE e()");
    site.nebula.run("INSERT VERTEX t(a, b), u() VALUES 1:(0, 0), 2:(0, 0), 3:(0, 0), 4:(0, 0), 5:(0, 0)");
    site.nebula.run("INSERT EDGE e() VALUES 4->1:(), 5->1:(), 1->2:(), 1->2@3:()");
    site.write("in.csv", "id,a,b\n1,1,2\n2,2,\n3,3,\n4,,\n5,,\n6,6,\n7,7,\n");
    let tag = |ids: &str, keys: &str| {
        csv("t", "in.csv", &format!("vertex: id, fields: [a], filter: \"id in ({ids})\", {keys}"))
    };
    let tags = [
        tag("1", "writeMode: INSERT"),
        tag("2, 6", "writeMode: UPDATE"),
        tag("3, 7", "writeMode: upsert"),
        tag("4", "writeMode: DELETE"),
        tag("5", "writeMode: DELETE, deleteEdge: true"),
    ];
    let edge = csv("e", "in.csv", "source: id, target: b, fields: [], filter: \"b is not null\", writeMode: DELETE");
    site.load(&format!("tags: [{}]\nedges: [{edge}]", tags.join(",")), 1)
        .says(&["recordsSuccess:7 ", "recordsFailure:1 "]);
    let row = |id, b| json!([id, {"a": id, "b": b}]);
    assert_eq!(site.vertices("t"), json!([row(1, 9), row(2, 0), row(3, 0), row(7, 9)]));
    assert_eq!(site.nebula.vertices("u").len(), 3);
    assert_eq!(site.edges("e"), json!([[1, 2, 3, {}], [4, 1, 0, {}]]));
}

#[test]
fn times_are_read_in_the_zone_of_graphd() {
    let nebula = Nebula::on_stand_in(Config { utc_offset: 8 * 3600, ..Config::default() });
    let site = Site::on(nebula, "INT64", "CREATE TAG t(d date, t time, dt datetime, ts timestamp)");
    site.write(
        "in.csv",
        "id,d,t,dt,ts\n1,2024-03-01,07:00:00,2024-03-01 07:00:00.5,1970-01-01T08:01:00\n\
         2,2024-03-01,07:00:00,2024-03-01T00:00:00.5+01:00,60\n",
    );
    site.load(&format!("tags: [{}]", csv("t", "in.csv", "vertex: id, fields: [d, t, dt, ts]")), 0);
    let values = r#"date("2024-03-01"), time("23:00:00"), datetime("2024-02-29T23:00:00.5"), 60"#;
    site.nebula.run(format!("INSERT VERTEX t(d, t, dt, ts) VALUES 3:({values})"));
    let stored = site.vertices("t");
    assert_eq!([&stored[0][1], &stored[1][1]], [&stored[2][1]; 2]);
}

#[test]
fn the_schema_is_never_changed() {
    let site = Site::new("FIXED_STRING(32)", "CREATE TAG t(name string)");
    site.write("in.csv", "id,name\n1,a\n");
    for (name, keys, words) in [
        ("v", "fields: [], vertex: id", "unknown tag `v`"),
        ("t", "fields: [name], nebula.fields: [nmae], vertex: id", "unknown property `nmae`"),
        ("t", "fields: [nmae], vertex: id", "job.conf:2:"),
        ("t", "fields: [], vertex { field: id, policy: hash }", "fixed_string(32)"),
    ] {
        let good = csv("t", "in.csv", "fields: [], vertex: id");
        site.load(&format!("tags: [{good}, {}]", csv(name, "in.csv", keys)), 1).says(&[words]);
    }
    assert_eq!(site.vertices("t"), json!([]));
}

#[test]
fn columns_that_graphferry_reserves_are_plain_ones() {
    let site = Site::new("INT64", "CREATE TAG t(kind string); CREATE EDGE e(dist int)");
    site.write("in.csv", "~id,~from,~to,~label,dist:int\n9,1,2,route,5\n");
    let tag = csv("t", "in.csv", "vertex: ~from, fields: [~label], nebula.fields: [kind]");
    let edge = csv("e", "in.csv", r#"source: ~from, target: ~to, fields: ["dist:int"], nebula.fields: [dist]"#);
    site.load(&format!("tags: [{tag}], edges: [{edge}]"), 0);
    assert_eq!(
        [site.vertices("t"), site.edges("e")],
        [json!([[1, {"kind": "route"}]]), json!([[1, 2, 0, {"dist": 5}]])]
    );
}
