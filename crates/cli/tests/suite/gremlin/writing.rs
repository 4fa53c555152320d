//! What is particular to writing through Gremlin.

use graphferry_testkit::gremlin::{Client, reply};
use graphferry_testkit::proxy::{Fault, When};
use graphferry_testkit::servers::Gremlin;
use graphferry_testkit::suite::{Element, Remote, Target, assert_same};
use serde_json::{Value, json};

use super::Case;

fn load(case: &Case, rows: &[Value], mut mapping: Value, flags: &str) -> graphferry_testkit::suite::Outcome {
    case.write("item.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    (mapping["label"], mapping["table"], mapping["id"]) = ("item".into(), "item.jsonl".into(), "id".into());
    case.job(json!({"vertices": [mapping]}));
    case.run(flags)
}

pub fn hostile_text_stays_text(case: &mut Case) {
    // JanusGraph has no names with braces or double quotes.
    let name = if case.target.scheme() == "janusgraph" { "$x'`).drop()//\\" } else { "${x}'\"`).drop()//\\" };
    let (label, link, text) = (format!("v{name}"), format!("e{name}"), "${1+1} \"'` ');g.V().drop();//\\");
    let end = |id| json!({"label": label, "id": id});
    case.write("v.jsonl", json!({"id": text, name: text}).to_string());
    case.write("e.jsonl", json!({"from": text, "to": text, name: text}).to_string());
    let job = json!({
        "vertices": [{"label": label, "table": "v.jsonl", "id": "id"}],
        "edges": [{"label": link, "table": "e.jsonl", "from": end("from"), "to": end("to")}],
    });
    case.job(serde_json::from_str(&job.to_string().replace("${", "$${")).unwrap());
    let expected = [Element::vertex(&label, text), Element::edge(&link, (&label, text), (&label, text))];
    for flags in ["", "", "--mode replace"] {
        case.run(flags).finished(2, 0, 0);
        case.assert_holds(&expected.clone().map(|element| element.with(name, text)));
    }
    case.run("--mode delete").finished(2, 0, 0);
    case.assert_holds(&[]);
}

pub fn an_oversized_row_is_rejected_alone(case: &mut Case) {
    let note = |id: usize| "x".repeat(if id == 7 { 11 << 20 } else { 20_000 });
    let mut rows: Vec<_> = (0..20).map(|id| json!({"id": id.to_string(), "note": note(id)})).collect();
    rows.push(json!({"id": "y".repeat(100_000), "note": "short"}));
    let outcome = load(case, &rows, json!({}), "").finished(19, 2, 0);
    assert_eq!(outcome.rejected_lines(), ["item.jsonl:8", "item.jsonl:21"]);
    assert!(outcome.rejects[0]["reason"].as_str().unwrap().contains("too large"), "{}", outcome.rejects[0]["reason"]);
    let kept = (0..20).filter(|id| *id != 7).map(|id| Element::vertex("item", id).with("note", note(id)));
    case.assert_holds(&kept.collect::<Vec<_>>());
}

pub fn sets_keep_their_values(case: &mut Case) {
    let plain = json!({"types": {"tags": "set<string>"}});
    let item = |id, tags: Value| Element::vertex("item", id).with("tags", tags);
    // A first load of single values must not make the property a plain one.
    load(case, &[json!({"id": 1, "tags": ["a"]}), json!({"id": 2, "tags": ["b"]})], plain.clone(), "")
        .finished(2, 0, 0);
    load(case, &[json!({"id": 1, "tags": ["c", "d"]}), json!({"id": 2, "tags": []})], plain, "").finished(2, 0, 0);
    case.assert_holds(&[item(1, json!(["c", "d"])), item(2, Value::Null)]);

    let union = json!({"types": {"tags": "set<string>"}, "update": {"tags": "union"}});
    let outcome = load(case, &[json!({"id": 1, "tags": ["d", "e"]}), json!({"id": 1, "tags": ["f"]})], union, "");
    if case.target.scheme() == "cosmos" {
        outcome.exits(2);
    } else {
        outcome.finished(2, 0, 0);
        case.assert_holds(&[item(1, json!(["c", "d", "e", "f"])), item(2, Value::Null)]);
    }
}

pub fn prefixed_ids_are_remembered(case: &mut Case) {
    case.write("item.csv", "id\n1\n");
    case.write("shelf.csv", "id\n1\n");
    case.write("user.csv", "id\nuser:1\n");
    for files in ["user.csv", "[is]*.csv", "item.csv", "user.csv"] {
        case.command(&["copy", files, &case.url]).exits(0);
    }
    case.assert_holds(&["item", "shelf", "user"].map(|label| Element::vertex(label, format!("{label}:1"))));
}

pub fn edges_of_others_are_found_by_their_ends(case: &mut Case) {
    case.write("item.csv", "id\na\nb\n");
    case.command(&["copy", "item.csv", &case.url]).finished(2, 0, 0);
    let find = |id| {
        if case.target.scheme() == "janusgraph" {
            format!("V().has('graphferry_id','{id}')")
        } else {
            format!("V('{id}')")
        }
    };
    let id = if case.target.scheme() == "janusgraph" { "" } else { ".property(id,'theirs')" };
    case.target.groovy(&format!(
        "g.{}.addE('link').to(__.{}){id}.property('kind','old').count()",
        find("a"),
        find("b")
    ));
    case.write("link.csv", "from,to,weight\na,b,1\nb,a,2\n");
    let link = |from, to, weight| Element::edge("link", ("item", from), ("item", to)).with("weight", weight);
    let [a, b] = ["a", "b"].map(|id| Element::vertex("item", id));
    for _ in 0..2 {
        case.command(&["copy", "link.csv", &case.url]).finished(2, 0, 0);
        case.assert_holds(&[a.clone(), b.clone(), link("a", "b", 1).with("kind", "old"), link("b", "a", 2)]);
    }
}

/// TinkerGraph keeps the rows before the one that it refuses.
#[test]
fn a_refused_row_leaves_no_false_duplicates() {
    for server in [Gremlin::v3_4(), Gremlin::cosmos()] {
        let Some(server) = server.shared() else { return };
        let case = Case::new(crate::BINARY, server);
        // A name that starts with `~` is hidden, and so refused.
        let rows: Vec<_> = (0..50).map(|id| json!({"id": id, "~x": (id == 30).then_some(1), "stock": id})).collect();
        assert_eq!(
            load(&case, &rows, json!({}), "--mode insert").finished(49, 1, 0).rejected_lines(),
            ["item.jsonl:31"]
        );
        let kept = (0..50).filter(|id| *id != 30).map(|id| Element::vertex("item", id).with("stock", id));
        case.assert_holds(&kept.collect::<Vec<_>>());
    }
}

#[test]
fn each_server_gets_the_fastest_form_that_it_takes() {
    let forms = [(Gremlin::v3_4(), "GraphferryPut"), (Gremlin::neptune(), "unfold"), (Gremlin::gdb(), "addV")];
    for (server, form) in forms {
        let Some(server) = server.shared() else { return };
        let mut case = Case::new(crate::BINARY, server);
        let proxy;
        (proxy, case.url) = case.target.proxy();
        let (writes, in_form) = (proxy.count("stock"), proxy.count(form));
        let rows: Vec<_> = (0..2000).map(|id| json!({"id": id, "stock": id})).collect();
        load(&case, &rows, json!({}), "").finished(2000, 0, 0);
        assert!(
            (1..100).contains(&writes.matched()) && in_form.matched() >= writes.matched(),
            "{writes:?} {in_form:?}"
        );
    }
}

#[test]
fn a_form_that_passes_the_probe_and_then_fails_gives_way_to_chains() {
    let Some(server) = Gremlin::neptune().shared() else { return };
    let mut case = Case::new(crate::BINARY, server);
    let proxy;
    (proxy, case.url) = case.target.proxy();
    let refusal = Fault::Respond(|request| reply(request, 500, "not supported", None));
    let refused = proxy.inject("unfold", When::From(2), refusal);
    let rows: Vec<_> = (0..200).map(|id| json!({"id": id, "stock": id})).collect();
    load(&case, &rows, json!({}), "--mode insert").finished(200, 0, 0);
    assert!((1..20).contains(&refused.fired()), "{refused:?}");
    case.assert_holds(&(0..200).map(|id| Element::vertex("item", id).with("stock", id)).collect::<Vec<_>>());
}

#[test]
fn a_row_can_have_more_values_than_a_script_has_bindings() {
    let Some(server) = Gremlin::gdb().shared() else { return };
    let case = Case::new(crate::BINARY, server);
    for first in [100, 300] {
        let tags = Value::from_iter(first..first + 150);
        load(&case, &[json!({"id": 1, "tags": tags})], json!({"types": {"tags": "set<int>"}}), "").finished(1, 0, 0);
        case.assert_holds(&[Element::vertex("item", 1).with("tags", tags)]);
    }
}

/// As after a run that was killed, or that lost its connection.
#[test]
fn janusgraph_first_finishes_the_writes_under_way() {
    let Some(server) = Gremlin::janusgraph().shared() else { return };
    let case = Case::new(crate::BINARY, server);
    load(&case, &[json!({"id": "a"})], json!({}), "").finished(1, 0, 0);
    let port = case.target.port();
    let slow = std::thread::spawn(move || {
        let script = "graph.addVertex(label, 'item', 'graphferry_id', 'b'); Thread.sleep(2000)";
        Client::connect(port, None).unwrap().eval(script).unwrap();
    });
    while !slow.is_finished() && case.target.groovy("graph.openTransactions.any { it.hasModifications() }")[0] != true {
    }
    load(&case, &[json!({"id": "b"})], json!({}), "--mode insert").finished(0, 1, 0);
    slow.join().unwrap();
    case.assert_holds(&["a", "b"].map(|id| Element::vertex("item", id)));
}

#[test]
fn names_that_janusgraph_reserves_are_refused_before_any_write() {
    let Some(server) = Gremlin::janusgraph().shared() else { return };
    let case = Case::new(crate::BINARY, server);
    let copy = |vertex: &str, property: &str, edge: &str| {
        case.write("v.jsonl", json!({"~id": "a", "~label": vertex, property: 1}).to_string());
        case.write("e.jsonl", json!({"~from": "a", "~to": "a", "~label": edge}).to_string());
        case.command(&["copy", "*.jsonl", &case.url])
    };
    for (names, wrong) in [
        (["Key", "size", "link"], "`Key`"),
        (["item", "label", "link"], "`label`"),
        (["item", "a{b}", "link"], "`a{b}`"),
        (["item", "size", "edge"], "`edge`"),
        (["item", "size", "size"], "both an edge label and a property"),
    ] {
        let output = copy(names[0], names[1], names[2]).exits(2).output;
        assert!(output.contains(wrong), "{output}");
    }
    case.assert_holds(&[]);
    copy("vertex", "size", "link").finished(2, 0, 0);
}

/// JanusGraph stores `tags` as text, since an edge has it too. `prices` has single items, which are stored as text.
#[test]
fn a_second_load_of_lists_changes_nothing_and_both_verify() {
    for server in [Gremlin::v3_7(), Gremlin::janusgraph()].into_iter().filter_map(Gremlin::shared) {
        let case = Case::new(crate::BINARY, server);
        case.write(
            "item.csv",
            "~id,tags:list<string>,\"prices:list<decimal(5,2)>\"\n1,\"[\"\"a\"\"]\",[1.50]\n2,[],\n",
        );
        case.write("link.csv", "~from,~to,tags:list<string>\n1,2,[]\n");
        let [first, second] = [(); 2].map(|()| {
            case.command(&["copy", "*.csv", &case.url, "--verify"]).finished(3, 0, 0);
            case.target.read()
        });
        assert_same(&second, &first);
    }
}

#[test]
fn edges_with_ids_verify_beside_a_file_of_edges_without() {
    let Some(server) = Gremlin::v3_7().shared() else { return };
    let case = Case::new(crate::BINARY, server);
    case.write("item.csv", "~id\n1\n2\n");
    case.write("a.csv", "~from,~to,~label\n1,2,plain\n");
    case.write("b.csv", "~id,~from,~to,~label,n\nx,1,2,keyed,1\ny,1,2,keyed,2\n");
    case.command(&["copy", "*.csv", &case.url, "--verify"]).finished(5, 0, 0);
}

#[test]
fn an_edge_id_stays_with_its_ends() {
    let Some(server) = Gremlin::v3_4().shared() else { return };
    let case = Case::new(crate::BINARY, server);
    case.write("item.csv", "id\n1\n2\n");
    case.write("link.csv", "id,from,to\n7,1,2\n");
    case.command(&["copy", "*.csv", &case.url]).finished(3, 0, 0);
    case.write("link.csv", "id,from,to\n7,2,1\n8,2,1\n");
    let output = case.command(&["copy", "link.csv", &case.url]).exits(3).output;
    assert!(output.contains("the edge with the id `7` goes from `1` to `2`"), "{output}");
    assert_eq!(case.target.groovy("g.E(7L,8L).count()")[0]["@value"], 2);
}

#[test]
fn janusgraph_keeps_the_types_and_indexes_of_its_schema() {
    let Some(server) = Gremlin::janusgraph().shared() else { return };
    let mut case = Case::new(crate::BINARY, server);
    case.target.groovy(
        "m = graph.openManagement(); m.makePropertyKey('stock').dataType(Short).make()
        code = m.makePropertyKey('code').dataType(String).make()
        m.buildIndex('by_code' + code.longId(), Vertex).addKey(code).buildCompositeIndex(); m.commit()",
    );
    let rows = [json!({"id": "a", "stock": 1}), json!({"id": "b", "stock": 70_000})];
    case.url = format!("{}?key=stock", case.target.url());
    let output = load(&case, &rows, json!({}), "").exits(2).output;
    assert!(output.contains("composite index"), "{output}");

    case.url = format!("{}?key=code", case.target.url());
    for _ in 0..2 {
        assert_eq!(load(&case, &rows, json!({}), "").finished(1, 1, 0).rejects[0]["column"], "stock");
    }
    assert_eq!(
        case.target.groovy("g.V().has('code','a').values('stock')"),
        [json!({"@type": "gx:Int16", "@value": 1})]
    );
}

#[test]
fn a_graph_of_numeric_ids_refuses_text_before_any_write() {
    let Some(server) = Gremlin::v3_4().setting("GREMLIN_IDS", "LONG").shared() else { return };
    let case = Case::new(crate::BINARY, server);
    let output = load(&case, &[json!({"id": "a"})], json!({}), "").exits(2).output;
    assert!(output.contains("vertexIdManager=ANY"), "{output}");
    load(&case, &[json!({"id": 1})], json!({}), "").finished(1, 0, 0);
}
