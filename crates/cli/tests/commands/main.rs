//! The commands of the real binary: exit codes, messages and secrets.

mod manual;
mod pages;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::mpsc;

use serde_json::Value;
use tempfile::TempDir;

/// A folder with two airports and a route between them.
struct Folder(TempDir);

struct Outcome {
    out: String,
    err: String,
}

impl Folder {
    fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("data/airport.csv", "id,name\nOSL,Oslo\nLIS,Lisbon\n");
        folder.write("data/route.csv", "from,to,km\nOSL,LIS,2740\n");
        folder
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    fn has(&self, name: &str) -> bool {
        self.0.path().join(name).exists()
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphferry"));
        command.args(shlex::split(arguments).unwrap()).current_dir(&self.0).env_clear().stdin(Stdio::null());
        command
    }

    #[track_caller]
    fn run(&self, arguments: &str, code: i32) -> Outcome {
        let output = self.command(arguments).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert_eq!(output.status.code(), Some(code), "{arguments}\n{err}");
        Outcome { out, err }
    }
}

impl Outcome {
    /// The arguments of the command that the last line suggests.
    fn suggestion(&self) -> String {
        let words = shlex::split(self.err.lines().last().unwrap()).unwrap();
        shlex::try_join(words[1..].iter().map(String::as_str)).unwrap()
    }
}

#[test]
fn copy_then_query_and_inspect() {
    let folder = Folder::new();
    assert_eq!(folder.run("copy data/*.csv --report report.json", 0).out, "");
    assert_eq!(folder.json("report.json")["written"], 3);
    let query = folder.run("query data.graph/ 'select name from airport order by 1'", 0);
    assert_eq!((&*query.out, &*query.err), ("name\nLisbon\nOslo\n", ""));
    let schema: Value = serde_json::from_str(&folder.run("inspect data.graph --format json", 0).out).unwrap();
    assert_eq!(schema["tables"][0]["rows"], 2);
    let piped = folder.run("copy data/route.csv -?format=csv --quiet", 0);
    assert_eq!((&*piped.out, &*piped.err), ("from,to,km\nOSL,LIS,2740\n", ""));
    folder.run("copy data.graph", 2);
}

#[test]
fn no_note_contradicts_a_declared_type() {
    let folder = Folder::new();
    folder.write("item.csv", "id;stock;zip;price;weight\na;1;100;1,5;2,5\nb;many;200;2,5;3,5\nc;3;300;3,5;4,5\n");
    let notes = |types: &str| {
        folder.write("job.yaml", &format!("target: out.graph\nvertices: [{{table: item.csv, types: {{{types}}}}}]"));
        let plan = folder.run("plan job.yaml", 0);
        let words =
            ["`stock` is text because of `many`", "`zip` long", "`price` is read with", "`weight` is read with"];
        words.map(|words| plan.out.contains(words) || plan.err.contains(words))
    };
    assert_eq!(notes(""), [true; 4]);
    assert_eq!(notes("stock: int, zip: string, price: string, weight: float"), [false, false, false, true]);
}

#[test]
fn rejects_exit_3_and_the_suggested_replay_loads_them() {
    let folder = Folder::new();
    folder.write("data/route.csv", "from,to,km\nOSL,LIS,1\nLIS,\x1b[2J,2\n");
    folder.run("copy data budget.graph --max-rejects 1", 0);
    let outcome = folder.run("copy data out.graph --state-dir 'my state'", 3);
    assert!(outcome.err.contains("route.csv:3") && !outcome.err.contains('\x1b'), "{}", outcome.err);
    folder.run(&format!("{} --dangling stub", outcome.suggestion()), 0);
    assert_eq!(folder.run("query out.graph 'select sum(km) as km from route'", 0).out, "km\n3\n");
}

