//! What holds for rows at any target.

use serde_json::json;

use crate::suite::workload::Workload;
use crate::suite::{Case, Element, Target};

pub fn bad_rows_are_rejected_and_their_neighbours_load(case: &mut Case<impl Target>) {
    let mut text =
        "id,stock,note\n1,10,\"two\nlines\"\n2,lots,a\n3,30,b\n4,3000000000,c\n5,50,d,surplus\n6,-1,e\n".to_owned();
    text.extend((7..100).map(|id| format!("{id},{id},f\n")));
    case.write("item.csv", text);
    let item =
        json!({"label": "item", "table": "item.csv", "id": "id", "types": {"stock": "int"}, "where": "stock >= 0"});
    case.job(json!({"vertices": [item]}));

    let outcome = case.run("").finished(95, 3, 1);
    assert_eq!(outcome.rejected_lines(), ["item.csv:4", "item.csv:6", "item.csv:7"]);
    for (reject, value) in outcome.rejects.iter().zip(["lots", "3000000000"]) {
        assert_eq!((&reject["table"], &reject["column"]), (&json!("item"), &json!("stock")), "{reject}");
        assert!(reject["reason"].as_str().unwrap().contains(value), "{reject}");
        assert!(reject["row"].to_string().contains(value), "{reject}");
    }
    assert!(outcome.rejects[2]["row"].to_string().contains("surplus"), "{}", outcome.rejects[2]);

    let item = |id, stock, note| Element::vertex("item", id).with("stock", stock).with("note", note);
    let mut expected = vec![item(1, 10, "two\nlines"), item(3, 30, "b")];
    expected.extend((7..100).map(|id| item(id, id, "f")));
    case.assert_holds(&expected);
}

pub fn a_second_run_changes_nothing(case: &mut Case<impl Target>) {
    let workload = Workload::write(case, 100, 0);
    let first = workload.check(case, case.run(""));
    let second = workload.check(case, case.run(""));
    assert_eq!(first.report["tables"], second.report["tables"]);
}
