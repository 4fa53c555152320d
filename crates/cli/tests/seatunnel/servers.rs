//! The plugins of other servers.

use graphferry_testkit::servers::{Hdfs, Kafka, MariaDb, Nebula, Neo4j, Postgres, Pulsar, S3, Server, ask};
use graphferry_testkit::streams::Topics;
use serde_json::json;

use crate::{Site, TO_JSON, fake, sorted};

const FIELDS: &str = "id = bigint, name = string";
const ROWS: [&str; 3] = ["[1, a]", "[2, b]", "[3, c]"];
const CHANGES: [&str; 5] = ["[1, a]", "[2, b]", "UPDATE_BEFORE[1, a]", "UPDATE_AFTER[4, d]", "DELETE[2, b]"];

#[test]
fn nebula_inserts_never_overwrite_and_updates_do() {
    let (site, nebula) = (Site::new(), Nebula::lease());
    let Some(corpus) = site.corpus() else { return };
    nebula.create("FIXED_STRING(32)", "CREATE TAG person(name string, age int)");
    let (user, password) = nebula.credentials();
    let place = [nebula.address(), user, password, nebula.space()].map(|text| format!("\"{text}\""));
    let replacements = ["\"graphd:9669\"", "\"root\"", "\"nebula\"", "\"seatunnel\""].into_iter().zip(&place);
    let replacements: Vec<_> = replacements.map(|(old, new)| (old, new.as_str())).collect();
    let [insert, update] = ["insert", "update"]
        .map(|job| corpus.point(&format!("nebulagraph/fake_to_nebulagraph_{job}.conf"), &replacements));
    for (job, ages) in [(&insert, [30, 29]), (&update, [31, 29]), (&insert, [31, 29])] {
        site.run_as_tool(job, &[]).exits(0);
        assert_eq!(nebula.vertices("person").iter().map(|it| it.properties["age"].clone()).collect::<Vec<_>>(), ages);
    }
    let text = std::fs::read_to_string(&update).unwrap();
    assert_eq!(site.run(&text.replace("kind = INSERT", "kind = DELETE")).exits(3).counts(), [1, 0, 1]);
    site.run(&text.replace("tag = \"person\"", "tag = \"other\"")).exits(2);
}

/// `prefix` is the database or schema of the tables.
fn jdbc(url: &str, prefix: &str, sql: impl Fn(&str) -> String) {
    let (site, login) =
        (Site::new(), format!("url = \"{url}\", driver = any, user = graphferry, password = graphferry"));
    let write = |rows: &[&str], options: &str| {
        site.run(&format!("{}sink {{ Jdbc {{ {login}, {options} }} }}", fake(FIELDS, rows)))
    };
    let held =
        |table: &str| sql(&format!("select id, name from {table} order by id")).split_whitespace().collect::<String>();
    let keyed = format!("generate_sink_sql = true, database = shop, table = \"{prefix}.items\", primary_keys = [id]");
    write(&ROWS, &format!("{keyed}, schema_save_mode = ERROR_WHEN_SCHEMA_NOT_EXIST")).refused(2, "items");
    write(&CHANGES, &format!("{keyed}, data_save_mode = ERROR_WHEN_DATA_EXISTS")).exits(0);
    assert_eq!(held("items"), "4d");
    write(&ROWS, &format!("{keyed}, data_save_mode = ERROR_WHEN_DATA_EXISTS")).exits(1);
    write(&["[4, e]"], &format!("{keyed}, enable_upsert = false")).exits(3);
    write(&["[5, e]"], &format!("{keyed}, schema_save_mode = RECREATE_SCHEMA")).exits(0);
    assert_eq!(held("items"), "5e");
    write(&ROWS[..2], &format!("{keyed}, data_save_mode = DROP_DATA")).exits(0);
    write(&ROWS[2..], &format!("{keyed}, query = \"insert into items (id, name) values (?, upper(?))\"")).exits(0);
    assert_eq!(held("items"), "1a2b3C");

    let source = |options: &str| format!("source {{ Jdbc {{ {login}, {options} }} }}\n");
    let bounded =
        "query = \"select * from items;\", partition_column = id, partition_lower_bound = 2, partition_num = 2";
    assert_eq!(sorted(&site.rows(&source(bounded)), "name"), ["C", "b"]);
    let tables =
        source(&format!("table_list = [{{ table_path = \"{prefix}.items\" }}], where_condition = \"where id < 3\""));
    let copy = format!(
        "sink {{ Jdbc {{ {login}, generate_sink_sql = true, table = \"${{table_name}}_copy\", primary_keys = [\"${{primary_key}}\"] }} }}"
    );
    (0..2).for_each(|_| drop(site.run(&format!("{tables}{copy}")).exits(0)));
    assert_eq!(held("items_copy"), "1a2b");
}

#[test]
fn jdbc_reads_and_writes_postgres() {
    let Some(server) = Server::for_test(Postgres::default()) else { return };
    ask(Postgres::client(server.port(), "postgres"), "create database shop").unwrap();
    let sql = |sql: &str| ask(Postgres::client(server.port(), "shop"), sql).unwrap();
    jdbc(&format!("jdbc:postgresql://127.0.0.1:{}/shop?loggerLevel=OFF", server.port()), "public", sql);
}

