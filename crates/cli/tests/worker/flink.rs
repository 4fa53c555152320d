//! The Flink connector, on a MiniCluster.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use graphferry_testkit::hugegraph::Rest;
use graphferry_testkit::servers::{Flink, HugeGraph, Nebula};
use serde_json::{Value, json};

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");
const PEOPLE: i64 = 20_000;

/// Flink takes long to start, so the cases share one cluster.
#[test]
fn flink_reads_writes_and_survives_restarts() {
    // With small buffers, few rows stand between a checkpoint and the source.
    let settings = json!({ "taskmanager.memory.segment-size": "4kb" });
    let Some(mut flink) = Flink::for_test(Path::new(BINARY), &settings) else { return };
    let dir = tempfile::tempdir().unwrap();
    every_type_goes_there_and_back(&mut flink, dir.path());
    an_insert_writes_only_the_columns_that_it_names(&mut flink, dir.path());
    rejects_are_counted_and_fail_the_job_past_the_budget(&mut flink, dir.path());
    failures_have_the_workers_message_and_no_secret(&mut flink, dir.path());
    // On few cores it would be too busy for four writers, and one that it turns away at the start fails its task.
    let Some(hugegraph) = HugeGraph::v1_7().rest_conf("restserver.max_worker_threads=64").start() else { return };
    a_copy_survives_a_restart(&mut flink, dir.path(), &hugegraph.url());
    hugegraph.rest().clear();
    a_changelog_survives_a_restart(&mut flink, &hugegraph.url(), &hugegraph.rest());
    unaligned_checkpoints_cost_an_updated_vertex_no_edge(&mut flink, &hugegraph.url(), &hugegraph.rest());
}

fn table(name: &str, columns: &str, url: impl AsRef<Path>, more_options: &str) -> String {
    let url = url.as_ref().display();
    format!("CREATE TABLE {name} ({columns}) WITH ('connector' = 'graphferry', 'url' = '{url}'{more_options})")
}

fn sql(mode: &str, statements: &[&str]) -> Value {
    json!({ "settings": { "execution.runtime-mode": mode, "parallelism.default": "2" }, "sql": statements })
}

/// `Crash.java` asks for the checkpoint, and forces the restart.
fn with_one_restart(mut job: Value) -> Value {
    job["settings"] = json!({
        "parallelism.default": "2",
        "execution.checkpointing.interval": "1 d",
        "restart-strategy.type": "fixed-delay",
        "restart-strategy.fixed-delay.attempts": "1",
        "restart-strategy.fixed-delay.delay": "0 s",
    });
    job
}

#[track_caller]
fn succeed(flink: &mut Flink, job: &Value) -> Value {
    let answer = flink.run(job).unwrap();
    assert!(answer["error"].is_null(), "{}", answer["error"].as_str().unwrap());
    answer
}

#[track_caller]
fn fail(flink: &mut Flink, job: &Value, message: &str) -> Value {
    let answer = flink.run(job).unwrap();
    let error = answer["error"].as_str().unwrap_or("no error");
    assert!(error.contains(message), "`{message}` is not in {error}");
    answer
}

/// Each row came either before the checkpoint or after the restart, so the source went on from its cursor.
#[track_caller]
fn assert_restarted_midway(answer: &Value, rows: i64) {
    let [before, after] = ["rows_in_checkpoint", "rows_after_restart"].map(|name| answer[name].as_i64().unwrap());
    assert!(before > 0 && after > 0 && before + after == rows, "{before} and {after} of {rows}");
}

fn a_copy_survives_a_restart(flink: &mut Flink, dir: &Path, source: &str) {
    let lines: String = (0..PEOPLE).map(|id| format!("{id},name {id}\n")).collect();
    fs::write(dir.join("person.csv"), format!("id,name\n{lines}")).unwrap();
    let load = Command::new(BINARY).args(["copy", "person.csv", source]).current_dir(dir).output().unwrap();
    assert!(load.status.success(), "{load:?}");
    let nebula = Nebula::lease();
    nebula.create("INT64", "CREATE TAG person(name string)");

    let copy = json!({
        "type": "ROW<`~id` BIGINT, name STRING>",
        "from": { "url": source, "label": "person", "page_size": "250" },
        "to": { "url": nebula.url(""), "label": "person", "sink.parallelism": "2" },
    });
    assert_restarted_midway(&succeed(flink, &with_one_restart(json!({ "copy": copy }))), PEOPLE);
    let found: Vec<_> = nebula.vertices("person").into_iter().map(|it| json!([it.id, it.properties["name"]])).collect();
    let expected: Vec<_> = (0..PEOPLE).map(|id| json!([id, format!("name {id}")])).collect();
    assert!(found == expected, "{} of {PEOPLE} rows", found.len());
}

