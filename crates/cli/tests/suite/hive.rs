//! Hive tables that Spark wrote, compared with what Spark reads from them, and tables that we write.

use std::fs;
use std::io::{self, BufRead};
use std::path::Path;
use std::sync::Arc;

use graphferry_connector::{Address, Context, Event};
use graphferry_testkit::proxy::{Fault, Proxy, When};
use graphferry_testkit::servers::{HugeGraph, S3, Server, Warehouse, free_port};
use graphferry_testkit::standin::thrift::{Message, Thrift};
use graphferry_testkit::suite::targets::File;
use graphferry_testkit::suite::{Case, Element, Outcome, Target};
use serde_json::{Value, json};

struct Hive {
    warehouse: &'static Warehouse,
    case: Case<File>,
    /// The metastores that addresses name.
    hosts: String,
}

impl Hive {
    fn new() -> Option<Self> {
        let warehouse = Warehouse::shared()?;
        let hosts = format!("127.0.0.1:{}", warehouse.port());
        Some(Self { warehouse, case: Case::new(crate::BINARY, File::new("jsonl")), hosts })
    }

    fn url(&self, path: &str) -> String {
        format!("hive://{}/{path}", self.hosts)
    }

    /// Runs one mapping, or with null copies all that the path stands for.
    fn run(&self, path: &str, mapping: Value) -> Outcome {
        let tables = Vec::from_iter((!mapping.is_null()).then_some(mapping));
        self.case.write(
            "job.yaml",
            json!({"source": self.url(path), "target": self.case.url, "tables": tables}).to_string(),
        );
        self.case.run("")
    }

    /// The rows that the last run wrote.
    fn written(&self) -> Value {
        let lines = fs::read_to_string(&self.case.url).unwrap();
        plain(&lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect())
    }

    #[track_caller]
    fn rows(&self, path: &str, mapping: Value) -> Value {
        self.run(path, mapping).exits(0);
        self.written()
    }

    #[track_caller]
    fn refuses(&self, path: &str, words: &str) {
        let output = self.run(path, Value::Null).exits(2).output;
        assert!(output.contains(words), "no `{words}` in:\n{output}");
    }

    #[track_caller]
    fn reads_as_spark(&self, path: &str, table: &str) {
        assert_eq!(self.rows(path, Value::Null), plain(&self.warehouse.answers["tables"][table]), "{path}");
    }

    fn put(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let file = self.warehouse.folder(path);
        fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, bytes)).unwrap();
    }
}

/// Rows in order, without their nulls, and with one spelling of each number.
fn plain(rows: &Value) -> Value {
    fn inner(value: &Value) -> Value {
        match value {
            Value::Number(number) if number.is_f64() && number.as_f64().unwrap().fract() == 0.0 => {
                json!(number.as_f64().unwrap() as i64)
            }
            Value::Array(items) => items.iter().map(inner).collect(),
            Value::Object(fields) => fields
                .iter()
                .filter(|(_, value)| !value.is_null())
                .map(|(name, value)| (name.clone(), inner(value)))
                .collect(),
            other => other.clone(),
        }
    }
    let mut rows: Vec<Value> = rows.as_array().unwrap().iter().map(inner).collect();
    rows.sort_by_key(Value::to_string);
    rows.into()
}

#[test]
fn every_type_and_format_reads_as_in_spark() {
    let Some(hive) = Hive::new() else { return };
    for table in hive.warehouse.answers["tables"].as_object().unwrap().keys() {
        hive.reads_as_spark(&format!("default/{table}?timezone=Asia/Shanghai"), table);
    }
    let outcome = hive.run("default/types_spark", Value::Null).exits(0);
    assert!(outcome.output.contains("set `timezone`"), "{}", outcome.output);
    assert_eq!(hive.written()[0]["seen"], "2024-03-01T02:00:00.123456");
}

#[test]
fn tables_in_hdfs_read_as_local_ones() {
    let Some(hive) = Hive::new() else { return };
    for format in ["text", "orc", "parquet"] {
        hive.reads_as_spark(&format!("default/hdfs_{format}?user=user-1"), "sales");
    }
}

