//! Bolt 4.4 and 5: a pool of connections to the server that leads a database.

mod connection;
mod failure;
mod pack;
mod transactions;
mod unpack;

use std::sync::{Mutex, MutexGuard, PoisonError};

use connection::{Connection, Request};
pub use failure::{Class, Failure};
use graphferry_model::{Error, Result};
use graphferry_net::Host;
pub use pack::{NULL, Pack, packed, tag};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use transactions::Transactions;
pub use unpack::{Item, Unpack};

use crate::options::{Endpoint, PORT};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct Client {
    endpoint: Endpoint,
    access: Access,
    /// The database's own id, which is the same at any address.
    pub store: String,
    pool: Mutex<Pool>,
}

#[derive(Default)]
struct Pool {
    /// Where requests go, until that fails.
    leader: Option<Host>,
    /// The servers that the cluster has named as knowing its leader.
    routers: Vec<Host>,
    /// They are to the leader.
    idle: Vec<Connection>,
}

/// No state here is left half changed by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Client {
    /// Checks that a server answers, accepts the login and has the database.
    pub fn connect(endpoint: Endpoint, access: Access) -> Result<Self> {
        let mut client = Self { endpoint, access, store: String::new(), pool: Mutex::default() };
        let ids: Vec<(String,)> = client.ask("CALL db.info() YIELD id RETURN id", json!({}))?;
        client.store = ids.into_iter().map(|(id,)| format!("neo4j {id}")).collect();
        Ok(client)
    }

    /// Runs a statement that has a small result, in a transaction of its own.
    pub fn ask<T: DeserializeOwned>(&self, cypher: &str, parameters: Value) -> Result<Vec<T>, Failure> {
        let mut session = self.session()?;
        session.run(cypher, &packed(&parameters))?;
        let mut rows = Vec::new();
        while let Some(record) = session.record()? {
            let row = Unpack(record).json().and_then(|row| serde_json::from_value(row).ok());
            rows.push(row.ok_or_else(Failure::garbled)?);
        }
        Ok(rows)
    }

    /// Runs a statement in a transaction of its own, and passes over its result.
    pub fn execute(&self, cypher: &str, parameters: Value) -> Result<(), Failure> {
        let mut session = self.session()?;
        session.run(cypher, &packed(&parameters))?;
        session.with(Connection::summary).map(drop)
    }

    /// Runs a statement of the user's, which can have committed some of its work before it fails.
    pub fn execute_once(&self, cypher: &str) -> Result<()> {
        // The statement gets this connection again.
        drop(self.session()?);
        self.execute(cypher, json!({})).map_err(|failure| Error::from(failure).lasting())
    }

    pub fn session(&self) -> Result<Session<'_>, Failure> {
        let (idle, leader) = {
            let mut pool = lock(&self.pool);
            (std::iter::from_fn(|| pool.idle.pop()).find(Connection::is_alive), pool.leader.clone())
        };
        let connection = match (idle, leader) {
            (Some(idle), _) => idle,
            (None, Some(leader)) => Connection::open(&leader, &self.endpoint).inspect_err(|_| self.forget_leader())?,
            (None, None) => self.find_leader()?,
        };
        Ok(Session { client: self, connection: Some(connection), in_transaction: false, is_refused: false })
    }

    fn forget_leader(&self) {
        let mut pool = lock(&self.pool);
        (pool.leader, pool.idle) = (None, Vec::new());
    }

    /// Connects to the leader that the first server to answer names.
    fn find_leader(&self) -> Result<Connection, Failure> {
        let routers = lock(&self.pool).routers.clone();
        let mut found = Err(Failure::Lost("there is no server".into()));
        for host in routers.iter().chain(&self.endpoint.hosts) {
            found = Connection::open(host, &self.endpoint).and_then(|router| self.route(router));
            if !matches!(&found, Err(failure) if matches!(failure.class(), Class::Elsewhere | Class::Passing)) {
                break;
            }
        }
        found.inspect(|leader| lock(&self.pool).leader = Some(leader.host.clone()))
    }

    fn route(&self, mut router: Connection) -> Result<Connection, Failure> {
        if !self.endpoint.routes {
            return Ok(router);
        }
        let context = json!({"address": self.endpoint.hosts[0].to_string()});
        let answer = router.call(Request::Route, &[context, json!([]), self.database()])?;
        let with_role = |role: &str| -> Vec<Host> {
            let servers = answer["rt"]["servers"].as_array().into_iter().flatten();
            let addresses = servers.filter(|servers| servers["role"] == role).map(|servers| &servers["addresses"]);
            let addresses = addresses.filter_map(Value::as_array).flatten();
            addresses.filter_map(|address| Host::parse(address.as_str()?, PORT)).collect()
        };
        let [writers, readers, routers] = ["WRITE", "READ", "ROUTE"].map(with_role);
        // A server on its own is the one that has answered, whatever name it has behind a tunnel or in a container.
        let all = [&writers[..], &readers, &routers].concat();
        if !writers.is_empty() && all.iter().all(|host| *host == all[0]) {
            return Ok(router);
        }
        lock(&self.pool).routers = routers;
        match writers.first().or(readers.first().filter(|_| self.access == Access::Read)) {
            Some(leader) if *leader == router.host => Ok(router),
            Some(leader) => Connection::open(leader, &self.endpoint),
            None => Err(Failure::Lost("the Neo4j cluster has no leader for this database".into())),
        }
    }

    fn database(&self) -> Value {
        self.endpoint.database.as_ref().map_or_else(|| json!({}), |name| json!({"db": name}))
    }

    /// What a request that starts a transaction says of it.
    fn transaction(&self) -> Value {
        let mut settings = self.database();
        if self.access == Access::Read {
            settings["mode"] = "r".into();
        }
        settings
    }
}

