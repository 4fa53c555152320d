//! A few runs of `cargo xtask chaos`, on the sinks that start quickly.

use graphferry_testkit::chaos;

fn survives(sink: &str, seeds: &[u64]) {
    let Some(tally) = chaos::run(crate::BINARY.as_ref(), sink, seeds) else { return };
    let failures: Vec<_> = tally.failures.iter().map(|(seed, cause)| format!("seed {seed}: {cause}")).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(tally.disturbed > 0, "{tally:?}");
}

#[test]
fn a_bundle() {
    survives("bundle", &[1, 2, 3, 4, 5, 6]);
}

#[test]
fn nebula() {
    survives("nebula-direct", &[1, 2, 3, 4, 5, 6]);
}

#[test]
fn postgres() {
    survives("postgres", &[1, 2, 3, 4, 5, 6]);
}
