//! The files of an FTP server, with or without TLS.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use graphferry_connector::{Address, Context};
use graphferry_model::{Error, ErrorKind, Result};
use graphferry_net::{CONNECTING, Host, Tls, tls_refusal, words};
use parking_lot::{Condvar, Mutex};
use secrecy::{ExposeSecret, SecretString};
use suppaftp::types::FileType;
use suppaftp::{FtpError, FtpResult, Mode, RustlsConnector, RustlsFtpStream as Client, Status};

use crate::backend::{Backend, Found, Receiver, Stamp, Upload, pass_on};

pub const ANONYMOUS: &str = "anonymous";
/// For each read and write.
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Ftp(Arc<Server>);

struct Server {
    host: Host,
    tls: Option<Tls>,
    user: String,
    password: SecretString,
    /// A wrong password is not sent again, since that can lock the account.
    refusal: OnceLock<Error>,
    /// A place for each connection that is not in use, empty until it is made.
    idle: Mutex<Vec<Option<Session>>>,
    freed: Condvar,
}

struct Session {
    client: Client,
    /// Where the login starts, which we write as `/~`.
    home: PathBuf,
}

/// A place in the pool, which it goes back to.
struct Lease(Arc<Server>, Option<Session>);

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.idle.lock().push(self.1.take());
        self.0.freed.notify_one();
    }
}

impl Lease {
    /// Does some work with a path. After a failure the replies may be out of step, so the connection goes.
    fn at<T>(&mut self, path: &Path, work: impl FnOnce(&mut Client, &str) -> Result<T>) -> Result<T> {
        let mut session = self.1.take().map_or_else(|| self.0.connect(), Ok)?;
        let path = session.on_server(path);
        if path.contains(['\r', '\n']) {
            return Err(Error::usage("FTP cannot name a file with a line break in it"));
        }
        work(&mut session.client, &path).inspect(|_| self.1 = Some(session))
    }
}

impl Session {
    fn on_server(&self, path: &Path) -> String {
        let inside = path.strip_prefix("/~").map(|rest| self.home.join(rest));
        inside.as_deref().unwrap_or(path).to_string_lossy().into_owned()
    }
}

impl Server {
    fn connect(&self) -> Result<Session> {
        if let Some(refusal) = self.refusal.get() {
            return Err(refusal.clone());
        }
        let socket = self.host.resolve().and_then(|addresses| open(&addresses)).map_err(lost)?;
        let peer = socket.peer_addr().map_err(lost)?;
        let mut client = Client::connect_with_stream(socket).map_err(error)?;
        if let Some(tls) = &self.tls {
            // Servers demand that data connections resume the TLS session of their own login.
            let mut config = Arc::unwrap_or_clone(tls.config());
            config.resumption = Default::default();
            let secured = client.into_secure(RustlsConnector::from(Arc::new(config)), &self.host.name);
            client = secured.map_err(|cause| match error(cause) {
                error if error.kind == ErrorKind::Transient => error,
                error => Error::usage(format!("cannot start TLS: {}", error.message)),
            })?;
        }
        // Only the port of a data connection is the server's to choose.
        let mut client = client.passive_stream_builder(move |address| {
            open(&[SocketAddr::new(peer.ip(), address.port())]).map_err(FtpError::ConnectionError)
        });
        client.set_mode(if peer.is_ipv6() { Mode::ExtendedPassive } else { Mode::Passive });
        client.login(self.user.as_str(), self.password.expose_secret()).map_err(|cause| match error(cause) {
            error if error.kind == ErrorKind::Transient => error,
            error => {
                let message = format!("{} refuses the login of `{}`: {}", self.host, self.user, error.message);
                self.refusal.get_or_init(|| Error::usage(message)).clone()
            }
        })?;
        client.transfer_type(FileType::Binary).map_err(error)?;
        // Most servers use UTF-8 unasked, and may refuse to be asked.
        client.opts("UTF8", Some("ON")).ok();
        Ok(Session { home: client.pwd().map_err(error)?.into(), client })
    }
}

