//! Gremlin servers: the suite on each, and what only they have.

mod connecting;
mod reading;
mod round_trips;
mod writing;

/// Makes a module of tests for each server, with its own choice of the suite's cases and of further tests.
macro_rules! on_each_server {
    ($($server:ident),+; $cases:tt; $more:tt) => {
        $(on_each_server!(@ $server $cases $more);)+
    };
    (@ $server:ident [$($case:ident),+] [$($module:ident::$test:ident),*]) => {
        mod $server {
            use graphferry_testkit::servers::Gremlin;

            graphferry_testkit::suite!(crate::BINARY, Gremlin::$server().shared(); $($case),+);
            super::tests!($server; $($module::$test,)*
                reading::labels_are_chosen, reading::types_hold_for_the_whole_label,
                reading::an_error_after_some_results_fails_the_read,
                round_trips::all_types, writing::hostile_text_stays_text,
                writing::an_oversized_row_is_rejected_alone, writing::sets_keep_their_values,
                writing::prefixed_ids_are_remembered, writing::edges_of_others_are_found_by_their_ends);
        }
    };
}

macro_rules! tests {
    ($server:ident; $($module:ident::$test:ident),+) => {$(
        #[test]
        fn $test() {
            if let Some(server) = Gremlin::$server().shared() {
                super::$module::$test(&mut super::Case::new(crate::BINARY, server));
            }
        }
    )+};
}
use tests;

on_each_server!(v3_4, v3_7, janusgraph; [rows, graph, remote, source]; [round_trips::air_routes]);
// These share the code that resumes and retries, and chains are slow on TinkerPop, so the large loads are left out.
on_each_server!(gdb, neptune, cosmos;
    [every_type_arrives_exactly, bad_rows_are_rejected_and_their_neighbours_load, a_second_run_changes_nothing,
        upsert_keeps_unmapped_properties, insert_rejects_what_exists, update_rejects_what_is_missing,
        delete_takes_a_vertex_with_its_edges, replace_empties_only_its_labels, parallel_edges_follow_their_key,
        dangling_edges_follow_the_setting, missing_ends_can_become_stubs, a_schema_mismatch_writes_nothing,
        skip_leaves_what_exists, corruptions_are_found_and_repaired, every_type_is_verified,
        a_lost_reply_to_an_insert_is_settled]; []);
// Only a server without transactions, and with many requests to a batch, keeps part of a throttled one.
graphferry_testkit::suite!(crate::BINARY, Gremlin::cosmos().shared(); busy_is_not_a_bad_row);

use graphferry_testkit::servers::{Gremlin, Lease};

type Case = graphferry_testkit::suite::Case<Lease<Gremlin>>;
