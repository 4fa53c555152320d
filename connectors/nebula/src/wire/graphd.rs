//! Statements, through a pool of connections.
//!
//! They share one login, which any graphd accepts: a run that is killed leaves its logins behind for hours, and the
//! server allows a user only so many.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering};

use graphferry_model::{Error, Result};
use parking_lot::{Mutex, RwLock};
use secrecy::ExposeSecret;

use super::connection::{Connection, Reply, Request};
use super::endpoint::{Daemon, Host};
use super::thrift::{Malformed, Reader, Wire, Writer};
use super::{Answer, Class, Endpoint, Failure};

/// A pool of connections over all graphd addresses, one for each request under way. Signs out when dropped.
pub struct Graphd {
    pub endpoint: Endpoint,
    idle: Mutex<VecDeque<Line>>,
    login: Mutex<Option<i64>>,
    /// Logins that are no longer used, until they are signed out.
    retired: Mutex<Vec<i64>>,
    /// Held alone for what may change the login's space, which graphd reads with no lock.
    space: RwLock<()>,
    /// The address that the next connection tries first.
    turn: AtomicUsize,
    utc_offset: AtomicI32,
}

struct Line {
    connection: Connection,
    /// The login that has chosen the space here. Each graphd must be told, and one address may stand for several.
    entered: Option<i64>,
}

impl Line {
    fn execute(&mut self, login: i64, statement: &[u8]) -> Result<Answer, Failure> {
        answer(self.connection.call(&execute(login, statement))?)
    }

    fn enter(&mut self, login: i64, space: &str) -> Result<(), Failure> {
        self.execute(login, format!("USE {}", crate::values::name(space)).as_bytes()).map_err(Failure::harmless)?;
        self.entered = Some(login);
        Ok(())
    }
}

