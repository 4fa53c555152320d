//! How a graph is read: which labels, by which path, and with which filters.

use std::fmt::Write;

use graphferry_testkit::proxy::{Fault, Proxy, When};
use graphferry_testkit::servers::HugeGraph;
use graphferry_testkit::suite::targets::Bundle;
use graphferry_testkit::suite::{Case, Element, Target, assert_same};
use serde_json::json;

use super::{Graph, case, says, seeded};

const PARTS: usize = 4000;
const SHOPS: usize = 900;

/// Many parts with long keys that start alike, and a few shops. Gives the elements.
fn fill(case: &Case<impl Target>) -> Vec<Element> {
    let (mut parts, mut shops, mut all) = ("id,size\n".to_owned(), "id,size\n".to_owned(), Vec::new());
    for (label, count, rows) in [("part", PARTS, &mut parts), ("shop", SHOPS, &mut shops)] {
        for n in 0..count {
            writeln!(rows, "{label}-of-the-catalog-{n:04},{}", n % 10).unwrap();
            all.push(Element::vertex(label, format_args!("{label}-of-the-catalog-{n:04}")).with("size", n % 10));
        }
    }
    case.write("part.csv", parts);
    case.write("shop.csv", shops);
    case.command(&["copy", "*.csv", &case.url]).finished(all.len(), 0, 0);
    all
}

/// Copies to a bundle, which must then hold `expected`, and gives what the run printed.
#[track_caller]
fn export(case: &Case<impl Target>, url: &str, flags: &[&str], expected: &[Element]) -> String {
    let bundle = Bundle::default();
    let outcome = case.command(&[&["copy", url, &bundle.url()], flags].concat()).finished(expected.len(), 0, 0);
    assert_same(&bundle.read(), expected);
    outcome.output
}

#[test]
fn a_small_label_is_listed_and_a_large_one_scanned() {
    let Some(case) = case(HugeGraph::v1_7()) else { return };
    let all = fill(&case);
    let (parts, shops) = all.split_at(PARTS);
    says(&export(&case, &case.url, &["--label", "shop"], shops), "through the label index, since");
    says(&export(&case, &case.url, &["--label", "part"], parts), "in one parallel scan");
    says(&export(&case, &format!("{}?read=index&page_size=1000", case.url), &[], &all), "as `read=index` says");
    says(&export(&case, &format!("{}?read=scan", case.url), &["--label", "shop"], shops), "in one parallel scan");
}

#[test]
fn a_slow_range_is_cut_for_idle_threads_and_a_busy_server_is_spared() {
    let Some(case) = case(HugeGraph::v1_7()) else { return };
    let all = fill(&case);
    let proxy = Proxy::http(case.target.port());
    let url = format!("{}?page_size=100&split_size=1000000000", case.target.url_through(proxy.port()));
    let ranges = proxy.count("&page=&page_limit=16 ");
    export(&case, &url, &["--parallel", "3"], &all);
    assert!(ranges.matched() > 2, "{ranges:?}");

    let busy = proxy.inject("/scan?", When::Every(20), Fault::Answer(graphferry_testkit::hugegraph::busy_reply()));
    export(&case, &url, &["--parallel", "8"], &all);
    assert!(busy.fired() > 0);

    // The rows that `insert` refuses are known by their place, so both readings must agree.
    proxy.heal();
    case.command(&["copy", &format!("{}?filter.size=3", case.url), "some.graph"]).exits(0);
    case.command(&["copy", &url, "some.graph", "--mode", "insert", "--parallel", "3"]).exits(3);
    export(&case, "some.graph", &[], &all);
}

#[test]
fn a_back_end_without_shards_is_listed() {
    let Some(case) = case(HugeGraph::v1_7().graph_conf("backend=memory").graph_conf("serializer=text")) else { return };
    let all = fill(&case);
    says(&export(&case, &case.url, &[], &all), "since the back end has no shards");
}

#[test]
fn a_page_ends_elsewhere_if_its_token_would_not_fit_a_request() {
    let Some(case) = case(HugeGraph::v1_7()) else { return };
    let ids = ["a".to_owned(), "b".to_owned(), "c".repeat(9000), "d".repeat(9000)];
    case.write("item.csv", format!("id\n{}\n", ids.join("\n")));
    case.command(&["copy", "item.csv", &case.url]).finished(4, 0, 0);
    export(&case, &format!("{}?page_size=1", case.url), &[], &ids.map(|id| Element::vertex("item", id)));
}

fn query(case: &Case<Graph>, options: &str, sql: &str) -> String {
    let output = case.command(&["query", &format!("{}?{options}", case.url), sql, "--format", "csv", "--quiet"]);
    output.exits(0).output
}

