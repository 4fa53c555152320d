//! Jobs on Spark, each beside the same job in one process.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

use graphferry_testkit::proxy::{Fault, Proxy, When};
use graphferry_testkit::python::{PYSPARK, Python};
use graphferry_testkit::servers::HugeGraph;
use graphferry_testkit::suite::targets::Space;
use graphferry_testkit::suite::{Case, Outcome, Running, Target};
use serde_json::{Value, json};

use super::dump::{assert_same, dump};
use super::{case, says};

const QUICK_JVM: &str = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC";

struct Spark<'a> {
    folder: &'a Path,
    variables: Vec<(&'static str, OsString)>,
}

impl<'a> Spark<'a> {
    fn new(folder: &'a Path) -> Option<Self> {
        let python = graphferry_testkit::has_program("java").then(|| Python::for_test(PYSPARK))??;
        Some(Self { folder, variables: python.spark_variables(folder).unwrap() })
    }

    fn arguments(&self, master: &str) -> Vec<String> {
        let home = self.folder.join("spark").display().to_string();
        let settings = [
            format!("spark.master={master}"),
            "spark.cores.max=2".into(),
            "spark.scheduler.minRegisteredResourcesRatio=1".into(),
            "spark.ui.enabled=false".into(),
            "spark.eventLog.enabled=true".into(),
            "spark.eventLog.compress=false".into(),
            "spark.eventLog.rolling.enabled=false".into(),
            format!("spark.eventLog.dir={home}"),
            format!("spark.driver.extraJavaOptions={QUICK_JVM}"),
            format!("spark.executor.extraJavaOptions={QUICK_JVM} -Djava.io.tmpdir={home}"),
        ];
        settings.into_iter().flat_map(|setting| ["--conf".into(), setting]).collect()
    }

    /// `graphferry run job.yaml --engine spark`.
    fn run(&self, master: &str) -> Command {
        let arguments = shlex::try_join(self.arguments(master).iter().map(String::as_str)).unwrap();
        let mut command = Command::new(crate::BINARY);
        command.args(["run", "job.yaml", "--engine", "spark", "--spark-args", &arguments]);
        command
    }

    /// `spark-submit submit.py run job.yaml`.
    fn submit(&self, master: &str) -> Command {
        let mut command = Command::new(self.folder.join("spark/bin/spark-submit"));
        command
            .args(self.arguments(master))
            .arg(graphferry_testkit::repository().join("python/graphferry/spark/submit.py"));
        command.args(["run", "job.yaml"]).env("GRAPHFERRY_BINARY", crate::BINARY);
        command
    }

    fn start(&self, mut command: Command) -> Running {
        command.args(["--rejects", "rejects.jsonl"]).envs(self.variables.clone());
        Running::start(command, self.folder)
    }

    /// The event log, from which Spark's UI is made.
    fn events(&self) -> String {
        let files = fs::read_dir(self.folder.join("spark")).unwrap().map(|entry| entry.unwrap().path());
        let is_log = |name: &str| name.starts_with("app-") || name.starts_with("local-");
        let logs = files.filter(|file| is_log(file.file_name().unwrap().to_str().unwrap()));
        logs.map(|log| fs::read_to_string(log).unwrap()).collect()
    }

    /// The ids of our executors, which have our folder among their arguments.
    fn executors(&self) -> Vec<String> {
        let is_executor = |id: &String| {
            let line = fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
            line.contains("CoarseGrainedExecutorBackend") && line.contains(self.folder.to_str().unwrap())
        };
        let ids = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        ids.filter(is_executor).collect()
    }
}

fn write_csv<T: Target>(case: &Case<T>, name: &str, header: &str, rows: usize, row: impl Fn(usize) -> String) {
    case.write(name, [header.to_owned()].into_iter().chain((0..rows).map(row)).collect::<Vec<_>>().join("\n"));
}

