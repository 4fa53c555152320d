//! Jobs of hugegraph-loader on a real HugeGraph, beside the real loader.

mod corpus;
mod faults;
mod modes;
mod peer;
mod topics;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use graphferry_testkit::servers::{self, HugeGraph, Lease};
use serde_json::Value;
use tempfile::TempDir;

/// That of the databases, and of the older server.
const PASSWORD: &str = "graphferry";

/// An empty graph, and a folder to run jobs in.
struct Site {
    server: Lease,
    /// The flags that log in, if the server asks for that.
    login: String,
    folder: TempDir,
}

/// How a program ended.
struct Ended {
    code: i32,
    out: String,
    err: String,
}

impl Site {
    fn new() -> Option<Self> {
        Some(Self { server: HugeGraph::v1_7().shared()?, login: String::new(), folder: TempDir::new().unwrap() })
    }

    /// On HugeGraph 1.5, with a login as its loader takes it.
    fn older() -> Option<Self> {
        let server = HugeGraph::v1_5().password(PASSWORD).shared()?;
        Some(Self { server, login: format!("--username admin --token {PASSWORD}"), folder: TempDir::new().unwrap() })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn flags(&self, own: &str) -> String {
        format!("{own} -g hugegraph -h 127.0.0.1 -p {} {}", self.server.port(), self.login)
    }

    #[track_caller]
    fn run(&self, mut command: Command, arguments: &str, code: i32) -> Ended {
        command.args(arguments.split_whitespace()).current_dir(&self.folder).env("TZ", "Asia/Tokyo");
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let ended = Ended { code: output.status.code().unwrap(), out, err };
        assert_eq!(ended.code, code, "{arguments}\n{}{}", ended.out, ended.err);
        ended
    }

    #[track_caller]
    fn graphferry(&self, arguments: &str, code: i32) -> Ended {
        let mut command = Command::new(env!("CARGO_BIN_EXE_graphferry"));
        // A converted job has none.
        command.envs(arguments.starts_with("run").then_some(("GRAPHFERRY_PASSWORD", PASSWORD)));
        self.run(command, arguments, code)
    }

    #[track_caller]
    fn ours(&self, flags: &str, code: i32) -> Ended {
        self.graphferry(&format!("hugegraph-loader {}", self.flags(flags)), code)
    }

    /// The real loader, which reads and writes in order.
    #[track_caller]
    fn theirs(&self, flags: &str) -> Ended {
        let jars = servers::jars("hugegraph-loader", "1.5.0").unwrap();
        let mut java =
            Command::new(std::env::var_os("JAVA_HOME").map_or("java".into(), |it| Path::new(&it).join("bin/java")));
        java.args(["-XX:TieredStopAtLevel=1", "--add-opens=java.base/java.lang=ALL-UNNAMED", "-Dfile.encoding=UTF-8"]);
        java.args(["-cp", &format!("{jars}/*"), "org.apache.hugegraph.loader.HugeGraphLoader"]);
        self.run(java, &self.flags(&format!("{flags} --batch-insert-threads 1")), 0)
    }

    /// The elements, each as a line.
    fn elements(&self) -> Vec<String> {
        let rest = self.server.rest();
        let schema = rest.schema();
        let sets = schema["propertykeys"].as_array().unwrap().iter().filter(|key| key["cardinality"] == "SET");
        let sets: Vec<&str> = sets.map(|key| key["name"].as_str().unwrap()).collect();
        let line = |mut element: Value| {
            sort_lists(&mut element["properties"], &sets);
            element["properties"].sort_all_objects();
            format!("{} {}", element["id"].to_string().trim_matches('"'), element["properties"])
        };
        let mut lines: Vec<_> = [rest.vertices(), rest.edges()].concat().into_iter().map(line).collect();
        lines.sort();
        lines
    }

    /// The elements and the schema, which are then deleted.
    fn take_graph(&self) -> Vec<String> {
        let (mut schema, mut lines) = (self.server.rest().schema(), self.elements());
        for item in schema.as_object_mut().unwrap().values_mut().flat_map(|items| items.as_array_mut().unwrap()) {
            item["user_data"].as_object_mut().unwrap().remove("~create_time");
            sort_lists(item, &["properties", "nullable_keys", "index_labels"]);
            item.sort_all_objects();
            lines.push(item.to_string());
        }
        lines.sort();
        self.server.rest().clear();
        lines
    }

    /// Runs a job as it is and converted, which must leave the same graph. Gives that, and what the first printed.
    #[track_caller]
    fn both_ways(&self, job: &str, flags: &str, elements: usize) -> (Vec<String>, Ended) {
        let ended = self.ours(&format!("-f {job} {flags}"), 0);
        assert_eq!(self.elements().len(), elements, "{job}");
        self.graphferry(&format!("verify {job} -- {}", self.flags(flags)), 0);
        let graph = self.take_graph();
        self.write("native/job.yaml", self.graphferry(&format!("convert {job} -- {}", self.flags(flags)), 0).out);
        self.graphferry("run native/job.yaml", 0);
        assert_same(&self.take_graph(), &graph);
        (graph, ended)
    }

    /// The same, and the real loader must leave that graph too. Gives what we and it printed.
    #[track_caller]
    fn three_ways(&self, job: &str, flags: &str, elements: usize) -> [Ended; 2] {
        let (graph, ours) = self.both_ways(job, flags, elements);
        let theirs = self.theirs(&format!("-f {job} {flags}"));
        assert!(!theirs.err.contains("error") && !theirs.err.contains("Failed"), "{}{}", theirs.out, theirs.err);
        assert_same(&graph, &self.take_graph());
        [ours, theirs]
    }
}

fn sort_lists(object: &mut Value, keys: &[&str]) {
    for key in keys {
        object.get_mut(key).and_then(Value::as_array_mut).into_iter().for_each(|it| it.sort_by_key(Value::to_string));
    }
}

#[track_caller]
fn assert_same(left: &[String], right: &[String]) {
    let only =
        |one: &[String], other: &[String]| one.iter().filter(|it| !other.contains(it)).cloned().collect::<Vec<_>>();
    assert!(
        left == right,
        "only left:\n{}\nonly right:\n{}",
        only(left, right).join("\n"),
        only(right, left).join("\n")
    );
}
