//! The engine's delivery guarantees, against a store that misbehaves on purpose.

mod fakes;
mod halves;
mod streams;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::StringArray;
use fakes::{Data, Element, Faults, World, longs, rejects, table};
use graphferry_engine::Status;
use graphferry_job::{Rate, RejectBudget, Settings};
use graphferry_model::Role;

fn nodes(count: i64, value: impl Fn(i64) -> i64) -> Data {
    table("node", Role::Vertices, vec![("~id", longs(0..count)), ("value", longs((0..count).map(value)))])
}

fn all_ones(count: i64) -> BTreeMap<Element, i64> {
    (0..count).map(|id| ((id, None), 1)).collect()
}

#[test]
fn changes_apply_in_input_order_under_every_fault_and_across_a_kill() {
    let mut random = fastrand::Rng::with_seed(11);
    let changes: Vec<(i64, bool)> = (0..4000).map(|_| (random.i64(0..300).pow(2) / 300, random.u8(..5) == 0)).collect();
    let mut model = BTreeMap::new();
    for (value, &(id, deletes)) in (0..).zip(&changes) {
        if deletes {
            model.remove(&(id, None))
        } else {
            model.insert((id, None), value)
        };
    }
    let ops =
        StringArray::from_iter_values(changes.iter().map(|(_, deletes)| if *deletes { "delete" } else { "upsert" }));
    let ids = longs(changes.iter().map(|(id, _)| *id));
    let data = table("node", Role::Vertices, vec![("~id", ids), ("~op", Arc::new(ops)), ("value", longs(0..4000))]);

    for kill_at in [3, 90, 200] {
        let world =
            World::new(vec![data.clone()], Faults { one_in: Some(20), kill_at: Some(kill_at), ..Faults::default() });
        for report in [world.copy(Settings::default()), world.resume_from_kill()] {
            assert_eq!((report.status, report.counts.written), (Status::Succeeded, 4000), "{:?}", report.error);
            assert_eq!(world.store.lock().elements, model);
        }
    }
}

#[test]
fn a_refused_vertex_is_found_by_halving_and_takes_its_edges_also_across_a_kill() {
    let is_bad = |id: i64| id % 400 == 7;
    let links = table(
        "link",
        Role::Edges,
        vec![("~from", longs(0..2000)), ("~to", longs((0..2000).map(|id| (id + 1) % 2000))), ("value", longs(0..2000))],
    );
    for kill_at in [10, 45, 90] {
        let data = vec![nodes(2000, |id| if is_bad(id) { -1 } else { 1 }), links.clone()];
        let world = World::new(data, Faults { kill_at: Some(kill_at), ..Faults::default() });
        let clean = world.copy(Settings::default());
        assert_eq!((clean.status, clean.counts.written, clean.counts.rejected), (Status::Rejects, 3985, 15));
        let refused: Vec<u64> =
            rejects(&clean).iter().filter(|(_, reason)| reason.contains("negative")).map(|(line, _)| *line).collect();
        assert_eq!(refused, [7, 407, 807, 1207, 1607]);
        let stored = world.store.lock().clone();
        assert!(stored.elements.keys().all(|(from, to)| !is_bad(*from) && !to.is_some_and(is_bad)));
        assert!(stored.largest_batch > 32, "batches stay about as large as the store allows");

        let resumed = world.resume_from_kill();
        assert_eq!((&resumed.tables, rejects(&resumed)), (&clean.tables, rejects(&clean)));
        assert_eq!(world.store.lock().elements, stored.elements);
    }
}

#[test]
fn a_write_that_is_unsafe_to_repeat_is_settled_by_reading_back() {
    let faults = Faults { one_in: Some(8), sums: true, settles: true, kill_at: Some(30), ..Faults::default() };
    let world = World::new(vec![nodes(3000, |_| 1)], faults);
    for report in [world.copy(Settings::default()), world.resume_from_kill()] {
        assert_eq!((report.status, report.counts.written), (Status::Succeeded, 3000), "{:?}", report.error);
        assert_eq!(world.store.lock().elements, all_ones(3000));
    }
    assert!(!world.acknowledged.lock().is_empty());
}