#[test]
fn bad_usage_exits_2_and_writes_nothing() {
    let folder = Folder::new();
    for (arguments, words) in [
        ("copy data/airport.csv data/route.csv out.graph", "put it in quotes"),
        ("copy data hugegraf://localhost/g", "did you mean `hugegraph`?"),
        ("copy data clickhouse://localhost/shop", "not a target"),
        ("copy data out.graph --report nowhere/report.json", "cannot write the report"),
        ("copy data out.graph --memory 512", "512MiB"),
        ("copy data localhost:9669/shop", "does not start with SCHEME://"),
        ("copy data root:hidden@localhost/shop", "does not start with SCHEME://"),
        ("init data root:hidden@localhost/shop", "does not start with SCHEME://"),
        ("copy data nebula://localhost/shop/more", "nothing after it"),
        ("copy data nebula:/localhost/shop", "does not start with SCHEME://"),
        ("query data 'match (v) return v'", "a query is SQL"),
        ("copy missing.csv out.graph", "missing.csv"),
        ("copy data/airport.csv out.xlsx", "a workbook"),
        ("run missing.yaml", "cannot read missing.yaml"),
        ("plan data", "give SOURCE and TARGET"),
        ("resume", "no run"),
        ("resume --mode insert", "--mode cannot change"),
    ] {
        let outcome = folder.run(arguments, 2);
        assert!(outcome.err.contains(words), "{arguments}: {}", outcome.err);
        assert!(!folder.has("out.graph"));
    }
}

#[test]
fn errors_of_the_engine_point_into_the_job_file() {
    let folder = Folder::new();
    folder.write("job.yaml", "source: data\ntarget: out.graph\nedges:\n  - label: route\n    from: { id: frm }\n");
    let outcome = folder.run("run job.yaml --report report.json", 2);
    let expected =
        "  --> job.yaml:5:17\n 5 |     from: { id: frm }\n   |                 ^\n  help: did you mean `from`?";
    assert!(outcome.err.contains(expected), "{}", outcome.err);
    assert!(folder.json("report.json")["error"].as_str().unwrap().starts_with("job.yaml:5:17: "));

    folder.write("job.yaml", "sorce: data\n");
    folder.run("run job.yaml --report report.json", 2);
    assert_eq!(folder.json("report.json")["error"], "job.yaml:1:1: unknown key `sorce`");
}

#[test]
fn init_drafts_a_job_that_runs_from_its_own_folder() {
    let folder = Folder::new();
    folder.write("jobs/other", "");
    folder.run("init data/*.csv out.graph -o jobs/job.yaml", 0);
    assert_eq!(folder.read("jobs/job.yaml").replace("../", ""), folder.run("init data/*.csv out.graph", 0).out);
    folder.run("init data -o jobs/job.yaml", 2);
    assert!(folder.run("plan jobs/job.yaml", 0).out.contains("airport -> airport"));
    assert!(!folder.has("out.graph"));
    folder.run("run jobs/job.yaml", 0);
    assert_eq!(folder.run("query out.graph 'select km from route'", 0).out, "km\n2740\n");
    assert!(folder.run("plan jobs/job.yaml --mode replace", 0).out.contains("!! REMOVES"));
}

#[test]
fn messages_show_no_secret() {
    let folder = Folder::new();
    for target in [
        "hugegraf://u:hunter2@localhost/g",
        "hugegraph://u:hunter2/x@localhost/g",
        "{ url: 'db://u@h', pasword: hunter2, url: x }",
        "{ url:db://u:hunter2@h }",
        "\n  url: db://h\n  token:\n    “hunter2”",
        "\"db://u:hunter2@h",
    ] {
        folder.write("job.yaml", &format!("source: data\ntarget: {target}\n"));
        let shown = folder.run("run job.yaml --report report.json", 2).err + &folder.read("report.json");
        assert!(shown.contains("job.yaml:") && !shown.contains("hunter2"), "{shown}");
    }
    assert!(!folder.run("inspect data db://u:hunter2@h", 2).err.contains("hunter2"));
    assert!(!folder.run("init data hugegraph://u:hunter2@localhost/g", 0).out.contains("hunter2"));
}

