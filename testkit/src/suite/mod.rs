//! The cases that every connector passes, run through the real binary.
//!
//! A connector joins by implementing [`Target`], and [`Remote`] if it talks to a server. The
//! [`suite!`](crate::suite!) macro then makes a test of each case that applies.

mod case;
pub mod cases;
pub(crate) mod element;
pub mod targets;
mod workload;

use std::time::SystemTime;

pub use case::{Case, Outcome, Running};
pub(crate) use element::differences;
pub use element::{Element, assert_same};
pub use workload::Workload;

use crate::proxy::Proxy;

/// Does something that may panic, and gives the message if it does.
pub(crate) fn caught<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).map_err(|cause| match cause.downcast::<String>() {
        Ok(message) => *message,
        Err(cause) => cause.downcast_ref::<&str>().copied().unwrap_or("a panic").to_owned(),
    })
}

/// A store that starts empty, and that can be read without any of the product's code.
pub trait Target {
    /// Its endpoint.
    fn url(&self) -> String;

    /// One of its endpoints as a source. Small pages, where it has an option for them, give a scan more places to fail.
    fn as_source(&self, url: &str) -> String {
        url.to_owned()
    }

    /// For a store that is only a source: takes the rows of a CSV file as the table `item`, and says so.
    fn fill(&self, _csv: &std::path::Path) -> bool {
        false
    }

    /// The environment variables that its endpoint needs, which is how a resume gets a secret.
    fn variables(&self) -> Vec<(String, String)> {
        Vec::new()
    }

    /// All that it holds. A file's rows come in order, as vertices of the label `item`.
    fn read(&self) -> Vec<Element>;

    /// Empties it, schema included.
    fn clear(&mut self);

    /// Whether it has a type of its own for this one, such as `list<long>`. Otherwise it gets text.
    fn holds(&self, ty: &str) -> bool;

    /// Whether its server refuses a value that other targets must take.
    fn refuses(&self, _ty: &str, _text: &str) -> bool {
        false
    }

    /// Whether the items of a list become the values of a property: then one is like a plain value, and none like a null.
    fn spreads_lists(&self) -> bool {
        false
    }

    /// Whether it holds vertices and edges, not plain rows.
    fn is_graph(&self) -> bool {
        true
    }

    /// Whether it holds plain rows by the key `id`, and so in no order.
    fn is_keyed(&self) -> bool {
        false
    }

    /// Whether it takes an edge with a missing end by default. Such an end has [`Element::NO_LABEL`].
    fn allows_dangling(&self) -> bool {
        false
    }

    /// Whether it can hold an edge with a missing end at all. If not, it rejects one whatever the setting.
    fn holds_dangling(&self) -> bool {
        true
    }

    /// Whether a run's output appears all at once.
    fn is_atomic(&self) -> bool {
        false
    }

    /// When an atomic target's output last appeared.
    fn published(&self) -> Option<SystemTime> {
        None
    }
}

/// A target behind a connection that can fail.
pub trait Remote: Target {
    /// Bytes that only requests that write rows hold.
    fn write_mark(&self) -> &'static str;

    /// A proxy in front of it, and the endpoint that goes through that.
    fn proxy(&mut self) -> (Proxy, String);

    /// How a server that is too busy to write replies to a request.
    fn busy_reply(&self) -> fn(&[u8]) -> Vec<u8>;

    /// Ends the server at once.
    fn kill(&mut self);

    /// Starts it again on the same data.
    fn restart(&mut self);
}

/// A server that is a source too.
pub trait Readable: Remote {
    /// Bytes that only requests that read rows hold.
    fn read_mark(&self) -> &'static str;

    /// Whether it reads its rows only once, for the plan, and keeps them for the load.
    fn reads_for_the_plan(&self) -> bool {
        false
    }
}

/// Makes tests of cases: `suite!(BINARY, TARGET; rows, graph, remote, another_case)`.
///
/// `TARGET` gives an `Option` of a new [`Target`]; `None` means that the test was reported as skipped.
/// `rows` are the cases for any target, `graph` those for graphs, and `remote` those for a [`Remote`].
/// `source` are for a [`Readable`]; the first of them suits any target that is a source too.
#[macro_export]
macro_rules! suite {
    (@ rows $binary:expr, $target:expr) => {
        $crate::suite!($binary, $target;
            every_type_arrives_exactly, bad_rows_are_rejected_and_their_neighbours_load, a_second_run_changes_nothing,
            killed_and_resumed_equals_never_killed, a_killed_reload_resumes, sigterm_leaves_a_checkpoint);
    };
    (@ graph $binary:expr, $target:expr) => {
        $crate::suite!($binary, $target;
            the_later_row_wins_at_any_parallelism, upsert_keeps_unmapped_properties, insert_rejects_what_exists,
            update_rejects_what_is_missing, delete_takes_a_vertex_with_its_edges, replace_empties_only_its_labels,
            parallel_edges_follow_their_key, dangling_edges_follow_the_setting, missing_ends_can_become_stubs,
            a_schema_mismatch_writes_nothing, skip_leaves_what_exists, corruptions_are_found_and_repaired,
            every_type_is_verified, a_sync_writes_only_what_has_changed);
    };
    (@ remote $binary:expr, $target:expr) => {
        $crate::suite!($binary, $target;
            lost_replies_and_cut_requests_lose_nothing, a_lost_reply_to_an_insert_is_settled, busy_is_not_a_bad_row,
            a_dead_server_fails_the_run_and_it_resumes);
    };
    (@ source $binary:expr, $target:expr) => {
        $crate::suite!($binary, $target;
            an_export_killed_in_mid_scan_gives_each_element_once, lost_and_cut_reads_are_tried_again,
            a_read_that_keeps_failing_fails_the_run_and_it_resumes);
    };
    (@ $case:ident $binary:expr, $target:expr) => {
        #[test]
        fn $case() {
            if let Some(target) = $target {
                $crate::suite::cases::$case(&mut $crate::suite::Case::new($binary, target));
            }
        }
    };
    ($binary:expr, $target:expr; $($case:ident),+) => {
        $($crate::suite!(@ $case $binary, $target);)+
    };
}
