//! The cluster's metad, and the proofs that must hold before graphd is passed by.
//!
//! metad and storaged check no logins, and the addresses that a cluster gives for them may lead elsewhere from here.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use graphferry_model::{Error, Result, Role};
use parking_lot::Mutex;

use super::catalog::{self, Part, SpaceId, Storaged};
use super::connection::{Connection, Reply, Request};
use super::endpoint::{Daemon, Host, Route};
use super::failure::LEADER_CHANGED;
use super::probe::{self, Obstacle};
use super::thrift::{Malformed, Parsed, Reader};
use super::{Class, Failure, Graphd, LabelId};

/// What a login must be allowed before graphd is passed by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

/// The metad of the cluster that graphd belongs to.
pub struct Metad {
    graphd: Arc<Graphd>,
    pub(super) access: Access,
    routes: Vec<Route>,
    /// To the leader, which has shown that it knows our login.
    leader: Mutex<Option<Connection>>,
    /// The cluster's loopback addresses are this machine's.
    nearby: bool,
    /// Set once the access to the space is proved.
    space: OnceLock<SpaceId>,
    names: Mutex<HashMap<i32, String>>,
}

impl Metad {
    /// Has graphd prove the access, and metad that it knows our login. Before the space exists, proves
    /// what can be proved. `tested_only` makes an untested version of the server an obstacle.
    pub fn open(graphd: &Arc<Graphd>, access: Access, tested_only: bool) -> Result<Result<Self, Obstacle>> {
        // What graphd refuses is an obstacle, and what keeps it from answering is an error.
        let refused = |failure: Failure, what: &str| match failure.class {
            Class::Denied | Class::Fatal => Ok(Err(Obstacle(format!("{what} ({})", failure.message)))),
            _ => Err(Error::from(failure)),
        };
        match prove(graphd, access) {
            Err(failure) if failure.class != Class::Unseen => {
                let verb = if access == Access::Read { "read" } else { "write" };
                return refused(failure, &format!("graphd does not confirm that this login may {verb}"));
            }
            _ => {}
        }
        let endpoint = &graphd.endpoint;
        let advertised = match advertised(graphd) {
            Ok(hosts) => hosts,
            Err(failure) if endpoint.metad.is_empty() => return refused(failure, "the option `metad` is needed"),
            Err(_) => Vec::new(),
        };
        let (_, local) = graphd.live_login()?;
        let routes = match endpoint.metad.as_slice() {
            [] => advertised.iter().map(|host| endpoint.inner_route(Daemon::Metad, host, local)).collect(),
            given => given.iter().map(|host| endpoint.route(Daemon::Metad, host)).collect(),
        };
        let (graphd, space) = (graphd.clone(), OnceLock::new());
        let mut metad =
            Self { graphd, access, routes, leader: None.into(), nearby: false, space, names: Mutex::default() };
        let leader = match metad.find_leader() {
            Ok(leader) => leader,
            Err(failure) => return Ok(Err(Obstacle::unreached(failure, "`metad` or `address_map`"))),
        };
        // Behind a tunnel or a container's ports, graphd looks local while the cluster is not.
        metad.nearby = leader.is_local() && advertised.contains(&leader.route.host);
        metad.leader = Some(leader).into();
        if tested_only && let Some(other) = metad.storaged()?.into_iter().find(|storaged| !storaged.is_tested()) {
            let version = if other.version.is_empty() { "of an unknown version" } else { &other.version };
            return Ok(Err(Obstacle(format!("storaged {} is {version}, and only 3.8 is tested", other.host))));
        }
        Ok(Ok(metad))
    }

    pub fn space_id(&self) -> Result<i32, Failure> {
        Ok(self.space()?.id)
    }

    pub fn label_id(&self, role: Role, name: &str) -> Result<LabelId, Failure> {
        let labels = self.call(&catalog::list_labels(self.space_id()?, role), catalog::labels)?;
        let latest =
            labels.into_iter().filter(|label| label.0 == name).map(|label| label.1).max_by_key(|id| id.version);
        let label = latest.ok_or_else(|| Failure::unsent(Class::Unseen, format!("metad does not know `{name}`")))?;
        self.names.lock().insert(label.id, name.to_owned());
        Ok(label)
    }

