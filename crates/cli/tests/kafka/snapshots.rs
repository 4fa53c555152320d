//! A snapshot and then its topic, by each command. The suite has the example pipeline.

use graphferry_testkit::streams::Topics;
use graphferry_testkit::suite::Running;

use crate::{Place, assert_says};

/// 2026-03-01T08:00:00Z.
const TIME: i64 = 1_772_352_000_000;
const TIME_KEY: &str = "snapshot_time: 2026-03-01T08:00:00Z\n";

/// A job whose topic has a change from before its snapshot, and one from after it.
struct Pipeline {
    place: Place,
    topic: &'static str,
}

impl Pipeline {
    fn new(topic: &'static str) -> Option<Self> {
        let this = Self { place: Place::new()?, topic };
        let kafka = this.place.kafka;
        kafka.create(topic, 1);
        let source = format!("{}?group={topic}{}", kafka.url(topic), kafka.lively_options());
        let phases = format!(
            "phases:\n- tables: [{{label: item, table: item.csv, key: id}}]\n\
             - {{source: '{source}', tables: [{{label: item, table: {topic}, key: id}}]}}"
        );
        this.place.write("job.yaml", &format!("target: sqlite:out.db\n{TIME_KEY}{phases}"));
        this.export("1,10\n2,20\n");
        this.change(-1, 1, 9);
        this.change(1, 2, 21);
        Some(this)
    }

    fn export(&self, rows: &str) {
        self.place.write("next.csv", &format!("id,stock\n{rows}"));
        std::fs::rename(self.place.folder.path().join("next.csv"), self.place.folder.path().join("item.csv")).unwrap();
    }

    fn change(&self, seconds_later: i64, id: u32, stock: u32) {
        self.place
            .kafka
            .send_timed(self.topic, &[(TIME + seconds_later * 1000, format!(r#"{{"id":{id},"stock":{stock}}}"#))]);
    }

    #[track_caller]
    fn await_rows(&self, run: &mut Running, messages: i64, rows: &[&str]) {
        let is_read = || self.place.kafka.position(self.topic, self.topic, 0) == Some(messages);
        let holds = || self.place.query("sqlite:out.db", "select id, stock from item order by id") == rows;
        assert!(run.runs_until(|| is_read() && holds()), "{}", run.output());
    }
}

#[test]
fn a_second_run_has_the_first_read_its_topic_again() {
    let Some(pipeline) = Pipeline::new("reloaded") else { return };
    let mut follower = pipeline.place.start(&["run", "job.yaml"]);
    pipeline.await_rows(&mut follower, 2, &["1,10", "2,21"]);
    pipeline.export("1,11\n2,20\n");
    pipeline.place.start(&["run", "job.yaml"]).wait().exits(0);
    pipeline.await_rows(&mut follower, 2, &["1,11", "2,21"]);
    follower.terminate().exits(0);
}

#[test]
fn a_repeated_sync_follows_between_its_rounds_however_close_they_are() {
    let Some(pipeline) = Pipeline::new("repeated") else { return };
    let mut hourly = pipeline.place.start(&["sync", "job.yaml", "--every", "1h"]);
    pipeline.await_rows(&mut hourly, 2, &["1,10", "2,21"]);
    pipeline.change(2, 3, 30);
    pipeline.await_rows(&mut hourly, 3, &["1,10", "2,21", "3,30"]);
    hourly.terminate().exits(0);

    // A round that writes nothing rewinds nothing, or it would bring this row back.
    pipeline.place.write("gone.csv", "id\n3\n");
    pipeline.place.write("gone.yaml", "{target: 'sqlite:out.db', tables: [{label: item, table: gone.csv, key: id}]}");
    pipeline.place.start(&["run", "gone.yaml", "--mode", "delete"]).wait().exits(0);
    pipeline.change(3, 2, 22);
    let mut idle = pipeline.place.start(&["sync", "job.yaml"]);
    pipeline.await_rows(&mut idle, 4, &["1,10", "2,22"]);
    idle.terminate().exits(0);

    pipeline.export("1,11\n2,19\n");
    let mut restless = pipeline.place.start(&["sync", "job.yaml", "--every", "1ms"]);
    pipeline.await_rows(&mut restless, 4, &["1,11", "2,22", "3,30"]);
}

#[test]
fn a_job_that_lacks_the_time_is_refused_by_plan_too() {
    let Some(Pipeline { place, .. }) = Pipeline::new("timeless") else { return };
    place.start(&["plan", "job.yaml"]).wait().exits(0);
    place.write("job.yaml", &place.read("job.yaml").replace(TIME_KEY, ""));
    for command in ["plan", "run", "sync"] {
        assert_says(place.start(&[command, "job.yaml"]).wait(), 2, "add `snapshot_time:`");
    }
}
