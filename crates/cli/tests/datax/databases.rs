//! The plugins for MySQL, PostgreSQL, MaxCompute and Neo4j, and what they ask of the databases' sink.

use graphferry_testkit::servers::{MariaDb, Neo4j, Postgres, Server, ask, free_port};
use graphferry_testkit::standin::maxcompute::{Datum, MaxCompute};
use serde_json::{Value, json};

use crate::{Site, dataworks, datax, printed, with};

/// What both databases do alike. `sql` gives the rows of a query, with `|` between values.
fn reads_and_writes(site: &Site, plugin: &str, url: &str, sql: &dyn Fn(&str) -> String) {
    let login = json!({"username": "graphferry", "password": "graphferry"});
    let table =
        |name: Value, more| with(with(login.clone(), json!({"connection": [{"jdbcUrl": url, "table": name}]})), more);
    sql(
        "create table t_0 (id int primary key, name varchar(5), price decimal(5,2), seen date); create table log (n int)",
    );
    let hooks = json!({"column": ["*"], "preSql": ["delete from @table"], "postSql": ["insert into log select count(*) from @table"]});
    let lines = "1.9|a'\\|1.50|2024-03-01 10:00:00\n2|\\N||20240302\n1|twice|1|\\N\n3|too long|1|\\N\n4|d|x|\\N\n";
    for _ in 0..2 {
        site.run(&datax(site.lines(lines), (plugin, table(json!(["t_0"]), hooks.clone()))), 3).counts(5, 3);
    }
    assert_eq!(sql("select * from log"), "2\n2");
    assert_eq!(sql("select id, name, price, seen from t_0 where price > 0"), "1|a'\\|1.50|2024-03-01");
    let listed = |column| (plugin, table(json!(["t_0"]), json!({ "column": column })));
    site.refuses(&datax(site.lines("1|2\n"), listed(json!(["id"]))), "column", "the reader has 2 columns");
    site.run(&datax(site.lines("e|5\n"), listed(json!(["NAME", "id"]))), 0);

    sql("create table t_1 as select * from t_0 where id = 5");
    let read = |reading| {
        let mut job = datax((plugin, reading), printed());
        job["job"]["setting"] = json!({"speed": {"channel": 2}});
        site.run(&job, 0).rows().join(" ")
    };
    assert_eq!(
        read(table(json!(["t_0"]), json!({"column": ["*"], "where": "id < 5"}))),
        "1|a'\\|1.50|2024-03-01 2|null|null|2024-03-02"
    );
    let some = json!({"column": ["name", "id + 1", "'x'", "'x'"], "where": "seen is null", "splitPk": "id"});
    assert_eq!(read(table(json!(["t_[0-1]"]), some)), "e|6|x|x e|6|x|x");
    let away = format!("jdbc:{plugin}://127.0.0.1:{}/shop", free_port());
    let queries = json!([{"jdbcUrl": [away, url], "querySql": ["select max(id) from t_0;", "select 7 as other"]}]);
    assert_eq!(read(with(login.clone(), json!({ "connection": queries }))), "5 7");

    let native = url.replace("jdbc:", "").replace("://", "://graphferry:graphferry@");
    site.connections(json!({ "shop": native }));
    assert_eq!(
        site.run(&dataworks((plugin, json!({"datasource": "shop", "table": "t_1", "column": ["id"]})), printed()), 0)
            .rows(),
        ["5"]
    );

    site.write("in.csv", "id,name\n1,?'--\n2,too long\n5,:id\n");
    let own = |statement: &str| json!({"source": "in.csv", "target": {"url": "shop", "statement": statement}});
    site.run(&own("update t_0 set name = :name where id = :id -- ?"), 3);
    assert_eq!(sql("select name from t_0 where id <> 2 order by id"), "?'--\n:id");
    site.run(&own("insert into t_1 (id, name) values (?, ?)"), 3);
    assert_eq!(sql("select count(*) from t_1"), "3");
}

#[test]
fn mysql_is_read_and_written() {
    let Some(server) = Server::for_test(MariaDb::default()) else { return };
    ask(MariaDb::client(server.port(), "mysql"), "create database shop").unwrap();
    let sql = |sql: &str| ask(MariaDb::client(server.port(), "shop"), sql).unwrap().replace('\t', "|");
    let (site, url) = (Site::new(), format!("jdbc:mysql://127.0.0.1:{}/shop", server.port()));
    reads_and_writes(&site, "mysql", &url, &sql);

    sql(
        "create table u (id int auto_increment primary key, code int unique, name text, note text, raw blob, at timestamp null)",
    );
    for (mode, wanted) in [("update", "1|c|kept"), ("insert ignore", "1|a|kept"), ("replace", "0|c|NULL")] {
        sql("truncate u; insert into u (code, name, note) values (7, 'a', 'kept')");
        let writing = json!({"datasource": "shop", "table": "u", "column": ["`code`", "name"], "writeMode": mode});
        site.run(&dataworks(site.lines("7|b\n7|c\n"), ("mysql", writing)), 0).counts(2, 0);
        assert_eq!(sql("select id = 1, name, note from u"), wanted, "{mode}");
    }
    let both = json!({"datasource": "shop", "table": "u", "column": ["raw", "at"], "where": "code is null"});
    site.run(&dataworks(site.lines("hé|2024-03-01 08:00:00\n"), ("mysql", both.clone())), 0);
    assert_eq!(sql("select raw, unix_timestamp(at) from u where code is null"), "hé|1709251200");
    assert_eq!(site.run(&dataworks(("mysql", both), printed()), 0).rows(), ["hé|2024-03-01 08:00:00"]);
}