    /// The name of a label whose id was asked for.
    pub(super) fn label_name(&self, id: i32) -> Option<String> {
        self.names.lock().get(&id).cloned()
    }

    /// Every call about the space starts here, so none is made without the proof.
    pub(super) fn space(&self) -> Result<SpaceId, Failure> {
        if let Some(space) = self.space.get() {
            return Ok(*space);
        }
        prove(&self.graphd, self.access)?;
        let space = self.call(&catalog::get_space(&self.graphd.endpoint.space), catalog::space)?;
        Ok(*self.space.get_or_init(|| space))
    }

    pub(super) fn parts(&self) -> Result<Vec<Part>, Failure> {
        self.call(&catalog::list_parts(self.space_id()?), catalog::parts)
    }

    /// The storaged daemons that are online.
    pub(super) fn storaged(&self) -> Result<Vec<Storaged>, Failure> {
        self.call(&catalog::list_storaged(), catalog::storaged)
    }

    pub(super) fn route_to(&self, storaged: &Host) -> Route {
        self.graphd.endpoint.inner_route(Daemon::Storaged, storaged, self.nearby)
    }

    fn call<T>(&self, request: &Request, read: fn(&mut Reader) -> Parsed<T>) -> Result<T, Failure> {
        let ask = |connection: &mut Connection| {
            let reply = connection.call(request)?;
            catalog::payload(&connection.route, &reply, read)
        };
        let mut leader = self.leader.lock();
        if let Some(connection) = leader.as_mut().filter(|connection| connection.is_usable()) {
            match ask(connection) {
                Err(failure) if matches!(failure.class, Class::Retry | Class::Unknown) => {}
                outcome => return outcome,
            }
        }
        ask(leader.insert(self.find_leader()?)).map_err(Failure::harmless)
    }

    /// Asks every metad at once for its logins, which only a leader gives. That sends nothing secret.
    fn find_leader(&self) -> Result<Connection, Failure> {
        let (login, _) = self.graphd.live_login()?;
        let mut failures = Vec::new();
        for outcome in probe::each(self.routes.clone(), catalog::list_logins()) {
            match outcome.and_then(|(connection, reply)| knowing(login, connection, &reply)) {
                Ok(leader) => return Ok(leader),
                Err(failure) => failures.push(failure),
            }
        }
        // That a follower is not the leader says least.
        Err(failures.into_iter().min_by_key(|failure| failure.code == LEADER_CHANGED).unwrap_or(Malformed.into()))
    }
}

fn knowing(login: i64, connection: Connection, reply: &Reply) -> Result<Connection, Failure> {
    if catalog::payload(&connection.route, reply, catalog::logins)?.contains(&login) {
        return Ok(connection);
    }
    Err(Failure::unsent(Class::Retry, format!("{} belongs to another cluster", connection.route)))
}

/// EXPLAIN checks the role and runs nothing. A job needs the same role as a write, and no label or id to name.
fn prove(graphd: &Graphd, access: Access) -> Result<(), Failure> {
    let statement = if access == Access::Read { "EXPLAIN YIELD 1" } else { "EXPLAIN SUBMIT JOB STATS" };
    graphd.execute(statement).map(drop).map_err(Failure::harmless)
}

/// The metad daemons, as the cluster knows them.
fn advertised(graphd: &Graphd) -> Result<Vec<Host>, Failure> {
    let answer = graphd.execute_outside("SHOW HOSTS META")?;
    let rows = answer.rows()?;
    let hosts = rows.iter().map(|row| {
        Some(Host { name: row.first()?.as_str()?.to_lowercase(), port: row.get(1)?.as_int()?.try_into().ok()? })
    });
    Ok(hosts.collect::<Option<_>>().ok_or(Malformed)?)
}
