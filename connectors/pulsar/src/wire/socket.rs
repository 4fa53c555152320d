//! A connection that one thread reads while others write, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use graphferry_net::{CONNECTING, Host};
use parking_lot::Mutex;
use rustls::{ClientConfig, ClientConnection};

pub struct Socket {
    tcp: TcpStream,
    /// Never locked while the socket blocks.
    tls: Option<Mutex<ClientConnection>>,
}

impl Socket {
    /// A write can take `patience`, and a read any time.
    pub fn open(host: &Host, tls: Option<&Arc<ClientConfig>>, patience: Duration) -> io::Result<Self> {
        let mut tcp = graphferry_net::connect(&host.resolve()?, CONNECTING)?;
        let shake_hands = |config: &Arc<ClientConfig>| {
            let name = host.name.clone().try_into().map_err(io::Error::other)?;
            let mut tls = ClientConnection::new(config.clone(), name).map_err(io::Error::other)?;
            while tls.is_handshaking() {
                tls.complete_io(&mut tcp)?;
            }
            tls.set_buffer_limit(None);
            io::Result::Ok(Mutex::new(tls))
        };
        let tls = tls.map(shake_hands).transpose()?;
        tcp.set_read_timeout(None)?;
        tcp.set_write_timeout(Some(patience))?;
        Ok(Self { tcp, tls })
    }

    /// For one thread at a time.
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        let Some(tls) = &self.tls else { return (&self.tcp).write_all(bytes) };
        let (mut tls, mut records) = (tls.lock(), Vec::with_capacity(bytes.len() + bytes.len() / 256 + 64));
        tls.writer().write_all(bytes)?;
        while tls.wants_write() {
            tls.write_tls(&mut records)?;
        }
        drop(tls);
        (&self.tcp).write_all(&records)
    }

    /// Ends the reads and writes under way too.
    pub fn close(&self) {
        let _ = self.tcp.shutdown(Shutdown::Both);
    }
}

impl Read for &Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &self.tls else { return (&self.tcp).read(buffer) };
        loop {
            match tls.lock().reader().read(buffer) {
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            // Waits without the lock.
            self.tcp.peek(&mut [0])?;
            let mut tls = tls.lock();
            tls.read_tls(&mut &self.tcp)?;
            tls.process_new_packets().map_err(io::Error::other)?;
        }
    }
}