#[test]
fn a_table_in_s3_takes_the_options_of_that_store() {
    /// The metastore has no client for S3, so it cannot be told such a location.
    fn relocate(value: &mut Thrift) {
        match value {
            Thrift::Binary(text) if text.ends_with(b"/route") => *value = "s3a://files/day=a%2Fb".into(),
            Thrift::Struct(fields) => fields.iter_mut().for_each(|(_, field)| relocate(field)),
            _ => {}
        }
    }
    let (Some(mut hive), Some(s3)) = (Hive::new(), Server::for_test(S3)) else { return };
    let store = format!("endpoint=http://127.0.0.1:{}&access_key=graphferry&secret_key=graphferry", s3.port());
    hive.case.write("route.csv", "DST,src\nA2,A1\n");
    hive.case.command(&["copy", "route.csv", &format!("s3://files/day=a%252Fb/0.parquet?{store}")]).exits(0);
    let framing = |input: &mut dyn BufRead| {
        let mut message = Message::read(input)?;
        relocate(&mut message.body);
        Ok(message.encode())
    };
    let proxy = Proxy::new(hive.warehouse.port(), framing, false);
    hive.hosts = format!("127.0.0.1:{}", proxy.port());
    assert_eq!(hive.rows(&format!("air/route?{store}"), Value::Null), json!([{"src": "A1", "dst": "A2"}]));
}

#[test]
fn queries_answer_as_in_spark() {
    let Some(hive) = Hive::new() else { return };
    for (query, rows) in hive.warehouse.answers["queries"].as_object().unwrap() {
        assert_eq!(hive.rows("default", json!({"query": query})), plain(rows), "{query}");
    }
    let output = hive.run("", json!({"query": "SELECT ltrim('0', day) FROM sales"})).exits(2).output;
    assert!(output.contains("LEADING"), "{output}");
}

#[test]
fn files_of_other_days_follow_the_table() {
    let Some(hive) = Hive::new() else { return };
    let expected = json!([
        {"id": 1, "name": "one", "place": {"zip": 1}, "kind": "case"},
        {"id": 2, "kind": "names"},
        {"id": 3, "name": "three", "kind": "places"},
    ]);
    assert_eq!(hive.rows("default/evolved", json!({"where": "kind <> 'acid'"})), expected);
    hive.refuses("default/evolved", "is a file of a transactional (ACID) table");
}

#[test]
fn each_of_hadoops_codecs_is_read() {
    let Some(hive) = Hive::new() else { return };
    let query = "SELECT substr(name, 1, 3) AS codec, sum(id) AS ids, sum(length(name)) AS bytes FROM t GROUP BY 1";
    let expected = ["BZip2", "Default", "Gzip", "Lz4", "Snappy"]
        .map(|codec| json!({"codec": codec[..3], "ids": 499_500, "bytes": codec.len() * 100_000}));
    assert_eq!(hive.rows("default/packed", json!({"query": query})), json!(expected));
}

#[test]
fn a_date_before_the_reform_needs_its_calendar() {
    let Some(hive) = Hive::new() else { return };
    for path in ["old_spark", "old_orc?calendar=julian", "old_parquet?calendar=julian"] {
        assert_eq!(hive.rows(&format!("default/{path}"), Value::Null), json!([{"day": "0001-01-01"}]), "{path}");
    }
    let outcome = hive.run("default/old_orc", Value::Null).finished(0, 1, 0);
    assert!(outcome.rejects[0]["reason"].as_str().unwrap().contains("`calendar`"));
}

