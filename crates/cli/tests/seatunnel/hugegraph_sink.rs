//! HugeGraph as a sink.

use serde_json::{Value, json};

use crate::hugegraph_source::{Graph, add_key};
use crate::{Run, fake, sorted};

const PERSON: &str = "{ type = VERTEX, label = person, idStrategy = PRIMARY_KEY, idFields = [name] }";

fn load(graph: &Graph, source: &str, options: &str) -> Run {
    graph.site.run(&format!("{source}sink {{ HugeGraph {{ {}, {options} }} }}", graph.place()))
}

fn properties(elements: &[Value], label: &str) -> Vec<Value> {
    let mut own: Vec<_> =
        elements.iter().filter(|it| it["label"] == label).map(|it| it["properties"].clone()).collect();
    own.sort_by_key(Value::to_string);
    own
}

#[test]
fn the_corpus_jobs_write_it() {
    let Some(graph) = Graph::of_people(0) else { return };
    let jobs = [("vertex", 100), ("edge", 50), ("multi_mapping", 25), ("multi_mapping_edge_first", 25)];
    for (job, rows) in jobs {
        let Some(counts) = graph.run_corpus(&format!("fake_to_hugegraph_{job}")) else { return };
        assert_eq!(counts, [rows, rows, 0]);
    }
    assert_eq!((graph.rest.vertices().len(), graph.rest.edges().len()), (150, 100));
}

#[test]
fn the_schema_is_created_and_vertices_come_before_edges() {
    let Some(graph) = Graph::new() else { return };
    let mappings = r#"check_vertex = true, mappings = [
        { type = EDGE, label = visited, frequency = MULTIPLE, sortKeys = [at], fieldMapping { at = day }, properties = [at]
          sourceConfig { label = person, idFields = [name] }, targetConfig { label = city, idFields = [zip] }, timeZone = "Asia/Shanghai" }
        { type = VERTEX, label = person, idStrategy = PRIMARY_KEY, idFields = [name], ignored = [zip, at], nullValues = ["-"]
          valueMapping { sex { M = male } }, notNullableKeys = [age], userdata { by = etl } }
        { type = VERTEX, label = city, idStrategy = CUSTOMIZE_NUMBER, idFields = [zip], properties = [zip] } ]"#;
    let fields = "name = string, age = tinyint, sex = string, zip = string, at = date";
    let source = fake(
        fields,
        &[r#"[a, 7, M, "10", "2024-03-01"]"#, r#"[a, 7, M, "10", "2024-03-02"]"#, r#"[b, 8, "-", "10", "2024-03-01"]"#],
    );
    assert_eq!(load(&graph, &source, mappings).exits(0).counts(), [3, 3, 0]);
    let people = properties(&graph.rest.vertices(), "person");
    assert_eq!(people, [json!({"name": "a", "age": 7, "sex": "male"}), json!({"name": "b", "age": 8})]);
    let days = ["2024-03-01", "2024-03-01", "2024-03-02"].map(|day| format!("{day} 00:00:00.000"));
    assert_eq!(sorted(&properties(&graph.rest.edges(), "visited"), "day"), days);
    assert_eq!(sorted(&graph.rest.edges(), "inV"), ["10"; 3]);
    let label = graph.rest.get("schema/vertexlabels/person");
    assert_eq!((&label["nullable_keys"], &label["user_data"]["by"]), (&json!(["sex"]), &json!("etl")));
    assert_eq!(graph.rest.get("schema/propertykeys/age")["data_type"], "INT");
}