impl Graphd {
    /// Logs in, to check the address and the password. The space need not exist.
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let (idle, login, retired, space, turn, utc_offset) = Default::default();
        let graphd = Self { endpoint, idle, login, retired, space, turn, utc_offset };
        let doing = format!("cannot log in as `{}`", graphd.endpoint.user);
        graphd.with_login(None, |_, _| Ok(())).map_err(|failure| match failure.code {
            -1001 => Error::from(failure).context(doing).help("give the login as nebula://user:${PASSWORD}@host/SPACE"),
            -1002 if failure.class == Class::Busy => Error::failed(failure.message).context(doing).help(
                "a client that is killed leaves its login until graphd's `session_idle_timeout_secs` has passed; \
                 root can end those with SHOW SESSIONS and KILL SESSION, from another machine if need be",
            ),
            0 if failure.message.starts_with("no answer") => Error::from(failure)
                .help("check that this is graphd's port, and start the address with nebula+s:// if it has TLS"),
            0 if failure.message.starts_with("cannot reach") => {
                Error::from(failure).help("check the host and the port, and that graphd is running")
            }
            _ => failure.into(),
        })?;
        Ok(graphd)
    }

    /// The seconds east of UTC of its `timezone_name`, which has no summer time.
    pub fn utc_offset(&self) -> i32 {
        self.utc_offset.load(Ordering::Relaxed)
    }

    /// Runs statements in the space.
    pub fn execute(&self, statement: impl AsRef<[u8]>) -> Result<Answer, Failure> {
        self.with_login(None, |line, login| self.execute_in_space(line, login, statement.as_ref()))
    }

    /// Runs statements that need no space. For any role but GOD, even `YIELD` needs one.
    pub fn execute_outside(&self, statement: impl AsRef<[u8]>) -> Result<Answer, Failure> {
        let _alone = self.space.write();
        self.with_login(None, |line, login| line.execute(login, statement.as_ref()))
    }

    /// Runs statements in the space on every graphd that can be reached, and fails if any fails.
    pub fn execute_on_each(&self, statement: impl AsRef<[u8]>) -> Result<(), Failure> {
        let mut unreached = Vec::new();
        for host in &self.endpoint.graphd {
            match self.with_login(Some(host), |line, login| self.execute_in_space(line, login, statement.as_ref())) {
                Ok(_) => {}
                Err(failure) if failure.code == 0 && failure.class == Class::Retry => unreached.push(failure),
                Err(failure) => return Err(failure),
            }
        }
        if unreached.len() < self.endpoint.graphd.len() { Ok(()) } else { Err(unreached.remove(0)) }
    }

    /// Runs a user's statement in the space if there is one. It may change the login's space, or the space itself,
    /// so later ones get a new login.
    pub fn execute_once(&self, statement: &str) -> Result<(), Failure> {
        let outcome = self.with_login(None, |line, login| match line.enter(login, &self.endpoint.space) {
            Ok(()) => line.execute(login, statement.as_bytes()),
            Err(absent) if absent.class == Class::Unseen => line
                .execute(login, statement.as_bytes())
                .map_err(|failure| if failure.lacks_space() { absent } else { failure }),
            Err(failure) => Err(failure),
        });
        self.sign_out();
        outcome.map(drop)
    }

    /// Ends the login, with no statement under way. The next one logs in again.
    pub fn sign_out(&self) {
        let login = self.login.lock().take();
        let mut retired = self.retired.lock();
        retired.extend(login);
        if !retired.is_empty()
            && let Ok(mut line) = self.line(None)
        {
            retired.retain(|login| line.connection.send(&sign_out(*login)).is_err());
        }
    }

    /// The id of a login that is alive, and whether its graphd is on this machine.
    pub(super) fn live_login(&self) -> Result<(i64, bool), Failure> {
        let _shared = self.space.read();
        self.with_login(None, |line, login| {
            line.execute(login, b"SHOW SPACES").map(|_| (login, line.connection.is_local()))
        })
    }

    fn execute_in_space(&self, line: &mut Line, login: i64, statement: &[u8]) -> Result<Answer, Failure> {
        if line.entered != Some(login) {
            let _alone = self.space.write();
            line.enter(login, &self.endpoint.space)?;
        }
        let _shared = self.space.read();
        line.execute(login, statement)
    }

    /// Does the work on a connection of its own, and again with a new login if the server has forgotten ours.
    fn with_login<T>(
        &self,
        host: Option<&Host>,
        work: impl Fn(&mut Line, i64) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut line = self.line(host)?;
        let outcome = self.login(&mut line, None).and_then(|login| match work(&mut line, login) {
            Err(failure) if failure.lost_login() => {
                self.login(&mut line, Some(login)).and_then(|login| work(&mut line, login))
            }
            outcome => outcome,
        });
        self.idle.lock().push_back(line);
        outcome
    }

    /// Logs in if there is no login, or only the one that is `lost`.
    fn login(&self, line: &mut Line, lost: Option<i64>) -> Result<i64, Failure> {
        let mut login = self.login.lock();
        self.retired.lock().extend(login.take_if(|login| Some(*login) == lost));
        if login.is_none() {
            let request = authenticate(&self.endpoint.user, self.endpoint.password.expose_secret());
            let welcome = line.connection.call(&request).and_then(|reply| welcome(&reply));
            let (id, utc_offset) = welcome.map_err(Failure::harmless)?;
            self.utc_offset.store(utc_offset, Ordering::Relaxed);
            *login = id;
        }
        Ok(login.ok_or(Malformed)?)
    }

    /// A connection to the given address, or else to any that answers.
    fn line(&self, host: Option<&Host>) -> Result<Line, Failure> {
        let idle = || {
            let mut idle = self.idle.lock();
            let at = idle.iter().position(|line| host.is_none_or(|host| *host == line.connection.route.host))?;
            idle.remove(at)
        };
        if let Some(line) = std::iter::from_fn(idle).find(|line| line.connection.is_usable()) {
            return Ok(line);
        }
        Ok(Line { connection: host.map_or_else(|| self.greet_any(), |host| self.greet(host))?, entered: None })
    }

    fn greet_any(&self) -> Result<Connection, Failure> {
        let hosts = &self.endpoint.graphd;
        let next = || self.greet(&hosts[self.turn.fetch_add(1, Ordering::Relaxed) % hosts.len()]);
        // Other threads take turns too, so those that are left are tried in order.
        let first = next();
        if hosts.len() == 1 {
            first
        } else {
            hosts.iter().fold(first, |found, host| found.or_else(|_| self.greet(host)))
        }
    }

    /// Connects, and sees that a graphd answers before it is given the password.
    fn greet(&self, host: &Host) -> Result<Connection, Failure> {
        let mut connection = Connection::open(&self.endpoint.route(Daemon::Graphd, host))?;
        let reply = connection.call(&verify_version()).map_err(Failure::harmless)?;
        // metad has the same call, and names its leader in the reply.
        let is_metad =
            |mut reader: Reader| reader.array::<7>().and_then(|_| reader.field()) == Ok(Some((2, Wire::Struct)));
        if reply.result().map_or_else(|failure| failure.class == Class::Fatal, is_metad) {
            return Err(Failure::unsent(Class::Denied, format!("{host} is not a graphd, whose usual port is 9669")));
        }
        login_id(&reply).map_err(Failure::harmless)?;
        Ok(connection.settle())
    }
}

