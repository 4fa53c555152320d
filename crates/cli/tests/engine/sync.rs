//! `sync`, apart from what the suite checks on each target.

use std::collections::BTreeMap;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Case, Element};
use serde_json::{Value, json};

use crate::Scratch;

const JOB: &str = "{target: out.graph, vertices: [{label: item, table: item.csv, id: id, types: {stock: long}}]}";

fn items(ids: impl IntoIterator<Item = u32>) -> String {
    ids.into_iter().fold("id,stock\n".to_owned(), |rows, id| rows + &format!("{id},{id}0\n"))
}

/// A folder in which ten items have been synced.
fn synced() -> Scratch {
    let scratch = Scratch::with(&[("item.csv", &items(1..=10)), ("job.yaml", JOB)]);
    assert_eq!(scratch.sync("", 0), [10, 0, 0]);
    scratch
}

impl Scratch {
    /// Syncs `job.yaml`, and gives how many elements were inserted, updated and deleted.
    #[track_caller]
    fn sync(&self, flags: &str, code: i32) -> [u64; 3] {
        self.run(format!("sync job.yaml --report report.json {flags}").trim_end(), code);
        ["inserted", "updated", "deleted"].map(|name| self.changes(name))
    }

    fn changes(&self, name: &str) -> u64 {
        let report: Value = serde_json::from_str(&self.read("report.json")).unwrap();
        report["changes"].as_array().unwrap().iter().map(|label| label[name].as_u64().unwrap()).sum()
    }

    fn start(&self, line: &str) -> Process {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphferry"));
        Process(command.args(line.split(' ')).current_dir(&self.0).stderr(Stdio::null()).spawn().unwrap())
    }
}

/// Is killed when it is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn it_deletes_only_what_it_wrote_and_at_most_a_fifth() {
    let scratch = synced();
    scratch.write("other/item.csv", &items([77]));
    scratch.run("copy other out.graph", 0);
    for export in [items(1..=7), items([])] {
        scratch.write("item.csv", &export);
        assert!(scratch.run("sync job.yaml", 2).contains("--max-deletes 100%"));
        assert_eq!(scratch.query("select count(*) from item"), ["11"]);
    }
    scratch.write("item.csv", &items(1..=8));
    assert_eq!(scratch.sync("", 0), [0, 0, 2]);
    scratch.write("item.csv", &items([]));
    assert_eq!(scratch.sync("--max-deletes 100%", 0), [0, 0, 8]);
    assert_eq!(scratch.query("select * from item"), ["77,770"]);
}

#[test]
fn a_rejected_row_is_not_deleted() {
    let scratch = synced();
    scratch.write("item.csv", &items(2..=10).replace("5,50", "5,many"));
    assert_eq!(scratch.sync("", 3), [0, 0, 1]);
    // This line could be any row.
    scratch.write("item.csv", &items(3..=10).replace("5,50", "5"));
    assert_eq!((scratch.sync("", 3), scratch.changes("postponed")), ([0, 0, 0], 2));
    assert_eq!(scratch.query("select count(*), sum(stock) from item"), ["9,540"]);
    scratch.write("item.csv", &items(3..=10));
    assert_eq!(scratch.sync("", 0), [0, 0, 1]);
}

#[test]
fn a_second_row_of_an_unchanged_element_keeps_its_turn() {
    let scratch = synced();
    let stocks = || scratch.query("select stock from item where \"~id\" < 4 order by \"~id\"");
    scratch.write("item.csv", &(items(1..=10).replace("stock\n", "stock\n1,11\n") + "2,22\n3,30\n"));
    assert_eq!(scratch.sync("", 0), [0, 3, 0]);
    assert_eq!((stocks(), scratch.changes("unchanged")), (vec!["10".to_owned(), "22".into(), "30".into()], 7));
    assert_eq!(scratch.sync("", 0), [0, 0, 0]);
    scratch.write("item.csv", &items(1..=10));
    assert_eq!(scratch.sync("", 0), [0, 3, 0]);
    assert_eq!(stocks(), ["10", "20", "30"]);
}

#[test]
fn an_edge_comes_back_with_its_vertex() {
    let scratch = Scratch::with(&[("a/item.csv", &items(1..=10)), ("a/link.csv", "from,to\n1,2\n2,3\n")]);
    for (ids, code, edges) in [(1..=10, 0, "2"), (2..=10, 3, "1"), (2..=10, 3, "1"), (1..=10, 0, "2")] {
        scratch.write("a/item.csv", &items(ids));
        scratch.run("sync a out.graph", code);
        assert_eq!(scratch.query("select count(*) from link"), [edges]);
    }
}