/// Each account is inserted and updated, and then every other one is deleted. So is a bank's edge with the same total.
fn a_changelog_survives_a_restart(flink: &mut Flink, url: &str, rest: &Rest) {
    const NUMBERS: i64 = 12_000;
    let bank = table("bank", "id BIGINT", url, ", 'label' = 'bank', 'id' = 'id'");
    succeed(flink, &sql("streaming", &[&bank, "INSERT INTO bank VALUES (-1)"]));
    let account = "id BIGINT, total BIGINT, PRIMARY KEY (id) NOT ENFORCED";
    let pays = "src BIGINT, dst BIGINT, total BIGINT, PRIMARY KEY (src, dst) NOT ENFORCED";
    let ends = ", 'label' = 'pays', 'from' = 'src', 'to' = 'dst', 'from_label' = 'bank', 'to_label' = 'bank'";
    let totals = "SELECT f0 / 40 AS id, SUM(f0) AS total FROM numbers GROUP BY f0 / 40";
    let statements = [
        &bank,
        &table("account", account, url, ", 'label' = 'account', 'id' = 'id', 'sink.parallelism' = '2'"),
        &table("pays", pays, url, ends),
        &format!("CREATE VIEW kept AS {totals} HAVING COUNT(*) < 40 OR MOD(MIN(f0), 80) = 0"),
        "INSERT INTO account SELECT * FROM kept",
        "INSERT INTO bank SELECT -1 - f0 / 40 FROM numbers",
        "INSERT INTO pays SELECT -1 - id, CAST(-1 AS BIGINT), total FROM kept ON CONFLICT DO DEDUPLICATE",
    ];
    let answer = succeed(flink, &with_one_restart(json!({ "numbers": NUMBERS, "sql": statements })));
    assert_restarted_midway(&answer, NUMBERS);

    let expected: BTreeMap<_, _> = (0..NUMBERS / 40).step_by(2).map(|id| (id, json!(1600 * id + 780))).collect();
    let total = |id: i64, element: &Value| (id, element["properties"]["total"].clone());
    let accounts = rest.scan("vertices").filter(|vertex| vertex["label"] == "account");
    assert_eq!(accounts.map(|it| total(it["id"].as_i64().unwrap(), &it)).collect::<BTreeMap<_, _>>(), expected);
    let payments = rest.scan("edges").map(|it| total(-1 - it["outV"].as_i64().unwrap(), &it));
    assert_eq!(payments.collect::<BTreeMap<_, _>>(), expected);
}

/// Updates the banks that the changelog has left with edges.
fn unaligned_checkpoints_cost_an_updated_vertex_no_edge(flink: &mut Flink, url: &str, rest: &Rest) {
    let payers = || rest.scan("edges").map(|edge| edge["outV"].as_i64().unwrap()).collect::<BTreeSet<_>>();
    let before = payers();
    let settings = json!({
        "parallelism.default": "2",
        "execution.checkpointing.interval": "50 ms",
        "execution.checkpointing.unaligned.enabled": "true",
        "restart-strategy.type": "none",
    });
    let to = json!({ "url": url, "label": "bank", "id": "id" });
    let job = |merged: bool| json!({ "settings": settings, "updates": { "ids": before, "merged": merged, "to": to } });
    succeed(flink, &job(false));
    fail(flink, &job(true), "could part the halves of an update");
    assert_eq!(payers(), before);
}

