//! One connection to a broker, for many requests, consumers and producers at once.
//!
//! A thread of its own reads it and answers pings and demands for a new login, so it lives however long nobody calls.

use std::collections::HashMap;
use std::io::{self, BufReader, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use graphferry_model::{Error, Result};
use graphferry_net::{Host, tls_refusal, words};
use parking_lot::Mutex;

use super::proto::{Command, Connect, Empty, Features, Flow, HANDSHAKE, Metadata, Renewal};
use super::socket::Socket;
use super::{Entry, Fault, Inbox, frame};
use crate::options::Options;

const CLIENT: &str = concat!("graphferry-", env!("CARGO_PKG_VERSION"));
const VERSION: i32 = 19;
/// How long an answer can take.
const PATIENCE: Duration = Duration::from_secs(30);
/// How long it can take once the user has asked to stop, when the last positions are still to be stored.
const LAST_PATIENCE: Duration = Duration::from_secs(3);

/// The way to a broker.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Route {
    pub host: Host,
    /// The broker that `host` is a proxy for.
    pub proxy_to: Option<Host>,
}

/// It closes when it is dropped.
pub struct Connection {
    link: Arc<Link>,
    pub max_message_bytes: usize,
    pub describes_without_creating: bool,
}

struct Link {
    route: Route,
    options: Arc<Options>,
    socket: Socket,
    /// Held while writing, so that numbers reach the broker in ascending order.
    writing: Mutex<()>,
    numbers: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failure: Option<Error>,
    asked: HashMap<u64, mpsc::Sender<Command>>,
    inboxes: HashMap<u64, Arc<Mutex<Inbox>>>,
}

/// A request whose answer may still be on its way.
pub struct Pending {
    link: Arc<Link>,
    answer: mpsc::Receiver<Command>,
    /// The consumer whose end is also the end of the wait.
    inbox: Option<Arc<Mutex<Inbox>>>,
}

impl Connection {
    pub fn open(route: &Route, options: &Arc<Options>) -> Result<Self, Fault> {
        let (login, host) = (options.login()?, &route.host);
        let socket = Socket::open(host, options.tls.as_ref(), PATIENCE).map_err(|cause| broken(host, &cause))?;
        let (writing, numbers, state) = Default::default();
        let link = Arc::new(Link { route: route.clone(), options: options.clone(), socket, writing, numbers, state });
        let mut connection = Self { link: link.clone(), max_message_bytes: 0, describes_without_creating: false };
        let pending = link.expect(HANDSHAKE);
        std::thread::Builder::new().spawn(move || link.listen()).map_err(Error::from)?;
        connection.tell(Command::Connect(Connect {
            client: CLIENT.to_owned(),
            secret: login.secret,
            version: VERSION,
            method: login.method,
            proxy_to: route.proxy_to.as_ref().map(Host::to_string),
            features: Features { renews_login: Some(true), ..Features::default() },
        }));
        let Command::Connected(connected) = pending.answer()? else { return Err(Fault::unexpected()) };
        connection.max_message_bytes = connected.max_message_bytes.map_or(5 << 20, |bytes| bytes.max(0) as usize);
        connection.describes_without_creating = connected.features.describes_without_creating();
        Ok(connection)
    }

    pub fn route(&self) -> &Route {
        &self.link.route
    }

    pub fn is_open(&self) -> bool {
        self.link.state.lock().failure.is_none()
    }

    /// A number for a consumer or producer.
    pub fn number(&self) -> u64 {
        self.link.numbers.fetch_add(1, Ordering::Relaxed)
    }

    /// Sends a command that has no answer. A failure shows in the inboxes, and in the next request.
    pub fn tell(&self, command: Command) {
        self.link.tell(command);
    }

    /// Sends the command that `make` gives for a request's number.
    pub fn ask(&self, make: impl FnOnce(u64) -> Command) -> Pending {
        self.link.ask(|request| frame::write(make(request), None))
    }

    /// As `ask`, with a message whose sequence number is the request's.
    pub fn publish(&self, make: impl FnOnce(u64) -> Command, metadata: Metadata, payload: &[u8]) -> Pending {
        self.link.ask(|sequence| frame::write(make(sequence), Some((&Metadata { sequence, ..metadata }, payload))))
    }

    /// Puts what arrives for a consumer into `inbox`.
    pub fn add_inbox(&self, consumer: u64, inbox: Arc<Mutex<Inbox>>) {
        self.link.state.lock().inboxes.insert(consumer, inbox);
    }

    pub fn remove_inbox(&self, consumer: u64) {
        self.link.state.lock().inboxes.remove(&consumer);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.link.socket.close();
    }
}

impl Pending {
    /// For a request that the broker leaves unanswered if it has closed the consumer.
    pub fn while_open(self, inbox: &Arc<Mutex<Inbox>>) -> Self {
        Self { inbox: Some(inbox.clone()), ..self }
    }