#[test]
fn damaged_or_foreign_state_is_refused_with_the_way_out() {
    let scratch = synced();
    let dir = scratch.0.path().join(".graphferry/sync/job.yaml");
    let files = std::fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.is_file() && !path.ends_with("lock")).collect();
    assert!(files.len() > 1);
    scratch.write("item.csv", &items(2..=11));
    for file in files {
        let bytes = std::fs::read(&file).unwrap();
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [Some(flipped), Some(bytes[..bytes.len() / 2].to_vec()), None] {
            damaged.map_or_else(|| std::fs::remove_file(&file), |bytes| std::fs::write(&file, bytes)).unwrap();
            assert!(scratch.run("sync job.yaml", 2).contains("sync --reset"), "{}", file.display());
        }
        std::fs::write(&file, bytes).unwrap();
    }
    assert_eq!(scratch.query("select max(\"~id\") from item"), ["10"]);

    scratch.write("job.yaml", &JOB.replace("out.graph", "other.graph"));
    assert!(scratch.run("sync job.yaml", 2).contains("is that of"));
    assert_eq!(scratch.sync("--reset", 0), [10, 0, 0]);
    let state = ".graphferry/sync/job.yaml/state.json";
    scratch.write(state, &scratch.read(state).replace("\"format\":1", "\"format\":2"));
    assert!(scratch.run("sync job.yaml", 2).contains("has format 2"));
}

#[test]
fn a_target_that_was_wiped_is_filled_again() {
    let scratch = synced();
    std::fs::remove_dir_all(scratch.0.path().join("out.graph")).unwrap();
    assert_eq!(scratch.sync("", 0), [0, 10, 0]);
    scratch.run("verify job.yaml", 0);
}

#[test]
fn it_repeats_and_locks_others_out() {
    let scratch = synced();
    let _running = scratch.start("sync job.yaml --every 100ms");
    let holds =
        |count: &str| scratch.call(&["query", "out.graph", "select count(*) from item"]).stdout.ends_with(count);
    // The empty export is refused, and the rounds go on.
    for (export, count) in [(items(1..=11), "\n11\n"), (items([]), "\n11\n"), (items(1..=12), "\n12\n")] {
        scratch.write("next.csv", &export);
        std::fs::rename(scratch.0.path().join("next.csv"), scratch.0.path().join("item.csv")).unwrap();
        wait_until(|| holds(count));
    }
    assert!(scratch.run("sync job.yaml", 1).contains("another sync"));
}

#[test]
fn replace_empties_the_label_only_at_first_and_other_modes_are_refused() {
    let scratch = Scratch::with(&[("item.csv", &items(20..=22)), ("job.yaml", JOB)]);
    scratch.run("run job.yaml", 0);
    scratch.write("item.csv", &items(1..=10));
    scratch.run("sync job.yaml --mode insert", 2);
    assert_eq!(scratch.sync("--mode replace", 0), [10, 0, 0]);
    scratch.write("item.csv", &items(1..=11));
    assert_eq!(scratch.sync("--mode replace", 0), [1, 0, 0]);
    scratch.run("verify job.yaml", 0);
}

#[test]
fn statements_that_empty_a_table_run_neither_in_a_sync_nor_in_a_repair() {
    let job =
        "{target: 'sqlite:shop.db', before: ['CREATE TABLE IF NOT EXISTS item (id INTEGER PRIMARY KEY, stock INTEGER)',
        'DELETE FROM item'], tables: [{label: item, table: item.csv, key: id}]}";
    let scratch = Scratch::with(&[("item.csv", &items([77])), ("job.yaml", job)]);
    scratch.run("run job.yaml", 0);
    scratch.write("item.csv", &items([1]));
    let held = || scratch.call(&["query", "sqlite:shop.db", "select id from item order by id"]).stdout;
    for (line, code) in [("sync job.yaml --mode insert", 2), ("verify job.yaml", 3)] {
        scratch.run(line, code);
        assert_eq!(held(), "id\n77\n", "{line}");
    }
    for (line, code) in [("verify job.yaml --repair", 3), ("sync job.yaml", 0), ("sync job.yaml --reset", 0)] {
        assert_eq!(scratch.run(line, code).contains("they have `DELETE`"), code == 0, "{line}");
        assert_eq!(held(), "id\n1\n77\n", "{line}");
    }
}

#[test]
fn statements_that_drop_a_label_run_only_on_an_empty_graph() {
    let Some(space) = Space::written_by("direct") else { return };
    let case = Case::new(env!("CARGO_BIN_EXE_graphferry"), space);
    case.target.create("INT64", "CREATE TAG item(old int)");
    let before = ["DROP TAG IF EXISTS item", "CREATE TAG item(stock string)"];
    case.job(json!({"before": before, "vertices": [{"label": "item", "table": "item.csv", "id": "id"}]}));
    for id in [1, 2] {
        case.write("item.csv", items([id]));
        case.command(&["sync", "job.yaml", "--reset"]).changed([1, 0, 0]);
    }
    case.assert_holds(&[1, 2].map(|id| Element::vertex("item", id).with("stock", format!("{id}0"))));
}

