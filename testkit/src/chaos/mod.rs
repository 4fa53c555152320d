//! Small seeded loads into every sink, under seeded faults.
//!
//! A run's seed gives its rows, its mode and its faults. When it has ended, the target is read without the product, and
//! must hold exactly what the rows say. The counts and rejects must be those of a load that nothing disturbed, and no
//! file that the product wrote may hold a secret.

mod plan;
mod rig;
mod secrets;
mod sinks;

use std::collections::BTreeMap;
use std::path::Path;

pub use plan::Blow;

/// What came of the runs on one sink.
#[derive(Debug, Default)]
pub struct Tally {
    /// How many there were.
    pub runs: usize,
    /// How many of them at least one fault struck.
    pub disturbed: usize,
    /// How often each fault struck. One that came after the end of its run does not count.
    pub struck: BTreeMap<Blow, usize>,
    /// The seed of each run that failed, and what went wrong.
    pub failures: Vec<(u64, String)>,
}

/// The names of all sinks.
pub fn sinks() -> Vec<&'static str> {
    sinks::ALL.iter().map(|(name, _)| *name).collect()
}

/// Does one run for each seed on the sink of this name. `None` means that it was reported as skipped.
pub fn run(binary: &Path, sink: &str, seeds: &[u64]) -> Option<Tally> {
    let (_, run) = sinks::ALL.iter().find(|(name, _)| *name == sink).expect("the name of a sink");
    run(binary, seeds)
}