#[test]
fn text_takes_the_stored_types_and_what_does_not_fit_is_rejected() {
    let Some(graph) = Graph::new() else { return };
    for (name, ty, cardinality) in
        [("name", "TEXT", "SINGLE"), ("n", "INT", "SINGLE"), ("born", "DATE", "SINGLE"), ("tags", "INT", "LIST")]
    {
        add_key(&graph.rest, name, ty, cardinality);
    }
    let label = json!({"name": "person", "id_strategy": "PRIMARY_KEY", "primary_keys": ["name"], "properties": ["name", "n", "born", "tags"]});
    graph.rest.post("schema/vertexlabels", &label);
    let rows = [r#"[a, "1", "01.03.2024", "[1, 2]", x]"#, r#"[b, "x", "01.03.2024", "[]", x]"#];
    let source = fake("name = string, n = string, born = string, tags = string, other = string", &rows);
    let legacy = "schema_config { type = VERTEX, label = person, idStrategy = PRIMARY_KEY, idFields = [name], mapping { dateFormat = \"dd.MM.yyyy\" } }";
    load(&graph, &source, legacy).refused(2, "unknown property `other`");
    assert_eq!(load(&graph, &source, &format!("ignored_fields = [other], {legacy}")).exits(3).counts(), [2, 1, 1]);
    let person = json!({"name": "a", "n": 1, "born": "2024-03-01 08:00:00.000", "tags": [1, 2]});
    assert_eq!(properties(&graph.rest.vertices(), "person"), [person]);
    load(&graph, &source, &legacy.replace("= person", "= persn")).refused(2, "did you mean `person`?");
    load(&graph, &source, &legacy.replace("PRIMARY_KEY", "AUTOMATIC")).refused(2, "write idStrategy = \"PRIMARY_KEY\"");
}

#[test]
fn row_kinds_strategies_and_drop_data_change_what_is_stored() {
    let Some(graph) = Graph::of_people(0) else { return };
    graph.rest.await_gremlin();
    let run = |rows: &[&str], options: &str| {
        load(&graph, &fake("name = string, age = int", rows), options).exits(0);
        sorted(&properties(&graph.rest.vertices(), "person"), "age").join(" ")
    };
    let plain = format!("mappings = [{PERSON}]");
    assert_eq!(run(&["[a, 1]", "[b, 2]", "UPDATE_BEFORE[a, 1]", "UPDATE_AFTER[a, 3]", "DELETE[b]"], &plain), "3");
    assert_eq!(run(&["[a, 4]"], &plain.replace("[name]", "[name], updateStrategies { age = SUM }")), "7");
    assert_eq!(run(&["[c, 5]"], &format!("data_save_mode = DROP_DATA, {plain}")), "5");
}

#[test]
fn edges_create_their_end_labels_unfold_and_dangle_unless_checked() {
    let Some(graph) = Graph::new() else { return };
    let ends = "sourceConfig { label = user, idFields = [a] }, targetConfig { label = tag, idFields = [b] }";
    let mappings = format!(
        "mappings = [{{ type = EDGE, label = has, {ends}, unfoldTarget = true }}, \
         {{ type = VERTEX, label = tag, idStrategy = CUSTOMIZE_STRING, idFields = [b], unfold = true, ignored = [a] }}, \
         {{ type = VERTEX, label = event, idStrategy = AUTOMATIC, properties = [a] }}]"
    );
    let source = fake("a = string, b = string", &[r#"[u, "[x, y]"]"#]);
    load(&graph, &source, &format!("check_vertex = true, {mappings}")).exits(3);
    assert_eq!(graph.rest.edges().len(), 0);
    load(&graph, &source, &mappings).exits(0);
    assert_eq!(sorted(&graph.rest.edges(), "inV"), ["x", "y"]);
    assert_eq!(sorted(&graph.rest.vertices(), "label"), ["event", "event", "tag", "tag"]);
}

#[test]
fn a_graph_is_cloned_by_its_reserved_columns() {
    let Some(graph) = Graph::of_people(2) else { return };
    let source = format!("source {{ HugeGraph {{ {} }} }}\n", graph.place());
    let mapping = PERSON.replace("label = person", "label = twin, source_table = \"hugegraph.person\"");
    load(&graph, &source, &format!("mappings = [{mapping}]")).exits(0);
    assert_eq!(properties(&graph.rest.vertices(), "twin"), properties(&graph.rest.vertices(), "person"));
    let source = format!("source {{ HugeGraph {{ {}, label = knows, label_type = EDGE }} }}\n", graph.place());
    let ends = r#"sourceConfig { label = twin, idFields = ["~source_id"] }, targetConfig { label = twin, idFields = ["~target_id"] }"#;
    load(&graph, &source, &format!("check_vertex = true, mappings = [{{ type = EDGE, label = again, {ends} }}]"))
        .exits(0);
    let edge = graph.rest.edges().into_iter().find(|edge| edge["label"] == "again").unwrap();
    assert_eq!((&edge["outV"], &edge["properties"]), (&json!("2:p0"), &json!({"weight": 1.5})));
}
