//! Jobs that use every feature of the mapping file, run by both loaders.

use graphferry_testkit::servers::{Postgres, Server, ask};
use serde_json::{Value, json};

use super::Site;

const SCHEMA: &str = r#"/* All kinds of id and value. */
schema.propertyKey("name").userdata("max", 5).userdata('note', 'it\'s').ifNotExist().create();
schema.propertyKey("n").asInt().create(); schema.propertyKey("big").asLong().create()
schema.propertyKey("x").asFloat().create(); schema.propertyKey("y").asDouble().create()
schema.propertyKey("on").asBoolean().create(); schema.propertyKey("u").asUUID().create()
schema.propertyKey("at").asDate().create(); schema.propertyKey("days").asDate().valueList().create()
schema.propertyKey("tags").asText().valueSet().create(); schema.propertyKey("ns").asInt().valueList().create()
schema.vertexLabel("all").properties("name", "n", "big", "x", "y", "on", "u", "at", "days", "tags")
      .primaryKeys("name") // the rest can be missing
      .nullableKeys("n", "big", "x", "y", "on", "u", "at", "days", "tags", "name").ifNotExist()
schema.vertexLabel("all").properties("name", "n", "big", "x", "y", "on", "u", "at", "days", "tags")
      .primaryKeys("name").nullableKeys("n", "big", "x", "y", "on", "u", "at", "days", "tags").create()
schema.vertexLabel("all").properties("ns").nullableKeys("ns").append()
schema.vertexLabel("joint").properties("name", "y", "at").primaryKeys("name", "y", "at").create()
schema.vertexLabel("fraction").properties("y").primaryKeys("y").create()
schema.vertexLabel("text").useCustomizeStringId().properties("name").enableLabelIndex(false).create()
schema.vertexLabel("number").useCustomizeNumberId().properties("big", "name").nullableKeys("name").create()
schema.vertexLabel("uuid").useCustomizeUuidId().ttl(24 * 3_600 * 1000L).create()
schema.vertexLabel("gone").create(); schema.vertexLabel("gone").remove()
schema.edgeLabel("pair").link("all", "number").properties("n").nullableKeys("n").create()
schema.edgeLabel("visit").sourceLabel("joint").targetLabel("fraction").multiTimes().properties("n").sortKeys("n").create()
schema.indexLabel("byN").onE("pair").by("n").range().create()
"#;

fn file(path: &str, mut more: Value) -> Value {
    (more["type"], more["path"]) = ("file".into(), path.into());
    more
}

fn write_job(site: &Site, structs: &[(Value, &str, Value)]) {
    let structs = structs
        .iter()
        .enumerate()
        .map(|(id, (input, kind, mapping))| json!({"id": id.to_string(), "input": input, *kind: mapping}));
    site.write("struct.json", json!({"version": "2.0", "structs": structs.collect::<Value>()}).to_string());
    site.write("schema.groovy", SCHEMA);
}

#[test]
fn every_feature_on_1_7() {
    Site::new().inspect(values_ids_lists_and_strategies);
}

#[test]
fn every_feature_on_1_5() {
    Site::older().inspect(values_ids_lists_and_strategies);
}

