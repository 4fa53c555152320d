//! A store that keeps each edge twice, and in which an edge needs no vertices.

use std::collections::BTreeMap;

use graphferry_engine::Status;
use graphferry_job::{RejectBudget, Settings};
use graphferry_model::{EdgeKey, Role};

use crate::fakes::{Data, Element, Faults, World, longs, rejects, table};

const HALVES: Faults = Faults {
    one_in: None,
    sums: false,
    settles: false,
    kill_at: None,
    restless_source: false,
    halves: true,
    stop_at: None,
};

/// Edges that repeat, of which the store refuses one in 97; and what it should end up with.
fn links() -> (Data, BTreeMap<Element, i64>) {
    let mut random = fastrand::Rng::with_seed(2);
    let rows: Vec<_> =
        (0..4000).map(|row| (random.i64(0..60), random.i64(0..60), if row % 97 == 0 { -1 } else { row })).collect();
    let model = rows.iter().filter(|row| row.2 >= 0).map(|&(from, to, value)| ((from, Some(to)), value)).collect();
    let column = |pick: fn(&(i64, i64, i64)) -> i64| longs(rows.iter().map(pick));
    let (mut links, rows) = table(
        "link",
        Role::Edges,
        vec![("~from", column(|row| row.0)), ("~to", column(|row| row.1)), ("value", column(|row| row.2))],
    );
    links.key = Some(EdgeKey::LastWins);
    ((links, rows), model)
}

#[test]
fn both_halves_hold_the_last_good_row_under_every_fault_and_across_a_kill() {
    let (data, model) = links();
    for kill_at in [5, 60, 130, 250] {
        let world = World::new(vec![data.clone()], Faults { one_in: Some(20), kill_at: Some(kill_at), ..HALVES });
        for run in [World::copy as fn(&_, _) -> _, |world: &_, _| World::resume_from_kill(world)] {
            let report = run(&world, Settings::default());
            assert_eq!((report.counts.written, rejects(&report).len()), (3958, 42), "{:?}", report.error);
            let store = world.store.lock();
            assert_eq!((&store.elements, &store.reversed), (&model, &model));
        }
    }
}

#[test]
fn a_run_that_stops_leaves_no_edge_half_written() {
    let over_budget = Settings { max_rejects: Some(RejectBudget::Rows(3)), ..Settings::default() };
    for (stop_at, settings) in [(Some(7), Settings::default()), (None, over_budget)] {
        let world = World::new(vec![links().0], Faults { stop_at, ..HALVES });
        let report = world.copy(settings);
        assert_eq!((report.status, report.resumable), (Status::Failed, true));
        let store = world.store.lock();
        assert!(!store.elements.is_empty() && report.counts.written >= store.elements.len() as u64);
        assert_eq!(store.elements, store.reversed);
    }
}

#[test]
fn dangling_edges_are_counted_exactly_or_from_a_sample() {
    let nodes = table("node", Role::Vertices, vec![("~id", longs(0..9000)), ("value", longs(0..9000))]);
    let links = table(
        "link",
        Role::Edges,
        vec![("~from", longs(0..12_000)), ("~to", longs([0; 12_000])), ("value", longs(0..12_000))],
    );
    let note = |world: &World| world.notes.lock().iter().find(|note| note.contains("neither")).cloned().unwrap();

    let world = World::new(vec![nodes, links.clone()], HALVES);
    assert_eq!(world.copy(Settings::default()).counts.written, 21_000);
    assert!(note(&world).starts_with("3000 edges of `link`"));
    assert_eq!(world.store.lock().lookups, 0);

    let world = world.then(vec![links]);
    assert_eq!(world.copy(Settings::default()).counts.written, 12_000);
    let estimate =
        note(&world).strip_prefix("by a sample, about ").unwrap().split(' ').next().unwrap().parse().unwrap();
    assert!((2600..3400).contains(&estimate), "{estimate}");
    assert!(world.store.lock().lookups <= 2001);
}