fn edges(label: &str, table: &str, to: &str) -> Value {
    json!({"label": label, "table": table, "from": {"label": "person", "id": "a"}, "to": {"label": to, "id": "b"}})
}

/// The counts by table, and the rejects without the name of their run.
fn account(outcome: Outcome) -> (Value, Vec<Value>) {
    let mut rejects = outcome.rejects;
    rejects.iter_mut().for_each(|reject| reject["run"] = Value::Null);
    (outcome.report["tables"].clone(), rejects)
}

#[test]
fn a_copy_between_servers_survives_the_kill_of_an_executor() {
    if !Path::new("/proc/self").exists() {
        return graphferry_testkit::skip("there is no /proc to find an executor in");
    }
    let Some(from) = case(HugeGraph::v1_5()) else { return };
    let Some(to) = HugeGraph::v1_7().shared() else { return };
    let folder = from.path("");
    let Some(spark) = Spark::new(&folder) else { return };
    write_csv(&from, "person.csv", "id,name", 500, |n| format!("{n},p{n}"));
    write_csv(&from, "town.csv", "id,size", 100, |n| format!("{},{n}", 1000 + n));
    write_csv(&from, "knows.csv", "a,b,weight", 4000, |n| format!("{},{},{n}", n % 500, n / 500));
    write_csv(&from, "visits.csv", "a,b,weight", 4000, |n| format!("{},{},{n}", n % 500, 1000 + n / 500));
    from.job(json!({
        "vertices": [{"label": "person", "table": "person.csv", "id": "id"}, {"label": "town", "table": "town.csv", "id": "id"}],
        "edges": [edges("knows", "knows.csv", "person"), edges("visits", "visits.csv", "town")],
    }));
    from.run("").finished(8600, 0, 0);

    let proxy = Proxy::http(to.port());
    // This gives a split for each label.
    let source = format!("{}?read=index", from.url);
    from.write("job.yaml", json!({"source": source, "target": to.url_through(proxy.port())}).to_string());
    let alone = account(from.run("").finished(8600, 0, 0));
    let expected = dump(&to.rest());
    to.rest().clear();

    // Neither task of the edges can finish before the kill.
    let held = proxy.inject("edges/batch", When::From(4), Fault::LoseReply);
    let mut run = spark.start(spark.run("local-cluster[2,1,1024]"));
    assert!(run.runs_until(|| held.fired() > 0), "{}", run.wait().output);
    let executors = spark.executors();
    assert_eq!(executors.len(), 2);
    assert!(Command::new("sh").args(["-c", &format!("kill -s KILL {}", executors[0])]).status().unwrap().success());
    proxy.heal();

    let outcome = run.wait().finished(8600, 0, 0);
    says(&outcome.output, "edges are loaded by 2 tasks");
    assert!(spark.events().contains("ExecutorLostFailure"));
    assert_eq!(account(outcome), alone);
    assert_same(&dump(&to.rest()), &expected);
}

