//! HugeGraph as a source: each statement of its documentation.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use graphferry_testkit::hugegraph::Rest;
use graphferry_testkit::proxy::{Fault, Proxy, When};
use graphferry_testkit::servers::{HugeGraph, Lease};
use serde_json::{Value, json};

use crate::{Site, TO_JSON, names, samples, sorted};

pub struct Graph {
    pub site: Site,
    pub rest: Rest,
    server: Lease,
}

impl Graph {
    /// An empty graph, on a server whose clocks are not the machine's.
    pub fn new() -> Option<Self> {
        let server = HugeGraph::v1_7().java_option("-Duser.timezone=Asia/Shanghai").shared()?;
        Some(Self { site: Site::new(), rest: server.rest(), server })
    }

    /// With the labels `person` and `knows`, and so many people of 29.
    pub fn of_people(count: usize) -> Option<Self> {
        Self::new().inspect(|graph| add_people(&graph.rest, count))
    }

    pub fn place(&self) -> String {
        place(self.server.port())
    }

    /// Runs a job of the corpus.
    #[track_caller]
    pub fn run_corpus(&self, name: &str) -> Option<[u64; 3]> {
        let port = self.server.port().to_string();
        let job = self
            .site
            .corpus()?
            .point(&format!("hugegraph/{name}.conf"), &[("hugegraph-host", "127.0.0.1"), ("8080", &port)]);
        Some(self.site.run_as_tool(&job, &[]).exits(0).counts())
    }

    #[track_caller]
    fn rows(&self, options: &str) -> Vec<Value> {
        self.site.rows(&job(self.server.port(), options))
    }

    /// The options are on line 2.
    #[track_caller]
    fn refuses(&self, options: &str, words: &str) {
        self.site.run(&(job(self.server.port(), options) + TO_JSON)).refused(2, words);
        assert_eq!(self.site.files("out").len(), 0);
    }

    /// A label `thing` with a property of each type, and one vertex.
    fn add_thing(&self) {
        let properties = json!({
            "text": "é", "byte": 7, "int": 1, "long": 9_007_199_254_740_993_i64, "float": 0.5, "double": 0.1, "boolean": true,
            "date": "2024-03-01 10:00:00.500", "uuid": "123e4567-e89b-12d3-a456-426614174000", "object": "any", "blob": "aGk=",
            "tags": ["b", "a", "b"], "codes": [3], "blobs": ["aGk="],
        });
        for name in &names(&properties)[..11] {
            add_key(&self.rest, name, &name.to_uppercase(), "SINGLE");
        }
        for (name, ty, cardinality) in [("tags", "TEXT", "LIST"), ("codes", "INT", "SET"), ("blobs", "BLOB", "LIST")] {
            add_key(&self.rest, name, ty, cardinality);
        }
        let all = names(&properties);
        let label =
            json!({"name": "thing", "id_strategy": "CUSTOMIZE_NUMBER", "properties": all, "nullable_keys": all});
        self.rest.post("schema/vertexlabels", &label);
        self.rest.post("graph/vertices/batch", &json!([{"id": 1, "label": "thing", "properties": properties}]));
        self.rest.post(
            "graph/vertices/batch",
            &json!([{"id": 2, "label": "thing", "properties": {"int": 7, "boolean": false}}]),
        );
    }
}

fn place(port: u16) -> String {
    format!("host = \"127.0.0.1\", port = {port}, graph_name = hugegraph")
}

fn job(port: u16, options: &str) -> String {
    format!("source {{ HugeGraph {{ {}\n{options}\n}} }}\n", place(port))
}

pub fn add_key(rest: &Rest, name: &str, ty: &str, cardinality: &str) {
    rest.post("schema/propertykeys", &json!({"name": name, "data_type": ty, "cardinality": cardinality}));
}

fn add_people(rest: &Rest, count: usize) {
    for (name, ty) in [("name", "TEXT"), ("age", "INT"), ("weight", "DOUBLE")] {
        add_key(rest, name, ty, "SINGLE");
    }
    let person = json!({"name": "person", "id_strategy": "PRIMARY_KEY", "primary_keys": ["name"], "properties": ["name", "age"]});
    rest.post("schema/vertexlabels", &person);
    rest.post(
        "schema/edgelabels",
        &json!({"name": "knows", "source_label": "person", "target_label": "person", "properties": ["weight"]}),
    );
    add_persons(rest, 0..count);
    if count > 1 {
        let ends = json!({"label": "knows", "outV": "1:p0", "outVLabel": "person", "inV": "1:p1", "inVLabel": "person", "properties": {"weight": 1.5}});
        rest.post("graph/edges/batch", &json!([ends]));
    }
}

