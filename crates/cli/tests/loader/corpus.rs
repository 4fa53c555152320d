//! The loader's own examples. The corpus lacks their schemas, so those here are ours.

use graphferry_testkit::corpus::Corpus;
use graphferry_testkit::servers::{MariaDb, Server, ask};
use graphferry_testkit::suite::targets::Shelf;

use super::Site;

const SCHEMA: &str = "-s schema.groovy";

/// A copy of the corpus, and a schema with these ids for people and software.
fn example(people: &str, software: &str) -> Option<(Site, Corpus)> {
    let site = Site::new()?;
    let corpus = Corpus::copy("hugegraph-loader", site.path("example"))?;
    let types = [("name", "Text"), ("age", "Int"), ("city", "Text"), ("lang", "Text"), ("price", "Double")];
    let keys = types.iter().chain(&[("date", "Text"), ("weight", "Double")]);
    let keys: String = keys.map(|(name, ty)| format!("schema.propertyKey('{name}').as{ty}().create()\n")).collect();
    let labels = format!(
        "schema.vertexLabel('person').{people}.properties('name', 'age', 'city').nullableKeys('age', 'city').create()
        schema.vertexLabel('software').{software}.properties('name', 'lang', 'price').create()
        schema.edgeLabel('knows').link('person', 'person').properties('date', 'weight').create()
        schema.edgeLabel('created').link('person', 'software').properties('date', 'weight').create()
        schema.indexLabel('byAge').onV('person').by('age').range().create()"
    );
    site.write("schema.groovy", keys + &labels);
    Some((site, corpus))
}

#[test]
fn local_files() {
    let Some((site, corpus)) = example("primaryKeys('name')", "useCustomizeNumberId()") else { return };
    let jobs =
        ["file/struct.json", "hdfs/struct.json", "mysql/struct.json", "spark/struct-hbase.json", "spark/struct.json"];
    assert_eq!(corpus.files(&["struct.json", "hbase.json"]), jobs, "each has a test here");
    let counts = site.three_ways("example/file/struct.json", SCHEMA, 14).map(|ended| {
        let lines = ended.out.lines().skip_while(|line| !line.starts_with("---"));
        let shape = |line: &str| {
            if line.contains("time") || line.contains("rate") { line[..36].to_owned() } else { line.to_owned() }
        };
        lines.map(shape).collect::<Vec<_>>()
    });
    assert_eq!((counts[0].len(), &counts[0]), (21, &counts[1]));
}

#[test]
fn jobs_for_spark() {
    let Some((site, _)) = example("useCustomizeStringId()", "useCustomizeStringId()") else { return };
    site.three_ways("example/spark/struct.json", SCHEMA, 10);
    site.three_ways("example/spark/struct-hbase.json", SCHEMA, 10);
}

/// The real loader refuses this job, which has no `core_site_path`. It runs a copy that has one.
#[test]
fn hdfs() {
    let Some(shelf) = Shelf::hdfs() else { return };
    let Some((site, corpus)) = example("primaryKeys('name')", "useCustomizeNumberId()") else { return };
    for file in ["vertex_person.csv", "vertex_software.txt", "edge_knows.json", "edge_created.json"] {
        let lines = format!("example/hdfs/{file}?format=csv&exact=true&header=false&delimiter=@&quote=none");
        site.graphferry(
            &format!("copy {lines} {}&format=csv&header=false&quoting=none&delimiter=@", shelf.url(file)),
            0,
        );
    }
    let url = shelf.url("").replace("etl@", "");
    let folder = url.split_once('?').unwrap().0;
    corpus.point("hdfs/struct.json", &[("hdfs://localhost:8020/example/", folder)]);
    let (graph, _) = site.both_ways("example/hdfs/struct.json", SCHEMA, 14);

    let root = folder.trim_end_matches('/').rsplit_once('/').unwrap().0;
    let setting = format!("<property><name>fs.defaultFS</name><value>{root}</value></property>");
    site.write("core.xml", format!("<?xml version=\"1.0\"?>\n<configuration><!-- a -->{setting}</configuration>"));
    corpus.point("hdfs/struct.json", &[(root, ""), ("\"path\"", "\"core_site_path\": \"core.xml\", \"path\"")]);
    site.ours(&format!("-f example/hdfs/struct.json {SCHEMA}"), 0);
    super::assert_same(&site.take_graph(), &graph);
    site.theirs(&format!("-f example/hdfs/struct.json {SCHEMA}"));
    super::assert_same(&site.take_graph(), &graph);
}

/// The real loader comes without MySQL's driver. `peer` compares the two on PostgreSQL.
#[test]
fn mysql() {
    let Some(database) = Server::for_test(MariaDb::default()) else { return };
    let Some((site, corpus)) = example("useCustomizeNumberId()", "useCustomizeNumberId()") else { return };
    let tables = "create database example; use example;
        create table person (id int unsigned primary key, name text, age int, city text);
        insert into person values (1, 'ann', 30, 'Oslo'), (2, 'bo', null, 'NULL');
        create table software (id int primary key, name text, lang text, price double(10, 2));
        insert into software values (7, 'ferry', 'rust', 1.5);
        create table knows (id int primary key, source_id int, target_id int, date text, weight double);
        insert into knows values (1, 1, 2, '2020', 0.5);
        create table created as select id, source_id, 7 as target_id, date, weight from knows";
    ask(MariaDb::client(database.port(), "mysql"), tables).unwrap();
    let port = format!(":{}", database.port());
    corpus.point("mysql/struct.json", &[(":3306", &port), ("\"root\"", "\"graphferry\""), ("\"\"", "\"graphferry\"")]);
    let (graph, _) = site.both_ways("example/mysql/struct.json", SCHEMA, 5);
    let expected = [
        r#"1 {"age":30,"city":"Oslo","name":"ann"}"#,
        r#"2 {"name":"bo"}"#,
        r#"7 {"lang":"rust","name":"ferry","price":1.5}"#,
        r#"L1>1>1>>L2 {"date":"2020","weight":0.5}"#,
        r#"L1>2>2>>L7 {"date":"2020","weight":0.5}"#,
    ];
    assert_eq!(graph[..5], expected);
}
