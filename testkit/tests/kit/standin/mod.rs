//! The NebulaGraph stand-in, against the recordings in `vectors/nebula` and the vendor's client.

mod cluster;
mod statements;
mod stored;
mod wire;

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use graphferry_testkit::fields;
use graphferry_testkit::standin::Nebula;
use graphferry_testkit::standin::nebula::Config;
use graphferry_testkit::standin::thrift::{Message, Thrift};
use serde_json::{Value, json};

fn recording(name: &str) -> Value {
    let path = graphferry_testkit::repository().join(format!("vectors/nebula/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn unhex(value: &Value) -> Vec<u8> {
    text(value)
        .as_bytes()
        .chunks(2)
        .map(|pair| u8::from_str_radix(str::from_utf8(pair).unwrap(), 16).unwrap())
        .collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A stand-in whose daemons see DDL at once.
fn prompt() -> Config {
    Config { heartbeat: Duration::ZERO, ..Config::default() }
}

fn connect(port: u16) -> TcpStream {
    TcpStream::connect(("127.0.0.1", port)).unwrap()
}

fn call(mut stream: &TcpStream, method: &str, arguments: Thrift) -> io::Result<Thrift> {
    stream.write_all(&Message::call(method, arguments).encode())?;
    Ok(Message::read(&mut io::BufReader::new(stream))?.body.at(0).clone())
}

/// A session on graphd.
struct Login {
    stream: TcpStream,
    id: i64,
}

impl Login {
    fn new(server: &Nebula, user: &str, password: &str) -> Self {
        let stream = connect(server.port());
        let reply = call(&stream, "authenticate", fields![user, password]).unwrap();
        Self { stream, id: reply.get(3).expect("a session").int() }
    }

    fn root(server: &Nebula) -> Self {
        Self::new(server, "root", "nebula")
    }

    fn execute(&self, statement: impl AsRef<[u8]>) -> Thrift {
        call(&self.stream, "execute", fields![self.id, statement.as_ref()]).unwrap()
    }

    /// The code and the message.
    fn attempt(&self, statement: impl AsRef<[u8]>) -> (i64, String) {
        let reply = self.execute(statement);
        (reply.at(1).int(), reply.at(5).text())
    }

    /// The rows, with values as the recordings have them.
    #[track_caller]
    fn rows(&self, statement: &str) -> Vec<Value> {
        let reply = self.execute(statement);
        assert_eq!(reply.at(1).int(), 0, "{statement}: {}", reply.at(5).text());
        reply.at(3).at(2).items().iter().map(|row| row.at(1).items().iter().map(recorded).collect()).collect()
    }

    /// The rows in order, with bare numbers and texts.
    #[track_caller]
    fn plain(&self, statement: &str) -> Value {
        let bare = |cell: &Value| cell.as_object().unwrap().values().next().cloned().unwrap_or_default();
        sorted(self.rows(statement).iter().map(|row| list(row).iter().map(bare).collect()).collect())
    }

    /// Runs a recording's DDL. Each space is chosen once it is created, and its id is at least `first_id`.
    fn set_up(&self, statements: &Value, first_id: i64) {
        for statement in list(statements).iter().map(text) {
            self.rows(statement);
            if let Some((space, _)) = statement.strip_prefix("CREATE SPACE ").and_then(|rest| rest.split_once('(')) {
                while self.plain(&format!("DESCRIBE SPACE {space}"))[0][0].as_i64() < Some(first_id) {
                    self.rows(&format!("DROP SPACE {space}; {statement}"));
                }
                self.rows(&format!("USE {space}"));
            }
        }
    }
}

fn sorted(mut rows: Vec<Value>) -> Value {
    rows.sort_by_key(Value::to_string);
    rows.into()
}

/// The code and the message of a recorded case.
fn outcome(case: &Value) -> (i64, String) {
    (case["error_code"].as_i64().unwrap_or(0), text(&case["error_msg"]).to_owned())
}

/// A `Value` of the server, as the recordings write it.
fn recorded(union: &Thrift) -> Value {
    let Some((id, inner)) = union.fields().first() else { return json!({}) };
    let named =
        |names: &[&str]| Value::from_iter(names.iter().zip(inner.fields()).map(|(name, field)| (*name, field.1.int())));
    let position = |position: &Thrift| json!({"x": position.at(1).double(), "y": position.at(2).double()});
    let ring = |ring: &Thrift| Value::from_iter(ring.items().iter().map(position));
    const MOMENT: [&str; 7] = ["year", "month", "day", "hour", "minute", "sec", "microsec"];
    match (id, inner.fields().first()) {
        (1, _) => json!({"nVal": inner.int()}),
        (2, _) => json!({"bVal": inner.int() == 1}),
        (3, _) => json!({"iVal": inner.int()}),
        (4, _) if inner.double().is_finite() => json!({"fVal": inner.double()}),
        (4, _) => json!({"fVal": inner.double().to_string().to_lowercase()}),
        (5, _) => json!({"sVal": str::from_utf8(inner.bytes()).ok()}),
        (6, _) => json!({"dVal": named(&MOMENT)}),
        (7, _) => json!({"tVal": named(&MOMENT[3..])}),
        (8, _) => json!({"dtVal": named(&MOMENT)}),
        (13, Some((_, map))) => {
            let pairs = map.pairs().iter().map(|(key, value)| (key.text(), recorded(value)));
            json!({"mVal": {"kvs": Value::from_iter(pairs)}})
        }
        (16, Some((1, point))) => json!({"ggVal": {"ptVal": {"coord": position(point.at(1))}}}),
        (16, Some((2, line))) => json!({"ggVal": {"lsVal": {"coordList": ring(line.at(1))}}}),
        (16, Some((3, polygon))) => {
            json!({"ggVal": {"pgVal": {"coordListList": Value::from_iter(polygon.at(1).items().iter().map(ring))}}})
        }
        (17, _) => json!({"duVal": named(&["seconds", "microseconds", "months"])}),
        _ => panic!("no test needs {union:?}"),
    }
}

/// Gathers what differs, so that one run shows it all.
#[derive(Default)]
struct Differences {
    compared: usize,
    found: Vec<String>,
}

impl Differences {
    fn check<T: PartialEq + std::fmt::Debug>(&mut self, case: impl std::fmt::Display, ours: T, recorded: T) {
        self.compared += 1;
        self.found
            .extend((ours != recorded).then(|| format!("{case}\n      ours: {ours:?}\n  recorded: {recorded:?}")));
    }

    #[track_caller]
    fn none(self) {
        assert!(self.compared > 0 && self.found.is_empty(), "of {}:\n{}", self.compared, self.found.join("\n"));
    }
}