#[test]
fn repeats_and_rejects_are_those_of_one_process() {
    let Some(mut case) = case(HugeGraph::v1_7()) else { return };
    let folder = case.path("");
    let Some(spark) = Spark::new(&folder) else { return };
    for day in 0..2 {
        // The server refuses an id of this length, and so takes none of its edges.
        let id = |n: usize| if n == 7 { "x".repeat(20_000) } else { format!("p{n}") };
        let age = |n: usize| if n == 9 { "old".to_owned() } else { (n + day).to_string() };
        write_csv(&case, &format!("person-{day}.csv"), "id,age", 600, |n| format!("{},{}", id(n % 400), age(n)));
        let row = |n: usize| format!("{},p{},{},{}", id(n % 50), n % 3 * 200, n % 2, n / 200 + day);
        write_csv(&case, &format!("link-{day}.csv"), "a,b,kind,weight", 400, row);
    }
    let person = json!({"label": "person", "table": "person-*.csv", "id": "id", "types": {"age": "int"}});
    let mut keyed = edges("keyed", "link-*.csv", "person");
    (keyed["key"], keyed["where"]) = ("kind".into(), "b <> 'p200'".into());
    let phases = json!([
        {"target": case.url, "vertices": [person], "edges": [edges("numbered", "link-*.csv", "person")]},
        {"target": case.url, "edges": [keyed]},
        {"target": "copy.csv", "tables": [{"table": "link-0.csv"}]},
    ]);
    case.write("job.yaml", json!({"phases": phases}).to_string());
    let alone = case.run("").exits(3);
    ["old", "there is no `person` vertex"].iter().for_each(|reason| says(&json!(alone.rejects).to_string(), reason));
    let (alone, expected) = (account(alone), dump(&case.target.rest()));
    case.target.clear();
    fs::remove_file(case.path("copy.csv")).unwrap();

    let outcome = spark.start(spark.submit("local[2]")).wait().exits(3);
    says(&outcome.output, "vertices can repeat, so they are shuffled from 2 tasks to 2 tasks");
    says(&outcome.output, "edges are loaded by 2 tasks");
    says(&outcome.output, "edges can repeat, so they are shuffled from 2 tasks to 2 tasks");
    says(&outcome.output, "the driver alone loads copy.csv, since the target takes all rows in one commit");
    assert!(account(outcome) == alone, "the counts or the rejects differ");
    assert_same(&dump(&case.target.rest()), &expected);
    assert_eq!(fs::read_to_string(case.path("copy.csv")).unwrap().lines().count(), 401);

    // The rows are still bad, but their mappings are found.
    let replayed = case.command(&["replay", "rejects.jsonl", "--max-rejects", "100%"]).exits(0);
    assert_eq!(replayed.report["read"], alone.1.len());
}

#[test]
fn a_task_that_fails_gives_its_message_and_no_secret_and_the_run_resumes() {
    let Some(space) = Space::written_by("ngql") else { return };
    let case = Case::new(crate::BINARY, space);
    let folder = case.path("");
    let Some(spark) = Spark::new(&folder) else { return };
    write_csv(&case, "person.csv", "id,name", 50, |n| format!("{n},p{n}"));
    write_csv(&case, "knows.csv", "a,b", 200, |n| format!("{},{}", n % 50, n / 50));
    let nebula = case.target.nebula();
    let proxy = Proxy::thrift(nebula.address().rsplit(':').next().unwrap().parse().unwrap());
    let (user, password) = nebula.credentials();
    let target = nebula.url_at(&format!("127.0.0.1:{}", proxy.port()), (user, password), "write=ngql");
    let job = json!({
        "target": target,
        "vertices": [{"label": "person", "table": "person.csv", "id": "id"}],
        "edges": [edges("knows", "knows.csv", "person")],
    });
    case.write("job.yaml", job.to_string());

    proxy.inject("INSERT EDGE", When::From(1), Fault::CutRequest);
    let mut command = spark.run("local[2]");
    command.args(["--retry-for", "1s"]);
    let failed = spark.start(command).wait().failed_resumably();
    says(&failed.output, "on Spark: gave up after");
    assert_eq!(failed.report["written"], 50);
    let log = fs::read_to_string(case.path(".graphferry/spark.log")).unwrap();
    for shown in [spark.events(), log, failed.output] {
        assert!(shown.contains("gave up after") && !shown.contains(&format!(":{password}@")));
    }

    proxy.heal();
    case.resume("").finished(250, 0, 0);
    assert_eq!(case.target.read().len(), 250);
}

#[test]
fn without_spark_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), "id\n1\n").unwrap();
    fs::write(folder.path().join("job.yaml"), "{source: a.csv, target: b.csv}").unwrap();
    let mut command = Command::new(crate::BINARY);
    command.args(["run", "job.yaml", "--engine", "spark"]).env("SPARK_HOME", folder.path());
    says(&Running::start(command, folder.path()).wait().exits(2).output, "or set SPARK_HOME");
    assert!(!folder.path().join("b.csv").exists());
}
