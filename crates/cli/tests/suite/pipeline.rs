//! `examples/companies` over several days, with kills, against a model.

use std::collections::BTreeMap;
use std::fs;
use std::time::{Duration, Instant};

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use fastrand::Rng;
use graphferry_testkit::servers::{Kafka, Server, Warehouse};
use graphferry_testkit::streams::Topics;
use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Case, Element, Running, Target, assert_same};
use serde_json::{Value, json};

const COMPANIES: i64 = 300;
const TOPICS: [&str; 2] = ["company", "investment"];
const GROUP: &str = "companies";

struct Registry {
    capitals: BTreeMap<i64, i64>,
    shares: BTreeMap<(i64, i64), i64>,
    rng: Rng,
    /// The messages that are yet to be sent, by topic, with their times.
    unsent: [Vec<(i64, String)>; 2],
    sent: [i64; 2],
    clock: i64,
}

impl Registry {
    fn log(&mut self, topic: usize, row: Value, deletes: bool) {
        let event = if deletes { json!({ "op": "d", "before": row }) } else { json!({ "op": "c", "after": row }) };
        self.clock += 1;
        self.sent[topic] += 1;
        self.unsent[topic].push((self.clock, event.to_string()));
    }

    fn set_company(&mut self, id: i64, capital: Option<i64>) {
        let held = self.shares.keys().filter(|pair| capital.is_none() && (pair.0 == id || pair.1 == id));
        for pair in held.copied().collect::<Vec<_>>() {
            self.set_share(pair, None);
        }
        let before =
            if let Some(capital) = capital { self.capitals.insert(id, capital) } else { self.capitals.remove(&id) };
        if let Some(value) = capital.or(before) {
            self.log(0, json!({ "id": id, "name": format!("company {id}"), "capital": value }), capital.is_none());
        }
    }

    fn set_share(&mut self, pair: (i64, i64), share: Option<i64>) {
        let before = if let Some(share) = share { self.shares.insert(pair, share) } else { self.shares.remove(&pair) };
        if let Some(value) = share.or(before) {
            self.log(1, json!({ "investor": pair.0, "company": pair.1, "share": value }), share.is_none());
        }
    }

    /// Few companies change often, so that a snapshot is stale for many of them.
    fn change(&mut self, count: usize, from: DateTime<Utc>) {
        self.clock = from.timestamp_millis();
        for _ in 0..count {
            let (id, other, value) = (self.rng.i64(0..40), self.rng.i64(0..6), self.rng.i64(0..1_000_000));
            let has_ends = self.capitals.contains_key(&id) && self.capitals.contains_key(&other);
            match self.rng.u8(0..10) {
                0 => self.set_company(id, None),
                1 => self.set_share((id, other), None),
                2..5 if has_ends => self.set_share((id, other), Some(value)),
                _ => self.set_company(id, Some(value)),
            }
        }
    }

    fn send(&mut self, kafka: &Server<Kafka>) {
        for (topic, messages) in TOPICS.into_iter().zip(&mut self.unsent) {
            kafka.send_timed(topic, &std::mem::take(messages));
        }
    }

    fn export(&self, warehouse: &Warehouse, day: DateTime<Utc>) {
        let companies = self.capitals.iter().map(|(id, capital)| format!("{id},company {id},{capital}\n"));
        let shares = self.shares.iter().map(|((investor, company), share)| format!("{investor},{company},{share}\n"));
        for (table, lines) in [("company", companies.collect::<String>()), ("investment", shares.collect())] {
            fs::write(warehouse.folder(&format!("registry.db/{table}/day={}/0", day.date_naive())), lines).unwrap();
        }
    }

    fn graph(&self) -> Vec<Element> {
        let company = |(id, capital): (&i64, &i64)| {
            Element::vertex("company", id).with("name", format!("company {id}")).with("capital", *capital)
        };
        let share = |((from, to), share): (&(i64, i64), &i64)| {
            Element::edge("invests", ("company", from), ("company", to)).with("share", *share)
        };
        self.capitals.iter().map(company).chain(self.shares.iter().map(share)).collect()
    }
}

