//! gRPC, one call after another on each connection.
//!
//! To a rule, a request is its path, its headers as lines, and its messages. A reply is any number of [`message`]s and
//! then a [`status`]; without that, the connection closes after the messages.

use std::net::{Ipv4Addr, TcpStream};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use h2::RecvStream;
use h2::server::SendResponse;
use http::request::Parts;
use http::{HeaderMap, Request, Response};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Fault, Relay};
use crate::protobuf::frame;

/// The status of success.
pub const OK: u8 = 0;
/// The status of a server that is too busy.
pub const RESOURCE_EXHAUSTED: u8 = 8;
/// The status of a failure that may pass.
pub const UNAVAILABLE: u8 = 14;

/// Marks the frame of a status, as in gRPC-Web.
const STATUS: u8 = 0x80;

/// A message in its frame.
pub fn message(bytes: &[u8]) -> Vec<u8> {
    frame(0, bytes)
}

/// The end of a reply.
pub fn status(code: u8, words: &str) -> Vec<u8> {
    frame(STATUS, &[&[code], words.as_bytes()].concat())
}

pub(super) fn serve(relay: &Relay, client: TcpStream) -> Result<()> {
    client.set_nonblocking(true)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = tokio::net::TcpStream::from_std(client)?;
        let Some(tls) = &relay.tls else { return converse(relay, client).await };
        let mut config = (*tls.config).clone();
        config.alpn_protocols = vec![b"h2".into()];
        converse(relay, tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config)).accept(client).await?).await
    })
}

async fn converse(relay: &Relay, client: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
    let mut connection = h2::server::handshake(client).await?;
    while let Some((request, respond)) = connection.accept().await.transpose()? {
        tokio::select! {
            answered = answer(relay, request, respond) => answered?,
            closed = std::future::poll_fn(|context| connection.poll_closed(context)) => return Ok(closed?),
        }
    }
    Ok(())
}

/// Fails where the connection is to close.
async fn answer(relay: &Relay, request: Request<RecvStream>, mut respond: SendResponse<bytes::Bytes>) -> Result<()> {
    let (head, mut body) = request.into_parts();
    let body = read_body(&mut body).await?;
    ensure!(!relay.refusing.load(SeqCst), "refused");
    let headers = head.headers.iter().map(|(name, value)| format!("{name}: {}\n", value.to_str().unwrap_or_default()));
    let request = [format!("{}\n{}", head.uri.path(), headers.collect::<String>()).as_bytes(), &body].concat();
    let ask = || ask(relay.upstream, head.clone(), body.clone());
    let reply = match relay.fault_for(&request) {
        None => ask().await?,
        Some(Fault::LoseReply) => ask().await.and_then(|_| anyhow::bail!("lost"))?,
        // A server acts on no message before it has all of it.
        Some(Fault::CutRequest) => anyhow::bail!("cut"),
        Some(Fault::CutReply) => ask().await.map(|reply| reply[..reply.len() / 2].to_vec())?,
        Some(Fault::Delay(time)) => {
            tokio::time::sleep(time).await;
            ask().await?
        }
        Some(Fault::DelayReply(time)) => {
            let reply = ask().await?;
            tokio::time::sleep(time).await;
            reply
        }
        Some(Fault::Answer(bytes)) => bytes,
        Some(Fault::Respond(reply)) => reply(&request),
    };

    let mut end = 0;
    while let Some([0, length @ ..]) = reply.get(end..).and_then(<[u8]>::first_chunk::<5>) {
        end += 5 + u32::from_be_bytes(*length) as usize;
    }
    let (messages, ending) = reply.split_at(end.min(reply.len()));
    let mut stream =
        respond.send_response(Response::builder().header("content-type", "application/grpc").body(())?, false)?;
    stream.send_data(messages.to_vec().into(), false)?;
    let [STATUS, _, _, _, _, code, words @ ..] = ending else {
        // Lets the messages leave first.
        tokio::time::sleep(Duration::from_millis(50)).await;
        anyhow::bail!("cut");
    };
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", u16::from(*code).into());
    trailers.insert("grpc-message", words.try_into()?);
    Ok(stream.send_trailers(trailers)?)
}

async fn ask(port: u16, head: Parts, body: Vec<u8>) -> Result<Vec<u8>> {
    let server = tokio::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
    server.set_nodelay(true)?;
    // The emulator sends a small frame for each row.
    let (server, connection) = h2::client::Builder::new().data_frame_budget(1 << 30).handshake(server).await?;
    tokio::spawn(connection);
    let (response, mut stream) = server.ready().await?.send_request(Request::from_parts(head, ()), false)?;
    stream.send_data(bytes::Bytes::from(body), true)?;
    let (head, mut body) = response.await?.into_parts();
    let messages = read_body(&mut body).await?;
    let trailers = body.trailers().await?.unwrap_or(head.headers);
    let code = trailers.get("grpc-status").context("no status")?.to_str()?.parse()?;
    let words = trailers.get("grpc-message").map_or(Ok(""), |words| words.to_str())?;
    Ok([messages, status(code, words)].concat())
}

async fn read_body(body: &mut RecvStream) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(data) = body.data().await.transpose()? {
        body.flow_control().release_capacity(data.len())?;
        bytes.extend_from_slice(&data);
    }
    Ok(bytes)
}