fn add_persons(rest: &Rest, numbers: std::ops::Range<usize>) {
    let people: Vec<_> =
        numbers.map(|n| json!({"label": "person", "properties": {"name": format!("p{n}"), "age": 29}})).collect();
    people.chunks(500).for_each(|batch| drop(rest.post("graph/vertices/batch", &json!(batch))));
}

#[test]
fn the_samples_run() {
    let Some((samples, graph)) =
        samples("seatunnel-hugegraph-source.txt").and_then(|it| Some((it, Graph::of_people(3)?)))
    else {
        return;
    };
    assert_eq!(samples.len(), 4);
    for (sample, fields) in samples.iter().zip([["name", "age"], ["age", "name"], ["age", "name"], ["name", "age"]]) {
        let rows = graph
            .site
            .rows(&sample.replace("localhost", "127.0.0.1").replace("8080", &graph.server.port().to_string()));
        assert_eq!(sorted(&rows, "~id"), ["1:p0", "1:p1", "1:p2"]);
        assert_eq!(names(&rows[0]), [["~id", "~label"], fields].concat());
    }
}

#[test]
fn the_corpus_jobs_read_it() {
    let Some(graph) = Graph::of_people(2) else { return };
    let Some(counts) = graph.run_corpus("hugegraph_source_checkpoint_restore") else { return };
    assert_eq!(counts, [2, 2, 0]);
    assert_eq!(graph.run_corpus("hugegraph_edge_to_assert"), Some([1, 1, 0]));
    add_persons(&graph.rest, 2..150);
    assert_eq!(graph.run_corpus("hugegraph_vertex_to_assert"), Some([150, 150, 0]));
    add_persons(&graph.rest, 150..250);
    assert_eq!(graph.run_corpus("hugegraph_vertex_checkpoint_to_assert"), Some([250, 250, 0]));
    add_key(&graph.rest, "code", "BYTE", "SINGLE");
    add_key(&graph.rest, "meta", "OBJECT", "SINGLE");
    let gadget = json!({"name": "gadget", "id_strategy": "PRIMARY_KEY", "primary_keys": ["name"], "properties": ["name", "code", "meta"]});
    graph.rest.post("schema/vertexlabels", &gadget);
    graph.rest.post(
        "graph/vertices/batch",
        &json!([{"label": "gadget", "properties": {"name": "g", "code": 7, "meta": "m"}}]),
    );
    assert_eq!(graph.run_corpus("hugegraph_byte_object_to_assert"), Some([1, 1, 0]));
}

#[test]
fn edges_have_their_reserved_columns_and_a_schema_picks_and_orders_properties() {
    let Some(graph) = Graph::of_people(2) else { return };
    let rows = graph.rows("label = knows, label_type = EDGE");
    let id = &graph.rest.edges()[0]["id"];
    let edge = json!({
        "~id": id, "~label": "knows", "~source_id": "1:p0", "~source_label": "person", "~target_id": "1:p1", "~target_label": "person",
        "weight": 1.5,
    });
    assert_eq!((names(&rows[0]), &rows[..]), (names(&edge), std::slice::from_ref(&edge)));
    assert_eq!(names(&graph.rows("label = person, schema { fields { age = int } }")[0]), ["~id", "~label", "age"]);
    graph
        .rest
        .post("schema/vertexlabels", &json!({"name": "bare", "id_strategy": "CUSTOMIZE_STRING", "properties": []}));
    graph.rest.post("graph/vertices/batch", &json!([{"id": "b", "label": "bare", "properties": {}}]));
    assert_eq!(graph.rows("label = bare"), [json!({"~id": "b", "~label": "bare"})]);
}

#[test]
fn each_type_is_discovered_as_it_is_declared_and_dates_keep_the_servers_clock() {
    let Some(graph) = Graph::new() else { return };
    graph.add_thing();
    let types = [
        ("blob", "bytes"),
        ("blobs", "array<bytes>"),
        ("boolean", "boolean"),
        ("byte", "tinyint"),
        ("codes", "array<int>"),
        ("date", "timestamp"),
        ("double", "double"),
        ("float", "float"),
        ("int", "int"),
        ("long", "bigint"),
        ("object", "string"),
        ("tags", "array<string>"),
        ("text", "string"),
        ("uuid", "string"),
    ];
    let thing = json!({
        "~id": "1", "~label": "thing", "blob": "aGk=", "blobs": ["aGk="], "boolean": true, "byte": 7, "codes": [3],
        "date": "2024-03-01T10:00:00.500", "double": 0.1, "float": 0.5, "int": 1, "long": 9_007_199_254_740_993_i64, "object": "any",
        "tags": ["b", "a", "b"], "text": "é", "uuid": "123e4567-e89b-12d3-a456-426614174000",
    });
    let fields = types.map(|(name, ty)| format!("{name} = \"{ty}\"")).join(", ");
    for options in
        [String::new(), format!("schema {{ fields {{ {fields} }} }}"), "time_zone = \"America/Lima\"".to_owned()]
    {
        let rows = graph.rows(&format!("label = thing, filter {{ int = 1 }}, {options}"));
        assert_eq!((names(&rows[0]), &rows[..]), (names(&thing), std::slice::from_ref(&thing)));
    }
    let columns = [("~id", "string"), ("~label", "string")]
        .iter()
        .chain(&types)
        .map(|(name, ty)| json!({"name": name, "type": ty}));
    let sink = format!(
        "sink {{ Assert {{ rules {{ catalog_table_rule {{ column_rule = {} }} }} }} }}",
        columns.collect::<Value>()
    );
    graph.site.run(&(job(graph.server.port(), "label = thing") + &sink)).exits(0);
}

