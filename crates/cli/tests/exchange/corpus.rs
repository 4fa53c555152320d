//! The tool's own jobs. None comes with data, so rows are made up for the columns that each names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use graphferry_dialect::hocon::{self, Flavour};
use graphferry_dialect::json::print;
use graphferry_dialect::{Block, Document};
use graphferry_job::JobFile;
use graphferry_testkit::corpus::Corpus;
use graphferry_testkit::servers::{Kafka, Nebula, Server};
use graphferry_testkit::streams::Topics;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::topics::Following;
use crate::{Outcome, Site};

/// By the end of their path, with what they are refused for.
const REFUSED: [(&str, &str); 4] = [
    ("bigquery_datasource.conf", "no connector for `jdbc:bigquery`"),
    ("/jdbc.conf", "no connector for `jdbc:oracle`"),
    ("/hbase.conf", "no connector for hbase"),
    ("custom_csv_application.conf", "plug-in class"),
];

/// They show every source at once, and are refused for the first that we lack. The corpus lacks the key of the second.
const CATALOGUES: [(&str, &str); 2] =
    [("/application.conf", "no connector for hbase"), ("application_encrypt_password.conf", "not an RSA key")];

/// All that their entries are refused for. The tool fails on the last two as well.
const REFUSED_ENTRIES: [&str; 4] =
    ["no connector for hbase", "no connector for oracle", "`newColName` takes a single value", "`nebula.fields` has 1"];

/// Their queries are placeholders that no server would take, and do not give the columns that the jobs name.
const ONLY_CONVERTED: [&str; 3] = ["hive_datasource.conf", "/hive.conf", "/neo4j.conf"];

const STREAM: &str = "/kafka.conf";

/// They run on the files of every type that lie beside them.
const TYPED: &str = "process_application.conf";

const ROWS: usize = 3;

