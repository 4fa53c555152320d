//! A TCP proxy that breaks chosen requests.
//!
//! ```no_run
//! use graphferry_testkit::proxy::{Fault, Proxy, When};
//!
//! let proxy = Proxy::http(8080);
//! let lost = proxy.inject("/edges/batch", When::Every(3), Fault::LoseReply);
//! // Load through `proxy.port()`, then:
//! assert!(lost.fired() > 0);
//! ```

pub mod bolt;
pub mod grpc;
pub(crate) mod http;
pub mod sql;
mod thrift;
mod websocket;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

pub use crate::tls::{self, Tls};

/// Reads one whole request or reply of a protocol in which the two take turns.
pub type Framing = fn(&mut dyn BufRead) -> io::Result<Vec<u8>>;

/// What happens to a request.
#[derive(Debug, Clone)]
pub enum Fault {
    /// The server handles it, and the connection closes in place of the reply.
    LoseReply,
    /// The server gets its first half, and the connection closes.
    CutRequest,
    /// The server handles it, the client gets the first half of the reply, and the connection closes.
    CutReply,
    /// It is held for this long, and then passed on.
    Delay(Duration),
    /// The server handles it, and the reply is held for this long.
    DelayReply(Duration),
    /// The server never sees it, and the client gets these bytes.
    Answer(Vec<u8>),
    /// The server never sees it, and the client gets what this makes of it.
    Respond(fn(&[u8]) -> Vec<u8>),
}

/// Which of the matching requests get a fault, counting from 1.
#[derive(Debug, Clone, Copy)]
pub enum When {
    /// This one.
    Nth(usize),
    /// Each one whose number is a multiple of this.
    Every(usize),
    /// This one and all later ones.
    From(usize),
    /// None: they are only counted.
    Never,
}

/// A fault for some requests, and the count of what it did.
#[derive(Debug)]
pub struct Rule {
    pattern: Vec<u8>,
    when: When,
    fault: Fault,
    matched: AtomicUsize,
    fired: AtomicUsize,
}

impl Rule {
    /// How many requests held its bytes.
    pub fn matched(&self) -> usize {
        self.matched.load(SeqCst)
    }

    /// How many requests got its fault.
    pub fn fired(&self) -> usize {
        self.fired.load(SeqCst)
    }

    fn is_due(&self, request: &[u8]) -> bool {
        if memchr::memmem::find(request, &self.pattern).is_none() {
            return false;
        }
        let number = self.matched.fetch_add(1, SeqCst) + 1;
        match self.when {
            When::Nth(n) => number == n,
            When::Every(n) => number.is_multiple_of(n),
            When::From(n) => number >= n,
            When::Never => false,
        }
    }
}

/// A proxy on a free loopback port, in front of another loopback port. It stops when dropped.
pub struct Proxy {
    port: u16,
    relay: Arc<Relay>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
}

impl Proxy {
    /// A proxy for HTTP/1.1.
    pub fn http(upstream: u16) -> Self {
        Self::new(upstream, http::read_message, false)
    }

    /// A proxy that takes HTTPS and speaks plain HTTP to the server; see [`Proxy::ca_file`].
    pub fn https(upstream: u16) -> Self {
        Self::new(upstream, http::read_message, true)
    }

    /// A proxy for Thrift's framed transport.
    pub fn thrift(upstream: u16) -> Self {
        Self::new(upstream, thrift::read_message, false)
    }

    /// A proxy that takes framed Thrift over TLS and speaks it plainly to the server; see [`Proxy::ca_file`].
    pub fn thrift_tls(upstream: u16) -> Self {
        Self::new(upstream, thrift::read_message, true)
    }

    /// A proxy for a Gremlin server's WebSocket, with or without TLS towards the client.
    pub fn gremlin(upstream: u16, tls: bool) -> Self {
        Self::new(upstream, websocket::read_message, tls)
    }

    /// A proxy for [`grpc`], with or without TLS towards the client.
    pub fn grpc(upstream: u16, tls: bool) -> Self {
        Self::start(upstream, Protocol::Grpc, tls)
    }

    /// A proxy for one of the protocols of [`sql`].
    pub fn sql(upstream: u16, framing: sql::Framing) -> Self {
        Self::start(upstream, Protocol::Sql(framing), false)
    }

    /// A proxy for any protocol in which the two sides take turns.
    pub fn new(upstream: u16, framing: Framing, tls: bool) -> Self {
        Self::start(upstream, Protocol::Turns(framing), tls)
    }

    fn start(upstream: u16, protocol: Protocol, tls: bool) -> Self {
        let tls = tls.then(|| Tls::generate().expect("a test certificate"));
        let relay = Relay { upstream, protocol, tls, rules: Mutex::default(), refusing: AtomicBool::new(false) };
        let proxy = Self { port: crate::servers::free_port(), relay: Arc::new(relay), acceptor: Mutex::default() };
        proxy.accept();
        proxy
    }