fn open(addresses: &[SocketAddr]) -> io::Result<std::net::TcpStream> {
    let socket = graphferry_net::connect(addresses, CONNECTING)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT)).map(|()| socket)
}

impl Ftp {
    pub fn new(address: &mut Address, connections: usize, context: &Context) -> Result<Self> {
        address.tls |= address.scheme == "ftps";
        let form = format!("the form is {}://[user@]host[:port]/PATH", address.scheme);
        let password = address.password.clone().unwrap_or_else(|| "graphferry@".into());
        let user = address.user.clone().unwrap_or_else(|| ANONYMOUS.to_owned());
        if [&user, password.expose_secret()].iter().any(|text| text.contains(['\r', '\n'])) {
            return Err(Error::usage("the user or password holds a line break"));
        }
        Ok(Self(Arc::new(Server {
            host: Host::parse(&address.host, 21).ok_or_else(|| Error::usage(form))?,
            tls: Tls::take(address, &context.base_dir)?,
            user,
            password,
            refusal: OnceLock::new(),
            idle: Mutex::new((0..connections).map(|_| None).collect()),
            freed: Condvar::new(),
        })))
    }

    fn lease(&self) -> Lease {
        let mut idle = self.0.idle.lock();
        self.0.freed.wait_while(&mut idle, |idle| idle.is_empty());
        Lease(self.0.clone(), idle.pop().flatten())
    }
}

/// `None` if the server says that the file is unavailable, which is all that it says of a missing one.
fn present<T>(outcome: FtpResult<T>) -> Result<Option<T>> {
    match outcome {
        Err(FtpError::UnexpectedResponse(reply)) if reply.status == Status::FileUnavailable => Ok(None),
        outcome => outcome.map(Some).map_err(error),
    }
}

impl Backend for Ftp {
    fn find(&self, path: &Path) -> Result<Found> {
        self.lease().at(path, |client, path| {
            // Some servers give a folder's size too.
            if present(client.cwd(path))?.is_some() {
                return Ok(Found::Folder);
            }
            let Some(size) = present(client.size(path))? else { return Ok(Found::Missing) };
            let reply = client.custom_command(format!("MDTM {path}"), &[Status::File]).map_err(error)?;
            let time = String::from_utf8_lossy(reply.body.get("213 ".len()..).unwrap_or_default());
            Ok(Found::File(Stamp { size: size as u64, mark: format!("modified {}", time.trim()) }))
        })
    }

    /// Only names, since the rest of a list has no fixed form, and times only to the minute.
    fn children(&self, folder: &Path) -> Result<Vec<(OsString, Option<Found>)>> {
        self.lease().at(folder, |client, folder| {
            // As an argument, the name could be taken for a pattern.
            if present(client.cwd(folder))?.is_none() {
                return Ok(Vec::new());
            }
            let is_empty = |cause: &FtpError| cause.to_string().to_lowercase().contains("no files");
            let names = client.nlst(None).or_else(|cause| if is_empty(&cause) { Ok(Vec::new()) } else { Err(cause) });
            Ok(names
                .map_err(error)?
                .iter()
                .filter_map(|name| Some((Path::new(name).file_name()?.into(), None)))
                .collect())
        })
    }

    fn read(&self, path: &Path, range: Range<u64>, _: Option<&Stamp>, receiver: Receiver) -> Result<Option<Stamp>> {
        self.lease().at(path, |client, path| {
            if range.start > 0 {
                client.resume_transfer(range.start as usize).map_err(error)?;
            }
            let mut data = client.retr_as_stream(path).map_err(error)?.take(range.end - range.start);
            pass_on(&mut data, receiver, lost)?;
            let is_whole = data.limit() == 0;
            match data.into_inner().finish() {
                // A range can end only by hanging up, which the server calls a failure.
                Err(FtpError::UnexpectedResponse(_)) if is_whole => Ok(None),
                outcome => outcome.map(|()| None).map_err(error),
            }
        })
    }

