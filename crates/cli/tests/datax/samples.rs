//! The tools' own sample jobs, with only their connection details and blanks filled in.

use graphferry_testkit::corpus::Corpus;
use graphferry_testkit::standin::maxcompute::{Datum, MaxCompute};
use serde_json::{Value, json};

use crate::gdb::{ENDS, Graph, KEY, writer};

const TWO_LABELS: &str =
    "a = graph.addVertex(T.id, 'a', T.label, 'label1', 'age', 30); b = graph.addVertex(T.id, 'b', T.label, 'label2')
    c = graph.addVertex(T.id, 'c', T.label, 'other'); a.addEdge('label1', b, T.id, 'e', 'name', 'n', 'weight', 0.5d)
    a.addEdge('other', c, T.id, 'f'); 1";

/// DataWorks' page on GDB. `None` means that the test has been reported as skipped.
fn page() -> Option<String> {
    let page = std::fs::read_to_string(graphferry_testkit::repository().join("../shared/specs/dataworks-gdb.txt"));
    page.inspect_err(|_| graphferry_testkit::skip("../shared/specs is not there")).ok()
}

/// The properties in such JSON, whose order is the server's.
fn entries(json: &str) -> Vec<String> {
    let all: Value = serde_json::from_str(json).unwrap();
    let mut entries = Vec::from_iter(all["properties"].as_array().unwrap().iter().map(Value::to_string));
    entries.sort();
    entries
}

#[test]
fn the_samples_of_json_properties_are_written_and_read_back() {
    let Some(page) = page() else { return };
    let samples = Vec::from_iter(page.split('`').filter(|part| part.starts_with('{') && part.contains("properties")));
    let [of_vertex, of_edge, written] = samples[..] else { panic!("{samples:?}") };
    let Some(graph) = Graph::new() else { return };
    let vertices = writer("VERTEX", &[KEY, "vertexJsonProperty #{1}"], json!({}));
    graph.load(&format!("a|{of_vertex}\nb|{written}\n"), vertices, 0);
    // An edge has no sets, so `c` means nothing there.
    let with_set = r#"{"properties":[{"k":"name","t":"string","v":"x","c":"set"}]}"#;
    let edges = writer("EDGE", &[KEY, ENDS[0], ENDS[1], "edgeJsonProperty #{3}"], json!({}));
    graph.load(&format!("e|a|b|{of_edge}\nf|a|b|{with_set}\n"), edges, 0);
    assert_eq!(
        graph.all("V"),
        ["a l name=jack:String name=tom:String sex=male:String", "b l age=20:Integer name=tom:String sex=male:String"]
    );
    assert_eq!(graph.all("E"), ["e l a b name=tom:String sex=male:String", "f l a b name=x:String"]);
    for (kind, column, sample) in [("VERTEX", "vertexJsonProperty", of_vertex), ("EDGE", "edgeJsonProperty", of_edge)] {
        let read = graph.read(kind, &["l"], &["primaryKey", column], 0);
        assert_eq!(entries(&read.rows()[0][2..]), entries(sample));
    }
}