#[test]
fn every_job_runs_or_is_listed() {
    let folder = TempDir::new().unwrap();
    let Some(corpus) = Corpus::copy("nebula-exchange", folder.path()) else { return };
    let jobs: Vec<_> = corpus.files(&[".conf"]).into_iter().filter(|job| !job.starts_with('.')).collect();
    let idle = Site { nebula: Nebula::lease(), folder: TempDir::new().unwrap() };
    let (mut ran, mut converted, mut refused, mut entries) = (0, 0, 0, BTreeSet::new());
    for job in &jobs {
        let path = corpus.path(job);
        let listed = |list: &[(&str, &'static str)]| list.iter().find(|(end, _)| job.ends_with(end)).map(|it| it.1);
        if let Some(reason) = listed(&REFUSED).or(listed(&CATALOGUES)) {
            idle.run(&convert(&path), 2).says(&[reason, &format!("{job}:")]);
            entries.extend(listed(&CATALOGUES).into_iter().flat_map(|_| lone_entries(&path)));
            refused += 1;
        } else if ONLY_CONVERTED.iter().any(|end| job.ends_with(end)) {
            idle.run(&convert(&path), 0).says(&["label: tag-name-1", "label: edge-name-1"]);
            converted += 1;
        } else if job.ends_with(STREAM) {
            follow(&path);
            ran += 1;
        } else {
            [false, true].into_iter().for_each(|converted| run(&corpus, job, converted));
            ran += 1;
        }
    }
    assert_eq!((ran, converted, refused), (13, 4, 8));

    for entry in entries {
        idle.job(&entry);
        let Outcome { code, all, .. } = Outcome::of(idle.command(&convert("job.conf".as_ref())));
        assert!(code == 0 || REFUSED_ENTRIES.iter().any(|reason| all.contains(reason)), "{all}");
    }
}

/// It opens no store.
fn convert(job: &Path) -> String {
    format!("convert {} -- --conf spark.hadoop.hive.metastore.uris=localhost", job.display())
}

/// For each entry of a job, the keys of a job that has no other.
fn lone_entries(job: &Path) -> Vec<String> {
    let document = Document::new(hocon::parse(&JobFile::read(job).unwrap(), Flavour::Standard, &|_| None).unwrap().0);
    let entries = |key| document.root().unwrap().items(key).iter().map(move |entry| (key, print(entry)));
    let all = ["tags", "edges"].into_iter().flat_map(entries);
    all.map(|(key, entry)| format!("nebula.path.remote: sst, {key}: [{entry}]")).collect()
}

/// Writes a job that is this text, but for the test's own login and addresses. Gives the arguments that run it.
fn adopt(site: &Site, text: &str, converted: bool) -> &'static str {
    site.write("original.conf", text);
    site.job("");
    let ours = std::fs::read_to_string(site.folder.path().join("job.conf")).unwrap();
    // Later keys win.
    site.write("job.conf", &format!("include required(\"original.conf\")\n{ours}nebula.error.output: errors"));
    if !converted {
        return "nebula-exchange -c job.conf";
    }
    site.write("job.yaml", &site.run("convert job.conf", 0).stdout);
    "run job.yaml"
}

/// Runs the job that reads Kafka, as it is and converted.
fn follow(job: &Path) {
    let Some(broker) = Server::for_test(Kafka::default()) else { return };
    broker.create("topic-name", 1);
    let address = format!("127.0.0.1:{}", broker.port());
    let text = std::fs::read_to_string(job).unwrap().replace("kafka.service.address", &address);
    let names = [0, 1, 2].map(|number| format!("nebula-field-{number}"));
    let columns = names.each_ref().map(|name| format!("`{name}` int")).join(",");
    let values = |first: i64| names.iter().cloned().zip((first..).map(Value::from)).collect::<Map<_, _>>();
    let message: Map<_, _> = (0..6).map(|number| (format!("kafka-field-{number}"), json!(number))).collect();
    for converted in [false, true] {
        let site =
            Site::new("INT64", &format!("CREATE TAG `tag-name-1`({columns}); CREATE EDGE `edge-name-1`({columns})"));
        site.write("message.jsonl", &json!(message).to_string());
        // The job starts at the topic's end, whenever that is.
        Following::start(&site, adopt(&site, &text, converted)).until(|| {
            site.run(&format!("copy message.jsonl {}", broker.url("topic-name")), 0);
            let has_edge = |reversed| !site.nebula.edge_copies("edge-name-1", reversed).is_empty();
            !site.nebula.vertices("tag-name-1").is_empty() && has_edge(false) && has_edge(true)
        });
        assert_eq!(site.vertices("tag-name-1"), json!([[0, values(0)]]));
        assert_eq!(site.edges("edge-name-1"), json!([[0, 1, 0, values(3)]]));
    }
}

/// Runs a job, or what `convert` makes of it, in a space of its own.
fn run(corpus: &Corpus, job: &str, converted: bool) {
    let site = Site { nebula: Nebula::lease(), folder: TempDir::new().unwrap() };
    let original = std::fs::read_to_string(corpus.path(job)).unwrap();
    let here = format!("file://{}", site.folder.path().display());
    let places =
        ["hdfs://127.0.0.1:9000", "hdfs://ip:port", "hdfs://name_node:9000", "hdfs://NAMENODE_IP:9000", "file://src"];
    let mut text = places.iter().fold(original, |text, place| text.replace(place, &here));
    // The tool fails on this slip of app_sf1000 too.
    text = text.replace(",c3,", ",_c3,");
    let arguments = adopt(&site, &text, converted);

    let file = JobFile::new(job, &text);
    let document = Document::new(hocon::parse(&file, Flavour::Standard, &|_| None).unwrap().0);
    let entries: Vec<_> =
        ["tags", "edges"].iter().flat_map(|key| document.root().unwrap().blocks(key).unwrap()).collect();
    let expected = if job.ends_with(TYPED) { typed(&site, &corpus.path(job)) } else { made_up(&site, &entries) };
    site.run(arguments, 0);
    if entries[0].text("type.sink").unwrap() == Some("sst") {
        let remote = document.root().unwrap().need("nebula.path.remote", Block::text).unwrap();
        if !site.ingest(&site.folder.path().join(&remote[1..])) {
            return;
        }
    }
    if !converted && entries[0].text("type.sink").unwrap() != Some("sst") {
        site.run("verify job.conf", 0);
    }
    for ((is_edge, label), mut rows) in expected {
        let mut stored = if is_edge { site.edges(&label) } else { site.vertices(&label) }.as_array().unwrap().clone();
        [&mut stored, &mut rows].into_iter().for_each(|rows| rows.sort_by_key(Value::to_string));
        assert_eq!(stored, rows, "{label} of {job}");
    }
    if !converted {
        site.run("verify job.conf", 0);
    }
}

/// The rows of each label, which says whether it is an edge type.
type Graph = BTreeMap<(bool, String), Vec<Value>>;

/// Creates the schema and the files, and gives the graph that the job should make of them.
fn made_up(site: &Site, entries: &[Block]) -> Graph {
    let mut files: BTreeMap<&str, (Block, Vec<&str>)> = BTreeMap::new();
    let mut schema: BTreeMap<(bool, String), Vec<&str>> = BTreeMap::new();
    let mut graph = Graph::new();
    for &entry in entries {
        let text = |key: &str| entry.text(key).ok().flatten();
        let (path, is_edge) = (text("path").unwrap(), entry.node("target").is_some());
        let label = (is_edge, text("name").unwrap().to_owned());
        let (fields, properties) = (entry.texts("fields").unwrap(), entry.texts("nebula.fields").unwrap());
        let ends: &[&str] = if is_edge { &["source", "target"] } else { &["vertex"] };
        let field = |end: &str| text(&format!("{end}.field")).or(text(end)).unwrap();
        let columns = &mut files.entry(path).or_insert((entry, Vec::new())).1;
        columns.extend(ends.iter().map(|end| field(end)).chain(fields.clone()).chain(text("ranking")));
        columns.extend(entry.texts("vertex.udf.oldColNames").unwrap());
        for row in 0..ROWS {
            let prefix = |end: &str| text(&format!("{end}.prefix")).map(|it| format!("{it}_")).unwrap_or_default();
            let mut element: Vec<Value> =
                ends.iter().map(|end| json!(prefix(end) + &cell(path, field(end), row))).collect();
            let rank = text("ranking").map_or(0, |column| cell(path, column, row).parse::<i64>().unwrap());
            element.extend(is_edge.then_some(json!(rank)));
            let values =
                properties.iter().zip(&fields).map(|(name, field)| (name.to_string(), json!(cell(path, field, row))));
            element.push(values.collect::<Map<_, _>>().into());
            graph.entry(label.clone()).or_default().push(element.into());
        }
        schema.insert(label, properties);
    }
    let create = |((is_edge, name), properties): (&(bool, String), &Vec<&str>)| {
        let properties: Vec<_> = properties.iter().map(|name| format!("`{name}` string")).collect();
        format!("CREATE {} `{name}`({});", if *is_edge { "EDGE" } else { "TAG" }, properties.join(","))
    };
    site.nebula.create("FIXED_STRING(32)", &schema.iter().map(create).collect::<String>());
    files.into_iter().for_each(|(path, (entry, columns))| write(site, path, entry, columns));
    graph
}

/// Digits that differ for each cell.
fn cell(path: &str, column: &str, row: usize) -> String {
    let hash =
        path.bytes().chain(column.bytes()).fold(row as u32, |hash, byte| hash.wrapping_mul(31) ^ u32::from(byte));
    hash.to_string()
}

fn write(site: &Site, url: &str, entry: Block, mut columns: Vec<&str>) {
    let positions: Vec<_> = (0..9).map(|number| format!("_c{number}")).collect();
    let (format, has_header) =
        (entry.need("type.source", Block::text).unwrap(), entry.flag("header").unwrap() != Some(false));
    columns.sort_unstable();
    columns.dedup();
    let columns = if has_header { columns } else { positions.iter().map(String::as_str).collect() };
    let rows = (0..ROWS).map(|row| columns.iter().map(|column| cell(url, column, row)).collect::<Vec<_>>());
    let header = has_header.then(|| columns.iter().map(ToString::to_string).collect());
    let separator = entry.text("separator").unwrap().unwrap_or(",");
    let text: String = header.into_iter().chain(rows).map(|cells| cells.join(separator) + "\n").collect();
    let path = url.trim_start_matches("file://");
    site.write(path, &text);
    if format != "csv" {
        std::fs::rename(path, site.folder.path().join("made.csv")).unwrap();
        site.run(&format!("copy made.csv {path}?format={}", format.replace("json", "jsonl")), 0);
    }
}

/// Joins `vertex.csv` and `edge.csv` into the file that the job names, and loads the same rows by the tool's statements
/// into another space, whose graph it gives.
fn typed(site: &Site, job: &Path) -> Graph {
    const TYPES: [&str; 14] = [
        "string",
        "fixed_string(8)",
        "int8",
        "int16",
        "int32",
        "int64",
        "date",
        "datetime",
        "timestamp",
        "bool",
        "double",
        "float",
        "time",
        "geography",
    ];
    let read = |name| std::fs::read_to_string(job.with_file_name(name)).unwrap();
    let (vertices, edges) = (read("vertex.csv"), read("edge.csv"));
    let ids = vertices.lines().map(|line| line.split(',').next().unwrap());
    let lines: Vec<_> = ids.zip(edges.lines()).map(|(id, edge)| format!("{id},{edge}")).collect();
    site.write("test/resources/data.csv", &lines.join("\n"));

    let names = (1..=TYPES.len()).map(|number| format!("col{number}"));
    let properties = names.clone().zip(TYPES).map(|(name, ty)| format!("{name} {ty}")).collect::<Vec<_>>().join(",");
    let schema = format!("CREATE TAG person({properties}); CREATE EDGE friend({properties})");
    site.nebula.create("FIXED_STRING(8)", &schema);
    let (judge, names) =
        (Site::on(site.nebula.another(), "FIXED_STRING(8)", &schema), names.collect::<Vec<_>>().join(","));
    for cells in
        lines[1..].iter().map(|line| line.splitn(17, ',').map(|cell| cell.trim_matches('"')).collect::<Vec<_>>())
    {
        let literal = |(cell, ty): (&&str, &str)| match ty {
            "string" | "fixed_string(8)" => format!("{cell:?}"),
            "date" | "datetime" | "time" => format!("{ty}({cell:?})"),
            "geography" => format!("ST_GeogFromText({cell:?})"),
            _ => cell.to_string(),
        };
        let values = cells[3..].iter().zip(TYPES).map(literal).collect::<Vec<_>>().join(",");
        judge.nebula.run(format!("INSERT VERTEX person({names}) VALUES {:?}: ({values})", cells[0]));
        judge.nebula.run(format!("INSERT EDGE friend({names}) VALUES {:?}->{:?}: ({values})", cells[1], cells[2]));
    }
    let rows = |rows: Value| rows.as_array().unwrap().clone();
    [((false, "person".into()), rows(judge.vertices("person"))), ((true, "friend".into()), rows(judge.edges("friend")))]
        .into()
}
