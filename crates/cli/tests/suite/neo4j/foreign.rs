//! Graphs that others have written.

use graphferry_testkit::suite::targets::Bundle;
use graphferry_testkit::suite::{Element, Target, assert_same};
use serde_json::{Value, json};

use super::{Case, ask, case, export, items, old};

const GRAPH: &str =
    "CREATE (a:airport:hub {id: 'x', mixed: 5, size: 2.5, `~id`: 'own', place: point({x: 1.5, y: 2, z: -3}),
        stay: duration({months: -14, days: 3, seconds: -1, nanoseconds: 7}), opens: time('09:30:00.5-03:30'),
        fine: localdatetime('1960-01-01T00:00:00.000000001'),
        seen: [datetime('2024-10-27T02:30:00+01:00[Europe/Zurich]'), datetime('2024-01-01T00:00:00+05:45')]}),
    (b:airport {mixed: '5', size: 1, place: point({longitude: 8.5, latitude: 47.25})}), (c {note: 'bare'}),
    (a)-[:route {day: 1}]->(b), (a)-[:route {day: 1}]->(b), (b)-[:airport]->(c), (c)-[:route]->(c)";

/// All that the database holds, but for what a load adds to identify elements.
fn content(case: &Case) -> Value {
    let own =
        |x: &str| format!("[key IN keys({x}) WHERE NOT key STARTS WITH '_' | [replace(key, '~~', '~'), {x}[key]]]");
    let nodes = format!("MATCH (n) WHERE NOT n:_Graphferry RETURN [l IN labels(n) WHERE l <> 'vertex'], {}", own("n"));
    let edges = format!("MATCH (a)-[r]->(b) RETURN [type(r), toString(a.size), toString(b.size)], {}", own("r"));
    let mut rows = [nodes, edges].map(|cypher| case.target.driver().run(&cypher)).concat();
    rows.iter_mut().flatten().for_each(|list| list.as_array_mut().unwrap().sort_by_key(Value::to_string));
    rows.sort_by_key(|row| json!(row).to_string());
    json!(rows)
}

fn is_backed_up_and_restored(mut case: Case) {
    ask(&case, GRAPH);
    ask(&case, "CREATE INDEX by_size FOR (n:airport) ON (n.size)");
    let (before, bundle) = (content(&case), export(&case, 8));
    let exported = bundle.read();
    let hub = exported.iter().find(|element| element.label == "hub").unwrap();
    for (name, text) in [
        ("place", json!("SRID=9157;POINT Z(1.5 2 -3)")),
        ("stay", json!("P-14M3DT-0.999999993S")),
        ("opens", json!("09:30:00.500-03:30")),
        ("fine", json!("1960-01-01T00:00:00.000000001")),
        ("seen", json!(["2024-10-27T01:30:00Z[Europe/Zurich]", "2024-01-01T00:00:00+05:45"])),
    ] {
        assert_eq!(hub.properties[name], text);
    }
    let mixed: Vec<_> =
        exported.iter().filter(|it| it.label == "airport").filter_map(|it| it.properties.get("mixed")).collect();
    assert!(mixed.contains(&&json!("5")) && mixed.contains(&&json!("\"5\"")), "{mixed:?}");

    case.target.clear();
    for _ in 0..2 {
        case.command(&["copy", &bundle.url(), &case.url]).finished(8, 0, 0);
        // The node without a label has no `id` of its own, so there it holds ours.
        ask(&case, "MATCH (n:vertex) SET n._kept = n.id REMOVE n.id");
        assert_eq!(content(&case), before);
        ask(&case, "MATCH (n:vertex) SET n.id = n._kept REMOVE n._kept");
    }
    assert_eq!(
        ask(&case, "SHOW INDEXES YIELD name, properties WHERE name = 'by_size'"),
        json!([["by_size", ["size"]]])
    );
    assert_same(&export(&case, 8).read(), &exported);
}

#[test]
fn a_backup_of_neo4j_5_keeps_everything() {
    case().into_iter().for_each(is_backed_up_and_restored);
}