#[test]
fn a_filter_is_coerced_needs_all_its_entries_and_works_in_parallel() {
    let Some(graph) = Graph::new() else { return };
    graph.add_thing();
    let cases = [
        ("filter { boolean = \"true\" }", "1"),
        ("filter { int = \"7\" }, parallelism = 8", "2"),
        ("filter { int = 7, boolean = true }", ""),
        ("filter { text = \"é\", date = \"2024-03-01 10:00:00.5\" }", "1"),
        ("", "12"),
    ];
    for (options, ids) in cases {
        assert_eq!(sorted(&graph.rows(&format!("label = thing, {options}")), "~id").concat(), ids, "{options}");
    }
}

#[test]
fn each_start_up_check_names_its_line_and_the_right_declaration() {
    let Some(graph) = Graph::new() else { return };
    graph.refuses("label_type = VERTEX", "the graph has no vertex label");
    graph.add_thing();
    let cases = [
        ("label_type = EDGE", "the graph has no edge label"),
        ("label_type = PATH", "`VERTEX`, `EDGE`"),
        ("label = think", "did you mean `thing`?"),
        ("schema { fields { int = int } }", "add label = \"NAME\""),
        ("filter { int = 1 }", "add label = \"NAME\""),
        ("label = thing, schema { fields { int = bigint } }", "declare it as int = \"int\""),
        ("label = thing, schema { fields { tags = string } }", "declare it as tags = \"array<string>\""),
        ("label = thing, schema { fields { codes = \"array<bigint>\" } }", "declare it as codes = \"array<int>\""),
        ("label = thing, schema { fields { text = \"array<string>\" } }", "declare it as text = \"string\""),
        ("label = thing, schema { fields { txt = string } }", "did you mean `text`?"),
        ("label = thing, filter { txt = a }", "did you mean `text`?"),
        ("label = thing, filter { int = seven }", "give a value of type int"),
        ("label = thing, filter { boolean = maybe }", "give a value of type boolean"),
        ("label = thing, split_size = 1048575", "write split_size = 1048576"),
        ("label = thing, page_size = 10001", "from 100 to 10000"),
        ("label = thing, page_size = 0", "from 100 to 10000"),
        ("label = thing, protocol = ftp", "`http`, `https`"),
        ("label = thing, time_zone = Mars", "Mars"),
    ];
    cases.iter().for_each(|(options, words)| graph.refuses(options, words));
    for key in ["host", "port", "graph_name"] {
        let job = job(graph.server.port(), "").replace(&format!("{key} ="), "other =") + TO_JSON;
        graph.site.run(&job).refused(1, &format!("key `{key}` is missing"));
    }
}

#[test]
fn without_a_label_each_one_of_a_type_is_a_table() {
    let Some(graph) = Graph::of_people(2) else { return };
    graph.add_thing();
    assert_eq!(graph.rows("parallelism = 4").len(), 4);
    assert_eq!(
        ["person", "thing", "knows"].map(|label| graph.site.text(&format!("out/{label}")).lines().count()),
        [2, 2, 0]
    );
    assert_eq!(names(&graph.site.output()[0]), ["~id", "~label", "age", "name"]);
    // The labels share one scan, also into partitions.
    let proxy = Proxy::http(graph.server.port());
    let scans = proxy.count("/vertices/shards");
    let sink = "sink { LocalFile { path = \"parts/${table_name}\", partition_by = [\"~label\"] } }";
    graph.site.run(&(job(proxy.port(), "label = person") + TO_JSON)).exits(0);
    let for_one = scans.matched();
    graph.site.run(&(job(proxy.port(), "") + sink)).exits(0);
    assert!(for_one > 0 && scans.matched() == 2 * for_one, "{for_one}, then {}", scans.matched());
    let folders = graph.site.files("parts").into_iter().map(|file| file.rsplit_once('/').unwrap().0.to_owned());
    assert_eq!(Vec::from_iter(folders), ["person/~label=person", "thing/~label=thing"]);
    assert_eq!(sorted(&graph.rows("label_type = EDGE"), "~label"), ["knows"]);
}

