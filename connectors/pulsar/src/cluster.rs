//! Finds topics, and the brokers that own them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use graphferry_model::{Error, Result};
use graphferry_net::Host;
use graphferry_topics::Partition;
use parking_lot::Mutex;

use crate::options::{Credentials, Options, split_name};
use crate::wire::proto::{Command, Describe, List, Lookup, code};
use crate::wire::{Connection, Fault, Route};

const MOST_REDIRECTS: usize = 20;
/// How long a topic is taken to have the same partitions.
const TRUST: Duration = Duration::from_secs(10);
const PARTITION: &str = "-partition-";

pub struct Cluster {
    pub options: Arc<Options>,
    /// The messages in an entry of each partition that is being read.
    pub batches: Mutex<HashMap<Partition, f64>>,
    connections: Mutex<HashMap<Route, Arc<Connection>>>,
    /// Each topic's partitions, where 0 is a topic that has none, and when that was so.
    described: Mutex<HashMap<String, (u32, Instant)>>,
    has_logged_in: AtomicBool,
}

/// A partition as the broker names it.
pub struct Log {
    pub name: String,
    pub is_partition: bool,
}

impl Cluster {
    pub fn new(options: Options) -> Self {
        let (batches, connections, described, has_logged_in) = Default::default();
        Self { options: Arc::new(options), batches, connections, described, has_logged_in }
    }

    fn connect(&self, route: &Route) -> Result<Arc<Connection>, Fault> {
        if let Some(open) = self.connections.lock().get(route).filter(|connection| connection.is_open()) {
            return Ok(open.clone());
        }
        // Where a login has worked and its token is renewed, a new token may come at any moment.
        let may_renew =
            self.has_logged_in.load(Ordering::Relaxed) && matches!(self.options.credentials, Credentials::TokenFile(_));
        let connection = Arc::new(Connection::open(route, &self.options).map_err(|fault| {
            let is_login = fault.is(code::AUTHENTICATION) || self.options.login().is_err();
            if may_renew && is_login { Error::transient(fault.error.message).into() } else { fault }
        })?);
        self.has_logged_in.store(true, Ordering::Relaxed);
        let mut connections = self.connections.lock();
        connections.retain(|_, connection| connection.is_open());
        Ok(connections.entry(route.clone()).or_insert(connection).clone())
    }

    /// A connection to one of the hosts in the address.
    fn any(&self) -> Result<Arc<Connection>, Fault> {
        let routes = || self.options.hosts.iter().map(|host| Route { host: host.clone(), proxy_to: None });
        let is_open = |route: &Route| self.connections.lock().get(route).is_some_and(|it| it.is_open());
        let mut outcome = Err(Fault::unexpected());
        for route in routes().find(is_open).into_iter().chain(routes()) {
            outcome = outcome.or_else(|_| self.connect(&route));
        }
        outcome
    }

    /// A connection to the broker that serves a log.
    pub fn owner(&self, log: &Log) -> Result<Arc<Connection>, Fault> {
        let (mut connection, mut is_authoritative) = (self.any()?, false);
        let entrance = connection.route().host.clone();
        for _ in 0..MOST_REDIRECTS {
            let lookup = |request| Command::Lookup(Lookup { topic: log.name.clone(), request, is_authoritative });
            let Command::Owner(owner) = connection.ask(lookup).answer()? else { return Err(Fault::unexpected()) };
            let url = if self.options.tls.is_some() { &owner.tls_url } else { &owner.url };
            let host = url.split_once("://").and_then(|(_, host)| Host::parse(host.trim_end_matches('/'), 6650));
            let host = host.ok_or_else(|| {
                let kind = if self.options.tls.is_some() { "with" } else { "without" };
                Error::failed(format!("its broker has no address {kind} TLS"))
            })?;
            connection = self.connect(&match owner.is_behind_proxy {
                true => Route { host: entrance.clone(), proxy_to: Some(host) },
                false => Route { host, proxy_to: None },
            })?;
            if owner.is_final {
                return Ok(connection);
            }
            is_authoritative = owner.is_authoritative;
        }
        Err(Error::transient("the brokers do not agree on which of them serves it").into())
    }

    fn logs_of(&self, namespace: &str) -> Result<Vec<String>, Fault> {
        match self.any()?.ask(|request| Command::List(List { request, namespace: namespace.to_owned() })).answer()? {
            Command::Listed(listed) => Ok(listed.topics),
            _ => Err(Fault::unexpected()),
        }
    }

    /// The short names of the users' topics in our namespace.
    pub fn topics(&self) -> Result<Vec<String>> {
        let namespace = &self.options.namespace;
        let logs = self.logs_of(namespace).map_err(|fault| fault.about(namespace))?;
        let names: BTreeSet<_> = logs.iter().map(|log| split_name(topic_of(log)).1).collect();
        let is_users = |name: &&str| !name.starts_with("__") && !name.ends_with("__transaction_pending_ack");
        Ok(names.into_iter().filter(is_users).map(str::to_owned).collect())
    }

    /// A topic's partitions, where 0 is a topic that has none. The broker's policy can create it if `creates_topic`.
    pub fn describe(&self, topic: &str, creates_topic: bool) -> Result<u32, Fault> {
        let name = self.options.full_name(topic)?;
        let ask = || {
            let connection = self.any()?;
            // An older broker would create it, or say that it has no partitions.
            if !creates_topic
                && !connection.describes_without_creating
                && !self.logs_of(split_name(&name).0)?.iter().any(|log| *log == name || topic_of(log) == name)
            {
                return Err(Fault::refusal(&connection.route().host, code::NO_TOPIC, ""));
            }
            let describe = |request| Command::Describe(Describe { topic: name.clone(), request, creates_topic });
            match connection.ask(describe).answer()? {
                Command::Described(described) => Ok(described.partitions),
                _ => Err(Fault::unexpected()),
            }
        };
        let partitions = ask().map_err(|fault| fault.about(topic))?;
        self.described.lock().insert(topic.to_owned(), (partitions, Instant::now()));
        Ok(partitions)
    }

    /// As `describe`, from a recent answer if there is one.
    pub fn recall(&self, topic: &str, creates_topic: bool) -> Result<u32, Fault> {
        let known = self.described.lock().get(topic).copied().filter(|(_, when)| when.elapsed() < TRUST);
        known.map_or_else(|| self.describe(topic, creates_topic), |(partitions, _)| Ok(partitions))
    }

    pub fn log(&self, Partition { topic, number }: &Partition) -> Result<Log, Fault> {
        let (name, is_partition) = (self.options.full_name(topic)?, self.recall(topic, false)? > 0);
        Ok(Log { name: if is_partition { format!("{name}{PARTITION}{number}") } else { name }, is_partition })
    }
}

fn topic_of(log: &str) -> &str {
    log.rsplit_once(PARTITION).filter(|(_, number)| number.parse::<u32>().is_ok()).map_or(log, |(topic, _)| topic)
}
