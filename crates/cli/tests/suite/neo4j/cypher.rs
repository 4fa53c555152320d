//! The user's own statements.

use graphferry_testkit::proxy::{Fault, When, bolt};
use graphferry_testkit::suite::{Outcome, Remote, Target};
use serde_json::{Value, json};

use super::{Case, ask, case};

/// Writes `rows.jsonl` through a statement.
fn write(case: &Case, mut target: Value, rows: &[Value]) -> Outcome {
    case.write("rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    target["url"] = case.url.as_str().into();
    case.write("job.yaml", json!({"source": "rows.jsonl", "target": target}).to_string());
    case.run("")
}

#[test]
fn a_statement_is_given_batches_or_single_rows() {
    let Some(case) = case() else { return };
    let rows: Vec<_> =
        (0..250).map(|n| json!({"n": n, "text": "${x}`'", "size": {"w": n}, "day": "2024-03-01"})).collect();
    for (label, cypher) in [
        ("a", "UNWIND $batch AS r CREATE (:a {share: 100 / r.n, text: r.text, w: r.size.w, year: r.day.year})"),
        ("b", "CREATE (:b {share: 100 / $n, text: $text, w: $size.w, year: $day.year})"),
    ] {
        let outcome = write(&case, json!({"cypher": cypher}), &rows).finished(249, 1, 0);
        assert_eq!(outcome.rejected_lines(), ["rows.jsonl:1"]);
        let stored = ask(&case, &format!("MATCH (n:{label}) RETURN n.text, n.year, count(n), sum(n.w)"));
        assert_eq!(stored, json!([["${x}`'", 2024, 249, 249 * 125]]));
    }
    let output = write(&case, json!({"cypher": "UNWIND $batch AS r CRATE (n)"}), &rows).exits(2).output;
    assert!(output.contains("CRATE"), "{output}");
}

#[test]
fn rows_that_a_statement_passes_over_are_rejects_if_it_counts() {
    let Some(case) = case() else { return };
    ask(&case, "UNWIND range(1, 5) AS id CREATE (:item {id: id})");
    let cypher = "UNWIND $rows AS r MATCH (n:item {id: r.id}) CREATE (n)-[:link]->(n) RETURN count(*) AS written";
    let rows = [1, 9, 2, 3].map(|id| json!({"id": id}));
    let outcome = write(&case, json!({"cypher": cypher, "batch_parameter": "rows"}), &rows).finished(3, 1, 0);
    assert_eq!(outcome.rejected_lines(), ["rows.jsonl:2"]);
    assert_eq!(ask(&case, "MATCH ()-[r]->() RETURN count(r)"), json!([[3]]));
}

#[test]
fn a_statement_runs_twice_only_if_it_is_said_to_be_repeatable() {
    let Some(mut case) = case() else { return };
    let proxy;
    (proxy, case.url) = case.target.proxy();
    let (rows, cypher) = ([json!({"id": 1})], "UNWIND $batch AS r CREATE (:item {id: r.id})");
    proxy.inject("UNWIND", When::Nth(2), Fault::LoseReply);
    proxy.inject(bolt::COMMIT, When::Nth(1), Fault::LoseReply);
    assert_eq!(write(&case, json!({"cypher": cypher}), &rows).exits(3).report["unknown"], 1);
    assert_eq!(ask(&case, "MATCH (n) RETURN count(n)"), json!([[1]]));

    proxy.inject(bolt::COMMIT, When::Nth(1), Fault::LoseReply);
    write(&case, json!({"cypher": cypher, "repeatable": true}), &rows).finished(1, 0, 0);
    assert_eq!(ask(&case, "MATCH (n) RETURN count(n)"), json!([[3]]));
}

#[test]
fn deletes_keep_their_place_and_are_never_taken_for_writes() {
    let Some(case) = case() else { return };
    let rows = [("+", 1), ("-", 1), ("+", 1), ("+", 2), ("-", 2)].map(|(op, id)| format!("{op},{id}\n"));
    case.write("rows.csv", format!("op,id\n{}", rows.concat()));
    let run = |cypher: &str| {
        let target = json!({"url": case.url, "cypher": format!("MERGE (n:item {{id: $id}}) {cypher}")});
        case.write(
            "job.yaml",
            json!({"target": target, "tables": [{"label": "item", "table": "rows.csv", "op": "op"}]}).to_string(),
        );
        case.run("")
    };
    assert_eq!(run("").finished(3, 2, 0).rejected_lines(), ["rows.csv:3", "rows.csv:6"]);
    run("WITH n WHERE $`~op` = 'delete' DELETE n").finished(5, 0, 0);
    assert_eq!(ask(&case, "MATCH (n) RETURN n.id"), json!([[1]]));
}

fn read(case: &Case, cypher: &str, flags: &str) -> graphferry_testkit::suite::Running {
    case.write(
        "job.yaml",
        json!({"source": {"url": case.target.as_source(&case.url), "cypher": cypher}, "target": "out.jsonl"})
            .to_string(),
    );
    case.start(flags)
}

fn output(case: &Case) -> Vec<Value> {
    std::fs::read_to_string(case.path("out.jsonl")).unwrap().lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn a_result_is_a_table_and_an_error_after_some_rows_fails_it() {
    let Some(case) = case() else { return };
    let id = ask(&case, "CREATE (n:item {made: date('2020-01-02')}) RETURN id(n)")[0][0].clone();
    read(&case, "MATCH (n) UNWIND [1, 2.5] AS x RETURN x, n.made AS made, n", "").wait().finished(2, 0, 0);
    let node = json!({"id": id, "labels": ["item"], "properties": {"made": "2020-01-02"}});
    let rows = [json!(1), json!(2.5)].map(|x| json!({"x": x, "made": "2020-01-02", "n": node}));
    assert_eq!(output(&case), rows);

    let failed = read(&case, "UNWIND range(20000, 0, -1) AS x RETURN 1 / x AS y", "").wait().exits(2);
    assert!(failed.output.contains("by zero"), "{}", failed.output);
    read(&case, "CREATE (n) RETURN 1", "").wait().exits(2);
    assert_eq!((output(&case), ask(&case, "MATCH (n) RETURN count(n)")), (rows.into(), json!([[1]])));
}

#[test]
fn a_resume_goes_on_with_the_same_result() {
    const ROWS: usize = 40_000;
    let Some(mut case) = case() else { return };
    let proxy;
    (proxy, case.url) = case.target.proxy();
    let runs = proxy.count("rand()");
    let mut run = read(&case, &format!("UNWIND range(1, {ROWS}) AS x RETURN x ORDER BY rand()"), "--rate 1000");
    let has_plan = |run: std::fs::DirEntry| run.path().join("checkpoint.json").exists();
    assert!(
        run.runs_until(|| std::fs::read_dir(case.path(".graphferry/runs"))
            .into_iter()
            .flatten()
            .flatten()
            .any(has_plan))
    );
    run.kill();
    case.resume("--rate 100000000").finished(ROWS, 0, 0);
    let mut numbers: Vec<_> = output(&case).iter().map(|row| row["x"].as_u64().unwrap()).collect();
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(1..=ROWS as u64));
    assert_eq!(runs.matched(), 1);
}

#[test]
fn statements_run_before_and_after_a_load() {
    let Some(case) = case() else { return };
    case.write("item.csv", "id\n1\n2\n");
    case.job(json!({
        "before": ["CREATE CONSTRAINT own FOR (n:item) REQUIRE n.id IS UNIQUE", "CREATE (:item {id: 1, old: true})"],
        "vertices": [{"label": "item", "table": "item.csv", "id": "id"}],
        "after": ["MATCH (n:item) CALL { WITH n SET n.done = true } IN TRANSACTIONS"],
    }));
    case.run("").finished(2, 0, 0);
    let stored = ask(&case, "MATCH (n:item) RETURN n.id, n.old, n.done ORDER BY n.id");
    assert_eq!(stored, json!([[1, true, true], [2, null, true]]));
}