#[test]
fn the_samples_of_dataworks_run() {
    let Some(page) = page() else { return };
    let samples = Vec::from_iter(
        page.split("\n{\n").skip(1).map(|rest| format!("{{\n{}\n}}", rest.split_once("\n}\n").unwrap().0)),
    );
    let [read_vertices, read_edges, write_vertices, write_edges] = &samples[..] else { panic!("four samples") };
    let Some(graph) = Graph::new() else { return };
    let odps = MaxCompute::start();
    graph.site.connections(json!({"testGDB": graph.url(), "_ODPS": odps.url_of("")}));
    let run = |sample: &str, table: &str| {
        let job =
            sample.replace("gdb-xxxxxx.aliyuncs.com", "127.0.0.1").replace("8182", &graph.server.port().to_string());
        assert!(!job.contains("aliyun"));
        graph.site.write("job.json", job.replace(r#""table":"""#, &format!(r#""table":"{table}""#)));
        graph.site.call(&["run", "job.json"], 0)
    };
    graph.server.groovy(TWO_LABELS);
    assert_eq!(run(read_vertices, "").rows(), ["a\tlabel1\t30", "b\tlabel2\tnull"]);
    assert_eq!(run(read_edges, "").rows(), ["e\tlabel1\ta\tlabel1\tb\tlabel2\t0.5"]);

    graph.server.clear();
    odps.create("people", &["id bigint", "age bigint", "credit string"], &[]);
    let person = |id, credit: &str| vec![Datum::Long(id), Datum::Long(30), credit.into()];
    odps.overwrite("people", "", vec![person(1, "good"), person(2, ""), person(1, "twice")]);
    run(write_vertices, "people").counts(3, 1);
    assert_eq!(
        graph.all("V"),
        ["person-1 person person_age=30:Integer person_credit=good:String", "person-2 person person_age=30:Integer"]
    );
    graph.server.groovy("graph.addVertex(T.id, 'software-x', T.label, 'software'); 1");
    odps.create("uses", &["id bigint", "who bigint", "what string", "since bigint", "name string", "n bigint"], &[]);
    odps.overwrite(
        "uses",
        "",
        vec![vec![Datum::Long(9), Datum::Long(1), "x".into(), Datum::Long(2020), "tom".into(), Datum::Long(4)]],
    );
    run(write_edges, "uses").counts(1, 0);
    let edge = "use-9 use person-1 software-x id=4:Long person_regist_software_name=tom:String person_use_software_time=2020:Long";
    assert_eq!(graph.all("E"), [edge]);
}

#[test]
fn the_corpus_runs() {
    let Some(graph) = Graph::new() else { return };
    let Some(corpus) = Corpus::copy("datax", graph.site.path("corpus")) else { return };
    assert_eq!(corpus.files(&[".json"]).len(), 6);
    let odps = MaxCompute::start();
    let reader = json!({
        "odpsServer": format!("http://127.0.0.1:{}/api", odps.port()), "project": MaxCompute::PROJECT,
        "accessId": MaxCompute::ID, "accessKey": MaxCompute::SECRET, "table": "t", "column": ["*"],
    });
    let (port, reader) = (graph.server.port().to_string(), format!(r#""odpsreader", "parameter": {reader}"#));
    let run = |job: &str| {
        let changes = [
            ("10.218.145.24", "127.0.0.1"),
            ("gdb-endpoint", "127.0.0.1"),
            ("8182", &port),
            ("\"odpsreader\"", &reader),
        ];
        graph.site.call(&["datax", corpus.point(job, &changes).to_str().unwrap()], 0)
    };
    graph.server.groovy(TWO_LABELS);
    assert_eq!(run("gdbreader-doc-vertex.json").rows(), ["a\tlabel1\t30", "b\tlabel2\tnull"]);
    assert_eq!(run("gdbreader-doc-edge.json").rows(), ["e\tlabel1\ta\tlabel1\ta\tlabel1\tn\t0.5"]);
    assert_eq!(run("gdbreader-template.json").rows(), ["e\tlabel1\ta\tlabel1\ta\tlabel1\tn\t0.5"]);

    graph.server.clear();
    run("gdbwriter-doc-vertex.json").counts(1000, 0);
    let shapes = "g.V().toList().countBy { it.values('vertex_propKey').collect { it.getClass().simpleName }.sort().join(' ') + ' ' + it.value('vertex_propKey2').getClass().simpleName }.toString()";
    assert_eq!(graph.server.groovy(shapes), ["[Long String String:1000]"]);
    graph
        .server
        .groovy("(1..100).each { graph.addVertex(T.id, 'person-' + it); graph.addVertex(T.id, 'book-' + it) }; 1");
    run("gdbwriter-doc-edge.json").counts(1000, 0);
    assert_eq!(graph.all("E").len(), 1000);

    graph.server.clear();
    graph
        .server
        .groovy("graph.addVertex(T.id, 'test-srcLabel-from-id-c'); graph.addVertex(T.id, 'test-dstLabel-to-id-4'); 1");
    odps.create("t", &["a string", "b string", "c string", "d bigint", "e string", "f boolean"], &[]);
    odps.overwrite(
        "t",
        "",
        vec![vec!["a".into(), "b".into(), "c".into(), Datum::Long(4), "e".into(), Datum::Bool(true)]],
    );
    run("gdbwriter-template.json").counts(1, 0);
    let edge = "test-label-test-a test-label test-srcLabel-from-id-c test-dstLabel-to-id-4 booleanProp=true:Boolean intProp=4:Integer \
        strValue-c-key=strValue-c-value:String";
    assert_eq!(graph.all("E"), [edge]);
}
