//! A space on NebulaGraph: a real server if the environment names one, and otherwise the stand-in.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::nebula::{Edge, Login, Reader, Refusal, Vertex, patiently};
use crate::standin;

/// A real server must beat this often; see `docs/testing.md`.
const HEARTBEAT: Duration = Duration::from_secs(1);

struct Cluster {
    graphd: String,
    user: String,
    password: String,
    heartbeat: Duration,
    stand_in: Option<standin::Nebula>,
}

/// The name of a space that no other test uses. The space, if one was created, goes when this is dropped.
pub struct Nebula {
    cluster: Arc<Cluster>,
    space: String,
    login: Mutex<Option<Login>>,
}

fn variable(suffix: &str) -> Option<String> {
    std::env::var(format!("GRAPHFERRY_TEST_NEBULA{suffix}")).ok().filter(|value| !value.is_empty())
}

impl Nebula {
    /// A space that does not exist yet.
    pub fn lease() -> Self {
        Self::real().unwrap_or_else(|| Self::on_stand_in(Default::default()))
    }

    /// As [`Nebula::lease`], if the environment names a real server.
    pub fn real() -> Option<Self> {
        let graphd = variable("")?;
        let login = variable("_LOGIN").unwrap_or("root:nebula".to_owned());
        let (user, password) = login.split_once(':').expect("GRAPHFERRY_TEST_NEBULA_LOGIN is user:password");
        Some(Self::at(graphd, (user, password)))
    }

    /// As [`Nebula::lease`], on a server in another process.
    pub fn at(graphd: String, (user, password): (&str, &str)) -> Self {
        let (user, password) = (user.to_owned(), password.to_owned());
        Self::on(Arc::new(Cluster { graphd, user, password, heartbeat: HEARTBEAT, stand_in: None }))
    }

    /// As [`Nebula::lease`], on a stand-in of its own whatever the environment says.
    pub fn on_stand_in(config: standin::nebula::Config) -> Self {
        let (heartbeat, password) = (config.heartbeat, config.password.clone());
        let server = standin::Nebula::start(config).unwrap_or_else(|cause| panic!("{cause:#}"));
        let (graphd, user) = (format!("127.0.0.1:{}", server.port()), "root".to_owned());
        Self::on(Arc::new(Cluster { graphd, user, password, heartbeat, stand_in: Some(server) }))
    }

    /// The server, unless it is a real one.
    pub fn stand_in(&self) -> Option<&standin::Nebula> {
        self.cluster.stand_in.as_ref()
    }

    /// Another space on the same server.
    pub fn another(&self) -> Self {
        Self::on(self.cluster.clone())
    }

    fn on(cluster: Arc<Cluster>) -> Self {
        Self { cluster, space: format!("graphferry_test_{:012x}", fastrand::u64(..1 << 48)), login: Mutex::default() }
    }

    /// The name of the space.
    pub fn space(&self) -> &str {
        &self.space
    }

    /// graphd, as `host:port`.
    pub fn address(&self) -> &str {
        &self.cluster.graphd
    }

    /// The user and password, who may do everything.
    pub fn credentials(&self) -> (&str, &str) {
        (&self.cluster.user, &self.cluster.password)
    }

    /// The space as an endpoint, with options such as `write=ngql&partitions=3`, or none.
    pub fn url(&self, options: &str) -> String {
        self.url_at(self.address(), self.credentials(), options)
    }

    /// As [`Nebula::url`], at other addresses or with another login.
    pub fn url_at(&self, addresses: &str, (user, password): (&str, &str), options: &str) -> String {
        let password = utf8_percent_encode(password, NON_ALPHANUMERIC);
        let mark = if options.is_empty() { "" } else { "?" };
        format!("nebula://{user}:{password}@{addresses}/{}{mark}{options}", self.space)
    }

    /// The data path of each storaged, with commas between them, if those are known.
    pub fn data_dirs(&self) -> Option<String> {
        if let Some(server) = self.stand_in() {
            return Some(
                server.data_dirs().iter().map(|folder| folder.to_string_lossy()).collect::<Vec<_>>().join(","),
            );
        }
        variable("_DATA")
    }

    /// storaged's data path. `None` means that it is unknown, and the test has been reported as skipped.
    pub fn data_dir(&self) -> Option<PathBuf> {
        let folder = self.data_dirs().map(PathBuf::from);
        if folder.is_none() {
            crate::skip("GRAPHFERRY_TEST_NEBULA_DATA does not name storaged's data path");
        }
        folder
    }

    /// Creates the space with three partitions and an id type such as `INT64`, and then [defines](Nebula::define) a schema.
    /// Every partition has a leader when it returns.
    pub fn create(&self, id_type: &str, schema: &str) {
        self.create_with(&format!("partition_num=3, replica_factor=1, vid_type={id_type}"), schema);
    }

