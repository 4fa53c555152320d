//! Loads into a HugeGraph whose schema somebody else made.

use graphferry_testkit::servers::HugeGraph;
use graphferry_testkit::suite::{Case, Element};
use serde_json::json;

#[test]
fn a_text_key_of_another_label_keeps_the_spelling_of_numbers() {
    let Some(server) = HugeGraph::v1_7().shared() else { return };
    let case = Case::new(crate::BINARY, server);
    for (label, row) in [("tool", "1,beta"), ("library", "2,1.50")] {
        case.write("rows.csv", format!("id,version\n{row}\n"));
        case.job(json!({"vertices": [{"label": label, "table": "rows.csv"}]}));
        case.run("").finished(1, 0, 0);
    }
    let tool = Element::vertex("tool", 1).with("version", "beta".to_owned());
    case.assert_holds(&[tool, Element::vertex("library", 2).with("version", "1.50".to_owned())]);
}

#[test]
fn shuffled_key_parts_and_impossible_stubs_are_refused_before_any_write() {
    let Some(server) = HugeGraph::v1_7().shared() else { return };
    let rest = server.rest();
    for name in ["aisle", "shelf", "note"] {
        rest.post("schema/propertykeys", &json!({"name": name, "data_type": "TEXT"}));
    }
    let key = ["aisle", "shelf"];
    rest.post("schema/vertexlabels", &json!({"name": "bin", "primary_keys": key, "properties": key}));
    rest.post(
        "schema/vertexlabels",
        &json!({"name": "item", "id_strategy": "CUSTOMIZE_NUMBER", "properties": ["note"]}),
    );
    let case = Case::new(crate::BINARY, server);

    case.write("bin.csv", "aisle,shelf\na,b\n");
    case.job(json!({"vertices": [{"label": "bin", "table": "bin.csv", "id": ["shelf", "aisle"], "properties": []}]}));
    case.run("").exits(2);

    case.write("item.csv", "id,note\n1,x\n");
    case.write("link.csv", "from,to\n1,2\n");
    let end = |id| json!({"label": "item", "id": id});
    let edges = json!({"label": "link", "table": "link.csv", "from": end("from"), "to": end("to")});
    case.job(json!({"vertices": [{"label": "item", "table": "item.csv"}], "edges": [edges]}));
    case.run("--dangling stub").exits(2);
    case.assert_holds(&[]);
}