#[test]
fn a_backup_of_neo4j_4_keeps_everything() {
    old().into_iter().for_each(|old| is_backed_up_and_restored(Case::new(crate::BINARY, old)));
}

/// Only the server can tell a date from its text, or 1 from 1.0.
fn keeps_mixed_types(mut case: Case) {
    let values = "[1, 1.0, 9007199254740993, 0.0 / 0, 'NaN', '2024-03-01', date('2024-03-01'), [date('2024-03-01')], [], \
                  [0.5, -1.0 / 0], localtime('09:30'), time('09:30+01:00'), localdatetime('2024-03-01T09:30'), \
                  datetime('2024-03-01T09:30[Europe/Zurich]'), duration('P1M'), point({x: 1, y: 2}), null]";
    let numbers = "[0.5, 1, 1.0]";
    ask(&case, &format!("UNWIND range(0, 16) AS n CREATE (:item {{n: n, mixed: {values}[n], number: {numbers}[n]}})"));
    let content = |case: &Case| {
        ask(case, "MATCH (x:item) RETURN x.mixed, x.mixed = toStringOrNull(x.mixed), toString(x.number) ORDER BY x.n")
    };
    let (before, bundle) = (content(&case), export(&case, 17));
    case.target.clear();
    case.command(&["copy", &bundle.url(), &case.url]).finished(17, 0, 0);
    assert_eq!(content(&case), before);

    let rows = [r#"{"binary": "aGk="}"#, r#"{"a": "b"}"#, "100000000000000000001", "[0.5, 9007199254740993]", "1e30"];
    let rows = rows.iter().zip(1..).map(|(json, id)| format!("{id},\"{}\"\n", json.replace('"', "\"\"")));
    let mapping = json!({"label": "other", "types": {"mixed": "json"}, "options": {"type.mixed": "any"}});
    case.target.clear();
    items(&case, format!("id,mixed\n{}", rows.collect::<String>()), mapping);
    assert_eq!(case.run("").finished(2, 3, 0).rejected_lines(), ["item.csv:3", "item.csv:4", "item.csv:5"]);
    assert_eq!(ask(&case, "MATCH (x:other) RETURN x.mixed ORDER BY x.id"), json!([["aGk="], [1e30]]));
    let bundle = Bundle::default();
    case.command(&["copy", &case.url, &bundle.url()]).exits(0);
    assert!(bundle.read().iter().any(|it| it.properties["mixed"] == r#"{"binary":"aGk="}"#));
}

#[test]
fn a_property_of_several_types_keeps_them_in_neo4j_5() {
    case().into_iter().for_each(keeps_mixed_types);
}

#[test]
fn a_property_of_several_types_keeps_them_in_neo4j_4() {
    old().into_iter().for_each(|old| keeps_mixed_types(Case::new(crate::BINARY, old)));
}

#[test]
fn a_node_with_several_labels_stays_one_whatever_gives_the_ids() {
    let Some(mut case) = case() else { return };
    ask(&case, "CREATE (:item:sale {id: 1})-[:link]->(:item {id: 2})");
    let (source, bundle) = (format!("{}?id_property=id", case.url), Bundle::default());
    case.command(&["copy", &source, &bundle.url()]).finished(4, 0, 0);
    let vertices = [("item", 1), ("sale", 1), ("item", 2)].map(|(label, id)| Element::vertex(label, id).with("id", id));
    assert_same(&bundle.read(), &[&vertices[..], &[Element::edge("link", ("item", 1), ("item", 2))]].concat());

    ask(&case, "CREATE (:store {id: 2})");
    let output = case.command(&["copy", &source, &bundle.url()]).exits(2).output;
    assert!(output.contains("`id` must be unique in the whole graph, but `2` is not"), "{output}");

    // This load records that the ids of `item` hold only within it.
    items(&case, "id\n3\n", json!({}));
    case.run("").finished(1, 0, 0);
    let bundle = export(&case, 6);
    case.target.clear();
    case.command(&["copy", &bundle.url(), &case.url]).finished(6, 0, 0);
    let nodes = "MATCH (n) WHERE NOT n:_Graphferry RETURN n.id, size(labels(n)) ORDER BY n.id";
    assert_eq!(ask(&case, nodes), json!([[1, 2], [2, 1], [2, 1], [3, 1]]));
}

#[test]
fn what_others_add_to_our_labels_is_exported_too() {
    let Some(case) = case() else { return };
    case.write("item.csv", "id,stock\n1,10\n2,20\n");
    case.write("link.csv", "from,to\n1,2\n");
    let item = json!({"label": "item", "table": "item.csv", "id": "id", "types": {"stock": "byte"}});
    case.job(json!({"vertices": [item], "edges": [{"label": "link", "table": "link.csv"}]}));
    case.run("").finished(3, 0, 0);
    let added = "MATCH (a:item {id: 1}), (b:item {id: 2}) SET b:sale \
                 CREATE (a)-[:link]->(b), (c:item {stock: 1000}), (c)-[:link]->(a) RETURN id(c)";
    let keyless = format!("neo4j-{}", ask(&case, added)[0][0]);
    let link = |from: &str, to| Element::edge("link", ("item", from), ("item", to));
    let vertices = [("item", "1", 10), ("item", "2", 20), ("sale", "2", 20), ("item", &keyless, 1000)];
    let vertices = vertices.map(|(label, id, stock)| Element::vertex(label, id).with("stock", stock));
    assert_same(&export(&case, 7).read(), &[&vertices[..], &[link("1", 2), link("1", 2), link(&keyless, 1)]].concat());
}

#[test]
fn a_property_can_give_the_ids_and_a_label_be_read_alone() {
    let Some(case) = case() else { return };
    ask(&case, "CREATE (:store {code: 1})-[:sells]->(:item {code: 1}), (:item {code: 2})");
    let source = format!("{}?id_property=code", case.url);
    let bundle = Bundle::default();
    case.command(&["copy", &source, &bundle.url()]).finished(4, 0, 0);
    let vertices = [("store", 1), ("item", 1), ("item", 2)]
        .map(|(label, id)| Element::vertex(label, format!("{label}:{id}")).with("code", id));
    let edge = Element::edge("sells", ("store", "store:1"), ("item", "item:1"));
    assert_same(&bundle.read(), &[&vertices[..], &[edge]].concat());

    case.command(&["copy", &source, "item.csv", "--label", "item"]).finished(2, 0, 0);
    let output = case.command(&["copy", &source, "x.csv", "--label", "itme"]).exits(2).output;
    assert!(output.contains("did you mean `item`"), "{output}");
}

#[test]
fn a_load_is_told_which_property_identifies_their_vertices() {
    let Some(case) = case() else { return };
    ask(&case, "CREATE CONSTRAINT FOR (n:item) REQUIRE n.sku IS UNIQUE");
    ask(&case, "CREATE (:item {sku: '1', zip: '007', made: date('2020-01-01')}), (:item {sku: '2'})");

    // Its one unique property is enough to find the ends of edges.
    case.write("link.csv", "from,to\n1,2\n1,3\n");
    let end = |id| json!({"label": "item", "id": id});
    case.job(json!({"edges": [{"label": "link", "table": "link.csv", "from": end("from"), "to": end("to")}]}));
    case.run("").finished(1, 1, 0);

    let rows = "id,zip\n1,0042\n3,8000\n";
    items(&case, rows, json!({}));
    let output = case.run("").exits(2).output;
    assert!(output.contains("id_property: sku"), "{output}");
    items(&case, rows, json!({"options": {"id_property": "sku"}}));
    case.run("").finished(2, 0, 0);
    items(&case, rows, json!({}));
    case.run("").finished(2, 0, 0);
    let stored = ask(&case, "MATCH (n:item) RETURN n.sku, n.zip, n.made.year, size(keys(n)) ORDER BY n.sku");
    assert_eq!(stored, json!([["1", "0042", 2020, 3], ["2", null, null, 1], ["3", "8000", null, 2]]));
}
