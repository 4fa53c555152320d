//! Talks to graphd, metad and storaged. No call here retries or sleeps, but to log in again.

pub mod thrift;
mod value;

use std::sync::Arc;

use graphferry_connector::{Address, Context, WriteError};
use graphferry_model::{Error, Result, Role};
pub use value::{Date, Duration, Geography, Time, Value};

/// A cluster, a login and a space.
pub struct Endpoint {
    pub space: String,
}

impl Endpoint {
    /// Takes the hosts, the login, the space and the options of the connection, and leaves the other options.
    pub fn take(address: &mut Address, context: &Context) -> Result<Self> {
        todo!()
    }
}

/// What can be done about a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// It was not sent, or not applied: a refused connection, a change of leader, a conflict.
    Retry,
    /// The server pushes back.
    Busy,
    /// It may have been applied.
    Unknown,
    /// A daemon does not know a space, label, property or index. It may after its next heartbeat.
    Unseen,
    /// A value was refused.
    BadRow,
    /// The element to update does not exist.
    Missing,
    /// The request has too many bytes or statements.
    TooLarge,
    /// The login or its role is refused.
    Denied,
    /// Nothing helps.
    Fatal,
}

#[derive(Debug, Clone)]
pub struct Failure {
    pub class: Class,
    /// The server's code, or zero.
    pub code: i32,
    pub message: String,
    /// Nothing of the request was applied. Otherwise some partitions or statements may have been.
    pub untouched: bool,
}

/// `Retry`, `Busy`, `Unknown` and `Unseen` are transient, and `Denied` is a usage error.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        todo!()
    }
}

/// For a write that is safe to repeat.
impl From<Failure> for WriteError {
    fn from(failure: Failure) -> Self {
        todo!()
    }
}

/// A reply, kept as it came so that values can borrow from it.
pub struct Answer {}

impl Answer {
    /// The names of its columns; none if it has no data.
    pub fn columns(&self) -> Result<Vec<String>, Failure> {
        todo!()
    }

    /// Its rows.
    pub fn rows(&self) -> Result<Vec<Vec<Value<'_>>>, Failure> {
        todo!()
    }

    /// Gives each row in turn, with no allocation for each.
    pub fn for_each_row<'a>(&'a self, visit: impl FnMut(&[Value<'a>])) -> Result<(), Failure> {
        todo!()
    }
}

/// A pool of logins over all graphd addresses, one for each request under way. Signs out when dropped.
pub struct Graphd {
    pub endpoint: Endpoint,
}

impl Graphd {
    /// Logs in once, to check the address and the password. The space need not exist.
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        todo!()
    }

    /// Runs statements in the space.
    pub fn execute(&self, statement: impl AsRef<[u8]>) -> Result<Answer, Failure> {
        todo!()
    }

    /// Runs statements that need no space.
    pub fn execute_outside(&self, statement: impl AsRef<[u8]>) -> Result<Answer, Failure> {
        todo!()
    }

    /// Runs statements in the space on every graphd that can be reached, and fails if any fails.
    pub fn execute_on_each(&self, statement: impl AsRef<[u8]>) -> Result<(), Failure> {
        todo!()
    }

    /// Runs a user's statement in the space if there is one, on a login that is not used again.
    pub fn execute_once(&self, statement: &str) -> Result<(), Failure> {
        todo!()
    }
}

/// What a login must be allowed before graphd is passed by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// Why graphd cannot be passed by, as a clause for one line.
#[derive(Debug, Clone)]
pub struct Obstacle(pub String);

/// The numbers by which storaged knows a label.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LabelId {
    /// The tag id or the edge type.
    pub id: i32,
    /// The latest version of its schema.
    pub version: i64,
}

/// The metad of the cluster that graphd belongs to.
pub struct Metad {}

impl Metad {
    /// Has graphd prove the access, and metad that it knows our login. Before the space exists, proves
    /// what can be proved. `tested_only` makes an untested version of the server an obstacle.
    pub fn open(graphd: &Arc<Graphd>, access: Access, tested_only: bool) -> Result<Result<Self, Obstacle>> {
        todo!()
    }

    pub fn space_id(&self) -> Result<i32, Failure> {
        todo!()
    }

    pub fn label_id(&self, role: Role, name: &str) -> Result<LabelId, Failure> {
        todo!()
    }
}

/// The storaged daemons of the space, and which of them leads each partition.
pub struct Storage {
    pub metad: Metad,
}

/// Rows for `addVertices` or `addEdges`.
pub struct Insert<'a> {
    pub role: Role,
    pub label: LabelId,
    pub properties: &'a [&'a str],
    /// Each partition once, with its number of rows and their `NewVertex` or `NewEdge` structs end to end.
    pub parts: &'a [(u32, usize, &'a [u8])],
}

/// One page of a scan of one partition.
pub struct Scan<'a> {
    pub role: Role,
    /// Each tag id or edge type with the properties wanted, `_src` and the like included.
    pub labels: &'a [(i32, &'a [&'a str])],
    pub part: u32,
    pub cursor: Option<&'a [u8]>,
    pub limit: usize,
}

impl Storage {
    /// Checks that every storaged that is online can be reached. The space need not exist yet.
    pub fn open(metad: Metad) -> Result<Result<Self, Obstacle>> {
        todo!()
    }

    /// Sends each leader its partitions, all at once. A failure updates the leaders for the next try.
    pub fn insert(&self, insert: &Insert) -> Result<(), Failure> {
        todo!()
    }

    /// The rows, and the cursor of the next page if there is one. Reads from the leader.
    pub fn scan(&self, scan: &Scan) -> Result<(Answer, Option<Vec<u8>>), Failure> {
        todo!()
    }
}