    fn create(&self, path: &Path, _: Option<u64>) -> Result<Box<dyn Upload>> {
        let mut lease = self.lease();
        let data = lease.at(path, |client, path| {
            let folders: Vec<_> = Path::new(path).ancestors().skip(1).map(Path::to_string_lossy).collect();
            let mut missing = 0;
            while missing < folders.len() && present(client.cwd(&folders[missing]))?.is_none() {
                missing += 1;
            }
            // Another connection may have made one meanwhile.
            folders[..missing].iter().rev().try_for_each(|folder| present(client.mkdir(folder)).map(drop))?;
            client.put_with_stream(path).map_err(error)
        })?;
        let transfer = Transfer { data, finish: |data| data.finish() };
        Ok(Box::new(Writer(Some((transfer, lease)))))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        self.lease().at(path, |client, path| match client.rm(path) {
            Err(cause) if present(client.size(path))?.is_some() => Err(error(cause)),
            _ => Ok(()),
        })
    }

    fn remove_folder(&self, path: &Path) -> Result<()> {
        self.lease().at(path, |client, path| Ok(client.rmdir(path)))?.map_err(error)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        let mut lease = self.lease();
        let from = lease.at(from, |_, from| Ok(from.to_owned()))?;
        lease.at(to, |client, to| match client.rename(from.as_str(), to) {
            // Servers on Windows replace nothing.
            Err(FtpError::UnexpectedResponse(_)) if client.size(&from).is_ok() && client.rm(to).is_ok() => {
                client.rename(from.as_str(), to).map_err(error)
            }
            outcome => outcome.map_err(error),
        })
    }
}

/// The client does not export the name of its data stream's type.
struct Transfer<D> {
    data: D,
    finish: fn(D) -> FtpResult<()>,
}

/// A transfer holds its connection until it ends.
struct Writer<D>(Option<(Transfer<D>, Lease)>);

impl<D: Write + Send> Upload for Writer<D> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.0.as_mut().expect("a file is written before it is finished").0.data.write_all(bytes).map_err(lost)
    }

    fn finish(&mut self) -> Result<()> {
        let (Transfer { mut data, finish }, mut lease) = self.0.take().expect("a file is finished once");
        // A flush also makes the TLS handshake of an empty file.
        let outcome = data.flush().map_err(lost).and(finish(data).map_err(error));
        // Each transfer uses up a ticket for resuming the TLS session, and only a download reads the next one.
        if outcome.is_err() || lease.0.tls.is_some() {
            lease.1 = None;
        }
        outcome
    }

    fn abort(&mut self) {
        if let Some((transfer, mut lease)) = self.0.take() {
            drop(transfer);
            lease.1 = None;
        }
    }
}

fn lost(cause: io::Error) -> Error {
    match tls_refusal(&cause) {
        Some(refusal) => Error::usage(refusal.to_string()).help("name the server's authority with `ca_file`"),
        None => Error::transient(words(&cause)),
    }
}

fn error(cause: FtpError) -> Error {
    match cause {
        FtpError::ConnectionError(cause) => lost(cause),
        FtpError::UnexpectedResponse(reply) => {
            let text = String::from_utf8_lossy(&reply.body);
            let message = format!("the server answered {}", text.lines().next().unwrap_or_default().trim());
            match reply.status.code() {
                400..500 => Error::transient(message).answered(),
                530 | 532 | 553 => Error::usage(message),
                _ if message.to_lowercase().contains("denied") => Error::usage(message),
                _ => Error::failed(message),
            }
        }
        // Also what a closed connection gives.
        FtpError::BadResponse => Error::transient("the server gave no valid answer"),
        other => Error::failed(other.to_string()),
    }
}