#[test]
fn what_reading_back_cannot_tell_is_reported_and_never_sent_twice() {
    let world = World::new(vec![nodes(3000, |_| 1)], Faults { sums: true, kill_at: Some(30), ..Faults::default() });
    world.copy(Settings { max_rejects: Some(RejectBudget::Percent(100.0)), ..Settings::default() });
    let report = world.resume_from_kill();
    assert_eq!((report.status, report.counts.read), (Status::Rejects, 3000), "a budget does not cover unknown rows");
    assert!((1..=8 * 200).contains(&report.counts.unknown));
    let unknown: Vec<i64> = rejects(&report).iter().map(|(line, _)| *line as i64).collect();
    let store = world.store.lock();
    assert!(store.elements.values().all(|sum| *sum == 1));
    assert!((0..3000).all(|id| store.elements.contains_key(&(id, None)) || unknown.contains(&id)));
}

#[test]
fn a_source_can_find_splits_and_drop_its_connection() {
    let world =
        World::new(vec![nodes(3000, |_| 1)], Faults { restless_source: true, kill_at: Some(30), ..Faults::default() });
    for report in [world.copy(Settings::default()), world.resume_from_kill()] {
        assert_eq!((report.status, report.counts.read), (Status::Succeeded, 3000), "{:?}", report.error);
        assert_eq!(world.store.lock().elements, all_ones(3000));
    }
}

#[test]
fn rejects_count_as_success_only_within_a_budget() {
    let status = |budget| {
        let world = World::new(vec![nodes(1000, |id| if id % 100 == 0 { -1 } else { 1 })], Faults::default());
        world.copy(Settings { max_rejects: budget, ..Settings::default() }).status
    };
    assert_eq!(status(None), Status::Rejects);
    assert_eq!(status(Some(RejectBudget::Rows(10))), Status::Succeeded);
    assert_eq!(status(Some(RejectBudget::Rows(9))), Status::Failed);
    assert_eq!(status(Some(RejectBudget::Percent(1.0))), Status::Succeeded);
    assert_eq!(status(Some(RejectBudget::Percent(0.9))), Status::Failed);
}

#[test]
fn a_run_in_which_everything_fails_stops_early() {
    let report = World::new(vec![nodes(20_000, |_| -1)], Faults::default()).copy(Settings::default());
    assert_eq!((report.status, report.resumable), (Status::Failed, true));
    assert!((1000..2000).contains(&report.counts.rejected));
}

#[test]
fn a_store_that_never_answers_fails_the_run_with_nothing_counted() {
    let world = World::new(vec![nodes(10, |_| 1)], Faults { one_in: Some(1), ..Faults::default() });
    let report = world.copy(Settings { retry_for: Some(Duration::ZERO), ..Settings::default() });
    assert_eq!((report.status, report.resumable, report.counts.read), (Status::Failed, true, 0));
}

#[test]
fn the_lowest_rate_of_the_hour_holds_and_no_other() {
    let later = chrono::Utc::now() + chrono::TimeDelta::days(3);
    let rates = [("00:00-24:00".to_owned(), 1000), (later.format("%a 00:00-24:00 UTC").to_string(), 1)];
    let rate_during = rates.into_iter().map(|(hours, rate)| (hours.parse().unwrap(), Rate::Rows(rate))).collect();
    let started = Instant::now();
    let report = World::new(vec![nodes(300, |_| 1)], Faults::default()).copy(Settings {
        rate: Some(Rate::Rows(1_000_000)),
        rate_during,
        ..Settings::default()
    });
    assert_eq!(report.counts.written, 300);
    // At one row a second, it would take five minutes.
    assert!((Duration::from_millis(200)..Duration::from_secs(290)).contains(&started.elapsed()));
}

#[test]
fn a_rate_is_never_exceeded() {
    let started = Instant::now();
    let report = World::new(vec![nodes(300, |_| 1)], Faults::default())
        .copy(Settings { rate: Some(Rate::Rows(1000)), ..Settings::default() });
    assert_eq!(report.counts.written, 300);
    // Only a lower bound, which a slow machine cannot break. The first burst goes out at once.
    assert!(started.elapsed() >= Duration::from_millis(200));
}