#[test]
fn pages_and_shards_give_each_element_of_the_label_once() {
    let Some(graph) = Graph::of_people(1050) else { return };
    graph.add_thing();
    let proxy = Proxy::http(graph.server.port());
    let [pages, shards] = ["limit=100 ", "split_size=2097152"].map(|words| proxy.count(words));
    let other_pages = proxy.count("limit=100&");
    for options in ["page_size = 100", "parallelism = 8, split_size = 2097152"] {
        let mut ids = sorted(&graph.site.rows(&job(proxy.port(), &format!("label = person, {options}"))), "~id");
        assert_eq!(ids.len(), 1050);
        ids.dedup();
        assert_eq!(ids.len(), 1050);
    }
    assert!(pages.matched() + other_pages.matched() >= 10 && shards.matched() > 0);
}

#[test]
fn a_stopped_job_is_restored_from_its_checkpoint() {
    let Some(graph) = Graph::of_people(600) else { return };
    let job = job(graph.server.port(), "label = person, page_size = 100");
    graph.site.write(
        "job.conf",
        format!("env {{ checkpoint.interval = 100 }}\n{job}sink {{ Console {{ log.print.delay.ms = 4 }} }}"),
    );
    let mut child = graph
        .site
        .command(&["seatunnel", "-c", "job.conf"])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut printed: Vec<_> = lines.by_ref().take(50).collect();
    std::process::Command::new("sh").args(["-c", &format!("kill -s TERM {}", child.id())]).status().unwrap();
    printed.extend(lines);
    assert!(child.wait().unwrap().code() == Some(1) && printed.len() < 600);
    let rest = graph.site.graphferry(&["seatunnel", "-c", "job.conf", "-r", "42"]).exits(0);
    assert_eq!(rest.counts(), [600, 600, 0]);
    let all =
        printed.iter().map(String::as_str).chain(rest.out.lines()).filter_map(|line| line.split_once("INSERT : "));
    assert_eq!(all.map(|(_, row)| row).collect::<std::collections::BTreeSet<_>>().len(), 600);
}

#[test]
fn retries_last_as_long_as_the_job_says() {
    let Some(graph) = Graph::of_people(2) else { return };
    let proxy = Proxy::http(graph.server.port());
    let cases = [("", "35s"), ("max_retries = 4, retry_backoff_ms = 1000, retry_backoff_max_ms = 3000", "9s")];
    for (options, time) in cases {
        graph.site.write("job.conf", job(proxy.port(), options) + TO_JSON);
        let native = graph.site.graphferry(&["convert", "job.conf"]).exits(0).out;
        assert!(native.replace(['\'', ' '], "").contains(&format!("retry_for:{time}")), "{native}");
    }
    for (options, code) in [("max_retries = 0", 1), ("", 0)] {
        proxy.heal();
        proxy.inject("/vertices/scan", When::Nth(1), Fault::CutReply);
        graph.site.run(&(job(proxy.port(), options) + TO_JSON)).exits(code);
    }
}

#[test]
fn https_the_login_and_the_graph_space_reach_the_server() {
    let Some(graph) = Graph::of_people(2) else { return };
    let proxy = Proxy::https(graph.server.port());
    let [login, space] = ["Basic YWRtaW46cGFzcw==", "/graphspaces/other/"].map(|words| proxy.count(words));
    let options = "protocol = https, username = \"YWRtaW4=\", password = \"cGFzcw==\", max_retries = 0";
    let job =
        |more| format!("env {{ shade.identifier = base64 }}\n{}", job(proxy.port(), &format!("{options}, {more}")));
    graph.site.run(&(job("") + TO_JSON)).says("certificate");
    let site = Site::new().with("SSL_CERT_FILE", proxy.ca_file().display());
    assert_eq!(site.rows(&job("graph_space = DEFAULT")).len(), 2);
    assert!(login.matched() > 0 && space.matched() == 0);
    site.run(&(job("graph_space = other") + TO_JSON));
    assert!(space.matched() > 0);
}

#[test]
fn a_back_end_without_shards_is_read_at_any_parallelism() {
    let Some(server) = HugeGraph::v1_7().graph_conf("backend=memory").graph_conf("serializer=text").start() else {
        return;
    };
    add_people(&server.rest(), 3);
    assert_eq!(Site::new().rows(&job(server.port(), "label = person, parallelism = 8")).len(), 3);
}
