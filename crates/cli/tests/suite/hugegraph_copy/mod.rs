//! Copies out of HugeGraph. A test that needs two servers takes 1.7 last, so that none waits for another in a ring.

mod dump;
mod nebula;
mod reading;
mod seeded;
mod spark;

use graphferry_testkit::proxy::{Fault, Proxy, When};
use graphferry_testkit::servers::{HugeGraph, Lease};
use graphferry_testkit::suite::Case;
use serde_json::json;

use self::dump::{assert_same, dump};

type Graph = Lease<HugeGraph>;

fn case(recipe: HugeGraph) -> Option<Case<Graph>> {
    Some(Case::new(crate::BINARY, recipe.shared()?))
}

/// The address of a target that is to get the seeded graph's parent label too.
fn with_parents(url: &str) -> String {
    format!("{url}?sub_labels=true")
}

#[track_caller]
fn says(output: &str, words: &str) {
    assert!(output.contains(words), "no `{words}` in:\n{output}");
}

/// Copies a graph of so many elements directly, and then through a bundle, with `options` in the address of its target.
fn copy_both_ways(from: &Case<Graph>, elements: usize, options: &str, prepare: impl Fn(&Graph)) {
    let Some(to) = HugeGraph::v1_7().shared() else { return };
    let original = dump(&from.target.rest());
    prepare(&to);
    from.command(&["copy", &from.url, &to.url()]).finished(elements, 0, 0);
    assert_same(&dump(&to.rest()), &original);

    to.rest().clear();
    from.command(&["copy", &from.url, "backup.graph"]).finished(elements, 0, 0);
    from.command(&["copy", "backup.graph", &format!("{}{options}", to.url())]).finished(elements, 0, 0);
    assert_same(&dump(&to.rest()), &original);
}

#[test]
fn air_routes_is_reproduced() {
    let Some((from, graph)) = crate::air_routes::copy(|| HugeGraph::v1_5().shared()) else { return };
    copy_both_ways(&from, graph.len(), "", |_| {});
}

#[test]
fn every_id_and_type_and_a_hub_are_reproduced() {
    let Some(from) = case(HugeGraph::v1_5()) else { return };
    let elements = seeded::create(&from.target.rest(), 100_000);
    copy_both_ways(&from, elements, "?sub_labels=true", |to| seeded::create_labels(&to.rest(), true));
}

#[test]
fn a_copy_of_a_copy_is_the_same_and_goes_back_into_its_own_graph() {
    let Some(first) = case(HugeGraph::v1_5()) else { return };
    let Some(second) = HugeGraph::v1_7().shared() else { return };
    let elements = seeded::create(&first.target.rest(), 10);
    let original = dump(&first.target.rest());
    let plan = first.command(&["plan", &first.url, &second.url()]).exits(0).output;
    says(&plan, "gives the vertices of `assigned` new ids; later loads find them by `_id`");
    says(&plan, "the parent label `near` of `near_day` is left out");
    for _ in 0..2 {
        first.command(&["copy", &first.url, &with_parents(&second.url())]).finished(elements, 0, 0);
    }
    first.command(&["copy", &second.url(), "backup.graph"]).finished(elements, 0, 0);

    first.target.rest().clear();
    for mode in ["upsert", "upsert", "replace"] {
        first.command(&["copy", "backup.graph", &with_parents(&first.url), "--mode", mode]).finished(elements, 0, 0);
        assert_same(&dump(&first.target.rest()), &original);
    }
    let alias = first.url.replace("127.0.0.1", "localhost");
    let refused = first.command(&["copy", &alias, &first.url, "--mode", "replace"]).exits(2);
    assert!(refused.output.contains("the source is the target"), "{}", refused.output);
}

#[test]
fn dates_do_not_shift_with_the_zone_of_a_server_that_has_a_password() {
    let recipe = HugeGraph::v1_5().password("tide7").java_option("-Duser.timezone=America/New_York");
    let Some(server) = recipe.start() else { return };
    let Some(to) = case(HugeGraph::v1_7()) else { return };
    let elements = seeded::create(&server.rest(), 10);
    server.rest().await_gremlin();
    to.command(&["copy", &server.url(), &with_parents(&to.url)]).finished(elements, 0, 0);
    let without_assigned =
        || dump(&to.target.rest()).into_iter().filter(|line| !line.contains("\"assigned\" ")).collect();
    let copy = without_assigned();
    to.target.rest().clear();
    seeded::create(&to.target.rest(), 10);
    assert_same(&copy, &without_assigned());

    let refused = to.command(&["copy", &server.url().replace("tide7", "tide8"), "no.graph"]).exits(2);
    assert!(refused.output.contains("refused the login") && !refused.output.contains("tide8"), "{}", refused.output);

    // The Gremlin server takes no token, so the zone must be named, and what it leaves open is rejected.
    let login = server.rest().post("auth/login", &json!({"user_name": "admin", "user_password": "tide7"}));
    let url = format!("hugegraph://127.0.0.1:{}/hugegraph?token={}", server.port(), login["token"].as_str().unwrap());
    let refused = to.command(&["copy", &url, "no.graph"]).exits(2);
    assert!(refused.output.contains("server_time_zone="), "{}", refused.output);
    let url = format!("{url}&server_time_zone=America/New_York");
    let outcome =
        to.command(&["copy", &url, "day.csv", "--label", "day", "--rejects", "rejects.jsonl"]).finished(54, 6, 0);
    assert!(outcome.rejects.iter().any(|reject| reject["row"]["date_single"] == "2023-11-05 01:30:00.000"));
    let days = std::fs::read_to_string(to.path("day.csv")).unwrap();
    assert!(days.contains("1970-01-01T00:00:00Z,day,label,1970-01-01T00:00:00Z\n"), "{days}");

    // Nor does a filter drop them in silence when their column is not read.
    let source = format!("{url}&filter.date_single=1970-01-01T00:00:00Z");
    let days = json!([{"label": "day", "exclude": ["date_single"]}]);
    to.write("job.yaml", json!({"source": source, "target": "ids.csv", "vertices": days}).to_string());
    to.run("").finished(1, 6, 0);
}

#[test]
fn a_copy_between_servers_scans_once_and_resumes_in_mid_scan() {
    let Some(from) = case(HugeGraph::v1_5()) else { return };
    let Some(to) = HugeGraph::v1_7().shared() else { return };
    let elements = seeded::create(&from.target.rest(), 12_000);
    let proxy = Proxy::http(from.target.port());
    let source = format!("{}?page_size=500", from.target.url_through(proxy.port()));
    from.write("job.yaml", json!({"source": source, "target": with_parents(&to.url())}).to_string());

    let scans = proxy.count("/scan?");
    from.command(&["plan", "job.yaml"]).exits(0);
    assert_eq!(scans.matched(), 0);

    let held = proxy.inject("page_limit=500", When::From(24), Fault::LoseReply);
    let mut run = from.start("--memory 16MiB --parallel 1");
    assert!(run.runs_until(|| held.fired() > 0 && to.rest().scan("edges").next().is_some()), "{}", run.wait().output);
    run.kill();
    proxy.heal();
    from.resume("--parallel 3").finished(elements, 0, 0);
    assert_same(&dump(&to.rest()), &dump(&from.target.rest()));
}
