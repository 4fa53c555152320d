//! Real servers, a fault proxy and the suite that every connector passes.
//!
//! Nothing here depends on a crate of the product, so a fault cannot hide on both sides of a test.
//! [`servers`] starts servers on loopback, [`hugegraph`] reads one back over REST, and [`proxy`]
//! breaks chosen requests on their way to one. [`mod@suite`] holds the cases.

pub mod hugegraph;
#[cfg(feature = "suite")]
pub mod proxy;
pub mod servers;
#[cfg(feature = "suite")]
pub mod standin;
#[cfg(feature = "suite")]
pub mod suite;

use std::io::Write;
use std::path::{Path, PathBuf};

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
