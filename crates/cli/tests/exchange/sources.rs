//! Each kind of source, on its real server where there is one.

use graphferry_testkit::servers::{ClickHouse, Neo4j};
use graphferry_testkit::standin::maxcompute::{Datum, MaxCompute};
use graphferry_testkit::suite::targets::{Database, Vendor};
use serde_json::json;

use crate::{Site, csv};

fn site() -> Site {
    Site::new("FIXED_STRING(8)", "CREATE TAG t(name string, n int)")
}

/// Loads the rows `1, " a ", 5` and `2, null, 6` of `id`, `name` and `n`, and leaves out any with a larger `n`.
#[track_caller]
fn assert_loads(site: &Site, kind: &str, keys: &str) {
    site.nebula.run(r#"DELETE VERTEX "1", "2""#);
    let entry = format!(
        r#"name: t, type {{ source: {kind}, sink: client }}, vertex: id, fields: [name, n], filter: "n / 2 <= 3""#
    );
    site.load(&format!("tags: [{{ {entry}, {keys} }}]"), 0);
    assert_eq!(site.vertices("t"), json!([["1", {"name": "a", "n": 5}], ["2", {"name": null, "n": 6}]]));
}

const ROWS: &str = "VALUES (1, ' a ', 5), (2, NULL, 6), (3, 'c', 7)";

#[test]
fn files() {
    let site = site();
    site.write("json/part-0", "{\"id\": 1, \"name\": \" a \", \"n\": 5, \"more\": {}}\n");
    site.write("json/other.txt", "{\"id\": \"2\", \"n\": 6}\n{\"id\": 3, \"n\": 7}\n");
    site.write("json/_SUCCESS", "");
    assert_loads(&site, "json", "path: json");
    site.write("in.csv", "id,name,n\n1,\" a \",5\n2,,6\n3,c,7\n");
    for format in ["parquet", "orc"] {
        site.run(&format!("copy in.csv {format}/rows.{format}"), 0);
        assert_loads(&site, format, &format!("path: \"{format}/*\""));
    }
}

#[test]
fn text_in_json_keeps_its_spelling() {
    let site = site();
    site.write("in.json", r#"{"id": "007", "name": "2024-03-01 10:00:00.0"}"#);
    site.load("tags: [{ name: t, type { source: json, sink: client }, path: in.json, vertex: id, fields: [name] }]", 0);
    assert_eq!(site.vertices("t"), json!([["007", {"name": "2024-03-01 10:00:00.0", "n": null}]]));
}

#[test]
fn numbers_in_json_are_compared_as_numbers() {
    let site = site();
    site.write(
        "in.json",
        "{\"id\": 9, \"n\": 10, \"name\": 1}\n{\"id\": 20, \"n\": 3}\n{\"id\": 1, \"n\": 2, \"name\": \"a\"}",
    );
    let keys = r#"path: in.json, vertex: id, fields: [name, n], filter: "id < n""#;
    site.load(&format!("tags: [{{ name: t, type {{ source: json, sink: client }}, {keys} }}]"), 0);
    assert_eq!(site.vertices("t"), json!([["1", {"name": "a", "n": 2}], ["9", {"name": "1", "n": 10}]]));
}

#[test]
fn values_of_json_take_the_types_of_the_schema() {
    let site = Site::new("INT64", "CREATE TAG t(f float, at timestamp, items string, block string, n int, d double)");
    let row = r#""f": 0.1, "at": 60, "items": [1,2], "block": {"a":"b"}, "n": "5", "d": 2"#;
    site.write("in.json", &format!("{{\"id\": 1, {row}}}"));
    let keys = "path: in.json, vertex: id, fields: [f, at, items, block, n, d]";
    site.load(&format!("tags: [{{ name: t, type {{ source: json, sink: client }}, {keys} }}]"), 0);
    site.nebula.run(r#"INSERT VERTEX t(f, at, items, block, n, d) VALUES 2:(0.1, 60, "[1,2]", '{"a":"b"}', 5, 2.0)"#);
    let stored = site.vertices("t");
    assert_eq!(stored[0][1], stored[1][1]);
}

#[test]
fn only_the_files_that_spark_would_read_are_read() {
    let site = site();
    for (id, file) in ["a/n=1/x", "a/n=1/old/x", "a/n=1/_x.csv", "a/n=1/x._COPYING_", "a/old/x"].iter().enumerate() {
        site.write(&format!("in/{file}"), &format!("id\n{id}\n"));
    }
    for path in ["in/a", "in/*", "in/**"] {
        site.load(&format!("tags: [{}]", csv("t", path, "vertex: id, fields: [n]")), 0);
        assert_eq!(site.vertices("t"), json!([["0", {"name": null, "n": 1}]]), "{path}");
    }
    site.load(&format!("tags: [{}]", csv("t", "in", "vertex: id, fields: []")), 1).says(&["holds no data files"]);
}

#[test]
fn an_export_with_no_rows_loads_nothing() {
    let site = site();
    site.write("none/part-0", "");
    site.write("in.csv", "id\n1\n");
    let [none, json, some] = [("none", ""), ("none", "type.source: json"), ("in.csv", "")]
        .map(|(path, keys)| csv("t", path, &format!("vertex: id, fields: [], {keys}")));
    site.load(&format!("tags: [{none}, {json}]"), 0).says(&["recordsSuccess:0 "]);
    site.load(&format!("tags: [{none}, {some}]"), 0).says(&["recordsSuccess:1 "]);
}

#[test]
fn databases() {
    for (vendor, kind) in [(Vendor::Postgres, "postgresql"), (Vendor::MariaDb, "mysql"), (Vendor::Sqlite, "sqlite")] {
        let Some(database) = Database::new(vendor) else { continue };
        database.sql(&format!("CREATE TABLE item(id int, name text, n int); INSERT INTO item {ROWS}"));
        let (site, address) = (site(), database.address());
        let Some((port, name)) = address.split_once("@127.0.0.1:").and_then(|(_, rest)| rest.split_once('/')) else {
            assert_loads(&site, "jdbc", &format!("url: \"jdbc:{address}\", table: item"));
            continue;
        };
        let login = "user: graphferry, password: graphferry";
        for rows in
            ["table: item", r#"table: "(SELECT * FROM item) i""#, r#"table: x, sentence: "select * from item;""#]
        {
            assert_loads(&site, kind, &format!("host: 127.0.0.1, port: \"{port}\", database: {name}, {login}, {rows}"));
        }
        let url = format!("url: \"jdbc:{kind}://127.0.0.1:{port}/{name}\", driver: a.Driver");
        assert_loads(&site, "jdbc", &format!("{url}, {login}, table: item, partitionColumn: n, numPartitions: 2"));
    }
}

#[test]
fn clickhouse() {
    let Some(server) = ClickHouse::shared() else { return };
    server.run("default", "CREATE TABLE item(id UInt64, name Nullable(String), n UInt8) ENGINE = Memory");
    server.run("default", &format!("INSERT INTO item {ROWS}"));
    let url = format!("jdbc:clickhouse://127.0.0.1:{}/default", server.port());
    assert_loads(
        &site(),
        "clickhouse",
        &format!(r#"url: "{url}", user: test, password: secret, sentence: "select * from item""#),
    );
}

#[test]
fn neo4j() {
    let Some(server) = Neo4j::v5().password("sesame-1").shared() else { return };
    server.driver().run("CREATE (:item {id: 1, name: ' a ', n: 5}), (:item {id: 2, n: 6}), (:item {id: 3, n: 7})");
    let exec = "match (i:item) return i.id as id, i.name as name, i.n as n order by id(i)";
    let keys =
        format!(r#"server: "bolt://127.0.0.1:{}", user: neo4j, password: sesame-1, exec: "{exec}""#, server.port());
    assert_loads(&site(), "neo4j", &keys);
}

#[test]
fn maxcompute() {
    let server = MaxCompute::start();
    server.create("item", &["id bigint", "name string", "n bigint"], &["day string"]);
    let row =
        |id, name: Option<&str>| vec![Datum::Long(id), name.map_or(Datum::Null, Datum::from), Datum::Long(id + 4)];
    server.overwrite("item", "day=a", vec![row(1, Some(" a ")), row(2, None), row(3, None)]);
    server.overwrite("item", "day=b", vec![row(0, None)]);
    let (id, secret, port) = (MaxCompute::ID, MaxCompute::SECRET, server.port());
    let keys = format!(
        r#"odpsUrl: "http://127.0.0.1:{port}/api", project: shop, table: item, accessKeyId: {id}, accessKeySecret: {secret}
           partitionSpec: "day='a'""#
    );
    let site = site();
    assert_loads(&site, "maxcompute", &keys);
    assert_loads(&site, "maxcompute", &format!(r#"{keys}, sentence: "select * from item where day = \"a\"""#));
}