#[test]
fn jdbc_reads_and_writes_another_database_of_mysql() {
    let Some(server) = Server::for_test(MariaDb::default()) else { return };
    ask(MariaDb::client(server.port(), "mysql"), "create database shop; create database other").unwrap();
    let sql = |sql: &str| ask(MariaDb::client(server.port(), "shop"), sql).unwrap();
    let url = format!("jdbc:mysql://127.0.0.1:{}/shop", server.port());
    jdbc(&url, "shop", sql);
    let login = format!("url = \"{url}\", user = graphferry, password = graphferry");
    let job = format!(
        "source {{ Jdbc {{ {login}, table_path = shop.items }} }}, sink {{ Jdbc {{ {login}, database = other }} }}"
    );
    Site::new().run(&job).exits(0);
    assert_eq!(sql("select count(*) from other.items").trim(), "3");
}

fn round_trip(plugin: &str, sink: &str, source: &str) {
    let site = Site::new();
    site.run(&format!("{}sink {{ {plugin} {{ {sink} }} }}", fake(FIELDS, &ROWS))).exits(0);
    let rows = site.rows(&format!("source {{ {plugin} {{ {source}, schema {{ fields {{ {FIELDS} }} }} }} }}"));
    assert_eq!(rows, [(1, "a"), (2, "b"), (3, "c")].map(|(id, name)| json!({"id": id, "name": name})), "{sink}");
}

#[test]
fn files_go_to_s3_and_oss_and_come_back() {
    let Some(server) = Server::for_test(S3) else { return };
    let (endpoint, keys) =
        (format!("\"http://127.0.0.1:{}\"", server.port()), "access_key = graphferry, file_format_type = text");
    let s3 =
        format!("bucket = \"s3a://files\", path = /a, fs.s3a.endpoint = {endpoint}, secret_key = graphferry, {keys}");
    (0..2).for_each(|_| round_trip("S3File", &format!("{s3}, data_save_mode = DROP_DATA"), &s3));
    let oss = format!("bucket = \"oss://files\", path = /b, endpoint = {endpoint}, access_secret = graphferry, {keys}");
    round_trip("OssFile", &oss, &oss);
    let site = Site::new();
    site.write("job.conf", format!("{}sink {{ OssFile {{ {oss}, access_secret = hidden }} }}", fake(FIELDS, &ROWS)));
    let native = site.graphferry(&["convert", "job.conf"]).exits(0).out;
    assert!(native.contains("secret_key") && !native.contains("hidden"), "{native}");
}

#[test]
fn files_go_to_hdfs_and_come_back() {
    let Some(server) = Server::for_test(Hdfs::default()) else { return };
    let place = format!("fs.defaultFS = \"hdfs://127.0.0.1:{}\", path = /a, file_format_type = parquet", server.port());
    round_trip("HdfsFile", &place, &place);
}

#[test]
fn neo4j_takes_rows_singly_and_in_batches_and_gives_them_back() {
    let Some(server) = Neo4j::v5().shared() else { return };
    let place = format!("uri = \"bolt://127.0.0.1:{}\", database = neo4j", server.port());
    let sinks = [
        ("One", "query = \"CREATE (:One {id: $i, name: $n})\", queryParamPosition { n = 1, i = 0 }"),
        ("Many", "query = \"UNWIND $batch AS row CREATE (:Many {id: row.id, name: row.name})\", write_mode = BATCH"),
    ];
    for (label, sink) in sinks {
        let source = format!("{place}, query = \"MATCH (n:{label}) RETURN n.name AS name, n.id AS id ORDER BY id\"");
        round_trip("Neo4j", &format!("{place}, {sink}"), &source);
    }
}

#[test]
fn kafka_carries_each_format_from_each_start() {
    let Some(server) = Server::for_test(Kafka::default()) else { return };
    let place = |topic: &str| format!("bootstrap.servers = \"127.0.0.1:{}\", topic = \"{topic}\"", server.port());
    for format in ["json", "text", "avro", "canal_json", "debezium_json", "maxwell_json", "ogg_json"] {
        server.create(format, 1);
        let options = format!("{}, format = {format}", place(format));
        round_trip("Kafka", &options, &format!("{options}, start_mode = earliest"));
    }
    assert_eq!(server.messages("text", 0)[0], (None, "1,a".to_owned()));
    let site = Site::new();
    let source = |options: &str| format!("source {{ Kafka {{ {options}, schema {{ fields {{ {FIELDS} }} }} }} }}\n");
    let ids = |options: String| sorted(&site.rows(&source(&options)), "id").concat();
    assert_eq!(ids(place("json") + ", start_mode = specific_offsets, start_mode.offsets { json-0 = 2 }"), "3");
    let in_group = source(&(place("json") + ", consumer.group = new"));
    assert_eq!([0, 1].map(|_| site.run(&format!("{in_group}sink {{ Console {{}} }}")).exits(0).counts()[0]), [3, 0]);
    site.run(&format!("{in_group}env {{ checkpoint.interval = 1000 }}, {TO_JSON}"))
        .refused(1, "does not move the group");
    server.create("json2", 1);
    server.send("json2", 0, None, None, Some(b"{\"id\": 4}"));
    server.send("json2", 0, None, None, Some(b"no JSON"));
    assert_eq!(
        ids(place("json2?") + ", pattern = true, start_mode = earliest, format_error_handle_way = skip"),
        "1234"
    );
    let two_sinks = format!("{}{TO_JSON}, sink {{ Console {{}} }}", source(&place("json")));
    site.run(&two_sinks.replace("} }, sink { ", "}, ")).refused(1, "can feed one target");
    site.run(&(source(&(place("json") + ", format = native")) + TO_JSON)).refused(1, "no format `native`");
    protobuf_has_rows_named_after_their_types(&place("protobuf"));
    only_declared_keys_are_read(&server);
    debezium_needs_no_schema(&server);
}