#[test]
fn a_password_reaches_the_server_and_nothing_else() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = listener.local_addr().unwrap();
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let _ = sender.send(head.collect::<String>());
            let _ = stream.write_all(b"HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    let folder = Folder::new();
    assert!(folder.run(&format!("copy data hugegraph://u@{host}/g"), 2).err.contains("GRAPHFERRY_PASSWORD"));
    // `u:hunter2@#` in Base64.
    let password_was_sent = || requests.try_iter().filter(|head| head.contains("Basic dTpodW50ZXIyQCM=")).count() > 0;
    folder.write("job.yaml", &format!("source: data\ntarget: hugegraph://u:hunter2@#@{host}/g\n"));
    let failed = folder.run("run job.yaml --retry-for 0 --report report.json", 1);
    assert!(password_was_sent());
    let report = folder.json("report.json");
    let stored = folder.read(&format!(".graphferry/runs/{}/run.json", report["run"].as_str().unwrap()));
    assert!(!format!("{} {report} {stored}", failed.err).contains("hunter2"));

    folder.run(&failed.suggestion(), 1);
    assert!(password_was_sent(), "from the job file");
    fs::remove_file(folder.0.path().join("job.yaml")).unwrap();
    assert!(folder.run("resume", 2).err.contains("GRAPHFERRY_PASSWORD"));
    folder.command("resume").env("GRAPHFERRY_PASSWORD", "hunter2@#").output().unwrap();
    assert!(password_was_sent(), "from the environment");
}

#[test]
fn sigterm_exits_1_with_the_command_that_resumes() {
    let folder = Folder::new();
    folder.write("big.csv", &(0..200_000).fold("id\n".to_owned(), |text, id| text + &format!("{id}\n")));
    let mut command = folder.command("copy big.csv out.graph --rate 100 --state-dir 'my state'");
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map_while(Result::ok);
    lines.find(|line| line.starts_with("loading")).expect("a line of progress");
    assert!(Command::new("sh").args(["-c", &format!("kill -TERM {}", child.id())]).status().unwrap().success());
    let outcome = Outcome { out: String::new(), err: lines.collect::<Vec<_>>().join("\n") };
    assert_eq!(child.wait().unwrap().code(), Some(1), "{}", outcome.err);
    folder.run(&format!("{} --rate 100000000 --report report.json", outcome.suggestion()), 0);
    assert_eq!(folder.json("report.json")["written"], 200_000);
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    for arguments in ["query data 'select * from airport'", "inspect data --quiet"] {
        let output = folder.command(arguments).stdout(writer.try_clone().unwrap()).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));
    }
}

#[test]
fn a_pattern_that_the_shell_made_two_files_overwrites_neither() {
    let folder = Folder::new();
    let routes = folder.read("data/route.csv");
    for command in ["copy", "plan", "init"] {
        assert!(folder.run(&format!("{command} data/airport.csv data/route.csv"), 2).err.contains("put it in quotes"));
    }
    assert_eq!(folder.read("data/route.csv"), routes);
    for target in ["data/airport.jsonl", "data/airport.csv.gz", "airport.csv"].repeat(2) {
        folder.run(&format!("copy data/airport.csv {target}"), 0);
    }
    folder.run("copy data/airport.csv data/route.csv --mode replace", 0);
    assert_eq!(folder.read("data/route.csv"), folder.read("data/airport.csv"));
}

#[test]
fn rejects_name_files_from_the_current_folder() {
    let folder = Folder::new();
    folder.write("data/route.csv", "from,to\nOSL,LIS\nOSL,FCO\n");
    folder.write("data/job.yaml", "source: '*.csv'\ntarget: ../out.graph\n");
    assert!(folder.run("run data/job.yaml", 3).err.contains("  data/route.csv:3"));
}

#[test]
fn a_query_reads_only_the_files_that_can_hold_its_tables() {
    let folder = Folder::new();
    folder.write("data/broken.parquet", "half");
    folder.write("data/airport.csv", "~id,name\nOSL,Oslo\nLIS,Lisbon\n");
    folder.write("data/more.csv", "~id,~label,name\nFCO,airport,Rome\nIT,country,Italy\n");
    assert_eq!(folder.run("query data 'select name from airport order by 1'", 0).out, "name\nLisbon\nOslo\nRome\n");
    assert!(folder.run("query data 'select name from country'", 2).err.contains("broken.parquet"));
}