#[test]
fn conditions_prune_partitions() {
    let Some(hive) = Hive::new() else { return };
    let cases = [
        ("default/sales?partitions=day=2024-01-02,day=2024-01-03/shop=x", Value::Null, 2, 0, ""),
        ("default/sales", json!({"where": "shop IS NULL"}), 1, 0, "1 of 4"),
        ("default", json!({"label": "sales", "where": "Day > '2024-01-01' AND amount > 30"}), 1, 1, "2 of 4"),
        ("", json!({"table": "default.sales", "where": "(shop = 'x' AND id = 3) OR shop LIKE 'a/%'"}), 2, 1, "3 of 4"),
        ("", json!({"table": "sales", "where": "shop = 'x' OR id = 1"}), 3, 1, ""),
        ("", json!({"table": "sales", "compute": {"shop": "'x'"}, "where": "shop = 'x'"}), 4, 0, ""),
        ("", json!({"table": "sales", "where": "day > current_date"}), 0, 0, "0 of 4"),
        (
            "",
            json!({"query": "WITH s AS (SELECT * FROM sales) SELECT id FROM s WHERE day = '2024-01-02'"}),
            1,
            0,
            "1 of 4",
        ),
        (
            "",
            json!({"query": "SELECT id FROM sales WHERE shop = 'x' AND id > (SELECT max(id) FROM sales WHERE shop IS NULL)"}),
            2,
            0,
            "3 of 4",
        ),
        (
            "",
            json!({"query": "SELECT a.id FROM sales a LEFT JOIN sales b ON a.id = b.id AND a.shop = 'x' AND b.shop = 'x'"}),
            4,
            0,
            "",
        ),
    ];
    for (path, mapping, written, filtered, read) in cases {
        let output = hive.run(path, mapping.clone()).finished(written, 0, filtered).output;
        let said = output.split_once("reads ").and_then(|(_, rest)| rest.split_once(" partitions"));
        assert_eq!(said.unwrap_or_default().0, read, "{mapping}");
    }
    hive.refuses("default/sales?partitions=day=2024-01-09", "unknown partition `day=2024-01-09`");
}

#[test]
fn what_cannot_be_read_right_is_refused_by_name() {
    let Some(hive) = Hive::new() else { return };
    hive.refuses("default/acid", "cannot read default.acid: it is a transactional (ACID) table");
    hive.refuses("default", "cannot read default.acid");
    hive.refuses("air/hubs", "cannot read air.hubs: it is a view");
    hive.refuses("default/iceberg", "it is an Iceberg table");
    hive.refuses("default/sequence", "SequenceFileInputFormat");
    hive.refuses("default/spark_json", "USING json");
    hive.refuses("default/sale", "did you mean `sales`?");
    hive.refuses("airs", "did you mean `air`?");
    hive.put("by_hand/test=delta/delta_0000001_0000001/000000_0", "header\n1\nfooter\n");
    hive.refuses("default/by_hand?partitions=test=delta", "(ACID)");
}

#[test]
fn a_bad_value_rejects_its_row_whichever_columns_are_read() {
    let Some(hive) = Hive::new() else { return };
    let lines = b"id\tname\r\n1\tone\t1.50\textra\r\nx\ttwo\t2\r\n3\t\xff\t3\r\n4\tfour\t4.567\r\n5\t\\N\tNULL\r\n6\r\ntotal\r\n";
    hive.put("by_hand/test=bad/000000_0", lines);
    let outcome = hive.run("default/by_hand?partitions=test=bad", Value::Null).finished(3, 3, 0);
    let faults = outcome.rejects.iter().map(|reject| json!([reject["origin"]["line"], reject["column"]]));
    assert_eq!(faults.collect::<Value>(), json!([[3, "id"], [4, "name"], [5, "price"]]));
    assert_eq!((&outcome.rejects[0]["row"]["id"], &outcome.rejects[0]["row"]["test"]), (&json!("x"), &json!("bad")));
    let good = json!([{"id": 1, "name": "one", "price": 1.5, "test": "bad"}, {"id": 5, "test": "bad"}, {"id": 6, "test": "bad"}]);
    assert_eq!(hive.written(), good);
    hive.run("default/by_hand?partitions=test=bad", json!({"properties": ["test"]})).finished(3, 3, 0);
}

