//! A client of NebulaGraph that shares nothing with the product.
//!
//! Values come as JSON, with NULL and EMPTY as null. A number that is not finite is its name, and bytes that
//! are not UTF-8 are `{"hex": "ff"}`. Times look like `2024-03-01`, `10:00:00.000000` and
//! `2024-03-01 10:00:00.000000`, a geography like `LINESTRING(1 2, 3 4)`, and a duration like
//! `{"months": 1, "seconds": 2, "microseconds": 3}`.

mod scan;
mod skim;
mod value;

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

pub use scan::{Edge, Reader, Vertex};
use serde_json::Value;

use crate::fields;
use crate::standin::thrift::{Message, Thrift};

/// Far more than a heartbeat or an election takes.
const PATIENCE: Duration = Duration::from_secs(60);

/// A request that failed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal {
    /// The server's code; -1 for a connection that failed.
    pub code: i64,
    /// Its words.
    pub message: String,
}

impl Refusal {
    /// Whether it ends once the daemons have heard of a new schema, or have elected a leader.
    pub fn is_passing(&self) -> bool {
        let words =
            ["Space was not chosen", "No schema found", "Unknown column", "NotFound", "not found.", "leader", "LEADER"];
        words.iter().any(|word| self.message.contains(word))
    }
}

impl From<io::Error> for Refusal {
    fn from(cause: io::Error) -> Self {
        Self { code: -1, message: cause.to_string() }
    }
}

/// Repeats a request for as long as its failure is a passing one.
pub fn patiently<T>(mut request: impl FnMut() -> Result<T, Refusal>) -> Result<T, Refusal> {
    let started = Instant::now();
    loop {
        match request() {
            Err(refusal) if refusal.is_passing() && started.elapsed() < PATIENCE => {
                std::thread::sleep(Duration::from_millis(100));
            }
            result => return result,
        }
    }
}

/// A name as nGQL wants it.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`").replace('.', "\\."))
}

/// The port of `host:port`.
pub fn port(address: &str) -> u16 {
    address.rsplit(':').next().and_then(|port| port.parse().ok()).expect("an address has a port")
}

/// What graphd or storaged answers to a write when a partition has too many waiting.
pub fn busy_reply(request: &[u8]) -> Vec<u8> {
    let call = Message::read(&mut &*request).expect("a call");
    let result = if call.method.starts_with("add") {
        let (part, _) = call.body.at(1).at(2).pairs()[0].clone();
        fields![fields![Thrift::structs([fields![-3529, part]]), 0_i64]]
    } else {
        fields![-1005, 0_i64].with(5, "Storage Error: Part 1 raft buffer is full. Please retry later.")
    };
    Message { kind: 2, body: fields![].with(0, result), ..call }.encode()
}

/// Makes a call, and gives the frame of its reply.
fn call(stream: &mut TcpStream, method: &str, arguments: Thrift) -> io::Result<Vec<u8>> {
    stream.write_all(&Message::call(method, arguments).encode())?;
    read_frame(stream)
}

/// Reads a message of Thrift's framed transport, exactly as it was sent.
pub(crate) fn read_frame(input: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut frame = vec![0; 4 + u32::from_be_bytes(length) as usize];
    frame[..4].copy_from_slice(&length);
    input.read_exact(&mut frame[4..]).map(|()| frame)
}

/// What a call returned.
fn decode(mut frame: &[u8]) -> Thrift {
    match Message::read(&mut frame) {
        Ok(Message { kind: 2, body: Thrift::Struct(mut fields), .. }) => fields.remove(0).1,
        other => panic!("the call failed: {other:?}"),
    }
}

fn connect(address: &str) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(PATIENCE * 5))?;
    Ok(stream)
}

/// A login at graphd. It signs out when dropped.
pub struct Login {
    stream: TcpStream,
    id: i64,
}

impl Login {
    /// Logs in at `host:port`.
    pub fn new(address: &str, user: &str, password: &str) -> Result<Self, Refusal> {
        let mut stream = connect(address)?;
        let reply = decode(&call(&mut stream, "authenticate", fields![user, password])?);
        match reply.at(1).int() {
            0 => Ok(Self { stream, id: reply.at(3).int() }),
            code => Err(Refusal { code, message: reply.at(2).text() }),
        }
    }

    /// Runs statements, and gives the rows of the last.
    pub fn execute(&mut self, statement: impl AsRef<[u8]>) -> Result<Vec<Vec<Value>>, Refusal> {
        let reply = decode(&call(&mut self.stream, "execute", fields![self.id, statement.as_ref()])?);
        match reply.at(1).int() {
            0 => Ok(reply.get(3).map(value::rows).unwrap_or_default()),
            code => Err(Refusal { code, message: reply.at(5).text() }),
        }
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        let _ = self.stream.write_all(&Message { kind: 4, ..Message::call("signout", fields![self.id]) }.encode());
    }
}