fn values_ids_lists_and_strategies(site: &Site) {
    site.write(
        "all.csv",
        "name,n,big,x,y,on,u,at,days,tags,junk\n# note\n\n\
         \" a, b \", 7 ,18446744073709551615,0.123456789,1e3,Y,550e8400e29b41d4a716446655440000,29.02.2024,\
         [01.03.2024|02.03.2024],[b| a |b|-],j\n\
         c:!,-,,,,si,,03.03.2024,[],,j,,\nshort,1\n,5\n",
    );
    site.write(
        "all.json",
        r#"{"name": 12, "n": "3", "y": 2, "at": 1700000000123, "ns": [1, 2], "tags": ["x"], "on": true}
{"name": "j", "n": 4, "y": 0.5, "at": "1700000000456", "ns": "5|6"}
"#,
    );
    site.write("parts/1.txt", "k\t1.5\t2020-01-02 03:04:05\n");
    site.write("parts/2.txt", "name\ty\tat\n\"q\t2\t2020-12-07 08:09:10\n");
    site.write("parts/3.bak", "not\tread\there\n");
    site.write(
        "ids.csv",
        "t,big,u\n one ,1|2|two,550e8400-e29b-41d4-a716-446655440000\n,,550e8400e29b41d4a716446655440001\n",
    );
    site.write("pairs.csv", "from,to,n\nj|12,1,1\nshort,1|2|3,2\nj|short,2|404,\nj,1,9\n,1,1\n");
    site.write("visits.csv", "a,b,c,n\nk,1.50,2020-01-02 03:04:05,1\nk,1.5,2020-01-02 03:04:05,2\n");
    site.write("more.csv", "name,n,y,ns,tags,x\nj,10,0.25,6|7,z,1\nj,5,,8,,2\nnew,1,1,1,t,\n");
    let list = json!({"start_symbol": "[", "end_symbol": "]", "ignored_elems": ["", "-"]});
    let all = json!({"list_format": list, "date_format": "dd.MM.yyyy"});
    let parts = json!({"format": "TEXT", "header": ["name", "y", "at"], "time_zone": "Europe/Berlin", "file_filter": {"extensions": ["txt"]}});
    let lists = json!({"list_format": {}});
    let strategies = json!({"n": "SUM", "y": "BIGGER", "ns": "APPEND", "tags": "UNION"});
    #[rustfmt::skip]
    write_job(site, &[
        (file("all.csv", all), "vertices", json!([{"label": "all", "ignored": ["junk"], "null_values": ["", "-"], "value_mapping": {"on": {"si": true}}}])),
        (file("all.json", json!({"format": "JSON", "date_format": "timestamp", "list_format": {}})), "vertices", json!([{"label": "all"}])),
        (file("parts", parts), "vertices", json!([{"label": "joint"}, {"label": "fraction", "selected": ["y"]}, {"label": "all", "skip": true}])),
        (file("ids.csv", lists.clone()), "vertices", json!([
            {"label": "text", "id": "t", "selected": ["t"], "field_mapping": {"t": "name"}},
            {"label": "number", "id": "big", "unfold": true, "selected": ["big"], "value_mapping": {"big": {"two": 3}}},
            {"label": "uuid", "id": "u", "selected": ["u"]},
        ])),
        (file("pairs.csv", lists.clone()), "edges", json!([{"label": "pair", "source": ["from"], "target": ["to"], "unfold_source": true, "unfold_target": true, "field_mapping": {"from": "name"}}])),
        (file("visits.csv", json!({"time_zone": "Europe/Berlin"})), "edges", json!([{"label": "visit", "source": ["a", "b", "c"], "target": ["b"], "field_mapping": {"a": "name", "b": "y", "c": "at"}}])),
        (file("more.csv", lists), "vertices", json!([{"label": "all", "update_strategies": strategies}])),
    ]);
    site.three_ways("struct.json", "-s schema.groovy", 25);
}

#[test]
fn a_database() {
    let Some(database) = Server::for_test(Postgres::default()) else { return };
    let Some(site) = Site::new() else { return };
    let table = "create table things (name int primary key, n smallint, x float8, y numeric(5, 2), flag text);
        insert into things values (1, 2, 0.123456789, 1.50, 'yes'), (2, null, null, null, null)";
    ask(Postgres::client(database.port(), "postgres"), table).unwrap();
    let url = format!("jdbc:postgresql://127.0.0.1:{}", database.port());
    let input = json!({"type": "jdbc", "vendor": "postgresql", "url": url, "database": "postgres", "schema": "public",
        "table": "things", "username": "graphferry", "password": "graphferry"});
    let mapping = json!([{"label": "all", "null_values": ["NULL"], "field_mapping": {"flag": "on"}}]);
    write_job(&site, &[(input, "vertices", mapping)]);
    site.three_ways("struct.json", "-s schema.groovy", 2);

    // The real loader 1.5.0 cannot read a time from a database.
    let time = "alter table things add at timestamp default '2024-03-01 09:00:00.123456'";
    ask(Postgres::client(database.port(), "postgres"), time).unwrap();
    site.ours("-f struct.json -s schema.groovy", 0);
    assert_eq!(site.elements()[1], r#"1:2 {"at":"2024-03-01 00:00:00.123","name":"2"}"#);
}
