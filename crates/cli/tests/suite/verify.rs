//! No false alarm after a copy between any two kinds of graph.

use graphferry_testkit::matrix::{Graph, Matrix};
use graphferry_testkit::servers::{Gremlin, HugeGraph, Neo4j};
use graphferry_testkit::suite::targets::{Bundle, Space};
use graphferry_testkit::suite::{Case, Target, cases};

#[test]
fn a_copy_between_any_two_graphs_verifies() {
    fn boxed(store: Option<impl Target + 'static>) -> Option<Box<dyn Target>> {
        store.map(|store| Box::new(store) as _)
    }
    let all = [
        boxed(Some(Bundle::default())),
        boxed(HugeGraph::v1_7().shared()),
        boxed(Space::written_by("direct")),
        boxed(Gremlin::v3_7().shared()),
        boxed(Gremlin::janusgraph().shared()),
        boxed(Gremlin::gdb().shared()),
        boxed(Gremlin::neptune().shared()),
        boxed(Gremlin::cosmos().shared()),
        boxed(Neo4j::v5().shared()),
    ];
    let mut all: Vec<_> = all.into_iter().flatten().collect();
    let mut stores: Vec<&mut dyn Target> = all.iter_mut().map(|store| &mut **store as _).collect();
    cases::copies_between_stores_verify(&Case::new(crate::BINARY, Bundle::default()), &mut stores);
}

/// The part of `cargo xtask matrix` that needs no JVM.
#[test]
fn an_awkward_graph_survives_each_copy() {
    let mut matrix = Matrix::open(crate::BINARY.as_ref(), &["bundle", "csv", "nebula"]);
    for row in matrix.rows(&Graph::awkward(1)) {
        assert_eq!(row.copies, [Ok(()), Ok(()), Ok(())], "from {}", row.source);
    }
}
