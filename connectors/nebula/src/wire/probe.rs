//! Finds out quickly which daemons answer.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use super::connection::{Connection, Reply, Request};
use super::endpoint::Route;
use super::{Class, Failure};

const PATIENCE: Duration = Duration::from_secs(2);

/// Why graphd cannot be passed by, as a clause for one line.
#[derive(Debug, Clone)]
pub struct Obstacle(pub String);

impl Obstacle {
    /// `options` are those that can give the daemon another address.
    pub(super) fn unreached(failure: Failure, options: &str) -> Self {
        // A failed handshake names its own option.
        if failure.message.starts_with("no secure") {
            return Self(failure.message);
        }
        Self(format!("{}; {options} can give its address from here", failure.message))
    }
}

/// Makes one call to all daemons at once, and gives an outcome for each as it comes.
pub fn each(routes: Vec<Route>, request: Request) -> impl Iterator<Item = Result<(Connection, Reply), Failure>> {
    let (deadline, request) = (Instant::now() + PATIENCE, Arc::new(request));
    let (sender, outcomes) = mpsc::channel();
    let mut waiting: Vec<_> = routes.into_iter().enumerate().collect();
    for (index, route) in waiting.clone() {
        let (sender, request) = (sender.clone(), request.clone());
        // Left to end by themselves, because looking up a name cannot be cut short.
        thread::spawn(move || {
            let outcome = Connection::open(&route).and_then(|mut connection| {
                let reply = connection.call(&request).map_err(Failure::harmless)?;
                Ok((connection.settle(), reply))
            });
            sender.send((index, outcome)).ok();
        });
    }
    drop(sender);
    std::iter::from_fn(move || {
        while !waiting.is_empty() {
            let Ok((index, outcome)) = outcomes.recv_timeout(deadline.saturating_duration_since(Instant::now())) else {
                let (_, route) = waiting.remove(0);
                return Some(Err(Failure::unsent(Class::Retry, format!("cannot reach {route}: timed out"))));
            };
            if let Some(at) = waiting.iter().position(|entry| entry.0 == index) {
                waiting.remove(at);
                return Some(outcome);
            }
        }
        None
    })
}
