//! Keeps a try of a task from writing once another has taken its place, or once its step is over.
//!
//! A scheduler gives up on a machine that it cannot reach, but that machine may still reach the target. So a try writes
//! only under a [`Lease`], which it renews over a connection of its own. The run's [`Lessor`] grants one for each task at a
//! time, and ends a step only when all of them are given back or have run out.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use graphferry_model::{Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::frames::TICK;

const RENEWALS_PER_TERM: u32 = 30;
const MAX_CLAIM: u64 = 1024;

// After its claim, a try sends one of the first two bytes at a time, and gets one of the others.
const RENEW: u8 = b'?';
const FINISH: u8 = b'!';
const YES: u8 = b'y';
const WAIT: u8 = b'w';
const NO: u8 = b'n';

/// How to get a lease for a task of one step.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    host: String,
    port: u16,
    /// A secret, and another for each step.
    token: String,
    term: Duration,
}

#[derive(Serialize, Deserialize)]
struct Claim {
    token: String,
    task: usize,
    attempt: u64,
}

/// The run's side.
pub struct Lessor {
    terms: Terms,
    register: Arc<Mutex<Register>>,
}

/// The leases of the step under way.
#[derive(Default)]
struct Register {
    token: String,
    is_open: bool,
    tasks: HashMap<usize, Entry>,
}

#[derive(Default)]
struct Entry {
    latest: u64,
    /// The attempt that may be writing, and until when.
    holder: Option<(u64, Instant)>,
    /// The last attempt that was let write has not said that it wrote everything.
    is_partial: bool,
}

impl Register {
    fn renew(&mut self, claim: &Claim, now: Instant, term: Duration) -> u8 {
        if !self.is_open || claim.token != self.token {
            return NO;
        }
        let entry = self.tasks.entry(claim.task).or_default();
        entry.latest = entry.latest.max(claim.attempt);
        if claim.attempt < entry.latest {
            return NO;
        }
        if entry.holder.is_some_and(|(holder, until)| holder != claim.attempt && now < until) {
            return WAIT;
        }
        // The second term is for a write that was sent at the end of the first.
        (entry.holder, entry.is_partial) = (Some((claim.attempt, now + 2 * term)), true);
        YES
    }

    fn release(&mut self, claim: &Claim, has_finished: bool) -> u8 {
        let is_held = |entry: &&mut Entry| entry.holder.is_some_and(|(holder, _)| holder == claim.attempt);
        let Some(entry) = self.tasks.get_mut(&claim.task).filter(is_held).filter(|_| claim.token == self.token) else {
            return NO;
        };
        (entry.holder, entry.is_partial) = (None, !has_finished);
        YES
    }

    fn is_held(&self, now: Instant) -> bool {
        self.tasks.values().any(|entry| entry.holder.is_some_and(|(_, until)| now < until))
    }
}

impl Lessor {
    /// Listens at `bind`, which tasks know as `host`. Port 0 is any.
    pub fn new(host: String, bind: &str, port: u16, term: Duration) -> Result<Self> {
        let listener = TcpListener::bind((bind, port))
            .map_err(|cause| Error::usage(format!("cannot listen for tasks at {bind}:{port}: {cause}")))?;
        let terms = Terms { host, port: listener.local_addr()?.port(), token: String::new(), term };
        let register = Arc::<Mutex<Register>>::default();
        let shared = register.clone();
        std::thread::spawn(move || {
            for line in listener.incoming() {
                let register = shared.clone();
                let start = |line: TcpStream| std::thread::Builder::new().spawn(move || serve(&line, &register, term));
                if line.and_then(start).is_err() {
                    std::thread::sleep(TICK);
                }
            }
        });
        Ok(Self { terms, register })
    }

    /// Starts a step.
    pub fn open(&self) -> Result<Terms> {
        let mut random = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let token = format!("{:032x}", u128::from_le_bytes(random));
        *self.register.lock() = Register { token: token.clone(), is_open: true, tasks: HashMap::new() };
        Ok(Terms { token, ..self.terms.clone() })
    }

    /// Ends the step, and waits until no try can write. Says whether the last one to write for some task was cut short.
    pub fn close(&self) -> bool {
        self.register.lock().is_open = false;
        while self.register.lock().is_held(Instant::now()) {
            std::thread::sleep(TICK);
        }
        self.register.lock().tasks.values().any(|entry| entry.is_partial)
    }
}

/// Only an orderly close shows that a try has ended. After any other fault, its lease must run out.
fn serve(mut line: &TcpStream, register: &Mutex<Register>, term: Duration) -> io::Result<()> {
    line.set_read_timeout(Some(2 * term))?;
    let (mut requests, mut claim) = (BufReader::new(line), Vec::new());
    requests.by_ref().take(MAX_CLAIM).read_until(b'\n', &mut claim)?;
    let claim: Claim = serde_json::from_slice(&claim)?;
    for request in requests.bytes() {
        let has_finished = request? == FINISH;
        let answer = match has_finished {
            true => register.lock().release(&claim, true),
            false => register.lock().renew(&claim, Instant::now(), term),
        };
        line.write_all(&[answer])?;
        if has_finished {
            return Ok(());
        }
    }
    register.lock().release(&claim, false);
    Ok(())
}

