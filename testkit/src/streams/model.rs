//! A stream under every fault, against a model that applies one change after another.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::Topics;
use crate::suite::{Element, Remote, Running, assert_same, differences};

const PARTITIONS: u32 = 4;
/// The ids of the people in one partition. They are few, so that each is deleted and inserted many times.
const PEOPLE: u32 = 12;
const CHANGES_PER_ROUND: usize = 150;
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Debug, Clone, Copy)]
enum Fault {
    /// `kill -9` of one process, and another in its place.
    Kill,
    /// The same, and then `resume`.
    KillAndResume,
    Join,
    /// SIGTERM.
    Leave,
    RestartTarget,
    RestartBroker,
}

const FAULTS: [Fault; 10] = {
    use Fault::*;
    [Kill, Leave, KillAndResume, Kill, Join, RestartTarget, Kill, RestartBroker, Kill, Leave]
};

/// A database of people, who each live in a city and know others of their partition.
struct Model {
    random: Rng,
    version: u64,
    people: BTreeMap<u32, Value>,
    knows: BTreeMap<(u32, u32), Value>,
    /// A round's people can live in a city that is inserted only after them.
    cities: u32,
}

fn event(table: &str, before: Option<Value>, after: Option<&Value>) -> String {
    let op = if after.is_none() {
        "d"
    } else if before.is_none() {
        "c"
    } else {
        "u"
    };
    json!({"before": before, "after": after, "op": op, "source": {"db": "town", "table": table}}).to_string()
}

impl Model {
    /// Makes a change in a partition, if the one that it draws is possible.
    fn change(&mut self, partition: u32) -> Option<String> {
        let [id, other] = [(); 2].map(|()| partition * PEOPLE + self.random.u32(..PEOPLE));
        self.version += 1;
        Some(match self.random.u8(..12) {
            0 => {
                let before = self.people.remove(&id)?;
                self.knows.retain(|(from, to), _| *from != id && *to != id);
                event("person", Some(before), None)
            }
            1..5 => {
                let city = self.random.u32(..=self.cities);
                let mut after = json!({"id": id, "version": self.version, "city": city});
                if self.cities >= 5 {
                    // A column that the schema lacks, in every process at once.
                    after["rank"] = self.random.u8(..).into();
                }
                event("person", self.people.insert(id, after.clone()), Some(&after))
            }
            5..7 => event("knows", Some(self.knows.remove(&(id, other))?), None),
            _ => {
                self.people.get(&id).and(self.people.get(&other))?;
                let after = json!({"a": id, "b": other, "version": self.version});
                event("knows", self.knows.insert((id, other), after.clone()), Some(&after))
            }
        })
    }

    fn add_city(&mut self) -> String {
        self.cities += 1;
        event("city", None, Some(&json!({"id": self.cities - 1})))
    }

    /// The ids of a database's tables get their label as a prefix.
    fn elements(&self) -> Vec<Element> {
        let person = |id: &u32| ("person", format!("person:{id}"));
        let cities = (0..self.cities).map(|city| Element::vertex("city", format!("city:{city}")));
        let people = self.people.iter().flat_map(|(id, row)| {
            let vertex = Element::vertex("person", person(id).1).with("version", row["version"].clone());
            let home = Element::edge("lives_in", person(id), ("city", format!("city:{}", row["city"])));
            [vertex.with("rank", row["rank"].clone()), home]
        });
        let knows = self.knows.iter().map(|((from, to), row)| {
            Element::edge("knows", person(from), person(to)).with("version", row["version"].clone())
        });
        cities.chain(people).chain(knows).collect()
    }
}

/// One process of the group, with a folder of its own.
struct Member {
    run: Running,
    folder: TempDir,
}

impl Member {
    fn start(binary: &str, job: &Value) -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("job.yaml"), job.to_string()).unwrap();
        Self { run: start(binary, &["run", "job.yaml"], folder.path()), folder }
    }

    /// It must have rejected nothing.
    fn leave(mut self) {
        while !self.run.output().contains("keeps the position") {
            assert!(self.run.runs_until(|| true), "{}", self.run.output());
            std::thread::sleep(Duration::from_millis(50));
        }
        self.run.terminate().exits(0);
    }
}

fn start(binary: &str, arguments: &[&str], folder: &Path) -> Running {
    let mut command = Command::new(binary);
    command.args(arguments);
    Running::start(command, folder)
}

