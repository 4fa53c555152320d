//! gdbreader and gdbwriter, as DataWorks documents them, on TinkerPop 3.4.13.

use std::process::Stdio;
use std::time::Duration;

use graphferry_testkit::servers::{Gremlin, Lease};
use serde_json::{Value, json};

use crate::{Plugin, Site, dataworks, datax, printed, with};

/// A graph, which is the connection `testGDB` of a folder to run jobs in.
pub struct Graph {
    pub server: Lease<Gremlin>,
    pub site: Site,
}

impl Graph {
    pub fn new() -> Option<Self> {
        Self::on(Gremlin::v3_4())
    }

    fn on(recipe: Gremlin) -> Option<Self> {
        let graph = Self { server: recipe.shared()?, site: Site::new() };
        graph.site.connections(json!({"testGDB": graph.url()}));
        Some(graph)
    }

    pub fn url(&self) -> String {
        self.server.url().replace("gremlin:", "gdb:")
    }

    /// Each element as `id label key=value:Type …`, and an edge with its ends. `start` is `V` or `E`.
    pub fn all(&self, start: &str) -> Vec<String> {
        let script = format!(
            "g.{start}().toList().collect {{ e -> ([e.id(), e.label()] + (e instanceof Edge ? [e.outVertex().id(), e.inVertex().id()] : []) \
             + e.properties().collect {{ it.key() + '=' + it.value() + ':' + it.value().getClass().simpleName }}.sort()).join(' ') }}.sort()"
        );
        self.server.groovy(&script).iter().map(|line| line.as_str().unwrap().to_owned()).collect()
    }

    pub fn load(&self, lines: &str, writer: Plugin, code: i32) -> crate::Outcome {
        self.site.run(&dataworks(self.site.lines(lines), writer), code)
    }

    pub fn read(&self, kind: &str, labels: &[&str], columns: &[&str], code: i32) -> crate::Outcome {
        self.site.run(&dataworks(reader(kind, labels, columns), printed()), code)
    }

    fn fill(&self) {
        self.server.groovy(
            "a = graph.addVertex(T.id, 'a', T.label, 'person', 'age', 30, 'size', 0.1f, 'ok', true, 'code', '12')
             a.property(VertexProperty.Cardinality.set, 'name', 'tom'); a.property(VertexProperty.Cardinality.set, 'name', 'j\"k')
             b = graph.addVertex(T.id, 'b', T.label, 'person', 'code', 'x'); b.property(VertexProperty.Cardinality.set, 'name', 'ann')
             c = graph.addVertex(T.id, '3', T.label, 'tool', 'age', 5L)
             a.addEdge('uses', c, T.id, 'e1', 'weight', 0.5d); a.addEdge('knows', b, T.id, 'e2'); 1",
        );
    }
}

/// Each column is `columnType`, then for a property its name and type.
fn reader(kind: &str, labels: &[&str], columns: &[&str]) -> Plugin<'static> {
    let column = |column: &&str| match Vec::from_iter(column.split(' '))[..] {
        [kind, name, ty] => json!({"columnType": kind, "name": name, "type": ty}),
        _ => json!({"columnType": column, "name": "any", "type": "string"}),
    };
    let columns = Vec::from_iter(columns.iter().map(column));
    ("gdb", json!({"datasource": "testGDB", "labelType": kind, "labels": labels, "column": columns}))
}

/// Each column is `columnType` and value, then for a property its name and type.
pub fn writer(kind: &str, columns: &[&str], more: Value) -> Plugin<'static> {
    let column = |column: &&str| {
        let words = Vec::from_iter(column.split(' '));
        json!({"columnType": words[0], "value": words[1], "name": words.get(2).unwrap_or(&"id"), "type": words.get(3).unwrap_or(&"string")})
    };
    let columns = Vec::from_iter(columns.iter().map(column));
    ("gdb", with(json!({"datasource": "testGDB", "labelType": kind, "label": "l", "column": columns}), more))
}

pub const KEY: &str = "primaryKey #{0}";
pub const ENDS: [&str; 2] = ["srcPrimaryKey #{1}", "dstPrimaryKey #{2}"];