/// A connection that is in use. When it is dropped, what it has not committed is rolled back.
pub struct Session<'a> {
    client: &'a Client,
    /// `None` once it is unfit for more.
    connection: Option<Connection>,
    in_transaction: bool,
    is_refused: bool,
}

impl Session<'_> {
    /// Sends a statement with its packed parameters, and gives the names of its columns. Its records are to be
    /// read to their end, since only that says that it has succeeded.
    pub fn run(&mut self, cypher: &str, parameters: &[u8]) -> Result<Vec<String>, Failure> {
        self.queue(cypher, parameters);
        self.columns()
    }

    /// The first half of [`Session::run`], for sending several statements at once.
    pub fn queue(&mut self, cypher: &str, parameters: &[u8]) {
        let settings = if self.in_transaction { json!({}) } else { self.client.transaction() };
        if let Some(connection) = &mut self.connection {
            connection.queue(Request::Run, &[&packed(&cypher.into()), parameters, &packed(&settings)]);
            connection.queue(Request::Pull, &[&packed(&json!({"n": -1}))]);
        }
    }

    /// The second half of [`Session::run`].
    pub fn columns(&mut self) -> Result<Vec<String>, Failure> {
        serde_json::from_value(self.with(Connection::summary)?["fields"].take()).map_err(|_| Failure::garbled())
    }

    /// The next record, as a packed list.
    pub fn record(&mut self) -> Result<Option<&[u8]>, Failure> {
        let is_record = self.with(Connection::next_record)?;
        Ok(self.connection.as_ref().filter(|_| is_record).map(Connection::record))
    }

    fn with<T>(&mut self, call: impl FnOnce(&mut Connection) -> Result<T, Failure>) -> Result<T, Failure> {
        let connection = self.connection.as_mut().ok_or_else(|| Failure::Lost("the connection has ended".into()))?;
        let mut failure = match call(connection) {
            Ok(answer) => return Ok(answer),
            Err(failure) => failure,
        };
        // A member of a cluster says this when it has stopped leading.
        if failure.is("ForbiddenOnReadOnlyDatabase") && !lock(&self.client.pool).routers.is_empty() {
            failure = Failure::Lost(Error::from(failure).message);
        }
        self.is_refused = true;
        if failure.class() == Class::Elsewhere {
            self.client.forget_leader();
        }
        if failure.class() == Class::Elsewhere || matches!(failure, Failure::Fatal(_)) {
            self.connection = None;
        }
        Err(failure)
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let Some(mut connection) = self.connection.take() else { return };
        let is_fit = match connection.unanswered {
            0 if !self.is_refused && !self.in_transaction => true,
            // To close it is the quick way to end a result that is still coming.
            1.. if !self.is_refused => false,
            _ => connection.reset(),
        };
        let mut pool = lock(&self.client.pool);
        if is_fit && pool.leader.as_ref() == Some(&connection.host) {
            pool.idle.push(connection);
        }
    }
}