    /// As [`Nebula::create`], with all the settings of `CREATE SPACE`.
    pub fn create_with(&self, settings: &str, schema: &str) {
        self.run(format!("CREATE SPACE {}({settings})", self.space));
        self.define(schema);
        // Elections take longer than heartbeats, and metad hears of their results a heartbeat later.
        let has_leaders = |parts: Vec<Vec<Value>>| match parts.iter().find(|part| part[1] == "") {
            Some(part) => Err(Refusal { code: -4, message: format!("partition {} has no leader", part[0]) }),
            None => Ok(()),
        };
        patiently(|| has_leaders(self.try_run("SHOW PARTS")?)).unwrap();
    }

    /// Runs DDL, if there is any, and waits until every daemon has heard of it.
    #[track_caller]
    pub fn define(&self, statements: &str) {
        // One at a time, so that a statement that has to wait does not repeat those before it.
        for statement in statements.split(';').filter(|statement| !statement.trim().is_empty()) {
            self.run(statement);
        }
        self.settle();
    }

    /// Waits until every daemon has heard of the latest DDL, users and roles.
    pub fn settle(&self) {
        std::thread::sleep(self.cluster.heartbeat * 5 / 2);
    }

    /// Runs statements that must succeed, waiting out the spread of DDL, and gives the rows of the last.
    #[track_caller]
    pub fn run(&self, statement: impl AsRef<[u8]>) -> Vec<Vec<Value>> {
        match patiently(|| self.try_run(&statement)) {
            Ok(rows) => rows,
            Err(refusal) => panic!("{refusal:?} for {:.500}", String::from_utf8_lossy(statement.as_ref())),
        }
    }

    /// Runs statements once, in the space if it exists.
    pub fn try_run(&self, statement: impl AsRef<[u8]>) -> Result<Vec<Vec<Value>>, Refusal> {
        let mut slot = self.login.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let choose = format!("USE {}", self.space);
        let is_lost =
            |login: &mut Login| login.execute(&choose).is_err_and(|refusal| matches!(refusal.code, -1 | -1002));
        if slot.as_mut().is_none_or(is_lost) {
            let login = slot.insert(Login::new(self.address(), &self.cluster.user, &self.cluster.password)?);
            let _ = login.execute(&choose);
        }
        slot.as_mut().expect("just filled").execute(statement)
    }

    /// The daemons of a kind, `GRAPH`, `META` or `STORAGE`, as `host:port`.
    pub fn hosts(&self, kind: &str) -> Vec<String> {
        let rows = self.run(format!("SHOW HOSTS {kind}"));
        rows.iter().map(|row| format!("{}:{}", row[0].as_str().unwrap(), row[1])).collect()
    }

    /// Reads the space, if it exists.
    pub fn reader(&self) -> Option<Reader> {
        Reader::open(&self.hosts("META")[0], &self.space)
    }

    /// The vertices that have a tag, by id; none if there is no such tag.
    pub fn vertices(&self, tag: &str) -> Vec<Vertex> {
        let mut vertices = Vec::new();
        self.reader().inspect(|reader| reader.vertices(tag, |vertex| vertices.push(vertex)));
        vertices.sort_by_cached_key(|vertex| order(&vertex.id));
        vertices
    }

    /// The edges of a type, by their ends and rank. Panics unless each is stored alike with both ends.
    #[track_caller]
    pub fn edges(&self, edge_type: &str) -> Vec<Edge> {
        let [out, back] = [false, true].map(|reversed| self.edge_copies(edge_type, reversed));
        // As text, which tells -0.0 from 0.0.
        let copy = |copies: &[Edge], index: usize| format!("{:?}", copies.get(index));
        for index in 0..out.len().max(back.len()) {
            assert_eq!(copy(&out, index), copy(&back, index), "the two directions of {edge_type} differ");
        }
        out
    }

    /// The edges of a type as they are stored with their source, or with their target if `reversed`.
    pub fn edge_copies(&self, edge_type: &str, reversed: bool) -> Vec<Edge> {
        let mut edges = Vec::new();
        self.reader().inspect(|reader| reader.edges(edge_type, reversed, |edge| edges.push(edge)));
        edges.sort_by_cached_key(|edge| (order(&edge.from), order(&edge.to), edge.rank));
        edges
    }
}

fn order(id: &Value) -> (Option<i64>, String) {
    (id.as_i64(), id.as_str().map_or_else(|| id.to_string(), str::to_owned))
}

impl Drop for Nebula {
    fn drop(&mut self) {
        let _ = self.try_run(format!("DROP SPACE IF EXISTS {}", self.space));
        // A killed run leaves its logins for hours, and the server allows only 300.
        let logins = self.try_run("SHOW LOCAL SESSIONS").unwrap_or_default();
        for login in logins.iter().filter(|login| login[2] == self.space) {
            let _ = self.try_run(format!("KILL SESSION {}", login[0]));
        }
    }
}