    pub fn answer(self) -> Result<Command, Fault> {
        let (link, started) = (&self.link, Instant::now());
        loop {
            match self.answer.recv_timeout(Duration::from_millis(200)) {
                Ok(answer) => match answer.refusal() {
                    Some((code, reason)) => return Err(Fault::refusal(&link.route.host, code, reason)),
                    None => return Ok(answer),
                },
                Err(mpsc::RecvTimeoutError::Disconnected) => {
                    return Err(link.state.lock().failure.clone().map_or_else(Fault::unexpected, Fault::from));
                }
                // Closing keeps a late request from overtaking the one that repeats it.
                Err(mpsc::RecvTimeoutError::Timeout) => match link.options.context.check_stop() {
                    Err(stopped) if started.elapsed() > LAST_PATIENCE => link.fail(stopped),
                    _ if started.elapsed() > PATIENCE => {
                        link.fail(broken(&link.route.host, &ErrorKind::TimedOut.into()))
                    }
                    _ => self.inbox.iter().try_for_each(|inbox| inbox.lock().check())?,
                },
            }
        }
    }
}

impl Link {
    fn expect(self: &Arc<Self>, request: u64) -> Pending {
        let ((sender, answer), mut state) = (mpsc::channel(), self.state.lock());
        if state.failure.is_none() {
            state.asked.insert(request, sender);
        }
        Pending { link: self.clone(), answer, inbox: None }
    }

    fn ask(self: &Arc<Self>, frame: impl FnOnce(u64) -> Vec<u8>) -> Pending {
        let _writing = self.writing.lock();
        let request = self.numbers.fetch_add(1, Ordering::Relaxed);
        let pending = self.expect(request);
        self.write(&frame(request));
        pending
    }

    fn tell(&self, command: Command) {
        let _writing = self.writing.lock();
        self.write(&frame::write(command, None));
    }

    fn write(&self, frame: &[u8]) {
        if let Err(cause) = self.socket.send(frame) {
            self.fail(broken(&self.route.host, &cause));
        }
    }

    /// Closes it, and tells all that wait. The first reason stays.
    fn fail(&self, error: Error) {
        let mut state = self.state.lock();
        let error = state.failure.get_or_insert(error).clone();
        state.asked.clear();
        for inbox in state.inboxes.values() {
            let mut inbox = inbox.lock();
            inbox.failure.get_or_insert_with(|| error.clone());
            inbox.bell.ring();
        }
        self.socket.close();
    }

    fn listen(&self) {
        let mut frames = BufReader::with_capacity(64 << 10, &self.socket);
        loop {
            let frame = frame::read(&mut frames).map_err(|cause| broken(&self.route.host, &cause));
            if let Err(error) = frame.and_then(|(command, rest)| command.map_or(Ok(()), |it| self.handle(it, rest))) {
                return self.fail(error);
            }
        }
    }

    fn handle(&self, command: Command, rest: bytes::Bytes) -> Result<()> {
        let moved = || Error::transient(format!("Pulsar at {} has closed or moved a topic", self.route.host));
        match command {
            Command::Ping(_) => self.tell(Command::Pong(Empty {})),
            Command::Challenge(_) => {
                // The file may be in the middle of its renewal.
                let login = self.options.login().map_err(|error| Error::transient(error.message))?;
                self.tell(Command::Renewal(Renewal { client: CLIENT.to_owned(), login, version: VERSION }));
            }
            Command::Delivery(delivery) => {
                let entry = Entry::new(&delivery.id, rest);
                self.deliver(delivery.consumer, |inbox| inbox.push(entry));
            }
            Command::Turn(turn) => self.deliver(turn.consumer, |inbox| inbox.is_active = Some(turn.is_active)),
            Command::CloseConsumer(close) => self.deliver(close.consumer, |inbox| inbox.failure = Some(moved())),
            // What the producer has sent will never be answered.
            Command::CloseProducer(_) => return Err(moved()),
            answer => {
                if let Some(asker) = answer.request().and_then(|request| self.state.lock().asked.remove(&request)) {
                    let _ = asker.send(answer);
                }
            }
        }
        Ok(())
    }

    fn deliver(&self, consumer: u64, change: impl FnOnce(&mut Inbox)) {
        let Some(inbox) = self.state.lock().inboxes.get(&consumer).cloned() else { return };
        let mut inbox = inbox.lock();
        change(&mut inbox);
        inbox.bell.ring();
        let granted = inbox.grant();
        drop(inbox);
        if let Some(permits) = granted {
            self.tell(Command::Flow(Flow { consumer, permits }));
        }
    }
}

fn broken(host: &Host, cause: &io::Error) -> Error {
    let message = format!("cannot talk to Pulsar at {host}: {}", words(cause));
    if tls_refusal(cause).is_some() {
        Error::failed(message).help("check `ca_file` and `client_cert_file`, and that the port is for TLS")
    } else if cause.kind() == ErrorKind::InvalidData {
        Error::failed(message).help("give the broker's port, 6650 for pulsar:// or 6651 for pulsar+s://")
    } else {
        Error::transient(message)
    }
}