/// A try's right to write. Drop it only when no write is under way.
pub struct Lease(Arc<Held>);

struct Held {
    line: TcpStream,
    /// One request at a time.
    turn: Mutex<()>,
    term: Duration,
    /// When the last renewal that was granted was asked for, unless a later one has failed. A steady clock can stand
    /// still while its machine does, so both count.
    since: Mutex<Option<(Instant, SystemTime)>>,
}

impl Held {
    fn ask(&self, request: u8) -> io::Result<u8> {
        let (_turn, asked, mut answer) = (self.turn.lock(), (Instant::now(), SystemTime::now()), [NO]);
        let answered = (&self.line).write_all(&[request]).and_then(|()| (&self.line).read_exact(&mut answer));
        *self.since.lock() = (answer == [YES]).then_some(asked);
        answered.map(|()| answer[0])
    }
}

impl Lease {
    /// Waits until no earlier attempt at the task can write. Sets `stop` if the lease is lost.
    pub fn take(
        Terms { host, port, token, term }: Terms,
        task: usize,
        attempt: u64,
        stop: &Arc<AtomicBool>,
    ) -> Result<Self> {
        let unreachable = |cause: io::Error| {
            Error::failed(format!("cannot reach the run at {host}:{port}: {cause}"))
                .help("let executors connect to that port of the driver; `spark.graphferry.port` chooses it")
        };
        let connect = || -> io::Result<TcpStream> {
            let mut tried = Err(io::ErrorKind::NotFound.into());
            for address in (host.as_str(), port).to_socket_addrs()? {
                tried = tried.or_else(|_: io::Error| TcpStream::connect_timeout(&address, term));
            }
            let mut line = tried?;
            line.set_read_timeout(Some(term))?;
            line.set_nodelay(true)?;
            line.write_all(format!("{}\n", serde_json::to_string(&Claim { token, task, attempt })?).as_bytes())?;
            Ok(line)
        };
        let line = connect().map_err(unreachable)?;
        let (lease, pause) = (
            Self(Arc::new(Held { line, turn: Mutex::default(), term, since: Mutex::default() })),
            term / RENEWALS_PER_TERM,
        );
        while lease.0.ask(RENEW).map_err(unreachable)? == WAIT {
            if stop.load(Ordering::Relaxed) {
                return Err(Error::interrupted());
            }
            std::thread::sleep(pause);
        }
        lease.check()?;
        let (held, stop) = (lease.0.clone(), stop.clone());
        std::thread::spawn(move || {
            while matches!(held.ask(RENEW), Ok(YES)) {
                std::thread::sleep(pause);
            }
            stop.store(true, Ordering::Relaxed);
        });
        Ok(lease)
    }

    /// Fails unless a write may start now.
    pub fn check(&self) -> Result<()> {
        let age = |(steady, wall): (Instant, SystemTime)| steady.elapsed().max(wall.elapsed().unwrap_or_default());
        if self.0.since.lock().is_some_and(|since| age(since) < self.0.term) { Ok(()) } else { Err(lost()) }
    }

    /// Tells the run that all of the task is written.
    pub fn finish(self) -> Result<()> {
        if matches!(self.0.ask(FINISH), Ok(YES)) { Ok(()) } else { Err(lost()) }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let _ = self.0.line.shutdown(Shutdown::Write);
    }
}

fn lost() -> Error {
    Error::failed("this try of the task has lost its lease, since it was cut off from the run or has been replaced")
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_secs(30);

    fn claim(attempt: u64) -> Claim {
        Claim { token: String::new(), task: 0, attempt }
    }

    #[test]
    fn a_later_try_waits_for_an_earlier_one_which_never_gets_its_lease_back() {
        let (mut register, now) = (Register { is_open: true, ..Register::default() }, Instant::now());
        assert_eq!(register.renew(&claim(1), now, TERM), YES);
        assert_eq!(register.renew(&claim(2), now + TERM, TERM), WAIT);
        assert_eq!(register.renew(&claim(1), now + TERM, TERM), NO);
        assert_eq!(register.renew(&claim(2), now + 2 * TERM, TERM), YES);
        assert_eq!(register.release(&claim(1), true), NO);
        assert!(register.is_held(now + 3 * TERM));
        assert_eq!(register.release(&claim(2), true), YES);
        assert_eq!(register.renew(&claim(1), now + 3 * TERM, TERM), NO);
        assert!(!register.is_held(now));
    }

    #[test]
    fn a_step_ends_its_leases_and_tells_of_a_try_that_was_cut_short() {
        let lessor = Lessor::new("127.0.0.1".into(), "127.0.0.1", 0, TERM).unwrap();
        let take = |terms: &Terms, attempt| Lease::take(terms.clone(), 0, attempt, &Arc::default());
        let first = lessor.open().unwrap();
        take(&first, 0).unwrap().finish().unwrap();
        assert!(!lessor.close());
        assert!(take(&first, 1).is_err());

        let second = lessor.open().unwrap();
        assert!(take(&first, 2).is_err());
        take(&second, 3).unwrap().finish().unwrap();
        drop(take(&second, 4).unwrap());
        assert!(lessor.close());
    }
}