fn protobuf_has_rows_named_after_their_types(place: &str) {
    let schema = "syntax = 'proto3'; message P { message Home { string city = 1; int32 zip = 2; } Home home = 1; }";
    let options = format!("{place}, format = protobuf, protobuf_message_name = P, protobuf_schema = \"{schema}\"");
    let (site, fields) = (Site::new(), "Home { city = string }");
    site.run(&format!("{}sink {{ Kafka {{ {options} }} }}", fake(fields, &["[[Oslo]]"]))).exits(0);
    let source =
        format!("source {{ Kafka {{ {options}, start_mode = earliest, schema {{ fields {{ {fields} }} }} }} }}");
    assert_eq!(site.rows(&source), [json!({"Home": {"city": "Oslo"}})]);
}

/// Sends messages to a new topic, and gives the job that reads them.
fn job_over(server: &Server<Kafka>, topic: &str, messages: &[String], format: &str, fields: &str) -> String {
    server.create(topic, 1);
    messages.iter().for_each(|message| server.send(topic, 0, None, None, Some(message.as_bytes())));
    let place = format!("bootstrap.servers = \"127.0.0.1:{}\", topic = {topic}, start_mode = earliest", server.port());
    format!("source {{ Kafka {{ {place}, format = {format}, schema {{ fields {{ {fields} }} }} }} }}\n")
}

fn only_declared_keys_are_read(server: &Server<Kafka>) {
    let many: String = (0..1001).map(|key| format!("\"k{key}\": 0, ")).collect();
    let plain = format!(r#"{{"id": 1, {many} "k0": "\ud800", "~op": "other", "name": "a"}}"#);
    let canal = json!({
        "type": "INSERT", "table": "t", "mysqlType": {"id": "int", "name": "text", "at": "datetime"}, "pkNames": ["at"],
        "data": [{"id": "1", "name": "a", "at": "0000-00-00 00:00:00"}],
    });
    let debezium = json!({
        "schema": {"fields": [{"field": "after", "fields": [{"field": "at", "name": "io.debezium.time.MicroTime"}]}]},
        "payload": {"op": "c", "after": {"id": 1, "name": "a", "at": -1}},
    });
    let connect =
        json!({"schema": {"fields": [{"field": "id", "type": "int32"}]}, "payload": debezium["payload"]["after"]});
    let others = [("canal_json", canal), ("debezium_json", debezium), ("compatible_kafka_connect_json", connect)];
    for (format, message) in
        others.map(|(format, json)| (format, json.to_string())).into_iter().chain([("json", plain)])
    {
        let job = job_over(server, &format!("wide_{format}"), &[message], format, FIELDS);
        assert_eq!(Site::new().rows(&job), [json!({"id": 1, "name": "a"})], "{format}");
    }
}

fn debezium_needs_no_schema(server: &Server<Kafka>) {
    let event = |at: i64| {
        let row = json!({"d": 19109, "t": 52_200_000_000_i64, "at": at, "zoned": "2023-04-27T03:08:40Z", "none": null});
        json!({"op": "c", "after": row}).to_string()
    };
    let events = [1_651_069_800_000, 1_651_069_800_000_000, 1_651_069_800_000_000_000, 100_000_000_000_000].map(event);
    let fields = "d = date, t = time, at = timestamp, zoned = timestamp, none = date";
    let site = Site::new();
    site.run(&(job_over(server, "bare", &events, "debezium_json", fields) + TO_JSON)).exits(3).says("event's schema");
    let row = json!({"d": "2022-04-27", "t": "14:30:00", "at": "2022-04-27T14:30:00", "zoned": "2023-04-27T03:08:40", "none": null});
    assert_eq!(site.text("out"), format!("{row}\n").repeat(3));
}

#[test]
fn pulsar_carries_rows() {
    let Some(server) = Server::for_test(Pulsar::with([])) else { return };
    server.create("rows", 1);
    let place = format!(
        "client.service-url = \"pulsar://127.0.0.1:{}\", topic = \"persistent://public/default/rows\"",
        server.port()
    );
    round_trip(
        "Pulsar",
        &place,
        &format!("{place}, subscription.name = s, cursor.startup.mode = EARLIEST, cursor.stop.mode = LATEST"),
    );
}