#[test]
fn the_reader_takes_some_labels_or_all() {
    let Some(graph) = Graph::new() else { return };
    graph.fill();
    let keys = ["primaryKey id long", "primaryLabel"];
    assert_eq!(graph.read("VERTEX", &[], &keys, 0).rows(), ["3|tool", "a|person", "b|person"]);
    assert_eq!(
        graph.read("VERTEX", &["tool", "none"], &keys, 0).says("no vertices with the label `none`").rows(),
        ["3|tool"]
    );
    graph.read("VERTEX", &["Tool"], &keys, 0).counts(0, 0);
    let ends = [
        "primaryKey",
        "primaryLabel",
        "srcPrimaryKey",
        "srcPrimaryLabel",
        "dstPrimaryKey",
        "dstPrimaryLabel",
        "edgeProperty weight double",
    ];
    assert_eq!(
        graph.read("EDGE", &[], &ends, 0).rows(),
        ["e1|uses|a|person|3|tool|0.5", "e2|knows|a|person|b|person|null"]
    );
}

#[test]
fn the_reader_converts_properties_or_rejects_the_record() {
    let Some(graph) = Graph::new() else { return };
    graph.fill();
    let read =
        |column: &str, code| graph.read("VERTEX", &[], &["primaryKey", &format!("vertexProperty {column}")], code);
    assert_eq!(read("age int", 0).rows(), ["3|5", "a|30", "b|null"]);
    assert_eq!(read("age double", 0).rows(), ["3|5.0", "a|30.0", "b|null"]);
    assert_eq!(read("age string", 0).rows(), ["3|5", "a|30", "b|null"]);
    assert_eq!(read("size float", 0).rows(), ["3|null", "a|0.1", "b|null"]);
    assert_eq!(read("ok boolean", 0).rows(), ["3|null", "a|true", "b|null"]);
    assert_eq!(read("code long", 3).counts(3, 1).says("`x`").rows(), ["3|null", "a|12"]);
    read("size long", 3).counts(3, 1);
    assert_eq!(read("name string", 0).says("`name` has several values").rows(), ["3|null", "a|tom", "b|ann"]);
}

