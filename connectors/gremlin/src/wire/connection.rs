//! One WebSocket, logged in.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use graphferry_model::Error;
use graphferry_net::{Host, Stream, tls_refusal, words};
use secrecy::ExposeSecret;
use tungstenite::client::{ClientRequestBuilder, client_with_config};
use tungstenite::protocol::WebSocketConfig;
use tungstenite::{HandshakeError, Message, WebSocket};

use super::message::Reply;
use super::{Failure, Kind, Request};
use crate::options::Endpoint;

/// The largest reply that is taken.
const MAX_REPLY: usize = 256 << 20;
/// How often a wait looks whether the user has asked to stop.
const TICK: Duration = Duration::from_millis(200);

pub struct Connection {
    socket: WebSocket<Stream>,
    host: Host,
}

impl Connection {
    /// Connects and runs `greeting`, since a server asks for the login only with a first request.
    pub fn open(endpoint: &Endpoint, host: &Host, greeting: &Request) -> Result<Self, Failure> {
        let mut connection = Self { socket: upgrade(endpoint, host)?, host: host.clone() };
        connection.greet(endpoint, greeting).map_err(|failure| match failure.kind {
            Kind::Lost | Kind::Timeout => Failure::new(Kind::Unreachable, failure.reason),
            Kind::Fatal(_) | Kind::Busy(_) => failure,
            _ => Error::usage(failure.reason)
                .help("check the traversal source after the port, and the options `format` and `requests`")
                .into(),
        })?;
        Ok(connection)
    }

    fn greet(&mut self, endpoint: &Endpoint, greeting: &Request) -> Result<(), Failure> {
        let id = new_id();
        self.send(greeting, id)?;
        let mut reply = self.receive(endpoint, greeting.timeout)?;
        if reply.status == 407 {
            let Some((user, password)) = &endpoint.login else {
                let missing = Error::usage(format!("{} needs a login", endpoint.vendor.name));
                return Err(missing.help("put user:password@ before the host").into());
            };
            let sasl = BASE64_STANDARD.encode(format!("\0{user}\0{}", password.expose_secret()));
            self.send(&Request::login(endpoint, &sasl), id)?;
            reply = self.receive(endpoint, greeting.timeout)?;
        }
        while reply.status == 206 {
            reply = self.receive(endpoint, greeting.timeout)?;
        }
        if matches!(reply.status, 200 | 204) { Ok(()) } else { Err(Failure::of_reply(&reply, endpoint.vendor)) }
    }

    /// Whether it can take another request: the server has not closed it meanwhile.
    pub fn is_quiet(&self) -> bool {
        self.socket.get_ref().is_quiet()
    }

    pub fn send(&mut self, request: &Request, id: u128) -> Result<(), Failure> {
        self.socket.send(Message::Binary(request.frame(id))).map_err(|cause| self.lost(&cause))
    }

    pub fn receive(&mut self, endpoint: &Endpoint, timeout: Duration) -> Result<Reply, Failure> {
        // The server should be the one to say that time is up.
        let deadline = Instant::now() + timeout + timeout / 4;
        loop {
            match self.socket.read() {
                Ok(message @ (Message::Binary(_) | Message::Text(_))) => return Reply::parse(&message.into_data()),
                Ok(Message::Close(_)) => return Err(self.lost(&io::Error::from(ErrorKind::UnexpectedEof).into())),
                Ok(_) => {}
                Err(tungstenite::Error::Io(cause)) if is_pause(&cause) && Instant::now() < deadline => {
                    endpoint.context.check_stop()?;
                }
                Err(tungstenite::Error::Capacity(_)) => {
                    return Err(Failure::garbled(format_args!("a reply of more than {} MiB", MAX_REPLY >> 20)));
                }
                Err(cause) => return Err(self.lost(&cause)),
            }
        }
    }

    fn lost(&self, cause: &tungstenite::Error) -> Failure {
        let cause = if let tungstenite::Error::Io(cause) = cause { words(cause) } else { cause.to_string() };
        Failure::new(Kind::Lost, format!("no answer from {}: {cause}", self.host))
    }
}

fn is_pause(cause: &io::Error) -> bool {
    matches!(cause.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted)
}

/// A random UUID.
pub fn new_id() -> u128 {
    fastrand::u128(..) & !(0xf << 76 | 0x3 << 62) | 0x4 << 76 | 0x2 << 62
}

fn upgrade(endpoint: &Endpoint, host: &Host) -> Result<WebSocket<Stream>, Error> {
    let hint = if endpoint.tls.is_some() { "" } else { " (if it needs TLS, put +s after the scheme)" };
    let unreachable = |cause: io::Error| match tls_refusal(&cause) {
        Some(refusal) => Error::usage(format!("no secure connection to {host}: {refusal}"))
            .help("check that the server speaks TLS on this port; `ca_file` names a private authority's certificate"),
        None => Error::transient(format!("cannot reach {host}: {}", words(&cause))),
    };
    let uri = format!("ws://{host}/gremlin").parse().map_err(|_| Error::usage(format!("`{host}` is not a host")))?;
    let mut request = ClientRequestBuilder::new(uri);
    if let Some(signer) = &endpoint.signer {
        for (name, value) in signer.headers(&host.to_string(), "/gremlin")? {
            request = request.with_header(name, value);
        }
    }
    let stream = Stream::open(host, endpoint.tls.as_ref(), endpoint.timeout).map_err(unreachable)?;
    let config = WebSocketConfig::default().max_frame_size(Some(MAX_REPLY)).max_message_size(Some(MAX_REPLY));
    let (socket, _) = client_with_config(request, stream, Some(config)).map_err(|failure| match failure {
        HandshakeError::Interrupted(_) => unreachable(ErrorKind::TimedOut.into()),
        HandshakeError::Failure(tungstenite::Error::Http(answer)) => {
            let refusal = format!("{host} answered {} when asked for a WebSocket", answer.status());
            match answer.status().as_u16() {
                401 | 403 => Error::usage(refusal).help(endpoint.vendor.access_help),
                408 | 429 | 500.. => Error::transient(refusal).answered(),
                _ => Error::usage(refusal).help(format!("check that this is the port of a Gremlin server{hint}")),
            }
        }
        HandshakeError::Failure(cause) => Error::transient(format!("no WebSocket at {host}{hint}: {cause}")),
    })?;
    socket.get_ref().socket().set_read_timeout(Some(TICK)).map_err(unreachable)?;
    Ok(socket)
}
