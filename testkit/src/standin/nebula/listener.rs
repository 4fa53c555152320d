//! A daemon's port and connections.

use std::collections::HashMap;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use super::cluster::{Daemon, Shared};
use super::{graphd, metad, storaged};
use crate::fields;
use crate::standin::thrift::{Message, Thrift};
use crate::tls::Tls;

/// What a daemon does about a call.
pub enum Outcome {
    Reply(Thrift),
    Silence,
    NoSuchMethod,
    /// The real daemon would die, for this reason.
    Crash(String),
}

/// Stops when dropped.
pub struct Listener {
    port: u16,
    stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Listener {
    pub fn start(port: u16, daemon: Daemon, cluster: Shared, tls: Option<Arc<Tls>>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let stopping = Arc::new(AtomicBool::new(false));
        let stop = stopping.clone();
        let accept = move || {
            let open = Mutex::new(HashMap::new());
            thread::scope(|scope| {
                for (number, stream) in listener.incoming().take_while(|_| !stop.load(SeqCst)).flatten().enumerate() {
                    open.lock().unwrap().extend(stream.try_clone().map(|handle| (number, handle)));
                    let (open, cluster, tls) = (&open, &cluster, &tls);
                    let serve = move || {
                        stream.set_nodelay(true)?;
                        match tls {
                            Some(tls) => converse(tls.accept(stream)?, daemon, cluster),
                            None => converse(stream, daemon, cluster),
                        }
                    };
                    // After a panic too, the client must see its connection end.
                    scope.spawn(move || {
                        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(serve));
                        open.lock().unwrap().remove(&number);
                    });
                }
                drop(listener);
                open.lock().unwrap().values().for_each(|stream| drop(stream.shutdown(Shutdown::Both)));
            });
        };
        Ok(Self { port, stopping, thread: Some(thread::spawn(accept)) })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopping.store(true, SeqCst);
        // Wakes the thread that waits for a connection.
        if let (Ok(_), Some(thread)) = (TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)), self.thread.take()) {
            let _ = thread.join();
        }
    }
}

fn converse(stream: impl Read + Write, daemon: Daemon, cluster: &Shared) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    loop {
        let call = Message::read(&mut stream)?;
        let outcome = match daemon {
            Daemon::Graphd(index) => graphd::answer(cluster, index, &call.method, &call.body),
            Daemon::Metad => metad::answer(&cluster.lock(), &call.method, call.body.at(1)),
            Daemon::Storaged(index) => storaged::answer(cluster, index, &call.method, call.body.at(1)),
        };
        let (kind, body) = match outcome {
            Outcome::Reply(result) => (2, fields![].with(0, result)),
            Outcome::NoSuchMethod => (3, fields![&*format!("Method name {} not found", call.method), 1]),
            Outcome::Silence => continue,
            Outcome::Crash(cause) => {
                cluster.lock().crash(&cause);
                return Ok(());
            }
        };
        stream.get_mut().write_all(&Message { kind, body, ..call }.encode())?;
        stream.get_mut().flush()?;
    }
}
