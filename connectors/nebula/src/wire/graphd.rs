//! Statements, through a pool of logins.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};

use graphferry_model::{Error, Result};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use super::connection::{Connection, Reply, Request};
use super::endpoint::{Daemon, Host};
use super::thrift::{Malformed, Reader, Wire, Writer};
use super::{Answer, Class, Endpoint, Failure};

/// A pool of logins over all graphd addresses, one for each request under way. Signs out when dropped.
pub struct Graphd {
    pub endpoint: Endpoint,
    idle: Mutex<VecDeque<Login>>,
    /// Logins that lost their connection. They count against the server's limit until they are signed out.
    stranded: Mutex<Vec<i64>>,
    /// The address that the next login tries first.
    turn: AtomicUsize,
}

struct Login {
    connection: Connection,
    id: i64,
    in_space: bool,
}

impl Login {
    fn execute(&mut self, statement: &[u8]) -> Result<Answer, Failure> {
        answer(self.connection.call(&execute(self.id, statement))?)
    }

    fn enter(&mut self, space: &str) -> Result<(), Failure> {
        if !self.in_space {
            self.execute(format!("USE {}", crate::values::name(space)).as_bytes()).map_err(Failure::harmless)?;
            self.in_space = true;
        }
        Ok(())
    }
}

impl Graphd {
    /// Logs in once, to check the address and the password. The space need not exist.
    pub fn connect(endpoint: Endpoint) -> Result<Self> {
        let graphd = Self { endpoint, idle: Mutex::default(), stranded: Mutex::default(), turn: AtomicUsize::new(0) };
        let login = graphd.log_in(None).map_err(|failure| match failure.code {
            -1001 => {
                let doing = format!("cannot log in as `{}`", graphd.endpoint.user);
                Error::from(failure).context(doing).help("give the login as nebula://user:${PASSWORD}@host/SPACE")
            }
            0 if failure.message.starts_with("no answer") => Error::from(failure)
                .help("check that this is graphd's port, and start the address with nebula+s:// if it has TLS"),
            _ => failure.into(),
        })?;
        graphd.idle.lock().push_back(login);
        Ok(graphd)
    }

    /// Runs statements in the space.
    pub fn execute(&self, statement: impl AsRef<[u8]>) -> Result<Answer, Failure> {
        self.with_login(None, |login| self.execute_in_space(login, statement.as_ref()))
    }

    /// Runs statements that need no space. For any role but GOD, even `YIELD` needs one.
    pub fn execute_outside(&self, statement: impl AsRef<[u8]>) -> Result<Answer, Failure> {
        self.with_login(None, |login| login.execute(statement.as_ref()))
    }

    /// Runs statements in the space on every graphd that can be reached, and fails if any fails.
    pub fn execute_on_each(&self, statement: impl AsRef<[u8]>) -> Result<(), Failure> {
        let mut unreached = Vec::new();
        for host in &self.endpoint.graphd {
            match self.with_login(Some(host), |login| self.execute_in_space(login, statement.as_ref())) {
                Ok(_) => {}
                Err(failure) if failure.code == 0 && failure.class == Class::Retry => unreached.push(failure),
                Err(failure) => return Err(failure),
            }
        }
        if unreached.len() < self.endpoint.graphd.len() { Ok(()) } else { Err(unreached.remove(0)) }
    }

    /// Runs a user's statement in the space if there is one, on a login that is not used again.
    pub fn execute_once(&self, statement: &str) -> Result<(), Failure> {
        let mut login = self.log_in(None)?;
        let outcome = match login.enter(&self.endpoint.space) {
            Ok(()) => login.execute(statement.as_bytes()),
            Err(absent) if absent.class == Class::Unseen => login
                .execute(statement.as_bytes())
                .map_err(|failure| if failure.lacks_space() { absent } else { failure }),
            Err(failure) => Err(failure),
        };
        self.sign_out(login);
        outcome.map(drop)
    }

    /// The id of a login that is alive, and whether its graphd is on this machine.
    pub(super) fn live_login(&self) -> Result<(i64, bool), Failure> {
        self.with_login(None, |login| login.execute(b"SHOW SPACES").map(|_| (login.id, login.connection.is_local())))
    }

    fn execute_in_space(&self, login: &mut Login, statement: &[u8]) -> Result<Answer, Failure> {
        login.enter(&self.endpoint.space)?;
        login.execute(statement)
    }

    /// Does the work with a login of its own, and again with a new one if the server has forgotten that.
    fn with_login<T>(
        &self,
        host: Option<&Host>,
        work: impl Fn(&mut Login) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if let Some(mut login) = self.idle_login(host) {
            let outcome = work(&mut login);
            if !outcome.as_ref().is_err_and(|failure| failure.lost_login() || login.in_space && failure.lacks_space()) {
                self.idle.lock().push_back(login);
                return outcome;
            }
            self.sign_out(login);
        }
        let mut login = self.log_in(host)?;
        let outcome = work(&mut login);
        self.idle.lock().push_back(login);
        outcome
    }

    fn idle_login(&self, host: Option<&Host>) -> Option<Login> {
        let mut idle = self.idle.lock();
        loop {
            let at = idle.iter().position(|login| host.is_none_or(|host| *host == login.connection.route.host))?;
            let login = idle.remove(at)?;
            if login.connection.is_usable() {
                return Some(login);
            }
            self.stranded.lock().push(login.id);
        }
    }

    /// Logs in at the given address, or else at the next one that answers.
    fn log_in(&self, host: Option<&Host>) -> Result<Login, Failure> {
        let mut connection = match host {
            Some(host) => self.greet(host)?,
            None => self.greet_any()?,
        };
        self.sign_out_stranded(&mut connection);
        let request = authenticate(&self.endpoint.user, self.endpoint.password.expose_secret());
        let id = connection.call(&request).and_then(|reply| login_id(&reply)).map_err(Failure::harmless)?;
        Ok(Login { connection, id: id.ok_or(Malformed)?, in_space: false })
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

    fn sign_out(&self, mut login: Login) {
        self.stranded.lock().push(login.id);
        if login.connection.is_usable() {
            self.sign_out_stranded(&mut login.connection);
        }
    }

    /// Any graphd can end any login.
    fn sign_out_stranded(&self, connection: &mut Connection) {
        self.stranded.lock().retain(|id| connection.send(&sign_out(*id)).is_err());
    }
}

impl Drop for Graphd {
    fn drop(&mut self) {
        for login in std::mem::take(self.idle.get_mut()) {
            self.sign_out(login);
        }
        if !self.stranded.get_mut().is_empty()
            && let Ok(mut connection) = self.greet_any()
        {
            self.sign_out_stranded(&mut connection);
        }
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
    let mut reader = reply.result()?;
    let code = reader.expect(1, Wire::I32)?.i32()?;
    let (mut message, mut id) = (String::new(), None);
    reader.fields(|reader, field| {
        match field {
            (2, Wire::Binary) => message = reader.text()?,
            (3, Wire::I64) => id = Some(reader.i64()?),
            _ => {}
        }
        Ok(())
    })?;
    if code == 0 { Ok(id) } else { Err(Failure::of_graphd(code, message)) }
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