#[test]
fn json_properties_are_read_and_load_back() {
    let Some(graph) = Graph::new() else { return };
    graph.fill();
    let vertices = graph.read("VERTEX", &[], &["primaryKey", "primaryLabel", "vertexJsonProperty"], 0);
    assert_eq!(vertices.rows()[0], r#"3|tool|{"properties":[{"k":"age","t":"long","v":"5","c":"single"}]}"#);
    assert!(
        vertices.rows()[1].contains(
            r#"{"k":"name","t":"string","v":"tom","c":"set"},{"k":"name","t":"string","v":"j\"k","c":"set"}"#
        )
    );
    assert!(vertices.rows()[2].contains(r#"{"k":"name","t":"string","v":"ann","c":"single"}"#));
    let edges = graph.read(
        "EDGE",
        &[],
        &["primaryKey", "srcPrimaryKey", "dstPrimaryKey", "primaryLabel", "edgeJsonProperty"],
        0,
    );
    assert_eq!(
        edges.rows(),
        [r#"e1|a|3|uses|{"properties":[{"k":"weight","t":"double","v":"0.5"}]}"#, r#"e2|a|b|knows|{"properties":[]}"#]
    );

    let before = [graph.all("V"), graph.all("E")];
    graph.server.clear();
    graph.load(
        &vertices.rows().join("\n"),
        writer("VERTEX", &[KEY, "vertexJsonProperty #{2}"], json!({"label": "#{1}"})),
        0,
    );
    graph.load(
        &edges.rows().join("\n"),
        writer("EDGE", &[KEY, ENDS[0], ENDS[1], "edgeJsonProperty #{4}"], json!({"label": "#{3}"})),
        0,
    );
    assert_eq!([graph.all("V"), graph.all("E")], before);

    let bad = [
        r#"{"properties":[{"k":"n","t":"int","v":"1.5"}]}"#,
        r#"{"properties":[{"k":"n","t":"date","v":"1"}]}"#,
        "{",
        "{}",
    ];
    let lines = Vec::from_iter(bad.iter().enumerate().map(|(id, json)| format!("x{id}|{json}")));
    graph.load(&lines.join("\n"), writer("VERTEX", &[KEY, "vertexJsonProperty #{1}"], json!({})), 3).counts(4, 4);
}

#[test]
fn templates_give_labels_names_and_values_of_each_type() {
    let Some(graph) = Graph::new() else { return };
    let types = ["int", "long", "float", "double", "string"].map(|ty| format!("vertexProperty #{{1}} {ty} {ty}"));
    let others = [
        KEY,
        "vertexProperty #{2} b boolean",
        "vertexProperty test-#{0}-test1-#{3}-${0} k#{1}",
        "vertexProperty #{1}0 tens long",
    ];
    let columns = Vec::from_iter(types.iter().map(String::as_str).chain(others));
    let lines = "北京|7|true|\\N|p\nb|x|true|c|p\n|7|true|c|p\nd|7|true|c|\n";
    graph.load(lines, writer("VERTEX", &columns, json!({"label": "#{4}"})), 3).counts(4, 3);
    let wanted = "北京 p b=true:Boolean double=7.0:Double float=7.0:Float int=7:Integer k7=test-北京-test1--${0}:String long=7:Long \
        string=7:String tens=70:Long";
    assert_eq!(graph.all("V"), [wanted]);

    graph.server.clear();
    let numbers = ("stream", json!({"sliceRecordCount": 1, "column": [{"type": "long", "value": 5}]}));
    graph.site.run(&datax(numbers, writer("VERTEX", &["primaryKey ${0}"], json!({}))), 0);
    assert_eq!(graph.server.groovy("g.V().id()"), ["5"]);
    let limited = writer("VERTEX", &[KEY, "vertexProperty #{1} p"], json!({"maxStringLengthLimit": 2}));
    graph.load("ab|cd\nabc|d\nb|cde\n", limited, 3).counts(3, 2).says("more than 2 characters");
}

#[test]
fn each_write_mode_has_its_way_with_a_stored_id() {
    // The second has GDB's limits, and takes no script that could show the types.
    for recipe in [Gremlin::v3_4(), Gremlin::gdb()] {
        let Some(graph) = Graph::on(recipe) else { return };
        let columns = [KEY, "vertexProperty #{1} x", "vertexProperty #{2} y", "vertexSetProperty #{3} tags"];
        let load = |lines, mode: Value, code| {
            graph.load(lines, writer("VERTEX", &columns, json!({ "writeMode": mode })), code)
        };
        let values = |key: &str| graph.server.groovy(&format!("g.V('a').values('{key}').order()"));
        let stored = || json!(["x", "y", "tags"].map(values));
        load("a|1|2|t\na|3|4|u\n", Value::Null, 3).counts(2, 1);
        load("a|5|6|v\n", json!("INSERT"), 3).counts(1, 1).says("already exists");
        load("a|5|6|v\nb|1|1|t\n", json!("SKIP"), 0).counts(2, 0);
        assert_eq!(stored(), json!([["1"], ["2"], ["t"]]));
        load("a|7||w\na|8|\\N|t\na|||\n", json!("MERGE"), 0).counts(3, 0);
        assert_eq!(stored(), json!([["8"], ["2"], ["t", "w"]]));
        // With `none`, an id must be unique among all labels.
        graph.load("a\n", writer("VERTEX", &[KEY], json!({"label": "other", "writeMode": "MERGE"})), 3).counts(1, 1);

        let edges =
            |mode| writer("EDGE", &[KEY, ENDS[0], ENDS[1], "edgeProperty #{3} w"], json!({ "writeMode": mode }));
        graph.load("e|a|b|1\ne|b|a|2\nf|a|nobody|1\n", edges("INSERT"), 3).counts(3, 2);
        graph.load("e|a|b|3\n", edges("MERGE"), 0);
        graph.load("e|a|b\n", writer("EDGE", &[KEY, ENDS[0], ENDS[1]], json!({"label": "other"})), 3).counts(1, 1);
        assert_eq!(graph.read("EDGE", &["l"], &["primaryKey", "edgeProperty w string"], 0).rows(), ["e|3"]);
    }
}

#[test]
fn the_login_reaches_the_server_and_the_error_limit_counts_its_refusals() {
    let Some(graph) = Graph::on(Gremlin::gdb()) else { return };
    let (user, password) = graph.server.login().unwrap();
    let login = json!({"datasource": null, "host": "127.0.0.1", "port": graph.server.port(), "username": user, "password": password});
    // The second time both records are dirty.
    for code in [0, 1] {
        let job = dataworks(graph.site.lines("a\na\n"), writer("VERTEX", &[KEY], login.clone()));
        graph.site.run(&with(job, json!({"setting": {"errorLimit": {"record": "1"}}})), code);
    }
    let reading = with(reader("VERTEX", &[], &["primaryKey"]).1, login);
    assert_eq!(graph.site.run(&dataworks(("gdb", reading.clone()), printed()), 0).rows(), ["a"]);
    let wrong = dataworks(("gdb", with(reading, json!({"password": "not-this-one"}))), printed());
    assert!(!graph.site.run(&wrong, 2).all.contains("not-this-one"));
}

#[test]
fn the_layouts_join_a_label_prefix_differently() {
    let Some(graph) = Graph::new() else { return };
    let rules = json!({"idTransRule": "labelPrefix", "srcIdTransRule": "labelPrefix", "srcLabel": "l", "dstIdTransRule": "none"});
    for (layout, joint) in [(dataworks as fn(Plugin, Plugin) -> Value, "-"), (datax, "")] {
        graph.server.clear();
        let edges = layout(
            graph.site.lines(&format!("9|1|l{joint}1\n")),
            writer("EDGE", &[KEY, ENDS[0], ENDS[1]], rules.clone()),
        );
        graph.site.run(&edges, 2).says("vertices");
        let vertices = writer("VERTEX", &[KEY], json!({"idTransRule": "labelPrefix"}));
        graph.site.run(&layout(graph.site.lines("1\n\\N\n"), vertices), 3).counts(2, 1);
        graph.site.lines(&format!("9|1|l{joint}1\n"));
        graph.site.run(&edges, 0);
        assert_eq!(graph.all("E"), [format!("l{joint}9 l l{joint}1 l{joint}1")]);
    }
}

#[test]
fn an_edge_without_an_id_gets_a_uuid_that_a_resume_keeps() {
    let Some(graph) = Graph::new() else { return };
    graph.fill();
    let ids = || graph.server.groovy("g.E().hasLabel('l').id()");
    graph.load("|a|b\n|a|b\nown|a|b\n", writer("EDGE", &[KEY, ENDS[0], ENDS[1]], json!({})), 0).counts(3, 0);
    assert_eq!(
        graph.server.groovy(
            "g.E().hasLabel('l').id().toList().findAll { it != 'own' }.collect { '' + UUID.fromString(it).version() }"
        ),
        ["4"; 2]
    );

    let job = dataworks(graph.site.lines(&"-|a|b\n".repeat(600)), writer("EDGE", &ENDS, json!({})));
    graph.site.write("job.json", job.to_string());
    let mut run = graph.site.command(&["run", "job.json", "--rate", "200"]).stderr(Stdio::null()).spawn().unwrap();
    while ids().len() < 20 {
        assert!(run.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    run.kill().unwrap();
    run.wait().unwrap();
    graph.site.call(&["resume", "--rate", "100000"], 0).counts(600, 0);
    assert_eq!(ids().len(), 603);
    graph.site.run(&job, 0);
    assert_eq!(ids().len(), 1203);
}

#[test]
fn a_wrong_declaration_is_refused_at_its_line() {
    let site = Site::new();
    site.connections(json!({"testGDB": "gdb://127.0.0.1:1", "db": "mysql://u@127.0.0.1:1/d"}));
    let reading = |columns: &[&str], more| dataworks(("gdb", with(reader("VERTEX", &[], columns).1, more)), printed());
    let key = ["primaryKey"];
    for missing in ["labelType", "labels", "column"] {
        site.refuses(&reading(&key, json!({ missing: null })), "parameter", &format!("`{missing}` is missing"));
    }
    let server = json!({"datasource": null, "host": "127.0.0.1", "username": "u", "password": "p"});
    for missing in ["host", "username", "password"] {
        let job = reading(
            &key,
            with(json!({"host": "127.0.0.1", "username": "u", "password": "p"}), json!({ missing: null })),
        );
        site.refuses(
            &serde_json::from_str(&job.to_string().replace("datasource", "guid")).unwrap(),
            "parameter",
            &format!("`{missing}` is missing"),
        );
    }
    site.write("job.json", reading(&key, server).to_string());
    site.call(&["convert", "job.json"], 0).says("gdb://127.0.0.1:8182");
    site.refuses(&reading(&key, json!({"labelType": "vertex"})), "labelType", "VERTEX, EDGE");
    site.refuses(&reading(&["srcPrimaryKey"], json!({})), "srcPrimaryKey", "vertexJsonProperty");
    site.refuses(&reading(&["vertexProperty a date"], json!({})), "date", "boolean");
    site.refuses(
        &reading(&["vertexProperty a int", "vertexJsonProperty"], json!({})),
        "vertexJsonProperty",
        "keep either",
    );
    let edges = dataworks(reader("EDGE", &[], &["edgeJsonProperty", "edgeProperty a int"]), printed());
    site.refuses(&edges, "edgeProperty", "keep either");
    for missing in ["name", "type", "columnType"] {
        let column =
            with(json!({"name": "a", "type": "int", "columnType": "vertexProperty"}), json!({ missing: null }));
        site.refuses(&reading(&key, json!({"column": [column]})), "{", &format!("`{missing}` is missing"));
    }

    let cases: [(&str, &[&str], Value, &str, &str); 16] = [
        ("VERTEX", &[KEY], json!({"datasource": null}), "parameter", "is missing"),
        ("VERTEX", &[KEY], json!({"datasource": "gone"}), "gone", "connections.yaml"),
        ("VERTEX", &[KEY], json!({"datasource": "db"}), "\"db\"", "no gdb:// connection"),
        ("VERTEX", &[KEY], json!({"label": ""}), "parameter", "`label` is missing"),
        ("EDGE", &ENDS, json!({"label": null}), "parameter", "`label` is missing"),
        ("VERTEX", &[KEY], json!({"labelType": null}), "parameter", "`labelType` is missing"),
        ("VERTEX", &[KEY], json!({"writeMode": "merge"}), "writeMode", "INSERT, MERGE, SKIP"),
        ("VERTEX", &[KEY], json!({"idTransRule": "labelprefix"}), "idTransRule", "none, labelPrefix"),
        ("VERTEX", &["vertexProperty #{0}"], json!({}), "\"column\"", r#""columnType": "primaryKey""#),
        ("VERTEX", &["primaryKey #{0} id long"], json!({}), "long", r#""type": "string""#),
        ("VERTEX", &[KEY, "vertexProperty #{3}"], json!({}), "#{3}", "no column 3"),
        ("VERTEX", &[KEY, "vertexProperty #{1} p date"], json!({}), "date", "boolean"),
        (
            "VERTEX",
            &[KEY, "vertexJsonProperty #{1}", "vertexJsonProperty #{2}"],
            json!({}),
            "vertexJsonProperty",
            "already",
        ),
        ("EDGE", &[ENDS[0]], json!({}), "\"column\"", r#""columnType": "dstPrimaryKey""#),
        ("EDGE", &ENDS, json!({"srcIdTransRule": "labelPrefix", "srcLabel": ""}), "srcIdTransRule", "needs `srcLabel`"),
        ("EDGE", &ENDS, json!({"dstIdTransRule": "labelPrefix"}), "dstIdTransRule", "needs `dstLabel`"),
    ];
    for (kind, columns, more, at, words) in cases {
        site.refuses(&dataworks(site.lines("a|b|c\n"), writer(kind, columns, more)), at, words);
    }
}