#[test]
fn a_row_that_unfolds_does_not_overwrite_a_later_one() {
    let job =
        "{target: out.graph, vertices: [{label: tag, table: tag.jsonl, id: id, types: {id: list<long>}, unfold: id}]}";
    let rows = |n: u32| format!("{{\"id\":[1,2],\"n\":{n}}}\n{{\"id\":[2,3],\"n\":9}}\n{{\"id\":[4],\"n\":9}}\n");
    let scratch = Scratch::with(&[("job.yaml", job)]);
    for (text, n) in [(rows(1), 1), (rows(5), 5), (rows(5).replace("[1,2]", "[1,2,1]"), 5)] {
        scratch.write("tag.jsonl", &text);
        scratch.run("sync job.yaml", 0);
        assert_eq!(scratch.query("select sum(n) from tag"), [(n + 27).to_string()]);
    }
}

/// Rounds are killed in mid-write, and rows change back and forth meanwhile.
#[test]
fn an_interrupted_sync_loses_no_change() {
    let job = "{target: 'sqlite:shop.db', tables: [{label: item, table: item.csv}]}";
    let scratch = Scratch::with(&[("job.yaml", job)]);
    let held =
        || scratch.call(&["query", "sqlite:shop.db", "select * from item order by id", "--format", "csv"]).stdout;
    let mut random = fastrand::Rng::with_seed(9);
    let mut model: BTreeMap<u32, u8> = (0..3000).map(|id| (id, 0)).collect();
    for round in 0..12 {
        // Few keys and values, so that changes are often undone. Most rounds are small beside the state.
        for _ in 0..200 {
            let id = random.u32(2900..3050);
            if random.u8(..4) == 0 {
                model.remove(&id)
            } else {
                model.insert(id, random.u8(..2))
            };
        }
        let rows = model.iter().fold("id,stock\n".to_owned(), |rows, (id, stock)| rows + &format!("{id},{stock}\n"));
        scratch.write("item.csv", &rows);
        if round % 3 == 1 {
            let (before, _running) = (held(), scratch.start("sync job.yaml --rate 20"));
            wait_until(|| ![&before, ""].contains(&held().as_str()));
        } else {
            scratch.sync("", 0);
            assert!(held() == rows, "round {round}");
        }
    }
    assert_eq!(scratch.sync("", 0), [0, 0, 0]);
}

#[test]
fn unchanged_rows_are_renewed_day_by_day_before_they_expire() {
    let job = JOB.replace("id: id", "id: id, stamp: at, ttl: {seconds: 604800}");
    let scratch = Scratch::with(&[("item.csv", &items(1..=600)), ("job.yaml", &job)]);
    scratch.sync("--as-of 2026-03-01", 0);
    for day in 2..=9 {
        assert_eq!(scratch.sync(&format!("--as-of 2026-03-0{day}"), 0), [0, 0, 0]);
        assert!((60..=140).contains(&scratch.changes("renewed")), "day {day}");
    }
    assert_eq!(
        scratch.query("select min(\"at\"), max(\"at\") from item"),
        ["2026-03-04T00:00:00Z,2026-03-09T00:00:00Z"]
    );
    scratch.run("verify job.yaml", 0);
}

#[test]
fn a_space_of_others_is_stamped_hashed_and_ranked_as_it_is() {
    let Some(space) = Space::written_by("direct") else { return };
    let mut case = Case::new(env!("CARGO_BIN_EXE_graphferry"), space);
    let schema =
        "CREATE TAG item(place geography, seen int) TTL_DURATION=86400, TTL_COL=\"seen\"; CREATE EDGE link(n int)";
    case.target.create("INT64", schema);
    case.url = case.target.nebula().url("hash_ids=true");
    case.write("item.csv", "id,place\nbolt,POINT (1.0 2.50)\nnut,\n");
    case.write("link.csv", "from,to,n\nbolt,nut,7\n");
    let mut job = json!({"vertices": [{"label": "item", "table": "item.csv"}], "edges": [{"label": "link", "table": "link.csv", "key": "n"}]});
    case.job(job.clone());
    assert!(case.command(&["sync", "job.yaml"]).exits(2).output.contains("stamp: seen"));
    job["vertices"][0]["stamp"] = "seen".into();
    case.job(job);
    case.command(&["sync", "job.yaml"]).changed([3, 0, 0]);
    case.command(&["verify", "job.yaml"]).exits(0);

    case.target.run("INSERT EDGE link(n) VALUES hash(\"bolt\")->hash(\"nut\")@8:(7)");
    assert_eq!(
        case.command(&["verify", "job.yaml", "--repair", "--delete-extras"]).exits(0).report["tables"][1]["extra"],
        1
    );
    case.command(&["verify", "job.yaml"]).exits(0);
    case.write("item.csv", "id,place\nbolt,POINT (1.0 2.50)\n");
    case.write("link.csv", "from,to,n\n");
    case.command(&["sync", "job.yaml", "--max-deletes", "1"]).changed([0, 0, 2]);
    let labels: Vec<String> =
        graphferry_testkit::suite::Target::read(&case.target).into_iter().map(|it: Element| it.label).collect();
    assert_eq!(labels, ["item"]);
}
