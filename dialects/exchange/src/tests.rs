use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use graphferry_job::{Defines, Endpoint, Job, Rate};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const NEBULA: &str = r#"nebula { address.graph: ["db:9669"], user: root, pswd: hidden, space: shop }"#;
const CSV: &str = "type.source: csv, path: /a.csv";

fn translate_in(text: &str, arguments: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<Translation> {
    let arguments = Exchange.respell(arguments.split_whitespace().map(str::to_owned).collect());
    let flags = Exchange.command().no_binary_name(true).try_get_matches_from(arguments).unwrap();
    let (file, defines) = (JobFile::new("job.conf", text), Defines::new());
    Exchange.translate(&Request {
        file: &file,
        flags: &flags,
        defines: &defines,
        environment,
        tables: &|_| unreachable!(),
    })
}

fn translate(text: &str, arguments: &str) -> Result<Job> {
    translate_in(text, arguments, &|_| None).map(|translation| translation.job)
}

/// A job of one tag, with more keys on its third line.
fn tag(keys: &str) -> String {
    format!("{NEBULA}\ntags: [{{ name: t, type.sink: client, fields: [a], vertex: id\n{keys}\n}}]")
}

fn shown(Endpoint { url, options }: &Endpoint) -> String {
    options.iter().fold(url.clone(), |text, (name, value)| format!("{text} {name}={value}"))
}

fn source(job: &Job) -> String {
    shown(job.phases[0].vertices[0].source.as_ref().unwrap())
}

#[test]
fn knows_its_files_even_when_broken() {
    let knows = |text: &str| Exchange.recognises(&JobFile::new("job", text));
    assert!(knows(&tag("")) && knows("{ nebula: {\n pswd = x\"") && knows(r#"{"nebula": {"pswd": "x"}}"#));
    assert!(!knows("target: nebula://db/shop\nedges:\n  - { label: a, compute: { pswd: b, sink: c } }"));
    assert!(!knows("# nebula: pswd:\nsink { NebulaGraph { edges = 1 } }"));
}

#[test]
fn each_source_becomes_an_endpoint() {
    for (keys, expected) in [
        (
            "type.source: ORC, path: \"hdfs://nn:9000/a\"",
            "hdfs://nn:9000/a exact=true format=orc label=rows spark=true",
        ),
        ("type.source: mysql, host: h, port: 1, database: d, table: t, user: u", "mysql://h:1/d password= user=u"),
        (
            r#"type.source: jdbc, url: "jdbc:postgresql://h/d", table: t, partitionColumn: n, numPartitions: 4"#,
            "postgres://h/d split_by=n splits=4",
        ),
        (r#"type.source: clickhouse, url: "jdbc:clickhouse://h:8123/d", table: t"#, "clickhouse://h:8123/d"),
        (
            r#"type.source: neo4j, server: "bolt://h:1", encryption: on, database: d, exec: q"#,
            "bolt+s://h:1/d cypher=q",
        ),
        (
            r#"type.source: maxcompute, odpsUrl: "https://h/api", tunnelUrl: "https://t", project: p, table: s
               accessKeyId: i, accessKeySecret: k, partitionSpec: "a='1',b='2'""#,
            "maxcompute+s://h/p/s api_path=api partition=a=1,b=2 password=k sql=hive tunnel=t user=i",
        ),
        (
            "type.source: kafka, service: h, topic: a",
            "kafka://h/a columns=id:string,a:string,... group=graphferry-db-9669-shop-t label=t rewind=false start=latest",
        ),
    ] {
        assert_eq!(source(&translate(&tag(keys), "").unwrap()), expected);
    }
    let pattern = r#"type.source: pulsar, service: h, options.topicsPattern: "persistent://a/b/c.*""#;
    assert!(source(&translate(&tag(pattern), "").unwrap()).contains(" namespace=a/b pattern=c.* "));
    let pulsar = r#"type.source: pulsar, service: "pulsar+ssl://h", options { topics: "a, persistent://b/c/d"
                    startingOffsets: earliest, pulsar.client.authParams: "token:x" }"#;
    let pulsar = source(&translate(&tag(pulsar), "").unwrap());
    assert!(pulsar.starts_with("pulsar+s://h/a,b/c/d ") && pulsar.ends_with("rewind=true start=earliest token=x"));
}

#[test]
fn what_cannot_be_honoured_is_refused_at_its_line() {
    for (keys, expected) in [
        (&*format!("{CSV}, fields: [{}]", "a,".repeat(2001)), "more than 2000 names"),
        ("type.source: hbase", "no connector for hbase"),
        ("type.source: cvs", "unknown value of `type.source`"),
        ("type.source: mine, configResolver: a.B", "plug-in class"),
        (r#"type.source: jdbc, url: "jdbc:oracle:thin:@h:1:d""#, "jdbc:oracle"),
        ("type.source: hive, exec: q", "metastore"),
        ("type.source: kafka, service: h, topic: a, kerberos: true", "Kerberos"),
        ("type.source: kafka, service: h, topic: a, securityProtocol: SASL_SSL", "login is missing"),
        ("type { source: kafka, sink: sst }, service: h, topic: a", "never ends"),
        ("type.source: csv, type.sink: sst, writeMode: delete", "only insert"),
        ("type.source: csv, vertex { field: id, policy: uuid }", "no `uuid`"),
        ("type.source: csv, nebula.fields: [a b, c]", "has 2 names, and `fields` has 1"),
        ("type.source: csv, fields: [a, b], nebula.fields: [c, c]", "listed twice"),
        (&format!("{CSV}, filter: \"a >\""), "invalid SQL"),
        (&format!("{CSV}, batch: 0"), "out of range"),
    ] {
        let error = translate(&tag(keys), "").unwrap_err().to_string();
        assert!(error.starts_with(":3:") && error.contains(expected), "{keys}: {error}");
    }
}

#[test]
fn entries_keep_their_order_and_topics_come_last() {
    let entry =
        |name: &str, keys: &str| format!("{{ name: {name}, fields: [], vertex: id, type.sink: client, {keys} }}");
    let (topic, delete) = ("type.source: kafka, service: h, topic: a", format!("{CSV}, writeMode: DELETE"));
    let entries = [entry("a", topic), entry("b", CSV), entry("c", CSV), entry("b", &delete), entry("a", topic)];
    let job = translate(&format!("{NEBULA}\ntags: [{}]", entries.join(",")), "").unwrap();
    assert_eq!(job.phases.iter().map(|phase| phase.vertices.len()).collect::<Vec<_>>(), [2, 1, 2]);
    // Readers in one group would each get a part of the messages.
    let group = |index: usize| &job.phases[2].vertices[index].source.as_ref().unwrap().options["group"];
    assert_ne!(group(0), group(1));
}

#[test]
fn the_rate_is_kept_and_the_rest_is_listed() {
    let text = tag(&format!("{CSV}, batch: 10, partition: 3, ignoreIndex: true"))
        + "\nnebula.rate.limit: 2, spark.app.name: x";
    let Translation { job, ignored, .. } = translate_in(&text, "--master yarn a.jar -h", &|_| None).unwrap();
    assert_eq!(job.settings.rate, Some(Rate::Rows(60)));
    assert_eq!(ignored, ["--master", "spark.app.name", "tags.ignoreIndex"]);
    assert_eq!(translate(&tag(CSV), "").unwrap().settings.rate, None);
}

#[test]
fn spark_submit_gives_its_jar_and_its_short_flags_up() {
    let respell = |line: &str| Exchange.respell(line.split(' ').map(str::to_owned).collect()).join(" ");
    assert_eq!(
        respell("-v -c a=b --jars x.jar --files=/etc/b.conf#a.conf --supervise e.jar -c a.conf -v"),
        "--verbose --conf a=b --jars x.jar --files=/etc/b.conf#a.conf --supervise -c /etc/b.conf -v"
    );
    for line in ["-c a.conf -h", "-h -c a.conf", "-D -c a.conf", "--files"] {
        assert_eq!(respell(line), line);
    }
    for line in [["--class", "other.Main"], ["-c", "s3://bucket/a.conf"]] {
        assert!(Exchange.command().no_binary_name(true).try_get_matches_from(line).is_err());
    }
}

#[test]
fn hadoop_and_hive_are_where_spark_would_find_them() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let site = |name: &str, value: &str| {
        format!(
            "<?xml version=\"1.0\"?><?xml-stylesheet href=\"a\"?><!-- a --><configuration><property><name>{name}</name>\n<value> {value} </value><final>true</final></property></configuration>"
        )
    };
    write("core-site.xml", &site("fs.defaultFS", "hdfs://nn"));
    write("hive-site.xml", &site("hive.metastore.uris", "thrift://a:1,thrift://b:2"));
    write("spark-defaults.conf", "# a\nspark.sql.session.timeZone   Asia/Shanghai");
    let environment = |name: &str| match name {
        "SPARK_CONF_DIR" => Some(folder.path().display().to_string()),
        _ => (name == "USER").then(|| "etl".to_owned()),
    };
    let source = |keys: &str, arguments| source(&translate_in(&tag(keys), arguments, &environment).unwrap().job);
    assert!(source(CSV, "").starts_with("hdfs://nn/a.csv "));
    assert!(source("type.source: csv, path: day", "-v -p day=in/1.csv").starts_with("hdfs://nn/user/etl/in/1.csv "));
    let hive = "type.source: hive, exec: q";
    assert_eq!(source(hive, ""), "hive://a:1,b:2/default timezone=Asia/Shanghai");
    assert!(source(hive, "-c spark.hadoop.hive.metastore.uris=thrift://c a.jar").starts_with("hive://c/"));
}

#[test]
fn kafka_goes_on_from_sparks_checkpoint_with_its_login() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("commits/9", ""),
        ("commits/10", ""),
        ("offsets/10", "v1\n{}\n{\"a\":{\"1\":7,\"0\":5}}"),
        ("offsets/11", "v1\n{}\n{\"a\":{\"1\":9,\"0\":9}}"),
        ("jaas", "Client { username=z; };\nKafkaClient { Module required username=\"u\" password=\"p\"; };"),
    ] {
        std::fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let path = folder.path().display();
    let keys = "type.source: kafka, service: h, topic: a, securityProtocol: SASL_PLAINTEXT, mechanism: PLAIN";
    let options = format!("--files {path}/jaas --driver-java-options -Djava.security.auth.login.config=./jaas a.jar");
    let job = translate(&tag(&format!("{keys}, check_point_path: \"{path}\"")), &options).unwrap();
    assert!(source(&job).ends_with("password=p rewind=false sasl=plain start=a/0=5,a/1=7 user=u"), "{}", source(&job));
}

#[test]
fn an_encrypted_password_is_decrypted() {
    let folder = tempfile::tempdir().unwrap();
    let openssl = |line: &str| {
        let output = Command::new("openssl").args(line.split(' ')).current_dir(&folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        BASE64_STANDARD.encode(output.stdout)
    };
    std::fs::write(folder.path().join("clear"), "pässword").unwrap();
    openssl("genrsa -out key 1024");
    let (key, sealed) =
        (openssl("pkcs8 -topk8 -nocrypt -in key -outform DER"), openssl("pkeyutl -encrypt -inkey key -in clear"));
    let job = |sealed: &str| {
        translate(&format!("{}\nnebula {{ enableRSA: true, privateKey: \"{key}\", pswd: \"{sealed}\" }}", tag(CSV)), "")
    };
    assert_eq!(job(&sealed).unwrap().phases[0].target.options["password"], "pässword");
    assert!(job("AAAA").unwrap_err().message.contains("does not decrypt"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_value_gives_a_sound_job_or_a_place(
        kind in "csv|json|mysql|jdbc|neo4j|maxcompute|kafka|pulsar",
        key in "name|fields|nebula\\.fields|vertex(\\.(field|udf|prefix|policy))?|filter|batch|partition|path|url|table|port\
                |server|service|options|startingOffsets|odpsUrl|type(\\.sink)?",
        value in r#"null|-?[0-9]{1,11}|\[(a,){0,2}\]|\{(a:1)?\}|"([aé:/'` (=$-]|\\"){0,8}""#,
    ) {
        let all = r#"path: p, host: h, port: 1, database: d, table: t, url: "jdbc:mysql://h", server: h, exec: q, service: h
                     topic: t, options.topic: t, odpsUrl: h, project: p, accessKeyId: i, accessKeySecret: k"#;
        match translate(&tag(&format!("type.source: {kind}, {all}, {key}: {value}")), "") {
            Ok(job) => prop_assert!(job.check().is_ok()),
            Err(error) => prop_assert!(error.place.is_some(), "{error}"),
        }
    }
}
