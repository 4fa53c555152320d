//! Jobs of nebula-importer, through the real binary and into the stand-in.

mod corpus;
mod framework;
mod stores;
mod v3;
mod v4;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use graphferry_testkit::nebula::Reader;
use graphferry_testkit::servers::Nebula;
use serde_json::{Map, Value};
use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_graphferry");

/// A folder, and a stand-in of its own, since the corpus drops spaces by name.
struct Site {
    folder: TempDir,
    nebula: Nebula,
}

struct Outcome {
    code: i32,
    out: String,
    err: String,
}

impl Site {
    fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), nebula: Nebula::on_stand_in(Default::default()) }
    }

    fn with_schema(ids: &str, schema: &str) -> Self {
        let site = Self::new();
        site.nebula.create(ids, schema);
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `ADDRESS` and `$SPACE` stand for the stand-in's.
    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let text = text.replace("ADDRESS", self.nebula.address()).replace("$SPACE", self.nebula.space());
        fs::write(self.path(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.args(shlex::split(arguments).unwrap()).current_dir(&self.folder).stdin(Stdio::null());
        command.env_clear().env("HOME", self.folder.path());
        command
    }

    fn run(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(BINARY, arguments))
    }

    /// Runs `job.yaml` as the tool.
    fn import(&self) -> Outcome {
        self.run("nebula-importer -c job.yaml")
    }

    fn graph(&self) -> Vec<String> {
        self.graph_of(self.nebula.space())
    }

    /// A line for each tag of each vertex, and for each edge.
    fn graph_of(&self, space: &str) -> Vec<String> {
        let Some(reader) = Reader::open(&self.nebula.hosts("META")[0], space) else { return Vec::new() };
        let values = |properties: Map<_, _>| Value::from_iter(properties.into_values());
        let mut lines = Vec::new();
        for tag in reader.tags() {
            reader.vertices(tag, |vertex| lines.push(format!("{tag} {} {}", vertex.id, values(vertex.properties))));
        }
        for name in reader.edge_types() {
            let [out, back] = [false, true].map(|reversed| {
                let mut copies = Vec::new();
                reader.edges(name, reversed, |edge| {
                    copies.push(format!("{name} {}>{}@{} {}", edge.from, edge.to, edge.rank, values(edge.properties)));
                });
                copies.sort();
                copies
            });
            assert_eq!(out, back);
            lines.extend(out);
        }
        lines.sort();
        lines
    }
}

impl Outcome {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn prints(self, words: &str) -> Self {
        assert!(self.out.contains(words), "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "{}", self.err);
        self
    }
}

/// Gives the URL of a web server that has one file.
fn serve(name: &str, text: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, path) = (format!("http://{}/{name}", listener.local_addr().unwrap()), format!(" /{name} "));
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head = BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let status = if head.collect::<String>().contains(&path) { "200 OK" } else { "404 Not Found" };
            let _ = write!(
                client,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{text}",
                text.len()
            );
        }
    });
    url
}