fn every_type_goes_there_and_back(flink: &mut Flink, dir: &Path) {
    let columns = [
        ("BOOLEAN", "true"),
        ("TINYINT", "-128"),
        ("SMALLINT", "300"),
        ("INT", "-70000"),
        ("BIGINT", "9007199254740993"),
        ("FLOAT", "0.1"),
        ("DOUBLE", "-2.5"),
        ("DECIMAL(30, 2)", "-1234567890123456789012345678.90"),
        ("STRING", r#""Zoë 北京""#),
        ("BYTES", r#""aGk=""#),
        ("DATE", r#""1969-12-31""#),
        ("TIME(3)", r#""10:00:00.500""#),
        ("TIMESTAMP(3)", r#""1969-12-31T23:59:59.999""#),
        ("TIMESTAMP(6)", r#""1969-12-31T23:59:59.999999""#),
        ("TIMESTAMP_LTZ(9)", r#""2024-03-01T10:00:00.000001Z""#),
        ("ARRAY<STRING>", r#"["a",null,""]"#),
    ];
    let join = |each: &dyn Fn(usize, &str, &str) -> String| {
        columns.iter().enumerate().map(|(index, (ty, value))| each(index, ty, value)).collect::<Vec<_>>().join(",")
    };
    let (values, nulls) = (join(&|at, _, it| format!("\"c{at}\":{it}")), join(&|at, _, _| format!("\"c{at}\":null")));
    let (given, copied) = (dir.join("given.jsonl"), dir.join("copied.jsonl"));
    fs::write(&given, format!("{{{nulls}}}\n{{{values}}}\n")).unwrap();
    let declared = join(&|at, ty, _| format!("c{at} {ty}"));
    let statements = [
        &table("given", &declared, &given, ""),
        &table("copied", &declared, &copied, ", 'label' = 'copied'"),
        "INSERT INTO copied SELECT * FROM given",
        "SELECT c15, c13, c11, c10, c8, c7, c4 FROM given WHERE c0",
        "SELECT COUNT(*) FROM given",
    ];
    let seen = "+I[[a, null, ], 1969-12-31T23:59:59.999999, 10:00:00.500, 1969-12-31, Zoë 北京, \
                -1234567890123456789012345678.90, 9007199254740993]";
    assert_eq!(succeed(flink, &sql("batch", &statements))["rows"], json!(["+I[2]", seen]));
    assert_eq!(fs::read_to_string(&copied).unwrap(), fs::read_to_string(&given).unwrap());
    fail(flink, &sql("streaming", &statements[..3]), "use Flink's batch mode");

    // The sink then gets the source's own rows, and copies each stretch that the filter leaves at once.
    let line = |n: usize| {
        let row = if n % 4 == 1 { nulls.clone() } else { values.replace("Zoë", &"z".repeat(n)) };
        format!("{{\"n\":{n},{row}}}\n")
    };
    fs::write(&given, (0..30).map(line).collect::<String>()).unwrap();
    let declared = format!("n INT, {declared}");
    let statements = [
        &table("given", &declared, &given, ""),
        &table("copied", &declared, &copied, ", 'label' = 'copied', 'mode' = 'replace'"),
        "INSERT INTO copied SELECT * FROM given WHERE MOD(n, 11) > 0",
    ];
    let mut job = sql("batch", &statements);
    job["settings"]["pipeline.object-reuse"] = json!("true");
    succeed(flink, &job);
    assert_eq!(fs::read_to_string(&copied).unwrap(), (0..30).filter(|n| n % 11 > 0).map(line).collect::<String>());
}

fn an_insert_writes_only_the_columns_that_it_names(flink: &mut Flink, dir: &Path) {
    let url = format!("sqlite:{}", dir.join("shop.db").display());
    let item =
        table("item", "id INT, name STRING, price INT, PRIMARY KEY (id) NOT ENFORCED", url, ", 'label' = 'item'");
    for insert in ["INSERT INTO item VALUES (1, 'tea', 2)", "INSERT INTO item (price, id) VALUES (3, 1)"] {
        succeed(flink, &sql("streaming", &[&item, insert]));
    }
    assert_eq!(succeed(flink, &sql("streaming", &[&item, "SELECT * FROM item"]))["rows"], json!(["+I[1, tea, 3]"]));
}

fn rejects_are_counted_and_fail_the_job_past_the_budget(flink: &mut Flink, dir: &Path) {
    fs::write(dir.join("sizes.csv"), "id,size\n1,1\n2,300\n,3\n").unwrap();
    let url = format!("sqlite:{}", dir.join("sizes.db").display());
    let job = |at_source: u32, at_sink: u32| {
        let columns = "id INT, size TINYINT";
        let source = table("a", columns, dir.join("sizes.csv"), &format!(", 'max_rejects' = '{at_source}'"));
        let sink = table("b", columns, &url, &format!(", 'label' = 'b', 'key' = 'id', 'max_rejects' = '{at_sink}'"));
        sql("streaming", &[&source, &sink, "INSERT INTO b SELECT * FROM a"])
    };
    let accumulators = &succeed(flink, &job(1, 1))["accumulators"];
    assert_eq!(accumulators["graphferry.rejected"], 2);
    assert!(accumulators["graphferry.rejects"].to_string().contains("300"), "{accumulators}");
    fail(flink, &job(0, 1), r#""column":"size""#);
    fail(flink, &job(1, 0), r#"than the 0 that `max_rejects` allows: {"#);
}

fn failures_have_the_workers_message_and_no_secret(flink: &mut Flink, dir: &Path) {
    let nebula = Nebula::lease();
    let url = nebula.url_at(nebula.address(), ("root", "hunter2"), "");
    let (read, write) = ("SELECT * FROM t", "INSERT INTO t VALUES (1)");
    let job = |options: &str, statement| {
        let table = table("t", "id INT", &url, &format!(", 'label' = 't', 'id' = 'id'{options}"));
        sql("streaming", &[&table, statement])
    };
    for (options, statement, message) in [
        ("", read, "password"),
        ("", write, "password"),
        (", 'pasword' = 'hunter2'", write, "`pasword`"),
        (", 'pasword' = 'hunter2'", read, "The failure is not recoverable"),
        (", 'sink.parallelism' = 'many'", write, "must be a whole number"),
        ("", "INSERT INTO t SELECT MAX(x) FROM (VALUES (1), (2)) AS v(x)", "needs a PRIMARY KEY (`id`)"),
    ] {
        let answer = fail(flink, &job(options, statement), message);
        assert!(!answer.to_string().contains("hunter2"), "{answer}");
    }
    assert!(!flink.log().contains("hunter2"));

    fs::create_dir(dir.join("bin")).unwrap();
    fs::write(dir.join("bin/graphferry"), "#!/bin/sh\necho out of memory >&2\nexit 7\n").unwrap();
    for statement in [read, write] {
        let mut shipping = job("", statement);
        shipping["folder"] = json!(dir);
        fail(flink, &shipping, "the worker died with exit code 7\nout of memory");
    }
}
