//! Real servers, a fault proxy and the suite that every connector passes.
//!
//! Nothing here depends on a crate of the product, so a fault cannot hide on both sides of a test.
//! [`servers`] starts servers on loopback, [`hugegraph`] and [`nebula`] read them back, and [`proxy`]
//! breaks chosen requests on their way to one. [`mod@suite`] holds the cases, [`matrix`] copies between stores, and
//! [`chaos`] loads them under seeded faults.

pub mod bigtable;
pub mod chaos;
pub mod corpus;
pub mod gremlin;
pub mod hugegraph;
pub mod matrix;
pub mod nebula;
pub mod protobuf;
pub mod proxy;
pub mod python;
pub mod servers;
pub mod standin;
pub mod streams;
pub mod suite;
pub mod tls;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;

/// The root of the repository.
pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the kit is in the repository").to_owned()
}

/// Says that the current test is skipped, past the test runner's capture of output.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    // `eprintln!` is captured; a write to the handle is not.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// Whether a program is on the `PATH`. If not, the test has been reported as skipped; where `CI` is set, that is a failure.
pub fn has_program(name: &str) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let found = std::env::split_paths(&path).find(|folder| folder.join(name).is_file());
    installed(name, found.context("it is not on the PATH")).is_some()
}

/// What a test needs, or `None` and a line that says why the test is skipped. Where `CI` is set, that is a failure.
fn installed<T>(name: &str, result: anyhow::Result<T>) -> Option<T> {
    let skipped = |cause| {
        let reason = format!("{name} is missing: {cause:#}");
        assert!(std::env::var_os("CI").is_none_or(|value| value.is_empty()), "{reason}");
        skip(&reason);
    };
    result.map_err(skipped).ok()
}