/// Waits until the follower has read both topics to their ends with no rewind pending, and compares the graph.
#[track_caller]
fn settle(case: &Case<Space>, kafka: &Server<Kafka>, registry: &Registry) {
    let is_pending = |folder: fs::DirEntry| folder.path().join("rewind.json").exists();
    let is_rewound =
        || !fs::read_dir(case.path(".graphferry/snapshots")).into_iter().flatten().flatten().any(is_pending);
    let is_at_end = |(topic, sent)| kafka.position(GROUP, topic, 0) == Some(sent);
    let started = Instant::now();
    while !(is_rewound() && TOPICS.into_iter().zip(registry.sent).all(is_at_end)) {
        assert!(started.elapsed().as_secs() < 120, "it hangs:\n{}", fs::read_to_string(case.path("output")).unwrap());
        std::thread::sleep(Duration::from_millis(200));
    }
    let mut found = case.target.read();
    found.iter_mut().for_each(|element| assert!(element.properties.remove("written_at").is_some()));
    assert_same(&found, &registry.graph());
}

#[test]
fn a_nightly_snapshot_never_outlives_a_newer_change() {
    let Some(warehouse) = Warehouse::shared() else { return };
    let (Some(kafka), Some(space)) = (Server::for_test(Kafka::default()), Space::written_by("direct")) else { return };
    TOPICS.iter().for_each(|topic| kafka.create(topic, 1));
    let case = Case::new(crate::BINARY, space);
    let job = fs::read_to_string(graphferry_testkit::repository().join("examples/companies/job.yaml")).unwrap();
    let hive = format!("hive://127.0.0.1:{}/registry", warehouse.port());
    let topics = format!("{}?group={GROUP}{}", kafka.url(&TOPICS.join(",")), kafka.lively_options());
    case.write("job.yaml", job.replace("${NEBULA}", &case.url).replace("${HIVE}", &hive).replace("${KAFKA}", &topics));
    let at = |time: DateTime<Utc>, command: &str| -> Running {
        case.start_command(&format!("{command} job.yaml --as-of {}", time.format("%Y-%m-%dT%H:%M:%SZ")))
    };

    let (capitals, shares, unsent, sent) = Default::default();
    let mut registry = Registry { capitals, shares, unsent, sent, rng: Rng::with_seed(9), clock: 0 };
    let first = Utc::now().with_time(NaiveTime::MIN).unwrap() - TimeDelta::days(5);
    registry.capitals.extend((0..COMPANIES).map(|id| (id, id)));
    registry.shares.extend((40..COMPANIES).map(|id| ((id, 40 + id * 7 % (COMPANIES - 40)), id)));
    let (mut follower, hours) = (None, TimeDelta::hours);
    for day in 0..5 {
        let midnight = first + TimeDelta::days(day);
        // Only Hive hears of this one.
        registry.capitals.insert(100 + day, -1);
        registry.export(warehouse, midnight - hours(24));
        registry.change(60, midnight + hours(1));
        registry.send(&kafka);

        for _ in 0..day % 2 * 2 {
            let nightly = at(midnight + hours(4), "sync");
            std::thread::sleep(Duration::from_millis(registry.rng.u64(0..3000)));
            nightly.kill();
        }
        // Only the process that starts next can reach these, so that it is not judged too early.
        registry.change(20, midnight + hours(2));
        registry.send(&kafka);
        match follower {
            Some(_) => drop(at(midnight + hours(4), "sync").wait().exits(0)),
            None => follower = Some(at(midnight + hours(4), "sync")),
        }
        settle(&case, &kafka, &registry);

        // It is dead from the third day's morning until the next night, so that it misses deletes.
        if let Some(follower) = follower.take_if(|_| day == 2) {
            follower.kill();
        }
        registry.change(100, midnight + hours(9));
        registry.send(&kafka);
        if follower.is_some() {
            settle(&case, &kafka, &registry);
        }
    }

    // A repair goes back to midnight too, with a follower and without one.
    let night = first + TimeDelta::days(4) + hours(23);
    for _ in 0..2 {
        case.target.nebula().run("DELETE VERTEX 200 WITH EDGE");
        let repaired = at(night, "verify --repair --delete-extras").wait().exits(0);
        assert!(repaired.report["repair"]["written"].as_u64() > Some(3), "{}", repaired.output);
        settle(&case, &kafka, &registry);
        follower.take().map(|follower| follower.terminate().exits(0));
    }
}