#[test]
fn only_finished_files_count_and_none_may_be_cut_or_missing() {
    let Some(hive) = Hive::new() else { return };
    for name in
        ["HIVE_UNION_SUBDIR_1/0", "_SUCCESS", ".0.crc", "_temporary/0/part", ".hive-staging/-ext/0", "1._COPYING_"]
    {
        hive.put(&format!("by_hand/test=hidden/{name}"), "\u{feff}header\n1\nfooter");
    }
    hive.run("default/by_hand?partitions=test=hidden", Value::Null).finished(1, 0, 0);

    let mut packed = fs::read_dir(hive.warehouse.folder("packed")).unwrap().map(|file| file.unwrap().path());
    let gzip = fs::read(packed.find(|file| file.extension() == Some("gz".as_ref())).unwrap()).unwrap();
    hive.put("by_hand/test=cut/0.gz", &gzip[..gzip.len() - 4]);
    assert!(hive.run("default/by_hand?partitions=test=cut", Value::Null).exits(1).output.contains("0.gz"));

    fs::remove_dir(hive.warehouse.folder("by_hand/test=gone")).unwrap();
    hive.refuses("default/by_hand?partitions=test=gone", "partition test=gone: its files are missing");
    hive.refuses("default/by_hand?partitions=test=far&user=user-1", "its files are missing from hdfs://");
    hive.run("default/by_hand?partitions=test=gone&ignore_missing=true", Value::Null).finished(0, 0, 0);
}

#[test]
fn old_new_and_failing_metastores_serve_alike() {
    let Some(mut hive) = Hive::new() else { return };
    let framing = |input: &mut dyn BufRead| -> io::Result<Vec<u8>> { Ok(Message::read(input)?.encode()) };
    let proxy = Proxy::new(hive.warehouse.port(), framing, true);
    let unknown_method = |mut request: &[u8]| {
        let body = Thrift::Struct(vec![(2, Thrift::I32(1))]);
        Message { kind: 3, body, ..Message::read(&mut request).unwrap() }.encode()
    };
    let old = proxy.inject("get_table_req", When::From(1), Fault::Respond(unknown_method));
    let cut = proxy.inject("get_partitions_by_names", When::Nth(1), Fault::CutReply);
    let dead = free_port();
    hive.hosts = format!("127.0.0.1:{dead},127.0.0.1:{}", proxy.port());
    let url = hive.url(&format!("default.sales?ca_file={}", proxy.ca_file().display())).replace("hive:", "hive+s:");
    hive.case.command(&["copy", &url, &hive.case.url]).finished(4, 0, 0);
    assert_eq!((old.fired(), cut.fired()), (1, 1));

    hive.hosts = format!("127.0.0.1:{dead}");
    assert!(hive.run("default/sales", Value::Null).exits(1).output.contains(&hive.hosts));

    let Some(new) = hive.warehouse.upgraded() else { return };
    hive.hosts = format!("127.0.0.1:{}", new.port());
    hive.reads_as_spark("default/sales", "sales");
    hive.refuses("default/acid", "(ACID)");
}

#[test]
fn every_cursor_leads_to_the_rows_after_it() {
    let Some(hive) = Hive::new() else { return };
    let folder = hive.case.path("");
    let (run, stop) = ("run".to_owned(), Arc::default());
    let context = Context { run, base_dir: folder.clone(), work_dir: folder, threads: 2, memory: 1 << 28, stop };
    let address = Address::parse(&hive.url("default?tables=many,packed")).unwrap();
    let mut source = graphferry_hive::source(address, &context).unwrap();
    let catalog = source.discover(&[]).unwrap();
    let mut total = 0;
    for split in &catalog.splits {
        let mut table = catalog.tables.iter().find(|table| table.name == split.tables[0]).unwrap().clone();
        table.columns.truncate(1);
        let read = |cursor: Option<&Value>| {
            let (mut ids, mut cursors) = (Vec::new(), Vec::new());
            for event in source.read(split, cursor, std::slice::from_ref(&table)).unwrap() {
                let Event::Rows { chunks, cursor } = event.unwrap() else { panic!("a new split") };
                let texts = graphferry_model::text::to_text(chunks[0].rows.column(0), &table.columns[0].ty);
                ids.extend(
                    texts.iter().enumerate().map(|(row, id)| (id.map(str::to_owned), chunks[0].origins.get(row))),
                );
                cursors.push((cursor, ids.len()));
            }
            (ids, cursors)
        };
        let (ids, cursors) = read(None);
        total += ids.len();
        for (cursor, before) in cursors.iter().step_by(3) {
            assert!(read(Some(cursor)).0 == ids[*before..], "{} from {cursor}", split.spec);
        }
    }
    assert_eq!(total, 130_000 + 5000);
}