impl Drop for Graphd {
    fn drop(&mut self) {
        self.sign_out();
    }
}

pub(super) fn verify_version() -> Request {
    Request::of_struct("verifyClientVersion", |out| out.field(1, Wire::Binary).binary(b"3.0.0"))
}

pub(super) fn authenticate(user: &str, password: &str) -> Request {
    Request::new("authenticate", |out| {
        out.field(1, Wire::Binary).binary(user.as_bytes()).field(2, Wire::Binary).binary(password.as_bytes())
    })
}

pub(super) fn execute(login: i64, statement: &[u8]) -> Request {
    Request::new("execute", |out| {
        out.reserve(statement.len() + 32);
        out.field(1, Wire::I64).i64(login).field(2, Wire::Binary).binary(statement)
    })
}

pub(super) fn sign_out(login: i64) -> Request {
    Request::new("signout", |out| out.field(1, Wire::I64).i64(login))
}

/// Reads the reply to `authenticate`, or to `verifyClientVersion`, which has no id.
pub(super) fn login_id(reply: &Reply) -> Result<Option<i64>, Failure> {
    welcome(reply).map(|(id, _)| id)
}

/// The same, with graphd's offset from UTC.
fn welcome(reply: &Reply) -> Result<(Option<i64>, i32), Failure> {
    let mut reader = reply.result()?;
    let code = reader.expect(1, Wire::I32)?.i32()?;
    let (mut message, mut id, mut utc_offset) = (String::new(), None, 0);
    reader.fields(|reader, field| {
        match field {
            (2, Wire::Binary) => message = reader.text()?,
            (3, Wire::I64) => id = Some(reader.i64()?),
            (4, Wire::I32) => utc_offset = reader.i32()?,
            _ => {}
        }
        Ok(())
    })?;
    if code == 0 { Ok((id, utc_offset)) } else { Err(Failure::of_graphd(code, message)) }
}

/// Reads the reply to `execute`.
pub(super) fn answer(reply: Reply) -> Result<Answer, Failure> {
    let mut reader = reply.result()?;
    let code = reader.expect(1, Wire::I32)?.i32()?;
    let (mut message, mut data) = (String::new(), None);
    while let Some(field) = reader.field()? {
        match field {
            (3, Wire::Struct) if code == 0 => {
                data = Some(reader.left());
                break;
            }
            (5, Wire::Binary) => message = reader.text()?,
            (_, wire) => reader.skip(wire)?,
        }
    }
    if code == 0 { Ok(Answer::new(reply.0, data)) } else { Err(Failure::of_graphd(code, message)) }
}