/// Feeds seeded inserts, updates and deletes to a graph through kills, rebalances and restarts of both servers. After
/// each fault the graph must come to be the model's. `GRAPHFERRY_STREAM_SEED` chooses another run.
pub fn model(binary: &str, broker: &mut impl Topics, target: &mut impl Remote) {
    let seed = std::env::var("GRAPHFERRY_STREAM_SEED").map_or(1, |seed| seed.parse().expect("a number"));
    let (people, cities) = (format!("people{seed}"), format!("cities{seed}"));
    broker.create(&people, PARTITIONS);
    broker.create(&cities, 2);
    let end = |label: &str, id: &str| json!({"label": label, "id": id});
    let source = format!("{}?format=debezium{}", broker.url(&format!("{people},{cities}")), broker.lively_options());
    let mut job = json!({
        "source": source,
        "target": target.url(),
        "checkpoint_every": "500ms",
        "vertices": [
            {"label": "person", "table": "person", "id": "id", "exclude": ["city"]},
            {"label": "city", "table": "city", "id": "id"},
        ],
        "edges": [
            {"label": "knows", "table": "knows", "from": end("person", "a"), "to": end("person", "b")},
            {"label": "lives_in", "table": "person", "from": end("person", "id"), "to": end("city", "city"), "properties": []},
        ],
    });
    let (people_of, knows) = Default::default();
    let mut model = Model { random: Rng::with_seed(seed), version: 0, people: people_of, knows, cities: 0 };
    // Two start at once, on empty topics and an empty graph.
    let mut members = vec![Member::start(binary, &job), Member::start(binary, &job)];

    let started = Instant::now();
    for fault in [None].into_iter().chain(FAULTS.map(Some)) {
        for partition in 0..PARTITIONS {
            let changes: Vec<_> = (0..CHANGES_PER_ROUND).filter_map(|_| model.change(partition)).collect();
            broker.producer(&people, partition)(&changes);
        }
        // The processes are writing now, or have edges that wait for the city.
        std::thread::sleep(Duration::from_millis(model.random.u64(..400)));
        let victim = model.random.usize(..members.len());
        match fault {
            None => {}
            Some(Fault::Kill) => members[victim] = Member::start(binary, &job),
            Some(Fault::KillAndResume) => {
                let Member { run, folder } = members.remove(victim);
                run.kill();
                members.push(Member { run: start(binary, &["resume"], folder.path()), folder });
            }
            Some(Fault::Join) => members.push(Member::start(binary, &job)),
            Some(Fault::Leave) => members.remove(victim).leave(),
            Some(Fault::RestartTarget) => target.kill(),
            Some(Fault::RestartBroker) => broker.restart(),
        }
        broker.producer(&cities, model.cities % 2)(&[model.add_city()]);
        if matches!(fault, Some(Fault::RestartTarget)) {
            target.restart();
        }
        await_model(target, &model.elements(), &mut members, fault);
        println!("{:.0?}: the graph is the model's after {fault:?}", started.elapsed());
    }

    members.into_iter().for_each(Member::leave);
    // Whatever was not yet committed comes again, and must change nothing.
    job["source"] = format!("{source}&stop=latest").into();
    let finish = || {
        let Member { run, folder: _folder } = Member::start(binary, &job);
        run.wait().exits(0).report
    };
    finish();
    assert_same(&target.read(), &model.elements());
    assert_eq!(finish()["read"], 0, "the group is not at the end of its topics");
}

fn await_model(target: &impl Remote, expected: &[Element], members: &mut [Member], fault: Option<Fault>) {
    let started = Instant::now();
    loop {
        std::thread::sleep(Duration::from_millis(200));
        // A reader panics at half a change, such as one copy of an edge. The last reading must find none.
        let wrong = catch_unwind(AssertUnwindSafe(|| differences(&target.read(), expected)));
        let wrong = wrong.unwrap_or_else(|_| vec!["the graph cannot be read".to_owned()]);
        let are_well = members
            .iter_mut()
            .all(|member| member.run.runs_until(|| true) && !member.run.output().contains(" rejected"));
        if wrong.is_empty() && are_well {
            return;
        }
        let outputs = || members.iter().map(|member| member.run.output()).collect::<Vec<_>>().join("\n---\n");
        assert!(
            are_well && started.elapsed() < PATIENCE,
            "after {fault:?}:\n{}\n{}",
            wrong[..wrong.len().min(20)].join("\n"),
            outputs()
        );
    }
}
