//! The command line, the closing lines and the folder of errors.

use std::process::Command;

use serde_json::json;

use crate::{BINARY, Outcome, Site, csv};

fn site(rows: &str) -> Site {
    let site = Site::new("INT64", "CREATE TAG t(n int)");
    site.write("in.csv", &format!("id,n\n{rows}"));
    site.job(&format!(
        "nebula.error {{ max: 32, output: errors }}\ntags: [{}]",
        csv("t", "in.csv", "vertex: id, fields: [n], batch: 2")
    ));
    site
}

#[test]
fn a_line_of_spark_submit_runs_under_a_link() {
    let site = site("");
    site.write("day.csv", "id,n\n1,1\n2,2\n3,3\n");
    let link = site.folder.path().join("spark-submit");
    std::os::unix::fs::symlink(BINARY, &link).unwrap();
    let line = "--master local --driver-memory=2G --num-executors 3 --conf spark.ui.enabled=false \
                --class com.vesoft.nebula.exchange.Exchange nebula-exchange.jar -c job.conf -h -v -p in.csv=day.csv";
    let run = |more: &[&str]| {
        let mut command = Command::new(&link);
        command.args(line.split_whitespace()).args(more).current_dir(&site.folder).env_clear();
        Some(Outcome::of(command)).filter(|outcome| outcome.code == 0).expect("it succeeds")
    };
    run(&["-D"]).says(&["no effect: --driver-memory, --master, --num-executors, spark.ui.enabled"]);
    assert_eq!(site.vertices("t"), json!([]));
    run(&[]).says(&[
        ">>>>> Client-Import: batchSuccess.t: 2\n",
        "exchange job finished",
        "total client recordsSuccess:3 \n",
    ]);
    assert_eq!(site.nebula.vertices("t").len(), 3);
}

#[test]
fn failed_rows_fail_the_run_and_can_be_replayed() {
    let site = site("1,1\n2,two\n3,3\n");
    let outcome = site.run("nebula-exchange -c job.conf", 1).says(&["recordFailure.t: 1\n"]);
    let file = outcome.stdout.split_whitespace().next_back().unwrap();
    site.run("nebula-exchange -c job.conf -r errors", 1).says(&["graphferry replay"]);
    site.write(file, &std::fs::read_to_string(site.folder.path().join(file)).unwrap().replace("\"two\"", "\"2\""));
    site.run(&format!("replay {file}"), 0);
    assert_eq!(site.vertices("t"), json!([[1, {"n": 1}], [2, {"n": 2}], [3, {"n": 3}]]));
}

#[test]
fn the_tools_own_error_files_are_reloaded() {
    let site = site("9,9\n");
    site.write("old/t.0", "INSERT VERTEX `t`(`n`) VALUES 1: (1), 2: (2)\nINSERT VERTEX `t`(`n`) VALUES 3: (\"x\")\n");
    site.write("old/t.1", "UPDATE VERTEX ON `t` 1 SET `n`=5;UPDATE VERTEX ON `t` 2 SET `n`=6\n");
    site.write("old/.t.0.crc", "crc");
    site.run("nebula-exchange -c job.conf -r old", 1)
        .says(&["recordSuccess.reimport: 2\n", "recordFailure.reimport: 1\n"]);
    assert_eq!(site.vertices("t"), json!([[1, {"n": 5}], [2, {"n": 6}]]));
}

#[test]
fn a_run_is_resumed_reported_and_verified() {
    let site = site("1,1\n2,two\n3,3\n");
    site.job(&format!("tags: [{}]", csv("t", "in.csv", "vertex: id, fields: [n], batch: ${BATCH}")));
    let stopped = site.run("run job.conf -D BATCH=2 --max-rejects 0", 1).says(&[" resume "]);
    assert!(!stopped.stdout.contains("job finished"));
    let resume = |more: &str| {
        let mut command = site.command(&format!("resume --max-rejects 1 --report report.json {more}"));
        command.env_remove("GRAPHFERRY_PASSWORD");
        Outcome::of(command)
    };
    resume("").says(&["no secret is read from the job file", "`BATCH` is not set", "no password"]);
    assert_eq!(resume("-D BATCH=2").says(&["recordsSuccess:2 ", "recordsFailure:1 "]).code, 0);
    let report = std::fs::read(site.folder.path().join("report.json")).unwrap();
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&report).unwrap()["written"], 2);
    assert_eq!(site.vertices("t"), json!([[1, {"n": 1}], [3, {"n": 3}]]));

    site.write("in.csv", "id,n\n1,1\n2,2\n3,3\n");
    site.job(&format!("tags: [{}]", csv("t", "in.csv", "vertex: id, fields: [n]")));
    site.run("verify job.conf", 3);
    site.run("verify job.conf --repair", 0);
    site.run("verify job.conf", 0);
    site.run("nebula-exchange --no-such-flag", 255);
}

#[test]
fn a_converted_job_keeps_each_password_to_its_server() {
    let site = site("");
    let entry = |password: &str| {
        let keys = format!("host: 127.0.0.1, port: 1, database: d, table: t, user: u, password: {password}");
        format!("{{ name: t, type {{ source: mysql, sink: client }}, vertex: id, fields: [], {keys} }}")
    };
    site.job(&format!("nebula.pswd: c, tags: [{}]", ["a", "b", "a"].map(entry).join(",")));
    let converted = site.run("convert job.conf", 0).stdout;
    let variables = converted.split("${GRAPHFERRY_").skip(1).filter_map(|rest| rest.split('}').next());
    assert_eq!(variables.collect::<Vec<_>>(), ["PASSWORD_3", "PASSWORD", "PASSWORD_2", "PASSWORD"]);
}

#[test]
fn no_password_is_shown() {
    let site = site("");
    site.job(&format!("nebula.pswd: sesame\ntags: [{}]", csv("t", "in.csv", "vertex: id, fields: []")));
    let mut shown = site.run("convert job.conf", 0).all + &site.run("nebula-exchange -c job.conf", 1).all;
    for keys in ["nebula.pswd: sesame@", "nebula { enableRSA: true, privateKey: sesame }"] {
        shown += &site.load(keys, 1).says(&["job.conf:2:"]).all;
    }
    assert!(!shown.contains("sesame"), "{shown}");
}