#[test]
fn a_table_written_by_spark_loads_into_a_graph_server_with_one_command() {
    let (Some(hive), Some(server)) = (Hive::new(), HugeGraph::v1_7().shared()) else { return };
    let case = Case::new(crate::BINARY, server);
    case.command(&["copy", &hive.url("air"), &case.url]).finished(100, 0, 0);
    let mut expected = Vec::new();
    for number in 0..50 {
        let [code, next] = [number, (number + 1) % 50].map(|number| format!("A{number}"));
        expected.push(
            Element::vertex("airport", &code).with("name", format!("airport {number}")).with("region", number % 2),
        );
        expected.push(Element::edge("route", ("airport", code), ("airport", next)).with("miles", number));
    }
    case.assert_holds(&expected);
}

/// The table `item`, whose files are CSV.
struct Items(Hive);

impl Target for Items {
    fn url(&self) -> String {
        self.0.url("default/item")
    }

    fn fill(&self, csv: &Path) -> bool {
        self.0.put("item/000000_0", fs::read(csv).unwrap());
        true
    }

    fn read(&self) -> Vec<Element> {
        unreachable!("it is only a source")
    }

    fn clear(&mut self) {}

    fn holds(&self, _: &str) -> bool {
        true
    }

    fn is_graph(&self) -> bool {
        false
    }
}

graphferry_testkit::suite!(crate::BINARY, Hive::new().map(Items); an_export_killed_in_mid_scan_gives_each_element_once);

#[test]
fn a_job_of_nebula_exchange_reads_it_in_sparks_sql() {
    let Some(hive) = Hive::new() else { return };
    let nebula = graphferry_testkit::servers::Nebula::lease();
    nebula.create("FIXED_STRING(8)", "CREATE EDGE route(half double)");
    let (user, password) = nebula.credentials();
    let job = json!({
        "nebula": {"address": {"graph": [nebula.address()]}, "user": user, "pswd": password, "space": nebula.space()},
        "edges": [{
            "name": "route", "type": {"source": "hive", "sink": "client"}, "source": "src", "target": "dst", "fields": ["half"],
            "exec": r#"select `src`, dst, miles / 2 as half from air.route where src = "A7""#,
        }],
    });
    hive.case.write("job.conf", job.to_string());
    let metastore = format!("spark.hadoop.hive.metastore.uris=thrift://{}", hive.hosts);
    hive.case
        .command(&["spark-submit", "--conf", &metastore, "exchange.jar", "-c", "job.conf", "-h"])
        .finished(1, 0, 0);
    let edge = nebula.edges("route").remove(0);
    assert_eq!(json!([edge.from, edge.to, edge.properties]), json!(["A7", "A8", {"half": 3.5}]));
}

#[test]
fn a_job_of_seatunnel_reads_chosen_partitions_and_columns() {
    let Some(hive) = Hive::new() else { return };
    let table = "table_name = air.airport, read_partitions = [\"region=1\"], read_columns = [region, id]";
    let source = format!("source {{ Hive {{ metastore_uri = \"thrift://{}\", {table} }} }}", hive.hosts);
    hive.case.write("job.conf", source + "\nsink { Console {} }");
    let output = hive.case.command(&["run", "job.conf"]).exits(0).output;
    let rows: Vec<_> =
        output.lines().filter_map(|line| line.split_once("air.airport SeaTunnelRow#kind=INSERT : ")).collect();
    assert!(!rows.is_empty() && rows.iter().all(|(_, row)| row.starts_with("1, ")), "{output}");
}

