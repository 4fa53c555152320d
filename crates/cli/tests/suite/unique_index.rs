//! A row that only the server refuses, which fails its whole batch without saying which row it was.

use graphferry_testkit::servers::HugeGraph;
use graphferry_testkit::suite::{Case, Element};
use serde_json::json;

fn a_conflict_rejects_only_its_row(server: HugeGraph) {
    let Some(server) = server.shared() else { return };
    let rest = server.rest();
    rest.post("schema/propertykeys", &json!({"name": "code", "data_type": "TEXT"}));
    rest.post(
        "schema/vertexlabels",
        &json!({"name": "item", "id_strategy": "CUSTOMIZE_NUMBER", "properties": ["code"]}),
    );
    rest.post(
        "schema/indexlabels",
        &json!({"name": "item_code", "base_type": "VERTEX_LABEL", "base_value": "item", "index_type": "UNIQUE", "fields": ["code"]}),
    );
    let taken = [(5000, "code-77"), (5001, "code-600")];
    for (id, code) in taken {
        rest.post("graph/vertices", &json!({"label": "item", "id": id, "properties": {"code": code}}));
    }

    let case = Case::new(crate::BINARY, server);
    let rows: String = (0..700).map(|id| format!("{id},code-{id}\n")).collect();
    case.write("item.csv", format!("id,code\n{rows}"));
    case.job(json!({"vertices": [{"label": "item", "table": "item.csv", "id": "id"}]}));
    let outcome = case.run("").finished(698, 2, 0);
    assert_eq!(outcome.rejected_lines(), ["item.csv:79", "item.csv:602"]);
    assert!(outcome.rejects[0]["reason"].as_str().unwrap().contains("Unique constraint"), "{}", outcome.rejects[0]);

    let loaded = (0..700).filter(|id| ![77, 600].contains(id)).map(|id| (id, format!("code-{id}")));
    let all = loaded.chain(taken.map(|(id, code)| (id, code.to_owned())));
    case.assert_holds(&all.map(|(id, code)| Element::vertex("item", id).with("code", code)).collect::<Vec<_>>());
}

#[test]
fn on_hugegraph_1_7() {
    a_conflict_rejects_only_its_row(HugeGraph::v1_7());
}

#[test]
fn on_hugegraph_1_5() {
    a_conflict_rejects_only_its_row(HugeGraph::v1_5());
}