    /// Its port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The PEM file of the authority that signed its certificate for `localhost` and `127.0.0.1`.
    pub fn ca_file(&self) -> &Path {
        self.relay.tls.as_ref().expect("the proxy has TLS").ca_file.path()
    }

    /// Adds a fault for requests that hold `pattern`. Of two that are due, the one added first applies.
    pub fn inject(&self, pattern: impl AsRef<[u8]>, when: When, fault: Fault) -> Arc<Rule> {
        let pattern = pattern.as_ref().to_vec();
        let rule = Arc::new(Rule { pattern, when, fault, matched: 0.into(), fired: 0.into() });
        self.relay.rules.lock().unwrap().push(rule.clone());
        rule
    }

    /// Counts the requests that hold `pattern`.
    pub fn count(&self, pattern: impl AsRef<[u8]>) -> Arc<Rule> {
        self.inject(pattern, When::Never, Fault::LoseReply)
    }

    /// Removes every fault.
    pub fn heal(&self) {
        self.relay.rules.lock().unwrap().clear();
    }

    /// Refuses new connections, and closes each open one at its next request, until [`Proxy::accept`].
    pub fn refuse(&self) {
        self.relay.refusing.store(true, SeqCst);
        if let Some(acceptor) = self.acceptor.lock().unwrap().take() {
            // Wakes the thread, which then closes the port.
            let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
            let _ = acceptor.join();
        }
    }

    /// Takes connections, as it does from the start.
    pub fn accept(&self) {
        self.acceptor.lock().unwrap().get_or_insert_with(|| {
            // A child that another thread is starting holds the port's last listener until it runs its program.
            let bind = |_| {
                let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, self.port));
                bound.inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).ok()
            };
            let listener = (0..500).find_map(bind).expect("the proxy's port is free");
            let relay = self.relay.clone();
            relay.refusing.store(false, SeqCst);
            std::thread::spawn(move || {
                for client in listener.incoming().flatten().take_while(|_| !relay.refusing.load(SeqCst)) {
                    let relay = relay.clone();
                    std::thread::spawn(move || relay.serve(client));
                }
            })
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.refuse();
    }
}

enum Protocol {
    Turns(Framing),
    Grpc,
    Sql(sql::Framing),
}

struct Relay {
    upstream: u16,
    protocol: Protocol,
    tls: Option<Tls>,
    rules: Mutex<Vec<Arc<Rule>>>,
    refusing: AtomicBool,
}

impl Relay {
    fn serve(&self, client: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        match (&self.protocol, &self.tls) {
            (Protocol::Turns(framing), Some(tls)) => self.converse(*framing, tls.accept(client)?),
            (Protocol::Turns(framing), None) => self.converse(*framing, client),
            (Protocol::Sql(framing), _) => sql::serve(self, *framing, client),
            (Protocol::Grpc, _) => grpc::serve(self, client).map_err(io::Error::other),
        }
    }

    /// Passes on requests and replies until either side closes or a fault ends the connection.
    fn converse(&self, framing: Framing, client: impl Read + Write) -> io::Result<()> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, self.upstream))?;
        server.set_nodelay(true)?;
        let (mut client, mut server) = (BufReader::new(client), BufReader::new(server));
        let mut ask = |request: &[u8], whole: bool| {
            server.get_mut().write_all(request)?;
            if whole && request.starts_with(b"HEAD /") {
                return http::read_head(&mut server);
            }
            if whole && !thrift::is_oneway(request) { framing(&mut server) } else { Ok(Vec::new()) }
        };
        loop {
            let request = framing(&mut client)?;
            if self.refusing.load(SeqCst) {
                return Ok(());
            }
            let reply = match self.fault_for(&request) {
                None => ask(&request, true)?,
                Some(Fault::LoseReply) => return ask(&request, true).map(drop),
                Some(Fault::CutRequest) => return ask(&request[..request.len() / 2], false).map(drop),
                Some(Fault::CutReply) => {
                    let reply = ask(&request, true)?;
                    client.get_mut().write_all(&reply[..reply.len() / 2])?;
                    return client.get_mut().flush();
                }
                Some(Fault::Delay(time)) => {
                    std::thread::sleep(time);
                    ask(&request, true)?
                }
                Some(Fault::DelayReply(time)) => ask(&request, true).inspect(|_| std::thread::sleep(time))?,
                Some(Fault::Answer(bytes)) => bytes,
                Some(Fault::Respond(reply)) => reply(&request),
            };
            client.get_mut().write_all(&reply)?;
            client.get_mut().flush()?;
        }
    }

    fn fault_for(&self, request: &[u8]) -> Option<Fault> {
        let rules = self.rules.lock().unwrap();
        // Collected, so that every rule counts the request.
        let due: Vec<_> = rules.iter().filter(|rule| rule.is_due(request)).collect();
        let rule = due.first()?;
        rule.fired.fetch_add(1, SeqCst);
        Some(rule.fault.clone())
    }
}