#[test]
fn filters_need_no_index_and_ids_can_be_the_servers() {
    let Some(case) = case(HugeGraph::v1_7()) else { return };
    seeded::create(&case.target.rest(), 20);
    let ids = |options, label: &str| query(&case, options, &format!(r#"select "~id" as id from {label} order by 1"#));
    assert_eq!(ids("filter.page=7", "tracked").lines().count(), 2);
    assert_eq!(ids("filter.page=2&filter.code=A:B", "airport"), "id\nA:B\n");
    assert_eq!(ids("filter.page=3&filter.code=A:B", "airport"), "id\n");
    assert_eq!(ids("filter.date_single=2023-11-05T01:30:00-04:00", "numbered"), "id\n-1\n");
    let with_item = r#"select "~id" as id from numbered where array_has(boolean_list, true) order by 1"#;
    assert_eq!(ids("filter.boolean_list=true", "numbered"), query(&case, "read=scan", with_item));
    assert_eq!(ids("filter.page=2&ids=server", "airport"), "id\n5:A`:B\n");
    assert_eq!(ids("filter.page=1&ids=server", "flight").lines().count(), 2);

    let job = json!({"label": "airport", "properties": ["page"], "where": "code = '9'"});
    case.write("job.yaml", json!({"source": case.url, "target": "out.csv", "vertices": [job]}).to_string());
    case.run("").finished(1, 0, 59);
    assert_eq!(
        std::fs::read_to_string(case.path("out.csv")).unwrap(),
        "~id,~label,~scope,page:Int\n9,airport,label,9\n"
    );
}

#[test]
fn what_is_unknown_or_of_the_wrong_type_exits_2_with_the_nearest_names() {
    let Some(case) = case(HugeGraph::v1_7()) else { return };
    seeded::create_labels(&case.target.rest(), false);
    let cases = [
        ("h", "airport", "did you mean `hugegraph`?"),
        ("", "airprot", "did you mean `airport`?"),
        ("?filter.cdoe=A", "airport", "did you mean `code`?"),
        ("?filter.cdoe=A", "", "did you mean `code`?"),
        ("?filter.page=seven", "airport", "cannot be `seven`: `page` is int"),
        ("?filter.page=3000000000", "", "`page` is int"),
        ("?read=indx", "", "did you mean `index`?"),
        ("?read=index", "unused", "`unused` has a TTL or no label index"),
        ("?server_time_zone=Mars", "", "`server_time_zone` cannot be `Mars`"),
    ];
    for (more, label, words) in cases {
        let url = format!("{}{more}", case.url);
        let flags = if label.is_empty() { vec![] } else { vec!["--label", label] };
        says(&case.command(&[&["copy", &url, "no.graph"], &flags[..]].concat()).exits(2).output, words);
    }
    assert!(!case.path("no.graph").exists());
}

#[test]
fn a_dangling_edge_is_backed_up_and_one_with_an_impossible_end_is_rejected() {
    let Some(case) = case(HugeGraph::v1_7()) else { return };
    let rest = case.target.rest();
    seeded::create_labels(&rest, false);
    let edge = |to: &str| json!({"label": "after_airport", "outV": "5:AUS", "outVLabel": "airport", "inV": to, "inVLabel": "gate", "properties": {}});
    rest.post("graph/edges/batch?check_vertex=false", &json!([edge("6:1T"), edge("6:29")]));
    let bundle = Bundle::default();
    let outcome = case.command(&["copy", &case.url, &bundle.url(), "--rejects", "rejects.jsonl"]).finished(1, 1, 0);
    assert_eq!(outcome.rejects[0]["row"]["~to"], "6:29");
    assert_same(&bundle.read(), &[Element::edge("after_airport", ("airport", "AUS"), ("gate", 29))]);
}

#[test]
fn a_split_label_outlives_a_restart_and_one_whose_parent_is_forgotten_is_only_read() {
    let Some(mut case) = case(HugeGraph::v1_7()) else { return };
    let vertices = [("country", 1), ("continent", 2), ("airport", 3)];
    let mut all = vertices.map(|(label, id)| Element::vertex(label, id)).to_vec();
    case.write("nodes.csv", "~id,~label\n1,country\n2,continent\n3,airport\n");
    case.command(&["copy", "nodes.csv", &case.url]).finished(3, 0, 0);
    for (label, options) in [("contains", ""), ("serves", "?sub_labels=true")] {
        let file = format!("{label}.csv");
        case.write(&file, format!("~from,~to,~label\n1,3,{label}\n2,3,{label}\n"));
        case.command(&["copy", &file, &format!("{}{options}", case.url)]).finished(2, 0, 0);
        all.extend(vertices[..2].iter().map(|&from| Element::edge(label, from, vertices[2])));
    }
    let rest = case.target.rest();
    rest.post("schema/edgelabels", &json!({"name": "near", "edgelabel_type": "PARENT"}));
    let mut sub = json!({"name": "borders", "source_label": "country", "target_label": "continent"});
    (sub["edgelabel_type"], sub["parent_label"]) = ("SUB".into(), "near".into());
    rest.post("schema/edgelabels", &sub);
    case.write("borders.csv", "~from,~to,~label\n1,2,borders\n");
    case.command(&["copy", "borders.csv", &case.url]).finished(1, 0, 0);
    all.push(Element::edge("borders", vertices[0], vertices[1]));

    case.target.kill();
    case.target.restart();
    rest.await_gremlin();
    says(&rest.request("GET", "schema", None).unwrap_err().to_string(), "single vertex label pair");

    case.command(&["copy", "contains.csv", &case.url]).finished(2, 0, 0);
    for file in ["serves.csv", "borders.csv"] {
        says(&case.command(&["copy", file, &case.url]).exits(2).output, "has forgotten the parent of label");
    }
    export(&case, &case.url, &[], &all);
    export(&case, &format!("{}?read=index", case.url), &[], &all);

    // The cure that the refusal names.
    case.command(&["copy", &case.url, "backup.graph"]).finished(8, 0, 0);
    rest.clear();
    case.command(&["copy", "backup.graph", &case.url]).finished(8, 0, 0);
    case.assert_holds(&all);
    assert!(rest.schema()["edgelabels"].as_array().unwrap().iter().all(|label| label["edgelabel_type"] == "NORMAL"));
}
