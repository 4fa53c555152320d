//! A public graph, copied with no job file. The figures are those published with it.

use std::collections::BTreeMap;

use graphferry_testkit::servers::HugeGraph;
use graphferry_testkit::suite::targets::Bundle;
use graphferry_testkit::suite::{Case, Target, assert_same};

const FOLDER: &str = "../shared/corpus/air-routes";

fn copies_twice<T: Target>(target: impl FnOnce() -> Option<T>) {
    let Ok(folder) = graphferry_testkit::repository().join(FOLDER).canonicalize() else {
        return graphferry_testkit::skip(&format!("{FOLDER} is not there"));
    };
    let Some(target) = target() else { return };
    let case = Case::new(crate::BINARY, target);
    let copy = || {
        case.command(&["copy", &format!("{}/*.csv", folder.display()), &case.url]).finished(61_394, 0, 0);
        case.target.read()
    };

    let graph = copy();
    let mut counts = BTreeMap::new();
    graph.iter().for_each(|element| *counts.entry(element.label.as_str()).or_insert(0) += 1);
    let expected =
        [("airport", 3504), ("country", 237), ("continent", 7), ("version", 1), ("route", 50_637), ("contains", 7008)];
    assert_eq!(counts, expected.into());
    let distance: u64 = graph.iter().filter_map(|element| element.properties.get("dist")?.as_u64()).sum();
    assert_eq!(distance, 61_418_542);
    assert_eq!(graph.iter().filter(|element| !format!("{:?}", element.properties).is_ascii()).count(), 319);

    assert_same(&copy(), &graph);
}

#[test]
fn into_a_bundle() {
    copies_twice(|| Some(Bundle::default()));
}

#[test]
fn into_hugegraph() {
    copies_twice(|| HugeGraph::v1_7().shared());
}
