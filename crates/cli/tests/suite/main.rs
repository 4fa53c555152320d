//! The connector suite of the test kit, on every target.

mod air_routes;
mod bigtable;
mod chaos;
mod clickhouse;
mod databases;
mod example;
mod gremlin;
mod hive;
mod hugegraph_copy;
mod maxcompute;
mod nebula;
mod nebula_copy;
mod neo4j;
mod opening;
mod pipeline;
mod stored_schema;
mod stores;
mod unique_index;
mod verify;

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");

mod bundle {
    use graphferry_testkit::suite::targets::Bundle;

    graphferry_testkit::suite!(crate::BINARY, Some(Bundle::default());
        rows, graph, a_full_disk_leaves_the_old_output_and_resumes,
        an_export_killed_in_mid_scan_gives_each_element_once);
}

mod hugegraph_1_7 {
    use graphferry_testkit::servers::HugeGraph;

    graphferry_testkit::suite!(crate::BINARY, HugeGraph::v1_7().shared(); rows, graph, remote, source);
}

mod hugegraph_1_5 {
    use graphferry_testkit::servers::HugeGraph;

    graphferry_testkit::suite!(crate::BINARY, HugeGraph::v1_5().shared(); rows, graph, remote, source);
}

macro_rules! files {
    ($($extension:ident),+) => {$(
        mod $extension {
            use graphferry_testkit::suite::targets::File;

            graphferry_testkit::suite!(crate::BINARY, Some(File::new(stringify!($extension)));
                rows, every_type_is_verified, a_full_disk_leaves_the_old_output_and_resumes);
        }
    )+};
}

files!(csv, tsv, json, jsonl, parquet, orc);