#[test]
fn postgresql_is_read_and_written() {
    let Some(server) = Server::for_test(Postgres::default()) else { return };
    ask(Postgres::client(server.port(), "postgres"), "create database shop").unwrap();
    let sql = |sql: &str| ask(Postgres::client(server.port(), "shop"), sql).unwrap().replace('\t', "|");
    reads_and_writes(&Site::new(), "postgresql", &format!("jdbc:postgresql://127.0.0.1:{}/shop", server.port()), &sql);
}

#[test]
fn odps_is_read_by_partition() {
    let (server, site) = (MaxCompute::start(), Site::new());
    server.create(
        "sales",
        &["id bigint", "note string", "at datetime", "tags array<string>"],
        &["pt string", "ds string"],
    );
    for (id, spec) in (1..).zip(["pt=1,ds=a", "pt=1,ds=b", "pt=2,ds=a"]) {
        server.overwrite(
            "sales",
            spec,
            vec![vec![Datum::Long(id), "".into(), Datum::Long(0), Datum::Array(vec!["x".into()])]],
        );
    }
    let project = json!({
        "odpsServer": format!("http://127.0.0.1:{}/api", server.port()), "project": MaxCompute::PROJECT,
        "accessId": MaxCompute::ID, "accessKey": MaxCompute::SECRET, "table": "sales",
    });
    let job = |more| datax(("odps", with(project.clone(), more)), printed());
    assert_eq!(
        site.run(&job(json!({"partition": ["pt=2,ds=a"], "column": ["*"]})), 0).rows(),
        [r#"3||1970-01-01 08:00:00|["x"]"#]
    );
    let some = json!({"partition": ["pt='1'/ds=*"], "column": ["ds", "'k'", "NOTE", "id"], "emptyAsNull": true});
    assert_eq!(site.run(&job(some), 0).rows(), ["a|k|null|1", "b|k|null|2"]);
    site.run(&job(json!({"partition": ["pt=3,ds=*"], "column": ["id"], "successOnNoPartition": true})), 0).counts(0, 0);
    site.refuses(&job(json!({"partition": ["pt=1,ds=a"], "column": ["idd"]})), "column", "did you mean `id`");
}

#[test]
fn neo4j_gets_each_type() {
    let Some(server) = Neo4j::v5().password("a-password").shared() else { return };
    let site = Site::new();
    let mut properties = ["BOOLEAN", "LONG", "DOUBLE", "STRING_ARRAY", "LONG_ARRAY", "MAP", "LOCAL_DATE", "LOCAL_TIME"]
        .map(|ty| json!({"name": ty.to_lowercase(), "type": ty}));
    (properties[3]["split"], properties[6]["dateFormat"]) = (json!(";"), json!("dd.MM.yyyy"));
    let cypher = "unwind $rows as row create (:P {all: [toString(row.boolean), toString(row.long + 1), toString(row.double), \
        toString(row.map.a), toString(row.local_date.month), toString(row.local_time.hour)], s: row.string_array, l: row.long_array})";
    let writing = json!({
        "uri": format!("bolt://127.0.0.1:{}", server.port()), "username": "neo4j", "password": "a-password", "database": "neo4j",
        "cypher": cypher, "batchDataVariableName": "rows", "batchSize": "33", "properties": properties,
    });
    let lines = "true|1|2|a;b|1,2|{\"a\":5}|01.03.2024|10:00:00\nfalse|2|2|||{\"a\":6}|01.04.2024|11:00:00\ntrue|1|2|a|x|{}|01.03.2024|10:00:00\n";
    site.run(&datax(site.lines(lines), ("neo4j", writing)), 3).counts(3, 1);
    let wanted = json!([
        [["true", "2", "2.0", "5", "3", "10"], ["a", "b"], [1, 2]],
        [["false", "3", "2.0", "6", "4", "11"], [], []]
    ]);
    assert_eq!(json!(server.driver().run("match (p:P) return p.all, p.s, p.l order by p.all[1]")), wanted);
}
