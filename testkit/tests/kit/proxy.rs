use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use graphferry_testkit::proxy::{Fault, Proxy, When};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

fn line(input: &mut dyn BufRead) -> std::io::Result<Vec<u8>> {
    let mut line = Vec::new();
    if input.read_until(b'\n', &mut line)? == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(line) }
}

/// A server that tells us each line that it gets, and sends what `reply` makes of it.
fn server(reply: fn(&str) -> &str) -> (u16, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let (tell, heard) = channel();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let (mut client, tell) = (BufReader::new(client), tell.clone());
            std::thread::spawn(move || {
                while let Ok(line) = line(&mut client) {
                    let line = String::from_utf8(line).unwrap();
                    let _ = tell.send(line.clone());
                    let _ = client.get_mut().write_all(reply(&line).as_bytes());
                }
            });
        }
    });
    (port, heard)
}

fn ask(proxy: &Proxy, request: &str) -> Result<String, ErrorKind> {
    let exchange = || {
        let mut stream = TcpStream::connect(("127.0.0.1", proxy.port()))?;
        stream.write_all(request.as_bytes())?;
        line(&mut BufReader::new(stream))
    };
    exchange().map(|reply| String::from_utf8(reply).unwrap()).map_err(|cause| cause.kind())
}

#[test]
fn each_fault_hits_the_chosen_request() {
    let (port, heard) = server(|line| line);
    let proxy = Proxy::new(port, line, false);
    let lost = proxy.inject("lose", When::Nth(2), Fault::LoseReply);
    let busy = proxy.inject("busy", When::Every(2), Fault::Answer(b"no\n".to_vec()));
    proxy.inject("slow", When::From(1), Fault::Delay(Duration::from_millis(1)));
    proxy.inject("cut", When::From(1), Fault::CutRequest);

    let closed = Err(ErrorKind::UnexpectedEof);
    for (request, reply) in [
        ("lose 1\n", Ok("lose 1\n")),
        ("lose 2\n", closed),
        ("lose 3\n", Ok("lose 3\n")),
        ("busy 1\n", Ok("busy 1\n")),
        ("busy 2\n", Ok("no\n")),
        ("slow\n", Ok("slow\n")),
        ("cut this\n", closed),
    ] {
        assert_eq!(ask(&proxy, request), reply.map(str::to_owned));
    }
    let heard: Vec<_> = heard.iter().take(6).collect();
    assert_eq!(heard, ["lose 1\n", "lose 2\n", "lose 3\n", "busy 1\n", "slow\n", "cut "]);
    assert_eq!((lost.matched(), lost.fired(), busy.matched(), busy.fired()), (3, 1, 2, 1));
}

#[test]
fn connections_are_refused_and_taken_again() {
    let (port, _) = server(|line| line);
    let proxy = Proxy::new(port, line, false);
    proxy.refuse();
    assert_eq!(ask(&proxy, "a\n"), Err(ErrorKind::ConnectionRefused));
    proxy.accept();
    assert_eq!(ask(&proxy, "a\n").unwrap(), "a\n");
}

#[test]
fn https_is_trusted_with_the_ca_file() {
    const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3\r\nllo\r\n0\r\n\r\n";
    let (port, _) = server(|line| if line == "\r\n" { CHUNKED } else { "" });
    let proxy = Proxy::https(port);
    let authority = Certificate::from_pem(&std::fs::read(proxy.ca_file()).unwrap()).unwrap();
    let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[authority])).build();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).tls_config(tls).build().into();
    for host in ["127.0.0.1", "localhost"] {
        let mut reply = agent.get(format!("https://{host}:{}/", proxy.port())).call().unwrap();
        assert_eq!(reply.body_mut().read_to_string().unwrap(), "hello");
    }
}