#[test]
fn every_type_is_written_as_text_and_parquet() {
    let Some(hive) = Hive::new() else { return };
    for format in ["text", "parquet"] {
        let target = format!("default/sink_{format}?timezone=Asia/Shanghai");
        for mode in ["upsert", "replace"] {
            let copy = ["copy", &hive.url("default/types_text"), &hive.url(&target), "--mode", mode];
            hive.case.command(&copy).finished(3, 0, 0);
        }
        hive.reads_as_spark(&target, "types_text");
    }
}

#[test]
fn partitions_are_added_overwritten_and_replaced() {
    let Some(hive) = Hive::new() else { return };
    let copy = |rows: &str, target: &str, mode: &str| {
        hive.case.write("rows.csv", format!("ID,code,shop\n{rows}"));
        hive.case.write("job.yaml", json!({"source": "rows.csv", "target": hive.url(target)}).to_string());
        hive.case.run(&format!("--mode {mode}"))
    };
    let holds = |rows: Value| {
        let read = hive.rows("default/sink_orc?ignore_missing=true", json!({"properties": ["id", "shop"]}));
        assert_eq!(read, plain(&rows));
    };
    // The last two have too long a code, and a partition that is kept elsewhere.
    copy("1,a,a/b=%|\n2,b,\n3,c,x\n8,long,y\n9,d,far\n", "default/sink_orc", "upsert").finished(3, 2, 0);
    copy("4,d,a/b=%|\n", "default/sink_orc", "upsert").finished(1, 0, 0);
    copy("5,e,x\n", "default/sink_orc?overwrite=true", "upsert").finished(1, 0, 0);
    holds(json!([{"id": 1, "shop": "a/b=%|"}, {"id": 2}, {"id": 4, "shop": "a/b=%|"}, {"id": 5, "shop": "x"}]));
    copy("6,f,x\n", "default/sink_orc", "replace").finished(1, 0, 0);
    holds(json!([{"id": 6, "shop": "x"}]));
    assert_eq!(fs::read_dir(hive.warehouse.folder("sink_orc")).unwrap().count(), 1);
    hive.refuses("default/sink_orc?partitions=shop=far", "unknown partition");

    for (target, words) in [
        ("default/acid", "(ACID)"),
        ("default/bucketed", "it is a bucketed table"),
        ("air/hubs", "it is a view"),
        ("default/quoted", "OpenCSVSerde"),
        ("default/sequence", "SequenceFileInputFormat"),
        ("default/sink_ork", "did you mean `sink_orc`?"),
        ("default/sink_plain", "it has no column `code`"),
        ("default/sales?ignore_extra=true", "lacks its partition column `day`"),
    ] {
        let output = copy("7,g,x\n", target, "upsert").exits(2).output;
        assert!(output.contains(words), "no `{words}` in:\n{output}");
    }
}

#[test]
fn a_job_of_seatunnel_writes_the_rows_that_text_can_hold() {
    let Some(hive) = Hive::new() else { return };
    let rows = [r#"1, "a b", 0"#, r#"2, "a,b", 0"#, r#"3, "\\N", 0"#, "4, null, 0"];
    let rows = rows.map(|fields| format!("{{ kind = INSERT, fields = [{fields}] }}")).join(", ");
    let schema = "schema { fields { id = bigint, Note = string, extra = int } }";
    let sink = format!("Hive {{ metastore_uri = \"thrift://{}\", table_name = default.sink_plain }}", hive.hosts);
    hive.case.write("job.yaml", format!("source {{ FakeSource {{ {schema}, rows = [{rows}] }} }}\nsink {{ {sink} }}"));
    hive.case.run("--dialect seatunnel").finished(2, 2, 0);
    assert_eq!(hive.rows("default/sink_plain", Value::Null), json!([{"id": 1, "note": "a b"}, {"id": 4}]));
}
