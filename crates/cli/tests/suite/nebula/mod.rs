//! What only NebulaGraph has: three ways to write, and a cluster.

mod access;
mod all_types;
mod cluster;
mod statements;

use graphferry_testkit::python::{NEBULA3, Python};
use graphferry_testkit::suite::targets::{Bundle, Space};
use graphferry_testkit::suite::{Case, Element, Target, assert_same};
use serde_json::json;

/// Makes a test for each way to write, in a module named after a function that takes the way's name.
macro_rules! by_each_path {
    ($test:ident) => {
        by_each_path!($test: direct, ngql, sst);
    };
    ($test:ident: $($path:ident),+) => {
        mod $test {$(
            #[test]
            fn $path() {
                super::$test(stringify!($path));
            }
        )+}
    };
}
use by_each_path;

mod direct {
    graphferry_testkit::suite!(crate::BINARY, super::Space::written_by("direct"); rows, graph, remote, source);
}

mod ngql {
    graphferry_testkit::suite!(crate::BINARY, super::Space::written_by("ngql"); rows, graph, remote);
}

/// Files can only add whole rows.
mod sst {
    graphferry_testkit::suite!(crate::BINARY, super::Space::written_by("sst");
        rows, the_later_row_wins_at_any_parallelism, replace_empties_only_its_labels, parallel_edges_follow_their_key,
        dangling_edges_follow_the_setting, a_schema_mismatch_writes_nothing, every_type_is_verified);
}

#[track_caller]
fn assert_vendor_reads(case: &Case<Space>, expected: &[Element]) {
    if let Some(python) = Python::for_test(NEBULA3) {
        assert_same(&case.target.read_with_vendor_client(&python), expected);
    }
}

/// Panics unless a copy of the space to a bundle holds these elements. An edge of a space names no labels.
#[track_caller]
fn assert_exports(case: &Case<Space>, expected: &[Element]) {
    let bundle = Bundle::default();
    case.command(&["copy", &case.target.nebula().url(""), &bundle.url()]).finished(expected.len(), 0, 0);
    let bare = |elements: &[Element]| elements.iter().cloned().map(Element::without_end_labels).collect::<Vec<_>>();
    assert_same(&bare(&bundle.read()), &bare(expected));
}

fn air_routes_round_trip(path: &str) {
    let Some((_, expected)) = crate::air_routes::copy(|| Some(Bundle::default())) else { return };
    let Some((case, found)) = crate::air_routes::copy(|| Space::written_by(path)) else { return };
    assert_same(&found, &expected);
    assert_vendor_reads(&case, &expected);
    assert_exports(&case, &expected);
}
by_each_path!(air_routes_round_trip);

fn an_end_that_no_stub_can_have_rejects_its_edge(path: &str) {
    let Some(space) = Space::written_by(path) else { return };
    let case = Case::new(crate::BINARY, space);
    case.target.create("FIXED_STRING(4)", "CREATE TAG item(); CREATE EDGE link()");
    case.write("item.csv", "id\nbolt\n");
    case.write("link.csv", "from,to\nbolt,nut\nbolt,washer\n");
    case.command(&["copy", "*.csv", &case.url, "--dangling", "stub"]).exits(3);
    assert_eq!((case.target.vertices("item").len(), case.target.edges("link").len()), (2, 1));
}
by_each_path!(an_end_that_no_stub_can_have_rejects_its_edge);

fn a_vertex_that_changes_its_label_keeps_its_edges(path: &str) {
    let Some(space) = Space::written_by(path) else { return };
    let case = Case::new(crate::BINARY, space);
    case.target.create("INT64", "CREATE TAG item(); CREATE TAG sold(); CREATE EDGE link()");
    case.target.run("INSERT VERTEX item() VALUES 1:(),2:(); INSERT EDGE link() VALUES 1->2:()");
    case.write("changes.csv", "~id,~label,~op\n2,item,upsert\n1,sold,upsert\n1,item,delete\n");
    case.command(&["copy", "changes.csv", &case.url, "--parallel", "1"]).finished(3, 0, 0);
    let counts = ["item", "sold"].map(|tag| case.target.vertices(tag).len());
    assert_eq!((counts, case.target.edges("link").len()), ([1, 1], 1));
}
by_each_path!(a_vertex_that_changes_its_label_keeps_its_edges: direct, ngql);

fn a_vertex_can_have_several_labels(path: &str) {
    let Some(space) = Space::written_by(path) else { return };
    let case = Case::new(crate::BINARY, space);
    case.write("item.csv", "id,stock\n1,10\n2,20\n");
    case.write("offer.csv", "id,stock\n2,5\n");
    let mapping = |label: &str| json!({"label": label, "table": format!("{label}.csv"), "id": "id", "ids": "global"});
    case.job(json!({"vertices": [mapping("item"), mapping("offer")]}));
    case.run("").finished(3, 0, 0);
    let vertex = |label, id, stock| Element::vertex(label, id).with("stock", stock);
    let expected = [vertex("item", 1, 10), vertex("item", 2, 20), vertex("offer", 2, 5)];
    case.assert_holds(&expected);
    assert_vendor_reads(&case, &expected);
    assert_exports(&case, &expected);

    case.write("offer.csv", "id,stock\n1,6\n");
    case.job(json!({"vertices": [mapping("offer")]}));
    case.run("--mode replace").finished(1, 0, 0);
    case.assert_holds(&[vertex("item", 1, 10), vertex("item", 2, 20), vertex("offer", 1, 6)]);
}
by_each_path!(a_vertex_can_have_several_labels);
